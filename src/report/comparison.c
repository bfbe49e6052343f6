#include "report/comparison.h"

#include <math.h>
#include <stdio.h>

#include "base/units.h"
#include "report/html.h"
#include "report/terminal.h"

static const tg_tally *tally_of(const tg_comparison *comparison, size_t side) {
    return comparison->sides[side].summary->tally;
}
static bool is_simulated(const tg_comparison *comparison) {
    return tally_of(comparison, TG_A)->simulated || tally_of(comparison, TG_B)->simulated;
}
static bool has_gate(const tg_comparison *comparison) { return !isnan(comparison->max_regression); }

static tg_shown show_subject(const tg_difference *row) {
    tg_shown shown;
    snprintf(shown.text, sizeof shown.text, row->unit == TG_AS_SHARE ? "%s" : "%s.%s", row->name, row->stat);
    return shown;
}

static tg_shown show_value(const tg_difference *row, double value) {
    return row->unit == TG_IN_MS        ? tg_show_ms(value)
           : row->unit == TG_PER_SECOND ? tg_show_number(value)
                                        : tg_show_percent(value);
}

static tg_shown show_end(const tg_difference *row, double change) {
    tg_shown shown;
    snprintf(shown.text, sizeof shown.text, "%c%.14s", change < 0 ? '-' : '+',
             isinf(change) ? "inf" : show_value(row, fabs(change)).text);
    return shown;
}

static tg_shown show_interval(const tg_difference *row) {
    tg_shown shown = {"not bounded"};
    if (isfinite(row->low) || isfinite(row->high))
        snprintf(shown.text, sizeof shown.text, "%.13s to %.13s", show_end(row, row->low).text,
                 show_end(row, row->high).text);
    return shown;
}

/* A rate's change in percent would be read as points. */
static tg_shown show_change(const tg_difference *row) {
    tg_shown shown = {"-"};
    double change = 100 * (row->b / row->a - 1);
    if (row->unit != TG_AS_SHARE && isfinite(change))
        snprintf(shown.text, sizeof shown.text, "%+.*f%%", fabs(change) < 100, fmin(change, 1e15));
    return shown;
}

tg_shown_difference tg_show_difference(const tg_difference *row) {
    return (tg_shown_difference){show_subject(row), show_value(row, row->a), show_value(row, row->b), show_change(row),
                                 show_interval(row)};
}

tg_shown tg_show_regression_gate(const tg_comparison *comparison) {
    tg_shown shown;
    snprintf(shown.text, sizeof shown.text, "max-regression %g%%", 100 * comparison->max_regression);
    return shown;
}

/* Gives how many it named. */
static size_t name_rows(const tg_comparison *comparison, bool regressed, tg_buf *out) {
    size_t named = 0;
    for (size_t i = 0; i < comparison->difference_count; i++) {
        const tg_difference *row = &comparison->differences[i];
        if (regressed ? row->regressed : row->in_doubt)
            tg_buf_printf(out, "%s%s (%s to %s)", named++ ? ", " : "", show_subject(row).text,
                          show_value(row, row->a).text, show_value(row, row->b).text);
    }
    return named;
}

void tg_comparison_explain_gate(const tg_comparison *comparison, tg_buf *out) {
    if (comparison->gate == TG_PASS) {
        tg_buf_add_str(out, "The median waits are within the limit, and nothing else is shown to be beyond it.");
    } else if (comparison->gate == TG_FAIL) {
        tg_buf_add_str(out, "B is worse by more than the limit in ");
        name_rows(comparison, true, out);
        tg_buf_add_char(out, '.');
    } else {
        tg_buf_add_str(out, name_rows(comparison, false, out) ? " may be beyond the limit. More requests would tell."
                                                              : "A run was cut short, or has no ok request.");
    }
}

static void add_outcomes(const tg_comparison *comparison, size_t side, tg_buf *out) {
    const tg_tally *tally = tally_of(comparison, side);
    tg_buf_printf(out, "%s requests, %s failed (%s)", tg_show_count(tally->total).text,
                  tg_show_count(tg_tally_failed(tally)).text,
                  tg_show_percent(comparison->sides[side].failure_rate).text);
}

void tg_comparison_footnote(const tg_comparison *comparison, tg_buf *out) {
    if (comparison->confidence > 0)
        tg_buf_printf(out, "The intervals hold together at %g%%. Unclear does not mean equal.",
                      100 * comparison->confidence);
    else
        tg_buf_add_str(out, "These are bare estimates, which chance alone can move.");
}

static void write_text_sides(const tg_comparison *comparison, const tg_style *style, tg_buf *out) {
    for (size_t side = 0; side < TG_SIDES; side++) {
        const tg_buf *title = &comparison->sides[side].summary->manifest->title;
        tg_buf_printf(out, "%s%s%s  ", style->bold, tg_side_letter(side), style->plain);
        tg_add_folded(tg_slice_of(comparison->sides[side].name), 3, out);
        tg_buf_add_str(out, "   ");
        if (title->len) {
            tg_add_folded(tg_buf_slice(title), 3, out);
            tg_buf_add_str(out, "   ");
        }
        add_outcomes(comparison, side, out);
        tg_buf_add_char(out, '\n');
    }
    if (is_simulated(comparison))
        tg_buf_printf(out, "%sSIMULATED%s: these figures are a simulator's, not a model's.\n", style->doubtful,
                      style->plain);
}

