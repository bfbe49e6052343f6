/* Picks members out of a request's JSON, which has been found valid. A value is its JSON text, and empty when it is
 * absent or null. */
#pragma once

#include "format/json_members.h"

typedef struct {
    const char *name; /* NULL ends a list */
    tg_slice *value;
} tg_wanted;

/* Consumes one value in one pass. False if it is not an object. */
bool tg_members_pick(tg_json *json, const tg_wanted *wanted);

static inline bool tg_value_is_string(tg_slice value) { return tg_slice_starts(value, TG_LIT("\"")); }
static inline bool tg_value_is_array(tg_slice value) { return tg_slice_starts(value, TG_LIT("[")); }
/* What stands between a string's quotes; empty for any other value. */
static inline tg_slice tg_value_text(tg_slice value) {
    return tg_value_is_string(value) ? (tg_slice){value.ptr + 1, value.len - 2} : TG_LIT("");
}
static inline bool tg_value_says(tg_slice value, const char *text) {
    return tg_slice_eq(tg_value_text(value), tg_slice_of(text));
}

/* Walks a value that is one text or an array of texts, where a text is a string or an array of token ids. */
typedef struct {
    tg_slice only; /* the value, if it is one text and has not been taken */
    tg_json items;
    bool is_list;
} tg_text_walk;

tg_text_walk tg_text_walk_over(tg_slice value);
bool tg_text_walk_next(tg_text_walk *walk, tg_slice *text);
/* How many texts the value holds; 0 if it holds anything else. */
size_t tg_value_text_count(tg_slice value);
