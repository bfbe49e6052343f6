/* The little of a record that a diagnosis needs. Times are milliseconds, and what is not known is NaN. */
#pragma once

#include <math.h>

#include "run/record.h"

/* The label on a probe's record, and its values. */
#define TG_LABEL_PROBE "probe"
typedef enum {
    TG_PROBE_NONE,
    TG_PROBE_ALONE,    /* a request like the user's, with no other under way */
    TG_PROBE_SHORT,    /* a short prompt and a short reply */
    TG_PROBE_LONG,     /* a fresh prompt of the user's length, and a short reply */
    TG_PROBE_REPEATED, /* the same, but it begins as one did before */
    TG_PROBE_COUNT
} tg_probe;
extern const char *const tg_probe_names[TG_PROBE_COUNT];

/* A busy machine can spread what was released at once over this much a token. */
#define TG_HURRIED_PACE_MS 3.0F

/* How the output arrived. */
typedef enum {
    TG_FLOW_NONE, /* it did not */
    TG_FLOW_STEADY,
    TG_FLOW_CLUMPED,
    TG_FLOW_INSTANT, /* as a stream, but all at once */
    TG_FLOW_WHOLE,   /* not as a stream */
} tg_flow;

/* How one of a gateway's attempts came to nothing. */
typedef enum { TG_LOSS_SILENCE, TG_LOSS_REFUSAL, TG_LOSS_FAILURE, TG_LOSS_COUNT } tg_loss;

typedef struct {
    double sent_at_ms; /* Unix time at which the server can have had it */
    uint32_t target;   /* stands for its model and upstream */
    tg_outcome outcome;
    tg_fault error;
    int32_t status;
    tg_flow flow;
    tg_probe probe;
    bool is_measured, is_streamed, client_fault;
    bool has_answer;      /* or ran out of tokens before it */
    bool prefix_is_fresh; /* by the user's choice */
    bool misses_rule;

    /* These follow one another, and add up to e2e. The wait ends with the first output, or else with the call. */
    float client_ms, lost_ms[TG_LOSS_COUNT], connect_ms, wait_ms, span_ms;
    tg_loss worst_loss; /* of the earlier attempt that cost the most */
    char lost_on[40];   /* and its upstream */
    float cap_ms, blur_ms;
    /* Inside the span. */
    float reasoning_ms, stall_ms, reasoning_stall_ms;
    float steps, chars, gaps, stalls;
    float longest_gap_ms; /* that is no stall */
    float held_steps;     /* those of the first clump, which were taken before the span began */
    float pause_ms;       /* between two clumps */

    float input_tokens, cached_tokens, prefix_tokens, output_tokens;
    float unseen_tokens; /* reasoning that was billed and not streamed */
    float server_queue_ms, server_load_ms, server_prefill_ms;

    /* From diagnose/timeline.h. */
    float ahead;   /* requests under way when it was sent */
    float company; /* other streams during its span, on average */
    float idle_ms; /* how long none had been under way; infinite for the first */
    float slot_wait_ms;
    bool jumped_queue;

    /* From diagnose/sample.h. */
    uint32_t lot;
    float weight; /* how many records it stands for */
} tg_sketch;

tg_sketch tg_sketch_of(const tg_record *record);

static inline double tg_sketch_e2e_ms(const tg_sketch *call) {
    double ms = (double)call->client_ms + call->connect_ms + call->wait_ms + call->span_ms;
    for (tg_loss loss = 0; loss < TG_LOSS_COUNT; loss++) ms += call->lost_ms[loss];
    return ms;
}
static inline bool tg_sketch_was_served(const tg_sketch *call) { return call->flow != TG_FLOW_NONE; }
/* The Unix time at which its wait ended. */
static inline double tg_sketch_first_at_ms(const tg_sketch *call) { return call->sent_at_ms + call->wait_ms; }

/* The time from token to token, without stalls; NaN where it cannot be seen. */
static inline double tg_sketch_pace_ms(const tg_sketch *call) {
    bool tells = (call->flow == TG_FLOW_STEADY || call->flow == TG_FLOW_CLUMPED) && call->steps > call->held_steps;
    return tells ? ((double)call->span_ms - call->stall_ms) / (call->steps - call->held_steps) : NAN;
}
/* Whether its wait holds the making of its output too. */
static inline bool tg_sketch_is_opaque(const tg_sketch *call) {
    return call->flow == TG_FLOW_INSTANT || !call->is_streamed;
}
