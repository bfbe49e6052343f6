#include "load/bench.h"

#include <math.h>

#include "base/clock.h"
#include "base/signals.h"
#include "base/units.h"
#include "llm/models.h"
#include "load/calibrate.h"
#include "load/share.h"
#include "run/verdict.h"

/* The folder, the loops and the standard streams. */
enum { FILES_BESIDE_CONNECTIONS = 16, FILES_FOR_A_THREAD = 8 };
/* No verdict is taken from fewer, or from a closed loop that has not gone round twice. */
enum { FEWEST_FOR_A_VERDICT = 20, ROUNDS_FOR_A_VERDICT = 2 };
/* Servers close idle connections, so they are topped up this long before the start. */
static const int64_t connecting_lead_ns = TG_SECOND;
/* Each shard calibrates by itself, with prompt numbers beyond those of any warm-up. */
enum { FIRST_PROBE_OF_SHARDS = 20000000, NUMBERS_FOR_PROBES = 100 };

void tg_run_init(tg_run *run) {
    *run = (tg_run){0};
    tg_manifest_init(&run->manifest);
}

void tg_run_deinit(tg_run *run) {
    tg_manifest_deinit(&run->manifest);
    tg_analysis_deinit(&run->analysis);
    tg_folder_deinit(&run->folder);
}

void tg_run_store(const tg_run *run, tg_error *err) {
    tg_error not_stored;
    if (run->folder.path && !tg_analysis_store(&run->analysis, run->folder.path, &not_stored) && !err->kind)
        *err = not_stored;
}

void tg_bench_settle_count(tg_bench_plan *plan, tg_manifest *manifest) {
    tg_load *load = &plan->load;
    const tg_workload *workload = &plan->workload;
    if (load->trace)
        load->requests = tg_min(load->requests < 0 ? INT64_MAX : load->requests, tg_trace_count(load->trace));
    if (load->requests >= 0 || load->duration_ns >= 0) return;
    int64_t budget = 0;
    for (size_t i = 0; i < manifest->rules.count; i++)
        budget = tg_max(budget, tg_rule_request_budget(&manifest->rules.items[i]));
    manifest->until_decided = budget && manifest->confidence > 0 && !manifest->shard.count &&
                              !(workload->prefix_tokens && workload->cache == TG_CACHE_BOTH);
    if (manifest->until_decided) {
        load->requests = budget;
    } else if (workload->dataset) {
        load->requests = tg_dataset_describe(workload->dataset)->turns;
        load->samples = tg_dataset_count(workload->dataset);
    } else {
        load->requests = tg_max(tg_load_default_requests(load), budget / 10);
    }
}

static const tg_load *own_load(const tg_bench_plan *plan) {
    return plan->share.shard.count ? &plan->share : &plan->load;
}

typedef struct {
    tg_session session;
    const tg_bench_plan *plan;
} bench;

/* One failed gate decides the run. A gate with nothing to measure will never be decided, and holds nothing up. */
static bool is_decided(const tg_session *session) {
    const tg_load *load = &TG_OWNER(session, bench, session)->plan->load;
    const tg_tally *tally = &session->analysis->tally;
    int64_t users = tg_load_is_open(load) ? 0 : tg_load_slots(load);
    if (tally->total < tg_max(FEWEST_FOR_A_VERDICT, ROUNDS_FOR_A_VERDICT * users)) return false;
    tg_test test = {.confidence = session->manifest->confidence, .anytime = true};
    bool all_decided = true;
    for (const tg_gate *gate = tally->gates; gate < tally->gates + tally->gate_count; gate++) {
        bool decided = tg_gate_is_decided(gate, test.confidence);
        if (decided && tg_gate_judge(gate, test, false).verdict == TG_FAIL) return true;
        all_decided &= decided || (!gate->requests && tally->total >= tg_load_default_requests(load));
    }
    return all_decided;
}

static int64_t start_at_ns(const tg_session *session) {
    return session->manifest->start_at_us < 0 ? 0 : tg_crew_instant_ns(session->crew, session->manifest->start_at_us);
}

static void announce(const bench *self, const char *activity, int64_t requests, int64_t duration_ns) {
    int64_t from_ns = tg_max(tg_now_ns(), activity ? 0 : start_at_ns(&self->session));
    if (self->plan->progress) tg_progress_begin(self->plan->progress, activity, requests, duration_ns, from_ns);
}

/* The calls that were under way when the gates were decided are the slow ones, and may undo the verdict. */
static void measure(bench *self) {
    tg_session *session = &self->session;
    tg_load load = *own_load(self->plan);
    bool until_decided = session->manifest->until_decided;
    announce(self, NULL, until_decided || load.duration_ns >= 0 ? TG_UNKNOWN : load.requests, load.duration_ns);
    session->has_enough = until_decided ? is_decided : NULL;
    int64_t number = 0;
    do {
        number = tg_session_measure(session, &load, &self->plan->workload, number);
        load.requests = self->plan->load.requests - session->analysis->tally.total;
    } while (until_decided && load.requests > 0 && tg_session_goes_on(session) && !is_decided(session));
}

