#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "recommend/vector_parts.h"

_Static_assert(sizeof(tg_vector_head) == 64, "the head is a stored format");
_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "stored numbers are little-endian");

/* Up to either of these, search reads every vector. */
enum { MOST_EXACT_VALUES = 1536 * 1024, MOST_EXACT_ROWS = 1024 };

void tg_matrix_deinit(tg_matrix *matrix) {
    free((void *)matrix->values);
    *matrix = (tg_matrix){0};
}

static void *place(char *start, size_t *size, size_t count, size_t each) {
    size_t at = *size;
    *size += (count * each + 63) / 64 * 64;
    return start ? start + at : NULL;
}

size_t tg_vectors_lay_out(tg_vectors *vectors, char *start) {
    const tg_vector_head *head = &vectors->head;
    size_t size = sizeof *head, slots = (size_t)head->blocks * TG_BLOCK_SLOTS;
    if (!head->lists) {
        vectors->rows = place(start, &size, head->rows * head->dimensions, sizeof(float));
        return size;
    }
    vectors->width = tg_vector_width(head->dimensions);
    vectors->block_bytes = sizeof(tg_sign_block) + vectors->width / 8 * TG_BLOCK_SLOTS;
    vectors->second_bytes = sizeof(tg_second_signs) + vectors->width / 8;
    vectors->centres = place(start, &size, head->lists * vectors->width, sizeof(float));
    vectors->centre_squares = place(start, &size, head->lists, sizeof(float));
    vectors->first_block = place(start, &size, (size_t)head->lists + 1, sizeof(uint32_t));
    vectors->list_of_block = place(start, &size, head->blocks, sizeof(uint32_t));
    vectors->slot_of_item = place(start, &size, head->rows, sizeof(uint32_t));
    vectors->scale_of_slot = place(start, &size, slots, sizeof(tg_byte_scale));
    vectors->blocks = place(start, &size, head->blocks, vectors->block_bytes);
    vectors->seconds = place(start, &size, slots, vectors->second_bytes);
    vectors->bytes = place(start, &size, slots, vectors->width);
    return size;
}

static void build_exact(const tg_matrix *matrix, tg_buf *out) {
    tg_vectors vectors = {.head = {.format = TG_VECTORS_FORMAT,
                                   .dimensions = (uint32_t)matrix->dimensions,
                                   .rows = matrix->rows,
                                   .recall = 1}};
    size_t size = tg_vectors_lay_out(&vectors, NULL);
    char *start = tg_alloc(1, size);
    tg_vectors_lay_out(&vectors, start);
    memcpy(start, &vectors.head, sizeof vectors.head);
    for (size_t row = 0; row < matrix->rows; row++)
        tg_matrix_unit_row(matrix, row, vectors.rows + row * matrix->dimensions);
    tg_buf_add(out, (tg_slice){start, size});
    free(start);
}

void tg_vectors_build(const tg_matrix *matrix, tg_buf *out) {
    if (matrix->rows <= MOST_EXACT_ROWS || matrix->rows * matrix->dimensions <= MOST_EXACT_VALUES)
        build_exact(matrix, out);
    else
        tg_vectors_build_lists(matrix, (size_t)(2 * sqrt((double)matrix->rows)), tg_best_kernels(), out);
}

/* Slots and items are checked where they are used. */
static bool has_sound_lists(const tg_vectors *vectors) {
    const tg_vector_head *head = &vectors->head;
    for (size_t list = 0; list < head->lists; list++)
        if (vectors->first_block[list] > vectors->first_block[list + 1] ||
            vectors->first_block[list + 1] > head->blocks)
            return false;
    for (size_t block = 0; head->lists && block < head->blocks; block++)
        if (vectors->list_of_block[block] >= head->lists) return false;
    return true;
}

static bool read_index(tg_vectors *vectors, tg_slice bytes, size_t rows, tg_error *err) {
    tg_vector_head *head = &vectors->head;
    if (bytes.len >= sizeof *head) memcpy(head, bytes.ptr, sizeof *head);
    if (head->format > TG_VECTORS_FORMAT)
        return tg_fail(err, TG_ERR_USAGE, "use a newer tailgate, or build the index again",
                       "the vectors have format %u, which is newer than this version knows", head->format);
    bool is_sound = head->format && head->rows == rows && rows < TG_NO_SLOT && head->dimensions &&
                    head->dimensions <= TG_MOST_DIMENSIONS && head->blocks < TG_NO_SLOT / TG_BLOCK_SLOTS &&
                    tg_vectors_lay_out(vectors, NULL) == bytes.len;
    if (is_sound) tg_vectors_lay_out(vectors, (char *)bytes.ptr);
    return (is_sound && has_sound_lists(vectors)) ||
           tg_fail(err, TG_ERR_USAGE, "build the index again", "the vectors are damaged");
}

