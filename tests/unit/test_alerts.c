/* Alerts on a simulated clock, with the usual window of 900 seconds and a call each second unless a test says so. */
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/random.h"
#include "diagnose/recent.h"
#include "run/tally.h"
#include "sample_files.h"
#include "sample_records.h"
#include "support.h"
#include "telemetry/alerts.h"
#include "telemetry/window.h"

enum { WINDOW_S = 900, LOOK_S = 8, SLICE_S = 30 };

typedef struct {
    char text[800];
    tg_alert alert; /* for its figures */
    int64_t at_s;
} change;

static struct {
    tg_lanes lanes;
    tg_alerts *alerts;
    tg_alert_settings settings;
    tg_texts owned;
    int64_t now_ns;
    change changes[16];
    size_t change_count;
    tg_buf names; /* of the changes: +RULE or -RULE, then @UPSTREAM */
} the;
static tg_error err;

static const tg_lane_facts one_upstream[] = {{.route = "chat"}, {.route = "chat", .upstream = "a"}};
static const tg_lane_facts two_upstreams[] = {
    {.route = "chat"}, {.route = "chat", .upstream = "a"}, {.route = "chat", .upstream = "b"}};

static int64_t now_s(void) { return the.now_ns / TG_SECOND; }

static void note_change(void *user, const tg_alert *alert) {
    (void)user;
    assert_true(the.change_count < TG_COUNT(the.changes));
    change *noted = &the.changes[the.change_count++];
    *noted = (change){.alert = *alert, .at_s = now_s()};
    const char *upstream = alert->lane->facts.upstream;
    tg_buf_printf(&the.names, "%s%c%s%s%s", the.names.len ? " " : "", alert->firing ? '+' : '-', alert->rule,
                  upstream ? "@" : "", upstream ? upstream : "");
    tg_slice_copy(tg_slice_of(alert->text), noted->text, sizeof noted->text);
    assert_null(strpbrk(alert->text, "<>"));
}
#define assert_changes(expected) assert_slice(tg_buf_slice(&the.names), expected)

static bool read_section(const char *yaml) {
    static const tg_config_key top[] = {{"alerts", tg_key_alerts, .example = "{window: 15m}", .takes_parts = true},
                                        {0}};
    tg_buf text = {0};
    tg_buf_printf(&text, "alerts: %s\n", yaml);
    tg_yaml source;
    assert_true(tg_yaml_load(&source, sample_file("serve.yaml", tg_buf_str(&text)), &err));
    bool read =
        tg_keys_read(&(tg_config_reader){&source, &the.owned, NULL, &err}, top, "the file", source.root, &the.settings);
    tg_yaml_deinit(&source);
    tg_buf_deinit(&text);
    return read;
}

static void reload(const char *yaml, const tg_lane_facts *lanes, size_t count) {
    if (!read_section(yaml)) fail_msg("%s", err.message);
    tg_lanes_configure(&the.lanes, lanes, count);
    if (!the.alerts) the.alerts = tg_alerts_new(&the.lanes, note_change, NULL);
    tg_alerts_configure(the.alerts, &the.settings, the.now_ns);
}

static int stop(void **state) {
    (void)state;
    tg_alerts_free(the.alerts);
    tg_lanes_deinit(&the.lanes);
    for (size_t i = 0; i < the.owned.count; i++) free((char *)the.owned.items[i]);
    free((void *)the.owned.items);
    tg_buf_deinit(&the.names);
    memset(&the, 0, sizeof the);
    return 0;
}

#define start(yaml, lanes) (stop(NULL), reload(yaml, lanes, TG_COUNT(lanes)))

static void pass_time(int64_t ns) {
    the.now_ns += ns;
    tg_alerts_tick(the.alerts, the.now_ns, the.now_ns / TG_US);
}

static void add(tg_record *record) {
    record->start_us = (the.now_ns - record->e2e_ns) / TG_US + 100 * TG_SECOND;
    tg_alerts_add(the.alerts, the.lanes.items[0], record, the.now_ns);
}

typedef tg_record *call_maker(void);

static void run_every(int every_s, int seconds, call_maker *make) {
    for (int i = 0; i < seconds; i++) {
        if (make && i % every_s == 0) add(make());
        pass_time(TG_SECOND);
    }
}
static void run(int seconds, call_maker *make) { run_every(1, seconds, make); }

