/* OpenAI's Responses. The output is a reasoning item, if there is reasoning, then a message or a function call. */
#include "sim/api.h"
#include "sim/openai.h"

enum { LEAST_MAX_TOKENS = 16 };

typedef struct {
    const char *type, *id_prefix;
    const char *fixed_members;
    const char *part_type, *part_members; /* NULL for an item that holds its text itself */
    const char *delta_event, *done_event;
    const char *event_members;
    void (*put_text)(tg_writer *writer, const char *key, const tg_sim_reply *reply);
} item_kind;

static const item_kind reasoning = {
    .type = "reasoning",
    .id_prefix = "rs_",
    .fixed_members = "\"summary\":[]",
    .part_type = "reasoning_text",
    .delta_event = "response.reasoning_text.delta",
    .done_event = "response.reasoning_text.done",
    .put_text = tg_sim_put_reasoning,
};
static const item_kind message = {
    .type = "message",
    .id_prefix = "msg_",
    .fixed_members = "\"role\":\"assistant\"",
    .part_type = "output_text",
    .part_members = "\"annotations\":[],\"logprobs\":[]",
    .delta_event = "response.output_text.delta",
    .done_event = "response.output_text.done",
    .event_members = "\"logprobs\":[]",
    .put_text = tg_sim_put_answer,
};
static const item_kind function_call = {
    .type = "function_call",
    .id_prefix = "fc_",
    .delta_event = "response.function_call_arguments.delta",
    .done_event = "response.function_call_arguments.done",
    .put_text = tg_sim_put_answer,
};

static bool read_request(tg_sim_request *request, tg_sim_problem *problem) {
    const tg_sim_fields *fields = &request->fields;
    tg_sim_prompt_add_content(&request->prompt, fields->tools);
    tg_sim_prompt_add_message(&request->prompt, "system", fields->instructions);
    if (tg_value_is_string(fields->input))
        tg_sim_prompt_add_message(&request->prompt, "user", fields->input);
    else if (!tg_sim_prompt_add_messages(&request->prompt, fields->input))
        return tg_sim_reject(problem, "input", "input must be a string or an array of one or more items");
    return tg_sim_read_count(fields->max_output_tokens, "max_output_tokens", LEAST_MAX_TOKENS, &request->max_tokens,
                             problem) &&
           tg_sim_choose_answer(request, tg_json_at(fields->text, "format"), problem);
}

static const item_kind *kind_at(const tg_sim_reply *reply, int64_t token) {
    if (token < reply->reasoning_tokens) return &reasoning;
    return tg_sim_reply_calls_tool(reply) ? &function_call : &message;
}

static bool is_cut_short(const tg_sim_reply *reply) { return tg_sim_reply_finish(reply) == TG_FINISH_LENGTH; }
static const char *final_status(const tg_sim_reply *reply) { return is_cut_short(reply) ? "incomplete" : "completed"; }

static void put_text_so_far(tg_writer *writer, const char *key, const tg_sim_reply *reply, const item_kind *kind,
                            bool done) {
    if (done)
        kind->put_text(writer, key, reply);
    else
        tg_put_slice(writer, key, TG_LIT(""));
}

static void put_part(tg_writer *writer, const char *key, const tg_sim_reply *reply, const item_kind *kind, bool done) {
    tg_put_object(writer, key);
    tg_put_text(writer, "type", kind->part_type);
    put_text_so_far(writer, "text", reply, kind, done);
    tg_put_members(writer, tg_slice_of(kind->part_members));
    tg_put_object_end(writer);
}

