#include <math.h>

#include "base/signals.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/compare_live.h"
#include "cli/output.h"
#include "cli/report_output.h"
#include "report/comparison.h"
#include "run/folder_read.h"

#define AT(member) .offset = offsetof(tg_compare_settings, member)

static const tg_option options[] = {
    {"max-regression", TG_OPT_TEXT, AT(max_regression), .value_name = "PERCENT",
     .help = "A gate: B may be worse than A by this much, as in 10%"},
    {"format", TG_OPT_CHOICE, AT(format), .choices = tg_compare_format_names,
     .help = "The form of the comparison, by default text or what --out ends in"},
    {"out", TG_OPT_TEXT, AT(bench.out), .value_name = "FILE|FOLDER",
     .help = "Write the comparison to this file. With --url, the folder for it and both runs; by default a new one "
             "under runs/"},
    {0},
};

static const tg_option_group groups[] = {
    {"Comparison", options, 0},
    {"Live sides (once for both, or twice for A and then B)", tg_side_options, 0},
    TG_BENCH_GROUPS,
    {0},
};

typedef struct {
    const tg_compare_settings *settings;
    double max_regression;
    tg_manifest judging; /* has no more than what the flags say */
    tg_destination destination;
    const char *folder; /* of a live comparison, or NULL */

    tg_run_pool pools[TG_SIDES];
    tg_tally tallies[TG_SIDES];
    tg_summary summaries[TG_SIDES];
    tg_side_evidence evidence[TG_SIDES];
    tg_comparison comparison;
} comparing;

/* A regression can be above 100%, which a share cannot. */
static bool parse_limit(const char *text, double *limit, tg_error *err) {
    tg_slice number = tg_slice_trim(tg_slice_of(text));
    bool is_percent = tg_slice_ends(number, TG_LIT("%"));
    number.len -= is_percent;
    if (!tg_parse_number(tg_slice_trim(number), limit, err) || *limit < 0 || (!is_percent && *limit >= 1))
        return tg_fail(err, TG_ERR_USAGE, "write it as in 10%", "--max-regression \"%s\" is not a percentage", text);
    if (is_percent) *limit /= 100;
    return true;
}

static void on_first_reading(void *tally, const tg_record *record) { tg_tally_add(tally, record); }
static void on_second_reading(void *evidence, const tg_record *record) { tg_side_evidence_add(evidence, record); }

/* The runs' own rules are not the question here. */
static bool open_side(comparing *self, size_t side, const char *const *folder, tg_error *err) {
    tg_manifest *manifest = &self->pools[side].manifest;
    if (!tg_run_pool_open(&self->pools[side], folder, 1, err)) return false;
    if (manifest->state == TG_RUN_NOT_STARTED)
        return tg_fail(err, TG_ERR_USAGE, "run it again", "the run in %s never started", *folder);
    manifest->rules.count = 0;
    manifest->confidence = self->judging.confidence;
    manifest->on_inconclusive = self->judging.on_inconclusive;
    return side == TG_A || tg_judging_apply(&self->settings->bench.judging, manifest, err);
}

static bool compare_folders(comparing *self, const char *const folders[TG_SIDES], tg_error *err) {
    const tg_summary *summaries[TG_SIDES];
    if (!open_side(self, TG_A, &folders[TG_A], err) || !open_side(self, TG_B, &folders[TG_B], err)) return false;
    for (size_t side = 0; side < TG_SIDES; side++) {
        tg_tally_init(&self->tallies[side], &self->pools[side].manifest.rules);
        if (!tg_run_pool_read(&self->pools[side], on_first_reading, &self->tallies[side], err)) return false;
        tg_show_notes(&self->pools[side]);
        tg_summary_init(&self->summaries[side], &self->tallies[side], &self->pools[side].manifest);
        summaries[side] = &self->summaries[side];
    }
    tg_evidence_init(self->evidence, folders, summaries);
    for (size_t side = 0; side < TG_SIDES; side++)
        if (!tg_run_pool_read(&self->pools[side], on_second_reading, &self->evidence[side], err)) return false;
    tg_comparison_init(&self->comparison, self->evidence, self->judging.confidence, self->max_regression);
    for (size_t side = 0; side < TG_SIDES; side++) {
        const tg_warnings *own = &self->pools[side].warnings;
        for (const tg_warning *each = own->items; each && each < own->items + own->count; each++)
            tg_warnings_add(&self->comparison.warnings, each->code, "%s: %s", tg_side_letter(side), each->message);
    }
    return true;
}

static void write_as(const comparing *self, const tg_destination *to, tg_error *err) {
    tg_buf text = {0};
    tg_error not_written;
    tg_export_comparison(&self->comparison, to->format, &to->style, &text);
    if (!tg_destination_write(to, &text, &not_written) && !err->kind) *err = not_written;
}

static tg_exit exit_code(const comparing *self, tg_error *err) {
    tg_exit code = TG_EXIT_OK;
    for (size_t side = 0; side < TG_SIDES; side++) {
        bool had_error = err->kind != TG_ERR_NONE;
        if (!had_error) *err = self->pools[side].problem;
        code = tg_summary_exit(&self->summaries[side], err); /* Only B has gates. */
        if (err->kind && !had_error) tg_error_locate(err, "%s", tg_side_letter(side));
    }
    tg_verdict verdict = self->comparison.gate;
    if (verdict == TG_INCONCLUSIVE && self->judging.on_inconclusive != TG_INCONCLUSIVE_STAYS)
        verdict = self->judging.on_inconclusive == TG_INCONCLUSIVE_FAILS ? TG_FAIL : TG_PASS;
    if (verdict == TG_FAIL) return TG_EXIT_GATE_FAILED;
    return code == TG_EXIT_OK && verdict == TG_INCONCLUSIVE ? TG_EXIT_INCONCLUSIVE : code;
}

