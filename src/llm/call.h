/* The client that turns a request into a record. A call lives on its client's loop. */
#pragma once

#include "base/random.h"
#include "llm/endpoint.h"
#include "net/pool.h"
#include "run/trace_context.h"

typedef struct {
    tg_loop *loop;
    tg_pool *pool;
    tg_endpoint *endpoint;
    tg_sampler sampler;       /* says in each traceparent whether the call has a span */
    tg_body body;             /* scratch */
    tg_record *spare_records; /* a list, which new calls use up first */
} tg_client;

void tg_client_init(tg_client *client, tg_loop *loop, tg_endpoint *endpoint);
/* No call may be under way. */
void tg_client_deinit(tg_client *client);

typedef struct tg_call tg_call;

/* Fires exactly once, from the loop. The call is gone and the record is the callee's. `free_at_ns` is when its
 * connection was done with, which can be a little after the reply's end. */
typedef void tg_call_done_cb(void *user, tg_record *record, int64_t free_at_ns);

/* Does the work that need not count in the call's time, such as writing the body. Sends nothing. */
tg_call *tg_call_new(tg_client *client, const tg_request *request, tg_call_done_cb *on_done, void *user);
/* For the caller's own fields: id, labels, lag. */
tg_record *tg_call_record(tg_call *call);
/* What the prompt is likely to count as. */
int64_t tg_call_expected_input_tokens(const tg_call *call);
/* Only for a call that was never begun. */
void tg_call_discard(tg_call *call);

/* Starts the call's clock at an instant that may be past. From here on it ends only through on_done. */
void tg_call_begin(tg_call *call, int64_t start_at_ns, int64_t timeout_ns);
void tg_call_send(tg_call *call);
void tg_call_cancel(tg_call *call);
