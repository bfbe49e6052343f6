#include "format/json_pointer.h"

#include "format/json_members.h"

bool tg_pointer_check(tg_slice pointer, tg_error *err) {
    if (pointer.len && pointer.ptr[0] != '/')
        return tg_fail(err, TG_ERR_USAGE, "put a slash before each key or index, as in /choices/0/text",
                       "\"%.*s\" is not a JSON Pointer", TG_SLICE_ARG(pointer));
    for (size_t i = 0; i < pointer.len; i++) {
        tg_slice rest = tg_slice_after(pointer, i);
        if (rest.ptr[0] == '~' && !tg_slice_starts(rest, TG_LIT("~0")) && !tg_slice_starts(rest, TG_LIT("~1")))
            return tg_fail(err, TG_ERR_USAGE, "inside a key, write ~0 for a tilde and ~1 for a slash",
                           "\"%.*s\" has a tilde on its own", TG_SLICE_ARG(pointer));
    }
    return true;
}

static bool is_key(tg_slice key, tg_slice step) {
    if (!memchr(step.ptr, '~', step.len)) return tg_json_says(key, step);
    tg_buf name = {0};
    for (size_t i = 0; i < step.len; i++) {
        if (step.ptr[i] == '~')
            tg_buf_add_str(&name, step.ptr[++i] == '1' ? "/" : "~");
        else
            tg_buf_add_char(&name, step.ptr[i]);
    }
    bool same = tg_json_says(key, tg_buf_slice(&name));
    tg_buf_deinit(&name);
    return same;
}

static int64_t index_in(tg_slice step) {
    int64_t index = 0;
    if (!step.len || step.len > 9) return -1;
    for (size_t i = 0; i < step.len; i++) {
        if (step.ptr[i] < '0' || step.ptr[i] > '9') return -1;
        index = index * 10 + (step.ptr[i] - '0');
    }
    return index;
}

/* Moves the scanner to the member or item that the step names. */
static bool descend(tg_json *json, tg_slice step) {
    if (tg_json_peek(json) == TG_JSON_ARRAY) {
        int64_t left = index_in(step);
        for (tg_json_array(json); tg_json_item(json); tg_json_skip(json))
            if (left-- == 0) return true;
        return false;
    }
    if (!tg_json_object(json)) return false;
    for (tg_slice key; tg_json_member_as_written(json, &key); tg_json_skip(json))
        if (is_key(key, step)) return true;
    return false;
}

tg_slice tg_pointer_find(tg_slice json, tg_slice pointer) {
    tg_json scanner = tg_json_over(json);
    tg_slice step;
    for (bool more = tg_slice_cut(&pointer, '/', &step); more;) {
        more = tg_slice_cut(&pointer, '/', &step);
        if (!descend(&scanner, step)) return TG_LIT("");
    }
    return tg_json_skip(&scanner);
}
