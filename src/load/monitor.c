#include "load/monitor.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/secret.h"
#include "base/signals.h"
#include "base/units.h"
#include "llm/call.h"
#include "llm/compose.h"
#include "llm/models.h"
#include "workload/prompt.h"

/* Probes overlap where replies take longer than the interval. This keeps them from becoming a load test. */
enum { MOST_IN_FLIGHT = 64 };
/* What a chat template may add to a prompt. */
enum { TEMPLATE_TOKENS = 64 };
/* The connection is opened this long before its probe, which then measures what a caller with a pool sees. */
static const int64_t longest_lead_ns = TG_SECOND;
/* Below the times after which load balancers and NATs forget a connection without a word. */
static const int64_t idle_lifetime_ns = 20 * TG_SECOND;
static const int64_t interrupt_check_ns = 100 * TG_MS;

typedef struct {
    tg_monitor *monitor;
    tg_probed *probed;
    pthread_t thread;
    tg_loop loop;
    tg_client client;
    tg_timer schedule, interrupt_check;
    int64_t first_at_ns, number, end_number; /* probes are due by their numbers, so the schedule does not drift */
    int64_t left;                            /* of the plan's requests; those that it was too busy for do not count */
    tg_link flying;
    _Atomic int64_t in_flight;
    bool is_opening, is_ending, said_nameless;
    bool was_answered; /* the last probe, if only by an error */
    tg_work work;
    tg_buf prompt;
    tg_usage most;      /* that a probe may be billed for */
    int64_t most_input; /* that the server has counted; 0 before it has */
    int64_t failure;    /* the kind of the last probe's; 0 if it succeeded */
    char reason[160];   /* the same in words, under the monitor's health_lock */
} prober;

typedef struct {
    prober *owner;
    tg_link link;
    tg_call *call;
    int64_t expected_input_tokens;
    tg_reservation reserved;
} probe;

struct tg_monitor {
    const tg_monitor_plan *plan;
    prober *probers;
    tg_lane_facts *lanes;
    tg_watch *watch;
    tg_daily_spend *spend;
    atomic_bool must_stop, ledger_fails;
    _Atomic int64_t capped_day; /* the last on which the cap was announced */
    pthread_mutex_t telling_lock, health_lock;
};

/* No two probes begin alike, so no cache has met one before. */
static const tg_request *make_request(const tg_probed *probed, int64_t number, tg_work *work, tg_buf *prompt) {
    tg_workload workload = probed->workload;
    if (workload.prompt) {
        prompt->len = 0;
        tg_prompt_add_tag(workload.salt, (uint64_t)number, prompt);
        tg_buf_printf(prompt, "\n%s", workload.prompt);
        workload.prompt = tg_buf_str(prompt);
    }
    tg_error only_files_fail;
    tg_workload_make(&workload, number, false, work, &only_files_fail);
    /* A server that cannot name its model is probed all the same, and its answer to that is the record. */
    if (!probed->endpoint.target.model) work->request.model = "";
    return &work->request;
}

/* No token is shorter than a byte. */
static tg_usage first_bound(const tg_probed *probed) {
    tg_work work = {0};
    tg_buf prompt = {0}, body = {0};
    tg_body scratch = {0};
    tg_asked asked = tg_compose(&probed->endpoint, make_request(probed, 0, &work, &prompt), &scratch, &body);
    tg_usage most = {.input = (int64_t)body.len + TEMPLATE_TOKENS,
                     .output = probed->endpoint.dialect->generates ? asked.max_tokens : 0};
    tg_body_deinit(&scratch);
    tg_buf_deinit(&body);
    tg_buf_deinit(&prompt);
    tg_work_deinit(&work);
    return most;
}

bool tg_probed_check_cost(const tg_probed *probed, double daily_limit, tg_error *err) {
    tg_usage most = first_bound(probed);
    if (most.output < 0 && probed->price.output > 0)
        return tg_fail(err, TG_ERR_USAGE, "keep the token limit in the request's body",
                       "the probes of %s have no limit on their output, so their cost cannot be capped", probed->name);
    double ceiling = tg_price_ceiling(&probed->price, most.input, most.output);
    return ceiling <= daily_limit ||
           tg_fail(err, TG_ERR_USAGE, "raise --max-daily-cost, or lower --input-tokens and --output-tokens",
                   "one probe of %s may cost %g, which is more than the whole day's %g", probed->name, ceiling,
                   daily_limit);
}

/* Probes hold the same words, so one count by the server is close to all others. */
static void learn_bound(prober *self, const tg_record *record) {
    self->most.output = tg_max(self->most.output, record->tokens.output);
    if (record->token_source == TG_TOKENS_ESTIMATED || record->tokens.input <= self->most_input) return;
    self->most_input = record->tokens.input;
    self->most.input = self->most_input + self->most_input / 4 + 8;
}

