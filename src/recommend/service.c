#include "recommend/service.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "llm/reply.h"
#include "recommend/answer.h"
#include "recommend/embed.h"
#include "recommend/pgvector.h"

/* The database knows no filter, so it is asked for more than is needed. */
enum { FEWEST_HITS = 100, MOST_HITS = 1000, HITS_PER_ITEM = 4 };
static const int64_t shortest_call_ns = TG_MS;

/* One thread's part. */
typedef struct {
    tg_recommender *shared;
    tg_retriever *retriever;
    tg_client embedder;    /* its pool is NULL without one */
    tg_pgvector *database; /* or NULL */
    tg_error no_database;  /* why, if the index needs one */
    tg_crowding crowding;
    tg_buf ranking, reply; /* scratch */
} worker;

/* One request. Each step below ends by starting the next or by waiting, and the last frees the task. */
typedef struct {
    worker *worker;
    tg_job *job;
    tg_session_request request;
    tg_rung *rung;
    unsigned conceded;
    size_t k;
    bool deadline_is_usual;
    int64_t cutoff_at_ns; /* the deadline less its margin */
    int64_t step_at_ns;
    tg_timer cutoff;
    unsigned char digest[TG_SESSION_DIGEST_BYTES];
    tg_retrieved *found;
    size_t found_count;
    bool lacks_embedding, lacks_pgvector;
    tg_buf prompt, lookup_problem; /* for a trial */

    /* What it waits for: one of these at most. */
    tg_embedding *embedding;
    tg_pgvector_search *search;
    tg_inference *call;
} task;

static void free_task(task *self) {
    tg_timer_stop(self->job->loop, &self->cutoff);
    self->worker->crowding.open_requests--;
    tg_session_request_deinit(&self->request);
    tg_buf_deinit(&self->prompt);
    tg_buf_deinit(&self->lookup_problem);
    free(self->found);
    free(self);
}

/* A step that ran is never 0, which in a reply stands for one that did not. */
static void end_step(task *self, tg_pipeline_step step) {
    int64_t spent_ns = tg_max(tg_whole_us(tg_now_ns() - self->step_at_ns), TG_US);
    int64_t *step_ns = &self->job->record->step_ns[step];
    *step_ns = tg_max(*step_ns, 0) + spent_ns;
    self->step_at_ns += spent_ns;
}

static bool may_cache(const task *self) { return self->worker->shared->cache && self->rung->route; }

/* With the ranking that is in the worker's scratch. `call` may be NULL. */
static void reply(task *self, tg_served_by served_by, const char *why, const tg_inference_result *call) {
    tg_job *job = self->job;
    tg_record *record = job->record;
    tg_buf *body = tg_emptied(&self->worker->reply);
    record->served_by = served_by;
    record->simulated = self->rung->is_simulated;
    tg_buf_add_str(&record->served_why, why);
    tg_answer answer = {.ranking = tg_buf_slice(&self->worker->ranking),
                        .record = record,
                        .total_ns = self->step_at_ns - job->start_at_ns,
                        .opinion = call ? &call->opinion : NULL,
                        .lacks_embedding = self->lacks_embedding,
                        .lacks_pgvector = self->lacks_pgvector,
                        .prompt = tg_buf_slice(&self->prompt),
                        .lookup_problem = tg_buf_slice(&self->lookup_problem),
                        .call = self->worker->shared->tells_of_calls ? call : NULL};
    tg_answer_write(&answer, body);
    free_task(self);
    tg_job_answer(job, record->simulated ? TG_LIT("x-tailgate-simulated: true\r\n") : TG_LIT(""), tg_buf_slice(body));
}

static void validate(task *self, const tg_opinion *opinion) {
    const tg_recommender *shared = self->worker->shared;
    tg_ranked *ranked = tg_alloc(self->found_count + 1, sizeof *ranked);
    tg_blend(self->found, self->found_count, opinion, shared->settings.model_weight, self->k, ranked);
    tg_add_ranking_members(shared->index, ranked, self->found_count < self->k ? self->found_count : self->k,
                           self->request.explain, tg_emptied(&self->worker->ranking));
    free(ranked);
    end_step(self, TG_VALIDATE);
}

static void serve_retrieval(task *self, const char *why, const tg_inference_result *call) {
    validate(self, NULL);
    reply(self, TG_SERVED_RETRIEVAL, why, call);
}

