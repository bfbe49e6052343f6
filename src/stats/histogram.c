#include "stats/histogram.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"

/* A double's exponent picks the octave and its first ten mantissa bits the bucket, which is so 1/1024 wide. */
enum { BUCKET_BITS = 10, BUCKETS = 1 << BUCKET_BITS, MANTISSA_BITS = 52, SMALLEST_EXPONENT = 1023 - 24 };

struct tg_bucket {
    int64_t count;
    double largest;
};

void tg_histogram_deinit(tg_histogram *histogram) {
    for (int octave = 0; octave < TG_HISTOGRAM_OCTAVES; octave++) free(histogram->octaves[octave]);
    *histogram = (tg_histogram){0};
}

static void add_to_bucket(tg_histogram *histogram, double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int64_t index = value > 0 ? (bits >> (MANTISSA_BITS - BUCKET_BITS)) - (int64_t)SMALLEST_EXPONENT * BUCKETS : 0;
    const int64_t last = (int64_t)TG_HISTOGRAM_OCTAVES * BUCKETS - 1;
    index = index < 0 ? 0 : index > last ? last : index;
    struct tg_bucket **octave = &histogram->octaves[index / BUCKETS];
    if (!*octave) *octave = tg_alloc(BUCKETS, sizeof **octave);
    struct tg_bucket *bucket = &(*octave)[index % BUCKETS];
    bucket->count++;
    if (value > bucket->largest) bucket->largest = value;
}

void tg_histogram_add(tg_histogram *histogram, double value) {
    add_to_bucket(histogram, value);
    if (!histogram->count || value < histogram->min) histogram->min = value;
    if (value > histogram->max) histogram->max = value;
    histogram->count++;
    histogram->sum += value;
    histogram->squares += value * value;
}

/* The next bucket that holds something, in rising order. *index starts at 0. */
static const struct tg_bucket *next_bucket(const tg_histogram *histogram, int *index) {
    while (*index < TG_HISTOGRAM_OCTAVES * BUCKETS) {
        const struct tg_bucket *octave = histogram->octaves[*index / BUCKETS];
        int place = *index % BUCKETS;
        *index += octave ? 1 : BUCKETS;
        if (octave && octave[place].count) return &octave[place];
    }
    return NULL;
}

double tg_histogram_walk_to(const tg_histogram *histogram, tg_histogram_walk *walk, int64_t place) {
    if (place <= 1) return histogram->min;
    while (walk->passed < place) {
        const struct tg_bucket *bucket = next_bucket(histogram, &walk->index);
        if (!bucket) return histogram->max;
        walk->passed += bucket->count;
        walk->largest = bucket->largest;
    }
    return walk->largest;
}

double tg_histogram_percentile(const tg_histogram *histogram, int64_t rank) {
    if (!histogram->count) return NAN;
    int64_t place = (int64_t)(((__int128_t)histogram->count * rank + TG_WHOLE - 1) / TG_WHOLE);
    return tg_histogram_walk_to(histogram, &(tg_histogram_walk){0}, place);
}

double tg_histogram_mean(const tg_histogram *histogram) {
    return histogram->count ? histogram->sum / (double)histogram->count : NAN;
}

double tg_histogram_deviation(const tg_histogram *histogram) {
    if (histogram->min == histogram->max) return histogram->count ? 0 : NAN;
    return sqrt(fmax(0, histogram->squares / (double)histogram->count - pow(tg_histogram_mean(histogram), 2)));
}

int64_t tg_histogram_count_up_to(const tg_histogram *histogram, double value) {
    int64_t count = 0;
    int index = 0;
    for (const struct tg_bucket *bucket; (bucket = next_bucket(histogram, &index)) && bucket->largest <= value;)
        count += bucket->count;
    return count;
}
