#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/path.h"
#include "base/secret.h"
#include "base/signals.h"
#include "cli/bench_job.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "load/capacity_words.h"
#include "report/html.h"
#include "run/folder_read.h"

#define CAPACITY_FILE "capacity.json"

typedef struct {
    tg_bench_settings bench;
    int64_t hold_ns, drain_timeout_ns;
    double resolution;
} capacity_settings;

#define AT(member) .offset = offsetof(capacity_settings, member)

static const tg_option options[] = {
    {"hold", TG_OPT_DURATION, AT(hold_ns), .initial = "5s", .positive = true,
     .help = "The least time that a step holds its load, unless --duration fixes it"},
    {"resolution", TG_OPT_SHARE, AT(resolution), .initial = "5%",
     .help = "Stop bisecting once a pass and a failure are this near"},
    {"drain-timeout", TG_OPT_DURATION, AT(drain_timeout_ns), .initial = "60s",
     .help = "How long to wait between steps for the server to be idle again"},
    {0},
};

static const tg_option_group groups[] = {{"Search", options, 0}, TG_BENCH_GROUPS, {0}};

/* Must not be moved. */
typedef struct {
    tg_bench_settings step_settings; /* as bench would take them for the step at hand */
    char load_text[32];
    tg_bench_job job;
    tg_manifest judging; /* the rules and labels that each step's manifest gets */
    tg_capacity capacity;
    tg_capacity_report report;
    tg_run_state state;
    char *folder;
    tg_buf title, message;
} search;

static void set_load(search *self, double load) {
    tg_load_settings *settings = &self->step_settings.load;
    snprintf(self->load_text, sizeof self->load_text, "%.7g", load);
    *(settings->rate ? &settings->rate : &settings->concurrency) = self->load_text;
}

static bool check_flags(const tg_bench_settings *settings, const tg_arguments *arguments, tg_error *err) {
    if (tg_option_given(arguments, "trace"))
        return tg_fail(err, TG_ERR_USAGE, "replay it with bench and --speed, or search with --rate and --dataset",
                       "--trace has its own arrivals, and capacity chooses the load");
    if (settings->load.cold_start.command)
        return tg_fail(err, TG_ERR_USAGE, "time it with bench",
                       "--cold-start does not apply: capacity is that of a warm server");
    if (settings->workload.cache == TG_CACHE_BOTH)
        return tg_fail(err, TG_ERR_USAGE, "search once with --cache cold and once with --cache warm",
                       "--cache both would give a step two capacities");
    if (!settings->load.rate && !settings->load.concurrency)
        return tg_fail(err, TG_ERR_USAGE,
                       "add --concurrency 1..64, --rate 1..100, or a list such as --concurrency 10,50,100",
                       "the loads to try are missing");
    if (settings->load.rate && settings->load.concurrency && strpbrk(settings->load.concurrency, ".,"))
        return tg_fail(err, TG_ERR_USAGE, "give the range to one of them",
                       "with --rate, --concurrency is a cap and must be one number");
    return settings->judging.rules.count || tg_fail(err, TG_ERR_USAGE, "add one, as in --slo 'e2e.p95<=2s'",
                                                    "--slo is missing: capacity is the highest load that meets a rule");
}

static bool check_folder_free(const char *folder, tg_error *err) {
    return !folder || access(tg_path_in(folder, CAPACITY_FILE).text, F_OK) != 0 ||
           tg_fail(err, TG_ERR_USAGE, "choose another --out, or move it away", "%s already holds a capacity search",
                   folder);
}

static double count_requests(const void *user, double request_s) {
    const search *self = user;
    return tg_capacity_most_requests(&self->capacity, &self->judging.rules, request_s);
}

