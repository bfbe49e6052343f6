#include "format/csv.h"

#include <stdlib.h>

#include "base/alloc.h"

enum { HEADER_SEARCH_BYTES = 1 << 16, HEADER_SEARCH_LINES = 30 };

/* A table of one column has no separator, so its cells need no quotes around a comma. */
enum { NO_SEPARATOR = '\n' };

typedef struct {
    char separator;
    bool is_spaced;    /* a space follows each separator, and is no part of the cell */
    tg_slice line_end; /* the header's; inside a cell it stands for a line feed */
} dialect;

typedef struct {
    tg_buf bytes;
    size_t *ends; /* of each cell in the bytes */
    size_t count, capacity;
    size_t length;     /* in the file, with the line end */
    tg_slice line_end; /* a literal */
    bool had_line_ends_changed;
} row;

typedef enum { SPLIT_OK, SPLIT_NEEDS_MORE, SPLIT_UNCLOSED, SPLIT_STRAY_QUOTE } split_result;

struct tg_csv {
    tg_text_file *file;
    dialect dialect;
    row header, row;
    size_t width; /* up to the last column that has a name */
    tg_field *fields;
    size_t *columns; /* by field */
    size_t field_count;
    tg_occurrences titles, repeated_headers, changed_line_ends;
};

static tg_slice cell(const row *cells, size_t index) {
    return tg_slice_after(tg_slice_first(tg_buf_slice(&cells->bytes), cells->ends[index]),
                          index ? cells->ends[index - 1] : 0);
}

static size_t filled_width(const row *cells) {
    size_t width = cells->count;
    while (width && !tg_slice_trim(cell(cells, width - 1)).len) width--;
    return width;
}

static bool ends_cell(char c, dialect how) { return c == how.separator || c == '\n' || c == '\r'; }

static void take_plain(tg_slice *rest, dialect how, row *out) {
    size_t length = 0;
    while (length < rest->len && !ends_cell(rest->ptr[length], how)) length++;
    tg_buf_add(&out->bytes, tg_slice_first(*rest, length));
    *rest = tg_slice_after(*rest, length);
}

static void add_quoted_part(tg_slice part, dialect how, row *out) {
    const char *found;
    while (tg_slice_starts(how.line_end, TG_LIT("\r")) &&
           (found = memmem(part.ptr, part.len, how.line_end.ptr, how.line_end.len))) {
        tg_buf_add(&out->bytes, tg_slice_between(part.ptr, found));
        tg_buf_add_char(&out->bytes, '\n');
        part = tg_slice_after(part, (size_t)(found - part.ptr) + how.line_end.len);
        out->had_line_ends_changed = true;
    }
    tg_buf_add(&out->bytes, part);
}

static split_result take_quoted(tg_slice *rest, dialect how, row *out) {
    *rest = tg_slice_after(*rest, 1);
    for (tg_slice part;; *rest = tg_slice_after(*rest, 1)) {
        if (!tg_slice_cut(rest, '"', &part)) return SPLIT_UNCLOSED;
        add_quoted_part(part, how, out);
        if (!tg_slice_starts(*rest, TG_LIT("\""))) break;
        tg_buf_add_char(&out->bytes, '"');
    }
    while (tg_slice_starts(*rest, TG_LIT(" "))) *rest = tg_slice_after(*rest, 1);
    return !rest->len || ends_cell(rest->ptr[0], how) ? SPLIT_OK : SPLIT_STRAY_QUOTE;
}

static split_result take_cell(tg_slice *rest, dialect how, row *out) {
    if (tg_slice_starts(*rest, TG_LIT("\""))) {
        tg_slice start = *rest;
        size_t held = out->bytes.len;
        split_result result = take_quoted(rest, how, out);
        /* Many programs never quote these two kinds of table, so a cell may open with a quotation. */
        bool may_be_unquoted = how.separator == '\t' || how.separator == NO_SEPARATOR;
        if (result != SPLIT_STRAY_QUOTE || !may_be_unquoted ||
            tg_count_line_ends(tg_slice_between(start.ptr, rest->ptr)))
            return result;
        *rest = start;
        out->bytes.len = held;
    }
    take_plain(rest, how, out);
    return SPLIT_OK;
}

