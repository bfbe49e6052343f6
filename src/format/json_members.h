/* The members of a JSON object that is known to be valid, by name. */
#pragma once

#include <math.h>

#include "base/alloc.h"
#include "base/numbers.h"
#include "format/json_scan.h"

/* Like tg_json_member, but the key is always what stands between its quotes, and so lasts as long as the text. */
static inline bool tg_json_member_as_written(tg_json *json, tg_slice *escaped) {
    const char *before = json->at;
    if (!tg_json_member(json, escaped)) return false;
    if (escaped->ptr != json->decoded_key) return true;
    const char *opening = memchr(before, '"', (size_t)(json->at - before));
    *escaped = tg_slice_between(opening + 1, memrchr(before, '"', (size_t)(json->at - before)));
    return true;
}

/* Compares what stands between a JSON string's quotes with plain text. */
static inline bool tg_json_says(tg_slice escaped, tg_slice text) {
    if (!memchr(escaped.ptr, '\\', escaped.len)) return tg_slice_eq(escaped, text);
    tg_buf plain = {0};
    tg_json_unescape(escaped, &plain);
    bool same = tg_slice_eq(tg_buf_slice(&plain), text);
    tg_buf_deinit(&plain);
    return same;
}

/* Its JSON text; empty where it is absent or null. */
static inline tg_slice tg_json_at(tg_slice object, const char *key) {
    tg_slice value = tg_json_find(object, tg_slice_of(key));
    return tg_slice_eq(value, TG_LIT("null")) ? TG_LIT("") : value;
}

/* Appends a string's text, and any other value as its JSON. */
static inline void tg_json_add_text(tg_slice value, tg_buf *out) {
    if (tg_slice_starts(value, TG_LIT("\"")))
        tg_json_unescape((tg_slice){value.ptr + 1, value.len - 2}, out);
    else
        tg_buf_add(out, value);
}

/* The same as a C string to release with free; "" where it is absent. */
static inline char *tg_json_text_at(tg_slice object, const char *key) {
    tg_buf text = {0};
    tg_json_add_text(tg_json_at(object, key), &text);
    return tg_buf_str(&text);
}

/* TG_UNKNOWN unless it is a whole number of 0 or more. */
static inline int64_t tg_json_count_at(tg_slice object, const char *key) {
    tg_json json = tg_json_over(tg_json_at(object, key));
    int64_t count;
    return tg_json_integer(&json, &count) && count >= 0 ? count : TG_UNKNOWN;
}

/* NaN unless it is a number. */
static inline double tg_json_number_at(tg_slice object, const char *key) {
    tg_json json = tg_json_over(tg_json_at(object, key));
    double number;
    return tg_json_number(&json, &number) ? number : NAN;
}

static inline bool tg_json_true_at(tg_slice object, const char *key) {
    return tg_slice_eq(tg_json_at(object, key), TG_LIT("true"));
}

/* The index of its string among names that end with NULL, or -1. */
static inline int tg_json_choice_at(tg_slice object, const char *key, const char *const *names) {
    tg_json json = tg_json_over(tg_json_at(object, key));
    tg_slice name;
    bool is_text = tg_json_string(&json, &name);
    for (int i = 0; is_text && names[i]; i++)
        if (tg_slice_eq(name, tg_slice_of(names[i]))) return i;
    return -1;
}
