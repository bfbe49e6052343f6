#include <unistd.h>

#include "base/clock.h"
#include "base/signals.h"
#include "cli/bench_job.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/report_output.h"
#include "cli/span_files.h"
#include "diagnose/joined_spans.h"
#include "load/probes.h"
#include "report/findings.h"
#include "report/html.h"
#include "run/folder_read.h"

static const int64_t default_duration_ns = 60 * TG_SECOND;

typedef struct {
    tg_bench_settings bench;
    tg_texts span_paths;
    const char *html_path;
} diagnose_settings;

static const tg_option own_options[] = {
    {"spans", TG_OPT_LIST, offsetof(diagnose_settings, span_paths), .value_name = "FILE",
     .help = "With RUN: the application's spans (OTLP, Jaeger or Zipkin), to blame one of its stages"},
    {"html", TG_OPT_TEXT, offsetof(diagnose_settings, html_path), .value_name = "FILE",
     .help = "With RUN: also write a web page, which with --spans has the slowest request's waterfall"},
    {0},
};

static const tg_option_group groups[] = {{"Traces", own_options, 0}, TG_BENCH_GROUPS, {0}};

static void show(const tg_analysis *analysis, bool json) {
    tg_summary_show(&analysis->summary, json);
    if (json) return;
    tg_buf text = {0};
    tg_style style = tg_style_of(STDOUT_FILENO);
    tg_write_findings(analysis, &style, &text);
    tg_output_result(&text);
}

static void on_record(void *analysis, const tg_record *record) { tg_analysis_add(analysis, record); }
static void on_traced_record(void *joined, const tg_record *record) { tg_joined_spans_add(joined, record); }

/* Which requests are the slow ones is known only after a first reading. */
static bool blame_stage(tg_run_pool *pool, const tg_span_set *spans, tg_analysis *analysis, tg_span_tree *slowest,
                        tg_error *err) {
    tg_joined_spans joined;
    tg_joined_spans_init(&joined, spans, &analysis->summary);
    bool was_read = tg_run_pool_read(pool, on_traced_record, &joined, err);
    tg_joined_spans_conclude(&joined, &analysis->findings);
    if (!joined.shares.traces[TG_SLOW_TRACES])
        tg_warnings_add(
            &analysis->summary.warnings, "spans_not_joined",
            "The spans hold the trace of no %srequest of this run, so no stage can be blamed. Export them "
            "during the run, from an application that follows the traceparent header and samples every request.",
            joined.joined ? "slow " : "");
    if (joined.slowest) tg_span_tree_build(slowest, joined.slowest);
    tg_joined_spans_deinit(&joined);
    return was_read;
}

static bool store_page(const char *path, const tg_analysis *analysis, const tg_span_tree *slowest, tg_error *err) {
    tg_buf page = {0};
    tg_html_run_with(analysis, &(tg_run_extras){.slow_trace = slowest->node_count ? slowest : NULL}, &page);
    bool stored = tg_html_store(path, tg_buf_slice(&page), err);
    tg_buf_deinit(&page);
    return stored;
}

static bool analyse(tg_run_pool *pool, tg_analysis *analysis, tg_error *err) {
    tg_analysis_init(analysis, &pool->manifest);
    if (!tg_run_pool_read(pool, on_record, analysis, err)) return false;
    tg_show_notes(pool);
    return tg_analysis_conclude_pool(analysis, pool, err);
}

/* The file that made a run may be given again for its rules, so with one the flags of a new run are no error. */
static bool check_flags_for_folder(const tg_arguments *arguments, tg_error *err) {
    static const tg_option_group allowed[] = {
        {"", own_options, 0}, {"", tg_judging_options, 0}, {"", tg_limit_options, 0}, {0}};
    diagnose_settings unused;
    void *field;
    tg_buf ignored = {0};
    for (size_t i = 0; i < arguments->given.count; i++) {
        const char *name = arguments->given.items[i];
        if (tg_option_find(allowed, &unused, tg_slice_of(name), &field) || strcmp(name, tg_config_option.name) == 0)
            continue;
        if (!arguments->config_path)
            return tg_fail(err, TG_ERR_USAGE, "give a run folder to read it, or --url to probe an endpoint",
                           "--%s is for a new run, and a run folder was given", name);
        tg_buf_printf(&ignored, " --%s", name);
    }
    if (ignored.len) tg_output_remark("note", "a run folder was given, so these have no effect:%s", ignored.ptr);
    tg_buf_deinit(&ignored);
    return true;
}

/* Having nothing to go on must not look like a clean bill of health. */
static tg_exit exit_of_reading(const tg_analysis *analysis, tg_error *err) {
    if (analysis->findings.count || analysis->tally.outcomes[TG_OK]) return TG_EXIT_OK;
    tg_summary_exit(&analysis->summary, err);
    return TG_EXIT_RUN_FAILED;
}

static tg_exit read_run(const diagnose_settings *settings, const tg_arguments *arguments, tg_error *err) {
    tg_limits = settings->bench.limits;
    tg_run_pool pool = {0};
    tg_analysis analysis = {0};
    tg_span_set *spans = tg_span_set_new();
    tg_span_tree slowest = {0};
    bool valid = check_flags_for_folder(arguments, err) && tg_run_pool_open(&pool, arguments->operands.items, 1, err) &&
                 tg_judging_apply(&settings->bench.judging, &pool.manifest, err) && analyse(&pool, &analysis, err) &&
                 tg_read_span_files(&settings->span_paths, spans, err) &&
                 (!settings->span_paths.count || blame_stage(&pool, spans, &analysis, &slowest, err)) &&
                 (!settings->html_path || store_page(settings->html_path, &analysis, &slowest, err));
    if (valid) show(&analysis, settings->bench.judging.json);
    tg_exit code = valid ? exit_of_reading(&analysis, err) : tg_exit_for(err);
    tg_span_tree_deinit(&slowest);
    tg_span_set_free(spans);
    tg_analysis_deinit(&analysis);
    tg_run_pool_deinit(&pool);
    return code;
}

