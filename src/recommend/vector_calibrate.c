/* Finds how many lists a search of this catalogue must read, and then measures its recall on other queries. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "recommend/vector_parts.h"

/* A query is one item, or a session of unrelated ones, which lies between their lists. It may not find its own items.
 */
enum { SESSION_ITEMS = 3, KINDS = 2, GROUPS = 2 * KINDS, GROUP_TRIALS = 100, TRIALS = GROUPS * GROUP_TRIALS };
enum { ROWS_AT_ONCE = 16, MOST_WIDENINGS = 3 };

/* Of the true neighbours, the lists read hold this share. The margin and the bytes each lose about 1% more. */
static const double wanted_cover = 0.985;
static const float usual_margin = 1.8F, least_recall = 0.96F;
/* Cosines that are this near count as a tie. */
static const float tie = 1e-6F;

typedef struct {
    float *query;
    uint32_t own[SESSION_ITEMS];
    size_t own_count;
    tg_scored_item nearest[TG_RECALL_AT];
    tg_best truth;
} trial;

static bool is_other(void *user, uint32_t item) {
    const trial *self = user;
    for (size_t i = 0; i < self->own_count; i++)
        if (self->own[i] == item) return false;
    return true;
}

static void draw_query(const tg_vectors *vectors, trial *self, size_t items, tg_random *random) {
    while (self->own_count < items) {
        uint32_t item =
            tg_vectors_second(vectors, tg_random_below(random, (size_t)vectors->head.blocks * TG_BLOCK_SLOTS))->item;
        if (item == TG_NO_ITEM) continue;
        self->own[self->own_count++] = item;
        tg_vectors_accumulate(vectors, item, 1, self->query);
    }
    tg_vector_normalize(self->query, vectors->width);
    self->truth = (tg_best){.items = self->nearest, .most = TG_RECALL_AT};
}

static void search_exactly(const tg_vectors *vectors, const tg_matrix *matrix, trial *trials) {
    size_t dimensions = matrix->dimensions;
    float *rows = tg_alloc(ROWS_AT_ONCE * dimensions, sizeof *rows);
    for (uint32_t next = 0; next < matrix->rows;) {
        uint32_t items[ROWS_AT_ONCE];
        size_t count = 0;
        for (; count < ROWS_AT_ONCE && next < matrix->rows; next++)
            if (tg_matrix_unit_row(matrix, next, rows + count * dimensions)) items[count++] = next;
        for (trial *each = trials; each < trials + TRIALS; each++)
            for (size_t i = 0; i < count; i++) {
                float score = vectors->kernels->dot(each->query, rows + i * dimensions, dimensions);
                if (score > tg_best_bar(&each->truth) && is_other(each, items[i]))
                    tg_best_offer(&each->truth, (tg_scored_item){items[i], score});
            }
    }
    free(rows);
}

/* Counts each true neighbour under the number of lists that are nearer to the query than its own. */
static void count_by_rank(const tg_vectors *vectors, const trial *self, size_t *by_rank) {
    float *distances = tg_alloc(vectors->head.lists, sizeof *distances);
    for (size_t list = 0; list < vectors->head.lists; list++)
        distances[list] = tg_vectors_distance(
            vectors, list,
            vectors->kernels->dot(self->query, vectors->centres + list * vectors->width, vectors->width));
    for (size_t i = 0; i < self->truth.count; i++) {
        size_t own = vectors->list_of_block[vectors->slot_of_item[self->nearest[i].item] / TG_BLOCK_SLOTS], rank = 0;
        for (size_t list = 0; list < vectors->head.lists; list++) rank += distances[list] < distances[own];
        by_rank[rank]++;
    }
    free(distances);
}

static uint32_t probes_for(const tg_vectors *vectors, const trial *group) {
    size_t *by_rank = tg_alloc(vectors->head.lists, sizeof *by_rank), neighbours = 0, covered = 0;
    for (size_t i = 0; i < GROUP_TRIALS; i++) {
        count_by_rank(vectors, &group[i], by_rank);
        neighbours += group[i].truth.count;
    }
    uint32_t probes = 0;
    while ((double)covered < wanted_cover * (double)neighbours) covered += by_rank[probes++];
    free(by_rank);
    return probes;
}

static float recall_of(const tg_vectors *vectors, const tg_matrix *matrix, trial *group) {
    size_t neighbours = 0, hits = 0;
    float *row = tg_alloc(matrix->dimensions, sizeof *row);
    for (trial *each = group; each < group + GROUP_TRIALS; each++) {
        tg_scored_item found[TG_RECALL_AT];
        size_t count = tg_vectors_search(vectors, each->query, is_other, each, found, TG_RECALL_AT);
        for (size_t i = 0; i < count; i++) {
            tg_matrix_unit_row(matrix, found[i].item, row);
            hits += vectors->kernels->dot(each->query, row, matrix->dimensions) >= tg_best_bar(&each->truth) - tie;
        }
        neighbours += each->truth.count;
    }
    free(row);
    return neighbours ? (float)hits / (float)neighbours : 1;
}

/* Over one group of each kind. */
static float worst_recall(const tg_vectors *vectors, const tg_matrix *matrix, trial *groups) {
    return fminf(recall_of(vectors, matrix, groups), recall_of(vectors, matrix, groups + GROUP_TRIALS));
}

void tg_vectors_calibrate(tg_vectors *vectors, const tg_matrix *matrix) {
    tg_vector_head *head = &vectors->head;
    head->probes = 1;
    head->margin = usual_margin;
    head->recall = 1;
    if (!head->blocks) return;
    trial *trials = tg_alloc(TRIALS, sizeof *trials);
    float *queries = tg_alloc(TRIALS * vectors->width, sizeof *queries);
    tg_random random = {2};
    for (size_t i = 0; i < TRIALS; i++) {
        trials[i].query = queries + i * vectors->width;
        draw_query(vectors, &trials[i], i / GROUP_TRIALS % KINDS ? SESSION_ITEMS : 1, &random);
    }
    search_exactly(vectors, matrix, trials);
    for (size_t group = 0; group < KINDS; group++) {
        uint32_t probes = probes_for(vectors, trials + group * GROUP_TRIALS);
        head->probes = probes > head->probes ? probes : head->probes;
    }
    for (int i = 0; i < MOST_WIDENINGS && worst_recall(vectors, matrix, trials) < least_recall; i++) {
        head->margin += 0.5F;
        head->probes += head->probes / 4 + 1;
    }
    head->recall = worst_recall(vectors, matrix, trials + (size_t)KINDS * GROUP_TRIALS);
    free(queries);
    free(trials);
}
