/* What an experiment varies: the keys of its grid with their values, and a candidate as one value of each. */
#pragma once

#include "format/config_keys.h"

enum { TG_MOST_AXES = 32, TG_MOST_CANDIDATES = 1000 };

/* The first four are also the indices of their axes, which every grid has. */
typedef enum {
    TG_AXIS_MODEL,
    TG_AXIS_PROMPT,
    TG_AXIS_SYSTEM,
    TG_AXIS_URL,
    TG_AXIS_REQUEST,
    TG_AXIS_VARIABLE
} tg_axis_kind;

/* A model, and where it is if that is not the experiment's own server. Each may be NULL. */
typedef struct {
    const char *model, *url, *api, *key_env;
} tg_model_place;

/* One value. A zeroed one stands for none. */
typedef struct {
    const char *json;
    const char *text;  /* a string without its quotes and escapes */
    const char *label; /* JSON for a candidate's config: the variant's name, or the value without keys */
    const char *word;  /* for a candidate's name */
    const char *variant;
    tg_model_place place;
    const tg_yaml_node *node; /* NULL for one that a clone brought */
    bool is_auto;
    bool stands_alone; /* a candidate that has it is known by it alone */
} tg_choice;

typedef struct {
    const char *key;
    tg_axis_kind kind;
    const tg_yaml_node *node; /* its key in `grid`; NULL where it is the same for the whole grid */
    tg_choice *choices;       /* the grid's come first */
    size_t count, capacity, in_grid;
} tg_axis;

/* Its texts belong to the reader's `owned`. */
typedef struct {
    tg_axis axes[TG_MOST_AXES];
    size_t count;
    bool takes_any_variable; /* one that the grid lacks may be set for a clone */
} tg_grid;

/* For each axis, an index into its choices. */
typedef struct {
    size_t at[TG_MOST_AXES];
} tg_variant;

void tg_grid_init(tg_grid *grid);
void tg_grid_deinit(tg_grid *grid);

/* Readers into a tg_grid, in this order: the top-level model, prompt, system, url and request, which hold for every
 * candidate; `grid`; and `auto`. Their rows need takes_parts. */
tg_key_reader tg_key_constant, tg_key_grid, tg_key_auto;

/* request.FIELD names a request field wherever a variable may stand. */
#define TG_REQUEST_PREFIX "request."
static inline bool tg_key_is_request_field(const char *key) {
    return tg_slice_starts(tg_slice_of(key), TG_LIT(TG_REQUEST_PREFIX));
}
/* The axis of that variable or request field, which is added if need be with no value as its first. */
tg_axis *tg_grid_axis(tg_config_reader *reader, tg_grid *grid, tg_axis_kind kind, const char *key);
/* The index of the choice with this label. A value that is not there yet is added. */
bool tg_axis_choose(tg_config_reader *reader, tg_axis *axis, tg_slice label, size_t *index);

size_t tg_grid_size(const tg_grid *grid);
size_t tg_grid_auto_count(const tg_grid *grid);
/* One of the combinations; the last axis changes fastest. */
tg_variant tg_grid_variant(const tg_grid *grid, size_t index);

static inline const tg_choice *tg_choice_of(const tg_grid *grid, const tg_variant *variant, size_t axis) {
    return &grid->axes[axis].choices[variant->at[axis]];
}
