/* Where `report` and `compare` put their result, and in which format. */
#pragma once

#include "report/export.h"

/* Of --format; each ends with NULL. */
extern const char *const tg_report_format_names[], *const tg_compare_format_names[];

typedef struct {
    tg_format format;
    const char *path; /* NULL for stdout */
    tg_style style;
    bool json_too; /* stdout gets the JSON beside the file */
} tg_destination;

/* `format` is the index that --format gave, or -1: then the file's ending decides. Fails for a file that is part of a
 * run. */
bool tg_destination_choose(tg_destination *to, int format, bool json, const char *path, tg_error *err);
/* Empties the buffer. */
bool tg_destination_write(const tg_destination *to, tg_buf *text, tg_error *err);

/* A pool's notes, on stderr. */
void tg_show_notes(const tg_run_pool *pool);
