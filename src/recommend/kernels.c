#include "recommend/kernels.h"

enum { LANES = 32 };

static float finish_dot(const float sums[8], const float *a, const float *b, size_t from, size_t to) {
    float sum = ((sums[0] + sums[4]) + (sums[1] + sums[5])) + ((sums[2] + sums[6]) + (sums[3] + sums[7]));
    for (size_t i = from; i < to; i++) sum += a[i] * b[i];
    return sum;
}

static float dot(const float *a, const float *b, size_t dimensions) {
    float sums[LANES] = {0};
    size_t whole = dimensions / LANES * LANES;
    for (size_t at = 0; at < whole; at += LANES)
        for (size_t i = 0; i < LANES; i++) sums[i] += a[at + i] * b[at + i];
    for (size_t i = 0; i < 8; i++) sums[i] = (sums[i] + sums[i + 8]) + (sums[i + 16] + sums[i + 24]);
    return finish_dot(sums, a, b, whole, dimensions);
}

static void dot_bytes(const int16_t *query, const int8_t *rows, size_t count, size_t width, int32_t *dots) {
    for (size_t row = 0; row < count; row++, rows += width) {
        int32_t sum = 0;
        for (size_t at = 0; at < width; at += TG_WIDTH_STEP)
            for (size_t i = 0; i < TG_WIDTH_STEP; i++) sum += query[at + i] * rows[at + i];
        dots[row] = sum;
    }
}

static uint32_t sift(const tg_sign_query *query, const tg_sign_block *block, const tg_sign_block *ahead, float bar,
                     uint16_t *sums) {
    (void)ahead;
    uint32_t above = 0;
    for (size_t slot = 0; slot < TG_BLOCK_SLOTS; slot++) {
        int sum = 0;
        for (size_t i = 0; i < query->width / 8; i++) {
            uint8_t signs = block->signs[i][slot];
            sum += query->tables[32 * i + (signs & 15)] + query->tables[32 * i + 16 + (signs >> 4)];
        }
        sums[slot] = (uint16_t)sum;
        above |= (uint32_t)(block->bias[slot] + block->factor[slot] * (query->step * (float)sum + query->offset) > bar)
                 << slot;
    }
    return above;
}

static int32_t sum_chosen(const int8_t *values, const uint32_t *bits, size_t width) {
    int32_t sum = 0;
    for (size_t i = 0; i < width; i++) sum += values[i] * (int32_t)(bits[i / 32] >> tg_bit_of_dimension(i) & 1);
    return sum;
}

const tg_kernels tg_portable_kernels = {dot, dot_bytes, sift, sum_chosen};

#ifdef __x86_64__
#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))

AVX2 static inline __m256 add_product(__m256 sum, const float *a, const float *b) {
    return _mm256_add_ps(sum, _mm256_mul_ps(_mm256_loadu_ps(a), _mm256_loadu_ps(b)));
}

AVX2 static float dot_avx2(const float *a, const float *b, size_t dimensions) {
    __m256 first = _mm256_setzero_ps(), second = first, third = first, fourth = first;
    size_t whole = dimensions / LANES * LANES;
    for (size_t at = 0; at < whole; at += LANES) {
        first = add_product(first, a + at, b + at);
        second = add_product(second, a + at + 8, b + at + 8);
        third = add_product(third, a + at + 16, b + at + 16);
        fourth = add_product(fourth, a + at + 24, b + at + 24);
    }
    float sums[8];
    _mm256_storeu_ps(sums, _mm256_add_ps(_mm256_add_ps(first, second), _mm256_add_ps(third, fourth)));
    _mm256_zeroupper(); /* The compiler leaves this out before a call that it does not inline. */
    return finish_dot(sums, a, b, whole, dimensions);
}

AVX2 static inline __m256i load_32(const void *bytes) { return _mm256_loadu_si256(bytes); }
AVX2 static inline __m128i load_16(const void *bytes) { return _mm_loadu_si128(bytes); }

AVX2 static inline int32_t total_of(__m256i sums) {
    __m128i sum = _mm_add_epi32(_mm256_castsi256_si128(sums), _mm256_extracti128_si256(sums, 1));
    sum = _mm_add_epi32(sum, _mm_srli_si128(sum, 8));
    return _mm_cvtsi128_si32(_mm_add_epi32(sum, _mm_srli_si128(sum, 4)));
}

AVX2 static inline __m256i products_of(const int16_t *query, const int8_t *row) {
    return _mm256_madd_epi16(load_32(query), _mm256_cvtepi8_epi16(load_16(row)));
}

