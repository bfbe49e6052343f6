/* The policy, one request at a time. */
#include <pthread.h>

#include "gateway/budget.h"
#include "gateway/policy_state.h"
#include "run/record_json.h"
#include "support.h"
#include "traffic.h"

static tg_gateway_config *config;
static tg_policy *policy;
static int64_t now_ns;

static void drop_policy(void) {
    tg_policy_free(policy);
    tg_gateway_config_release(config);
    policy = NULL;
    config = NULL;
}

static void reload(tg_gateway_config *next_config) {
    tg_policy *next = tg_policy_new(next_config, policy);
    drop_policy();
    policy = next;
    config = next_config;
}

static void use_route(const char *route) {
    drop_policy();
    reload(config_of_route(route));
}

static tg_plan begin(tg_demand demand) {
    tg_plan plan;
    if (!demand.route) demand.route = config->routes;
    demand.start_at_ns = now_ns;
    tg_plan_begin(&plan, policy, &demand);
    return plan;
}

static char start(tg_plan *plan) {
    tg_next next = tg_plan_next(plan, now_ns);
    assert_int_equal(next.kind, TG_NEXT_START);
    return next.target->upstream->name[0];
}

/* Moves the clock on until the plan wants something else than to wait, and gives the request's age then. */
static double wait_ms(tg_plan *plan, tg_next_kind expected) {
    tg_next next;
    while ((next = tg_plan_next(plan, now_ns)).kind == TG_NEXT_WAIT) now_ns = next.wake_at_ns;
    assert_int_equal(next.kind, expected);
    return tg_ns_to_ms(now_ns - plan->start_at_ns);
}

static void end_last(tg_plan *plan, tg_attempt_end end) {
    tg_plan_end_attempt(plan, plan->attempt_count - 1, &end, now_ns);
}

static void answer_after(tg_plan *plan, int64_t ms) {
    now_ns += ms * TG_MS;
    tg_plan_commit(plan, plan->attempt_count - 1, now_ns);
    for (size_t i = 0; i + 1 < plan->attempt_count; i++)
        if (plan->attempts[i].state == TG_ATTEMPT_RUNNING)
            tg_plan_end_attempt(plan, i, &(tg_attempt_end){.state = TG_ATTEMPT_CANCELLED}, now_ns);
    end_last(plan, (tg_attempt_end){.state = TG_ATTEMPT_OK, .status = 200});
}

static char serve(tg_demand demand, int64_t ms) {
    tg_plan plan = begin(demand);
    char name = start(&plan);
    answer_after(&plan, ms);
    return name;
}

static tg_attempt_end failure(int status) {
    return (tg_attempt_end){TG_ATTEMPT_FAILED, TG_FAULT_HTTP, .status = status};
}

/* The upstreams that a request tries when each attempt ends so. */
static const char *tries(tg_demand demand, tg_attempt_end end) {
    static char names[TG_MAX_ATTEMPTS + 1];
    tg_plan plan = begin(demand);
    tg_next next;
    for (; (next = tg_plan_next(&plan, now_ns)).kind == TG_NEXT_START; end_last(&plan, end))
        names[next.attempt] = next.target->upstream->name[0];
    assert_int_equal(next.kind, TG_NEXT_EXHAUSTED);
    names[plan.attempt_count] = '\0';
    return names;
}

static const tg_demand plain = {0};
static const char *order_of(tg_demand demand) { return tries(demand, (tg_attempt_end){.state = TG_ATTEMPT_UNFIT}); }
static bool is_healthy(size_t target) { return tg_policy_status(policy, config->routes, target).healthy; }

static tg_demand routed(const char *header) {
    tg_demand demand = {0};
    tg_error err;
    assert_true(tg_routing_parse(config->routes, tg_slice_of(header), &demand.routing, &err));
    return demand;
}

static void fail_first_target(int times, int status) {
    for (int i = 0; i < times; i++) {
        tg_plan plan = begin(plain);
        assert_int_equal(start(&plan), 'a');
        end_last(&plan, failure(status));
    }
}

