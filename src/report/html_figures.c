#include "report/html_figures.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "report/shown.h"

static const tg_metric_id wait_metrics[TG_WAIT_COUNT] = {[TG_FIRST_TOKEN] = TG_TTFT, [TG_WHOLE_REPLY] = TG_E2E};
static const tg_plot_axis ms_axis = {.unit = "ms"};

const char *tg_metric_title(const tg_metric *metric) {
    static const char *const titles[TG_METRIC_COUNT] = {
        [TG_TTFT] = "Time to first token",   [TG_TTFA] = "Time to first answer text", [TG_E2E] = "Whole reply",
        [TG_TPOT] = "Time per output token", [TG_ITL] = "Gap between events",         [TG_TPS] = "Tokens a second",
        [TG_CPS] = "Characters a second",    [TG_LAG] = "Lateness of sending"};
    return metric == &tg_milestone_metric ? "Milestone" : titles[metric - tg_metrics];
}

/* Whether the rule is a line that a curve of these times must stay under. */
static bool is_ceiling(const tg_rule *rule) {
    return (rule->stat == TG_STAT_PERCENTILE || rule->stat == TG_STAT_MAX) && rule->is_upper && !rule->metric->is_speed;
}

static bool is_ceiling_on(const tg_rule *rule, const tg_metric *metric, const char *milestone) {
    return is_ceiling(rule) && rule->metric == metric && strcmp(rule->milestone, milestone) == 0;
}

const tg_rule *tg_rule_in_question(const tg_summary *summary) {
    const tg_rule *worst = NULL;
    tg_verdict verdict = TG_PASS;
    for (size_t i = 0; i < summary->judgement_count; i++) {
        const tg_rule *rule = &summary->tally->gates[i].rule;
        if (!is_ceiling(rule) || (worst && summary->judgements[i].verdict <= verdict)) continue;
        worst = rule;
        verdict = summary->judgements[i].verdict;
    }
    return worst;
}

tg_wait tg_wait_in_question(const tg_summary *summary) {
    const tg_rule *rule = tg_rule_in_question(summary);
    bool is_first_token = rule && rule->metric == &tg_metrics[TG_TTFT] && summary->tally->metrics[TG_TTFT].count;
    return is_first_token ? TG_FIRST_TOKEN : TG_WHOLE_REPLY;
}

void tg_plot_begin_percentiles(tg_plot *plot, tg_buf *out, const char *name, const tg_metric *metric,
                               const char *milestone, int64_t samples) {
    tg_phrase title = tg_words("%s (%s) by percentile", tg_metric_title(metric), *milestone ? milestone : metric->name);
    tg_plot_begin(plot, out, name, title.text,
                  (tg_plot_axis){.unit = "percentile", .max = 1 - 1 / (double)tg_max(samples, 2)}, ms_axis);
}

void tg_plot_percentiles(tg_plot *plot, const char *label, const char *look, const tg_histogram *values,
                         int64_t failed) {
    enum { STEP = 50 }; /* Each point leaves 1/STEP fewer samples above it. */
    if (!values->count) return;
    double all = (double)(values->count + failed);
    tg_plot_series(plot, label, "steps", look);
    tg_plot_point(plot, 0, values->min, NULL);
    tg_histogram_walk walk = {0};
    for (int64_t above = values->count - 1; above >= 0; above -= tg_max(1, above / STEP)) {
        int64_t place = values->count - above;
        tg_plot_point(plot, (double)place / all, tg_histogram_walk_to(values, &walk, place), NULL);
    }
}

void tg_plot_rules(tg_plot *plot, const tg_tally *tally, const tg_metric *metric, const char *milestone) {
    for (size_t i = 0; i < tally->gate_count; i++) {
        const tg_rule *rule = &tally->gates[i].rule;
        if (is_ceiling_on(rule, metric, milestone))
            tg_plot_bound(plot, rule->text, rule->stat == TG_STAT_MAX ? 1 : (double)rule->rank / (double)TG_WHOLE,
                          rule->bound);
    }
}

typedef struct {
    const tg_metric *metric;
    const char *milestone;
    const tg_histogram *values;
    int64_t failed;
} curve;

