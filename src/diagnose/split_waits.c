/* The rest of the usual wait, and the calls that stand out from it. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "diagnose/split_steps.h"
#include "diagnose/timeline.h"

/* A wait stands out when it is above the usual one by all three. */
static const double outlier_ms = 100, outlier_ratio = 2, outlier_spreads = 4;
static const double least_wait_growth = 1.5, shortest_idle_ms = 1000;
enum { FEWEST_LATER_CALLS = 5 };

typedef struct {
    double least_input, most_input, input, least_output, output;
} lengths;

static double measured_input(const tg_split *split, const tg_split_call *each) {
    return each->call->is_measured ? tg_split_computed_tokens(split, each->call) : NAN;
}
static double measured_output(const tg_split *split, const tg_split_call *each) {
    (void)split;
    return each->call->is_measured ? each->call->output_tokens : NAN;
}

static lengths measured_lengths(const tg_split *split) {
    tg_series inputs = gather(split, measured_input), outputs = gather(split, measured_output);
    lengths found = {.least_input = tg_series_quantile(&inputs, 0.02),
                     .most_input = tg_series_quantile(&inputs, 1),
                     .least_output = tg_series_quantile(&outputs, 0.02)};
    found.input = tg_series_take_median(&inputs);
    found.output = tg_series_take_median(&outputs);
    return found;
}

/* A warm-up call or a probe speaks for the measured ones only if it asked as much of the server. */
static bool is_comparable(const tg_split *split, const tg_sketch *call, const lengths *measured) {
    if (!tg_sketch_was_served(call) || call->is_measured) return tg_sketch_was_served(call);
    double input = tg_split_computed_tokens(split, call);
    if (input * 1.5 < measured->least_input || input > 1.5 * measured->most_input) return false;
    return !(tg_sketch_is_opaque(call) && call->output_tokens * 1.2 < measured->least_output);
}

/* From the calls with no more than so many ahead. Those that hide their output have a usual wait of their own. */
static void set_base(tg_split *split, const tg_split *from, const lengths *measured, double most_ahead,
                     double quantile) {
    tg_series waits[TG_MOST_TARGETS][2] = {0};
    TG_EACH_CALL (each, from)
        if (is_comparable(split, each->call, measured) && !(each->call->ahead > most_ahead))
            tg_series_add(&waits[each->target][tg_sketch_is_opaque(each->call)], unexplained_ms(each),
                          each->call->weight);
    double base_ms[TG_MOST_TARGETS][2];
    for (size_t i = 0; i < (size_t)2 * TG_MOST_TARGETS; i++) {
        base_ms[i / 2][i % 2] = tg_series_quantile(&waits[i / 2][i % 2], quantile);
        tg_series_deinit(&waits[i / 2][i % 2]);
    }
    TG_EACH_CALL (each, split) {
        double ms = base_ms[each->target][tg_sketch_is_opaque(each->call)];
        if (!tg_sketch_was_served(each->call) && isnan(ms)) ms = base_ms[each->target][1];
        if (!isnan(ms)) each->usual.of[TG_CAUSE_UNKNOWN] = fmax(ms, 0);
    }
}

static double against_usual(const tg_split *split, const tg_split_call *each) {
    (void)split;
    return usual_ms(each) > 0 ? unknown_ms(each) / usual_ms(each) : NAN;
}

static double ratio_that_stands_out(const tg_split *split) {
    tg_series ratios = gather(split, against_usual);
    double ratio = fmax(outlier_ratio, exp(outlier_spreads * tg_series_log_spread(&ratios)));
    tg_series_deinit(&ratios);
    return ratio;
}

/* The time above the usual, if that stands out, or 0. A call longer than those we learnt from gets more room. */
static double excess_ms(const tg_split *split, const tg_split_call *each, const lengths *measured, double ratio) {
    double known_input = split->wait_by_prompt.was_tested ? split->wait_by_prompt.high_reason : measured->input;
    double room = fmax(1, tg_split_computed_tokens(split, each->call) / fmax(known_input, 1));
    if (tg_sketch_is_opaque(each->call) && !split->wait_by_output.rises)
        room *= fmax(1, each->call->output_tokens / measured->output);
    double usual = usual_ms(each), ms = unknown_ms(each) - usual;
    if (each->call->outcome == TG_ERROR) return 0; /* Its lengths are not known. */
    return usual > 0 && ms > outlier_ms && unknown_ms(each) > ratio * room * usual ? ms : 0;
}