static void put_item(tg_writer *writer, const char *key, const tg_sim_reply *reply, const item_kind *kind, bool done) {
    const char *status = kind == kind_at(reply, reply->tokens - 1) ? final_status(reply) : "completed";
    tg_put_object(writer, key);
    tg_sim_put_id(writer, "id", kind->id_prefix, reply);
    tg_put_text(writer, "type", kind->type);
    tg_put_text(writer, "status", done ? status : "in_progress");
    tg_put_members(writer, tg_slice_of(kind->fixed_members));
    if (kind->part_type) {
        tg_put_array(writer, "content");
        if (done) put_part(writer, NULL, reply, kind, true);
        tg_put_array_end(writer);
    } else {
        tg_sim_put_id(writer, "call_id", "call_", reply);
        tg_put_slice(writer, "name", tg_buf_slice(&reply->request->tool_name));
        put_text_so_far(writer, "arguments", reply, kind, done);
    }
    tg_put_object_end(writer);
}

static void put_identity(tg_writer *writer, const tg_sim_reply *reply, const char *status) {
    tg_sim_put_id(writer, "id", "resp_", reply);
    tg_put_text(writer, "object", "response");
    tg_put_int(writer, "created_at", reply->created_s);
    tg_put_text(writer, "status", status);
    tg_sim_put_model(writer, reply);
    tg_put_count(writer, "max_output_tokens", reply->request->max_tokens);
    tg_put_members(writer, TG_LIT("\"parallel_tool_calls\":false,\"tool_choice\":\"auto\",\"tools\":[]"));
}

static void put_usage(tg_writer *writer, const tg_sim_reply *reply) {
    int64_t input_tokens = reply->request->prompt.tokens;
    tg_put_object(writer, "usage");
    tg_put_int(writer, "input_tokens", input_tokens);
    tg_put_object(writer, "input_tokens_details");
    tg_put_int(writer, "cached_tokens", reply->truth->cached_tokens);
    tg_put_int(writer, "cache_write_tokens", reply->truth->cache_write_tokens);
    tg_put_object_end(writer);
    tg_put_int(writer, "output_tokens", reply->tokens);
    tg_put_object(writer, "output_tokens_details");
    tg_put_int(writer, "reasoning_tokens", reply->reasoning_tokens);
    tg_put_object_end(writer);
    tg_put_int(writer, "total_tokens", input_tokens + reply->tokens);
    tg_put_object_end(writer);
}

static void put_reply(tg_writer *writer, const tg_sim_reply *reply) {
    put_identity(writer, reply, final_status(reply));
    tg_put_null(writer, "error");
    tg_put_raw(writer, "incomplete_details",
               is_cut_short(reply) ? TG_LIT("{\"reason\":\"max_output_tokens\"}") : TG_LIT("null"));
    tg_put_array(writer, "output");
    if (reply->reasoning_tokens) put_item(writer, NULL, reply, &reasoning, true);
    if (tg_sim_reply_has_answer(reply)) put_item(writer, NULL, reply, kind_at(reply, reply->tokens - 1), true);
    tg_put_array_end(writer);
    put_usage(writer, reply);
    tg_sim_put_timing(writer, reply);
}

static tg_writer begin_event(tg_buf *out, tg_sim_reply *reply, const char *name) {
    tg_writer writer = tg_sim_begin_event(out, name);
    tg_put_int(&writer, "sequence_number", reply->events++);
    return writer;
}

static void put_output_index(tg_writer *writer, const tg_sim_reply *reply, const item_kind *kind) {
    tg_put_int(writer, "output_index", kind != &reasoning && reply->reasoning_tokens);
}

static tg_writer begin_event_in_item(tg_buf *out, tg_sim_reply *reply, const item_kind *kind, const char *name) {
    tg_writer writer = begin_event(out, reply, name);
    tg_sim_put_id(&writer, "item_id", kind->id_prefix, reply);
    put_output_index(&writer, reply, kind);
    if (kind->part_type) tg_put_int(&writer, "content_index", 0);
    return writer;
}

static void add_item_event(tg_buf *out, tg_sim_reply *reply, const item_kind *kind, bool done) {
    tg_writer writer = begin_event(out, reply, done ? "response.output_item.done" : "response.output_item.added");
    put_output_index(&writer, reply, kind);
    put_item(&writer, "item", reply, kind, done);
    tg_sim_end_event(&writer);
}

