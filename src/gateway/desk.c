#include "gateway/desk.h"

#include "base/clock.h"

enum { MOST_SPARE_RECORDS = 256, MOST_SPARE_GAPS = 4096 };

tg_record *tg_desk_take_record(tg_desk *desk) {
    desk->spare_count -= desk->spare_records != NULL;
    return tg_record_reuse(&desk->spare_records);
}

void tg_desk_return_record(tg_desk *desk, tg_record *record) {
    if (desk->spare_count == MOST_SPARE_RECORDS || record->gap_capacity > MOST_SPARE_GAPS) {
        tg_record_free(record);
        return;
    }
    record->next = desk->spare_records;
    desk->spare_records = record;
    desk->spare_count++;
}

tg_record *tg_desk_begin_record(tg_desk *desk, const tg_caller *caller, const tg_trace_headers *trace, int64_t age_ns) {
    const tg_commons *commons = desk->commons;
    tg_record *record = tg_desk_take_record(desk);
    record->phase = TG_PHASE_QUEUED;
    if (!commons->watch) return record;
    record->id = tg_watch_next_id(commons->watch);
    record->start_us = (tg_wall_ns() - age_ns) / TG_US;
    if (trace && commons->spans)
        tg_trace_begin(&commons->spans->sampler, record, trace->parent, trace->state);
    else if (trace)
        tg_buf_add(&record->trace_id, trace->id);
    if (!caller) return record;
    tg_buf_add(&record->labels, TG_LIT("{\"" TG_LABEL_CALLER "\":\""));
    tg_buf_add_str(&record->labels, caller->name); /* A plain name needs no escapes. */
    tg_buf_add(&record->labels, TG_LIT("\"}"));
    return record;
}

static tg_refusal refusal_of(const tg_problem *problem) {
    switch (problem->status) {
    case 401:
    case 403: return TG_REFUSED_UNAUTHORIZED;
    case 404: return strcmp(problem->code, "model_not_found") == 0 ? TG_REFUSED_UNKNOWN_MODEL : TG_REFUSED_UNKNOWN_PATH;
    case 413:
    case 431: return TG_REFUSED_TOO_LARGE;
    default: return TG_REFUSED_INVALID;
    }
}

void tg_desk_count_refusal(tg_desk *desk, const tg_problem *problem) {
    if (desk->commons->watch) tg_watch_count_refusal(desk->commons->watch, refusal_of(problem));
}

/* Gives what it was before. */
static int64_t raise_by(_Atomic int64_t *count, int64_t step) {
    return count ? atomic_fetch_add_explicit(count, step, memory_order_relaxed) : 0;
}

void tg_room_share(tg_room *room, tg_load_count *route) {
    *room = (tg_room){.routes = route ? &route->in_flight : NULL};
    raise_by(room->routes, 1);
}

const tg_problem *tg_room_take(tg_room *room, tg_desk *desk, const tg_caller *caller, tg_load_count *route) {
    static const tg_problem overall = {503, "overloaded", "the gateway has as many requests in flight as it allows"};
    static const tg_problem per_key = {429, "too_many_in_flight", "this key has as many requests in flight as it may"};
    const tg_setup *setup = desk->lines->setup;
    tg_room_share(room, route);
    room->overall = &desk->commons->in_flight;
    room->callers = caller ? &setup->caller_loads[caller - setup->config->callers]->in_flight : NULL;
    int64_t others = raise_by(room->overall, 1), own = raise_by(room->callers, 1);
    int64_t most_own = setup->config->limits.in_flight_per_key;
    if (most_own && own >= most_own) return &per_key;
    return others >= setup->most_in_flight ? &overall : NULL;
}

void tg_room_give_back(const tg_room *room) {
    raise_by(room->overall, -1);
    raise_by(room->callers, -1);
    raise_by(room->routes, -1);
}

void tg_desk_clear(tg_desk *desk) {
    tg_record_free_list(desk->spare_records);
    tg_buf_deinit(&desk->headers);
    tg_buf_deinit(&desk->text);
    tg_buf_deinit(&desk->clean);
}
