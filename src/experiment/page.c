#include "experiment/page.h"

#include "base/clock.h"
#include "base/ratio.h"
#include "base/secret.h"
#include "format/json_members.h"
#include "report/html_page.h"
#include "report/terminal.h"

enum { MOST_CATEGORIES = 40, MOST_EXAMPLES = 12, SHOWN_TASK_BYTES = 400 };

static const tg_tone tones[] = {[TG_UNDECIDED] = TG_TONE_DOUBT,
                                [TG_ACCEPTED] = TG_TONE_GOOD,
                                [TG_REJECTED] = TG_TONE_BAD,
                                [TG_STOPPED] = TG_TONE_PLAIN};

static int number_of(const tg_result *result, const tg_candidate *candidate) {
    return (int)(candidate - result->candidates) + 1;
}
static tg_phrase show_score(double score) { return isnan(score) ? tg_words("-") : tg_words("%.3f", score); }
static tg_shown show_percentile(const tg_histogram *ms, int64_t percent) {
    return tg_show_ms(tg_histogram_percentile(ms, TG_WHOLE / 100 * percent));
}

static tg_phrase show_cost(double cost) {
    tg_buf text = {0};
    if (!isnan(cost)) tg_add_cost(cost, &text);
    tg_phrase shown = tg_words("%s", text.len ? tg_buf_str(&text) : "-");
    tg_buf_deinit(&text);
    return shown;
}

static void begin_page(const tg_result *result, tg_buf *out) {
    tg_verdict verdict = tg_result_verdict(result);
    tg_phrase headline = result->winner ? tg_words("%s wins", result->winner->name)
                                        : tg_words(verdict == TG_FAIL ? "No candidate is good enough" : "Undecided");
    tg_buf subject = {0};
    tg_result_describe_verdict(result, &subject);
    tg_page_head head = {"Experiment",        headline.text,      tg_buf_slice(&subject),
                         tg_tone_of(verdict), result->started_us, tg_result_is_simulated(result)};
    tg_page_begin(out, &head);
    tg_buf_deinit(&subject);
}

static void add_overview(const tg_result *result, tg_buf *out) {
    tg_html(out, "<p>A candidate must meet");
    for (size_t i = 0; i < result->terms.rules.count; i++)
        tg_html(out, "%s <code>%s</code>", i ? " and" : "", result->terms.rules.items[i].text);
    tg_html(out, "%s.</p>\n<dl class=tiles>\n", result->terms.rules.count ? "" : " no rule");
    int accepted = 0;
    for (size_t i = 0; i < result->count; i++) accepted += result->candidates[i].state == TG_ACCEPTED;
    tg_page_tile(out, "Candidates", tg_show_count((int64_t)result->count).text, tg_words("%d accepted", accepted).text);
    tg_page_tile(out, "Tasks", tg_show_count((int64_t)result->tasks.count).text,
                 tg_words("in %d shards", (int)result->terms.shards).text);
    tg_page_tile(out, "Calls", tg_show_count(result->calls).text,
                 tg_words("%s saved by stopping", tg_show_count(tg_result_calls_saved(result)).text).text);
    tg_page_tile(out, "Time", tg_show_ms(tg_ns_to_ms(result->elapsed_ns)).text,
                 result->ending == TG_ENDED_COMPLETE ? "" : "not finished");
    if (!isnan(result->cost)) tg_page_tile(out, "Cost", show_cost(result->cost).text, "");
    for (const tg_judge_report *judge = result->judges; judge < result->judges + result->judge_count; judge++)
        tg_page_tile(out, tg_words("Kappa of %s", judge->name).text, show_score(judge->agreement.kappa).text,
                     tg_words("agrees on %s of %d labels", tg_show_percent(judge->agreement.agreement).text,
                              (int)judge->agreement.n)
                         .text);
    tg_html(out, "</dl>\n");
    for (size_t i = 0; i < result->warnings.count; i++)
        tg_html(out, "<p class=warning><b>Warning</b> %s</p>\n", result->warnings.items[i]);
}

