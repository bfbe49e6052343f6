/* An experiment's folder. experiment.json, tasks.jsonl and journal.jsonl are the truth; the rest follows from them. */
#pragma once

#include "experiment/result.h"

/* Raise it only for a change that an older release would misread. */
enum { TG_EXPERIMENT_FORMAT = 1 };

#define TG_TERMS_FILE "experiment.json"
#define TG_TASKS_FILE "tasks.jsonl"
#define TG_JOURNAL_FILE "journal.jsonl"
#define TG_ORDERS_FILE "orders.jsonl"
#define TG_RESULT_FILE "result.json"

/* A folder that this process alone writes. A zeroed one may be closed. */
typedef struct {
    char *path;
    int journal_fd; /* holds the lock */
    bool is_broken; /* a write failed, and a further one would follow half a line */
} tg_store;

bool tg_store_holds_experiment(const char *path);
/* Fails unless the folder is absent or empty, or holds an experiment that never got a reply. Creates nothing. */
bool tg_store_check_free(const char *path, tg_error *err);
/* `about` is further members for experiment.json. */
bool tg_store_create(tg_store *store, const char *path, const tg_terms *terms, tg_slice about, const tg_tasks *tasks,
                     tg_error *err);
/* Locks a folder that holds an experiment, and cuts off half a last line. */
bool tg_store_open(tg_store *store, const char *path, tg_error *err);
void tg_store_close(tg_store *store);
/* Whether some process has it open. */
bool tg_store_is_locked(const char *path);

bool tg_store_put_terms(const tg_store *store, const tg_terms *terms, tg_slice about, tg_error *err);
/* Whole lines. They survive the process when this returns, and the machine after tg_store_sync. */
bool tg_store_append(tg_store *store, tg_slice lines, tg_error *err);
bool tg_store_sync(tg_store *store, tg_error *err);

/* Appends the text of experiment.json, if this version can read it. */
bool tg_store_read_about(const char *path, tg_buf *out, tg_error *err);
/* Calls `take` for each whole line of one of its files, if that exists. The error gets the file and the line. */
bool tg_store_read_lines(const char *path, const char *name, bool (*take)(void *user, tg_slice line, tg_error *err),
                         void *user, tg_error *err);
