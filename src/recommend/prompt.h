/* Assembles the request that asks a model to rank. Does no I/O, and the same session gives the same bytes. */
#pragma once

#include "recommend/concession.h"
#include "recommend/retrieve.h"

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
    unsigned conceded;
    tg_route_manners manners;
} tg_prompt_order;

/* Appends the body, and says how many of the found items it shows: the first ones, labelled in their order. */
size_t tg_prompt_write(const tg_prompt_order *order, tg_buf *out);
/* An estimate of what the system prompt and the examples take of the budget. */
int64_t tg_prompt_fixed_tokens(const tg_recommend_settings *settings);

/* A to Z and then a to z, which are one token each for every tokenizer. */
char tg_label_at(size_t place);
/* Also reads " A", "(A)", "A." and a copy of the line "A) ...", and "a" where that is not a label of its own.
 * TG_MOST_LABELS for a text that is no label. */
size_t tg_label_place(tg_slice label, size_t shown);
