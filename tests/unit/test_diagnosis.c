#include "support.h"

#include "../../benchmarks/diagnosis_cases.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "report/analysis.h"
#include "sample_records.h"

TEST(each_planted_cause_comes_first) {
    scored_case result;
    for (uint64_t seed = 0; seed < 2; seed++) {
        for (unsigned cause = 0; cause < TG_CAUSE_UNKNOWN; cause++) {
            score_single(seed, LEAD_IN_PROBES, cause, &result);
            assert_string_equal(cause_name(result.found), cause_name(cause));
        }
    }
}

TEST(a_healthy_endpoint_has_no_findings) {
    scored_case result;
    for (uint64_t seed = 0; seed < 18; seed++) {
        score_single(seed, (lead_in)(seed % LEAD_IN_COUNT), NO_CAUSE, &result);
        assert_int_equal(result.findings.count, 0);
    }
}

static void add_to_sample(void *sample, const tg_record *record) { tg_call_sample_add(sample, record, &(tg_rules){0}); }

TEST(the_parts_of_a_call_add_up_to_its_time) {
    for (uint64_t seed = 0; seed < 6; seed++) {
        scored_case result;
        score_pair(seed, (lead_in)(seed % LEAD_IN_COUNT), &result);
        tg_call_sample sample = {0};
        run_scenario(&result.run, add_to_sample, &sample);
        tg_call_sample_finish(&sample);
        tg_split split;
        tg_split_init(&split, &sample, tg_server_view_facts(&(tg_server_view){0}));
        TG_EACH_CALL (each, &split) {
            for (tg_cause_id cause = 0; cause < TG_CAUSE_COUNT; cause++)
                assert_true(each->before.of[cause] >= 0 && each->after.of[cause] >= 0);
            assert_near(tg_parts_sum(&each->before, 0, TG_CAUSE_COUNT) + tg_parts_sum(&each->after, 0, TG_CAUSE_COUNT),
                        tg_sketch_e2e_ms(each->call), 1e-3);
        }
        tg_split_deinit(&split);
        tg_call_sample_deinit(&sample);
    }
}

/* Hand-made runs, for what the simulator does not do. */

static tg_manifest manifest;
static tg_analysis analysis;

static int forget(void **state __attribute__((unused))) {
    tg_analysis_deinit(&analysis);
    tg_manifest_deinit(&manifest);
    return 0;
}

static void begin(const char *rule) {
    tg_manifest_init(&manifest);
    tg_error err;
    assert_true(!rule || tg_rules_add(&manifest.rules, tg_slice_of(rule), &err));
    tg_analysis_init(&analysis, &manifest);
}

/* 21 tokens, 10 ms apart. */
static tg_record *reply(double start_ms, double ttft_ms) {
    tg_record *record = sample_ok(ttft_ms + 200);
    record->start_us = llround(1e15 + start_ms * 1e3);
    record->ttft_ns = record->ttfa_ns = llround(ttft_ms * 1e6);
    record->tokens = TG_USAGE_UNKNOWN;
    record->tokens.input = 100;
    record->tokens.output = 21;
    record->gap_count = 0;
    return record;
}

static const tg_finding *top(const char *cause) {
    tg_analysis_conclude(&analysis);
    assert_string_equal(analysis.findings.count ? analysis.findings.items[0].cause : "none", cause);
    return analysis.findings.items;
}

static double figure(const tg_finding *finding, const char *key) {
    for (size_t i = 0; i < finding->evidence_count; i++)
        if (strcmp(finding->evidence[i].key, key) == 0) return finding->evidence[i].value;
    return NAN;
}

TEST(a_queue_that_serves_in_any_order_is_still_a_queue) {
    begin(NULL);
    tg_random random = {1};
    double waiting_since_ms[] = {0, 1, 2, 3, 4};
    for (int turn = 0; turn < 200; turn++) {
        /* The user who has just been served gets in again more often than not. */
        size_t user = tg_random_below(&random, 5) < 3 ? 0 : tg_random_below(&random, 5);
        double start_ms = waiting_since_ms[user], first_ms = 10 + turn * 251 + 50;
        tg_analysis_add(&analysis, reply(start_ms, first_ms - start_ms));
        waiting_since_ms[user] = waiting_since_ms[0];
        waiting_since_ms[0] = first_ms + 200.5;
    }
    assert_near(figure(top("queueing"), "slots"), 1, 0);
}

