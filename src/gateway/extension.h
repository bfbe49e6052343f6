/* How a service from a later row of the layout, such as the recommender, runs inside the gateway. It gets a key in the
 * configuration, a path behind the callers' keys and limits, a lane of its own, and calls through the routes. */
#pragma once

#include "format/config_keys.h"
#include "gateway/errors.h"
#include "gateway/relay.h"

/* One request to an extension. It is over after tg_job_answer, tg_job_refuse or the extension's `stop`. */
typedef struct {
    tg_loop *loop;
    const tg_caller *caller; /* or NULL */
    tg_slice body;
    int64_t start_at_ns;
    int64_t deadline_ns; /* from x-deadline-ms, or 0 */
    /* Has its id, start, route, caller and span. The gateway adds the outcome, the status and e2e. */
    tg_record *record;
    void *state; /* the extension's own */
} tg_job;

typedef struct tg_extension {
    const char *name;    /* its key in the configuration, and the route of its records */
    const char *example; /* of that key's value */
    const char *path;    /* under /v1, such as "/recommend" */

    /* At the start, for --check and for each reload, and never on a worker. reader->config is the tg_gateway_config,
     * with its routes read; it and the node outlast the result, which threads share. NULL with a placed error. */
    void *(*load)(tg_config_reader *reader, const tg_yaml_node *node);
    /* From any thread, after the last `close`. */
    void (*unload)(void *shared);
    int64_t (*deadline_ns)(const void *shared);

    /* A worker's own part. These two run on its loop, or while that stands still, and never inside another callback.
     * After a reload the old part stays until its last job is over. */
    void *(*open)(void *shared, tg_loop *loop);
    void (*close)(void *local);

    /* May answer at once or later. */
    void (*serve)(void *local, tg_job *job);
    /* The caller has left, or the gateway cannot wait any longer. Cancel the job's calls, and do not answer. */
    void (*stop)(tg_job *job);
} tg_extension;

/* Replies with status 200 and this JSON, and files the record. `headers` is whole lines, or empty. */
void tg_job_answer(tg_job *job, tg_slice headers, tg_slice body);
/* A status under 500, 429 aside, is the caller's mistake: it is counted as a refusal and leaves no record. */
void tg_job_refuse(tg_job *job, const tg_problem *problem);

typedef struct {
    const tg_route *route;  /* of the configuration that `load` saw */
    tg_inquiry inquiry;     /* from tg_inquiry_read; its body must last until on_whole or on_begin */
    int64_t deadline_ns;    /* from now; 0 for the route's */
    bool deadline_is_usual; /* a target that misses it is held to account, as for the route's own */
    tg_pipeline_step step;  /* whose span is the call's parent */
} tg_job_call;

/* Calls a model as tg_relay_start does, in the job's name and within its room. The call files a record of its own, and
 * may outlast the job. */
tg_relay *tg_job_relay(tg_job *job, const tg_job_call *call, const tg_relay_sink *sink, void *user);
