#include "load/capacity.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"

enum { IDLE_PROBES = 3, PROBE_INPUT_TOKENS = 32, PROBE_OUTPUT_TOKENS = 16 };
static const int64_t probe_slack_ns = 20 * TG_MS, first_pause_ns = 100 * TG_MS, longest_pause_ns = 2 * TG_SECOND;

typedef struct {
    tg_capacity *capacity;
    tg_session *session;
    tg_hold hold;
    int64_t began_at_ns;
    bool is_drained;
} running_step;

void tg_capacity_deinit(tg_capacity *capacity) { free(capacity->steps); }

/* A short request of one size, so that its time shows the server's state and not its own luck. TG_UNKNOWN if it fails.
 */
static int64_t probe(const running_step *self) {
    const tg_bench_plan *plan = self->capacity->plan;
    tg_workload small = tg_workload_for_calibration(&plan->workload, PROBE_INPUT_TOKENS);
    small.prompt = plan->workload.prompt;
    small.input_given = false;
    small.prefix_tokens = 0;
    small.output = tg_spread_fixed(tg_min(tg_max(1, plan->workload.output.low), PROBE_OUTPUT_TOKENS));
    tg_record *record = tg_session_probe(self->session, &small, plan->load.timeout_ns);
    if (!record) return TG_UNKNOWN;
    /* The user's check of the answer is not meant for one this short. */
    bool was_served = record->outcome == TG_OK || record->error == TG_FAULT_INVALID || record->error == TG_FAULT_EMPTY;
    int64_t took_ns = was_served ? record->e2e_ns : TG_UNKNOWN;
    tg_session_keep(self->session, record);
    return took_ns;
}

/* The median, since the first may meet a cold server. */
static void time_idle_server(running_step *self) {
    int64_t sum_ns = 0, least_ns = INT64_MAX, most_ns = 0, served = 0;
    for (int i = 0; i < IDLE_PROBES; i++) {
        int64_t took_ns = probe(self);
        if (took_ns < 0) continue;
        served++;
        sum_ns += took_ns;
        least_ns = tg_min(least_ns, took_ns);
        most_ns = tg_max(most_ns, took_ns);
    }
    self->capacity->idle_probe_ns = served == IDLE_PROBES ? sum_ns - least_ns - most_ns : served ? least_ns : 0;
}

/* A server may go on with requests whose client has left, so only a probe as quick as at first shows that it is idle.
 */
static bool await_drain(const running_step *self) {
    const tg_capacity *capacity = self->capacity;
    if (!capacity->idle_probe_ns) return true;
    int64_t give_up_at_ns = tg_now_ns() + capacity->drain_timeout_ns;
    for (int64_t pause_ns = 0; tg_session_goes_on(self->session);) {
        int64_t took_ns = probe(self);
        if (took_ns >= 0 && took_ns <= capacity->idle_probe_ns * 3 / 2 + probe_slack_ns) return true;
        if (tg_now_ns() + pause_ns >= give_up_at_ns) break;
        tg_session_wait(self->session, tg_now_ns() + pause_ns);
        pause_ns = tg_min(tg_max(first_pause_ns, 2 * pause_ns), longest_pause_ns);
    }
    return false;
}

static tg_round_order steer(void *user, int64_t in_flight) {
    running_step *self = user;
    return tg_hold_tick(&self->hold, tg_now_ns() - self->began_at_ns, in_flight);
}

static void announce(const running_step *self, const char *activity) {
    tg_progress *progress = self->capacity->plan->progress;
    if (progress) tg_progress_begin(progress, activity, TG_UNKNOWN, TG_UNKNOWN, tg_now_ns());
}

