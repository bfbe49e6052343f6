#include "telemetry/watch.h"

#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/signals.h"
#include "telemetry/log.h"
#include "telemetry/metrics.h"
#include "telemetry/notifier.h"
#include "telemetry/page_server.h"
#include "telemetry/record_queue.h"
#include "telemetry/status.h"

enum { MOST_QUEUED_BYTES = 32 << 20 };
static const int64_t tick_ns = 100 * TG_MS, last_ticks_ns = 5 * TG_MS;
static const int64_t delivery_patience_ns = 3 * TG_SECOND, disk_patience_ns = 5 * TG_SECOND;

typedef void errand(tg_watch *watch, void *argument);

struct tg_watch {
    tg_watch_settings settings;
    tg_record_queue *queue;
    tg_page_board *board;
    tg_log *log; /* or NULL */
    _Atomic int64_t next_id, refused[TG_REFUSAL_COUNT];
    atomic_bool must_look;

    uv_async_t bell;
    _Atomic(errand *) errand;
    void *argument;
    sem_t errand_done;
    pthread_t thread;

    /* The rest is the thread's own while that runs. Each part is NULL where it is not wanted. */
    tg_loop loop;
    tg_timer tick;
    int64_t ends_at_ns; /* 0 until it is told to stop */
    tg_lanes lanes;
    void (*look)(void *user, tg_lanes *lanes);
    void *look_user;
    tg_meters *meters;
    tg_alerts *alerts;
    tg_notifier *notifier;
    tg_status *status;
    tg_spans *spans;
    tg_page_server *server;
};

/* NULL for a route that was never configured. */
static const tg_lane *lane_of(const tg_lanes *lanes, const tg_record *record) {
    if (!record->route.len) return lanes->count ? lanes->items[0] : NULL;
    const tg_lane *lane = tg_lane_find(lanes, tg_buf_slice(&record->route), tg_buf_slice(&record->upstream));
    return lane ? lane : tg_lane_find(lanes, tg_buf_slice(&record->route), TG_LIT(""));
}

static void take_records(void *user, const tg_record *first) {
    tg_watch *watch = user;
    int64_t now_ns = tg_now_ns();
    for (const tg_record *record = first; record; record = record->next) {
        const tg_lane *lane = lane_of(&watch->lanes, record);
        if (lane && watch->settings.measures && !record->warmup) {
            tg_meters_add(watch->meters, lane, record);
            tg_alerts_add(watch->alerts, lane, record, now_ns);
            tg_status_add(watch->status, lane, record, now_ns);
        }
        if (lane && watch->spans) tg_spans_add(watch->spans, lane, record);
        if (watch->log) tg_log_add(watch->log, record);
    }
    if (watch->log) tg_log_flush(watch->log);
}

static void catch_up(tg_watch *watch) { tg_record_queue_drain(watch->queue, take_records, watch); }

static void look(tg_watch *watch) {
    if (!watch->look || !watch->settings.measures) return;
    tg_lanes *lanes = &watch->lanes;
    bool *was_unhealthy = tg_alloc(lanes->count + 1, sizeof(bool));
    for (size_t i = 0; i < lanes->count; i++) was_unhealthy[i] = lanes->items[i]->unhealthy;
    watch->look(watch->look_user, lanes);
    for (size_t i = 0; i < lanes->count; i++)
        if (lanes->items[i]->unhealthy != was_unhealthy[i])
            tg_status_note_shift(watch->status, lanes->items[i], tg_wall_ns() / TG_US);
    free(was_unhealthy);
}

static tg_delivery_counts as_deliveries(tg_log_counts log) {
    return (tg_delivery_counts){.sent = log.written, .dropped = log.dropped + log.failed};
}

static tg_telemetry_counts count(tg_watch *watch) {
    tg_telemetry_counts counts = {.records_dropped = tg_record_queue_dropped(watch->queue)};
    for (size_t i = 0; i < TG_REFUSAL_COUNT; i++) counts.refused[i] = watch->refused[i];
    if (watch->log) counts.log = as_deliveries(tg_log_count(watch->log));
    if (watch->spans) counts.spans = tg_spans_count(watch->spans);
    if (watch->notifier) counts.alerts = tg_notifier_count(watch->notifier);
    return counts;
}

