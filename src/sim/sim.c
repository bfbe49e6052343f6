#include "sim/sim.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/signals.h"
#include "sim/routes.h"

struct tg_sim {
    tg_loop loop;
    tg_sim_service service;
    tg_http_server *server;
    uv_async_t stop_signal;
    pthread_t thread;
    char url[80];
};

static void on_stop_signal(uv_async_t *stop_signal) { tg_loop_stop(&TG_OWNER(stop_signal, tg_sim, stop_signal)->loop); }

static void *run(void *loop) {
    tg_loop_run(loop);
    return NULL;
}

static bool start_thread(tg_sim *sim, tg_error *err) {
    int status = uv_async_init(&sim->loop.uv, &sim->stop_signal, on_stop_signal);
    if (status == 0) {
        status = -tg_thread_start(&sim->thread, run, &sim->loop);
        if (status == 0) return true;
        uv_close((uv_handle_t *)&sim->stop_signal, NULL);
    }
    return tg_fail(err, TG_ERR_RUN, "raise the limits on threads and open files (ulimit -u, ulimit -n)",
                   "cannot start the simulator's thread: %s", uv_strerror(status));
}

static void release(tg_sim *sim) {
    if (sim->server) tg_http_server_close(sim->server);
    tg_sim_service_deinit(&sim->service);
    tg_loop_deinit(&sim->loop);
    free(sim);
}

tg_sim *tg_sim_start(const tg_sim_config *config, tg_error *err) {
    tg_sim *sim = TG_NEW(tg_sim);
    if (!tg_loop_init(&sim->loop, err)) {
        free(sim);
        return NULL;
    }
    tg_sim_service_init(&sim->service, &sim->loop, config);
    sim->server =
        tg_http_server_open(&sim->loop, config->host, (uint16_t)config->port, &tg_sim_routes, &sim->service, err);
    if (sim->server) {
        const tg_listener *listener = tg_http_server_listener(sim->server);
        snprintf(sim->url, sizeof sim->url, "http://%s/v1", tg_listener_authority(listener));
        if (start_thread(sim, err)) return sim;
    }
    release(sim);
    return NULL;
}

void tg_sim_stop(tg_sim *sim) {
    uv_async_send(&sim->stop_signal);
    pthread_join(sim->thread, NULL);
    uv_close((uv_handle_t *)&sim->stop_signal, NULL);
    release(sim);
}

const char *tg_sim_url(const tg_sim *sim) { return sim->url; }
