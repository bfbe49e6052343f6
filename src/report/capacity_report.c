#include "report/capacity_report.h"

#include <math.h>
#include <stdlib.h>

#include "base/ratio.h"
#include "base/secret.h"
#include "base/units.h"
#include "format/json_write.h"
#include "report/shown.h"
#include "report/terminal.h"

enum { RULE_COLUMNS = 14 };

void tg_capacity_report_deinit(tg_capacity_report *report) {
    for (size_t i = 0; i < report->count; i++) tg_buf_deinit(&report->steps[i]);
    free(report->steps);
    tg_warnings_deinit(&report->warnings);
}

void tg_capacity_report_warn(tg_capacity_report *report, const char *code, const char *message) {
    tg_warnings *warnings = &report->warnings;
    for (size_t i = 0; i < warnings->count; i++)
        if (strcmp(warnings->items[i].code, code) == 0) return;
    tg_warnings_add(warnings, code, "%s", message);
}

static const char *load_kind(const tg_capacity_report *report) { return report->is_rate ? "rate" : "concurrency"; }

static double failure_rate(const tg_tally *tally) {
    int64_t failed = tg_tally_failed(tally);
    return tg_ratio((double)failed, failed + tally->outcomes[TG_OK]);
}

static void put_figures(tg_writer *writer, const tg_tally *tally) {
    static const tg_metric_id shown[] = {TG_TTFT, TG_E2E, TG_TPOT, TG_ITL};
    tg_put_number(writer, "seconds", tg_tally_seconds(tally));
    tg_put_bool(writer, "abandoned", tally->outcomes[TG_CANCELLED] > 0);
    tg_put_object(writer, "requests");
    tg_put_int(writer, "total", tally->total);
    for (size_t i = 0; i < TG_OUTCOME_COUNT; i++) tg_put_int(writer, tg_outcome_names[i], tally->outcomes[i]);
    tg_put_object_end(writer);
    tg_put_number(writer, "failure_rate", failure_rate(tally));
    tg_put_object(writer, "throughput");
    tg_put_number(writer, "requests_per_s", tg_per_second(tally, tally->outcomes[TG_OK]));
    tg_put_number(writer, "output_tokens_per_s", tg_per_second(tally, tally->tokens.output));
    tg_put_number(writer, "goodput_per_s", tg_per_second(tally, tally->good));
    tg_put_object_end(writer);
    tg_put_object(writer, "metrics");
    for (size_t i = 0; i < TG_COUNT(shown); i++) {
        tg_put_object(writer, tg_metrics[shown[i]].key);
        for (const tg_percentile *each = tg_percentiles; each < tg_percentiles + TG_PERCENTILE_COUNT; each++)
            tg_put_number(writer, each->key, tg_histogram_percentile(&tally->metrics[shown[i]], each->rank));
        tg_put_object_end(writer);
    }
    tg_put_object_end(writer);
}

static void put_gates(tg_writer *writer, const tg_summary *summary) {
    tg_put_array(writer, "gates");
    for (size_t i = 0; i < summary->judgement_count; i++) {
        const tg_gate *gate = &summary->tally->gates[i];
        tg_put_object(writer, NULL);
        tg_put_text(writer, "rule", gate->rule.text);
        tg_put_text(writer, "verdict", tg_verdict_names[summary->judgements[i].verdict]);
        tg_put_number(writer, "value", tg_tally_rule_value(summary->tally, gate));
        tg_put_number(writer, "bound", gate->rule.bound);
        tg_put_text(writer, "unit", gate->rule.rate ? "share" : gate->rule.metric->is_speed ? "per_s" : "ms");
        tg_put_object_end(writer);
    }
    tg_put_array_end(writer);
}

static void write_step(const tg_capacity_row *row, const tg_summary *summary, tg_buf *out) {
    tg_writer writer = {.out = out};
    tg_put_object(&writer, NULL);
    tg_put_number(&writer, "load", row->load);
    tg_put_text(&writer, "verdict", tg_verdict_names[row->verdict]);
    tg_put_text(&writer, "reason", row->reason);
    tg_put_text(&writer, "purpose", row->purpose);
    tg_put_text(&writer, "folder", row->folder);
    put_figures(&writer, summary->tally);
    put_gates(&writer, summary);
    tg_put_warnings(&writer, &summary->warnings);
    tg_put_object_end(&writer);
}

static int columns_of(const tg_gate *gate) {
    return (int)tg_max(10, tg_min((int64_t)gate->rule.subject_length, RULE_COLUMNS));
}

static void add_heading(const tg_capacity_report *report, const tg_tally *tally, const tg_style *style, tg_buf *out) {
    tg_buf title = {0};
    tg_buf_printf(&title, "%s%s", report->title, report->simulated ? " (simulated)" : "");
    tg_add_folded(tg_buf_slice(&title), 0, out);
    tg_buf_deinit(&title);
    tg_buf_printf(out, "\n%s%11s %8s %8s %6s", style->dim, load_kind(report), "requests", "good/s", "failed");
    for (const tg_gate *gate = tally->gates; gate < tally->gates + tally->gate_count; gate++) {
        char subject[RULE_COLUMNS + 1];
        tg_safe_copy(tg_slice_trim((tg_slice){gate->rule.text, gate->rule.subject_length}), subject, sizeof subject);
        tg_buf_printf(out, " %*s", columns_of(gate), subject);
    }
    tg_buf_printf(out, "  verdict%s\n", style->plain);
}

