/* A result for a terminal. */
#include <math.h>

#include "base/clock.h"
#include "base/ratio.h"
#include "base/secret.h"
#include "base/text.h"
#include "base/units.h"
#include "experiment/result.h"
#include "report/terminal.h"

/* What a row needs beside its name, and with the columns that only a wide terminal gets. */
enum { NARROW_COLUMNS = 50, WIDE_COLUMNS = 84, SHORTEST_NAME = 9, NAME_BYTES = 256 };

static int width_of(const char *text) {
    int width = 0;
    for (tg_slice rest = tg_slice_of(text); rest.len; width++) tg_utf8_take(&rest);
    return width;
}

static void add_name(const char *name, int width, tg_buf *out) {
    char safe[NAME_BYTES];
    tg_safe_copy(tg_slice_of(name), safe, width_of(name) > width ? (size_t)width + 1 : sizeof safe);
    tg_buf_printf(out, "%s%*s", safe, width - width_of(safe), "");
}

static tg_shown show_speed(const tg_result *result, const tg_timing *timing) {
    const tg_rule *rule = tg_result_speed_rule(result);
    return (rule && rule->metric->is_speed ? tg_show_number : tg_show_ms)(tg_result_speed(result, timing));
}

static tg_slice speed_name(const tg_result *result) {
    const tg_rule *rule = tg_result_speed_rule(result);
    return rule ? tg_slice_trim((tg_slice){rule->text, rule->subject_length}) : TG_LIT("e2e.p50");
}

static tg_shown show_median(const tg_histogram *values_ms) {
    return tg_show_ms(tg_histogram_percentile(values_ms, TG_WHOLE / 2));
}

static tg_shown show_cost_of_1000(const tg_candidate *candidate) {
    tg_shown shown = {"-"};
    tg_buf text = {0};
    if (!isnan(tg_candidate_task_cost(candidate))) tg_add_cost(1000 * tg_candidate_task_cost(candidate), &text);
    if (text.len) tg_slice_copy(tg_buf_slice(&text), shown.text, sizeof shown.text);
    tg_buf_deinit(&text);
    return shown;
}

static void add_row(const tg_result *result, const tg_candidate *candidate, const tg_style *style, bool is_wide,
                    tg_buf *out) {
    const char *const colours[] = {style->doubtful, style->good, style->bad, style->dim};
    const tg_standing *standing = &candidate->standing;
    const tg_timing *timing = tg_candidate_timing(result, candidate);
    tg_buf_printf(out, "  %s%-9s%s %6s", colours[candidate->state], tg_candidate_state_names[candidate->state],
                  style->plain, tg_show_count(standing->quality.n).text);
    if (standing->quality.n)
        tg_buf_printf(out, "  %.3f %.3f-%.3f", standing->quality.mean, standing->quality.low, standing->quality.high);
    else
        tg_buf_printf(out, "  %-17s", "-");
    tg_buf_printf(out, " %10s", show_speed(result, timing).text);
    if (is_wide || timing == &candidate->contended) tg_buf_add_char(out, timing == &candidate->contended ? '*' : ' ');
    if (is_wide)
        tg_buf_printf(out, " %9s %8s %6s %7s", show_median(&timing->model_ms).text,
                      show_median(&timing->application_ms).text,
                      tg_show_percent(tg_ratio((double)candidate->good, standing->quality.n)).text,
                      show_cost_of_1000(candidate).text);
    tg_buf_add_char(out, '\n');
}

void tg_result_write_table(const tg_result *result, const tg_style *style, int columns, size_t lines, tg_buf *out) {
    int name_width = SHORTEST_NAME;
    for (size_t i = 0; i < result->count; i++)
        name_width = (int)tg_max(name_width, width_of(result->candidates[i].name));
    name_width = (int)tg_min(tg_min(name_width, NAME_BYTES - 1), tg_max(SHORTEST_NAME, columns - NARROW_COLUMNS));
    bool is_wide = name_width + WIDE_COLUMNS <= columns;
    tg_buf_printf(out, "%s%-*s  %-9s %6s  %-17s %10.*s%s%s\n", style->bold, name_width, "candidate", "state", "tasks",
                  "quality", (int)tg_min(10, (int64_t)speed_name(result).len), speed_name(result).ptr,
                  is_wide ? "  model.p50  app.p50   good cost/1k" : "", style->plain);
    size_t shown = result->count < lines ? result->count : (size_t)tg_max((int64_t)lines - 2, 0);
    for (size_t i = 0; i < shown; i++) {
        add_name(result->candidates[i].name, name_width, out);
        add_row(result, &result->candidates[i], style, is_wide, out);
    }
    if (shown < result->count) tg_buf_printf(out, "and %zu more\n", result->count - shown);
}

static void add_paragraph(tg_buf *text, int indent, tg_buf *out) {
    tg_add_folded(tg_slice_trim(tg_buf_slice(text)), indent, out);
    text->len = 0;
}

