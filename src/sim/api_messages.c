/* Anthropic's Messages. The content is a thinking block, if there is reasoning, then text or a tool use. */
#include "base/alloc.h"
#include "base/numbers.h"
#include "sim/api.h"

#define SIGNATURE "\"signature\":\"simulated\""

typedef struct {
    const char *type;
    const char *empty_members; /* what the block holds before its first delta */
    const char *delta_type, *delta_key;
} block_kind;

static const block_kind thinking = {"thinking", "\"thinking\":\"\",\"signature\":\"\"", "thinking_delta", "thinking"};
static const block_kind text = {"text", "\"text\":\"\"", "text_delta", "text"};
static const block_kind tool_use = {"tool_use", "\"input\":{}", "input_json_delta", "partial_json"};

static const char *const stop_reasons[] = {
    [TG_FINISH_STOP] = "end_turn", [TG_FINISH_LENGTH] = "max_tokens", [TG_FINISH_TOOL_CALL] = "tool_use"};

static const struct {
    int status;
    const char *type;
} error_types[] = {
    {401, "authentication_error"}, {404, "not_found_error"},  {413, "request_too_large"},
    {429, "rate_limit_error"},     {529, "overloaded_error"},
};

static bool read_request(tg_sim_request *request, tg_sim_problem *problem) {
    const tg_sim_fields *fields = &request->fields;
    tg_sim_prompt *prompt = &request->prompt;
    if (!fields->max_tokens.len) return tg_sim_reject(problem, "max_tokens", "max_tokens is required");
    tg_sim_prompt_add_content(prompt, fields->tools);
    tg_sim_prompt_add_message(prompt, "system", fields->system);
    if (!tg_sim_read_messages(request, fields->messages, problem)) return false;
    request->caches_only_marked = true;
    if (fields->cache_control.len) prompt->marked_tokens = prompt->tokens;
    return tg_sim_read_count(fields->max_tokens, "max_tokens", 0, &request->max_tokens, problem) &&
           tg_sim_choose_answer(request, tg_json_at(fields->output_config, "format"), problem);
}

static void put_error_object(tg_writer *writer, const tg_sim_problem *problem) {
    const char *type = problem->status >= 500 ? "api_error" : "invalid_request_error";
    for (size_t i = 0; i < TG_COUNT(error_types); i++)
        if (error_types[i].status == problem->status) type = error_types[i].type;
    tg_put_object(writer, "error");
    tg_put_text(writer, "type", type);
    tg_put_text(writer, "message", problem->message);
    tg_put_object_end(writer);
}

static void put_error(tg_writer *writer, const tg_sim_problem *problem) {
    tg_put_text(writer, "type", "error");
    put_error_object(writer, problem);
}

static const block_kind *kind_at(const tg_sim_reply *reply, int64_t token) {
    if (token < reply->reasoning_tokens) return &thinking;
    return tg_sim_reply_calls_tool(reply) ? &tool_use : &text;
}

static void begin_block(tg_writer *writer, const char *key, const tg_sim_reply *reply, const block_kind *kind) {
    tg_put_object(writer, key);
    tg_put_text(writer, "type", kind->type);
    if (kind != &tool_use) return;
    tg_sim_put_id(writer, "id", "toolu_", reply);
    tg_put_slice(writer, "name", tg_buf_slice(&reply->request->tool_name));
}

static void put_content(tg_writer *writer, const tg_sim_reply *reply) {
    tg_put_array(writer, "content");
    if (reply->reasoning_tokens) {
        begin_block(writer, NULL, reply, &thinking);
        tg_sim_put_reasoning(writer, "thinking", reply);
        tg_put_members(writer, TG_LIT(SIGNATURE));
        tg_put_object_end(writer);
    }
    if (tg_sim_reply_has_answer(reply)) {
        begin_block(writer, NULL, reply, kind_at(reply, reply->tokens - 1));
        if (tg_sim_reply_calls_tool(reply))
            tg_sim_put_answer_object(writer, "input", reply);
        else
            tg_sim_put_answer(writer, "text", reply);
        tg_put_object_end(writer);
    }
    tg_put_array_end(writer);
}

/* Here input_tokens leaves out what was read from the cache or written to it. */
static void put_usage(tg_writer *writer, const tg_sim_reply *reply, int64_t output_tokens) {
    const tg_job_truth *truth = reply->truth;
    tg_put_object(writer, "usage");
    tg_put_int(writer, "input_tokens",
               reply->request->prompt.tokens - truth->cached_tokens - truth->cache_write_tokens);
    tg_put_int(writer, "cache_creation_input_tokens", truth->cache_write_tokens);
    tg_put_int(writer, "cache_read_input_tokens", truth->cached_tokens);
    tg_put_int(writer, "output_tokens", output_tokens);
    tg_put_object(writer, "output_tokens_details");
    tg_put_int(writer, "thinking_tokens", tg_min(reply->reasoning_tokens, output_tokens));
    tg_put_object_end(writer);
    tg_put_object_end(writer);
}

