#include "load/sender.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "llm/reply.h"
#include "run/groups.h"

/* So that a burst of arrivals does not wait for its bodies to be written. */
enum { READY_AHEAD = 32 };
/* A thread that took more than a burst at a time would carry the whole load on its own share of the connections. */
static const int64_t burst_ns = 10 * TG_MS;
/* For costing a request that has no limit. */
enum { UNLIMITED_OUTPUT_TOKENS = 4096 };
/* Without it, a closed loop would spend its whole count on a server that is down for a moment. */
static const int64_t pause_after_no_connection_ns = 10 * TG_MS;

/* One request at a time: a closed loop's user, or a place under an open loop's cap. */
typedef struct {
    tg_sender *sender;
    tg_link link;
    tg_timer timer;
    int64_t index; /* among the slots of all threads and shards */
    int64_t free_at_ns, due_at_ns;
    int64_t turns_left;
    tg_work *conversation; /* while it has further turns */
    tg_call *call;         /* written, or under way */
    int64_t expected_input_tokens;
    double reserved_cost;
} slot;

static const tg_load *load_of(const tg_sender *sender) { return &sender->feed->round->load; }
static slot *first_of(const tg_link *list) { return TG_OWNER(list->next, slot, link); }

static void move_to(tg_link *list, slot *place) {
    tg_link_remove(&place->link);
    tg_list_push_back(list, &place->link);
}

static void free_work(tg_work *work) {
    if (work) tg_work_deinit(work);
    free(work);
}

static bool is_idle(const tg_sender *sender) {
    return tg_list_empty(&sender->ready) && tg_list_empty(&sender->resting) && tg_list_empty(&sender->flying);
}

static void on_finish(tg_timer *timer) {
    tg_sender *sender = TG_OWNER(timer, tg_sender, finish);
    if (!is_idle(sender)) return; /* Another thread gave turns back meanwhile. */
    for (tg_link *link = sender->free.next, *next; link != &sender->free; link = next) {
        next = link->next;
        free(TG_OWNER(link, slot, link));
    }
    free_work(sender->spare_work);
    sender->on_done(sender);
}

/* Drops whatever it had not sent. */
static void release(slot *place) {
    tg_sender *sender = place->sender;
    tg_timer_stop(sender->client->loop, &place->timer);
    if (place->call) tg_call_discard(place->call);
    if (place->turns_left) tg_feed_give_back(sender->feed, place->turns_left, tg_now_ns());
    free_work(place->conversation);
    *place = (slot){.sender = sender, .link = place->link, .index = place->index, .free_at_ns = place->free_at_ns};
    move_to(&sender->free, place);
}

static void write_labels(const tg_feed *feed, const tg_work *work, int64_t due_at_ns, tg_buf *out) {
    const tg_stages *levels = tg_load_levels(&feed->round->load);
    if (!feed->round->labels.len && !work->profile && !work->cache && levels->count <= 1 && work->turn_count == 1)
        return;
    tg_writer writer = {.out = out};
    tg_put_object(&writer, NULL);
    tg_put_members(&writer, feed->round->labels);
    if (work->profile) tg_put_text(&writer, TG_LABEL_PROFILE, work->profile);
    if (work->cache) tg_put_text(&writer, TG_LABEL_CACHE, work->cache);
    char number[24];
    if (levels->count > 1) {
        snprintf(number, sizeof number, "%zu", tg_stages_index_at(levels, due_at_ns - feed->origin_at_ns) + 1);
        tg_put_text(&writer, TG_LABEL_STAGE, number);
    }
    if (work->turn_count > 1) {
        snprintf(number, sizeof number, "%zu", work->turn + 1);
        tg_put_text(&writer, TG_LABEL_TURN, number);
    }
    tg_put_object_end(&writer);
}

static void on_call_done(void *user, tg_record *record, int64_t free_at_ns);

static void write_call(slot *place, const tg_work *work) {
    const tg_feed *feed = place->sender->feed;
    tg_client *client = place->sender->client;
    if (!client->spare_records) client->spare_records = atomic_exchange(&place->sender->commons->spent, NULL);
    place->call = tg_call_new(client, &work->request, on_call_done, place);
    place->expected_input_tokens = tg_call_expected_input_tokens(place->call);
    tg_record *record = tg_call_record(place->call);
    record->warmup = feed->round->warmup;
    record->closed_loop = !tg_load_is_open(&feed->round->load);
    record->target_input_tokens = work->target_input_tokens;
    record->prefix_tokens = work->prefix_tokens;
    record->repeated_prompt = work->repeated;
    write_labels(feed, work, place->due_at_ns, &record->labels);
}

