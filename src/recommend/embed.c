#include "recommend/embed.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "llm/content.h"
#include "net/retry_after.h"
#include "recommend/embed_reply.h"

struct tg_embedding {
    tg_client *client;
    tg_embedding_cb *on_done;
    void *user;
    tg_exchange exchange;
    tg_timer deadline;
    tg_buf body, reply;
    size_t count, dimensions;
    tg_embedding_result result;
};

static void read_refusal(tg_embedding *embedding) {
    tg_embedding_result *result = &embedding->result;
    tg_buf message = {0};
    tg_add_error_message(tg_buf_slice(&embedding->reply), &message);
    /* llama.cpp answers a text that is too long with a 500. */
    result->is_too_large = result->status == 413 ||
                           (result->status == 500 && tg_slice_has_nocase(tg_buf_slice(&message), TG_LIT("too large")));
    result->may_retry = result->status == 408 || result->status == 429 ||
                        (result->status >= 500 && result->status != 501 && !result->is_too_large);
    tg_error_set(&result->error, TG_ERR_RUN, NULL, "%.*s answered HTTP %d%s%s",
                 TG_SLICE_ARG(embedding->client->endpoint->shown_url), result->status, message.len ? ": " : "",
                 tg_buf_str(&message));
    tg_buf_deinit(&message);
}

void tg_embedding_cancel(tg_embedding *embedding) {
    tg_exchange_abort(&embedding->exchange);
    tg_timer_stop(embedding->client->loop, &embedding->deadline);
    tg_buf_deinit(&embedding->body);
    tg_buf_deinit(&embedding->reply);
    free(embedding);
}

static void finish(tg_embedding *embedding) {
    tg_embedding_result result = embedding->result;
    tg_embedding_cb *on_done = embedding->on_done;
    void *user = embedding->user;
    tg_embedding_cancel(embedding);
    on_done(user, &result);
    tg_matrix_deinit(&result.vectors);
}

static tg_embedding *owner(tg_exchange *exchange) { return TG_OWNER(exchange, tg_embedding, exchange); }

static void on_head(tg_exchange *exchange, const tg_http_head *head) {
    owner(exchange)->result.status = head->status;
    owner(exchange)->result.retry_after_ns = tg_http_retry_after_ns(head, tg_wall_ns());
}

static void on_body(tg_exchange *exchange, tg_slice bytes, int64_t at_ns) {
    (void)at_ns;
    tg_buf_add(&owner(exchange)->reply, bytes);
}

static void on_end(tg_exchange *exchange, int64_t at_ns) {
    (void)at_ns;
    tg_embedding *embedding = owner(exchange);
    if (embedding->result.status == 200)
        tg_embed_reply_read(tg_buf_slice(&embedding->reply), embedding->count, embedding->dimensions,
                            &embedding->result.vectors, &embedding->result.error);
    else
        read_refusal(embedding);
    finish(embedding);
}

static void on_fail(tg_exchange *exchange, tg_net_failure failure, const char *why) {
    tg_embedding *embedding = owner(exchange);
    embedding->result.is_too_large = failure == TG_NET_TOO_LARGE;
    embedding->result.may_retry = failure == TG_NET_CONNECT || failure == TG_NET_CUT;
    tg_explain_unreachable(&embedding->client->endpoint->origin, failure, why, &embedding->result.error);
    finish(embedding);
}

static void on_deadline(tg_timer *timer) {
    tg_embedding *embedding = TG_OWNER(timer, tg_embedding, deadline);
    embedding->result.timed_out = embedding->result.may_retry = true;
    tg_error_set(&embedding->result.error, TG_ERR_RUN, NULL, "%.*s did not answer in time",
                 TG_SLICE_ARG(embedding->client->endpoint->shown_url));
    finish(embedding);
}

static void write_body(tg_client *client, const tg_embedding_request *request, tg_buf *out) {
    tg_body *body = &client->body;
    tg_body_begin(body, out, TG_LIT(""), client->endpoint->extra_body);
    if (client->endpoint->target.model) tg_body_put_text(body, "model", client->endpoint->target.model);
    tg_put_array(&body->json, "input");
    for (size_t i = 0; i < request->count; i++) tg_put_slice(&body->json, NULL, request->texts[i]);
    tg_put_array_end(&body->json);
    tg_body_end(body);
}

tg_embedding *tg_embedding_start(tg_client *client, const tg_embedding_request *request, tg_embedding_cb *on_done,
                                 void *user) {
    static const tg_exchange_handler handler = {on_head, on_body, on_end, on_fail};
    tg_embedding *embedding = TG_NEW(tg_embedding);
    *embedding = (tg_embedding){.client = client,
                                .on_done = on_done,
                                .user = user,
                                .deadline.on_due = on_deadline,
                                .count = request->count,
                                .dimensions = request->dimensions};
    write_body(client, request, &embedding->body);
    embedding->exchange = (tg_exchange){.handler = &handler,
                                        .method = "POST",
                                        .target = tg_buf_slice(&client->endpoint->path),
                                        .headers = {tg_buf_slice(&client->endpoint->headers)},
                                        .body = tg_buf_slice(&embedding->body)};
    tg_timer_start(client->loop, &embedding->deadline, request->deadline_at_ns);
    tg_exchange_start(&embedding->exchange, client->pool);
    return embedding;
}
