/* Nearest-rank percentiles of values that are 0 or more, in memory that does not grow with their number.
 * A percentile is always a value that occurred: the true one, or one less than 0.1% above it. */
#pragma once

#include <stdint.h>

/* Shares and percentiles are whole parts of this, so that 99.9% of 1,000 is exactly 999. */
#define TG_WHOLE ((int64_t)1000000000)

enum { TG_HISTOGRAM_OCTAVES = 64 };

/* A zeroed one is empty. */
typedef struct {
    int64_t count;
    double sum, squares, min, max;
    struct tg_bucket *octaves[TG_HISTOGRAM_OCTAVES]; /* each allocated when first used */
} tg_histogram;

void tg_histogram_deinit(tg_histogram *histogram);
void tg_histogram_add(tg_histogram *histogram, double value);

/* These are NaN for an empty histogram. `rank` is in parts of TG_WHOLE: 0 gives the minimum. */
double tg_histogram_percentile(const tg_histogram *histogram, int64_t rank);
double tg_histogram_mean(const tg_histogram *histogram);
double tg_histogram_deviation(const tg_histogram *histogram); /* of the values themselves, so over n and not n - 1 */
int64_t tg_histogram_count_up_to(const tg_histogram *histogram, double value);

/* For many values in one pass. A zeroed one stands at the start. */
typedef struct {
    int index;
    int64_t passed;
    double largest;
} tg_histogram_walk;

/* The value at that place in rising order, from 1. Places must not fall from one call to the next. */
double tg_histogram_walk_to(const tg_histogram *histogram, tg_histogram_walk *walk, int64_t place);