static bool plan_search(search *self, const capacity_settings *settings, const tg_arguments *arguments, tg_error *err) {
    const tg_load_settings *load = &settings->bench.load;
    tg_capacity *capacity = &self->capacity;
    *capacity = (tg_capacity){.plan = &self->job.plan,
                              .length = {settings->hold_ns, load->duration_ns, load->requests},
                              .drain_timeout_ns = settings->drain_timeout_ns};
    if (!check_flags(&settings->bench, arguments, err)) return false;
    if (!tg_load_range_parse(tg_slice_of(load->rate ? load->rate : load->concurrency), load->rate != NULL,
                             &capacity->range, err)) {
        tg_error_locate(err, "%s", load->rate ? "--rate" : "--concurrency");
        return false;
    }
    capacity->range.resolution = settings->resolution;
    capacity->range.has_fixed_steps = tg_step_length_is_fixed(capacity->length);
    self->report = (tg_capacity_report){.arguments = &arguments->shown_args,
                                        .cost = NAN,
                                        .is_rate = capacity->range.is_rate,
                                        .is_sweep = capacity->range.listed_count > 0,
                                        .from = capacity->range.from,
                                        .to = capacity->range.to};
    set_load(self, capacity->range.from);
    if (!tg_bench_job_init(&self->job, &self->step_settings, arguments, err) ||
        !tg_judging_apply(&settings->bench.judging, &self->judging, err))
        return false;
    tg_buf_add(&self->judging.labels, tg_buf_slice(&self->job.run.manifest.labels));
    if (!load->rate) tg_load_range_cap(&capacity->range, (double)tg_bench_most_slots(&self->job.plan));
    self->job.command_name = "capacity";
    self->job.count_requests = count_requests;
    self->job.count_user = self;
    self->job.run.manifest.until_decided = true;
    self->job.plan.load.samples = TG_UNKNOWN;
    return settings->bench.dry_run || check_folder_free(settings->bench.out, err);
}

static tg_capacity_verdict conclude(search *self) {
    return tg_capacity_describe(&self->capacity, &self->judging.rules, self->state, &self->message);
}

static bool store(search *self, tg_error *err) {
    tg_capacity_verdict verdict = conclude(self);
    tg_buf json = {0};
    tg_capacity_report_json(&self->report, &verdict, self->state, &json);
    bool stored = tg_folder_put_file(self->folder, CAPACITY_FILE, tg_buf_slice(&json), err);
    tg_buf page = {0};
    tg_html_capacity(tg_buf_slice(&json), &page);
    stored = stored && tg_folder_put_file(self->folder, TG_REPORT_FILE, tg_buf_slice(&page), err);
    tg_buf_deinit(&page);
    tg_buf_deinit(&json);
    return stored;
}

/* A step's doubts about itself stay with it, but those about the workload bear on the answer. */
static void pass_on_warnings(search *self, const tg_step *step, const tg_warnings *warnings) {
    static const char *const of_one_step[] = {"few_samples", "survivor_bias", "cut_short", "client_saturated",
                                              "concurrency_cap"};
    for (size_t i = 0; i < warnings->count; i++) {
        bool is_general = true;
        for (size_t j = 0; j < TG_COUNT(of_one_step); j++)
            is_general &= strcmp(warnings->items[i].code, of_one_step[j]) != 0;
        bool explains_step = step->reason == TG_STEP_CLIENT && strcmp(warnings->items[i].code, "few_samples") != 0;
        if (is_general || explains_step)
            tg_capacity_report_warn(&self->report, warnings->items[i].code, warnings->items[i].message);
    }
}

/* Each line comes as its step ends. With --json it is progress. */
static void show_step(search *self, const char *name) {
    const tg_step *step = &self->capacity.steps[self->capacity.count - 1];
    const tg_summary *summary = &self->job.run.analysis.summary;
    bool json = self->step_settings.judging.json;
    tg_style style = tg_style_of(json ? STDERR_FILENO : STDOUT_FILENO);
    tg_capacity_row row = tg_capacity_describe_step(step, name);
    tg_buf lines = {0};
    tg_capacity_report_add(&self->report, &row, summary, &style, &lines);
    if (json)
        fputs(tg_buf_str(&lines), stderr);
    else
        tg_output_result(&lines);
    tg_buf_deinit(&lines);
    pass_on_warnings(self, step, &summary->warnings);
}

