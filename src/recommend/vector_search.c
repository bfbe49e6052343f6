#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "recommend/vector_parts.h"

enum { QUEUE_SLOTS = 16, BLOCKS_AHEAD = 2, MOST_LEVEL = 63 };

/* The standard error of an estimate is one of these, times its (first) factor, times the distance from the query to
 * the centre. They follow from the part of a normal variable that one sign and two signs leave unexplained. */
static const float first_error = 0.603F, second_error = 0.42F;
/* A wider margin costs little at the second signs, so they are kept from adding to the misses. */
static const float second_margin = 1.3F;

typedef struct {
    uint32_t slot, item;
    float centre_dot;
    float by_signs; /* q·s, with the margin for the second estimate */
} candidate;

/* Candidates wait here while what they are judged by is fetched from memory. */
typedef struct {
    candidate waiting[QUEUE_SLOTS];
    size_t added, taken;
} queue;

typedef struct {
    const tg_vectors *vectors;
    tg_item_test *allows;
    void *user;
    tg_best best;
    /* The query, as each of the three steps needs it. */
    tg_sign_query signs;
    int8_t *bytes;
    int16_t *words;
    float byte_unit, byte_total, word_unit;
    queue to_refine, to_score;
    size_t allowed, refused;
} search;

static bool is_full(const queue *line) { return line->added - line->taken == QUEUE_SLOTS; }
static void enqueue(queue *line, candidate next) { line->waiting[line->added++ % QUEUE_SLOTS] = next; }
static candidate dequeue(queue *line) { return line->waiting[line->taken++ % QUEUE_SLOTS]; }

static float spread_of(const float *four) { return fabsf(four[0]) + fabsf(four[1]) + fabsf(four[2]) + fabsf(four[3]); }

static tg_sign_query make_tables(const float *rotated, size_t width, uint8_t *tables) {
    float widest = 1e-20F, total = 0;
    for (size_t at = 0; at < width; at += 4) {
        float spread = spread_of(rotated + at);
        total += spread;
        widest = spread > widest ? spread : widest;
    }
    float per_level = fminf(floorf(4.0F * UINT16_MAX / (float)width), MOST_LEVEL) / widest;
    for (size_t at = 0; at < width; at += 4) {
        float sums[16] = {0.5F}; /* of the values whose sign is right, in levels */
        for (size_t bit = 0; bit < 4; bit++) {
            float size = fabsf(rotated[at + bit]) * per_level, if_set = rotated[at + bit] > 0 ? size : 0;
            for (size_t low = 0; low < 1U << bit; low++) {
                sums[low | 1U << bit] = sums[low] + if_set;
                sums[low] += size - if_set;
            }
        }
        for (size_t i = 0; i < 16; i++) tables[4 * at + i] = (uint8_t)sums[i];
    }
    return (tg_sign_query){.tables = tables, .width = width, .step = 2 / per_level, .offset = -total};
}

static void score_next(search *self) {
    const tg_vectors *vectors = self->vectors;
    candidate next = dequeue(&self->to_score);
    int32_t dot;
    vectors->kernels->dot_bytes(self->words, vectors->bytes + next.slot * vectors->width, 1, vectors->width, &dot);
    tg_byte_scale scale = vectors->scale_of_slot[next.slot];
    float score = next.centre_dot + (scale.bias + (float)dot * self->word_unit * scale.unit);
    tg_scored_item scored = {next.item, score};
    /* Last, since few get this far, and what a filter reads cannot be fetched ahead. */
    if (!tg_best_wants(&self->best, scored)) return;
    bool is_allowed = !self->allows || self->allows(self->user, next.item);
    ++*(is_allowed ? &self->allowed : &self->refused);
    if (is_allowed) tg_best_offer(&self->best, scored);
}

static void refine_next(search *self) {
    const tg_vectors *vectors = self->vectors;
    candidate next = dequeue(&self->to_refine);
    const tg_second_signs *finer = tg_vectors_second(vectors, next.slot);
    float chosen = (float)vectors->kernels->sum_chosen(self->bytes, finer->signs, vectors->width);
    float estimate = next.centre_dot + finer->bias + finer->first_factor * next.by_signs +
                     finer->second_factor * self->byte_unit * (2 * chosen - self->byte_total);
    next.item = finer->item;
    if (estimate < tg_best_bar(&self->best) || next.item >= vectors->head.rows) return;
    tg_prefetch_bytes(vectors->bytes + next.slot * vectors->width, vectors->width);
    __builtin_prefetch(vectors->scale_of_slot + next.slot);
    if (is_full(&self->to_score)) score_next(self);
    enqueue(&self->to_score, next);
}

