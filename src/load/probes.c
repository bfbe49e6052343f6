#include "load/probes.h"

#include <math.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "diagnose/sketch.h"
#include "load/calibrate.h"
#include "run/verdict.h"

enum {
    CYCLES = 5,
    MOST_CALIBRATIONS = 3,
    SHORT_PROMPT_TOKENS = 16,
    SHORT_REPLY_TOKENS = 4,
    SHORTEST_RESPONSES_REPLY = 16, /* that API refuses a lower limit */
    /* The load may end once it has had all three, and its gates are decided. */
    ENOUGH_REQUESTS = 200,
    ENOUGH_ROUNDS = 5,
    ENOUGH_SECONDS = 3,
    /* Refusals come at once, so waiting for enough replies would flood a server that asks for less. */
    ENOUGH_ERRORS = 1000,
};

/* Shares of the whole time: no probe begins after the first, and none lasts beyond the second. */
static const double probing_share = 0.4, last_probe_share = 0.6;

static int64_t instant_at(const tg_probes *self, double share) {
    return self->began_at_ns + llround(share * (double)self->duration_ns);
}

/* One at a time is within any concurrency, but may be above a rate. */
static int64_t next_turn_at_ns(const tg_probes *self) {
    const tg_load *load = &self->plan->load;
    if (!self->sent_at_ns) return 0;
    if (!tg_load_is_open(load)) return self->ended_at_ns + tg_max(load->think_ns, 0);
    double rate_per_s = load->trace ? tg_load_trace_rate_per_s(load) : tg_stages_peak(&load->rate_per_s);
    return self->sent_at_ns + llround(fmin(1 / rate_per_s, 1e6) * (double)TG_SECOND);
}

/* False if there is no time for a request that takes so long. */
static bool await_turn(tg_probes *self, int64_t expected_ns) {
    int64_t at_ns = tg_max(next_turn_at_ns(self), tg_now_ns());
    if (at_ns + expected_ns > instant_at(self, probing_share)) return false;
    tg_session_wait(self->session, at_ns);
    self->sent_at_ns = tg_now_ns();
    return tg_session_goes_on(self->session);
}

static tg_workload like_the_users(const tg_workload *workload) {
    tg_workload alone = tg_workload_for_warmup(workload);
    if (!workload->dataset && !workload->trace) return alone;
    tg_workload_size size = tg_workload_measure(workload);
    alone.input = tg_spread_fixed(tg_max(llround(size.mean_input), workload->prefix_tokens + SHORT_PROMPT_TOKENS));
    alone.output = tg_spread_fixed(tg_max(llround(size.mean_output), 1));
    alone.input_given = true;
    return alone;
}

static tg_spread short_reply(const tg_bench_plan *plan) {
    bool has_minimum = plan->endpoint->dialect == &tg_responses_dialect;
    return tg_spread_fixed(has_minimum ? SHORTEST_RESPONSES_REPLY : SHORT_REPLY_TOKENS);
}

/* No longer than the user's own, so that it fits the model and costs no more. */
static int64_t long_prompt_tokens(const tg_workload *workload) {
    return llround(tg_workload_measure(workload).mean_input);
}

static tg_workload workload_of(const tg_bench_plan *plan, tg_probe probe) {
    if (probe == TG_PROBE_ALONE) return like_the_users(&plan->workload);
    int64_t tokens = probe == TG_PROBE_SHORT ? SHORT_PROMPT_TOKENS : long_prompt_tokens(&plan->workload);
    tg_workload made = tg_workload_for_calibration(&plan->workload, tokens);
    made.output = short_reply(plan);
    made.salt++; /* so that its prefix is not the user's */
    made.prefix_tokens = probe == TG_PROBE_REPEATED ? tokens - tg_max(tokens / 8, SHORT_PROMPT_TOKENS) : 0;
    made.cache = TG_CACHE_WARM;
    made.marks_prefix = plan->workload.marks_prefix;
    return made;
}

/* Gives how long it took. */
static int64_t send_probe(tg_probes *self, tg_probe probe) {
    tg_session *session = self->session;
    tg_slice own_labels = session->labels;
    tg_buf labels = {0};
    tg_buf_printf(&labels, "%.*s%s\"" TG_LABEL_PROBE "\":\"%s\"", TG_SLICE_ARG(own_labels), own_labels.len ? "," : "",
                  tg_probe_names[probe]);
    session->labels = tg_buf_slice(&labels);
    tg_workload workload = workload_of(self->plan, probe);
    tg_record *record = tg_session_probe(session, &workload, self->plan->load.timeout_ns);
    if (record) tg_session_keep(session, record);
    session->labels = own_labels;
    tg_buf_deinit(&labels);
    self->ended_at_ns = tg_now_ns();
    return self->ended_at_ns - self->sent_at_ns;
}

