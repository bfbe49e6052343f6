/* An experiment's dataset: rows with any fields, from JSON Lines, a JSON array or a table. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "base/texts.h"
#include "format/notes.h"

typedef struct {
    char *json;      /* an object on one line */
    int64_t line;    /* where it starts in its file */
    size_t category; /* an index into the categories */
} tg_task;

/* A zeroed one is empty. */
typedef struct {
    tg_task *items;
    size_t count, capacity;
    tg_texts categories; /* owned; "" stands for the tasks that have none */
} tg_tasks;

/* `wanted` names the fields that are known to be used. They tell a table's header from a title above it, and a column
 * that differs from one only in case and spacing gets its name. Call tg_tasks_deinit whatever the result. */
bool tg_tasks_load(tg_tasks *tasks, const char *path, const tg_texts *wanted, tg_notes *notes, tg_error *err);
void tg_tasks_deinit(tg_tasks *tasks);
/* The same seed gives the same order on every machine. */
void tg_tasks_shuffle(tg_tasks *tasks, uint64_t seed);
/* As JSON Lines. */
void tg_tasks_write(const tg_tasks *tasks, tg_buf *out);
