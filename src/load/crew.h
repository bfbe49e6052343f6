/* The threads that send a run's load, each with its own loop and connections. The thread that started the crew gives
 * it one job at a time and gets the records, so that writing and statistics never hold up a send or a read. */
#pragma once

#include "llm/endpoint.h"
#include "load/load.h"
#include "load/spend.h"
#include "run/trace_context.h"

typedef struct tg_crew tg_crew;

/* `spend` may be NULL. Release with tg_crew_stop. */
tg_crew *tg_crew_start(tg_endpoint *endpoint, int64_t threads, tg_spend *spend, tg_error *err);
void tg_crew_stop(tg_crew *crew);
/* Before its first job. */
void tg_crew_set_sampler(tg_crew *crew, tg_sampler sampler);

/* Opens connections until so many requests could start at once. Fails only if it has none. */
bool tg_crew_connect(tg_crew *crew, int64_t count, tg_error *err);

typedef enum {
    TG_ROUND_GO_ON,
    TG_ROUND_DRAIN,  /* start nothing new, and wait for what is due or under way */
    TG_ROUND_CANCEL, /* end those too */
} tg_round_order;

/* Called on the thread that runs the round. */
typedef struct {
    void (*on_record)(void *user, tg_record *record);         /* in the order of ending; the record is the callee's */
    tg_round_order (*on_tick)(void *user, int64_t in_flight); /* some 40 times a second, and after the last record */
    void *user;
} tg_round_watcher;

typedef struct {
    int64_t next_number; /* for a round that goes on from this one */
    double cpu_share;    /* of the busiest thread; NaN for a round too short to tell */
    int64_t began_at_ns;
} tg_round_result;

bool tg_crew_run(tg_crew *crew, const tg_round *round, const tg_round_watcher *watcher, tg_round_result *result,
                 tg_error *err);
/* In place of tg_record_free, on the thread that runs the rounds: a later call reuses its memory. */
void tg_crew_recycle(tg_crew *crew, tg_record *record);
/* The Unix time that records give to this instant. */
int64_t tg_crew_unix_us(const tg_crew *crew, int64_t at_ns);
/* The reverse. */
int64_t tg_crew_instant_ns(const tg_crew *crew, int64_t unix_us);