static void serve_model(task *self, const tg_inference_result *call) {
    const tg_opinion *opinion = &call->opinion;
    validate(self, opinion);
    if (may_cache(self) && !opinion->cut_short && !self->lacks_embedding && !self->lacks_pgvector)
        tg_result_cache_put(self->worker->shared->cache, self->digest, tg_buf_slice(&self->worker->ranking),
                            self->step_at_ns);
    const char *why = opinion->cut_short ? "cut_short" : opinion->invented || opinion->repeated ? "repaired" : "";
    reply(self, TG_SERVED_LLM, why, call);
}

/* A stream may have finished its ranking, and lack only scores or reasons. */
static void on_cutoff(tg_timer *timer) {
    task *self = TG_OWNER(timer, task, cutoff);
    tg_inference_result so_far;
    end_step(self, TG_INFER);
    tg_crowding_note_late(&self->worker->crowding, self->step_at_ns - self->cutoff_at_ns, self->step_at_ns);
    tg_inference_so_far(self->call, &so_far);
    so_far.timed_out = true;
    tg_inference_leave(self->call);
    if (so_far.opinion.count && so_far.opinion.list_ended)
        serve_model(self, &so_far);
    else
        serve_retrieval(self, "deadline", &so_far);
}

static void ask(task *self, tg_call_plan plan, tg_pipeline_step step);

/* NOLINTBEGIN(misc-no-recursion): each time it asks again, there is less left to concede. */
static void on_inferred(void *user, const tg_inference_result *result) {
    task *self = user;
    self->call = NULL;
    self->conceded |= result->to_concede;
    end_step(self, TG_INFER);
    int64_t left_ns = self->cutoff_at_ns - self->step_at_ns;
    if (result->opinion.count)
        serve_model(self, result);
    else if (result->to_concede && left_ns >= shortest_call_ns)
        ask(self, (tg_call_plan){.at_ns = self->step_at_ns, .time_ns = left_ns, .patience_ns = left_ns}, TG_INFER);
    else
        serve_retrieval(self,
                        result->timed_out     ? "deadline"
                        : result->problem.len ? "model_error"
                                              : "no_ranking",
                        result);
}

static size_t assemble(task *self, tg_buf *body) {
    const tg_recommender *shared = self->worker->shared;
    tg_prompt_order order = {.settings = &shared->settings,
                             .index = shared->index,
                             .retriever = self->worker->retriever,
                             .shopper = &self->request.shopper,
                             .found = self->found,
                             .found_count = self->found_count,
                             .k = self->k,
                             .explain = self->request.explain,
                             .full_history = self->rung->takes_full_history,
                             .conceded = self->conceded,
                             .manners = self->rung->manners};
    size_t shown = tg_prompt_write(&order, body);
    if (shared->shows_prompts && body != &self->prompt) tg_buf_add(tg_emptied(&self->prompt), tg_buf_slice(body));
    return shown;
}

static bool wants_reasons(const task *self) {
    return self->request.explain && self->worker->shared->settings.mode == TG_MODE_JSON;
}

/* Neither an impatient caller nor our own lateness is the upstream's fault. */
static bool is_fair_to_blame(const task *self, tg_call_plan plan) {
    return self->deadline_is_usual && plan.patience_ns >= self->worker->shared->settings.deadline_ns / 2;
}

/* `step` is the one whose time the assembling counts as. */
static void ask(task *self, tg_call_plan plan, tg_pipeline_step step) {
    tg_buf body = {0};
    tg_inference_order order = {.settings = &self->worker->shared->settings,
                                .rung = self->rung,
                                .conceded = self->conceded,
                                .has_reasons = wants_reasons(self),
                                .plan = plan,
                                .deadline_is_usual = is_fair_to_blame(self, plan),
                                .on_done = on_inferred,
                                .user = self};
    order.shown = assemble(self, &body);
    end_step(self, step);
    if (order.shown < 2) {
        tg_buf_deinit(&body);
        serve_retrieval(self, "nothing_to_rank", NULL);
        return;
    }
    tg_timer_start(self->job->loop, &self->cutoff, self->cutoff_at_ns);
    self->call = tg_inference_new(&order, &body);
    tg_inference_send(self->call, self->job);
}
/* NOLINTEND(misc-no-recursion) */

