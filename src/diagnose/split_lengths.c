/* The wait that follows the length of the prompt, and of an output that is not seen in the making. */
#include <math.h>

#include "base/alloc.h"
#include "diagnose/split_steps.h"

static double cached_tokens(const tg_split *split, const tg_sketch *call) {
    if (!isnan(call->cached_tokens)) return call->cached_tokens;
    return call->prefix_is_fresh || split->repeating_does_not_help ? 0 : call->prefix_tokens;
}

double tg_split_computed_tokens(const tg_split *split, const tg_sketch *call) {
    return call->input_tokens - fmin(cached_tokens(split, call), call->input_tokens);
}

double tg_split_missed_tokens(const tg_split *split, const tg_sketch *call) {
    double meant = call->prefix_tokens > 0 ? call->prefix_tokens : split->usual_hit_tokens;
    double cached = cached_tokens(split, call);
    bool is_miss = cached * 2 < meant && meant <= call->input_tokens;
    return is_miss && (call->prefix_tokens > 0 || !isnan(call->cached_tokens)) ? meant - cached : 0;
}

static void find_usual_hit(tg_split *split) {
    tg_series hits = {0};
    double all = 0;
    TG_EACH_CALL (each, split) {
        const tg_sketch *call = each->call;
        if (!call->is_measured || isnan(call->cached_tokens)) continue;
        all += call->weight;
        /* A chat template alone is cached for every prompt. */
        if (call->cached_tokens * 4 >= call->input_tokens) tg_series_add(&hits, call->cached_tokens, call->weight);
    }
    bool are_common = hits.weight * 20 >= all;
    double median = tg_series_take_median(&hits);
    split->usual_hit_tokens = are_common ? median : NAN;
}

static tg_contrast compare_probes(const tg_split *split, tg_probe low, tg_probe high) {
    tg_pairs pairs = {0};
    TG_EACH_CALL (each, split)
        if (tg_sketch_was_served(each->call) && (each->call->probe == low || each->call->probe == high))
            tg_pairs_add(&pairs, each->call->probe == high, unknown_ms(each), 1);
    tg_contrast contrast = tg_pairs_contrast(&pairs, 0, 1);
    tg_pairs_deinit(&pairs);
    return contrast;
}

static void test_cache(tg_split *split) {
    tg_contrast repeating = compare_probes(split, TG_PROBE_REPEATED, TG_PROBE_LONG);
    split->fresh_prompt_ms = repeating.high_effect;
    split->repeated_prompt_ms = repeating.low_effect;
    split->repeating_does_not_help = !repeating.rises &&
                                     compare_probes(split, TG_PROBE_SHORT, TG_PROBE_REPEATED).rises &&
                                     repeating.low_effect > 0.7 * repeating.high_effect;
    find_usual_hit(split);
}

/* The two ends of the range, which is widened where the extremes are rare. */
static tg_contrast contrast_ends(tg_pairs *pairs) {
    static const double margins[] = {0.25, 0.02, 0};
    tg_contrast best = {0};
    for (size_t i = 0; i < TG_COUNT(margins) && !best.rises; i++) {
        double low = tg_series_quantile(&pairs->reasons, margins[i]);
        double high = tg_series_quantile(&pairs->reasons, 1 - margins[i]);
        if (!(high > 1.5 * low)) continue;
        tg_contrast found = tg_pairs_contrast(pairs, low + (high - low) / 4, high - (high - low) / 4);
        if (found.was_tested) best = found;
    }
    tg_pairs_deinit(pairs);
    return best;
}

/* Each holds the other differences as even as the one before it cannot. */
typedef enum { AMONG_PROBES, AMONG_LONE_CALLS, AMONG_MEASURED, GROUP_COUNT } call_group;

static bool is_among(const tg_split *split, const tg_sketch *call, call_group group) {
    if (!tg_sketch_was_served(call)) return false;
    if (group == AMONG_PROBES) return call->probe == TG_PROBE_SHORT || call->probe == TG_PROBE_LONG;
    if (group == AMONG_MEASURED) return call->is_measured;
    /* The very first may be cold, which can hide a trend but not feign one if its prompt is among the short. */
    return call->ahead == 0 &&
           (!isinf(call->idle_ms) || call->input_tokens * 2 < split->calls[split->count - 1].call->input_tokens);
}

/* A call that was cut off has no counts, and gets the time of a long one so that it does not pass for a stall. */
static double time_for(const tg_contrast *trend, double tokens) {
    return trend->rises ? tg_contrast_slope(trend) * (isnan(tokens) ? trend->high_reason : tokens) : 0;
}

static void follow_prompts(tg_split *split, call_group from, call_group to) {
    for (call_group group = from; group < to && !split->wait_by_prompt.rises; group++) {
        tg_pairs pairs = {0};
        TG_EACH_CALL (each, split)
            if (is_among(split, each->call, group))
                tg_pairs_add(&pairs, tg_split_computed_tokens(split, each->call), unexplained_ms(each),
                             each->call->weight);
        tg_contrast found = contrast_ends(&pairs);
        if (found.was_tested) split->wait_by_prompt = found;
    }
    double slope = tg_contrast_slope(&split->wait_by_prompt);
    TG_EACH_CALL (each, split) {
        each->usual.of[TG_CAUSE_CACHE_MISS] = 0;
        each->usual.of[TG_CAUSE_PREFILL] =
            time_for(&split->wait_by_prompt, tg_split_computed_tokens(split, each->call));
        move(&each->usual, TG_CAUSE_PREFILL, TG_CAUSE_CACHE_MISS, slope * tg_split_missed_tokens(split, each->call));
    }
}

static void follow_outputs(tg_split *split) {
    for (call_group group = AMONG_LONE_CALLS; group < GROUP_COUNT && !split->wait_by_output.rises; group++) {
        tg_pairs pairs = {0};
        TG_EACH_CALL (each, split)
            if (is_among(split, each->call, group) && tg_sketch_is_opaque(each->call))
                tg_pairs_add(&pairs, each->call->output_tokens, unexplained_ms(each), each->call->weight);
        tg_contrast found = contrast_ends(&pairs);
        if (found.was_tested) split->wait_by_output = found;
    }

    TG_EACH_CALL (each, split)
        if (tg_sketch_is_opaque(each->call))
            each->usual.of[TG_CAUSE_DECODE] = time_for(&split->wait_by_output, each->call->output_tokens);
}

void tg_split_by_lengths(tg_split *split) {
    test_cache(split);
    follow_prompts(split, AMONG_PROBES, AMONG_LONE_CALLS);
    follow_outputs(split);
    follow_prompts(split, AMONG_LONE_CALLS, GROUP_COUNT);
}
