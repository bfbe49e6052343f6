/* What metrics.c counts and metrics_page.c writes. A record is counted on one lane only, so that sums over the label
 * `upstream` are right. */
#pragma once

#include "telemetry/metrics.h"
#include "telemetry/metrics_shared.h"

enum { TG_EDGE_HINTS = 64 * 8 };

/* Every lane has the same, so that histograms can be summed. An edge stays for good once it is there. */
typedef struct {
    int64_t *ns; /* rising; the last is INT64_MAX */
    size_t count;
    uint32_t hints[TG_EDGE_HINTS]; /* for each eighth of an octave, the first edge that is not below it */
} tg_edges;

typedef struct {
    int64_t *counts; /* one for each edge, not cumulative */
    double sum_ns;
} tg_buckets;

typedef struct {
    double input, output, cached, cache_write, reasoning;
} tg_token_sums;

typedef struct {
    int64_t outcomes[TG_OUTCOME_COUNT], errors[TG_FAULT_COUNT];
    int64_t failed_streams, simulated, cache_reports, cache_hits, priced;
    tg_token_sums tokens[2]; /* these two are indexed by whether it is an estimate */
    double cost[2];
    tg_buckets timings[TG_TIMING_COUNT];
    int64_t attempts[TG_WHY_KINDS][TG_OUTCOME_COUNT], attempt_errors[TG_FAULT_COUNT];
    int64_t servings[TG_SERVING_KINDS];
    int64_t last_end_us; /* on a route's lane, of any of its upstreams too */
    bool has_upstreams;
} tg_lane_meter;

struct tg_meters {
    const tg_lanes *lanes;
    tg_lane_meter *items; /* by the lanes' index */
    size_t count, capacity;
    tg_edges edges[TG_TIMING_COUNT];
};
