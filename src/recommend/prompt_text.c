#include "recommend/prompt_text.h"

#include <ctype.h>

#include "base/text.h"

enum { TITLE_CHARS = 120, VALUE_CHARS = 60, KEY_CHARS = 24, USUAL_ATTRIBUTES = 5, MOST_ATTRIBUTES = 24 };

static bool is_space(uint32_t c) { return c <= ' ' || (c >= 0x7F && c <= 0xA0) || c == 0x2028 || c == 0x2029; }

/* These carry or reorder text that a person who checks the catalogue does not see. */
static bool is_invisible(uint32_t c) {
    return c == 0x200B || c == 0xFEFF || (c >= 0x202A && c <= 0x202E) || (c >= 0x2060 && c <= 0x2069) ||
           (c >= 0xE0000 && c <= 0xE01EF);
}

/* Servers read <|im_end|> and [INST] inside a message as the template's own. */
static uint32_t harmless(uint32_t c) {
    switch (c) {
    case '"': return '\'';
    case '\\': return '/';
    case '[': return '(';
    case ']': return ')';
    case '<': return 0x2039;
    case '>': return 0x203A;
    default: return c;
    }
}

void tg_add_inert_text(tg_slice text, size_t most_chars, tg_buf *out) {
    bool space_is_due = false;
    for (size_t chars = 0; text.len && chars < most_chars;) {
        uint32_t c = tg_utf8_take(&text);
        if (is_space(c)) space_is_due = chars > 0;
        if (is_space(c) || is_invisible(c)) continue;
        if (space_is_due) tg_buf_add_char(out, ' ');
        tg_utf8_add(out, harmless(c));
        chars += space_is_due ? 2 : 1;
        space_is_due = false;
    }
}

static bool is_number(tg_slice text) {
    for (size_t i = 0; i < text.len; i++)
        if (!isdigit((unsigned char)text.ptr[i]) && text.ptr[i] != '.') return false;
    return text.len && text.len <= KEY_CHARS;
}

void tg_add_pair(tg_slice key, tg_slice value, size_t most_chars, tg_buf *out) {
    size_t key_at = out->len;
    tg_add_inert_text(key, KEY_CHARS, out);
    for (char *at = out->ptr + key_at; at < out->ptr + out->len; at++)
        if ((unsigned char)*at < 0x80 && !isalnum((unsigned char)*at)) *at = '_';
    tg_slice quote = is_number(value) ? TG_LIT("") : TG_LIT("\"");
    tg_buf_add(out, TG_LIT(": "));
    tg_buf_add(out, quote);
    tg_add_inert_text(value, most_chars, out);
    tg_buf_add(out, quote);
}

static bool is_listed(const tg_yaml_node *names, tg_slice key) {
    for (size_t i = 0; i < names->count; i++)
        if (tg_slice_eq_nocase(key, tg_slice_of(names->items[i]->text))) return true;
    return false;
}

void tg_add_item_pairs(const tg_index *index, uint32_t item, const tg_yaml_node *attributes, tg_buf *out) {
    tg_add_pair(TG_LIT("title"), tg_index_title(index, item), TITLE_CHARS, out);
    size_t room = attributes ? MOST_ATTRIBUTES : USUAL_ATTRIBUTES;
    for (size_t i = 0, count = tg_index_attribute_count(index, item); i < count && room; i++) {
        tg_attribute attribute = tg_index_attribute(index, item, i);
        if (!attribute.value.len || (attributes && !is_listed(attributes, attribute.key))) continue;
        tg_buf_add(out, TG_LIT(", "));
        tg_add_pair(attribute.key, attribute.value, VALUE_CHARS, out);
        room--;
    }
}
