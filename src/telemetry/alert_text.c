#include "telemetry/alert_text.h"

#include <math.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/units.h"

static tg_shown show_span(int64_t ns) {
    const int64_t minute_ns = 60 * TG_SECOND;
    if (ns < TG_SECOND) return tg_show_ms(tg_ns_to_ms(ns));
    tg_shown shown;
    if (ns < 2 * minute_ns)
        snprintf(shown.text, sizeof shown.text, "%.3g s", tg_ns_to_s(ns));
    else
        snprintf(shown.text, sizeof shown.text, "%lld min", (long long)((ns + minute_ns / 2) / minute_ns));
    return shown;
}

static tg_shown show_value(const tg_rule *rule, double value) {
    if (rule->rate) return tg_show_percent(value);
    return rule->metric->is_speed ? tg_show_number(value) : tg_show_ms(value);
}

void tg_alert_text_begin(const tg_alert *alert, tg_buf *out) {
    const tg_lane_facts *lane = &alert->lane->facts;
    if (alert->firing)
        tg_buf_printf(out, "Firing (%s) on route %s", alert->severity, lane->route);
    else
        tg_buf_printf(out, "Resolved on route %s", lane->route);
    if (lane->upstream) tg_buf_printf(out, ", upstream %s", lane->upstream);
    tg_buf_add_str(out, ": ");
}

void tg_alert_text_add_reading(const tg_window_reading *seen, double value, int64_t window_ns, tg_buf *out) {
    const tg_gate *gate = &seen->gate;
    const tg_rule *rule = &gate->rule;
    tg_buf_add(out, tg_slice_trim((tg_slice){rule->text, rule->subject_length}));
    if (!gate->requests) {
        tg_buf_printf(out, " has had no call to measure in the last %s.", show_span(window_ns).text);
        return;
    }
    if (isnan(value))
        tg_buf_add_str(out, " has no finished call to measure");
    else
        tg_buf_printf(out, " is %s%s", show_value(rule, value).text, gate->failed ? " where calls succeed" : "");
    tg_buf_printf(out, ", against a %s of %s. In the last %s, %s of %s calls missed",
                  rule->is_upper ? "limit" : "floor", show_value(rule, rule->bound).text, show_span(window_ns).text,
                  tg_show_count(seen->missed_requests).text, tg_show_count(gate->requests).text);
    if (gate->failed) tg_buf_printf(out, ", %s of them by failing", tg_show_count(gate->failed).text);
    tg_buf_add_char(out, '.');
}

void tg_alert_text_add_outage(const tg_pulse *pulse, int64_t failing_ns, tg_buf *out) {
    tg_buf_printf(out, "none of the last %s calls has succeeded, over %s.", tg_show_count(pulse->failures).text,
                  show_span(failing_ns).text);
    if (pulse->silences)
        tg_buf_printf(out, " %s of them were given up before any output.", tg_show_count(pulse->silences).text);
}

void tg_alert_text_add_hang(int64_t in_flight, int64_t hanging_ns, tg_buf *out) {
    tg_buf_printf(out, "%s calls are under way, and none has succeeded for %s.", tg_show_count(in_flight).text,
                  show_span(hanging_ns).text);
}

void tg_alert_text_add_silence(const tg_lane *lane, int64_t silent_ns, tg_buf *out) {
    tg_buf_printf(
        out, "no probe has ended for %s, though one is due every %s. The monitor may have reached its daily cost cap.",
        show_span(silent_ns).text, show_span(lane->facts.probe_every_ns).text);
}

void tg_alert_text_add_finding(const tg_finding *finding, size_t calls, tg_buf *out) {
    tg_shown count = tg_show_count((int64_t)calls);
    if (strcmp(finding->cause, "unknown") == 0)
        tg_buf_printf(
            out, " A diagnosis of %s recent calls does not show why; tailgate diagnose --url runs the probes that may.",
            count.text);
    else
        tg_buf_printf(out, " Diagnosis of %s recent calls (%s): %s", count.text, finding->cause, finding->statement);
}