static void put_identity(tg_writer *writer, const tg_sim_reply *reply) {
    tg_sim_put_id(writer, "id", "msg_", reply);
    tg_put_text(writer, "type", "message");
    tg_put_text(writer, "role", "assistant");
    tg_sim_put_model(writer, reply);
}

static void put_stop(tg_writer *writer, const tg_sim_reply *reply) {
    tg_put_text(writer, "stop_reason", stop_reasons[tg_sim_reply_finish(reply)]);
    tg_put_null(writer, "stop_sequence");
}

static void put_reply(tg_writer *writer, const tg_sim_reply *reply) {
    put_identity(writer, reply);
    put_content(writer, reply);
    put_stop(writer, reply);
    put_usage(writer, reply, reply->tokens);
    tg_sim_put_timing(writer, reply);
}

static void add_bare_event(tg_buf *out, const char *name) {
    tg_writer writer = tg_sim_begin_event(out, name);
    tg_sim_end_event(&writer);
}

static void add_opening(tg_buf *out, tg_sim_reply *reply) {
    tg_writer writer = tg_sim_begin_event(out, "message_start");
    tg_put_object(&writer, "message");
    put_identity(&writer, reply);
    tg_put_members(&writer, TG_LIT("\"content\":[],\"stop_reason\":null,\"stop_sequence\":null"));
    /* The count is cumulative and does not start at 0, so a client that adds the two up is found out. */
    put_usage(&writer, reply, tg_min(reply->tokens, 1));
    tg_put_object_end(&writer);
    tg_sim_end_event(&writer);
    add_bare_event(out, "ping");
}

static tg_writer begin_block_event(tg_buf *out, const tg_sim_reply *reply, const block_kind *kind, const char *name) {
    tg_writer writer = tg_sim_begin_event(out, name);
    tg_put_int(&writer, "index", kind != &thinking && reply->reasoning_tokens);
    return writer;
}

static void add_block_start(tg_buf *out, const tg_sim_reply *reply, const block_kind *kind) {
    tg_writer writer = begin_block_event(out, reply, kind, "content_block_start");
    begin_block(&writer, "content_block", reply, kind);
    tg_put_members(&writer, tg_slice_of(kind->empty_members));
    tg_put_object_end(&writer);
    tg_sim_end_event(&writer);
}

static void add_block_stop(tg_buf *out, const tg_sim_reply *reply, const block_kind *kind) {
    if (kind == &thinking) {
        tg_writer signature = begin_block_event(out, reply, kind, "content_block_delta");
        tg_put_raw(&signature, "delta", TG_LIT("{\"type\":\"signature_delta\"," SIGNATURE "}"));
        tg_sim_end_event(&signature);
    }
    tg_writer writer = begin_block_event(out, reply, kind, "content_block_stop");
    tg_sim_end_event(&writer);
}

static void add_token(tg_buf *out, tg_sim_reply *reply, int64_t index) {
    const block_kind *kind = kind_at(reply, index);
    if (index == 0 || index == reply->reasoning_tokens) {
        if (index) add_block_stop(out, reply, &thinking);
        add_block_start(out, reply, kind);
    }
    tg_writer writer = begin_block_event(out, reply, kind, "content_block_delta");
    tg_put_object(&writer, "delta");
    tg_put_text(&writer, "type", kind->delta_type);
    tg_sim_put_token(&writer, kind->delta_key, reply, index);
    tg_put_object_end(&writer);
    tg_sim_end_event(&writer);
}

static void add_ending(tg_buf *out, tg_sim_reply *reply) {
    if (reply->tokens) add_block_stop(out, reply, kind_at(reply, reply->tokens - 1));
    tg_writer writer = tg_sim_begin_event(out, "message_delta");
    tg_put_object(&writer, "delta");
    put_stop(&writer, reply);
    tg_put_object_end(&writer);
    put_usage(&writer, reply, reply->tokens);
    tg_sim_put_timing(&writer, reply);
    tg_sim_end_event(&writer);
    add_bare_event(out, "message_stop");
}

static void add_error(tg_buf *out, tg_sim_reply *reply, const tg_sim_problem *problem) {
    (void)reply;
    tg_writer writer = tg_sim_begin_event(out, "error");
    put_error_object(&writer, problem);
    tg_sim_end_event(&writer);
}

const tg_sim_api tg_sim_messages = {
    .required_header = "anthropic-version",
    .read = read_request,
    .put_reply = put_reply,
    .put_error = put_error,
    .overloaded_status = 529,
    .add_opening = add_opening,
    .add_token = add_token,
    .add_ending = add_ending,
    .add_error = add_error,
};