TEST(calls_that_never_get_a_slot_count_as_load) {
    begin(NULL);
    for (int i = 0; i < 50; i++) {
        tg_record *record = reply(i * 0.1, i * 250 + 50);
        if (i >= 8) {
            record->outcome = TG_CANCELLED;
            record->ttft_ns = record->ttfa_ns = TG_UNKNOWN;
            record->e2e_ns = 2010 * TG_MS;
        }
        tg_analysis_add(&analysis, record);
    }
    assert_near(figure(top("queueing"), "in_flight_p90"), 45, 0);
}

TEST(users_in_turn_on_a_server_whose_speed_drifts_are_no_queue) {
    begin("e2e.p95<=10s");
    double free_at_ms[8];
    for (int i = 0; i < 400; i++) {
        double start_ms = i < 8 ? i * 125 : free_at_ms[i % 8], e2e_ms = 1000 + 300 * sin(start_ms / 9000);
        tg_record *record = reply(start_ms, e2e_ms - 200);
        record->streamed = false;
        record->ttft_ns = record->ttfa_ns = TG_UNKNOWN;
        tg_analysis_add(&analysis, record);
        free_at_ms[i % 8] = start_ms + e2e_ms + 0.1;
    }
    top("none");
}

TEST(a_long_run_keeps_a_bounded_sample_and_its_rare_misses) {
    begin("ttft.max<=1s");
    enum { COUNT = 60000 };
    for (int i = 0; i < COUNT; i++) tg_analysis_add(&analysis, reply(i * 40, i % 10000 == 7000 ? 3050 : 50 + i % 7));
    const tg_finding *finding = top("stalls");
    assert_near(figure(finding, "affected_share"), 6.0 / COUNT, 0.5 / COUNT);
    assert_near(figure(finding, "added_p50_ms"), 3000, 5);
    assert_in_range(analysis.calls.calls.count, 2000, 4500);
}

TEST(a_slower_model_in_the_same_log_is_no_stall) {
    begin(NULL);
    for (int i = 0; i < 200; i++) {
        tg_record *record = reply(i * 300, i % 10 ? 50 : 1500);
        tg_buf_add_str(&record->model, i % 10 ? "small" : "large");
        tg_analysis_add(&analysis, record);
    }
    top("none");
}

TEST(a_server_that_unloads_when_idle_is_cold_each_time) {
    begin(NULL);
    for (int i = 0; i < 100; i++) {
        int burst = i / 10;
        tg_analysis_add(&analysis, reply(burst * 600000 + i % 10 * 5000, i % 10 ? 50 : 4050));
    }
    assert_near(figure(top("cold_start"), "cold_requests"), 10, 0);
    assert_int_equal(analysis.findings.count, 1);
}

TEST(reasoning_that_is_not_streamed_is_found_by_its_count) {
    begin("ttft.p50<=500ms");
    for (int i = 0; i < 50; i++) {
        tg_record *record = reply(i * 5000, 50 + 300 * 10);
        record->tokens.reasoning = 300;
        record->tokens.output += 300;
        tg_analysis_add(&analysis, record);
    }
    const tg_finding *finding = top("reasoning");
    assert_int_equal(finding->basis, TG_INFERRED);
    assert_near(figure(finding, "added_p50_ms"), 3000, 1);
}

TEST(silence_before_a_late_answer_is_a_stall) {
    begin("ttfa.p50<=100ms");
    for (int i = 0; i < 20; i++) {
        tg_record *record = reply(i * 5000, 50);
        tg_record_add_gap(record, 10000);
        record->ttfa_ns = record->e2e_ns = 2 * TG_SECOND;
        tg_analysis_add(&analysis, record);
    }
    top("stalls");
}

TEST(a_timeout_goes_to_what_used_the_time_up) {
    begin("error_rate<=1%");
    for (int i = 0; i < 100; i++) {
        tg_record *record = reply(i * 300, 50);
        for (int gap = 0; gap < 20; gap++) tg_record_add_gap(record, 10000);
        if (i % 5 == 3) {
            record->outcome = TG_TIMEOUT;
            record->e2e_ns = 5 * TG_SECOND;
        }
        tg_analysis_add(&analysis, record);
    }
    assert_int_equal(top("stalls")->basis, TG_OBSERVED);
    assert_string_equal(analysis.findings.items[1].cause, "errors");
}

TEST(the_servers_own_queue_time_counts_where_no_load_shows) {
    begin("ttft.p50<=100ms");
    for (int i = 0; i < 50; i++) {
        tg_record *record = reply(i * 1000, 450);
        tg_buf_add_str(&record->server, "{\"model\":\"m\",\"timings\":{\"queue_time_ms\":400}}");
        tg_analysis_add(&analysis, record);
    }
    assert_int_equal(top("queueing")->basis, TG_SERVER_REPORTED);
}

