#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "sample_records.h"
#include "support.h"

TEST(a_rule_gives_its_metric_statistic_and_bound) {
    static const struct {
        const char *text;
        tg_metric_id metric;
        tg_stat stat;
        int64_t rank;
        double bound;
    } cases[] = {
        {"e2e.p99<=300ms", TG_E2E, TG_STAT_PERCENTILE, 990000000, 300},
        {" ttft.p95 < 1.2s\r\n", TG_TTFT, TG_STAT_PERCENTILE, 950000000, 1200},
        {"TTFA.P99.9 ≤ 1m30s", TG_TTFA, TG_STAT_PERCENTILE, 999000000, 90000},
        {"e2e_ms.p999<=2s", TG_E2E, TG_STAT_PERCENTILE, 999000000, 2000},
        {"itl.p9999<=500us", TG_ITL, TG_STAT_PERCENTILE, 999900000, 0.5},
        {"tps.p50>=20", TG_TPS, TG_STAT_PERCENTILE, 500000000, 20},
        {"cps.p0.1>7.5", TG_CPS, TG_STAT_PERCENTILE, 1000000, 7.5},
        {"tpot.mean<=25ms", TG_TPOT, TG_STAT_MEAN, 0, 25},
        {"lag.max<=0", TG_LAG, TG_STAT_MAX, 0, 0},
        {"e2e.p100<=1s", TG_E2E, TG_STAT_MAX, TG_WHOLE, 1000},
        {"tps.p0≥1", TG_TPS, TG_STAT_MIN, 0, 1},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        tg_rule rule = sample_rule(cases[i].text);
        assert_ptr_equal(rule.metric, &tg_metrics[cases[i].metric]);
        assert_int_equal(rule.stat, cases[i].stat);
        assert_int_equal(rule.rank, cases[i].rank);
        assert_near(rule.bound, cases[i].bound, 0);
    }
}

TEST(a_milestone_keeps_the_case_of_its_name) {
    tg_rule rule = sample_rule("Milestone.Sources.p99.9<=300ms");
    assert_string_equal(rule.milestone, "Sources");
    assert_int_equal(rule.rank, 999000000);
}

TEST(each_operator_holds_on_its_side_of_the_bound) {
    static const struct {
        const char *text;
        bool holds[3]; /* below, at and above */
    } cases[] = {{"tps.min<=2", {1, 1, 0}}, {"tps.min≤2", {1, 1, 0}}, {"tps.min<2", {1, 0, 0}},
                 {"tps.min>=2", {0, 1, 1}}, {"tps.min≥2", {0, 1, 1}}, {"tps.min>2", {0, 0, 1}}};
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        tg_rule rule = sample_rule(cases[i].text);
        for (int side = 0; side < 3; side++) assert_int_equal(tg_rule_holds(&rule, 1 + side), cases[i].holds[side]);
    }
}

TEST(a_share_of_misses_and_a_budget_follow_from_the_rule) {
    static const struct {
        const char *text;
        int64_t allowed, budget;
    } cases[] = {
        {"e2e.p99<=1s", 10000000, 3000},         {"e2e.p99.9<=1s", 1000000, 30000},    {"tps.p5>=20", 50000000, 600},
        {"tps.p50>=20", 500000000, 60},          {"error_rate<=0.1%", 1000000, 30000}, {"error_rate<=0", 0, 600},
        {"cache_hit_rate>=75%", 250000000, 120},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        tg_rule rule = sample_rule(cases[i].text);
        assert_int_equal(tg_rule_allowed_misses(&rule), cases[i].allowed);
        assert_int_equal(tg_rule_request_budget(&rule), cases[i].budget);
    }
}

