#include "sim/request.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/numbers.h"
#include "sim/ranking.h"

/* The name is repeated in every event of a stream. */
enum { LONGEST_MODEL_NAME = 256 };

bool tg_sim_reject(tg_sim_problem *problem, const char *param, const char *format, ...) {
    *problem = (tg_sim_problem){.status = 400, .param = param};
    va_list args;
    va_start(args, format);
    vsnprintf(problem->message, sizeof problem->message, format, args);
    va_end(args);
    return false;
}

static bool read_fields(tg_sim_fields *fields, tg_slice body, tg_sim_problem *problem) {
    const tg_wanted wanted[] = {
        {"model", &fields->model},
        {"stream", &fields->stream},
        {"stream_options", &fields->stream_options},
        {"n", &fields->n},
        {"cache_salt", &fields->cache_salt},
        {"cache_control", &fields->cache_control},
        {"messages", &fields->messages},
        {"system", &fields->system},
        {"instructions", &fields->instructions},
        {"prompt", &fields->prompt},
        {"input", &fields->input},
        {"content", &fields->content},
        {"query", &fields->query},
        {"documents", &fields->documents},
        {"max_tokens", &fields->max_tokens},
        {"max_completion_tokens", &fields->max_completion_tokens},
        {"max_output_tokens", &fields->max_output_tokens},
        {"tools", &fields->tools},
        {"tool_choice", &fields->tool_choice},
        {"response_format", &fields->response_format},
        {"text", &fields->text},
        {"output_config", &fields->output_config},
        {"dimensions", &fields->dimensions},
        {"encoding_format", &fields->encoding_format},
        {"top_n", &fields->top_n},
        {0},
    };
    tg_json json = tg_json_over(body);
    bool is_object = tg_members_pick(&json, wanted);
    if (json.too_deep) return tg_sim_reject(problem, NULL, "the body is nested deeper than the server's --max-nesting");
    if (!tg_json_done(&json))
        return tg_sim_reject(problem, NULL, "the body is not valid JSON at byte %td", json.at - body.ptr);
    return is_object || tg_sim_reject(problem, NULL, "the body must be a JSON object");
}

static bool read_model(tg_sim_request *request, tg_slice deployment, const char *default_model,
                       tg_sim_problem *problem) {
    tg_slice named = request->fields.model;
    if (named.len && !tg_value_is_string(named)) return tg_sim_reject(problem, "model", "model must be a string");
    tg_buf_add(&request->model, deployment);
    if (!request->model.len) tg_json_unescape(tg_value_text(named), &request->model);
    if (request->model.len > LONGEST_MODEL_NAME)
        return tg_sim_reject(problem, "model", "model must not be longer than %d bytes", LONGEST_MODEL_NAME);
    if (!request->model.len) tg_buf_add_str(&request->model, default_model);
    return true;
}

bool tg_sim_request_init(tg_sim_request *request, tg_slice body, tg_slice deployment, const char *default_model,
                         tg_sim_problem *problem) {
    *request = (tg_sim_request){.max_tokens = TG_UNKNOWN};
    const tg_sim_fields *fields = &request->fields;
    if (!read_fields(&request->fields, body, problem) || !read_model(request, deployment, default_model, problem))
        return false;
    request->stream = tg_slice_eq(fields->stream, TG_LIT("true"));
    if (fields->stream.len && !request->stream && !tg_slice_eq(fields->stream, TG_LIT("false")))
        return tg_sim_reject(problem, "stream", "stream must be true or false");
    int64_t choices = 1;
    if (!tg_sim_read_count(fields->n, "n", 1, &choices, problem)) return false;
    if (choices != 1) return tg_sim_reject(problem, "n", "n must be 1: the simulator gives one choice");
    tg_sim_prompt_salt(&request->prompt, tg_buf_slice(&request->model));
    tg_sim_prompt_salt(&request->prompt, fields->cache_salt);
    return true;
}

void tg_sim_request_deinit(tg_sim_request *request) {
    tg_buf_deinit(&request->model);
    tg_buf_deinit(&request->tool_name);
    tg_buf_deinit(&request->json.text);
    tg_sim_prompt_deinit(&request->prompt);
}

