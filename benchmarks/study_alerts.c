/* Simulates traffic under the real alerts, and prints the tables of docs/alerts.md: how often a service that keeps its
 * rule pages someone, and how soon one that breaks it does. Usage: study_alerts [DAYS [CONFIDENCE]] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/units.h"
#include "telemetry/alerts.h"

enum { TRIALS = 101, BURST = 5, MOST_WINDOWS_TO_DETECT = 4 };
static const int64_t tick_ns = TG_SECOND / 2, day_ns = 86400 * TG_SECOND;

static const struct {
    const char *name;
    double per_s;
} traffics[] = {{"1 a minute", 1.0 / 60}, {"6 a minute", 0.1}, {"1 a second", 1}, {"10 a second", 10}};

typedef enum { SLOW_START, SLOW_TOKENS, FAILURE } trouble;

typedef struct {
    double miss_share;
    bool bursty; /* misses come in runs whose lengths are geometric, BURST on average */
    trouble trouble;
    bool whole; /* replies are not streamed */
} service;

typedef struct {
    tg_lanes lanes;
    tg_alerts *alerts;
    tg_record *record;
    tg_random random;
    double per_s;
    int64_t now_ns, next_call_at_ns, firings;
    bool missed_last;
} world;

static void count_firing(void *user, const tg_alert *alert) { ((world *)user)->firings += alert->firing; }

static void plan_call(world *w) { w->next_call_at_ns += llround(-log(tg_random_unit(&w->random)) / w->per_s * 1e9); }

static void world_init(world *w, const tg_alert_settings *settings, double per_s, uint64_t seed) {
    *w = (world){.record = tg_record_new(), .random = tg_random_for(1, seed), .per_s = per_s};
    tg_lanes_configure(&w->lanes, &(tg_lane_facts){.route = "chat"}, 1);
    w->alerts = tg_alerts_new(&w->lanes, count_firing, w);
    tg_alerts_configure(w->alerts, settings, 0);
    plan_call(w);
}

static void world_deinit(world *w) {
    tg_alerts_free(w->alerts);
    tg_lanes_deinit(&w->lanes);
    tg_record_free(w->record);
}

static bool draw_miss(world *w, const service *served) {
    double share = served->miss_share, chance = share;
    if (served->bursty) chance = w->missed_last ? 1 - 1.0 / BURST : share / (1 - share) / BURST;
    return w->missed_last = tg_random_unit(&w->random) < chance;
}

static void call(world *w, const service *served) {
    bool misses = draw_miss(w, served);
    tg_record *record = w->record;
    record->id++;
    record->start_us = w->next_call_at_ns / TG_US;
    record->streamed = !served->whole;
    record->outcome = misses && served->trouble == FAILURE ? TG_ERROR : TG_OK;
    int64_t wait_ns = (misses && served->trouble == SLOW_START ? 2000 : 400) * TG_MS;
    int64_t pace_ns = (misses && served->trouble == SLOW_TOKENS ? 100 : 20) * TG_MS;
    bool has_stream = record->streamed && record->outcome == TG_OK;
    record->ttft_ns = has_stream ? wait_ns : TG_UNKNOWN;
    record->tpot_ns = has_stream ? pace_ns : TG_UNKNOWN;
    record->e2e_ns = wait_ns + 10 * pace_ns;
    tg_alerts_add(w->alerts, w->lanes.items[0], record, w->next_call_at_ns);
    plan_call(w);
}

static void step(world *w, const service *served) {
    w->now_ns += tick_ns;
    while (w->next_call_at_ns < w->now_ns) call(w, served);
    tg_alerts_tick(w->alerts, w->now_ns, w->now_ns / TG_US);
}

static void print_head(const char *first_columns, int first_count) {
    printf("\n| %s |", first_columns);
    for (size_t i = 0; i < TG_COUNT(traffics); i++) printf(" %s |", traffics[i].name);
    printf("\n|");
    for (size_t i = 0; i < TG_COUNT(traffics) + (size_t)first_count; i++) printf(" --- |");
    printf("\n");
}

