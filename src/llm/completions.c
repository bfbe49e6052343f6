/* OpenAI Completions: one text in, one text out. */
#include "llm/dialect.h"

static void write_request(tg_body *body, const tg_request *request, const tg_target *target) {
    tg_body_put_text(body, "model", target->model);
    tg_put_prompt(body, "prompt", request);
    tg_body_put_count(body, "max_tokens", request->max_tokens);
    if (request->max_tokens < 0) tg_body_put_raw(body, "max_tokens", "null"); /* Left out, it would be 16. */
    tg_put_stream_with_usage(body, request);
    /* Only self-hosted servers have this outside chat. */
    if (request->json_output && !target->is_strict)
        tg_body_put_raw(body, "response_format", "{\"type\":\"json_object\"}");
    tg_put_exact_output(body, request, target);
}

static void read_text(tg_content *content, tg_json *json) { tg_content_read_text(content, TG_OUTPUT_ANSWER, json); }

static void read_completion(tg_content *content, tg_json *json) {
    tg_read_choices(content, json, TG_LIT("text"), read_text);
}

const tg_dialect tg_completions_dialect = {
    .name = "completions",
    .path = "/completions",
    .generates = true,
    .holds_output = true,
    .events_stand_alone = true,
    .token_limit_keys = (const char *const[]){"max_tokens", NULL},
    .write_request = write_request,
    .read_event = read_completion,
    .read_whole = read_completion,
};
