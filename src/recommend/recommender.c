#include "recommend/recommender.h"

#include <stdlib.h>

#include "recommend/pgvector.h"

/* For two candidates and a short query. */
enum { LEAST_SESSION_TOKENS = 60 };

static void init_rung(tg_rung *rung, const tg_named_route *route) {
    rung->route = route->route;
    rung->manners = tg_route_manners_of(route);
    pthread_mutex_init(&rung->lock, NULL);
}

static bool check_budget(const tg_recommend_settings *settings, tg_error *err) {
    int64_t fixed = tg_prompt_fixed_tokens(settings), least = fixed + LEAST_SESSION_TOKENS;
    bool is_cascades = settings->cascade.full_history.route && settings->cascade.prompt_tokens < least;
    if (settings->prompt_tokens >= least && !is_cascades) return true;
    tg_error_set(err, TG_ERR_USAGE, NULL, "%sprompt_tokens: the system prompt and the examples alone take about %lld",
                 is_cascades ? "cascade: " : "", (long long)fixed);
    tg_error_advise(err, "raise it to %lld or more, or shorten them", (long long)least);
    return false;
}

static bool open_embedder(tg_recommender *self, tg_error *err) {
    const tg_recommend_settings *settings = &self->settings;
    const tg_index_embedding *built = tg_index_embedding_of(self->index);
    tg_endpoint_settings endpoint = {.url = settings->embed_url ? settings->embed_url : built->embed_url,
                                     .model = settings->embed_model ? settings->embed_model : built->embed_model,
                                     .api = tg_embeddings_dialect.name,
                                     .api_key_env = settings->embed_key_env};
    if (!*endpoint.url || strcmp(endpoint.url, "none") == 0) return true;
    if (!built->dimensions)
        return tg_fail(err, TG_ERR_USAGE, "build it with --embeddings or --embed-url, or leave embed_url out",
                       "embed_url: the index has no vectors to compare a query with");
    if (!*endpoint.model)
        return tg_fail(err, TG_ERR_USAGE, "add embed_model, naming the model that made the index's vectors",
                       "embed_url: the index names no model");
    if (tg_endpoint_init(&self->embedder, &endpoint, err)) return true;
    tg_error_locate(err, "embed_url");
    return false;
}

static bool check_database(const tg_recommender *self, tg_error *err) {
    tg_slice link = tg_index_embedding_of(self->index)->pgvector_link;
    if (link.len) return tg_pgvector_check(link, err);
    return !self->settings.pgvector || tg_fail(err, TG_ERR_USAGE, "build it with --pgvector, or leave this key out",
                                               "pgvector: the index keeps no vectors in PostgreSQL");
}

static bool prepare(tg_recommender *self, tg_error *err) {
    const tg_recommend_settings *settings = &self->settings;
    init_rung(&self->usual, &settings->route);
    init_rung(&self->full_history, &settings->cascade.full_history);
    self->full_history.takes_full_history = true;
    for (size_t i = 0; i < settings->cascade.tier.count; i++)
        init_rung(&self->tiers[i], &settings->cascade.tier.items[i].route);
    if (settings->cache_ns) self->cache = tg_result_cache_new((size_t)settings->cache_entries, settings->cache_ns);
    self->index = tg_index_open(settings->index, err);
    return self->index && check_budget(settings, err) && open_embedder(self, err) && check_database(self, err);
}

tg_recommender *tg_recommender_load(tg_config_reader *reader, const tg_yaml_node *node, const tg_override *overrides) {
    tg_recommender *self = TG_NEW(tg_recommender);
    if (tg_recommend_settings_read(&self->settings, reader, node, overrides) &&
        (prepare(self, reader->err) || tg_keys_blame(reader, node, "recommend")))
        return self;
    tg_recommender_free(self);
    return NULL;
}

void tg_recommender_free(tg_recommender *recommender) {
    tg_endpoint_deinit(&recommender->embedder);
    tg_result_cache_free(recommender->cache);
    tg_index_close(recommender->index);
    free(recommender);
}

tg_rung *tg_recommender_rung(tg_recommender *recommender, const tg_session_request *request) {
    const tg_tiers *tiers = &recommender->settings.cascade.tier;
    if (request->full_history && recommender->full_history.route) return &recommender->full_history;
    for (size_t i = 0; i < tiers->count; i++)
        if (tg_slice_eq(tg_buf_slice(&request->tier), tg_slice_of(tiers->items[i].name))) return &recommender->tiers[i];
    return &recommender->usual;
}
