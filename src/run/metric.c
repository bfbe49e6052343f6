#include "run/metric.h"

#include <math.h>

#include "base/clock.h"

static double ms_or_nan(int64_t ns) { return ns < 0 ? NAN : tg_ns_to_ms(ns); }

static double ttft(const tg_record *record) { return ms_or_nan(record->ttft_ns); }
static double ttfa(const tg_record *record) { return ms_or_nan(record->ttfa_ns); }
static double e2e(const tg_record *record) { return ms_or_nan(record->e2e_ns); }
static double tpot(const tg_record *record) { return ms_or_nan(record->tpot_ns); }
static double lag(const tg_record *record) { return ms_or_nan(record->lag_ns); }
static double tps(const tg_record *record) { return record->tpot_ns > 0 ? 1 / tg_ns_to_s(record->tpot_ns) : NAN; }

/* The first event's characters are left out, as its token is: they were there when the span began. */
static double cps(const tg_record *record) {
    int64_t span_ns = record->e2e_ns - record->ttft_ns - tg_max(0, record->step_ns[TG_VALIDATE]);
    if (record->tpot_ns <= 0 || record->ttft_ns < 0 || span_ns <= 0 || record->chars < 0) return NAN;
    return (double)tg_max(0, record->chars - tg_max(0, record->first_chars)) / tg_ns_to_s(span_ns);
}

const tg_metric tg_metrics[TG_METRIC_COUNT] = {
    [TG_TTFT] = {"ttft", "ttft_ms", ttft, .from_start = true, .needs_stream = true},
    [TG_TTFA] = {"ttfa", "ttfa_ms", ttfa, .from_start = true, .needs_stream = true},
    [TG_E2E] = {"e2e", "e2e_ms", e2e, .from_start = true},
    [TG_TPOT] = {"tpot", "tpot_ms", tpot, .needs_stream = true},
    [TG_ITL] = {"itl", "itl_ms", NULL, .needs_stream = true},
    [TG_TPS] = {"tps", "tps", tps, .is_speed = true, .needs_stream = true},
    [TG_CPS] = {"cps", "cps", cps, .is_speed = true, .needs_stream = true},
    [TG_LAG] = {"lag", "lag_ms", .value = lag},
};

static double none(const tg_record *record) {
    (void)record;
    return NAN;
}

const tg_metric tg_milestone_metric = {"milestone", "milestones", none, .from_start = true};