static void warn(tg_monitor *monitor, const tg_error *problem) {
    pthread_mutex_lock(&monitor->telling_lock);
    monitor->plan->on_warning(monitor->plan->user, problem);
    pthread_mutex_unlock(&monitor->telling_lock);
}

static void store_spend(tg_monitor *monitor) {
    tg_error problem;
    bool fails = !tg_daily_spend_store(monitor->spend, &problem);
    if (!atomic_exchange(&monitor->ledger_fails, fails) && fails) warn(monitor, &problem);
}

static bool reserve(prober *self, tg_reservation *wanted) {
    tg_monitor *monitor = self->monitor;
    if (!self->probed->has_price) return true;
    *wanted = (tg_reservation){tg_day_of(tg_wall_ns() / TG_US),
                               tg_price_ceiling(&self->probed->price, self->most.input, self->most.output)};
    if (tg_daily_spend_reserve(monitor->spend, *wanted)) {
        store_spend(monitor);
        return true;
    }
    if (atomic_exchange(&monitor->capped_day, wanted->day) == wanted->day) return false;
    tg_error problem;
    tg_error_set(&problem, TG_ERR_RUN, "probing goes on at midnight UTC; a longer --every makes the money last",
                 "the daily cost cap of %g leaves no room for a probe of %s", monitor->spend->limit,
                 self->probed->name);
    warn(monitor, &problem);
    return false;
}

static void settle(prober *self, const probe *done, tg_record *record) {
    if (!self->probed->has_price) return;
    tg_record_price(record, &self->probed->price, done->expected_input_tokens);
    /* A guess may be too low. */
    double cost = record->cost_estimated ? fmax(record->cost, done->reserved.most) : record->cost;
    tg_daily_spend_settle(self->monitor->spend, done->reserved, cost);
    if (cost > done->reserved.most) store_spend(self->monitor);
    learn_bound(self, record);
}

static void explain_failure(prober *self, const tg_record *record, tg_error *problem) {
    tg_endpoint *endpoint = &self->probed->endpoint;
    char message[400];
    tg_slice_copy(tg_buf_slice(&record->error_message), message, sizeof message);
    bool is_refusal = record->status >= 300 && record->status < 500 && record->status != 429;
    if (record->outcome == TG_TIMEOUT)
        tg_error_set(problem, TG_ERR_RUN, NULL, "no whole reply within %s",
                     tg_show_ms(tg_ns_to_ms(self->probed->timeout_ns)).text);
    else if (record->error == TG_FAULT_CONNECT || record->error == TG_FAULT_TLS)
        tg_explain_unreachable(&endpoint->origin, record->error == TG_FAULT_TLS ? TG_NET_TLS : TG_NET_CONNECT, message,
                               problem);
    else if (is_refusal && !endpoint->target.model)
        *problem = self->probed->no_model;
    else if (is_refusal)
        tg_explain_refusal(endpoint, record->status, message, problem);
    else if (record->status >= 300)
        tg_error_set(problem, TG_ERR_RUN, NULL, "HTTP %d: %s", (int)record->status, message);
    else
        tg_error_set(problem, TG_ERR_RUN, NULL, "%s", message);
}

static int64_t kind_of_failure(const tg_record *record) {
    if (record->outcome == TG_OK) return 0;
    return record->status >= 300 ? record->status : 1 + (int64_t)record->error;
}

static void note_health(prober *self, const tg_record *record) {
    tg_monitor *monitor = self->monitor;
    if (record->outcome == TG_CANCELLED || kind_of_failure(record) == self->failure) return;
    self->failure = kind_of_failure(record);
    tg_error problem = {0};
    if (self->failure) explain_failure(self, record, &problem);
    pthread_mutex_lock(&monitor->health_lock);
    tg_safe_copy(tg_slice_of(self->failure && !*problem.message ? "the last probe failed" : problem.message),
                 self->reason, sizeof self->reason);
    pthread_mutex_unlock(&monitor->health_lock);
    tg_watch_look(monitor->watch);
    pthread_mutex_lock(&monitor->telling_lock);
    monitor->plan->on_health(monitor->plan->user, self->probed, self->failure ? &problem : NULL);
    pthread_mutex_unlock(&monitor->telling_lock);
}

static void say_nameless(prober *self) {
    if (self->said_nameless) return;
    self->said_nameless = true;
    tg_error problem = self->probed->no_model;
    tg_error_locate(&problem, "%s answers, but its probes name no model", self->probed->name);
    warn(self->monitor, &problem);
}

static void stop_if_done(prober *self) {
    if (self->is_ending && !self->in_flight) tg_loop_stop(&self->loop);
}

