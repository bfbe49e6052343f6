#include "recommend/catalogue.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/units.h"
#include "format/json_scan.h"

enum { ID, TITLE, IMAGE_URL, FIELD_COUNT };
enum { LONGEST_NUMBER = 40, MOST_NAMES_SHOWN = 12 };

static const tg_alias aliases[] = {
    {"itemid", ID, 0},
    {"productid", ID, 0},
    {"id", ID, 0},
    {"sku", ID, 0},
    {"title", TITLE, 0},
    {"name", TITLE, 0},
    {"productname", TITLE, 0},
    {"imageurl", IMAGE_URL, 0},
    {"imagelink", IMAGE_URL, 0},
    {0},
};

typedef struct {
    tg_catalogue *catalogue;
    tg_rows rows;
    tg_buf key, text;
    tg_occurrences untitled, totals;
} reader;

bool tg_field_id(const tg_field *field, tg_buf *scratch, tg_slice *id, tg_error *err) {
    scratch->len = 0;
    if (field->json.len && !tg_id_from_json(field->json, scratch)) {
        tg_error_set(err, TG_ERR_USAGE, "write a string or a whole number", "%s is not an id",
                     tg_excerpt_of(field->json).text);
        return tg_field_blame(field, err);
    }
    *id = tg_slice_trim(field->json.len ? tg_buf_slice(scratch) : field->text);
    return true;
}

void tg_add_column_names(const tg_names *names, tg_buf *out) {
    tg_index_table all = tg_draft_table(&names->texts);
    if (!all.rows) tg_buf_add_str(out, "none");
    for (size_t i = 0; i < all.rows && i < MOST_NAMES_SHOWN; i++)
        tg_buf_printf(out, "%s%s", i ? ", " : "", tg_excerpt_of(tg_row_text(all, i)).text);
    if (all.rows > MOST_NAMES_SHOWN)
        tg_buf_printf(out, " and %s more", tg_show_count((int64_t)all.rows - MOST_NAMES_SHOWN).text);
}

static bool fail_unnamed(const tg_catalogue *catalogue, const char *problem, const char *wanted, tg_error *err) {
    tg_buf names = {0};
    tg_add_column_names(&catalogue->keys, &names);
    tg_error_set(err, TG_ERR_USAGE, NULL, "%s; the other columns are: %s", problem, tg_buf_str(&names));
    tg_error_advise(err, "rename the right one to %s, or add such a column", wanted);
    tg_buf_deinit(&names);
    return false;
}

bool tg_read_item_rows(tg_rows *rows, const char *path, bool (*take)(void *user, const tg_field *fields, tg_error *err),
                       void *user, tg_notes *notes, tg_error *err) {
    if (!(rows->file = tg_text_open(path, err))) return false;
    tg_read status = tg_rows_start(rows, err);
    if (status == TG_READ_END)
        tg_rows_fail_header(rows, "usable item_id",
                            "rename the column that identifies the product to item_id; if the first row holds no "
                            "column names, add a row that does",
                            err);
    bool valid = status == TG_READ_OK && tg_rows_read(rows, take, user, notes, err);
    if (valid) tg_text_add_notes(rows->file, notes);
    tg_rows_deinit(rows);
    tg_text_free(rows->file);
    return valid;
}

/* The key is known from here on, even if no item has a value for it. */
static void add_attribute(reader *read, tg_slice value) {
    tg_catalogue *catalogue = read->catalogue;
    tg_slice key = tg_slice_trim(tg_buf_slice(&read->key));
    if (!key.len) return; /* A data frame's row numbers. */
    tg_stored_attribute attribute = {.key = tg_names_add(&catalogue->keys, key)};
    value = tg_slice_trim(value);
    if (!value.len) return;
    attribute.value = tg_names_add(&catalogue->values, value);
    tg_draft_add(&catalogue->attributes, &attribute, 1, sizeof attribute);
}

static tg_slice text_of(reader *read, const tg_field *field) {
    if (!tg_slice_starts(field->json, TG_LIT("\""))) return field->text;
    read->text.len = 0;
    tg_json_unescape(field->text, &read->text);
    return tg_buf_slice(&read->text);
}

