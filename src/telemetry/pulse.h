/* Whether anything still succeeds on a lane, whatever its rules say. Reads no clock. */
#pragma once

#include "run/record.h"

/* So many calls must miss, fail or hang before any alert fires. */
enum { TG_FEWEST_MISSES = 5 };
/* For this part of the window nothing must succeed, before that is an outage. */
enum { TG_OUTAGE_PART = 15 };

/* Who ended a call, if its outcome is `cancelled`. */
typedef enum {
    TG_LEFT_BY_CALLER,
    TG_LEFT_FOR_RESCUE, /* another attempt had to save the request */
    TG_LEFT_BY_CHANCE,  /* it lost to a hedge, or never had the time */
} tg_leaving;

/* A zeroed one has seen no call. */
typedef struct {
    int64_t failures; /* in a row */
    int64_t silences; /* those of them that were given up before any output */
    int64_t failing_since_ns;
    int64_t last_call_at_ns, last_success_at_ns, last_failure_at_ns;
    double usual_wait_ns, longest_call_ns; /* of recent successes; 0 before the first */
    bool is_crowded;                       /* enough calls to fire have been under way since this time: */
    int64_t crowded_since_ns;
} tg_pulse;

/* Whether the call counts as a failure. */
bool tg_pulse_add(tg_pulse *pulse, const tg_record *record, tg_leaving leaving, int64_t now_ns);
static inline bool tg_pulse_is_down(const tg_pulse *pulse) { return pulse->failures >= TG_FEWEST_MISSES; }

/* A call leaves a record only at its end, which may be ten minutes away. Tell it now and then how many are under way.
 * Gives for how long they have waited without any success, if that is longer than calls may take here, or else 0. */
int64_t tg_pulse_check_hanging(tg_pulse *pulse, int64_t in_flight, int64_t window_ns, int64_t now_ns);
