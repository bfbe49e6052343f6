/* Targets for datasets, traces, spans and run folders. */
#include "fuzz.h"

#include "format/json_scan.h"
#include "report/export.h"
#include "report/findings.h"
#include "report/html.h"
#include "report/trace_report.h"
#include "run/folder_read.h"
#include "workload/dataset.h"
#include "workload/trace.h"

static void check_samples(const tg_dataset *dataset) {
    tg_sample sample = {0};
    int64_t turns = 0;
    for (int64_t i = 0; i < tg_dataset_count(dataset); i++) {
        CHECK(tg_dataset_read(dataset, i, &sample, &(tg_error){0}) && sample.turn_count);
        for (const tg_turn *turn = sample.turns; turn < sample.turns + sample.turn_count; turn++, turns++) {
            CHECK(turn->message_count && turn->input_tokens >= 0);
            CHECK_ON(turn->own_body, !turn->own_body.len || tg_json_valid(turn->own_body));
        }
    }
    CHECK(turns > 0 && turns == tg_dataset_describe(dataset)->turns);
    tg_sample_deinit(&sample);
}

/* The kind of file, and its content. */
void fuzz_dataset(tg_slice input) {
    static const char *const names[] = {"dataset.jsonl", "dataset.csv", "dataset.txt", "dataset", "sessions.jsonl"};
    size_t kind = fuzz_take_choice(&input, TG_COUNT(names));
    tg_path path = fuzz_file(names[kind], input);
    tg_notes notes = {0};
    tg_error err = {0};
    tg_dataset *dataset =
        (kind == TG_COUNT(names) - 1 ? tg_dataset_open_sessions : tg_dataset_open)(path.text, true, 1, &notes, &err);
    if (fuzz_explained(dataset, &err)) {
        check_samples(dataset);
        tg_dataset_free(dataset);
    }
    tg_notes_deinit(&notes);
}

static void check_rows(const tg_trace *trace) {
    const tg_trace_facts *facts = tg_trace_describe(trace);
    tg_trace_row row = {0};
    int64_t last_ns = 0, input_tokens = 0;
    for (int64_t i = 0; i < tg_trace_count(trace); i++) {
        CHECK(tg_trace_read(trace, i, &row, &(tg_error){0}) && row.offset_ns >= last_ns);
        last_ns = row.offset_ns;
        input_tokens += tg_max(row.input_tokens, 0);
    }
    CHECK(facts->rows > 0 && facts->span_ns == last_ns && facts->input_tokens == input_tokens);
    tg_trace_row_deinit(&row);
}

void fuzz_trace(tg_slice input) {
    tg_notes notes = {0};
    tg_error err = {0};
    tg_trace *trace = tg_trace_open(fuzz_file("trace", input).text, &notes, &err);
    if (fuzz_explained(trace, &err)) {
        check_rows(trace);
        tg_trace_free(trace);
    }
    tg_notes_deinit(&notes);
}

static void check_survey(const tg_span_set *set) {
    tg_error err = {0};
    tg_what_if what_if = {0};
    if (!tg_what_if_add(&what_if, "llm=0.5", &err) || !tg_what_if_resolve(&what_if, set, &err))
        what_if = (tg_what_if){0};
    tg_span_survey survey = {.what_if = &what_if};
    if (tg_span_survey_run(&survey, set, &err)) {
        tg_buf out = {0};
        tg_trace_report_json(&survey, &out);
        fuzz_check_json(&out);
        tg_trace_report_text(&survey, &fuzz_style, &out);
        fuzz_check_terminal(&out);
        tg_html_traces(&survey, &out);
        fuzz_check_markup(&out);
    }
    tg_span_survey_deinit(&survey);
}

void fuzz_spans(tg_slice input) {
    tg_notes notes = {0};
    tg_error err = {0};
    tg_span_set *set = tg_span_set_new();
    if (fuzz_explained(tg_span_set_read(set, fuzz_file("spans.json", input).text, &notes, &err), &err))
        check_survey(set);
    tg_span_set_free(set);
    tg_notes_deinit(&notes);
}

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
    static void (*const checks[])(tg_buf *) = {
        [TG_AS_TEXT] = fuzz_check_terminal, [TG_AS_JSON] = fuzz_check_json,   [TG_AS_MARKDOWN] = fuzz_check_terminal,
        [TG_AS_CSV] = fuzz_check_terminal,  [TG_AS_HTML] = fuzz_check_markup, [TG_AS_JUNIT] = fuzz_check_markup,
        [TG_AS_VLLM] = fuzz_check_json};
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
    if (!tg_analysis_add_servers(analysis, fuzz_folder(), err)) return false;
    tg_analysis_conclude(analysis);
    check_reports(self, tg_slicing_finish(&self->slicing, &analysis->tally, &analysis->summary.warnings, err));
    return true;
}

/* What to slice by; then the manifest, the records and the servers' metrics. */
void fuzz_run(tg_slice input) {
    static const char *const bases[] = {"time", "input", "output", "cache", "model", "route", "upstream", "run", "gpu"};
    const char *basis = bases[fuzz_take_choice(&input, TG_COUNT(bases))], *folder = fuzz_folder();
    fuzz_file(TG_MANIFEST_FILE, fuzz_take_part(&input));
    fuzz_file(TG_RECORDS_FILE, fuzz_take_part(&input));
    fuzz_file(TG_SERVER_METRICS_FILE, input);
    report *self = TG_NEW(report);
    tg_error err = {0};
    CHECK(tg_slicing_init(&self->slicing, basis, 20, &self->pool, &err));
    fuzz_explained(tg_run_pool_open(&self->pool, &folder, 1, &err) && read_run(self, &err), &err);
    tg_slicing_deinit(&self->slicing);
    tg_analysis_deinit(&self->analysis);
    tg_run_pool_deinit(&self->pool);
    free(self);
}