bool tg_sim_read_count(tg_slice value, const char *name, int64_t least, int64_t *count, tg_sim_problem *problem) {
    tg_json json = tg_json_over(value);
    if (!value.len || (tg_json_integer(&json, count) && *count >= least)) return true;
    return tg_sim_reject(problem, name, "%s must be a whole number of at least %" PRId64, name, least);
}

bool tg_sim_read_messages(tg_sim_request *request, tg_slice messages, tg_sim_problem *problem) {
    return tg_sim_prompt_add_messages(&request->prompt, messages) ||
           tg_sim_reject(problem, "messages", "messages must be an array of one or more objects");
}

/* Chat Completions keeps a tool's or a format's members one level further down than the other APIs. */
static tg_slice inner_member(tg_slice object, const char *wrapper, const char *name) {
    tg_slice inner = tg_json_at(object, wrapper);
    return tg_json_at(inner.len ? inner : object, name);
}

static tg_slice name_of_tool(tg_slice tool) { return tg_value_text(inner_member(tool, "function", "name")); }

static tg_slice schema_of_tool(tg_slice tool) {
    tg_slice parameters = inner_member(tool, "function", "parameters");
    return parameters.len ? parameters : tg_json_at(tool, "input_schema");
}

/* The tool of that name or, with no name, the first that has one. Empty if there is none. */
static tg_slice find_tool(tg_slice tools, tg_slice name) {
    tg_json json = tg_json_over(tools);
    for (bool is_array = tg_json_array(&json); is_array && tg_json_item(&json);) {
        tg_slice tool = tg_json_skip(&json), its_name = name_of_tool(tool);
        if (name.len ? tg_slice_eq(its_name, name) : its_name.len > 0) return tool;
    }
    return TG_LIT("");
}

static bool answer_in_json(tg_sim_request *request, tg_answer_kind kind, tg_slice schema, tg_sim_problem *problem) {
    request->answer = kind;
    return tg_json_answer_make(&request->json, schema) ||
           tg_sim_reject(problem, NULL, "the smallest value that the schema allows is endless or too large");
}

bool tg_sim_choose_answer(tg_sim_request *request, tg_slice format, tg_sim_problem *problem) {
    tg_slice tools = request->fields.tools, choice = request->fields.tool_choice;
    if (tools.len && !tg_value_is_array(tools)) return tg_sim_reject(problem, "tools", "tools must be an array");
    tg_slice mode = tg_value_is_string(choice) ? choice : tg_json_at(choice, "type");
    tg_slice name = name_of_tool(choice);
    /* After a tool's result comes text, so that an agent's loop ends. */
    bool calls = tg_value_says(mode, "required") || tg_value_says(mode, "any") ||
                 (!tg_value_says(mode, "none") && !request->prompt.ends_with_tool_result);
    tg_slice tool = name.len || calls ? find_tool(tools, name) : TG_LIT("");
    if (name.len && !tool.len) return tg_sim_reject(problem, "tool_choice", "tool_choice names none of the tools");
    tg_json_unescape(name_of_tool(tool), &request->tool_name);
    request->is_ranking = tg_sim_answer_ranking(request->fields.messages, &request->json.text);
    if (request->is_ranking) {
        request->answer = tool.len ? TG_ANSWER_TOOL_CALL : TG_ANSWER_JSON;
        return true;
    }
    if (tool.len) return answer_in_json(request, TG_ANSWER_TOOL_CALL, schema_of_tool(tool), problem);
    if (!tg_slice_starts(tg_value_text(tg_json_at(format, "type")), TG_LIT("json"))) return true;
    return answer_in_json(request, TG_ANSWER_JSON, inner_member(format, "json_schema", "schema"), problem);
}

void tg_sim_generate_nothing(tg_sim_request *request) {
    request->max_tokens = 0;
    request->stream = false;
    request->caches_only_marked = true;
    request->prompt.marked_tokens = 0;
}