static tg_record *streamed(double ttft_ms, int64_t gap_ms) {
    tg_record *record = sample_ok(ttft_ms + 10 * (double)gap_ms);
    record->ttft_ns = record->ttfa_ns = llround(ttft_ms * 1e6);
    record->tpot_ns = gap_ms * TG_MS;
    record->tokens.output = 11;
    for (int i = 0; i < 10; i++) tg_record_add_gap(record, gap_ms * 1000);
    return record;
}
static tg_record *good(void) { return streamed(200, 10); }
static tg_record *late(void) { return streamed(2000, 10); }
static tg_record *crawling(void) { return streamed(200, 90); }
static tg_record *failed(void) {
    tg_record *record = sample_ended(TG_ERROR, 5);
    record->status = 503;
    return record;
}
static tg_record *whole(tg_record *record) {
    record->streamed = false;
    record->ttft_ns = record->ttfa_ns = TG_UNKNOWN;
    return record;
}
static tg_record *good_whole(void) { return whole(sample_ok(300)); }
static tg_record *failed_whole(void) { return whole(failed()); }

TEST(a_breach_fires_once_within_a_tenth_of_the_window_and_resolves_once) {
    start("{}", one_upstream);
    run(WINDOW_S, good);
    run(300, late);
    assert_changes("+ttft.p95<=1200ms");
    const change *fired = &the.changes[0];
    assert_in_range(fired->at_s - WINDOW_S, WINDOW_S / 20, WINDOW_S / 10);
    assert_near(fired->alert.value, 2000, 0);
    assert_in_range(fired->alert.n, WINDOW_S - SLICE_S, WINDOW_S);
    assert_int_equal(fired->alert.misses, fired->at_s - WINDOW_S);
    assert_contains(fired->text, "Firing (critical) on route chat: ttft.p95 is 2000 ms, against a limit of 1200 ms.");

    run(3 * WINDOW_S, good);
    assert_changes("+ttft.p95<=1200ms -ttft.p95<=1200ms");
    /* The estimate is back when one slice of misses is left. */
    int64_t inside_at_s = WINDOW_S + 300 + WINDOW_S - 2 * SLICE_S;
    assert_in_range(the.changes[1].at_s - inside_at_s, WINDOW_S / 3, WINDOW_S / 3 + 2 * LOOK_S);
    assert_near(the.changes[1].alert.value, 200, 0);
    assert_int_equal(the.changes[1].alert.fired_us, fired->alert.since_us);
}

static tg_record *late_one_in_sixteen(void) { return now_s() % 16 ? good() : late(); }

TEST(an_estimate_just_beyond_the_bound_neither_fires_nor_resolves) {
    start("{}", one_upstream);
    run(3 * WINDOW_S, late_one_in_sixteen);
    assert_changes("");
    run(100, late);
    run(3 * WINDOW_S, late_one_in_sixteen);
    assert_changes("+ttft.p95<=1200ms");
}

TEST(a_relapse_starts_the_calm_again) {
    start("{}", one_upstream);
    run(100, late);
    run(WINDOW_S + 100, good);
    run(100, late);
    run(WINDOW_S, good);
    assert_changes("+ttft.p95<=1200ms");
}

TEST(every_kind_of_rule_waits_for_five_missed_calls) {
    static const char *const sections[] = {"ttft.p99<=1s",  "ttft.max<=1s",  "e2e.mean<=1s",
                                           "itl.p99<=50ms", "itl.max<=50ms", "tps.min>=20"};
    for (size_t i = 0; i < TG_COUNT(sections); i++) {
        tg_buf yaml = {0};
        tg_buf_printf(&yaml, "{confidence: 0, rules: %s}", sections[i]);
        start(tg_buf_str(&yaml), one_upstream);
        tg_buf_deinit(&yaml);
        for (int calls = 0; calls < 5; calls++) {
            assert_int_equal(the.change_count, 0);
            add(streamed(5000, 200));
            run(60, NULL);
        }
        assert_int_equal(the.change_count, 1);
    }
}

TEST(one_slow_request_in_a_quiet_hour_does_not_fire) {
    start("{}", one_upstream);
    run_every(3600, 3600, late);
    run_every(3600, 3600, failed);
    assert_changes("");
}

TEST(every_kind_of_rule_fires_and_resolves) {
    static const struct {
        const char *yaml;
        call_maker *bad;
        double least, most;
    } kinds[] = {
        {"{rules: e2e.mean<=500ms}", late, 500, 700},    {"{rules: e2e.max<=1s}", late, 2100, 2100},
        {"{rules: itl.p95<=50ms}", crawling, 90, 90},    {"{rules: itl.mean<=20ms}", crawling, 20, 28},
        {"{rules: tps.p50>=20}", crawling, 11.1, 11.2},  {"{rules: tpot.p90<=50ms}", crawling, 90, 90},
        {"{rules: error_rate<=1%}", failed, 0.01, 0.04}, {"{rules: error_rate<=0%}", failed, 0.005, 0.02},
    };
    for (size_t i = 0; i < TG_COUNT(kinds); i++) {
        start(kinds[i].yaml, one_upstream);
        run(WINDOW_S, good);
        run(600, kinds[i].bad);
        assert_int_equal(the.change_count, 1);
        assert_near(the.changes[0].alert.value, (kinds[i].least + kinds[i].most) / 2,
                    (kinds[i].most - kinds[i].least) / 2);
        run(WINDOW_S * 3 / 2, good);
        assert_int_equal(the.change_count, 2);
    }
}

