/* Makes one list out of retrieval's order and the model's. Does no I/O. */
#pragma once

#include "recommend/opinion.h"
#include "recommend/retrieve.h"

typedef struct {
    const tg_retrieved *found;
    const tg_pick *pick; /* NULL unless the model named it */
    int score;           /* from 1 to 10; it never rises down the list */
    double worth;
} tg_ranked;

/* Fills `ranked` with each of the found items once, the best first. The opinion is about the first of them, and may be
 * NULL. At a weight of 1 the model's order stands, and at 0 retrieval's. The caller shows the first k. */
void tg_blend(const tg_retrieved *found, size_t count, const tg_opinion *opinion, double model_weight, size_t k,
              tg_ranked *ranked);
