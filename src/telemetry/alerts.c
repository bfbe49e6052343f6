/* Gives each record to the lanes that it speaks of, and keeps their time. */
#include "telemetry/alerts.h"

#include <stdlib.h>

#include "base/clock.h"
#include "telemetry/alert_lane.h"

enum { LOOKS_PER_WINDOW = 4 * TG_WINDOW_SLICES };

typedef struct lane_state {
    tg_lane_alerts alerts;
    /* A route with several upstreams heads a list of them. */
    struct lane_state *next_upstream;
    size_t upstream_count;
} lane_state;

struct tg_alerts {
    const tg_lanes *lanes;
    lane_state *states; /* by the lanes' index */
    size_t count, capacity;
    tg_alert_look look; /* as of the last tick */
    int64_t slice_began_ns, looked_at_ns;
};

tg_alerts *tg_alerts_new(const tg_lanes *lanes, tg_alert_cb *on_change, void *user) {
    tg_alerts *alerts = TG_NEW(tg_alerts);
    *alerts = (tg_alerts){.lanes = lanes, .look = {.on_change = on_change, .user = user}};
    return alerts;
}

void tg_alerts_free(tg_alerts *alerts) {
    if (!alerts) return;
    alerts->look.on_change = NULL; /* To stop watching resolves nothing. */
    for (size_t i = 0; i < alerts->count; i++)
        tg_lane_alerts_configure(&alerts->states[i].alerts, NULL, NULL, &alerts->look);
    free(alerts->states);
    free(alerts);
}

static void count_upstreams(tg_alerts *alerts) {
    size_t count = alerts->lanes->count;
    alerts->states = tg_grow(alerts->states, &alerts->capacity, count + 1, sizeof *alerts->states);
    while (alerts->count < count) alerts->states[alerts->count++] = (lane_state){0};
    for (size_t i = 0; i < count; i++) alerts->states[i] = (lane_state){.alerts = alerts->states[i].alerts};
    for (size_t i = 0; i < count; i++) {
        const tg_lane *lane = alerts->lanes->items[i];
        if (!lane->retired && !tg_lane_is_whole(lane)) alerts->states[lane->whole->index].upstream_count++;
    }
}

void tg_alerts_configure(tg_alerts *alerts, const tg_alert_settings *settings, int64_t now_ns) {
    tg_alert_look *look = &alerts->look;
    if (look->window_ns)
        look->wall_us += (now_ns - look->now_ns) / TG_US;
    else
        alerts->slice_began_ns = alerts->looked_at_ns = now_ns;
    look->now_ns = now_ns;
    look->window_ns = settings->window_ns;
    look->confidence = settings->confidence;
    count_upstreams(alerts);
    for (size_t i = 0; i < alerts->count; i++) {
        const tg_lane *lane = alerts->lanes->items[i];
        lane_state *state = &alerts->states[i], *route = &alerts->states[lane->whole->index];
        /* A route's only upstream would repeat its alerts. */
        bool is_judged = !lane->retired && (state == route || route->upstream_count > 1);
        tg_lane_alerts_configure(&state->alerts, is_judged ? lane : NULL, settings, look);
        if (!is_judged || state == route) continue;
        state->next_upstream = route->next_upstream;
        route->next_upstream = state;
    }
}

/* It had less than a quarter of the time that the request had. */
static bool began_too_late(const tg_record_attempt *attempt) {
    return attempt->outcome == TG_TIMEOUT && attempt->ttft_ns < 0 && attempt->start_ns > 3 * attempt->e2e_ns;
}

static tg_leaving leaving_of(const tg_record *record, const tg_record_attempt *attempt) {
    if (attempt->outcome != TG_CANCELLED) return TG_LEFT_BY_CHANCE;
    if (record->outcome == TG_CANCELLED && (attempt->answered || record->ttft_ns < 0)) return TG_LEFT_BY_CALLER;
    for (const tg_record_attempt *later = attempt + 1; later < record->tries + record->try_count; later++)
        if (later->answered && later->why != TG_WHY_HEDGE) return TG_LEFT_FOR_RESCUE;
    return TG_LEFT_BY_CHANCE;
}

