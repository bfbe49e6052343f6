#include "sim/reply.h"

#include "base/alloc.h"
#include "base/numbers.h"

static const char *const words[] = {"This", "reply", "is", "simulated", "and", "each", "word",
                                    "of",   "it",    "is", "sent",      "as",  "one",  "token."};

tg_sim_finish tg_sim_reply_finish(const tg_sim_reply *reply) {
    const tg_sim_request *request = reply->request;
    if (!tg_sim_reply_has_answer(reply)) return TG_FINISH_LENGTH;
    if (request->answer == TG_ANSWER_TOOL_CALL) return TG_FINISH_TOOL_CALL;
    /* JSON closes with its last token, so the limit does not cut it short. */
    return request->answer == TG_ANSWER_TEXT && request->max_tokens != TG_UNKNOWN ? TG_FINISH_LENGTH : TG_FINISH_STOP;
}

static void add_word(tg_buf *out, int64_t place) {
    if (place) tg_buf_add_char(out, ' ');
    tg_buf_add_str(out, words[(size_t)place % TG_COUNT(words)]);
}

typedef void json_adder(tg_slice text, tg_buf *out);
static void add_as_it_is(tg_slice text, tg_buf *out) { tg_buf_add(out, text); }

/* In JSON the first token brings what stands before the words and the last what follows them. A value with no room
 * for words is followed by a space for each token. */
static void add_token(tg_buf *out, const tg_sim_reply *reply, int64_t index, json_adder *add_json) {
    bool is_answer = index >= reply->reasoning_tokens;
    int64_t place = is_answer ? index - reply->reasoning_tokens : index;
    if (!is_answer || reply->request->answer == TG_ANSWER_TEXT) {
        add_word(out, place);
        return;
    }
    const tg_json_answer *json = &reply->request->json;
    tg_slice text = tg_buf_slice(&json->text);
    if (reply->request->is_ranking) {
        text = tg_slice_after(text, (size_t)place * TG_RANKING_BYTES_PER_TOKEN);
        add_json(index == reply->tokens - 1 ? text : tg_slice_first(text, TG_RANKING_BYTES_PER_TOKEN), out);
        return;
    }
    if (!place) add_json(tg_slice_first(text, json->words_at), out);
    if (json->words_at < text.len)
        add_word(out, place);
    else if (place)
        tg_buf_add_char(out, ' ');
    if (index == reply->tokens - 1) add_json(tg_slice_after(text, json->words_at), out);
}

static void put_tokens(tg_writer *writer, const char *key, const tg_sim_reply *reply, int64_t first, int64_t end) {
    tg_put_raw(writer, key, TG_LIT("\""));
    for (int64_t index = first; index < end; index++) add_token(writer->out, reply, index, tg_json_escape);
    tg_buf_add_char(writer->out, '"');
}

void tg_sim_put_token(tg_writer *writer, const char *key, const tg_sim_reply *reply, int64_t index) {
    put_tokens(writer, key, reply, index, index + 1);
}

void tg_sim_put_reasoning(tg_writer *writer, const char *key, const tg_sim_reply *reply) {
    put_tokens(writer, key, reply, 0, reply->reasoning_tokens);
}

void tg_sim_put_answer(tg_writer *writer, const char *key, const tg_sim_reply *reply) {
    put_tokens(writer, key, reply, reply->reasoning_tokens, reply->tokens);
}

void tg_sim_put_answer_object(tg_writer *writer, const char *key, const tg_sim_reply *reply) {
    tg_buf object = {0};
    for (int64_t index = reply->reasoning_tokens; index < reply->tokens; index++)
        add_token(&object, reply, index, add_as_it_is);
    tg_put_raw(writer, key, tg_buf_slice(&object));
    tg_buf_deinit(&object);
}

void tg_sim_put_id(tg_writer *writer, const char *key, const char *prefix, const tg_sim_reply *reply) {
    tg_put_raw(writer, key, TG_LIT("\""));
    tg_buf_add_str(writer->out, prefix);
    tg_buf_add(writer->out, TG_LIT("sim"));
    tg_buf_add_int(writer->out, reply->number);
    tg_buf_add_char(writer->out, '"');
}

void tg_sim_put_model(tg_writer *writer, const tg_sim_reply *reply) {
    tg_put_slice(writer, "model", tg_buf_slice(&reply->request->model));
}

typedef struct {
    const char *header_name, *member_name;
    int64_t ns; /* TG_UNKNOWN until the reply is finished */
} timing;

enum { TIMINGS = 8 };

static void list_timings(const tg_sim_reply *reply, bool finished, timing all[TIMINGS]) {
    const tg_job_truth *truth = reply->truth;
    const timing timings[TIMINGS] = {
        {"queue", "queue_ms", truth->queue_ns},
        {"load", "load_ms", truth->load_ns},
        {"prefill", "prefill_ms", truth->prefill_ns},
        {"ttft", "ttft_ms", truth->ttft_ns},
        {"decode", "decode_ms", finished ? truth->total_ns - truth->ttft_ns : TG_UNKNOWN},
        {"stall", "stall_ms", finished ? truth->stall_ns : TG_UNKNOWN},
        {"total", "total_ms", finished ? truth->total_ns : TG_UNKNOWN},
        {"late", "late_ms", finished ? reply->late_ns : TG_UNKNOWN},
    };
    memcpy(all, timings, sizeof timings);
}

void tg_sim_put_timing(tg_writer *writer, const tg_sim_reply *reply) {
    if (!reply->shows_timing) return;
    timing all[TIMINGS];
    list_timings(reply, true, all);
    tg_put_object(writer, "simulated_timing");
    for (size_t i = 0; i < TIMINGS; i++) tg_put_ms(writer, all[i].member_name, all[i].ns);
    tg_put_object_end(writer);
}

void tg_sim_add_timing_header(tg_buf *headers, const tg_sim_reply *reply, bool finished) {
    if (!reply->shows_timing) return;
    timing all[TIMINGS];
    list_timings(reply, finished, all);
    for (size_t i = 0; i < TIMINGS && all[i].ns != TG_UNKNOWN; i++) {
        tg_buf_add_str(headers, i ? ", " : "server-timing: ");
        tg_buf_add_str(headers, all[i].header_name);
        tg_buf_add(headers, TG_LIT(";dur="));
        tg_put_ms(&(tg_writer){.out = headers}, NULL, all[i].ns);
    }
    tg_buf_add(headers, TG_LIT("\r\n"));
}

tg_writer tg_sim_begin_event(tg_buf *out, const char *name) {
    if (name) {
        tg_buf_add(out, TG_LIT("event: "));
        tg_buf_add_str(out, name);
        tg_buf_add_char(out, '\n');
    }
    tg_buf_add(out, TG_LIT("data: "));
    tg_writer writer = {.out = out};
    tg_put_object(&writer, NULL);
    if (name) tg_put_text(&writer, "type", name);
    return writer;
}

void tg_sim_end_event(tg_writer *writer) {
    tg_put_object_end(writer);
    tg_buf_add(writer->out, TG_LIT("\n\n"));
}