static void add_split(const tg_timing *timing, tg_buf *text) {
    if (!timing->retrieve_ms.count && !timing->check_ms.count) return;
    tg_buf_printf(text, " At the median the model takes %s and the application %s.",
                  show_median(&timing->model_ms).text, show_median(&timing->application_ms).text);
}

static void add_staying(const tg_candidate *baseline, tg_buf *text) {
    tg_buf_printf(text, " The baseline, %s, stays", baseline->name);
    if (baseline->state == TG_REJECTED || baseline->standing.verdict == TG_FAIL)
        tg_buf_add_str(text, " for want of a better one, although it misses the rules too");
    else if (baseline->state == TG_STOPPED)
        tg_buf_add_str(text, ", although it was stopped");
    tg_buf_add_char(text, '.');
}

void tg_result_describe_verdict(const tg_result *result, tg_buf *text) {
    const tg_candidate *winner = result->winner;
    if (!winner) {
        bool is_over = result->ending == TG_ENDED_COMPLETE;
        tg_buf_add_str(text, tg_result_verdict(result) == TG_FAIL ? "No winner: no candidate passes every rule."
                             : is_over                            ? "No winner: the evidence is not enough for any."
                                                                  : "No winner yet.");
        if (result->count) add_staying(result->candidates, text);
        return;
    }
    const tg_timing *timing = tg_candidate_timing(result, winner);
    const tg_sweep *sweep = &result->terms.sweep;
    tg_buf_printf(text, "Winner: %s%s, with quality %.3f and %.*s %s", winner->name,
                  winner == result->candidates ? " (the baseline)" : "", winner->standing.quality.mean,
                  TG_SLICE_ARG(speed_name(result)), show_speed(result, timing).text);
    if (sweep->count)
        tg_buf_printf(text, " at concurrency %d.", (int)sweep->concurrency[sweep->count - 1]);
    else
        tg_buf_add_str(text, ", contended.");
    if (result->terms.prefers_cheapest)
        tg_buf_printf(text, " It is the cheapest, at %s for 1,000 tasks.", show_cost_of_1000(winner).text);
    add_split(timing, text);
}

static void add_totals(const tg_result *result, tg_buf *text) {
    static const char *const endings[] = {"It is running.",
                                          "",
                                          "It was interrupted; --resume goes on.",
                                          "It could not go on; --resume tries again.",
                                          "It reached limits.time; raise that and --resume to go on.",
                                          "It reached limits.spend; raise that and --resume to go on.",
                                          "It reached limits.calls; raise that and --resume to go on."};
    tg_buf_printf(text, "%s calls in %s", tg_show_count(result->calls).text,
                  tg_show_ms(tg_ns_to_ms(result->elapsed_ns)).text);
    if (!isnan(result->cost)) {
        tg_buf_add_str(text, " cost ");
        tg_add_cost(result->cost, text);
    }
    if (tg_result_calls_saved(result))
        tg_buf_printf(text, "; stopping early saved %s", tg_show_count(tg_result_calls_saved(result)).text);
    tg_buf_printf(text, ". %s", result->was_killed ? "It was killed; --resume goes on." : endings[result->ending]);
}

void tg_result_write_text(const tg_result *result, const tg_style *style, int columns, tg_buf *out) {
    tg_buf text = {0};
    if (result->count) {
        tg_result_write_table(result, style, columns, SIZE_MAX, out);
        if (tg_result_shows_contended(result))
            tg_buf_printf(out, "%s* contended: measured among other candidates' calls%s\n", style->dim, style->plain);
        tg_buf_add_char(out, '\n');
    }
    for (const tg_candidate *each = result->candidates; each && each < result->candidates + result->count; each++) {
        if (each->state == TG_ACCEPTED) continue;
        tg_buf_printf(&text, "%s is %s. %.*s", each->name, tg_candidate_state_names[each->state],
                      TG_SLICE_ARG(tg_buf_slice(&each->why)));
        add_paragraph(&text, 2, out);
    }
    for (const tg_judge_report *judge = result->judges; judge < result->judges + result->judge_count; judge++) {
        tg_buf_printf(&text, "The judge \"%s\" agrees with %s of %s labels; ", judge->name,
                      tg_show_percent(judge->agreement.agreement).text, tg_show_count(judge->agreement.n).text);
        if (isnan(judge->agreement.kappa))
            tg_buf_add_str(&text, "kappa needs both passes and fails.");
        else
            tg_buf_printf(&text, "kappa is %.2f.", judge->agreement.kappa);
        add_paragraph(&text, 0, out);
    }
    if (!tg_slice_ends(tg_buf_slice(out), TG_LIT("\n\n")) && out->len) tg_buf_add_char(out, '\n');
    add_totals(result, &text);
    add_paragraph(&text, 0, out);
    tg_result_describe_verdict(result, &text);
    add_paragraph(&text, 0, out);
    tg_buf_deinit(&text);
}
