/* A gateway's /v1/recommend. */
#include "llm/recommend.h"

#include <math.h>

#include "base/clock.h"

enum { LONGEST_WHY_BYTES = 32 };

const char *const tg_session_field_names[TG_SESSION_FIELDS] = {
    "history", "cart", "query",        "vector", "user_id",     "candidates", "exclude",
    "filter",  "tier", "full_history", "k",      "deadline_ms", "explain"};

tg_session_field tg_session_field_named(tg_slice name) {
    tg_session_field field = 0;
    while (field < TG_SESSION_FIELDS && !tg_slice_eq(name, tg_slice_of(tg_session_field_names[field]))) field++;
    return field;
}

/* `body` may be NULL. */
static size_t put_fields(tg_writer *writer, const tg_body *body, tg_slice task) {
    tg_json json = tg_json_over(task);
    size_t count = 0;
    if (!task.len || !tg_json_object(&json)) return 0;
    for (tg_slice key; tg_json_member(&json, &key);) {
        tg_session_field field = tg_session_field_named(key);
        tg_slice value = tg_json_skip(&json);
        if (field == TG_SESSION_FIELDS || (body && !tg_body_wants(body, tg_session_field_names[field]))) continue;
        tg_put_raw(writer, tg_session_field_names[field], value);
        count++;
    }
    return count;
}

size_t tg_add_session_fields(tg_slice task, tg_buf *out) {
    tg_writer writer = {.out = out};
    tg_put_object(&writer, NULL);
    size_t count = put_fields(&writer, NULL, task);
    tg_put_object_end(&writer);
    return count;
}

/* Without a task, as in a warm-up, the prompt is the query. */
static void write_request(tg_body *body, const tg_request *request, const tg_target *target) {
    (void)target;
    if (request->own_body.len)
        put_fields(&body->json, body, request->own_body);
    else
        tg_put_prompt(body, "query", request);
}

/* A step that did not run is sent as 0. */
static void read_timings(tg_content *content, tg_json *json) {
    if (!tg_json_object(json)) return;
    for (tg_slice key; tg_json_member(json, &key);) {
        double ms;
        if (!tg_json_number(json, &ms) || ms <= 0 || ms > 1e9) continue;
        for (size_t i = 0; i < TG_PIPELINE_STEPS; i++)
            if (tg_slice_eq(key, tg_slice_of(tg_pipeline_step_names[i])))
                content->record->step_ns[i] = llround(ms * (double)TG_MS);
    }
}

static void read_served_by(tg_record *record, tg_slice name, tg_slice why, tg_slice repairs) {
    for (tg_served_by by = TG_SERVED_LLM; by < TG_SERVED_COUNT; by++)
        if (tg_slice_eq(name, tg_slice_of(tg_served_by_names[by]))) record->served_by = by;
    if (record->served_by == TG_SERVED_LLM && repairs.len)
        why = tg_is_blank(tg_json_find(repairs, TG_LIT("cut_short"))) ? TG_LIT("repaired") : TG_LIT("cut_short");
    char word[LONGEST_WHY_BYTES];
    tg_slice_copy(why, word, sizeof word);
    if (strspn(word, "abcdefghijklmnopqrstuvwxyz_") == why.len) tg_buf_add_str(&record->served_why, word);
}

static void read_reply(tg_content *content, tg_json *json) {
    enum { ITEMS, SERVED_BY, WHY, REPAIRS, TIMINGS, USAGE, COUNT };
    static const tg_slice keys[COUNT] = {TG_KEY("ranked_items"), TG_KEY("served_by"),  TG_KEY("why"),
                                         TG_KEY("repairs"),      TG_KEY("timings_ms"), TG_KEY("usage")};
    tg_slice whole = tg_slice_between(json->at, json->end), values[COUNT];
    tg_pick_members(json, keys, values, COUNT);
    if (json->failed || !tg_slice_starts(values[ITEMS], TG_LIT("["))) return;
    tg_content_mark(content, TG_OUTPUT_ANSWER); /* An empty list is right where nothing passes the filter. */
    if (content->answer) tg_buf_add(content->answer, whole);
    read_served_by(content->record, tg_unquoted(values[SERVED_BY]), tg_unquoted(values[WHY]), values[REPAIRS]);
    tg_read_in(content, values[TIMINGS], read_timings);
    tg_read_in(content, values[USAGE], tg_content_read_usage);
}

const tg_dialect tg_recommend_dialect = {
    .name = "recommend",
    .path = "/recommend",
    .takes_sessions = true,
    .write_request = write_request,
    .read_whole = read_reply,
};
