/* A running experiment on stderr: a table that is redrawn on a terminal, and elsewhere a line for each step. */
#pragma once

#include "experiment/result.h"

/* A zeroed one is ready. */
typedef struct {
    int64_t drawn_lines, next_at_ns;
} tg_experiment_view;

void tg_experiment_view_tick(tg_experiment_view *view, const tg_result *result, const char *activity);
void tg_experiment_view_step(tg_experiment_view *view, const tg_result *result, const char *activity);
/* Takes the table away, so that something else can be written. */
void tg_experiment_view_clear(tg_experiment_view *view);
