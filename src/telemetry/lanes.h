/* What is being watched: a lane for each route, and one for each upstream of a route. Lanes come from the
 * configuration alone, so callers cannot add any. A lane lasts as long as the list, and keeps its index. */
#pragma once

#include "run/rule.h"

/* What the configuration says of a lane. Texts may be NULL where they do not apply. */
typedef struct {
    const char *route;
    const char *upstream; /* NULL for the route as a whole */
    const char *vendor;   /* NULL for the upstream's name */
    const char *host;
    int64_t port;
    tg_rules budget;        /* the route's own rules, beside the alerts' */
    int64_t deadline_ns[2]; /* indexed by whether the reply is streamed; 0 for none */
    int64_t probe_every_ns; /* how often a monitor's records are due; 0 elsewhere */
    bool recommends;        /* its records are a recommender's replies, and no model calls */
} tg_lane_facts;

typedef struct tg_lane {
    size_t index;
    tg_lane_facts facts;         /* copies of its own */
    const struct tg_lane *whole; /* its route's lane, which may be itself */
    bool retired;                /* the configuration no longer has it */

    /* As of the last look. */
    bool unhealthy;
    char reason[160];
    int64_t in_flight;
} tg_lane;

typedef struct {
    tg_lane **items;
    size_t count, capacity;
} tg_lanes;

/* Adds or updates these, in which a route stands before its upstreams, and retires the others. */
void tg_lanes_configure(tg_lanes *lanes, const tg_lane_facts *facts, size_t count);
void tg_lanes_deinit(tg_lanes *lanes);
/* An empty upstream finds the route's own lane. NULL if there is none. */
tg_lane *tg_lane_find(const tg_lanes *lanes, tg_slice route, tg_slice upstream);

static inline bool tg_lane_is_whole(const tg_lane *lane) { return lane->whole == lane; }