TEST(a_caller_orders_the_targets_by_name) {
    use_route("targets: [a, b, c]");
    const char *const cases[][2] = {{"", "abc"},
                                    {"prefer=c", "cab"},
                                    {"prefer=b,fallback=c", "bca"},
                                    {" Fallback = a , prefer=c,", "cab"},
                                    {"prefer=c,b", "cba"},
                                    {"fallback=c", "acb"},
                                    {"fallback=a", "bac"},
                                    {"fallback=c,b,a", "cba"},
                                    {"prefer=b,fallback=b", "bac"}};
    for (size_t i = 0; i < TG_COUNT(cases); i++) assert_string_equal(order_of(routed(cases[i][0])), cases[i][1]);
    assert_string_equal(order_of((tg_demand){.unfit = 1}), "bc");
    assert_string_equal(order_of((tg_demand){.unfit = 7}), "");
}

TEST(a_name_from_outside_the_route_is_refused) {
    use_route("targets: [a, b]");
    const char *const headers[] = {"prefer=c", "prefer=", "a", "first=a", "prefer=a,fallback=http://localhost:3"};
    for (size_t i = 0; i < TG_COUNT(headers); i++) {
        tg_error err;
        assert_false(tg_routing_parse(config->routes, tg_slice_of(headers[i]), &(tg_routing){0}, &err));
        assert_contains(err.message, "x-routing");
    }
}

TEST(a_caller_overrides_weights) {
    use_route("targets: [{upstream: a, weight: 1}, {upstream: b, weight: 1}, c]");
    for (int i = 0; i < 4; i++) assert_string_equal(order_of(routed("prefer=b")), "bac");
    assert_string_equal(order_of(routed("fallback=c")), "acb");
    assert_string_equal(order_of(routed("fallback=c")), "bca");
}

TEST(each_target_gets_exactly_one_try_however_long_all_fail) {
    use_route("targets: [a, b, c], hedge: 1%");
    for (int i = 0; i < 1000; i++, now_ns += 100 * TG_MS) assert_int_equal(strlen(tries(plain, failure(503))), 3);
}

TEST(only_an_unusual_passing_failure_is_repeated) {
    use_route("targets: [a]");
    serve(plain, 10);
    assert_string_equal(tries(plain, failure(503)), "aa");
    assert_string_equal(tries(plain, failure(503)), "a");
    serve(plain, 10);
    assert_string_equal(tries(plain, failure(429)), "a");
}

TEST(repeats_draw_on_the_budget) {
    use_route("targets: [a], hedge: 1%");
    int repeats = 0;
    for (int i = 0; i < 100; i++) {
        for (int good = 0; good < 29; good++) serve(plain, 1);
        for (int turned_away = 0; turned_away < 100; turned_away++) begin(plain);
        repeats += strlen(tries(plain, failure(503))) == 2;
    }
    assert_in_range(repeats, 30, 30 + TG_BURST);
}

TEST(retry_after_rests_an_upstream_on_every_route_for_a_bounded_time) {
    drop_policy();
    reload(config_from(
        "upstreams: {a: 'localhost:1', b: 'localhost:2'}\nroutes: {x: {targets: [a, b]}, y: {targets: [a, b]}}"));
    const int64_t rests_s[][2] = {{3, 3}, {86400, 60}};
    for (size_t i = 0; i < TG_COUNT(rests_s); i++) {
        tg_plan plan = begin(plain);
        start(&plan);
        end_last(&plan, (tg_attempt_end){TG_ATTEMPT_FAILED, TG_FAULT_RATE_LIMITED, 429,
                                         .retry_after_ns = rests_s[i][0] * TG_SECOND});
        now_ns += rests_s[i][1] * TG_SECOND - 1;
        assert_string_equal(order_of((tg_demand){.route = &config->routes[1]}), "ba");
        now_ns++;
        assert_string_equal(order_of((tg_demand){.route = &config->routes[1]}), "ab");
    }
}

