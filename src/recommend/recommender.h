/* A `recommend` section made ready to serve. Threads share one, and a reload makes a new one, so nothing that was
 * cached or measured outlives its index and its settings. */
#pragma once

#include <pthread.h>

#include "recommend/prompt.h"
#include "recommend/result_cache.h"
#include "recommend/timing.h"

/* One rung of the cascade: a route, and what its calls have shown. */
typedef struct {
    const tg_route *route; /* NULL where retrieval serves alone */
    tg_route_manners manners;
    bool takes_full_history;
    tg_concessions concessions;
    atomic_bool is_simulated;
    pthread_mutex_t lock;
    tg_forecast forecasts[2]; /* indexed by whether reasons are generated */
} tg_rung;

typedef struct {
    tg_recommend_settings settings;
    tg_index *index;
    tg_result_cache *cache; /* or NULL */
    tg_rung usual, full_history, tiers[TG_MOST_TIERS];
    tg_endpoint embedder; /* its dialect is NULL where queries are not embedded */
    bool tells_of_calls;  /* in a trial, replies hold the model's usage */
    bool shows_prompts;   /* and may hold the prompt and the model's own words */
} tg_recommender;

/* Opens and checks the index. NULL with a placed error. */
tg_recommender *tg_recommender_load(tg_config_reader *reader, const tg_yaml_node *node, const tg_override *overrides);
void tg_recommender_free(tg_recommender *recommender);

tg_rung *tg_recommender_rung(tg_recommender *recommender, const tg_session_request *request);
