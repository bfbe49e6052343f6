#include "cli/config_file.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/secret.h"
#include "base/text.h"

typedef struct {
    const tg_yaml *yaml;
    const char *const *sections;
    const tg_option_group *groups;
    void *settings;
    tg_arguments *arguments;
    tg_texts seen; /* the names of the file's flags */
    tg_error *err;
} config;

/* One flag of the file, while it is read. */
typedef struct {
    const tg_option *option;
    void *field;
    size_t given_before; /* how many of a list's items came from the command line */
} flag;

static bool fail_at(const config *file, const tg_yaml_node *node, const flag *to, const char *message) {
    tg_error_set(file->err, TG_ERR_USAGE, NULL, "%s %s", to->option->name, message);
    tg_error_advise(file->err, "%s: %s", to->option->name, to->option->help);
    return tg_yaml_blame(file->yaml, node, file->err);
}

static bool form_has(const tg_option *option, const char *part) {
    return option->value_name && strstr(option->value_name, part);
}

/* What stands between a name and its value, or NULL for a flag that takes no such pairs. */
static const char *pair_joint(const tg_option *option) {
    if (form_has(option, ": ")) return ": ";
    return form_has(option, "=") ? "=" : NULL;
}

/* A list on the command line replaces the file's, but named values that stand alone are replaced one by one. */
static bool is_overridden(const flag *to, const char *value) {
    const char *joint = pair_joint(to->option);
    if (!joint || form_has(to->option, ",")) return to->given_before > 0;
    const tg_texts *list = to->field;
    tg_slice name, other;
    tg_slice_cut(&(tg_slice){value, strlen(value)}, joint[0], &name);
    for (size_t i = 0; i < to->given_before; i++) {
        tg_slice item = tg_slice_of(list->items[i]);
        tg_slice_cut(&item, joint[0], &other);
        if ((joint[0] == ':' ? tg_slice_eq_nocase : tg_slice_eq)(tg_slice_trim(name), tg_slice_trim(other)))
            return true;
    }
    return false;
}

/* Takes the buffer's memory. */
static bool set(config *file, const flag *to, const tg_yaml_node *node, tg_buf *value) {
    const char *text = tg_buf_str(value);
    *value = (tg_buf){0};
    tg_texts_add(&file->arguments->owned, text);
    if (is_overridden(to, text) || tg_option_set(to->option, to->field, text, file->arguments, file->err)) return true;
    tg_error_locate(file->err, "%s", to->option->name);
    return tg_yaml_blame(file->yaml, node, file->err);
}

static bool is_path(const tg_option *option, const char *text) {
    bool is_url = strstr(text, "://") || strncmp(text, "data:", strlen("data:")) == 0;
    if (form_has(option, "@FILE") || (form_has(option, "URL") && is_url)) return false;
    return form_has(option, "FILE") || form_has(option, "FOLDER");
}

static bool add_scalar(const config *file, const flag *to, const tg_yaml_node *node, tg_buf *out) {
    if (node->kind != TG_YAML_SCALAR)
        return fail_at(file, node, to,
                       node->kind == TG_YAML_LIST ? "takes no list here"
                                                  : "takes no mapping here; a value that holds \": \" needs quotes");
    if (tg_yaml_is_null(node)) return fail_at(file, node, to, "has no value");
    const char *text = node->text;
    if (form_has(to->option, "@FILE") && text[0] == '@') tg_buf_add_char(out, *text++);
    if (text != node->text || is_path(to->option, text))
        tg_yaml_add_path(file->yaml, text, out);
    else
        tg_buf_add_str(out, text);
    return true;
}

/* A repeatable flag is set once for each part. Any other gets them all, with commas between. */
static bool end_part(config *file, const flag *to, const tg_yaml_node *node, tg_buf *value) {
    if (to->option->type == TG_OPT_LIST) return set(file, to, node, value);
    tg_buf_add_char(value, ',');
    return true;
}

static bool add_item(config *file, const flag *to, const tg_yaml_node *node, tg_buf *value) {
    const char *joint = pair_joint(to->option);
    if (node->kind != TG_YAML_MAPPING || !joint)
        return add_scalar(file, to, node, value) && end_part(file, to, node, value);
    for (size_t i = 0; i < node->count; i += 2) {
        tg_buf_printf(value, "%s%s", node->items[i]->text, joint);
        if (!add_scalar(file, to, node->items[i + 1], value) || !end_part(file, to, node->items[i], value))
            return false;
    }
    return true;
}

