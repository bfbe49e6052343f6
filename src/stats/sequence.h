/* A confidence sequence for the mean of values from 0 to 1: bounds that hold however often one looks, for any law of
 * the values. It takes fixed memory, and the order of adding does not matter. A zeroed one is empty. */
#pragma once

#include <stdint.h>

enum { TG_SEQUENCE_STEPS = 40 };

typedef struct {
    int64_t n;
    double sum;
    double counts[TG_SEQUENCE_STEPS + 1];
} tg_sequence;

void tg_sequence_add(tg_sequence *sequence, double value);
/* Each bound is ever on the wrong side of the true mean with a chance of at most `alpha`. */
double tg_sequence_low(const tg_sequence *sequence, double alpha);
double tg_sequence_high(const tg_sequence *sequence, double alpha);
/* About how many values like these, in all, would put a bound past `mean`. TG_UNKNOWN if it is over a million. */
int64_t tg_sequence_needs(const tg_sequence *sequence, double mean, double alpha);
