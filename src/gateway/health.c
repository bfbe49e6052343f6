#include "gateway/health.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "run/verdict.h"

static const char own_rule[] = "error_rate<=10%";
enum { FEWEST_MISSES = 5, LONGEST_WINDOW = 2000 };
/* Windows open all day long, so a shift takes far more confidence than a gate does. */
static const double confidence_to_shift = 0.9999, confidence_to_end_trial = 0.9;

/* Each relapse doubles a trial. One is forgiven for each stretch of good health that has both lengths. */
enum { TRIAL_ATTEMPTS = 20, QUIET_TRIAL_ATTEMPTS = 5, MOST_RELAPSES = 5, FORGIVING_ATTEMPTS = 2000 };
static const int64_t quiet_trial_ns = 60 * TG_SECOND, forgiving_ns = 300 * TG_SECOND;

typedef struct {
    int64_t in_flight, requests_between;
    int64_t least_gap_ns;
    int64_t quiet_gap_ns, quiet_requests_between; /* on a quiet route, fewer will do after this long */
} probe_rate;
static const probe_rate doubtful_rate = {1, 20, TG_SECOND, 10 * TG_SECOND, 9};
static const probe_rate promising_rate = {8, 3, 100 * TG_MS, TG_SECOND, 1};
static const int64_t forgotten_ns = 60 * TG_SECOND;

static void reopen(tg_health_window *window) {
    tg_rule rule = window->gate.rule;
    tg_gate_init(&window->gate, &rule);
    window->starts = 0;
}

static tg_health_window *own_window(const tg_health *health) { return &health->windows[health->rule_count]; }

static bool has_rules(const tg_health *health, const tg_rules *rules) {
    if (!health->windows || health->rule_count != rules->count) return false;
    for (size_t i = 0; i < rules->count; i++)
        if (strcmp(health->windows[i].gate.rule.text, rules->items[i].text) != 0) return false;
    return true;
}

void tg_health_set_rules(tg_health *health, const tg_rules *rules) {
    if (has_rules(health, rules)) return;
    free(health->windows);
    health->rule_count = rules->count;
    health->windows = tg_alloc(rules->count + 1, sizeof *health->windows);
    for (size_t i = 0; i < rules->count; i++) tg_gate_init(&health->windows[i].gate, &rules->items[i]);
    tg_rule own;
    tg_error none;
    tg_rule_parse(tg_slice_of(own_rule), &own, &none);
    tg_gate_init(&own_window(health)->gate, &own);
}

void tg_health_deinit(tg_health *health) { free(health->windows); }

int64_t tg_silence_limit_ns(const tg_rule *rule, bool streamed) {
    bool tells = (rule->stat == TG_STAT_PERCENTILE || rule->stat == TG_STAT_MAX) && rule->metric->from_start &&
                 (streamed || !rule->metric->needs_stream);
    return tells ? llround(rule->bound * 1e6) + TG_US : TG_UNKNOWN;
}

/* Whether a miss of the rule can show before an attempt's good end would. */
static bool misses_show_early(const tg_rule *rule, bool streamed) {
    if (rule->rate) return rule->rate->hit(&(tg_record){.outcome = TG_ERROR, .tokens = TG_USAGE_UNKNOWN}) >= 0;
    return rule->stat == TG_STAT_PERCENTILE && rule->metric->value && (streamed || !rule->metric->needs_stream);
}

void tg_health_start(tg_health *health, bool streamed) {
    health->in_flight++;
    for (tg_health_window *window = health->windows; window <= own_window(health); window++)
        window->starts += window->gate.requests && misses_show_early(&window->gate.rule, streamed);
}

static int64_t faults_in(const tg_gate *gate) { return tg_max(gate->misses, gate->failed); }

static bool fails(const tg_gate *gate, double confidence, bool anytime) {
    return faults_in(gate) && tg_gate_judge(gate, (tg_test){confidence, anytime}, false).verdict == TG_FAIL;
}

static bool fails_as_it_stands(const tg_gate *gate) { return fails(gate, 0, false); }

/* Adds it to the windows that it is a sample for, and gives a bit for each that it missed. */
static unsigned add_to_windows(tg_health *health, const tg_observation *seen) {
    tg_record record = *seen->record;
    record.id = health->noted++;
    unsigned missed = 0;
    for (size_t i = 0; i <= health->rule_count; i++) {
        tg_gate *gate = &health->windows[i].gate;
        int64_t faults_before = gate->misses + gate->failed;
        bool is_own = i == health->rule_count;
        if (is_own && seen->is_strike) record.outcome = TG_ERROR;
        if (is_own ? seen->is_over : seen->rules >> i & 1) tg_gate_add(gate, &record);
        missed |= (unsigned)(gate->misses + gate->failed > faults_before) << i;
    }
    return missed;
}

static void update_averages(tg_health *health, const tg_observation *seen, bool is_bad) {
    static const double step = 0.2;
    const tg_record *record = seen->record;
    if (record->outcome == TG_CANCELLED && !is_bad) return;
    health->failing += step * (seen->is_strike - health->failing);
    health->missing += step * (is_bad - health->missing);
    double wait_ns = (double)(record->ttft_ns >= 0 ? record->ttft_ns : record->e2e_ns);
    bool tells_wait = record->outcome == TG_OK || (record->outcome != TG_ERROR && wait_ns > health->wait_ns);
    if (tells_wait) health->wait_ns += (health->wait_ns > 0 ? step : 1) * (wait_ns - health->wait_ns);
}

static void start_afresh(tg_health *health, int64_t now_ns) {
    for (tg_health_window *window = health->windows; window <= own_window(health); window++) reopen(window);
    health->since_ns = now_ns;
    health->noted_since = health->noted;
}