static bool has_rule(const tg_tally *tally, const tg_metric *metric, const char *milestone) {
    for (size_t i = 0; i < tally->gate_count; i++)
        if (is_ceiling_on(&tally->gates[i].rule, metric, milestone)) return true;
    return false;
}

static void add_curve(const tg_tally *tally, curve drawn, bool explains, tg_buf *out) {
    const char *name = *drawn.milestone ? drawn.milestone : drawn.metric->name;
    int64_t all = drawn.values->count + drawn.failed;
    tg_buf text = {0};
    tg_plot plot;
    tg_plot_begin_percentiles(&plot, out, name, drawn.metric, drawn.milestone, all);
    tg_plot_percentiles(&plot, drawn.metric->value ? "Ok requests" : "Gaps in ok requests", "main", drawn.values, 0);
    if (drawn.failed) {
        tg_plot_percentiles(&plot, "Failures counted, as gates do", "second", drawn.values, drawn.failed);
        tg_phrase zone = tg_words("%s %s (%s)", tg_show_count(drawn.failed).text,
                                  *drawn.milestone ? "failed or lacked it" : "failed",
                                  tg_show_percent((double)drawn.failed / (double)all).text);
        tg_plot_zone(&plot, zone.text, (double)drawn.values->count / (double)all);
    }
    tg_plot_rules(&plot, tally, drawn.metric, drawn.milestone);
    tg_buf_add_str(&text, "The axis stretches the tail.");
    if (has_rule(tally, drawn.metric, drawn.milestone))
        tg_buf_printf(&text, " To meet a budget, the %scurve must pass under its diamond.",
                      drawn.failed ? "dashed " : "");
    if (drawn.failed) tg_buf_add_str(&text, " Failures miss any budget, so they take its last places.");
    tg_plot_end(&plot, explains ? tg_buf_str(&text) : NULL);
    tg_buf_deinit(&text);
}

enum { MOST_CURVES = 12 };

static size_t list_curves(const tg_analysis *analysis, curve *curves) {
    static const tg_metric_id order[] = {TG_E2E, TG_TTFT, TG_ITL, TG_TTFA, TG_TPOT, TG_LAG};
    enum { ALWAYS_DRAWN = 3 };
    const tg_tally *tally = &analysis->tally;
    size_t count = 0;
    for (size_t i = 0; i < TG_COUNT(order); i++) {
        const tg_metric *metric = &tg_metrics[order[i]];
        int64_t failed = !metric->value         ? 0
                         : metric->needs_stream ? analysis->charts.failed_streams
                                                : tg_tally_failed(tally);
        if (tally->metrics[order[i]].count && (i < ALWAYS_DRAWN || has_rule(tally, metric, "")))
            curves[count++] = (curve){metric, "", &tally->metrics[order[i]], failed};
    }
    for (size_t i = 0; i < tally->milestone_count && count < MOST_CURVES; i++) {
        const tg_milestone_tally *milestone = &tally->milestones[i];
        if (milestone->ms.count && has_rule(tally, &tg_milestone_metric, milestone->name))
            curves[count++] = (curve){&tg_milestone_metric, milestone->name, &milestone->ms,
                                      milestone->missed + tg_tally_failed(tally)};
    }
    return count;
}

void tg_html_percentile_figures(const tg_analysis *analysis, tg_buf *out) {
    curve curves[MOST_CURVES];
    size_t count = list_curves(analysis, curves), first = 0;
    if (!count) return;
    const tg_rule *rule = tg_rule_in_question(&analysis->summary);
    for (size_t i = 0; rule && i < count; i++)
        if (is_ceiling_on(rule, curves[i].metric, curves[i].milestone)) first = i;
    add_curve(&analysis->tally, curves[first], true, out);
    tg_html(out, "<div class=pair>\n");
    for (size_t i = 0; i < count; i++)
        if (i != first) add_curve(&analysis->tally, curves[i], false, out);
    tg_html(out, "</div>\n");
}

/* Where an interval's middle is, in seconds from the first one's beginning. */
static double interval_s(const tg_intervals *intervals, int64_t index) {
    return ((double)index + 0.5) * (double)intervals->width_us / 1e6;
}

static void begin_time_plot(tg_plot *plot, const tg_intervals *intervals, const char *name, const char *title,
                            const char *unit, tg_buf *out) {
    tg_plot_axis x = {.unit = "seconds", .max = (double)intervals->count * (double)intervals->width_us / 1e6};
    tg_plot_begin(plot, out, name, title, x, (tg_plot_axis){.unit = unit});
}

