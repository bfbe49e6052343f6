/* The stored form of the vector index, and what building and searching it share.
 *
 * A small index is a head and the unit vectors. A large one sorts the vectors into lists, each around a centre, and
 * keeps the rest, which is a vector less its centre, in three ever finer forms. A search sifts them in turn:
 *   1. the sign of each dimension, after a fixed rotation;
 *   2. a second sign, of the error that the first leaves;
 *   3. a byte for each dimension, which gives the score.
 * The estimate from signs and its error are those of RaBitQ (Gao and Long, 2024). */
#pragma once

#include "recommend/index_table.h"
#include "recommend/kernels.h"

enum { TG_VECTORS_FORMAT = 1, TG_RECALL_AT = 20 };
#define TG_NO_SLOT UINT32_MAX

typedef struct {
    uint32_t format, dimensions;
    uint64_t rows;
    uint32_t lists; /* 0 where search is exact */
    uint32_t blocks;
    uint32_t probes; /* the lists that a search reads */
    float margin;    /* in standard errors: how far an estimate may be under the bar and still pass */
    float recall;
    uint32_t unused[7];
} tg_vector_head;

/* What a slot that passes the first signs is judged by: one cache line at 384 dimensions. With s and t for the two
 * sets of signs, the estimate is bias + first_factor × q·s + second_factor × q·t. */
typedef struct {
    uint32_t item; /* TG_NO_ITEM in a slot that only fills its block */
    float bias, first_factor, second_factor;
    uint32_t signs[];
} tg_second_signs;

/* A cosine is q·centre + unit × q·bytes + bias. The bias undoes the rounding for a query at the centre. */
typedef struct {
    float unit, bias;
} tg_byte_scale;

/* The arrays follow the head in this order, each aligned to 64. A block has 32 slots, and belongs to one list. */
struct tg_vectors {
    tg_vector_head head;
    const tg_kernels *kernels;
    size_t width, block_bytes, second_bytes; /* the width is the dimensions, rounded up for the kernels */
    float *rows;                             /* all that an exact index has */
    float *centres, *centre_squares;
    uint32_t *first_block; /* of each list, and the end of the last */
    uint32_t *list_of_block, *slot_of_item;
    tg_byte_scale *scale_of_slot;
    char *blocks, *seconds;
    int8_t *bytes;
};

/* Sets all but the head from it, for an index that starts at `start`, and gives its size. `start` may be NULL. */
size_t tg_vectors_lay_out(tg_vectors *vectors, char *start);
/* As tg_vectors_build, with that many lists or fewer. */
void tg_vectors_build_lists(const tg_matrix *matrix, size_t lists, const tg_kernels *kernels, tg_buf *out);
size_t tg_vectors_search_lists(const tg_vectors *vectors, const float *query, tg_item_test *allows, void *user,
                               tg_scored_item *found, size_t most);
/* Sets the head's probes, margin and recall by trial against exact search. */
void tg_vectors_calibrate(tg_vectors *vectors, const tg_matrix *matrix);
/* Fills in `count` centres of this width for the rows that `items` lists, and the nearest centre of each. */
void tg_vectors_cluster(const tg_matrix *matrix, const uint32_t *items, size_t item_count, const tg_kernels *kernels,
                        size_t count, float *centres, uint32_t *nearest);

static inline size_t tg_vector_width(size_t dimensions) {
    return (dimensions + TG_WIDTH_STEP - 1) / TG_WIDTH_STEP * TG_WIDTH_STEP;
}
static inline tg_sign_block *tg_vectors_block(const tg_vectors *vectors, size_t block) {
    return (tg_sign_block *)(vectors->blocks + block * vectors->block_bytes);
}
static inline tg_second_signs *tg_vectors_second(const tg_vectors *vectors, size_t slot) {
    return (tg_second_signs *)(vectors->seconds + slot * vectors->second_bytes);
}
/* From the query to a list's centre, squared, given their dot product. */
static inline float tg_vectors_distance(const tg_vectors *vectors, size_t list, float dot) {
    return 1 - 2 * dot + vectors->centre_squares[list];
}

/* Copies a row at unit length. False for one of zeros. */
bool tg_matrix_unit_row(const tg_matrix *matrix, size_t row, float *out);
/* Spreads a vector's length evenly over its width. It is part of the stored format. */
void tg_vector_rotate(float *vector, size_t width);
/* Each rounds to whole numbers, and gives the size of their unit. Dot products of the two fit 32 bits. */
float tg_vector_to_bytes(const float *vector, size_t width, int8_t *out);
float tg_vector_to_words(const float *vector, size_t width, int16_t *out);

static inline void tg_prefetch_bytes(const void *bytes, size_t count) {
    for (size_t at = 0; at < count; at += 64) __builtin_prefetch((const char *)bytes + at);
}

/* The score to beat. */
static inline float tg_best_bar(const tg_best *best) {
    return best->count == best->most ? best->items[0].score : -__builtin_inff();
}