static tg_slice line_end_at(tg_slice text) {
    if (tg_slice_starts(text, TG_LIT("\r\n"))) return TG_LIT("\r\n");
    if (tg_slice_starts(text, TG_LIT("\r"))) return TG_LIT("\r");
    return text.len ? TG_LIT("\n") : TG_LIT("");
}

/* Splits the first row of the text. */
static split_result split(tg_slice text, bool is_all, dialect how, row *out) {
    out->bytes.len = out->count = 0;
    out->had_line_ends_changed = false;
    tg_slice rest = tg_slice_starts(text, TG_LIT("\xEF\xBB\xBF")) ? tg_slice_after(text, 3) : text;
    for (;;) {
        split_result result = take_cell(&rest, how, out);
        if (rest.len < 2 && !is_all) return SPLIT_NEEDS_MORE;
        if (result != SPLIT_OK) return result;
        out->ends = tg_grow(out->ends, &out->capacity, out->count + 1, sizeof *out->ends);
        out->ends[out->count++] = out->bytes.len;
        if (!rest.len || rest.ptr[0] == '\n' || rest.ptr[0] == '\r') break;
        rest = tg_slice_after(rest, 1);
        if (how.is_spaced && tg_slice_starts(rest, TG_LIT(" "))) rest = tg_slice_after(rest, 1);
    }
    out->line_end = line_end_at(rest);
    out->length = text.len - rest.len + out->line_end.len;
    return SPLIT_OK;
}

static bool names_key(const row *cells, tg_csv_layout layout) {
    if (layout.takes_any_header) return filled_width(cells) > 0;
    for (size_t i = 0; i < cells->count; i++) {
        const tg_alias *alias = tg_alias_find(layout.aliases, cell(cells, i));
        if (alias && alias->field == layout.key_field) return true;
    }
    return false;
}

static bool is_spaced(const row *cells) {
    size_t width = filled_width(cells);
    for (size_t i = 1; i < width; i++)
        if (!tg_slice_starts(cell(cells, i), TG_LIT(" "))) return false;
    return width > 1;
}

/* A sentence can hold the key's name between commas too, but the next is unlikely to split into as many parts. */
static bool is_convincing(tg_csv *csv, tg_slice text) {
    if (csv->header.count == 1) return csv->titles.count == 0;
    bool only_words = csv->titles.count == 0;
    for (size_t i = 0; i < csv->header.count; i++) {
        tg_slice name = tg_slice_trim(cell(&csv->header, i));
        only_words = only_words && !memchr(name.ptr, ' ', name.len);
    }
    if (only_words) return true;
    tg_slice next = tg_slice_trim(tg_slice_after(text, csv->header.length));
    return split(next, true, csv->dialect, &csv->row) == SPLIT_OK && csv->row.count >= filled_width(&csv->header) &&
           csv->row.count <= csv->header.count;
}

/* What follows a first cell in quotes, or else a tab. */
static char likeliest_separator(tg_slice text, row *scratch) {
    bool is_quoted = tg_slice_starts(text, TG_LIT("\""));
    if (is_quoted && take_quoted(&text, (dialect){0}, scratch) == SPLIT_STRAY_QUOTE && strchr(",;|", text.ptr[0]))
        return text.ptr[0];
    return '\t';
}