/* Without the calls that were sent before the server's first output, which may be most and may all be cold. */
static tg_split after_first_output(const tg_split *split) {
    double first_at_ms = INFINITY;
    TG_EACH_CALL (each, split)
        if (tg_sketch_was_served(each->call)) first_at_ms = fmin(first_at_ms, tg_sketch_first_at_ms(each->call));
    tg_split later = *split;
    for (; later.count > FEWEST_LATER_CALLS && later.calls->call->sent_at_ms < first_at_ms; later.count--)
        later.calls++;
    return later;
}

/* How long the server must have been idle to be slow every time. Infinite if that holds only for the first call. */
static double idleness_that_chills(const tg_split *split, const lengths *measured, double ratio) {
    double idle_ms = shortest_idle_ms;
    TG_EACH_CALL (each, split)
        if (each->call->outcome == TG_OK && !isinf(each->call->idle_ms) && excess_ms(split, each, measured, ratio) <= 0)
            idle_ms = fmax(idle_ms, each->call->idle_ms);
    return idle_ms;
}

/* The slow calls in a row from each long idleness on. Gives how many such rows there are. */
static double mark_wakings(const tg_split *split, const lengths *measured, double ratio, bool *is_waking) {
    double chilling_ms = idleness_that_chills(split, measured, ratio), wakings = 0;
    bool goes_on = false;
    TG_EACH_CALL (each, split) {
        if (each->call->outcome == TG_ERROR) continue;
        bool opens = each->call->idle_ms > chilling_ms || (each == split->calls && isnan(each->call->ahead));
        goes_on = (goes_on || opens) && excess_ms(split, each, measured, ratio) > 0;
        is_waking[each - split->calls] = goes_on;
        wakings += goes_on && opens;
    }
    return wakings;
}

static void take_cold_starts(tg_split *split, const lengths *measured) {
    bool *is_waking = tg_alloc(split->count, sizeof(bool));
    tg_split later = after_first_output(split);
    set_base(split, &later, measured, INFINITY, 0.5);
    double ratio = ratio_that_stands_out(&later), wakings = mark_wakings(split, measured, ratio, is_waking);
    double longest_ms = 0, others = 0, as_slow = 0;
    TG_EACH_CALL (each, split)
        if (is_waking[each - split->calls]) longest_ms = fmax(longest_ms, unknown_ms(each) - usual_ms(each));
    TG_EACH_CALL (each, split) {
        if (is_waking[each - split->calls]) continue;
        others += each->call->weight;
        if (excess_ms(split, each, measured, ratio) * 2 > longest_ms) as_slow += each->call->weight;
    }
    /* Where any call may stall, the first one may too. */
    bool is_cold = wakings > 0 && pow(as_slow / others, wakings) < 0.01;
    double ready_at_ms = 0;
    TG_EACH_CALL (each, split) {
        double sent_at_ms = each->call->sent_at_ms;
        if (is_cold && is_waking[each - split->calls])
            explain(each, TG_CAUSE_COLD_START, unknown_ms(each) - usual_ms(each));
        /* A call that queues behind a model that is still loading waits for the loading. */
        move(&each->before, TG_CAUSE_QUEUEING, TG_CAUSE_COLD_START, ready_at_ms - sent_at_ms);
        if (each->call->slot_wait_ms <= 0)
            ready_at_ms = fmax(ready_at_ms, sent_at_ms + each->before.of[TG_CAUSE_COLD_START]);
    }
    free(is_waking);
}

/* Gives the load up to which a call counts as not having waited; infinite if waits do not grow with it. */
static double find_wait_by_load(tg_split *split, const lengths *measured) {
    static const double light_shares[] = {0, 0.02, 0.15}, heavy_shares[] = {0.5, 0.9, 0.99};
    tg_pairs pairs = {0};
    TG_EACH_CALL (each, split)
        if (is_comparable(split, each->call, measured) && each->before.of[TG_CAUSE_COLD_START] <= 0)
            tg_pairs_add(&pairs, each->call->ahead, against_usual(split, each), each->call->weight);
    tg_contrast *found = &split->wait_by_load;
    double light = INFINITY;
    for (size_t i = 0; i < TG_COUNT(light_shares) * TG_COUNT(heavy_shares) && !found->rises; i++) {
        light = tg_series_quantile(&pairs.reasons, light_shares[i / TG_COUNT(heavy_shares)]);
        *found = tg_pairs_contrast(&pairs, light,
                                   tg_series_quantile(&pairs.reasons, heavy_shares[i % TG_COUNT(heavy_shares)]));
        found->rises &= found->high_effect >= least_wait_growth * found->low_effect;
    }
    tg_pairs_deinit(&pairs);
    return found->rises ? light : INFINITY;
}

