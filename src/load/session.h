/* A run in progress: its rounds' records go to the folder and the tally, and it notices what must end it. */
#pragma once

#include "load/crew.h"
#include "report/analysis.h"
#include "report/progress.h"
#include "run/folder_write.h"
#include "telemetry/watch.h"

/* A watch that gets a run's records too. */
typedef struct {
    tg_watch *watch;
    const char *route, *upstream; /* of their lane */
    tg_sampler sampler;
    _Atomic int64_t in_flight;
} tg_session_watch;

typedef struct tg_session {
    /* Borrowed from the owner, who fills these in. */
    tg_crew *crew;
    tg_endpoint *endpoint;
    tg_spend *spend; /* or NULL */
    tg_manifest *manifest;
    tg_analysis *analysis;
    tg_folder *folder;
    tg_progress *progress;     /* or NULL */
    tg_session_watch *watched; /* or NULL */
    tg_slice labels;
    int64_t round; /* for its records, if it takes turns with another run */
    /* Asked at each tick of a measured round whether to stop sending. May be NULL. */
    bool (*has_enough)(const struct tg_session *session);
    /* If set, it is asked in place of that, and may also cancel what is under way. */
    tg_round_order (*steer)(void *user, int64_t in_flight);
    void *steer_user;
    int64_t cancel_at_ns; /* whatever is under way then is cancelled; 0 for never */
    /* For a shard, whose records take the ids that the whole plan gives them. */
    const tg_load *share; /* or NULL */
    int64_t first_measured_id;

    int64_t next_warmup_number;
    bool has_measured;
    int64_t answered, answered_ns; /* the ok requests, and their times together */
    bool was_served;           /* some request was not refused, so a refusal no longer shows that none can succeed */
    int64_t doubtful_refusals; /* that may have been about their own request alone */
    int64_t refused_status;
    char refusal[400];
    tg_error problem; /* that ended the run */
} tg_session;

/* Whether the run goes on: it was not refused or interrupted, has money left, and can write. */
bool tg_session_goes_on(const tg_session *session);
/* How long a request has taken so far; 0 if none has succeeded. */
double tg_session_request_s(const tg_session *session);

/* Until that instant, or until the run ends. */
void tg_session_wait(tg_session *session, int64_t until_ns);
/* The first round begins no sooner than the manifest's start. Gives the number that a further round would start from.
 */
int64_t tg_session_measure(tg_session *session, const tg_load *load, const tg_workload *workload, int64_t first_number);
/* A shard sends its part of that load. */
void tg_session_warm_up(tg_session *session, const tg_load *load, const tg_workload *workload);
/* Sends one warm-up request and gives its record, which is not stored yet; NULL if none was sent. */
tg_record *tg_session_probe(tg_session *session, const tg_workload *workload, int64_t timeout_ns);
/* Stores a record and frees it. */
void tg_session_keep(tg_session *session, tg_record *record);
