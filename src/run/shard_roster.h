/* Which shards a pool of runs has, and which it should have. docs/shards.md says what follows from each fault. */
#pragma once

#include "format/json_write.h"
#include "run/manifest.h"

typedef enum {
    TG_SHARD_OK,
    TG_SHARD_LATE,
    TG_SHARD_CUT_SHORT,
    /* These three have no part in the figures. */
    TG_SHARD_MISSING,
    TG_SHARD_DOUBLED,
    TG_SHARD_OTHER_PLAN,
    TG_SHARD_STATUSES
} tg_shard_status;

typedef struct {
    tg_shard shard;
    tg_shard_status status;
    char *path;      /* NULL for a missing one */
    int64_t late_ns; /* or TG_UNKNOWN */
} tg_roster_entry;

/* A zeroed one is empty. */
typedef struct {
    tg_roster_entry *entries;
    size_t count, capacity;
    int64_t plans;                    /* how many sharded runs are counted */
    int64_t found[TG_SHARD_STATUSES]; /* the faults of each kind */
} tg_roster;

struct tg_run_pool;

/* Leaves each counted shard in the pool once, with those of one plan side by side, and warns of the rest. */
void tg_roster_call(struct tg_run_pool *pool);
/* Once the records are read: warns of shards that were late or cut short, and settles the pool's state. */
void tg_roster_conclude(struct tg_run_pool *pool);
void tg_roster_put(tg_writer *writer, const char *key, const tg_roster *roster);
void tg_roster_deinit(tg_roster *roster);
