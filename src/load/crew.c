#include "load/crew.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/condition.h"
#include "base/signals.h"
#include "load/sender.h"

static const int64_t tick_ns = 25 * TG_MS;
/* Time for the threads to wake and write an open loop's first requests. */
static const int64_t open_loop_lead_ns = 20 * TG_MS;
static const int64_t shortest_telling_round_ns = 500 * TG_MS;

/* Bits, since wake-ups that come close together are delivered as one. */
enum { CONNECT = 1, SEND = 2, REVIEW = 4, CANCEL = 8, QUIT = 16 };

typedef struct {
    tg_crew *crew;
    pthread_t thread;
    tg_loop loop;
    tg_client client;
    uv_async_t wake;
    atomic_uint orders;
    tg_sender sender;
    bool is_sending;
    int64_t connections; /* its share of the job */
    tg_error problem;
    int64_t cpu_ns; /* during the last round */
} worker;

struct tg_crew {
    worker *workers;
    int64_t started;
    tg_sender_commons commons;
    tg_feed feed;
    pthread_mutex_t lock;
    pthread_cond_t all_done;
    int64_t busy; /* workers that have not done the job; under the lock */
    int64_t records_seen;
    tg_record *spent; /* during this tick */
};

static void report_done(tg_crew *crew) {
    pthread_mutex_lock(&crew->lock);
    if (--crew->busy == 0) pthread_cond_signal(&crew->all_done);
    pthread_mutex_unlock(&crew->lock);
}

/* Waits for one tick at most. */
static bool await_job(tg_crew *crew) {
    pthread_mutex_lock(&crew->lock);
    if (crew->busy) tg_condition_wait_until(&crew->all_done, &crew->lock, tg_now_ns() + tick_ns);
    bool is_done = !crew->busy;
    pthread_mutex_unlock(&crew->lock);
    return is_done;
}

static void on_connected(void *user, const tg_error *problem) {
    worker *self = user;
    self->problem = problem ? *problem : (tg_error){0};
    report_done(self->crew);
}

static void on_round_done(tg_sender *sender) {
    worker *self = TG_OWNER(sender, worker, sender);
    self->is_sending = false;
    self->cpu_ns = tg_thread_cpu_ns() - self->cpu_ns;
    report_done(self->crew);
}

static void start_sending(worker *self) {
    self->is_sending = true;
    self->cpu_ns = tg_thread_cpu_ns();
    self->sender = (tg_sender){.client = &self->client,
                               .commons = &self->crew->commons,
                               .feed = &self->crew->feed,
                               .thread = self - self->crew->workers,
                               .on_done = on_round_done};
    tg_sender_start(&self->sender);
}

static void on_wake(uv_async_t *wake) {
    worker *self = TG_OWNER(wake, worker, wake);
    unsigned orders = atomic_exchange(&self->orders, 0);
    if (orders & CONNECT) tg_pool_open_ahead(self->client.pool, self->connections, on_connected, self);
    if (orders & SEND) start_sending(self);
    if (orders & REVIEW && self->is_sending) tg_sender_review(&self->sender);
    if (orders & CANCEL && self->is_sending) tg_sender_cancel(&self->sender);
    if (orders & QUIT) tg_loop_stop(&self->loop);
}

static void *work(void *user) {
    worker *self = user;
    tg_thread_prefer_short_turns();
    tg_loop_run(&self->loop);
    return NULL;
}

static void tell_all(tg_crew *crew, unsigned order) {
    for (worker *each = crew->workers; each < crew->workers + crew->started; each++) {
        /* A new job voids what is left of the orders for the last. */
        if (order == SEND)
            atomic_store(&each->orders, order);
        else
            atomic_fetch_or(&each->orders, order);
        uv_async_send(&each->wake);
    }
}

static void give_job(tg_crew *crew, unsigned order) {
    crew->busy = crew->started;
    tell_all(crew, order);
}

static void deinit_worker(worker *self) {
    tg_client_deinit(&self->client);
    uv_close((uv_handle_t *)&self->wake, NULL);
    tg_loop_deinit(&self->loop);
}

static bool start_worker(worker *self, tg_endpoint *endpoint, tg_error *err) {
    if (!tg_loop_init(&self->loop, err)) return false;
    uv_async_init(&self->loop.uv, &self->wake, on_wake);
    tg_client_init(&self->client, &self->loop, endpoint);
    int status = tg_thread_start(&self->thread, work, self);
    if (status == 0) return true;
    deinit_worker(self);
    return tg_fail(err, TG_ERR_RUN, "use fewer --threads", "cannot start a thread: %s", strerror(status));
}

