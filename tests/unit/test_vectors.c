#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "format/byte_file.h"
#include "recommend/vector_parts.h"
#include "support.h"

enum { ROWS = 1000, DIMENSIONS = 40, LISTS = 12, K = 20, EMPTY_ROW = 7, QUERIES = 40 };

typedef enum { STRUCTURELESS, CLUSTERED, NARROW_CONE, SHAPES } shape;

static float uniform(tg_random *random) { return (float)tg_random_below(random, 2001) / 1000 - 1; }

static void draw(shape kind, tg_random *random, float *vector) {
    tg_random cluster = {tg_random_below(random, 30)};
    for (size_t i = 0; i < DIMENSIONS; i++)
        vector[i] = uniform(random) + (kind == CLUSTERED ? 3 * uniform(&cluster) : 0);
    if (kind == NARROW_CONE) vector[3] += 40;
}

static tg_matrix matrix_of(shape kind, size_t rows) {
    float *values = tg_alloc(rows * DIMENSIONS, sizeof *values);
    tg_random random = {kind};
    for (size_t row = 0; row < rows; row++)
        if (row != EMPTY_ROW) draw(kind, &random, values + row * DIMENSIONS);
    return (tg_matrix){values, rows, DIMENSIONS};
}

typedef struct {
    tg_matrix matrix;
    tg_buf bytes;
    tg_vectors *vectors;
} built;

static void open_built(built *index) {
    tg_error err;
    index->vectors = tg_vectors_open(tg_buf_slice(&index->bytes), index->matrix.rows, &err);
    assert_non_null(index->vectors);
}

/* Without lists it is exact. */
static built build(tg_matrix matrix, size_t lists) {
    built index = {.matrix = matrix};
    if (lists)
        tg_vectors_build_lists(&matrix, lists, tg_best_kernels(), &index.bytes);
    else
        tg_vectors_build(&matrix, &index.bytes);
    open_built(&index);
    return index;
}

static void release(built *index) {
    tg_vectors_close(index->vectors);
    tg_buf_deinit(&index->bytes);
    tg_matrix_deinit(&index->matrix);
}

static double cosine(const tg_matrix *matrix, size_t row, const float *query) {
    double dot = 0, squares = 0;
    for (size_t i = 0; i < DIMENSIONS; i++) {
        double value = matrix->values[row * DIMENSIONS + i];
        dot += value * query[i];
        squares += value * value;
    }
    return squares > 0 ? dot / sqrt(squares) : -2;
}

static bool is_multiple(void *user, uint32_t item) { return item % *(const uint32_t *)user == 0; }

/* Of a search among every nth item, for new queries. It checks the order and the scores too. */
static double recall_of(const built *index, shape kind, uint32_t nth, double tolerance) {
    tg_random random = {99};
    size_t hits = 0;
    for (size_t trial = 0; trial < QUERIES; trial++) {
        float query[DIMENSIONS];
        draw(kind, &random, query);
        tg_vector_normalize(query, DIMENSIONS);
        double truth[ROWS];
        for (size_t row = 0; row < index->matrix.rows; row++) truth[row] = cosine(&index->matrix, row, query);
        tg_scored_item found[K];
        assert_int_equal(tg_vectors_search(index->vectors, query, is_multiple, &nth, found, K), K);
        for (size_t i = 0; i < K; i++) {
            assert_int_equal(found[i].item % nth, 0);
            assert_true(!i || tg_ranks_before(found[i - 1], found[i]));
            assert_near(found[i].score, truth[found[i].item], tolerance);
            assert_near(tg_vectors_similarity(index->vectors, found[i].item, query), truth[found[i].item], tolerance);
            size_t better = 0;
            for (size_t row = 0; row < index->matrix.rows; row += nth) better += truth[row] > truth[found[i].item];
            hits += better < K;
        }
    }
    return (double)hits / (QUERIES * K);
}

TEST(a_small_catalogue_is_searched_exactly) {
    built index = build(matrix_of(STRUCTURELESS, ROWS), 0);
    assert_near(recall_of(&index, STRUCTURELESS, 1, 1e-6), 1, 0);
    assert_near(recall_of(&index, STRUCTURELESS, 30, 1e-6), 1, 0);
    assert_near(tg_vectors_recall(index.vectors), 1, 0);
    release(&index);
}