AVX2 static void dot_bytes_avx2(const int16_t *query, const int8_t *rows, size_t count, size_t width, int32_t *dots) {
    for (size_t row = 0; row < count; row++, rows += width) {
        __m256i sums = _mm256_setzero_si256();
        for (size_t at = 0; at < width; at += TG_WIDTH_STEP)
            sums = _mm256_add_epi32(sums, _mm256_add_epi32(products_of(query + at, rows + at),
                                                           products_of(query + at + 16, rows + at + 16)));
        dots[row] = total_of(sums);
    }
}

AVX2 static int32_t sum_chosen_avx2(const int8_t *values, const uint32_t *bits, size_t width) {
    __m256i sums = _mm256_setzero_si256(), shifts = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    for (size_t at = 0; at < width; at += TG_WIDTH_STEP) {
        __m256i shifted = _mm256_srlv_epi32(_mm256_set1_epi32((int)bits[at / 32]), shifts);
        __m256i pairs = _mm256_maddubs_epi16(_mm256_and_si256(shifted, _mm256_set1_epi8(1)), load_32(values + at));
        sums = _mm256_add_epi32(sums, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
    }
    return total_of(sums);
}

/* What eight dimensions add, for 32 slots at once. */
AVX2 static inline __m256i look_up(const uint8_t *tables, const uint8_t *signs) {
    __m256i both = load_32(signs), nibble = _mm256_set1_epi8(15);
    __m256i low = _mm256_and_si256(both, nibble), high = _mm256_and_si256(_mm256_srli_epi16(both, 4), nibble);
    return _mm256_add_epi8(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_16(tables)), low),
                           _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_16(tables + 16)), high));
}

AVX2 static inline uint32_t sift_eight(const tg_sign_query *query, const tg_sign_block *block, size_t first,
                                       __m128i eight, float bar, uint16_t *sums) {
    _mm_storeu_si128((__m128i *)(sums + first), eight);
    __m256 steps = _mm256_mul_ps(_mm256_set1_ps(query->step), _mm256_cvtepi32_ps(_mm256_cvtepu16_epi32(eight)));
    __m256 scaled =
        _mm256_mul_ps(_mm256_loadu_ps(block->factor + first), _mm256_add_ps(steps, _mm256_set1_ps(query->offset)));
    __m256 estimates = _mm256_add_ps(_mm256_loadu_ps(block->bias + first), scaled);
    return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(estimates, _mm256_set1_ps(bar), _CMP_GT_OQ)) << first;
}

AVX2 static uint32_t sift_avx2(const tg_sign_query *query, const tg_sign_block *block, const tg_sign_block *ahead,
                               float bar, uint16_t *sums) {
    for (size_t at = 0; at < sizeof *ahead; at += 64) __builtin_prefetch((const char *)ahead + at);
    /* Each 16-bit lane sums an even slot and 256 times the odd one after it; `odd` lets us take them apart. */
    __m256i mixed = _mm256_setzero_si256(), odd = mixed;
    for (size_t i = 0; i < query->width / 8; i += 2) {
        __builtin_prefetch(ahead->signs[i]);
        __m256i added = _mm256_add_epi8(look_up(query->tables + 32 * i, block->signs[i]),
                                        look_up(query->tables + 32 * i + 32, block->signs[i + 1]));
        mixed = _mm256_add_epi16(mixed, added);
        odd = _mm256_add_epi16(odd, _mm256_srli_epi16(added, 8));
    }
    __m256i even = _mm256_sub_epi16(mixed, _mm256_slli_epi16(odd, 8));
    __m256i low = _mm256_unpacklo_epi16(even, odd), high = _mm256_unpackhi_epi16(even, odd);
    return sift_eight(query, block, 0, _mm256_castsi256_si128(low), bar, sums) |
           sift_eight(query, block, 8, _mm256_castsi256_si128(high), bar, sums) |
           sift_eight(query, block, 16, _mm256_extracti128_si256(low, 1), bar, sums) |
           sift_eight(query, block, 24, _mm256_extracti128_si256(high, 1), bar, sums);
}

const tg_kernels *tg_best_kernels(void) {
    static const tg_kernels avx2 = {dot_avx2, dot_bytes_avx2, sift_avx2, sum_chosen_avx2};
    return __builtin_cpu_supports("avx2") ? &avx2 : &tg_portable_kernels;
}
#else
const tg_kernels *tg_best_kernels(void) { return &tg_portable_kernels; }
#endif
