/* tg_result_write_json. docs/experiments.md describes each field. */
#include "base/ratio.h"
#include "experiment/store.h"
#include "run/summary.h"

static void put_range(tg_writer *writer, const char *key, double mean, double low, double high) {
    tg_put_object(writer, key);
    tg_put_number(writer, "mean", mean);
    tg_put_number(writer, "low", low);
    tg_put_number(writer, "high", high);
    tg_put_object_end(writer);
}

static void put_times(tg_writer *writer, const char *key, const tg_histogram *values_ms) {
    if (!values_ms->count) {
        tg_put_null(writer, key);
        return;
    }
    tg_put_object(writer, key);
    tg_put_int(writer, "n", values_ms->count);
    tg_put_number(writer, "mean", tg_histogram_mean(values_ms));
    for (size_t i = 0; i < TG_PERCENTILE_COUNT; i++)
        tg_put_number(writer, tg_percentiles[i].key, tg_histogram_percentile(values_ms, tg_percentiles[i].rank));
    tg_put_object_end(writer);
}

static void put_timing_members(tg_writer *writer, const tg_timing *timing) {
    tg_put_object(writer, "requests");
    tg_put_int(writer, "total", timing->tally.total);
    for (size_t i = 0; i < TG_OUTCOME_COUNT; i++) tg_put_int(writer, tg_outcome_names[i], timing->tally.outcomes[i]);
    tg_put_object_end(writer);
    put_times(writer, "e2e_ms", &timing->tally.metrics[TG_E2E]);
    put_times(writer, "ttft_ms", &timing->tally.metrics[TG_TTFT]);
    put_times(writer, "model_ms", &timing->model_ms);
    put_times(writer, "application_ms", &timing->application_ms);
    put_times(writer, "retrieve_ms", &timing->retrieve_ms);
    put_times(writer, "check_ms", &timing->check_ms);
    if (timing->rankings)
        tg_put_number(writer, "llm_served_rate", tg_ratio((double)timing->rankings_by_model, timing->rankings));
}

static void put_level(tg_writer *writer, const tg_result *result, const tg_level *level) {
    const tg_sweep *sweep = &result->terms.sweep;
    bool is_whole = tg_level_finished(level) >= sweep->trials * sweep->requests;
    tg_put_object(writer, NULL);
    tg_put_int(writer, "concurrency", level->concurrency);
    put_timing_members(writer, &level->timing);
    tg_put_array(writer, "gates");
    for (size_t i = 0; i < result->gates.count; i++) {
        tg_put_object(writer, NULL);
        tg_put_text(writer, "rule", result->gates.items[i].text);
        tg_put_text(writer, "verdict",
                    tg_verdict_names[is_whole ? tg_timing_judge(result, &level->timing, i, NULL) : TG_INCONCLUSIVE]);
        tg_put_number(writer, "value", tg_tally_rule_value(&level->timing.tally, &level->timing.tally.gates[i]));
        tg_put_object_end(writer);
    }
    tg_put_array_end(writer);
    tg_put_array(writer, "trials");
    for (size_t i = 0; i < level->trials.count; i++) tg_put_text(writer, NULL, level->trials.items[i]);
    tg_put_array_end(writer);
    tg_put_object_end(writer);
}

static void put_categories(tg_writer *writer, const tg_result *result, const tg_candidate *candidate) {
    tg_put_array(writer, "categories");
    for (size_t i = 0; i < result->tasks.categories.count; i++) {
        const tg_category_tally *category = &candidate->categories[i];
        tg_put_object(writer, NULL);
        tg_put_text(writer, "name", result->tasks.categories.items[i]);
        tg_put_int(writer, "n", category->n);
        tg_put_number(writer, "quality", tg_ratio(category->score_sum, category->n));
        tg_put_int(writer, "missed", category->missed);
        tg_put_object_end(writer);
    }
    tg_put_array_end(writer);
}

