/* Rules over a moving window, for each lane. Does no I/O and reads no clock. docs/alerts.md gives the method. */
#pragma once

#include "telemetry/alert_settings.h"

/* Two alerts need no rule. These stand in its place. */
#define TG_ALERT_OUTAGE "outage"
#define TG_ALERT_NO_PROBES "no_probes"

/* One rule on one lane. What it points to lasts until the next call that takes a tg_alerts without const. */
typedef struct {
    const tg_lane *lane;
    const char *rule, *severity;
    const tg_rule *parsed; /* NULL for those two */
    bool is_budget;        /* a rule of the lane's own: it is measured, has an empty severity and never fires */
    bool firing;
    int64_t since_us;                    /* Unix time of the last change; 0 before the first */
    int64_t fired_us;                    /* likewise, of the last firing */
    double value;                        /* milliseconds, a speed or a share; NaN without one */
    int64_t n, misses;                   /* requests */
    int64_t total_samples, total_misses; /* the gate's, since the rule was configured; gaps for itl */
    bool is_outside;                     /* the bare estimate is beyond the bound */
    const char *finding;                 /* the top cause's id, or NULL */
    const char *text;                    /* a sentence for a person, as of the last change; empty before the first */
} tg_alert;

typedef struct tg_alerts tg_alerts;
typedef void tg_alert_cb(void *user, const tg_alert *alert);

/* `on_change` hears of each alert that fires or resolves. The lanes must outlast it. */
tg_alerts *tg_alerts_new(const tg_lanes *lanes, tg_alert_cb *on_change, void *user);
void tg_alerts_free(tg_alerts *alerts);
/* Before the first record, and after each change of the settings or the lanes. It resolves the alerts that are gone. */
void tg_alerts_configure(tg_alerts *alerts, const tg_alert_settings *settings, int64_t now_ns);
/* `lane` is that of the upstream which answered, else the route's. */
void tg_alerts_add(tg_alerts *alerts, const tg_lane *lane, const tg_record *record, int64_t now_ns);
/* Call it about ten times a second; it judges when that is due. */
void tg_alerts_tick(tg_alerts *alerts, int64_t now_ns, int64_t wall_us);
/* Every alert of every lane, firing or not, with its figures as of now. The only upstream of a route has none of its
 * own. */
void tg_alerts_each(const tg_alerts *alerts, tg_alert_cb *visit, void *user);
