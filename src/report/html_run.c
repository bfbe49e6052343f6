/* tg_html_run: the verdict, the findings and the tables. The figures are in html_figures.c. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "report/html.h"
#include "report/html_command.h"
#include "report/html_figures.h"
#include "report/shown.h"
#include "report/terminal.h"
#include "run/groups.h"

static const int64_t p50 = TG_WHOLE / 2, p99 = TG_WHOLE / 100 * 99;

/* The gates' own verdict: --on-inconclusive changes an exit code, and not what the run showed. */
static tg_page_head head_of(const tg_summary *summary) {
    static const char *const headlines[] = {
        [TG_PASS] = "Budget met", [TG_INCONCLUSIVE] = "Inconclusive", [TG_FAIL] = "Budget missed"};
    const tg_tally *tally = summary->tally;
    tg_verdict worst = TG_PASS;
    for (size_t i = 0; i < summary->judgement_count; i++)
        if (summary->judgements[i].verdict > worst) worst = summary->judgements[i].verdict;
    tg_page_head head = {.kind = "Run",
                         .headline = headlines[worst],
                         .subject = tg_buf_slice(&summary->manifest->title),
                         .tone = tg_tone_of(worst),
                         .at_us = tally->first_start_us,
                         .simulated = tally->simulated > 0};
    if (!tally->outcomes[TG_OK]) {
        head.headline =
            summary->manifest->state == TG_RUN_NOT_STARTED ? "The run could not start" : "No request succeeded";
        head.tone = TG_TONE_BAD;
    } else if (!summary->judgement_count) {
        head.headline = tg_is_one_shard(summary->manifest) ? "One shard of a run, which is judged as a whole"
                                                           : "Measured, with no budget set";
        head.tone = TG_TONE_PLAIN;
    }
    return head;
}

static void add_gates(const tg_summary *summary, tg_buf *out) {
    if (!summary->judgement_count) return;
    tg_html(out, "<ul class=gates>\n");
    tg_page_gates(out, summary, "");
    tg_html(out, "</ul>\n");
}

static void add_next_step(const char *who, const char *step, tg_buf *out) {
    if (!step) return;
    tg_html(out, "<div><dt>%s</dt><dd>", who);
    tg_html_prose(out, step);
    tg_html(out, "</dd></div>");
}

static void add_finding(const tg_analysis *analysis, size_t index, tg_buf *out) {
    const tg_finding *finding = &analysis->findings.items[index];
    tg_html(out, "<div class='card finding'><h3>%s <code>%s</code> <small>%s", index ? "Finding" : "Top finding",
            finding->cause, tg_basis_words(finding));
    if (finding->share > 0)
        tg_html(out, "; explains %.0f%% of the %s", 100 * finding->share,
                tg_summary_misses_a_rule(&analysis->summary) ? "miss" : "tail");
    tg_html(out, "</small></h3>\n<p>%s</p>\n<dl class=next>", finding->statement);
    add_next_step("If you call the API", finding->consumer_next, out);
    add_next_step("If you run the server", finding->owner_next, out);
    tg_html(out, "</dl>\n");
    if (finding->evidence_count) tg_html(out, "<details><summary>Evidence</summary><dl class=facts>");
    for (size_t i = 0; i < finding->evidence_count; i++)
        if (!isnan(finding->evidence[i].value))
            tg_html(out, "<dt><code>%s</code></dt><dd>%s</dd>", finding->evidence[i].key,
                    tg_show_figure(finding->evidence[i].value).text);
    if (finding->evidence_count) tg_html(out, "</dl></details>");
    tg_html(out, "</div>\n");
}

static void add_wait_tile(const tg_tally *tally, tg_metric_id id, tg_buf *out) {
    const tg_histogram *values = &tally->metrics[id];
    if (!values->count) return;
    int64_t rank = tg_enough_samples(values->count, p99) ? p99 : TG_WHOLE;
    tg_phrase name = tg_words("%s, %s", id == TG_TTFT ? "First token" : "Whole reply", tg_show_rank(rank).text);
    tg_phrase remark = tg_words("median %s", tg_show_ms(tg_histogram_percentile(values, p50)).text);
    tg_page_tile(out, name.text, tg_show_ms(tg_histogram_percentile(values, rank)).text, remark.text);
}

