#include "telemetry/log.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/condition.h"
#include "base/signals.h"
#include "run/record_json.h"
#include "telemetry/log_files.h"

enum { MOST_QUEUED_BYTES = 32 << 20, MOST_KEPT_BYTES = 1 << 20 };
static const int64_t retiring_ns = TG_SECOND;

typedef struct {
    tg_buf text;
    int64_t count;
} batch;

struct tg_log {
    batch added;
    int64_t first_id, flushed;

    pthread_mutex_t lock;
    pthread_cond_t wake;
    batch queued;
    tg_log_counts counts;
    bool is_closing, is_finished;
    tg_trouble_cb *on_trouble; /* NULL once its owner has given up on the writer */
    void *user;

    /* The writer's own. */
    pthread_t thread;
    tg_log_files files;
    batch taken;
    bool is_failing;
};

static void empty(batch *lines) {
    if (lines->text.capacity > MOST_KEPT_BYTES) tg_buf_deinit(&lines->text);
    lines->text.len = 0;
    lines->count = 0;
}

/* Leaves `from` empty. */
static void move(batch *from, batch *to) {
    if (to->count) {
        tg_buf_add(&to->text, tg_buf_slice(&from->text));
        to->count += from->count;
        empty(from);
        return;
    }
    batch blank = *to;
    *to = *from;
    *from = blank;
}

static void write_taken(tg_log *log) {
    tg_slice unwritten = tg_buf_slice(&log->taken.text);
    tg_error err;
    bool fails = !tg_log_files_append(&log->files, &unwritten, tg_wall_ns(), &err);
    int64_t failed = 0;
    for (tg_slice line; tg_slice_cut(&unwritten, '\n', &line);) failed++;
    pthread_mutex_lock(&log->lock);
    log->counts.written += log->taken.count - failed;
    log->counts.failed += failed;
    tg_trouble_cb *on_trouble = log->on_trouble;
    pthread_mutex_unlock(&log->lock);
    if (fails != log->is_failing && on_trouble) on_trouble(log->user, TG_LOG_TROUBLE, fails ? &err : NULL);
    log->is_failing = fails;
    empty(&log->taken);
}

/* False when these are the last. */
static bool take_lines(tg_log *log, int64_t until_ns) {
    pthread_mutex_lock(&log->lock);
    while (!log->is_closing && !log->queued.count)
        if (!tg_condition_wait_until(&log->wake, &log->lock, until_ns)) break;
    move(&log->queued, &log->taken);
    bool goes_on = !log->is_closing;
    pthread_mutex_unlock(&log->lock);
    return goes_on;
}

static void *run_writer(void *user) {
    tg_log *log = user;
    tg_log_files_retire(&log->files, tg_wall_ns());
    int64_t retire_at_ns = tg_now_ns() + retiring_ns;
    for (bool goes_on = true; goes_on;) {
        goes_on = take_lines(log, retire_at_ns);
        if (log->taken.count) write_taken(log);
        if (tg_now_ns() < retire_at_ns) continue;
        if (log->files.settings.keep_ns) tg_log_files_retire(&log->files, tg_wall_ns());
        retire_at_ns = tg_now_ns() + retiring_ns;
    }
    tg_log_files_close(&log->files);
    pthread_mutex_lock(&log->lock);
    log->is_finished = true;
    pthread_cond_signal(&log->wake);
    pthread_mutex_unlock(&log->lock);
    return NULL;
}

static void free_log(tg_log *log) {
    tg_buf_deinit(&log->added.text);
    tg_buf_deinit(&log->queued.text);
    tg_buf_deinit(&log->taken.text);
    pthread_cond_destroy(&log->wake);
    pthread_mutex_destroy(&log->lock);
    free(log);
}

tg_log *tg_log_open(const tg_log_settings *settings, const char *command, tg_trouble_cb *on_trouble, void *user,
                    tg_error *err) {
    tg_log *log = TG_NEW(tg_log);
    *log = (tg_log){.on_trouble = on_trouble, .user = user};
    tg_condition_init(&log->wake);
    pthread_mutex_init(&log->lock, NULL);
    if (tg_log_files_open(&log->files, settings, command, err)) {
        log->first_id = log->files.next_id;
        int status = tg_thread_start(&log->thread, run_writer, log);
        if (!status) return log;
        tg_error_set(err, TG_ERR_RUN, NULL, "cannot start the log's thread: %s", strerror(status));
    }
    tg_log_files_close(&log->files);
    free_log(log);
    return NULL;
}

/* With the lock held. */
static void await_writer(tg_log *log, int64_t patience_ns) {
    for (int64_t written = TG_UNKNOWN; !log->is_finished && written < log->counts.written;) {
        written = log->counts.written;
        int64_t until_ns = tg_now_ns() + patience_ns;
        while (!log->is_finished)
            if (!tg_condition_wait_until(&log->wake, &log->lock, until_ns)) break;
    }
}

tg_log_counts tg_log_close(tg_log *log, int64_t patience_ns) {
    if (!log) return (tg_log_counts){0};
    tg_log_flush(log);
    pthread_mutex_lock(&log->lock);
    log->is_closing = true;
    pthread_cond_signal(&log->wake);
    await_writer(log, patience_ns);
    tg_log_counts counts = log->counts;
    bool is_finished = log->is_finished;
    log->on_trouble = NULL;
    pthread_mutex_unlock(&log->lock);
    counts.failed = log->flushed - counts.written - counts.dropped;
    if (!is_finished) { /* The writer keeps the log's memory, in case the disk comes back. */
        pthread_detach(log->thread);
        return counts;
    }
    pthread_join(log->thread, NULL);
    free_log(log);
    return counts;
}

int64_t tg_log_first_id(const tg_log *log) { return log->first_id; }

void tg_log_add(tg_log *log, const tg_record *record) {
    tg_record_write(record, &log->added.text);
    log->added.count++;
}

void tg_log_flush(tg_log *log) {
    if (!log->added.count) return;
    log->flushed += log->added.count;
    pthread_mutex_lock(&log->lock);
    if (log->queued.text.len < MOST_QUEUED_BYTES)
        move(&log->added, &log->queued);
    else
        log->counts.dropped += log->added.count;
    pthread_mutex_unlock(&log->lock);
    pthread_cond_signal(&log->wake);
    empty(&log->added);
}

tg_log_counts tg_log_count(tg_log *log) {
    pthread_mutex_lock(&log->lock);
    tg_log_counts counts = log->counts;
    pthread_mutex_unlock(&log->lock);
    return counts;
}
