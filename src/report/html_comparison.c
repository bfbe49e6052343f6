/* tg_html_comparison. */
#include <math.h>

#include "report/comparison.h"
#include "report/html.h"
#include "report/html_command.h"
#include "report/html_figures.h"

static size_t count_of(const tg_comparison *comparison, tg_change verdict) {
    size_t count = 0;
    for (size_t i = 0; i < comparison->difference_count; i++) count += comparison->differences[i].verdict == verdict;
    return count;
}

static void begin_page(const tg_comparison *comparison, tg_buf *out) {
    const tg_tally *a = comparison->sides[TG_A].summary->tally, *b = comparison->sides[TG_B].summary->tally;
    size_t better = count_of(comparison, TG_BETTER), worse = count_of(comparison, TG_WORSE);
    tg_phrase subject = tg_words("Of %zu figures, B is better in %zu and worse in %zu; %zu unclear.",
                                 comparison->difference_count, better, worse, count_of(comparison, TG_UNCLEAR));
    tg_page_head head = {.kind = "Comparison",
                         .subject = tg_slice_of(subject.text),
                         .at_us = tg_max(a->first_start_us, b->first_start_us),
                         .simulated = a->simulated || b->simulated};
    if (comparison->gate == TG_FAIL || (worse && !better)) {
        head.headline = comparison->gate == TG_FAIL ? "B has regressed" : "B is worse than A";
        head.tone = TG_TONE_BAD;
    } else if (better) {
        head.headline = worse ? "B is better in part, and worse in part" : "B is better than A";
        head.tone = worse || comparison->gate != TG_PASS ? TG_TONE_DOUBT : TG_TONE_GOOD;
    } else {
        head.headline = "No clear difference";
    }
    tg_page_begin(out, &head);
}

static void add_gates(const tg_comparison *comparison, tg_buf *out) {
    const tg_summary *b = comparison->sides[TG_B].summary;
    if (isnan(comparison->max_regression) && !b->judgement_count) return;
    tg_html(out, "<ul class=gates>\n");
    if (!isnan(comparison->max_regression)) {
        tg_buf why = {0};
        tg_comparison_explain_gate(comparison, &why);
        tg_page_gate(out, comparison->gate, tg_show_regression_gate(comparison).text, tg_buf_str(&why));
        tg_buf_deinit(&why);
    }
    tg_page_gates(out, b, "For B: ");
    tg_html(out, "</ul>\n");
}

static void add_sides(const tg_comparison *comparison, tg_buf *out) {
    tg_html(out, "<div class=sides>\n");
    for (size_t i = 0; i < TG_SIDES; i++) {
        const tg_compared_side *side = &comparison->sides[i];
        const tg_tally *tally = side->summary->tally;
        tg_html(out,
                "<div class=card><h3><span class=letter>%s</span> %s</h3><p class=note>%.*s</p><p>%s requests, of "
                "which <b>%s failed</b> (%s)</p></div>\n",
                tg_side_letter(i), side->name, TG_SLICE_ARG(tg_buf_slice(&side->summary->manifest->title)),
                tg_show_count(tally->total).text, tg_show_count(tg_tally_failed(tally)).text,
                tg_show_percent(side->failure_rate).text);
    }
    tg_html(out, "</div>\n");
}

/* Each row has its own scale, around a line for no change: what matters is whether the interval crosses it. */
static void add_interval_drawing(const tg_difference *row, tg_buf *out) {
    double change = row->b - row->a, reach = fmax(fabs(row->a) / 4, fabs(change));
    if (isfinite(row->low)) reach = fmax(reach, fabs(row->low));
    if (isfinite(row->high)) reach = fmax(reach, fabs(row->high));
    if (isnan(change) || isnan(row->low) || isnan(row->high) || reach == 0) return;
    double scale = 50 / reach;
    tg_html(out,
            "<svg class=interval viewBox='-60 -8 120 16' aria-hidden=true><path class=zero d='M0 -8v16'/>"
            "<path d='M%.1f 0H%.1f'/><circle cx='%.1f' r='3'/>",
            fmax(row->low * scale, -54), fmin(row->high * scale, 54), change * scale);
    if (isinf(row->low)) tg_html(out, "<polygon points='-60,0 -53,-5 -53,5'/>");
    if (isinf(row->high)) tg_html(out, "<polygon points='60,0 53,-5 53,5'/>");
    tg_html(out, "</svg>");
}

