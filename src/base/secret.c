#include "base/secret.h"

#include <ctype.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "base/text.h"

enum {
    SHORTEST_SECRET = 4, /* placeholders such as "x" would blot out ordinary text */
    TELLING_PART = 16,   /* this much of a key is hidden even when either end was cut off */
    SURELY_NO_WORD = 8,  /* shorter keys are hidden only where they stand alone */
};

/* A list that only grows at its head, so that it can be read without a lock. */
typedef struct known_secret {
    tg_slice text;
    const struct known_secret *next;
} known_secret;
static _Atomic(const known_secret *) secrets;

/* A bit for the hash of every four bytes in a key. Most places in a text fail this test, however many keys there are.
 */
static _Atomic uint64_t pieces[1 << 12];

static uint32_t piece_at(const char *text) {
    uint32_t piece;
    memcpy(&piece, text, SHORTEST_SECRET);
    return piece * 0x9E3779B1U >> 14;
}

static bool may_be_in_a_key(tg_slice text) {
    if (text.len < SHORTEST_SECRET) return false;
    uint32_t piece = piece_at(text.ptr);
    return pieces[piece / 64] >> piece % 64 & 1;
}

void tg_secret_register(tg_slice secret) {
    secret = tg_slice_trim(secret);
    if (secret.len < SHORTEST_SECRET) return;
    for (const known_secret *known = secrets; known; known = known->next)
        if (tg_slice_eq(known->text, secret)) return;
    for (size_t at = 0; at + SHORTEST_SECRET <= secret.len; at++)
        pieces[piece_at(secret.ptr + at) / 64] |= (uint64_t)1 << piece_at(secret.ptr + at) % 64;
    known_secret *added = TG_NEW(known_secret);
    *added = (known_secret){{tg_slice_dup(secret), secret.len}, secrets};
    while (!atomic_compare_exchange_weak(&secrets, &added->next, added)) continue;
}

bool tg_secret_is_name(tg_slice name) {
    static const char *const parts[] = {"auth", "secret", "passw", "cookie", "credential", "signature"};
    static const char *const endings[] = {"key", "token", "sig", "jwt"};
    for (size_t i = 0; i < TG_COUNT(parts); i++)
        if (tg_slice_has_nocase(name, tg_slice_of(parts[i]))) return true;
    for (size_t i = 0; i < TG_COUNT(endings); i++) {
        tg_slice ending = tg_slice_of(endings[i]);
        if (name.len >= ending.len && tg_slice_eq_nocase(tg_slice_after(name, name.len - ending.len), ending))
            return true;
    }
    return false;
}

static bool is_word_at(tg_slice text, size_t index) {
    return index < text.len && isalnum((unsigned char)text.ptr[index]);
}

/* The key from where the text's first bytes stand in it; all of it if they do not. */
static tg_slice aligned_with(tg_slice secret, tg_slice text) {
    const char *found = text.len < TELLING_PART ? NULL : memmem(secret.ptr, secret.len, text.ptr, TELLING_PART);
    return found ? tg_slice_after(secret, (size_t)(found - secret.ptr)) : secret;
}

/* How many bytes at `start` belong to a key. */
static size_t longest_match_at(tg_slice text, size_t start) {
    size_t longest = 0;
    for (const known_secret *known = secrets; known; known = known->next) {
        tg_slice secret = aligned_with(known->text, tg_slice_after(text, start));
        size_t same = 0;
        while (same < secret.len && start + same < text.len && text.ptr[start + same] == secret.ptr[same]) same++;
        if (same < secret.len && same < TELLING_PART) continue;
        bool inside_word = (start > 0 && is_word_at(text, start - 1)) || is_word_at(text, start + same);
        if (same > longest && (same >= SURELY_NO_WORD || !inside_word)) longest = same;
    }
    return longest;
}

static inline size_t secret_length_at(tg_slice text, size_t start, size_t shortest) {
    size_t length = may_be_in_a_key(tg_slice_after(text, start)) ? longest_match_at(text, start) : 0;
    return length >= shortest ? length : 0;
}

