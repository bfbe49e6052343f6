/* The Prometheus page and the status, fed with records on a simulated clock. */
#include <jansson.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/random.h"
#include "sample_records.h"
#include "support.h"
#include "telemetry/metrics.h"
#include "telemetry/status.h"

enum { ROUTE, A, B, SHOP, LANE_COUNT };

static struct {
    tg_lanes lanes;
    tg_alerts *alerts;
    tg_meters *meters;
    tg_status *status;
    int64_t now_ns;
    tg_buf page;
    json_t *json;
} rig;

/* `rules` ends with NULL. */
static void configure(const char *const *rules, size_t lane_count) {
    static const tg_lane_facts facts[LANE_COUNT] = {{.route = "chat"},
                                                    {.route = "chat", .upstream = "a"},
                                                    {.route = "chat", .upstream = "b"},
                                                    {.route = "s\"h\\o\np\xff", .recommends = true}};
    tg_alert_settings settings = tg_alert_defaults();
    for (settings.rule_count = 0; *rules; rules++)
        settings.rules[settings.rule_count++] = (tg_alert_rule){.rule = sample_rule(*rules), .severity = "critical"};
    tg_lanes_configure(&rig.lanes, facts, lane_count);
    tg_alerts_configure(rig.alerts, &settings, rig.now_ns);
    tg_meters_configure(rig.meters, &settings);
    tg_status_configure(rig.status, &settings, rig.now_ns);
}
#define CONFIGURE(...) configure((const char *const[]){__VA_ARGS__, NULL}, LANE_COUNT)

static int set_up(void **state) {
    (void)state;
    rig.now_ns = TG_SECOND;
    rig.alerts = tg_alerts_new(&rig.lanes, NULL, NULL);
    rig.meters = tg_meters_new(&rig.lanes);
    rig.status = tg_status_new(&rig.lanes, "serve");
    CONFIGURE("e2e.p95<=1200ms");
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    tg_alerts_free(rig.alerts);
    tg_meters_free(rig.meters);
    tg_status_free(rig.status);
    tg_lanes_deinit(&rig.lanes);
    tg_buf_deinit(&rig.page);
    json_decref(rig.json);
    memset(&rig, 0, sizeof rig);
    return 0;
}

static void add(size_t lane, const tg_record *record) {
    tg_alerts_add(rig.alerts, rig.lanes.items[lane], record, rig.now_ns);
    tg_meters_add(rig.meters, rig.lanes.items[lane], record);
    tg_status_add(rig.status, rig.lanes.items[lane], record, rig.now_ns);
}

/* The record's times are the first attempt's and the second's together. */
static void add_second_attempt(tg_why why, tg_outcome first) {
    tg_record_attempt tries[] = {
        {"a", NULL, TG_WHY_FIRST, first, TG_FAULT_HTTP, 503, 0, TG_UNKNOWN, 200 * TG_MS, false, false},
        {"b", NULL, why, TG_OK, TG_FAULT_NONE, 200, 200 * TG_MS, 50 * TG_MS, 300 * TG_MS, true, false}};
    tg_record record = *sample_ok(500);
    record.tries = tries;
    record.try_count = 2;
    add(B, &record);
}

/* NaN for a series that is not there. */
static double sample(const char *series) {
    rig.page.len = 0;
    tg_meters_write(rig.meters, rig.alerts, &(tg_telemetry_counts){0}, &rig.page);
    const char *line = strstr(tg_buf_str(&rig.page), series);
    return line ? strtod(line + strlen(series), NULL) : NAN;
}
#define ON_A(name, more) sample("\ntailgate_" name "{route=\"chat\",upstream=\"a\"" more "} ")
#define BUCKET(name, edge) ON_A(name "_seconds_bucket", ",le=\"" edge "\"")

/* The path's parts are keys or indexes, between dots. */
static json_t *status_at(const char *path) {
    rig.page.len = 0;
    tg_status_write(rig.status, rig.alerts, &(tg_telemetry_counts){0}, rig.now_ns, 1, &rig.page);
    json_decref(rig.json);
    json_t *at = rig.json = json_loadb(rig.page.ptr, rig.page.len, JSON_REJECT_DUPLICATES, NULL);
    for (tg_slice rest = tg_slice_of(path), part; rest.len;) {
        tg_slice_cut(&rest, '.', &part);
        at = json_is_array(at) ? json_array_get(at, strtoul(part.ptr, NULL, 10))
                               : json_object_getn(at, part.ptr, part.len);
    }
    assert_non_null(at);
    return at;
}

