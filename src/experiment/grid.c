#include "experiment/grid.h"

#include <stdlib.h>

#include "base/digest.h"
#include "base/secret.h"
#include "experiment/storable.h"
#include "format/json_members.h"
#include "llm/endpoint.h"

static const char *const own_keys[] = {"model", "prompt", "system", "url", "request"};
enum { LONGEST_WORD = 48 };

static tg_choice *add_choice(tg_axis *axis, tg_choice choice) {
    axis->choices = tg_grow(axis->choices, &axis->capacity, axis->count + 1, sizeof choice);
    axis->choices[axis->count] = choice;
    return &axis->choices[axis->count++];
}

static tg_axis *add_axis(tg_grid *grid, tg_axis_kind kind, const char *key) {
    tg_axis *axis = &grid->axes[grid->count++];
    *axis = (tg_axis){.key = key, .kind = kind, .in_grid = 1};
    add_choice(axis, (tg_choice){0});
    return axis;
}

void tg_grid_init(tg_grid *grid) {
    grid->count = 0;
    for (tg_axis_kind kind = 0; kind < TG_AXIS_REQUEST; kind++) add_axis(grid, kind, own_keys[kind]);
}

void tg_grid_deinit(tg_grid *grid) {
    for (size_t i = 0; i < grid->count; i++) free(grid->axes[i].choices);
}

static const char *keep(tg_config_reader *reader, tg_slice text) {
    tg_buf copy = {0};
    tg_buf_add(&copy, text);
    return tg_keys_keep(reader, &copy);
}

static const char *keep_as_string(tg_config_reader *reader, const char *text) {
    tg_buf json = {0};
    tg_put_slice(&(tg_writer){.out = &json}, NULL, tg_slice_of(text));
    return tg_keys_keep(reader, &json);
}

static bool check_request_field(const char *key, tg_error *err) {
    static const char *const ours[] = {"model", "messages", "prompt", "input", "n"};
    for (size_t i = 0; i < TG_COUNT(ours); i++)
        if (strcmp(key, ours[i]) == 0)
            return tg_fail(err, TG_ERR_USAGE, "the keys model and prompt say what is asked, and a task has one reply",
                           "a request field cannot set \"%s\"", key);
    return true;
}

tg_axis *tg_grid_axis(tg_config_reader *reader, tg_grid *grid, tg_axis_kind kind, const char *key) {
    if (kind == TG_AXIS_VARIABLE && tg_key_is_request_field(key)) {
        kind = TG_AXIS_REQUEST;
        key += strlen(TG_REQUEST_PREFIX);
    }
    for (size_t i = 0; i < grid->count; i++)
        if (grid->axes[i].kind == kind && strcmp(grid->axes[i].key, key) == 0) return &grid->axes[i];
    bool may_add = (kind != TG_AXIS_REQUEST || check_request_field(key, reader->err)) &&
                   (tg_is_plain_name(tg_slice_of(key)) ||
                    tg_fail(reader->err, TG_ERR_USAGE, TG_PLAIN_NAME, "this cannot be the name of a key")) &&
                   (grid->count < TG_MOST_AXES ||
                    tg_fail(reader->err, TG_ERR_USAGE, "split the experiment", "the most keys are %d", TG_MOST_AXES));
    return may_add ? add_axis(grid, kind, keep(reader, tg_slice_of(key))) : NULL;
}

static bool is_word(const char *text) {
    size_t length = strlen(text);
    return length && length <= LONGEST_WORD &&
           strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-:/+@") == length;
}

/* A value that is unfit for a name is called by its place in the file, or else by a hash. */
static const char *word_for(tg_config_reader *reader, const tg_axis *axis, const tg_choice *choice) {
    tg_buf shown = {0}, word = {0};
    tg_json_add_text(tg_slice_of(choice->label), &shown);
    if (choice->variant || (axis->kind == TG_AXIS_MODEL && is_word(tg_buf_str(&shown))))
        tg_buf_add(&word, tg_buf_slice(&shown));
    else if (is_word(tg_buf_str(&shown)))
        tg_buf_printf(&word, "%s=%s", axis->key, shown.ptr);
    else if (choice->node)
        tg_buf_printf(&word, "%s:%zu", axis->key, axis->count + 1);
    else
        tg_buf_printf(&word, "%s:%06x", axis->key, (unsigned)(tg_mix_text(0, tg_buf_slice(&shown)) >> 40));
    tg_buf_deinit(&shown);
    return tg_keys_keep(reader, &word);
}

static const char *label_for(tg_config_reader *reader, const tg_axis *axis, const tg_choice *choice) {
    if (choice->variant) return keep_as_string(reader, choice->variant);
    if (axis->kind == TG_AXIS_REQUEST && tg_secret_is_name(tg_slice_of(axis->key)))
        tg_secret_register(tg_slice_of(choice->text));
    if (axis->kind == TG_AXIS_URL) {
        char *concealed = tg_url_conceal(choice->text);
        tg_texts_add(reader->owned, concealed);
        return keep_as_string(reader, concealed);
    }
    tg_buf label = {0};
    if (axis->kind == TG_AXIS_REQUEST) free(tg_conceal_body(choice->json)); /* Registers the keys in it. */
    tg_add_storable_json(tg_slice_of(choice->json), &label);
    return tg_keys_keep(reader, &label);
}

