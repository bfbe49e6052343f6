#include "recommend/inference.h"

#include <stdlib.h>

#include "base/clock.h"
#include "llm/reply.h"

/* A server that passes over the token cap must not keep the loop from the other requests' deadlines. */
enum { MOST_TEXT_BYTES = 32 * 1024, MOST_BODY_BYTES = 512 * 1024, MOST_LOOKS = 8 };
enum { EVENTS_PER_TOKEN = 4, LEAST_EVENTS = 512 };
/* The job's reply goes out first, and the call is torn down after it. */
static const int64_t grace_ns = TG_MS;

struct tg_inference {
    tg_inference_order order; /* its on_done is NULL once the job has gone */
    tg_loop *loop;
    tg_relay *relay;
    tg_buf body;
    tg_reply reply;
    tg_timer timer;
    int64_t most_events, start_at_ns;
    int64_t ranked_at_ns; /* when a stream's ranking was whole, or 0 */
    int looks;
    bool overflowed;
};

static const tg_dialect *dialect_of(const tg_inference *call) {
    return call->order.settings->mode == TG_MODE_RERANK ? &tg_rerank_dialect : &tg_chat_dialect;
}

static tg_slice text_of(const tg_inference *call) {
    const tg_content *content = &call->reply.content;
    if (call->order.settings->mode != TG_MODE_JSON) return tg_buf_slice(&call->reply.whole);
    return tg_buf_slice(content->tool_call_count ? &content->tool_calls[0].arguments : content->answer);
}

void tg_inference_so_far(tg_inference *call, tg_inference_result *result) {
    const tg_record *record = call->reply.record;
    size_t shown = call->order.shown;
    result->text = text_of(call);
    result->problem = tg_buf_slice(&record->error_message);
    result->timed_out = record->status == 504;
    result->hit_token_limit = call->order.settings->mode == TG_MODE_JSON && tg_record_hit_token_limit(record);
    result->to_concede = 0;
    result->usage = record->token_source == TG_TOKENS_ESTIMATED ? TG_USAGE_UNKNOWN : record->tokens;
    if (call->order.settings->mode == TG_MODE_LOGPROBS)
        tg_opinion_from_logprobs(&result->opinion, result->text, shown);
    else if (call->order.settings->mode == TG_MODE_RERANK)
        tg_opinion_from_rerank(&result->opinion, result->text, shown);
    else
        tg_opinion_from_text(&result->opinion, tg_slice_first(result->text, MOST_TEXT_BYTES), shown);
}

static void note_wait(const tg_inference *call, bool ended) {
    tg_rung *rung = call->order.rung;
    int64_t wait_ns = (call->ranked_at_ns ? call->ranked_at_ns : tg_now_ns()) - call->start_at_ns;
    pthread_mutex_lock(&rung->lock);
    tg_forecast_note(&rung->forecasts[call->order.has_reasons], &call->order.plan, wait_ns,
                     ended || call->ranked_at_ns);
    pthread_mutex_unlock(&rung->lock);
}

static void free_call(tg_inference *call) {
    tg_timer_stop(call->loop, &call->timer);
    tg_record_free(call->reply.record);
    tg_reply_deinit(&call->reply);
    tg_buf_deinit(&call->body);
    free(call);
}

/* A server that makes a call wait has not refused its form. */
static unsigned negotiate(const tg_inference *call) {
    const tg_inference_order *order = &call->order;
    const tg_record *record = call->reply.record;
    if (record->status < 400 || (record->status == 504 && order->conceded)) {
        tg_concessions_keep(&order->rung->concessions, order->conceded);
        return 0;
    }
    return tg_concessions_next(&order->rung->concessions, order->settings, order->conceded, record->status,
                               tg_buf_slice(&record->error_message), tg_now_ns());
}

static void conclude(tg_inference *call) {
    tg_inference_result result;
    tg_reply_end(&call->reply, tg_now_ns());
    tg_inference_so_far(call, &result);
    result.to_concede = negotiate(call);
    bool was_answered = call->reply.record->outcome == TG_OK;
    if (was_answered || result.timed_out) note_wait(call, was_answered);
    if (call->overflowed) result.problem = TG_LIT("");
    if (call->order.on_done) call->order.on_done(call->order.user, &result);
    free_call(call);
}

