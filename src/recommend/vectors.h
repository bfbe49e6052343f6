/* Finds the items whose vectors are nearest by cosine. The index is one block of bytes, used where it lies. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct {
    uint32_t item;
    float score;
} tg_scored_item;

/* Row after row, in item order. */
typedef struct {
    const float *values;
    size_t rows, dimensions;
} tg_matrix;

enum { TG_MOST_DIMENSIONS = 16000 };

/* For a matrix that tg_npy_read or tg_embed_items filled. Takes a zeroed one. */
void tg_matrix_deinit(tg_matrix *matrix);

/* Appends the index. The same rows give the same bytes. They are finite and of any length; a row of zeros is an item
 * without a vector, which no search finds. */
void tg_vectors_build(const tg_matrix *matrix, tg_buf *out);

/* Threads share one. */
typedef struct tg_vectors tg_vectors;

/* Borrows the bytes, which are aligned to 64. Refuses any that would make a search read outside them. */
tg_vectors *tg_vectors_open(tg_slice bytes, size_t rows, tg_error *err);
void tg_vectors_close(tg_vectors *vectors); /* takes NULL */
size_t tg_vectors_dimensions(const tg_vectors *vectors);
/* The share of the true 20 nearest that a search found when the index was built; 1 where search is exact. */
double tg_vectors_recall(const tg_vectors *vectors);
/* Starts to fetch these items' vectors from memory, side by side. */
void tg_vectors_prefetch(const tg_vectors *vectors, const tg_scored_item *items, size_t count);
/* Adds the item's unit vector, times the weight, to `sum`. */
void tg_vectors_accumulate(const tg_vectors *vectors, uint32_t item, float weight, float *sum);
/* The cosine, for a query of unit length. */
float tg_vectors_similarity(const tg_vectors *vectors, uint32_t item, const float *query);
/* False for a vector of zeros. */
bool tg_vector_normalize(float *vector, size_t dimensions);

/* May be NULL for all items. */
typedef bool tg_item_test(void *user, uint32_t item);
/* Fills `found` with `most` allowed items, or all if there are fewer, the best first, and says how many. The query
 * is of unit length. */
size_t tg_vectors_search(const tg_vectors *vectors, const float *query, tg_item_test *allows, void *user,
                         tg_scored_item *found, size_t most);
