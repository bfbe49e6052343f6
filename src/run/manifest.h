/* run.json: what was run, how it is to be judged, and how it ended. */
#pragma once

#include "base/error.h"
#include "run/rule.h"
#include "run/shard.h"

/* Of a run folder. Raise it only for a change that an older release would misread. */
enum { TG_RUN_FORMAT = 1 };

typedef enum {
    TG_RUN_COMPLETE,
    TG_RUN_RUNNING, /* or it was killed */
    TG_RUN_INTERRUPTED,
    TG_RUN_ABORTED,     /* it could not go on */
    TG_RUN_NOT_STARTED, /* the server refused it, so nothing is judged */
    TG_RUN_COST_LIMIT,  /* it stopped at --max-cost */
    TG_RUN_INCOMPLETE,  /* of shards together: they did not run the whole plan at one time */
} tg_run_state;

/* What an inconclusive gate does to the exit code. */
typedef enum { TG_INCONCLUSIVE_STAYS, TG_INCONCLUSIVE_PASSES, TG_INCONCLUSIVE_FAILS } tg_inconclusive_policy;

extern const char *const tg_run_state_names[], *const tg_inconclusive_policy_names[];

typedef struct {
    tg_rules rules;
    double confidence;
    tg_inconclusive_policy on_inconclusive;
    bool until_decided; /* the run stopped at its verdict, so only an anytime-valid test may judge it */

    tg_run_state state;
    bool is_log;      /* It has no end, so it is complete at any moment. Its state is stored as "log". */
    double cpu_share; /* of its core that the busiest thread used while measuring; NaN if not known */
    int64_t threads;

    tg_shard shard; /* its index is TG_UNKNOWN for a run's shards together */
    /* Each of these may be TG_UNKNOWN. */
    int64_t start_at_us, late_ns; /* --start-at, and how long after that the measuring began */
    int64_t records;              /* that a shard wrote in all, so that a copy which lacks some shows */
    int64_t prompt_words;         /* of a shard's longest made-up prompt, after calibration */

    tg_buf title;       /* one line for people */
    tg_buf labels;      /* a JSON object, or empty */
    tg_buf description; /* further members, as in "a":1,"b":2 */
} tg_manifest;

void tg_manifest_init(tg_manifest *manifest);
void tg_manifest_deinit(tg_manifest *manifest);
void tg_manifest_write(const tg_manifest *manifest, tg_buf *out);
/* Into a manifest fresh from tg_manifest_init. */
bool tg_manifest_read(tg_slice text, tg_manifest *manifest, tg_error *err);
/* The JSON text of one of the description's members, such as "command" or "workload"; empty if there is none. */
tg_slice tg_manifest_member(const tg_manifest *manifest, const char *key);

static inline bool tg_is_one_shard(const tg_manifest *manifest) {
    return manifest->shard.count && manifest->shard.index >= 0;
}
static inline bool tg_is_confidence(double confidence) {
    return confidence == 0 || (confidence > 0.5 && confidence < 1);
}
