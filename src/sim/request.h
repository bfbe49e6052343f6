/* What a request asks of the simulator, in terms that are the same for every API. */
#pragma once

#include "sim/json_answer.h"
#include "sim/members.h"
#include "sim/prompt.h"

/* Why a request is refused or fails. Each API words it in its own shape. */
typedef struct {
    int status;
    const char *code;  /* may be NULL */
    const char *param; /* the member at fault; may be NULL */
    char message[256];
} tg_sim_problem;

/* Fills in a 400 and is false. */
__attribute__((format(printf, 3, 4))) bool tg_sim_reject(tg_sim_problem *problem, const char *param, const char *format,
                                                         ...);

/* The body's members that any of the APIs reads, as members.h gives them. */
typedef struct {
    tg_slice model, stream, stream_options, n, cache_salt, cache_control;
    tg_slice messages, system, instructions, prompt, input, content, query, documents;
    tg_slice max_tokens, max_completion_tokens, max_output_tokens;
    tg_slice tools, tool_choice, response_format, text, output_config;
    tg_slice dimensions, encoding_format, top_n;
} tg_sim_fields;

typedef enum { TG_ANSWER_TEXT, TG_ANSWER_JSON, TG_ANSWER_TOOL_CALL } tg_answer_kind;

enum { TG_RANKING_BYTES_PER_TOKEN = 3 };

/* Borrows from the body. */
typedef struct {
    tg_sim_fields fields;
    tg_buf model;
    tg_sim_prompt prompt;
    bool caches_only_marked, never_reasons;
    int64_t max_tokens; /* TG_UNKNOWN when the request sets no limit; 0 where nothing is generated */
    bool stream, streams_usage;
    tg_answer_kind answer;
    tg_json_answer json; /* unless the answer is text */
    bool is_ranking;     /* then `json` has no room for words, and the reply is only as long as it */
    tg_buf tool_name;
    int64_t dimensions; /* of embeddings */
    int64_t top_n;      /* of a reranking */
} tg_sim_request;

/* Reads what all APIs share. The URL's `deployment` outranks the body's model, which outranks `default_model`.
 * Call tg_sim_request_deinit whatever the result. */
bool tg_sim_request_init(tg_sim_request *request, tg_slice body, tg_slice deployment, const char *default_model,
                         tg_sim_problem *problem);
void tg_sim_request_deinit(tg_sim_request *request);

/* The rest is for the APIs' own readers. An absent value leaves *count as it is. */
bool tg_sim_read_count(tg_slice value, const char *name, int64_t least, int64_t *count, tg_sim_problem *problem);
/* Adds the messages to the prompt. */
bool tg_sim_read_messages(tg_sim_request *request, tg_slice messages, tg_sim_problem *problem);
/* Decides between text, JSON and a tool call, once the prompt is read. `format` is an object with a type. */
bool tg_sim_choose_answer(tg_sim_request *request, tg_slice format, tg_sim_problem *problem);
/* For an API whose reply is whole, comes when a first token would, and owes nothing to the prefix cache. */
void tg_sim_generate_nothing(tg_sim_request *request);
