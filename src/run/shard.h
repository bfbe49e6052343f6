/* One machine's part in a run that several share. Whatever is numbered is dealt out like cards, to each in turn. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TG_SHARD_FOLDER_PREFIX "shard-"
enum { TG_MOST_SHARDS = 100000 };

/* A zeroed one is a run that is not shared. */
typedef struct {
    int64_t index, count;
} tg_shard;

/* How many of the numbers below `total` it is dealt. */
static inline int64_t tg_shard_share(tg_shard shard, int64_t total) {
    return shard.count ? (total - shard.index + shard.count - 1) / shard.count : total;
}
/* The number that it is dealt after so many others. */
static inline int64_t tg_shard_nth(tg_shard shard, int64_t earlier) {
    return shard.count ? earlier * shard.count + shard.index : earlier;
}