TEST(an_outage_fires_under_the_usual_rules_whether_or_not_calls_are_streamed) {
    start("{}", one_upstream);
    run(WINDOW_S, good);
    run(2 * WINDOW_S, failed);
    run(WINDOW_S, good);
    assert_changes("+ttft.p95<=1200ms");
    assert_string_equal(the.changes[0].alert.finding, "errors");

    start("{}", one_upstream);
    run(WINDOW_S, good_whole);
    run(50, failed_whole);
    run(10, good_whole);
    assert_changes("");
    run(WINDOW_S / 10, failed_whole);
    assert_changes("+outage");
    assert_contains(the.changes[0].text, "with an HTTP error, the first being 503");
    run(WINDOW_S / 3 - 1, good_whole);
    assert_changes("+outage");
    run(2 * LOOK_S, good_whole);
    assert_changes("+outage -outage");
}

static tg_record *failed_or_good(void) { return now_s() % 4 ? good() : failed(); }
static tg_record *mostly_whole(tg_record *record) { return now_s() % 10 ? whole(record) : record; }
static tg_record *good_mostly_whole(void) { return mostly_whole(now_s() % 200 ? good() : late()); }
static tg_record *failed_mostly_whole(void) { return mostly_whole(failed()); }

TEST(an_outage_does_not_wait_for_a_rule_that_sees_few_of_its_calls) {
    start("{}", one_upstream);
    run(WINDOW_S, good_mostly_whole);
    run(WINDOW_S / 15 + LOOK_S, failed_mostly_whole);
    assert_changes("+outage");
    run(WINDOW_S, failed_mostly_whole);
    run(WINDOW_S, good);
    assert_changes("+outage -outage");
    run(WINDOW_S, failed_or_good);
    assert_changes("+outage -outage +ttft.p95<=1200ms");
}

static tg_record *failed_or_crawling(void) { return now_s() % 4 ? crawling() : failed(); }

TEST(slow_tokens_fire_beside_failures) {
    start("{}", one_upstream);
    run(60, failed_or_crawling);
    assert_int_equal(the.change_count, 2);
    assert_contains(tg_buf_str(&the.names), "+tps.p50>=20");
}

TEST(an_outage_fires_where_the_window_never_holds_five_calls) {
    start("{}", one_upstream);
    run_every(600, 5 * 600, failed);
    assert_changes("+outage");
}

TEST(an_empty_window_resolves_unless_the_last_calls_failed) {
    start("{}", one_upstream);
    run(10, late);
    run(WINDOW_S * 4 / 3 + LOOK_S, NULL);
    assert_changes("+ttft.p95<=1200ms -ttft.p95<=1200ms");
    assert_true(the.changes[1].alert.n == 0 && isnan(the.changes[1].alert.value));

    start("{}", one_upstream);
    run(6, failed);
    run(5 * WINDOW_S, NULL);
    assert_changes("+ttft.p95<=1200ms");
}

static tg_record *left_after(double ms) { return whole(sample_ended(TG_CANCELLED, ms)); }
static tg_record *left_waiting(void) { return left_after(30000); }
static tg_record *left_stream_waiting(void) {
    tg_record *record = left_waiting();
    record->streamed = true;
    return record;
}
static tg_record *left_at_once(void) { return left_after(50); }
static tg_record *left_waiting_or_served(void) {
    tg_record *record = now_s() % 3 ? left_waiting() : good();
    record->outcome = TG_CANCELLED;
    return record;
}

TEST(an_outage_fires_where_callers_give_up_before_the_deadline) {
    start("{}", one_upstream);
    run(WINDOW_S, good_whole);
    run(WINDOW_S, left_at_once);
    run(WINDOW_S, left_waiting_or_served);
    assert_changes("");
    run(WINDOW_S / 10, left_waiting);
    assert_changes("+outage");
    assert_contains(the.changes[0].text, "of them were given up before any output.");
    run(WINDOW_S / 2, good_whole);
    assert_changes("+outage -outage");

    start("{}", one_upstream);
    run(WINDOW_S, good);
    run(WINDOW_S, left_stream_waiting);
    assert_changes("+ttft.p95<=1200ms");
}

static tg_record *long_whole(void) { return whole(sample_ok(100000)); }