TEST(the_next_target_starts_at_half_the_deadline_and_then_by_its_latency) {
    use_route("targets: [a, b], deadline: 1s");
    tg_plan plan = begin(plain);
    start(&plan);
    assert_near(wait_ms(&plan, TG_NEXT_START), 500, 0);
    assert_int_equal(plan.running, 2);
    answer_after(&plan, 100);

    plan = begin(plain);
    start(&plan);
    assert_near(wait_ms(&plan, TG_NEXT_START), 1000 - 100 - 1.25 * 100, 12);
    assert_near(wait_ms(&plan, TG_NEXT_DEADLINE), 1000, 0);
}

TEST(a_fallback_that_stalls_gets_a_second_attempt_and_no_third) {
    use_route("targets: [a, b], deadline: 1s");
    serve(routed("prefer=b"), 100);
    tg_plan plan = begin(plain);
    start(&plan);
    end_last(&plan, failure(500));
    start(&plan);
    assert_near(wait_ms(&plan, TG_NEXT_START), 775, 12);
    assert_int_equal(plan.attempts[2].target, 1);
    wait_ms(&plan, TG_NEXT_DEADLINE);
}

TEST(a_target_that_failed_once_rescues_a_fallback_that_hangs) {
    use_route("targets: [a, b], deadline: 1s");
    serve(plain, 100);
    tg_plan plan = begin(plain);
    start(&plan);
    end_last(&plan, failure(500));
    assert_int_equal(start(&plan), 'b');
    assert_near(wait_ms(&plan, TG_NEXT_START), 775, 12);
    assert_int_equal(plan.attempts[2].target, 0);
}

TEST(a_target_that_is_too_slow_for_the_time_left_is_passed_over) {
    use_route("targets: [a, b, c], deadline: 10s");
    for (int i = 0; i < 10; i++) serve(routed("prefer=b"), 500);
    tg_plan plan = begin((tg_demand){.deadline_ns = 200 * TG_MS});
    start(&plan);
    assert_near(wait_ms(&plan, TG_NEXT_START), 100, 0);
    assert_int_equal(plan.attempts[1].target, 2);
}

TEST(a_caller_can_only_shorten_the_deadline) {
    use_route("targets: [a], deadline: {whole: 30s, streamed: 1s}");
    assert_int_equal(begin((tg_demand){.deadline_ns = 5 * TG_SECOND}).deadline_at_ns - now_ns, 5 * TG_SECOND);
    assert_int_equal(begin((tg_demand){.deadline_ns = 5 * TG_SECOND, .streamed = true}).deadline_at_ns - now_ns,
                     TG_SECOND);
    tg_plan plan = begin(plain);
    start(&plan);
    assert_near(wait_ms(&plan, TG_NEXT_DEADLINE), 30000, 0);
}

TEST(the_callers_own_mistakes_blame_nobody) {
    use_route("targets: [a, b], healthy: error_rate<=1%");
    fail_first_target(50, 404);
    for (int i = 0; i < 50; i++) {
        tries(plain, (tg_attempt_end){.state = TG_ATTEMPT_UNFIT, .status = 400});
        tries(plain, (tg_attempt_end){.state = TG_ATTEMPT_REFUSED, .status = 400});
        tries(plain, (tg_attempt_end){.state = TG_ATTEMPT_CANCELLED});
    }
    assert_true(is_healthy(0));
    use_route("targets: [{upstream: a, model: m}, b], healthy: error_rate<=1%");
    fail_first_target(5, 404);
    assert_contains(tg_policy_status(policy, config->routes, 0).reason, "its last 5 attempts break error_rate<=1%");
}

