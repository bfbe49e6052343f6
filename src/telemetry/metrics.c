#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "telemetry/metrics_parts.h"

/* Each list ends with 0. */
static const double request_edges_ms[] = {5,    10,    25,    50,    75,    100,    150,    200,
                                          300,  500,   750,   1000,  1500,  2000,   3000,   5000,
                                          7500, 10000, 20000, 30000, 60000, 120000, 300000, 0};
static const double token_edges_ms[] = {1,  2.5, 5,   7.5, 10,  15,   20,   30,    40, 50,
                                        75, 100, 150, 250, 500, 1000, 2500, 10000, 0};
static const double step_edges_ms[] = {0.05, 0.1, 0.25, 0.5, 1,   2,    5,    10,    25, 50,
                                       100,  150, 200,  300, 500, 1000, 2500, 10000, 0};

/* Never falls as the time rises. */
static size_t hint_of(int64_t ns) {
    double value = (double)(ns | 1);
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return (bits >> 49) - (uint64_t)1023 * 8; /* the exponent and three bits of the mantissa */
}

static inline size_t bucket_of(const tg_edges *edges, int64_t ns) {
    size_t at = edges->hints[hint_of(ns)];
    at += edges->ns[at] < ns; /* Without a branch, since this step cannot be predicted and a second one is rare. */
    while (edges->ns[at] < ns) at++;
    return at;
}

static void set_hints(tg_edges *edges) {
    uint32_t at = 0;
    for (size_t hint = 0; hint < TG_EDGE_HINTS; hint++) {
        while (at + 1 < edges->count && hint_of(edges->ns[at]) < hint) at++;
        edges->hints[hint] = at;
    }
}

static void insert(int64_t **items, size_t count, size_t at, int64_t value) {
    int64_t *longer = tg_alloc(count + 1, sizeof *longer);
    for (size_t i = 0; i < count; i++) longer[i + (i >= at)] = (*items)[i];
    longer[at] = value;
    free(*items);
    *items = longer;
}

/* What the divided bucket held stays above the new edge. So no series falls, which Prometheus would read as a restart,
 * and every increase of the new one is exact. */
static void add_edge(tg_meters *meters, tg_timing timing, int64_t ns) {
    tg_edges *edges = &meters->edges[timing];
    size_t at = 0;
    while (at < edges->count && edges->ns[at] < ns) at++;
    if (at < edges->count && edges->ns[at] == ns) return;
    for (size_t i = 0; i < meters->count; i++) insert(&meters->items[i].timings[timing].counts, edges->count, at, 0);
    insert(&edges->ns, edges->count++, at, ns);
    set_hints(edges);
}

static void add_rule_edge(tg_meters *meters, const tg_rule *rule) {
    static const struct {
        tg_metric_id metric;
        tg_timing timing;
    } histograms[] = {{TG_TTFT, TG_TIMING_TTFT},
                      {TG_E2E, TG_TIMING_E2E},
                      {TG_TPOT, TG_TIMING_TPOT},
                      {TG_TPS, TG_TIMING_TPOT},
                      {TG_ITL, TG_TIMING_ITL}};
    for (size_t i = 0; i < TG_COUNT(histograms); i++) {
        if (rule->metric != &tg_metrics[histograms[i].metric]) continue;
        double ns = rule->metric->is_speed ? floor(1e9 / rule->bound) : round(rule->bound * 1e6);
        if (ns < 1e18) add_edge(meters, histograms[i].timing, (int64_t)ns);
    }
}

tg_meters *tg_meters_new(const tg_lanes *lanes) {
    tg_meters *meters = TG_NEW(tg_meters);
    meters->lanes = lanes;
    for (tg_timing timing = 0; timing < TG_TIMING_COUNT; timing++) {
        const double *ms = timing >= TG_TIMING_STEP   ? step_edges_ms
                           : timing >= TG_TIMING_TPOT ? token_edges_ms
                                                      : request_edges_ms;
        for (; *ms > 0; ms++) add_edge(meters, timing, llround(*ms * 1e6));
        add_edge(meters, timing, INT64_MAX);
    }
    return meters;
}

void tg_meters_free(tg_meters *meters) {
    if (!meters) return;
    for (size_t timing = 0; timing < TG_TIMING_COUNT; timing++) {
        for (size_t i = 0; i < meters->count; i++) free(meters->items[i].timings[timing].counts);
        free(meters->edges[timing].ns);
    }
    free(meters->items);
    free(meters);
}

static void add_lane(tg_meters *meters) {
    meters->items = tg_grow(meters->items, &meters->capacity, meters->count + 1, sizeof *meters->items);
    tg_lane_meter *meter = &meters->items[meters->count++];
    *meter = (tg_lane_meter){0};
    for (size_t timing = 0; timing < TG_TIMING_COUNT; timing++)
        meter->timings[timing].counts = tg_alloc(meters->edges[timing].count, sizeof(int64_t));
}