static double number_at(const char *path) {
    assert_true(json_is_number(status_at(path)));
    return json_number_value(status_at(path));
}

TEST(a_time_on_a_rules_bound_is_inside_its_bucket_and_one_nanosecond_more_is_not) {
    CONFIGURE("e2e.p99<=333ms", "ttft.max<=1.23456s", "tps.p50>=30", "itl.p99<=12.345ms", "tps.p1>=0");
    for (int64_t over = 0; over <= 1; over++) {
        tg_record *record = sample_ok(0);
        record->e2e_ns = 333 * TG_MS + over;
        record->ttft_ns = 1234560 * TG_US + over;
        record->tpot_ns = 33333333 + over;
        tg_record_add_gap(record, 12345 + over);
        add(A, record);
    }
    assert_near(BUCKET("e2e", "0.3"), 0, 0);
    assert_near(BUCKET("e2e", "0.333"), 1, 0);
    assert_near(BUCKET("e2e", "0.5"), 2, 0);
    assert_near(BUCKET("ttft", "1.23456"), 1, 0);
    assert_near(BUCKET("tpot", "0.033333333"), 1, 0);
    assert_near(BUCKET("itl", "0.012345"), 1, 0);
    assert_near(BUCKET("itl", "+Inf"), 2, 0);
    assert_near(ON_A("e2e_seconds_sum", ""), 0.666000001, 0);
    assert_near(sample("tailgate_rule_misses_total{route=\"chat\",rule=\"tps.p50>=30\"}"), 1, 0);
}

TEST(a_reload_lets_no_bucket_fall_and_counts_exactly_at_a_new_edge) {
    add(A, sample_ok(250));
    add(A, sample_ok(310));
    add(A, sample_ok(1100));
    CONFIGURE("e2e.p99<=320ms");
    double before = BUCKET("e2e", "0.32");
    assert_near(before, BUCKET("e2e", "0.3"), 0);
    add(A, sample_ok(320));
    add(A, sample_ok(321));
    assert_near(BUCKET("e2e", "0.32") - before, 1, 0);
    assert_near(BUCKET("e2e", "0.5"), 4, 0);
    assert_near(BUCKET("e2e", "1.2"), 5, 0);

    configure((const char *const[]){NULL}, ROUTE + 1);
    add(A, sample_ok(1)); /* It was in flight. */
    assert_near(ON_A("requests_total", ",outcome=\"ok\""), 6, 0);
    assert_true(isnan(ON_A("upstream_healthy", "")));
    assert_near(number_at("routes.0.requests.ok"), 6, 0);
    assert_int_equal(json_array_size(status_at("routes.0.upstreams")), 0);
}

