/* What the Prometheus page and the status count in the same way. */
#pragma once

#include "base/clock.h"
#include "telemetry/alerts.h"

/* The times whose distribution is kept. A recommender's steps follow in their own order. */
typedef enum {
    TG_TIMING_TTFT,
    TG_TIMING_E2E,
    TG_TIMING_TPOT,
    TG_TIMING_ITL,
    TG_TIMING_STEP,
    TG_TIMING_COUNT = TG_TIMING_STEP + TG_PIPELINE_STEPS
} tg_timing;

enum { TG_WHY_KINDS = TG_WHY_DEADLINE + 1, TG_SERVING_KINDS = 13 };

static inline int64_t tg_end_us_of(const tg_record *record) {
    return record->start_us + tg_max(0, record->e2e_ns) / TG_US;
}

/* The lane of an attempt, given that of its request. NULL if there is none. */
static inline const tg_lane *tg_attempt_lane(const tg_lanes *lanes, const tg_lane *lane,
                                             const tg_record_attempt *attempt) {
    if (lane->facts.upstream && attempt->upstream && !strcmp(lane->facts.upstream, attempt->upstream)) return lane;
    return tg_lane_find(lanes, tg_slice_of(lane->facts.route), tg_slice_of(attempt->upstream));
}

/* The ways in which a recommender comes by a ranking. The list is fixed, so that each has a series from the start. */
typedef struct {
    tg_served_by by;
    const char *why;
} tg_serving;
extern const tg_serving tg_servings[TG_SERVING_KINDS];

/* A place in that list, for a record whose served_by is known. */
size_t tg_serving_of(const tg_record *record);

/* Reading the alerts is slow, so a page does it once. A lane's alerts stand together. Release `items` with free. */
typedef struct {
    tg_alert *items;
    size_t count, capacity;
} tg_alert_list;

tg_alert_list tg_alert_list_of(const tg_alerts *alerts);