static bool is_header(tg_csv *csv, tg_slice text, tg_csv_layout layout) {
    const char separators[] = {likeliest_separator(text, &csv->header), '\t', ',', ';', '|', NO_SEPARATOR};
    for (size_t i = 0; i < sizeof separators; i++) {
        dialect *how = &csv->dialect;
        *how = (dialect){.separator = separators[i]};
        if (split(text, true, *how, &csv->header) != SPLIT_OK) continue;
        how->is_spaced = is_spaced(&csv->header);
        if (how->is_spaced && split(text, true, *how, &csv->header) != SPLIT_OK) continue;
        how->line_end = csv->header.line_end;
        split(text, true, *how, &csv->header); /* A name may hold line ends too. */
        if ((csv->header.count > 1 || how->separator == NO_SEPARATOR) && names_key(&csv->header, layout))
            return !layout.may_be_prose || is_convincing(csv, text);
    }
    return false;
}

static bool find_header(tg_csv *csv, tg_slice text, tg_csv_layout layout, size_t *offset) {
    tg_slice rest = text;
    while (rest.len && csv->titles.count < HEADER_SEARCH_LINES) {
        *offset = text.len - rest.len;
        if (is_header(csv, rest, layout)) return true;
        csv->row.bytes.len = 0;
        take_plain(&rest, (dialect){.separator = NO_SEPARATOR}, &csv->row);
        if (tg_slice_trim(tg_buf_slice(&csv->row.bytes)).len)
            tg_occurs(&csv->titles, tg_text_line_at(csv->file, *offset));
        rest = tg_slice_after(rest, line_end_at(rest).len);
    }
    return false;
}

static bool pick_columns(tg_csv *csv, tg_csv_layout layout, const tg_leftovers *leftovers, tg_error *err) {
    csv->width = filled_width(&csv->header);
    for (size_t i = 0; i < csv->width; i++) {
        tg_field field = {.name = cell(&csv->header, i), .text = TG_LIT("")};
        field.alias = tg_alias_find(layout.aliases, field.name);
        if (!tg_fields_offer(csv->fields, field, leftovers, err)) return false;
        if (field.alias && csv->fields[field.alias->field].alias == field.alias) csv->columns[field.alias->field] = i;
    }
    return true;
}

tg_read tg_csv_open(tg_text_file *file, tg_csv_layout layout, const tg_leftovers *leftovers, tg_csv **opened,
                    tg_error *err) {
    tg_slice text;
    if (!tg_text_peek(file, HEADER_SEARCH_BYTES, &text, err)) return TG_READ_FAILED;
    tg_csv *csv = TG_NEW(tg_csv);
    csv->file = file;
    csv->field_count = layout.field_count;
    csv->fields = tg_alloc(layout.field_count, sizeof *csv->fields);
    csv->columns = tg_alloc(layout.field_count, sizeof *csv->columns);
    size_t offset = 0;
    tg_read status = find_header(csv, text, layout, &offset) ? TG_READ_OK : TG_READ_END;
    if (status == TG_READ_OK && !pick_columns(csv, layout, leftovers, err)) {
        tg_text_blame(file, tg_text_line_at(file, offset), err);
        status = TG_READ_FAILED;
    }
    if (status != TG_READ_OK) {
        tg_csv_free(csv);
        return status;
    }
    tg_text_consume(file, offset + csv->header.length);
    *opened = csv;
    return TG_READ_OK;
}

void tg_csv_free(tg_csv *csv) {
    if (!csv) return;
    tg_buf_deinit(&csv->header.bytes);
    tg_buf_deinit(&csv->row.bytes);
    free(csv->header.ends);
    free(csv->row.ends);
    free(csv->fields);
    free(csv->columns);
    free(csv);
}

