/* Asks an endpoint that speaks the embeddings API for the vectors of some texts, from a loop. */
#pragma once

#include "llm/call.h"
#include "recommend/vectors.h"

typedef struct tg_embedding tg_embedding;

typedef struct {
    tg_matrix vectors; /* a row for each text, as the server gave it; no rows if it failed */
    bool timed_out, is_too_large;
    bool may_retry;         /* the failure may pass */
    int status;             /* 0 without a reply */
    int64_t retry_after_ns; /* 0 unless the server names a wait */
    tg_error error;
} tg_embedding_result;

/* From the loop, once, and by the deadline. The embedding is gone, and the result lasts until this returns. */
typedef void tg_embedding_cb(void *user, const tg_embedding_result *result);

typedef struct {
    const tg_slice *texts; /* copied */
    size_t count;
    size_t dimensions; /* vectors of another size are a failure; 0 takes any */
    int64_t deadline_at_ns;
} tg_embedding_request;

/* The client's endpoint has the api "embeddings" and a resolved origin. */
tg_embedding *tg_embedding_start(tg_client *client, const tg_embedding_request *request, tg_embedding_cb *on_done,
                                 void *user);
/* No callback follows. */
void tg_embedding_cancel(tg_embedding *embedding);
