/* What an upstream's failure means for a request, and errors in each API's own shape. Does no I/O. */
#pragma once

#include "gateway/policy.h"
#include "net/http_parser.h"

#define TG_JSON_CONTENT "content-type: application/json\r\n"

/* An error of the gateway's own. */
typedef struct {
    int status;
    const char *code;
    const char *message;
} tg_problem;

extern const tg_problem tg_shutting_down;

static inline tg_fault tg_fault_of_problem(const tg_problem *problem) {
    return problem->status == 429 ? TG_FAULT_RATE_LIMITED : TG_FAULT_HTTP;
}
/* Whole header lines, or none. */
const char *tg_advice_on_retrying(const tg_problem *problem);

/* Each appends, without keys. A NULL dialect gets OpenAI's shape. */
void tg_add_error_body(const tg_dialect *dialect, const tg_problem *problem, tg_buf *out);
/* A whole event that the API's official SDK raises on. `sequence` is how many events came before it. */
void tg_add_error_event(const tg_dialect *dialect, const tg_problem *problem, int64_t sequence, tg_buf *out);
/* Appends an upstream's error event if that SDK raises on it too and it can be cleared of keys. */
bool tg_add_upstream_error_event(const tg_dialect *dialect, tg_sse_event event, tg_buf *out);
/* Appends an upstream's error without keys. False, and nothing is appended, if one hides behind JSON escapes. */
bool tg_add_without_keys(tg_slice text, tg_buf *out);

/* FAILED, UNFIT or REFUSED, for a call that ended in an error. `body` is that of a status other than 2xx. */
tg_attempt_state tg_judge_failure(const tg_record *record, tg_slice body);
/* Whether an upstream's status would mean the same to the caller. A 401 would not: it is about our key, not theirs. */
bool tg_status_passes(int64_t status);
/* Whether the record's error message is the upstream's own words about the request, and so is not for the log. */
bool tg_error_may_quote_prompt(const tg_record *record);
/* Appends what the log has in its place: the code or type in the upstream's error body, if that has one. */
void tg_add_withheld_message(tg_slice body, tg_buf *out);
