/* Targets for datasets, traces and spans. */
#include "fuzz.h"

#include "format/json_scan.h"
#include "report/html.h"
#include "report/trace_report.h"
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

static void check_path_covers_the_root(const tg_span_trace *trace) {
    tg_span_tree tree;
    if (!tg_span_tree_build(&tree, trace)) return;
    int64_t reached_ns = 0, critical_ns = 0;
    for (size_t i = 0; i < tree.segment_count; i++) {
        CHECK(tree.segments[i].start_ns == reached_ns && tree.segments[i].end_ns >= reached_ns);
        reached_ns = tree.segments[i].end_ns;
    }
    for (size_t i = 0; i < tree.node_count; i++) critical_ns += tree.nodes[i].critical_ns;
    CHECK(reached_ns == tree.root_ns && critical_ns == tree.root_ns);
    tg_span_tree_deinit(&tree);
}

static void check_survey(const tg_span_set *set) {
    for (size_t i = 0; i < tg_span_set_trace_count(set); i++) check_path_covers_the_root(tg_span_set_trace(set, i));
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
