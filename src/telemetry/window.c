#include "telemetry/window.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

/* Values are counted by their ratio to the bound, whose exponent and first bits pick the bucket. */
enum { BUCKET_BITS = 6, OCTAVES = 32, BUCKETS = OCTAVES << BUCKET_BITS, BOUND_BUCKET = BUCKETS / 2 };
/* A mean's requests are dealt to these in turn. Batches of time would take the start of a breach for chance. */
enum { MEAN_BATCHES = 16 };

typedef struct {
    uint32_t count;
    float worst;
} bucket;

typedef struct {
    int at;
    bucket held;
} used_bucket;

typedef struct {
    int64_t began_ns, missed_requests;
    tg_gate_sums sums;
    tg_batch *batches;    /* of a mean */
    used_bucket *buckets; /* of a percentile */
    size_t bucket_count;
} slice;

struct tg_window {
    tg_gate gate; /* of the open slice, as are the next four */
    int64_t missed_requests;
    tg_batch batches[MEAN_BATCHES];
    bucket *buckets;
    int first_bucket, last_bucket; /* that are in use */
    size_t turn_of_batches;
    double scale;
    int64_t closed_samples, closed_misses; /* ever */
    slice *closed;                         /* the oldest first */
    size_t count, capacity;
};

tg_window *tg_window_new(const tg_rule *rule) {
    tg_window *window = TG_NEW(tg_window);
    tg_gate_init(&window->gate, rule);
    window->scale = rule->bound > 0 ? 1 / rule->bound : 1;
    return window;
}

static void forget_oldest(tg_window *window) {
    free(window->closed->batches);
    free(window->closed->buckets);
    memmove(window->closed, window->closed + 1, --window->count * sizeof *window->closed);
}

void tg_window_free(tg_window *window) {
    if (!window) return;
    while (window->count) forget_oldest(window);
    free(window->closed);
    free(window->buckets);
    free(window);
}

static int64_t bucket_of(const tg_window *window, double value) {
    const tg_rule *rule = &window->gate.rule;
    double ratio = value * window->scale;
    int64_t bits;
    memcpy(&bits, &ratio, sizeof bits);
    int64_t index = (bits >> (52 - BUCKET_BITS)) - (1023 << BUCKET_BITS) + BOUND_BUCKET;
    if (rule->bound > 0 && (index == BOUND_BUCKET || index == BOUND_BUCKET - 1))
        index = BOUND_BUCKET - (tg_rule_holds(rule, value) == rule->is_upper);
    return tg_min(tg_max(index, 0), BUCKETS - 1);
}

static float worse(const tg_rule *rule, float a, float b) { return (a > b) == rule->is_upper ? a : b; }

static void add_value(tg_window *window, double value) {
    if (isnan(value)) return;
    int at = (int)bucket_of(window, value);
    if (!window->buckets) {
        window->buckets = tg_alloc(BUCKETS, sizeof *window->buckets);
        window->first_bucket = window->last_bucket = at;
    }
    if (at < window->first_bucket) window->first_bucket = at;
    if (at > window->last_bucket) window->last_bucket = at;
    bucket *into = &window->buckets[at];
    into->worst = into->count++ ? worse(&window->gate.rule, into->worst, (float)value) : (float)value;
}

static void add_values(tg_window *window, const tg_record *record) {
    const tg_rule *rule = &window->gate.rule;
    if (rule->metric->value)
        add_value(window, tg_rule_value(rule, record));
    else
        for (size_t i = 0; i < record->gap_count; i++) add_value(window, tg_gap_ms(record->gaps_us[i]));
}

static void deal_to_batch(tg_window *window, tg_batch total_before) {
    tg_batch total = window->gate.over_time.total;
    if (total.count == total_before.count) return;
    tg_batch *batch = &window->batches[window->turn_of_batches++ % MEAN_BATCHES];
    batch->count += total.count - total_before.count;
    batch->sum += total.sum - total_before.sum;
}

bool tg_window_add(tg_window *window, const tg_record *record) {
    tg_gate *gate = &window->gate;
    int64_t requests = gate->requests, faults = gate->misses + gate->failed;
    tg_batch total = gate->over_time.total;
    tg_gate_add(gate, record);
    if (gate->requests == requests) return false;
    if (gate->rule.stat == TG_STAT_PERCENTILE && record->outcome == TG_OK) add_values(window, record);
    if (gate->rule.stat == TG_STAT_MEAN) deal_to_batch(window, total);
    bool missed = gate->misses + gate->failed > faults;
    window->missed_requests += missed;
    return missed;
}