void tg_meters_configure(tg_meters *meters, const tg_alert_settings *settings) {
    while (meters->count < meters->lanes->count) add_lane(meters);
    for (size_t i = 0; i < settings->rule_count; i++) add_rule_edge(meters, &settings->rules[i].rule);
    for (size_t i = 0; i < meters->count; i++) {
        const tg_lane *lane = meters->lanes->items[i];
        if (lane->retired) continue;
        if (!tg_lane_is_whole(lane)) meters->items[lane->whole->index].has_upstreams = true;
        for (size_t at = 0; at < lane->facts.budget.count; at++) add_rule_edge(meters, &lane->facts.budget.items[at]);
        if (lane->facts.deadline_ns[0] > 0) add_edge(meters, TG_TIMING_E2E, lane->facts.deadline_ns[0]);
        if (lane->facts.deadline_ns[1] > 0) add_edge(meters, TG_TIMING_TTFT, lane->facts.deadline_ns[1]);
    }
}

static void observe(const tg_meters *meters, tg_lane_meter *meter, size_t timing, int64_t ns) {
    if (ns < 0) return;
    meter->timings[timing].counts[bucket_of(&meters->edges[timing], ns)]++;
    meter->timings[timing].sum_ns += (double)ns;
}

static void observe_gaps(const tg_edges *edges, tg_buckets *buckets, const tg_record *record) {
    int64_t sum_us = 0, *restrict counts = buckets->counts;
    const uint32_t *gaps_us = record->gaps_us;
    for (size_t i = 0, count = record->gap_count; i < count; i++) {
        counts[bucket_of(edges, gaps_us[i] * TG_US)]++;
        sum_us += gaps_us[i];
    }
    buckets->sum_ns += (double)sum_us * 1e3;
}

static void add_times(const tg_meters *meters, tg_lane_meter *meter, const tg_record *record) {
    observe(meters, meter, TG_TIMING_TTFT, record->ttft_ns);
    observe(meters, meter, TG_TIMING_E2E, record->e2e_ns);
    observe(meters, meter, TG_TIMING_TPOT, record->tpot_ns);
    observe_gaps(&meters->edges[TG_TIMING_ITL], &meter->timings[TG_TIMING_ITL], record);
    if (record->served_by == TG_SERVED_UNKNOWN) return;
    meter->servings[tg_serving_of(record)]++;
    for (size_t i = 0; i < TG_PIPELINE_STEPS; i++) observe(meters, meter, TG_TIMING_STEP + i, record->step_ns[i]);
}

static void add_tokens(tg_lane_meter *meter, const tg_record *record) {
    const tg_usage *tokens = &record->tokens;
    tg_token_sums *sums = &meter->tokens[record->token_source == TG_TOKENS_ESTIMATED], *reported = &meter->tokens[0];
    sums->input += (double)tg_max(0, tokens->input);
    sums->output += (double)tg_max(0, tokens->output);
    /* These are never estimated. */
    reported->cached += (double)tg_max(0, tokens->cached);
    reported->cache_write += (double)tg_max(0, tokens->cache_write);
    reported->reasoning += (double)tg_max(0, tokens->reasoning);
    meter->cache_reports += tokens->cached >= 0;
    meter->cache_hits += tokens->cached > 0;
}

static void add_attempts(tg_meters *meters, const tg_lane *lane, const tg_record *record) {
    for (size_t i = 0; i < record->try_count; i++) {
        const tg_record_attempt *attempt = &record->tries[i];
        const tg_lane *tried = tg_attempt_lane(meters->lanes, lane, attempt);
        if (!tried) continue;
        tg_lane_meter *meter = &meters->items[tried->index];
        meter->attempts[attempt->why][attempt->outcome]++;
        meter->attempt_errors[attempt->error] += attempt->outcome == TG_ERROR;
    }
}

void tg_meters_add(tg_meters *meters, const tg_lane *lane, const tg_record *record) {
    tg_lane_meter *meter = &meters->items[lane->index], *whole = &meters->items[lane->whole->index];
    if (!isnan(record->cost)) {
        meter->priced++;
        meter->cost[record->cost_estimated] += record->cost;
    }
    meter->outcomes[record->outcome]++;
    meter->errors[record->error] += record->outcome == TG_ERROR;
    meter->failed_streams += record->streamed && tg_record_failed(record);
    meter->simulated += record->simulated;
    meter->last_end_us = whole->last_end_us = tg_end_us_of(record);
    if (record->outcome == TG_OK) add_times(meters, meter, record);
    add_tokens(meter, record);
    add_attempts(meters, lane, record);
}