static void on_probe_done(void *user, tg_record *record, int64_t free_at_ns) {
    (void)free_at_ns;
    probe *done = user;
    prober *self = done->owner;
    tg_monitor *monitor = self->monitor;
    tg_link_remove(&done->link);
    settle(self, done, record);
    free(done);
    tg_watch_add(monitor->watch, record);
    self->in_flight--;
    tg_watch_look(monitor->watch);
    tg_tally_add(&self->probed->tally, record);
    pthread_mutex_lock(&monitor->telling_lock);
    monitor->plan->on_record(monitor->plan->user, self->probed, record);
    pthread_mutex_unlock(&monitor->telling_lock);
    note_health(self, record);
    self->was_answered = record->outcome != TG_TIMEOUT;
    if (record->outcome == TG_OK && !self->probed->endpoint.target.model) say_nameless(self);
    tg_record_free(record);
    stop_if_done(self);
}

static void send_probe(prober *self, tg_reservation reserved) {
    const tg_probed *probed = self->probed;
    probe *sent = TG_NEW(probe);
    *sent = (probe){.owner = self, .reserved = reserved};
    sent->call =
        tg_call_new(&self->client, make_request(probed, self->number, &self->work, &self->prompt), on_probe_done, sent);
    sent->expected_input_tokens = tg_call_expected_input_tokens(sent->call);
    tg_list_push_back(&self->flying, &sent->link);
    self->in_flight++;
    tg_watch_look(self->monitor->watch);
    tg_record *record = tg_call_record(sent->call);
    tg_buf_add_str(&record->route, probed->name);
    tg_buf_add_str(&record->upstream, probed->name);
    record->id = tg_watch_next_id(self->monitor->watch);
    record->prefix_tokens = self->work.prefix_tokens;
    record->start_us = tg_wall_ns() / TG_US;
    tg_call_begin(sent->call, tg_now_ns(), probed->timeout_ns);
    tg_call_send(sent->call);
}

static int64_t due_at_ns(const prober *self) { return self->first_at_ns + self->number * self->probed->every_ns; }
static int64_t lead_ns(const prober *self) { return tg_min(self->probed->every_ns / 2, longest_lead_ns); }

static void on_lead(tg_timer *timer);

static void end_schedule(prober *self) {
    self->is_ending = true;
    tg_timer_stop(&self->loop, &self->schedule);
    stop_if_done(self);
}

/* After a hold-up, the probes that were missed are not made up for. */
static void on_due(tg_timer *timer) {
    prober *self = TG_OWNER(timer, prober, schedule);
    int64_t missed =
        tg_min((tg_now_ns() - due_at_ns(self)) / self->probed->every_ns, self->end_number - self->number - 1);
    self->number += missed;
    self->probed->over_time += missed;
    tg_reservation reserved = {0};
    bool is_busy = self->in_flight >= MOST_IN_FLIGHT;
    self->left -= !is_busy;
    if (is_busy)
        self->probed->over_time++;
    else if (reserve(self, &reserved))
        send_probe(self, reserved);
    else
        self->probed->over_cost++;
    timer->on_due = on_lead;
    if (++self->number < self->end_number && self->left)
        tg_timer_start(&self->loop, timer, due_at_ns(self) - lead_ns(self));
    else
        end_schedule(self);
}

static void on_opened(void *user, const tg_error *problem) {
    (void)problem; /* The probe finds out for itself. */
    ((prober *)user)->is_opening = false;
}

static void on_lead(tg_timer *timer) {
    prober *self = TG_OWNER(timer, prober, schedule);
    tg_endpoint *endpoint = &self->probed->endpoint;
    /* This holds the loop, so no probe may be under way, and the server must not hang. */
    if (!self->in_flight && self->was_answered) tg_endpoint_find_model(endpoint, &self->probed->no_model);
    tg_pool_close_idle(self->client.pool, tg_now_ns() - idle_lifetime_ns);
    if (!self->is_opening && !endpoint->origin.fresh_connections) {
        self->is_opening = true;
        tg_pool_open_ahead(self->client.pool, 1, on_opened, self);
    }
    timer->on_due = on_due;
    tg_timer_start(&self->loop, timer, due_at_ns(self));
    if (tg_interrupted()) end_schedule(self);
}

static void on_interrupt_check(tg_timer *timer) {
    prober *self = TG_OWNER(timer, prober, interrupt_check);
    if (!tg_interrupted() && !self->monitor->must_stop) {
        tg_timer_start(&self->loop, timer, tg_now_ns() + interrupt_check_ns);
        return;
    }
    for (tg_link *link = self->flying.next; link != &self->flying; link = link->next)
        tg_call_cancel(TG_OWNER(link, probe, link)->call);
    end_schedule(self);
}