/* Writes the request of the feed's next ticket, if there is one. */
static bool take_ticket(slot *place) {
    tg_sender *sender = place->sender;
    tg_ticket ticket;
    if (!tg_feed_take(sender->feed, tg_now_ns(), &ticket)) return false;
    if (!sender->spare_work) sender->spare_work = TG_NEW(tg_work);
    tg_work *work = sender->spare_work;
    tg_error problem;
    if (!tg_workload_make(sender->feed->round->workload, ticket.number, ticket.in_second_half, work, &problem)) {
        tg_feed_halt(sender->feed, &problem);
        return false;
    }
    if (tg_load_is_open(load_of(sender))) place->due_at_ns = ticket.due_at_ns;
    place->turns_left = ticket.turns;
    write_call(place, work);
    if (ticket.turns > 1) {
        place->conversation = work;
        sender->spare_work = NULL;
    }
    return true;
}

static bool reserve_cost(slot *place) {
    tg_spend *spend = place->sender->commons->spend;
    if (!spend) return true;
    int64_t limit = tg_call_record(place->call)->max_tokens;
    place->reserved_cost =
        tg_price_ceiling(&spend->price, place->expected_input_tokens, limit < 0 ? UNLIMITED_OUTPUT_TOKENS : limit);
    if (tg_spend_reserve(spend, place->reserved_cost)) return true;
    tg_feed_halt(place->sender->feed, NULL);
    return false;
}

/* An open loop's clock runs from when the request was due, so that no wait on this side can hide. */
static void launch(slot *place) {
    tg_sender *sender = place->sender;
    if (!tg_feed_admits(sender->feed, place->due_at_ns) || !reserve_cost(place)) {
        release(place);
        return;
    }
    const tg_load *load = load_of(sender);
    tg_record *record = tg_call_record(place->call);
    record->id = atomic_fetch_add_explicit(&sender->commons->next_id, 1, memory_order_relaxed);
    int64_t now_ns = tg_now_ns(), start_at_ns = record->closed_loop ? now_ns : place->due_at_ns;
    record->start_us = (start_at_ns + sender->commons->wall_offset_ns) / TG_US;
    record->lag_ns = tg_whole_us(tg_min(now_ns, start_at_ns + load->timeout_ns) - place->due_at_ns);
    if (tg_load_slots(load) && !record->closed_loop && place->free_at_ns > place->due_at_ns)
        record->cap_wait_ns = tg_min(tg_whole_us(place->free_at_ns - place->due_at_ns), record->lag_ns);
    place->turns_left--;
    move_to(&sender->flying, place);
    tg_call_begin(place->call, start_at_ns, load->timeout_ns);
    if (sender->cancelling)
        tg_call_cancel(place->call);
    else if (now_ns - start_at_ns < load->timeout_ns)
        tg_call_send(place->call);
}

static void wait_until_due(slot *place, tg_link *list, void (*on_due)(tg_timer *timer)) {
    move_to(list, place);
    place->timer.on_due = on_due;
    tg_timer_start(place->sender->client->loop, &place->timer, place->due_at_ns);
}

static slot *add_slot(tg_sender *sender, int64_t index) {
    slot *place = TG_NEW(slot);
    *place = (slot){.sender = sender, .index = index};
    tg_list_push_back(&sender->free, &place->link);
    return place;
}

static void on_arrival(tg_timer *timer);

static bool has_its_share(const tg_sender *sender) {
    if (sender->commons->threads == 1 || !sender->ready_count) return false;
    const slot *last = TG_OWNER(sender->ready.prev, slot, link);
    return last->due_at_ns - first_of(&sender->ready)->due_at_ns > burst_ns;
}

/* Writes an open loop's next requests, for as long as none of those written is due. */
static void get_ready(tg_sender *sender) {
    while (sender->ready_count < READY_AHEAD && !has_its_share(sender)) {
        if (sender->ready_count && first_of(&sender->ready)->due_at_ns <= tg_now_ns()) return;
        if (tg_list_empty(&sender->free) && tg_load_slots(load_of(sender))) return;
        slot *place = tg_list_empty(&sender->free) ? add_slot(sender, 0) : first_of(&sender->free);
        if (!take_ticket(place)) return;
        sender->ready_count++;
        wait_until_due(place, &sender->ready, on_arrival);
    }
}

static void go_on(tg_sender *sender) {
    if (tg_load_is_open(load_of(sender))) get_ready(sender);
    if (is_idle(sender)) tg_timer_start(sender->client->loop, &sender->finish, 0);
}

static void on_arrival(tg_timer *timer) {
    slot *place = TG_OWNER(timer, slot, timer);
    place->sender->ready_count--;
    launch(place);
    go_on(place->sender);
}

