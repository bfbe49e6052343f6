/* Ranks the catalogue for a session without a model. Does no I/O, and the same session gives the same list. */
#pragma once

#include "recommend/filter.h"

/* A zeroed one is a new user. Lists may repeat an item and may hold TG_NO_ITEM, which is passed over. */
typedef struct {
    tg_item_list history; /* the oldest first */
    tg_item_list cart;    /* the oldest first */
    tg_item_list exclude;
    /* With has_candidates, only these are ranked, each once, be they in the history or the cart. `exclude` and the
     * filter still hold. */
    tg_item_list candidates;
    bool has_candidates;
    const tg_filter *filter;    /* may be NULL */
    tg_slice query;             /* plain UTF-8 */
    const float *vector;        /* the request's or the query's, of the index's dimensions and any length; or NULL */
    const tg_scored_item *hits; /* cosines from a search outside the file, which stand in for its own */
    size_t hit_count;
} tg_shopper;

typedef enum {
    TG_BECAUSE_NOTHING, /* it only fills the list */
    TG_BECAUSE_POPULAR,
    TG_BECAUSE_TOGETHER,    /* it shares baskets with `source` */
    TG_BECAUSE_SAME_PEOPLE, /* it shares users with `source` */
    TG_BECAUSE_ALIKE,       /* its title is like that of `source` */
    TG_BECAUSE_NEAR,        /* its vector is near the session's or the given one */
    TG_BECAUSE_QUERY,
} tg_because;

typedef struct {
    uint32_t item;
    float score; /* 0 or more; comparable within one list only */
    tg_because because;
    uint32_t source; /* an item of the session, or TG_NO_ITEM */
} tg_retrieved;

/* One thread's working memory. It serves any index, and grows to the largest. */
typedef struct tg_retriever tg_retriever;
tg_retriever *tg_retriever_new(void);
void tg_retriever_free(tg_retriever *retriever); /* takes NULL */

/* Fills `found` with distinct items, the best first, and says how many: `most`, unless fewer pass. */
size_t tg_retrieve(tg_retriever *retriever, const tg_index *index, const tg_shopper *shopper, tg_retrieved *found,
                   size_t most);
/* Appends one short sentence, which may quote a title. */
void tg_retrieved_add_reason(const tg_index *index, const tg_retrieved *retrieved, tg_buf *out);

/* Chooses up to `most` distinct items of the history, outside the cart, that bear most on the cart, the query and the
 * latest items. They keep the history's order. */
size_t tg_choose_history(tg_retriever *retriever, const tg_index *index, const tg_shopper *shopper, uint32_t *chosen,
                         size_t most);

/* The items that stand for the session, with their weights: the weighted sum of their vectors is the session's
 * vector, for a search outside the file. */
enum { TG_MOST_SEEDS = 48 };
size_t tg_shopper_seeds(const tg_shopper *shopper, tg_scored_item seeds[TG_MOST_SEEDS]);
