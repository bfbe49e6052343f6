/* One or more run folders, read as one run. docs/reports.md says how their settings combine. */
#pragma once

#include "base/texts.h"
#include "run/shard_roster.h"
#include "run/warnings.h"

typedef struct {
    char *path;
    uint64_t device, inode;
    tg_manifest manifest;
    int64_t records; /* TG_UNKNOWN until it is read */
    uint64_t fingerprint;
    tg_period measured; /* from its first start to its last end */
    int64_t plan;       /* the same for the shards of one run; TG_UNKNOWN for a run that is no shard */
    size_t entry;       /* a shard's, in the roster */
} tg_pooled_run;

typedef struct tg_run_pool {
    tg_pooled_run *runs;
    size_t count, capacity;
    tg_manifest manifest; /* of them all; the first read may change its state */
    tg_warnings warnings; /* about the pooling itself */
    tg_warnings notes;    /* about the files */
    tg_roster roster;
    tg_error problem; /* after the first read: what keeps its shards from being a whole run, if anything */
} tg_run_pool;

/* Reads each run.json. A path may also be the folder that holds shards. Call tg_run_pool_deinit whatever the result. */
bool tg_run_pool_open(tg_run_pool *pool, const char *const *paths, size_t count, tg_error *err);
void tg_run_pool_deinit(tg_run_pool *pool);
void tg_pooled_run_deinit(tg_pooled_run *run);
/* Whether it is one folder, or the shards of one run. */
static inline bool tg_run_pool_is_one_run(const tg_run_pool *pool) {
    return pool->count == 1 || (pool->roster.plans == 1 && pool->runs[0].plan >= 0);
}

/* Visits every record, with its run_index set and with ids that go on from one run to the next; shards
 * have theirs in the order of the plan. A later call gives
 * the same records, even of a run that is still being written. */
bool tg_run_pool_read(tg_run_pool *pool, void (*on_record)(void *user, const tg_record *record), void *user,
                      tg_error *err);
