#include "gateway/errors.h"

#include "base/alloc.h"
#include "base/secret.h"

static const struct {
    int status;
    const char *openai, *anthropic;
} error_types[] = {
    {401, "authentication_error", "authentication_error"},
    {403, "permission_error", "permission_error"},
    {404, "invalid_request_error", "not_found_error"},
    {413, "invalid_request_error", "request_too_large"},
    {429, "rate_limit_error", "rate_limit_error"},
    {503, "server_error", "overloaded_error"},
    {504, "timeout_error", "timeout_error"},
};

static const char *type_of(int status, bool anthropic) {
    for (size_t i = 0; i < TG_COUNT(error_types); i++)
        if (error_types[i].status == status) return anthropic ? error_types[i].anthropic : error_types[i].openai;
    if (status < 500) return "invalid_request_error";
    return anthropic ? "api_error" : "server_error";
}

static void put_details(tg_writer *json, const tg_problem *problem) {
    char message[600];
    tg_safe_copy(tg_slice_of(problem->message), message, sizeof message);
    tg_put_text(json, "message", message);
    tg_put_text(json, "code", problem->code);
    tg_put_null(json, "param");
}

static void put_error(tg_writer *json, const tg_dialect *dialect, const tg_problem *problem) {
    tg_put_object(json, "error");
    tg_put_text(json, "type", type_of(problem->status, dialect == &tg_messages_dialect));
    put_details(json, problem);
    tg_put_object_end(json);
}

void tg_add_error_body(const tg_dialect *dialect, const tg_problem *problem, tg_buf *out) {
    tg_writer json = {.out = out};
    tg_put_object(&json, NULL);
    if (dialect == &tg_messages_dialect) tg_put_text(&json, "type", "error");
    put_error(&json, dialect, problem);
    tg_put_object_end(&json);
}

static void begin_error_event(const tg_dialect *dialect, tg_buf *out) {
    if (dialect == &tg_messages_dialect || dialect == &tg_responses_dialect) tg_buf_add_str(out, "event: error\n");
    tg_buf_add_str(out, "data: ");
}

/* The API's own error event has its details at the top, but the SDK raises only on an "error" member. */
static void add_responses_error(const tg_problem *problem, int64_t sequence, tg_buf *out) {
    tg_writer json = {.out = out};
    tg_put_object(&json, NULL);
    tg_put_text(&json, "type", "error");
    tg_put_int(&json, "sequence_number", sequence);
    put_details(&json, problem);
    put_error(&json, &tg_responses_dialect, problem);
    tg_put_object_end(&json);
}

void tg_add_error_event(const tg_dialect *dialect, const tg_problem *problem, int64_t sequence, tg_buf *out) {
    begin_error_event(dialect, out);
    if (dialect == &tg_responses_dialect)
        add_responses_error(problem, sequence, out);
    else
        tg_add_error_body(dialect, problem, out);
    tg_buf_add_str(out, "\n\n");
}

static bool hides_a_key(tg_slice text) {
    if (!text.len || !memchr(text.ptr, '\\', text.len) || !tg_json_valid(text)) return false;
    tg_buf plain = {0}, cleared = {0};
    tg_json_unescape(text, &plain);
    tg_secret_add_redacted(&cleared, tg_buf_slice(&plain));
    bool differs = !tg_slice_eq(tg_buf_slice(&plain), tg_buf_slice(&cleared));
    tg_buf_deinit(&plain);
    tg_buf_deinit(&cleared);
    return differs;
}

bool tg_add_without_keys(tg_slice text, tg_buf *out) {
    size_t start = out->len;
    tg_secret_add_redacted(out, text);
    tg_slice added = tg_slice_after(tg_buf_slice(out), start);
    bool was_broken = added.len != text.len && tg_json_valid(text) && !tg_json_valid(added);
    if (!was_broken && !hides_a_key(added)) return true;
    out->len = start;
    return false;
}

bool tg_add_upstream_error_event(const tg_dialect *dialect, tg_sse_event event, tg_buf *out) {
    enum { LONGEST_BYTES = 16 * 1024 };
    if (event.data.len > LONGEST_BYTES || !tg_json_valid(event.data) || memchr(event.data.ptr, '\n', event.data.len))
        return false;
    tg_slice error = tg_json_find(event.data, TG_LIT("error"));
    if (tg_is_blank(error) || error.ptr[0] != '{' || !tg_is_blank(tg_json_find(event.data, TG_LIT("choices"))))
        return false;
    size_t start = out->len;
    begin_error_event(dialect, out);
    if (!tg_add_without_keys(event.data, out)) {
        out->len = start;
        return false;
    }
    tg_buf_add_str(out, "\n\n");
    return true;
}

/* Servers have no common code for it. */
static bool tells_of_overflow(tg_slice text) {
    static const char *const phrases[] = {"context_length_exceeded",
                                          "context length",
                                          "context size",
                                          "context window",
                                          "context limit",
                                          "prompt is too long",
                                          "input is too long",
                                          "maximum model length",
                                          "exceed_context_size",
                                          "maximum number of tokens allowed"};
    for (size_t i = 0; i < TG_COUNT(phrases); i++)
        if (tg_slice_has_nocase(text, tg_slice_of(phrases[i]))) return true;
    return false;
}

/* Statuses below 500 that say nothing of the request itself. */
static bool is_upstreams_own(int64_t status) {
    return status < 400 || (status >= 401 && status <= 405) || status == 407 || status == 408 || status == 429;
}

tg_attempt_state tg_judge_failure(const tg_record *record, tg_slice body) {
    if (record->client_fault || record->status == 413) return TG_ATTEMPT_UNFIT;
    tg_slice code = tg_json_find(tg_json_find(body, TG_LIT("error")), TG_LIT("code"));
    bool overflows = tells_of_overflow(tg_buf_slice(&record->error_message)) || tells_of_overflow(code);
    if (overflows && record->status != 429) return TG_ATTEMPT_UNFIT;
    return record->status >= 500 || is_upstreams_own(record->status) ? TG_ATTEMPT_FAILED : TG_ATTEMPT_REFUSED;
}

bool tg_status_passes(int64_t status) {
    return status >= 400 && status <= 599 && (status < 401 || status > 403) && status != 407;
}

bool tg_error_may_quote_prompt(const tg_record *record) {
    return record->error == TG_FAULT_STREAM || record->status >= 400;
}

static bool is_code(tg_slice text) {
    enum { LONGEST_BYTES = 48 };
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] != '_' && (text.ptr[i] < 'a' || text.ptr[i] > 'z')) return false;
    return text.len && text.len <= LONGEST_BYTES;
}

void tg_add_withheld_message(tg_slice body, tg_buf *out) {
    tg_slice error = tg_json_find(body, TG_LIT("error")), code = tg_unquoted(tg_json_find(error, TG_LIT("code")));
    if (!is_code(code)) code = tg_unquoted(tg_json_find(error, TG_LIT("type")));
    if (is_code(code)) {
        tg_secret_add_redacted(out, code);
        tg_buf_add_char(out, ' ');
    }
    tg_buf_add_str(out, "(message not logged, as it may quote the prompt)");
}

const tg_problem tg_shutting_down = {503, "shutting_down", "the gateway shut down before the reply was complete"};

const char *tg_advice_on_retrying(const tg_problem *problem) {
    if (problem->status == 504) return "x-should-retry: false\r\n"; /* The time that the caller had is gone. */
    return problem->status == 503 || problem->status == 429 ? "retry-after: 1\r\n" : "";
}
