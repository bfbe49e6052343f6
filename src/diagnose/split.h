/* Splits each call's time among the causes, by what the record shows, what the server reports, and how the calls differ
 * from one another. docs/diagnose.md gives the method. */
#pragma once

#include "diagnose/sample.h"
#include "diagnose/series.h"
#include "diagnose/server_view.h"

typedef enum {
    /* Time that a healthy call does not spend. */
    TG_CAUSE_QUEUEING,
    TG_CAUSE_DECODE_CONTENTION,
    TG_CAUSE_BUFFERING,
    TG_CAUSE_STALLS,
    TG_CAUSE_COLD_START,
    TG_CAUSE_CACHE_MISS,
    TG_CAUSE_RATE_LIMIT,
    TG_CAUSE_CONNECTION_SETUP,
    TG_CAUSE_ERRORS,
    TG_CAUSE_CLIENT,
    TG_ANOMALY_COUNT,
    /* The work itself. */
    TG_CAUSE_PREFILL = TG_ANOMALY_COUNT,
    TG_CAUSE_DECODE,
    TG_CAUSE_REASONING,
    TG_CAUSE_UNKNOWN,
    TG_CAUSE_COUNT
} tg_cause_id;

static inline tg_cause_id tg_cause_of_loss(tg_loss loss) {
    return loss == TG_LOSS_SILENCE ? TG_CAUSE_STALLS : loss == TG_LOSS_REFUSAL ? TG_CAUSE_RATE_LIMIT : TG_CAUSE_ERRORS;
}

typedef struct {
    double of[TG_CAUSE_COUNT];
} tg_parts;

/* Each model and upstream has its own usual wait and pace. Any beyond this many share the last number. */
enum { TG_MOST_TARGETS = 16 };

typedef struct {
    const tg_sketch *call;
    size_t target;
    tg_parts before, after; /* the first output; in milliseconds, which add up to the call's own */
    tg_parts usual;         /* what a call like it spends before its first output, in a steady server with no queue */
    bool was_shut_out;      /* it timed out before any output, while others were served after a long wait */
} tg_split_call;

/* What is not known is NaN. */
typedef struct {
    tg_split_call *calls;
    size_t count;
    tg_server_facts server;

    size_t slots;
    double shut_out, shut_out_early;     /* measured calls that timed out in a queue; early is before any had output */
    bool own_wait_is_unseen;             /* so all of such a wait counts as queueing */
    double behind_streams, most_streams; /* measured calls that timed out behind so many streams; 0 if none did */
    tg_contrast wait_by_load, gap_by_load, wait_by_prompt, wait_by_output;
    double gap_alone_ms;
    bool gap_was_seen_alone;
    double fresh_prompt_ms, repeated_prompt_ms; /* the probes' waits */
    bool repeating_does_not_help;
    double usual_hit_tokens; /* what a call that hits the cache finds there */
    bool queue_is_reported, load_is_reported, prefill_is_reported;
} tg_split;

/* Borrows the sample, which must be finished. */
void tg_split_init(tg_split *split, const tg_call_sample *sample, tg_server_facts server);
void tg_split_deinit(tg_split *split);

/* The tokens of a call's prompt that other calls found in the cache, or that were meant to be there, and were not. */
double tg_split_missed_tokens(const tg_split *split, const tg_sketch *call);

static inline double tg_parts_sum(const tg_parts *parts, tg_cause_id from, tg_cause_id to) {
    double sum = 0;
    for (tg_cause_id cause = from; cause < to; cause++) sum += parts->of[cause];
    return sum;
}

#define TG_EACH_CALL(each, split)                                                                                      \
    for (tg_split_call * (each) = (split)->calls; (each) < (split)->calls + (split)->count; (each)++)