static void write_page(void *user, tg_page page, tg_buf *out) {
    tg_watch *watch = user;
    catch_up(watch);
    look(watch);
    tg_telemetry_counts counts = count(watch);
    if (page == TG_METRICS_PAGE)
        tg_meters_write(watch->meters, watch->alerts, &counts, out);
    else
        tg_status_write(watch->status, watch->alerts, &counts, tg_now_ns(), tg_wall_ns() / TG_US, out);
}

static void on_bell(uv_async_t *bell) {
    tg_watch *watch = TG_OWNER(bell, tg_watch, bell);
    errand *run = atomic_exchange(&watch->errand, NULL);
    catch_up(watch);
    if (atomic_exchange(&watch->must_look, false)) look(watch);
    tg_page_board_answer(watch->board, write_page, watch);
    if (!run) return;
    run(watch, watch->argument);
    sem_post(&watch->errand_done);
}

static void run_on_thread(tg_watch *watch, errand *run, void *argument) {
    watch->argument = argument;
    atomic_store(&watch->errand, run);
    uv_async_send(&watch->bell);
    while (sem_wait(&watch->errand_done) != 0) continue; /* A signal came. */
}

static void on_tick(tg_timer *tick) {
    tg_watch *watch = TG_OWNER(tick, tg_watch, tick);
    look(watch); /* First, so that a call which ends in between is seen one way or the other. */
    catch_up(watch);
    int64_t now_ns = tg_now_ns();
    if (watch->alerts) tg_alerts_tick(watch->alerts, now_ns, tg_wall_ns() / TG_US);
    tg_timer_start(&watch->loop, tick, now_ns + tick_ns);
}

static void on_last_tick(tg_timer *tick) {
    tg_watch *watch = TG_OWNER(tick, tg_watch, tick);
    bool is_idle =
        (!watch->spans || tg_spans_is_idle(watch->spans)) && (!watch->notifier || tg_notifier_is_idle(watch->notifier));
    if (is_idle || tg_now_ns() >= watch->ends_at_ns)
        tg_loop_stop(&watch->loop);
    else
        tg_timer_start(&watch->loop, tick, tg_now_ns() + last_ticks_ns);
}

static void on_alert(void *user, const tg_alert *alert) {
    tg_watch *watch = user;
    tg_notifier_send(watch->notifier, alert);
    if (watch->settings.on_alert) watch->settings.on_alert(watch->settings.user, alert);
}

static void configure(tg_watch *watch, void *argument) {
    const tg_watch_subject *subject = argument;
    tg_lanes_configure(&watch->lanes, subject->lanes, subject->lane_count);
    watch->look = subject->look;
    watch->look_user = subject->user;
    if (!watch->settings.measures) return;
    tg_meters_configure(watch->meters, subject->alerts);
    tg_notifier_configure(watch->notifier, subject->alerts);
    tg_alerts_configure(watch->alerts, subject->alerts, tg_now_ns());
    tg_status_configure(watch->status, subject->alerts, tg_now_ns());
}

void tg_watch_configure(tg_watch *watch, const tg_watch_subject *subject) {
    run_on_thread(watch, configure, (void *)subject);
}

static bool open_parts(tg_watch *watch, tg_error *err) {
    const tg_watch_settings *settings = &watch->settings;
    if (settings->measures) {
        watch->meters = tg_meters_new(&watch->lanes);
        watch->notifier = tg_notifier_new(&watch->loop, settings->on_trouble, settings->user);
        watch->alerts = tg_alerts_new(&watch->lanes, on_alert, watch);
        watch->status = tg_status_new(&watch->lanes, settings->command);
    }
    if (settings->spans) {
        watch->spans =
            tg_spans_new(&watch->loop, settings->spans, &watch->lanes, settings->on_trouble, settings->user, err);
        if (!watch->spans) return false;
    }
    if (!settings->log.path) return true;
    watch->log = tg_log_open(&settings->log, settings->command, settings->on_trouble, settings->user, err);
    if (watch->log) watch->next_id = tg_log_first_id(watch->log);
    return watch->log != NULL;
}

