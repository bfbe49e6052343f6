/* Numbers and quantities as people write and read them. Errors quote the text; the caller adds where it stood. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/slice.h"

/* Plain decimals only: no hexadecimal, infinity or NaN. */
bool tg_parse_number(tg_slice text, double *value, tg_error *err);
bool tg_parse_integer(tg_slice text, int64_t *value, tg_error *err);
/* 300ms, 1.2s, 1m30s. Anything but 0 needs its unit. */
bool tg_parse_duration(tg_slice text, int64_t *ns, tg_error *err);
/* 5% or 0.05. */
bool tg_parse_share(tg_slice text, double *share, tg_error *err);
/* 4096, 64KiB, 32MiB. */
bool tg_parse_size(tg_slice text, int64_t *bytes, tg_error *err);
/* Splits FROM..TO. Without the dots it is false, and both are the whole text. */
bool tg_split_range(tg_slice text, tg_slice *from, tg_slice *to);

/* Returned by value, so that `tg_show_ms(x).text` can stand in a printf call. */
typedef struct {
    char text[32];
} tg_shown;

/* Three or four digits, in the unit that suits. NaN is shown as "-". */
tg_shown tg_show_ms(double ms);
tg_shown tg_show_number(double value);
tg_shown tg_show_percent(double share);
/* With thousands separators. */
tg_shown tg_show_count(int64_t count);
tg_shown tg_show_size(int64_t bytes);
/* ISO 8601, in UTC. TG_UNKNOWN is shown as "-". */
tg_shown tg_show_time(int64_t unix_us);
