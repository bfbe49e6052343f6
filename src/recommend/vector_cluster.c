/* k-means on a sample, with the centres rounded to bytes for speed. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "recommend/vector_parts.h"

enum { SAMPLES_PER_CENTRE = 40, ROUNDS = 8 };

/* The mean is taken off all vectors first: some models put every text in one narrow cone, and bytes would be spent on
 * saying so. */
typedef struct {
    const tg_matrix *matrix;
    const tg_kernels *kernels;
    size_t count, width;
    float *mean, *centres;
    int8_t *bytes;
    float *units, *half_squares;
    float *row; /* the one at hand */
    int16_t *words;
    int32_t *dots;
} clustering;

static void load_row(clustering *self, uint32_t item) {
    tg_matrix_unit_row(self->matrix, item, self->row);
    for (size_t i = 0; i < self->matrix->dimensions; i++) self->row[i] -= self->mean[i];
}

static void round_centres(clustering *self) {
    for (size_t i = 0; i < self->count; i++) {
        const float *centre = self->centres + i * self->width;
        self->units[i] = tg_vector_to_bytes(centre, self->width, self->bytes + i * self->width);
        self->half_squares[i] = self->kernels->dot(centre, centre, self->width) / 2;
    }
}

static uint32_t nearest_to_row(clustering *self) {
    float unit = tg_vector_to_words(self->row, self->width, self->words), best = -INFINITY;
    self->kernels->dot_bytes(self->words, self->bytes, self->count, self->width, self->dots);
    uint32_t nearest = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        float nearness = (float)self->dots[i] * unit * self->units[i] - self->half_squares[i];
        if (nearness <= best) continue;
        best = nearness;
        nearest = i;
    }
    return nearest;
}

/* A centre that has few members starts again at a member of a crowded one, so that lists come out alike in length. */
static void move_centres(clustering *self, const uint32_t *sample, size_t sample_count, bool may_restart) {
    size_t width = self->width;
    size_t *members = tg_alloc(self->count, sizeof *members);
    uint32_t *nearest = tg_alloc(sample_count, sizeof *nearest);
    round_centres(self);
    memset(self->centres, 0, self->count * width * sizeof *self->centres);
    for (size_t at = 0; at < sample_count; at++) {
        load_row(self, sample[at]);
        nearest[at] = nearest_to_row(self);
        members[nearest[at]]++;
        for (size_t i = 0; i < width; i++) self->centres[nearest[at] * width + i] += self->row[i];
    }
    for (size_t centre = 0; centre < self->count; centre++)
        for (size_t i = 0; members[centre] && i < width; i++)
            self->centres[centre * width + i] /= (float)members[centre];
    size_t at = 0;
    for (size_t centre = 0; may_restart && centre < self->count; centre++) {
        size_t usual = sample_count / self->count;
        if (members[centre] > usual / 8) continue;
        while (at < sample_count && members[nearest[at]] <= 2 * usual) at++;
        if (at == sample_count) break;
        load_row(self, sample[at]);
        const float *crowded = self->centres + nearest[at] * width;
        for (size_t i = 0; i < width; i++) self->centres[centre * width + i] = 0.9F * crowded[i] + 0.1F * self->row[i];
        members[nearest[at++]] -= usual;
    }
    free(nearest);
    free(members);
}

static uint32_t *shuffled(const uint32_t *items, size_t count) {
    uint32_t *copy = tg_alloc(count, sizeof *copy);
    tg_random random = {1};
    for (size_t i = 0; i < count; i++) {
        size_t other = tg_random_below(&random, i + 1);
        copy[i] = copy[other];
        copy[other] = items[i];
    }
    return copy;
}

static void train(clustering *self, const uint32_t *sample, size_t sample_count) {
    for (size_t at = 0; at < sample_count; at++) {
        tg_matrix_unit_row(self->matrix, sample[at], self->row);
        for (size_t i = 0; i < self->width; i++) self->mean[i] += self->row[i] / (float)sample_count;
    }
    for (size_t centre = 0; centre < self->count; centre++) {
        load_row(self, sample[centre]);
        memcpy(self->centres + centre * self->width, self->row, self->width * sizeof *self->row);
    }
    for (int round = 0; round < ROUNDS; round++) move_centres(self, sample, sample_count, round < ROUNDS - 2);
}

void tg_vectors_cluster(const tg_matrix *matrix, const uint32_t *items, size_t item_count, const tg_kernels *kernels,
                        size_t count, float *centres, uint32_t *nearest) {
    size_t width = tg_vector_width(matrix->dimensions);
    float *floats = tg_alloc(2 * (width + count), sizeof *floats);
    clustering self = {.matrix = matrix,
                       .kernels = kernels,
                       .count = count,
                       .width = width,
                       .centres = centres,
                       .mean = floats,
                       .row = floats + width,
                       .units = floats + 2 * width,
                       .half_squares = floats + 2 * width + count,
                       .bytes = tg_alloc(count, width),
                       .words = tg_alloc(width, sizeof(int16_t)),
                       .dots = tg_alloc(count, sizeof(int32_t))};
    uint32_t *sample = shuffled(items, item_count);
    train(&self, sample, item_count < count * SAMPLES_PER_CENTRE ? item_count : count * SAMPLES_PER_CENTRE);
    round_centres(&self);
    for (size_t at = 0; at < item_count; at++) {
        load_row(&self, items[at]);
        nearest[at] = nearest_to_row(&self);
    }
    for (size_t i = 0; i < count * width; i++) centres[i] += self.mean[i % width];
    free(sample);
    free(self.dots);
    free(self.words);
    free(self.bytes);
    free(floats);
}
