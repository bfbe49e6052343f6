/* An API's own shapes: one file each, behind one table. A dialect does no I/O and reads no clock. */
#pragma once

#include "llm/body.h"
#include "llm/content.h"
#include "llm/request.h"

/* What a dialect needs to know of the server and of the user's settings. */
typedef struct {
    const char *model; /* empty for a custom endpoint that names none */
    bool is_openai;    /* OpenAI or Azure itself, whose newer models refuse `max_tokens` */
    bool is_strict;    /* a hosted service that refuses members it does not know */
    int64_t documents; /* in each rerank request */
} tg_target;

typedef void tg_value_reader(tg_content *content, tg_json *json);

typedef struct {
    const char *name;
    const char *path;        /* after the /v1 base */
    bool generates;          /* it writes text and can stream; if not, `stream` and `max_tokens` are ignored */
    bool takes_images;       /* if not, they are left out */
    bool holds_output;       /* self-hosted servers take `exact_output` through it */
    bool events_stand_alone; /* what one adds does not depend on those before it */
    bool takes_sessions;     /* a recommender's: it has no model, no prompt and no tokens to estimate */
    /* The members that limit the output, so that a record has the limit that was really sent. Ends with NULL. */
    const char *const *token_limit_keys;
    void (*write_request)(tg_body *body, const tg_request *request, const tg_target *target);
    /* Each reads one JSON value: an event of a stream, or a whole reply. */
    tg_value_reader *read_event, *read_whole;
    /* For an endpoint that the user describes. It stands in for the path, the keys and the three functions. */
    const struct tg_custom *custom;
} tg_dialect;

extern const tg_dialect tg_chat_dialect, tg_completions_dialect, tg_responses_dialect, tg_messages_dialect,
    tg_embeddings_dialect, tg_rerank_dialect;
/* Ends with NULL. */
extern const tg_dialect *const tg_dialects[];

/* Each gives NULL if there is none. */
const tg_dialect *tg_dialect_named(const char *name);
const tg_dialect *tg_dialect_of_path(tg_slice path);

/* What several dialects share. */

const char *tg_role_name(tg_role role);
/* The messages as one text, with an empty line between them. Either as it is, or as the inside of a JSON string. */
void tg_add_prompt(const tg_request *request, tg_buf *out);
void tg_add_escaped_prompt(const tg_request *request, tg_buf *out);
void tg_put_prompt(tg_body *body, const char *key, const tg_request *request);
void tg_put_exact_output(tg_body *body, const tg_request *request, const tg_target *target);
void tg_put_cache_mark(tg_writer *json);
void tg_put_chat_messages(tg_writer *json, const char *key, const tg_request *request, const tg_target *target);
/* `stream`, and the option that makes an OpenAI-shaped stream report its usage. */
void tg_put_stream_with_usage(tg_body *body, const tg_request *request);
/* An object with `choices`, in each of which the member `output_key` goes to read_output. */
void tg_read_choices(tg_content *content, tg_json *json, tg_slice output_key, tg_value_reader *read_output);
/* Calls read_item for each item of an array. */
void tg_read_each(tg_content *content, tg_json *json, tg_value_reader *read_item);
/* The same for a value that was set aside, and for one that is no array. An empty slice is passed over. */
void tg_read_each_in(tg_content *content, tg_slice array, tg_value_reader *read_item);
void tg_read_in(tg_content *content, tg_slice value, tg_value_reader *read);
/* Sets aside the values of an object's members, for shapes whose `type` may come last. values[i] gets the text of
 * keys[i], or stays empty. */
void tg_pick_members(tg_json *json, const tg_slice *keys, tg_slice *values, size_t count);
/* What stands between the quotes of a value that was set aside; empty if it is no string. */
static inline tg_slice tg_unquoted(tg_slice value) {
    return value.len >= 2 && value.ptr[0] == '"' ? (tg_slice){value.ptr + 1, value.len - 2} : TG_LIT("");
}
#define TG_KEY(literal)                                                                                                \
    { "" literal, sizeof(literal) - 1 }