static tg_read read_row(tg_csv *csv, int64_t line, tg_error *err) {
    tg_slice text;
    if (!tg_text_peek(csv->file, 1, &text, err)) return TG_READ_FAILED;
    if (!text.len) return TG_READ_END;
    split_result result;
    while ((result = split(text, tg_text_is_all_peeked(csv->file), csv->dialect, &csv->row)) == SPLIT_NEEDS_MORE)
        if (!tg_text_peek_more(csv->file, &text, err)) return TG_READ_FAILED;
    if (result != SPLIT_OK) {
        tg_error_set(err, TG_ERR_USAGE, "put the whole cell in quotes, and double each quote inside it", "%s",
                     result == SPLIT_UNCLOSED ? "a quote in this row is never closed"
                                              : "a quoted cell in this row goes on after its closing quote");
        tg_text_blame(csv->file, line, err);
        return TG_READ_FAILED;
    }
    if (!tg_text_check_row_size(csv->file, csv->row.length, err)) return TG_READ_FAILED;
    tg_text_consume(csv->file, csv->row.length);
    return TG_READ_OK;
}

static bool repeats_header(const tg_csv *csv) {
    if (filled_width(&csv->row) != csv->width) return false;
    for (size_t i = 0; i < csv->width; i++)
        if (!tg_slice_eq(cell(&csv->row, i), cell(&csv->header, i))) return false;
    return true;
}

static bool is_passed_over(tg_csv *csv, int64_t line) {
    if (!filled_width(&csv->row)) return true;
    if (!repeats_header(csv)) return false;
    tg_occurs(&csv->repeated_headers, line);
    return true;
}

static bool check_width(const tg_csv *csv, int64_t line, tg_error *err) {
    bool is_short = csv->row.count < csv->width;
    if (!is_short && filled_width(&csv->row) <= csv->width) return true;
    tg_error_set(err, TG_ERR_USAGE,
                 is_short ? "complete or remove the row; a cell that holds a line break needs quotes"
                          : "put quotes around a cell that holds the separator, or name every column",
                 "the header has %zu column%s, but the row that starts with \"%s\" has %zu", csv->width,
                 csv->width == 1 ? "" : "s", tg_excerpt_of(cell(&csv->row, 0)).text, csv->row.count);
    return tg_text_blame(csv->file, line, err);
}

tg_read tg_csv_next(tg_csv *csv, const tg_field **fields, int64_t *line, tg_error *err) {
    do {
        *line = tg_text_line_at(csv->file, 0);
        tg_read status = read_row(csv, *line, err);
        if (status != TG_READ_OK) return status;
    } while (is_passed_over(csv, *line));
    if (!check_width(csv, *line, err)) return TG_READ_FAILED;
    if (csv->row.had_line_ends_changed) tg_occurs(&csv->changed_line_ends, *line);
    for (size_t i = 0; i < csv->field_count; i++)
        if (csv->fields[i].alias) csv->fields[i].text = cell(&csv->row, csv->columns[i]);
    *fields = csv->fields;
    return TG_READ_OK;
}

void tg_csv_offer_leftovers(const tg_csv *csv, const tg_leftovers *leftovers) {
    for (size_t column = 0; column < csv->width; column++) {
        bool is_wanted = false;
        for (size_t i = 0; i < csv->field_count; i++) is_wanted |= csv->fields[i].alias && csv->columns[i] == column;
        tg_field field = {.name = cell(&csv->header, column), .text = cell(&csv->row, column)};
        if (!is_wanted) leftovers->take(leftovers->user, &field);
    }
}

size_t tg_csv_width(const tg_csv *csv) { return csv->width; }
tg_slice tg_csv_name(const tg_csv *csv, size_t column) { return cell(&csv->header, column); }
tg_slice tg_csv_cell(const tg_csv *csv, size_t column) { return cell(&csv->row, column); }

bool tg_csv_is_comma_separated(const tg_csv *csv) {
    return csv->dialect.separator == ',' || csv->dialect.separator == NO_SEPARATOR;
}

void tg_csv_add_notes(const tg_csv *csv, tg_notes *notes) {
    const char *path = tg_text_path(csv->file);
    tg_notes_add_count(notes, path, "lines above the header, passed over", csv->titles);
    tg_notes_add_count(notes, path, "repeats of the header, passed over", csv->repeated_headers);
    tg_notes_add_count(notes, path, "rows with the file's line end inside a cell, read as a line feed",
                       csv->changed_line_ends);
}