/* NULL if the model is to be asked. */
static const char *why_not_ask(task *self, tg_call_plan *plan) {
    tg_rung *rung = self->rung;
    int64_t left_ns = self->cutoff_at_ns - self->step_at_ns;
    if (!rung->route) return "no_route";
    if (self->found_count < 2) return "nothing_to_rank";
    if (left_ns < shortest_call_ns) return "no_time";
    pthread_mutex_lock(&rung->lock);
    *plan = tg_forecast_plan(&rung->forecasts[wants_reasons(self)], left_ns, self->step_at_ns);
    pthread_mutex_unlock(&rung->lock);
    return plan->skips ? "too_slow" : NULL;
}

static size_t count_to_retrieve(const task *self) {
    return (size_t)tg_max((int64_t)self->k, self->worker->shared->settings.candidates);
}

static void retrieve(task *self) {
    const tg_recommender *shared = self->worker->shared;
    tg_shopper *shopper = &self->request.shopper;
    self->found = tg_alloc(count_to_retrieve(self), sizeof *self->found);
    self->found_count =
        tg_retrieve(self->worker->retriever, shared->index, shopper, self->found, count_to_retrieve(self));
    shopper->hits = NULL; /* They were borrowed. */
    shopper->hit_count = 0;
    end_step(self, TG_RETRIEVE);
    self->conceded = self->rung->concessions.conceded;
    tg_call_plan plan;
    const char *why = why_not_ask(self, &plan);
    if (why && shared->shows_prompts) assemble(self, &self->prompt);
    if (why)
        serve_retrieval(self, why, NULL);
    else
        ask(self, plan, TG_ASSEMBLE);
}

/* The embedding gets two thirds of the time for lookups, if the database comes after it. A model gets half of all. */
static int64_t lookup_deadline_at_ns(const task *self, bool is_last) {
    int64_t time_ns = (self->cutoff_at_ns - self->job->start_at_ns) / (self->rung->route ? 2 : 1);
    return self->job->start_at_ns + (is_last ? time_ns : time_ns / 3 * 2);
}

static void note_lookup_problem(task *self, const char *what, const char *problem) {
    if (!self->worker->shared->shows_prompts) return;
    tg_buf_printf(&self->lookup_problem, "%s%s: %s", self->lookup_problem.len ? "; " : "", what, problem);
}

static void on_searched(void *user, const tg_scored_item *found, size_t count, const char *problem) {
    task *self = user;
    self->search = NULL;
    self->lacks_pgvector = problem != NULL;
    if (problem) note_lookup_problem(self, "pgvector", problem);
    self->request.shopper.hits = found;
    self->request.shopper.hit_count = count;
    retrieve(self);
}

static void search_database(task *self) {
    const tg_shopper *shopper = &self->request.shopper;
    if (self->worker->no_database.kind) {
        on_searched(self, NULL, 0, self->worker->no_database.message);
        return;
    }
    tg_scored_item seeds[TG_MOST_SEEDS];
    size_t seed_count = self->worker->database && !shopper->vector ? tg_shopper_seeds(shopper, seeds) : 0;
    if (!self->worker->database || (!shopper->vector && !seed_count)) {
        retrieve(self);
        return;
    }
    int64_t most = tg_min(tg_max((int64_t)(HITS_PER_ITEM * count_to_retrieve(self)), FEWEST_HITS), MOST_HITS);
    tg_pgvector_query query = {shopper->vector, seeds, seed_count, (size_t)most, lookup_deadline_at_ns(self, true)};
    self->search = tg_pgvector_start(self->worker->database, &query, on_searched, self);
}

static void on_embedded(void *user, const tg_embedding_result *result) {
    task *self = user;
    self->embedding = NULL;
    self->lacks_embedding = !result->vectors.rows;
    if (self->lacks_embedding)
        note_lookup_problem(self, "embedding", result->error.message);
    else
        tg_session_request_set_vector(&self->request, result->vectors.values, result->vectors.dimensions);
    search_database(self);
}

