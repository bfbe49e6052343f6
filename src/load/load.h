/* When requests are sent, and how many. */
#pragma once

#include "run/shard.h"
#include "workload/arrivals.h"
#include "workload/workload.h"

typedef struct {
    /* With a rate or a trace the loop is open and this is its cap, if set. Without either, the loop is closed. */
    tg_stages concurrency;
    tg_stages rate_per_s;
    tg_arrival_law arrival;
    double burstiness;
    const tg_trace *trace;
    double speed;

    /* Sending ends with the first of these three. Each may be TG_UNKNOWN. */
    int64_t requests, duration_ns;
    int64_t samples; /* a conversation is one, whatever its turns */

    int64_t timeout_ns;
    int64_t think_ns; /* or TG_UNKNOWN */

    /* Set by load/share.h. `requests` is then the shard's own count, and all else is the whole's. */
    tg_shard shard;
    int64_t second_half_from; /* the number at which the whole has sent half of its count */
} tg_load;

static inline bool tg_load_is_open(const tg_load *load) { return load->rate_per_s.count || load->trace; }
static inline const tg_stages *tg_load_levels(const tg_load *load) {
    return load->rate_per_s.count ? &load->rate_per_s : &load->concurrency;
}
/* The most requests that may be under way; 0 for no limit. */
static inline int64_t tg_load_slots(const tg_load *load) { return (int64_t)tg_stages_peak(&load->concurrency); }
static inline int64_t tg_load_own_slots(const tg_load *load) {
    return tg_shard_share(load->shard, tg_load_slots(load));
}

/* So many requests, so many at a time. */
tg_load tg_load_closed(int64_t concurrency, int64_t requests, int64_t timeout_ns);
/* The load as it begins, held steady for so many requests. */
tg_load tg_load_for_warmup(const tg_load *load, int64_t requests);
/* A count for a load that has no end of its own: enough for a p99, and for several rounds. */
int64_t tg_load_default_requests(const tg_load *load);
/* The mean rate of a load that has a trace. */
double tg_load_trace_rate_per_s(const tg_load *load);
/* How many requests it will send. A closed loop that ends by time takes `request_s` for each. */
double tg_load_expected_requests(const tg_load *load, double request_s);
/* How many connections it will need at its start, if a request takes that long. */
int64_t tg_load_connections(const tg_load *load, double request_s);

/* One stretch of sending, such as a warm-up. Everything is borrowed. */
typedef struct {
    tg_load load;
    const tg_workload *workload;
    int64_t first_number;
    int64_t not_before_ns; /* the instant at which it is to begin; 0 for at once */
    bool warmup;
    tg_slice labels; /* JSON members for every record */
} tg_round;