static void put_quality(tg_writer *writer, const tg_result *result, const tg_candidate *candidate) {
    const tg_standing *standing = &candidate->standing;
    int64_t n = standing->quality.n;
    tg_put_int(writer, "n", n);
    put_range(writer, "quality", standing->quality.mean, standing->quality.low, standing->quality.high);
    if (standing->difference.n)
        put_range(writer, "difference", standing->difference.mean, standing->difference.low, standing->difference.high);
    else
        tg_put_null(writer, "difference");
    tg_put_object(writer, "scorers");
    for (size_t i = 0; i < result->terms.scorers.count; i++) {
        tg_put_key(writer, tg_slice_of(result->terms.scorers.items[i]));
        tg_put_number(writer, NULL, tg_ratio(candidate->scorer_sums[i], n));
    }
    tg_put_object_end(writer);
    tg_put_number(writer, "good_share", tg_ratio((double)candidate->good, n));
    tg_put_object(writer, "misses");
    for (size_t i = 0; i < TG_MISS_KINDS; i++) tg_put_int(writer, tg_miss_names[i], candidate->misses[i]);
    tg_put_object_end(writer);
    put_categories(writer, result, candidate);
}

static void put_candidate(tg_writer *writer, const char *key, const tg_result *result, const tg_candidate *candidate) {
    tg_put_object(writer, key);
    tg_put_text(writer, "name", candidate->name);
    tg_put_raw(writer, "config", tg_slice_of(candidate->config));
    tg_put_text(writer, "state", tg_candidate_state_names[candidate->state]);
    tg_put_slice(writer, "why", tg_buf_slice(&candidate->why));
    tg_put_bool(writer, "baseline", candidate == result->candidates);
    tg_put_text(writer, "from", tg_lineage_names[candidate->lineage]);
    put_quality(writer, result, candidate);
    tg_put_object(writer, "latency");
    tg_put_bool(writer, "contended", true);
    put_timing_members(writer, &candidate->contended);
    tg_put_object_end(writer);
    tg_put_array(writer, "validation");
    for (size_t i = 0; i < result->terms.sweep.count; i++) {
        const tg_level *level = tg_level_at(candidate, result->terms.sweep.concurrency[i]);
        if (level) put_level(writer, result, level);
    }
    tg_put_array_end(writer);
    tg_put_int(writer, "calls", candidate->calls);
    tg_put_number(writer, "cost", candidate->cost);
    tg_put_number(writer, "cost_per_task", tg_candidate_task_cost(candidate));
    tg_put_object_end(writer);
}

static void put_judges(tg_writer *writer, const tg_result *result) {
    tg_put_array(writer, "judges");
    for (const tg_judge_report *judge = result->judges; judge < result->judges + result->judge_count; judge++) {
        tg_put_object(writer, NULL);
        tg_put_text(writer, "name", judge->name);
        tg_put_int(writer, "n", judge->agreement.n);
        tg_put_number(writer, "agreement", judge->agreement.agreement);
        tg_put_number(writer, "kappa", judge->agreement.kappa);
        tg_put_bool(writer, "may_gate", judge->agreement.may_gate);
        tg_put_object_end(writer);
    }
    tg_put_array_end(writer);
}

void tg_result_write_json(const tg_result *result, tg_buf *out) {
    tg_writer writer = {.out = out, .indented_levels = 3};
    tg_put_object(&writer, NULL);
    tg_put_int(&writer, "format", TG_EXPERIMENT_FORMAT);
    tg_put_text(&writer, "ending", tg_ending_names[result->ending]);
    if (result->winner)
        put_candidate(&writer, "winner", result, result->winner);
    else
        tg_put_null(&writer, "winner");
    tg_put_array(&writer, "candidates");
    for (size_t i = 0; i < result->count; i++) put_candidate(&writer, NULL, result, &result->candidates[i]);
    tg_put_array_end(&writer);
    tg_put_int(&writer, "calls", result->calls);
    tg_put_int(&writer, "calls_saved", tg_result_calls_saved(result));
    tg_put_number(&writer, "cost", result->cost);
    tg_put_ms(&writer, "elapsed_ms", result->elapsed_ns);
    tg_put_int(&writer, "tasks", (int64_t)result->tasks.count);
    tg_put_number(&writer, "confidence", result->terms.confidence);
    put_judges(&writer, result);
    tg_put_array(&writer, "warnings");
    for (size_t i = 0; i < result->warnings.count; i++) tg_put_text(&writer, NULL, result->warnings.items[i]);
    tg_put_array_end(&writer);
    tg_put_object_end(&writer);
    tg_buf_add_char(out, '\n');
}
