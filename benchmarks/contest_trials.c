#include "contest_trials.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "experiment/contest.h"

const contest_case contest_cases[] = {
    {"Two good, six weak (0.5 to 0.75)",
     "quality>=0.9",
     {0.97, 0.95, 0.75, 0.7, 0.65, 0.6, 0.55, 0.5},
     1000,
     10,
     SCORES_BINARY,
     0.5},
    {"The same on few tasks",
     "quality>=0.9",
     {0.97, 0.95, 0.75, 0.7, 0.65, 0.6, 0.55, 0.5},
     200,
     10,
     SCORES_BINARY,
     0.5},
    {"The same against the baseline",
     "quality>=baseline-0.05",
     {0.95, 0.95, 0.75, 0.7, 0.65, 0.6, 0.55, 0.5},
     1000,
     10,
     SCORES_BINARY,
     0.5},
    {"One on the bound, seven just under, 50 looks",
     "quality>=0.9",
     {0.9, 0.899, 0.899, 0.899, 0.899, 0.899, 0.899, 0.899},
     1000,
     50,
     SCORES_BINARY,
     0},
    {"One alone on the bound, 100 looks", "quality>=0.5", {0.5}, 2000, 100, SCORES_BINARY, 0},
    {"Equal to the baseline, no margin", "quality>=baseline", {0.8, 0.8, 0.799, 0.799}, 1000, 20, SCORES_BINARY, 0.5},
    {"Graded scores", "quality>=0.6", {0.7, 0.66, 0.599, 0.599, 0.5, 0.4}, 500, 10, SCORES_GRADED, 0.5},
    {"Steady scores with rare zeros", "quality>=0.9", {0.899, 0.899, 0.899, 0.899}, 500, 25, SCORES_RARE_FAILURES, 0},
};
const size_t contest_case_count = TG_COUNT(contest_cases);

static double draw_score(score_law law, double quality, double luck) {
    const double steady_score = 0.92;
    if (law == SCORES_BINARY) return luck < quality;
    if (law == SCORES_GRADED) return pow(luck, 1 / quality - 1);
    return luck < quality / steady_score ? steady_score : 0;
}

typedef struct {
    const contest_case *trial;
    tg_rule rule;
    size_t count;
    tg_random random;
    tg_verdict verdicts[MOST_SIMULATED_CANDIDATES];
    bool missed;
    size_t calls;
} run;

static bool goes_on(const run *self, size_t candidate) {
    return self->verdicts[candidate] != TG_FAIL || (!candidate && self->rule.is_paired);
}

static void score_task(run *self, tg_contest *contest, size_t task) {
    double common_luck = tg_random_unit(&self->random);
    for (size_t i = 0; i < self->count; i++) {
        if (!goes_on(self, i)) continue;
        double luck = tg_random_unit(&self->random) < self->trial->shared ? common_luck : tg_random_unit(&self->random);
        tg_contest_add(contest, i, task, draw_score(self->trial->law, self->trial->qualities[i], luck));
        self->calls++;
    }
}

static bool misses(tg_quality_estimate estimate, double truth) { return estimate.low > truth || estimate.high < truth; }

static void look(run *self, const tg_contest *contest) {
    const double *qualities = self->trial->qualities;
    for (size_t i = 0; i < self->count; i++) {
        if (!goes_on(self, i)) continue;
        tg_standing standing = tg_contest_standing(contest, i);
        self->verdicts[i] = standing.verdict;
        self->missed |=
            misses(standing.quality, qualities[i]) || misses(standing.difference, qualities[i] - qualities[0]);
    }
}

static run play(const contest_case *trial, tg_random random) {
    run self = {.trial = trial, .random = random};
    tg_error err;
    if (!tg_rule_parse_acceptance(tg_slice_of(trial->rule), &self.rule, &err)) abort();
    while (self.count < MOST_SIMULATED_CANDIDATES && trial->qualities[self.count] > 0) self.count++;
    tg_rules rules = {&self.rule, 1, 1};
    tg_contest *contest = tg_contest_new(&(tg_contest_settings){trial->tasks, self.count, 0.95, &rules, false});
    for (size_t i = 0; i < self.count; i++) tg_contest_join(contest, true);
    for (size_t task = 0; task < trial->tasks; task++) {
        score_task(&self, contest, task);
        if ((task + 1) % (trial->tasks / trial->shards) == 0) look(&self, contest);
    }
    tg_contest_free(contest);
    return self;
}

contest_rates contest_simulate(const contest_case *trial, uint64_t seed, int runs) {
    contest_rates sums = {0};
    for (int number = 0; number < runs; number++) {
        run done = play(trial, tg_random_for(seed, (uint64_t)number));
        size_t best = done.rule.is_paired; /* Candidates fall in quality, and a baseline cannot lose to itself. */
        double base = done.rule.is_paired ? trial->qualities[0] : 0;
        bool any_is_acceptable = tg_rule_holds(&done.rule, trial->qualities[best] - base), wrongly_passed = false;
        for (size_t i = 0; i < done.count; i++)
            wrongly_passed |= done.verdicts[i] == TG_PASS && !tg_rule_holds(&done.rule, trial->qualities[i] - base);
        sums.all_covered += !done.missed;
        sums.best_stopped += any_is_acceptable ? (double)(done.verdicts[best] == TG_FAIL) : NAN;
        sums.best_accepted += any_is_acceptable ? (double)(done.verdicts[best] == TG_PASS) : NAN;
        sums.unacceptable_passed += wrongly_passed;
        sums.calls += (double)done.calls / (double)(done.count * trial->tasks);
    }
    return (contest_rates){sums.all_covered / runs, sums.best_stopped / runs, sums.unacceptable_passed / runs,
                           sums.best_accepted / runs, sums.calls / runs};
}