static bool read_value(config *file, const flag *to, const tg_yaml_node *node, tg_buf *value) {
    const tg_option *option = to->option;
    if (node->kind != TG_YAML_SCALAR && form_has(option, "JSON"))
        return tg_yaml_to_json(file->yaml, node, &(tg_writer){.out = value}, file->err) && set(file, to, node, value);
    bool is_repeatable = option->type == TG_OPT_LIST;
    bool has_parts = node->kind == TG_YAML_LIST && (is_repeatable || pair_joint(option) || form_has(option, ","));
    for (size_t i = 0; i < (has_parts ? node->count : 1); i++)
        if (!add_item(file, to, has_parts ? node->items[i] : node, value)) return false;
    if (is_repeatable || !value->len) return true;
    value->len--; /* the last comma */
    return set(file, to, node, value);
}

static bool read_flag(config *file, flag *to, const tg_yaml_node *node) {
    if (to->option->type == TG_OPT_LIST)
        to->given_before = ((const tg_texts *)to->field)->count;
    else if (tg_option_given(file->arguments, to->option->name))
        return true;
    if (to->option->type == TG_OPT_FLAG) {
        bool is_on;
        if (!tg_yaml_bool(node, &is_on)) return fail_at(file, node, to, "must be true or false");
        *(bool *)to->field = false;
        return !is_on || tg_option_set(to->option, to->field, NULL, file->arguments, file->err);
    }
    tg_buf value = {0};
    bool valid = read_value(file, to, node, &value);
    tg_buf_deinit(&value);
    return valid;
}

static bool fail_unknown(const config *file, const tg_yaml_node *key, const char *name) {
    tg_buf opposite = {0};
    tg_buf_printf(&opposite, "no-%s", name);
    void *field;
    const tg_option *negation = tg_option_find(file->groups, file->settings, tg_buf_slice(&opposite), &field);
    tg_buf_deinit(&opposite);
    tg_nearest section = {.typed = tg_slice_of(name)};
    for (const char *const *each = file->sections; each && *each; each++) tg_nearest_offer(&section, *each);
    const char *nearest = negation ? negation->name : tg_option_nearest(file->groups, tg_slice_of(name));
    if (section.best) nearest = section.best;
    /* What is glued on may be a value, and a long word that is like no flag may be a key. */
    tg_slice shown = tg_slice_first(tg_slice_of(key->text), strcspn(key->text, " \t:=\xC2"));
    if (!nearest && shown.len > TG_KEY_LIKE_LENGTH) shown.len = 6;
    tg_error_set(file->err, TG_ERR_USAGE, "the keys are the command's flags, which --help lists",
                 "unknown key \"%.*s%s\"", TG_SLICE_ARG(shown), key->text[shown.len] ? "..." : "");
    if (nearest) tg_error_advise(file->err, "did you mean %s?", nearest);
    return tg_yaml_blame(file->yaml, key, file->err);
}

static bool read_member(config *file, const tg_yaml_node *key, const tg_yaml_node *node) {
    for (const char *const *section = file->sections; section && *section; section++)
        if (strcmp(key->text, *section) == 0) return true;
    char name[64];
    tg_slice_copy(tg_slice_of(key->text + strspn(key->text, "-")), name, sizeof name);
    for (char *at = name; *at; at++) *at = (char)(*at == '_' ? '-' : tolower((unsigned char)*at));
    flag to = {0};
    to.option = tg_option_find(file->groups, file->settings, tg_slice_of(name), &to.field);
    if (!to.option) return fail_unknown(file, key, name);
    for (size_t i = 0; i < file->seen.count; i++)
        if (file->seen.items[i] == to.option->name) return fail_at(file, key, &to, "is set twice");
    tg_texts_add(&file->seen, to.option->name);
    return read_flag(file, &to, node);
}

static bool read_root(config *file, const tg_yaml_node *root) {
    if (!root)
        return tg_fail(file->err, TG_ERR_USAGE, "check that it is the right file, or leave out --config",
                       "%s: it holds no flags", file->yaml->path);
    if (root->kind != TG_YAML_MAPPING) {
        tg_error_set(file->err, TG_ERR_USAGE,
                     "write one flag on each line, with a plain space after the colon, as in \"model: llama3\"",
                     "this is not a mapping of flags to values");
        return tg_yaml_blame(file->yaml, root, file->err);
    }
    for (size_t i = 0; i < root->count; i += 2)
        if (!read_member(file, root->items[i], root->items[i + 1])) return false;
    return true;
}

bool tg_config_mapping_apply(const tg_yaml *yaml, const tg_yaml_node *mapping, const char *const *sections,
                             const tg_option_group *groups, void *settings, tg_arguments *arguments, tg_error *err) {
    config file = {yaml, sections, groups, settings, arguments, .err = err};
    bool valid = read_root(&file, mapping);
    free(file.seen.items);
    return valid;
}

bool tg_config_file_apply(const char *path, const tg_option_group *groups, void *settings, tg_arguments *arguments,
                          tg_error *err) {
    tg_yaml yaml;
    bool valid = tg_yaml_load(&yaml, path, err) &&
                 tg_config_mapping_apply(&yaml, yaml.root, NULL, groups, settings, arguments, err);
    tg_yaml_deinit(&yaml);
    return valid;
}
