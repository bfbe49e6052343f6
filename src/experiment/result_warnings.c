/* tg_result_warn: what a reader should know before trusting a result. */
#include "base/ratio.h"
#include "base/units.h"
#include "experiment/journal.h"
#include "report/terminal.h"
#include "stats/difference.h"

static const double risk_of_a_false_lead = 0.025;

static const char *first_problem(const tg_result *result, const tg_candidate *candidate, tg_miss kind) {
    for (size_t i = 0; i < result->tasks.categories.count; i++)
        for (size_t j = 0; j < candidate->categories[i].example_count; j++)
            if (candidate->categories[i].examples[j].kind == kind) return candidate->categories[i].examples[j].problem;
    return "";
}

static void warn_of_misses(tg_result *result) {
    static const char *const texts[TG_MISS_KINDS] = {
        [TG_MISS_ERROR] = "calls that failed, and scored 0",
        [TG_MISS_TIMEOUT] = "calls that ran into `timeout`, and scored 0",
        [TG_MISS_CUT_OFF] = "replies that `max_tokens` cut off, and that scored 0",
        [TG_MISS_RETRIEVE] = "tasks on which the retrieve command failed, and that scored 0",
        [TG_MISS_NO_VERDICT] = "replies on which the judge gave no clear verdict, so that quality is understated",
    };
    for (tg_miss kind = 0; kind < TG_MISS_KINDS; kind++) {
        const tg_candidate *worst = result->candidates;
        int64_t count = 0;
        for (size_t i = 0; i < result->count; i++) {
            count += result->candidates[i].misses[kind];
            if (result->candidates[i].misses[kind] > worst->misses[kind]) worst = &result->candidates[i];
        }
        if (!count || !texts[kind]) continue;
        const char *problem = kind == TG_MISS_TIMEOUT ? "" : first_problem(result, worst, kind);
        tg_notes_add(&result->warnings, "%s: %s, with %s for %s%s%.200s", texts[kind], tg_show_count(count).text,
                     tg_show_count(worst->misses[kind]).text, worst->name, *problem ? "; one is: " : "", problem);
    }
}

static void warn_of_a_low_bar(tg_result *result) {
    if (result->count < 2 || !tg_contest_needs_baseline(result->ledger->contest)) return;
    double share = tg_ratio((double)tg_candidate_unanswered(result->candidates), (int64_t)result->candidates->counted);
    if (share > 0.05)
        tg_notes_add(&result->warnings, "the baseline has no reply to score for %s of its tasks, which lowers the bar",
                     tg_show_percent(share).text);
}

static tg_series series_of(const tg_result *result, const tg_candidate *candidate) {
    if (result->terms.prefers_cheapest)
        return (tg_series){&candidate->task_costs, candidate->task_costs_over_time,
                           .requests = (double)candidate->task_costs.count};
    const tg_rule *rule = tg_result_speed_rule(result);
    const tg_tally *tally = &tg_candidate_timing(result, candidate)->tally;
    tg_series series = {&tally->metrics[rule ? rule->metric - tg_metrics : TG_E2E],
                        .requests = (double)tally->outcomes[TG_OK]};
    if (rule && rule->stat == TG_STAT_MEAN)
        series.over_time = tally->gates[rule - result->gates.items].over_time;
    else
        series.over_time.total.count = (double)series.values->count;
    return series;
}

/* For a percentile it takes the samples to be independent, so the true noise is no smaller. Where they are too few to
 * bound that percentile, as they always are for an extreme, the medians stand in. */
static bool lead_is_noise(const tg_result *result, const tg_candidate *rival) {
    const tg_rule *rule = tg_result_speed_rule(result);
    tg_series ours = series_of(result, result->winner), theirs = series_of(result, rival);
    if (!ours.values->count || !theirs.values->count) return false;
    tg_series_pair pair = {&ours, &theirs, .is_paired = result->terms.prefers_cheapest, .ignores_time = true,
                           .risk = risk_of_a_false_lead};
    tg_bounds lead = {-INFINITY, INFINITY};
    if (result->terms.prefers_cheapest || (rule && rule->stat == TG_STAT_MEAN)) {
        lead = tg_mean_difference(&pair);
    } else {
        if (rule && rule->stat == TG_STAT_PERCENTILE) lead = tg_percentile_difference(&pair, rule->rank);
        if (isinf(lead.low) || isinf(lead.high)) lead = tg_percentile_difference(&pair, TG_WHOLE / 2);
    }
    return lead.low <= 0 && lead.high >= 0;
}