static void *run_prober(void *user) {
    prober *self = user;
    tg_thread_prefer_short_turns();
    self->first_at_ns = tg_now_ns() + lead_ns(self);
    tg_timer_start(&self->loop, &self->schedule, tg_now_ns());
    tg_timer_start(&self->loop, &self->interrupt_check, tg_now_ns());
    tg_loop_run(&self->loop);
    return NULL;
}

static void release_prober(prober *self) {
    tg_timer_stop(&self->loop, &self->schedule);
    tg_timer_stop(&self->loop, &self->interrupt_check);
    tg_client_deinit(&self->client);
    tg_loop_deinit(&self->loop);
    tg_work_deinit(&self->work);
    tg_buf_deinit(&self->prompt);
}

static bool start_prober(prober *self, tg_error *err) {
    const tg_monitor_plan *plan = self->monitor->plan;
    int64_t every_ns = self->probed->every_ns;
    if (!tg_loop_init(&self->loop, err)) return false;
    tg_client_init(&self->client, &self->loop, &self->probed->endpoint);
    self->client.sampler = plan->sampler;
    self->schedule.on_due = on_lead;
    self->interrupt_check.on_due = on_interrupt_check;
    self->left = plan->requests < 0 ? INT64_MAX : plan->requests;
    self->end_number = plan->duration_ns < 0 ? INT64_MAX : (plan->duration_ns - 1) / every_ns + 1;
    self->most = first_bound(self->probed);
    tg_link_init(&self->flying);
    int status = tg_thread_start(&self->thread, run_prober, self);
    if (status == 0) return true;
    release_prober(self);
    return tg_fail(err, TG_ERR_RUN, "raise the limit (ulimit -u)", "cannot start a thread: %s", strerror(status));
}

bool tg_monitor_run(tg_monitor *monitor, tg_watch *watch, tg_daily_spend *spend, tg_error *err) {
    monitor->watch = watch;
    monitor->spend = spend;
    size_t started = 0;
    bool has_prices = false;
    while (started < monitor->plan->count && start_prober(&monitor->probers[started], err)) started++;
    monitor->must_stop = started < monitor->plan->count;
    for (prober *each = monitor->probers; each < monitor->probers + started; each++) {
        pthread_join(each->thread, NULL);
        release_prober(each);
        has_prices |= each->probed->has_price;
    }
    if (has_prices) store_spend(monitor);
    return !monitor->must_stop;
}

static void look(void *user, tg_lanes *lanes) {
    tg_monitor *monitor = user;
    pthread_mutex_lock(&monitor->health_lock);
    for (size_t i = 0; i < lanes->count; i++) {
        const prober *source = &monitor->probers[i / 2];
        tg_lane *lane = lanes->items[i];
        lane->in_flight = source->in_flight;
        if (tg_lane_is_whole(lane)) continue;
        lane->unhealthy = source->reason[0];
        tg_slice_copy(tg_slice_of(source->reason), lane->reason, sizeof lane->reason);
    }
    pthread_mutex_unlock(&monitor->health_lock);
}

/* An endpoint is a route with one upstream of the same name, so what reads a gateway's metrics reads these. */
tg_watch_subject tg_monitor_subject(tg_monitor *monitor, const tg_alert_settings *alerts) {
    for (size_t i = 0; i < 2 * monitor->plan->count; i++) {
        const tg_probed *probed = &monitor->plan->probed[i / 2];
        monitor->lanes[i] = (tg_lane_facts){.route = probed->name,
                                            .upstream = i % 2 ? probed->name : NULL,
                                            .vendor = probed->vendor,
                                            .host = probed->endpoint.origin.url.host,
                                            .port = probed->endpoint.origin.url.port,
                                            .deadline_ns = {probed->timeout_ns, probed->timeout_ns},
                                            .probe_every_ns = probed->every_ns};
    }
    return (tg_watch_subject){monitor->lanes, 2 * monitor->plan->count, alerts, look, monitor};
}

tg_monitor *tg_monitor_new(const tg_monitor_plan *plan) {
    tg_monitor *monitor = TG_NEW(tg_monitor);
    monitor->plan = plan;
    monitor->probers = tg_alloc(plan->count, sizeof *monitor->probers);
    monitor->lanes = tg_alloc(2 * plan->count, sizeof *monitor->lanes);
    pthread_mutex_init(&monitor->telling_lock, NULL);
    pthread_mutex_init(&monitor->health_lock, NULL);
    for (size_t i = 0; i < plan->count; i++) {
        monitor->probers[i].monitor = monitor;
        monitor->probers[i].probed = &plan->probed[i];
    }
    return monitor;
}

void tg_monitor_free(tg_monitor *monitor) {
    pthread_mutex_destroy(&monitor->telling_lock);
    pthread_mutex_destroy(&monitor->health_lock);
    free(monitor->probers);
    free(monitor->lanes);
    free(monitor);
}
