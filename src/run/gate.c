#include "run/gate.h"

#include <math.h>

#include "base/clock.h"

void tg_gate_init(tg_gate *gate, const tg_rule *rule) {
    *gate = (tg_gate){.rule = *rule, .extreme = NAN, .extreme_without_client = NAN};
}

/* The most that the client's own slowness can have added to this metric. */
static double client_part_ms(const tg_rule *rule, const tg_record *record) {
    if (!rule->is_upper) return 0;
    int64_t blur_ns = rule->metric == &tg_metrics[TG_E2E] ? 0 : record->blur_ns;
    if (rule->metric->from_start) return tg_ns_to_ms(tg_record_counted_lag_ns(record) + blur_ns);
    return rule->metric->value ? 0 : tg_ns_to_ms(blur_ns);
}

/* A timeout is the client's when the request had lost most of its time before it was sent. */
static bool failed_through_client(const tg_record *record) {
    return record->client_fault ||
           (record->outcome == TG_TIMEOUT && tg_record_counted_lag_ns(record) * 2 > tg_max(record->e2e_ns, 0));
}

static void add_sample(tg_gate *gate, bool missed, bool through_client) {
    gate->samples++;
    gate->misses += missed;
    gate->client_misses += missed && through_client;
}

static double further(const tg_rule *rule, double a, double b) {
    return rule->stat == TG_STAT_MIN ? fmin(a, b) : fmax(a, b);
}

static void add_value(tg_gate *gate, double value, double client_ms) {
    const tg_rule *rule = &gate->rule;
    add_sample(gate, !tg_rule_holds(rule, value), tg_rule_holds(rule, value - client_ms));
    gate->client_sum += client_ms;
    gate->extreme = further(rule, gate->extreme, value);
    gate->extreme_without_client = further(rule, gate->extreme_without_client, value - client_ms);
}

static void add_gaps(tg_gate *gate, const tg_record *record) {
    if (!record->gap_count) return;
    int64_t misses_before = gate->misses;
    double sum = 0, client_ms = client_part_ms(&gate->rule, record), client_sum = gate->client_sum;
    for (size_t i = 0; i < record->gap_count; i++) {
        sum += tg_gap_ms(record->gaps_us[i]);
        add_value(gate, tg_gap_ms(record->gaps_us[i]), client_ms);
    }
    gate->client_sum = client_sum; /* A late read moves time between gaps and adds none. */
    double gaps = (double)record->gap_count, misses = (double)(gate->misses - misses_before);
    gate->requests++;
    gate->gaps_squared += gaps * gaps;
    gate->misses_squared += misses * misses;
    gate->gaps_by_misses += gaps * misses;
    tg_batches_add(&gate->over_time, record->id, gaps, gate->rule.stat == TG_STAT_MEAN ? sum : misses);
}

static void add_trial(tg_gate *gate, const tg_record *record, bool missed) {
    gate->requests++;
    add_sample(gate, missed, failed_through_client(record));
    tg_batches_add(&gate->over_time, record->id, 1, missed);
}

static void add_failure(tg_gate *gate, const tg_record *record) {
    gate->failed++;
    if (gate->rule.stat == TG_STAT_PERCENTILE && gate->rule.metric->value) {
        add_trial(gate, record, true);
        return;
    }
    gate->requests++;
    gate->failed_through_client += failed_through_client(record);
}

/* For a request that was cancelled, or ran out of tokens before its answer: the time so far is a lower bound. */
static bool is_unfinished(const tg_rule *rule, const tg_record *record) {
    if (record->outcome == TG_CANCELLED) return true;
    return rule->metric == &tg_metrics[TG_TTFA] && record->ttfa_ns < 0 && tg_record_hit_token_limit(record);
}

static double value_or_lower_bound(const tg_rule *rule, const tg_record *record) {
    double value = tg_rule_value(rule, record);
    if (!is_unfinished(rule, record)) return value;
    if (isnan(value)) value = tg_metrics[TG_E2E].value(record);
    bool tells =
        rule->metric->from_start && rule->is_upper && (rule->stat == TG_STAT_PERCENTILE || rule->stat == TG_STAT_MAX);
    return tells && !tg_rule_holds(rule, value) ? value : NAN;
}