TEST(calls_sent_together_may_take_one_slot_in_any_order) {
    begin(NULL);
    static const int turn_of[] = {3, 1, 2, 0};
    for (int burst = 0; burst < 2; burst++) {
        for (int i = 0; i < 12; i++) {
            double start_ms = i < 4 ? i * 0.1 : (i - 3) * 300 + 0.1, first_ms = (i < 4 ? turn_of[i] : i) * 300 + 100;
            tg_analysis_add(&analysis, reply(burst * 3601 + start_ms, first_ms - start_ms));
        }
    }
    const tg_finding *finding = top("queueing");
    assert_near(figure(finding, "slots"), 1, 0);
    assert_near(figure(finding, "wait_without_queue_ms"), 100, 2);
}

TEST(slots_that_no_streams_bear_out_are_not_given) {
    begin(NULL);
    for (int i = 0; i < 60; i++) {
        int round = i / 3;
        double start_ms = i * 50, end_ms = (round + 1) * 400 + i % 3 * 50;
        tg_record *record = reply(start_ms, end_ms - start_ms - 200);
        record->streamed = false;
        record->ttft_ns = record->ttfa_ns = TG_UNKNOWN;
        tg_analysis_add(&analysis, record);
    }
    const tg_finding *finding = top("queueing");
    assert_true(isnan(figure(finding, "slots")));
    assert_non_null(strstr(finding->statement, "do not show how many"));
}

static tg_record *silent_timeout(double start_ms, double timeout_ms) {
    tg_record *record = reply(start_ms, timeout_ms - 200);
    record->outcome = TG_TIMEOUT;
    record->streamed = true;
    record->ttft_ns = record->ttfa_ns = TG_UNKNOWN;
    record->tokens = TG_USAGE_UNKNOWN;
    return record;
}

TEST(timeouts_while_others_are_served_as_late_are_a_queue) {
    begin("e2e.p99<=3s");
    for (int i = 0; i < 500; i++)
        tg_analysis_add(&analysis, i >= 250 && i % 5 == 0 ? reply(i * 60, 2700 + i % 7) : silent_timeout(i * 60, 3000));
    const tg_finding *finding = top("queueing");
    assert_true(finding->share > 0.9);
    assert_near(figure(finding, "served_wait_p50_ms"), 2703, 1);
    assert_true(isnan(figure(finding, "wait_without_queue_ms")));
    assert_non_null(strstr(finding->statement, "before the server's first output"));
}

TEST(timeouts_while_others_are_served_at_once_are_no_queue) {
    begin("e2e.p99<=3s");
    for (int i = 0; i < 300; i++)
        tg_analysis_add(&analysis, i % 3 ? silent_timeout(i * 100, 3000) : reply(i * 100, 50));
    top("stalls");
}

TEST(timeouts_that_nothing_explains_ask_for_more_time) {
    begin("e2e.p99<=3s");
    for (int i = 0; i < 100; i++) tg_analysis_add(&analysis, silent_timeout(i * 60, 3000));
    assert_non_null(strstr(top("errors")->consumer_next, "Raise --timeout"));
}

TEST(timeouts_of_a_server_that_is_as_slow_alone_are_no_queue) {
    begin("e2e.p99<=3s");
    for (int i = 0; i < 5; i++) tg_analysis_add(&analysis, reply(i * 3000, 2700));
    for (int i = 250; i < 500; i++)
        tg_analysis_add(&analysis, i % 5 ? silent_timeout(i * 60, 3000) : reply(i * 60, 2700 + i % 7));
    assert_non_null(strstr(top("errors")->consumer_next, "Raise --timeout"));
}

/* It writes a token each 10 ms until the timeout of 300 ms. */
static tg_record *cut_off_reply(double start_ms, double ttft_ms) {
    tg_record *record = silent_timeout(start_ms, 300);
    record->ttft_ns = record->ttfa_ns = llround(ttft_ms * 1e6);
    for (int gap = 1; ttft_ms + gap * 10 < 300; gap++) tg_record_add_gap(record, 10000);
    return record;
}

static void warm_up_with(tg_record *record) {
    record->warmup = true;
    tg_analysis_add(&analysis, record);
}

/* Rounds of 25 calls at once, of which four in a row get the slots and keep them. */
static void fill_four_slots(int rounds, int first_served) {
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < 25; i++) {
            double start_ms = 1000 + round * 310 + i * 0.03;
            bool is_served = i >= first_served && i < first_served + 4;
            tg_analysis_add(&analysis,
                            is_served ? cut_off_reply(start_ms, 55 + round % 3 * 20) : silent_timeout(start_ms, 300));
        }
    }
}

