/* Turns events into what an index needs of them. */
#pragma once

#include "recommend/events.h"

/* A zeroed one is empty. */
typedef struct {
    tg_draft baskets, users; /* groups, as recommend/neighbours.h takes them */
    tg_draft histories;      /* by user: the latest distinct items, the oldest first */
    tg_draft popularity;     /* one row: from 0 to 1 for each item */
    int64_t basket_count;
} tg_digest;

/* Reorders each user's events. */
void tg_digest_events(tg_digest *digest, tg_events *events, size_t item_count);
void tg_digest_deinit(tg_digest *digest);
