#include "load/session.h"

#include <math.h>

#include "base/clock.h"
#include "base/signals.h"
#include "load/share.h"

/* Far from the measured requests' numbers, so that no warm-up prompt is one of theirs. */
static const int64_t first_warmup_number = 900000000;
enum { DOUBTFUL_REFUSALS_TO_STOP = 3 };

bool tg_session_goes_on(const tg_session *session) {
    return !session->problem.kind && !session->refused_status && !tg_interrupted() &&
           !(session->spend && atomic_load(&tg_spend_account(session->spend)->exhausted));
}

double tg_session_request_s(const tg_session *session) {
    return session->answered ? tg_ns_to_s(session->answered_ns) / (double)session->answered : 0;
}

static bool says_any(const tg_record *record, const char *const *phrases) {
    for (; *phrases; phrases++)
        if (tg_slice_has_nocase(tg_buf_slice(&record->error_message), tg_slice_of(*phrases))) return true;
    return false;
}

/* Whether every other request would get the same answer. */
static bool weigh_refusal(tg_session *session, const tg_record *record) {
    /* "This model's maximum context length" is about one request, and not about the model's name. */
    static const char *const model[] = {"model", NULL}, *const of_length[] = {"context", "length", "long", NULL};
    static const char *const of_name[] = {"not found", "not exist", "no such", "unknown model", "invalid model", NULL};
    int64_t status = record->status;
    if (status / 100 == 3 || (status >= 401 && status <= 405) || status == 407) return true;
    if ((status != 400 && status != 422) || !says_any(record, model) || says_any(record, of_length)) return false;
    return says_any(record, of_name) || ++session->doubtful_refusals >= DOUBTFUL_REFUSALS_TO_STOP;
}

/* After it is stored, which it is without a route. */
static void show_to_watch(const tg_session_watch *watched, tg_record *record) {
    tg_buf_add_str(&record->route, watched->route);
    tg_buf_add_str(&record->upstream, watched->upstream);
    tg_watch_add(watched->watch, record);
}

/* A shard counts its own requests from 0, and its warm-up ends before the measured ones begin. */
static int64_t id_in_plan(const tg_session *session, const tg_record *record) {
    if (record->warmup) return tg_shard_nth(session->share->shard, record->id);
    return session->first_measured_id + tg_share_nth(session->share, record->id - session->analysis->tally.warmup);
}

void tg_session_keep(tg_session *session, tg_record *record) {
    session->was_served |= record->status / 100 == 2;
    if (!session->was_served && !session->refused_status && weigh_refusal(session, record)) {
        session->refused_status = record->status;
        tg_slice_copy(tg_buf_slice(&record->error_message), session->refusal, sizeof session->refusal);
    }
    if (record->outcome == TG_OK && !record->cold_start) {
        session->answered++;
        session->answered_ns += record->e2e_ns;
    }
    if (session->round) record->round = session->round;
    if (session->share) record->id = id_in_plan(session, record);
    tg_folder_append(session->folder, record);
    tg_analysis_add(session->analysis, record);
    if (session->watched) show_to_watch(session->watched, record);
    tg_crew_recycle(session->crew, record);
}

static void on_record(void *user, tg_record *record) { tg_session_keep(user, record); }

static tg_round_order on_tick(void *user, int64_t in_flight) {
    tg_session *session = user;
    if (!session->problem.kind) tg_folder_flush(session->folder, &session->problem);
    if (session->watched) session->watched->in_flight = in_flight;
    if (session->progress) tg_progress_update(session->progress, &session->analysis->tally, in_flight, tg_now_ns());
    if (session->cancel_at_ns && tg_now_ns() >= session->cancel_at_ns) return TG_ROUND_CANCEL;
    return session->problem.kind || session->refused_status || tg_interrupted() ? TG_ROUND_CANCEL : TG_ROUND_GO_ON;
}

static tg_round_order on_measuring_tick(void *user, int64_t in_flight) {
    const tg_session *session = user;
    tg_round_order order = on_tick(user, in_flight);
    if (order == TG_ROUND_GO_ON && session->steer) return session->steer(session->steer_user, in_flight);
    return order == TG_ROUND_GO_ON && session->has_enough && session->has_enough(session) ? TG_ROUND_DRAIN : order;
}

static tg_round_result run(tg_session *session, tg_round *round, const tg_round_watcher *watcher) {
    tg_round_result result = {round->first_number, NAN, TG_UNKNOWN};
    tg_error problem;
    round->labels = session->labels;
    if (tg_session_goes_on(session) && !tg_crew_run(session->crew, round, watcher, &result, &problem))
        session->problem = problem;
    return result;
}

void tg_session_wait(tg_session *session, int64_t until_ns) {
    const int64_t tick_ns = 25 * TG_MS;
    while (tg_now_ns() < until_ns && tg_session_goes_on(session) && on_tick(session, 0) == TG_ROUND_GO_ON) {
        struct timespec wake = tg_ns_timespec(tg_min(until_ns, tg_now_ns() + tick_ns));
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
    }
}

int64_t tg_session_measure(tg_session *session, const tg_load *load, const tg_workload *workload,
                           int64_t first_number) {
    tg_round round = {.load = *load, .workload = workload, .first_number = first_number};
    bool has_start = session->manifest->start_at_us >= 0 && !session->has_measured;
    if (has_start) round.not_before_ns = tg_crew_instant_ns(session->crew, session->manifest->start_at_us);
    tg_round_result result = run(session, &round, &(tg_round_watcher){on_record, on_measuring_tick, session});
    session->has_measured = true;
    if (has_start && result.began_at_ns >= 0) session->manifest->late_ns = result.began_at_ns - round.not_before_ns;
    session->manifest->cpu_share = fmax(session->manifest->cpu_share, result.cpu_share);
    return result.next_number;
}

static void run_warmup(tg_session *session, const tg_load *load, const tg_workload *workload,
                       const tg_round_watcher *watcher) {
    tg_round round = {.load = *load,
                      .workload = workload,
                      .warmup = true,
                      .first_number = first_warmup_number + session->next_warmup_number};
    session->next_warmup_number = run(session, &round, watcher).next_number - first_warmup_number;
}

void tg_session_warm_up(tg_session *session, const tg_load *load, const tg_workload *workload) {
    tg_load own = *load;
    int64_t first_number = first_warmup_number + session->next_warmup_number, samples;
    if (session->share &&
        !tg_share_take(&own, session->share->shard, workload, first_number, &samples, &session->problem))
        return;
    if (own.requests) run_warmup(session, &own, workload, &(tg_round_watcher){on_record, on_tick, session});
}

typedef struct {
    tg_session *session;
    tg_record *record;
} probe;

static void on_probe_record(void *user, tg_record *record) { ((probe *)user)->record = record; }
static tg_round_order on_probe_tick(void *user, int64_t in_flight) {
    return on_tick(((probe *)user)->session, in_flight);
}

tg_record *tg_session_probe(tg_session *session, const tg_workload *workload, int64_t timeout_ns) {
    probe sent = {.session = session};
    tg_load load = tg_load_closed(1, 1, timeout_ns);
    run_warmup(session, &load, workload, &(tg_round_watcher){on_probe_record, on_probe_tick, &sent});
    return sent.record;
}
