/* One request's way through a route: it runs the attempts that the policy orders, commits to the first real output,
 * and files the request's record. It knows nothing of where the request came from. */
#pragma once

#include "gateway/desk.h"
#include "gateway/inquiry.h"

typedef struct tg_relay tg_relay;

/* Where the reply goes: on_whole alone, or on_begin, any number of on_events, and on_end. The relay is gone after
 * on_whole or on_end. `headers` is whole lines, and events are always whole. None of these may call the relay. */
typedef struct {
    void (*on_whole)(void *user, int status, tg_slice headers, tg_slice body);
    /* The request's body is not needed from here on. */
    void (*on_begin)(void *user, tg_slice headers);
    /* False pauses the upstream until tg_relay_resume; what has been read already still comes. */
    bool (*on_events)(void *user, tg_slice events);
    void (*on_end)(void *user, tg_slice last_events);
} tg_relay_sink;

/* The request within which a call is made. That one has the room, and its trace is the call's. */
typedef struct {
    tg_lines *lines; /* in place of the desk's present ones */
    const tg_record *record;
    tg_pipeline_step step;
} tg_relay_parent;

typedef struct {
    tg_inquiry inquiry;      /* its body must last until on_whole or on_begin */
    const tg_route *route;   /* of the desk's present setup */
    const tg_caller *caller; /* likewise, or NULL */
    tg_routing routing;
    int64_t start_at_ns;
    int64_t deadline_ns;    /* 0 for the route's */
    bool deadline_is_usual; /* as in tg_demand */
    tg_slice headers;       /* borrowed for the call, like the next */
    tg_trace_headers trace;
    const tg_relay_parent *parent; /* or NULL; likewise */
} tg_relay_order;

/* NULL if it has been answered already. */
tg_relay *tg_relay_start(tg_desk *desk, const tg_relay_order *order, const tg_relay_sink *sink, void *user);
void tg_relay_resume(tg_relay *relay);
/* The caller has left. Nothing more goes to the sink. */
void tg_relay_cancel(tg_relay *relay);
/* Likewise, but the record says that its time ran out, and the upstream is held to account. */
void tg_relay_time_out(tg_relay *relay);
/* Ends each open request with an error, as the gateway cannot wait for them. */
void tg_relay_abandon_all(tg_desk *desk);
