#include "llm/call.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "llm/compose.h"

/* After the end marker, how long the rest of the HTTP message may take before the connection is given up. */
static const int64_t drain_ns = 50 * TG_MS;
/* Reading this late is no more than any loop's turn. */
static const int64_t harmless_lateness_ns = TG_MS;
/* A larger body may not fit a socket's buffer, and then needs further turns of the loop. */
enum { SENT_AT_ONCE_BYTES = 8 * 1024 };

struct tg_call {
    tg_client *client;
    tg_call_done_cb *on_done;
    void *user;
    int64_t deadline_at_ns, last_read_at_ns, earlier_read_at_ns, free_at_ns;
    tg_exchange exchange;
    tg_reply reply;
    tg_timer timer; /* the deadline, and once the reply has ended the wait for its connection */
    tg_buf body;
    char traceparent[TG_TRACEPARENT_BYTES];
    bool started_exchange, in_timer, is_hurried;
};

void tg_client_init(tg_client *client, tg_loop *loop, tg_endpoint *endpoint) {
    *client = (tg_client){.loop = loop, .endpoint = endpoint};
    client->pool = tg_pool_new(loop, &endpoint->origin);
    tg_loop_watch_lateness(loop);
}

void tg_client_deinit(tg_client *client) {
    tg_pool_free(client->pool);
    tg_body_deinit(&client->body);
    tg_record_free_list(client->spare_records);
}

static tg_call *owner(tg_exchange *exchange) { return TG_OWNER(exchange, tg_call, exchange); }

static void free_call(tg_call *call) {
    tg_reply_deinit(&call->reply);
    tg_buf_deinit(&call->body);
    free(call);
}

static tg_batching *batching_of(const tg_call *call) { return &call->client->loop->batching; }

static void set_hurried(tg_call *call, bool is_hurried) {
    batching_of(call)->hurried += (int)is_hurried - (int)call->is_hurried;
    call->is_hurried = is_hurried;
}

static void finish(tg_call *call) {
    tg_record *record = call->reply.record;
    set_hurried(call, false);
    tg_exchange_abort(&call->exchange);
    tg_timer_stop(call->client->loop, &call->timer);
    if (call->started_exchange) tg_reply_note_transport(&call->reply, &call->exchange);
    if (call->exchange.blur_ns > harmless_lateness_ns)
        record->blur_ns = tg_max(record->blur_ns, tg_whole_us(call->exchange.blur_ns));
    if (!record->phase) record->phase = TG_PHASE_QUEUED;
    tg_call_done_cb *on_done = call->on_done;
    void *user = call->user;
    int64_t free_at_ns = call->free_at_ns;
    free_call(call);
    on_done(user, record, free_at_ns);
}

/* What arrives after the deadline is a timeout however soon we read it, and what arrived before it is not however late.
 */
static void judge_arrival(tg_call *call, int64_t at_ns) {
    if (at_ns > call->deadline_at_ns) tg_reply_give_up(&call->reply, TG_TIMEOUT, call->deadline_at_ns);
}

static void on_exchange_over(tg_call *call, int64_t at_ns) {
    call->free_at_ns = at_ns;
    if (!call->in_timer) finish(call);
}

static void on_timer(tg_timer *timer) {
    tg_call *call = TG_OWNER(timer, tg_call, timer);
    call->in_timer = true;
    if (!call->free_at_ns) tg_exchange_catch_up(&call->exchange);
    tg_reply_give_up(&call->reply, TG_TIMEOUT, call->deadline_at_ns);
    if (!call->free_at_ns) call->free_at_ns = timer->due_at_ns;
    finish(call);
}

static void drop_connection(tg_call *call, int64_t at_ns) {
    tg_exchange_abort(&call->exchange);
    call->free_at_ns = at_ns;
    tg_timer_start(call->client->loop, &call->timer, at_ns);
}

static void on_head(tg_exchange *exchange, const tg_http_head *head) {
    tg_call *call = owner(exchange);
    set_hurried(call, false);
    /* A pause would delay the next resend, or give one stream another's stamp. */
    batching_of(call)->is_ruled_out |= exchange->resent || exchange->http2;
    tg_buf_deinit(&call->body);
    tg_reply_head(&call->reply, head);
}

/* Events that were read together carry the last one's stamp. If the loop was behind, they may have come apart. */
static void note_blur(tg_call *call, int64_t at_ns) {
    int64_t blur_ns = tg_min(tg_loop_lateness_ns(call->client->loop), at_ns - call->earlier_read_at_ns);
    tg_record *record = call->reply.record;
    if (blur_ns > harmless_lateness_ns) record->blur_ns = tg_max(record->blur_ns, tg_whole_us(blur_ns));
}