static bool looks_better(const tg_result *result, const tg_candidate *rival) {
    const tg_candidate *winner = result->winner;
    const tg_timing *theirs = tg_candidate_timing(result, rival);
    const tg_timing *ours = theirs == &rival->contended ? &winner->contended : tg_candidate_timing(result, winner);
    return tg_candidate_rank(result, rival, theirs) < tg_candidate_rank(result, winner, ours);
}

static void warn_of_rivals(tg_result *result) {
    bool by_cost = result->terms.prefers_cheapest;
    tg_buf level = {0};
    for (const tg_candidate *each = result->candidates; each < result->candidates + result->count; each++) {
        if (each->state == TG_UNDECIDED && looks_better(result, each))
            tg_notes_add(&result->warnings, "%s looks %s than the winner, but is undecided", each->name,
                         by_cost ? "cheaper" : "faster");
        if (each->state == TG_ACCEPTED && each != result->winner && lead_is_noise(result, each))
            tg_buf_printf(&level, "%s%s", level.len ? " or " : "", each->name);
    }
    if (level.len)
        tg_notes_add(&result->warnings, "the winner's lead in %s is within the noise, so another run may choose %s",
                     by_cost ? "cost" : "speed", tg_buf_str(&level));
    tg_buf_deinit(&level);
}

static void warn_of_the_winner(tg_result *result) {
    int64_t failed = 0;
    for (size_t i = 0; i < result->winner->level_count; i++)
        failed += tg_tally_failed(&result->winner->levels[i].timing.tally);
    if (failed)
        tg_notes_add(&result->warnings, "the winner's requests that failed under load: %s", tg_show_count(failed).text);
    if (!result->terms.sweep.count && !result->terms.prefers_cheapest)
        tg_notes_add(&result->warnings,
                     "the winner is the fastest by contended latency; `validate` measures each alone");
    if (result->ending != TG_ENDED_COMPLETE)
        tg_notes_add(&result->warnings, "a limit ended the run, so the winner is only the best so far");
}

/* A recommender that runs out of time answers from retrieval, which is quick and may score well. */
static void warn_of_idle_models(tg_result *result) {
    for (size_t i = 1; i < result->count; i++) {
        const tg_candidate *candidate = &result->candidates[i];
        const tg_timing *loaded = tg_candidate_timing(result, candidate);
        const tg_timing *timing =
            10 * loaded->rankings_by_model < 9 * loaded->rankings ? loaded : &candidate->contended;
        if (10 * timing->rankings_by_model < 9 * timing->rankings)
            tg_notes_add(&result->warnings, "%s: the model ranked %s of the replies%s, and retrieval alone the rest",
                         candidate->name,
                         tg_show_percent((double)timing->rankings_by_model / (double)timing->rankings).text,
                         timing == &candidate->contended ? "" : " under load");
    }
}

void tg_result_warn(tg_result *result) {
    const tg_ledger *ledger = result->ledger;
    tg_notes_deinit(&result->warnings);
    result->warnings = (tg_notes){0};
    for (size_t i = 0; i < result->judge_count; i++)
        if (!result->judges[i].agreement.may_gate)
            tg_notes_add(&result->warnings, "the judge \"%s\" cannot gate, so no rule on quality is decided: %s",
                         result->judges[i].name, result->judges[i].agreement.shortfall);
    warn_of_misses(result);
    warn_of_a_low_bar(result);
    if (result->winner) warn_of_rivals(result);
    if (result->winner) warn_of_the_winner(result);
    warn_of_idle_models(result);
    int64_t lost = ledger->lost + (result->was_killed ? ledger->reservations : 0);
    if (lost)
        tg_notes_add(&result->warnings, "calls that were under way in a crash, and count at their greatest cost: %s",
                     tg_show_count(lost).text);
    if (ledger->unseen > 0) {
        tg_buf amount = {0};
        tg_add_cost(ledger->unseen, &amount);
        tg_notes_add(&result->warnings, "calls that broke off may have cost up to %s more, which limits.spend counts",
                     tg_buf_str(&amount));
        tg_buf_deinit(&amount);
    }
    if (ledger->is_priced && ledger->has_unpriced)
        tg_notes_add(&result->warnings, "the cost leaves out the models that have no price");
    if (ledger->has_estimates)
        tg_notes_add(&result->warnings, "some calls gave no usage, so their cost is an estimate");
    if (tg_result_is_simulated(result))
        tg_notes_add(&result->warnings, "the replies come from the simulator, and not from a model");
}
