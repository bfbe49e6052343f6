/* A queue that is longer than the timeout. It cuts every wait off at the same length, so none grows with the load. */
#include <math.h>

#include "diagnose/split_steps.h"

/* The part of a timeout that those who were served meanwhile must have spent waiting, beyond their own need. */
static const double least_queued_share = 1.0 / 3;
enum { FEWEST_SHUT_OUT = 3 };

static bool timed_out_among_others(const tg_sketch *call) { return timed_out_waiting(call) && call->ahead >= 1; }

static double lone_wait_ms(const tg_split *split, const tg_split_call *each) {
    const tg_sketch *call = each->call;
    bool is_joined = each + 1 < split->calls + split->count && each[1].call->sent_at_ms < tg_sketch_first_at_ms(call);
    return call->ahead == 0 && !is_joined && call->probe <= TG_PROBE_ALONE
               ? call->wait_ms - each->before.of[TG_CAUSE_COLD_START]
               : NAN;
}

static double own_wait_ms(const tg_split_call *each, double lone_ms) {
    return fmax(fmax(lone_ms, each->call->server_prefill_ms), explained_ms(each));
}

/* Whether others got their first output during its wait, and most of them after a long wait with many ahead. */
static bool was_shut_out(const tg_split *split, const tg_split_call *each, double lone_ms) {
    const tg_sketch *call = each->call;
    const tg_split_call *other = each;
    while (other > split->calls && other[-1].call->sent_at_ms > call->sent_at_ms - call->wait_ms) other--;
    size_t served = 0, queued = 0;
    for (; other < split->calls + split->count && other->call->sent_at_ms < tg_sketch_first_at_ms(call); other++) {
        double at_ms = tg_sketch_first_at_ms(other->call);
        if (!tg_sketch_was_served(other->call) || other->target != each->target || !(at_ms > call->sent_at_ms) ||
            at_ms > tg_sketch_first_at_ms(call))
            continue;
        served++;
        double waited_ms = other->call->wait_ms - other->before.of[TG_CAUSE_COLD_START] - own_wait_ms(other, lone_ms);
        queued += waited_ms > least_queued_share * call->wait_ms && other->call->ahead >= 1 &&
                  call->ahead > 2 * fmaxf(other->call->company, 0);
    }
    return queued * 2 > served;
}

/* Gives the load that most of those who were shut out had ahead of them; NaN if they are too few to show a queue. */
static double find_shut_out(tg_split *split, double lone_ms) {
    tg_series loads = {0};
    double served = 0;
    TG_EACH_CALL (each, split) {
        const tg_sketch *call = each->call;
        each->was_shut_out = timed_out_among_others(call) && was_shut_out(split, each, lone_ms);
        if (each->was_shut_out) tg_series_add(&loads, call->ahead, call->weight);
        served += tg_sketch_was_served(call) ? call->weight : 0;
    }
    /* With no call alone to compare, a few that time out may be the tail of a server that is always slow. */
    bool shows = loads.count >= FEWEST_SHUT_OUT && (!isnan(lone_ms) || loads.weight > served);
    double load = tg_series_quantile(&loads, 0.1);
    tg_series_deinit(&loads);
    return shows ? load : NAN;
}

void tg_split_timeouts_in_queue(tg_split *split) {
    tg_series lone = gather(split, lone_wait_ms);
    double lone_ms = tg_series_take_median(&lone), load = find_shut_out(split, lone_ms), up_at_ms = INFINITY;
    if (isnan(load)) return;
    split->own_wait_is_unseen = isnan(lone_ms);
    TG_EACH_CALL (each, split)
        if (tg_sketch_was_served(each->call)) up_at_ms = fmin(up_at_ms, tg_sketch_first_at_ms(each->call));
    TG_EACH_CALL (each, split) {
        const tg_sketch *call = each->call;
        bool met_the_queue = call->ahead * 2 >= load;
        /* Whatever kept the server from starting, with so many ahead these would have been shut out too. */
        bool is_early = timed_out_among_others(call) && met_the_queue && tg_sketch_first_at_ms(call) < up_at_ms;
        if (call->is_measured && each->was_shut_out) split->shut_out += call->weight;
        if (call->is_measured && is_early) split->shut_out_early += call->weight;
        if (!each->was_shut_out && !is_early && !(tg_sketch_was_served(call) && met_the_queue)) continue;
        double room_ms = own_wait_ms(each, lone_ms) - explained_ms(each);
        each->usual.of[TG_CAUSE_UNKNOWN] = fmin(each->usual.of[TG_CAUSE_UNKNOWN], room_ms);
        explain(each, TG_CAUSE_QUEUEING, unknown_ms(each) - usual_ms(each));
    }
}