/* Errors come at once and long replies late, so attempts that are still under way count as good. */
static bool is_broken(const tg_health *health, const tg_health_window *window) {
    tg_gate gate = window->gate;
    if (faults_in(&gate) < FEWEST_MISSES || gate.requests < FEWEST_MISSES) return false;
    int64_t under_way = tg_min(tg_max(window->starts - gate.requests, 0), health->in_flight);
    gate.requests += under_way;
    gate.samples += under_way;
    return fails(&gate, confidence_to_shift, gate.rule.stat != TG_STAT_MEAN);
}

static void go_down(tg_health *health, const tg_health_window *window, int64_t now_ns) {
    const tg_gate *gate = &window->gate;
    if (window == own_window(health))
        snprintf(health->reason, sizeof health->reason, "%lld of its last %lld attempts failed or missed the deadline",
                 (long long)gate->misses, (long long)gate->requests);
    else
        snprintf(health->reason, sizeof health->reason, "its last %lld attempts break %s", (long long)gate->requests,
                 gate->rule.text);
    int64_t forgiven =
        tg_min((now_ns - health->since_ns) / forgiving_ns, (health->noted - health->noted_since) / FORGIVING_ATTEMPTS);
    if (health->was_ever_down)
        health->relapses = (int)tg_min(tg_max(health->relapses + 1 - forgiven, 0), MOST_RELAPSES);
    health->is_down = health->was_ever_down = true;
    health->is_promising = false;
    health->setbacks = 0;
    health->passed_over = 0;
    health->probed_at_ns = now_ns;
    start_afresh(health, now_ns);
}

static bool watch(tg_health *health, unsigned missed, int64_t now_ns) {
    for (size_t i = 0; i <= health->rule_count; i++) {
        tg_health_window *window = &health->windows[i];
        if (!window->gate.requests) continue;
        if (!fails_as_it_stands(&window->gate) || window->gate.requests > LONGEST_WINDOW) {
            reopen(window);
        } else if (missed >> i & 1 && is_broken(health, window)) {
            go_down(health, window, now_ns);
            return true;
        }
    }
    return false;
}

static bool trial_is_over(const tg_health *health, int64_t now_ns) {
    int64_t attempts = own_window(health)->gate.requests >> health->relapses;
    return attempts >= TRIAL_ATTEMPTS ||
           (attempts >= QUIET_TRIAL_ATTEMPTS && now_ns - health->since_ns >= quiet_trial_ns << health->relapses);
}

static bool try_out(tg_health *health, const tg_observation *seen, bool is_bad, int64_t now_ns) {
    if (!is_bad && seen->record->outcome == TG_CANCELLED) return false;
    bool holds = true, is_lost = false;
    for (const tg_health_window *window = health->windows; window <= own_window(health); window++) {
        const tg_gate *gate = &window->gate;
        if (!fails_as_it_stands(gate)) continue;
        holds = false;
        is_lost |= faults_in(gate) >= gate->requests || fails(gate, confidence_to_end_trial, false);
    }
    health->is_promising = holds || !is_bad;
    health->setbacks += !health->is_promising;
    bool is_over = trial_is_over(health, now_ns);
    if (is_lost || is_over) start_afresh(health, now_ns);
    if (is_over && holds) health->is_down = false;
    return !health->is_down;
}

bool tg_health_note(tg_health *health, const tg_observation *seen, int64_t now_ns) {
    /* What began before the last decision says nothing of the time since. */
    bool is_current = seen->start_at_ns >= health->since_ns;
    unsigned missed = is_current ? add_to_windows(health, seen) : 0;
    bool is_bad = missed || seen->has_missed || seen->is_strike;
    update_averages(health, seen, is_bad);
    if (!is_current) return false;
    return health->is_down ? try_out(health, seen, is_bad, now_ns) : watch(health, missed, now_ns);
}

bool tg_health_wants_probe(tg_health *health, int64_t now_ns) {
    const probe_rate *rate = health->is_promising ? &promising_rate : &doubtful_rate;
    int64_t gap_ns = now_ns - health->probed_at_ns, between = health->passed_over++;
    /* 1, 2 and 4 seconds, and 8 in a long outage. */
    int64_t doublings = health->is_promising ? 0 : tg_min(health->setbacks, 2) + (health->setbacks > 10);
    if (health->probes_in_flight >= rate->in_flight || gap_ns < rate->least_gap_ns << doublings) return false;
    return between >= (gap_ns >= rate->quiet_gap_ns ? rate->quiet_requests_between : rate->requests_between);
}

void tg_health_begin_probe(tg_health *health, int64_t now_ns) {
    health->passed_over = 0;
    health->probed_at_ns = now_ns;
}

bool tg_health_forget(tg_health *health, int64_t now_ns) {
    if (!health->is_down || now_ns - tg_max(health->since_ns, health->probed_at_ns) < forgotten_ns) return false;
    health->is_down = false;
    start_afresh(health, now_ns);
    return true;
}

static double cost(const tg_health *health) {
    return health->wait_ns * (1 + 20 * health->failing + 4 * health->missing);
}

bool tg_health_is_better(const tg_health *health, const tg_health *other) {
    /* A target that fails at once must not look fast. */
    bool mostly_fails = health->failing > 0.5, other_mostly_fails = other->failing > 0.5;
    if (mostly_fails != other_mostly_fails) return other_mostly_fails;
    /* By a margin, so that the configured order settles near ties. */
    return mostly_fails ? health->failing < other->failing - 0.1 : cost(health) < 0.8 * cost(other);
}
