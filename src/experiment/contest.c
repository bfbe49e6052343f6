#include "experiment/contest.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "stats/sequence.h"

/* Of the error rate, this much is kept for clones that nobody planned. The nth gets 1 / (n (n + 1)) of it. */
static const double kept_for_clones = 0.2, usual_confidence = 0.95;

typedef struct {
    double *scores; /* by task; NaN until there is one */
    double alpha;   /* for each end of each of its intervals */
    tg_sequence quality;
    tg_sequence difference; /* moved from -1..1 to 0..1 */
} entrant;

struct tg_contest {
    tg_contest_settings settings;
    bool is_paired;
    entrant *entrants;
    size_t count, capacity, unplanned;
};

tg_contest *tg_contest_new(const tg_contest_settings *settings) {
    tg_contest *contest = TG_NEW(tg_contest);
    contest->settings = *settings;
    for (size_t i = 0; i < settings->rules->count; i++) contest->is_paired |= settings->rules->items[i].is_paired;
    return contest;
}

void tg_contest_free(tg_contest *contest) {
    if (!contest) return;
    for (size_t i = 0; i < contest->count; i++) free(contest->entrants[i].scores);
    free(contest->entrants);
    free(contest);
}

bool tg_contest_needs_baseline(const tg_contest *contest) { return contest->is_paired; }

static double take_share(tg_contest *contest, bool is_planned) {
    if (is_planned && contest->count - contest->unplanned < contest->settings.planned_count)
        return (1 - kept_for_clones) / (double)contest->settings.planned_count;
    double nth = (double)++contest->unplanned;
    return kept_for_clones / (nth * (nth + 1));
}

size_t tg_contest_join(tg_contest *contest, bool is_planned) {
    const tg_contest_settings *settings = &contest->settings;
    double alpha = 1 - (settings->confidence > 0 ? settings->confidence : usual_confidence);
    double ends = contest->is_paired && contest->count ? 4 : 2;
    contest->entrants = tg_grow(contest->entrants, &contest->capacity, contest->count + 1, sizeof(entrant));
    entrant *joined = &contest->entrants[contest->count];
    *joined = (entrant){.scores = tg_alloc(settings->task_count, sizeof(double)),
                        .alpha = alpha * take_share(contest, is_planned) / ends};
    for (size_t task = 0; task < settings->task_count; task++) joined->scores[task] = NAN;
    return contest->count++;
}

static void pair(tg_contest *contest, size_t candidate, size_t task) {
    entrant *self = &contest->entrants[candidate];
    double difference = self->scores[task] - contest->entrants[0].scores[task];
    if (!isnan(difference)) tg_sequence_add(&self->difference, (difference + 1) / 2);
}

void tg_contest_add(tg_contest *contest, size_t candidate, size_t task, double score) {
    entrant *self = &contest->entrants[candidate];
    assert(score >= 0 && score <= 1 && isnan(self->scores[task]));
    self->scores[task] = score;
    tg_sequence_add(&self->quality, score);
    if (!contest->is_paired) return;
    if (candidate) pair(contest, candidate, task);
    for (size_t other = 1; !candidate && other < contest->count; other++) pair(contest, other, task);
}

/* For values that were moved from least..1 to 0..1. */
static tg_quality_estimate estimate(const tg_sequence *sequence, double alpha, double least) {
    if (!sequence->n) return (tg_quality_estimate){0, NAN, NAN, NAN};
    double width = 1 - least;
    return (tg_quality_estimate){sequence->n, least + width * sequence->sum / (double)sequence->n,
                                 least + width * tg_sequence_low(sequence, alpha),
                                 least + width * tg_sequence_high(sequence, alpha)};
}

/* The least and the most that the mean of all the tasks can still come to. */
static tg_quality_estimate still_possible(tg_quality_estimate so_far, double least, size_t task_count, double bound) {
    double all = (double)task_count, sum = so_far.mean * (double)so_far.n, left = all - (double)so_far.n;
    so_far.low = (sum + left * least) / all;
    so_far.high = (sum + left) / all;
    const double rounding = 1e-9; /* 9 of 10 meet 0.9. */
    if (fabs(so_far.low - bound) < rounding) so_far.low = bound;
    if (fabs(so_far.high - bound) < rounding) so_far.high = bound;
    return so_far;
}

static tg_verdict judge_rule(const tg_contest *contest, const tg_standing *standing, size_t candidate,
                             const tg_rule *rule) {
    if (contest->settings.is_untrusted || !standing->quality.n) return TG_INCONCLUSIVE;
    if (rule->is_paired && !candidate) return tg_rule_holds(rule, 0) ? TG_PASS : TG_FAIL;
    tg_quality_estimate range = rule->is_paired ? standing->difference : standing->quality;
    if (!range.n) return TG_INCONCLUSIVE;
    if (contest->settings.confidence <= 0)
        range = still_possible(range, rule->is_paired ? -1 : 0, contest->settings.task_count, rule->bound);
    if (tg_rule_holds(rule, range.low)) return TG_PASS;
    return tg_rule_holds(rule, range.high) ? TG_INCONCLUSIVE : TG_FAIL;
}

static int64_t tasks_needed(const tg_contest *contest, const entrant *self, const tg_rule *rule) {
    if (contest->settings.is_untrusted) return TG_UNKNOWN;
    if (contest->settings.confidence <= 0) return (int64_t)contest->settings.task_count;
    return rule->is_paired ? tg_sequence_needs(&self->difference, (rule->bound + 1) / 2, self->alpha)
                           : tg_sequence_needs(&self->quality, rule->bound, self->alpha);
}

tg_standing tg_contest_standing(const tg_contest *contest, size_t candidate) {
    const entrant *self = &contest->entrants[candidate];
    const tg_rules *rules = contest->settings.rules;
    tg_standing standing = {.quality = estimate(&self->quality, self->alpha, 0),
                            .difference = estimate(&self->difference, self->alpha, -1),
                            .tasks_needed = TG_UNKNOWN};
    for (size_t i = 0; i < rules->count; i++) {
        if (rules->items[i].stat != TG_STAT_QUALITY) continue;
        tg_verdict verdict = judge_rule(contest, &standing, candidate, &rules->items[i]);
        if (standing.rule && verdict <= standing.verdict) continue;
        standing.verdict = verdict;
        standing.rule = &rules->items[i];
    }
    if (standing.verdict == TG_INCONCLUSIVE) standing.tasks_needed = tasks_needed(contest, self, standing.rule);
    return standing;
}
