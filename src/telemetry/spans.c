#include "telemetry/spans.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "net/courier.h"
#include "net/url.h"
#include "telemetry/span_shapes.h"
#include "telemetry/span_writer.h"

/* Well under the 4 MiB that collectors commonly take in one request. */
enum { BATCH_BYTES = 1 << 20, QUEUE_BYTES = 256 << 20 };
enum { FILE_BYTES = 256 << 20 };
/* What a kill can lose of the file. */
static const int64_t file_delay_ns = 250 * TG_MS;

/* Spans that wait to go to one place together. */
typedef struct {
    tg_spans *owner; /* NULL if none go there */
    void (*deliver)(tg_spans *spans, int64_t count);
    tg_otlp_encoding encoding;
    int64_t delay_ns, count;
    tg_buf spans;
    tg_timer due;
} batch;

struct tg_spans {
    tg_loop *loop;
    const tg_span_settings *settings;
    const tg_lanes *lanes;
    tg_trouble_cb *on_trouble;
    void *user;

    batch for_collector, for_file;
    tg_buf request, compressed; /* what is being delivered */
    tg_courier *courier;
    tg_span_writer *writer;
    bool flushed;
};

static tg_slice gzip(tg_slice plain, tg_buf *out) {
    enum { GZIP_WINDOW = 15 + 16, MEMORY_LEVEL = 8 };
    z_stream stream = {.next_in = (const Bytef *)plain.ptr, .avail_in = (uInt)plain.len};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        tg_out_of_memory();
    out->len = 0;
    stream.avail_out = (uInt)deflateBound(&stream, plain.len);
    stream.next_out = (Bytef *)tg_buf_reserve(out, stream.avail_out);
    deflate(&stream, Z_FINISH);
    out->len = stream.total_out;
    deflateEnd(&stream);
    return tg_buf_slice(out);
}

static void deliver_to_collector(tg_spans *spans, int64_t count) {
    tg_slice body = tg_buf_slice(&spans->request);
    tg_courier_post(spans->courier, spans->settings->gzip ? gzip(body, &spans->compressed) : body, count);
}

static void deliver_to_file(tg_spans *spans, int64_t count) {
    tg_buf_add_char(&spans->request, '\n');
    tg_span_writer_add(spans->writer, tg_buf_slice(&spans->request), count);
}

static void send_batch(batch *self) {
    if (!self->count) return;
    tg_spans *spans = self->owner;
    tg_timer_stop(spans->loop, &self->due);
    spans->request.len = 0;
    tg_otlp_add_request(self->encoding, spans->settings->resource, spans->settings->resource_count,
                        tg_buf_slice(&self->spans), &spans->request);
    self->deliver(spans, self->count);
    self->spans.len = 0;
    self->count = 0;
}

static void on_due(tg_timer *timer) { send_batch(TG_OWNER(timer, batch, due)); }

static void add_to_batch(batch *self, const tg_otlp_span *span) {
    if (!self->owner) return;
    tg_otlp_add_span(self->encoding, span, &self->spans);
    if (!self->count++) tg_timer_start(self->owner->loop, &self->due, tg_now_ns() + self->delay_ns);
    if (self->count >= self->owner->settings->batch_spans || self->spans.len >= BATCH_BYTES) send_batch(self);
}

static void take_span(void *user, const tg_otlp_span *span) {
    tg_spans *spans = user;
    add_to_batch(&spans->for_collector, span);
    add_to_batch(&spans->for_file, span);
}

void tg_spans_add(tg_spans *spans, const tg_lane *lane, const tg_record *record) {
    if (!record->span.sampled) return;
    if (spans->settings->serves)
        tg_spans_of_request(spans->lanes, lane, record, take_span, spans);
    else
        tg_spans_of_call(lane, record, take_span, spans);
}

void tg_spans_flush(tg_spans *spans) {
    spans->flushed = true;
    send_batch(&spans->for_file);
    send_batch(&spans->for_collector);
    if (spans->courier) tg_courier_hurry(spans->courier);
}

