#include "sim/members.h"

bool tg_members_pick(tg_json *json, const tg_wanted *wanted) {
    for (const tg_wanted *one = wanted; one->name; one++) *one->value = TG_LIT("");
    if (!tg_json_object(json)) return false;
    for (tg_slice key; tg_json_member(json, &key);) {
        const tg_wanted *match = wanted;
        while (match->name && !tg_slice_eq(key, tg_slice_of(match->name))) match++;
        tg_slice value = tg_json_skip(json);
        if (match->name && !tg_slice_eq(value, TG_LIT("null"))) *match->value = value;
    }
    return true;
}

static bool is_text(tg_slice value) {
    if (tg_value_is_string(value)) return true;
    tg_json json = tg_json_over(value);
    size_t ids = 0;
    if (!tg_json_array(&json)) return false;
    for (int64_t id; tg_json_item(&json); ids++)
        if (!tg_json_integer(&json, &id)) return false;
    return ids > 0;
}

tg_text_walk tg_text_walk_over(tg_slice value) {
    if (is_text(value)) return (tg_text_walk){.only = value};
    tg_text_walk walk = {.items = tg_json_over(value)};
    walk.is_list = tg_json_array(&walk.items);
    return walk;
}

bool tg_text_walk_next(tg_text_walk *walk, tg_slice *text) {
    *text = walk->is_list && tg_json_item(&walk->items) ? tg_json_skip(&walk->items) : walk->only;
    walk->only = TG_LIT("");
    return text->len > 0;
}

size_t tg_value_text_count(tg_slice value) {
    tg_text_walk walk = tg_text_walk_over(value);
    size_t count = 0;
    for (tg_slice text; tg_text_walk_next(&walk, &text); count++)
        if (!is_text(text)) return 0;
    return count;
}