/* `err` may hold what ended a live run early. */
static tg_exit compare(comparing *self, const char *const folders[TG_SIDES], tg_error *err) {
    tg_error unreadable;
    if (!compare_folders(self, folders, &unreadable)) {
        if (!err->kind) *err = unreadable;
        return tg_exit_for(err);
    }
    write_as(self, &self->destination, err);
    if (self->destination.json_too) write_as(self, &(tg_destination){.format = TG_AS_JSON}, err);
    tg_output_warnings(&self->comparison.warnings);
    if (self->folder) {
        write_as(self,
                 &(tg_destination){.format = TG_AS_JSON, .path = tg_path_in(self->folder, TG_COMPARISON_FILE).text},
                 err);
        write_as(self, &(tg_destination){.format = TG_AS_HTML, .path = tg_path_in(self->folder, TG_REPORT_FILE).text},
                 err);
        tg_output_remark("comparison folder", "%s", self->folder);
    }
    return exit_code(self, err);
}

static bool is_in(const tg_option *table, const char *name) {
    while (table->name && strcmp(table->name, name) != 0) table++;
    return table->name != NULL;
}

static bool check_stored(const tg_arguments *arguments, tg_error *err) {
    if (arguments->operands.count != TG_SIDES)
        return tg_fail(err, TG_ERR_USAGE,
                       "name two, as in tailgate compare runs/before runs/after, or give --url twice",
                       arguments->operands.count ? "the second run folder is missing" : "the run folders are missing");
    for (size_t i = 0; i < arguments->given.count; i++) {
        const char *name = arguments->given.items[i];
        if (!is_in(options, name) && !is_in(tg_judging_options, name) && !is_in(tg_limit_options, name) &&
            strcmp(name, tg_config_option.name) != 0)
            return tg_fail(err, TG_ERR_USAGE, "leave it out, or give --url twice in place of the folders",
                           "--%s is for sending requests, and two run folders are named", name);
    }
    return true;
}

static tg_exit preview(tg_live_comparison *live, tg_error *err) {
    tg_buf text = {0};
    if (!tg_live_comparison_preview(live, &text, err)) return tg_exit_for(err);
    tg_output_result(&text);
    return TG_EXIT_OK;
}

static tg_exit measure(comparing *self, tg_live_comparison *live, tg_error *err) {
    const char *const folders[TG_SIDES] = {live->run_folders[TG_A].text, live->run_folders[TG_B].text};
    self->folder = live->folder;
    tg_catch_interrupts();
    tg_exit code = tg_live_comparison_run(live, err) ? compare(self, folders, err) : tg_exit_for(err);
    return tg_interrupted() ? TG_EXIT_INTERRUPTED : code;
}

static tg_exit compare_live(comparing *self, const tg_arguments *arguments, tg_error *err) {
    tg_live_comparison live;
    tg_exit code = !tg_live_comparison_init(&live, self->settings, arguments, err) ? tg_exit_for(err)
                   : self->settings->bench.dry_run                                 ? preview(&live, err)
                                                                                   : measure(self, &live, err);
    tg_live_comparison_deinit(&live);
    return code;
}

static tg_exit run(void *untyped, const tg_arguments *arguments, tg_error *err) {
    const tg_compare_settings *settings = untyped;
    const tg_bench_settings *bench = &settings->bench;
    bool is_live = !arguments->operands.count && settings->sided[TG_SIDED_URL].count;
    comparing self = {.settings = settings, .max_regression = NAN};
    tg_manifest_init(&self.judging);
    tg_limits = bench->limits;
    bool valid = (is_live || check_stored(arguments, err)) && tg_judging_apply(&bench->judging, &self.judging, err) &&
                 (!settings->max_regression || parse_limit(settings->max_regression, &self.max_regression, err)) &&
                 tg_destination_choose(&self.destination, settings->format, bench->judging.json,
                                       is_live ? NULL : bench->out, err);
    tg_exit code = !valid    ? tg_exit_for(err)
                   : is_live ? compare_live(&self, arguments, err)
                             : compare(&self, arguments->operands.items, err);
    tg_comparison_deinit(&self.comparison);
    for (size_t side = 0; side < TG_SIDES; side++) {
        tg_summary_deinit(&self.summaries[side]);
        tg_tally_deinit(&self.tallies[side]);
        tg_run_pool_deinit(&self.pools[side]);
    }
    tg_manifest_deinit(&self.judging);
    return code;
}

const tg_command tg_compare_command = {
    .name = "compare",
    .summary = "Tell whether B is really better than A, from two runs or two live endpoints",
    .usage = "RUN_A RUN_B [flags], or --url A --url B [flags]",
    .examples = "tailgate compare runs/before runs/after --max-regression 10%\n"
                "tailgate compare --url 127.0.0.1:8000 --url 127.0.0.1:8001 --concurrency 8 --requests 400\n"
                "tailgate compare --url 127.0.0.1:8000 --model small --model large --json\n",
    .groups = groups,
    .settings_size = sizeof(tg_compare_settings),
    .most_operands = TG_SIDES,
    .run = run,
};
