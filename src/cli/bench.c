#include "base/signals.h"
#include "cli/bench_job.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/relations.h"
#include "cli/watch_options.h"

typedef struct {
    tg_bench_settings bench;
    const char *listen, *read_key_env, *spans;
    bool otlp;
} watched_settings;

#define AT(member) .offset = offsetof(watched_settings, member)

static const tg_option watch_options[] = {
    {"listen", TG_OPT_TEXT, AT(listen), .value_name = "HOST:PORT",
     .help = "Serve /metrics, /status and the live page here during the run; port 0 picks a free one"},
    {"read-key-env", TG_OPT_TEXT, AT(read_key_env), .value_name = "VARIABLE",
     .help = "The variable that holds the key to those pages; needed off loopback"},
    {"spans", TG_OPT_TEXT, AT(spans), .value_name = "FILE",
     .help = "Append each request's span to this file, for tailgate trace"},
    {"otlp", TG_OPT_FLAG, AT(otlp),
     .help = "Export each request's span to the collector that the OTEL_* variables name"},
    {0},
};

static const tg_option_group groups[] = {
    TG_BENCH_GROUPS,
    {"Many machines", tg_shard_options, offsetof(watched_settings, bench.sharding)},
    {"Watching", watch_options, 0},
    {0}};
static const tg_flag_relation relations[] = {{"read-key-env", .needs = "listen"}, {0}};

/* Whatever went wrong, what was measured is shown. */
static tg_exit summarise(const tg_run *run, bool json, tg_error *err) {
    const tg_summary *summary = &run->analysis.summary;
    tg_run_store(run, err);
    bool has_started = run->manifest.state != TG_RUN_NOT_STARTED;
    if (has_started || json) tg_analysis_show(&run->analysis, json);
    if (has_started) tg_output_remark("run folder", "%s", run->folder.path);
    if (tg_interrupted()) return TG_EXIT_INTERRUPTED;
    /* A launcher ends or repeats what fails, so a shard fails only if it could not do its part. */
    if (tg_is_one_shard(&run->manifest)) return err->kind ? TG_EXIT_RUN_FAILED : TG_EXIT_OK;
    return tg_summary_exit(summary, err);
}

static bool load_spans(const tg_bench_job *job, const watched_settings *settings, tg_span_settings **spans,
                       tg_error *err) {
    if (!settings->spans && !settings->otlp) return true;
    if (!job->endpoint.sends_traceparent)
        return tg_fail(err, TG_ERR_USAGE, "leave the header out",
                       "with spans, each request's traceparent names its own span");
    *spans = tg_load_span_settings(&(tg_span_wishes){.file = settings->spans, .skips_collector = !settings->otlp});
    return !settings->otlp || (*spans && (*spans)->url) ||
           tg_fail(err, TG_ERR_USAGE,
                   "set OTEL_EXPORTER_OTLP_ENDPOINT as in http://127.0.0.1:4318, and neither OTEL_SDK_DISABLED nor "
                   "OTEL_TRACES_EXPORTER",
                   "--otlp: the OTEL_* variables name no collector that can be used");
}

static void look(void *user, tg_lanes *lanes) {
    const tg_session_watch *watched = user;
    for (size_t i = 0; i < lanes->count; i++) lanes->items[i]->in_flight = watched->in_flight;
}

/* The gates are the page's budget. Nobody is alerted. */
static bool start_watch(tg_bench_job *job, const watched_settings *settings, const tg_span_settings *spans,
                        tg_session_watch *watched, tg_error *err) {
    tg_page_address pages;
    if (settings->listen && !tg_page_address_read(settings->listen, settings->read_key_env, &pages, err)) return false;
    const tg_origin *origin = &job->endpoint.origin;
    tg_lane_facts lanes[2] = {
        {.route = "bench", .host = origin->url.host, .port = origin->url.port, .budget = job->run.manifest.rules}};
    lanes[1] = lanes[0];
    lanes[1].upstream = origin->authority.ptr;
    tg_alert_settings alerts = tg_alert_defaults();
    alerts.rule_count = 0;
    *watched = (tg_session_watch){
        .route = lanes[1].route, .upstream = lanes[1].upstream, .sampler = spans ? spans->sampler : (tg_sampler){0}};
    tg_watch_settings wanted = {
        .command = "bench", .measures = settings->listen, .spans = spans, .on_trouble = tg_say_trouble};
    watched->watch = tg_watch_start(&wanted, &(tg_watch_subject){lanes, TG_COUNT(lanes), &alerts, look, watched}, err);
    job->plan.watched = watched;
    return watched->watch && (!settings->listen || tg_open_pages(watched->watch, &pages, err));
}

static tg_exit measure(tg_bench_job *job, const watched_settings *settings, tg_error *err) {
    tg_catch_interrupts();
    tg_span_settings *spans = NULL;
    tg_session_watch watched = {0};
    if (load_spans(job, settings, &spans, err) &&
        (!(spans || settings->listen) || start_watch(job, settings, spans, &watched, err)))
        tg_bench_job_run(job, err);
    job->plan.watched = NULL;
    tg_telemetry_counts counts = tg_watch_stop(watched.watch);
    tg_span_settings_free(spans);
    tg_say_losses(&counts);
    if (job->run.folder.path) return summarise(&job->run, job->settings->judging.json, err);
    return tg_exit_unfinished(err);
}

static tg_exit run(void *untyped, const tg_arguments *arguments, tg_error *err) {
    const watched_settings *settings = untyped;
    if (!tg_check_relations(relations, arguments, err)) return TG_EXIT_USAGE;
    tg_bench_job job;
    bool valid = tg_bench_job_init(&job, &settings->bench, arguments, err);
    if (valid) tg_bench_job_announce(&job);
    tg_exit code = !valid                    ? tg_exit_for(err)
                   : settings->bench.dry_run ? tg_bench_job_show_preview(&job, err)
                                             : measure(&job, settings, err);
    tg_bench_job_deinit(&job);
    return code;
}

const tg_command tg_bench_command = {
    .name = "bench",
    .summary = "Load-test an endpoint and gate on its latency",
    .usage = "--url URL [flags]",
    .examples = "tailgate bench --url 127.0.0.1:8000 --concurrency 50 --requests 500 --slo 'e2e.p99<=1s'\n"
                "tailgate bench --url 127.0.0.1:8000 --rate 20 --slo 'ttft.p95<=200ms' --json\n"
                "tailgate bench --url 127.0.0.1:8000 --profile chat=3,code=1 --price in=3,out=15 --dry-run\n"
                "tailgate bench --url 127.0.0.1:8000 --rate 200 --duration 5m --shard 0/4 --dry-run\n",
    .groups = groups,
    .settings_size = sizeof(watched_settings),
    .run = run,
};
