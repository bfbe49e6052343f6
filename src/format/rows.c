#include "format/rows.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/secret.h"

enum { START_BYTES = 1 << 12 };

tg_read tg_rows_start(tg_rows *rows, tg_error *err) {
    tg_slice start;
    if (!tg_text_peek(rows->file, START_BYTES, &start, err)) return TG_READ_FAILED;
    start = tg_slice_trim(start);
    if (!start.len && tg_text_is_all_peeked(rows->file)) {
        tg_error_set(err, TG_ERR_USAGE, "check the export that made it", "%s: the file is empty",
                     tg_text_path(rows->file));
        return TG_READ_FAILED;
    }
    if (tg_slice_starts(start, TG_LIT("```"))) {
        tg_error_set(err, TG_ERR_USAGE, "remove the lines with ```", "%s: the file starts with a code fence",
                     tg_text_path(rows->file));
        return TG_READ_FAILED;
    }
    rows->is_json = tg_looks_like_json(rows->file, start);
    rows->items.file = rows->file;
    rows->own_fields = tg_alloc(rows->layout.field_count, sizeof *rows->own_fields);
    tg_read status =
        rows->is_json ? TG_READ_OK : tg_csv_open(rows->file, rows->layout, rows->leftovers, &rows->csv, err);
    rows->counts.has_decimal_point = !rows->csv || tg_csv_is_comma_separated(rows->csv);
    return status;
}

void tg_rows_deinit(tg_rows *rows) {
    tg_csv_free(rows->csv);
    free(rows->own_fields);
}

static tg_read next_row(tg_rows *rows, const tg_field **fields, tg_error *err) {
    if (rows->csv) return tg_csv_next(rows->csv, fields, &rows->line, err);
    tg_slice item;
    tg_read status = tg_json_items_next(&rows->items, &item, &rows->line, err);
    if (status != TG_READ_OK) return status;
    *fields = memset(rows->own_fields, 0, rows->layout.field_count * sizeof *rows->own_fields);
    if (tg_fields_from_json(item, rows->layout.aliases, rows->own_fields, rows->leftovers, err)) return TG_READ_OK;
    tg_text_blame(rows->file, rows->line, err);
    return TG_READ_FAILED;
}

bool tg_rows_read(tg_rows *rows, bool (*take)(void *user, const tg_field *fields, tg_error *err), void *user,
                  tg_notes *notes, tg_error *err) {
    const tg_field *fields = NULL;
    tg_read status;
    while ((status = next_row(rows, &fields, err)) == TG_READ_OK)
        if (!take(user, fields, err)) return tg_text_blame(rows->file, rows->line, err);
    if (status == TG_READ_FAILED) return false;
    if (!tg_counts_check(&rows->counts, err)) return tg_text_blame(rows->file, rows->counts.doubtful_line, err);
    if (rows->csv) tg_csv_add_notes(rows->csv, notes);
    return true;
}

bool tg_rows_count(tg_rows *rows, const tg_field *field, int64_t *count, tg_error *err) {
    *count = TG_UNKNOWN;
    return !tg_field_has_value(field) || tg_counts_read(&rows->counts, field->text, rows->line, count, err) ||
           tg_field_blame(field, err);
}

bool tg_rows_fail_header(const tg_rows *rows, const char *column, const char *remedy, tg_error *err) {
    tg_line first = {.number = 1};
    if (tg_text_next_line(rows->file, &first, err) == TG_READ_FAILED) return false;
    char names[400]; /* More than an excerpt, since the column to rename may be the last. */
    tg_safe_copy(tg_slice_trim(first.text), names, sizeof names);
    tg_error_set(err, TG_ERR_USAGE, remedy, "found no header with a %s column; the file starts with: %s", column,
                 names);
    return tg_text_blame(rows->file, first.number, err);
}
