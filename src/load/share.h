/* A shard's part of a load. Users are dealt to the shards in turn and requests to the users in turn, so a shard with
 * more users has as many more requests. Without a limit on users, requests are dealt to the shards themselves. */
#pragma once

#include "load/load.h"

/* Makes a whole load that shard's part of it, for a round that begins at this number. Fails only if the dataset cannot
 * be read. Gives how many requests or conversations the whole has, or TG_UNKNOWN without a count. */
bool tg_share_take(tg_load *load, tg_shard shard, const tg_workload *workload, int64_t first_number, int64_t *samples,
                   tg_error *err);

bool tg_share_has(const tg_load *load, int64_t number);
/* The number that it has after so many others, in a round from 0. */
int64_t tg_share_nth(const tg_load *load, int64_t earlier);
/* Its part of the whole in the long run, from 0 to 1. */
double tg_share_fraction(const tg_load *load);