static void add_measured(tg_gate *gate, const tg_record *record) {
    const tg_rule *rule = &gate->rule;
    double value = value_or_lower_bound(rule, record);
    if (isnan(value)) return;
    gate->requests++;
    add_value(gate, value, client_part_ms(rule, record));
    tg_batches_add(&gate->over_time, record->id, 1, rule->stat == TG_STAT_MEAN ? value : !tg_rule_holds(rule, value));
}

static bool applies(const tg_rule *rule, const tg_record *record) {
    double ms;
    if (!rule->milestone[0]) return record->streamed || !rule->metric->needs_stream;
    return tg_record_milestone(record, rule->milestone, &ms) != TG_MILESTONE_UNDECLARED;
}

static bool ended_without_milestone(const tg_rule *rule, const tg_record *record) {
    return rule->milestone[0] && record->outcome == TG_OK && isnan(tg_rule_value(rule, record));
}

void tg_gate_add(tg_gate *gate, const tg_record *record) {
    const tg_rule *rule = &gate->rule;
    if (rule->rate) {
        int hit = rule->rate->hit(record);
        if (hit >= 0) add_trial(gate, record, (hit == 1) == rule->is_upper);
    } else if (!applies(rule, record)) {
        return;
    } else if (tg_record_failed(record) || ended_without_milestone(rule, record)) {
        add_failure(gate, record);
    } else if (rule->metric->value) {
        add_measured(gate, record);
    } else if (record->outcome == TG_OK) {
        add_gaps(gate, record);
    }
}

double tg_gate_rate(const tg_gate *gate) {
    int64_t hits = gate->rule.is_upper ? gate->misses : gate->samples - gate->misses;
    return gate->samples ? (double)hits / (double)gate->samples : NAN;
}

tg_gate_sums tg_gate_sums_of(const tg_gate *gate) {
    return (tg_gate_sums){gate->requests,     gate->failed,         gate->failed_through_client,
                          gate->samples,      gate->misses,         gate->client_misses,
                          gate->client_sum,   gate->extreme,        gate->extreme_without_client,
                          gate->gaps_squared, gate->misses_squared, gate->gaps_by_misses};
}

void tg_gate_merge(tg_gate *gate, const tg_gate_sums *more) {
    gate->requests += more->requests;
    gate->failed += more->failed;
    gate->failed_through_client += more->failed_through_client;
    gate->samples += more->samples;
    gate->misses += more->misses;
    gate->client_misses += more->client_misses;
    gate->client_sum += more->client_sum;
    gate->extreme = further(&gate->rule, gate->extreme, more->extreme);
    gate->extreme_without_client = further(&gate->rule, gate->extreme_without_client, more->extreme_without_client);
    gate->gaps_squared += more->gaps_squared;
    gate->misses_squared += more->misses_squared;
    gate->gaps_by_misses += more->gaps_by_misses;
}

static bool admits_gaps(const tg_rule *rule, const tg_record *record) {
    int64_t misses = 0, gaps = (int64_t)record->gap_count;
    double sum = 0;
    for (size_t i = 0; i < record->gap_count; i++) {
        sum += tg_gap_ms(record->gaps_us[i]);
        misses += !tg_rule_holds(rule, tg_gap_ms(record->gaps_us[i]));
    }
    if (rule->stat == TG_STAT_MEAN) return !gaps || tg_rule_holds(rule, sum / (double)gaps);
    return misses * TG_WHOLE <= (rule->stat == TG_STAT_MAX ? 0 : gaps * tg_rule_allowed_misses(rule));
}

bool tg_rule_admits(const tg_rule *rule, const tg_record *record) {
    if (rule->rate || rule->is_upper == rule->metric->is_speed) return true;
    if (applies(rule, record) && ended_without_milestone(rule, record)) return false;
    if (!rule->metric->value) return rule->stat == TG_STAT_MIN || admits_gaps(rule, record);
    double value = value_or_lower_bound(rule, record);
    return isnan(value) || tg_rule_holds(rule, value);
}