static void add_served_tile(const tg_tally *tally, tg_buf *out) {
    const tg_served_tally *served = &tally->served;
    if (!served->total) return;
    tg_buf shares = {0};
    tg_add_served_shares(tally, &shares);
    tg_page_tile(out, "Ranked by the model",
                 tg_show_percent((double)served->by[TG_SERVED_LLM] / (double)served->total).text, tg_buf_str(&shares));
    tg_buf_deinit(&shares);
}

static void add_tiles(const tg_tally *tally, tg_buf *out) {
    if (!tally->total) return;
    double seconds = tg_tally_seconds(tally);
    tg_html(out, "<dl class=tiles>\n");

    tg_page_tile(out, "Requests", tg_show_count(tally->total).text,
                 isnan(seconds) ? "" : tg_words("in %s", tg_show_ms(1e3 * seconds).text).text);
    tg_phrase share =
        tg_words("%s of all", tg_show_percent((double)tg_tally_failed(tally) / (double)tally->total).text);
    tg_page_tile(out, "Failed", tg_show_count(tg_tally_failed(tally)).text, share.text);
    add_wait_tile(tally, TG_TTFT, out);
    add_wait_tile(tally, TG_E2E, out);
    add_served_tile(tally, out);
    if (tally->outcomes[TG_OK] && !isnan(seconds)) {
        tg_phrase remark = tg_words("%s output tokens/s", tg_show_per_second(tally, tally->tokens.output).text);
        tg_page_tile(out, "Ok requests/s", tg_show_per_second(tally, tally->outcomes[TG_OK]).text,
                     tally->tokens.output > 0 ? remark.text : "");
    }
    tg_html(out, "</dl>\n");
}

typedef struct {
    tg_buf *out;
    bool has_thin_cell;
} table;

static void add_percentile(table *self, const tg_histogram *values, int64_t rank, bool is_speed) {
    double value = tg_histogram_percentile(values, rank);
    bool is_thin = tg_percentile_is_thin(values, rank);
    tg_html(self->out, is_thin ? "<td class=thin>%s<sup>*</sup></td>" : "<td>%s</td>",
            tg_show_metric(value, is_speed).text);
    self->has_thin_cell |= is_thin;
}

static void add_distribution(table *self, const char *name, const char *title, const tg_histogram *values,
                             bool is_speed) {
    if (!values->count) return;
    double mean = tg_histogram_mean(values);
    tg_html(self->out, "<tr><th scope=row><code>%s</code> <small>%s</small></th><td>%s</td><td>%s</td>", name, title,
            tg_show_count(values->count).text, tg_show_metric(mean, is_speed).text);
    for (size_t i = 0; i < TG_PERCENTILE_COUNT; i++) add_percentile(self, values, tg_percentiles[i].rank, is_speed);
    add_percentile(self, values, TG_WHOLE, is_speed);
    tg_html(self->out, "</tr>\n");
}

static void end_table(const table *self, const char *note) {
    tg_page_table_end(self->out);
    tg_html(self->out, "<p class=note>%s%s</p>\n", note,
            self->has_thin_cell ? " * Too few samples for this percentile." : "");
}

static void add_percentile_table(const tg_tally *tally, tg_buf *out) {
    table self = {.out = out};
    tg_page_table(out,
                  (const char *const[]){"Metric", "Samples", "Mean", "p50", "p90", "p95", "p99", "p99.9", "Max", NULL});
    for (size_t i = 0; i < TG_METRIC_COUNT; i++)
        if (i != TG_TTFA || !tg_ttfa_repeats_ttft(tally))
            add_distribution(&self, tg_metrics[i].name, tg_metric_title(&tg_metrics[i]), &tally->metrics[i],
                             tg_metrics[i].is_speed);
    for (size_t i = 0; i < tally->milestone_count; i++)
        add_distribution(&self, tally->milestones[i].name, "Milestone", &tally->milestones[i].ms, false);
    for (size_t i = 0; i < TG_PIPELINE_STEPS; i++)
        add_distribution(&self, tg_pipeline_step_names[i], "The recommender’s step", &tally->served.steps_ms[i], false);
    add_distribution(&self, "connect", "Opening a connection", &tally->connect_ms[TG_CONNECT], false);
    add_distribution(&self, "cold", "First answer after a restart", &tally->cold.first_answer_ms, false);
    end_table(&self, tg_tally_failed(tally) ? "Times are of the ok requests: those that failed are left out."
                                            : "Times are of the ok requests.");
}

