#include "llm/compose.h"

/* A chat template's tokens around each message, about. */
enum { TEMPLATE_TOKENS = 5 };

static int64_t estimate_input(const tg_dialect *dialect, const tg_request *request) {
    if (dialect->takes_sessions) return TG_UNKNOWN;
    if (request->input_tokens > 0) return request->input_tokens;
    int64_t tokens = 0;
    bool has_roles = dialect->takes_images;
    for (size_t i = 0; i < request->message_count; i++)
        tokens += tg_estimate_tokens(request->messages[i].text) + (has_roles ? TEMPLATE_TOKENS : 0);
    return tokens ? tokens : TG_UNKNOWN;
}

static int64_t token_limit(const tg_dialect *dialect, const tg_body *body, int64_t limit) {
    for (const char *const *key = dialect->token_limit_keys; *key; key++) {
        if (tg_body_wants(body, *key)) continue;
        limit = tg_count_in(tg_body_override(body, *key));
        if (limit >= 0) break;
    }
    return limit;
}

static void write_body(const tg_endpoint *endpoint, tg_request request, tg_body *body, tg_buf *out, tg_asked *asked) {
    const tg_dialect *dialect = endpoint->dialect;
    tg_body_begin(body, out, dialect->takes_sessions ? TG_LIT("") : request.own_body, endpoint->extra_body);
    if (!tg_body_wants(body, "stream")) request.stream = TG_KEY_IS(tg_body_override(body, "stream"), "true");
    asked->stream = request.stream = dialect->generates && request.stream;
    asked->max_tokens = request.max_tokens =
        dialect->generates ? token_limit(dialect, body, request.max_tokens) : TG_UNKNOWN;
    asked->own_model = tg_unquoted(tg_body_override(body, "model"));
    tg_target target = endpoint->target;
    target.model = asked->model;
    dialect->write_request(body, &request, &target);
    tg_body_end(body);
}

static void fill_template(const tg_endpoint *endpoint, tg_request request, tg_buf *out, tg_asked *asked) {
    const tg_template *template = &endpoint->custom->template;
    asked->stream = request.stream = tg_custom_streams(endpoint->custom, request.stream);
    asked->max_tokens = template->uses[TG_SLOT_MAX_TOKENS] ? request.max_tokens : TG_UNKNOWN;
    if (!template->uses[TG_SLOT_PROMPT] && !template->uses[TG_SLOT_MESSAGES]) asked->input_tokens = TG_UNKNOWN;
    tg_template_fill(template, &request, &endpoint->target, out);
}

tg_asked tg_compose(const tg_endpoint *endpoint, const tg_request *request, tg_body *scratch, tg_buf *out) {
    size_t text_bytes = request->own_body.len;
    for (size_t i = 0; i < request->message_count; i++) text_bytes += request->messages[i].text.len;
    tg_buf_reserve(out, text_bytes + 256);
    tg_asked asked = {.model = request->model ? request->model : endpoint->target.model,
                      .input_tokens = estimate_input(endpoint->dialect, request),
                      .keep_answer = request->keep_answer,
                      .check = endpoint->check.wants_json ? &endpoint->check : NULL};
    if (endpoint->custom)
        fill_template(endpoint, *request, out, &asked);
    else
        write_body(endpoint, *request, scratch, out, &asked);
    return asked;
}