static void on_body(tg_exchange *exchange, tg_slice bytes, int64_t at_ns) {
    tg_call *call = owner(exchange);
    tg_reply *reply = &call->reply;
    if (reply->ended) return;
    if (at_ns != call->last_read_at_ns) call->earlier_read_at_ns = call->last_read_at_ns;
    call->last_read_at_ns = at_ns;
    int64_t late_reads = reply->late_reads;
    size_t gaps = reply->record->gap_count;
    judge_arrival(call, at_ns);
    tg_reply_body(reply, bytes, at_ns);
    for (; gaps < reply->record->gap_count; gaps++)
        tg_batching_note_gap(batching_of(call), reply->record->gaps_us[gaps] * TG_US);
    if (reply->late_reads > late_reads) note_blur(call, at_ns);
    if (!reply->ended) return;
    if (reply->content.ended || reply->content.failed)
        tg_timer_start(call->client->loop, &call->timer, at_ns + drain_ns);
    else
        drop_connection(call, at_ns);
}

static void on_end(tg_exchange *exchange, int64_t at_ns) {
    tg_call *call = owner(exchange);
    judge_arrival(call, at_ns);
    tg_reply_end(&call->reply, at_ns);
    on_exchange_over(call, at_ns);
}

static void on_fail(tg_exchange *exchange, tg_net_failure failure, const char *why) {
    tg_call *call = owner(exchange);
    int64_t now_ns = tg_now_ns();
    judge_arrival(call, now_ns);
    tg_reply_break(&call->reply, failure, why, now_ns);
    on_exchange_over(call, now_ns);
}

static tg_slice make_traceparent(tg_call *call) {
    tg_record *record = call->reply.record;
    tg_trace_begin(&call->client->sampler, record, TG_LIT(""), TG_LIT(""));
    tg_trace_write_parent(record, record->span.id, call->traceparent);
    return (tg_slice){call->traceparent, sizeof call->traceparent};
}

tg_call *tg_call_new(tg_client *client, const tg_request *request, tg_call_done_cb *on_done, void *user) {
    static const tg_exchange_handler handler = {on_head, on_body, on_end, on_fail};
    const tg_endpoint *endpoint = client->endpoint;
    tg_call *call = TG_NEW(tg_call);
    call->client = client;
    call->on_done = on_done;
    call->user = user;
    call->timer.on_due = on_timer;

    tg_record *record = tg_record_reuse(&client->spare_records);
    tg_asked asked = tg_compose(endpoint, request, &client->body, &call->body);
    tg_reply_init(&call->reply, endpoint->dialect, &asked, record);
    record->api = endpoint->dialect->name;
    call->exchange = (tg_exchange){
        .handler = &handler,
        .method = "POST",
        .target = tg_buf_slice(&endpoint->path),
        .headers = {tg_buf_slice(&endpoint->headers),
                    endpoint->sends_traceparent ? make_traceparent(call) : TG_LIT("")},
        .body = tg_buf_slice(&call->body),
        .working_set = {{(char *)call, offsetof(tg_call, reply) + TG_REPLY_BUSY_BYTES},
                        {(char *)record, TG_RECORD_BUSY_BYTES}},
    };
    return call;
}

tg_record *tg_call_record(tg_call *call) { return call->reply.record; }

int64_t tg_call_expected_input_tokens(const tg_call *call) { return call->reply.estimated_input_tokens; }

void tg_call_discard(tg_call *call) {
    tg_record_free(call->reply.record);
    free_call(call);
}

void tg_call_begin(tg_call *call, int64_t start_at_ns, int64_t timeout_ns) {
    call->reply.start_at_ns = call->last_read_at_ns = start_at_ns;
    call->deadline_at_ns = start_at_ns + timeout_ns;
    tg_timer_start(call->client->loop, &call->timer, call->deadline_at_ns);
}

void tg_call_send(tg_call *call) {
    call->started_exchange = true;
    tg_exchange_start(&call->exchange, call->client->pool);
    set_hurried(call, !call->exchange.sent || call->body.len > SENT_AT_ONCE_BYTES);
}

void tg_call_cancel(tg_call *call) {
    int64_t now_ns = tg_now_ns();
    judge_arrival(call, now_ns);
    tg_reply_give_up(&call->reply, TG_CANCELLED, now_ns);
    drop_connection(call, now_ns);
}
