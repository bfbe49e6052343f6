#include "recommend/embed_items.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "base/secret.h"
#include "base/signals.h"
#include "llm/key.h"
#include "llm/models.h"
#include "recommend/embed.h"
#include "recommend/embed_cache.h"

enum { USUAL_BATCH = 32, LANES = 4, MOST_FAILURES = 7, MOST_RATE_LIMITS = 20, STALE_PER_LIVE = 3 };

static const int64_t request_limit_ns = 300 * TG_SECOND, first_wait_ns = 250 * TG_MS, longest_wait_ns = 60 * TG_SECOND,
                     check_every_ns = 50 * TG_MS;

/* A text that one item has, or several. */
typedef struct {
    tg_embed_key key;
    size_t first_item, items;
    bool has_vector;
} entry;

typedef struct embedder embedder;

/* Sends one request at a time, for a stretch of the missing texts. */
typedef struct {
    embedder *run;
    size_t from, to, sent;
    int failures;
    tg_embedding *embedding;
    tg_timer wait;
} lane;

struct embedder {
    const tg_embed_job *job;
    tg_embedded *result;
    tg_error *err;
    tg_endpoint endpoint;
    tg_embed_cache cache;
    tg_embed_key *keys; /* by item */
    entry *entries;     /* by key */
    size_t entry_count;
    size_t *missing; /* first items, in their order */
    size_t missing_count, next_missing;
    float *values;
    size_t dimensions, batch;

    tg_loop loop;
    tg_client client;
    tg_timer check;
    lane lanes[LANES];
    size_t arrived;
    bool failed;
};

static int by_key(const void *a, const void *b) { return memcmp(a, b, sizeof(tg_embed_key)); }

static int by_key_then_item(const void *a, const void *b) {
    const entry *first = a, *second = b;
    int order = by_key(a, b);
    return order ? order : (first->first_item > second->first_item) - (first->first_item < second->first_item);
}

static entry *find_entry(const embedder *run, const tg_embed_key *key) {
    return bsearch(key, run->entries, run->entry_count, sizeof *run->entries, by_key);
}

static bool has_text(const embedder *run, size_t item) { return tg_slice_trim(run->job->texts[item]).len > 0; }

static void list_entries(embedder *run) {
    const tg_embed_job *job = run->job;
    run->keys = tg_alloc(job->count, sizeof *run->keys);
    run->entries = tg_alloc(job->count, sizeof *run->entries);
    size_t count = 0;
    for (size_t item = 0; item < job->count; item++) {
        if (!has_text(run, item)) continue;
        run->keys[item] = tg_embed_key_of(run->endpoint.target.model, run->endpoint.extra_body, job->texts[item]);
        run->entries[count++] = (entry){.key = run->keys[item], .first_item = item};
    }
    qsort(run->entries, count, sizeof *run->entries, by_key_then_item);
    for (size_t i = 0; i < count; i++) {
        if (!i || by_key(&run->entries[i], &run->entries[run->entry_count - 1]))
            run->entries[run->entry_count++] = run->entries[i];
        run->entries[run->entry_count - 1].items++;
    }
}

static float *row_of(const embedder *run, size_t item) { return run->values + item * run->dimensions; }

static void keep_vector(embedder *run, entry *text, const float *vector, size_t dimensions) {
    if (!run->values) run->values = tg_alloc(run->job->count, dimensions * sizeof *vector);
    run->dimensions = dimensions;
    memcpy(row_of(run, text->first_item), vector, dimensions * sizeof *vector);
    text->has_vector = true;
}

static void on_cached(void *user, const tg_embed_key *key, const float *vector, size_t dimensions) {
    embedder *run = user;
    entry *text = find_entry(run, key);
    if (!text || text->has_vector || (run->dimensions && dimensions != run->dimensions)) return;
    keep_vector(run, text, vector, dimensions);
    run->result->counts.cached += text->items;
}

static void list_missing(embedder *run) {
    run->missing = tg_alloc(run->entry_count, sizeof *run->missing);
    for (size_t item = 0; item < run->job->count; item++) {
        const entry *text = has_text(run, item) ? find_entry(run, &run->keys[item]) : NULL;
        if (text && !text->has_vector && text->first_item == item) run->missing[run->missing_count++] = item;
    }
}

