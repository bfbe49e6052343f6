#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "recommend/vector_parts.h"

/* The items that have a vector, and the list of each. */
typedef struct {
    uint32_t *items, *lists;
    size_t count;
} sorting;

static sorting list_items(const tg_matrix *matrix) {
    sorting sorted = {.items = tg_alloc(matrix->rows, sizeof(uint32_t)),
                      .lists = tg_alloc(matrix->rows, sizeof(uint32_t))};
    for (uint32_t item = 0; item < matrix->rows; item++) {
        const float *row = matrix->values + item * matrix->dimensions;
        size_t zeros = 0;
        while (zeros < matrix->dimensions && row[zeros] == 0) zeros++;
        if (zeros < matrix->dimensions) sorted.items[sorted.count++] = item;
    }
    return sorted;
}

/* The first block of each list, and the end of the last. */
static uint32_t *plan_blocks(const sorting *sorted, size_t lists) {
    uint32_t *first = tg_alloc(lists + 1, sizeof *first);
    for (size_t at = 0; at < sorted->count; at++) first[sorted->lists[at] + 1]++;
    for (size_t list = 0; list < lists; list++)
        first[list + 1] = first[list] + (first[list + 1] + TG_BLOCK_SLOTS - 1) / TG_BLOCK_SLOTS;
    return first;
}

static void give_slots(tg_vectors *vectors, const sorting *sorted) {
    memset(vectors->slot_of_item, 0xFF, vectors->head.rows * sizeof(uint32_t));
    for (size_t slot = 0; slot < (size_t)vectors->head.blocks * TG_BLOCK_SLOTS; slot++)
        tg_vectors_second(vectors, slot)->item = TG_NO_ITEM;
    uint32_t *taken = tg_alloc(vectors->head.lists, sizeof *taken);
    for (size_t at = 0; at < sorted->count; at++) {
        uint32_t list = sorted->lists[at], slot = vectors->first_block[list] * TG_BLOCK_SLOTS + taken[list]++;
        vectors->slot_of_item[sorted->items[at]] = slot;
        tg_vectors_second(vectors, slot)->item = sorted->items[at];
        vectors->list_of_block[slot / TG_BLOCK_SLOTS] = list;
    }
    free(taken);
}

/* Fills in the signs, as 1 and -1, and takes from the vector what they explain. Gives their weight. */
static float take_signs(float *vector, size_t width, float *signs) {
    float weight = 0;
    for (size_t i = 0; i < width; i++) weight += fabsf(vector[i]);
    weight /= (float)width;
    for (size_t i = 0; i < width; i++) {
        signs[i] = copysignf(1, vector[i]);
        vector[i] -= weight * signs[i];
    }
    return weight;
}

/* With r for the rest and s for its signs, x·r is about factor × x·s. A search wants q·r, which is c·r + (q - c)·r for
 * the centre c. Estimating only the second term makes the error small near the centre; the bias holds all but q·s. */
static void store_signs(const tg_vectors *vectors, size_t slot, const float *rest, const float *centre,
                        float *scratch) {
    size_t width = vectors->width, place = slot % TG_BLOCK_SLOTS;
    float (*dot)(const float *, const float *, size_t) = vectors->kernels->dot;
    float *error = memcpy(scratch, rest, width * sizeof *rest), *first = error + width, *second = first + width;
    float first_weight = take_signs(error, width, first), second_weight = take_signs(error, width, second);
    float squares = dot(rest, rest, width), rest_by_first = dot(rest, first, width) + 1e-20F;
    float centre_by_rest = dot(centre, rest, width), centre_by_first = dot(centre, first, width);

    tg_sign_block *block = tg_vectors_block(vectors, slot / TG_BLOCK_SLOTS);
    block->factor[place] = squares / rest_by_first;
    block->bias[place] = centre_by_rest - block->factor[place] * centre_by_first;

    tg_second_signs *finer = tg_vectors_second(vectors, slot);
    float stretch = squares / (first_weight * rest_by_first + second_weight * dot(rest, second, width) + 1e-30F);
    finer->first_factor = stretch * first_weight;
    finer->second_factor = stretch * second_weight;
    finer->bias =
        centre_by_rest - finer->first_factor * centre_by_first - finer->second_factor * dot(centre, second, width);
    for (size_t i = 0; i < width; i++) {
        block->signs[i / 8][place] |= (uint8_t)((first[i] > 0) << i % 8);
        finer->signs[i / 32] |= (uint32_t)(second[i] > 0) << tg_bit_of_dimension(i);
    }
}