/* For one that has its JSON. */
static tg_choice completed(tg_config_reader *reader, const tg_axis *axis, tg_choice choice) {
    tg_buf text = {0};
    tg_json_add_text(tg_slice_of(choice.json), &text);
    choice.text = tg_keys_keep(reader, &text);
    if (axis->kind == TG_AXIS_MODEL && !choice.place.url && !choice.place.model) choice.place.model = choice.text;
    choice.label = label_for(reader, axis, &choice);
    choice.word = word_for(reader, axis, &choice);
    return choice;
}

static bool find_label(const tg_axis *axis, tg_slice label, size_t *index) {
    for (*index = 0; *index < axis->count; ++*index)
        if (axis->choices[*index].label && tg_slice_eq(tg_slice_of(axis->choices[*index].label), label)) return true;
    return false;
}

bool tg_axis_choose(tg_config_reader *reader, tg_axis *axis, tg_slice label, size_t *index) {
    if (find_label(axis, label, index)) return true;
    tg_choice choice = completed(reader, axis, (tg_choice){.json = keep(reader, label)});
    if (!tg_slice_eq(tg_slice_of(choice.label), label))
        return tg_fail(reader->err, TG_ERR_USAGE, "keys belong in the environment; name one with api_key_env",
                       "this value of %s holds a key, which the folder may not keep", axis->key);
    add_choice(axis, choice);
    return true;
}

static bool read_place(tg_config_reader *reader, const tg_yaml_node *node, tg_model_place *place) {
    static const tg_config_key keys[] = {
        {"model", tg_key_text, offsetof(tg_model_place, model), .example = "small"},
        {"url", tg_key_text, offsetof(tg_model_place, url), .example = "\"http://127.0.0.1:8001/v1\""},
        {"api", tg_key_text, offsetof(tg_model_place, api), .example = "messages"},
        {"api_key_env", tg_key_text, offsetof(tg_model_place, key_env), .example = "OTHER_KEY"},
        {0},
    };
    if (!tg_keys_read(reader, keys, "this model", node, place)) return false;
    if (place->model || place->url) return true;
    tg_error_set(reader->err, TG_ERR_USAGE, "give it a model, a url or both", "this variant names no model");
    return tg_keys_blame(reader, node, NULL);
}

static bool read_json(tg_config_reader *reader, const tg_axis *axis, tg_choice *choice) {
    const tg_yaml_node *node = choice->node;
    if (axis->kind >= TG_AXIS_REQUEST && !(axis->kind == TG_AXIS_VARIABLE && tg_yaml_is_null(node))) {
        tg_buf json = {0};
        bool valid = tg_yaml_to_json(reader->source, node, &(tg_writer){.out = &json}, reader->err);
        choice->json = tg_keys_keep(reader, &json);
        return valid;
    }
    bool is_place = axis->kind == TG_AXIS_MODEL && choice->variant && node->kind == TG_YAML_MAPPING;
    choice->json = keep_as_string(reader, is_place ? choice->variant : node->text);
    if (is_place) return read_place(reader, node, &choice->place);
    if (!tg_yaml_is_null(node) && (*node->text || (axis->kind == TG_AXIS_SYSTEM && node->kind == TG_YAML_SCALAR)))
        return true;
    tg_error_set(reader->err, TG_ERR_USAGE, "give a text, in quotes if it starts with {{", "%s",
                 node->kind == TG_YAML_SCALAR ? "this value is empty" : "this value is not a text");
    return tg_keys_blame(reader, node, axis->key);
}

static bool read_choice(tg_config_reader *reader, tg_axis *axis, const tg_yaml_node *name, const tg_yaml_node *node) {
    tg_choice choice = {.node = node, .variant = name ? name->text : NULL};
    if (name && !tg_is_plain_name(tg_slice_of(name->text))) {
        tg_error_set(reader->err, TG_ERR_USAGE,
                     name->kind == TG_YAML_SCALAR ? TG_PLAIN_NAME : "put a text that starts with {{ in quotes",
                     "this cannot be the name of a variant");
        return tg_keys_blame(reader, name, axis->key);
    }
    if (!read_json(reader, axis, &choice)) return false;
    choice = completed(reader, axis, choice);
    if (find_label(axis, tg_slice_of(choice.label), &(size_t){0})) {
        tg_error_set(reader->err, TG_ERR_USAGE, "give each value once", "%s is there twice", choice.word);
        return tg_keys_blame(reader, node, axis->key);
    }
    add_choice(axis, choice);
    return true;
}

