#include "recommend/answer.h"

#include "base/secret.h"

enum { REASON_BYTES = 240 };

/* Retrieval's own reason stands in where the model gave none. */
static void put_reason(tg_writer *json, const tg_index *index, const tg_ranked *ranked, tg_buf *scratch) {
    scratch->len = 0;
    if (ranked->pick) tg_json_unescape(ranked->pick->reason, scratch);
    char said[REASON_BYTES];
    tg_safe_copy(tg_slice_trim(tg_buf_slice(scratch)), said, sizeof said);
    scratch->len = 0;
    if (*said)
        tg_buf_add_str(scratch, said);
    else
        tg_retrieved_add_reason(index, ranked->found, scratch);
    tg_put_slice(json, NULL, tg_buf_slice(scratch));
}

void tg_add_ranking_members(const tg_index *index, const tg_ranked *ranked, size_t count, bool explain, tg_buf *out) {
    tg_writer json = {.out = out};
    tg_put_array(&json, "ranked_items");
    for (size_t i = 0; i < count; i++) tg_put_slice(&json, NULL, tg_index_id(index, ranked[i].found->item));
    tg_put_array_end(&json);
    tg_put_array(&json, "scores");
    for (size_t i = 0; i < count; i++) tg_put_int(&json, NULL, ranked[i].score);
    tg_put_array_end(&json);
    if (!explain) return;
    tg_buf scratch = {0};
    tg_put_array(&json, "reasons");
    for (size_t i = 0; i < count; i++) put_reason(&json, index, &ranked[i], &scratch);
    tg_put_array_end(&json);
    tg_buf_deinit(&scratch);
}

static void put_shortfalls(tg_writer *json, const tg_answer *answer) {
    const tg_opinion *opinion = answer->opinion;
    if (opinion && (opinion->cut_short || opinion->invented || opinion->repeated)) {
        tg_put_object(json, "repairs");
        tg_put_bool(json, "cut_short", opinion->cut_short);
        tg_put_int(json, "invented", opinion->invented);
        tg_put_int(json, "repeated", opinion->repeated);
        tg_put_object_end(json);
    }
    if (!answer->lacks_embedding && !answer->lacks_pgvector) return;
    tg_put_array(json, "without");
    if (answer->lacks_embedding) tg_put_text(json, NULL, "embedding");
    if (answer->lacks_pgvector) tg_put_text(json, NULL, "pgvector");
    tg_put_array_end(json);
}

static void put_usage(tg_writer *json, const tg_usage *usage) {
    tg_put_object(json, "usage");
    tg_put_count(json, "prompt_tokens", usage->input);
    tg_put_count(json, "completion_tokens", usage->output);
    tg_put_object(json, "prompt_tokens_details");
    tg_put_count(json, "cached_tokens", usage->cached);
    tg_put_count(json, "cache_write_tokens", usage->cache_write);
    tg_put_object_end(json);
    tg_put_object_end(json);
}

static void put_workings(tg_writer *json, const tg_answer *answer) {
    const tg_inference_result *call = answer->call;
    if (call && call->usage.input >= 0) put_usage(json, &call->usage);
    if (answer->lookup_problem.len) tg_put_slice(json, "lookup_error", answer->lookup_problem);
    if (!answer->prompt.len) return;
    tg_put_raw(json, "prompt", answer->prompt);
    if (call && call->problem.len) tg_put_slice(json, "model_error", call->problem);
    if (call && (call->timed_out || call->hit_token_limit))
        tg_put_text(json, "model_cut_by", call->timed_out ? "time" : "max_tokens");
    if (!call || !call->text.len) return;
    tg_buf text = {0};
    tg_secret_add_redacted(&text, call->text);
    tg_put_slice(json, "model_reply", tg_buf_slice(&text));
    tg_buf_deinit(&text);
}

void tg_answer_write(const tg_answer *answer, tg_buf *out) {
    const tg_record *record = answer->record;
    tg_writer json = {.out = out};
    tg_put_object(&json, NULL);
    tg_put_members(&json, answer->ranking);
    tg_put_text(&json, "served_by", tg_served_by_names[record->served_by]);
    if (record->served_by == TG_SERVED_RETRIEVAL) tg_put_slice(&json, "why", tg_buf_slice(&record->served_why));
    put_shortfalls(&json, answer);
    tg_put_object(&json, "timings_ms");
    for (size_t i = 0; i < TG_PIPELINE_STEPS; i++)
        tg_put_ms(&json, tg_pipeline_step_names[i], tg_max(record->step_ns[i], 0));
    tg_put_ms(&json, "total", answer->total_ns);
    tg_put_object_end(&json);
    put_workings(&json, answer);
    tg_put_object_end(&json);
}