TEST(recall_holds_on_every_shape_of_data_and_under_filters) {
    for (shape kind = 0; kind < SHAPES; kind++) {
        built index = build(matrix_of(kind, ROWS), LISTS);
        double recall = recall_of(&index, kind, 1, 0.005);
        assert_true(recall >= 0.95);
        assert_near(tg_vectors_recall(index.vectors), recall, 0.025);
        assert_true(recall_of(&index, kind, 5, 0.005) >= 0.95);
        assert_true(recall_of(&index, kind, 45, 0.005) >= 0.95);
        if (kind == CLUSTERED) assert_true(index.vectors->head.probes < LISTS);
        release(&index);
    }
}

TEST(all_items_with_a_vector_are_found_and_no_others) {
    enum { FEW = 50 };
    for (size_t lists = 0; lists <= 80; lists += 40) {
        built index = build(matrix_of(CLUSTERED, FEW), lists);
        float query[DIMENSIONS] = {0};
        tg_vectors_accumulate(index.vectors, EMPTY_ROW, 1, query);
        assert_false(tg_vector_normalize(query, DIMENSIONS));
        tg_vectors_accumulate(index.vectors, 3, 1, query);
        assert_near(cosine(&index.matrix, 3, query), 1, 0.002);
        tg_scored_item found[2 * FEW];
        assert_int_equal(tg_vectors_search(index.vectors, query, NULL, NULL, found, TG_COUNT(found)), FEW - 1);
        assert_int_equal(found[0].item, 3);
        uint64_t seen = 0;
        for (size_t i = 0; i < FEW - 1; i++) seen |= (uint64_t)1 << found[i].item;
        assert_int_equal(seen, (((uint64_t)1 << FEW) - 1) ^ 1 << EMPTY_ROW);
        release(&index);
    }
}

TEST(vectors_that_are_all_alike_or_all_zero_can_be_indexed) {
    for (int value = 0; value < 2; value++) {
        float *values = tg_alloc(100, sizeof(float[DIMENSIONS])), query[DIMENSIONS] = {1};
        for (size_t row = 0; row < 100; row++) values[row * DIMENSIONS] = (float)value * 3e38F;
        built index = build((tg_matrix){values, 100, DIMENSIONS}, LISTS);
        tg_scored_item found[K] = {0};
        assert_int_equal(tg_vectors_search(index.vectors, query, NULL, NULL, found, K), value * K);
        assert_near(found[K - 1].score, value, 1e-4);
        release(&index);
    }
}

TEST(the_portable_kernels_build_the_same_bytes_and_find_the_same_items) {
    built index = build(matrix_of(CLUSTERED, 300), LISTS);
    tg_buf portable = {0};
    tg_vectors_build_lists(&index.matrix, LISTS, &tg_portable_kernels, &portable);
    assert_true(tg_slice_eq(tg_buf_slice(&portable), tg_buf_slice(&index.bytes)));
    tg_vectors slow = *index.vectors;
    slow.kernels = &tg_portable_kernels;
    for (size_t row = 100; row < 140; row++) {
        float query[DIMENSIONS];
        tg_matrix_unit_row(&index.matrix, row, query);
        tg_scored_item found[2][K];
        assert_int_equal(tg_vectors_search(index.vectors, query, NULL, NULL, found[0], K), K);
        assert_int_equal(tg_vectors_search(&slow, query, NULL, NULL, found[1], K), K);
        assert_memory_equal(found[0], found[1], sizeof found[0]);
    }
    tg_buf_deinit(&portable);
    release(&index);
}