tg_crew *tg_crew_start(tg_endpoint *endpoint, int64_t threads, tg_spend *spend, tg_error *err) {
    tg_crew *crew = TG_NEW(tg_crew);
    crew->workers = tg_alloc((size_t)threads, sizeof *crew->workers);
    crew->commons =
        (tg_sender_commons){.threads = threads, .spend = spend, .wall_offset_ns = tg_wall_ns() - tg_now_ns()};
    pthread_mutex_init(&crew->lock, NULL);
    tg_condition_init(&crew->all_done);
    for (; crew->started < threads; crew->started++) {
        crew->workers[crew->started].crew = crew;
        if (start_worker(&crew->workers[crew->started], endpoint, err)) continue;
        tg_crew_stop(crew);
        return NULL;
    }
    return crew;
}

void tg_crew_set_sampler(tg_crew *crew, tg_sampler sampler) {
    for (int64_t i = 0; i < crew->started; i++) crew->workers[i].client.sampler = sampler;
}

void tg_crew_stop(tg_crew *crew) {
    if (!crew) return;
    tell_all(crew, QUIT);
    for (worker *each = crew->workers; each < crew->workers + crew->started; each++) {
        pthread_join(each->thread, NULL);
        deinit_worker(each);
    }
    tg_record_free_list(crew->spent);
    tg_record_free_list(crew->commons.spent);
    pthread_cond_destroy(&crew->all_done);
    pthread_mutex_destroy(&crew->lock);
    free(crew->workers);
    free(crew);
}

bool tg_crew_connect(tg_crew *crew, int64_t count, tg_error *err) {
    for (int64_t i = 0; i < crew->started; i++)
        crew->workers[i].connections = (count - i + crew->started - 1) / crew->started;
    give_job(crew, CONNECT);
    while (!await_job(crew)) continue;
    for (int64_t i = 0; i < tg_min(count, crew->started); i++)
        if (!crew->workers[i].problem.kind) return true;
    *err = crew->workers[0].problem;
    return false;
}

static void pass_records(tg_crew *crew, const tg_round_watcher *watcher) {
    tg_record *earliest = NULL;
    for (tg_record *record = atomic_exchange(&crew->commons.ended, NULL), *next; record; record = next) {
        next = record->next;
        record->next = earliest;
        earliest = record;
    }
    for (tg_record *next; earliest; earliest = next, crew->records_seen++) {
        next = earliest->next;
        watcher->on_record(watcher->user, earliest);
    }
    /* A batch that no thread has needed for a whole tick is more than the load takes. */
    tg_record_free_list(atomic_exchange(&crew->commons.spent, crew->spent));
    crew->spent = NULL;
}

void tg_crew_recycle(tg_crew *crew, tg_record *record) {
    record->next = crew->spent;
    crew->spent = record;
}

static void tick(tg_crew *crew, const tg_round_watcher *watcher) {
    tg_feed *feed = &crew->feed;
    pass_records(crew, watcher);
    tg_round_order order = watcher->on_tick(watcher->user, atomic_load(&crew->commons.next_id) - crew->records_seen);
    int64_t now_ns = tg_now_ns();
    if (order != TG_ROUND_GO_ON) tg_feed_end_at(feed, now_ns);
    if (order == TG_ROUND_CANCEL)
        tell_all(crew, CANCEL);
    else if (atomic_load(&feed->is_empty) || !tg_feed_admits(feed, now_ns))
        tell_all(crew, REVIEW);
}

static double busiest_share(const tg_crew *crew, int64_t round_ns) {
    int64_t cpu_ns = 0;
    for (int64_t i = 0; i < crew->started; i++) cpu_ns = tg_max(cpu_ns, crew->workers[i].cpu_ns);
    return round_ns < shortest_telling_round_ns ? NAN : (double)cpu_ns / (double)round_ns;
}

bool tg_crew_run(tg_crew *crew, const tg_round *round, const tg_round_watcher *watcher, tg_round_result *result,
                 tg_error *err) {
    int64_t began_at_ns =
        tg_max(round->not_before_ns, tg_now_ns() + (tg_load_is_open(&round->load) ? open_loop_lead_ns : 0));
    tg_feed_init(&crew->feed, round, began_at_ns);
    give_job(crew, SEND);
    for (bool is_done = false; !is_done;) {
        is_done = await_job(crew);
        tick(crew, watcher);
    }
    *result = (tg_round_result){round->first_number + crew->feed.tickets,
                                busiest_share(crew, tg_now_ns() - began_at_ns), began_at_ns};
    bool succeeded = !crew->feed.problem.kind;
    if (!succeeded) *err = crew->feed.problem;
    tg_feed_deinit(&crew->feed);
    return succeeded;
}

int64_t tg_crew_instant_ns(const tg_crew *crew, int64_t unix_us) {
    return unix_us * TG_US - crew->commons.wall_offset_ns;
}

int64_t tg_crew_unix_us(const tg_crew *crew, int64_t at_ns) { return (at_ns + crew->commons.wall_offset_ns) / TG_US; }
