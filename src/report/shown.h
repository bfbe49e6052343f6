/* Figures and words that several forms of a report have, so that they cannot come to differ. */
#pragma once

#include "base/units.h"
#include "diagnose/finding.h"
#include "report/style.h"
#include "run/summary.h"

/* NaN for a count that is not known, or a tally without a duration. */
double tg_per_second(const tg_tally *tally, int64_t count);
tg_shown tg_show_per_second(const tg_tally *tally, int64_t count);
/* Milliseconds, unless it is a speed. */
tg_shown tg_show_metric(double value, bool is_speed);
/* A whole number with all its digits, and any other with three or four. */
tg_shown tg_show_figure(double value);
/* The share of the prefixes that the server found cached, or "unknown". */
tg_shown tg_show_prefix_hits(const tg_tally *tally);

/* Whether a percentile has a value, but too few samples beyond it. */
bool tg_percentile_is_thin(const tg_histogram *values, int64_t rank);
bool tg_ttfa_repeats_ttft(const tg_tally *tally);

/* The ok requests that a tally's tokens belong to. */
typedef struct {
    int64_t count;
    const char *noun; /* for one of them */
} tg_token_owners;
tg_token_owners tg_token_owners_of(const tg_tally *tally);

/* As in PASS. */
const char *tg_verdict_word(tg_verdict verdict);
const char *tg_verdict_colour(tg_verdict verdict, const tg_style *style);
/* As in "reported by the server". */
const char *tg_basis_words(const tg_finding *finding);
