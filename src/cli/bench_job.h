/* From the flags of `bench` to a finished run. */
#pragma once

#include "base/limits.h"
#include "cli/endpoint_options.h"
#include "cli/judging.h"
#include "cli/load_options.h"
#include "cli/shard_options.h"
#include "cli/workload_options.h"

typedef struct {
    tg_endpoint_settings endpoint;
    tg_load_settings load;
    tg_workload_settings workload;
    tg_judging_settings judging;
    tg_limit_set limits;
    tg_shard_settings sharding; /* only bench itself has these flags */
    tg_texts labels, prices, metrics_urls;
    double max_cost;
    const char *out;
    bool yes, dry_run;
    const tg_workload *shared_workload; /* or NULL: another job's, so that a file is read once */
} tg_bench_settings;

extern const tg_option tg_run_options[];
/* For a command with further flags, whose settings begin with a tg_bench_settings. */
/* clang-format off */
#define TG_BENCH_GROUPS \
    {"Endpoint", tg_endpoint_options, offsetof(tg_bench_settings, endpoint)}, \
    {"Load", tg_load_options, offsetof(tg_bench_settings, load)}, \
    {"Requests", tg_workload_options, offsetof(tg_bench_settings, workload)}, \
    {"Gates and output", tg_judging_options, offsetof(tg_bench_settings, judging)}, \
    {"Run and cost", tg_run_options, 0}, \
    {"With --api custom", tg_custom_options, offsetof(tg_bench_settings, endpoint)}, \
    {"Connections", tg_transport_options, offsetof(tg_bench_settings, endpoint.origin)}, \
    {"Limits", tg_limit_options, offsetof(tg_bench_settings, limits)}
/* clang-format on */
extern const tg_option_group tg_bench_groups[];

/* The values of --price, of which there is one at least. */
bool tg_price_from_flags(const tg_texts *prices, tg_price *price, tg_error *err);

/* Borrows the settings and the arguments, and must not be moved. */
typedef struct {
    const tg_bench_settings *settings;
    const tg_arguments *arguments;
    tg_endpoint endpoint;
    tg_workload_files files;
    tg_spend spend;
    tg_metrics_sources metrics;
    tg_progress progress;
    tg_bench_plan plan;
    tg_run run;
    tg_buf shards_folder, own_folder; /* of a shard */
    uint64_t content_digest;          /* likewise */
    /* A command other than bench may set these after tg_bench_job_init. */
    const char *command_name;
    /* The requests of all its runs if each takes so long, for the size check and the preview. */
    double (*count_requests)(const void *user, double request_s);
    const void *count_user;
} tg_bench_job;

/* Checks everything and sends nothing. Call tg_bench_job_deinit whatever the result. */
bool tg_bench_job_init(tg_bench_job *job, const tg_bench_settings *settings, const tg_arguments *arguments,
                       tg_error *err);
void tg_bench_job_deinit(tg_bench_job *job);
/* Checks the size, and finds the server's address and model. tg_bench_job_run begins with this. */
bool tg_bench_job_find_endpoint(tg_bench_job *job, tg_error *err);
/* After a failure too, the run has a folder if anything was sent. */
bool tg_bench_job_run(tg_bench_job *job, tg_error *err);

/* Parts of tg_bench_job_init. The first reads --shard and --start-at, and checks the run's folder. The second gives a
 * shard its part of the finished plan. */
bool tg_bench_job_place(tg_bench_job *job, tg_error *err);
bool tg_bench_job_deal(tg_bench_job *job, tg_error *err);
/* Says on stderr which part that is, and when it starts. */
void tg_bench_job_announce(const tg_bench_job *job);

/* Puts the title and the description in the run's manifest. */
void tg_bench_job_describe(tg_bench_job *job);
/* What --dry-run prints: sample requests, and the expected tokens and cost. */
bool tg_bench_job_preview(tg_bench_job *job, tg_buf *out, tg_error *err);
/* Prints that. */
tg_exit tg_bench_job_show_preview(tg_bench_job *job, tg_error *err);
/* Whether it sends a key to a public host. */
bool tg_bench_job_may_be_billed(const tg_bench_job *job);
/* Fails for a large plan on what may be a paid API, unless the user has agreed to it. */
bool tg_bench_job_check_size(const tg_bench_job *job, tg_error *err);
