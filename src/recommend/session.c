#include "recommend/session.h"

#include <float.h>
#include <math.h>
#include <openssl/sha.h>

#include "base/clock.h"
#include "base/secret.h"
#include "base/text.h"
#include "llm/recommend.h"
#include "recommend/settings.h"

/* These bound how long one request can hold up the others on its loop. */
enum { MOST_BODY_BYTES = 1 << 20, MOST_IDS = 10000, MOST_QUERY_BYTES = 2048, LONGEST_DEADLINE_MS = 600000 };

typedef struct {
    tg_session_request *request;
    const tg_index *index;
    tg_slice values[TG_SESSION_FIELDS]; /* empty for one that is absent or null */
    tg_buf id;
    tg_error *err;
} reading;

static bool refuse(const reading *self, tg_session_field field, const char *kind) {
    return tg_fail(self->err, TG_ERR_USAGE, NULL, "\"%s\" must be %s", tg_session_field_names[field], kind);
}

static bool refuse_unknown(tg_slice key, tg_error *err) {
    char shown[64];
    tg_safe_copy(key, shown, sizeof shown);
    tg_nearest nearest = {.typed = tg_slice_of(shown)};
    tg_buf all = {0};
    for (size_t i = 0; i < TG_SESSION_FIELDS; i++) {
        tg_nearest_offer(&nearest, tg_session_field_names[i]);
        tg_buf_printf(&all, "%s%s", i ? ", " : "", tg_session_field_names[i]);
    }
    if (nearest.best)
        tg_error_set(err, TG_ERR_USAGE, NULL, "unknown field \"%s\"; did you mean \"%s\"?", shown, nearest.best);
    else
        tg_error_set(err, TG_ERR_USAGE, NULL, "unknown field \"%s\"; the fields are %s", shown, tg_buf_str(&all));
    tg_buf_deinit(&all);
    return false;
}

static bool split(reading *self, tg_slice body) {
    if (tg_slice_starts(body, TG_LIT("\xEF\xBB\xBF"))) body = tg_slice_after(body, 3);
    if (body.len > MOST_BODY_BYTES) return tg_fail(self->err, TG_ERR_USAGE, NULL, "the body is larger than 1 MiB");
    tg_json json = tg_json_over(body);
    if (!tg_json_object(&json)) return tg_fail(self->err, TG_ERR_USAGE, NULL, "the body is not a JSON object");
    unsigned seen = 0;
    for (tg_slice key; tg_json_member(&json, &key);) {
        tg_session_field field = tg_session_field_named(key);
        if (field == TG_SESSION_FIELDS) return refuse_unknown(key, self->err);
        if (seen >> field & 1) return refuse(self, field, "given once");
        seen |= 1U << field;
        tg_slice value = tg_json_skip(&json);
        if (json.failed) return refuse(self, field, "valid JSON");
        if (!TG_KEY_IS(value, "null")) self->values[field] = value;
    }
    return tg_json_done(&json) ||
           tg_fail(self->err, TG_ERR_USAGE, NULL, "the body is not valid JSON at byte %td", json.at - body.ptr + 1);
}

static bool read_id(reading *self, tg_slice value) {
    self->id.len = 0;
    return tg_id_from_json(value, &self->id);
}

/* Appends to `items`, and points the list at all of them. */
static bool read_ids(reading *self, tg_session_field field, tg_buf *items, tg_item_list *list) {
    tg_json json = tg_json_over(self->values[field]);
    if (self->values[field].len && !tg_json_array(&json)) return refuse(self, field, "an array of item ids");
    for (size_t i = 0; self->values[field].len && tg_json_item(&json); i++) {
        if (i == MOST_IDS) return refuse(self, field, "no longer than 10,000 ids");
        if (!read_id(self, tg_json_skip(&json)))
            return tg_fail(self->err, TG_ERR_USAGE, NULL, "\"%s\"[%zu] must be an id: a string or a whole number",
                           tg_session_field_names[field], i);
        uint32_t item = tg_index_find(self->index, tg_buf_slice(&self->id));
        if (item != TG_NO_ITEM) tg_buf_add(items, (tg_slice){(const char *)&item, sizeof item});
    }
    *list = (tg_item_list){(const uint32_t *)(void *)items->ptr, items->len / sizeof(uint32_t)};
    return true;
}