static bool has_shown_output(const tg_analysis *analysis) {
    const tg_sketches *calls = &analysis->calls.calls;
    for (size_t i = 0; i < calls->count; i++)
        if (calls->items[i].flow != TG_FLOW_NONE) return true;
    return false;
}

/* Replies too slow to end in time are a result, as long as what came of them shows a cause. */
static tg_exit exit_without_an_end(const tg_analysis *analysis, tg_error *err) {
    static const char message[] = "no measured request ended within --duration",
                      remedy[] = "raise --duration, or lower the load or --output-tokens";
    if (!analysis->findings.count || !has_shown_output(analysis)) {
        tg_error_set(err, TG_ERR_RUN, remedy, message);
        return TG_EXIT_RUN_FAILED;
    }
    tg_output_remark("warning", "%s, so the findings rest on probes and unfinished replies; %s", message, remedy);
    return TG_EXIT_OK;
}

/* A missed rule is what this command explains, so that is no failure of its own. */
static tg_exit probe(tg_bench_job *job, tg_error *err) {
    tg_catch_interrupts();
    tg_bench_job_run(job, err);
    const tg_run *run = &job->run;
    if (!run->folder.path) return tg_exit_unfinished(err);
    tg_run_store(run, err);
    bool json = job->settings->judging.json, has_started = run->manifest.state != TG_RUN_NOT_STARTED;
    if (has_started || json) show(&run->analysis, json);
    if (has_started) tg_output_remark("run folder", "%s", run->folder.path);
    if (tg_interrupted()) return TG_EXIT_INTERRUPTED;
    if (!err->kind && !run->analysis.tally.outcomes[TG_OK] && !tg_tally_failed(&run->analysis.tally))
        return exit_without_an_end(&run->analysis, err);
    tg_summary_exit(&run->analysis.summary, err);
    return err->kind ? TG_EXIT_RUN_FAILED : TG_EXIT_OK;
}

static bool check_flags_for_url(const diagnose_settings *settings, tg_error *err) {
    if (!settings->bench.endpoint.url)
        return tg_fail(err, TG_ERR_USAGE,
                       "give a run folder, as in tailgate diagnose runs/baseline, or --url to probe an endpoint",
                       "there is nothing to diagnose");
    if (settings->bench.load.cold_start.command)
        return tg_fail(err, TG_ERR_USAGE, "time restarts with bench, or restart the server and then run diagnose",
                       "--cold-start does not fit into a diagnosis");
    if (settings->html_path)
        return tg_fail(err, TG_ERR_USAGE, "leave it out: the new run's folder gets a " TG_REPORT_FILE,
                       "--html needs a run that is over");
    for (size_t i = 0; i < settings->bench.labels.count; i++)
        if (tg_slice_starts(tg_slice_of(settings->bench.labels.items[i]), TG_LIT(TG_LABEL_PROBE "=")))
            return tg_fail(err, TG_ERR_USAGE, "choose another key",
                           "--label " TG_LABEL_PROBE " is set by this run for each probe");
    return !settings->span_paths.count ||
           tg_fail(err, TG_ERR_USAGE, "run first, export the spans, and then use tailgate diagnose RUN --spans FILE",
                   "--spans needs a run that is over");
}

static tg_exit run(void *untyped, const tg_arguments *arguments, tg_error *err) {
    diagnose_settings *settings = untyped;
    if (arguments->operands.count) return read_run(settings, arguments, err);
    if (!check_flags_for_url(settings, err)) return TG_EXIT_USAGE;
    tg_load_settings *load = &settings->bench.load;
    int64_t duration_ns = load->duration_ns < 0 ? default_duration_ns : load->duration_ns;
    load->duration_ns = TG_UNKNOWN;                              /* It is the whole run's, and not the load's. */
    if (!tg_option_given(arguments, "warmup")) load->warmup = 0; /* The probes do that. */
    tg_bench_job job;
    tg_probes probes;
    bool valid = tg_bench_job_init(&job, &settings->bench, arguments, err);
    job.command_name = "diagnose";
    if (valid) tg_probes_attach(&probes, &job.plan, &job.run.manifest, duration_ns, load->requests);
    tg_exit code = !valid                    ? tg_exit_for(err)
                   : settings->bench.dry_run ? tg_bench_job_show_preview(&job, err)
                                             : probe(&job, err);
    tg_bench_job_deinit(&job);
    return code;
}

const tg_command tg_diagnose_command = {
    .name = "diagnose",
    .summary = "Say which wait is to blame, from a run's records or by probing an endpoint",
    .usage = "RUN [flags] | --url URL [flags]",
    .examples = "tailgate diagnose runs/baseline --slo 'ttft.p95<=500ms'\n"
                "tailgate diagnose --url 127.0.0.1:8000 --concurrency 32 --duration 20s\n"
                "tailgate diagnose runs/baseline --spans spans.json --json\n",
    .groups = groups,
    .settings_size = sizeof(diagnose_settings),
    .most_operands = 1,
    .run = run,
};