static void calibrate(tg_probes *self) {
    tg_workload *workload = &self->plan->workload, brief = *workload;
    if (workload->scale.count || !workload->input_given || !await_turn(self, 0)) return;
    bool is_paced = next_turn_at_ns(self) > self->ended_at_ns;
    brief.output = short_reply(self->plan);
    tg_calibrate_by_usage(self->session, &brief, is_paced ? 1 : MOST_CALIBRATIONS, self->plan->load.timeout_ns);
    workload->scale = brief.scale;
    self->ended_at_ns = tg_now_ns();
}

/* The kinds take turns, so that a drift in the server's speed hits them alike. */
static void send_probes(void *untyped, tg_session *session) {
    static const tg_probe cycle[] = {TG_PROBE_SHORT, TG_PROBE_LONG, TG_PROBE_REPEATED, TG_PROBE_ALONE};
    tg_probes *self = untyped;
    self->session = session;
    self->began_at_ns = self->sent_at_ns = tg_now_ns();
    if (session->progress) tg_progress_begin(session->progress, "probing", TG_UNKNOWN, TG_UNKNOWN, self->began_at_ns);
    session->cancel_at_ns = instant_at(self, last_probe_share);
    send_probe(self, TG_PROBE_ALONE); /* The very first, which shows a cold start. */
    calibrate(self);
    bool has_long_prompts = long_prompt_tokens(&self->plan->workload) >= (int64_t)3 * SHORT_PROMPT_TOKENS;
    int64_t took_ns[TG_PROBE_COUNT] = {0};
    for (size_t i = 0; i < CYCLES * TG_COUNT(cycle); i++) {
        tg_probe probe = cycle[i % TG_COUNT(cycle)];
        if (!has_long_prompts && (probe == TG_PROBE_LONG || probe == TG_PROBE_REPEATED)) continue;
        if (await_turn(self, took_ns[probe])) took_ns[probe] = send_probe(self, probe);
    }
    session->cancel_at_ns = instant_at(self, 1);
}

static bool has_the_evidence(const tg_probes *self) {
    const tg_tally *tally = &self->session->analysis->tally;
    int64_t replies = tg_max(ENOUGH_REQUESTS, ENOUGH_ROUNDS * tg_load_slots(&self->plan->load));
    bool are_enough = tally->outcomes[TG_OK] >= replies || tally->outcomes[TG_ERROR] >= tg_max(ENOUGH_ERRORS, replies);
    if (!are_enough || tg_now_ns() - self->load_at_ns < ENOUGH_SECONDS * TG_SECOND) return false;
    for (const tg_gate *gate = tally->gates; gate < tally->gates + tally->gate_count; gate++)
        if (gate->requests && !tg_gate_is_decided(gate, self->session->manifest->confidence)) return false;
    return true;
}

/* Stops sending in time for the slow requests to end too, but sends for half of the load's time at least. */
static tg_round_order steer(void *untyped, int64_t in_flight) {
    (void)in_flight;
    const tg_probes *self = untyped;
    const tg_histogram *times_ms = &self->session->analysis->tally.metrics[TG_E2E];
    int64_t end_at_ns = instant_at(self, 1),
            slow_ns = times_ms->count ? llround(1.2 * times_ms->max * (double)TG_MS) : 0;
    bool is_late = tg_now_ns() >= end_at_ns - tg_min(slow_ns, (end_at_ns - self->load_at_ns) / 2);
    return is_late || (self->may_end_early && has_the_evidence(self)) ? TG_ROUND_DRAIN : TG_ROUND_GO_ON;
}

static void send_load(void *untyped, tg_session *session) {
    tg_probes *self = untyped;
    tg_load load = self->plan->load;
    self->load_at_ns = tg_now_ns();
    load.duration_ns = tg_max(tg_min(load.duration_ns, instant_at(self, 1) - self->load_at_ns), 0);
    if (session->progress) tg_progress_begin(session->progress, NULL, TG_UNKNOWN, load.duration_ns, self->load_at_ns);
    session->steer = steer;
    session->steer_user = self;
    tg_session_measure(session, &load, &self->plan->workload, 0);
}

void tg_probes_attach(tg_probes *probes, tg_bench_plan *plan, tg_manifest *manifest, int64_t duration_ns,
                      int64_t requests) {
    tg_load *load = &plan->load;
    bool compares_halves = plan->workload.prefix_tokens && plan->workload.cache == TG_CACHE_BOTH;
    *probes = (tg_probes){.plan = plan,
                          .duration_ns = duration_ns,
                          .may_end_early = requests < 0 && !load->trace && !compares_halves &&
                                           !tg_stages_are_timed(tg_load_levels(load))};
    if (!load->trace) load->requests = requests;
    load->samples = TG_UNKNOWN;
    load->duration_ns = load->duration_ns < 0 ? duration_ns : tg_min(load->duration_ns, duration_ns);
    manifest->until_decided = probes->may_end_early && manifest->rules.count && manifest->confidence > 0;
    plan->probe = send_probes;
    plan->most_probes = 1 + MOST_CALIBRATIONS + CYCLES * (TG_PROBE_COUNT - 1);
    plan->measure = send_load;
    plan->measure_user = probes;
}