static void assert_no_finding(const char *cause) {
    for (size_t i = 0; i < analysis.findings.count; i++)
        assert_string_not_equal(analysis.findings.items[i].cause, cause);
}

TEST(timeouts_behind_streams_that_keep_every_slot_are_a_queue) {
    static const int rounds[] = {1, 3, 10, 400};
    for (size_t i = 0; i < 2 * TG_COUNT(rounds); i++) {
        begin("e2e.p99<=300ms");
        fill_four_slots(rounds[i / 2], i % 2 ? 9 : 0);
        assert_near(top("queueing")->share, 21.0 / 25, 0.02);
        assert_no_finding("stalls");
        forget(NULL);
    }
}

TEST(a_queue_in_which_each_gets_its_slot_too_late_is_no_stall) {
    begin("e2e.p99<=300ms");
    for (int i = 0; i < 200; i++)
        tg_analysis_add(&analysis, i < 4 ? cut_off_reply(i * 10, 50) : silent_timeout(i * 10, 300));
    assert_near(figure(top("queueing"), "timed_out_waiting_share"), 196.0 / 200, 1e-6);
    assert_no_finding("stalls");
}

TEST(calls_that_hang_by_chance_beside_long_streams_are_no_queue) {
    begin("e2e.p99<=300ms");
    tg_random random = {1};
    for (int i = 0; i < 250; i++) {
        int round = i / 25;
        double start_ms = round * 310 + i % 25 * 0.03;
        tg_analysis_add(&analysis,
                        tg_random_below(&random, 4) ? silent_timeout(start_ms, 300) : cut_off_reply(start_ms, 50));
    }
    top("stalls");
    assert_no_finding("queueing");
}

TEST(calls_that_hang_on_after_the_streams_have_ended_are_no_queue) {
    begin("e2e.p99<=3s");
    for (int i = 0; i < 25; i++)
        tg_analysis_add(&analysis, i < 4 ? reply(i * 0.03, 50) : silent_timeout(i * 0.03, 3000));
    top("stalls");
}

TEST(less_load_is_not_advised_where_one_reply_outlasts_the_timeout) {
    begin("e2e.p99<=300ms");
    warm_up_with(cut_off_reply(0, 50));
    fill_four_slots(3, 0);
    const tg_finding *finding = top("queueing");
    assert_non_null(strstr(finding->statement, "served at once timed out too, while still writing, so less load alone "
                                               "will not meet the rule."));
    assert_near(figure(finding, "undelayed_missed_share"), 1, 0);
    assert_null(strstr(finding->consumer_next, "Halve"));
}

TEST(without_a_call_alone_less_load_is_only_doubted) {
    begin("e2e.p99<=300ms");
    fill_four_slots(3, 0);
    assert_non_null(strstr(top("queueing")->statement, "less load alone may not"));
}

TEST(less_load_is_advised_where_a_reply_alone_is_in_time) {
    begin("e2e.p99<=300ms");
    warm_up_with(reply(0, 50));
    fill_four_slots(3, 0);
    assert_non_null(strstr(top("queueing")->consumer_next, "Halve"));
}

TEST(less_load_is_advised_only_for_a_bound_that_a_reply_can_meet) {
    for (int is_tight = 0; is_tight < 2; is_tight++) {
        begin(is_tight ? "e2e.p95<=200ms" : "e2e.p95<=300ms");
        for (int i = 0; i < 60; i++) {
            int round = i / 6;
            tg_analysis_add(&analysis, reply(round * 2000 + i % 6 * 0.1, 50 + i % 6 * 250));
        }
        const tg_finding *finding = top("queueing");
        assert_int_equal(strstr(finding->statement, "too slow as well, so less load alone will not") != NULL, is_tight);
        assert_int_equal(strstr(finding->consumer_next, "Halve") == NULL, is_tight);
        forget(NULL);
    }
}

/* Each twelfth call has these attempts, and takes 420 ms longer. */
static void log_gateway_calls(const char *attempts) {
    begin(NULL);
    for (int i = 0; i < 240; i++) {
        bool is_late = i % 12 == 11;
        tg_record *record = reply(i * 1000, is_late ? 440 : 20);
        tg_buf_add_str(&record->model, "r");
        tg_buf_add_str(&record->route, "r");
        tg_buf_add_str(&record->server, "{\"model\":\"m\"}");
        tg_buf_add_str(&record->upstream, is_late ? "b" : "a");
        if (is_late) tg_buf_add_str(&record->attempts, attempts);
        tg_analysis_add(&analysis, record);
    }
}

