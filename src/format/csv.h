/* Tables as spreadsheets and scripts save them: split by commas, semicolons, tabs or bars, perhaps under a title,
 * with quoted cells that may span lines. Errors name the file and the line. */
#pragma once

#include "format/fields.h"
#include "format/text_file.h"

typedef struct tg_csv tg_csv;

typedef struct {
    const tg_alias *aliases;
    size_t field_count;
    unsigned key_field;    /* the header is the first row that names this one */
    bool may_be_prose;     /* the file may be no table at all, so a header has to be more convincing */
    bool takes_any_header; /* the first row is the header, whatever it names */
} tg_csv_layout;

/* Looks for the header in the first lines. TG_READ_END says that there is none, and then nothing was consumed.
 * `leftovers`, which may be NULL, gets the columns that are not wanted. The file is borrowed until tg_csv_free. */
tg_read tg_csv_open(tg_text_file *file, tg_csv_layout layout, const tg_leftovers *leftovers, tg_csv **opened,
                    tg_error *err);
void tg_csv_free(tg_csv *csv);

/* The next row that holds anything. The fields are valid until the next call. */
tg_read tg_csv_next(tg_csv *csv, const tg_field **fields, int64_t *line, tg_error *err);
/* Hands over the last row's cells in the columns that are not wanted. */
void tg_csv_offer_leftovers(const tg_csv *csv, const tg_leftovers *leftovers);
/* For a reader that wants every column: their number, one's name, and its cell in the last row. */
size_t tg_csv_width(const tg_csv *csv);
tg_slice tg_csv_name(const tg_csv *csv, size_t column);
tg_slice tg_csv_cell(const tg_csv *csv, size_t column);
/* Whether commas split the cells, which says that a point in a number is a decimal point. */
bool tg_csv_is_comma_separated(const tg_csv *csv);
/* Says what was passed over. Call it after reading. */
void tg_csv_add_notes(const tg_csv *csv, tg_notes *notes);
