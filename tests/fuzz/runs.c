/* Targets for run folders: one, two that are pooled or are shards, and two that are compared. */
#include "fuzz.h"

#include <sys/stat.h>

#include "report/comparison.h"
#include "report/findings.h"
#include "run/folder_read.h"

static const char *const bases[] = {"time", "input", "output", "cache", "model", "route", "upstream", "run", "gpu"};

static void (*const checks[])(tg_buf *) = {
    [TG_AS_TEXT] = fuzz_check_terminal, [TG_AS_JSON] = fuzz_check_json,   [TG_AS_MARKDOWN] = fuzz_check_terminal,
    [TG_AS_CSV] = fuzz_check_terminal,  [TG_AS_HTML] = fuzz_check_markup, [TG_AS_JUNIT] = fuzz_check_markup,
    [TG_AS_VLLM] = fuzz_check_json};

typedef struct {
    tg_run_pool pool;
    tg_analysis analysis;
    tg_slicing slicing;
} report;

static void analyse(void *user, const tg_record *record) { tg_analysis_add(&((report *)user)->analysis, record); }

static void slice(void *user, const tg_record *record) {
    report *self = user;
    tg_slicing_add(&self->slicing, &self->analysis.tally, record);
}

static void check_reports(const report *self, bool is_sliced) {
    tg_report_view view = {&self->analysis, &self->pool, &self->slicing, is_sliced};
    tg_buf out = {0};
    for (size_t format = 0; format < TG_COUNT(checks); format++) {
        tg_export_report(&view, (tg_format)format, &fuzz_style, &out);
        checks[format](&out);
    }
    tg_write_findings(&self->analysis, &fuzz_style, &out);
    fuzz_check_terminal(&out);
}

static bool read_run(report *self, tg_error *err) {
    tg_analysis *analysis = &self->analysis;
    tg_analysis_init(analysis, &self->pool.manifest);
    if (!tg_run_pool_read(&self->pool, analyse, self, err)) return false;
    if (tg_slicing_needs_whole(&self->slicing)) tg_slicing_lay_out(&self->slicing, &analysis->tally);
    CHECK(tg_run_pool_read(&self->pool, slice, self, err));
    if (!tg_analysis_conclude_pool(analysis, &self->pool, err)) return false;
    check_reports(self, tg_slicing_finish(&self->slicing, &analysis->tally, &analysis->summary.warnings, err));
    return true;
}

static void report_on(const char *const *folders, size_t count, size_t basis) {
    report *self = TG_NEW(report);
    tg_error err = {0};
    CHECK(tg_slicing_init(&self->slicing, bases[basis], 20, &self->pool, &err));
    fuzz_explained(tg_run_pool_open(&self->pool, folders, count, &err) && read_run(self, &err), &err);
    tg_slicing_deinit(&self->slicing);
    tg_analysis_deinit(&self->analysis);
    tg_run_pool_deinit(&self->pool);
    free(self);
}

/* Takes a manifest and records. */
static const char *put_run(tg_slice *input, const char *name) {
    tg_path folder = tg_path_in(fuzz_folder(), name);
    mkdir(folder.text, 0700);
    fuzz_file(tg_path_in(name, TG_MANIFEST_FILE).text, fuzz_take_part(input));
    fuzz_file(tg_path_in(name, TG_RECORDS_FILE).text, fuzz_take_part(input));
    return fuzz_string(tg_slice_of(folder.text));
}

/* What to slice by, a run, and its servers' metrics. */
void fuzz_run(tg_slice input) {
    size_t basis = fuzz_take_choice(&input, TG_COUNT(bases));
    const char *folder = put_run(&input, "run");
    fuzz_file("run/" TG_SERVER_METRICS_FILE, input);
    report_on(&folder, 1, basis);
}

/* What to slice by, and two runs. */
void fuzz_pool(tg_slice input) {
    size_t basis = fuzz_take_choice(&input, TG_COUNT(bases));
    const char *first = put_run(&input, "shard-0"), *second = put_run(&input, "shard-1");
    report_on((const char *[]){first, second}, 2, basis);
}

static void weigh(void *evidence, const tg_record *record) { tg_side_evidence_add(evidence, record); }

static void check_comparison(report sides[TG_SIDES]) {
    tg_side_evidence *evidence = tg_alloc(TG_SIDES, sizeof *evidence);
    tg_evidence_init(evidence, (const char *[]){"a", "b"},
                     (const tg_summary *[]){&sides[TG_A].analysis.summary, &sides[TG_B].analysis.summary});
    for (size_t side = 0; side < TG_SIDES; side++)
        CHECK(tg_run_pool_read(&sides[side].pool, weigh, &evidence[side], &(tg_error){0}));
    tg_comparison comparison;
    tg_comparison_init(&comparison, evidence, 0.95, 0.1);
    for (size_t format = 0; format < TG_AS_VLLM; format++) {
        tg_buf out = {0};
        tg_export_comparison(&comparison, (tg_format)format, &fuzz_style, &out);
        checks[format](&out);
    }
    tg_comparison_deinit(&comparison);
    free(evidence);
}

static bool read_side(report *side, const char *folder) {
    tg_error err;
    if (!tg_run_pool_open(&side->pool, &folder, 1, &err)) return false;
    tg_analysis_init(&side->analysis, &side->pool.manifest);
    return tg_run_pool_read(&side->pool, analyse, side, &err) &&
           tg_analysis_conclude_pool(&side->analysis, &side->pool, &err);
}

/* Two runs. */
void fuzz_compare(tg_slice input) {
    report *sides = tg_alloc(TG_SIDES, sizeof *sides);
    if (read_side(&sides[TG_A], put_run(&input, "a")) && read_side(&sides[TG_B], put_run(&input, "b")))
        check_comparison(sides);
    for (size_t side = 0; side < TG_SIDES; side++) {
        tg_analysis_deinit(&sides[side].analysis);
        tg_run_pool_deinit(&sides[side].pool);
    }
    free(sides);
}