TEST(time_lost_on_an_earlier_attempt_goes_to_how_that_ended) {
    static const char *const rows[][2] = {{"\"cancelled\"", "stalls"},
                                          {"\"timeout\"", "stalls"},
                                          {"\"error\",\"error\":\"http\",\"status\":503", "errors"},
                                          {"\"error\",\"error\":\"rate_limited\"", "rate_limit"}};
    for (size_t i = 0; i < TG_COUNT(rows); i++) {
        char attempts[200];
        snprintf(attempts, sizeof attempts,
                 "[{\"upstream\":\"a\",\"start_ms\":0,\"outcome\":%s},{\"upstream\":\"b\",\"start_ms\":420,\"outcome\":"
                 "\"ok\"}]",
                 rows[i][0]);
        log_gateway_calls(attempts);
        const tg_finding *finding = top(rows[i][1]);
        assert_int_equal(finding->basis, TG_OBSERVED);
        assert_near(figure(finding, "added_p50_ms"), 420, 0.01);
        assert_near(figure(finding, "affected_share"), 1.0 / 12, 1e-6);
        assert_non_null(strstr(finding->statement, "upstream \"a\""));
        assert_string_equal(analysis.tally.served_model, "");
        forget(NULL);
    }
}

TEST(a_hedge_that_loses_costs_no_time) {
    log_gateway_calls("[{\"upstream\":\"b\",\"start_ms\":0,\"outcome\":\"ok\"},"
                      "{\"upstream\":\"a\",\"start_ms\":420,\"outcome\":\"cancelled\"}]");
    top("none");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_planted_cause_comes_first),
        cmocka_unit_test(a_healthy_endpoint_has_no_findings),
        cmocka_unit_test(the_parts_of_a_call_add_up_to_its_time),
        cmocka_unit_test_teardown(a_queue_that_serves_in_any_order_is_still_a_queue, forget),
        cmocka_unit_test_teardown(calls_that_never_get_a_slot_count_as_load, forget),
        cmocka_unit_test_teardown(users_in_turn_on_a_server_whose_speed_drifts_are_no_queue, forget),
        cmocka_unit_test_teardown(a_long_run_keeps_a_bounded_sample_and_its_rare_misses, forget),
        cmocka_unit_test_teardown(a_slower_model_in_the_same_log_is_no_stall, forget),
        cmocka_unit_test_teardown(a_server_that_unloads_when_idle_is_cold_each_time, forget),
        cmocka_unit_test_teardown(reasoning_that_is_not_streamed_is_found_by_its_count, forget),
        cmocka_unit_test_teardown(silence_before_a_late_answer_is_a_stall, forget),
        cmocka_unit_test_teardown(a_timeout_goes_to_what_used_the_time_up, forget),
        cmocka_unit_test_teardown(the_servers_own_queue_time_counts_where_no_load_shows, forget),
        cmocka_unit_test_teardown(calls_sent_together_may_take_one_slot_in_any_order, forget),
        cmocka_unit_test_teardown(slots_that_no_streams_bear_out_are_not_given, forget),
        cmocka_unit_test_teardown(timeouts_while_others_are_served_as_late_are_a_queue, forget),
        cmocka_unit_test_teardown(timeouts_while_others_are_served_at_once_are_no_queue, forget),
        cmocka_unit_test_teardown(timeouts_that_nothing_explains_ask_for_more_time, forget),
        cmocka_unit_test_teardown(timeouts_of_a_server_that_is_as_slow_alone_are_no_queue, forget),
        cmocka_unit_test(timeouts_behind_streams_that_keep_every_slot_are_a_queue),
        cmocka_unit_test_teardown(a_queue_in_which_each_gets_its_slot_too_late_is_no_stall, forget),
        cmocka_unit_test_teardown(calls_that_hang_by_chance_beside_long_streams_are_no_queue, forget),
        cmocka_unit_test_teardown(calls_that_hang_on_after_the_streams_have_ended_are_no_queue, forget),
        cmocka_unit_test_teardown(less_load_is_not_advised_where_one_reply_outlasts_the_timeout, forget),
        cmocka_unit_test_teardown(without_a_call_alone_less_load_is_only_doubted, forget),
        cmocka_unit_test_teardown(less_load_is_advised_where_a_reply_alone_is_in_time, forget),
        cmocka_unit_test(less_load_is_advised_only_for_a_bound_that_a_reply_can_meet),
        cmocka_unit_test(time_lost_on_an_earlier_attempt_goes_to_how_that_ended),
        cmocka_unit_test_teardown(a_hedge_that_loses_costs_no_time, forget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
