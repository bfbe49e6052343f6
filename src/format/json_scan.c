#include "format/json_scan.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/limits.h"
#include "base/text.h"

static bool fail(tg_json *json) {
    json->failed = true;
    json->end = json->at; /* Nothing more is read. */
    return false;
}

/* The next byte that is not white space, or 0 at the end. */
static inline char next_byte(tg_json *json) {
    for (; json->at < json->end; json->at++) {
        char c = *json->at;
        if (c > ' ' || (c != ' ' && c != '\n' && c != '\r' && c != '\t')) return c;
    }
    return 0;
}

tg_json_type tg_json_peek(tg_json *json) {
    char c = next_byte(json);
    switch (c) {
    case '"': return TG_JSON_STRING;
    case '{': return TG_JSON_OBJECT;
    case '[': return TG_JSON_ARRAY;
    case 'n': return TG_JSON_NULL;
    case 't':
    case 'f': return TG_JSON_BOOL;
    default: return c == '-' || (c >= '0' && c <= '9') ? TG_JSON_NUMBER : TG_JSON_BAD;
    }
}

/* The first quote, backslash or control byte, looking at many bytes at a time. */
static inline const char *find_special(const char *at, const char *end) {
#ifdef __SSE2__
    for (; end - at >= 16; at += 16) {
        __m128i bytes = _mm_loadu_si128((const void *)at);
        __m128i quoting =
            _mm_or_si128(_mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')), _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\')));
        __m128i control = _mm_cmpeq_epi8(_mm_min_epu8(bytes, _mm_set1_epi8(' ' - 1)), bytes);
        unsigned found = (unsigned)_mm_movemask_epi8(_mm_or_si128(quoting, control));
        if (found) return at + __builtin_ctz(found);
    }
#endif
#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
    const uint64_t ones = 0x0101010101010101U;
    for (; end - at >= 8; at += 8) {
        uint64_t word;
        memcpy(&word, at, sizeof word);
        uint64_t below = ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones) | (word - ones * ' ');
        uint64_t found = below & ~word & ones * 0x80;
        if (found) return at + __builtin_ctzll(found) / 8;
    }
#endif
    while (at < end && *at != '"' && *at != '\\' && (unsigned char)*at >= ' ') at++;
    return at;
}

static size_t escape_length(const char *at, const char *end) {
    if (end - at < 2) return 0;
    if (at[1] != 'u') return at[1] && strchr("\"\\/bfnrt", at[1]) ? 2 : 0;
    for (int i = 2; i < 6; i++)
        if (i >= end - at || !isxdigit((unsigned char)at[i])) return 0;
    return 6;
}

static inline bool scan_string(tg_json *json, tg_slice *escaped, bool *has_escapes) {
    const char *first = json->at + 1, *at = first;
    while ((at = find_special(at, json->end)) < json->end && *at == '\\') {
        size_t length = escape_length(at, json->end);
        if (!length) break;
        at += length;
        *has_escapes = true;
    }
    json->at = at;
    if (at == json->end || *at != '"') return fail(json);
    json->at++;
    *escaped = tg_slice_between(first, at);
    return true;
}

static inline bool accept(tg_json *json, char c) {
    if (json->at == json->end || *json->at != c) return false;
    json->at++;
    return true;
}

static inline bool accept_digits(tg_json *json) {
    const char *first = json->at;
    while (json->at < json->end && *json->at >= '0' && *json->at <= '9') json->at++;
    return json->at != first;
}

static bool scan_number(tg_json *json) {
    accept(json, '-');
    if (!accept(json, '0') && !accept_digits(json)) return fail(json);
    if (accept(json, '.') && !accept_digits(json)) return fail(json);
    if (!accept(json, 'e') && !accept(json, 'E')) return true;
    if (!accept(json, '+')) accept(json, '-');
    return accept_digits(json) || fail(json);
}

static inline bool scan_word(tg_json *json, tg_slice word) {
    if (!tg_slice_starts(tg_slice_between(json->at, json->end), word)) return fail(json);
    json->at += word.len;
    return true;
}

