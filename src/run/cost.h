/* What a call costs, in whatever currency the prices are in. */
#pragma once

#include "base/error.h"
#include "run/record.h"

/* A price that was not given is NaN. */
typedef struct {
    double input, cached, cache_write, output; /* for a million tokens */
    double request;
} tg_price;

/* in=3,cached=0.3,cache_write=3.75,out=15 or request=0.002. Cached and written tokens cost `in` unless priced. */
bool tg_price_parse(tg_slice text, tg_price *price, tg_error *err);
/* Counts that are not known cost nothing. */
double tg_price_of(const tg_price *price, tg_usage tokens);
/* The most that a call of this size can cost. */
double tg_price_ceiling(const tg_price *price, int64_t input_tokens, int64_t output_tokens);

/* If not, it was refused or never sent, and costs nothing at any price. */
bool tg_record_reached_the_model(const tg_record *record);
/* Sets the record's cost. A call that reached the model and gave no usage, as a timed-out one does, is estimated from
 * its prompt's length and the output seen; without a stream, from its token limit. */
void tg_record_price(tg_record *record, const tg_price *price, int64_t expected_input_tokens);
