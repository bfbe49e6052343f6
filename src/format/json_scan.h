/* Reads JSON in one pass without allocating, checking the grammar of what it skips too.
 *
 * Each reader consumes exactly one value. When that value is of another type, such as null, it is skipped and the
 * result is false. A syntax error is sticky: every later call is false, and tg_json_done tells at the end.
 * Bytes inside strings are not checked to be UTF-8, because real servers cut characters in half. */
#pragma once

#include "base/buf.h"

typedef enum {
    TG_JSON_BAD,
    TG_JSON_NULL,
    TG_JSON_BOOL,
    TG_JSON_NUMBER,
    TG_JSON_STRING,
    TG_JSON_ARRAY,
    TG_JSON_OBJECT
} tg_json_type;

typedef struct {
    const char *at, *end; /* after an error, `at` is where it is */
    int64_t depth;
    bool failed, too_deep;
    bool just_opened;     /* so no comma is due */
    char decoded_key[48]; /* for the rare key that is written with escapes */
} tg_json;

static inline tg_json tg_json_over(tg_slice text) {
    return (tg_json){.at = text.ptr, .end = text.len ? text.ptr + text.len : text.ptr};
}
/* Whether all was valid and only white space is left. */
bool tg_json_done(tg_json *json);
bool tg_json_valid(tg_slice text);

tg_json_type tg_json_peek(tg_json *json);
/* Gives the value's own text. */
tg_slice tg_json_skip(tg_json *json);

/* if (tg_json_object(json)) while (tg_json_member(json, &key)) { read or skip one value } */
bool tg_json_object(tg_json *json);
bool tg_json_member(tg_json *json, tg_slice *key);
/* Appends the text of the key just read. A long or non-ASCII one comes with its escapes. */
void tg_json_add_key(const tg_json *json, tg_slice key, tg_buf *out);
/* if (tg_json_array(json)) while (tg_json_item(json)) { read or skip one value } */
bool tg_json_array(tg_json *json);
bool tg_json_item(tg_json *json);

/* Gives what stands between the quotes, escapes and all. */
bool tg_json_string(tg_json *json, tg_slice *escaped);
bool tg_json_number(tg_json *json, double *value);
/* Also takes a whole number that is written as 12.0 or 1e3. Refuses 2^53 and beyond, where doubles are not exact. */
bool tg_json_integer(tg_json *json, int64_t *value);
bool tg_json_bool(tg_json *json, bool *value);

/* The text of an object's member, or an empty slice. */
tg_slice tg_json_find(tg_slice object, tg_slice key);

/* Takes one character off a non-empty result of tg_json_string. Half a surrogate pair comes out as it is. */
uint32_t tg_json_take_char(tg_slice *escaped);
/* Appends a result of tg_json_string as valid UTF-8. */
void tg_json_unescape(tg_slice escaped, tg_buf *out);