static int rising(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

TEST(buckets_are_exact_and_percentiles_are_within_their_precision_at_any_scale) {
    enum { COUNT = 400 };
    tg_random random = tg_random_for(6, 0);
    for (int round = 0; round < 12; round++) {
        tear_down(NULL);
        set_up(NULL);
        int64_t us[COUNT];
        for (size_t i = 0; i < COUNT; i++) {
            us[i] = llround(pow(4, round) * exp(6 * tg_random_unit(&random)));
            tg_record *record = sample_ok((double)us[i] / 1e3);
            tg_record_add_gap(record, us[i]);
            add(A, record);
            rig.now_ns += TG_SECOND;
        }
        qsort(us, COUNT, sizeof *us, rising);
        static const struct {
            const char *path;
            size_t rank;
        } checks[] = {{"routes.0.metrics.e2e_ms.p50", 200},
                      {"routes.0.upstreams.0.metrics.e2e_ms.p90", 360},
                      {"routes.0.metrics.itl_ms.p95", 380},
                      {"routes.0.metrics.itl_ms.p99", 396}};
        for (size_t i = 0; i < TG_COUNT(checks); i++) {
            double true_ms = (double)us[checks[i].rank - 1] / 1e3;
            assert_near(number_at(checks[i].path), true_ms, 0.008 * true_ms);
        }
        assert_near(number_at("routes.0.metrics.e2e_ms.max"), (double)us[COUNT - 1] / 1e3, 0);

        assert_near(ON_A("itl_seconds_count", ""), COUNT, 0);
        const char *prefix = "_bucket{route=\"chat\",upstream=\"a\",le=\"";
        for (char *at = strstr(rig.page.ptr, "tailgate_itl_"); (at = strstr(at, prefix));) {
            double edge_s = strtod(at + strlen(prefix), &at);
            size_t inside = 0;
            while (inside < COUNT && (double)us[inside] / 1e6 <= edge_s) inside++;
            assert_int_equal(strtol(at + 2, NULL, 10), inside);
        }
    }
}

TEST(a_failed_request_is_a_miss_and_no_time) {
    add(A, sample_ok(100));
    add(A, sample_ended(TG_ERROR, 1));
    add(ROUTE, sample_ended(TG_TIMEOUT, 2));
    add(A, sample_ended(TG_CANCELLED, 3));
    assert_near(ON_A("e2e_seconds_count", ""), 1, 0);
    assert_near(ON_A("errors_total", ",kind=\"http\""), 1, 0);
    assert_near(ON_A("failed_streams_total", ""), 1, 0);
    assert_near(sample("tailgate_requests_total{route=\"chat\",upstream=\"\",outcome=\"timeout\"}"), 1, 0);
    assert_near(sample("tailgate_rule_samples_total{route=\"chat\",rule=\"e2e.p95<=1200ms\"}"), 3, 0);
    assert_near(sample("tailgate_rule_misses_total{route=\"chat\",rule=\"e2e.p95<=1200ms\"}"), 2, 0);
    assert_near(sample("tailgate_rule_allowed_miss_ratio{route=\"chat\",rule=\"e2e.p95<=1200ms\"}"), 0.05, 0);
    assert_near(number_at("routes.0.metrics.e2e_ms.p50"), 100, 0);
    assert_true(json_is_false(status_at("routes.0.rules.0.holds")));
    assert_near(number_at("routes.0.upstreams.0.share"), 0.75, 0);
}

TEST(estimates_stay_apart_and_absurd_counts_do_not_overflow) {
    tg_record *record = sample_ok(1);
    record->tokens = (tg_usage){INT64_MAX, 7, 0, TG_UNKNOWN, 3};
    add(A, record);
    add(A, record);
    assert_true(json_is_null(status_at("routes.0.cost")));
    record->tokens = (tg_usage){TG_UNKNOWN, 5, TG_UNKNOWN, TG_UNKNOWN, TG_UNKNOWN};
    record->token_source = TG_TOKENS_ESTIMATED;
    record->cost = 0.25;
    record->cost_estimated = true;
    add(A, record);
    assert_near(ON_A("tokens_total", ",source=\"reported\",type=\"input\""), 0x1p64, 1e6);
    assert_near(ON_A("tokens_total", ",source=\"reported\",type=\"output\""), 14, 0);
    assert_near(ON_A("tokens_total", ",source=\"estimated\",type=\"output\""), 5, 0);
    assert_near(ON_A("tokens_total", ",source=\"estimated\",type=\"input\""), 0, 0);
    assert_near(ON_A("cache_reports_total", ""), 2, 0);
    assert_near(ON_A("cache_hits_total", ""), 0, 0);
    assert_near(ON_A("cost_total", ",source=\"estimated\""), 0.25, 0);
    assert_near(ON_A("priced_requests_total", ""), 1, 0);
}

TEST(a_request_leaves_the_status_with_the_window_and_stays_in_the_counters) {
    add(A, sample_ok(900));
    rig.now_ns += 899 * TG_SECOND;
    add(A, sample_ok(100));
    assert_near(number_at("routes.0.metrics.e2e_ms.max"), 900, 0);
    assert_near(number_at("routes.0.requests_per_s"), 2 / 899.0, 1e-9);
    rig.now_ns += TG_SECOND;
    assert_near(number_at("routes.0.metrics.e2e_ms.max"), 100, 0);
    assert_near(number_at("covered_s"), 870, 0);
    assert_near(number_at("routes.0.history.28.e2e_p95_ms"), 100, 0);
    rig.now_ns += 1000000 * TG_SECOND;
    assert_true(json_is_null(status_at("routes.0.metrics.e2e_ms.p50")));
    assert_true(json_is_null(status_at("routes.0.upstreams.0.share")));
    assert_near(ON_A("e2e_seconds_count", ""), 2, 0);
}

TEST(a_fallback_is_not_blamed_for_the_wait_before_it_and_hedges_do_not_hide_it) {
    add_second_attempt(TG_WHY_FALLBACK, TG_ERROR);
    assert_near(number_at("routes.0.metrics.e2e_ms.p50"), 500, 0);
    assert_near(number_at("routes.0.upstreams.1.metrics.e2e_ms.p50"), 300, 0);
    assert_near(number_at("routes.0.upstreams.1.metrics.ttft_ms.p50"), 50, 0);
    assert_near(number_at("routes.0.upstreams.0.attempts.error"), 1, 0);
    for (int i = 0; i < 100; i++) add_second_attempt(TG_WHY_HEDGE, TG_CANCELLED);
    assert_int_equal(json_array_size(status_at("decisions")), 11);
    assert_string_equal(json_string_value(status_at("decisions.10.text")),
                        "a failed after 200.0 ms (http 503); b, the fallback at 200.0 ms, answered in 300.0 ms");
    assert_near(ON_A("attempt_errors_total", ",kind=\"http\""), 1, 0);
    assert_near(ON_A("attempts_total", ",reason=\"first\",outcome=\"cancelled\""), 100, 0);
    assert_near(sample("tailgate_fallbacks_total{route=\"chat\",upstream=\"b\"}"), 1, 0);
    assert_near(sample("tailgate_hedges_total{route=\"chat\",upstream=\"b\"}"), 100, 0);
}

#define SHOP_LABEL "{route=\"s\\\"h\\\\o\\np\xef\xbf\xbd\""

TEST(a_recommender_has_its_stages_and_a_fixed_list_of_reasons) {
    assert_near(sample("recommendations_total" SHOP_LABEL ",served_by=\"retrieval\",why=\"deadline\"}"), 0, 0);
    const char *const words[] = {"deadline", "unheard_of"};
    for (size_t i = 0; i < TG_COUNT(words); i++) {
        tg_record *record = sample_ended(TG_OK, 300);
        record->served_by = TG_SERVED_RETRIEVAL;
        tg_buf_add_str(&record->served_why, words[i]);
        record->step_ns[TG_RETRIEVE] = 400 * TG_US;
        add(SHOP, record);
    }
    assert_near(sample("recommendations_total" SHOP_LABEL ",served_by=\"retrieval\",why=\"deadline\"}"), 1, 0);
    assert_near(sample("recommendations_total" SHOP_LABEL ",served_by=\"retrieval\",why=\"other\"}"), 1, 0);
    assert_near(sample("stage_seconds_bucket" SHOP_LABEL ",stage=\"retrieve\",le=\"0.0005\"}"), 2, 0);
    assert_near(sample("stage_seconds_count" SHOP_LABEL ",stage=\"infer\"}"), 0, 0);
    assert_near(number_at("routes.1.recommender.stages_ms.retrieve.p50"), 0.4, 0);
    assert_string_equal(json_string_value(status_at("routes.1.recommender.served.0.why")), "deadline");
}

#define WITH_RIG(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        WITH_RIG(a_time_on_a_rules_bound_is_inside_its_bucket_and_one_nanosecond_more_is_not),
        WITH_RIG(a_reload_lets_no_bucket_fall_and_counts_exactly_at_a_new_edge),
        WITH_RIG(buckets_are_exact_and_percentiles_are_within_their_precision_at_any_scale),
        WITH_RIG(a_failed_request_is_a_miss_and_no_time),
        WITH_RIG(estimates_stay_apart_and_absurd_counts_do_not_overflow),
        WITH_RIG(a_request_leaves_the_status_with_the_window_and_stays_in_the_counters),
        WITH_RIG(a_fallback_is_not_blamed_for_the_wait_before_it_and_hedges_do_not_hide_it),
        WITH_RIG(a_recommender_has_its_stages_and_a_fixed_list_of_reasons),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
