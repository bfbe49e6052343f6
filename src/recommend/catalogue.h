/* Reads a shop's items from a table or from JSON objects. */
#pragma once

#include "format/rows.h"
#include "recommend/index_file.h"

/* A zeroed one is empty. */
typedef struct {
    tg_names ids, keys, values;
    tg_draft titles, image_urls, attributes;
    int64_t *lines; /* where each item starts in the file */
    size_t line_capacity;
} tg_catalogue;

/* Errors name the file and the line. Call tg_catalogue_deinit whatever the result. */
bool tg_catalogue_read(tg_catalogue *catalogue, const char *path, tg_notes *notes, tg_error *err);
void tg_catalogue_deinit(tg_catalogue *catalogue);

/* What the readers of items and of events share. */

/* Appends the first few names with commas between, and how many more there are; "none" without any. */
void tg_add_column_names(const tg_names *names, tg_buf *out);
/* The id in a field, which may lie in `scratch`. It is empty where the row has none. */
bool tg_field_id(const tg_field *field, tg_buf *scratch, tg_slice *id, tg_error *err);
/* Reads a file whose key column is item_id. Set the layout and the leftovers of `rows`, and zero the rest. */
bool tg_read_item_rows(tg_rows *rows, const char *path, bool (*take)(void *user, const tg_field *fields, tg_error *err),
                       void *user, tg_notes *notes, tg_error *err);
