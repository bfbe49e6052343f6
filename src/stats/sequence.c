/* Testing by betting (Waudby-Smith and Ramdas, 2024). Against "the mean is at most m", a gambler stakes a fixed share
 * of their wealth on each value, and is paid value / m for the stake. If that claim is true, the game is at best fair,
 * so by Ville's inequality the average wealth of several such gamblers ever reaches 1/alpha with a chance of at most
 * alpha. */
#include "stats/sequence.h"

#include <math.h>
#include <stdbool.h>

#include "base/alloc.h"
#include "base/numbers.h"

/* Large stakes decide clear cases soon, and small ones decide close cases in the end. */
static const struct {
    double stake, weight;
} gamblers[] = {{1, 0.15},   {0.85, 0.1},  {0.68, 0.12}, {0.52, 0.13},  {0.38, 0.13}, {0.27, 0.11},
                {0.18, 0.1}, {0.11, 0.07}, {0.06, 0.05}, {0.025, 0.03}, {0.008, 0.01}};

/* A value between two steps is shared between them so that the mean stays. The logarithm of wealth is concave in the
 * value, so this can only lower it, and the bounds stay valid. */
void tg_sequence_add(tg_sequence *sequence, double value) {
    double place = value * TG_SEQUENCE_STEPS, below = fmin(floor(place), TG_SEQUENCE_STEPS - 1);
    sequence->counts[(int)below] += 1 - (place - below);
    sequence->counts[(int)below + 1] += place - below;
    sequence->n++;
    sequence->sum += value;
}

/* Whether `repeats` times these values refute that the mean is at most `mean`; mirrored, that it is at least 1 - mean.
 */
static bool refutes(const tg_sequence *sequence, bool mirrored, double mean, double alpha, double repeats) {
    double logs[TG_COUNT(gamblers)] = {0}, wealth = 0;
    for (int step = 0; step <= TG_SEQUENCE_STEPS; step++) {
        double count = sequence->counts[mirrored ? TG_SEQUENCE_STEPS - step : step];
        double gain = (double)step / TG_SEQUENCE_STEPS / mean - 1;
        for (size_t i = 0; count > 0 && i < TG_COUNT(gamblers); i++) logs[i] += count * log1p(gamblers[i].stake * gain);
    }
    for (size_t i = 0; i < TG_COUNT(gamblers); i++) wealth += gamblers[i].weight * exp(repeats * logs[i]);
    return wealth * alpha >= 1;
}

static double lowest_mean(const tg_sequence *sequence, bool mirrored, double alpha) {
    double refuted = 0, kept = 1;
    for (int round = 0; round < 20; round++) {
        double middle = (refuted + kept) / 2;
        *(refutes(sequence, mirrored, middle, alpha, 1) ? &refuted : &kept) = middle;
    }
    return refuted;
}

double tg_sequence_low(const tg_sequence *sequence, double alpha) { return lowest_mean(sequence, false, alpha); }
double tg_sequence_high(const tg_sequence *sequence, double alpha) { return 1 - lowest_mean(sequence, true, alpha); }

int64_t tg_sequence_needs(const tg_sequence *sequence, double mean, double alpha) {
    if (!sequence->n || mean <= 0 || mean >= 1) return TG_UNKNOWN;
    bool mirrored = sequence->sum < mean * (double)sequence->n;
    for (int64_t n = sequence->n; n <= 1000000; n += n / 20 + 1)
        if (refutes(sequence, mirrored, mirrored ? 1 - mean : mean, alpha, (double)n / (double)sequence->n)) return n;
    return TG_UNKNOWN;
}
