#include "telemetry/lanes.h"

#include <stdlib.h>

#include "base/alloc.h"

static const char *copy_of(const char *text) { return text ? tg_strdup(text) : NULL; }

static void release_facts(tg_lane_facts *facts) {
    free((char *)facts->route);
    free((char *)facts->upstream);
    free((char *)facts->vendor);
    free((char *)facts->host);
    free(facts->budget.items);
}

static void set_facts(tg_lane *lane, const tg_lane_facts *facts) {
    release_facts(&lane->facts);
    lane->facts = *facts;
    lane->facts.route = copy_of(facts->route);
    lane->facts.upstream = copy_of(facts->upstream);
    lane->facts.vendor = copy_of(facts->vendor);
    lane->facts.host = copy_of(facts->host);
    size_t count = facts->budget.count;
    lane->facts.budget = (tg_rules){tg_alloc(count + 1, sizeof(tg_rule)), count, count + 1};
    for (size_t i = 0; i < count; i++) lane->facts.budget.items[i] = facts->budget.items[i];
}

static tg_lane *add_lane(tg_lanes *lanes) {
    lanes->items = (tg_lane **)tg_grow((void *)lanes->items, &lanes->capacity, lanes->count + 1, sizeof(tg_lane *));
    tg_lane *lane = lanes->items[lanes->count] = TG_NEW(tg_lane);
    lane->index = lanes->count++;
    return lane;
}

void tg_lanes_configure(tg_lanes *lanes, const tg_lane_facts *facts, size_t count) {
    for (size_t i = 0; i < lanes->count; i++) lanes->items[i]->retired = true;
    for (size_t i = 0; i < count; i++) {
        tg_slice route = tg_slice_of(facts[i].route);
        tg_lane *lane = tg_lane_find(lanes, route, tg_slice_of(facts[i].upstream));
        if (!lane) lane = add_lane(lanes);
        set_facts(lane, &facts[i]);
        lane->whole = tg_lane_find(lanes, route, TG_LIT(""));
        lane->retired = false;
    }
}

void tg_lanes_deinit(tg_lanes *lanes) {
    for (size_t i = 0; i < lanes->count; i++) {
        release_facts(&lanes->items[i]->facts);
        free(lanes->items[i]);
    }
    free((void *)lanes->items);
}

tg_lane *tg_lane_find(const tg_lanes *lanes, tg_slice route, tg_slice upstream) {
    for (size_t i = 0; i < lanes->count; i++) {
        tg_lane *lane = lanes->items[i];
        if (tg_slice_eq(route, tg_slice_of(lane->facts.route)) &&
            tg_slice_eq(upstream, tg_slice_of(lane->facts.upstream)))
            return lane;
    }
    return NULL;
}
