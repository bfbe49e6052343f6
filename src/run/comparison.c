#include "run/comparison.h"

#include <math.h>

#include "base/alloc.h"
#include "format/json_scan.h"

/* Two runs differ by about this much for reasons that neither shows inside itself, such as the machine's state. */
static const double resolution = 0.01, resolution_ms = 0.1;

enum { MEAN = -1, RATE = -2 };

/* Each further row makes all the intervals wider. The error rate is the last. */
static const struct row {
    const char *stat;
    tg_metric_id metric;
    int percent; /* or MEAN, or RATE */
} rows[] = {
    {"p50", TG_TTFT, 50}, {"p95", TG_TTFT, 95},   {"p99", TG_TTFT, 99}, {"mean", TG_TTFT, MEAN},
    {"p50", TG_TTFA, 50}, {"p95", TG_TTFA, 95},   {"p50", TG_E2E, 50},  {"p95", TG_E2E, 95},
    {"p99", TG_E2E, 99},  {"mean", TG_E2E, MEAN}, {"p50", TG_TPOT, 50}, {"p95", TG_TPOT, 95},
    {"p99", TG_ITL, 99},  {"p50", TG_CPS, 50},    {"p5", TG_CPS, 5},    {"rate", .percent = RATE},
};
_Static_assert(TG_COUNT(rows) <= TG_MOST_DIFFERENCES, "a comparison has room for every row");

static int64_t rank_of(const struct row *row) { return TG_WHOLE / 100 * row->percent; }

static void init_side(tg_side_evidence *evidence, const char *name, const tg_summary *summary) {
    const tg_tally *tally = summary->tally;
    int64_t failed = tg_tally_failed(tally), ended = failed + tally->outcomes[TG_OK];
    *evidence = (tg_side_evidence){.side = {name, summary, ended ? (double)failed / (double)ended : NAN}};
    for (size_t i = 0; i < TG_COUNT(rows); i++) {
        const tg_histogram *values = &tally->metrics[rows[i].metric];
        evidence->series[i].values = rows[i].percent == RATE ? NULL : values;
        evidence->values[i] = rows[i].percent == RATE   ? evidence->side.failure_rate
                              : rows[i].percent == MEAN ? tg_histogram_mean(values)
                                                        : tg_histogram_percentile(values, rank_of(&rows[i]));
    }
}

/* A tail is watched from the better side's value. All that the other side has beyond it makes the difference, and
 * whether that came in one spell says how much of it is chance. */
void tg_evidence_init(tg_side_evidence evidence[TG_SIDES], const char *const names[TG_SIDES],
                      const tg_summary *const summaries[TG_SIDES]) {
    for (size_t side = 0; side < TG_SIDES; side++) init_side(&evidence[side], names[side], summaries[side]);
    for (size_t i = 0; i < TG_COUNT(rows); i++) {
        double better =
            (tg_metrics[rows[i].metric].is_speed ? fmax : fmin)(evidence[TG_A].values[i], evidence[TG_B].values[i]);
        for (size_t side = 0; side < TG_SIDES; side++)
            evidence[side].thresholds[i] = rows[i].percent == 50 ? evidence[side].values[i] : better;
    }
}

static void add_sample(tg_series *series, const tg_record *record, double count, double sum) {
    series->requests += count > 0;
    tg_batches_add(&series->over_time, record->id, count, sum);
}

/* A call that was cancelled, or ran out of tokens before its answer, has only a lower bound. */
static bool may_be_slowest(const tg_metric *metric, const tg_record *record, double usual) {
    if (metric->needs_stream && !record->streamed) return false;
    if (tg_record_failed(record)) return true;
    if (record->outcome == TG_OK)
        return metric == &tg_metrics[TG_TTFA] && record->ttfa_ns < 0 && tg_record_hit_token_limit(record);
    if (!metric->from_start) return false;
    return (isnan(metric->value(record)) ? &tg_metrics[TG_E2E] : metric)->value(record) > usual;
}

static void add_to_row(const struct row *row, double usual, const tg_record *record, tg_series *series) {
    const tg_metric *metric = &tg_metrics[row->metric];
    if (row->percent == RATE) {
        if (record->outcome != TG_CANCELLED) add_sample(series, record, 1, tg_record_failed(record));
    } else if (may_be_slowest(metric, record, usual)) {
        series->failed++;
    } else if (record->outcome == TG_OK && metric->value) {
        double value = metric->value(record);
        if (!isnan(value)) add_sample(series, record, 1, row->percent == MEAN ? value : value > usual);
    } else if (record->outcome == TG_OK) {
        double above = 0;
        for (size_t i = 0; i < record->gap_count; i++) above += tg_gap_ms(record->gaps_us[i]) > usual;
        add_sample(series, record, (double)record->gap_count, above);
    }
}

