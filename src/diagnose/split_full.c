/* Slots that stay taken for longer than the timeout. A call then gets one at once or never, so no wait of a served call
 * shows the queue. What tells it from stalls is that no later call gets past those that hang. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "diagnose/split_steps.h"

/* Calls sent within this part of a timeout may reach the server in any order. */
static const double together_share = 0.1;
/* A call's own wait is only known roughly. */
static const double own_wait_margin = 1.5;
enum { FEWEST_BEHIND = 3 };

typedef struct {
    const tg_split *split;
    double streams;    /* the most that run side by side */
    double own_ms;     /* the wait of a call that finds a slot */
    double longest_ms; /* of any call */
    bool *met_full;    /* for each call */
} server;

static double streams_at_once(const tg_split *split, const tg_split_call *each) {
    (void)split;
    return round((double)each->call->company) + 1;
}

/* Among calls that found fewer than `others` under way. */
static double median_wait_ms(const tg_split *split, double others) {
    tg_series waits = {0};
    TG_EACH_CALL (each, split) {
        const tg_sketch *call = each->call;
        if (tg_sketch_was_served(call) && call->ahead < others && call->probe <= TG_PROBE_ALONE)
            tg_series_add(&waits, call->wait_ms - each->before.of[TG_CAUSE_COLD_START], call->weight);
    }
    return tg_series_take_median(&waits);
}

static server server_of(const tg_split *split) {
    tg_series streams = gather(split, streams_at_once);
    server found = {
        .split = split, .streams = tg_series_quantile(&streams, 0.9), .met_full = tg_alloc(split->count, sizeof(bool))};
    tg_series_deinit(&streams);
    TG_EACH_CALL (each, split)
        found.longest_ms = fmax(found.longest_ms, (double)each->call->wait_ms + each->call->span_ms);
    found.own_ms = median_wait_ms(split, found.streams);
    /* Of calls that are sent together, the first need not be the ones that get the slots. */
    if (isnan(found.own_ms)) found.own_ms = median_wait_ms(split, INFINITY);
    return found;
}

static bool hung(const server *seen, const tg_sketch *call) {
    return timed_out_waiting(call) && call->wait_ms > 2 * seen->own_ms;
}

static double together_until_ms(const tg_sketch *call) { return call->sent_at_ms + together_share * call->wait_ms; }

static bool was_passed(const tg_split *split, const tg_split_call *each) {
    double end_at_ms = tg_sketch_first_at_ms(each->call);
    for (const tg_split_call *later = each + 1;
         later < split->calls + split->count && later->call->sent_at_ms < end_at_ms; later++)
        if (tg_sketch_was_served(later->call) && later->call->sent_at_ms > together_until_ms(each->call) &&
            tg_sketch_first_at_ms(later->call) < end_at_ms)
            return true;
    return false;
}

/* At the last moment at which a slot would have helped. A call that met a full server may hold a slot unseen. */
static bool meets_full_server(const server *seen, const tg_split_call *each) {
    const tg_split *split = seen->split;
    double at_ms = tg_sketch_first_at_ms(each->call) - own_wait_margin * seen->own_ms, holders = 0;
    const tg_split_call *other = each;
    while (other > split->calls && other[-1].call->sent_at_ms > at_ms - seen->longest_ms) other--;
    for (; other < split->calls + split->count && other->call->sent_at_ms <= together_until_ms(each->call); other++)
        holders += (tg_sketch_was_served(other->call) || seen->met_full[other - split->calls]) &&
                   tg_sketch_first_at_ms(other->call) + other->call->span_ms > at_ms;
    return holders >= seen->streams;
}

/* Only calls whose neighbours are all in the sample can show it. */
static bool most_hung_behind_others(server *seen) {
    bool is_thinned = false;
    TG_EACH_CALL (each, seen->split) is_thinned |= each->call->weight > 1;
    size_t all = 0, behind = 0;
    TG_EACH_CALL (each, seen->split) {
        if (!hung(seen, each->call) || (is_thinned && each->call->lot)) continue;
        bool met_full = !was_passed(seen->split, each) && meets_full_server(seen, each);
        seen->met_full[each - seen->split->calls] = met_full;
        all++;
        behind += met_full && each->call->ahead >= seen->streams;
    }
    return behind >= FEWEST_BEHIND && behind * 3 >= all * 2;
}

void tg_split_timeouts_at_full_server(tg_split *split) {
    server seen = server_of(split);
    if (most_hung_behind_others(&seen)) {
        split->most_streams = seen.streams;
        TG_EACH_CALL (each, split) {
            const tg_sketch *call = each->call;
            /* In a thinned sample, the streams that held a call up are mostly missing. */
            bool may_be_behind = call->ahead >= seen.streams || call->weight > 1;
            if (!seen.met_full[each - split->calls] &&
                !(may_be_behind && hung(&seen, call) && !was_passed(split, each)))
                continue;
            if (call->is_measured) split->behind_streams += call->weight;
            explain(each, TG_CAUSE_QUEUEING, unknown_ms(each) - usual_ms(each));
        }
    }
    free(seen.met_full);
}