/* The open slice's evidence, as if it were closed. It borrows from the window. */
static slice open_slice(const tg_window *window) {
    slice open = {.missed_requests = window->missed_requests, .sums = tg_gate_sums_of(&window->gate)};
    if (window->gate.rule.stat == TG_STAT_MEAN) open.batches = (tg_batch *)window->batches;
    return open;
}

static void keep_used_buckets(const tg_window *window, slice *closed) {
    size_t used = 0;
    for (int at = window->first_bucket; at <= window->last_bucket; at++) used += window->buckets[at].count > 0;
    closed->buckets = tg_alloc(used, sizeof *closed->buckets);
    for (int at = window->first_bucket; at <= window->last_bucket; at++)
        if (window->buckets[at].count) closed->buckets[closed->bucket_count++] = (used_bucket){at, window->buckets[at]};
}

static void close_slice(tg_window *window, int64_t began_ns) {
    slice closed = open_slice(window);
    closed.began_ns = began_ns;
    if (closed.batches)
        closed.batches = memcpy(tg_alloc(1, sizeof window->batches), window->batches, sizeof window->batches);
    if (window->buckets) keep_used_buckets(window, &closed);
    window->closed = tg_grow(window->closed, &window->capacity, window->count + 1, sizeof closed);
    window->closed[window->count++] = closed;

    window->closed_samples += window->gate.samples;
    window->closed_misses += window->gate.misses;
    tg_rule rule = window->gate.rule;
    tg_gate_init(&window->gate, &rule);
    window->missed_requests = 0;
    memset(window->batches, 0, sizeof window->batches);
    free(window->buckets);
    window->buckets = NULL;
}

void tg_window_turn(tg_window *window, int64_t began_ns, int64_t oldest_ns) {
    if (window->gate.requests) close_slice(window, began_ns);
    while (window->count && window->closed->began_ns < oldest_ns) forget_oldest(window);
}

static void merge_evidence(tg_window_reading *reading, const slice *more) {
    tg_gate_merge(&reading->gate, &more->sums);
    reading->missed_requests += more->missed_requests;
    for (int i = 0; more->batches && i < MEAN_BATCHES; i++)
        tg_batches_add(&reading->gate.over_time, i, more->batches[i].count, more->batches[i].sum);
}

void tg_window_read(const tg_window *window, tg_window_reading *reading) {
    tg_gate_init(&reading->gate, &window->gate.rule);
    reading->missed_requests = 0;
    reading->total_samples = window->closed_samples + window->gate.samples;
    reading->total_misses = window->closed_misses + window->gate.misses;
    for (size_t i = 0; i < window->count; i++) merge_evidence(reading, &window->closed[i]);
    slice open = open_slice(window);
    merge_evidence(reading, &open);
}

typedef struct {
    int64_t total, counts[BUCKETS];
    float worst[BUCKETS];
} all_values;

static void merge_bucket(all_values *values, const tg_rule *rule, int at, bucket more) {
    if (!more.count) return;
    values->worst[at] = values->counts[at] ? worse(rule, values->worst[at], more.worst) : more.worst;
    values->counts[at] += more.count;
    values->total += more.count;
}

static double percentile(const tg_window *window) {
    const tg_rule *rule = &window->gate.rule;
    all_values values = {0};
    for (size_t i = 0; i < window->count; i++) {
        const slice *each = &window->closed[i];
        for (size_t j = 0; j < each->bucket_count; j++)
            merge_bucket(&values, rule, each->buckets[j].at, each->buckets[j].held);
    }
    for (int at = window->first_bucket; window->buckets && at <= window->last_bucket; at++)
        merge_bucket(&values, rule, at, window->buckets[at]);
    int64_t wanted = (int64_t)(((__int128_t)values.total * rule->rank + TG_WHOLE - 1) / TG_WHOLE);
    for (int at = 0; values.total && at < BUCKETS; at++) {
        wanted -= values.counts[at];
        if (wanted <= 0) return round(values.worst[at] * 1e3) / 1e3; /* without the stray digits of a float */
    }
    return NAN;
}

double tg_window_value(const tg_window *window, const tg_window_reading *reading) {
    const tg_gate *gate = &reading->gate;
    if (!gate->samples) return NAN;
    switch (gate->rule.stat) {
    case TG_STAT_PERCENTILE: return percentile(window);
    case TG_STAT_MEAN: return tg_batches_mean(&gate->over_time).mean;
    case TG_STAT_RATE: return tg_gate_rate(gate);
    default: return gate->extreme;
    }
}