/* The next list is only fetched. */
static void read_list(search *self, size_t list, size_t next_list, float centre_dot) {
    const tg_vectors *vectors = self->vectors;
    float distance = sqrtf(fmaxf(tg_vectors_distance(vectors, list, centre_dot), 0)), margin = vectors->head.margin;
    tg_sign_query query = self->signs;
    float rounding = query.step * sqrtf((float)query.width / 48); /* the standard error that the tables add */
    float second_offset = query.offset + second_margin * margin * hypotf(second_error * distance, rounding);
    query.offset += margin * hypotf(first_error * distance, rounding);
    size_t end = vectors->first_block[list + 1];
    for (size_t block = vectors->first_block[list]; block < end; block++) {
        size_t ahead = block + BLOCKS_AHEAD;
        if (ahead >= end) ahead = vectors->first_block[next_list] + ahead - end;
        uint16_t sums[TG_BLOCK_SLOTS];
        uint32_t above = vectors->kernels->sift(&query, tg_vectors_block(vectors, block),
                                                tg_vectors_block(vectors, ahead < vectors->head.blocks ? ahead : block),
                                                tg_best_bar(&self->best) - centre_dot, sums);
        for (; above; above &= above - 1) {
            size_t place = (size_t)__builtin_ctz(above), slot = block * TG_BLOCK_SLOTS + place;
            tg_prefetch_bytes(tg_vectors_second(vectors, slot), vectors->second_bytes);
            if (is_full(&self->to_refine)) refine_next(self);
            enqueue(&self->to_refine, (candidate){.slot = (uint32_t)slot,
                                                  .centre_dot = centre_dot,
                                                  .by_signs = query.step * (float)sums[place] + second_offset});
        }
    }
}

/* Where a filter lets one item in n through, the nearest of those lie further out: √n times the lists are read. */
static bool has_read_enough(const search *self, size_t lists_read) {
    size_t allowed = self->allowed;
    if (allowed < self->best.most) return false;
    double one_in = (double)(allowed + self->refused) / (double)allowed;
    return (double)lists_read + 0.5 >= self->vectors->head.probes * sqrt(one_in);
}

static void order_lists(const tg_vectors *vectors, const float *dots, tg_best *order, size_t most) {
    order->count = 0;
    order->most = most < vectors->head.lists ? most : vectors->head.lists;
    for (uint32_t list = 0; list < vectors->head.lists; list++) {
        tg_scored_item offered = {list, -tg_vectors_distance(vectors, list, dots[list])};
        if (tg_best_wants(order, offered)) tg_best_offer(order, offered);
    }
    tg_best_sort(order);
}

static void read_nearest_lists(search *self, const float *query) {
    const tg_vectors *vectors = self->vectors;
    size_t lists = vectors->head.lists;
    float *dots = tg_alloc(lists, sizeof *dots);
    for (size_t list = 0; list < lists; list++)
        dots[list] = vectors->kernels->dot(query, vectors->centres + list * vectors->width, vectors->width);
    tg_best order = {.items = tg_alloc(lists, sizeof *order.items)};
    order_lists(vectors, dots, &order, (size_t)vectors->head.probes * 5 / 4 + 1);
    for (size_t read = 0; read < lists && !has_read_enough(self, read); read++) {
        if (read == order.count) order_lists(vectors, dots, &order, 4 * read);
        uint32_t list = order.items[read].item;
        read_list(self, list, order.items[read + 1 < order.count ? read + 1 : read].item, dots[list]);
    }
    while (self->to_refine.taken < self->to_refine.added) refine_next(self);
    while (self->to_score.taken < self->to_score.added) score_next(self);
    free(order.items);
    free(dots);
}

size_t tg_vectors_search_lists(const tg_vectors *vectors, const float *query, tg_item_test *allows, void *user,
                               tg_scored_item *found, size_t most) {
    size_t width = vectors->width;
    float *padded = tg_alloc(2 * width, sizeof *padded), *rotated = padded + width;
    uint8_t *tables = tg_alloc(width / 4, 16);
    memcpy(padded, query, vectors->head.dimensions * sizeof *query);
    memcpy(rotated, query, vectors->head.dimensions * sizeof *query);
    tg_vector_rotate(rotated, width);
    search self = {.vectors = vectors,
                   .allows = allows,
                   .user = user,
                   .best = {.items = found, .most = most},
                   .signs = make_tables(rotated, width, tables),
                   .bytes = tg_alloc(width, sizeof(int8_t)),
                   .words = tg_alloc(width, sizeof(int16_t))};
    self.byte_unit = tg_vector_to_bytes(rotated, width, self.bytes);
    for (size_t i = 0; i < width; i++) self.byte_total += (float)self.bytes[i];
    self.word_unit = tg_vector_to_words(padded, width, self.words);
    read_nearest_lists(&self, padded);
    free(self.words);
    free(self.bytes);
    free(tables);
    free(padded);
    tg_best_sort(&self.best);
    return self.best.count;
}
