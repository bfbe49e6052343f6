#include "diagnose/blame.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

/* Without a rule, this much of the work itself is not remarkable. */
static const double usual_prefill_ms = 100, usual_reasoning_ms = 200, usual_decode_ms = 2000, usual_gap_ms = 40;
static const double tail_share = 0.1;

static double total(const tg_parts *parts) { return tg_parts_sum(parts, 0, TG_CAUSE_COUNT); }

static void add_scaled(tg_parts *sum, const tg_parts *parts, double factor) {
    for (tg_cause_id cause = 0; cause < TG_CAUSE_COUNT; cause++) sum->of[cause] += factor * parts->of[cause];
}

static tg_parts scaled(const tg_parts *parts, double factor) {
    tg_parts result = {0};
    if (isfinite(factor)) add_scaled(&result, parts, factor);
    return result;
}

static tg_parts only(tg_cause_id cause, double amount) {
    tg_parts parts = {0};
    parts.of[cause] = amount;
    return parts;
}

static tg_parts whole_call(const tg_split_call *each) {
    tg_parts parts = each->before;
    add_scaled(&parts, &each->after, 1);
    return parts;
}

/* A buffer does not delay the end: the output was being made while it was held. */
static tg_parts until_end(const tg_split *split, const tg_split_call *each) {
    tg_parts parts = whole_call(each);
    double timed_ms = each->call->flow == TG_FLOW_CLUMPED
                          ? INFINITY
                          : tg_contrast_slope(&split->wait_by_output) * each->call->output_tokens;
    double decode_ms = fmin(fmax(timed_ms, 0), parts.of[TG_CAUSE_BUFFERING]);
    parts.of[TG_CAUSE_DECODE] += decode_ms;
    parts.of[TG_CAUSE_UNKNOWN] += parts.of[TG_CAUSE_BUFFERING] - decode_ms;
    parts.of[TG_CAUSE_BUFFERING] = 0;
    return parts;
}

static tg_parts until_answer(const tg_split_call *each) {
    const tg_sketch *call = each->call;
    tg_parts parts = each->before;
    double thought_ms = each->after.of[TG_CAUSE_REASONING];
    parts.of[TG_CAUSE_REASONING] += thought_ms;
    double rest_ms = fmax(call->reasoning_ms - thought_ms, 0);
    double shared_ms = fmin(fmax(rest_ms - call->reasoning_stall_ms, 0), each->after.of[TG_CAUSE_DECODE_CONTENTION]);
    parts.of[TG_CAUSE_DECODE_CONTENTION] += shared_ms;
    parts.of[TG_CAUSE_STALLS] += rest_ms - shared_ms;
    return parts;
}

static tg_parts failure_of(const tg_split *split, const tg_split_call *each) {
    const tg_sketch *call = each->call;
    if (call->client_fault) return only(TG_CAUSE_CLIENT, 1);
    if (call->outcome == TG_ERROR)
        return only(call->error == TG_FAULT_RATE_LIMITED ? TG_CAUSE_RATE_LIMIT : TG_CAUSE_ERRORS, 1);
    /* A timeout goes to whatever used the time up, and first to what a healthy call does not spend. */
    tg_parts parts = until_end(split, each);
    if (tg_parts_sum(&parts, 0, TG_ANOMALY_COUNT) * 4 > total(&parts))
        for (tg_cause_id cause = TG_ANOMALY_COUNT; cause < TG_CAUSE_COUNT; cause++) parts.of[cause] = 0;
    parts.of[TG_CAUSE_ERRORS] += parts.of[TG_CAUSE_UNKNOWN];
    parts.of[TG_CAUSE_UNKNOWN] = 0;
    return total(&parts) > 0 ? scaled(&parts, 1 / total(&parts)) : only(TG_CAUSE_ERRORS, 1);
}

static bool has_failed(const tg_sketch *call) { return call->outcome == TG_ERROR || call->outcome == TG_TIMEOUT; }

/* One value of a rule's metric, in milliseconds and split by cause. */
typedef struct {
    tg_parts parts;
    double weight;
} trial;

typedef struct {
    trial *items;
    size_t count, capacity;
    tg_parts failures; /* by weight */
} trials;

static void add_trial(trials *all, tg_parts parts, double weight) {
    if (!(weight > 0)) return;
    all->items = tg_grow(all->items, &all->capacity, all->count + 1, sizeof *all->items);
    all->items[all->count++] = (trial){parts, weight};
}

