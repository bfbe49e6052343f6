/* Running an experiment, and giving orders to one that runs. */
#pragma once

#include "experiment/result.h"

typedef struct tg_runner tg_experiment;

/* All borrowed, for as long as the experiment lives. */
typedef struct {
    const char *file; /* NULL for the one that the folder was begun from */
    const char *out;
    bool resumes;
    const char *rescored; /* a folder whose replies are scored anew into `out`, with no call but the judge's */
    tg_experiment_watcher watcher;
} tg_experiment_order;

/* Reads and checks everything and tries the commands, but calls no model and writes nothing. */
tg_experiment *tg_experiment_open(const tg_experiment_order *order, tg_error *err);
void tg_experiment_close(tg_experiment *experiment); /* takes NULL */
/* Appends its candidates, and the most calls and cost that it can come to. */
void tg_experiment_preview(tg_experiment *experiment, bool as_json, tg_buf *out);
/* Goes on until it is complete or interrupted, or reaches a limit. False if it could not. */
bool tg_experiment_run(tg_experiment *experiment, tg_error *err);
/* Concluded; NULL where the run did not get as far as its folder. */
const tg_result *tg_experiment_result(const tg_experiment *experiment);

/* Each leaves an order in the folder, for the next shard. `clone` gets the name of the new candidate. */
bool tg_order_stop(const char *folder, const char *name, tg_error *err);
bool tg_order_clone(const char *folder, const char *name, const tg_texts *changes, tg_buf *clone, tg_error *err);