TEST(an_outage_fires_where_calls_hang_for_longer_than_they_ever_took) {
    static const struct {
        call_maker *before;
        int64_t in_flight, fires_after_s;
    } cases[] = {{good, 5, WINDOW_S / 15}, {long_whole, 50, 200}, {NULL, 50, 120}, {good, 4, 0}};
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        start("{}", one_upstream);
        run(WINDOW_S, cases[i].before);
        the.lanes.items[0]->in_flight = cases[i].in_flight;
        run(600, NULL);
        run(WINDOW_S / 2, good);
        assert_changes(cases[i].fires_after_s ? "+outage -outage" : "");
        if (!cases[i].fires_after_s) continue;
        assert_in_range(the.changes[0].at_s - WINDOW_S - cases[i].fires_after_s, 0, 2 * LOOK_S);
        assert_int_equal(the.changes[0].alert.n, cases[i].in_flight);
    }
}

TEST(an_alert_does_not_resolve_because_slow_calls_have_stopped_ending) {
    start("{}", one_upstream);
    run(10, late);
    the.lanes.items[0]->in_flight = 1;
    run(2 * WINDOW_S, NULL);
    assert_changes("+ttft.p95<=1200ms");
}

TEST(an_outage_does_not_wait_for_a_rule_that_has_too_few_calls_to_be_sure) {
    start("{rules: e2e.p50<=1s}", one_upstream);
    run_every(120, WINDOW_S, failed);
    assert_changes("+outage");
}

TEST(a_monitor_that_stops_probing_fires) {
    static const tg_lane_facts probed[] = {
        {.route = "api", .probe_every_ns = 30 * TG_SECOND, .deadline_ns = {0, 600 * TG_SECOND}}};
    start("{}", probed);
    run_every(30, WINDOW_S, good);
    the.lanes.items[0]->in_flight = 1;
    run(500, NULL);
    the.lanes.items[0]->in_flight = 0;
    run_every(30, 30, good);
    assert_changes("");
    run(60 + LOOK_S + 1, NULL);
    assert_changes("+no_probes");
    run(2 * WINDOW_S, NULL);
    run_every(30, WINDOW_S / 2, good);
    assert_changes("+no_probes -no_probes");
}

static int64_t prompt_tokens, cached_tokens;
static tg_record *with_usage(void) {
    tg_record *record = good();
    record->tokens.input = prompt_tokens;
    record->tokens.cached = cached_tokens;
    return record;
}

TEST(the_cache_rule_ignores_short_prompts_and_a_cached_template) {
    static const struct {
        const char *yaml;
        int64_t prompt, cached;
        bool fires;
    } cases[] = {{"{}", 1023, 0, false},
                 {"{}", 1024, 0, true},
                 {"{}", 3000, 24, true},
                 {"{}", 3000, 128, false},
                 {"{}", 3000, TG_UNKNOWN, false},
                 {"{rules: cache_hit_rate>=75%}", 100, 0, false},
                 {"{rules: {rule: cache_hit_rate>=75%, min_input_tokens: 0}}", 100, 0, true},
                 {"{rules: {rule: cache_hit_rate>=75%, min_cached_tokens: 1}}", 3000, 24, false}};
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        start(cases[i].yaml, one_upstream);
        prompt_tokens = cases[i].prompt;
        cached_tokens = cases[i].cached;
        run(60, with_usage);
        assert_changes(cases[i].fires ? "+cache_hit_rate>=75%" : "");
        if (!cases[i].fires) continue;
        assert_contains(the.changes[0].text, "Firing (warning)");
        assert_string_equal(the.changes[0].alert.finding, "cache_miss");
    }
}

static tg_record *served_by_retrieval(void) {
    tg_record *record = good_whole();
    record->served_by = TG_SERVED_RETRIEVAL;
    tg_buf_add_str(&record->served_why, now_s() % 4 ? "deadline" : "nothing_to_rank");
    record->tokens = (tg_usage){.input = 3000};
    return record;
}

TEST(a_recommender_is_judged_by_its_own_rules) {
    static const tg_lane_facts recommender[] = {{.route = "recommend", .recommends = true}};
    start("{rules: [ttft.p95<=1ms, cache_hit_rate>=75%, llm_served_rate>=90%]}", recommender);
    run(60, served_by_retrieval);
    assert_changes("+llm_served_rate>=90%");
    assert_contains(the.changes[0].text,
                    "8 recent calls (served_by_retrieval): The commonest reason is deadline, for 6");
    assert_near(the.changes[0].alert.value, 0, 0);
}

static tg_record *served_without_route(void) {
    tg_record *record = good_whole();
    record->served_by = TG_SERVED_RETRIEVAL;
    tg_buf_add_str(&record->served_why, "no_route");
    return record;
}

