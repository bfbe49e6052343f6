/* What the requests on one thread share. */
#pragma once

#include "gateway/errors.h"
#include "gateway/headers.h"
#include "gateway/lines.h"
#include "telemetry/watch.h"

#define TG_LABEL_CALLER "caller"

/* The little that all threads share, for the life of the process. */
typedef struct {
    tg_watch *watch;               /* NULL if nothing reads records, which spares the work of filling them in */
    const tg_span_settings *spans; /* or NULL */
    bool logs;
    /* For prompts' hashes. Never stored, so that a log holds nothing with which to test a guess at a prompt. */
    tg_prefix_salt salt;
    _Atomic int64_t in_flight;
} tg_commons;

typedef struct {
    tg_commons *commons;
    tg_loop loop;
    tg_lines *lines; /* for new requests */
    tg_pages *pages; /* NULL without metrics */
    bool draining;
    tg_link relays, jobs;
    tg_link leftovers;           /* legs that only wait for their connection */
    tg_buf headers, text, clean; /* scratch, until the loop's next callback */
    tg_record *spare_records;
    size_t spare_count;
} tg_desk;

/* Records are reused, with the memory that they have grown. */
tg_record *tg_desk_take_record(tg_desk *desk);
void tg_desk_return_record(tg_desk *desk, tg_record *record);
/* Takes one for a request that arrived `age_ns` ago, with its id, start, caller and place in a trace. The caller may be
 * NULL, and so may the trace where it is set afterwards. */
tg_record *tg_desk_begin_record(tg_desk *desk, const tg_caller *caller, const tg_trace_headers *trace, int64_t age_ns);
/* Call it before the caller hears of the end, so that a page which it then asks for counts the request. */
static inline void tg_desk_file_record(tg_desk *desk, const tg_record *record) {
    if (desk->commons->watch) tg_watch_add(desk->commons->watch, record);
}
/* For a request that gets no record, as it reached no route. */
void tg_desk_count_refusal(tg_desk *desk, const tg_problem *problem);
/* Frees the scratch space and the spare records. */
void tg_desk_clear(tg_desk *desk);

/* A request's place among those in flight: the counts that it has raised. Each may be NULL. */
typedef struct {
    _Atomic int64_t *overall, *callers, *routes;
} tg_room;

/* Counts a request as in flight, and gives the problem if that is one too many. Give it back in either case. */
const tg_problem *tg_room_take(tg_room *room, tg_desk *desk, const tg_caller *caller, tg_load_count *route);
/* For a call that a request in flight makes. It counts for its route alone. */
void tg_room_share(tg_room *room, tg_load_count *route);
/* Call it before the caller hears of the end, so that its next request finds the room. */
void tg_room_give_back(const tg_room *room);
