/* What the steps of tg_split_init share. Only split*.c includes it. */
#pragma once

#include "diagnose/split.h"

static inline double unknown_ms(const tg_split_call *each) { return each->before.of[TG_CAUSE_UNKNOWN]; }
static inline double usual_ms(const tg_split_call *each) { return tg_parts_sum(&each->usual, 0, TG_CAUSE_COUNT); }
static inline double explained_ms(const tg_split_call *each) {
    return usual_ms(each) - each->usual.of[TG_CAUSE_UNKNOWN];
}

static inline void move(tg_parts *parts, tg_cause_id from, tg_cause_id to, double ms) {
    ms = fmin(fmax(ms, 0), parts->of[from]);
    parts->of[from] -= ms;
    parts->of[to] += ms;
}

static inline void explain(tg_split_call *each, tg_cause_id cause, double ms) {
    move(&each->before, TG_CAUSE_UNKNOWN, cause, ms);
}

/* Without a stream, a call may as well have been cut off in the middle of its output. */
static inline bool timed_out_waiting(const tg_sketch *call) {
    return call->outcome == TG_TIMEOUT && !tg_sketch_was_served(call) && call->is_streamed;
}

/* `value` gives NaN for a call that does not count. */
static inline tg_series gather(const tg_split *split,
                               double (*value)(const tg_split *split, const tg_split_call *each)) {
    tg_series series = {0};
    TG_EACH_CALL (each, split)
        if (tg_sketch_was_served(each->call)) tg_series_add(&series, value(split, each), each->call->weight);
    return series;
}

/* The tokens of a prompt that were not in the cache, as far as that is known. */
double tg_split_computed_tokens(const tg_split *split, const tg_sketch *call);
static inline double unexplained_ms(const tg_split_call *each) { return unknown_ms(each) - explained_ms(each); }

/* Adds to each call's usual wait what follows from the lengths of its prompt and its output. */
void tg_split_by_lengths(tg_split *split);
/* These two take as queueing the waits that ran into the timeout: while others were served as late, and while those
 * served at once kept every slot. They are steps of the next. */
void tg_split_timeouts_in_queue(tg_split *split);
void tg_split_timeouts_at_full_server(tg_split *split);
/* Completes the usual wait, and takes what is beyond it as cold starts, queueing and stalls. */
void tg_split_unusual_waits(tg_split *split);