static void embed_query(task *self) {
    const tg_shopper *shopper = &self->request.shopper;
    if (!self->worker->embedder.pool || !shopper->query.len || shopper->vector) {
        search_database(self);
        return;
    }
    tg_embedding_request request = {.texts = &shopper->query,
                                    .count = 1,
                                    .dimensions = tg_index_embedding_of(self->worker->shared->index)->dimensions,
                                    .deadline_at_ns = lookup_deadline_at_ns(self, !self->worker->database)};
    self->embedding = tg_embedding_start(&self->worker->embedder, &request, on_embedded, self);
}

static bool is_cached(task *self) {
    if (!may_cache(self)) return false;
    tg_session_request_digest(&self->request, self->job->caller ? self->job->caller->name : "", self->digest);
    return tg_result_cache_get(self->worker->shared->cache, self->digest, tg_now_ns(),
                               tg_emptied(&self->worker->ranking));
}

static void set_cutoff(task *self) {
    const tg_recommend_settings *settings = &self->worker->shared->settings;
    int64_t deadline_ns = self->request.deadline_ns ? self->request.deadline_ns : settings->deadline_ns;
    if (self->job->deadline_ns) deadline_ns = tg_min(deadline_ns, self->job->deadline_ns);
    self->deadline_is_usual = deadline_ns >= settings->deadline_ns;
    int64_t margin_ns = tg_margin_ns(&self->worker->crowding, deadline_ns, settings->margin_ns, self->job->start_at_ns);
    self->cutoff_at_ns = self->job->start_at_ns + deadline_ns - margin_ns;
}

static void refuse(tg_job *job, const tg_error *err) {
    char message[sizeof err->message + sizeof err->remedy + 1];
    snprintf(message, sizeof message, "%s%s%s", err->message, *err->remedy ? "; " : "", err->remedy);
    tg_job_refuse(job, &(tg_problem){400, "invalid_body", message});
}

static void serve(void *local, tg_job *job) {
    task *self = job->state = TG_NEW(task);
    *self = (task){.worker = local, .job = job, .step_at_ns = job->start_at_ns, .cutoff.on_due = on_cutoff};
    tg_recommender *shared = self->worker->shared;
    self->worker->crowding.open_requests++;
    tg_error err;
    if (!tg_session_request_read(&self->request, shared->index, job->body, &err)) {
        free_task(self);
        refuse(job, &err);
        return;
    }
    if (!self->request.k) self->request.k = shared->settings.k;
    self->k = (size_t)self->request.k;
    self->rung = tg_recommender_rung(shared, &self->request);
    set_cutoff(self);
    if (!is_cached(self)) {
        embed_query(self);
        return;
    }
    end_step(self, TG_RETRIEVE);
    reply(self, TG_SERVED_CACHE, "", NULL);
}

static void stop(tg_job *job) {
    task *self = job->state;
    if (self->embedding) tg_embedding_cancel(self->embedding);
    if (self->search) tg_pgvector_cancel(self->search);
    if (self->call) tg_inference_cancel(self->call);
    free_task(self);
}

static void *open_worker(void *shared, tg_loop *loop) {
    worker *self = TG_NEW(worker);
    self->shared = shared;
    self->retriever = tg_retriever_new();
    if (self->shared->embedder.dialect) tg_client_init(&self->embedder, loop, &self->shared->embedder);
    tg_slice link = tg_index_embedding_of(self->shared->index)->pgvector_link;
    if (link.len) self->database = tg_pgvector_new(loop, self->shared->settings.pgvector, link, &self->no_database);
    return self;
}

static void close_worker(void *local) {
    worker *self = local;
    tg_pgvector_close(self->database);
    if (self->embedder.pool) tg_client_deinit(&self->embedder);
    tg_retriever_free(self->retriever);
    tg_buf_deinit(&self->ranking);
    tg_buf_deinit(&self->reply);
    free(self);
}

static void *load(tg_config_reader *reader, const tg_yaml_node *node) {
    return tg_recommender_load(reader, node, NULL);
}
static void unload(void *shared) { tg_recommender_free(shared); }
static int64_t deadline_ns_of(const void *shared) { return ((const tg_recommender *)shared)->settings.deadline_ns; }

const tg_extension tg_recommend_extension = {
    .name = "recommend",
    .example = "{index: shop.idx, route: ranker, mode: json, deadline: 300ms}",
    .path = "/recommend",
    .load = load,
    .unload = unload,
    .deadline_ns = deadline_ns_of,
    .open = open_worker,
    .close = close_worker,
    .serve = serve,
    .stop = stop,
};
