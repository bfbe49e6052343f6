/* The inner loops of vector search, for any processor and for those with AVX2. Both add in the same order. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { TG_BLOCK_SLOTS = 32, TG_WIDTH_STEP = 32 };

/* The signs of 32 vectors. Byte [i][slot] holds dimensions 8i to 8i+7, the first in its lowest bit. */
typedef struct {
    float factor[TG_BLOCK_SLOTS], bias[TG_BLOCK_SLOTS];
    uint8_t signs[][TG_BLOCK_SLOTS];
} tg_sign_block;

/* A query as tables: for every four dimensions, what each of the 16 patterns of signs adds. No entry is over 63, and
 * no sum over 65,535. A slot's estimate is bias + factor × (step × sum + offset). */
typedef struct {
    const uint8_t *tables;
    size_t width;
    float step, offset;
} tg_sign_query;

/* Where sum_chosen looks in a word for one of its 32 dimensions. */
static inline size_t tg_bit_of_dimension(size_t dimension) { return dimension % 4 * 8 + dimension % 32 / 4; }

/* A width is a multiple of TG_WIDTH_STEP. */
typedef struct {
    float (*dot)(const float *a, const float *b, size_t dimensions);
    /* Of the query with each of `count` rows. */
    void (*dot_bytes)(const int16_t *query, const int8_t *rows, size_t count, size_t width, int32_t *dots);
    /* Fills in each slot's sum, and gives a bit for each whose estimate is above the bar. It has `ahead` fetched
     * meanwhile. */
    uint32_t (*sift)(const tg_sign_query *query, const tg_sign_block *block, const tg_sign_block *ahead, float bar,
                     uint16_t *sums);
    /* Of the values whose bit is set. */
    int32_t (*sum_chosen)(const int8_t *values, const uint32_t *bits, size_t width);
} tg_kernels;

extern const tg_kernels tg_portable_kernels;
const tg_kernels *tg_best_kernels(void);
