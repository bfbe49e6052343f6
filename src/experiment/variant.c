#include "experiment/variant.h"

#include <stdlib.h>

#include "format/json_members.h"

size_t tg_variant_lone_axis(const tg_grid *grid, const tg_variant *variant) {
    size_t axis = 0;
    while (axis < grid->count && !tg_choice_of(grid, variant, axis)->stands_alone) axis++;
    return axis;
}

static bool is_shown(const tg_grid *grid, const tg_variant *variant, size_t axis) {
    size_t alone = tg_variant_lone_axis(grid, variant);
    return alone < grid->count ? axis == alone : grid->axes[axis].node || variant->at[axis];
}

void tg_variant_add_name(const tg_grid *grid, const tg_variant *variant, tg_buf *out) {
    size_t start = out->len;
    bool is_single = tg_grid_size(grid) == 1;
    for (size_t i = 0; i < grid->count; i++)
        if (is_shown(grid, variant, i) && (grid->axes[i].in_grid > 1 || variant->at[i] || is_single))
            tg_buf_printf(out, "%s%s", out->len > start ? "," : "", tg_choice_of(grid, variant, i)->word);
    if (out->len == start) tg_buf_add_str(out, "default");
}

void tg_variant_add_config(const tg_grid *grid, const tg_variant *variant, tg_buf *out) {
    tg_buf request = {0};
    tg_writer writer = {.out = out}, request_writer = {.out = &request};
    tg_put_object(&writer, NULL);
    for (size_t i = 0; i < grid->count; i++)
        if (is_shown(grid, variant, i))
            tg_put_raw(grid->axes[i].kind == TG_AXIS_REQUEST ? &request_writer : &writer, grid->axes[i].key,
                       tg_slice_of(tg_choice_of(grid, variant, i)->label));
    if (request.len) {
        tg_put_object(&writer, "request");
        tg_put_members(&writer, tg_buf_slice(&request));
        tg_put_object_end(&writer);
    }
    tg_put_object_end(&writer);
    tg_buf_deinit(&request);
}

void tg_variant_add_values(const tg_grid *grid, const tg_variant *variant, tg_axis_kind kind, tg_buf *out) {
    tg_writer writer = {.out = out};
    tg_put_object(&writer, NULL);
    for (size_t i = 0; i < grid->count; i++)
        if (grid->axes[i].kind == kind && tg_choice_of(grid, variant, i)->json)
            tg_put_raw(&writer, grid->axes[i].key, tg_slice_of(tg_choice_of(grid, variant, i)->json));
    tg_put_object_end(&writer);
}

/* A request field is found under its own name too, unless another key has that. */
static tg_axis *find_axis(tg_config_reader *reader, tg_grid *grid, const char *key) {
    if (tg_key_is_request_field(key)) return tg_grid_axis(reader, grid, TG_AXIS_VARIABLE, key);
    tg_axis *found = NULL;
    tg_buf keys = {0};
    for (tg_axis *axis = grid->axes; axis < grid->axes + grid->count; axis++) {
        if (strcmp(axis->key, key) == 0 && (!found || found->kind == TG_AXIS_REQUEST)) found = axis;
        tg_buf_printf(&keys, "%s, ", axis->key);
    }
    if (!found && grid->takes_any_variable) {
        found = tg_grid_axis(reader, grid, TG_AXIS_VARIABLE, key);
    } else if (!found) {
        tg_error_set(reader->err, TG_ERR_USAGE, NULL, "the experiment has no key \"%s\"", key);
        tg_error_advise(reader->err, "the keys are %sand request.FIELD", tg_buf_str(&keys));
    }
    tg_buf_deinit(&keys);
    return found;
}

static bool choose_members(tg_config_reader *reader, tg_grid *grid, tg_slice object, const char *prefix,
                           tg_variant *variant) {
    tg_json json = tg_json_over(object);
    tg_buf key = {0};
    bool valid = true, is_object = tg_json_object(&json);
    for (tg_slice name; valid && is_object && tg_json_member(&json, &name); key.len = 0) {
        tg_buf_printf(&key, "%s%.*s", prefix, TG_SLICE_ARG(name));
        tg_slice label = tg_json_skip(&json);
        if (strcmp(tg_buf_str(&key), "request") == 0) continue;
        tg_axis *axis = find_axis(reader, grid, key.ptr);
        valid = axis && tg_axis_choose(reader, axis, label, &variant->at[axis - grid->axes]);
    }
    tg_buf_deinit(&key);
    return valid;
}

bool tg_variant_from_config(tg_config_reader *reader, tg_grid *grid, tg_slice config, tg_variant *variant) {
    *variant = (tg_variant){0};
    return choose_members(reader, grid, config, "", variant) &&
           choose_members(reader, grid, tg_json_at(config, "request"), TG_REQUEST_PREFIX, variant);
}

/* A mistyped name must not become a prompt, or a variable's text, and be paid for. */
static bool check_is_no_name(const tg_axis *axis, const char *value, tg_error *err) {
    tg_buf names = {0};
    for (size_t i = 0; i < axis->count; i++)
        if (axis->choices[i].variant) tg_buf_printf(&names, "%s%s", names.len ? ", " : "", axis->choices[i].variant);
    bool is_like_name = axis->kind == TG_AXIS_PROMPT
                            ? !strstr(value, "{{")
                            : names.len && axis->kind != TG_AXIS_MODEL && tg_is_plain_name(tg_slice_of(value)) &&
                                  !tg_json_valid(tg_slice_of(value));
    if (is_like_name) {
        tg_error_set(err, TG_ERR_USAGE, NULL, "%s has no variant \"%s\"", axis->key, value);
        tg_error_advise(err, "give a whole new text%s%s", names.len ? ", or one of " : "", tg_buf_str(&names));
    }
    tg_buf_deinit(&names);
    return !is_like_name;
}

static bool choose_text(tg_config_reader *reader, tg_axis *axis, const char *value, size_t *index) {
    for (*index = 0; *index < axis->count; ++*index) {
        const tg_choice *choice = &axis->choices[*index];
        if (choice->json && strcmp(choice->variant ? choice->variant : choice->text, value) == 0) return true;
    }
    if (!check_is_no_name(axis, value, reader->err)) return false;
    tg_buf label = {0};
    if (axis->kind >= TG_AXIS_REQUEST && tg_json_valid(tg_slice_of(value)) && !strpbrk(value, "\r\n"))
        tg_buf_add(&label, tg_slice_trim(tg_slice_of(value)));
    else
        tg_put_slice(&(tg_writer){.out = &label}, NULL, tg_slice_of(value));
    bool valid = tg_axis_choose(reader, axis, tg_buf_slice(&label), index);
    tg_buf_deinit(&label);
    return valid;
}

bool tg_variant_change(tg_config_reader *reader, tg_grid *grid, const char *change, tg_variant *variant) {
    const char *equals = strchr(change, '=');
    if (!equals || equals == change || !equals[1])
        return tg_fail(reader->err, TG_ERR_USAGE, "write it as in depth=5", "\"%s\" is not KEY=VALUE", change);
    char *key = tg_slice_dup(tg_slice_between(change, equals));
    tg_axis *axis = find_axis(reader, grid, key);
    free(key);
    return axis && choose_text(reader, axis, equals + 1, &variant->at[axis - grid->axes]);
}