static void stop(embedder *run, bool failed) {
    run->failed = failed;
    for (lane *each = run->lanes; each < run->lanes + LANES; each++) {
        if (each->embedding) tg_embedding_cancel(each->embedding);
        each->embedding = NULL;
        tg_timer_stop(&run->loop, &each->wait);
    }
    tg_timer_stop(&run->loop, &run->check);
    tg_loop_stop(&run->loop);
}

static tg_embedding_cb on_reply;

static size_t at_most(size_t count, size_t limit) { return count < limit ? count : limit; }

static void send_next(tg_timer *timer) {
    lane *self = TG_OWNER(timer, lane, wait);
    embedder *run = self->run;
    if (self->from == self->to) {
        self->from = run->next_missing;
        self->to = run->next_missing = at_most(self->from + run->batch, run->missing_count);
    }
    self->sent = at_most(self->to - self->from, run->batch);
    if (!self->sent) return;
    tg_slice *texts = tg_alloc(self->sent, sizeof *texts);
    for (size_t i = 0; i < self->sent; i++) texts[i] = run->job->texts[run->missing[self->from + i]];
    tg_embedding_request request = {texts, self->sent, 0, tg_now_ns() + request_limit_ns};
    self->embedding = tg_embedding_start(&run->client, &request, on_reply, self);
    free(texts);
}

static bool take_vectors(lane *self, const tg_matrix *vectors) {
    embedder *run = self->run;
    if (run->dimensions && vectors->dimensions != run->dimensions) {
        tg_error_set(run->err, TG_ERR_RUN, NULL, "the server sent vectors of %zu dimensions, but earlier ones have %zu",
                     vectors->dimensions, run->dimensions);
        tg_error_advise(run->err, "if another model now goes by that name, delete %s", run->cache.path);
        return false;
    }
    for (size_t i = 0; i < vectors->rows; i++) {
        const float *vector = vectors->values + i * vectors->dimensions;
        entry *text = find_entry(run, &run->keys[run->missing[self->from++]]);
        keep_vector(run, text, vector, vectors->dimensions);
        tg_embed_cache_add(&run->cache, &text->key, vector, vectors->dimensions);
        run->result->counts.embedded += text->items;
    }
    /* One lane goes ahead, so that a wrong key or model costs one request. */
    for (size_t i = 1; !run->arrived && i < LANES; i++) tg_timer_start(&run->loop, &run->lanes[i].wait, tg_now_ns());
    run->arrived += vectors->rows;
    self->failures = 0;
    return tg_embed_cache_flush(&run->cache, run->err);
}

static bool may_be_about_the_texts(const tg_embedding_result *reply) {
    return reply->is_too_large || reply->status == 400 || reply->status == 422;
}

static void explain(const lane *self, const tg_embedding_result *reply) {
    const embedder *run = self->run;
    *run->err = reply->error;
    if (reply->status == 401 || reply->status == 403) {
        tg_advise_on_key(&run->endpoint, run->err);
    } else if (may_be_about_the_texts(reply)) {
        size_t item = run->missing[self->from];
        char text[48];
        tg_safe_copy(run->job->texts[item], text, sizeof text);
        tg_error_locate(run->err, "item %zu (\"%s\")", item + 1, text);
        tg_error_advise(run->err, "check --embed-model, and that this item's text is not too long for it");
    } else if (reply->may_retry && (run->arrived || reply->status)) {
        tg_error_advise(run->err, "run the same command again when the server is well; it goes on from here");
    } else if (reply->status != 200) {
        tg_error_advise(run->err, "check --embed-url and --embed-model, and that the server offers embeddings");
    }
}

/* How long to wait before the lane tries again, or TG_UNKNOWN to give up. */
static int64_t plan_retry(lane *self, const tg_embedding_result *reply) {
    embedder *run = self->run;
    if (self->sent > 1 && (may_be_about_the_texts(reply) || reply->timed_out)) {
        run->batch = at_most(run->batch, self->sent / 2);
        return 0;
    }
    bool was_never_reached = !reply->status && !run->arrived && !run->result->counts.retries;
    int most = reply->status == 429 ? MOST_RATE_LIMITS : MOST_FAILURES;
    if (!reply->may_retry || was_never_reached || ++self->failures >= most) return TG_UNKNOWN;
    return tg_min(reply->retry_after_ns ? reply->retry_after_ns : first_wait_ns << (self->failures - 1),
                  longest_wait_ns);
}

