/* Assembles the request that asks a model to rank. Does no I/O, and the same session gives the same bytes. */
#pragma once

#include "recommend/retrieve.h"
#include "recommend/settings.h"

#define TG_RANKING_TOOL "rank_items"

/* What all of a route's targets can take. */
typedef struct {
    const char *model;
    bool marks_cache;   /* with cache_control */
    bool is_openai;     /* its newer models refuse max_tokens */
    bool bounds_arrays; /* in the schema; Messages cannot */
} tg_route_manners;

tg_route_manners tg_route_manners_of(const tg_named_route *route);

typedef struct {
    const tg_recommend_settings *settings;
    const tg_index *index;
    tg_retriever *retriever;
    const tg_shopper *shopper;
    const tg_retrieved *found;
    size_t found_count, k;
    bool explain, full_history;
    tg_json_format format; /* not auto */
    tg_route_manners manners;
} tg_prompt_order;

/* Appends the body, and says how many of the found items it shows: the first ones, labelled in their order. */
size_t tg_prompt_write(const tg_prompt_order *order, tg_buf *out);
/* An estimate of what the system prompt and the examples take of the budget. */
int64_t tg_prompt_fixed_tokens(const tg_recommend_settings *settings);

/* A to Z and then a to z, which are one token each for every tokenizer. */
char tg_label_at(size_t place);
/* TG_MOST_LABELS for a text that is no label. */
size_t tg_label_place(tg_slice label);