static void write_text(const tg_comparison *comparison, const tg_style *style, tg_buf *out) {
    static const char columns[] = "%-10s %9s %9s %8s %25s  %s%s%s\n";
    const char *const colours[] = {[TG_UNCLEAR] = "", [TG_BETTER] = style->good, [TG_WORSE] = style->bad};
    write_text_sides(comparison, style, out);
    tg_buf_printf(out, "\n%s", style->dim);
    tg_buf_printf(out, columns, "", "A", "B", "change", "interval of B - A", "", "B is", style->plain);
    for (size_t i = 0; i < comparison->difference_count; i++) {
        const tg_difference *row = &comparison->differences[i];
        tg_buf_printf(out, columns, show_subject(row).text, show_value(row, row->a).text, show_value(row, row->b).text,
                      show_change(row).text, show_interval(row).text, colours[row->verdict],
                      tg_change_name(row->verdict), style->plain);
    }
    tg_buf_add_str(out, style->dim);
    tg_comparison_footnote(comparison, out);
    tg_buf_printf(out, "%s\n", style->plain);
    tg_write_verdicts(comparison->sides[TG_B].summary, style, out);
    if (!has_gate(comparison)) return;
    tg_buf why = {0};
    tg_comparison_explain_gate(comparison, &why);
    tg_buf_add_char(out, '\n');
    tg_write_verdict(comparison->gate, tg_show_regression_gate(comparison).text, tg_buf_slice(&why), style, out);
    tg_buf_deinit(&why);
}

static void put_side(tg_writer *writer, const char *key, const tg_compared_side *side) {
    const tg_tally *tally = side->summary->tally;
    tg_put_object(writer, key);
    tg_put_text(writer, "run", side->name);
    tg_put_slice(writer, "title", tg_buf_slice(&side->summary->manifest->title));
    tg_put_text(writer, "state", tg_run_state_names[side->summary->manifest->state]);
    tg_put_object(writer, "requests");
    tg_put_int(writer, "total", tally->total);
    for (size_t i = 0; i < TG_OUTCOME_COUNT; i++) tg_put_int(writer, tg_outcome_names[i], tally->outcomes[i]);
    tg_put_object_end(writer);
    tg_put_number(writer, "failure_rate", side->failure_rate);
    tg_put_number(writer, "cost", tally->cost.priced ? tally->cost.total + tally->cost.warmup_total : NAN);
    tg_put_object_end(writer);
}

static void put_difference(tg_writer *writer, const tg_difference *row) {
    tg_put_object(writer, NULL);
    tg_put_text(writer, "metric", row->metric);
    tg_put_text(writer, "stat", row->stat);
    tg_put_number(writer, "a", row->a);
    tg_put_number(writer, "b", row->b);
    tg_put_number(writer, "low", row->low);
    tg_put_number(writer, "high", row->high);
    tg_put_text(writer, "verdict", tg_change_name(row->verdict));
    tg_put_bool(writer, "regressed", row->regressed);
    tg_put_object_end(writer);
}

static void put_gate(tg_writer *writer, const char *rule, tg_verdict verdict, tg_buf *why) {
    tg_put_object(writer, NULL);
    tg_put_text(writer, "rule", rule);
    tg_put_text(writer, "verdict", tg_verdict_names[verdict]);
    tg_put_slice(writer, "message", tg_buf_slice(why));
    tg_put_object_end(writer);
    tg_buf_deinit(why);
}

static void put_gates(tg_writer *writer, const tg_comparison *comparison) {
    const tg_summary *b = comparison->sides[TG_B].summary;
    tg_buf why = {0};
    tg_put_array(writer, "gates");
    if (has_gate(comparison)) {
        tg_comparison_explain_gate(comparison, &why);
        put_gate(writer, tg_show_regression_gate(comparison).text, comparison->gate, &why);
    }
    for (size_t i = 0; i < b->judgement_count; i++) {
        tg_summary_explain(b, i, &why);
        put_gate(writer, b->tally->gates[i].rule.text, b->judgements[i].verdict, &why);
    }
    tg_put_array_end(writer);
}

static void write_json(const tg_comparison *comparison, tg_buf *out) {
    tg_writer writer = {.out = out, .indented_levels = 2};
    tg_put_object(&writer, NULL);
    tg_put_int(&writer, "format", TG_RUN_FORMAT);
    tg_put_bool(&writer, "simulated", is_simulated(comparison));
    tg_put_bool(&writer, "interleaved", comparison->is_interleaved);
    tg_put_number(&writer, "confidence", comparison->confidence);
    put_side(&writer, "a", &comparison->sides[TG_A]);
    put_side(&writer, "b", &comparison->sides[TG_B]);
    tg_put_array(&writer, "differences");
    for (size_t i = 0; i < comparison->difference_count; i++) put_difference(&writer, &comparison->differences[i]);
    tg_put_array_end(&writer);
    put_gates(&writer, comparison);
    tg_put_warnings(&writer, &comparison->warnings);
    tg_put_object_end(&writer);
    tg_buf_add_char(out, '\n');
}

