#include "load/interleave.h"

#include <math.h>

#include "base/clock.h"
#include "base/signals.h"

/* A turn begins with an idle server and ends by draining it, so it must be long enough for the load in between. */
enum { ROUNDS_IN_A_TURN = 4, FEWEST_ARRIVALS_IN_A_TURN = 10, FEWEST_TURNS = 4 };
static const double open_turn_s = 2;

typedef struct {
    const tg_interleaving *both;
    tg_session *sessions[TG_SIDES];
    tg_error problems[TG_SIDES];
    bool was_stopped[TG_SIDES]; /* by the other side's problem */
    atomic_bool must_stop;
} pairing;

static int64_t turn_size(const tg_load *load) {
    int64_t slots = tg_load_is_open(load) ? 1 : tg_load_slots(load), size = ROUNDS_IN_A_TURN * slots;
    if (tg_load_is_open(load))
        size = tg_max(FEWEST_ARRIVALS_IN_A_TURN, llround(open_turn_s * tg_stages_peak(&load->rate_per_s)));
    else if (slots == 1 && load->think_ns <= 0)
        size = 1;
    double requests = tg_load_is_open(load) ? tg_load_expected_requests(load, 0)
                      : load->requests < 0  ? INFINITY
                                            : (double)load->requests;
    return tg_max(slots, llround(fmin((double)size, requests / FEWEST_TURNS)));
}

/* Gives the number that the side's next turn starts from. */
static int64_t take_turn(tg_session *session, const tg_bench_plan *plan, int64_t number) {
    tg_load turn = plan->load;
    turn.duration_ns = TG_UNKNOWN;
    turn.samples = tg_min(turn_size(&plan->load), plan->load.samples < 0 ? INT64_MAX : plan->load.samples - number);
    if (turn.requests >= 0) turn.requests -= session->analysis->tally.total;
    if (!turn.samples || !turn.requests) return number;
    if (session->round++) tg_bench_connect_ahead(session, &turn, tg_session_request_s(session));
    return tg_session_measure(session, &turn, &plan->workload, number);
}

static bool both_go_on(const pairing *self) {
    return tg_session_goes_on(self->sessions[TG_A]) && tg_session_goes_on(self->sessions[TG_B]);
}

/* Each goes first in every other pair, so neither gains from a steady drift or from a cache that the other has filled.
 */
static void take_turns(pairing *self) {
    int64_t duration_ns = self->both->plans[TG_A]->load.duration_ns, began_at_ns = tg_now_ns();
    int64_t numbers[TG_SIDES] = {0};
    for (size_t first = TG_A; duration_ns < 0 || tg_now_ns() - began_at_ns < duration_ns; first ^= 1) {
        int64_t before = numbers[TG_A] + numbers[TG_B];
        for (size_t i = 0; i < TG_SIDES && both_go_on(self); i++) {
            size_t side = first ^ i;
            numbers[side] = take_turn(self->sessions[side], self->both->plans[side], numbers[side]);
        }
        if (numbers[TG_A] + numbers[TG_B] == before) return;
    }
}

static tg_round_order follow_other(void *user, int64_t in_flight) {
    (void)in_flight;
    return atomic_load(&((pairing *)user)->must_stop) ? TG_ROUND_CANCEL : TG_ROUND_GO_ON;
}

static bool has_failed(const tg_session *session) { return session->problem.kind || session->refused_status; }

static void send_whole(pairing *self, tg_side_id side) {
    tg_session *session = self->sessions[side];
    session->steer = follow_other;
    session->steer_user = self;
    tg_session_measure(session, &self->both->plans[side]->load, &self->both->plans[side]->workload, 0);
    if (has_failed(session)) atomic_store(&self->must_stop, true);
}

static void *send_b(void *user) {
    send_whole(user, TG_B);
    return NULL;
}

static void send_side_by_side(pairing *self) {
    self->sessions[TG_B]->progress = NULL;
    pthread_t thread;
    int status = tg_thread_start(&thread, send_b, self);
    if (status != 0) {
        tg_error_set(&self->sessions[TG_B]->problem, TG_ERR_RUN, "use fewer --threads", "cannot start a thread: %s",
                     strerror(status));
        return;
    }
    send_whole(self, TG_A);
    pthread_join(thread, NULL);
}

static void stop_for_other(pairing *self, tg_side_id side) {
    if (has_failed(self->sessions[side])) return;
    self->was_stopped[side] = true;
    tg_error_set(&self->sessions[side]->problem, TG_ERR_RUN, NULL, "the other side could not go on");
}

static void on_both_warm(void *user, tg_session *session) {
    pairing *self = user;
    tg_bench_plan *a = self->both->plans[TG_A];
    self->sessions[TG_B] = session;
    a->workload.scale = self->both->plans[TG_B]->workload.scale;
    tg_bench_connect_ahead(self->sessions[TG_A], &a->load, tg_session_request_s(self->sessions[TG_A]));
    if (a->progress)
        tg_progress_begin(a->progress, NULL, a->load.duration_ns >= 0 ? TG_UNKNOWN : a->load.requests,
                          a->load.duration_ns, tg_now_ns());
    (self->both->side_by_side ? send_side_by_side : take_turns)(self);
    if (has_failed(self->sessions[TG_A])) stop_for_other(self, TG_B);
}

/* B's whole run stands inside A's, so that both are under way when the load is sent. Made-up prompts are the same
 * text only at the same scale, so B goes on from what A has learnt. */
static void on_a_warm(void *user, tg_session *session) {
    pairing *self = user;
    const tg_bench_plan *a = self->both->plans[TG_A];
    tg_bench_plan *b = self->both->plans[TG_B];
    self->sessions[TG_A] = session;
    b->workload.scale = a->workload.scale;
    b->is_calibrated = a->workload.scale.count > 0;
    b->progress = a->progress;
    b->measure = on_both_warm;
    b->measure_user = self;
    if (!tg_bench_run(b, self->both->runs[TG_B], &self->problems[TG_B])) stop_for_other(self, TG_A);
}

bool tg_interleave_run(const tg_interleaving *both, tg_error *err) {
    const tg_load *load = &both->plans[TG_A]->load;
    int64_t slots = tg_min(tg_load_slots(load), load->requests < 0 ? INT64_MAX : load->requests);
    if (!tg_load_is_open(load) && TG_SIDES * slots > tg_bench_most_slots(both->plans[TG_A]))
        return tg_fail(err, TG_ERR_RUN, "raise the open-file limit (ulimit -n), or lower --concurrency",
                       "each side keeps its own connections open, and the limit on open files has no room for both");
    pairing self = {.both = both};
    both->plans[TG_A]->measure = on_a_warm;
    both->plans[TG_A]->measure_user = &self;
    tg_bench_run(both->plans[TG_A], both->runs[TG_A], &self.problems[TG_A]);
    for (size_t side = 0; side < TG_SIDES; side++) both->plans[side]->measure_user = NULL;
    for (size_t side = 0; side < TG_SIDES; side++) {
        if (!self.problems[side].kind || self.was_stopped[side]) continue;
        *err = self.problems[side];
        tg_error_locate(err, "%s", tg_side_letter(side));
        return false;
    }
    return true;
}
