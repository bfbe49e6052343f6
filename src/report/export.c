#include "report/export.h"

#include <math.h>

#include "base/text.h"
#include "base/units.h"
#include "report/findings.h"
#include "report/html.h"
#include "report/shown.h"
#include "report/tables.h"
#include "report/terminal.h"

static void write_text(const tg_report_view *view, const tg_style *style, tg_buf *out) {
    tg_report_write(&view->analysis->summary, style, out);
    if (tg_summary_verdict(&view->analysis->summary) == TG_FAIL)
        tg_write_top_finding(&view->analysis->findings, style, out);
    for (size_t i = 0; i < view->slicing_count; i++) tg_write_slice_table(&view->slicings[i], style, out);
}

static void put_bound(tg_writer *writer, const char *key, const tg_slicing *slicing, int64_t bound) {
    tg_put_number(writer, key, bound < 0 ? NAN : (double)bound / (slicing->basis == TG_BY_TIME ? 1e6 : 1));
}

static void put_parts(tg_writer *writer, const tg_slicing *slicing) {
    for (size_t i = 0; i < slicing->count; i++) {
        const tg_part *part = &slicing->parts[i];
        tg_put_object(writer, NULL);
        tg_put_slice(writer, "by", slicing->name);
        if (part->kind == TG_PART_KNOWN)
            tg_put_slice(writer, "value", tg_buf_slice(&part->name));
        else
            tg_put_null(writer, "value");
        tg_put_bool(writer, "other", part->kind == TG_PART_OTHER);
        put_bound(writer, "from", slicing, part->from);
        put_bound(writer, "to", slicing, part->to);
        tg_put_figures(writer, &part->tally);
        tg_put_object_end(writer);
    }
}

static void write_json(const tg_report_view *view, tg_buf *out) {
    tg_writer writer = {.out = out, .indented_levels = 2};
    tg_put_object(&writer, NULL);
    tg_put_summary_members(&writer, &view->analysis->summary);
    if (view->pool->count > 1) {
        tg_put_array(&writer, "runs");
        for (size_t i = 0; i < view->pool->count; i++) tg_put_text(&writer, NULL, view->pool->runs[i].path);
        tg_put_array_end(&writer);
    }
    tg_roster_put(&writer, "shards", &view->pool->roster);
    if (view->slicing_count) {
        tg_put_array(&writer, "slices");
        for (size_t i = 0; i < view->slicing_count; i++) put_parts(&writer, &view->slicings[i]);
        tg_put_array_end(&writer);
    }
    tg_put_object_end(&writer);
    tg_buf_add_char(out, '\n');
}

typedef struct {
    tg_slice by, value;
    const tg_tally *tally;
    bool simulated;
} csv_subject;

static void add_csv_row(const csv_subject *subject, tg_slice metric, const tg_histogram *values, tg_buf *out) {
    const tg_tally *tally = subject->tally;
    tg_csv_add_text(out, subject->by);
    tg_csv_add_text(out, subject->value);
    tg_csv_add_text(out, metric);
    tg_csv_add_number(out, (double)values->count);
    tg_csv_add_number(out, tg_histogram_percentile(values, 0));
    tg_csv_add_number(out, tg_histogram_mean(values));
    for (size_t i = 0; i < TG_PERCENTILE_COUNT; i++)
        tg_csv_add_number(out, tg_histogram_percentile(values, tg_percentiles[i].rank));
    tg_csv_add_number(out, tg_histogram_percentile(values, TG_WHOLE));
    for (size_t i = 0; i < TG_OUTCOME_COUNT; i++) tg_csv_add_number(out, (double)tally->outcomes[i]);
    tg_csv_add_number(out, tg_per_second(tally, tally->outcomes[TG_OK]));
    tg_csv_add_text(out, subject->simulated ? TG_LIT("true") : TG_LIT("false"));
    tg_csv_end_row(out);
}

/* The row for e2e is always there, so that a slice in which all failed still shows. */
static void add_csv_rows(const csv_subject *subject, tg_buf *out) {
    const tg_tally *tally = subject->tally;
    for (size_t i = 0; i < TG_METRIC_COUNT; i++)
        if (tally->metrics[i].count || i == TG_E2E)
            add_csv_row(subject, tg_slice_of(tg_metrics[i].key), &tally->metrics[i], out);
    tg_buf name = {0};
    for (size_t i = 0; i < tally->milestone_count; i++, name.len = 0) {
        tg_buf_printf(&name, "milestone.%s", tally->milestones[i].name);
        add_csv_row(subject, tg_buf_slice(&name), &tally->milestones[i].ms, out);
    }
    tg_buf_deinit(&name);
}

static void write_csv(const tg_report_view *view, tg_buf *out) {
    tg_buf_add_str(
        out,
        "by,value,metric,n,min,mean,p50,p90,p95,p99,p999,max,ok,timeout,error,cancelled,requests_per_s,simulated\n");
    bool simulated = view->analysis->tally.simulated > 0;
    add_csv_rows(&(csv_subject){.tally = &view->analysis->tally, .simulated = simulated}, out);
    for (size_t i = 0; i < view->slicing_count; i++) {
        const tg_slicing *slicing = &view->slicings[i];
        for (size_t k = 0; k < slicing->count; k++)
            add_csv_rows(
                &(csv_subject){slicing->name, tg_part_title(&slicing->parts[k]), &slicing->parts[k].tally, simulated},
                out);
    }
}