/* Gives how many requests it sent. Every shard sends as many as one machine would, and so learns the same. */
static int64_t calibrate(bench *self, tg_workload *workload) {
    tg_session *session = &self->session;
    const tg_bench_plan *plan = self->plan;
    tg_shard shard = plan->share.shard;
    /* A warm prefix has its final text only after calibration, and needs one request to be cached. */
    int64_t most = plan->warmup - (workload->prefix_tokens && workload->cache != TG_CACHE_COLD);
    if (shard.index) session->next_warmup_number = FIRST_PROBE_OF_SHARDS + shard.index * NUMBERS_FOR_PROBES;
    int64_t sent = tg_calibrate_by_usage(session, workload, most, plan->load.timeout_ns);
    if (!shard.count) return sent;
    session->next_warmup_number = sent;
    int64_t longest = tg_workload_measure(workload).longest_input;
    if (longest) session->manifest->prompt_words = tg_scale_words(&workload->scale, longest);
    return sent;
}

static void warm_up(bench *self, tg_workload *workload) {
    const tg_bench_plan *plan = self->plan;
    if (plan->warmup) announce(self, "warming up", TG_UNKNOWN, TG_UNKNOWN);
    int64_t left = plan->warmup - calibrate(self, workload);
    if (left <= 0) return;
    tg_load load = tg_load_for_warmup(&plan->load, left);
    tg_workload made_up = tg_workload_for_warmup(workload);
    tg_session_warm_up(&self->session, &load, &made_up);
}

/* If the server has gone by now, the measured requests are what records that. */
void tg_bench_connect_ahead(tg_session *session, const tg_load *load, double request_s) {
    tg_error recorded_later;
    if (tg_session_goes_on(session))
        tg_crew_connect(session->crew, tg_load_connections(load, request_s), &recorded_later);
}

static void connect_ahead(bench *self) {
    tg_bench_connect_ahead(&self->session, own_load(self->plan), tg_session_request_s(&self->session));
}

static void wait_for_start(bench *self) {
    int64_t left_ns = start_at_ns(&self->session) - tg_now_ns();
    if (left_ns <= connecting_lead_ns) return;
    announce(self, "waiting for the start after the warm-up", TG_UNKNOWN, left_ns);
    tg_session_wait(&self->session, start_at_ns(&self->session) - connecting_lead_ns);
    connect_ahead(self);
}

static int64_t other_files(const tg_bench_plan *plan) {
    return FILES_BESIDE_CONNECTIONS + FILES_FOR_A_THREAD * plan->threads;
}

int64_t tg_bench_most_slots(const tg_bench_plan *plan) { return tg_raise_file_limit() - other_files(plan); }

static bool check_file_limit(const tg_bench_plan *plan, tg_error *err) {
    int64_t limit = tg_raise_file_limit(), slots = tg_load_own_slots(own_load(plan));
    if (plan->load.requests >= 0) slots = tg_min(slots, plan->load.requests);
    int64_t needed = slots + other_files(plan);
    if (needed <= limit || tg_load_is_open(&plan->load)) return true;
    tg_error_set(err, TG_ERR_RUN, NULL, "--concurrency %s needs %s open files, and the hard limit is %s",
                 tg_show_count(tg_load_slots(&plan->load)).text, tg_show_count(needed).text, tg_show_count(limit).text);
    tg_error_advise(err, "raise the open-file limit (ulimit -n %lld as root, or LimitNOFILE), or lower --concurrency",
                    (long long)needed);
    return false;
}

static void run_rounds(bench *self, tg_bench_plan *plan) {
    tg_session *session = &self->session;
    if (plan->cold_start.command) {
        announce(self, "timing cold starts", TG_UNKNOWN, TG_UNKNOWN);
        tg_workload made_up = tg_workload_for_warmup(&plan->workload);
        tg_cold_start_run(session, &plan->cold_start, &made_up);
        if (tg_session_goes_on(session)) tg_calibrate_by_counter(plan->endpoint, &plan->workload);
    }
    if (plan->probe) plan->probe(plan->measure_user, session);
    warm_up(self, &plan->workload);
    connect_ahead(self);
    wait_for_start(self);
    if (!tg_session_goes_on(session)) return;
    if (plan->measure)
        plan->measure(plan->measure_user, session);
    else
        measure(self);
}

