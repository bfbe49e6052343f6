#include "format/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <ctype.h>
#include <pcre2.h>

#include "base/alloc.h"
#include "base/text.h"

enum { MOST_STEPS = 1000000 };

tg_pattern *tg_pattern_new(tg_slice text, bool ignores_case, tg_error *err) {
    /* These bring $ and \u near to JavaScript's, which JSON Schema names. */
    uint32_t options = PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_BSUX | (ignores_case ? PCRE2_CASELESS : 0);
    int code;
    PCRE2_SIZE offset;
    pcre2_code *compiled =
        pcre2_compile((PCRE2_SPTR)(text.len ? text.ptr : ""), text.len, options, &code, &offset, NULL);
    if (compiled) return (tg_pattern *)compiled;
    if (code == PCRE2_ERROR_HEAP_FAILED) tg_out_of_memory();
    PCRE2_UCHAR why[160];
    pcre2_get_error_message(code, why, sizeof why);
    tg_error_set(err, TG_ERR_USAGE,
                 "put a backslash before a bracket or a dot that stands for itself, and in YAML use single quotes",
                 "the pattern is wrong at byte %zu: %s", (size_t)offset, (const char *)why);
    return NULL;
}

void tg_pattern_free(tg_pattern *pattern) { pcre2_code_free((pcre2_code *)pattern); }

void tg_pattern_add_literal(tg_buf *pattern, tg_slice text) {
    tg_buf_add_str(pattern, "(?:");
    while (text.len) {
        uint32_t c = tg_utf8_take(&text);
        if (c < 0x80 && !isalnum((int)c)) tg_buf_add_char(pattern, '\\');
        tg_utf8_add(pattern, c);
    }
    tg_buf_add_char(pattern, ')');
}

static tg_pattern_result search(const tg_pattern *pattern, tg_slice text, tg_slice *last_part) {
    pcre2_match_data *match = pcre2_match_data_create(2, NULL);
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    if (!match || !context) tg_out_of_memory();
    pcre2_set_match_limit(context, MOST_STEPS);
    if (!text.len) text = TG_LIT("");
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(match);
    int result;
    bool found = false;
    for (size_t from = 0;; from = ends[1]) {
        uint32_t options = found ? PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY : 0;
        result =
            pcre2_match((const pcre2_code *)pattern, (PCRE2_SPTR)text.ptr, text.len, from, options, match, context);
        found |= result >= 0;
        if (result < 0 || !last_part) break;
        const PCRE2_SIZE *part = result != 1 && ends[2] != PCRE2_UNSET ? ends + 2 : ends;
        *last_part = tg_slice_between(text.ptr + part[0], text.ptr + part[1]);
    }
    pcre2_match_context_free(context);
    pcre2_match_data_free(match);
    if (result == PCRE2_ERROR_NOMEMORY) tg_out_of_memory();
    if (result < PCRE2_ERROR_NOMATCH) return TG_PATTERN_GAVE_UP;
    return found ? TG_PATTERN_FOUND : TG_PATTERN_ABSENT;
}

tg_pattern_result tg_pattern_find(const tg_pattern *pattern, tg_slice text) { return search(pattern, text, NULL); }

tg_pattern_result tg_pattern_find_last(const tg_pattern *pattern, tg_slice text, tg_slice *part) {
    return search(pattern, text, part);
}