static void on_reply(void *user, const tg_embedding_result *reply) {
    lane *self = user;
    embedder *run = self->run;
    self->embedding = NULL;
    int64_t wait_ns = 0;
    if (reply->vectors.rows) {
        if (!take_vectors(self, &reply->vectors)) wait_ns = TG_UNKNOWN;
    } else if ((wait_ns = plan_retry(self, reply)) == TG_UNKNOWN) {
        explain(self, reply);
    } else {
        run->result->counts.retries++;
    }
    if (run->job->on_progress) run->job->on_progress(run->job->user, &run->result->counts);
    if (wait_ns == TG_UNKNOWN || run->arrived == run->missing_count)
        stop(run, wait_ns == TG_UNKNOWN);
    else
        tg_timer_start(&run->loop, &self->wait, tg_now_ns() + wait_ns);
}

static void on_check(tg_timer *timer) {
    embedder *run = TG_OWNER(timer, embedder, check);
    tg_timer_start(&run->loop, timer, tg_now_ns() + check_every_ns);
    if (!tg_interrupted()) return;
    tg_error_set(run->err, TG_ERR_RUN, "run the same command again; it goes on from here", "interrupted");
    stop(run, true);
}

static bool fetch_missing(embedder *run) {
    list_missing(run);
    if (!run->missing_count) return true;
    if (!tg_origin_resolve(&run->endpoint.origin, run->err) || !tg_loop_init(&run->loop, run->err)) return false;
    tg_client_init(&run->client, &run->loop, &run->endpoint);
    for (size_t i = 0; i < LANES; i++) run->lanes[i] = (lane){.run = run, .wait.on_due = send_next};
    run->check.on_due = on_check;
    tg_timer_start(&run->loop, &run->check, tg_now_ns());
    tg_timer_start(&run->loop, &run->lanes[0].wait, tg_now_ns());
    tg_loop_run(&run->loop);
    tg_client_deinit(&run->client);
    tg_loop_deinit(&run->loop);
    return !run->failed;
}

static bool drop_stale_records(embedder *run) {
    if (run->cache.records <= (1 + STALE_PER_LIVE) * run->entry_count) return true;
    if (!tg_embed_cache_clear(&run->cache, run->err)) return false;
    for (const entry *text = run->entries; text < run->entries + run->entry_count; text++) {
        tg_embed_cache_add(&run->cache, &text->key, row_of(run, text->first_item), run->dimensions);
        if (!tg_embed_cache_flush(&run->cache, run->err)) return false;
    }
    return true;
}

static void copy_to_repeats(embedder *run) {
    for (size_t item = 0; item < run->job->count; item++) {
        size_t first = has_text(run, item) ? find_entry(run, &run->keys[item])->first_item : item;
        if (first != item) memcpy(row_of(run, item), row_of(run, first), run->dimensions * sizeof *run->values);
    }
}

static bool open_endpoint(embedder *run, const tg_endpoint_settings *settings) {
    if (!tg_endpoint_init(&run->endpoint, settings, run->err)) return false;
    if (!settings->model &&
        !(tg_origin_resolve(&run->endpoint.origin, run->err) && tg_endpoint_find_model(&run->endpoint, run->err))) {
        tg_error_advise(run->err, "check --embed-url, and name the model with --embed-model");
        return false;
    }
    tg_slice_copy(tg_slice_of(run->endpoint.target.model), run->result->model, sizeof run->result->model);
    return true;
}

static bool embed_all(embedder *run) {
    list_entries(run);
    if (!run->entry_count)
        return tg_fail(run->err, TG_ERR_USAGE, "give the items titles", "no item has a text to embed");
    if (!tg_embed_cache_open(&run->cache, run->job->cache_path, on_cached, run, run->err)) return false;
    if (!fetch_missing(run) || !drop_stale_records(run)) return false;
    copy_to_repeats(run);
    return true;
}

bool tg_embed_items(const tg_embed_job *job, tg_embedded *result, tg_error *err) {
    *result = (tg_embedded){0};
    tg_endpoint_settings settings = job->endpoint;
    settings.api = "embeddings";
    embedder run = {
        .job = job, .result = result, .err = err, .cache.fd = -1, .batch = job->batch ? job->batch : USUAL_BATCH};
    bool ok = open_endpoint(&run, &settings) && embed_all(&run);
    if (ok)
        result->matrix = (tg_matrix){run.values, job->count, run.dimensions};
    else
        free(run.values);
    tg_embed_cache_close(&run.cache);
    tg_endpoint_deinit(&run.endpoint);
    free(run.keys);
    free(run.entries);
    free(run.missing);
    return ok;
}