TEST(a_wrong_rule_is_refused_with_its_cause_and_a_remedy) {
    static const char *const cases[][3] = {
        {"", "needs one of", "in quotes"},
        {"e2e.p99", "needs one of", "in quotes"},
        {"e2e.p99=300ms", "needs one of", "e2e.p99<=300ms"},
        {"e2e.p99=<300ms", "needs one of", "e2e.p99<=300ms"},
        {"e2e.p99<=", "bound is missing", "e2e.p99<=300ms"},
        {"e2e.p99<=300", "300", "ms"},
        {"e2e.p99<=-1ms", "-1ms", "ms"},
        {"e2e.p99<=1%", "1%", "ms"},
        {"e2e.p99<=1s,ttft.p50<=1s", "several rules", "its own flag"},
        {"tfft.p99<=1s", "unknown metric \"tfft\"", "did you mean ttft"},
        {"p99<=1s", "unknown metric", "e2e"},
        {"e2e<=1s", "needs a statistic", "e2e.p99"},
        {"e2e.avg<=1s", "unknown statistic \"avg\"", "mean"},
        {"e2e.p101<=1s", "unknown statistic", "p100"},
        {"e2e.p-1<=1s", "unknown statistic", "p100"},
        {"e2e.p<=1s", "unknown statistic", "p100"},
        {"tps.p50>=-1", "negative", "0 or more"},
        {"tps.p50>=nan", "nan", ""},
        {"tps.p50>=20ms", "20ms", ""},
        {"error_rate<=1", "no % sign", "1%"},
        {"error_rate<=0.01", "no % sign", "1%"},
        {"error_rate<=101%", "101%", "%"},
        {"error_rate.p99<=1%", "no statistic", "error_rate<=1%"},
        {"milestone.p95<=1s", "needs its name", "milestone.sources.p95"},
        {"milestone..p95<=1s", "needs its name", "milestone.sources.p95"},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        tg_rules rules = {0};
        tg_error err;
        assert_false(tg_rules_add(&rules, tg_slice_of(cases[i][0]), &err));
        assert_int_equal(rules.count, 0);
        assert_int_equal(err.kind, TG_ERR_USAGE);
        assert_contains(err.message, cases[i][0]);
        assert_contains(err.message, cases[i][1]);
        assert_contains(err.remedy, cases[i][2]);
        assert_true(err.remedy[0]);
        free(rules.items);
    }
}

TEST(a_rule_is_refused_rather_than_cut_to_fit) {
    char text[200];
    snprintf(text, sizeof text, "e2e.p99<=%0150ds", 1);
    tg_rule rule;
    tg_error err;
    assert_false(tg_rule_parse(tg_slice_of(text), &rule, &err));
    assert_contains(err.message, "too long");
}

/* A run folder keeps only the text, so `report` must find the same rule in it. */
TEST(a_damaged_rule_is_refused_or_means_what_its_kept_text_means) {
    static const char *const texts[] = {"e2e.p99.9<=300ms", "tps.p5 ≥ 20", "error_rate<0.5%",
                                        "milestone.a.mean<=1m30s"};
    static const char bytes[] = "<>=.%-+e019 pms\xe2\x89";
    tg_random random = {1};
    int accepted = 0;
    for (size_t round = 0; round < 5000; round++) {
        const char *original = texts[round % TG_COUNT(texts)];
        size_t length = strlen(original) - tg_random_below(&random, 2);
        char *text = tg_alloc(length, 1); /* No terminator, so that a read beyond it shows. */
        for (size_t i = 0; i < length; i++) text[i] = original[i];
        text[tg_random_below(&random, length)] = bytes[tg_random_below(&random, sizeof bytes - 1)];
        tg_rule rule;
        tg_error err;
        if (tg_rule_parse((tg_slice){text, length}, &rule, &err)) {
            tg_rule again = sample_rule(rule.text);
            assert_true(isfinite(rule.bound) && rule.bound >= 0 && again.bound == rule.bound);
            assert_in_range(rule.rank, 0, TG_WHOLE);
            assert_int_equal(again.rank, rule.rank);
            accepted++;
        }
        free(text);
    }
    assert_in_range(accepted, 100, 2500);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rule_gives_its_metric_statistic_and_bound),
        cmocka_unit_test(a_milestone_keeps_the_case_of_its_name),
        cmocka_unit_test(each_operator_holds_on_its_side_of_the_bound),
        cmocka_unit_test(a_share_of_misses_and_a_budget_follow_from_the_rule),
        cmocka_unit_test(a_wrong_rule_is_refused_with_its_cause_and_a_remedy),
        cmocka_unit_test(a_rule_is_refused_rather_than_cut_to_fit),
        cmocka_unit_test(a_damaged_rule_is_refused_or_means_what_its_kept_text_means),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
