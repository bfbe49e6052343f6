/* A policy's memory, and how it passes through a reload. */
#include <stdlib.h>

#include "gateway/policy_state.h"

static const double share_without_hedging = 0.1;

static bool same_text(const char *a, const char *b) { return tg_slice_eq(tg_slice_of(a), tg_slice_of(b)); }

static bool same_upstream(const tg_upstream *a, const tg_upstream *b) {
    return same_text(a->name, b->name) && same_text(a->settings.url, b->settings.url);
}

static tg_upstream_memory *upstream_memory(const tg_upstream *upstream, const tg_policy *previous) {
    for (size_t i = 0; previous && i < previous->config->upstream_count; i++)
        if (same_upstream(upstream, &previous->config->upstreams[i])) return previous->upstreams[i];
    return TG_NEW(tg_upstream_memory);
}

static tg_target_memory *target_memory(const tg_route_target *target, tg_route_memory *route,
                                       const tg_route_state *before) {
    for (size_t i = 0; before && i < before->route->target_count; i++) {
        const tg_route_target *old = &before->route->targets[i];
        if (same_upstream(target->upstream, old->upstream) && same_text(target->model, old->model))
            return before->targets[i];
    }
    tg_target_memory *memory = TG_NEW(tg_target_memory);
    memory->id = ++route->last_id;
    for (size_t i = 0; i < TG_COUNT(memory->pace); i++) tg_pace_init(&memory->pace[i]);
    return memory;
}

static const tg_route_state *route_named(const tg_policy *policy, const char *name) {
    for (size_t i = 0; policy && i < policy->config->route_count; i++)
        if (same_text(policy->routes[i].route->name, name)) return &policy->routes[i];
    return NULL;
}

static void init_route(tg_policy *policy, const tg_route *route, const tg_route_state *before) {
    tg_route_state *state = &policy->routes[route->index];
    *state = (tg_route_state){.policy = policy,
                              .route = route,
                              .share = route->hedge > 0 ? route->hedge : share_without_hedging,
                              .memory = before ? before->memory : TG_NEW(tg_route_memory)};
    if (!before) pthread_mutex_init(&state->memory->lock, NULL);
    state->memory->references++;
    tg_route_lock(state);
    for (size_t i = 0; i < route->target_count; i++) {
        state->targets[i] = target_memory(&route->targets[i], state->memory, before);
        state->targets[i]->references++;
        tg_health_set_rules(&state->targets[i]->health, &route->healthy);
    }
    tg_route_unlock(state, 0);
}

tg_policy *tg_policy_new(tg_gateway_config *config, const tg_policy *previous) {
    tg_policy *policy = TG_NEW(tg_policy);
    policy->config = tg_gateway_config_retain(config);
    policy->upstreams = tg_alloc(config->upstream_count, sizeof(tg_upstream_memory *));
    for (size_t i = 0; i < config->upstream_count; i++) {
        policy->upstreams[i] = upstream_memory(&config->upstreams[i], previous);
        policy->upstreams[i]->references++;
    }
    policy->routes = tg_alloc(config->route_count, sizeof *policy->routes);
    for (size_t i = 0; i < config->route_count; i++)
        init_route(policy, &config->routes[i], route_named(previous, config->routes[i].name));
    return policy;
}

static void deinit_route(tg_route_state *state) {
    for (size_t i = 0; i < state->route->target_count; i++) {
        if (--state->targets[i]->references) continue;
        tg_health_deinit(&state->targets[i]->health);
        free(state->targets[i]);
    }
    if (--state->memory->references) return;
    pthread_mutex_destroy(&state->memory->lock);
    tg_affinity_deinit(&state->memory->affinity);
    free(state->memory);
}

void tg_policy_free(tg_policy *policy) {
    if (!policy) return;
    for (size_t i = 0; i < policy->config->route_count; i++) deinit_route(&policy->routes[i]);
    for (size_t i = 0; i < policy->config->upstream_count; i++)
        if (!--policy->upstreams[i]->references) free(policy->upstreams[i]);
    tg_gateway_config_release(policy->config);
    free(policy->upstreams);
    free(policy->routes);
    free(policy);
}

void tg_policy_watch(tg_policy *policy, tg_shift_cb *on_shift, void *user) {
    policy->on_shift = on_shift;
    policy->user = user;
}

tg_target_status tg_policy_status(tg_policy *policy, const tg_route *route, size_t target) {
    const tg_route_state *state = &policy->routes[route->index];
    const tg_target_memory *memory = state->targets[target];
    tg_route_lock(state);
    tg_target_status status = {.healthy = !memory->health.is_down, .in_flight = memory->health.in_flight};
    if (!status.healthy) tg_slice_copy(tg_slice_of(memory->health.reason), status.reason, sizeof status.reason);
    pthread_mutex_unlock(&state->memory->lock);
    return status;
}

void tg_route_unlock(const tg_route_state *state, uint32_t shifted) {
    pthread_mutex_unlock(&state->memory->lock);
    tg_policy *policy = state->policy;
    for (size_t target = 0; policy->on_shift && shifted >> target; target++) {
        if (!(shifted >> target & 1)) continue;
        tg_target_status status = tg_policy_status(policy, state->route, target);
        policy->on_shift(policy->user, state->route, target, &status);
    }
}
