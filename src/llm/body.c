#include "llm/body.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "format/json_members.h"

static tg_member *find(const tg_body *body, tg_slice key) {
    for (size_t i = 0; i < body->override_count; i++)
        if (tg_slice_eq(body->overrides[i].key, key)) return &body->overrides[i];
    return NULL;
}

static void add_overrides(tg_body *body, tg_slice object) {
    tg_json json = tg_json_over(object);
    if (!object.len || !tg_json_object(&json)) return;
    for (tg_slice key; tg_json_member_as_written(&json, &key);) {
        tg_member *member = find(body, key);
        if (!member) {
            body->overrides =
                tg_grow(body->overrides, &body->override_capacity, body->override_count + 1, sizeof *member);
            member = &body->overrides[body->override_count++];
        }
        *member = (tg_member){key, tg_json_skip(&json)};
    }
}

void tg_body_begin(tg_body *body, tg_buf *out, tg_slice own, tg_slice extra) {
    body->json = (tg_writer){.out = out};
    body->override_count = 0;
    add_overrides(body, own);
    add_overrides(body, extra);
    tg_put_object(&body->json, NULL);
}

tg_slice tg_body_override(const tg_body *body, const char *key) {
    const tg_member *member = find(body, tg_slice_of(key));
    return member ? member->value : TG_LIT("");
}

void tg_body_end(tg_body *body) {
    for (const tg_member *member = body->overrides; member && member < body->overrides + body->override_count;
         member++) {
        if (tg_slice_eq(member->value, TG_LIT("null"))) continue;
        const char *opening_quote = member->key.ptr - 1;
        tg_put_members(&body->json, tg_slice_between(opening_quote, member->value.ptr + member->value.len));
    }
    tg_put_object_end(&body->json);
}

void tg_body_deinit(tg_body *body) { free(body->overrides); }

void tg_body_put_text(tg_body *body, const char *key, const char *text) {
    if (tg_body_wants(body, key)) tg_put_text(&body->json, key, text);
}

void tg_body_put_raw(tg_body *body, const char *key, const char *json) {
    if (tg_body_wants(body, key)) tg_put_raw(&body->json, key, tg_slice_of(json));
}

void tg_body_put_bool(tg_body *body, const char *key, bool value) {
    tg_body_put_raw(body, key, value ? "true" : "false");
}

void tg_body_put_count(tg_body *body, const char *key, int64_t count) {
    if (count >= 0 && tg_body_wants(body, key)) tg_put_int(&body->json, key, count);
}
