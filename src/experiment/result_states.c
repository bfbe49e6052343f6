/* What follows from a result's tallies: the candidates' states and the winner. */
#include <math.h>
#include <stdlib.h>

#include "base/ratio.h"
#include "base/units.h"
#include "experiment/journal.h"
#include "run/summary.h"

double tg_result_gate_confidence(const tg_result *result) {
    int64_t finalists = 0;
    for (size_t i = 0; i < result->count; i++)
        finalists += result->candidates[i].standing.verdict == TG_PASS && !result->candidates[i].ending.len;
    double confidence = result->terms.confidence;
    return confidence > 0 && finalists > 1 ? 1 - (1 - confidence) / (double)finalists : confidence;
}

tg_verdict tg_timing_judge(const tg_result *result, const tg_timing *timing, size_t gate, tg_buf *why) {
    tg_manifest manifest = {.rules = result->gates, .confidence = tg_result_gate_confidence(result)};
    tg_summary summary = {.tally = &timing->tally,
                          .manifest = &manifest,
                          .judgements = tg_alloc(result->gates.count, sizeof(tg_judgement))};
    tg_judgement judgement = summary.judgements[gate] =
        tg_gate_judge(&timing->tally.gates[gate], (tg_test){.confidence = manifest.confidence}, false);
    if (why) tg_summary_explain(&summary, gate, why);
    free(summary.judgements);
    return judgement.verdict;
}

static void explain_standing(const tg_standing *standing, tg_buf *out) {
    bool is_paired = standing->rule && standing->rule->is_paired && standing->difference.n;
    if (standing->rule) tg_buf_printf(out, "%s: ", standing->rule->text);
    if (is_paired)
        tg_buf_printf(out, "the difference from the baseline is %+.3f (%+.3f to %+.3f)", standing->difference.mean,
                      standing->difference.low, standing->difference.high);
    else
        tg_buf_printf(out, "quality is %.3f (%.3f to %.3f)", standing->quality.mean, standing->quality.low,
                      standing->quality.high);
    tg_buf_printf(out, " over %s tasks.", tg_show_count(is_paired ? standing->difference.n : standing->quality.n).text);
    if (standing->verdict == TG_FAIL && standing->rule && standing->rule->is_paired && !is_paired)
        tg_buf_add_str(out, " It is the baseline, and cannot beat itself.");
    if (standing->verdict == TG_INCONCLUSIVE && standing->tasks_needed > standing->quality.n)
        tg_buf_printf(out, " About %s tasks would decide it.", tg_show_count(standing->tasks_needed).text);
}

/* The worst verdict so far, with its reason. */
typedef struct {
    tg_verdict verdict;
    tg_buf *why;
} finding;

/* Whether this is worse, and then the caller writes the reason. */
static bool worsens(finding *found, tg_verdict verdict) {
    if (verdict <= found->verdict) return false;
    found->verdict = verdict;
    found->why->len = 0;
    return true;
}

/* The share of its tasks that may fail, and so score 0, before its quality falls under some rule's bound. */
static double bearable_failures(const tg_result *result, const tg_candidate *candidate) {
    const double always_bearable = 0.01;
    const tg_rules *rules = &result->terms.rules;
    double least = 0;
    for (const tg_rule *rule = rules->items; rule < rules->items + rules->count; rule++)
        if (rule->stat == TG_STAT_QUALITY)
            least = fmax(least, rule->bound + (rule->is_paired ? result->candidates->standing.quality.mean : 0));
    const tg_tally *tally = &candidate->contended.tally;
    double when_served = candidate->standing.quality.mean / tg_ratio((double)tally->outcomes[TG_OK], tally->total);
    return least > 0 ? fmax(1 - least / fmin(when_served, 1), always_bearable) : 1;
}

