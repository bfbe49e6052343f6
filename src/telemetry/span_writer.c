#include "telemetry/span_writer.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/signals.h"
#include "telemetry/span_log.h"

enum { MOST_WAITING_BYTES = 16 << 20 };

/* Each line follows its size and its number of spans. */
typedef struct {
    size_t size;
    int64_t spans;
} line_head;

struct tg_span_writer {
    tg_span_log log;
    tg_trouble_cb *on_trouble;
    void *user;
    pthread_t thread;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    tg_buf lines;
    int64_t waiting;
    tg_delivery_counts counts;
    bool troubled, stopped;
    bool abandoned; /* it was stopped in the middle of a write, so the thread frees it */
};

static void free_writer(tg_span_writer *writer) {
    tg_span_log_close(&writer->log);
    free((char *)writer->log.path);
    tg_buf_deinit(&writer->lines);
    pthread_mutex_destroy(&writer->lock);
    pthread_cond_destroy(&writer->changed);
    free(writer);
}

/* Under the lock. */
static void report(tg_span_writer *writer, const tg_error *problem) {
    if (writer->troubled != (problem != NULL) && writer->on_trouble && !writer->stopped)
        writer->on_trouble(writer->user, "span file", problem);
    writer->troubled = problem != NULL;
}

/* Lets go of the lock for each write. */
static void write_lines(tg_span_writer *writer, tg_slice rest) {
    while (rest.len && !writer->stopped) {
        line_head head;
        memcpy(&head, rest.ptr, sizeof head);
        tg_slice line = {rest.ptr + sizeof head, head.size};
        rest = tg_slice_after(rest, sizeof head + head.size);
        tg_error problem;
        pthread_mutex_unlock(&writer->lock);
        bool written = tg_span_log_append(&writer->log, line, &problem);
        pthread_mutex_lock(&writer->lock);
        writer->waiting -= head.spans;
        *(written ? &writer->counts.sent : &writer->counts.dropped) += head.spans;
        if (!written || !writer->waiting) report(writer, written ? NULL : &problem);
    }
}

static void *run(void *user) {
    tg_span_writer *writer = user;
    pthread_mutex_lock(&writer->lock);
    while (!writer->stopped) {
        tg_buf taken = writer->lines;
        writer->lines = (tg_buf){0};
        if (!taken.len) pthread_cond_wait(&writer->changed, &writer->lock);
        write_lines(writer, tg_buf_slice(&taken));
        tg_buf_deinit(&taken);
    }
    bool abandoned = writer->abandoned;
    pthread_mutex_unlock(&writer->lock);
    if (abandoned) free_writer(writer);
    return NULL;
}

void tg_span_writer_add(tg_span_writer *writer, tg_slice line, int64_t spans) {
    pthread_mutex_lock(&writer->lock);
    if (writer->lines.len + line.len <= MOST_WAITING_BYTES) {
        const line_head head = {line.len, spans};
        tg_buf_add(&writer->lines, (tg_slice){(const char *)&head, sizeof head});
        tg_buf_add(&writer->lines, line);
        writer->waiting += spans;
        pthread_cond_signal(&writer->changed);
    } else {
        tg_error problem;
        tg_error_set(&problem, TG_ERR_RUN, "use a faster disk, or keep fewer with OTEL_TRACES_SAMPLER",
                     "the disk of %s does not keep up, so some spans are dropped", writer->log.path);
        writer->counts.dropped += spans;
        report(writer, &problem);
    }
    pthread_mutex_unlock(&writer->lock);
}

tg_delivery_counts tg_span_writer_count(tg_span_writer *writer, int64_t *waiting) {
    pthread_mutex_lock(&writer->lock);
    tg_delivery_counts counts = writer->counts;
    *waiting = writer->waiting;
    pthread_mutex_unlock(&writer->lock);
    return counts;
}

tg_span_writer *tg_span_writer_start(const char *path, int64_t most_bytes, tg_trouble_cb *on_trouble, void *user,
                                     tg_error *err) {
    tg_span_writer *writer = TG_NEW(tg_span_writer);
    *writer = (tg_span_writer){.log = {tg_strdup(path), most_bytes, -1}, .on_trouble = on_trouble, .user = user};
    pthread_mutex_init(&writer->lock, NULL);
    pthread_cond_init(&writer->changed, NULL);
    if (tg_span_log_open(&writer->log, err)) {
        int status = tg_thread_start(&writer->thread, run, writer);
        if (status == 0) return writer;
        tg_error_set(err, TG_ERR_RUN, "raise the limit (ulimit -u)", "cannot start a thread: %s", strerror(status));
    }
    free_writer(writer);
    return NULL;
}

void tg_span_writer_stop(tg_span_writer *writer) {
    if (!writer) return;
    pthread_mutex_lock(&writer->lock);
    pthread_t thread = writer->thread;
    bool abandoned = writer->abandoned = writer->waiting > 0;
    writer->stopped = true;
    pthread_cond_signal(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
    if (abandoned) {
        pthread_detach(thread);
        return;
    }
    pthread_join(thread, NULL);
    free_writer(writer);
}