void tg_secret_add_redacted_from(tg_buf *out, tg_slice text, size_t shortest) {
    for (size_t i = 0; i < text.len;) {
        size_t hidden = secret_length_at(text, i, shortest);
        tg_buf_add(out, hidden ? TG_LIT(TG_REDACTED) : (tg_slice){text.ptr + i, 1});
        i += hidden ? hidden : 1;
    }
}

void tg_secret_add_redacted(tg_buf *out, tg_slice text) { tg_secret_add_redacted_from(out, text, SHORTEST_SECRET); }

static size_t json_char_length(tg_slice rest) {
    size_t length = rest.ptr[0] != '\\' ? 1 : tg_slice_starts(rest, TG_LIT("\\u")) ? 6 : 2;
    return tg_slice_first(rest, length).len;
}

/* Takes a string, in which a key goes with the whole of each escape that it touches. */
static void take_json_string(tg_buf *out, tg_slice *json, size_t shortest) {
    size_t at = 1, hidden_to = 0;
    tg_buf_add_char(out, '"');
    while (at < json->len && json->ptr[at] != '"') {
        size_t start = at, end = at + json_char_length(tg_slice_after(*json, at));
        bool was_hidden = start < hidden_to;
        for (; at < end; at++) {
            size_t length = at < hidden_to ? 0 : secret_length_at(*json, at, shortest);
            if (length) hidden_to = at + length;
        }
        if (was_hidden) continue;
        tg_buf_add(out, start < hidden_to ? TG_LIT(TG_REDACTED) : tg_slice_between(json->ptr + start, json->ptr + end));
    }
    if (at < json->len) tg_buf_add_char(out, json->ptr[at++]);
    *json = tg_slice_after(*json, at);
}

/* Takes a number, a word or one other byte. A short key that equals one, such as 1234 or null, is a placeholder. */
static void take_json_token(tg_buf *out, tg_slice *json, size_t shortest) {
    size_t length = 0;
    bool holds_key = false;
    for (; length < json->len && !strchr("\",:[]{} \t\r\n", json->ptr[length]); length++)
        holds_key |= secret_length_at(*json, length, shortest) >= SURELY_NO_WORD;
    tg_slice token = tg_slice_first(*json, length ? length : 1);
    tg_buf_add(out, holds_key ? TG_LIT("\"" TG_REDACTED "\"") : token);
    *json = tg_slice_after(*json, token.len);
}

void tg_secret_add_redacted_json_from(tg_buf *out, tg_slice json, size_t shortest) {
    while (json.len) (json.ptr[0] == '"' ? take_json_string : take_json_token)(out, &json, shortest);
}

void tg_secret_add_redacted_json(tg_buf *out, tg_slice json) {
    tg_secret_add_redacted_json_from(out, json, SHORTEST_SECRET);
}

static bool is_plain(tg_slice text) {
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] < ' ' || text.ptr[i] > '~' || secret_length_at(text, i, SHORTEST_SECRET)) return false;
    return true;
}

void tg_safe_copy(tg_slice text, char *out, size_t size) {
    if (text.len < size && is_plain(text)) {
        tg_slice_copy(text, out, size);
        return;
    }
    tg_buf printable = {0}, safe = {0};
    tg_text_add_printable(&printable, tg_slice_first(text, size * 8));
    tg_secret_add_redacted(&safe, tg_slice_trim(tg_buf_slice(&printable)));
    if (safe.len >= size) {
        const char *bytes = tg_buf_str(&safe);
        safe.len = size - sizeof "...";
        while (safe.len && (bytes[safe.len] & 0xC0) == 0x80) safe.len--;
        tg_buf_add_str(&safe, "...");
    }
    tg_slice_copy(tg_buf_slice(&safe), out, size);
    tg_buf_deinit(&printable);
    tg_buf_deinit(&safe);
}