TEST(rules_on_speed_are_judged_from_the_calls_record) {
    use_route("targets: [a, b], healthy: tps.p50>=20");
    tg_record *record = tg_record_new();
    record->tpot_ns = 100 * TG_MS;
    int served = 0;
    for (; is_healthy(0) && served < 100; served++) {
        tg_plan plan = begin((tg_demand){.streamed = true});
        start(&plan);
        tg_plan_commit(&plan, 0, now_ns);
        end_last(&plan, (tg_attempt_end){.state = TG_ATTEMPT_OK, .record = record});
    }
    assert_in_range(served, 5, 24);
    tg_record_free(record);
}

TEST(a_slow_reader_is_not_held_against_the_target) {
    for (int held_back = 0; held_back <= 1; held_back++) {
        use_route("targets: [a, b], healthy: e2e.p50<=100ms");
        for (int i = 0; is_healthy(0) && i < 100; i++) {
            tg_plan plan = begin((tg_demand){.streamed = true});
            start(&plan);
            tg_plan_commit(&plan, 0, now_ns);
            now_ns += 200 * TG_MS;
            end_last(&plan, (tg_attempt_end){.state = TG_ATTEMPT_OK, .held_back = held_back});
        }
        assert_int_equal(is_healthy(0), held_back);
    }
}

TEST(a_reload_keeps_what_is_known_of_targets_that_stay) {
    use_route("targets: [a, b]");
    serve(plain, 40);
    while (is_healthy(0)) fail_first_target(1, 500);
    tg_plan open = begin(plain);
    assert_int_equal(start(&open), 'b');

    tg_policy *old = policy;
    tg_gateway_config *next = config_of_route("targets: [a, c, b], healthy: e2e.p95<=1s");
    policy = tg_policy_new(next, old);
    tg_gateway_config_release(config);
    config = next;
    assert_string_equal(order_of(plain), "cba");
    assert_near(tg_ns_to_ms(policy->routes[0].targets[0]->pace[false].median_ns), 40, 2);
    assert_int_equal(tg_policy_status(policy, config->routes, 2).in_flight, 1);
    answer_after(&open, 10);
    tg_policy_free(old);
    assert_int_equal(tg_policy_status(policy, config->routes, 2).in_flight, 0);

    reload(config_of_route("targets: [{upstream: a, model: other}, b]"));
    assert_string_equal(order_of(plain), "ab");
}

static tg_demand prompted(int document, int turns) {
    static char text[8192];
    static tg_prompt_parts prompt;
    memset(text, 'x', sizeof text);
    memcpy(text, &document, sizeof document);
    prompt = (tg_prompt_parts){0};
    tg_prompt_parts_offer(&prompt, TG_LIT("messages"), (tg_slice){text, (size_t)turns * 700});
    return (tg_demand){.prompt = &prompt};
}

TEST(equal_prefixes_stay_on_one_target_while_load_allows) {
    use_route("targets: [{upstream: a, weight: 1}, {upstream: b, weight: 1}]");
    char homes[41];
    int on_first = 0;
    for (int document = 0; document < 41; document++)
        on_first += (homes[document] = serve(prompted(document, 1), 10)) == 'a';
    assert_in_range(on_first, 20, 21);
    for (int turn = 2; turn < 10; turn++)
        for (int document = 0; document < 41; document++)
            assert_int_equal(serve(prompted(document, turn), 10), homes[document]);

    for (int i = 0; i < 100; i++) {
        tg_plan plan = begin(prompted(0, 1));
        char name = start(&plan);
        if (i < 6) assert_int_equal(name, homes[0]);
    }
    assert_in_range(tg_policy_status(policy, config->routes, 0).in_flight, 34, 66);
}