static bool is_contended(const tg_result *result, const tg_candidate *candidate) {
    return tg_candidate_timing(result, candidate) == &candidate->contended;
}

static double p99_of(const tg_result *result, const tg_candidate *candidate) {
    return tg_histogram_percentile(&tg_candidate_timing(result, candidate)->tally.metrics[TG_E2E], TG_WHOLE / 100 * 99);
}

static void add_bubbles(tg_plot *plot, const tg_result *result, tg_candidate_state state) {
    static const char *const labels[] = {"Undecided", "Accepted", "Rejected", "Stopped"}, *const looks[] = {
                                                                                              "second", "good", "bad",
                                                                                              "quiet"};
    bool has_begun = false;
    for (const tg_candidate *each = result->candidates; each && each < result->candidates + result->count; each++) {
        tg_quality_estimate quality = each->standing.quality;
        if (each->state != state || !quality.n || isnan(p99_of(result, each))) continue;
        if (!has_begun) tg_plot_series(plot, labels[state], "bubbles", looks[state]);
        has_begun = true;
        double cost = 1000 * tg_candidate_task_cost(each);
        tg_phrase remark = isnan(cost) ? tg_words("%s", each->name)
                                       : tg_words("%s, %s for 1,000 tasks", each->name, show_cost(cost).text);
        tg_plot_bubble(
            plot, &(tg_bubble){p99_of(result, each), quality.mean, quality.low, quality.high, cost,
                               tg_words("%d%s", number_of(result, each), is_contended(result, each) ? "*" : "").text,
                               remark.text});
    }
}

static void add_trade_off(const tg_result *result, tg_buf *out) {
    bool has_times = false;
    for (size_t i = 0; i < result->count; i++)
        has_times |= result->candidates[i].standing.quality.n && !isnan(p99_of(result, &result->candidates[i]));
    if (!has_times) return;
    tg_plot plot;
    tg_plot_begin(&plot, out, "trade-off", isnan(result->cost) ? "Quality against p99" : "Quality against p99 and cost",
                  (tg_plot_axis){.title = "p99 of the whole task", .unit = "ms"},
                  (tg_plot_axis){.title = "quality", .unit = "score"});
    for (int state = TG_UNDECIDED; state <= TG_STOPPED; state++) add_bubbles(&plot, result, (tg_candidate_state)state);
    for (const tg_rule *rule = result->terms.rules.items;
         rule && rule < result->terms.rules.items + result->terms.rules.count; rule++) {
        double bound = rule->bound + (rule->is_paired ? result->candidates[0].standing.quality.mean : 0);
        if (rule->stat == TG_STAT_QUALITY && !isnan(bound)) tg_plot_bound(&plot, rule->text, NAN, bound);
    }
    tg_plot_end(&plot, tg_words("Up and left is better. Lines are the intervals of quality%s. %s",
                                isnan(result->cost) ? "" : ", and a mark's area is its cost",
                                tg_result_shows_contended(result)
                                    ? "A time with * is contended: it was measured among other candidates' calls, and "
                                      "the others alone at the highest load."
                                    : "Each time was measured alone at the highest load.")
                           .text);
}

static void add_name(const tg_result *result, const tg_candidate *candidate, tg_buf *out) {
    tg_html(out, "<span class=letter>%d</span> %s", number_of(result, candidate), candidate->name);
}

static void begin_row(const tg_result *result, const tg_candidate *candidate, tg_buf *out) {
    tg_html(out, "<tr><th scope=row class=text>");
    add_name(result, candidate, out);
    tg_html(out, "%s</th>", candidate == result->candidates ? " (baseline)" : "");
}