/* Trials are not scored, and a candidate that sheds load looks quick. */
static void judge_failures(const tg_result *result, const tg_level *level, double bearable, finding *found) {
    double failed = (double)tg_tally_failed(&level->timing.tally), all = (double)tg_level_finished(level);
    tg_test test = {.confidence = result->terms.confidence};
    if (failed <= bearable * all) return;
    if (worsens(found,
                test.confidence <= 0 || tg_share_is_above(failed, all, bearable, test) ? TG_FAIL : TG_INCONCLUSIVE))
        tg_buf_printf(found->why,
                      "At concurrency %d, %s of its requests failed. They score 0, and its quality bears %s.",
                      (int)level->concurrency, tg_show_percent(failed / all).text, tg_show_percent(bearable).text);
}

static void judge_level(const tg_result *result, const tg_candidate *candidate, const tg_level *level, finding *found) {
    if (!level->timing.tally.outcomes[TG_OK] && worsens(found, TG_FAIL))
        tg_buf_printf(found->why, "No request succeeded at concurrency %d.", (int)level->concurrency);
    for (size_t i = 0; i < result->gates.count; i++) {
        if (!worsens(found, tg_timing_judge(result, &level->timing, i, NULL))) continue;
        tg_buf_printf(found->why, "%s at concurrency %d: ", result->gates.items[i].text, (int)level->concurrency);
        tg_timing_judge(result, &level->timing, i, found->why);
    }
    judge_failures(result, level, bearable_failures(result, candidate), found);
}

static void judge_sweep(const tg_result *result, const tg_candidate *candidate, finding *found) {
    const tg_sweep *sweep = &result->terms.sweep;
    for (size_t i = 0; i < sweep->count; i++) {
        const tg_level *level = tg_level_at(candidate, sweep->concurrency[i]);
        if (level && tg_level_finished(level) >= sweep->trials * sweep->requests)
            judge_level(result, candidate, level, found);
        else if (worsens(found, TG_INCONCLUSIVE))
            tg_buf_printf(found->why, "Its quality passes, and it has not finished its trials at concurrency %d.",
                          (int)sweep->concurrency[i]);
    }
}

/* The gates' test is for a count that was fixed ahead. Contention may explain a miss of a time, but not of a rate. */
static void judge_contended(const tg_result *result, const tg_candidate *candidate, finding *found) {
    if (result->gates.count && candidate->counted < result->tasks.count) {
        if (worsens(found, TG_INCONCLUSIVE))
            tg_buf_add_str(found->why, "Its quality passes, and the other rules wait for its last shard.");
        return;
    }
    for (size_t i = 0; i < result->gates.count; i++) {
        const tg_rule *rule = &result->gates.items[i];
        tg_verdict verdict = tg_timing_judge(result, &candidate->contended, i, NULL);
        bool is_excused = verdict == TG_FAIL && rule->metric;
        if (!worsens(found, is_excused ? TG_INCONCLUSIVE : verdict)) continue;
        tg_buf_printf(found->why, "%s, contended: ", rule->text);
        tg_timing_judge(result, &candidate->contended, i, found->why);
        if (found->verdict == TG_INCONCLUSIVE) tg_buf_add_str(found->why, " Add `validate` to measure it alone.");
    }
}

/* Anything is as good as a baseline that mostly fails or is cut off. */
static bool lacks_a_measure(const tg_result *result) {
    const tg_candidate *baseline = result->candidates;
    return tg_contest_needs_baseline(result->ledger->contest) &&
           2 * tg_candidate_unanswered(baseline) > (int64_t)baseline->counted;
}

/* A baseline that is out runs on as the others' measure, so the figures in its stop line fall behind. One that fails
 * against itself would fail on any number of tasks. */
static tg_candidate_state judge_ended(const tg_result *result, tg_candidate *candidate) {
    const tg_standing *standing = &candidate->standing;
    bool is_failing_baseline =
        candidate == result->candidates && !candidate->stopped_by_user && standing->verdict == TG_FAIL;
    if (is_failing_baseline)
        explain_standing(standing, &candidate->why);
    else
        tg_buf_add(&candidate->why, tg_buf_slice(&candidate->ending));
    if (is_failing_baseline && (standing->rule->is_paired || tg_has_shards_to_go(result, 0))) return TG_REJECTED;
    return candidate->stopped_by_user || candidate->counted < result->tasks.count ? TG_STOPPED : TG_REJECTED;
}

