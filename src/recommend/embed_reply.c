#include "recommend/embed_reply.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "format/json_scan.h"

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

bool tg_embed_reply_read(tg_slice text, size_t count, size_t dimensions, tg_matrix *vectors, tg_error *err) {
    reading reply = {.count = count, .dimensions = dimensions, .is_filled = tg_alloc(count, sizeof(bool))};
    bool is_whole = read_entries(&reply, text, err);
    if (is_whole)
        *vectors = (tg_matrix){reply.values, reply.count, reply.dimensions};
    else
        free(reply.values);
    free(reply.is_filled);
    free(reply.vector);
    return is_whole;
}
