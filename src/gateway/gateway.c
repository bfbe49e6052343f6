#include "gateway/gateway.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "gateway/watching.h"
#include "gateway/worker.h"
#include "telemetry/log_files.h"

struct tg_gateway {
    tg_commons commons;
    tg_gateway_observer observer;
    tg_setup *setup;
    tg_load_count *loads;
    tg_worker **workers;
    size_t worker_count;
    tg_listener *listener; /* on the first worker's loop */
    size_t turn;           /* of the worker that gets the next connection */
    bool draining;
    char url[96];
};

/* In turn, because the kernel's own sharing is uneven for the few long connections that an SDK keeps. */
static void on_accept(void *user, int fd) {
    tg_gateway *gateway = user;
    size_t turn = gateway->turn++ % gateway->worker_count;
    if (turn == 0)
        tg_http_server_adopt(gateway->workers[0]->server, fd);
    else
        tg_worker_give(gateway->workers[turn], fd);
}

bool tg_gateway_check(tg_gateway_config *config, tg_error *err) {
    tg_load_count *loads = NULL;
    tg_setup *setup = tg_setup_new(config, NULL, &loads, err);
    bool valid = setup && (!config->log.path || tg_log_folder_check(config->log.path, err));
    tg_setup_release(setup);
    tg_load_counts_free(loads);
    return valid;
}

static void on_shift(void *user, const tg_route *route, size_t target, const tg_target_status *status) {
    const tg_gateway *gateway = user;
    if (gateway->commons.watch) tg_watch_look(gateway->commons.watch);
    if (gateway->observer.on_shift) gateway->observer.on_shift(gateway->observer.user, route, target, status);
}

static tg_setup *new_setup(tg_gateway *gateway, tg_gateway_config *config, tg_error *err) {
    tg_setup *setup = tg_setup_new(config, gateway->setup, &gateway->loads, err);
    if (setup) tg_policy_watch(setup->policy, on_shift, gateway);
    return setup;
}

static bool add_workers(tg_gateway *gateway, size_t count, tg_error *err) {
    gateway->workers = (tg_worker **)tg_alloc(count, sizeof(tg_worker *));
    for (; gateway->worker_count < count; gateway->worker_count++) {
        gateway->workers[gateway->worker_count] = tg_worker_new(&gateway->commons, gateway->setup, err);
        if (!gateway->workers[gateway->worker_count]) return false;
    }
    return true;
}

static bool open_port(tg_gateway *gateway, const tg_gateway_config *config, tg_error *err) {
    gateway->listener =
        tg_listener_open(&gateway->workers[0]->desk.loop, config->host, config->port, on_accept, gateway, err);
    if (!gateway->listener) return false;
    snprintf(gateway->url, sizeof gateway->url, "%s://%s/v1", config->tls_cert ? "https" : "http",
             tg_listener_authority(gateway->listener));
    return true;
}

static bool start_watch(tg_gateway *gateway, const tg_gateway_config *config, tg_error *err) {
    tg_commons *commons = &gateway->commons;
    commons->spans = gateway->observer.spans;
    commons->logs = config->log.path != NULL;
    if (!config->metrics && !commons->logs && !commons->spans) return true;
    commons->salt = tg_prefix_salt_draw();
    tg_watch_settings settings = {.command = "serve",
                                  .measures = config->metrics,
                                  .spans = commons->spans,
                                  .log = config->log,
                                  .on_trouble = gateway->observer.on_trouble,
                                  .on_alert = gateway->observer.on_alert,
                                  .user = gateway->observer.user};
    tg_watch_subject subject = tg_subject_of(gateway->setup);
    commons->watch = tg_watch_start(&settings, &subject, err);
    tg_subject_deinit(&subject);
    return commons->watch != NULL;
}

/* The one that accepts comes last, so that no caller is given to a thread that never starts. */
static bool start_workers(tg_gateway *gateway, tg_error *err) {
    for (size_t i = gateway->worker_count; i-- > 0;)
        if (!tg_worker_start(gateway->workers[i], err)) return false;
    return true;
}