static void on_begin(void *user, tg_slice headers) {
    const tg_inference *call = user;
    if (tg_slice_has_nocase(headers, TG_LIT("x-tailgate-simulated:"))) call->order.rung->is_simulated = true;
}

static void on_whole(void *user, int status, tg_slice headers, tg_slice body) {
    tg_inference *call = user;
    on_begin(call, headers);
    call->reply.record->status = status;
    call->overflowed = status == 200 && body.len > MOST_BODY_BYTES;
    if (body.len <= MOST_BODY_BYTES) tg_reply_body(&call->reply, body, tg_now_ns());
    conclude(call);
}

static void look_for_ranking(tg_inference *call, size_t seen_bytes, int64_t now_ns) {
    tg_slice text = text_of(call);
    if (call->ranked_at_ns || call->looks == MOST_LOOKS || text.len <= seen_bytes ||
        !memchr(text.ptr + seen_bytes, ']', text.len - seen_bytes))
        return;
    tg_inference_result result;
    tg_inference_so_far(call, &result);
    if (result.opinion.list_ended && result.opinion.count) call->ranked_at_ns = now_ns;
    call->looks++;
}

static bool on_events(void *user, tg_slice events) {
    tg_inference *call = user;
    if (call->overflowed) return false;
    int64_t now_ns = tg_now_ns();
    size_t seen_bytes = text_of(call).len;
    tg_reply_body(&call->reply, events, now_ns);
    look_for_ranking(call, seen_bytes, now_ns);
    call->overflowed = text_of(call).len > MOST_TEXT_BYTES || call->reply.events > call->most_events;
    if (call->overflowed) tg_timer_start(call->loop, &call->timer, now_ns); /* A sink may not call its relay. */
    return !call->overflowed;
}

static void on_end(void *user, tg_slice last_events) {
    tg_inference *call = user;
    if (last_events.len) tg_reply_body(&call->reply, last_events, tg_now_ns());
    conclude(call);
}

/* The relay's own deadline ends a call without output, so this is for a stream that has begun. */
static void on_timer(tg_timer *timer) {
    tg_inference *call = TG_OWNER(timer, tg_inference, timer);
    if (call->overflowed || call->ranked_at_ns)
        tg_relay_cancel(call->relay);
    else
        tg_relay_time_out(call->relay);
    if (!call->overflowed) call->reply.record->status = 504;
    conclude(call);
}

tg_inference *tg_inference_new(const tg_inference_order *order, tg_buf *body) {
    tg_inference *call = TG_NEW(tg_inference);
    call->order = *order;
    call->body = *body;
    call->timer.on_due = on_timer;
    *body = (tg_buf){0};
    return call;
}

void tg_inference_send(tg_inference *call, tg_job *job) {
    static const tg_relay_sink sink = {on_whole, on_begin, on_events, on_end};
    tg_job_call order = {.route = call->order.rung->route,
                         .deadline_ns = call->order.plan.patience_ns + grace_ns,
                         .deadline_is_usual = call->order.deadline_is_usual,
                         .step = TG_INFER};
    tg_error never;
    tg_inquiry_read(&order.inquiry, dialect_of(call), tg_buf_slice(&call->body), &never);
    order.inquiry.takes_whole = true;
    tg_asked asked = {.max_tokens = TG_UNKNOWN,
                      .input_tokens = TG_UNKNOWN,
                      .stream = order.inquiry.stream,
                      .keep_answer = true,
                      .relayed = true};
    tg_reply_init(&call->reply, dialect_of(call), &asked, tg_record_new());
    call->loop = job->loop;
    call->most_events = order.inquiry.max_tokens > 0 ? tg_max(EVENTS_PER_TOKEN * order.inquiry.max_tokens, LEAST_EVENTS)
                                                     : MOST_TEXT_BYTES;
    call->reply.start_at_ns = call->start_at_ns = tg_now_ns();
    tg_timer_start(call->loop, &call->timer, call->start_at_ns + order.deadline_ns + grace_ns);
    tg_relay *relay = tg_job_relay(job, &order, &sink, call);
    if (relay) call->relay = relay;
}

void tg_inference_leave(tg_inference *call) { call->order.on_done = NULL; }

void tg_inference_cancel(tg_inference *call) {
    tg_relay_cancel(call->relay);
    free_call(call);
}
