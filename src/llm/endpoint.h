/* Where calls go and what each of them carries: URL, API, model, key and the user's additions. Threads share one. */
#pragma once

#include "base/texts.h"
#include "llm/check.h"
#include "llm/custom.h"
#include "net/origin.h"

#define TG_API_NAMES "chat, completions, responses, messages, embeddings, rerank, recommend or custom"

/* All borrowed, for as long as the endpoint lives. */
typedef struct {
    const char *url;
    const char *api;          /* NULL to go by the URL */
    const char *model;        /* NULL to ask the server */
    const char *api_key_env;  /* NULL for the default, where it is safe to send */
    bool withholds_usual_key; /* there is no default */
    tg_texts headers;         /* each "Name: value" */
    const char *extra_body;   /* a JSON object, or NULL */
    int64_t documents;        /* in a rerank request; 0 or TG_UNKNOWN for the default */
    const char *expect;       /* "json", or NULL */
    const char *schema;       /* a path, or NULL */
    tg_custom_settings custom;
    tg_origin_settings origin;
} tg_endpoint_settings;

typedef enum {
    TG_KEY_NONE,
    TG_KEY_SENT,
    TG_KEY_WITHHELD, /* the default variable is set, but this host may not have it unasked */
    TG_KEY_IN_HEADER,
} tg_key_state;

typedef enum { TG_PROVIDER_OTHER, TG_PROVIDER_OPENAI, TG_PROVIDER_AZURE, TG_PROVIDER_ANTHROPIC } tg_provider;

typedef struct {
    const tg_dialect *dialect;
    tg_custom *custom; /* NULL unless the user describes the API; then it holds the dialect */
    tg_provider provider;
    tg_origin origin;
    tg_target target;
    tg_buf base; /* the path that the API's routes follow, such as /v1 */
    tg_slice query;
    tg_buf path, models_path; /* each with the query */
    tg_buf shown_url;         /* without keys */
    tg_buf headers;
    bool sends_traceparent; /* unless the user set one */
    tg_slice extra_body;
    tg_check check;
    tg_key_state key_state;
    const char *key_variable, *key_header;
    char *found_model; /* owns target.model when the server named it */
    struct {
        size_t method;
        bool works;
    } counting; /* how far llm/counting.h has got in finding a way */
} tg_endpoint;

/* Checks the settings and sends nothing. Call tg_endpoint_deinit whatever the result. */
bool tg_endpoint_init(tg_endpoint *endpoint, const tg_endpoint_settings *settings, tg_error *err);
void tg_endpoint_deinit(tg_endpoint *endpoint);

/* Whether the settings name a recommender, by their API or by their URL. */
bool tg_endpoint_is_recommender(const tg_endpoint_settings *settings);

/* Whether --milestone declares this name. */
bool tg_endpoint_has_milestone(const tg_endpoint *endpoint, tg_slice name);

/* Whether a request's `exact_output` is sent. A server may still pass over it. */
static inline bool tg_endpoint_holds_output(const tg_endpoint *endpoint) {
    return endpoint->dialect->holds_output && !endpoint->target.is_strict;
}

/* Copies of a --header and an --extra-body value without their keys, which they register. Release with free. */
char *tg_conceal_header(const char *header);
char *tg_conceal_body(const char *body);
