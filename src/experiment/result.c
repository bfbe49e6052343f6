/* A result's names, its lifetime and its plain figures. */
#include <stdlib.h>

#include "experiment/journal.h"

const char *const tg_candidate_state_names[] = {"undecided", "accepted", "rejected", "stopped", NULL};
const char *const tg_lineage_names[] = {"grid", "clone", "auto", NULL};
const char *const tg_miss_names[] = {"wrong", "error", "timeout", "cut_off", "retrieve", "check", "no_verdict", NULL};
const char *const tg_ending_names[] = {"running",    "complete",    "interrupted", "failed",
                                       "time_limit", "spend_limit", "call_limit",  NULL};

static void deinit_timing(tg_timing *timing) {
    tg_tally_deinit(&timing->tally);
    tg_histogram_deinit(&timing->model_ms);
    tg_histogram_deinit(&timing->application_ms);
    tg_histogram_deinit(&timing->retrieve_ms);
    tg_histogram_deinit(&timing->check_ms);
}

static void deinit_candidate(tg_candidate *candidate, const tg_tasks *tasks) {
    for (size_t i = 0; i < tasks->count; i++) tg_cell_clear(&candidate->cells[i]);
    for (size_t i = 0; i < tasks->categories.count; i++) {
        const tg_category_tally *category = &candidate->categories[i];
        for (size_t j = 0; j < category->example_count; j++) {
            free(category->examples[j].reply);
            free(category->examples[j].expected);
            free(category->examples[j].problem);
        }
    }
    for (size_t i = 0; i < candidate->level_count; i++) {
        deinit_timing(&candidate->levels[i].timing);
        tg_texts_free_all(&candidate->levels[i].trials);
    }
    deinit_timing(&candidate->contended);
    tg_histogram_deinit(&candidate->task_costs);
    tg_buf_deinit(&candidate->why);
    tg_buf_deinit(&candidate->ending);
    free(candidate->levels);
    free(candidate->categories);
    free(candidate->cells);
    free(candidate->config);
    free(candidate->name);
}

void tg_result_deinit(tg_result *result) {
    for (size_t i = 0; i < result->count; i++) deinit_candidate(&result->candidates[i], &result->tasks);
    for (size_t i = 0; i < result->judge_count; i++) free(result->judges[i].name);
    if (result->ledger) {
        tg_contest_free(result->ledger->contest);
        free(result->ledger->verdicts);
    }
    free(result->ledger);
    free(result->candidates);
    free(result->gates.items);
    tg_notes_deinit(&result->warnings);
    tg_tasks_deinit(&result->tasks);
    tg_terms_deinit(&result->terms);
}

size_t tg_shard_start(const tg_result *result, int64_t shard) {
    return (size_t)shard * result->tasks.count / (size_t)result->terms.shards;
}

int64_t tg_shards_done(const tg_result *result, const tg_candidate *candidate) {
    return (int64_t)(((candidate->counted + 1) * (size_t)result->terms.shards - 1) / result->tasks.count);
}

bool tg_has_shards_to_go(const tg_result *result, size_t index) {
    const tg_candidate *candidate = &result->candidates[index];
    bool is_needed = !candidate->ending.len;
    for (size_t i = 1; !index && i < result->count && tg_contest_needs_baseline(result->ledger->contest); i++)
        is_needed |= !result->candidates[i].ending.len;
    return is_needed && candidate->counted < result->tasks.count;
}

tg_candidate *tg_candidate_named(const tg_result *result, const char *name) {
    for (size_t i = 0; i < result->count; i++)
        if (strcmp(result->candidates[i].name, name) == 0) return &result->candidates[i];
    return NULL;
}

tg_level *tg_level_at(const tg_candidate *candidate, int64_t concurrency) {
    for (size_t i = 0; i < candidate->level_count; i++)
        if (candidate->levels[i].concurrency == concurrency) return &candidate->levels[i];
    return NULL;
}

int64_t tg_level_finished(const tg_level *level) {
    return level ? level->timing.tally.total - level->timing.tally.outcomes[TG_CANCELLED] : 0;
}

const tg_timing *tg_candidate_timing(const tg_result *result, const tg_candidate *candidate) {
    const tg_sweep *sweep = &result->terms.sweep;
    const tg_level *level = sweep->count ? tg_level_at(candidate, sweep->concurrency[sweep->count - 1]) : NULL;
    return tg_level_finished(level) ? &level->timing : &candidate->contended;
}

bool tg_result_shows_contended(const tg_result *result) {
    for (size_t i = 0; i < result->count; i++)
        if (tg_candidate_timing(result, &result->candidates[i]) == &result->candidates[i].contended) return true;
    return false;
}

const tg_rule *tg_result_speed_rule(const tg_result *result) {
    for (size_t i = 0; i < result->gates.count; i++)
        if (result->gates.items[i].metric) return &result->gates.items[i];
    return NULL;
}

double tg_result_speed(const tg_result *result, const tg_timing *timing) {
    const tg_rule *rule = tg_result_speed_rule(result);
    return rule ? tg_tally_rule_value(&timing->tally, &timing->tally.gates[rule - result->gates.items])
                : tg_histogram_percentile(&timing->tally.metrics[TG_E2E], TG_WHOLE / 2);
}

double tg_candidate_task_cost(const tg_candidate *candidate) { return tg_histogram_mean(&candidate->task_costs); }

int64_t tg_candidate_unanswered(const tg_candidate *candidate) {
    int64_t count = 0;
    for (size_t kind = TG_MISS_ERROR; kind <= TG_MISS_RETRIEVE; kind++) count += candidate->misses[kind];
    return count;
}

int64_t tg_result_calls_saved(const tg_result *result) {
    int64_t saved = 0;
    for (size_t i = 0; i < result->count; i++)
        if (!tg_has_shards_to_go(result, i))
            saved += (int64_t)result->tasks.count - result->candidates[i].contended.tally.total;
    return saved;
}

bool tg_result_is_simulated(const tg_result *result) {
    for (size_t i = 0; i < result->count; i++)
        if (result->candidates[i].contended.tally.simulated) return true;
    return false;
}
