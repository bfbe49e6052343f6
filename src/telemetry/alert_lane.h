/* The alerts of one lane: when each fires and resolves. Only the other alert files include this. */
#pragma once

#include "diagnose/recent.h"
#include "telemetry/alerts.h"
#include "telemetry/pulse.h"
#include "telemetry/window.h"

/* An alert with the memory that it points to. */
typedef struct {
    tg_alert shown;
    char *rule, *severity;
    tg_buf text;
    int64_t fired_at_ns, changed_at_ns;
    int64_t inside_since_ns; /* TG_UNKNOWN while it is outside */
} tg_alarm;

typedef struct {
    tg_alarm alarm;
    tg_rule rule;
    int64_t least_input_tokens, least_cached_tokens;
    bool needs_model;
    tg_window *window;
} tg_rule_alarm;

enum { TG_MAX_LANE_RULES = 2 * TG_MAX_ALERT_RULES }; /* with those of its budget */

/* A zeroed one has no alerts. */
typedef struct {
    const tg_lane *lane; /* NULL while it is not judged */
    tg_rule_alarm *rules[TG_MAX_LANE_RULES];
    size_t rule_count;
    tg_alarm outage, no_probes; /* each has a rule only where it is in use */
    tg_pulse pulse;
    tg_recent_calls recent;
} tg_lane_alerts;

/* What judging needs to know. */
typedef struct {
    int64_t now_ns, wall_us, window_ns;
    double confidence;
    tg_alert_cb *on_change;
    void *user;
} tg_alert_look;

/* Keeps the alerts that the settings still have, and resolves the others. Without a lane, none is kept. */
void tg_lane_alerts_configure(tg_lane_alerts *alerts, const tg_lane *lane, const tg_alert_settings *settings,
                              const tg_alert_look *look);
void tg_lane_alerts_add(tg_lane_alerts *alerts, const tg_record *record, tg_leaving leaving, int64_t now_ns);
void tg_lane_alerts_judge(tg_lane_alerts *alerts, const tg_alert_look *look);
void tg_lane_alerts_each(const tg_lane_alerts *alerts, tg_alert_cb *visit, void *user);