/* Of a call's gaps only the mean, the longest and the stalls are kept. */
static void add_gaps(trials *all, const tg_split_call *each) {
    const tg_sketch *call = each->call;
    tg_parts steady = each->after;
    steady.of[TG_CAUSE_STALLS] = 0;
    steady.of[TG_CAUSE_DECODE] += steady.of[TG_CAUSE_REASONING];
    steady.of[TG_CAUSE_REASONING] = 0;
    if (call->stalls > 0)
        add_trial(all,
                  only(TG_CAUSE_STALLS, (call->stall_ms + total(&steady) / call->steps * call->stalls) / call->stalls),
                  call->weight * call->stalls);
    if (call->flow == TG_FLOW_CLUMPED) {
        tg_parts pause = scaled(&steady, 1 / call->steps);
        pause.of[TG_CAUSE_BUFFERING] = fmax(call->pause_ms - total(&pause), 0);
        add_trial(all, pause, call->weight * total(&steady) / call->pause_ms);
    } else if (call->gaps > 0) {
        add_trial(all, scaled(&steady, 1 / call->gaps), call->weight * (call->gaps - 1));
        add_trial(all, scaled(&steady, call->longest_gap_ms / total(&steady)), call->weight);
    }
}

static void add_call(trials *all, const tg_split *split, const tg_split_call *each, tg_metric_id metric) {
    const tg_sketch *call = each->call;
    bool has_pace = call->steps > 0 && call->span_ms > 0;
    switch (metric) {
    case TG_TTFT: add_trial(all, each->before, call->weight); break;
    case TG_TTFA: add_trial(all, until_answer(each), call->has_answer ? call->weight : 0); break;
    case TG_E2E: add_trial(all, until_end(split, each), call->weight); break;
    case TG_ITL: add_gaps(all, each); break;
    case TG_CPS: add_trial(all, scaled(&each->after, 1 / call->chars), has_pace ? call->weight : 0); break;
    default: add_trial(all, scaled(&each->after, 1 / call->steps), has_pace ? call->weight : 0);
    }
    if (tg_metrics[metric].from_start || !all->count) return;
    tg_parts *last = &all->items[all->count - 1].parts; /* A token of reasoning takes as long as any other. */
    last->of[TG_CAUSE_DECODE] += last->of[TG_CAUSE_REASONING];
    last->of[TG_CAUSE_REASONING] = 0;
}

static trials trials_of(const tg_split *split, const tg_rule *rule, tg_metric_id metric) {
    trials all = {0};
    bool failures_count = metric != TG_ITL && rule->stat != TG_STAT_MEAN;
    TG_EACH_CALL (each, split) {
        const tg_sketch *call = each->call;
        if (!call->is_measured || (rule->metric->needs_stream && !call->is_streamed)) continue;
        if (!has_failed(call)) {
            add_call(&all, split, each, metric);
        } else if (failures_count) {
            tg_parts failure = failure_of(split, each);
            add_scaled(&all.failures, &failure, call->weight);
        }
    }
    return all;
}

/* Moves as much of *left_ms as the parts hold into the blame, in their proportion. */
static void charge(tg_parts *blame, const tg_parts *parts, double *left_ms) {
    double ms = fmin(total(parts), *left_ms);
    if (ms > 0) add_scaled(blame, parts, ms / total(parts));
    *left_ms -= ms;
}

/* The excess goes first to what a healthy call does not spend, then to the work beyond that of the calls that met the
 * rule, and only then to the work that every call does. */
static tg_parts share_excess(const tg_parts *parts, const tg_parts *when_met, double excess_ms) {
    tg_parts tiers[3] = {0}, blame = {0};
    for (tg_cause_id cause = 0; cause < TG_CAUSE_COUNT; cause++) {
        double common_ms = cause < TG_ANOMALY_COUNT ? 0 : fmin(parts->of[cause], when_met->of[cause]);
        tiers[cause < TG_ANOMALY_COUNT ? 0 : 1].of[cause] = parts->of[cause] - common_ms;
        tiers[2].of[cause] = common_ms;
    }
    double left_ms = excess_ms;
    for (size_t i = 0; i < TG_COUNT(tiers); i++) charge(&blame, &tiers[i], &left_ms);
    return scaled(&blame, 1 / excess_ms);
}

static tg_parts mean_when_met(const trials *all, double bound_ms) {
    tg_parts sum = {0};
    double weight = 0;
    for (size_t i = 0; i < all->count; i++) {
        if (total(&all->items[i].parts) > bound_ms) continue;
        add_scaled(&sum, &all->items[i].parts, all->items[i].weight);
        weight += all->items[i].weight;
    }
    return scaled(&sum, 1 / weight);
}

/* The calls beyond a rule's percentile may take any time, so none counts for more than the percentile's own excess.
 * Where failures decide the percentile, each miss counts as one. */
static double most_that_counts_ms(const trials *all, const tg_rule *rule, double bound_ms) {
    tg_series excesses = {0};
    for (size_t i = 0; i < all->count; i++)
        tg_series_add(&excesses, total(&all->items[i].parts) - bound_ms, all->items[i].weight);
    if (total(&all->failures) > 0) tg_series_add(&excesses, INFINITY, total(&all->failures));
    double allowed = rule->stat == TG_STAT_PERCENTILE ? (double)tg_rule_allowed_misses(rule) / (double)TG_WHOLE : 0;
    double ms = tg_series_quantile(&excesses, 1 - allowed);
    tg_series_deinit(&excesses);
    return isfinite(ms) && ms > 0 ? ms : 1e-6;
}