static tg_candidate_state judge_candidate(const tg_result *result, tg_candidate *candidate) {
    static const tg_candidate_state states[] = {
        [TG_PASS] = TG_ACCEPTED, [TG_INCONCLUSIVE] = TG_UNDECIDED, [TG_FAIL] = TG_REJECTED};
    finding found = {candidate->standing.verdict, &candidate->why};
    bool is_unfinished = candidate->counted < result->tasks.count;
    candidate->why.len = 0;
    if (candidate->ending.len) return judge_ended(result, candidate);
    if (!candidate->counted) {
        tg_buf_add_str(found.why, "It has no score yet.");
        return TG_UNDECIDED;
    }
    explain_standing(&candidate->standing, found.why);
    if (found.verdict != TG_PASS) return states[found.verdict];
    if (!candidate->contended.tally.outcomes[TG_OK] && worsens(&found, is_unfinished ? TG_INCONCLUSIVE : TG_FAIL))
        tg_buf_add_str(found.why, "No request succeeded.");
    if (lacks_a_measure(result) && worsens(&found, TG_INCONCLUSIVE)) {
        candidate->standing.verdict = TG_INCONCLUSIVE;
        tg_buf_add_str(found.why, "Most of the baseline's tasks failed or were cut off, so it is no measure.");
    }
    (result->terms.sweep.count ? judge_sweep : judge_contended)(result, candidate, &found);
    return states[found.verdict];
}

static double slowness(const tg_result *result, const tg_timing *timing) {
    const tg_rule *rule = tg_result_speed_rule(result);
    return (rule && rule->metric->is_speed ? -1 : 1) * tg_result_speed(result, timing);
}

double tg_candidate_rank(const tg_result *result, const tg_candidate *candidate, const tg_timing *timing) {
    double value = result->terms.prefers_cheapest ? tg_candidate_task_cost(candidate) : slowness(result, timing);
    return isnan(value) ? INFINITY : value;
}

/* Of two that cost the same the faster is better. Sums of the same costs in another order differ by their rounding. */
static bool is_better(const tg_result *result, const tg_candidate *a, const tg_candidate *b) {
    const tg_timing *of_a = tg_candidate_timing(result, a), *of_b = tg_candidate_timing(result, b);
    double rank_a = tg_candidate_rank(result, a, of_a), rank_b = tg_candidate_rank(result, b, of_b);
    if (fabs(rank_a - rank_b) > 1e-9 * fmin(fabs(rank_a), fabs(rank_b))) return rank_a < rank_b;
    return slowness(result, of_a) < slowness(result, of_b);
}

/* Between equals the earlier stays. A run that can go on has no winner yet. */
static const tg_candidate *find_winner(const tg_result *result) {
    if (result->ending != TG_ENDED_COMPLETE && result->ending < TG_ENDED_TIME_LIMIT) return NULL;
    const tg_candidate *best = NULL;
    for (const tg_candidate *each = result->candidates; each && each < result->candidates + result->count; each++)
        if (each->state == TG_ACCEPTED && (!best || is_better(result, each, best))) best = each;
    return best;
}

void tg_result_conclude(tg_result *result) {
    for (size_t i = 0; i < result->count; i++)
        result->candidates[i].standing = tg_contest_standing(result->ledger->contest, i);
    for (size_t i = 0; i < result->count; i++)
        result->candidates[i].state = judge_candidate(result, &result->candidates[i]);
    result->winner = find_winner(result);
    tg_result_warn(result);
}

tg_verdict tg_result_verdict(const tg_result *result) {
    if (result->winner) return TG_PASS;
    for (size_t i = 0; i < result->count; i++)
        if (result->candidates[i].state <= TG_ACCEPTED) return TG_INCONCLUSIVE;
    return result->count ? TG_FAIL : TG_INCONCLUSIVE;
}