/* As if the attempt had been a call of its own. It borrows from the record. */
static void make_call_of(const tg_record *record, const tg_record_attempt *attempt, tg_record *call) {
    if (attempt->answered) {
        *call = *record;
        if (record->ttfa_ns >= 0) call->ttfa_ns = record->ttfa_ns - record->ttft_ns + attempt->ttft_ns;
        call->lag_ns = TG_UNKNOWN;
        call->attempts.len = call->try_count = 0;
    } else {
        *call = (tg_record){0};
        tg_record_reset(call);
        call->id = record->id;
        call->streamed = record->streamed;
        call->prompt_bytes = record->prompt_bytes;
        call->tokens.input = record->tokens.input;
    }
    call->start_us = record->start_us < 0 ? TG_UNKNOWN : record->start_us + attempt->start_ns / TG_US;
    call->outcome = began_too_late(attempt) ? TG_CANCELLED : attempt->outcome;
    call->error = attempt->error;
    call->status = attempt->status;
    call->ttft_ns = attempt->ttft_ns;
    call->e2e_ns = attempt->e2e_ns;
}

static void add_attempt(lane_state *route, const tg_record *record, const tg_record_attempt *attempt, int64_t now_ns) {
    lane_state *state = route->next_upstream;
    while (state && strcmp(state->alerts.lane->facts.upstream, attempt->upstream) != 0) state = state->next_upstream;
    if (!state || attempt->blameless) return;
    tg_record call;
    make_call_of(record, attempt, &call);
    tg_lane_alerts_add(&state->alerts, &call, leaving_of(record, attempt), now_ns);
}

void tg_alerts_add(tg_alerts *alerts, const tg_lane *lane, const tg_record *record, int64_t now_ns) {
    if (lane->index >= alerts->count) return;
    lane_state *own = &alerts->states[lane->index], *route = &alerts->states[lane->whole->index];
    if (!route->alerts.lane) return;
    tg_lane_alerts_add(&route->alerts, record, TG_LEFT_BY_CALLER, now_ns);
    if (!record->try_count && own != route && own->alerts.lane)
        tg_lane_alerts_add(&own->alerts, record, TG_LEFT_BY_CALLER, now_ns);
    for (size_t i = 0; i < record->try_count; i++) add_attempt(route, record, &record->tries[i], now_ns);
}

static void turn_windows(tg_alerts *alerts, int64_t slice_ns) {
    int64_t began_ns = alerts->slice_began_ns;
    alerts->slice_began_ns += (alerts->look.now_ns - began_ns) / slice_ns * slice_ns;
    int64_t oldest_ns = alerts->slice_began_ns - (TG_WINDOW_SLICES - 1) * slice_ns;
    for (lane_state *state = alerts->states; state < alerts->states + alerts->count; state++)
        for (size_t i = 0; i < state->alerts.rule_count; i++)
            tg_window_turn(state->alerts.rules[i]->window, began_ns, oldest_ns);
}

/* A backup that failed may never be called again, and so never succeed. */
static void forgive_if_unused(tg_lane_alerts *upstream, const tg_lane_alerts *route, int64_t window_ns) {
    if (!route->pulse.failures && route->pulse.last_call_at_ns - upstream->pulse.last_call_at_ns > window_ns)
        upstream->pulse.failures = 0;
}

void tg_alerts_tick(tg_alerts *alerts, int64_t now_ns, int64_t wall_us) {
    tg_alert_look *look = &alerts->look;
    look->now_ns = now_ns;
    look->wall_us = wall_us;
    if (!look->window_ns) return;
    int64_t slice_ns = look->window_ns / TG_WINDOW_SLICES;
    if (now_ns - alerts->slice_began_ns >= slice_ns) turn_windows(alerts, slice_ns);
    if (now_ns - alerts->looked_at_ns < look->window_ns / LOOKS_PER_WINDOW) return;
    alerts->looked_at_ns = now_ns;
    for (size_t i = 0; i < alerts->count; i++) {
        tg_lane_alerts *each = &alerts->states[i].alerts;
        if (!each->lane) continue;
        forgive_if_unused(each, &alerts->states[each->lane->whole->index].alerts, look->window_ns);
        tg_lane_alerts_judge(each, look);
    }
}

void tg_alerts_each(const tg_alerts *alerts, tg_alert_cb *visit, void *user) {
    for (size_t i = 0; i < alerts->count; i++) tg_lane_alerts_each(&alerts->states[i].alerts, visit, user);
}
