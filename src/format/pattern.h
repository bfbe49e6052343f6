/* Regular expressions over UTF-8, by PCRE2, with a bound on the work of one match. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct tg_pattern tg_pattern;

tg_pattern *tg_pattern_new(tg_slice text, bool ignores_case, tg_error *err);
void tg_pattern_free(tg_pattern *pattern); /* takes NULL */
/* Appends a pattern that matches this text and nothing else. */
void tg_pattern_add_literal(tg_buf *pattern, tg_slice text);

typedef enum { TG_PATTERN_ABSENT, TG_PATTERN_FOUND, TG_PATTERN_GAVE_UP } tg_pattern_result;

tg_pattern_result tg_pattern_find(const tg_pattern *pattern, tg_slice text);
/* Sets *part to the first group of the last match, or to that whole match if there is no group. */
tg_pattern_result tg_pattern_find_last(const tg_pattern *pattern, tg_slice text, tg_slice *part);