static void add_line(const tg_capacity_row *row, const tg_tally *tally, const tg_style *style, tg_buf *out) {
    tg_buf_printf(out, "%11.7g %8s %8s %6s", row->load, tg_show_count(tally->total).text,
                  tg_show_per_second(tally, tally->good).text, tg_show_percent(failure_rate(tally)).text);
    for (const tg_gate *gate = tally->gates; gate < tally->gates + tally->gate_count; gate++) {
        double value = tg_tally_rule_value(tally, gate);
        tg_shown shown = gate->rule.rate ? tg_show_percent(value) : tg_show_metric(value, gate->rule.metric->is_speed);
        tg_buf_printf(out, " %*s", columns_of(gate), shown.text);
    }
    tg_buf_printf(out, "  %s%s%s", tg_verdict_colour(row->verdict, style), tg_verdict_names[row->verdict],
                  style->plain);
    if (row->explanation) tg_buf_printf(out, ": %s", row->explanation);
    tg_buf_add_char(out, '\n');
}

void tg_capacity_report_add(tg_capacity_report *report, const tg_capacity_row *row, const tg_summary *summary,
                            const tg_style *style, tg_buf *lines) {
    const tg_tally *tally = summary->tally;
    report->simulated |= tally->simulated > 0;
    if (!report->count) add_heading(report, tally, style, lines);
    add_line(row, tally, style, lines);
    report->steps = tg_grow(report->steps, &report->capacity, report->count + 1, sizeof *report->steps);
    report->steps[report->count] = (tg_buf){0};
    write_step(row, summary, &report->steps[report->count++]);
}

static void put_search(tg_writer *writer, const tg_capacity_report *report) {
    tg_put_bool(writer, "simulated", report->simulated);
    tg_put_text(writer, "title", report->title);
    tg_put_array(writer, "command");
    tg_put_text(writer, NULL, "tailgate");
    tg_put_text(writer, NULL, "capacity");
    for (size_t i = 0; i < report->arguments->count; i++) {
        tg_buf safe = {0};
        tg_secret_add_redacted(&safe, tg_slice_of(report->arguments->items[i]));
        tg_put_slice(writer, NULL, tg_buf_slice(&safe));
        tg_buf_deinit(&safe);
    }
    tg_put_array_end(writer);
    tg_put_text(writer, "folder", report->folder);
    tg_put_text(writer, "load_kind", load_kind(report));
    tg_put_text(writer, "mode", report->is_sweep ? "sweep" : "search");
    tg_put_object(writer, "range");
    tg_put_number(writer, "from", report->from);
    tg_put_number(writer, "to", report->to);
    tg_put_object_end(writer);
}

void tg_capacity_report_json(const tg_capacity_report *report, const tg_capacity_verdict *verdict, tg_run_state state,
                             tg_buf *out) {
    tg_writer writer = {.out = out, .indented_levels = 2};
    tg_put_object(&writer, NULL);
    tg_put_int(&writer, "format", 1);
    tg_put_text(&writer, "state", tg_run_state_names[state]);
    put_search(&writer, report);
    tg_put_object(&writer, "capacity");
    tg_put_number(&writer, "load", verdict->load);
    tg_put_text(&writer, "limited_by", verdict->limited_by);
    tg_put_number(&writer, "fails_at", verdict->fails_at);
    tg_put_bool(&writer, "confirmed", verdict->confirmed);
    tg_put_bool(&writer, "top_of_range", verdict->top_of_range);
    tg_put_count(&writer, "step", verdict->step);
    tg_put_text(&writer, "message", verdict->message);
    tg_put_object_end(&writer);
    tg_put_array(&writer, "steps");
    for (size_t i = 0; i < report->count; i++) tg_put_raw(&writer, NULL, tg_buf_slice(&report->steps[i]));
    tg_put_array_end(&writer);
    tg_put_warnings(&writer, &report->warnings);
    if (!isnan(report->cost)) {
        tg_put_object(&writer, "cost");
        tg_put_number(&writer, "total", report->cost);
        tg_put_object_end(&writer);
    } else {
        tg_put_null(&writer, "cost");
    }
    tg_put_object_end(&writer);
    tg_buf_add_char(out, '\n');
}

void tg_capacity_report_text(const tg_capacity_report *report, const tg_capacity_verdict *verdict,
                             const tg_style *style, tg_buf *out) {
    tg_buf_printf(out, "\n%sCapacity: ", style->bold);
    if (isnan(verdict->load))
        tg_buf_add_str(out, "none found");
    else if (report->is_rate)
        tg_buf_printf(out, "%s%.7g requests a second", isnan(verdict->fails_at) ? "at least " : "", verdict->load);
    else
        tg_buf_printf(out, "%s%.7g at once", isnan(verdict->fails_at) ? "at least " : "", verdict->load);
    tg_buf_printf(out, "%s\n", style->plain);
    tg_add_folded(tg_slice_of(verdict->message), 0, out);
    if (isnan(report->cost)) return;
    tg_buf_add_str(out, "All steps together cost ");
    tg_add_cost(report->cost, out);
    tg_buf_add_str(out, ".\n");
}
