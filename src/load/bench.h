/* One whole run: connect, cold starts, calibration, warm-up, the measured load, and its folder. */
#pragma once

#include "load/cold_start.h"
#include "load/server_metrics.h"

typedef struct {
    tg_endpoint *endpoint; /* resolved, and with its model */
    tg_workload workload;
    tg_load load;
    tg_load share; /* what a shard sends of that; zeroed for a run that is not shared */
    int64_t warmup, threads;
    tg_cold_start cold_start;
    tg_spend *spend;             /* or NULL */
    tg_progress *progress;       /* or NULL */
    tg_session_watch *watched;   /* or NULL */
    const char *out;             /* NULL for a new folder under runs/ */
    tg_metrics_sources *metrics; /* or NULL */
    /* If set, it sends up to so many requests before the warm-up. It gets measure_user. */
    void (*probe)(void *user, tg_session *session);
    int64_t most_probes;
    /* If set, it sends the measured load, once the session has warmed up. */
    void (*measure)(void *user, tg_session *session);
    void *measure_user;
    bool is_calibrated; /* by an earlier run of the same workload */
} tg_bench_plan;

typedef struct {
    tg_manifest manifest;
    tg_analysis analysis; /* concluded, if there is a folder */
    tg_folder folder;     /* its path is NULL where nothing was sent, and then there is no folder */
} tg_run;

void tg_run_init(tg_run *run);
void tg_run_deinit(tg_run *run);
/* Writes the summary and the page, if it has a folder. An error that `err` holds already stays. */
void tg_run_store(const tg_run *run, tg_error *err);

/* The highest concurrency that the limit on open files allows. */
int64_t tg_bench_most_slots(const tg_bench_plan *plan);
/* Gives a load that has no end of its own a count, or with gates a limit and the order to stop at their verdict. */
void tg_bench_settle_count(tg_bench_plan *plan, tg_manifest *manifest);
/* The caller has put the rules, labels and description in the run's manifest. Its state tells how far the run got.
 * tg_run_store follows it. */
bool tg_bench_run(tg_bench_plan *plan, tg_run *run, tg_error *err);
/* For a plan's `measure`: tops up the connections, since a server may have closed those that stood idle. */
void tg_bench_connect_ahead(tg_session *session, const tg_load *load, double request_s);