TEST(a_record_tells_of_each_attempt_that_was_sent) {
    use_route("targets: [a, {upstream: b, model: m}, c], deadline: 1s");
    tg_plan plan = begin((tg_demand){.streamed = true});
    start(&plan);
    end_last(&plan, (tg_attempt_end){.state = TG_ATTEMPT_SKIPPED});
    start(&plan);
    now_ns += 5 * TG_MS;
    end_last(&plan, failure(503));
    start(&plan);
    answer_after(&plan, 20);
    tg_record *record = tg_record_new();
    tg_plan_describe(&plan, plan.committed, record);
    assert_true(!record->tries[0].answered && record->tries[1].answered);
    record->e2e_ns = 0;
    tg_buf line = {0};
    tg_record_write(record, &line);
    assert_true(tg_record_read(tg_buf_slice(&line), record, &(tg_error){0}));
    tg_buf_deinit(&line);
    assert_slice(tg_buf_slice(&record->route), "*");
    assert_slice(tg_buf_slice(&record->upstream), "c");
    assert_slice(tg_buf_slice(&record->attempts),
                 "[{\"upstream\":\"b\",\"model\":\"m\",\"reason\":\"first\",\"outcome\":\"error\",\"error\":\"http\","
                 "\"status\":503,\"start_ms\":0,\"e2e_ms\":5},{\"upstream\":\"c\",\"reason\":\"fallback\","
                 "\"outcome\":\"ok\",\"status\":200,\"start_ms\":5,\"ttft_ms\":20,\"e2e_ms\":20}]");
    tg_record_free(record);
}

enum { THREADS = 4, REQUESTS_EACH = 3000 };

static void *send_requests(void *unused) {
    for (int64_t at_ns = 0; at_ns < REQUESTS_EACH * TG_MS; at_ns += TG_MS) {
        tg_plan plan;
        tg_plan_begin(&plan, policy, &(tg_demand){.route = config->routes, .start_at_ns = at_ns});
        tg_plan_next(&plan, at_ns);
        tg_plan_commit(&plan, 0, at_ns + TG_MS);
        tg_plan_end_attempt(&plan, 0, &(tg_attempt_end){.state = TG_ATTEMPT_OK}, at_ns + TG_MS);
    }
    return unused;
}

TEST(threads_share_a_policy_through_reloads) {
    use_route("targets: [a, b], healthy: e2e.p95<=1s");
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) assert_int_equal(pthread_create(&threads[i], NULL, send_requests, NULL), 0);
    for (int i = 0; i < 20; i++) {
        tg_gateway_config *next = config_of_route(i % 2 ? "targets: [b, a]" : "targets: [a], healthy: e2e.p50<=1s");
        tg_policy_free(tg_policy_new(next, policy));
        tg_gateway_config_release(next);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    const tg_health *health = &policy->routes[0].targets[0]->health;
    assert_int_equal(health->noted, THREADS * REQUESTS_EACH);
    assert_int_equal(health->in_flight, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_caller_orders_the_targets_by_name),
        cmocka_unit_test(a_name_from_outside_the_route_is_refused),
        cmocka_unit_test(a_caller_overrides_weights),
        cmocka_unit_test(each_target_gets_exactly_one_try_however_long_all_fail),
        cmocka_unit_test(only_an_unusual_passing_failure_is_repeated),
        cmocka_unit_test(repeats_draw_on_the_budget),
        cmocka_unit_test(retry_after_rests_an_upstream_on_every_route_for_a_bounded_time),
        cmocka_unit_test(the_next_target_starts_at_half_the_deadline_and_then_by_its_latency),
        cmocka_unit_test(a_fallback_that_stalls_gets_a_second_attempt_and_no_third),
        cmocka_unit_test(a_target_that_failed_once_rescues_a_fallback_that_hangs),
        cmocka_unit_test(a_target_that_is_too_slow_for_the_time_left_is_passed_over),
        cmocka_unit_test(a_caller_can_only_shorten_the_deadline),
        cmocka_unit_test(the_callers_own_mistakes_blame_nobody),
        cmocka_unit_test(rules_on_speed_are_judged_from_the_calls_record),
        cmocka_unit_test(a_slow_reader_is_not_held_against_the_target),
        cmocka_unit_test(a_reload_keeps_what_is_known_of_targets_that_stay),
        cmocka_unit_test(equal_prefixes_stay_on_one_target_while_load_allows),
        cmocka_unit_test(a_record_tells_of_each_attempt_that_was_sent),
        cmocka_unit_test(threads_share_a_policy_through_reloads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