TEST(a_recommender_without_rules_is_held_to_its_deadline_and_to_using_its_model) {
    static const tg_lane_facts recommender[] = {{"recommend", .deadline_ns = {400 * TG_MS}, .recommends = true}};
    static const struct {
        const char *yaml;
        call_maker *make;
        const char *changes;
    } cases[] = {{"{}", served_by_retrieval, "+llm_served_rate>=50%"},
                 {"{}", long_whole, "+e2e.p99<=400ms"},
                 {"{}", served_without_route, ""},
                 {"{rules: llm_served_rate>=50%}", served_without_route, "+llm_served_rate>=50%"},
                 {"{rules: error_rate<=1%}", served_by_retrieval, ""},
                 {"{rules: []}", served_by_retrieval, ""}};
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        start(cases[i].yaml, recommender);
        run(60, cases[i].make);
        assert_changes(cases[i].changes);
    }
}

static tg_record *mostly_with_nothing_to_rank(void) {
    tg_record *record = good_whole();
    record->served_by = TG_SERVED_RETRIEVAL;
    tg_buf_add_str(&record->served_why, now_s() % 4 ? "nothing_to_rank" : "model_error");
    return record;
}

TEST(a_diagnosis_leaves_out_the_rankings_that_its_rule_leaves_out) {
    static const tg_lane_facts recommender[] = {{"recommend", .deadline_ns = {400 * TG_MS}, .recommends = true}};
    start("{}", recommender);
    run(240, mostly_with_nothing_to_rank);
    assert_changes("+llm_served_rate>=50%");
    assert_contains(the.changes[0].text, "The commonest reason is model_error");
    start("{rules: llm_served_rate>=50%}", recommender);
    run(240, mostly_with_nothing_to_rank);
    assert_contains(the.changes[0].text, "The commonest reason is nothing_to_rank");
}

TEST(the_room_for_recent_calls_shrinks_after_a_burst) {
    tg_recent_calls recent = {0};
    for (int64_t at_ns = 1; at_ns <= 2000; at_ns++) {
        tg_recent_add(&recent, good(), false, at_ns);
        if (at_ns % 1000 == 0) tg_recent_begin_period(&recent, 0);
    }
    assert_in_range(recent.capacity, 1900, 4000);
    tg_recent_begin_period(&recent, TG_SECOND);
    assert_int_equal(recent.count, 200);
    assert_in_range(recent.capacity, 200, 400);
    tg_recent_deinit(&recent);
}

/* The first upstream's attempt ends so after `first_ms`, and the second then makes the record. */
static tg_record *after_first(tg_outcome outcome, int64_t first_ms, tg_why why, tg_record *record) {
    int64_t first_ns = first_ms * TG_MS;
    record->tries = tg_grow(record->tries, &record->try_capacity, record->try_count = 2, sizeof *record->tries);
    record->tries[0] = (tg_record_attempt){"a", .outcome = outcome, .ttft_ns = TG_UNKNOWN, .e2e_ns = first_ns};
    record->tries[1] = (tg_record_attempt){"b",
                                           .why = why,
                                           .outcome = record->outcome,
                                           .start_ns = first_ns,
                                           .ttft_ns = record->ttft_ns,
                                           .e2e_ns = record->e2e_ns,
                                           .answered = record->outcome == TG_OK};
    if (record->ttft_ns >= 0) record->ttft_ns = record->ttfa_ns = record->ttft_ns + first_ns;
    record->e2e_ns += first_ns;
    return record;
}
static tg_record *after_a_refusal(void) { return after_first(TG_ERROR, 2, TG_WHY_FALLBACK, good()); }
static tg_record *after_an_overflow(void) {
    tg_record *record = after_a_refusal();
    record->tries[0].blameless = true;
    return record;
}
static tg_record *after_a_long_wait(void) { return after_first(TG_TIMEOUT, 3000, TG_WHY_FALLBACK, good()); }
static tg_record *after_a_hedge(void) { return after_first(TG_CANCELLED, 300, TG_WHY_HEDGE, good()); }
static tg_record *after_a_rescue(void) { return after_first(TG_CANCELLED, 300, TG_WHY_DEADLINE, good_whole()); }
static tg_record *without_time_left(void) {
    return after_first(TG_TIMEOUT, 3000, TG_WHY_FALLBACK, sample_ended(TG_TIMEOUT, 50));
}

TEST(an_upstream_is_judged_by_its_own_attempts) {
    static const struct {
        call_maker *make;
        const char *changes;
    } cases[] = {{after_a_refusal, "+ttft.p95<=1200ms@a"},
                 {after_a_long_wait, "+ttft.p95<=1200ms +ttft.p95<=1200ms@a"},
                 {after_a_hedge, ""},
                 {after_an_overflow, ""},
                 {after_a_rescue, "+outage@a"},
                 {without_time_left, "+ttft.p95<=1200ms +ttft.p95<=1200ms@a"}};
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        start("{rules: ttft.p95<=1200ms}", two_upstreams);
        run(120, cases[i].make);
        assert_changes(cases[i].changes);
        if (cases[i].make == after_a_long_wait) assert_contains(the.changes[0].text, "silent, at the upstream \"a\"");
    }
}