static void add_percentile_cell(const tg_histogram *values, int64_t percent, bool is_speed, tg_buf *out) {
    int64_t rank = TG_WHOLE / 100 * percent;
    double value = tg_histogram_percentile(values, rank);
    bool is_thin = tg_percentile_is_thin(values, rank);
    tg_buf_printf(out, "| %s%s ", tg_show_metric(value, is_speed).text, is_thin ? "†" : "");
}

static void add_distribution_row(const char *name, const tg_histogram *values, bool is_speed, tg_buf *out) {
    static const int64_t percents[] = {50, 90, 95, 99, 100};
    if (!values->count) return;
    double mean = tg_histogram_mean(values);
    tg_markdown_add_cell(out, name);
    tg_markdown_add_cell(out, tg_show_count(values->count).text);
    tg_markdown_add_cell(out, tg_show_metric(mean, is_speed).text);
    for (size_t i = 0; i < TG_COUNT(percents); i++) add_percentile_cell(values, percents[i], is_speed, out);
    tg_markdown_end_row(out);
}

static void add_markdown_figures(const tg_tally *tally, tg_buf *out) {
    tg_markdown_begin_table(out, "requests|ok|timeout|error|cancelled|ok/s|output tokens/s", 0);
    tg_markdown_add_cell(out, tg_show_count(tally->total).text);
    for (size_t i = 0; i < TG_OUTCOME_COUNT; i++) tg_markdown_add_cell(out, tg_show_count(tally->outcomes[i]).text);
    tg_markdown_add_cell(out, tg_show_per_second(tally, tally->outcomes[TG_OK]).text);
    tg_markdown_add_cell(out, tg_show_per_second(tally, tally->tokens.output).text);
    tg_markdown_end_row(out);
    if (!tally->outcomes[TG_OK]) return;
    tg_markdown_begin_table(out, "metric|n|mean|p50|p90|p95|p99|max", 1);
    for (size_t i = 0; i < TG_METRIC_COUNT; i++)
        add_distribution_row(tg_metrics[i].name, &tally->metrics[i], tg_metrics[i].is_speed, out);
    for (size_t i = 0; i < tally->milestone_count; i++)
        add_distribution_row(tally->milestones[i].name, &tally->milestones[i].ms, false, out);
}

static void add_markdown_slices(const tg_slicing *slicing, tg_buf *out) {
    tg_buf_add_str(out, "\n### By ");
    tg_markdown_add_text(out, slicing->name);
    tg_buf_add_char(out, '\n');
    tg_markdown_begin_table(out, "slice|ok|failed|ttft p50|ttft p99|e2e p50|e2e p99|ok/s", 1);
    for (size_t i = 0; i < slicing->count; i++) {
        const tg_tally *tally = &slicing->parts[i].tally;
        tg_buf_add_str(out, "| ");
        tg_markdown_add_text(out, tg_part_title(&slicing->parts[i]));
        tg_buf_printf(out, " | %s | %s ", tg_show_count(tally->outcomes[TG_OK]).text,
                      tg_show_count(tg_tally_failed(tally)).text);
        for (int k = 0; k < 4; k++)
            add_percentile_cell(&tally->metrics[k < 2 ? TG_TTFT : TG_E2E], k % 2 ? 99 : 50, false, out);
        tg_markdown_add_cell(out, tg_show_per_second(tally, tally->outcomes[TG_OK]).text);
        tg_markdown_end_row(out);
    }
}

static void add_markdown_errors(const tg_tally *tally, tg_buf *out) {
    if (!tally->outcomes[TG_ERROR]) return;
    tg_markdown_begin_table(out, "error|the first one's message|count", 2);
    for (size_t i = 0; i < TG_FAULT_COUNT; i++) {
        if (!tally->faults[i].count) continue;
        tg_markdown_add_cell(out, tg_fault_names[i]);
        tg_markdown_add_cell(out, tally->faults[i].message);
        tg_markdown_add_cell(out, tg_show_count(tally->faults[i].count).text);
        tg_markdown_end_row(out);
    }
}

void tg_export_markdown_gates(const tg_summary *summary, tg_buf *out) {
    if (summary->judgement_count) tg_markdown_begin_table(out, "verdict|rule|evidence", 3);
    tg_buf evidence = {0};
    for (size_t i = 0; i < summary->judgement_count; i++, evidence.len = 0) {
        tg_summary_explain(summary, i, &evidence);
        tg_buf_printf(out, "| **%s** ", tg_verdict_names[summary->judgements[i].verdict]);
        tg_markdown_add_cell(out, summary->tally->gates[i].rule.text);
        tg_markdown_add_cell(out, tg_buf_str(&evidence));
        tg_markdown_end_row(out);
    }
    tg_buf_deinit(&evidence);
}

