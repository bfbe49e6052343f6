#include "load/feed.h"

#include <math.h>

#include "base/numbers.h"
#include "load/share.h"

void tg_feed_init(tg_feed *feed, const tg_round *round, int64_t origin_at_ns) {
    const tg_load *load = &round->load;
    *feed = (tg_feed){
        .round = round,
        .origin_at_ns = origin_at_ns,
        .end_at_ns = load->duration_ns < 0 ? INT64_MAX : origin_at_ns + load->duration_ns,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .arrivals = {.law = load->arrival,
                     .rate_per_s = &load->rate_per_s,
                     .shape = load->burstiness,
                     .random = tg_random_for(~round->workload->seed, (uint64_t)round->first_number)},
    };
}

void tg_feed_deinit(tg_feed *feed) {
    tg_sample_deinit(&feed->sample);
    tg_trace_row_deinit(&feed->row);
    pthread_mutex_destroy(&feed->lock);
}

/* No request was owed while the round had its count, so the arrivals go on from where it reopened. */
static int64_t next_arrival_ns(tg_feed *feed) {
    int64_t offset_ns = tg_arrivals_next_ns(&feed->arrivals);
    if (offset_ns < 0) return TG_UNKNOWN;
    feed->postponed_ns = tg_max(feed->postponed_ns, feed->reopened_at_ns - feed->origin_at_ns - offset_ns);
    return offset_ns + feed->postponed_ns;
}

/* TG_UNKNOWN if there is none. */
static int64_t next_offset_ns(tg_feed *feed, int64_t number, int64_t now_ns) {
    const tg_load *load = &feed->round->load;
    if (load->rate_per_s.count) return next_arrival_ns(feed);
    if (!load->trace) return tg_max(0, now_ns - feed->origin_at_ns);
    if (number >= tg_trace_count(load->trace) || !tg_trace_read(load->trace, number, &feed->row, &feed->problem))
        return TG_UNKNOWN;
    return llround(fmin((double)feed->row.offset_ns / load->speed, 1e18));
}

/* 0 if the sample cannot be read. */
static int64_t count_turns(tg_feed *feed, int64_t number) {
    const tg_dataset *dataset = feed->round->workload->dataset;
    if (!tg_workload_has_conversations(feed->round->workload)) return 1;
    bool was_read = tg_dataset_read(dataset, number % tg_dataset_count(dataset), &feed->sample, &feed->problem);
    return was_read ? (int64_t)feed->sample.turn_count : 0;
}

/* Other shards' arrivals are drawn too, so that this one's fall where the whole plan has them. */
static void pass_over_others(tg_feed *feed) {
    const tg_load *load = &feed->round->load;
    for (; !tg_share_has(load, feed->round->first_number + feed->tickets); feed->tickets++)
        if (load->rate_per_s.count) tg_arrivals_next_ns(&feed->arrivals);
}

static bool is_in_second_half(const tg_feed *feed, int64_t number, int64_t offset_ns) {
    const tg_load *load = &feed->round->load;
    if (load->duration_ns >= 0 && offset_ns * 2 >= load->duration_ns) return true;
    if (load->requests < 0) return false;
    return load->shard.count ? number >= load->second_half_from : feed->requests * 2 >= load->requests;
}

static bool take_locked(tg_feed *feed, int64_t now_ns, tg_ticket *ticket) {
    const tg_load *load = &feed->round->load;
    if (feed->requests == load->requests || feed->problem.kind) return false;
    pass_over_others(feed);
    if (load->samples >= 0 && feed->tickets >= load->samples) return false;
    ticket->number = feed->round->first_number + feed->tickets;
    int64_t offset_ns = next_offset_ns(feed, ticket->number, now_ns);
    ticket->due_at_ns = feed->origin_at_ns + offset_ns;
    ticket->turns = count_turns(feed, ticket->number);
    if (offset_ns < 0 || !ticket->turns || !tg_feed_admits(feed, ticket->due_at_ns)) return false;
    if (load->requests >= 0) ticket->turns = tg_min(ticket->turns, load->requests - feed->requests);
    ticket->in_second_half = is_in_second_half(feed, ticket->number, offset_ns);
    feed->tickets++;
    feed->requests += ticket->turns;
    return true;
}

bool tg_feed_take(tg_feed *feed, int64_t now_ns, tg_ticket *ticket) {
    pthread_mutex_lock(&feed->lock);
    bool taken = take_locked(feed, now_ns, ticket);
    atomic_store_explicit(&feed->is_empty, !taken || feed->requests == feed->round->load.requests,
                          memory_order_relaxed);
    pthread_mutex_unlock(&feed->lock);
    return taken;
}

void tg_feed_give_back(tg_feed *feed, int64_t turns, int64_t now_ns) {
    pthread_mutex_lock(&feed->lock);
    if (feed->requests == feed->round->load.requests) feed->reopened_at_ns = now_ns;
    feed->requests -= turns;
    atomic_store(&feed->is_empty, false);
    pthread_mutex_unlock(&feed->lock);
}

void tg_feed_end_at(tg_feed *feed, int64_t at_ns) {
    pthread_mutex_lock(&feed->lock);
    atomic_store(&feed->end_at_ns, tg_min(atomic_load(&feed->end_at_ns), at_ns));
    pthread_mutex_unlock(&feed->lock);
}

void tg_feed_halt(tg_feed *feed, const tg_error *problem) {
    pthread_mutex_lock(&feed->lock);
    atomic_store(&feed->end_at_ns, 0);
    if (problem && !feed->problem.kind) feed->problem = *problem;
    pthread_mutex_unlock(&feed->lock);
}
