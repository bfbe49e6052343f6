/* A bounded sample of a run's calls, each with the load that it met. A short run is kept whole. Of a long one, those
 * that missed a rule are drawn apart from the rest, so that a rare miss is not lost. The draw is the same each time. */
#pragma once

#include "diagnose/sketch.h"
#include "run/rule.h"

enum { TG_STRATUM_FIRST, TG_STRATUM_UNMEASURED, TG_STRATUM_MISSED, TG_STRATUM_MET, TG_STRATUM_COUNT };

typedef struct {
    tg_sketch *items;
    size_t count, capacity;
} tg_sketches;

/* A zeroed one is empty. */
typedef struct {
    tg_sketches calls; /* after tg_call_sample_finish: in the order of sending */
    size_t slots;      /* see tg_timeline_find_slots */

    tg_sketches window; /* the latest calls, which wait for their neighbours in time */
    size_t drawn;       /* how many of those are there only as neighbours */
    uint64_t windows, offered;
    struct {
        size_t count;
        unsigned halvings;
    } strata[TG_STRATUM_COUNT];
} tg_call_sample;

void tg_call_sample_deinit(tg_call_sample *sample);
/* Records must come roughly in the order of their starts or of their ends. */
void tg_call_sample_add(tg_call_sample *sample, const tg_record *record, const tg_rules *rules);
void tg_call_sample_add_sketch(tg_call_sample *sample, const tg_sketch *call);
void tg_call_sample_finish(tg_call_sample *sample);