/* A list gives several values for the key, and an object gives keys like size.width. */
static void add_json(reader *read, tg_json *json) { /* NOLINT(misc-no-recursion): the scanner bounds the nesting */
    tg_json_type type = tg_json_peek(json);
    if (type == TG_JSON_ARRAY && tg_json_array(json)) {
        add_attribute(read, TG_LIT(""));
        while (tg_json_item(json)) add_json(read, json);
    } else if (type == TG_JSON_OBJECT && tg_json_object(json)) {
        size_t outer = read->key.len;
        for (tg_slice key; tg_json_member(json, &key); read->key.len = outer) {
            tg_buf_add_char(&read->key, '.');
            tg_json_add_key(json, key, &read->key);
            add_json(read, json);
        }
    } else {
        tg_field field = tg_field_of_json(NULL, TG_LIT(""), tg_json_skip(json));
        add_attribute(read, type == TG_JSON_NULL ? TG_LIT("") : text_of(read, &field));
    }
}

static void take_leftover(void *user, const tg_field *field) {
    reader *read = user;
    read->key.len = 0;
    if (field->json.len) {
        tg_json_unescape(field->name, &read->key);
        tg_json json = tg_json_over(field->json);
        add_json(read, &json);
    } else {
        tg_buf_add(&read->key, field->name);
        add_attribute(read, field->text);
    }
}

static bool take_id(reader *read, const tg_field *field, tg_error *err) {
    tg_catalogue *catalogue = read->catalogue;
    tg_slice id = {0};
    if (!tg_field_id(field, &read->text, &id, err)) return false;
    if (!field->alias && !catalogue->ids.texts.rows)
        return fail_unnamed(catalogue, "this item has no item_id", "item_id", err);
    if (!id.len) return tg_fail(err, TG_ERR_USAGE, "give it one, or remove the row", "this item has no item_id");
    size_t count = catalogue->ids.texts.rows, item = tg_names_add(&catalogue->ids, id);
    if (item < count)
        return tg_fail(err, TG_ERR_USAGE, "keep one row for each item",
                       "duplicate item_id \"%s\", first on line %" PRId64, tg_excerpt_of(id).text,
                       catalogue->lines[item]);
    catalogue->lines = tg_grow(catalogue->lines, &catalogue->line_capacity, count + 1, sizeof *catalogue->lines);
    catalogue->lines[item] = read->rows.line;
    return true;
}

static bool take_text(reader *read, const tg_field *field, tg_draft *texts, tg_error *err) {
    if (tg_slice_starts(field->json, TG_LIT("[")) || tg_slice_starts(field->json, TG_LIT("{")))
        return tg_field_add_text(field, &read->text, err); /* which refuses it */
    tg_draft_add_text(texts, tg_slice_trim(text_of(read, field)));
    return true;
}

/* As a spreadsheet adds below its rows. A product may have such a name, but then it has an id and a title. */
static bool is_total(const tg_field *fields) {
    static const char *const words[] = {"total", "totals", "grand total", "subtotal", "sum",
                                        "summe", "gesamt", "totale",      "totaal"};
    bool has_id = tg_field_has_value(&fields[ID]);
    if (has_id == tg_field_has_value(&fields[TITLE])) return false;
    tg_slice text = tg_slice_trim(fields[has_id ? ID : TITLE].text);
    text.len -= tg_slice_ends(text, TG_LIT(":"));
    for (size_t i = 0; i < TG_COUNT(words); i++)
        if (tg_slice_eq_nocase(text, tg_slice_of(words[i]))) return true;
    return false;
}