void tg_export_markdown_warnings(const tg_warnings *warnings, tg_buf *out) {
    for (size_t i = 0; i < warnings->count; i++) {
        tg_buf_printf(out, "%s- `%s`: ", i ? "" : "\n### Warnings\n\n", warnings->items[i].code);
        tg_markdown_add_text(out, tg_slice_of(warnings->items[i].message));
        tg_buf_add_char(out, '\n');
    }
}

static void add_markdown_findings(const tg_findings *findings, tg_buf *out) {
    for (size_t i = 0; i < findings->count; i++) {
        const tg_finding *finding = &findings->items[i];
        tg_buf_printf(out, "%s- `%s` (%s): ", i ? "" : "\n### Findings\n\n", finding->cause,
                      tg_basis_names[finding->basis]);
        tg_markdown_add_text(out, tg_slice_of(finding->statement));
        tg_buf_add_char(out, '\n');
    }
}

static void write_markdown(const tg_report_view *view, tg_buf *out) {
    const tg_summary *summary = &view->analysis->summary;
    tg_buf_add_str(out, "## ");
    tg_markdown_add_text(out, summary->manifest->title.len ? tg_buf_slice(&summary->manifest->title)
                                                           : tg_slice_of(view->pool->runs[0].path));
    tg_buf_add_char(out, '\n');
    if (summary->tally->simulated) tg_buf_add_str(out, "\n" TG_MARKDOWN_SIMULATED);
    tg_export_markdown_gates(summary, out);
    add_markdown_figures(summary->tally, out);
    add_markdown_errors(summary->tally, out);
    for (size_t i = 0; i < view->slicing_count; i++) add_markdown_slices(&view->slicings[i], out);
    if (strstr(tg_buf_str(out), "† |")) tg_buf_add_str(out, "\n† too few samples for this percentile\n");
    add_markdown_findings(&view->analysis->findings, out);
    tg_export_markdown_warnings(&summary->warnings, out);
}

tg_case_result tg_case_result_of(const tg_summary *summary, tg_verdict verdict) {
    if (verdict != TG_INCONCLUSIVE) return verdict == TG_PASS ? TG_CASE_PASSED : TG_CASE_FAILED;
    return summary->manifest->on_inconclusive == TG_INCONCLUSIVE_FAILS ? TG_CASE_FAILED : TG_CASE_SKIPPED;
}

void tg_export_junit_gates(const tg_summary *summary, tg_junit *suite) {
    tg_buf message = {0};
    for (size_t i = 0; i < summary->judgement_count; i++, message.len = 0) {
        tg_verdict verdict = summary->judgements[i].verdict;
        tg_buf_printf(&message, "%s: ", tg_verdict_names[verdict]);
        tg_summary_explain(summary, i, &message);
        tg_junit_add_case(suite, summary->tally->gates[i].rule.text, tg_case_result_of(summary, verdict),
                          tg_buf_slice(&message));
    }
    tg_buf_deinit(&message);
}

void tg_export_warning_lines(const tg_warnings *warnings, tg_buf *out) {
    for (size_t i = 0; i < warnings->count; i++)
        tg_buf_printf(out, "warning: %s: %s\n", warnings->items[i].code, warnings->items[i].message);
}

static void write_junit(const tg_report_view *view, tg_buf *out) {
    const tg_summary *summary = &view->analysis->summary;
    const tg_tally *tally = summary->tally;
    tg_junit suite = {.name = "tailgate.report"};
    tg_export_junit_gates(summary, &suite);
    tg_buf text = {0};
    tg_buf_printf(&text, "%s of %s requests succeeded", tg_show_count(tally->outcomes[TG_OK]).text,
                  tg_show_count(tally->total).text);
    if (!summary->judgement_count || !tally->outcomes[TG_OK])
        tg_junit_add_case(&suite, "requests", tally->outcomes[TG_OK] ? TG_CASE_PASSED : TG_CASE_BROKEN,
                          tg_buf_slice(&text));
    if (view->pool->problem.kind)
        tg_junit_add_case(&suite, "shards", TG_CASE_BROKEN, tg_slice_of(view->pool->problem.message));
    text.len = 0;
    tg_style plain = tg_style_of(-1);
    write_text(view, &plain, &text);
    tg_export_warning_lines(&summary->warnings, &text);
    tg_junit_finish(&suite, tg_tally_seconds(tally), tg_buf_slice(&text), out);
    tg_buf_deinit(&text);
}

void tg_export_report(const tg_report_view *view, tg_format format, const tg_style *style, tg_buf *out) {
    switch (format) {
    case TG_AS_TEXT: write_text(view, style, out); break;
    case TG_AS_JSON: write_json(view, out); break;
    case TG_AS_MARKDOWN: write_markdown(view, out); break;
    case TG_AS_CSV: write_csv(view, out); break;
    case TG_AS_HTML:
        tg_html_run_with(view->analysis,
                         &(tg_run_extras){.slicings = view->slicings, .slicing_count = view->slicing_count}, out);
        break;
    case TG_AS_JUNIT: write_junit(view, out); break;
    case TG_AS_VLLM: tg_export_vllm(&view->analysis->summary, out); break;
    }
}
