#include "diagnose/joined_spans.h"

#include <math.h>

#include "base/clock.h"
#include "base/ratio.h"
#include "base/secret.h"
#include "base/units.h"
#include "diagnose/diagnosis.h"

/* Where the slow requests are this much slower, the question is what grows; otherwise it is what is long. */
static const double tail_ratio = 1.25;
/* Where the rules are met, a tail is an anomaly only beyond both. */
static const double anomaly_ratio = 2, anomaly_ms = 250;
static const double least_share = 0.1, decisive_share = 0.5;

void tg_joined_spans_init(tg_joined_spans *joined, const tg_span_set *spans, const tg_summary *summary) {
    *joined = (tg_joined_spans){.spans = spans,
                                .summary = summary,
                                .slow_from_ms =
                                    tg_histogram_percentile(&summary->tally->metrics[TG_E2E], TG_WHOLE / 100 * 95)};
}

void tg_joined_spans_deinit(tg_joined_spans *joined) { tg_stage_shares_deinit(&joined->shares); }

static bool is_slow(const tg_joined_spans *joined, const tg_record *record) {
    const tg_summary *summary = joined->summary;
    bool has_missed_bound = false;
    for (size_t i = 0; i < summary->judgement_count; i++) {
        const tg_rule *rule = &summary->tally->gates[i].rule;
        if (rule->rate || !tg_summary_misses_gate(summary, i)) continue;
        if (!tg_rule_admits(rule, record)) return true;
        has_missed_bound = true;
    }
    /* A percentile may lie 0.1% above the value that it stands for. */
    return record->outcome == TG_TIMEOUT ||
           (!has_missed_bound && tg_ns_to_ms(record->e2e_ns) * 1.001 >= joined->slow_from_ms);
}

void tg_joined_spans_add(tg_joined_spans *joined, const tg_record *record) {
    if (record->warmup || !record->trace_id.len || (record->outcome != TG_OK && record->outcome != TG_TIMEOUT)) return;
    const tg_span_trace *trace = tg_span_set_find(joined->spans, tg_buf_slice(&record->trace_id));
    tg_trace_group group = is_slow(joined, record) ? TG_SLOW_TRACES : TG_TYPICAL_TRACES;
    if (!trace || !tg_stage_shares_add_trace(&joined->shares, trace, group)) return;
    joined->e2e_ms[group] += tg_ns_to_ms(record->e2e_ns);
    joined->joined++;
    if (joined->slowest && record->e2e_ns <= joined->slowest_ns) return;
    joined->slowest = trace;
    joined->slowest_ns = record->e2e_ns;
}

/* A trace shows from inside what the other causes are inferred from outside, so a decisive stage goes first. */
static void insert(tg_findings *findings, const tg_finding *stage) {
    bool is_decisive = stage->share >= decisive_share;
    tg_findings others = *findings;
    findings->count = 0;
    size_t i = 0;
    for (; !is_decisive && i < others.count && !(others.items[i].share < stage->share); i++)
        findings->items[findings->count++] = others.items[i];
    findings->items[findings->count++] = *stage;
    for (; i < others.count; i++)
        if (!is_decisive || strcmp(others.items[i].cause, "unknown") != 0)
            findings->items[findings->count++] = others.items[i];
}

static double mean_e2e_ms(const tg_joined_spans *joined, tg_trace_group group) {
    return tg_ratio(joined->e2e_ms[group], joined->shares.traces[group]);
}

static void describe(const tg_joined_spans *joined, const tg_stage_share *row, tg_finding *finding) {
    const int64_t *traces = joined->shares.traces;
    tg_safe_copy(tg_slice_of(row->stage->name), finding->stage, sizeof finding->stage);
    tg_safe_copy(tg_slice_of(row->stage->service), finding->service, sizeof finding->service);
    tg_buf typical = {0};
    if (traces[TG_TYPICAL_TRACES])
        tg_buf_printf(&typical, ", against %s in the others", tg_show_ms(row->mean_ms[TG_TYPICAL_TRACES]).text);
    tg_finding_state(finding, "The slow requests wait %s on average for \"%s\" of the service \"%s\"%s.",
                     tg_show_ms(row->mean_ms[TG_SLOW_TRACES]).text, finding->stage, finding->service,
                     tg_buf_str(&typical));
    tg_buf_deinit(&typical);
    tg_finding_add_figure(finding, "stage_slow_ms", row->mean_ms[TG_SLOW_TRACES]);
    tg_finding_add_figure(finding, "stage_typical_ms", row->mean_ms[TG_TYPICAL_TRACES]);
    tg_finding_add_figure(finding, "e2e_slow_ms", mean_e2e_ms(joined, TG_SLOW_TRACES));
    tg_finding_add_figure(finding, "e2e_typical_ms", mean_e2e_ms(joined, TG_TYPICAL_TRACES));
    tg_finding_add_figure(finding, "slow_traces", (double)traces[TG_SLOW_TRACES]);
    tg_finding_add_figure(finding, "typical_traces", (double)traces[TG_TYPICAL_TRACES]);
}

void tg_joined_spans_conclude(tg_joined_spans *joined, tg_findings *findings) {
    tg_stage_shares *shares = &joined->shares;
    tg_stage_shares_rank(shares);
    if (!shares->traces[TG_SLOW_TRACES] || !shares->count) return;
    double slow_ms = mean_e2e_ms(joined, TG_SLOW_TRACES);
    double typical_ms = mean_e2e_ms(joined, TG_TYPICAL_TRACES);
    bool meets_rules = joined->summary->judgement_count && !tg_summary_misses_a_rule(joined->summary);
    if (meets_rules && !(slow_ms > fmax(anomaly_ratio * typical_ms, typical_ms + anomaly_ms))) return;
    bool has_tail = slow_ms > tail_ratio * typical_ms;
    const tg_stage_share *row = has_tail ? tg_stage_shares_most_grown(shares) : shares->rows;
    if (!row) return;
    double share = has_tail ? (row->mean_ms[TG_SLOW_TRACES] - row->mean_ms[TG_TYPICAL_TRACES]) / (slow_ms - typical_ms)
                            : row->mean_ms[TG_SLOW_TRACES] / slow_ms;
    if (!(share >= least_share)) return;
    tg_finding finding = {.cause = "stage",
                          .basis = TG_SERVER_REPORTED,
                          .share = round(1e3 * fmin(share, 1)) / 1e3,
                          .consumer_next = "Send a request that skips or shrinks this stage, and compare.",
                          .owner_next = "See what halving it would gain with tailgate trace --what-if; then cache it, "
                                        "bound it with a timeout, or run it in parallel."};
    describe(joined, row, &finding);
    insert(findings, &finding);
}
