#include "recommend/vectors.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

struct tg_vectors {
    tg_matrix rows;
};

enum { HEAD_BYTES = 64 };

void tg_matrix_deinit(tg_matrix *matrix) {
    free((void *)matrix->values);
    *matrix = (tg_matrix){0};
}

bool tg_vector_normalize(float *vector, size_t dimensions) {
    double squares = 0;
    for (size_t i = 0; i < dimensions; i++) squares += (double)vector[i] * vector[i];
    if (squares == 0 || !isfinite(squares)) return false;
    double scale = 1 / sqrt(squares);
    for (size_t i = 0; i < dimensions; i++) vector[i] = (float)(vector[i] * scale);
    return true;
}

void tg_vectors_build(const tg_matrix *matrix, tg_buf *out) {
    uint64_t head[HEAD_BYTES / 8] = {matrix->dimensions};
    tg_buf_add(out, (tg_slice){(char *)head, sizeof head});
    float *row = tg_alloc(matrix->dimensions, sizeof *row);
    for (size_t i = 0; i < matrix->rows; i++) {
        memcpy(row, matrix->values + i * matrix->dimensions, matrix->dimensions * sizeof *row);
        tg_vector_normalize(row, matrix->dimensions);
        tg_buf_add(out, (tg_slice){(char *)row, matrix->dimensions * sizeof *row});
    }
    free(row);
}

tg_vectors *tg_vectors_open(tg_slice bytes, size_t rows, tg_error *err) {
    uint64_t dimensions = bytes.len < HEAD_BYTES ? 0 : *(const uint64_t *)bytes.ptr;
    if (!dimensions || dimensions > TG_MOST_DIMENSIONS || bytes.len != HEAD_BYTES + rows * dimensions * sizeof(float)) {
        tg_error_set(err, TG_ERR_USAGE, "build the index again", "the vectors are damaged");
        return NULL;
    }
    tg_vectors *vectors = TG_NEW(tg_vectors);
    vectors->rows = (tg_matrix){(const float *)(bytes.ptr + HEAD_BYTES), rows, dimensions};
    return vectors;
}

void tg_vectors_close(tg_vectors *vectors) { free(vectors); }
size_t tg_vectors_dimensions(const tg_vectors *vectors) { return vectors->rows.dimensions; }

double tg_vectors_recall(const tg_vectors *vectors) {
    (void)vectors;
    return 1;
}

static const float *row_of(const tg_vectors *vectors, uint32_t item) {
    return vectors->rows.values + item * vectors->rows.dimensions;
}

void tg_vectors_accumulate(const tg_vectors *vectors, uint32_t item, float weight, float *sum) {
    for (size_t i = 0; i < vectors->rows.dimensions; i++) sum[i] += weight * row_of(vectors, item)[i];
}

float tg_vectors_similarity(const tg_vectors *vectors, uint32_t item, const float *query) {
    const float *row = row_of(vectors, item);
    float sum = 0;
    for (size_t i = 0; i < vectors->rows.dimensions; i++) sum += query[i] * row[i];
    return sum;
}

size_t tg_vectors_search(const tg_vectors *vectors, const float *query, tg_item_test *allows, void *user,
                         tg_scored_item *found, size_t most) {
    size_t count = 0;
    for (uint32_t item = 0; most && item < vectors->rows.rows; item++) {
        float score = tg_vectors_similarity(vectors, item, query);
        if (count == most && score <= found[count - 1].score) continue;
        if (score == 0 && tg_vectors_similarity(vectors, item, row_of(vectors, item)) == 0) continue;
        if (allows && !allows(user, item)) continue;
        size_t at = count < most ? count++ : count - 1;
        for (; at && found[at - 1].score < score; at--) found[at] = found[at - 1];
        found[at] = (tg_scored_item){item, score};
    }
    return count;
}