static void print_false_alarms(const tg_alert_settings *settings, int64_t days) {
    static const double shares[] = {0.005, 0.025, 0.05};
    printf("Simulated alerts a day at a confidence of %g, over %lld days each (a tenth of that at 10 a second)\n",
           settings->confidence, (long long)days);
    print_head("Slow calls | They come", 2);
    for (size_t row = 0; row < 2 * TG_COUNT(shares); row++) {
        service served = {.miss_share = shares[row % TG_COUNT(shares)], .bursty = row >= TG_COUNT(shares)};
        printf("| %g%% | %s |", 100 * served.miss_share, served.bursty ? "in bursts" : "singly");
        for (size_t i = 0; i < TG_COUNT(traffics); i++) {
            int64_t span_ns = days * (traffics[i].per_s > 1 ? day_ns / 10 : day_ns);
            world w;
            world_init(&w, settings, traffics[i].per_s, row * TG_COUNT(traffics) + i);
            while (w.now_ns < span_ns) step(&w, &served);
            printf(" %.2f |", (double)w.firings * (double)day_ns / (double)span_ns);
            world_deinit(&w);
        }
        printf("\n");
    }
}

/* The breach follows a whole window of good service, which is the slowest case. Infinite if nothing fires. */
static double seconds_to_detect(const tg_alert_settings *settings, double per_s, const service *broken, uint64_t seed) {
    service healthy = {.miss_share = 0.005, .trouble = broken->trouble, .whole = broken->whole};
    world w;
    world_init(&w, settings, per_s, seed);
    int64_t breach_at_ns =
        settings->window_ns + (int64_t)tg_random_below(&w.random, (uint64_t)settings->window_ns / 10);
    while (w.now_ns < breach_at_ns) step(&w, &healthy);
    w.firings = 0;
    while (!w.firings && w.now_ns < breach_at_ns + MOST_WINDOWS_TO_DETECT * settings->window_ns) step(&w, broken);
    double seconds = w.firings ? tg_ns_to_s(w.now_ns - breach_at_ns) : INFINITY;
    world_deinit(&w);
    return seconds;
}

static int by_value(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

static void print_times_to_detect(const tg_alert_settings *settings) {
    static const struct {
        const char *name;
        service served;
    } breaches[] = {
        {"Every call starts late", {.miss_share = 1}},
        {"Half of the calls start late", {.miss_share = 0.5}},
        {"15% of the calls start late", {.miss_share = 0.15}},
        {"Every call's tokens are slow", {.miss_share = 1, .trouble = SLOW_TOKENS}},
        {"Every streamed call fails", {.miss_share = 1, .trouble = FAILURE}},
        {"Every call fails, and none is streamed", {.miss_share = 1, .trouble = FAILURE, .whole = true}},
    };
    printf("\nSimulated minutes to the first alert: the median and the 95th percentile of %d breaches each\n", TRIALS);
    print_head("Breach", 1);
    for (size_t row = 0; row < TG_COUNT(breaches); row++) {
        printf("| %s |", breaches[row].name);
        for (size_t i = 0; i < TG_COUNT(traffics); i++) {
            double seconds[TRIALS];
            for (size_t trial = 0; trial < TRIALS; trial++)
                seconds[trial] = seconds_to_detect(settings, traffics[i].per_s, &breaches[row].served, 1000 + trial);
            qsort(seconds, TRIALS, sizeof *seconds, by_value);
            double median_s = seconds[TRIALS / 2], slow_s = seconds[TRIALS * 95 / 100];
            if (isinf(median_s))
                printf(" over %d windows |", MOST_WINDOWS_TO_DETECT);
            else
                printf(" %.1f, %.1f |", median_s / 60, slow_s / 60);
        }
        printf("\n");
    }
}

int main(int argc, char **argv) {
    tg_alert_settings settings = tg_alert_defaults();
    int64_t days = 30;
    tg_error err;
    if ((argc > 1 && !tg_parse_integer(tg_slice_of(argv[1]), &days, &err)) ||
        (argc > 2 && !tg_parse_share(tg_slice_of(argv[2]), &settings.confidence, &err)) || days < 1 || days > 10000) {
        fprintf(stderr, "usage: study_alerts [DAYS [CONFIDENCE]], with 1 to 10000 days\n");
        return 2;
    }
    print_false_alarms(&settings, days);
    print_times_to_detect(&settings);
    return 0;
}
