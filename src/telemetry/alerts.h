/* Rules over a moving window, for each lane. Does no I/O and reads no clock. */
#pragma once

#include "format/config_keys.h"
#include "telemetry/lanes.h"

typedef struct {
    tg_rule rule;
    const char *severity;
    int64_t least_input_tokens; /* shorter prompts give it no sample; 0 for all */
} tg_alert_rule;

enum { TG_MAX_ALERT_RULES = 16 };

/* Its texts are borrowed; whoever is configured with it makes copies. */
typedef struct {
    int64_t window_ns;
    tg_alert_rule rules[TG_MAX_ALERT_RULES];
    size_t rule_count;
    const char *webhook, *alertmanager; /* URLs, or NULL */
} tg_alert_settings;

tg_alert_settings tg_alert_defaults(void);
/* Reads the `alerts` section over the defaults, into a tg_alert_settings. Its row needs takes_parts. */
tg_key_reader tg_key_alerts;

/* One rule on one lane. What it points to lasts until the next call that takes a tg_alerts without const. */
typedef struct {
    const tg_lane *lane;
    const char *rule, *severity;
    bool firing;
    int64_t since_us; /* Unix time of the last change */
    double value;     /* in the rule's unit; NaN without one */
    int64_t n, misses;
    const char *finding; /* the top cause's id, or NULL */
    const char *text;    /* a sentence for a person */
} tg_alert;

typedef struct tg_alerts tg_alerts;
typedef void tg_alert_cb(void *user, const tg_alert *alert);

/* `on_change` hears of each alert that fires or resolves. The lanes must outlast it. */
tg_alerts *tg_alerts_new(const tg_lanes *lanes, tg_alert_cb *on_change, void *user);
void tg_alerts_free(tg_alerts *alerts);
/* Before the first record, and after each change of the settings or the lanes. */
void tg_alerts_configure(tg_alerts *alerts, const tg_alert_settings *settings, int64_t now_ns);
/* `lane` is that of the upstream which answered, else the route's. */
void tg_alerts_add(tg_alerts *alerts, const tg_lane *lane, const tg_record *record, int64_t now_ns);
/* Call it about ten times a second; it judges when that is due. */
void tg_alerts_tick(tg_alerts *alerts, int64_t now_ns, int64_t wall_us);
/* Every rule of every lane, firing or not. */
void tg_alerts_each(const tg_alerts *alerts, tg_alert_cb *visit, void *user);