tg_vectors *tg_vectors_open(tg_slice bytes, size_t rows, tg_error *err) {
    tg_vectors *vectors = TG_NEW(tg_vectors);
    vectors->kernels = tg_best_kernels();
    if (read_index(vectors, bytes, rows, err)) return vectors;
    free(vectors);
    return NULL;
}

void tg_vectors_close(tg_vectors *vectors) { free(vectors); }
size_t tg_vectors_dimensions(const tg_vectors *vectors) { return vectors->head.dimensions; }
double tg_vectors_recall(const tg_vectors *vectors) { return round(vectors->head.recall * 1e4) / 1e4; }

/* An item's vector is base + unit × bytes. The bytes may be NULL, and for an item without a vector the base too. */
typedef struct {
    const float *base;
    const int8_t *bytes;
    tg_byte_scale scale;
} stored_vector;

static stored_vector vector_of(const tg_vectors *vectors, uint32_t item) {
    if (!vectors->head.lists) return (stored_vector){.base = vectors->rows + (size_t)item * vectors->head.dimensions};
    size_t slot = vectors->slot_of_item[item];
    if (slot / TG_BLOCK_SLOTS >= vectors->head.blocks) return (stored_vector){0};
    return (stored_vector){vectors->centres + vectors->list_of_block[slot / TG_BLOCK_SLOTS] * vectors->width,
                           vectors->bytes + slot * vectors->width, vectors->scale_of_slot[slot]};
}

void tg_vectors_prefetch(const tg_vectors *vectors, const tg_scored_item *items, size_t count) {
    for (size_t i = 0; vectors->head.lists && i < count; i++) {
        size_t slot = vectors->slot_of_item[items[i].item];
        if (slot / TG_BLOCK_SLOTS >= vectors->head.blocks) continue;
        __builtin_prefetch(vectors->scale_of_slot + slot);
        tg_prefetch_bytes(vectors->bytes + slot * vectors->width, vectors->width);
    }
}

void tg_vectors_accumulate(const tg_vectors *vectors, uint32_t item, float weight, float *sum) {
    stored_vector stored = vector_of(vectors, item);
    for (size_t i = 0; stored.base && i < vectors->head.dimensions; i++)
        sum[i] += weight * (stored.base[i] + (stored.bytes ? stored.scale.unit * (float)stored.bytes[i] : 0));
}

float tg_vectors_similarity(const tg_vectors *vectors, uint32_t item, const float *query) {
    stored_vector stored = vector_of(vectors, item);
    if (!stored.base) return 0;
    float cosine = vectors->kernels->dot(query, stored.base, vectors->head.dimensions) + stored.scale.bias;
    if (!stored.bytes) return cosine;
    /* Bytes are padded to whole steps, so each step can be widened at once. */
    float part[4 * TG_WIDTH_STEP];
    for (size_t at = 0; at < vectors->head.dimensions; at += TG_COUNT(part)) {
        size_t count = vectors->head.dimensions - at < TG_COUNT(part) ? vectors->head.dimensions - at : TG_COUNT(part);
        for (size_t step = 0; step < count; step += TG_WIDTH_STEP)
            for (size_t i = 0; i < TG_WIDTH_STEP; i++) part[step + i] = stored.bytes[at + step + i];
        cosine += stored.scale.unit * vectors->kernels->dot(query + at, part, count);
    }
    return cosine;
}

size_t tg_vectors_search(const tg_vectors *vectors, const float *query, tg_item_test *allows, void *user,
                         tg_scored_item *found, size_t most) {
    if (!most) return 0;
    if (vectors->head.lists) return tg_vectors_search_lists(vectors, query, allows, user, found, most);
    tg_best best = {.items = found, .most = most};
    size_t dimensions = vectors->head.dimensions;
    for (uint32_t item = 0; item < vectors->head.rows; item++) {
        const float *row = vectors->rows + item * dimensions;
        float score = vectors->kernels->dot(query, row, dimensions);
        if (score <= tg_best_bar(&best) || (score == 0 && vectors->kernels->dot(row, row, dimensions) == 0)) continue;
        if (!allows || allows(user, item)) tg_best_offer(&best, (tg_scored_item){item, score});
    }
    tg_best_sort(&best);
    return best.count;
}