static void run_sampled(bench *self, tg_bench_plan *plan) {
    tg_session *session = &self->session;
    const char *folder = session->folder->path;
    tg_metrics_sampler *sampler =
        plan->metrics ? tg_metrics_sampler_start(plan->metrics, folder, &session->problem) : NULL;
    run_rounds(self, plan);
    tg_error problem;
    bool was_kept = !sampler || (tg_metrics_sampler_stop(sampler, &problem) &&
                                 tg_analysis_add_servers(session->analysis, folder, &problem));
    if (!was_kept && !session->problem.kind) session->problem = problem;
}

static tg_run_state conclude(tg_session *session) {
    if (session->refused_status) {
        tg_explain_refusal(session->endpoint, session->refused_status, session->refusal, &session->problem);
        return TG_RUN_NOT_STARTED;
    }
    const tg_tally *tally = &session->analysis->tally;
    if (tg_interrupted() && session->manifest->start_at_us >= 0 && !tally->total && !tally->cold.trials) {
        tg_error_set(&session->problem, TG_ERR_RUN, NULL, "interrupted before the start, so nothing was measured");
        return TG_RUN_NOT_STARTED;
    }
    if (tg_interrupted()) return TG_RUN_INTERRUPTED;
    if (tg_session_goes_on(session)) return TG_RUN_COMPLETE;
    if (!session->problem.kind && !session->analysis->tally.total)
        tg_error_set(&session->problem, TG_ERR_RUN, "raise --max-cost, or lower --warmup or the lengths",
                     "--max-cost leaves no room for one measured request");
    if (!session->analysis->tally.total && !session->analysis->tally.cold.e2e_ms.count) return TG_RUN_NOT_STARTED;
    return session->problem.kind ? TG_RUN_ABORTED : TG_RUN_COST_LIMIT;
}

/* Connects, and makes the folder. */
static bool begin(tg_crew *crew, tg_bench_plan *plan, tg_run *run, tg_error *err) {
    /* A server that is restarted first need not be up yet. */
    if (!plan->cold_start.command) {
        if (!plan->is_calibrated) tg_calibrate_by_counter(plan->endpoint, &plan->workload);
        if (!tg_crew_connect(crew, 1, err)) return false;
    }
    if (tg_interrupted()) return tg_fail(err, TG_ERR_RUN, NULL, "interrupted before any request was sent");
    run->manifest.state = TG_RUN_RUNNING;
    if (tg_folder_create(&run->folder, plan->out, &run->manifest, err)) return true;
    tg_folder_deinit(&run->folder);
    run->folder = (tg_folder){0};
    return false;
}

/* Stops the crew. */
static bool run_with(tg_crew *crew, tg_bench_plan *plan, tg_run *run, tg_error *err) {
    tg_slice labels = tg_buf_slice(&run->manifest.labels);
    bench self = {.plan = plan,
                  .session = {.crew = crew,
                              .endpoint = plan->endpoint,
                              .spend = plan->spend,
                              .manifest = &run->manifest,
                              .analysis = &run->analysis,
                              .folder = &run->folder,
                              .progress = plan->progress,
                              .watched = plan->watched,
                              .share = plan->share.shard.count ? &plan->share : NULL,
                              .first_measured_id = plan->warmup * plan->share.shard.count,
                              .labels = labels.len ? (tg_slice){labels.ptr + 1, labels.len - 2} : labels}};
    run_sampled(&self, plan);
    /* A refusal is explained over a new connection, which a server with one thread takes only when these are gone. */
    tg_crew_stop(crew);
    self.session.crew = NULL;
    if (plan->progress) tg_progress_end(plan->progress);
    run->manifest.state = conclude(&self.session);
    run->manifest.records = run->analysis.tally.total + run->analysis.tally.warmup;
    *err = self.session.problem;
    tg_error write_error;
    if (tg_folder_finish(&run->folder, &run->manifest, &write_error) || err->kind) return !err->kind;
    *err = write_error;
    run->manifest.state = TG_RUN_ABORTED;
    return false;
}

bool tg_bench_run(tg_bench_plan *plan, tg_run *run, tg_error *err) {
    if (tg_load_slots(&plan->load)) plan->threads = tg_min(plan->threads, tg_load_own_slots(own_load(plan)));
    if (plan->spend && plan->share.shard.count) plan->spend->limit *= tg_share_fraction(own_load(plan));
    run->manifest.threads = plan->threads;
    tg_analysis_init(&run->analysis, &run->manifest);
    if (!check_file_limit(plan, err)) return false;
    tg_crew *crew = tg_crew_start(plan->endpoint, plan->threads, plan->spend, err);
    if (crew && plan->watched) tg_crew_set_sampler(crew, plan->watched->sampler);
    if (!crew || !begin(crew, plan, run, err)) {
        tg_crew_stop(crew);
        return false;
    }
    bool succeeded = run_with(crew, plan, run, err);
    tg_analysis_conclude(&run->analysis);
    return succeeded;
}
