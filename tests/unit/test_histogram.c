#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "stats/histogram.h"
#include "support.h"

enum { MOST_VALUES = 3000 };

static const int64_t per_mille = TG_WHOLE / 1000;
static const int tried_per_mille[] = {0, 1, 10, 250, 500, 900, 950, 990, 999, 1000};

static int rising(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

/* Narrow, skewed, full of ties and zeros, or anywhere from a nanosecond to a day in milliseconds. */
static double draw(tg_random *random, uint64_t law) {
    switch (law % 4) {
    case 0: return 300 + tg_random_unit(random);
    case 1: return 100 * exp(tg_random_normal(random));
    case 2: return (double)tg_random_below(random, 4);
    default: return pow(10, 14 * tg_random_unit(random) - 6);
    }
}

TEST(a_percentile_is_a_value_that_occurred_within_a_thousandth_above_the_nearest_rank) {
    for (uint64_t seed = 0; seed < 80; seed++) {
        tg_random random = {seed};
        double values[MOST_VALUES];
        size_t count = 1 + tg_random_below(&random, seed % 3 ? MOST_VALUES : 12);
        tg_histogram histogram = {0};
        for (size_t i = 0; i < count; i++) tg_histogram_add(&histogram, values[i] = draw(&random, seed));
        qsort(values, count, sizeof *values, rising);
        for (size_t i = 0; i < TG_COUNT(tried_per_mille); i++) {
            size_t place = (count * (size_t)tried_per_mille[i] + 999) / 1000;
            double truth = values[place ? place - 1 : 0];
            double given = tg_histogram_percentile(&histogram, tried_per_mille[i] * per_mille);
            assert_true(given >= truth && given <= truth * 1.001);
            assert_non_null(bsearch(&given, values, count, sizeof *values, rising));
        }
        assert_near(tg_histogram_percentile(&histogram, 0), values[0], 0);
        assert_near(tg_histogram_percentile(&histogram, TG_WHOLE), values[count - 1], 0);
        tg_histogram_deinit(&histogram);
    }
}

TEST(ranks_are_not_rounded_or_interpolated) {
    tg_histogram histogram = {0};
    for (int value = 1; value <= 1000; value++) tg_histogram_add(&histogram, value);
    for (int rank = 1; rank <= 1000; rank++) {
        assert_near(tg_histogram_percentile(&histogram, rank * per_mille), rank, 0);
        assert_near(tg_histogram_percentile(&histogram, (rank - 1) * per_mille + 1), rank, 0);
    }
    assert_near(tg_histogram_mean(&histogram), 500.5, 0);
    assert_int_equal(tg_histogram_count_up_to(&histogram, 300), 300);
    assert_int_equal(tg_histogram_count_up_to(&histogram, 0.5), 0);
    tg_histogram_deinit(&histogram);
}

/* Too many to add, so all but the first hundred are only counted: a rank that overflowed would give the minimum. */
TEST(ranks_hold_for_a_count_beyond_what_64_bits_can_scale) {
    tg_histogram histogram = {0};
    for (int value = 1; value <= 100; value++) tg_histogram_add(&histogram, value);
    histogram.count = 10 * TG_WHOLE;
    assert_near(tg_histogram_percentile(&histogram, 990 * per_mille), 100, 0);
    tg_histogram_deinit(&histogram);
}

TEST(values_beyond_the_octaves_keep_their_order) {
    const double values[] = {0, 1, 1e300};
    tg_histogram histogram = {0};
    for (size_t i = 0; i < TG_COUNT(values); i++) tg_histogram_add(&histogram, values[i]);
    for (size_t i = 0; i < TG_COUNT(values); i++)
        assert_near(tg_histogram_percentile(&histogram, (int64_t)(i + 1) * (TG_WHOLE / 3)), values[i], 0);
    tg_histogram_deinit(&histogram);
}

TEST(an_empty_histogram_knows_nothing) {
    tg_histogram empty = {0};
    assert_true(isnan(tg_histogram_percentile(&empty, TG_WHOLE / 2)));
    assert_true(isnan(tg_histogram_mean(&empty)));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_percentile_is_a_value_that_occurred_within_a_thousandth_above_the_nearest_rank),
        cmocka_unit_test(ranks_are_not_rounded_or_interpolated),
        cmocka_unit_test(ranks_hold_for_a_count_beyond_what_64_bits_can_scale),
        cmocka_unit_test(values_beyond_the_octaves_keep_their_order),
        cmocka_unit_test(an_empty_histogram_knows_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