static tg_record *both_fail(void) { return after_first(TG_ERROR, 2, TG_WHY_FALLBACK, failed_whole()); }
static tg_record *from_the_first(void) {
    tg_record *record = after_first(TG_OK, 0, TG_WHY_FIRST, good_whole());
    record->tries[0].answered = true;
    record->try_count = 1;
    return record;
}

TEST(a_backup_that_is_not_called_again_does_not_fire_for_ever) {
    start("{}", two_upstreams);
    run(120, both_fail);
    run(WINDOW_S, from_the_first);
    assert_changes("+outage +outage@a +outage@b -outage -outage@a");
    run(WINDOW_S / 2, from_the_first);
    assert_int_equal(the.change_count, 6);
    assert_string_equal(the.changes[5].text, "Resolved on route chat, upstream b: it no longer gets calls.");
}

typedef struct {
    double end_s, wait_s, span_s;
} planned_call;

static int by_end(const void *a, const void *b) {
    double left = ((const planned_call *)a)->end_s, right = ((const planned_call *)b)->end_s;
    return (left > right) - (left < right);
}

typedef struct {
    double per_s;
    size_t slots; /* that are left after the first window; 0 if the server slows down instead */
} breach;

static double *soonest_of(double *free_at_s, size_t count) {
    double *soonest = free_at_s;
    for (size_t i = 1; i < count; i++)
        if (free_at_s[i] < *soonest) soonest = &free_at_s[i];
    return soonest;
}

/* Calls come at random, and take 0.9 s on average. */
static const char *finding_when(breach kind, uint64_t seed) {
    size_t count = (size_t)(kind.per_s * WINDOW_S * 4 / 3);
    planned_call *calls = tg_alloc(count, sizeof *calls);
    tg_random random = tg_random_for(2, seed);
    double at_s = 0, free_at_s[100] = {0};
    for (planned_call *call = calls; call < calls + count; call++) {
        at_s += tg_random_gamma(&random, 1) / kind.per_s;
        *call = (planned_call){.wait_s = 0.2 * exp(0.1 * tg_random_normal(&random)),
                               .span_s = 0.5 + (double)tg_random_below(&random, 41) / 100};
        double *slot = soonest_of(free_at_s, at_s > WINDOW_S ? kind.slots : 1);
        if (at_s > WINDOW_S) call->wait_s += kind.slots ? fmax(*slot - at_s, 0) : 9 * call->wait_s;
        *slot = call->end_s = at_s + call->wait_s + call->span_s;
    }
    qsort(calls, count, sizeof *calls, by_end);
    start("{rules: ttft.p95<=1200ms}", one_upstream);
    for (const planned_call *call = calls; call < calls + count && !the.change_count; call++) {
        pass_time(llround(call->end_s * 1e9) - the.now_ns);
        add(streamed(call->wait_s * 1e3, llround(call->span_s * 100)));
    }
    free(calls);
    assert_changes("+ttft.p95<=1200ms");
    return the.changes[0].alert.finding;
}

TEST(an_alert_finds_a_queue_and_takes_no_slowdown_for_one) {
    for (uint64_t seed = 0; seed < 5; seed++) {
        assert_string_equal(finding_when((breach){1, 1}, seed), "queueing");
        assert_string_not_equal(finding_when((breach){1, 0}, seed), "queueing");
    }
    /* At this rate the calls that are kept all come from within the queue. */
    assert_string_equal(finding_when((breach){100, 88}, 0), "queueing");
    assert_contains(the.changes[0].text, "about 88 at a time");
    assert_string_equal(finding_when((breach){100, 60}, 0), "queueing");
    assert_contains(the.changes[0].text, "about 60 at a time");
    assert_string_equal(finding_when((breach){100, 0}, 0), "unknown");
}

TEST(a_reload_keeps_what_stays_and_resolves_what_is_gone) {
    start("{rules: [ttft.p95<=1200ms, e2e.p50<=1s]}", two_upstreams);
    run(4, after_a_long_wait);
    reload("{rules: [e2e.p50<=1s, ttft.p95<=1200ms]}", two_upstreams, 3);
    run(1, after_a_long_wait);
    run(LOOK_S, NULL);
    assert_changes("+ttft.p95<=1200ms +ttft.p95<=1200ms@a");
    the.names.len = 0;
    reload("{window: 5m}", two_upstreams, 3);
    run(30, NULL);
    assert_changes("");
    reload("{window: 5m}", one_upstream, 2);
    assert_changes("-ttft.p95<=1200ms@a");
    reload("off", one_upstream, 2);
    run(120, failed);
    assert_changes("-ttft.p95<=1200ms@a -ttft.p95<=1200ms");
    assert_contains(the.changes[3].text, "no longer has this alert");
}

