#include "telemetry/pulse.h"

#include <math.h>

#include "base/alloc.h"
#include "base/clock.h"

/* Each success moves the usual wait by this share, and lets the longest call fade by that. */
static const double wait_weight = 0.05, longest_fading = 0.001;
/* A short window must not take a few long answers for a hang. */
static const int64_t shortest_hang_ns = 30 * TG_SECOND, shortest_first_hang_ns = 120 * TG_SECOND;

static void note_success(tg_pulse *pulse, const tg_record *record, int64_t now_ns) {
    double wait_ns = (double)(record->ttft_ns >= 0 ? record->ttft_ns : record->e2e_ns);
    pulse->usual_wait_ns += (wait_ns - pulse->usual_wait_ns) * (pulse->usual_wait_ns > 0 ? wait_weight : 1);
    pulse->longest_call_ns = fmax(pulse->longest_call_ns * (1 - longest_fading), (double)record->e2e_ns);
    pulse->failures = pulse->silences = 0;
    pulse->last_success_at_ns = pulse->crowded_since_ns = now_ns;
}

/* A caller who leaves sooner than an answer usually comes may just have changed their mind. */
static bool was_given_up(const tg_pulse *pulse, const tg_record *record, tg_leaving leaving) {
    if (record->outcome != TG_CANCELLED || leaving == TG_LEFT_BY_CHANCE) return false;
    return leaving == TG_LEFT_FOR_RESCUE || (double)record->e2e_ns > pulse->usual_wait_ns;
}

bool tg_pulse_add(tg_pulse *pulse, const tg_record *record, tg_leaving leaving, int64_t now_ns) {
    pulse->last_call_at_ns = now_ns;
    bool caller_had_enough = record->outcome == TG_CANCELLED && leaving == TG_LEFT_BY_CALLER && record->ttft_ns >= 0;
    if (record->outcome == TG_OK || caller_had_enough) {
        note_success(pulse, record, now_ns);
        return false;
    }
    bool is_silence = was_given_up(pulse, record, leaving);
    if (!is_silence && !tg_record_failed(record)) return false;
    if (!pulse->failures++) {
        pulse->failing_since_ns = now_ns;
        pulse->silences = 0;
    }
    pulse->silences += is_silence;
    pulse->last_failure_at_ns = now_ns;
    return true;
}

int64_t tg_pulse_check_hanging(tg_pulse *pulse, int64_t in_flight, int64_t window_ns, int64_t now_ns) {
    if (!pulse->is_crowded) pulse->crowded_since_ns = now_ns;
    pulse->is_crowded = in_flight >= TG_FEWEST_MISSES;
    int64_t waited_ns = pulse->is_crowded ? now_ns - pulse->crowded_since_ns : 0;
    int64_t patience_ns = pulse->longest_call_ns > 0 ? tg_max(llround(2 * pulse->longest_call_ns), shortest_hang_ns)
                                                     : shortest_first_hang_ns;
    return waited_ns > tg_max(patience_ns, window_ns / TG_OUTAGE_PART) ? waited_ns : 0;
}
