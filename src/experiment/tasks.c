#include "experiment/tasks.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/random.h"
#include "format/json_members.h"
#include "format/json_write.h"
#include "format/rows.h"

enum { MOST_CATEGORIES = 200 };

static size_t find_category(tg_tasks *tasks, const char *name) {
    tg_texts *known = &tasks->categories;
    for (size_t i = 0; i < known->count; i++)
        if (tg_slice_eq_nocase(tg_slice_of(known->items[i]), tg_slice_of(name))) return i;
    if (known->count > MOST_CATEGORIES) return MOST_CATEGORIES;
    tg_texts_add(known, tg_strdup(known->count == MOST_CATEGORIES ? "(others)" : name));
    return known->count - 1;
}

/* Takes the buffer. */
static void add_task(tg_tasks *tasks, tg_buf *json, int64_t line) {
    char *given = tg_json_text_at(tg_buf_slice(json), "category"),
         *category = tg_slice_dup(tg_slice_trim(tg_slice_of(given)));
    free(given);
    tasks->items = tg_grow(tasks->items, &tasks->capacity, tasks->count + 1, sizeof *tasks->items);
    tasks->items[tasks->count++] = (tg_task){tg_buf_str(json), line, find_category(tasks, category)};
    free(category);
}

static void add_without_spaces(tg_slice json, tg_buf *out) {
    bool in_string = false;
    for (size_t i = 0; i < json.len; i++) {
        char c = json.ptr[i];
        if (in_string || !isspace((unsigned char)c)) tg_buf_add_char(out, c);
        if (c == '\\') tg_buf_add_char(out, json.ptr[++i]);
        in_string ^= c == '"';
    }
}

static bool read_objects(tg_tasks *tasks, tg_rows *rows, tg_error *err) {
    tg_slice item;
    tg_read status;
    while ((status = tg_json_items_next(&rows->items, &item, &rows->line, err)) == TG_READ_OK) {
        if (item.ptr[0] != '{') {
            tg_error_set(err, TG_ERR_USAGE, "write each task as in {\"question\": \"...\", \"answer\": \"...\"}",
                         "%s is not a JSON object", tg_excerpt_of(item).text);
            return tg_text_blame(rows->file, rows->line, err);
        }
        tg_buf json = {0};
        add_without_spaces(item, &json);
        add_task(tasks, &json, rows->line);
    }
    return status == TG_READ_END;
}

/* Each wanted field is a name for the one field that marks the header. Its detail is its index. */
static tg_alias *aliases_for(const tg_texts *wanted) {
    tg_alias *aliases = tg_alloc(wanted->count + 1, sizeof *aliases);
    for (size_t i = 0; i < wanted->count; i++) {
        tg_buf plain = {0};
        for (const unsigned char *at = (const unsigned char *)wanted->items[i]; *at; at++)
            if (isalnum(*at) || *at >= 0x80) tg_buf_add_char(&plain, (char)tolower(*at));
        if (!plain.len) tg_buf_add_str(&plain, wanted->items[i]);
        aliases[i] = (tg_alias){tg_buf_str(&plain), 0, (int64_t)i};
    }
    return aliases;
}

static tg_slice column_name(const tg_rows *rows, const tg_texts *wanted, size_t column) {
    tg_slice name = tg_slice_trim(tg_csv_name(rows->csv, column));
    const tg_alias *alias = tg_alias_find(rows->layout.aliases, name);
    return alias ? tg_slice_of(wanted->items[alias->detail]) : name;
}

static bool check_names(const tg_rows *rows, const tg_texts *wanted, tg_error *err) {
    for (size_t i = 0; i < tg_csv_width(rows->csv); i++) {
        tg_slice name = column_name(rows, wanted, i);
        for (size_t earlier = 0; name.len && earlier < i; earlier++)
            if (tg_slice_eq(name, column_name(rows, wanted, earlier)))
                return tg_fail(err, TG_ERR_USAGE, "remove or rename one of them",
                               "%s: the column \"%s\" is there twice", tg_text_path(rows->file),
                               tg_excerpt_of(name).text);
    }
    return true;
}

/* An empty cell is how a table says that a row lacks a field. */
static bool read_table(tg_tasks *tasks, tg_rows *rows, const tg_texts *wanted, tg_notes *notes, tg_error *err) {
    if (!check_names(rows, wanted, err)) return false;
    const tg_field *fields;
    tg_read status;
    while ((status = tg_csv_next(rows->csv, &fields, &rows->line, err)) == TG_READ_OK) {
        tg_buf json = {0};
        tg_writer writer = {.out = &json};
        tg_put_object(&writer, NULL);
        for (size_t i = 0; i < tg_csv_width(rows->csv); i++) {
            if (!tg_csv_cell(rows->csv, i).len || !column_name(rows, wanted, i).len) continue;
            tg_put_key(&writer, column_name(rows, wanted, i));
            tg_put_slice(&writer, NULL, tg_csv_cell(rows->csv, i));
        }
        tg_put_object_end(&writer);
        add_task(tasks, &json, rows->line);
    }
    tg_csv_add_notes(rows->csv, notes);
    return status == TG_READ_END;
}

static bool read_rows(tg_tasks *tasks, tg_rows *rows, const tg_texts *wanted, tg_notes *notes, tg_error *err) {
    tg_read status = tg_rows_start(rows, err);
    if (status == TG_READ_END) {
        rows->layout.takes_any_header = true;
        status = tg_csv_open(rows->file, rows->layout, NULL, &rows->csv, err);
    }
    if (status == TG_READ_FAILED) return false;
    if (status == TG_READ_OK &&
        !(rows->csv ? read_table(tasks, rows, wanted, notes, err) : read_objects(tasks, rows, err)))
        return false;
    tg_text_add_notes(rows->file, notes);
    return tasks->count ||
           tg_fail(err, TG_ERR_USAGE, "give a JSON object on each line, or a table with a header and rows",
                   "%s: the file holds no task", tg_text_path(rows->file));
}

bool tg_tasks_load(tg_tasks *tasks, const char *path, const tg_texts *wanted, tg_notes *notes, tg_error *err) {
    *tasks = (tg_tasks){0};
    tg_text_file *file = tg_text_open(path, err);
    if (!file) return false;
    tg_alias *aliases = aliases_for(wanted);
    tg_rows rows = {.file = file, .layout = {.aliases = aliases, .field_count = 1}};
    bool valid = read_rows(tasks, &rows, wanted, notes, err);
    tg_rows_deinit(&rows);
    for (size_t i = 0; i < wanted->count; i++) free((void *)aliases[i].name);
    free(aliases);
    tg_text_free(file);
    return valid;
}

void tg_tasks_deinit(tg_tasks *tasks) {
    for (size_t i = 0; i < tasks->count; i++) free(tasks->items[i].json);
    free(tasks->items);
    tg_texts_free_all(&tasks->categories);
}

void tg_tasks_shuffle(tg_tasks *tasks, uint64_t seed) {
    tg_random random = tg_random_for(seed, 0);
    for (size_t left = tasks->count; left > 1; left--) {
        tg_task *picked = &tasks->items[tg_random_below(&random, left)], last = tasks->items[left - 1];
        tasks->items[left - 1] = *picked;
        *picked = last;
    }
}

void tg_tasks_write(const tg_tasks *tasks, tg_buf *out) {
    for (size_t i = 0; i < tasks->count; i++) tg_buf_printf(out, "%s\n", tasks->items[i].json);
}