static void write_csv(const tg_comparison *comparison, tg_buf *out) {
    tg_buf_add_str(out, "metric,stat,a,b,low,high,verdict,simulated\n");
    for (size_t i = 0; i < comparison->difference_count; i++) {
        const tg_difference *row = &comparison->differences[i];
        const double numbers[] = {row->a, row->b, row->low, row->high};
        tg_buf_printf(out, "%s,%s,", row->metric, row->stat);
        for (size_t k = 0; k < TG_COUNT(numbers); k++) tg_csv_add_number(out, numbers[k]);
        tg_buf_printf(out, "%s,%s\n", tg_change_name(row->verdict), is_simulated(comparison) ? "true" : "false");
    }
}

static void write_markdown(const tg_comparison *comparison, tg_buf *out) {
    tg_buf_add_str(out, "## B against A\n\n");
    for (size_t side = 0; side < TG_SIDES; side++) {
        tg_buf_printf(out, "- **%s** is ", tg_side_letter(side));
        tg_markdown_add_text(out, tg_slice_of(comparison->sides[side].name));
        tg_buf_add_str(out, ": ");
        add_outcomes(comparison, side, out);
        tg_buf_add_char(out, '\n');
    }
    if (is_simulated(comparison)) tg_buf_add_str(out, "\n" TG_MARKDOWN_SIMULATED);
    if (has_gate(comparison)) {
        tg_buf_printf(out, "\n**%s: %s.** ", tg_show_regression_gate(comparison).text,
                      tg_verdict_names[comparison->gate]);
        tg_comparison_explain_gate(comparison, out);
        tg_buf_add_char(out, '\n');
    }
    tg_export_markdown_gates(comparison->sides[TG_B].summary, out);
    tg_markdown_begin_table(out, "figure|B is|A|B|change|interval of B - A", 2);
    for (size_t i = 0; i < comparison->difference_count; i++) {
        const tg_difference *row = &comparison->differences[i];
        tg_buf_printf(out, row->verdict == TG_UNCLEAR ? "| %s | %s " : "| %s | **%s** ", show_subject(row).text,
                      tg_change_name(row->verdict));
        tg_buf_printf(out, "| %s | %s | %s | %s |\n", show_value(row, row->a).text, show_value(row, row->b).text,
                      show_change(row).text, show_interval(row).text);
    }
    tg_buf_add_char(out, '\n');
    tg_comparison_footnote(comparison, out);
    tg_buf_add_char(out, '\n');
    tg_export_markdown_warnings(&comparison->warnings, out);
}

static void write_junit(const tg_comparison *comparison, tg_buf *out) {
    const tg_summary *b = comparison->sides[TG_B].summary;
    tg_junit suite = {.name = "tailgate.compare"};
    tg_buf text = {0};
    if (has_gate(comparison)) {
        tg_comparison_explain_gate(comparison, &text);
        tg_junit_add_case(&suite, tg_show_regression_gate(comparison).text, tg_case_result_of(b, comparison->gate),
                          tg_buf_slice(&text));
    }
    tg_export_junit_gates(b, &suite);
    for (size_t side = 0; side < TG_SIDES; side++) {
        bool has_ok = tally_of(comparison, side)->outcomes[TG_OK] > 0;
        text.len = 0;
        add_outcomes(comparison, side, &text);
        if (!has_ok || !(has_gate(comparison) || b->judgement_count))
            tg_junit_add_case(&suite, side == TG_A ? "requests of A" : "requests of B",
                              has_ok ? TG_CASE_PASSED : TG_CASE_BROKEN, tg_buf_slice(&text));
    }
    text.len = 0;
    tg_style plain = tg_style_of(-1);
    write_text(comparison, &plain, &text);
    tg_export_warning_lines(&comparison->warnings, &text);
    tg_junit_finish(&suite, tg_tally_seconds(b->tally), tg_buf_slice(&text), out);
    tg_buf_deinit(&text);
}

void tg_export_comparison(const tg_comparison *comparison, tg_format format, const tg_style *style, tg_buf *out) {
    switch (format) {
    case TG_AS_TEXT: write_text(comparison, style, out); break;
    case TG_AS_JSON: write_json(comparison, out); break;
    case TG_AS_MARKDOWN: write_markdown(comparison, out); break;
    case TG_AS_CSV: write_csv(comparison, out); break;
    case TG_AS_JUNIT: write_junit(comparison, out); break;
    case TG_AS_HTML: tg_html_comparison(comparison, out); break;
    case TG_AS_VLLM: break;
    }
}