/* What the index knows of the user is older than the request's own history, so it comes first. */
static bool read_user(reading *self) {
    if (!self->values[TG_FIELD_USER_ID].len) return true;
    if (!read_id(self, self->values[TG_FIELD_USER_ID]))
        return refuse(self, TG_FIELD_USER_ID, "a string or a whole number");
    tg_item_list known = tg_index_user_history(self->index, tg_buf_slice(&self->id));
    tg_buf_add(&self->request->storage.history, (tg_slice){(const char *)known.items, known.count * sizeof(uint32_t)});
    return true;
}

static bool read_lists(reading *self) {
    tg_session_request *request = self->request;
    tg_shopper *shopper = &request->shopper;
    shopper->has_candidates = self->values[TG_FIELD_CANDIDATES].len;
    return read_user(self) && read_ids(self, TG_FIELD_HISTORY, &request->storage.history, &shopper->history) &&
           read_ids(self, TG_FIELD_CART, &request->storage.cart, &shopper->cart) &&
           read_ids(self, TG_FIELD_EXCLUDE, &request->storage.exclude, &shopper->exclude) &&
           read_ids(self, TG_FIELD_CANDIDATES, &request->storage.candidates, &shopper->candidates);
}

static bool read_query(reading *self) {
    tg_json json = tg_json_over(self->values[TG_FIELD_QUERY]);
    tg_buf *query = &self->request->storage.query;
    tg_slice escaped = TG_LIT("");
    if (self->values[TG_FIELD_QUERY].len && !tg_json_string(&json, &escaped))
        return refuse(self, TG_FIELD_QUERY, "a string");
    tg_json_unescape(escaped, query);
    self->request->shopper.query = tg_slice_trim(tg_buf_slice(query));
    return query->len <= MOST_QUERY_BYTES || refuse(self, TG_FIELD_QUERY, "no longer than 2,048 bytes");
}

static bool read_vector(reading *self) {
    if (!self->values[TG_FIELD_VECTOR].len) return true;
    tg_json json = tg_json_over(self->values[TG_FIELD_VECTOR]);
    tg_buf *vector = &self->request->storage.vector;
    if (!tg_json_array(&json)) return refuse(self, TG_FIELD_VECTOR, "an array of numbers");
    for (double number; tg_json_item(&json);) {
        if (!tg_json_number(&json, &number) || fabs(number) > FLT_MAX)
            return refuse(self, TG_FIELD_VECTOR, "an array of numbers that fit a float");
        tg_buf_add(vector, (tg_slice){(const char *)&(float){(float)number}, sizeof(float)});
    }
    size_t given = vector->len / sizeof(float), wanted = tg_index_embedding_of(self->index)->dimensions;
    self->request->shopper.vector = (const float *)(void *)vector->ptr;
    if (!wanted) return refuse(self, TG_FIELD_VECTOR, "left out: the index was built without embeddings");
    return given == wanted || tg_fail(self->err, TG_ERR_USAGE, NULL,
                                      "\"vector\" has %zu numbers, and the index's vectors have %zu", given, wanted);
}

static bool read_filter(reading *self) {
    tg_session_request *request = self->request;
    if (!self->values[TG_FIELD_FILTER].len) return true;
    tg_buf_add(&request->storage.filter_json, self->values[TG_FIELD_FILTER]);
    request->storage.filter = tg_filter_parse(self->index, self->values[TG_FIELD_FILTER], self->err);
    request->shopper.filter = request->storage.filter;
    return request->storage.filter;
}

