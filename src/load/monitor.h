/* Probes endpoints on a fixed schedule and gives the records to a watch. Each endpoint has a thread, so that nothing
 * which one of them waits for can delay another. */
#pragma once

#include "llm/endpoint.h"
#include "load/monitor_spend.h"
#include "run/cost.h"
#include "run/tally.h"
#include "telemetry/watch.h"
#include "workload/workload.h"

/* Its owner fills in the first group, and may read the second once the monitor has run. */
typedef struct {
    char name[80];
    const char *vendor; /* or NULL */
    tg_endpoint endpoint;
    tg_workload workload; /* made-up prompts, or one text */
    int64_t every_ns, timeout_ns;
    bool has_price;
    tg_price price;
    tg_error no_model; /* why the server has not named its model, if it was asked in vain */

    tg_tally tally;
    int64_t over_cost, over_time; /* probes that were due and not sent: for the cap, and because it was busy */
} tg_probed;

typedef struct {
    tg_probed *probed;
    size_t count;
    int64_t requests, duration_ns; /* for each endpoint; TG_UNKNOWN for no limit */
    tg_sampler sampler;

    /* From the endpoints' threads, one at a time. */
    void (*on_record)(void *user, const tg_probed *probed, const tg_record *record);
    /* When an endpoint starts to fail or fails in a new way, and with NULL when it answers again. */
    void (*on_health)(void *user, const tg_probed *probed, const tg_error *problem);
    void (*on_warning)(void *user, const tg_error *problem);
    void *user;
} tg_monitor_plan;

/* Fails if its price leaves a probe's cost without a bound, or above this limit. Sends nothing. */
bool tg_probed_check_cost(const tg_probed *probed, double daily_limit, tg_error *err);

typedef struct tg_monitor tg_monitor;

/* Borrows the plan. Free it after the watch has stopped. */
tg_monitor *tg_monitor_new(const tg_monitor_plan *plan);
void tg_monitor_free(tg_monitor *monitor);
/* What its watch is to be started with. */
tg_watch_subject tg_monitor_subject(tg_monitor *monitor, const tg_alert_settings *alerts);
/* Until the plan's limits, or an interrupt, which cancels the probes under way. */
bool tg_monitor_run(tg_monitor *monitor, tg_watch *watch, tg_daily_spend *spend, tg_error *err);