static tg_phrase show_fault(const tg_fault_tally *fault) {
    return fault->status >= 300 ? tg_words("HTTP %lld %s", (long long)fault->status, fault->message)
                                : tg_words("%s", fault->message);
}

static void add_failures(const tg_tally *tally, tg_buf *out) {
    if (tally->total == tally->outcomes[TG_OK]) return;
    tg_page_section(out, "failures", "Requests that were not ok");
    tg_page_table(out, (const char *const[]){"Kind", "Requests", "Share", "The first one’s message", NULL});
    for (size_t i = 0; i < TG_FAULT_COUNT + TG_OUTCOME_COUNT; i++) {
        const tg_fault_tally *fault = i < TG_FAULT_COUNT ? &tally->faults[i] : NULL;
        size_t outcome = fault ? TG_ERROR : i - TG_FAULT_COUNT;
        int64_t count = fault                                              ? fault->count
                        : outcome == TG_TIMEOUT || outcome == TG_CANCELLED ? tally->outcomes[outcome]
                                                                           : 0;
        if (!count) continue;
        tg_html(out, "<tr><th scope=row><code>%s</code></th><td>%s</td><td>%s</td><td class=text>",
                fault && i ? tg_fault_names[i] : tg_outcome_names[outcome], tg_show_count(count).text,
                tg_show_percent((double)count / (double)tally->total).text);
        tg_html(out, "%s</td></tr>\n", fault ? show_fault(fault).text : "-");
    }
    tg_page_table_end(out);
}

static tg_phrase show_cost(double amount) {
    tg_buf text = {0};
    if (isfinite(amount)) tg_add_cost(amount, &text);
    tg_phrase shown = tg_words("%s", text.len ? tg_buf_str(&text) : "-");
    tg_buf_deinit(&text);
    return shown;
}

/* A group or a slice. */
typedef struct {
    tg_phrase name;
    const tg_tally *tally;
} part;

typedef struct {
    tg_phrase by;
    part *items;
    size_t count;
    bool is_cache, is_stage;
} parts;

static void add_part(table *self, const parts *all, const part *row, bool is_priced) {
    const tg_tally *tally = row->tally;
    tg_html(self->out, "<tr><th scope=row>%s</th><td>%s</td><td>%s</td>", row->name.text,
            tg_show_count(tally->outcomes[TG_OK]).text, tg_show_count(tg_tally_failed(tally)).text);
    for (size_t i = 0; i < 4; i++)
        add_percentile(self, &tally->metrics[i < 2 ? TG_TTFT : TG_E2E], i % 2 ? p99 : p50, false);
    tg_html(self->out, "<td>%s</td>",
            (all->is_cache ? tg_show_prefix_hits(tally) : tg_show_per_second(tally, tally->outcomes[TG_OK])).text);
    if (is_priced) tg_html(self->out, "<td>%s</td>", show_cost(tg_cost_per_request(&tally->cost)).text);
    tg_html(self->out, "</tr>\n");
}

/* Only for as many parts as there are looks to tell them apart. */
static void add_part_curves(const tg_analysis *analysis, const parts *all, tg_buf *out) {
    static const char *const looks[] = {"main", "second", "third", "quiet"};
    bool by_first_token = all->is_cache ? analysis->tally.metrics[TG_TTFT].count > 0
                                        : tg_wait_in_question(&analysis->summary) == TG_FIRST_TOKEN;
    tg_metric_id id = by_first_token ? TG_TTFT : TG_E2E;
    int64_t most = 0;
    for (size_t i = 0; i < all->count; i++) most = tg_max(most, all->items[i].tally->metrics[id].count);
    if (all->count < 2 || all->count > TG_COUNT(looks) || !most) return;
    tg_plot plot;
    tg_plot_begin_percentiles(&plot, out, tg_words("by-%s", all->by.text).text, &tg_metrics[id], "", most);
    for (size_t i = 0; i < all->count; i++)
        tg_plot_percentiles(&plot, tg_words("%s%s", all->is_stage ? "stage " : "", all->items[i].name.text).text,
                            looks[i], &all->items[i].tally->metrics[id], 0);
    tg_plot_rules(&plot, &analysis->tally, &tg_metrics[id], "");
    tg_plot_end(&plot, NULL);
}

