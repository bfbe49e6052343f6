#include "format/fields.h"

#include <ctype.h>

#include "base/secret.h"
#include "base/text.h"
#include "format/json_members.h"

static bool is_filler(uint32_t c) {
    return c == 0xA0 || c == 0xFEFF || (c && c < 0x80 && strchr(" \t\r\n_-()[]", (int)c));
}

const tg_alias *tg_alias_find(const tg_alias *aliases, tg_slice name) {
    char plain[40];
    size_t length = 0;
    while (name.len) {
        uint32_t c = tg_utf8_take(&name);
        if (c < 0x80 && isalnum((int)c) && length + 1 < sizeof plain)
            plain[length++] = (char)tolower((int)c);
        else if (!is_filler(c))
            return NULL;
    }
    plain[length] = '\0';
    for (; aliases->name; aliases++)
        if (aliases->name[0] == plain[0] && strcmp(aliases->name, plain) == 0) return aliases;
    return NULL;
}

tg_field tg_field_of_json(const tg_alias *alias, tg_slice name, tg_slice json) {
    bool is_string = tg_slice_starts(json, TG_LIT("\""));
    return (tg_field){alias, name, is_string ? (tg_slice){json.ptr + 1, json.len - 2} : json, json};
}

bool tg_fields_offer(tg_field *fields, tg_field field, const tg_leftovers *leftovers, tg_error *err) {
    tg_field *place = field.alias ? &fields[field.alias->field] : NULL;
    if (place && place->alias == field.alias)
        return tg_fail(err, TG_ERR_USAGE, "remove or rename one of them", "\"%s\" is there twice",
                       tg_excerpt_of(field.name).text);
    if (place && (!place->alias || field.alias < place->alias)) {
        tg_field replaced = *place;
        *place = field;
        if (!replaced.alias) return true;
        field = replaced;
    }
    if (leftovers) leftovers->take(leftovers->user, &field);
    return true;
}

static const tg_alias *alias_of_key(const tg_alias *aliases, tg_slice escaped) {
    if (!memchr(escaped.ptr, '\\', escaped.len)) return tg_alias_find(aliases, escaped);
    tg_buf name = {0};
    tg_json_unescape(escaped, &name);
    const tg_alias *alias = tg_alias_find(aliases, tg_buf_slice(&name));
    tg_buf_deinit(&name);
    return alias;
}

bool tg_fields_from_json(tg_slice object, const tg_alias *aliases, tg_field *fields, const tg_leftovers *leftovers,
                         tg_error *err) {
    tg_json json = tg_json_over(object);
    if (!tg_json_object(&json))
        return tg_fail(err, TG_ERR_USAGE, "write it as {\"name\": value, ...}", "%s is not a JSON object",
                       tg_excerpt_of(object).text);
    for (tg_slice name; tg_json_member_as_written(&json, &name);) {
        const tg_alias *alias = alias_of_key(aliases, name);
        tg_field field = tg_field_of_json(alias, name, tg_json_skip(&json));
        if (alias && tg_slice_eq(field.json, TG_LIT("null"))) continue; /* Exports write null for what a row lacks. */
        if (!tg_fields_offer(fields, field, leftovers, err)) return false;
    }
    return true;
}

bool tg_field_blame(const tg_field *field, tg_error *err) {
    tg_error_locate(err, "%s", tg_excerpt_of(field->name).text);
    return false;
}

bool tg_field_add_text(const tg_field *field, tg_buf *out, tg_error *err) {
    if (!field->json.len) {
        tg_buf_add(out, field->text);
    } else if (field->json.ptr[0] == '"') {
        tg_json_unescape(field->text, out);
    } else {
        tg_error_set(err, TG_ERR_USAGE, "write a string in quotes", "%s is not text", tg_excerpt_of(field->json).text);
        return tg_field_blame(field, err);
    }
    return true;
}

tg_excerpt tg_excerpt_of(tg_slice text) {
    tg_excerpt excerpt;
    tg_safe_copy(tg_slice_trim(text), excerpt.text, sizeof excerpt.text);
    return excerpt;
}