static void list_alert(void *user, const tg_alert *alert) {
    tg_buf_printf(user, "%s/%s%s=%g ", alert->lane->facts.route, alert->rule, alert->is_budget ? "(budget)" : "",
                  alert->value);
}

TEST(a_lane_shows_the_rules_for_its_route_and_its_budget_which_never_fires) {
    tg_rule budget[] = {sample_rule("e2e.p50<=1s"), sample_rule("e2e.max<=9s")};
    const tg_lane_facts lanes[] = {{.route = "chat", .budget = {budget, 2, 2}}, {.route = "batch"}};
    start("{rules: [e2e.max<=9s, {rule: e2e.max<=1s, routes: batch}]}", lanes);
    run(60, late);
    assert_changes("");
    tg_alerts_each(the.alerts, list_alert, &the.names);
    assert_changes("chat/e2e.max<=9s=2100 chat/e2e.p50<=1s(budget)=2100 chat/outage=nan "
                   "batch/e2e.max<=9s=nan batch/e2e.max<=1s=nan batch/outage=nan ");
}

static tg_record *random_call(tg_random *random) {
    if (tg_random_below(random, 50) == 0) return failed();
    return streamed(round(300 * exp(tg_random_normal(random))), 1 + (int64_t)tg_random_below(random, 60));
}

TEST(a_window_agrees_with_a_summary_of_the_calls_in_it) {
    static const char *const texts[] = {"ttft.p95<=1500ms", "ttft.p50<300ms", "tps.p10>=18",   "itl.p90<=54ms",
                                        "e2e.mean<=1s",     "e2e.max<=9s",    "ttft.min<=9ms", "error_rate<=2%"};
    for (uint64_t seed = 0; seed < 5 * TG_COUNT(texts); seed++) {
        tg_random random = tg_random_for(1, seed);
        tg_rule rule = sample_rule(texts[seed % TG_COUNT(texts)]);
        tg_window *window = tg_window_new(&rule);
        tg_gate ever = sample_gate(rule.text);
        tg_tally tally;
        tg_tally_init(&tally, &(tg_rules){&rule, 1, 1});
        for (int slice = 0; slice < 50; slice++) {
            if (slice) tg_window_turn(window, slice - 1, slice - 29);
            for (uint64_t calls = tg_random_below(&random, 20); calls > 0; calls--) {
                const tg_record *record = random_call(&random);
                tg_window_add(window, record);
                tg_gate_add(&ever, record);
                if (slice >= 20) tg_tally_add(&tally, record);
            }
        }
        tg_window_reading seen;
        tg_window_read(window, &seen);
        const tg_gate *gate = tally.gates;
        assert_true(seen.gate.requests == gate->requests && seen.gate.misses == gate->misses &&
                    seen.gate.failed == gate->failed);
        assert_int_equal(seen.total_misses, ever.misses);
        assert_near(seen.gate.gaps_by_misses, gate->gaps_by_misses, 0);
        double truth = tg_tally_rule_value(&tally, gate), value = tg_window_value(window, &seen);
        assert_near(value, truth, truth * (rule.stat == TG_STAT_PERCENTILE ? 0.016 : 1e-9));
        assert_int_equal(tg_rule_holds(&rule, value), tg_rule_holds(&rule, truth));
        tg_tally_deinit(&tally);
        tg_window_free(window);
    }
}

TEST(a_wrong_section_is_refused_with_its_line_and_without_its_secret) {
    static const char *const cases[][2] = {
        {"{windw: 5m}", "unknown key \"windw\" in alerts"},
        {"{window: 15}", "serve.yaml:1: window: "},
        {"{window: 1ms}", "the least is"},
        {"{confidence: 0.3}", "between 0.5 and 1"},
        {"\n  rules:\n    - e2e.p99<=1s\n    - ttft<=1s",
         "serve.yaml:4: rule: rule \"ttft<=1s\": ttft needs a statistic"},
        {"{rules: [e2e.p99<=1s, {rule: e2e.p99<=1s, routes: a}]}", "is there twice"},
        {"{rules: [{severity: warning}]}", "has no \"rule\""},
        {"{rules: [{rule: e2e.p99<=1s, severity: very bad}]}", "no severity"},
        {"{rules: [{rule: e2e.p99<=1s, routes: []}]}", "names of 1 to 32 routes"},
        {"{rules: [[e2e.p99<=1s]]}", "must be a mapping"},
        {"{webhook: SECRET/path}", "must begin with http"},
        {"{webhook: \"https://hooks.example/a SECRET\"}", "is a space"},
        {"{webhook_env: \"https://hooks.example/SECRET\"}", "not the URL"},
        {"{webhook_env: TAILGATE_UNSET}", "TAILGATE_UNSET is not set"},
        {"{webhook: \"https://hooks.example/SECRET\", webhook_env: HOME}", "gives this URL already"},
        {"sometimes", "must be a mapping"},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        assert_false(read_section(cases[i][0]));
        assert_contains(err.message, cases[i][1]);
        assert_true(*err.remedy && !strstr(err.message, "SECRET") && !strstr(err.remedy, "SECRET"));
    }
    assert_true(read_section("{rules: [{rule: e2e.p99<=1s, routes: [chat, caht]}]}"));
    assert_false(tg_alert_settings_check_routes(&the.settings, one_upstream, 2, "serve.yaml", &err));
    assert_string_equal(err.message, "serve.yaml:1: routes: there is no route \"caht\"");
}