/* Releases the items. */
static void add_parts(const tg_analysis *analysis, parts all, tg_buf *out) {
    bool is_priced = analysis->tally.cost.priced > 0;
    tg_page_section(out, tg_words("by-%s", all.by.text).text, tg_words("By %s", all.by.text).text);
    table self = {.out = out};
    tg_page_table(out, (const char *const[]){all.by.text, "Ok", "Failed", "ttft p50", "ttft p99", "e2e p50", "e2e p99",
                                             all.is_cache ? "Prefix hits" : "Ok/s", is_priced ? "Cost a request" : NULL,
                                             NULL});
    for (size_t i = 0; i < all.count; i++) add_part(&self, &all, &all.items[i], is_priced);
    end_table(&self, "Times are of the ok requests.");
    add_part_curves(analysis, &all, out);
    free(all.items);
}

/* The groups of one label. */
static void add_groups(const tg_analysis *analysis, const tg_group *groups, size_t count, tg_buf *out) {
    parts all = {tg_words("%s", groups->label), NULL, count, strcmp(groups->label, TG_LABEL_CACHE) == 0,
                 strcmp(groups->label, TG_LABEL_STAGE) == 0};
    if (groups->tally.total == analysis->tally.total && !(all.is_cache && groups->tally.prompts.prefix_reports)) return;
    all.items = tg_alloc(count, sizeof *all.items);
    for (size_t i = 0; i < count; i++) all.items[i] = (part){tg_words("%s", groups[i].value), &groups[i].tally};
    add_parts(analysis, all, out);
}

static void add_all_groups(const tg_analysis *analysis, tg_buf *out) {
    const tg_tally *tally = &analysis->tally;
    for (size_t first = 0, end = 0; first < tally->group_count; first = end) {
        while (end < tally->group_count && strcmp(tally->groups[end].label, tally->groups[first].label) == 0) end++;
        add_groups(analysis, &tally->groups[first], end - first, out);
    }
}

static void add_slices(const tg_analysis *analysis, const tg_slicing *slicing, tg_buf *out) {
    parts all = {.by = tg_words("%.*s", TG_SLICE_ARG(slicing->name)),
                 .items = tg_alloc(slicing->count, sizeof *all.items),
                 .count = slicing->count};
    for (size_t i = 0; i < all.count; i++)
        all.items[i] =
            (part){tg_words("%.*s", TG_SLICE_ARG(tg_part_title(&slicing->parts[i]))), &slicing->parts[i].tally};
    add_parts(analysis, all, out);
}

static void add_cost_tile(const char *name, double amount, const char *remark, tg_buf *out) {
    if (isfinite(amount)) tg_page_tile(out, name, show_cost(amount).text, remark);
}

static void add_costs(const tg_tally *tally, tg_buf *out) {
    const tg_cost_tally *cost = &tally->cost;
    tg_html(out, "<dl class=tiles>\n");
    add_cost_tile("Cost in all", cost->total, "in the prices’ currency", out);
    add_cost_tile("A request", tg_cost_per_request(cost), "of any outcome", out);
    add_cost_tile("A good request", tg_cost_per_good_request(cost), "ok and inside every bound", out);
    if (cost->estimated) add_cost_tile("Estimated", cost->estimated_total, "of the cost in all", out);
    if (cost->warmup_total > 0) add_cost_tile("Warming up", cost->warmup_total, "on top", out);
    tg_html(out, "</dl>\n");
}