/* Over both places. */
static tg_delivery_counts count_all(const tg_spans *spans, int64_t *waiting) {
    *waiting = 0;
    tg_delivery_counts counts = spans->writer ? tg_span_writer_count(spans->writer, waiting) : (tg_delivery_counts){0};
    *waiting += spans->for_file.count + spans->for_collector.count;
    if (!spans->courier) return counts;
    tg_courier_counts posted = tg_courier_count(spans->courier);
    *waiting += tg_courier_waiting(spans->courier);
    return (tg_delivery_counts){counts.sent + posted.sent, counts.dropped + posted.dropped};
}

bool tg_spans_is_idle(const tg_spans *spans) {
    int64_t waiting;
    count_all(spans, &waiting);
    return waiting == 0;
}

tg_delivery_counts tg_spans_count(const tg_spans *spans) {
    int64_t waiting;
    tg_delivery_counts counts = count_all(spans, &waiting);
    if (spans->flushed) counts.dropped += waiting;
    return counts;
}

static bool is_retried(int status) { return status == 429 || (status >= 502 && status <= 504); }

static bool is_at_grpc_port(const char *url) {
    tg_buf bare = {0};
    tg_url parsed;
    tg_error ignored;
    tg_url_split_credentials(url, &bare);
    bool is_there = tg_url_parse(tg_buf_slice(&bare), &parsed, &ignored) && parsed.port == 4317;
    tg_buf_deinit(&bare);
    return is_there;
}

static void on_collector_trouble(void *user, const tg_error *problem) {
    const tg_spans *spans = user;
    tg_error told = problem ? *problem : (tg_error){0};
    if (is_at_grpc_port(spans->settings->url))
        tg_error_advise(&told, "4317 is gRPC's port; OTLP over HTTP is usually on 4318");
    if (spans->on_trouble) spans->on_trouble(spans->user, "spans", problem ? &told : NULL);
}

static bool open_collector(tg_spans *spans, tg_error *err) {
    const tg_span_settings *settings = spans->settings;
    spans->for_collector =
        (batch){spans, deliver_to_collector, settings->encoding, settings->delay_ns, .due.on_due = on_due};
    tg_courier_settings wanted = {.url = settings->url,
                                  .headers = settings->headers.ptr,
                                  .ca_file = settings->ca_file,
                                  .queue_bytes = QUEUE_BYTES,
                                  .queue_items = settings->queue_spans,
                                  .timeout_ns = settings->timeout_ns,
                                  .first_wait_ns = TG_SECOND,
                                  .longest_wait_ns = 30 * TG_SECOND,
                                  .give_up_ns = 300 * TG_SECOND,
                                  .is_retried = is_retried,
                                  .on_trouble = on_collector_trouble,
                                  .count_rejected = tg_otlp_count_rejected,
                                  .user = spans};
    spans->courier = tg_courier_new(spans->loop, &wanted, err);
    return spans->courier != NULL;
}

static bool open_file(tg_spans *spans, tg_error *err) {
    spans->for_file = (batch){spans, deliver_to_file, TG_OTLP_JSON, file_delay_ns, .due.on_due = on_due};
    spans->writer = tg_span_writer_start(spans->settings->file, FILE_BYTES, spans->on_trouble, spans->user, err);
    return spans->writer != NULL;
}

tg_spans *tg_spans_new(tg_loop *loop, const tg_span_settings *settings, const tg_lanes *lanes,
                       tg_trouble_cb *on_trouble, void *user, tg_error *err) {
    tg_spans *spans = TG_NEW(tg_spans);
    *spans = (tg_spans){loop, settings, lanes, on_trouble, user, .flushed = false};
    if ((!settings->url || open_collector(spans, err)) && (!settings->file || open_file(spans, err))) return spans;
    tg_spans_free(spans);
    return NULL;
}

void tg_spans_free(tg_spans *spans) {
    if (!spans) return;
    tg_timer_stop(spans->loop, &spans->for_collector.due);
    tg_timer_stop(spans->loop, &spans->for_file.due);
    tg_courier_free(spans->courier);
    tg_span_writer_stop(spans->writer);
    tg_buf_deinit(&spans->for_collector.spans);
    tg_buf_deinit(&spans->for_file.spans);
    tg_buf_deinit(&spans->request);
    tg_buf_deinit(&spans->compressed);
    free(spans);
}
