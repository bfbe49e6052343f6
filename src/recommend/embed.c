#include "recommend/embed.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "format/json_scan.h"
#include "llm/content.h"
#include "net/retry_after.h"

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

/* A reply being read. */
typedef struct {
    float *values;
    bool *is_filled;
    size_t count, dimensions, seen;
    float *vector; /* of the entry at hand */
    size_t length, capacity;
} reading;

static const char api_remedy[] = "check that the URL is that of an OpenAI-compatible embeddings API";

static bool read_numbers(reading *reply, tg_json *json) {
    reply->length = 0;
    if (!tg_json_array(json)) return false;
    bool all_finite = true;
    while (tg_json_item(json)) {
        double value = 0;
        all_finite &= tg_json_number(json, &value) && isfinite((float)value);
        reply->vector = tg_grow(reply->vector, &reply->capacity, reply->length + 1, sizeof *reply->vector);
        reply->vector[reply->length++] = (float)value;
    }
    return all_finite && reply->length;
}

static bool place_vector(reading *reply, int64_t index, tg_error *err) {
    if (index < 0 || (size_t)index >= reply->count || reply->is_filled[index])
        return tg_fail(err, TG_ERR_RUN, api_remedy, "the reply to %zu texts has a repeated or unknown index",
                       reply->count);
    if (reply->length > TG_MOST_DIMENSIONS)
        return tg_fail(err, TG_ERR_RUN, api_remedy, "a vector has over %d dimensions", TG_MOST_DIMENSIONS);
    if (!reply->dimensions) reply->dimensions = reply->length;
    if (reply->length != reply->dimensions)
        return tg_fail(err, TG_ERR_RUN, "use one model for all items and queries",
                       "the server sent a vector of %zu dimensions, but the others have %zu", reply->length,
                       reply->dimensions);
    size_t row_bytes = reply->dimensions * sizeof *reply->values;
    if (!reply->values) reply->values = tg_alloc(reply->count, row_bytes);
    memcpy(reply->values + (size_t)index * reply->dimensions, reply->vector, row_bytes);
    reply->is_filled[index] = true;
    reply->seen++;
    return true;
}

static bool read_entry(reading *reply, tg_json *json, tg_error *err) {
    int64_t index = (int64_t)reply->seen; /* for a server that gives none */
    bool has_vector = false;
    if (tg_json_object(json))
        for (tg_slice key; tg_json_member(json, &key);) {
            if (tg_slice_eq(key, TG_LIT("embedding")))
                has_vector = read_numbers(reply, json);
            else if (!tg_slice_eq(key, TG_LIT("index")))
                tg_json_skip(json);
            else if (!tg_json_integer(json, &index))
                index = -1;
        }
    if (!has_vector) return tg_fail(err, TG_ERR_RUN, api_remedy, "an embedding is not a list of finite numbers");
    return place_vector(reply, index, err);
}

static bool read_entries(reading *reply, tg_slice text, tg_error *err) {
    tg_json json = tg_json_over(text);
    if (tg_json_object(&json))
        for (tg_slice key; tg_json_member(&json, &key);) {
            if (!tg_slice_eq(key, TG_LIT("data")))
                tg_json_skip(&json);
            else if (tg_json_array(&json))
                while (tg_json_item(&json))
                    if (!read_entry(reply, &json, err)) return false;
        }
    if (!tg_json_done(&json)) return tg_fail(err, TG_ERR_RUN, api_remedy, "the reply is not JSON");
    return reply->seen == reply->count ||
           tg_fail(err, TG_ERR_RUN, api_remedy, "the reply has %zu vectors for %zu texts", reply->seen, reply->count);
}

static void read_vectors(tg_embedding *embedding) {
    reading reply = {.count = embedding->count,
                     .dimensions = embedding->dimensions,
                     .is_filled = tg_alloc(embedding->count, sizeof(bool))};
    if (read_entries(&reply, tg_buf_slice(&embedding->reply), &embedding->result.error))
        embedding->result.vectors = (tg_matrix){reply.values, reply.count, reply.dimensions};
    else
        free(reply.values);
    free(reply.is_filled);
    free(reply.vector);
}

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
        read_vectors(embedding);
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