TEST(flags_replace_the_rules_and_may_take_a_url_from_the_environment) {
    setenv("HOOK", " https://hooks.example/a\n", 1);
    const char *rules[] = {"page:e2e.p99<=1s", "error_rate<=1%"};
    tg_alert_settings settings = tg_alert_defaults();
    assert_true(tg_alert_settings_set_flags(
        &settings, &(tg_alert_flags){{rules, 2, 2}, .window = "1m", .webhook_env = "HOOK"}, &the.owned, &err));
    assert_true(settings.rule_count == 2 && settings.window_ns == 60 * TG_SECOND);
    assert_string_equal(settings.rules[0].severity, "page");
    assert_string_equal(settings.rules[0].rule.text, "e2e.p99<=1s");
    assert_string_equal(settings.rules[1].severity, "critical");
    assert_string_equal(settings.webhook, "https://hooks.example/a");
    assert_false(tg_alert_settings_set_flags(&settings, &(tg_alert_flags){.window = "5"}, &the.owned, &err));
    assert_contains(err.message, "--alert-window: ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_breach_fires_once_within_a_tenth_of_the_window_and_resolves_once),
        cmocka_unit_test(an_estimate_just_beyond_the_bound_neither_fires_nor_resolves),
        cmocka_unit_test(a_relapse_starts_the_calm_again),
        cmocka_unit_test(every_kind_of_rule_waits_for_five_missed_calls),
        cmocka_unit_test(one_slow_request_in_a_quiet_hour_does_not_fire),
        cmocka_unit_test(every_kind_of_rule_fires_and_resolves),
        cmocka_unit_test(an_outage_fires_under_the_usual_rules_whether_or_not_calls_are_streamed),
        cmocka_unit_test(an_outage_does_not_wait_for_a_rule_that_sees_few_of_its_calls),
        cmocka_unit_test(slow_tokens_fire_beside_failures),
        cmocka_unit_test(an_outage_fires_where_the_window_never_holds_five_calls),
        cmocka_unit_test(an_empty_window_resolves_unless_the_last_calls_failed),
        cmocka_unit_test(an_outage_fires_where_callers_give_up_before_the_deadline),
        cmocka_unit_test(an_outage_fires_where_calls_hang_for_longer_than_they_ever_took),
        cmocka_unit_test(an_alert_does_not_resolve_because_slow_calls_have_stopped_ending),
        cmocka_unit_test(an_outage_does_not_wait_for_a_rule_that_has_too_few_calls_to_be_sure),
        cmocka_unit_test(a_recommender_without_rules_is_held_to_its_deadline_and_to_using_its_model),
        cmocka_unit_test(a_monitor_that_stops_probing_fires),
        cmocka_unit_test(the_cache_rule_ignores_short_prompts_and_a_cached_template),
        cmocka_unit_test(a_recommender_is_judged_by_its_own_rules),
        cmocka_unit_test(a_diagnosis_leaves_out_the_rankings_that_its_rule_leaves_out),
        cmocka_unit_test(the_room_for_recent_calls_shrinks_after_a_burst),
        cmocka_unit_test(an_upstream_is_judged_by_its_own_attempts),
        cmocka_unit_test(a_backup_that_is_not_called_again_does_not_fire_for_ever),
        cmocka_unit_test(an_alert_finds_a_queue_and_takes_no_slowdown_for_one),
        cmocka_unit_test(a_reload_keeps_what_stays_and_resolves_what_is_gone),
        cmocka_unit_test(a_lane_shows_the_rules_for_its_route_and_its_budget_which_never_fires),
        cmocka_unit_test(a_window_agrees_with_a_summary_of_the_calls_in_it),
        cmocka_unit_test(a_wrong_section_is_refused_with_its_line_and_without_its_secret),
        cmocka_unit_test(flags_replace_the_rules_and_may_take_a_url_from_the_environment),
    };
    return cmocka_run_group_tests(tests, NULL, stop);
}