static tg_telemetry_counts free_watch(tg_watch *watch) {
    tg_telemetry_counts counts = count(watch);
    tg_page_server_close(watch->server);
    counts.log = as_deliveries(tg_log_close(watch->log, disk_patience_ns));
    tg_spans_free(watch->spans);
    tg_status_free(watch->status);
    tg_alerts_free(watch->alerts);
    tg_notifier_free(watch->notifier);
    tg_meters_free(watch->meters);
    uv_close((uv_handle_t *)&watch->bell, NULL);
    tg_loop_deinit(&watch->loop);
    tg_lanes_deinit(&watch->lanes);
    tg_page_board_free(watch->board);
    tg_record_queue_free(watch->queue);
    sem_destroy(&watch->errand_done);
    free(watch);
    return counts;
}

static void *run_loop(void *loop) {
    tg_loop_run(loop);
    return NULL;
}

tg_watch *tg_watch_start(const tg_watch_settings *settings, const tg_watch_subject *subject, tg_error *err) {
    tg_return_large_blocks(); /* The queues grow whenever a disk or a collector stalls. */
    tg_watch *watch = TG_NEW(tg_watch);
    if (!tg_loop_init(&watch->loop, err)) {
        free(watch);
        return NULL;
    }
    watch->settings = *settings;
    watch->queue = tg_record_queue_new(MOST_QUEUED_BYTES);
    watch->board = tg_page_board_new(&watch->bell);
    watch->tick.on_due = on_tick;
    uv_async_init(&watch->loop.uv, &watch->bell, on_bell);
    sem_init(&watch->errand_done, 0, 0);
    if (open_parts(watch, err)) {
        configure(watch, (void *)subject);
        tg_timer_start(&watch->loop, &watch->tick, tg_now_ns() + tick_ns);
        int status = tg_thread_start(&watch->thread, run_loop, &watch->loop);
        if (!status) return watch;
        tg_error_set(err, TG_ERR_RUN, "raise the limit (ulimit -u)", "cannot start a thread: %s", strerror(status));
    }
    free_watch(watch);
    return NULL;
}

typedef struct {
    const char *host;
    uint16_t port;
    const char *key;
    tg_error *err;
} listening;

static void open_port(tg_watch *watch, void *argument) {
    const listening *wanted = argument;
    watch->server =
        tg_page_server_open(&watch->loop, watch->board, wanted->host, wanted->port, wanted->key, wanted->err);
}

const char *tg_watch_listen(tg_watch *watch, const char *host, uint16_t port, const char *key, tg_error *err) {
    run_on_thread(watch, open_port, &(listening){host, port, key, err});
    return watch->server ? tg_page_server_url(watch->server) : NULL;
}

static void wind_down(tg_watch *watch, void *argument) {
    (void)argument;
    watch->ends_at_ns = tg_now_ns() + delivery_patience_ns;
    if (watch->spans) tg_spans_flush(watch->spans);
    if (watch->notifier) tg_notifier_hurry(watch->notifier);
    watch->tick.on_due = on_last_tick;
    tg_timer_start(&watch->loop, &watch->tick, tg_now_ns());
}

tg_telemetry_counts tg_watch_stop(tg_watch *watch) {
    if (!watch) return (tg_telemetry_counts){0};
    run_on_thread(watch, wind_down, NULL);
    pthread_join(watch->thread, NULL);
    return free_watch(watch);
}

int64_t tg_watch_next_id(tg_watch *watch) {
    return atomic_fetch_add_explicit(&watch->next_id, 1, memory_order_relaxed);
}

void tg_watch_add(tg_watch *watch, const tg_record *record) {
    if (tg_record_queue_add(watch->queue, record)) uv_async_send(&watch->bell);
}

void tg_watch_count_refusal(tg_watch *watch, tg_refusal refusal) { watch->refused[refusal]++; }

void tg_watch_look(tg_watch *watch) {
    watch->must_look = true;
    uv_async_send(&watch->bell);
}

tg_log_counts tg_watch_count_log(tg_watch *watch) {
    tg_log_counts counts = tg_log_count(watch->log);
    counts.dropped += tg_record_queue_dropped(watch->queue);
    return counts;
}

tg_pages *tg_watch_open_pages(tg_watch *watch, tg_loop *loop) { return tg_pages_new(loop, watch->board); }
