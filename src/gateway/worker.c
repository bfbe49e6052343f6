#include "gateway/worker.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/signals.h"
#include "gateway/caller.h"
#include "gateway/job.h"
#include "gateway/leg.h"
#include "gateway/relay.h"

static const int64_t drain_check_ns = 10 * TG_MS;

void tg_worker_take_setup(tg_worker *worker, void *argument) {
    tg_setup *setup = argument;
    tg_desk *desk = &worker->desk;
    const tg_gateway_limits *limits = &setup->config->limits;
    if (desk->lines) tg_lines_release(desk->lines);
    desk->lines = tg_lines_open(setup, &desk->loop, &worker->all_lines);
    tg_http_server_configure(worker->server,
                             &(tg_http_settings){setup->tls, limits->header_timeout_ns, limits->idle_timeout_ns});
}

static void on_drain_check(tg_timer *timer) {
    tg_worker *worker = TG_OWNER(timer, tg_worker, drain_check);
    int64_t now_ns = tg_now_ns();
    if (tg_http_server_has_connections(worker->server) && now_ns < worker->drain_ends_at_ns) {
        tg_timer_start(&worker->desk.loop, timer, now_ns + drain_check_ns);
        return;
    }
    tg_job_abandon_all(&worker->desk);
    tg_relay_abandon_all(&worker->desk);
    tg_loop_stop(&worker->desk.loop);
}

void tg_worker_drain(tg_worker *worker, void *argument) {
    (void)argument;
    int64_t now_ns = tg_now_ns();
    worker->desk.draining = true;
    worker->drain_ends_at_ns = now_ns + worker->desk.lines->setup->config->limits.drain_timeout_ns;
    tg_http_server_wind_down(worker->server);
    tg_timer_start(&worker->desk.loop, &worker->drain_check, now_ns);
}

static void on_bell(uv_async_t *bell) {
    tg_worker *worker = TG_OWNER(bell, tg_worker, bell);
    pthread_mutex_lock(&worker->lock);
    int *sockets = worker->sockets;
    size_t count = worker->socket_count;
    tg_errand *errand = worker->errand;
    worker->sockets = NULL;
    worker->socket_count = worker->socket_capacity = 0;
    worker->errand = NULL;
    pthread_mutex_unlock(&worker->lock);
    for (size_t i = 0; i < count; i++) tg_http_server_adopt(worker->server, sockets[i]);
    free(sockets);
    if (!errand) return;
    errand(worker, worker->argument);
    sem_post(&worker->errand_done);
}

void tg_worker_give(tg_worker *worker, int fd) {
    pthread_mutex_lock(&worker->lock);
    worker->sockets = tg_grow(worker->sockets, &worker->socket_capacity, worker->socket_count + 1, sizeof fd);
    worker->sockets[worker->socket_count++] = fd;
    pthread_mutex_unlock(&worker->lock);
    uv_async_send(&worker->bell);
}

void tg_worker_run(tg_worker *worker, tg_errand *errand, void *argument) {
    pthread_mutex_lock(&worker->lock);
    worker->errand = errand;
    worker->argument = argument;
    pthread_mutex_unlock(&worker->lock);
    uv_async_send(&worker->bell);
    while (sem_wait(&worker->errand_done) != 0) continue; /* A signal came. */
}

static bool fail_to_start(int status, tg_error *err) {
    return tg_fail(err, TG_ERR_RUN, "use fewer threads, or raise the limits (ulimit -u, ulimit -n)",
                   "cannot start a thread: %s", uv_strerror(status));
}

tg_worker *tg_worker_new(tg_commons *commons, tg_setup *setup, tg_error *err) {
    tg_worker *worker = TG_NEW(tg_worker);
    tg_desk *desk = &worker->desk;
    if (!tg_loop_init(&desk->loop, err)) {
        free(worker);
        return NULL;
    }
    int status = uv_async_init(&desk->loop.uv, &worker->bell, on_bell);
    if (status < 0) {
        fail_to_start(status, err);
        tg_loop_deinit(&desk->loop);
        free(worker);
        return NULL;
    }
    pthread_mutex_init(&worker->lock, NULL);
    sem_init(&worker->errand_done, 0, 0);
    desk->commons = commons;
    tg_link_init(&desk->relays);
    tg_link_init(&desk->jobs);
    tg_link_init(&desk->leftovers);
    tg_link_init(&worker->all_lines);
    worker->drain_check.on_due = on_drain_check;
    worker->server = tg_http_server_new(&desk->loop, &tg_caller_handler, desk);
    tg_worker_take_setup(worker, setup);
    return worker;
}

static void *run(void *loop) {
    tg_loop_run(loop);
    return NULL;
}

bool tg_worker_start(tg_worker *worker, tg_error *err) {
    tg_desk *desk = &worker->desk;
    if (desk->lines->setup->config->metrics) desk->pages = tg_watch_open_pages(desk->commons->watch, &desk->loop);
    int status = tg_thread_start(&worker->thread, run, &worker->desk.loop);
    worker->started = status == 0;
    return worker->started || fail_to_start(-status, err);
}

void tg_worker_free(tg_worker *worker) {
    if (worker->started) pthread_join(worker->thread, NULL);
    tg_http_server_close(worker->server);
    tg_pages_close(worker->desk.pages);
    tg_leg_free_leftovers(&worker->desk);
    tg_lines_close_all(&worker->all_lines);
    tg_desk_clear(&worker->desk);
    uv_close((uv_handle_t *)&worker->bell, NULL);
    tg_loop_deinit(&worker->desk.loop);
    sem_destroy(&worker->errand_done);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}
