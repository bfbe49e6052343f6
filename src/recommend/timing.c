#include "recommend/timing.h"

#include "base/clock.h"
#include "base/numbers.h"

enum { FEWEST_MISSES = 5, MISSES_PER_FIT = 4, SKIPS_PER_PROBE = 3, PROBES_PER_PATIENT_ONE = 4 };
static const int64_t usual_margin_ns = 20 * TG_MS, reply_ns = 100 * TG_US;
static const int64_t most_lateness_ns = 100 * TG_MS, lateness_half_life_ns = 2 * TG_SECOND;
static const int64_t first_gap_ns = 250 * TG_MS, longest_gap_ns = 10 * TG_SECOND, patience_ns = 5 * TG_SECOND;

static int64_t faded_lateness_ns(const tg_crowding *crowding, int64_t now_ns) {
    return crowding->late_ns >> tg_min(tg_max(now_ns - crowding->late_at_ns, 0) / lateness_half_life_ns, 62);
}

void tg_crowding_note_late(tg_crowding *crowding, int64_t late_ns, int64_t now_ns) {
    if (late_ns <= faded_lateness_ns(crowding, now_ns)) return;
    crowding->late_ns = tg_min(late_ns, most_lateness_ns);
    crowding->late_at_ns = now_ns;
}

int64_t tg_margin_ns(const tg_crowding *crowding, int64_t deadline_ns, int64_t set_ns, int64_t now_ns) {
    int64_t base_ns = set_ns ? set_ns : tg_min(usual_margin_ns, deadline_ns / 5);
    int64_t extra_ns = (int64_t)crowding->open_requests * reply_ns + faded_lateness_ns(crowding, now_ns);
    return tg_min(base_ns + extra_ns, deadline_ns / 2);
}

static bool is_hopeless(const tg_forecast *forecast, int64_t time_ns) {
    int fits = 0, misses = 0;
    for (size_t i = 0; i < forecast->count; i++) {
        int64_t wait_ns = forecast->calls[i].wait_ns;
        bool answered = forecast->calls[i].answered;
        fits += answered && wait_ns <= time_ns;
        /* Requests with one deadline still differ a little in the time that they have left. */
        misses += answered ? wait_ns > time_ns : wait_ns >= time_ns / 4 * 3;
    }
    return misses >= FEWEST_MISSES && misses > MISSES_PER_FIT * fits;
}

/* On a quiet route every request would be a probe if time alone decided. */
static bool probe_is_due(const tg_forecast *forecast, int64_t now_ns) {
    int64_t idle_ns = now_ns - forecast->called_at_ns, gap_ns = first_gap_ns << tg_min(forecast->probes, 2);
    return idle_ns >= (forecast->skipped >= SKIPS_PER_PROBE ? gap_ns : longest_gap_ns);
}

tg_call_plan tg_forecast_plan(tg_forecast *forecast, int64_t time_ns, int64_t now_ns) {
    tg_call_plan plan = {
        .probes = is_hopeless(forecast, time_ns), .at_ns = now_ns, .time_ns = time_ns, .patience_ns = time_ns};
    if (plan.probes && !probe_is_due(forecast, now_ns)) {
        forecast->skipped++;
        return (tg_call_plan){.skips = true};
    }
    forecast->called_at_ns = now_ns;
    forecast->skipped = 0;
    /* A server that has to load its model or fill its prefix cache never gets fast on calls that are all cut off. */
    if (plan.probes && ++forecast->probes % PROBES_PER_PATIENT_ONE == 0 && now_ns >= forecast->patient_until_ns) {
        plan.patience_ns = tg_max(time_ns, patience_ns);
        forecast->patient_until_ns = now_ns + 2 * plan.patience_ns;
    }
    return plan;
}

static size_t oldest_call(const tg_forecast *forecast) {
    size_t oldest = 0;
    for (size_t i = 1; i < forecast->count; i++)
        if (forecast->calls[i].start_at_ns < forecast->calls[oldest].start_at_ns) oldest = i;
    return oldest;
}

void tg_forecast_note(tg_forecast *forecast, const tg_call_plan *plan, int64_t wait_ns, bool answered) {
    if (plan->probes && answered && wait_ns <= plan->time_ns) {
        forecast->count = 0;
        forecast->probes = 0;
    }
    bool is_full = forecast->count == TG_FORECAST_CALLS;
    size_t place = is_full ? oldest_call(forecast) : forecast->count++;
    if (is_full && forecast->calls[place].start_at_ns > plan->at_ns) return;
    forecast->calls[place].start_at_ns = plan->at_ns;
    forecast->calls[place].wait_ns = wait_ns;
    forecast->calls[place].answered = answered;
}