static bool enter(tg_json *json) {
    if (++json->depth > tg_limits.nesting) {
        json->too_deep = true;
        return fail(json);
    }
    json->at++;
    json->just_opened = true;
    return true;
}

/* Steps over the comma before the next element, or over the closing bracket. */
static inline bool has_next(tg_json *json, char closer) {
    bool first = json->just_opened;
    json->just_opened = false;
    char c = next_byte(json);
    if (c == closer) {
        json->at++;
        json->depth--;
        return false;
    }
    if (first && c) return true;
    return accept(json, ',') || fail(json);
}

static bool is_surrogate(uint32_t c) { return (c & ~0x7FFU) == 0xD800; }

/* The keys that callers look for are short and ASCII, so any other may stay as it is written. */
static tg_slice decode_key(tg_json *json, tg_slice escaped) {
    size_t length = 0;
    for (tg_slice rest = escaped; rest.len; length++) {
        uint32_t c = tg_json_take_char(&rest);
        if (c >= 0x80 || length == sizeof json->decoded_key) return escaped;
        json->decoded_key[length] = (char)c;
    }
    return (tg_slice){json->decoded_key, length};
}

bool tg_json_member(tg_json *json, tg_slice *key) {
    bool has_escapes = false;
    if (!has_next(json, '}')) return false;
    if (next_byte(json) != '"' || !scan_string(json, key, &has_escapes) || next_byte(json) != ':') return fail(json);
    json->at++;
    if (has_escapes) *key = decode_key(json, *key);
    return true;
}

bool tg_json_item(tg_json *json) { return has_next(json, ']'); }

/* NOLINTNEXTLINE(misc-no-recursion): the nesting limit bounds the depth. */
tg_slice tg_json_skip(tg_json *json) {
    tg_json_type type = tg_json_peek(json);
    const char *first = json->at;
    tg_slice ignored;
    bool has_escapes;
    switch (type) {
    case TG_JSON_STRING: scan_string(json, &ignored, &has_escapes); break;
    case TG_JSON_NUMBER: scan_number(json); break;
    case TG_JSON_NULL: scan_word(json, TG_LIT("null")); break;
    case TG_JSON_BOOL: scan_word(json, *first == 't' ? TG_LIT("true") : TG_LIT("false")); break;
    case TG_JSON_OBJECT:
        for (enter(json); tg_json_member(json, &ignored);) tg_json_skip(json);
        break;
    case TG_JSON_ARRAY:
        for (enter(json); tg_json_item(json);) tg_json_skip(json);
        break;
    case TG_JSON_BAD: fail(json); break;
    }
    return json->failed ? TG_LIT("") : tg_slice_between(first, json->at);
}

static inline bool is_next(tg_json *json, tg_json_type type) {
    if (tg_json_peek(json) == type) return true;
    tg_json_skip(json);
    return false;
}

bool tg_json_object(tg_json *json) { return is_next(json, TG_JSON_OBJECT) && enter(json); }
bool tg_json_array(tg_json *json) { return is_next(json, TG_JSON_ARRAY) && enter(json); }

bool tg_json_string(tg_json *json, tg_slice *escaped) {
    bool has_escapes;
    return is_next(json, TG_JSON_STRING) && scan_string(json, escaped, &has_escapes);
}

/* Up to 15 digits and a power of ten are both exact doubles, so their quotient is correctly rounded. */
static bool convert_short_number(tg_slice text, double *value) {
    if (text.len > 15) return false;
    int64_t digits = 0, divisor = 0;
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (c == '.') {
            divisor = 1;
            continue;
        }
        if (c < '0' || c > '9') return false;
        digits = digits * 10 + (c - '0');
        divisor *= 10;
    }
    *value = divisor ? (double)digits / (double)divisor : (double)digits;
    return true;
}

static double convert_number(tg_slice text) {
    double value;
    if (convert_short_number(text, &value)) return value;
    char small[40];
    char *large = text.len < sizeof small ? NULL : tg_slice_dup(text);
    tg_slice_copy(text, small, sizeof small);
    value = strtod(large ? large : small, NULL);
    free(large);
    return value;
}

