/* A request's conditions on attributes, all of which an item must meet:
 * {"in_stock": true, "brand": ["a", "b"], "price": {"gte": 5, "lt": 20}} */
#pragma once

#include "recommend/index.h"

typedef struct tg_filter tg_filter;

/* Takes valid JSON, of which it keeps nothing, and is good for this index only. An error starts with the field, as
 * in "filter.price.gte: ...". */
tg_filter *tg_filter_parse(const tg_index *index, tg_slice json, tg_error *err);
void tg_filter_free(tg_filter *filter); /* takes NULL */

/* A NULL filter passes all. */
bool tg_filter_passes(const tg_filter *filter, uint32_t item);
/* Where one condition alone leaves at most `most` items, lists them, perhaps with repeats. All that pass are among
 * them. */
bool tg_filter_narrow(const tg_filter *filter, uint32_t *items, size_t most, size_t *count);
/* A bit for each item, which is set for all that pass and for few others; release it with free. It reads every
 * condition's items, but in order, which is far quicker than trying each item. NULL if no condition helps, as with
 * negations. */
uint64_t *tg_filter_sieve(const tg_filter *filter);
static inline bool tg_sieve_holds(const uint64_t *sieve, uint32_t item) {
    return !sieve || (sieve[item / 64] >> item % 64 & 1);
}