static tg_parts blame_for_time(const tg_split *split, const tg_rule *rule, tg_metric_id metric) {
    double bound_ms = rule->metric->is_speed ? 1e3 / rule->bound : rule->bound;
    trials all = trials_of(split, rule, metric);
    double most_ms = most_that_counts_ms(&all, rule, bound_ms);
    tg_parts when_met = mean_when_met(&all, bound_ms), blame = scaled(&all.failures, most_ms);
    for (size_t i = 0; i < all.count; i++) {
        double excess_ms = total(&all.items[i].parts) - bound_ms;
        if (excess_ms <= 0) continue;
        tg_parts shares = share_excess(&all.items[i].parts, &when_met, excess_ms);
        add_scaled(&blame, &shares, all.items[i].weight * fmin(excess_ms, most_ms));
    }
    free(all.items);
    return blame;
}

static tg_parts blame_for_failures(const tg_split *split) {
    tg_parts blame = {0};
    TG_EACH_CALL (each, split) {
        if (!each->call->is_measured || !has_failed(each->call)) continue;
        tg_parts failure = failure_of(split, each);
        add_scaled(&blame, &failure, each->call->weight);
    }
    return blame;
}

static tg_parts unscaled_blame(const tg_split *split, const tg_rule *rule) {
    if (tg_rule_is_rate(rule, "error_rate")) return blame_for_failures(split);
    bool wants_cache_hits = tg_rule_is_rate(rule, "cache_hit_rate") && !rule->is_upper;
    if (rule->rate) return only(wants_cache_hits ? TG_CAUSE_CACHE_MISS : TG_CAUSE_UNKNOWN, 1);
    if (rule->milestone[0] || rule->is_upper == rule->metric->is_speed) return only(TG_CAUSE_UNKNOWN, 1);
    tg_metric_id metric = (tg_metric_id)(rule->metric - tg_metrics);
    return metric == TG_LAG ? only(TG_CAUSE_CLIENT, 1) : blame_for_time(split, rule, metric);
}

tg_parts tg_blame_for_rule(const tg_split *split, const tg_rule *rule) {
    tg_parts blame = unscaled_blame(split, rule);
    return total(&blame) > 0 ? scaled(&blame, 1 / total(&blame)) : only(TG_CAUSE_UNKNOWN, 1);
}

static tg_parts remarkable_parts(const tg_split *split, const tg_split_call *each) {
    tg_parts parts = whole_call(each);
    double tokens = fmaxf(each->call->steps, each->call->output_tokens);
    double usual_output_ms = tokens > 0 ? fmin(usual_decode_ms, usual_gap_ms * tokens) : usual_decode_ms;
    bool is_most_of_wait = parts.of[TG_CAUSE_PREFILL] > parts.of[TG_CAUSE_UNKNOWN] && !split->prefill_is_reported;
    parts.of[TG_CAUSE_PREFILL] = is_most_of_wait ? fmax(parts.of[TG_CAUSE_PREFILL] - usual_prefill_ms, 0) : 0;
    parts.of[TG_CAUSE_REASONING] = fmax(parts.of[TG_CAUSE_REASONING] - usual_reasoning_ms, 0);
    parts.of[TG_CAUSE_DECODE] = fmax(parts.of[TG_CAUSE_DECODE] - usual_output_ms, 0);
    parts.of[TG_CAUSE_UNKNOWN] = 0;
    return parts;
}

tg_parts tg_blame_for_tail(const tg_split *split) {
    tg_series times = {0};
    TG_EACH_CALL (each, split)
        if (each->call->is_measured && !has_failed(each->call))
            tg_series_add(&times, tg_sketch_e2e_ms(each->call), each->call->weight);
    double from_ms = tg_series_quantile(&times, 1 - tail_share), tail_weight = tail_share * times.weight, tail_ms = 0;
    tg_series_deinit(&times);
    tg_parts tail = {0}, blame = blame_for_failures(split);
    TG_EACH_CALL (each, split) {
        if (!each->call->is_measured || has_failed(each->call) || tg_sketch_e2e_ms(each->call) < from_ms) continue;
        tg_parts parts = remarkable_parts(split, each);
        add_scaled(&tail, &parts, each->call->weight);
        tail_ms += tg_sketch_e2e_ms(each->call) * each->call->weight;
    }
    double weight = total(&blame) + tail_weight;
    if (tail_ms > 0) add_scaled(&blame, &tail, tail_weight / tail_ms);
    return scaled(&blame, 1 / weight);
}