bool tg_json_number(tg_json *json, double *value) {
    if (!is_next(json, TG_JSON_NUMBER)) return false;
    const char *first = json->at;
    if (!scan_number(json)) return false;
    double number = convert_number(tg_slice_between(first, json->at));
    if (isfinite(number)) *value = number;
    return isfinite(number);
}

bool tg_json_integer(tg_json *json, int64_t *value) {
    double number = 0;
    if (!tg_json_number(json, &number) || fabs(number) >= 0x1p53 || number != (double)(int64_t)number) return false;
    *value = (int64_t)number;
    return true;
}

bool tg_json_bool(tg_json *json, bool *value) {
    if (!is_next(json, TG_JSON_BOOL)) return false;
    *value = *json->at == 't';
    return tg_json_skip(json).len > 0;
}

bool tg_json_done(tg_json *json) {
    next_byte(json);
    return !json->failed && json->depth == 0 && json->at == json->end;
}

bool tg_json_valid(tg_slice text) {
    tg_json json = tg_json_over(text);
    tg_json_skip(&json);
    return tg_json_done(&json);
}

void tg_json_add_key(const tg_json *json, tg_slice key, tg_buf *out) {
    if (key.ptr == json->decoded_key)
        tg_buf_add(out, key);
    else
        tg_json_unescape(key, out);
}

static bool is_key(const tg_json *json, tg_slice name, tg_slice key) {
    if (name.len <= key.len || !memchr(name.ptr, '\\', name.len)) return tg_slice_eq(name, key);
    tg_buf plain = {0};
    tg_json_add_key(json, name, &plain);
    bool same = tg_slice_eq(tg_buf_slice(&plain), key);
    tg_buf_deinit(&plain);
    return same;
}

tg_slice tg_json_find(tg_slice object, tg_slice key) {
    tg_json json = tg_json_over(object);
    if (!tg_json_object(&json)) return TG_LIT("");
    for (tg_slice name; tg_json_member(&json, &name);) {
        bool wanted = is_key(&json, name, key);
        tg_slice value = tg_json_skip(&json);
        if (wanted) return value;
    }
    return TG_LIT("");
}

static uint32_t hex4(const char *digits) {
    uint32_t value = 0;
    for (int i = 0; i < 4; i++) value = value << 4 | (uint32_t)((digits[i] & 0xF) + (digits[i] > '9' ? 9 : 0));
    return value;
}

uint32_t tg_json_take_char(tg_slice *escaped) {
    const char *at = escaped->ptr;
    if (at[0] != '\\') return tg_utf8_take(escaped);
    *escaped = tg_slice_after(*escaped, at[1] == 'u' ? 6 : 2);
    switch (at[1]) {
    case 'b': return '\b';
    case 'f': return '\f';
    case 'n': return '\n';
    case 'r': return '\r';
    case 't': return '\t';
    case 'u': break;
    default: return (unsigned char)at[1];
    }
    uint32_t high = hex4(at + 2);
    if ((high & 0xFC00) != 0xD800 || !tg_slice_starts(*escaped, TG_LIT("\\u"))) return high;
    uint32_t low = hex4(at + 8);
    if ((low & 0xFC00) != 0xDC00) return high;
    *escaped = tg_slice_after(*escaped, 6);
    return 0x10000 + ((high & 0x3FF) << 10 | (low & 0x3FF));
}

void tg_json_unescape(tg_slice escaped, tg_buf *out) {
    while (escaped.len) {
        size_t plain = 0;
        while (plain < escaped.len && escaped.ptr[plain] != '\\' && !(escaped.ptr[plain] & 0x80)) plain++;
        tg_buf_add(out, tg_slice_first(escaped, plain));
        escaped = tg_slice_after(escaped, plain);
        if (!escaped.len) return;
        uint32_t c = tg_json_take_char(&escaped);
        tg_utf8_add(out, is_surrogate(c) ? TG_REPLACEMENT_CHAR : c);
    }
}
