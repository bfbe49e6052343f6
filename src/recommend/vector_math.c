#include <math.h>

#include "base/random.h"
#include "recommend/vector_parts.h"

enum { ROTATION_PASSES = 4 };

bool tg_vector_normalize(float *vector, size_t dimensions) {
    double squares = 0;
    for (size_t i = 0; i < dimensions; i++) squares += (double)vector[i] * vector[i];
    if (squares == 0 || !isfinite(squares)) return false;
    double scale = 1 / sqrt(squares);
    for (size_t i = 0; i < dimensions; i++) vector[i] = (float)(vector[i] * scale);
    return true;
}

bool tg_matrix_unit_row(const tg_matrix *matrix, size_t row, float *out) {
    memcpy(out, matrix->values + row * matrix->dimensions, matrix->dimensions * sizeof *out);
    return tg_vector_normalize(out, matrix->dimensions);
}

/* The Walsh-Hadamard transform, two levels at a time, without its scaling. */
static void mix(float *values, size_t count) {
    size_t gap = 1;
    for (; 4 * gap <= count; gap *= 4)
        for (float *run = values; run < values + count; run += 4 * gap)
            for (float *at = run; at < run + gap; at++) {
                float a = at[0] + at[gap], b = at[0] - at[gap];
                float c = at[2 * gap] + at[3 * gap], d = at[2 * gap] - at[3 * gap];
                at[0] = a + c;
                at[gap] = b + d;
                at[2 * gap] = a - c;
                at[3 * gap] = b - d;
            }
    for (float *at = values; gap < count && at < values + gap; at++) {
        float sum = at[0] + at[gap];
        at[gap] = at[0] - at[gap];
        at[0] = sum;
    }
}

/* Each pass flips signs and mixes a power of two of the values, from either end in turn. */
void tg_vector_rotate(float *vector, size_t width) {
    size_t count = TG_WIDTH_STEP;
    while (2 * count <= width) count *= 2;
    const float scales[] = {1 / sqrtf((float)count), -1 / sqrtf((float)count)};
    tg_random random = {0};
    for (int pass = 0; pass < ROTATION_PASSES; pass++) {
        float *part = pass % 2 ? vector + width - count : vector;
        for (size_t at = 0; at < count; at += TG_WIDTH_STEP) {
            uint64_t flips = tg_random_next(&random);
            for (size_t i = 0; i < TG_WIDTH_STEP; i++) part[at + i] *= scales[flips >> i & 1];
        }
        mix(part, count);
    }
}

static int rounded(float value) { return (int)(value + copysignf(0.5F, value)); }

float tg_vector_to_bytes(const float *vector, size_t width, int8_t *out) {
    float largest = 1e-20F;
    for (size_t i = 0; i < width; i++) largest = fabsf(vector[i]) > largest ? fabsf(vector[i]) : largest;
    float units = INT8_MAX / largest;
    for (size_t i = 0; i < width; i++) out[i] = (int8_t)rounded(vector[i] * units);
    return 1 / units;
}

float tg_vector_to_words(const float *vector, size_t width, int16_t *out) {
    float units = (INT16_MAX - 16) / sqrtf(tg_best_kernels()->dot(vector, vector, width) + 1e-20F);
    for (size_t i = 0; i < width; i++) out[i] = (int16_t)rounded(vector[i] * units);
    return 1 / units;
}