static bool read_flag(const reading *self, tg_session_field field, bool *flag) {
    tg_json json = tg_json_over(self->values[field]);
    return !self->values[field].len || tg_json_bool(&json, flag) || refuse(self, field, "true or false");
}

static bool read_wishes(const reading *self) {
    tg_session_request *request = self->request;
    tg_slice tier = self->values[TG_FIELD_TIER], k = self->values[TG_FIELD_K];
    if (tier.len && !tg_id_from_json(tier, &request->tier)) return refuse(self, TG_FIELD_TIER, "a string");
    request->k = k.len ? tg_count_in(k) : 0;
    if (k.len && (request->k < 1 || request->k > TG_MOST_K))
        return refuse(self, TG_FIELD_K, "a whole number from 1 to 1,000");
    return read_flag(self, TG_FIELD_FULL_HISTORY, &request->full_history) &&
           read_flag(self, TG_FIELD_EXPLAIN, &request->explain);
}

static bool read_deadline(const reading *self) {
    if (!self->values[TG_FIELD_DEADLINE_MS].len) return true;
    tg_json json = tg_json_over(self->values[TG_FIELD_DEADLINE_MS]);
    double ms;
    if (!tg_json_number(&json, &ms) || ms <= 0 || ms > LONGEST_DEADLINE_MS)
        return refuse(self, TG_FIELD_DEADLINE_MS, "a number above 0, and 600,000 at most");
    self->request->deadline_ns = tg_max((int64_t)(ms * (double)TG_MS), 1);
    return true;
}

bool tg_session_request_read(tg_session_request *request, const tg_index *index, tg_slice body, tg_error *err) {
    *request = (tg_session_request){0};
    reading self = {.request = request, .index = index, .err = err};
    bool valid = split(&self, body) && read_lists(&self) && read_query(&self) && read_vector(&self) &&
                 read_filter(&self) && read_wishes(&self) && read_deadline(&self);
    tg_buf_deinit(&self.id);
    return valid;
}

void tg_session_request_deinit(tg_session_request *request) {
    tg_buf_deinit(&request->tier);
    tg_buf_deinit(&request->storage.history);
    tg_buf_deinit(&request->storage.cart);
    tg_buf_deinit(&request->storage.exclude);
    tg_buf_deinit(&request->storage.candidates);
    tg_buf_deinit(&request->storage.query);
    tg_buf_deinit(&request->storage.vector);
    tg_buf_deinit(&request->storage.filter_json);
    tg_filter_free(request->storage.filter);
}

void tg_session_request_set_vector(tg_session_request *request, const float *values, size_t dimensions) {
    tg_buf *vector = &request->storage.vector;
    vector->len = 0;
    tg_buf_add(vector, (tg_slice){(const char *)values, dimensions * sizeof *values});
    request->shopper.vector = (const float *)(void *)vector->ptr;
}

void tg_session_request_digest(const tg_session_request *request, const char *caller,
                               unsigned char digest[TG_SESSION_DIGEST_BYTES]) {
    const int64_t numbers[] = {request->k, request->explain, request->full_history, request->shopper.has_candidates};
    const tg_slice parts[] = {{(const char *)numbers, sizeof numbers},
                              tg_slice_of(caller),
                              tg_buf_slice(&request->tier),
                              request->shopper.query,
                              tg_buf_slice(&request->storage.history),
                              tg_buf_slice(&request->storage.cart),
                              tg_buf_slice(&request->storage.exclude),
                              tg_buf_slice(&request->storage.candidates),
                              tg_buf_slice(&request->storage.vector),
                              tg_buf_slice(&request->storage.filter_json)};
    tg_buf all = {0};
    for (size_t i = 0; i < TG_COUNT(parts); i++) {
        tg_buf_add(&all, (tg_slice){(const char *)&parts[i].len, sizeof parts[i].len});
        tg_buf_add(&all, parts[i]);
    }
    SHA256((const unsigned char *)all.ptr, all.len, digest);
    tg_buf_deinit(&all);
}