static void add_candidate(const tg_result *result, const tg_candidate *candidate, tg_buf *out) {
    tg_quality_estimate quality = candidate->standing.quality;
    begin_row(result, candidate, out);
    tg_html(out, "<td>");
    tg_page_badge(out, tones[candidate->state],
                  candidate == result->winner ? "winner" : tg_candidate_state_names[candidate->state]);
    tg_html(out, "</td><td>%s</td><td><b>%s</b> <small>%s to %s</small></td><td>%s%s</td><td>%s</td><td>%s</td></tr>\n",
            tg_show_count(quality.n).text, show_score(quality.mean).text, show_score(quality.low).text,
            show_score(quality.high).text, tg_show_ms(p99_of(result, candidate)).text,
            is_contended(result, candidate) ? "*" : "",
            tg_show_percent(tg_ratio((double)candidate->good, quality.n)).text,
            show_cost(1000 * tg_candidate_task_cost(candidate)).text);
}

static void add_candidates(const tg_result *result, tg_buf *out) {
    tg_page_section(out, "candidates", "Candidates");
    add_trade_off(result, out);
    tg_page_table(out, (const char *const[]){"Candidate", "State", "Tasks", "Quality", "p99", "Right and in time",
                                             "Cost of 1,000", NULL});
    for (size_t i = 0; i < result->count; i++) add_candidate(result, &result->candidates[i], out);
    tg_page_table_end(out);
    tg_html(out,
            "<p class=note>%sTimes are of the tasks that ended well. Right and in time is the share of "
            "tasks that scored 1 inside every latency bound, under contention.</p>\n",
            tg_result_shows_contended(result) ? "* Contended. " : "");
}

static void add_timing(const tg_result *result, const tg_candidate *candidate, const tg_level *level, tg_buf *out) {
    const tg_timing *timing = level ? &level->timing : &candidate->contended;
    const tg_histogram *e2e = &timing->tally.metrics[TG_E2E];
    if (!timing->tally.total) return;
    begin_row(result, candidate, out);
    tg_html(out, "<td>%s</td><td>%s</td><td>%s</td>",
            level ? tg_words("%d at once", (int)level->concurrency).text : "contended",
            tg_show_count(timing->tally.total).text, tg_show_count(tg_tally_failed(&timing->tally)).text);
    tg_html(out, "<td>%s</td><td>%s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n", show_percentile(e2e, 50).text,
            show_percentile(e2e, 95).text, show_percentile(e2e, 99).text, show_percentile(&timing->model_ms, 50).text,
            show_percentile(&timing->application_ms, 50).text);
}

static void add_latency(const tg_result *result, tg_buf *out) {
    tg_page_section(out, "latency", "Latency");
    tg_page_table(out, (const char *const[]){"Candidate", "Load", "Tasks", "Failed", "p50", "p95", "p99", "Model p50",
                                             "Application p50", NULL});
    for (const tg_candidate *each = result->candidates; each && each < result->candidates + result->count; each++) {
        if (!each->level_count) add_timing(result, each, NULL, out);
        for (size_t i = 0; i < each->level_count; i++) add_timing(result, each, &each->levels[i], out);
    }
    tg_page_table_end(out);
}

static const char *category_name(const tg_result *result, size_t category) {
    const char *name = result->tasks.categories.items[category];
    return *name ? name : result->tasks.categories.count > 1 ? "(none)" : "All tasks";
}

static void add_categories(const tg_result *result, tg_buf *out) {
    size_t count = result->tasks.categories.count;
    tg_page_section(out, "categories", "Failures by category");
    tg_html(out, "<p class=note>The tasks that scored less than 1, of those that each candidate saw, and their mean "
                 "score. The intervals above do not hold for a category.</p>\n"
                 "<div class=table tabindex=0><table>\n<thead><tr><th scope=col>Category</th>");
    for (size_t i = 0; i < result->count; i++)
        tg_html(out, "<th scope=col title='%s'><span class=letter>%d</span></th>", result->candidates[i].name,
                (int)i + 1);
    tg_html(out, "</tr></thead>\n");
    for (size_t category = 0; category < count && category < MOST_CATEGORIES; category++) {
        tg_html(out, "<tr><th scope=row class=text>%s</th>", category_name(result, category));
        for (size_t i = 0; i < result->count; i++) {
            const tg_category_tally *tally = &result->candidates[i].categories[category];
            tg_html(out, "<td>%s of %s<br><small>%s</small></td>", tg_show_count(tally->missed).text,
                    tg_show_count(tally->n).text, show_score(tg_ratio(tally->score_sum, tally->n)).text);
        }
        tg_html(out, "</tr>\n");
    }
    tg_page_table_end(out);
    if (count > MOST_CATEGORIES)
        tg_html(out, "<p class=note>%d more categories are in the JSON.</p>\n", (int)(count - MOST_CATEGORIES));
}

