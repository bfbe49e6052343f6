#include <stdlib.h>

#include "base/limits.h"
#include "cli/commands.h"
#include "cli/judging.h"
#include "cli/output.h"
#include "cli/report_output.h"

typedef struct {
    tg_texts by;
    int64_t most_slices;
    int format;
    const char *out;
    tg_judging_settings judging;
    tg_limit_set limits;
} report_settings;

#define AT(member) .offset = offsetof(report_settings, member)

static const tg_option options[] = {
    {"by", TG_OPT_LIST, AT(by), .value_name = "WHAT",
     .help =
         "Slice by a label's key, input[:TOKENS], output[:TOKENS], time[:WIDTH], cache, model, route, upstream or run"},
    {"max-slices", TG_OPT_COUNT, AT(most_slices), .initial = "100", .positive = true, .most = 1e4,
     .help = "The most slices for one --by"},
    {"format", TG_OPT_CHOICE, AT(format), .choices = tg_report_format_names,
     .help = "The form of the report, by default text or what --out ends in"},
    {"out", TG_OPT_TEXT, AT(out), .value_name = "FILE", .help = "Write the report to this file"},
    {0},
};

static const tg_option_group groups[] = {
    {"Slices and formats", options, 0},
    {"Gates and output", tg_judging_options, offsetof(report_settings, judging)},
    {"Limits", tg_limit_options, offsetof(report_settings, limits)},
    {0},
};

typedef struct {
    const report_settings *settings;
    tg_destination destination;
    tg_run_pool pool;
    tg_analysis analysis;
    tg_slicing *slicings;
    size_t slicing_count;
    bool is_second_reading;
} report;

static bool prepare(report *self, const tg_texts *folders, tg_error *err) {
    const report_settings *settings = self->settings;
    if (!folders->count)
        return tg_fail(err, TG_ERR_USAGE, "name one that bench wrote, as in tailgate report runs/baseline",
                       "the run folder is missing");
    if (!tg_destination_choose(&self->destination, settings->format, settings->judging.json, settings->out, err))
        return false;
    if (settings->by.count && self->destination.format == TG_AS_VLLM)
        return tg_fail(err, TG_ERR_USAGE, "use text, json, markdown, csv or html",
                       "the %s format has no place for --by", tg_report_format_names[self->destination.format]);
    self->slicing_count = settings->by.count;
    self->slicings = tg_alloc(self->slicing_count, sizeof *self->slicings);
    for (size_t i = 0; i < self->slicing_count; i++)
        if (!tg_slicing_init(&self->slicings[i], settings->by.items[i], (size_t)settings->most_slices, &self->pool,
                             err))
            return false;
    return tg_run_pool_open(&self->pool, folders->items, folders->count, err) &&
           tg_judging_apply(&settings->judging, &self->pool.manifest, err);
}

static void on_record(void *user, const tg_record *record) {
    report *self = user;
    if (!self->is_second_reading) tg_analysis_add(&self->analysis, record);
    for (size_t i = 0; i < self->slicing_count; i++)
        if (tg_slicing_needs_whole(&self->slicings[i]) == self->is_second_reading)
            tg_slicing_add(&self->slicings[i], &self->analysis.tally, record);
}

static bool read_records(report *self, tg_error *err) {
    tg_analysis_init(&self->analysis, &self->pool.manifest);
    if (!tg_run_pool_read(&self->pool, on_record, self, err)) return false;
    for (size_t i = 0; i < self->slicing_count; i++) {
        if (!tg_slicing_needs_whole(&self->slicings[i])) continue;
        tg_slicing_lay_out(&self->slicings[i], &self->analysis.tally);
        self->is_second_reading = true;
    }
    return !self->is_second_reading || tg_run_pool_read(&self->pool, on_record, self, err);
}

/* A folder's files stay those of its own records and rules. A shard's speak of that shard alone. */
static bool is_to_be_stored(const report *self, const tg_texts *folders) {
    const tg_pooled_run *first = self->pool.runs;
    return folders->count == 1 && !tg_judging_is_given(&self->settings->judging) &&
           !(first->manifest.shard.count && strcmp(first->path, folders->items[0]) == 0);
}

/* A folder that cannot be written can still be read. */
static bool conclude(report *self, const tg_texts *folders, tg_error *err) {
    tg_show_notes(&self->pool);
    if (!tg_analysis_conclude_pool(&self->analysis, &self->pool, err)) return false;
    tg_error not_stored;
    if (is_to_be_stored(self, folders) && !tg_analysis_store(&self->analysis, folders->items[0], &not_stored))
        tg_output_remark("warning", "%s", not_stored.message);
    tg_warnings *warnings = &self->analysis.summary.warnings;
    for (size_t i = 0; i < self->slicing_count; i++)
        if (!tg_slicing_finish(&self->slicings[i], &self->analysis.tally, warnings, err)) return false;
    return true;
}

static tg_exit show(const report *self, tg_error *err) {
    const tg_destination *to = &self->destination;
    tg_report_view view = {&self->analysis, &self->pool, self->slicings, self->slicing_count};
    tg_buf text = {0};
    tg_export_report(&view, to->format, &to->style, &text);
    tg_destination_write(to, &text, err);
    if (to->json_too) {
        tg_export_report(&view, TG_AS_JSON, &to->style, &text);
        tg_output_result(&text);
    }
    tg_output_warnings(&self->analysis.summary.warnings);
    if (!err->kind) *err = self->pool.problem;
    return tg_summary_exit(&self->analysis.summary, err);
}

static tg_exit run(void *untyped, const tg_arguments *arguments, tg_error *err) {
    report self = {.settings = untyped};
    tg_limits = self.settings->limits;
    bool is_ready = prepare(&self, &arguments->operands, err) && read_records(&self, err) &&
                    conclude(&self, &arguments->operands, err);
    tg_exit code = is_ready ? show(&self, err) : tg_exit_for(err);
    for (size_t i = 0; i < self.slicing_count; i++) tg_slicing_deinit(&self.slicings[i]);
    free(self.slicings);
    tg_analysis_deinit(&self.analysis);
    tg_run_pool_deinit(&self.pool);
    return code;
}

const tg_command tg_report_command = {
    .name = "report",
    .summary = "Summarise runs from their records: pooled, sliced, or with other gates",
    .usage = "RUN... [flags]",
    .examples = "tailgate report runs/baseline --slo 'ttft.p95<=1.2s' --json\n"
                "tailgate report runs/monday runs/tuesday --by input --by time:1m\n"
                "tailgate report runs/baseline --format junit --out junit.xml\n",
    .groups = groups,
    .settings_size = sizeof(report_settings),
    .most_operands = SIZE_MAX,
    .run = run,
};
