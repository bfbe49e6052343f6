/* An alert in words. They hold no angle brackets, which Slack would read as markup, and nothing that a server wrote. */
#pragma once

#include "diagnose/finding.h"
#include "telemetry/alerts.h"
#include "telemetry/pulse.h"
#include "telemetry/window.h"

/* Its state and its lane. One of the next four follows. */
void tg_alert_text_begin(const tg_alert *alert, tg_buf *out);
void tg_alert_text_add_reading(const tg_window_reading *seen, double value, int64_t window_ns, tg_buf *out);
void tg_alert_text_add_outage(const tg_pulse *pulse, int64_t failing_ns, tg_buf *out);
void tg_alert_text_add_hang(int64_t in_flight, int64_t hanging_ns, tg_buf *out);
void tg_alert_text_add_silence(const tg_lane *lane, int64_t silent_ns, tg_buf *out);

void tg_alert_text_add_finding(const tg_finding *finding, size_t calls, tg_buf *out);
