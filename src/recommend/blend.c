#include "recommend/blend.h"

#include <math.h>
#include <stdlib.h>

/* Reciprocal rank fusion. The offset is small, since a slot shows only the first few. */
static double worth_at(size_t rank) { return 1 / (5 + (double)rank); }

static double retrieval_score(const tg_retrieved *found, size_t place) {
    double share = found[0].score > 0 ? (double)found[place].score / found[0].score : 0;
    return 1 + 9 * fmin(fmax(share, 0), 1);
}

/* The model wins a tie. */
static int best_first(const void *a, const void *b) {
    const tg_ranked *left = a, *right = b;
    if (left->worth != right->worth) return left->worth > right->worth ? -1 : 1;
    return left->found > right->found ? -1 : 1;
}

/* Fusion favours what both orders like, which could keep the model's first choice out of a short list altogether. */
static void lift(tg_ranked *ranked, const tg_pick *favourite, size_t last_place) {
    size_t place = 0;
    while (ranked[place].pick != favourite) place++;
    if (place <= last_place) return;
    tg_ranked lifted = ranked[place];
    memmove(ranked + last_place + 1, ranked + last_place, (place - last_place) * sizeof *ranked);
    ranked[last_place] = lifted;
}

/* The best item gets the best score, and so on down the list. */
static void deal_scores(const size_t with_score[11], tg_ranked *ranked) {
    for (int score = 10; score >= 1; score--)
        for (size_t i = 0; i < with_score[score]; i++) (ranked++)->score = score;
}

void tg_blend(const tg_retrieved *found, size_t count, const tg_opinion *opinion, double model_weight, size_t k,
              tg_ranked *ranked) {
    size_t named = opinion ? opinion->count : 0, next_rank = named, with_score[11] = {0};
    for (size_t i = 0; i < count; i++) ranked[i] = (tg_ranked){.found = &found[i]};
    for (size_t i = 0; i < named; i++) ranked[opinion->picks[i].place].pick = &opinion->picks[i];
    for (size_t i = 0; i < count; i++) {
        const tg_pick *pick = ranked[i].pick;
        /* What the model left out follows its picks, in retrieval's order. */
        size_t model_rank = pick ? (size_t)(pick - opinion->picks) : next_rank++;
        ranked[i].worth = model_weight * worth_at(model_rank) + (1 - model_weight) * worth_at(i);
        double score = retrieval_score(found, i);
        double model_score = !pick ? 1 : pick->score > 0 ? pick->score : 10 * worth_at(model_rank) / worth_at(0);
        if (named) score += model_weight * (fmax(model_score, 1) - score);
        with_score[lround(score)]++;
    }
    if (named) qsort(ranked, count, sizeof *ranked, best_first);
    if (named && !opinion->is_faint && model_weight >= 0.5) lift(ranked, opinion->picks, k > 1);
    deal_scores(with_score, ranked);
}