static void add_work(tg_side_evidence *evidence, const tg_record *record) {
    const tg_usage *tokens = &record->tokens;
    tg_batches_add(&evidence->input_tokens, record->id, tokens->input >= 0, (double)tokens->input);
    tg_batches_add(&evidence->output_tokens, record->id, tokens->output >= 0, (double)tokens->output);
    tg_batches_add(&evidence->output_chars, record->id, record->chars >= 0, (double)record->chars);
    /* Reasoning may be billed without being shown, which says nothing of the tokenizer. */
    if (record->chars > 0 && tokens->output > 0 && tokens->reasoning <= 0)
        tg_batches_add(&evidence->chars_per_token, record->id, (double)tokens->output, (double)record->chars);
    if (!evidence->model[0]) tg_slice_copy(tg_buf_slice(&record->model), evidence->model, sizeof evidence->model);
}

void tg_side_evidence_add(tg_side_evidence *evidence, const tg_record *record) {
    if (record->warmup) return;
    for (size_t i = 0; i < TG_COUNT(rows); i++)
        add_to_row(&rows[i], evidence->thresholds[i], record, &evidence->series[i]);
    if (record->outcome == TG_OK) add_work(evidence, record);
}

static bool answers_after_first_token(const tg_side_evidence *evidence) {
    const tg_histogram *metrics = evidence->side.summary->tally->metrics;
    return metrics[TG_TTFA].count && metrics[TG_TTFA].sum != metrics[TG_TTFT].sum;
}

static bool is_compared(size_t index, const tg_side_evidence evidence[TG_SIDES]) {
    const struct row *row = &rows[index];
    if (row->percent == RATE) return true;
    if (isnan(evidence[TG_A].values[index]) && isnan(evidence[TG_B].values[index])) return false;
    if (row->metric == TG_TTFA)
        return answers_after_first_token(&evidence[TG_A]) || answers_after_first_token(&evidence[TG_B]);
    return (row->metric != TG_TPOT && row->metric != TG_ITL) || tg_sides_share_tokenizer(evidence);
}

static tg_bounds interval_of(const struct row *row, const tg_series_pair *pair) {
    if (pair->a->requests == 0 || pair->b->requests == 0) return (tg_bounds){-INFINITY, INFINITY};
    return row->percent == RATE   ? tg_share_difference(pair)
           : row->percent == MEAN ? tg_mean_difference(pair)
                                  : tg_percentile_difference(pair, rank_of(row));
}

/* The same interval, of how much worse B is. */
static tg_bounds as_loss(tg_bounds interval, const tg_series_pair *pair) {
    return pair->more_is_better ? (tg_bounds){-interval.high, -interval.low} : interval;
}

static tg_difference describe(const struct row *row, double a, double b) {
    const tg_metric *metric = &tg_metrics[row->metric];
    if (row->percent == RATE)
        return (tg_difference){"error_rate", "error_rate", row->stat, TG_AS_SHARE, .a = a, .b = b};
    return (tg_difference){metric->key, metric->name, row->stat, metric->is_speed ? TG_PER_SECOND : TG_IN_MS,
                           .a = a,      .b = b};
}

/* To fail takes proof on any row. To pass takes proof on the median waits, and on the other rows, which are seldom
 * known well enough for that, no sign of a regression. All of that must hold, so each row may use the whole risk. */
static void apply_gate(const tg_comparison *comparison, const struct row *row, tg_series_pair pair,
                       tg_difference *difference) {
    double allowed = comparison->max_regression * difference->a;
    double loss = pair.more_is_better ? difference->a - difference->b : difference->b - difference->a;
    if (isnan(allowed) || isnan(loss)) return;
    difference->regressed = as_loss((tg_bounds){difference->low, difference->high}, &pair).low > allowed;
    if (difference->regressed) return;
    difference->in_doubt = difference->verdict == TG_WORSE && loss > allowed;
    if (comparison->confidence > 0) pair.risk = 1 - comparison->confidence;
    pair.ignores_time = row->percent == RATE; /* One outage proves nothing, but is a sign. */
    tg_bounds alone = as_loss(interval_of(row, &pair), &pair);
    bool is_median = row->percent == 50, needs_proof = is_median && tg_metrics[row->metric].from_start;
    difference->in_doubt |= (needs_proof ? alone.high : is_median ? fmax(loss, alone.low) : alone.low) > allowed;
}