static void add_part_event(tg_buf *out, tg_sim_reply *reply, const item_kind *kind, bool done) {
    if (!kind->part_type) return;
    tg_writer writer =
        begin_event_in_item(out, reply, kind, done ? "response.content_part.done" : "response.content_part.added");
    put_part(&writer, "part", reply, kind, done);
    tg_sim_end_event(&writer);
}

static void end_item(tg_buf *out, tg_sim_reply *reply, const item_kind *kind) {
    tg_writer writer = begin_event_in_item(out, reply, kind, kind->done_event);
    if (!kind->part_type) tg_put_slice(&writer, "name", tg_buf_slice(&reply->request->tool_name));
    kind->put_text(&writer, kind->part_type ? "text" : "arguments", reply);
    tg_put_members(&writer, tg_slice_of(kind->event_members));
    tg_sim_end_event(&writer);
    add_part_event(out, reply, kind, true);
    add_item_event(out, reply, kind, true);
}

/* An event that holds a response with no output: one that has just begun or, with a problem, has failed. */
static void add_status_event(tg_buf *out, tg_sim_reply *reply, const char *name, const tg_sim_problem *problem) {
    tg_writer writer = begin_event(out, reply, name);
    tg_put_object(&writer, "response");
    put_identity(&writer, reply, problem ? "failed" : "in_progress");
    if (problem) {
        tg_put_object(&writer, "error");
        tg_put_text(&writer, "code", problem->code);
        tg_put_text(&writer, "message", problem->message);
        tg_put_object_end(&writer);
    } else {
        tg_put_null(&writer, "error");
    }
    tg_put_members(&writer, TG_LIT("\"incomplete_details\":null,\"output\":[],\"usage\":null"));
    tg_put_object_end(&writer);
    tg_sim_end_event(&writer);
}

static void add_opening(tg_buf *out, tg_sim_reply *reply) {
    add_status_event(out, reply, "response.created", NULL);
    add_status_event(out, reply, "response.in_progress", NULL);
}

static void add_token(tg_buf *out, tg_sim_reply *reply, int64_t index) {
    const item_kind *kind = kind_at(reply, index);
    if (index == 0 || index == reply->reasoning_tokens) {
        if (index) end_item(out, reply, &reasoning);
        add_item_event(out, reply, kind, false);
        add_part_event(out, reply, kind, false);
    }
    tg_writer writer = begin_event_in_item(out, reply, kind, kind->delta_event);
    tg_sim_put_token(&writer, "delta", reply, index);
    tg_put_members(&writer, tg_slice_of(kind->event_members));
    tg_sim_end_event(&writer);
}

static void add_ending(tg_buf *out, tg_sim_reply *reply) {
    end_item(out, reply, kind_at(reply, reply->tokens - 1));
    tg_writer writer = begin_event(out, reply, is_cut_short(reply) ? "response.incomplete" : "response.completed");
    tg_put_object(&writer, "response");
    put_reply(&writer, reply);
    tg_put_object_end(&writer);
    tg_sim_end_event(&writer);
}

static void add_error(tg_buf *out, tg_sim_reply *reply, const tg_sim_problem *problem) {
    tg_writer writer = begin_event(out, reply, "error");
    tg_put_text(&writer, "code", problem->code);
    tg_put_text(&writer, "message", problem->message);
    tg_put_text(&writer, "param", problem->param);
    tg_sim_end_event(&writer);
    add_status_event(out, reply, "response.failed", problem);
}

const tg_sim_api tg_sim_responses = {
    .read = read_request,
    .put_reply = put_reply,
    .put_error = tg_sim_openai_put_error,
    .overloaded_status = 503,
    .add_opening = add_opening,
    .add_token = add_token,
    .add_ending = add_ending,
    .add_error = add_error,
};
