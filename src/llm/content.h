/* What a reply has said so far, in no API's own shape. A dialect fills it in; llm/reply.h adds the times. */
#pragma once

#include "format/json_scan.h"
#include "llm/tokens.h"
#include "run/record.h"

typedef enum {
    TG_OUTPUT_ANSWER,
    TG_OUTPUT_REASONING,
    TG_OUTPUT_REFUSAL,
    TG_OUTPUT_TOOL_CALL,
    TG_OUTPUT_KINDS
} tg_output_kind;

typedef struct {
    int64_t index; /* the API's own, or TG_UNKNOWN */
    tg_buf arguments;
} tg_tool_call;

typedef struct {
    tg_record *record; /* gets the finish reason, the server's error and what the server reports of itself */
    int64_t pieces[TG_OUTPUT_KINDS];
    int64_t total_pieces, chars;
    int64_t finishes; /* finish reasons, one for each choice */
    tg_estimate estimate;
    tg_buf *answer;     /* collects the answer text, unless NULL; then no tool call is kept either */
    tg_slice last_text; /* as it was added, so it lasts only while its event does */
    tg_output_kind last_kind;
    bool ended; /* the API's end marker came */
    bool failed;
    bool unread; /* as in tg_asked */

    /* An event that holds only text touches none of these. */
    tg_usage usage;    /* the last report wins */
    tg_usage timings;  /* llama.cpp's own counts */
    tg_usage reported; /* the Messages API's counts so far, whose input leaves out the cached tokens */
    tg_tool_call *tool_calls;
    size_t tool_call_count, tool_call_capacity;
    char model[96], request_id[96];
    tg_buf server_timings; /* a JSON object */
} tg_content;

void tg_content_init(tg_content *content, tg_record *record);
void tg_content_deinit(tg_content *content);

/* `escaped` is a result of tg_json_string. Empty text is not output. */
void tg_content_add(tg_content *content, tg_output_kind kind, tg_slice escaped);
/* The same for text that has no JSON escapes. */
void tg_content_add_plain(tg_content *content, tg_output_kind kind, tg_slice text);
/* Does nothing for an empty name. */
void tg_content_open_tool_call(tg_content *content, int64_t index, tg_slice escaped_name);
/* `value` is JSON: a string with the next fragment, or an object with all of the arguments. */
void tg_content_add_arguments(tg_content *content, int64_t index, tg_slice value);
/* Output that has no text, such as an embedding. */
void tg_content_mark(tg_content *content, tg_output_kind kind);
/* The first failure stays. */
void tg_content_fail(tg_content *content, tg_slice message);

/* Each of these reads one JSON value, and passes over null. */
void tg_content_read_text(tg_content *content, tg_output_kind kind, tg_json *json);
void tg_content_read_finish_reason(tg_content *content, tg_json *json);
void tg_content_read_model(tg_content *content, tg_json *json);
/* OpenAI's usage object, in its Chat Completions or its Responses spelling. */
void tg_content_read_usage(tg_content *content, tg_json *json);
/* The usage of an API without output tokens, where the total is the input. */
void tg_content_read_input_usage(tg_content *content, tg_json *json);
/* A reply's `model`, `usage`, `timings`, `metrics` or `error`. Any other member is skipped. */
void tg_content_read_member(tg_content *content, tg_slice key, tg_json *json);
/* The count that a JSON value holds, or TG_UNKNOWN. */
int64_t tg_count_in(tg_slice value);
/* Whether a JSON value is missing, null, false, 0, or an empty string, array or object. */
bool tg_is_blank(tg_slice value);

/* Appends the message in an error body of any known shape, or else the body itself: one line, without keys. */
void tg_add_error_message(tg_slice body, tg_buf *out);

#define TG_KEY_IS(key, literal) tg_slice_eq(key, TG_LIT(literal))
