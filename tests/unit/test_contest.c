
#include "../../benchmarks/contest_trials.h"
#include "base/alloc.h"
#include "experiment/contest.h"
#include "stats/sequence.h"
#include "support.h"

static tg_rule rule_of(const char *text) {
    tg_rule rule;
    tg_error err;
    assert_true(tg_rule_parse_acceptance(tg_slice_of(text), &rule, &err));
    return rule;
}

TEST(rules_on_quality_parse_only_for_an_experiment) {
    assert_true(rule_of("quality >= 90%").bound == 0.9 && !rule_of("quality>=0.9").is_paired);
    assert_true(rule_of("quality>=baseline - 0.02").bound == -0.02 && rule_of("quality>baseline").is_paired);
    assert_true(rule_of("quality>=baseline+1%").bound == 0.01);
    static const char *const wrong[] = {"quality<=0.9", "quality>=90", "quality.p50>=0.9", "quality>=baseline*0.9",
                                        "quality>=baseline--0.1"};
    tg_rule rule;
    tg_error err;
    for (size_t i = 0; i < TG_COUNT(wrong); i++)
        assert_false(tg_rule_parse_acceptance(tg_slice_of(wrong[i]), &rule, &err));
    assert_false(tg_rule_parse(TG_LIT("quality>=0.9"), &rule, &err));
    assert_contains(err.message, "only an experiment");
}

/* Sums over every path of coin flips, so this is exact and needs no seed. */
TEST(a_bound_that_is_looked_at_after_every_value_errs_at_most_at_its_rate) {
    enum { FLIPS = 150 };
    const double alpha = 0.05, means[] = {0.1, 0.5, 0.9};
    for (size_t i = 0; i < TG_COUNT(means); i++) {
        double chances[FLIPS + 2] = {1}, wrong = 0, p = means[i];
        for (int n = 1; n <= FLIPS; n++) {
            for (int ones = n; ones >= 0; ones--)
                chances[ones] = chances[ones] * (1 - p) + (ones ? chances[ones - 1] * p : 0);
            for (int ones = n; ones >= 0; ones--) {
                tg_sequence flips = {n, ones, {[0] = n - ones, [TG_SEQUENCE_STEPS] = ones}};
                if (chances[ones] > 0 && tg_sequence_low(&flips, alpha) <= p) break;
                wrong += chances[ones];
                chances[ones] = 0;
            }
        }
        assert_true(wrong <= alpha && wrong > alpha / 5);
    }
}

TEST(simulated_experiments_keep_their_error_rates_and_save_calls) {
    for (size_t i = 0; i < contest_case_count; i++) {
        const contest_case *trial = &contest_cases[i];
        contest_rates rates = contest_simulate(trial, 1, 40);
        assert_true(rates.all_covered >= 0.95 && !(rates.best_stopped > 0.05) && rates.unacceptable_passed <= 0.05);
        if (i < 3) assert_true(rates.calls <= 0.5);
        if (i == 0) assert_true(rates.best_accepted >= 0.95);
    }
}

static tg_contest *contest_of(tg_rules *rules, size_t tasks, double confidence, bool is_untrusted) {
    tg_contest *contest = tg_contest_new(&(tg_contest_settings){tasks, 2, confidence, rules, is_untrusted});
    tg_contest_join(contest, true);
    tg_contest_join(contest, true);
    return contest;
}

TEST(scores_pair_up_in_any_order_and_later_clones_get_wider_intervals) {
    tg_rule rule = rule_of("quality>=baseline-0.1");
    tg_contest *contest = contest_of(&(tg_rules){&rule, 1, 1}, 200, 0.95, false);
    tg_contest_join(contest, false);
    tg_contest_join(contest, false);
    for (size_t turn = 0; turn < 4; turn++)
        for (size_t task = 0, who = (turn + 3) % 4; task < 200; task++)
            tg_contest_add(contest, who, task, task % 2 || (who && task < 20));
    tg_standing grid = tg_contest_standing(contest, 1), first = tg_contest_standing(contest, 2),
                second = tg_contest_standing(contest, 3);
    assert_near(second.difference.mean, 0.05, 1e-12);
    assert_true(grid.difference.n == 200 && second.difference.n == 200 && grid.verdict == TG_PASS);
    assert_true(grid.quality.low > first.quality.low && first.quality.low > second.quality.low);
    assert_int_equal(tg_contest_standing(contest, 0).verdict, TG_PASS);
    tg_contest_free(contest);
}

static tg_standing standing_after(size_t right, size_t wrong, size_t tasks, double confidence, bool is_untrusted) {
    tg_rule rule = rule_of("quality>=0.9");
    tg_rules rules = {&rule, 1, 1};
    tg_contest *contest = contest_of(&rules, tasks, confidence, is_untrusted);
    for (size_t task = 0; task < right + wrong; task++) tg_contest_add(contest, 0, task, task < right);
    tg_standing standing = tg_contest_standing(contest, 0);
    tg_contest_free(contest);
    return standing;
}

TEST(too_few_tasks_decide_nothing_and_say_how_many_would) {
    tg_standing early = standing_after(20, 0, 1000, 0.95, false);
    assert_int_equal(early.verdict, TG_INCONCLUSIVE);
    assert_int_equal(standing_after((size_t)early.tasks_needed, 0, 1000, 0.95, false).verdict, TG_PASS);
    assert_int_equal(standing_after((size_t)early.tasks_needed * 9 / 10, 0, 1000, 0.95, false).verdict,
                     TG_INCONCLUSIVE);
    assert_int_equal(standing_after(0, 0, 10, 0.95, false).verdict, TG_INCONCLUSIVE);
    assert_int_equal(standing_after(1000, 0, 1000, 0.95, true).verdict, TG_INCONCLUSIVE);
    assert_int_equal(standing_after(0, 1000, 1000, 0.95, true).verdict, TG_INCONCLUSIVE);
}

TEST(without_confidence_the_mean_of_all_tasks_decides) {
    assert_int_equal(standing_after(9, 1, 10, 0, false).verdict, TG_PASS);
    assert_int_equal(standing_after(8, 1, 10, 0, false).verdict, TG_INCONCLUSIVE);
    assert_int_equal(standing_after(0, 2, 10, 0, false).verdict, TG_FAIL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rules_on_quality_parse_only_for_an_experiment),
        cmocka_unit_test(a_bound_that_is_looked_at_after_every_value_errs_at_most_at_its_rate),
        cmocka_unit_test(simulated_experiments_keep_their_error_rates_and_save_calls),
        cmocka_unit_test(scores_pair_up_in_any_order_and_later_clones_get_wider_intervals),
        cmocka_unit_test(too_few_tasks_decide_nothing_and_say_how_many_would),
        cmocka_unit_test(without_confidence_the_mean_of_all_tasks_decides),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