static bool begin_run(search *self, const tg_step *step, tg_error *err) {
    tg_run *run = &self->job.run;
    tg_run_deinit(run);
    tg_run_init(run);
    tg_buf_add(&run->manifest.labels, tg_buf_slice(&self->judging.labels));
    set_load(self, step->load);
    tg_capacity_prepare(&self->capacity, step);
    tg_bench_job_describe(&self->job);
    return tg_judging_apply(&self->step_settings.judging, &run->manifest, err);
}

/* Gives the state of the search after it. */
static tg_run_state take_step(search *self, const tg_step *step, tg_error *err) {
    tg_run *run = &self->job.run;
    size_t before = self->capacity.count;
    char name[64];
    snprintf(name, sizeof name, "%02zu-%s-%.7g", before + 1, self->report.is_rate ? "rate" : "concurrency", step->load);
    tg_path path = tg_path_in(self->folder, name);
    self->job.plan.out = path.text;
    if (begin_run(self, step, err)) tg_capacity_run_step(&self->capacity, step, run, err);
    self->job.plan.out = NULL;
    tg_run_store(run, err);
    if (self->capacity.count > before) show_step(self, name);
    if (self->job.plan.spend) self->report.cost = atomic_load(&self->job.spend.committed);
    if (tg_interrupted()) return TG_RUN_INTERRUPTED;
    if (before && self->job.plan.spend && atomic_load(&self->job.spend.exhausted)) {
        if (run->manifest.state == TG_RUN_NOT_STARTED) *err = (tg_error){0};
        if (!err->kind) return TG_RUN_COST_LIMIT;
    }
    if (err->kind) return self->capacity.count ? TG_RUN_ABORTED : TG_RUN_NOT_STARTED;
    if (run->manifest.state != TG_RUN_COMPLETE) return run->manifest.state;
    /* Where nothing succeeds at the lowest load, the error says why and no further step can help. */
    if (!before) tg_summary_exit(&run->analysis.summary, err);
    return err->kind ? TG_RUN_COMPLETE : TG_RUN_RUNNING;
}

static tg_exit exit_code(const search *self, const tg_capacity_answer *answer, const tg_error *err) {
    static const tg_exit when_unsure[] = {[TG_INCONCLUSIVE_STAYS] = TG_EXIT_INCONCLUSIVE,
                                          [TG_INCONCLUSIVE_PASSES] = TG_EXIT_OK,
                                          [TG_INCONCLUSIVE_FAILS] = TG_EXIT_GATE_FAILED};
    if (self->state == TG_RUN_INTERRUPTED) return TG_EXIT_INTERRUPTED;
    bool server_failed = answer->limit == TG_LIMIT_RULE || answer->limit == TG_LIMIT_BACKLOG;
    if (server_failed && !answer->best) return TG_EXIT_GATE_FAILED;
    if (err->kind) return TG_EXIT_RUN_FAILED;
    if (self->state == TG_RUN_COMPLETE && (server_failed || answer->limit == TG_LIMIT_RANGE)) return TG_EXIT_OK;
    tg_inconclusive_policy policy = self->judging.on_inconclusive;
    bool measured_nothing = answer->wall && answer->wall->reason == TG_STEP_NO_SAMPLES;
    return measured_nothing && policy == TG_INCONCLUSIVE_PASSES ? TG_EXIT_INCONCLUSIVE : when_unsure[policy];
}

