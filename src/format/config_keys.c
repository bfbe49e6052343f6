#include "format/config_keys.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#include "base/secret.h"
#include "base/text.h"
#include "base/units.h"

enum { LONGEST_NAME = 64 };

bool tg_is_plain_name(tg_slice name) {
    for (size_t i = 0; i < name.len; i++)
        if (!isalnum((unsigned char)name.ptr[i]) && !(name.ptr[i] && strchr("._-:", name.ptr[i]))) return false;
    return name.len && name.len <= LONGEST_NAME;
}

/* A node without a line stands for a flag. */
bool tg_keys_blame(const tg_config_reader *reader, const tg_yaml_node *node, const char *key) {
    if (node->line) {
        if (key) tg_error_locate(reader->err, "%s", key);
        return tg_yaml_blame(reader->source, node, reader->err);
    }
    char flag[LONGEST_NAME];
    tg_slice_copy(tg_slice_of(key), flag, sizeof flag);
    for (char *at = strchr(flag, '_'); at; at = strchr(at, '_')) *at = '-';
    tg_error_locate(reader->err, "--%s", flag);
    return false;
}

static const tg_yaml_node *find_member(const tg_yaml_node *node, const char *name) {
    for (size_t i = 0; node->kind == TG_YAML_MAPPING && i < node->count; i += 2)
        if (strcmp(node->items[i]->text, name) == 0) return node->items[i + 1];
    return NULL;
}

const tg_yaml_node *tg_keys_member(const tg_yaml_node *node, const char *name) {
    const tg_yaml_node *member = find_member(node, name);
    return member ? member : node;
}

const char *tg_keys_keep(tg_config_reader *reader, tg_buf *text) {
    const char *kept = tg_buf_str(text);
    tg_texts_add(reader->owned, kept);
    *text = (tg_buf){0};
    return kept;
}

static bool check_range(const tg_config_key *key, int64_t value, tg_shown (*show)(int64_t), tg_error *err) {
    if (value < key->least) return tg_fail(err, TG_ERR_USAGE, NULL, "the least is %s", show(key->least).text);
    return !key->most || value <= key->most || tg_fail(err, TG_ERR_USAGE, NULL, "the most is %s", show(key->most).text);
}

static tg_shown show_duration(int64_t ns) { return tg_show_ms((double)ns / 1e6); }

bool tg_key_count(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    return tg_parse_integer(tg_slice_of(node->text), field, reader->err) &&
           check_range(key, *(int64_t *)field, tg_show_count, reader->err);
}

bool tg_key_duration(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    return tg_parse_duration(tg_slice_of(node->text), field, reader->err) &&
           check_range(key, *(int64_t *)field, show_duration, reader->err);
}

bool tg_key_size(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    return tg_parse_size(tg_slice_of(node->text), field, reader->err) &&
           check_range(key, *(int64_t *)field, tg_show_size, reader->err);
}

bool tg_key_text(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    tg_buf text = {0};
    tg_buf_add_str(&text, node->text);
    *(const char **)field = tg_keys_keep(reader, &text);
    return true;
}

bool tg_key_path(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    if (!node->line) return tg_key_text(reader, key, node, field);
    tg_buf path = {0};
    tg_yaml_add_path(reader->source, node->text, &path);
    *(const char **)field = tg_keys_keep(reader, &path);
    return true;
}

bool tg_key_file(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    if (strstr(node->text, "-----"))
        return tg_fail(reader->err, TG_ERR_USAGE, NULL, "it takes a file's path, not its content");
    if (!tg_key_path(reader, key, node, field)) return false;
    const char *path = *(const char **)field;
    return access(path, R_OK) == 0 ||
           tg_fail(reader->err, TG_ERR_USAGE, "a relative path starts at the configuration's folder",
                   "cannot read %s: %s", path, strerror(errno));
}

bool tg_key_flag(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    return tg_yaml_bool(node, field) || tg_fail(reader->err, TG_ERR_USAGE, NULL, "it must be true or false");
}

bool tg_key_share(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    return tg_parse_share(tg_slice_of(node->text), field, reader->err);
}

bool tg_key_section(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    return tg_keys_read(reader, key->members, key->name, node, field);
}

static void advise_example(const tg_config_key *key, const tg_yaml_node *node, tg_error *err) {
    if (*err->remedy) return;
    if (node->line)
        tg_error_advise(err, "write it as in %s: %s", key->name, key->example);
    else
        tg_error_advise(err, "write it as in '%s'", key->example);
}