/* Slots that are not given out in order. Only calls that are all there can be counted side by side. */
static size_t ceiling_by_usual_waits(const tg_split *split) {
    bool is_thinned = false;
    TG_EACH_CALL (each, split) is_thinned |= each->call->weight > 1;
    tg_service *services = tg_alloc(TG_MOST_SERVICES, sizeof *services);
    size_t count = 0;
    TG_EACH_CALL (each, split) {
        const tg_sketch *call = each->call;
        if (count == TG_MOST_SERVICES || !tg_sketch_was_served(call) || isnan(call->sent_at_ms) ||
            (is_thinned && call->lot))
            continue;
        services[count++] =
            (tg_service){call, fmin(usual_ms(each) + each->before.of[TG_CAUSE_COLD_START], call->wait_ms)};
    }
    size_t ceiling = tg_timeline_find_ceiling(services, count);
    free(services);
    return ceiling;
}

static double share_out_of_turn(const tg_split *split) {
    double jumped = 0;
    TG_EACH_CALL (each, split) jumped += each->call->jumped_queue;
    return jumped / (double)split->count;
}

/* In such a queue some calls get in at once at any load, so the usual wait is among the shortest. */
static bool find_ceiling(tg_split *split, const lengths *measured) {
    static const double quantiles[] = {0.05, 0.15, 0.3};
    if (split->slots && share_out_of_turn(split) < 0.02) return false;
    for (size_t i = 0; i < TG_COUNT(quantiles); i++) {
        set_base(split, split, measured, INFINITY, quantiles[i]);
        size_t ceiling = ceiling_by_usual_waits(split);
        if (!ceiling || (split->slots && ceiling >= split->slots)) continue;
        split->slots = ceiling;
        return true;
    }
    return false;
}

/* A queue that is not in order shows as a ceiling on the calls being served, or as waits that grow with the load. */
static void take_growth_with_load(tg_split *split, const lengths *measured) {
    double light = find_wait_by_load(split, measured);
    if (find_ceiling(split, measured))
        light = (double)split->slots - 1;
    else
        set_base(split, split, measured, light, 0.5);
    TG_EACH_CALL (each, split) {
        if (!(each->call->ahead > light)) continue;
        double ms = unknown_ms(each) - usual_ms(each);
        /* Where the output's making is inside the wait, a queue and slower decoding look alike. */
        if (!split->slots && !each->call->is_streamed && each->call->output_tokens > 1)
            each->usual.of[TG_CAUSE_UNKNOWN] += fmax(ms, 0);
        else if (!split->slots && each->call->flow == TG_FLOW_INSTANT && split->wait_by_output.rises)
            each->usual.of[TG_CAUSE_BUFFERING] += fmax(ms, 0);
        else
            explain(each, TG_CAUSE_QUEUEING, ms);
    }
}

/* For each call that got in before its turn, another waited longer than its place in the queue says. */
static void take_stalls(tg_split *split, const lengths *measured) {
    double ratio = ratio_that_stands_out(split), jumped = 0, overdue = 0;
    TG_EACH_CALL (each, split) {
        jumped += each->call->jumped_queue;
        overdue += excess_ms(split, each, measured, ratio) > 0;
    }
    TG_EACH_CALL (each, split) {
        bool was_passed = jumped * 3 > overdue && each->call->ahead + 1 >= (float)split->slots / 2;
        explain(each, was_passed ? TG_CAUSE_QUEUEING : TG_CAUSE_STALLS, excess_ms(split, each, measured, ratio));
    }
}

void tg_split_unusual_waits(tg_split *split) {
    lengths measured = measured_lengths(split);
    take_cold_starts(split, &measured);
    take_growth_with_load(split, &measured);
    tg_split_timeouts_in_queue(split);
    tg_split_timeouts_at_full_server(split);
    take_stalls(split, &measured);
}