TEST(sums_of_signs_agree_up_to_the_largest_that_fits) {
    enum { WIDTH = 4160 };
    static uint8_t tables[4 * WIDTH];
    tg_sign_block *block = tg_alloc(1, sizeof *block + (size_t)WIDTH / 8 * TG_BLOCK_SLOTS);
    tg_random random = {5};
    for (size_t i = 0; i < sizeof tables; i++) tables[i] = i % 16 ? (uint8_t)tg_random_below(&random, 64) : 63;
    for (size_t slot = 0; slot < TG_BLOCK_SLOTS; slot++) {
        block->factor[slot] = 1;
        for (size_t i = 0; slot > 1 && i < WIDTH / 8; i++) block->signs[i][slot] = (uint8_t)tg_random_next(&random);
    }
    tg_sign_query query = {tables, WIDTH, 1, 0};
    uint16_t sums[2][TG_BLOCK_SLOTS];
    assert_int_equal(tg_best_kernels()->sift(&query, block, block, 65519, sums[0]), 3);
    assert_int_equal(tg_portable_kernels.sift(&query, block, block, 65519, sums[1]), 3);
    assert_memory_equal(sums[0], sums[1], sizeof sums[0]);
    free(block);
}

static built open_stored(void) {
    built index = {.matrix = matrix_of(CLUSTERED, 200)};
    tg_error err;
    tg_byte_file *file = tg_byte_file_open(TG_SOURCE_DIR "/tests/stored/vectors-1.bin", &err);
    assert_non_null(file);
    assert_true(tg_byte_file_read(file, 1 << 20, &index.bytes, &err));
    tg_byte_file_free(file);
    open_built(&index);
    return index;
}

TEST(lists_of_format_1_still_give_their_neighbours) {
    built index = open_stored();
    assert_int_equal(index.vectors->head.lists, 3);
    assert_true(recall_of(&index, CLUSTERED, 1, 0.005) >= 0.95);
    release(&index);
}

TEST(another_size_or_a_newer_format_is_refused) {
    built index = open_stored();
    tg_slice bytes = tg_buf_slice(&index.bytes);
    tg_error err;
    for (size_t size = 0; size < bytes.len; size += 61)
        assert_null(tg_vectors_open(tg_slice_first(bytes, size), index.matrix.rows, &err));
    assert_null(tg_vectors_open(bytes, index.matrix.rows + 1, &err));
    assert_contains(err.message, "damaged");
    index.bytes.ptr[0]++;
    assert_null(tg_vectors_open(bytes, index.matrix.rows, &err));
    assert_contains(err.message, "format 2, which is newer");
    release(&index);
}

TEST(damage_is_refused_or_stays_inside_the_bytes) {
    built index = open_stored();
    tg_random random = {6};
    size_t refused = 0;
    for (size_t trial = 0; trial < 1500; trial++) {
        char *bytes = memcpy(tg_alloc(1, index.bytes.len), index.bytes.ptr, index.bytes.len);
        size_t reach = (size_t[]){64, 2048, index.bytes.len}[trial % 3];
        for (size_t i = 0; i < 1 + reach / 256; i++)
            bytes[tg_random_below(&random, reach)] = (char)tg_random_next(&random);
        tg_error err;
        tg_vectors *vectors = tg_vectors_open((tg_slice){bytes, index.bytes.len}, index.matrix.rows, &err);
        refused += !vectors;
        float query[2 * DIMENSIONS] = {1}, sum[2 * DIMENSIONS] = {0};
        tg_scored_item found[K];
        for (size_t i = vectors ? tg_vectors_search(vectors, query, NULL, NULL, found, K) : 0; i--;) {
            assert_true(found[i].item < index.matrix.rows);
            tg_vectors_accumulate(vectors, found[i].item, 1, sum);
        }
        tg_vectors_close(vectors);
        free(bytes);
    }
    assert_in_range(refused, 100, 1000);
    release(&index);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_catalogue_is_searched_exactly),
        cmocka_unit_test(recall_holds_on_every_shape_of_data_and_under_filters),
        cmocka_unit_test(all_items_with_a_vector_are_found_and_no_others),
        cmocka_unit_test(vectors_that_are_all_alike_or_all_zero_can_be_indexed),
        cmocka_unit_test(the_portable_kernels_build_the_same_bytes_and_find_the_same_items),
        cmocka_unit_test(sums_of_signs_agree_up_to_the_largest_that_fits),
        cmocka_unit_test(lists_of_format_1_still_give_their_neighbours),
        cmocka_unit_test(another_size_or_a_newer_format_is_refused),
        cmocka_unit_test(damage_is_refused_or_stays_inside_the_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
