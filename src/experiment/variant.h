/* A candidate's settings as people and files spell them. */
#pragma once

#include "experiment/grid.h"

/* The axis whose value stands alone, or else the number of axes. */
size_t tg_variant_lone_axis(const tg_grid *grid, const tg_variant *variant);
/* Each appends. The three JSON objects hold: the config; the variables' values; the request fields' values. */
void tg_variant_add_name(const tg_grid *grid, const tg_variant *variant, tg_buf *out);
void tg_variant_add_config(const tg_grid *grid, const tg_variant *variant, tg_buf *out);
void tg_variant_add_values(const tg_grid *grid, const tg_variant *variant, tg_axis_kind kind, tg_buf *out);

/* Each may add values to the grid. */
bool tg_variant_from_config(tg_config_reader *reader, tg_grid *grid, tg_slice config, tg_variant *variant);
/* Takes KEY=VALUE, where the key may be request.FIELD and the value a variant's name. */
bool tg_variant_change(tg_config_reader *reader, tg_grid *grid, const char *change, tg_variant *variant);