static void store_bytes(const tg_vectors *vectors, size_t slot, const float *rest, const float *centre, float *error) {
    int8_t *bytes = vectors->bytes + slot * vectors->width;
    float unit = tg_vector_to_bytes(rest, vectors->width, bytes);
    for (size_t i = 0; i < vectors->width; i++) error[i] = rest[i] - unit * (float)bytes[i];
    vectors->scale_of_slot[slot] = (tg_byte_scale){unit, vectors->kernels->dot(centre, error, vectors->width)};
}

static void store_list(const tg_vectors *vectors, const tg_matrix *matrix, size_t list) {
    size_t width = vectors->width, end = (size_t)vectors->first_block[list + 1] * TG_BLOCK_SLOTS;
    const float *centre = vectors->centres + list * width;
    float *rest = tg_alloc(5 * width, sizeof *rest), *rotated_centre = rest + width, *scratch = rest + 2 * width;
    vectors->centre_squares[list] = vectors->kernels->dot(centre, centre, width);
    memcpy(rotated_centre, centre, width * sizeof *centre);
    tg_vector_rotate(rotated_centre, width);
    for (size_t slot = (size_t)vectors->first_block[list] * TG_BLOCK_SLOTS; slot < end; slot++) {
        if (tg_vectors_second(vectors, slot)->item == TG_NO_ITEM) {
            tg_vectors_block(vectors, slot / TG_BLOCK_SLOTS)->bias[slot % TG_BLOCK_SLOTS] = -INFINITY;
            continue;
        }
        tg_matrix_unit_row(matrix, tg_vectors_second(vectors, slot)->item, rest);
        for (size_t i = 0; i < width; i++) rest[i] = i < matrix->dimensions ? rest[i] - centre[i] : 0;
        store_bytes(vectors, slot, rest, centre, scratch);
        tg_vector_rotate(rest, width);
        store_signs(vectors, slot, rest, rotated_centre, scratch);
    }
    free(rest);
}

void tg_vectors_build_lists(const tg_matrix *matrix, size_t lists, const tg_kernels *kernels, tg_buf *out) {
    sorting sorted = list_items(matrix);
    if (lists > sorted.count) lists = sorted.count ? sorted.count : 1;
    size_t centre_bytes = lists * tg_vector_width(matrix->dimensions) * sizeof(float);
    float *centres = tg_alloc(1, centre_bytes);
    if (sorted.count) tg_vectors_cluster(matrix, sorted.items, sorted.count, kernels, lists, centres, sorted.lists);
    uint32_t *first_block = plan_blocks(&sorted, lists);
    tg_vectors vectors = {.head = {.format = TG_VECTORS_FORMAT,
                                   .dimensions = (uint32_t)matrix->dimensions,
                                   .rows = matrix->rows,
                                   .lists = (uint32_t)lists,
                                   .blocks = first_block[lists]},
                          .kernels = kernels};
    size_t size = tg_vectors_lay_out(&vectors, NULL);
    char *start = tg_alloc(1, size);
    tg_vectors_lay_out(&vectors, start);
    memcpy(vectors.centres, centres, centre_bytes);
    memcpy(vectors.first_block, first_block, (lists + 1) * sizeof *first_block);
    give_slots(&vectors, &sorted);
    for (size_t list = 0; list < lists; list++) store_list(&vectors, matrix, list);
    tg_vectors_calibrate(&vectors, matrix);
    memcpy(start, &vectors.head, sizeof vectors.head);
    tg_buf_add(out, (tg_slice){start, size});
    free(start);
    free(first_block);
    free(centres);
    free(sorted.lists);
    free(sorted.items);
}