static bool take_item(void *user, const tg_field *fields, tg_error *err) {
    reader *read = user;
    tg_catalogue *catalogue = read->catalogue;
    if (read->rows.csv && is_total(fields)) {
        tg_occurs(&read->totals, read->rows.line);
        return true;
    }
    if (!take_id(read, &fields[ID], err) || !take_text(read, &fields[TITLE], &catalogue->titles, err) ||
        !take_text(read, &fields[IMAGE_URL], &catalogue->image_urls, err))
        return false;
    if (!tg_field_has_value(&fields[TITLE])) tg_occurs(&read->untitled, read->rows.line);
    if (read->rows.csv) tg_csv_offer_leftovers(read->rows.csv, read->rows.leftovers);
    tg_draft_end_row(&catalogue->attributes);
    return true;
}

static double truth_of(tg_slice text) {
    static const char *const words[][2] = {
        {"false", "true"},           {"no", "yes"}, {"n", "y"}, {"f", "t"}, {"out of stock", "in stock"},
        {"out_of_stock", "in_stock"}};
    for (size_t i = 0; i < TG_COUNT(words); i++)
        for (int truth = 0; truth < 2; truth++)
            if (tg_slice_eq_nocase(text, tg_slice_of(words[i][truth]))) return truth;
    return NAN;
}

enum { NUMBER_SCALE = 1000000 };

static double number_of(tg_slice text, bool has_decimal_comma) {
    if (text.len > LONGEST_NUMBER) return NAN;
    double plain;
    tg_error ignored;
    tg_readings number;
    bool is_number = tg_read_number(text, NUMBER_SCALE, &number);
    if (has_decimal_comma && number.valid[1]) return (double)number.value[1] / NUMBER_SCALE;
    if (tg_parse_number(text, &plain, &ignored)) return plain;
    return is_number ? (double)number.value[!number.valid[0]] / NUMBER_SCALE : truth_of(text);
}

/* 1,250 alone has two readings, so each attribute's other values decide. */
static void read_numbers(tg_catalogue *catalogue) {
    tg_stored_attribute *attributes = (void *)catalogue->attributes.entries.ptr;
    tg_index_table values = tg_draft_table(&catalogue->values.texts);
    int64_t *comma_votes = tg_alloc(catalogue->keys.texts.rows + 1, sizeof *comma_votes);
    for (size_t i = 0; i < catalogue->attributes.length; i++) {
        tg_readings number;
        if (tg_read_number(tg_row_text(values, attributes[i].value), NUMBER_SCALE, &number))
            comma_votes[attributes[i].key] += number.valid[1] - number.valid[0];
    }
    for (size_t i = 0; i < catalogue->attributes.length; i++)
        attributes[i].number = number_of(tg_row_text(values, attributes[i].value), comma_votes[attributes[i].key] > 0);
    free(comma_votes);
}

bool tg_catalogue_read(tg_catalogue *catalogue, const char *path, tg_notes *notes, tg_error *err) {
    reader read = {.catalogue = catalogue};
    tg_leftovers leftovers = {take_leftover, &read};
    read.rows = (tg_rows){.layout = {aliases, FIELD_COUNT, .key_field = ID}, .leftovers = &leftovers};
    bool valid = tg_read_item_rows(&read.rows, path, take_item, &read, notes, err);
    tg_buf_deinit(&read.key);
    tg_buf_deinit(&read.text);
    if (!valid) return false;
    if (!catalogue->titles.rows)
        return tg_fail(err, TG_ERR_USAGE, "check the export that made it", "%s: the file holds no items", path);
    if (!catalogue->titles.length) {
        fail_unnamed(catalogue, "no item has a title", "title", err);
        tg_error_locate(err, "%s", path);
        return false;
    }
    tg_notes_add_count(notes, path, "items without a title", read.untitled);
    tg_notes_add_count(notes, path, "rows of totals, left out", read.totals);
    read_numbers(catalogue);
    return true;
}

void tg_catalogue_deinit(tg_catalogue *catalogue) {
    tg_names_deinit(&catalogue->ids);
    tg_names_deinit(&catalogue->keys);
    tg_names_deinit(&catalogue->values);
    tg_draft_deinit(&catalogue->titles);
    tg_draft_deinit(&catalogue->image_urls);
    tg_draft_deinit(&catalogue->attributes);
    free(catalogue->lines);
}