static tg_exit finish(search *self, tg_error *err) {
    tg_capacity_answer answer = tg_capacity_conclude(&self->capacity.range, self->capacity.steps, self->capacity.count);
    if (answer.is_erratic)
        tg_capacity_report_warn(
            &self->report, "erratic",
            "A load passed although it, or a lower one, also failed: the server is not steady, or sits on a rule's "
            "bound. Leave a margin, and raise --hold for a firmer answer.");
    tg_error not_stored;
    if (!store(self, &not_stored) && !err->kind) {
        *err = not_stored;
        self->state = TG_RUN_ABORTED;
    }
    tg_capacity_verdict verdict = conclude(self);
    tg_style style = tg_style_of(STDOUT_FILENO);
    tg_buf text = {0};
    if (self->step_settings.judging.json)
        tg_capacity_report_json(&self->report, &verdict, self->state, &text);
    else
        tg_capacity_report_text(&self->report, &verdict, &style, &text);
    tg_output_result(&text);
    tg_output_warnings(&self->report.warnings);
    tg_output_remark("folder", "%s", self->folder);
    return exit_code(self, &answer, err);
}

static void name_search(search *self) {
    const tg_endpoint *endpoint = &self->job.endpoint;
    const char *model = endpoint->target.model;
    tg_secret_add_redacted(&self->title, tg_slice_of(model));
    tg_buf_printf(&self->title, "%s%.*s", model && *model ? " at " : "",
                  TG_SLICE_ARG(tg_buf_slice(&endpoint->shown_url)));
    self->report.title = tg_buf_str(&self->title);
    self->report.folder = self->folder =
        self->step_settings.out ? tg_strdup(self->step_settings.out) : tg_folder_new_path();
}

static tg_exit measure(search *self, tg_error *err) {
    tg_catch_interrupts();
    if (!tg_bench_job_find_endpoint(&self->job, err)) return tg_exit_unfinished(err);
    name_search(self);
    tg_capacity *capacity = &self->capacity;
    self->state = TG_RUN_RUNNING;
    for (tg_step step; self->state == TG_RUN_RUNNING &&
                       tg_capacity_next(&capacity->range, capacity->steps, capacity->count, &step);) {
        self->state = take_step(self, &step, err);
        if (self->state == TG_RUN_RUNNING && !store(self, err)) self->state = TG_RUN_ABORTED;
    }
    if (self->state == TG_RUN_RUNNING) self->state = TG_RUN_COMPLETE;
    if (capacity->count) return finish(self, err);
    return tg_exit_unfinished(err);
}

static tg_exit run(void *untyped, const tg_arguments *arguments, tg_error *err) {
    const capacity_settings *settings = untyped;
    search self = {.step_settings = settings->bench};
    tg_manifest_init(&self.judging);
    tg_exit code = !plan_search(&self, settings, arguments, err) ? tg_exit_for(err)
                   : settings->bench.dry_run                     ? tg_bench_job_show_preview(&self.job, err)
                                                                 : measure(&self, err);
    if (self.job.settings) tg_bench_job_deinit(&self.job);
    tg_capacity_deinit(&self.capacity);
    tg_capacity_report_deinit(&self.report);
    tg_manifest_deinit(&self.judging);
    tg_buf_deinit(&self.title);
    tg_buf_deinit(&self.message);
    free(self.folder);
    return code;
}

const tg_command tg_capacity_command = {
    .name = "capacity",
    .summary = "Find the highest load that meets the rules",
    .usage = "--url URL --slo RULE (--concurrency | --rate) (FROM..TO | A,B,C) [flags]",
    .examples = "tailgate capacity --url 127.0.0.1:8000 --slo 'e2e.p95<=2s' --concurrency 1..500\n"
                "tailgate capacity --url 127.0.0.1:8000 --slo 'ttft.p95<=300ms' --rate 5..200 --json\n"
                "tailgate capacity --url 127.0.0.1:8000 --slo 'e2e.p95<=2s' --concurrency 10,50,100 --duration 30s\n",
    .groups = groups,
    .settings_size = sizeof(capacity_settings),
    .run = run,
};
