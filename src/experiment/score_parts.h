/* What the built-in scorers share. */
#pragma once

#include "experiment/score.h"
#include "format/json_members.h"
#include "format/pattern.h"

/* Each scores the part of a reply that counts. It looks at the task first, so an empty reply checks the task. */
typedef bool tg_scoring_method(const tg_scorer *scorer, tg_slice task, tg_slice reply, double *score, tg_error *err);
tg_scoring_method tg_score_text, tg_score_regex, tg_score_fields, tg_score_ranking;

/* The JSON of a task's field, named as it is or by a JSON Pointer. Fails where it is absent or null. */
bool tg_task_field(tg_slice task, tg_slice name, tg_slice *json, tg_error *err);
/* The same, but text that holds a JSON list or object, as a table's cell must, gives that. It may lie in `storage`. */
bool tg_task_structure(tg_slice task, tg_slice name, tg_buf *storage, tg_slice *json, tg_error *err);

/* Appends a template with each {{field}} filled in by `add`, which gets the field's text. */
bool tg_fill_from_task(tg_slice text, tg_slice task, void (*add)(tg_buf *out, tg_slice value), tg_buf *out,
                       tg_error *err);

typedef struct {
    tg_slice last_object, last_list; /* empty if there is none */
    size_t lists;
} tg_embedded_json;
/* The outermost JSON values in a reply, whatever fences or prose stand around them. */
tg_embedded_json tg_find_embedded_json(tg_slice reply);
