/* One call that asks a model for a ranking, through a route. It may outlast its job, and frees itself. */
#pragma once

#include "gateway/extension.h"
#include "recommend/opinion.h"
#include "recommend/recommender.h"

typedef struct tg_inference tg_inference;

/* How far a call has got. What it points to lasts until the call's next step. */
typedef struct {
    tg_opinion opinion;
    tg_slice text;        /* what that was read from */
    tg_slice problem;     /* empty unless the call failed */
    bool timed_out;       /* by the route's own limits, or by the job's deadline */
    bool hit_token_limit; /* in a reply that is meant to end by itself */
    unsigned to_concede;  /* unless 0, it is worth asking again without these */
    tg_usage usage;
} tg_inference_result;

/* Once, perhaps from inside tg_inference_send. The call is gone after it. */
typedef void tg_inference_cb(void *user, const tg_inference_result *result);

typedef struct {
    const tg_recommend_settings *settings;
    tg_rung *rung;
    unsigned conceded;
    bool has_reasons;
    size_t shown;
    tg_call_plan plan;
    bool deadline_is_usual; /* as in tg_job_call */
    tg_inference_cb *on_done;
    void *user;
} tg_inference_order;

/* Takes over the body's memory. */
tg_inference *tg_inference_new(const tg_inference_order *order, tg_buf *body);
void tg_inference_send(tg_inference *call, tg_job *job);

void tg_inference_so_far(tg_inference *call, tg_inference_result *result);
/* The job's time is up, and no callback follows. The call ends a moment later, as a timeout that its route learns
 * from; a patient probe goes on. */
void tg_inference_leave(tg_inference *call);
/* The job's caller has left. No callback follows. */
void tg_inference_cancel(tg_inference *call);
