#include "sim/openai.h"

static const char *const finish_reasons[] = {
    [TG_FINISH_STOP] = "stop", [TG_FINISH_LENGTH] = "length", [TG_FINISH_TOOL_CALL] = "tool_calls"};

static const char *error_type(int status) {
    if (status == 429) return "rate_limit_error";
    return status >= 500 ? "server_error" : "invalid_request_error";
}

void tg_sim_openai_put_error(tg_writer *writer, const tg_sim_problem *problem) {
    tg_put_object(writer, "error");
    tg_put_text(writer, "message", problem->message);
    tg_put_text(writer, "type", error_type(problem->status));
    tg_put_text(writer, "param", problem->param);
    tg_put_text(writer, "code", problem->code);
    tg_put_object_end(writer);
}

void tg_sim_openai_add_error(tg_buf *out, tg_sim_reply *reply, const tg_sim_problem *problem) {
    (void)reply;
    tg_writer writer = tg_sim_begin_event(out, NULL);
    tg_sim_openai_put_error(&writer, problem);
    tg_sim_end_event(&writer);
}

void tg_sim_openai_end_without_output(tg_writer *writer, const tg_sim_reply *reply) {
    tg_sim_put_model(writer, reply);
    tg_put_object(writer, "usage");
    tg_put_int(writer, "prompt_tokens", reply->request->prompt.tokens);
    tg_put_int(writer, "total_tokens", reply->request->prompt.tokens);
    tg_put_object_end(writer);
    tg_sim_put_timing(writer, reply);
}

bool tg_sim_openai_read_stream_options(tg_sim_request *request, tg_sim_problem *problem) {
    tg_slice options = request->fields.stream_options;
    request->streams_usage = tg_json_true_at(options, "include_usage");
    return request->stream || !options.len ||
           tg_sim_reject(problem, "stream_options", "stream_options is allowed only when stream is true");
}

static void begin_choices(tg_writer *writer, const tg_sim_openai_names *names, const tg_sim_reply *reply) {
    tg_sim_put_id(writer, "id", names->id_prefix, reply);
    tg_put_text(writer, "object", names->object);
    tg_put_int(writer, "created", reply->created_s);
    tg_sim_put_model(writer, reply);
    tg_put_members(writer, TG_LIT("\"system_fingerprint\":\"tailgate-simulated\""));
    tg_put_array(writer, "choices");
}

void tg_sim_openai_begin_choice(tg_writer *writer, const tg_sim_openai_names *names, const tg_sim_reply *reply) {
    begin_choices(writer, names, reply);
    tg_put_object(writer, NULL);
    tg_put_int(writer, "index", 0);
}

static void end_choice(tg_writer *writer, const char *finish_reason) {
    tg_put_null(writer, "logprobs");
    tg_put_text(writer, "finish_reason", finish_reason);
    tg_put_object_end(writer);
    tg_put_array_end(writer);
}

static void end_last_choice(tg_writer *writer, const tg_sim_reply *reply) {
    end_choice(writer, finish_reasons[tg_sim_reply_finish(reply)]);
    tg_sim_put_timing(writer, reply);
}

static void put_usage(tg_writer *writer, const tg_sim_reply *reply) {
    int64_t prompt_tokens = reply->request->prompt.tokens;
    tg_put_object(writer, "usage");
    tg_put_int(writer, "prompt_tokens", prompt_tokens);
    tg_put_int(writer, "completion_tokens", reply->tokens);
    tg_put_int(writer, "total_tokens", prompt_tokens + reply->tokens);
    tg_put_object(writer, "prompt_tokens_details");
    tg_put_int(writer, "cached_tokens", reply->truth->cached_tokens);
    tg_put_object_end(writer);
    tg_put_object(writer, "completion_tokens_details");
    tg_put_int(writer, "reasoning_tokens", reply->reasoning_tokens);
    tg_put_object_end(writer);
    tg_put_object_end(writer);
}

void tg_sim_openai_end_whole(tg_writer *writer, const tg_sim_reply *reply) {
    end_last_choice(writer, reply);
    put_usage(writer, reply);
}

static void end_event(tg_writer *writer, const tg_sim_reply *reply) {
    if (reply->request->streams_usage) tg_put_null(writer, "usage");
    tg_sim_end_event(writer);
}

void tg_sim_openai_end_chunk(tg_writer *writer, const tg_sim_reply *reply) {
    end_choice(writer, NULL);
    end_event(writer, reply);
}

void tg_sim_openai_end_stream(tg_writer *writer, const tg_sim_openai_names *names, const tg_sim_reply *reply) {
    end_last_choice(writer, reply);
    end_event(writer, reply);
    if (reply->request->streams_usage) {
        tg_writer usage = tg_sim_begin_event(writer->out, NULL);
        begin_choices(&usage, names, reply);
        tg_put_array_end(&usage);
        put_usage(&usage, reply);
        tg_sim_end_event(&usage);
    }
    tg_buf_add(writer->out, TG_LIT("data: [DONE]\n\n"));
}
