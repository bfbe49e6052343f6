/* The hashes by which a folder knows that it goes on with the experiment that it began with. */
#pragma once

#include "experiment/spec.h"

/* Appends members for experiment.json: the file's path, the number of tasks, and the hashes. */
void tg_freeze(const tg_spec *spec, const tg_tasks *tasks, tg_buf *out);

/* Appends the text of the program that a command line runs, and of the scripts among its arguments. The line may be
 * NULL. */
void tg_add_scripts(const tg_spec *spec, const char *command, tg_buf *out);

/* Whether two such objects have the same hash for this key of the file. */
bool tg_freeze_is_same(tg_slice then, tg_slice now, const char *key);
/* Compares the hashes in two such objects. It fails for a change that would mix results of two kinds, and notes one
 * that might. With `for_rescoring`, only what decides the replies has to be the same. */
bool tg_freeze_check(const tg_spec *spec, tg_slice then, tg_slice now, bool for_rescoring, tg_notes *notes,
                     tg_error *err);
