/* What status.c keeps and status_json.c writes. */
#pragma once

#include "telemetry/metrics_shared.h"
#include "telemetry/status.h"
#include "telemetry/window.h"

/* The window moves in step with the alerts', so that a rule and a percentile speak of the same requests. */
enum { TG_STATUS_SLOTS = TG_WINDOW_SLICES };

/* Times from 1 µs to 71 minutes, in 64 bins an octave: the middle of a bin is within 0.8% of all that it holds.
 * tg_histogram is finer, but too large to keep for each slot and too slow for every gap. */
enum { TG_BIN_BITS = 6, TG_BIN_COUNT = 32 << TG_BIN_BITS };

typedef struct {
    int64_t count;
    int64_t least_ns, most_ns;
    uint32_t bins[TG_BIN_COUNT];
} tg_time_bins;

/* The middle of a bin. */
double tg_bin_ms(size_t bin);

typedef struct {
    int64_t outcomes[TG_OUTCOME_COUNT], attempts[TG_OUTCOME_COUNT], whys[TG_WHY_KINDS];
    int64_t simulated, cache_reports, cache_hits, priced;
    double cost;
    bool cost_estimated;
    int64_t servings[TG_SERVING_KINDS];
} tg_slot_counts;

typedef struct {
    tg_slot_counts counts;
    tg_time_bins *times[TG_TIMING_COUNT]; /* each allocated when first used */
} tg_status_slot;

/* A record is kept on one lane only, and a route is the sum of its lanes. But ttft and e2e are kept twice: the caller's
 * on the route's lane, and the attempt's own on the upstream's. */
typedef struct {
    tg_status_slot slots[TG_STATUS_SLOTS]; /* by their number, modulo the count */
    int64_t failed_at_us;                  /* of the last failed request, or on an upstream attempt; 0 before */
    tg_buf failure;
} tg_status_lane;

enum { TG_DECISIONS_PER_KIND = 10, TG_DECISION_ATTEMPTS = 20 };

/* A request with an attempt that is no plain first one, or else a change of health. */
typedef struct {
    const tg_lane *lane; /* NULL while the place is unused */
    int64_t number, at_us;
    tg_why why; /* TG_WHY_FIRST for a change of health */
    int64_t request_id;
    tg_outcome outcome;
    tg_record_attempt attempts[TG_DECISION_ATTEMPTS];
    size_t attempt_count;
    bool unhealthy;
    char reason[sizeof((tg_lane *)0)->reason];
} tg_decision;

struct tg_status {
    const tg_lanes *lanes;
    const char *command;
    tg_status_lane *items; /* by the lanes' index */
    size_t count, capacity;
    int64_t started_at_ns, window_ns;
    int64_t origin_at_ns, slot_ns, slot, slot_ends_at_ns; /* slot 0 begins at the origin */
    /* Each kind has a ring of its own, so that frequent hedges do not push out a shift. */
    tg_decision decisions[TG_WHY_KINDS][TG_DECISIONS_PER_KIND];
    size_t next_decision[TG_WHY_KINDS];
    int64_t decision_count;
};

/* Empties the slots that have left the window. */
void tg_status_advance(tg_status *status, int64_t now_ns);
