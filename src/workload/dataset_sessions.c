/* A recommender's tasks: JSON objects that hold a request's fields, and perhaps others for scoring. */
#include "format/fields.h"
#include "format/json_items.h"
#include "llm/recommend.h"
#include "workload/dataset_store.h"

enum { UNUSED_NAMES_BYTES = 200 };

static const char form[] = "write one request on each line, as in {\"history\": [\"A17\"], \"k\": 10}";

/* Each name stands once, between a space and a comma. */
static void note_unused(tg_slice task, tg_buf *names) {
    tg_json json = tg_json_over(task);
    tg_json_object(&json);
    for (tg_slice key; names->len < UNUSED_NAMES_BYTES && tg_json_member(&json, &key); tg_json_skip(&json)) {
        if (tg_session_field_named(key) != TG_SESSION_FIELDS) continue;
        size_t known = names->len;
        tg_buf_printf(names, " %s,", tg_excerpt_of(key).text);
        if (memmem(names->ptr, known, names->ptr + known, names->len - known)) names->len = known;
    }
}

static bool read_tasks(tg_dataset *dataset, tg_text_file *file, tg_buf *unused, tg_error *err) {
    tg_json_items items = {.file = file};
    tg_buf body = {0};
    tg_slice task;
    tg_read status;
    size_t fields = 0;
    int64_t line;
    while ((status = tg_json_items_next(&items, &task, &line, err)) == TG_READ_OK && task.ptr[0] == '{') {
        body.len = 0;
        fields += tg_add_session_fields(task, &body);
        note_unused(task, unused);
        tg_dataset_add_session(dataset, tg_buf_slice(&body), line);
    }
    tg_buf_deinit(&body);
    dataset->facts.format = items.is_array ? "json" : "jsonl";
    if (status == TG_READ_OK)
        return tg_fail(err, TG_ERR_USAGE, form, "this is not a JSON object") || tg_text_blame(file, line, err);
    return status == TG_READ_END &&
           (fields || (items.count && !unused->len) ||
            tg_fail(err, TG_ERR_USAGE, form, "%s: it holds no request to a recommender", tg_text_path(file)));
}

bool tg_dataset_load_sessions(tg_dataset *dataset, const char *path, tg_notes *notes, tg_error *err) {
    tg_text_file *file = tg_text_open(path, err);
    if (!file) return false;
    tg_buf unused = {0};
    bool valid = read_tasks(dataset, file, &unused, err);
    if (valid) tg_text_add_notes(file, notes);
    if (valid && unused.len) tg_notes_add(notes, "%s: not used:%.*s", path, (int)unused.len - 1, unused.ptr);
    tg_buf_deinit(&unused);
    tg_text_free(file);
    return valid;
}