/* A list of values, a mapping of names to values, or one value. A request field's mapping is its one value. */
static bool read_choices(tg_config_reader *reader, tg_axis *axis, const tg_yaml_node *node) {
    bool has_names = node->kind == TG_YAML_MAPPING && axis->kind != TG_AXIS_REQUEST;
    if (!has_names && node->kind != TG_YAML_LIST) return read_choice(reader, axis, NULL, node);
    for (size_t i = 0; i < node->count; i += has_names ? 2 : 1)
        if (!read_choice(reader, axis, has_names ? node->items[i] : NULL, node->items[i + has_names])) return false;
    if (node->count) return true;
    tg_error_set(reader->err, TG_ERR_USAGE, "give it a value, or leave it out", "it has no values");
    return tg_keys_blame(reader, node, axis->key);
}

typedef bool axis_reader(tg_config_reader *reader, tg_axis *axis, const tg_yaml_node *key, const tg_yaml_node *node);

static bool need_mapping(tg_config_reader *reader, const tg_yaml_node *node, const char *key) {
    if (node->kind == TG_YAML_MAPPING) return true;
    tg_error_set(reader->err, TG_ERR_USAGE, NULL, "it must be a mapping of keys to values");
    return tg_keys_blame(reader, node, key);
}

static bool read_axis(tg_config_reader *reader, tg_grid *grid, tg_axis_kind kind, const tg_yaml_node *const *pair,
                      axis_reader *read) {
    tg_axis *axis = tg_grid_axis(reader, grid, kind, pair[0]->text);
    return axis ? read(reader, axis, pair[0], pair[1]) : tg_keys_blame(reader, pair[0], NULL);
}

static bool read_member(tg_config_reader *reader, tg_grid *grid, const tg_yaml_node *const *pair, axis_reader *read) {
    tg_axis_kind kind = 0;
    while (kind < TG_AXIS_VARIABLE && strcmp(own_keys[kind], pair[0]->text) != 0) kind++;
    if (kind != TG_AXIS_REQUEST) return read_axis(reader, grid, kind, pair, read);
    if (!need_mapping(reader, pair[1], "request")) return false;
    for (size_t i = 0; i < pair[1]->count; i += 2)
        if (!read_axis(reader, grid, kind, pair[1]->items + i, read)) return false;
    return true;
}

static bool read_members(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, tg_grid *grid,
                         axis_reader *read) {
    if (!need_mapping(reader, node, key->name)) return false;
    for (size_t i = 0; i < node->count; i += 2)
        if (!read_member(reader, grid, node->items + i, read)) return false;
    return true;
}

static bool read_constant(tg_config_reader *reader, tg_axis *axis, const tg_yaml_node *key, const tg_yaml_node *node) {
    (void)key;
    if (axis->kind != TG_AXIS_REQUEST && node->kind == TG_YAML_LIST) {
        tg_error_set(reader->err, TG_ERR_USAGE, "to compare several, put the key under grid", "it takes one value");
        return tg_keys_blame(reader, node, axis->key);
    }
    axis->count = 0;
    return read_choice(reader, axis, NULL, node);
}

bool tg_key_constant(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    const tg_yaml_node name = {.text = key->name, .line = node->line}, *pair[] = {&name, node};
    return read_member(reader, field, pair, read_constant);
}

static bool read_varied(tg_config_reader *reader, tg_axis *axis, const tg_yaml_node *key, const tg_yaml_node *node) {
    if (axis->choices[0].json && axis->kind != TG_AXIS_URL) {
        tg_error_set(reader->err, TG_ERR_USAGE, "keep one of the two", "%s is also set outside the grid", axis->key);
        return tg_keys_blame(reader, key, NULL);
    }
    axis->node = key;
    axis->count = 0;
    bool valid = read_choices(reader, axis, node);
    axis->in_grid = axis->count;
    return valid;
}

bool tg_key_grid(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    if (!read_members(reader, key, node, field, read_varied)) return false;
    if (tg_grid_size(field) <= TG_MOST_CANDIDATES) return true;
    tg_error_set(reader->err, TG_ERR_USAGE, "move values to auto, or split the experiment",
                 "it has more than %d combinations", TG_MOST_CANDIDATES);
    return tg_keys_blame(reader, node, key->name);
}

static bool read_further(tg_config_reader *reader, tg_axis *axis, const tg_yaml_node *key, const tg_yaml_node *node) {
    (void)key;
    bool valid = read_choices(reader, axis, node);
    for (size_t i = axis->in_grid; i < axis->count; i++) axis->choices[i].is_auto = true;
    return valid;
}

bool tg_key_auto(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    return read_members(reader, key, node, field, read_further);
}

size_t tg_grid_size(const tg_grid *grid) {
    size_t size = 1;
    for (size_t i = 0; i < grid->count && size <= TG_MOST_CANDIDATES; i++) size *= grid->axes[i].in_grid;
    return size;
}

size_t tg_grid_auto_count(const tg_grid *grid) {
    size_t count = 0;
    for (const tg_axis *axis = grid->axes; axis < grid->axes + grid->count; axis++)
        for (size_t i = 0; i < axis->count; i++) count += axis->choices[i].is_auto;
    return count;
}

tg_variant tg_grid_variant(const tg_grid *grid, size_t index) {
    tg_variant variant = {0};
    for (size_t i = grid->count; i-- > 0; index /= grid->axes[i].in_grid) variant.at[i] = index % grid->axes[i].in_grid;
    return variant;
}
