#include "gateway/watching.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "gateway/extension.h"

static tg_lane *lane_named(const tg_lanes *lanes, const char *route, const char *upstream) {
    return tg_lane_find(lanes, tg_slice_of(route), tg_slice_of(upstream));
}

/* Targets that differ only in their model share a lane, which is unhealthy when one of them is. */
static void look_at_route(const tg_setup *setup, const tg_route *route, const tg_lanes *lanes) {
    lane_named(lanes, route->name, NULL)->in_flight = setup->route_loads[route->index]->in_flight;
    for (size_t i = 0; i < route->target_count; i++) {
        tg_lane *lane = lane_named(lanes, route->name, route->targets[i].upstream->name);
        tg_target_status status = tg_policy_status(setup->policy, route, i);
        lane->in_flight += status.in_flight;
        lane->unhealthy |= !status.healthy;
        if (!status.healthy) tg_slice_copy(tg_slice_of(status.reason), lane->reason, sizeof lane->reason);
    }
}

static void look(void *user, tg_lanes *lanes) {
    const tg_setup *setup = user;
    const tg_gateway_config *config = setup->config;
    for (size_t i = 0; i < lanes->count; i++) {
        tg_lane *lane = lanes->items[i];
        lane->in_flight = 0;
        if (lane->retired) continue;
        lane->unhealthy = false;
        lane->reason[0] = '\0';
    }
    for (size_t i = 0; i < config->route_count; i++) look_at_route(setup, &config->routes[i], lanes);
    if (config->extension_state)
        lane_named(lanes, config->extension->name, NULL)->in_flight = setup->extension_load->in_flight;
}

/* Gives the place after the last that it wrote. */
static tg_lane_facts *describe_route(const tg_route *route, tg_lane_facts *out) {
    tg_lane_facts facts = {
        .route = route->name, .budget = route->healthy, .deadline_ns = {route->deadline_ns[0], route->deadline_ns[1]}};
    *out++ = facts;
    for (size_t i = 0; i < route->target_count; i++) {
        const tg_upstream *upstream = route->targets[i].upstream;
        facts.upstream = upstream->name;
        facts.vendor = upstream->vendor;
        facts.host = upstream->endpoint.origin.url.host;
        facts.port = upstream->endpoint.origin.url.port;
        *out++ = facts;
    }
    return out;
}

tg_lane_facts *tg_lanes_of(const tg_gateway_config *config, size_t *count) {
    tg_lane_facts *lanes = tg_alloc(config->route_count * (TG_MAX_TARGETS + 1) + 1, sizeof *lanes), *end = lanes;
    if (config->extension_state)
        *end++ = (tg_lane_facts){.route = config->extension->name,
                                 .deadline_ns = {config->extension->deadline_ns(config->extension_state)},
                                 .recommends = true};
    for (size_t i = 0; i < config->route_count; i++) end = describe_route(&config->routes[i], end);
    *count = (size_t)(end - lanes);
    return lanes;
}

tg_watch_subject tg_subject_of(tg_setup *setup) {
    tg_watch_subject subject = {.alerts = &setup->config->alerts, .look = look, .user = setup};
    subject.lanes = tg_lanes_of(setup->config, &subject.lane_count);
    return subject;
}

void tg_subject_deinit(tg_watch_subject *subject) { free((void *)subject->lanes); }