/* A percentile is left out where it would only repeat the slowest. */
static void add_percentile_over_time(tg_plot *plot, const tg_intervals *intervals, tg_wait wait, int64_t rank,
                                     const char *label, const char *look) {
    bool is_tail = rank > TG_WHOLE / 2 && rank < TG_WHOLE;
    tg_plot_series(plot, label, rank == TG_WHOLE ? "dots" : "line", look);
    for (int64_t i = 0; i < intervals->count; i++) {
        const tg_coarse_histogram *waits = intervals->items[i] ? &intervals->items[i]->waits[wait] : NULL;
        bool is_known = waits && (!is_tail || tg_enough_samples(waits->count, rank));
        tg_plot_point(plot, interval_s(intervals, i), is_known ? tg_coarse_percentile(waits, rank) : NAN, NULL);
    }
}

static void add_wait_over_time(const tg_analysis *analysis, tg_wait wait, tg_buf *out) {
    const tg_intervals *intervals = &analysis->charts.intervals;
    const tg_metric *metric = &tg_metrics[wait_metrics[wait]];
    int64_t count = analysis->tally.metrics[wait_metrics[wait]].count;
    if (!count) return;
    tg_phrase name = tg_words("%s-over-time", metric->name);
    tg_phrase title = tg_words("%s (%s)", tg_metric_title(metric), metric->name);
    tg_plot plot;
    begin_time_plot(&plot, intervals, name.text, title.text, "ms", out);
    add_percentile_over_time(&plot, intervals, wait, TG_WHOLE / 2, "Median", "main");
    int64_t tail = count / intervals->count >= 200 ? TG_WHOLE / 100 * 99 : TG_WHOLE / 10 * 9;
    if (count / intervals->count >= 20)
        add_percentile_over_time(&plot, intervals, wait, tail, tg_show_rank(tail).text, "quiet");
    add_percentile_over_time(&plot, intervals, wait, TG_WHOLE, "Slowest", "second");
    for (size_t i = 0; i < analysis->tally.gate_count; i++) {
        const tg_rule *rule = &analysis->tally.gates[i].rule;
        if (is_ceiling_on(rule, metric, "")) tg_plot_bound(&plot, rule->text, NAN, rule->bound);
    }
    tg_plot_end(&plot, NULL);
}

/* TG_OK stands for the ok requests that were over a bound. */
static void add_miss_bars(tg_plot *plot, const tg_intervals *intervals, tg_outcome outcome, const char *label,
                          const char *look) {
    tg_plot_series(plot, label, "bars", look);
    for (int64_t i = 0; i < intervals->count; i++) {
        const tg_interval *interval = intervals->items[i];
        int64_t count = !interval          ? 0
                        : outcome == TG_OK ? interval->over_bound
                                           : interval->outcomes[outcome],
                started = 0;
        for (size_t j = 0; count && j < TG_OUTCOME_COUNT; j++) started += interval->outcomes[j];
        tg_phrase remark = tg_words("of %s", tg_show_count(started).text);
        tg_plot_point(plot, interval_s(intervals, i), count ? (double)count : NAN, count ? remark.text : NULL);
    }
}

/* In two plots, so that a few failures do not vanish under many slow requests. */
static void add_misses_over_time(const tg_analysis *analysis, tg_buf *out) {
    const tg_tally *tally = &analysis->tally;
    const tg_intervals *intervals = &analysis->charts.intervals;
    tg_plot plot;
    if (tally->good < tally->outcomes[TG_OK]) {
        begin_time_plot(&plot, intervals, "over-bound", "Slow requests", "count", out);
        add_miss_bars(&plot, intervals, TG_OK, "Ok, but outside a rule’s bound", "hollow");
        tg_plot_end(&plot, NULL);
    }
    if (!tg_tally_failed(tally)) {
        tg_html(out, "<p class=note>No request failed.</p>\n");
        return;
    }
    begin_time_plot(&plot, intervals, "failures", "Failed requests", "count", out);
    if (tally->outcomes[TG_ERROR]) add_miss_bars(&plot, intervals, TG_ERROR, "Errors", "bad");
    if (tally->outcomes[TG_TIMEOUT]) add_miss_bars(&plot, intervals, TG_TIMEOUT, "Timeouts", "striped");
    tg_plot_end(&plot, NULL);
}

