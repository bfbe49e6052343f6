/* A share or a mean that may have nothing under it. */
#pragma once

#include <math.h>
#include <stdint.h>

/* NaN for a count of 0. */
static inline double tg_ratio(double part, int64_t count) { return count > 0 ? part / (double)count : NAN; }