tg_gateway *tg_gateway_start(tg_gateway_config *config, const tg_gateway_observer *observer, tg_error *err) {
    tg_gateway *gateway = TG_NEW(tg_gateway);
    gateway->observer = *observer;
    gateway->setup = new_setup(gateway, config, err);
    if (gateway->setup && add_workers(gateway, (size_t)config->threads, err) && open_port(gateway, config, err) &&
        start_watch(gateway, config, err) && start_workers(gateway, err))
        return gateway;
    tg_gateway_stop(gateway);
    return NULL;
}

static bool logs_differ(const tg_log_settings *a, const tg_log_settings *b) {
    return !tg_slice_eq(tg_slice_of(a->path), tg_slice_of(b->path)) || a->segment_bytes != b->segment_bytes ||
           a->keep_bytes != b->keep_bytes || a->keep_ns != b->keep_ns;
}

/* Half a change could do harm: keys may be left out only because the new address is on loopback. */
static const char *change_that_needs_restart(const tg_gateway_config *a, const tg_gateway_config *b) {
    if (strcmp(a->host, b->host) != 0 || a->port != b->port) return "listen";
    if (a->threads != b->threads) return "threads";
    if (!a->tls_cert != !b->tls_cert) return "whether there is tls";
    if (logs_differ(&a->log, &b->log)) return "log";
    if (a->metrics != b->metrics) return "metrics";
    if (!tg_slice_eq(tg_slice_of(a->spans), tg_slice_of(b->spans))) return "spans";
    bool same_sizes = a->limits.body_bytes == b->limits.body_bytes && a->limits.event_bytes == b->limits.event_bytes &&
                      a->limits.header_bytes == b->limits.header_bytes;
    return same_sizes ? NULL : "a size limit";
}

bool tg_gateway_reload(tg_gateway *gateway, tg_gateway_config *config, tg_error *err) {
    const char *change = change_that_needs_restart(gateway->setup->config, config);
    if (change)
        return tg_fail(err, TG_ERR_USAGE, "undo that change, or restart the gateway", "a reload cannot change %s",
                       change);
    tg_setup *setup = new_setup(gateway, config, err);
    if (!setup) return false;
    tg_watch_subject subject = tg_subject_of(setup); /* First, so that no record comes before its lane. */
    if (gateway->commons.watch) tg_watch_configure(gateway->commons.watch, &subject);
    tg_subject_deinit(&subject);
    for (size_t i = 0; i < gateway->worker_count; i++) tg_worker_run(gateway->workers[i], tg_worker_take_setup, setup);
    tg_setup_release(gateway->setup);
    gateway->setup = setup;
    return true;
}

static void stop_listening(tg_worker *worker, void *listener) {
    (void)worker;
    tg_listener_finish(listener);
}

void tg_gateway_drain(tg_gateway *gateway) {
    if (gateway->draining) return;
    gateway->draining = true;
    if (gateway->listener && gateway->workers[0]->started)
        tg_worker_run(gateway->workers[0], stop_listening, gateway->listener);
    else if (gateway->listener)
        tg_listener_close(gateway->listener);
    for (size_t i = 0; i < gateway->worker_count; i++)
        if (gateway->workers[i]->started) tg_worker_run(gateway->workers[i], tg_worker_drain, NULL);
}

tg_telemetry_counts tg_gateway_stop(tg_gateway *gateway) {
    tg_gateway_drain(gateway);
    for (size_t i = 0; i < gateway->worker_count; i++) tg_worker_free(gateway->workers[i]);
    tg_telemetry_counts counts = tg_watch_stop(gateway->commons.watch);
    tg_setup_release(gateway->setup);
    tg_load_counts_free(gateway->loads);
    free((void *)gateway->workers);
    free(gateway);
    return counts;
}

const char *tg_gateway_url(const tg_gateway *gateway) { return gateway->url; }