void tg_html_time_section(const tg_analysis *analysis, tg_buf *out) {
    const tg_intervals *intervals = &analysis->charts.intervals;
    if (!intervals->count || analysis->tally.total < 2) return;
    tg_page_section(out, "time", "Over time");
    double width_ms = (double)intervals->width_us / 1e3;
    tg_phrase width =
        width_ms < 1000 ? tg_words("%.3g ms", width_ms) : tg_words("%s s", tg_show_figure(width_ms / 1e3).text);
    tg_html(out, "<p class=note>Requests by when they started, in steps of %s.</p>\n", width.text);
    tg_wait first = tg_wait_in_question(&analysis->summary);
    add_wait_over_time(analysis, first, out);
    add_wait_over_time(analysis, first == TG_FIRST_TOKEN ? TG_WHOLE_REPLY : TG_FIRST_TOKEN, out);
    add_misses_over_time(analysis, out);
}

static int by_id(const void *a, const void *b) {
    int64_t first = ((const tg_prompt_point *)a)->id, second = ((const tg_prompt_point *)b)->id;
    return (first > second) - (first < second);
}

typedef enum { ANY_PROMPT, UNCACHED_PROMPT, CACHED_PROMPT } prompt_kind;

static void add_prompt_points(tg_plot *plot, const tg_prompt_points *points, prompt_kind kind, const char *label,
                              const char *look) {
    tg_prompt_point *sorted = tg_alloc(points->count, sizeof *sorted);
    size_t count = 0;
    for (size_t i = 0; i < points->count; i++)
        if (kind == ANY_PROMPT || points->items[i].cached == (kind == CACHED_PROMPT))
            sorted[count++] = points->items[i];
    qsort(sorted, count, sizeof *sorted, by_id);
    if (count) tg_plot_series(plot, label, "cloud", look);
    for (size_t i = 0; i < count; i++) tg_plot_point(plot, (double)sorted[i].input_tokens, sorted[i].ms, NULL);
    free(sorted);
}

void tg_html_prompt_section(const tg_analysis *analysis, tg_buf *out) {
    tg_wait wait = analysis->charts.prompts[TG_FIRST_TOKEN].count ? TG_FIRST_TOKEN : TG_WHOLE_REPLY;
    const tg_prompt_scatter *scatter = &analysis->charts.prompts[wait];
    const tg_metric *metric = &tg_metrics[wait_metrics[wait]];
    if (scatter->count < 2) return;
    tg_page_section(out, "prompts", "Prompt length");
    if (scatter->most_tokens - scatter->fewest_tokens <= scatter->most_tokens / 10) {
        tg_html(out,
                "<p class=note>Every prompt had about %s tokens, so this run cannot show what length costs. "
                "Vary it, as with <code>--input-tokens 100..4000</code>.</p>\n",
                tg_show_count(scatter->most_tokens).text);
        return;
    }
    tg_phrase title = tg_words("%s (%s) against prompt length", tg_metric_title(metric), metric->name);
    bool is_estimated = tg_tally_token_source(&analysis->tally) == TG_TOKENS_ESTIMATED,
         is_sample = scatter->count > TG_SAMPLED_PROMPTS;
    tg_plot plot;
    tg_plot_begin(&plot, out, "prompts", title.text,
                  (tg_plot_axis){.title = is_estimated ? "input tokens, estimated" : "input tokens", .unit = "count"},
                  ms_axis);
    add_prompt_points(&plot, &scatter->sample, UNCACHED_PROMPT, "Ok requests", "main");
    add_prompt_points(&plot, &scatter->sample, CACHED_PROMPT, "Half of the prompt or more was cached", "third");
    if (is_sample) add_prompt_points(&plot, &scatter->slowest, ANY_PROMPT, "The slowest", "second");
    tg_phrase caption =
        tg_words("A fair sample of %s of the %s ok requests, and the %d slowest of them all.",
                 tg_show_count(TG_SAMPLED_PROMPTS).text, tg_show_count(scatter->count).text, TG_SLOW_PROMPTS);
    tg_plot_end(&plot, is_sample ? caption.text : NULL);
}