static void measure(void *user, tg_session *session) {
    running_step *self = user;
    tg_capacity *capacity = self->capacity;
    tg_bench_plan *plan = capacity->plan;
    self->session = session;
    session->next_warmup_number += capacity->next_warmup_number;
    if (capacity->count) {
        session->was_served = true; /* so a refusal now is a result, and not a wrong key */
        announce(self, "waiting for the server to drain");
        self->is_drained = await_drain(self);
    } else {
        capacity->unloaded_request_s = tg_session_request_s(session);
        time_idle_server(self);
    }
    capacity->next_warmup_number = session->next_warmup_number;
    tg_bench_connect_ahead(session, &plan->load, capacity->unloaded_request_s);
    announce(self, NULL);
    self->hold.unloaded_request_s = fmax(capacity->unloaded_request_s, tg_ns_to_s(capacity->idle_probe_ns));
    session->steer = steer;
    session->steer_user = self;
    self->began_at_ns = tg_now_ns();
    capacity->next_number = tg_session_measure(session, &plan->load, &plan->workload, capacity->next_number);
}

void tg_capacity_prepare(tg_capacity *capacity, const tg_step *step) {
    tg_bench_plan *plan = capacity->plan;
    *(capacity->range.is_rate ? &plan->load.rate_per_s : &plan->load.concurrency) = tg_stages_steady(step->load);
    plan->load.requests = plan->load.duration_ns = plan->load.samples = TG_UNKNOWN;
    plan->is_calibrated = capacity->count > 0;
    if (capacity->count) plan->warmup = 0;
}

static void add_step(tg_capacity *capacity, const running_step *ended, const tg_analysis *analysis) {
    tg_step step = tg_hold_judge(&ended->hold, &analysis->summary);
    if (step.verdict == TG_FAIL && !ended->is_drained) {
        step.verdict = TG_INCONCLUSIVE;
        step.reason = TG_STEP_NOT_DRAINED;
    }
    /* The warm-up of a dataset is made up, and may be far quicker than its samples. */
    if (!capacity->count && ended->hold.is_held && ended->hold.is_steady && analysis->tally.outcomes[TG_OK])
        capacity->unloaded_request_s = tg_histogram_mean(&analysis->tally.metrics[TG_E2E]) / 1e3;
    capacity->steps = tg_grow(capacity->steps, &capacity->capacity, capacity->count + 1, sizeof step);
    capacity->steps[capacity->count++] = step;
}

bool tg_capacity_run_step(tg_capacity *capacity, const tg_step *step, tg_run *run, tg_error *err) {
    tg_bench_plan *plan = capacity->plan;
    running_step self = {.capacity = capacity,
                         .is_drained = true,
                         .hold = {.step = *step,
                                  .is_rate = capacity->range.is_rate,
                                  .length = capacity->length,
                                  .confidence = run->manifest.confidence,
                                  .tally = &run->analysis.tally}};
    int64_t threads = plan->threads; /* A run lowers them to its concurrency. */
    run->manifest.until_decided = !tg_step_length_is_fixed(capacity->length) && run->manifest.confidence > 0;
    plan->measure = measure;
    plan->measure_user = &self;
    bool succeeded = tg_bench_run(plan, run, err);
    plan->measure_user = NULL;
    plan->threads = threads;
    if (run->folder.path && run->manifest.state != TG_RUN_NOT_STARTED) add_step(capacity, &self, &run->analysis);
    tg_hold_deinit(&self.hold);
    return succeeded;
}

double tg_capacity_most_requests(const tg_capacity *capacity, const tg_rules *rules, double request_s) {
    enum { MOST_STEPS = 128 };
    tg_step steps[MOST_STEPS] = {0};
    double requests = IDLE_PROBES - 1;
    for (size_t count = 0; count < MOST_STEPS && tg_capacity_next(&capacity->range, steps, count, &steps[count]);
         count++) {
        tg_hold hold = {.step = steps[count], .is_rate = capacity->range.is_rate, .length = capacity->length};
        requests += tg_hold_most_requests(&hold, rules, request_s) + 1;
        steps[count].verdict = steps[count].load < capacity->range.to ? TG_PASS : TG_FAIL;
    }
    return requests;
}