static void add_difference(const tg_difference *row, tg_buf *out) {
    static const tg_tone tones[] = {[TG_UNCLEAR] = TG_TONE_PLAIN, [TG_BETTER] = TG_TONE_GOOD, [TG_WORSE] = TG_TONE_BAD};
    tg_shown_difference shown = tg_show_difference(row);
    tg_html(out, "<tr><th scope=row><code>%s</code></th><td>", shown.subject.text);
    tg_page_badge(out, tones[row->verdict], tg_change_name(row->verdict));
    tg_html(out, "</td><td>%s</td><td>%s</td><td>%s</td><td>%s</td><td>", shown.a.text, shown.b.text, shown.change.text,
            shown.interval.text);
    add_interval_drawing(row, out);
    tg_html(out, "</td></tr>\n");
}

static void add_curves(const tg_comparison *comparison, tg_metric_id id, tg_buf *out) {
    static const char *const looks[TG_SIDES] = {"main", "second"};
    const tg_metric *metric = &tg_metrics[id];
    int64_t most = 0;
    for (size_t i = 0; i < TG_SIDES; i++) most = tg_max(most, comparison->sides[i].summary->tally->metrics[id].count);
    if (!most) return;
    tg_plot plot;
    tg_plot_begin_percentiles(&plot, out, metric->name, metric, "", most);
    for (size_t i = 0; i < TG_SIDES; i++) {
        const tg_tally *tally = comparison->sides[i].summary->tally;
        int64_t failed = tg_tally_failed(tally);
        tg_phrase label = tg_words("%s, without %s that failed", tg_side_letter(i), tg_show_count(failed).text);
        tg_plot_percentiles(&plot, failed ? label.text : tg_side_letter(i), looks[i], &tally->metrics[id], 0);
    }
    tg_plot_end(&plot, id == TG_E2E
                           ? "Lower is faster. The axis stretches the tail, where few requests decide the curve."
                           : NULL);
}

static void add_differences(const tg_comparison *comparison, tg_buf *out) {
    tg_page_section(out, "differences", "Differences");
    tg_page_table(out, (const char *const[]){"Figure", "B is", "A", "B", "Change", "Interval of B − A", "", NULL});
    for (size_t i = 0; i < comparison->difference_count; i++) add_difference(&comparison->differences[i], out);
    tg_page_table_end(out);
    tg_buf footnote = {0};
    tg_comparison_footnote(comparison, &footnote);
    tg_html(out, "<p class=note>Times and speeds are of the ok requests. %s</p>\n", tg_buf_str(&footnote));
    tg_buf_deinit(&footnote);
}

/* One command made both sides of an interleaved comparison. */
static void add_commands(const tg_comparison *comparison, tg_buf *out) {
    for (size_t i = 0; i < TG_SIDES; i++)
        if (!tg_manifest_member(comparison->sides[i].summary->manifest, "command").len) return;
    tg_page_section(out, "reproduce", "Run it again");
    for (size_t i = 0; i < (comparison->is_interleaved ? 1 : TG_SIDES); i++) {
        const tg_manifest *manifest = comparison->sides[i].summary->manifest;
        if (!comparison->is_interleaved) tg_html(out, "<h3>%s</h3>\n", tg_side_letter(i));
        tg_html_command(tg_manifest_member(manifest, "command"), tg_manifest_member(manifest, "seed"), out);
    }
}

void tg_html_comparison(const tg_comparison *comparison, tg_buf *out) {
    begin_page(comparison, out);
    add_gates(comparison, out);
    add_sides(comparison, out);
    tg_page_warnings(out, &comparison->warnings);
    if (comparison->sides[TG_A].summary->tally->outcomes[TG_OK] ||
        comparison->sides[TG_B].summary->tally->outcomes[TG_OK]) {
        tg_page_section(out, "latency", "Latency");
        add_curves(comparison, TG_E2E, out);
        tg_html(out, "<div class=pair>\n");
        add_curves(comparison, TG_TTFT, out);
        add_curves(comparison, TG_ITL, out);
        tg_html(out, "</div>\n");
    }
    add_differences(comparison, out);
    add_commands(comparison, out);
    tg_page_end(out);
}
