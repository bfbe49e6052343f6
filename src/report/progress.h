/* A run's progress on stderr: one line that is redrawn on a terminal, and elsewhere a new line now and then. */
#pragma once

#include "run/tally.h"

/* A zeroed one is ready. */
typedef struct {
    const char *activity;
    int64_t requests, duration_ns;
    int64_t began_at_ns, next_at_ns;
    bool redraws, is_drawn;
} tg_progress;

/* `activity` is NULL while measuring. The run's count and duration may be TG_UNKNOWN. */
void tg_progress_begin(tg_progress *progress, const char *activity, int64_t requests, int64_t duration_ns,
                       int64_t now_ns);
void tg_progress_update(tg_progress *progress, const tg_tally *tally, int64_t in_flight, int64_t now_ns);
/* Clears the line. */
void tg_progress_end(tg_progress *progress);