static void add_fact(const char *name, const char *text, tg_buf *out) {
    if (*text) tg_html(out, "<dt>%s</dt><dd>%s</dd>", name, text);
}

static void add_example(const tg_result *result, const tg_miss_example *example, tg_buf *out) {
    const tg_task *task = &result->tasks.items[example->task];
    char shown[SHOWN_TASK_BYTES];
    tg_safe_copy(tg_slice_of(task->json), shown, sizeof shown);
    tg_html(out, "<dl class='facts example'>");
    add_fact("Category", result->tasks.categories.items[task->category], out);
    tg_html(out, "<dt>Task</dt><dd><code>%s</code></dd>", shown);
    add_fact("Expected", example->expected, out);
    add_fact("Reply", example->reply, out);
    add_fact("Problem", example->problem, out);
    tg_html(out, "<dt>Score</dt><dd>%s (%s)</dd></dl>\n", show_score(example->score).text,
            tg_miss_names[example->kind]);
}

/* The first of every category before the second of any. */
static void add_examples(const tg_result *result, const tg_candidate *candidate, tg_buf *out) {
    int shown = 0;
    for (size_t rank = 0; rank < TG_EXAMPLES_FOR_A_CATEGORY; rank++) {
        for (size_t i = 0; i < result->tasks.categories.count && shown < MOST_EXAMPLES; i++) {
            if (rank >= candidate->categories[i].example_count) continue;
            if (!shown++) tg_html(out, "<details><summary>Examples of its failures</summary>\n");
            add_example(result, &candidate->categories[i].examples[rank], out);
        }
    }
    if (shown) tg_html(out, "</details>\n");
}

static void add_details(const tg_result *result, const tg_candidate *candidate, tg_buf *out) {
    tg_quality_estimate difference = candidate->standing.difference;
    tg_html(out, "<div class='card finding'><h3>");
    add_name(result, candidate, out);
    tg_html(out, "</h3><p>%.*s</p>\n<dl class=facts><dt>Configuration</dt><dd><code>%s</code></dd>",
            TG_SLICE_ARG(tg_buf_slice(&candidate->why)), candidate->config);
    if (difference.n)
        add_fact("Against the baseline",
                 tg_words("%+.3f (%+.3f to %+.3f)", difference.mean, difference.low, difference.high).text, out);
    for (size_t i = 0; result->terms.scorers.count > 1 && i < result->terms.scorers.count; i++)
        add_fact(tg_words("Score: %s", result->terms.scorers.items[i]).text,
                 show_score(tg_ratio(candidate->scorer_sums[i], candidate->standing.quality.n)).text, out);
    for (size_t kind = 0; kind < TG_MISS_KINDS; kind++)
        if (candidate->misses[kind])
            add_fact(tg_words("Failures: %s", tg_miss_names[kind]).text, tg_show_count(candidate->misses[kind]).text,
                     out);
    tg_html(out, "</dl>\n");
    add_examples(result, candidate, out);
    tg_html(out, "</div>\n");
}

void tg_result_write_html(const tg_result *result, tg_buf *out) {
    begin_page(result, out);
    add_overview(result, out);
    if (result->count) {
        add_candidates(result, out);
        add_latency(result, out);
        add_categories(result, out);
        tg_page_section(out, "details", "Each candidate");
    }
    for (size_t i = 0; i < result->count; i++) add_details(result, &result->candidates[i], out);
    tg_page_end(out);
}
