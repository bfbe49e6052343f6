#include "experiment/prompt.h"

#include <ctype.h>

#include "format/json_members.h"

static bool is_in_name(char c) {
    return isalnum((unsigned char)c) || (unsigned char)c >= 0x80 || (c && strchr("_-. ", c));
}

bool tg_next_placeholder(tg_slice *rest, tg_slice *before, tg_slice *name) {
    for (size_t start = 0; start < rest->len; start++) {
        if (!tg_slice_starts(tg_slice_after(*rest, start), TG_LIT("{{"))) continue;
        size_t end = start + 2;
        while (end < rest->len && is_in_name(rest->ptr[end])) end++;
        *name = tg_slice_trim(tg_slice_between(rest->ptr + start + 2, rest->ptr + end));
        if (!name->len || !tg_slice_starts(tg_slice_after(*rest, end), TG_LIT("}}"))) continue;
        *before = tg_slice_first(*rest, start);
        *rest = tg_slice_after(*rest, end + 2);
        return true;
    }
    *before = *rest;
    return false;
}

tg_slice tg_find_value(const tg_slice *objects, size_t count, tg_slice name) {
    for (size_t i = 0; i < count; i++) {
        tg_slice value = tg_json_find(objects[i], name);
        if (value.len && !tg_slice_eq(value, TG_LIT("null"))) return value;
    }
    return TG_LIT("");
}

bool tg_fill_prompt(const char *text, const tg_slice *objects, size_t count, tg_buf *out, tg_slice *lacking) {
    tg_slice rest = tg_slice_of(text), before;
    while (tg_next_placeholder(&rest, &before, lacking)) {
        tg_slice value = tg_find_value(objects, count, *lacking);
        if (!value.len) return false;
        tg_buf_add(out, before);
        tg_json_add_text(value, out);
    }
    tg_buf_add(out, before);
    return true;
}