static void send_next(slot *place) {
    if (place->call || take_ticket(place))
        launch(place);
    else
        release(place);
}

static void on_rested(tg_timer *timer) {
    slot *place = TG_OWNER(timer, slot, timer);
    send_next(place);
    go_on(place->sender);
}

/* When a closed loop's slot may send next: not while its stage holds fewer slots. INT64_MAX for never. */
static int64_t next_turn_at_ns(const slot *place, int64_t from_ns) {
    const tg_feed *feed = place->sender->feed;
    int64_t offset_ns = tg_stages_next_reaching(&feed->round->load.concurrency, (double)place->index + 0.5,
                                                tg_max(0, from_ns - feed->origin_at_ns));
    return offset_ns < 0 ? INT64_MAX : feed->origin_at_ns + offset_ns;
}

static void hand_on(tg_sender_commons *commons, tg_record *record) {
    tg_buf_deinit(&record->answer);
    record->next = atomic_load_explicit(&commons->ended, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&commons->ended, &record->next, record)) continue;
}

/* A conversation goes on only from a real reply. Gives the pause before the slot's next request. */
static int64_t take_in(slot *place, tg_record *record) {
    tg_sender *sender = place->sender;
    int64_t pause_ns = load_of(sender)->think_ns;
    if (sender->commons->spend) {
        tg_record_price(record, &sender->commons->spend->price, place->expected_input_tokens);
        tg_spend_settle(sender->commons->spend, place->reserved_cost, record->cost);
    }
    if (place->turns_left && record->outcome == TG_OK) {
        tg_workload_continue(sender->feed->round->workload, tg_buf_slice(&record->answer), place->conversation);
        if (pause_ns < 0) pause_ns = place->conversation->delay_ns;
    } else {
        release(place);
    }
    bool had_no_connection = record->error == TG_FAULT_CONNECT || record->error == TG_FAULT_TLS;
    hand_on(sender->commons, record);
    return tg_max(pause_ns, had_no_connection ? pause_after_no_connection_ns : 0);
}

static void on_call_done(void *user, tg_record *record, int64_t free_at_ns) {
    slot *place = user;
    tg_sender *sender = place->sender;
    place->call = NULL;
    place->free_at_ns = tg_max(place->free_at_ns, free_at_ns);
    int64_t pause_ns = take_in(place, record);
    bool is_open = tg_load_is_open(load_of(sender));
    if (place->conversation || !is_open) {
        place->due_at_ns =
            is_open ? place->free_at_ns + pause_ns : next_turn_at_ns(place, place->free_at_ns + pause_ns);
        if (!tg_feed_admits(sender->feed, place->due_at_ns)) {
            release(place);
        } else {
            if (place->conversation) write_call(place, place->conversation);
            if (place->due_at_ns <= place->free_at_ns)
                send_next(place);
            else
                wait_until_due(place, &sender->resting, on_rested);
        }
    }
    go_on(sender);
}

void tg_sender_start(tg_sender *sender) {
    tg_link_init(&sender->free);
    tg_link_init(&sender->ready);
    tg_link_init(&sender->resting);
    tg_link_init(&sender->flying);
    sender->finish.on_due = on_finish;
    const tg_load *load = load_of(sender);
    for (int64_t index = sender->thread; index < tg_load_own_slots(load); index += sender->commons->threads) {
        slot *place = add_slot(sender, tg_shard_nth(load->shard, index));
        if (tg_load_is_open(load)) continue;
        place->due_at_ns = next_turn_at_ns(place, sender->feed->origin_at_ns);
        if (tg_feed_admits(sender->feed, place->due_at_ns)) wait_until_due(place, &sender->resting, on_rested);
    }
    go_on(sender);
}

/* Gives how many it released. */
static int64_t release_the_late(tg_sender *sender, tg_link *list) {
    int64_t released = 0;
    bool is_empty = atomic_load(&sender->feed->is_empty);
    for (tg_link *link = list->next, *next; link != list; link = next) {
        next = link->next;
        slot *place = TG_OWNER(link, slot, link);
        if (tg_feed_admits(sender->feed, place->due_at_ns) && (place->call || !is_empty)) continue;
        release(place);
        released++;
    }
    return released;
}

void tg_sender_review(tg_sender *sender) {
    sender->ready_count -= release_the_late(sender, &sender->ready);
    release_the_late(sender, &sender->resting);
    go_on(sender);
}

void tg_sender_cancel(tg_sender *sender) {
    if (sender->cancelling) return;
    sender->cancelling = true;
    for (tg_link *link = sender->flying.next; link != &sender->flying; link = link->next)
        tg_call_cancel(TG_OWNER(link, slot, link)->call);
    tg_sender_review(sender);
}