static void add_tokens_and_cost(const tg_tally *tally, tg_buf *out) {
    const struct {
        int64_t total;
        const char *name;
    } kinds[] = {{tally->tokens.input, "Input"},
                 {tally->tokens.cached, "Cached input"},
                 {tally->tokens.output, "Output"},
                 {tally->tokens.reasoning, "Reasoning"}};
    bool has_tokens = tally->tokens.input > 0 || tally->tokens.output > 0;
    if (!has_tokens && !tally->cost.priced) return;
    tg_page_section(out, "cost", !tally->cost.priced ? "Tokens" : has_tokens ? "Tokens and cost" : "Cost");
    if (has_tokens) {
        tg_html(out, "<p class=note>Tokens of the ok requests, %s.</p>\n<dl class=tiles>\n",
                tg_tally_token_source(tally) == TG_TOKENS_ESTIMATED ? "estimated" : "by the server’s count");
        tg_token_owners owners = tg_token_owners_of(tally);
        for (size_t i = 0; i < TG_COUNT(kinds); i++) {
            tg_phrase remark =
                tg_words("%s a %s", tg_show_number((double)kinds[i].total / (double)owners.count).text, owners.noun);
            if (kinds[i].total > 0) tg_page_tile(out, kinds[i].name, tg_show_count(kinds[i].total).text, remark.text);
        }
        tg_html(out, "</dl>\n");
    }
    if (tally->cost.priced) add_costs(tally, out);
}

static void add_server_facts(const tg_server_view *servers, tg_buf *out) {
    tg_server_facts facts = tg_server_view_facts(servers);
    const struct {
        const char *name, *remark;
        double value;
        tg_shown (*show)(double);
    } tiles[] = {{"Requests waiting", "mean", facts.waiting_mean, tg_show_figure},
                 {"Time in the queue", "mean", facts.queue_mean_ms, tg_show_ms},
                 {"Requests running", "at most", facts.running_max, tg_show_figure},
                 {"KV cache in use", "at most", facts.kv_cache_max, tg_show_percent},
                 {"Preemptions", "in all", facts.preemptions, tg_show_figure},
                 {"GPU in use", "mean", facts.gpu_mean, tg_show_percent}};
    bool has_begun = false;
    for (size_t i = 0; i < TG_COUNT(tiles); i++) {
        if (isnan(tiles[i].value)) continue;
        if (!has_begun) tg_page_section(out, "server", "What the server says of itself");
        if (!has_begun) tg_html(out, "<dl class=tiles>\n");
        has_begun = true;
        tg_page_tile(out, tiles[i].name, tiles[i].show(tiles[i].value).text, tiles[i].remark);
    }
    if (has_begun) tg_html(out, "</dl>\n");
}

void tg_html_run_with(const tg_analysis *analysis, const tg_run_extras *extras, tg_buf *out) {
    const tg_tally *tally = &analysis->tally;
    const tg_findings *findings = &analysis->findings;
    tg_page_head head = head_of(&analysis->summary);
    tg_page_begin(out, &head);
    if (!tally->total && analysis->charts.warmup_errors.count)
        tg_html(out, "<p class=card>The first error: %s</p>\n", show_fault(&analysis->charts.warmup_errors).text);
    add_gates(&analysis->summary, out);
    if (findings->count) add_finding(analysis, 0, out);
    tg_page_warnings(out, &analysis->summary.warnings);
    add_tiles(tally, out);
    if (tally->outcomes[TG_OK] || tally->cold.first_answer_ms.count) {
        tg_page_section(out, "latency", "Latency");
        tg_html_percentile_figures(analysis, out);
        add_percentile_table(tally, out);
    }
    if (findings->count > 1) tg_page_section(out, "findings", "Further findings");
    for (size_t i = 1; i < findings->count; i++) add_finding(analysis, i, out);
    if (extras->slow_trace) {
        tg_page_section(out, "waterfall", "Inside the application");
        tg_html_waterfall(extras->slow_trace, "The slowest request that has a trace", out);
    }
    for (size_t i = 0; i < extras->slicing_count; i++) add_slices(analysis, &extras->slicings[i], out);
    add_failures(tally, out);
    tg_html_time_section(analysis, out);
    tg_html_slowest_section(analysis, out);
    tg_html_prompt_section(analysis, out);
    add_all_groups(analysis, out);
    add_server_facts(&analysis->servers, out);
    add_tokens_and_cost(tally, out);
    if (tg_manifest_member(analysis->manifest, "command").len) {
        tg_page_section(out, "reproduce", "Run it again");
        tg_html_reproduction(analysis->manifest, out);
    }
    tg_page_end(out);
}

void tg_html_run(const tg_analysis *analysis, tg_buf *out) { tg_html_run_with(analysis, &(tg_run_extras){0}, out); }