static bool has_fitting_shape(const tg_config_key *key, const tg_yaml_node *node, tg_error *err) {
    if (tg_yaml_is_null(node) || (node->kind == TG_YAML_SCALAR && !*node->text))
        return tg_fail(err, TG_ERR_USAGE, NULL, "it has no value");
    return node->kind == TG_YAML_SCALAR || key->takes_parts || key->members ||
           tg_fail(err, TG_ERR_USAGE, NULL, "it takes one value, not a %s",
                   node->kind == TG_YAML_LIST ? "list" : "mapping");
}

static bool read_key(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *base) {
    bool fits = has_fitting_shape(key, node, reader->err);
    if (fits && key->read(reader, key, node, (char *)base + key->offset)) return true;
    advise_example(key, node, reader->err);
    bool is_placed = fits && (key->takes_parts || key->members);
    return !is_placed && tg_keys_blame(reader, node, key->name);
}

static const tg_config_key *find_key(const tg_config_key *keys, const char *name) {
    while (keys->name && strcmp(keys->name, name) != 0) keys++;
    return keys->name ? keys : NULL;
}

bool tg_keys_set_flag(tg_config_reader *reader, const tg_config_key *keys, const char *name, const char *text,
                      void *base) {
    return !text || read_key(reader, find_key(keys, name), &(tg_yaml_node){.text = text}, base);
}

void tg_keys_set_initial(tg_config_reader *reader, const tg_config_key *keys, void *base) {
    for (const tg_config_key *key = keys; key->name; key++)
        tg_keys_set_flag(reader, keys, key->name, key->initial, base);
}

static bool fail_unknown(tg_config_reader *reader, const tg_config_key *keys, const char *what,
                         const tg_yaml_node *name) {
    /* What is glued on may be a value, and a long word that is like no key may be a secret. */
    tg_slice shown = tg_slice_first(tg_slice_of(name->text), strcspn(name->text, " \t:=\xC2"));
    tg_nearest nearest = {.typed = shown};
    const char *longer = NULL;
    tg_buf all = {0};
    for (const tg_config_key *key = keys; key->name; key++) {
        tg_nearest_offer(&nearest, key->name);
        if (!longer && shown.len > 2 && tg_slice_starts(tg_slice_of(key->name), shown)) longer = key->name;
        tg_buf_printf(&all, "%s%s", all.len ? ", " : "", key->name);
    }
    const char *meant = longer ? longer : nearest.best;
    if (!meant && shown.len > TG_KEY_LIKE_LENGTH) shown.len = 6;
    tg_error_set(reader->err, TG_ERR_USAGE, NULL, "unknown key \"%.*s%s\" in %s", TG_SLICE_ARG(shown),
                 name->text[shown.len] ? "..." : "", what);
    if (meant && tg_slice_eq(shown, tg_slice_of(meant)))
        tg_error_advise(reader->err, "put a colon and a plain space after %s", meant);
    else if (meant)
        tg_error_advise(reader->err, "did you mean %s?", meant);
    else
        tg_error_advise(reader->err, "check its indentation; the keys here are %s", tg_buf_str(&all));
    tg_buf_deinit(&all);
    return tg_keys_blame(reader, name, NULL);
}

bool tg_keys_read(tg_config_reader *reader, const tg_config_key *keys, const char *what, const tg_yaml_node *node,
                  void *base) {
    bool is_short = node->kind == TG_YAML_SCALAR && keys[0].is_required && !keys[1].is_required;
    if (!is_short && node->kind != TG_YAML_MAPPING) {
        tg_error_set(reader->err, TG_ERR_USAGE, NULL, "%s must be a mapping of keys to values", what);
        advise_example(keys, node, reader->err);
        return tg_keys_blame(reader, node, NULL);
    }
    for (size_t i = 0; i < node->count; i += 2)
        if (!find_key(keys, node->items[i]->text)) return fail_unknown(reader, keys, what, node->items[i]);
    /* In the table's order, so that a key can rely on those above it. */
    for (const tg_config_key *key = keys; key->name; key++) {
        const tg_yaml_node *value = is_short && key == keys ? node : find_member(node, key->name);
        if (value && !read_key(reader, key, value, base)) return false;
        if (value || !key->is_required) continue;
        tg_error_set(reader->err, TG_ERR_USAGE, NULL, "%s has no \"%s\"", what, key->name);
        tg_error_advise(reader->err, "add it, as in %s: %s", key->name, key->example);
        return tg_keys_blame(reader, node, NULL);
    }
    return true;
}