static tg_difference compare_row(const tg_comparison *comparison, const tg_side_evidence evidence[TG_SIDES],
                                 size_t index, double risk) {
    const struct row *row = &rows[index];
    tg_difference difference = describe(row, evidence[TG_A].values[index], evidence[TG_B].values[index]);
    tg_series_pair pair = {&evidence[TG_A].series[index], &evidence[TG_B].series[index],
                           difference.unit == TG_PER_SECOND, comparison->is_interleaved, .risk = risk};
    tg_bounds interval = interval_of(row, &pair);
    double margin =
        resolution * fmin(difference.a, difference.b) + (tg_metrics[row->metric].from_start ? resolution_ms : 0);
    if (row->percent == RATE || comparison->confidence == 0 || isnan(margin)) margin = 0;
    interval = (tg_bounds){interval.low - margin, interval.high + margin};
    difference.low = interval.low;
    difference.high = interval.high;
    tg_bounds loss = as_loss(interval, &pair);
    difference.verdict = loss.low > 0 ? TG_WORSE : loss.high < 0 ? TG_BETTER : TG_UNCLEAR;
    apply_gate(comparison, row, pair, &difference);
    return difference;
}

static bool are_interleaved(const tg_summary *a, const tg_summary *b) {
    tg_slice pair = tg_json_find(tg_manifest_member(a->manifest, TG_INTERLEAVED_MEMBER), TG_LIT("pair"));
    return pair.len &&
           tg_slice_eq(pair, tg_json_find(tg_manifest_member(b->manifest, TG_INTERLEAVED_MEMBER), TG_LIT("pair")));
}

/* Each request that B drops leaves it more time for the rest, so even its median may owe its gain to them. */
static void withhold_gains_if_b_fails_more(tg_comparison *comparison) {
    tg_difference *failures = &comparison->differences[comparison->difference_count - 1];
    if (failures->verdict != TG_WORSE) return;
    for (tg_difference *row = comparison->differences; row < failures; row++)
        if (row->verdict == TG_BETTER) row->verdict = TG_UNCLEAR;
}

static tg_verdict judge(const tg_comparison *comparison) {
    if (isnan(comparison->max_regression)) return TG_PASS;
    bool in_doubt = false;
    for (size_t i = 0; i < comparison->difference_count; i++) {
        if (comparison->differences[i].regressed) return TG_FAIL;
        in_doubt |= comparison->differences[i].in_doubt;
    }
    for (const tg_compared_side *side = comparison->sides; side < comparison->sides + TG_SIDES; side++)
        in_doubt |= side->summary->manifest->state != TG_RUN_COMPLETE || !side->summary->tally->outcomes[TG_OK];
    return in_doubt ? TG_INCONCLUSIVE : TG_PASS;
}

void tg_comparison_init(tg_comparison *comparison, const tg_side_evidence evidence[TG_SIDES], double confidence,
                        double max_regression) {
    *comparison =
        (tg_comparison){.sides = {evidence[TG_A].side, evidence[TG_B].side},
                        .confidence = confidence,
                        .max_regression = max_regression,
                        .is_interleaved = are_interleaved(evidence[TG_A].side.summary, evidence[TG_B].side.summary)};
    size_t compared[TG_COUNT(rows)], count = 0;
    for (size_t i = 0; i < TG_COUNT(rows); i++)
        if (is_compared(i, evidence)) compared[count++] = i;
    /* Bonferroni: both ends of every interval share the risk. */
    double risk = confidence > 0 ? (1 - confidence) / (2 * (double)count) : 0.5;
    for (size_t i = 0; i < count; i++)
        comparison->differences[i] = compare_row(comparison, evidence, compared[i], risk);
    comparison->difference_count = count;
    withhold_gains_if_b_fails_more(comparison);
    comparison->gate = judge(comparison);
    tg_comparison_find_warnings(comparison, evidence);
}

void tg_comparison_deinit(tg_comparison *comparison) { tg_warnings_deinit(&comparison->warnings); }
