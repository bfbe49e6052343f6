/* The order in which a request tries its route's targets. */
#include "base/secret.h"
#include "gateway/policy_state.h"

static bool is_among(const uint8_t *targets, size_t count, size_t target) {
    return count && memchr(targets, (int)target, count);
}

static void move_target(uint8_t *targets, size_t from, size_t to) {
    uint8_t target = targets[from];
    memmove(targets + to + 1, targets + to, from - to);
    targets[to] = target;
}

static bool add_named(const tg_route *route, tg_slice name, bool is_preferred, tg_routing *routing, tg_error *err) {
    bool found = false;
    for (size_t target = 0; target < route->target_count; target++) {
        if (!tg_slice_eq(name, tg_slice_of(route->targets[target].upstream->name))) continue;
        found = true;
        if (is_among(routing->targets, routing->count, target)) continue;
        routing->targets[routing->count++] = (uint8_t)target;
        if (is_preferred) move_target(routing->targets, routing->count - 1U, routing->preferred++);
    }
    if (found) return true;
    char shown[72];
    tg_safe_copy(name, shown, sizeof shown);
    return tg_fail(err, TG_ERR_USAGE, NULL, "x-routing: \"%s\" is not an upstream of this route", shown);
}

bool tg_routing_parse(const tg_route *route, tg_slice header, tg_routing *routing, tg_error *err) {
    *routing = (tg_routing){0};
    /* A name without a word before it goes on with the last word, as in fallback=b,c. */
    for (tg_slice word = {0}; header.len;) {
        tg_slice name, before;
        tg_slice_cut(&header, ',', &name);
        if (!tg_slice_trim(name).len) continue;
        if (tg_slice_cut(&name, '=', &before))
            word = tg_slice_trim(before);
        else
            name = before;
        bool is_preferred = tg_slice_eq_nocase(word, TG_LIT("prefer"));
        if (!is_preferred && !tg_slice_eq_nocase(word, TG_LIT("fallback")))
            return tg_fail(err, TG_ERR_USAGE, NULL, "x-routing must have the form prefer=NAME,fallback=NAME");
        if (!add_named(route, tg_slice_trim(name), is_preferred, routing, err)) return false;
    }
    return true;
}

static void add_if_fit(tg_plan *plan, const tg_demand *demand, size_t target) {
    if (!(demand->unfit >> target & 1) && !is_among(plan->order, plan->order_count, target))
        plan->order[plan->order_count++] = (uint8_t)target;
}

/* As the caller and the configuration want it. Gives how many at the front are to be balanced. */
static size_t set_wanted_order(tg_plan *plan, const tg_demand *demand) {
    const tg_route *route = plan->route;
    const tg_routing *routing = &demand->routing;
    for (size_t i = 0; i < routing->preferred; i++) add_if_fit(plan, demand, routing->targets[i]);
    bool has_choice = !plan->order_count;
    for (size_t target = 0; has_choice && target < route->target_count; target++)
        if (!is_among(routing->targets, routing->count, target) &&
            (!plan->order_count || route->targets[target].weight > 0))
            add_if_fit(plan, demand, target);
    size_t weighted = has_choice && plan->order_count > 1 ? plan->order_count : 0;
    for (size_t i = routing->preferred; i < routing->count; i++) add_if_fit(plan, demand, routing->targets[i]);
    for (size_t target = 0; target < route->target_count; target++) add_if_fit(plan, demand, target);
    return weighted;
}

typedef enum { READY, DOWN, RESTING } standing;

static standing standing_of(const tg_plan *plan, size_t target) {
    if (tg_target_rests(plan->state, target, plan->start_at_ns)) return RESTING;
    return plan->state->targets[target]->health.is_down ? DOWN : READY;
}

static bool goes_before(const tg_plan *plan, size_t target, size_t other) {
    standing own = standing_of(plan, target), others = standing_of(plan, other);
    if (own != others || own == READY) return own < others;
    return tg_health_is_better(&plan->state->targets[target]->health, &plan->state->targets[other]->health);
}

static void sort_by_standing(tg_plan *plan) {
    for (size_t from = 1; from < plan->order_count; from++) {
        size_t to = from;
        while (to && goes_before(plan, plan->order[from], plan->order[to - 1])) to--;
        move_target(plan->order, from, to);
    }
}

/* The chosen one comes first, and the one that should get the most after it. */
static void balance(tg_plan *plan, size_t count, const tg_prefix_keys *prefixes) {
    tg_candidate candidates[TG_MAX_TARGETS];
    for (size_t i = 0; i < count; i++) {
        tg_target_memory *memory = plan->state->targets[plan->order[i]];
        candidates[i] = (tg_candidate){.id = memory->id,
                                       .weight = plan->route->targets[plan->order[i]].weight,
                                       .median_ns = memory->pace[plan->streamed].median_ns,
                                       .in_flight = memory->health.in_flight,
                                       .turn = &memory->turn};
    }
    size_t first = tg_balance(candidates, count, &plan->state->memory->affinity, prefixes), second = first ? 0 : 1;
    for (size_t i = 0; i < count; i++)
        if (i != first && candidates[i].share > candidates[second].share) second = i;
    move_target(plan->order, second, 0);
    move_target(plan->order, first + (first < second), 0);
}

static void place_fallbacks(tg_plan *plan, const tg_routing *routing) {
    size_t to = 1;
    for (size_t from = 1; from < plan->order_count; from++)
        if (is_among(routing->targets, routing->count, plan->order[from]) &&
            standing_of(plan, plan->order[from]) == READY)
            move_target(plan->order, from, to++);
}

/* A bit for each target that would have had a chance of this request if it were healthy. */
static uint32_t contenders(const tg_plan *plan, size_t weighted) {
    uint32_t targets = 0;
    for (size_t i = 0; i < plan->order_count; i++) {
        targets |= 1U << plan->order[i];
        if (i + 1 >= weighted && standing_of(plan, plan->order[i]) == READY) break;
    }
    return targets;
}

static void consider_probe(tg_plan *plan, uint32_t targets) {
    for (size_t i = 1; i < plan->order_count; i++) {
        size_t target = plan->order[i];
        tg_health *health = &plan->state->targets[target]->health;
        if (!(targets >> target & 1) || standing_of(plan, target) != DOWN) continue;
        if (!tg_health_wants_probe(health, plan->start_at_ns)) continue;
        if (!tg_budget_allows_probe(&plan->state->memory->budget, health->probes_in_flight)) continue;
        tg_health_begin_probe(health, plan->start_at_ns);
        move_target(plan->order, i, 0);
        plan->probes = true;
        return;
    }
}

static uint32_t forget_unneeded(const tg_plan *plan, uint32_t needed) {
    uint32_t forgotten = 0;
    for (size_t i = 0; i < plan->order_count; i++) {
        size_t target = plan->order[i];
        if (!(needed >> target & 1) && tg_health_forget(&plan->state->targets[target]->health, plan->start_at_ns))
            forgotten |= 1U << target;
    }
    return forgotten;
}

/* Gives a bit for each target that became healthy. */
static uint32_t set_order(tg_plan *plan, const tg_demand *demand, size_t weighted, const tg_prefix_keys *prefixes) {
    size_t ready = 0;
    for (size_t i = 0; i < weighted; i++) ready += standing_of(plan, plan->order[i]) == READY;
    uint32_t probed = contenders(plan, weighted);
    sort_by_standing(plan);
    if (ready > 1) balance(plan, ready, prefixes);
    if (weighted) place_fallbacks(plan, &demand->routing);
    consider_probe(plan, probed);
    return forget_unneeded(plan, probed);
}

void tg_plan_begin(tg_plan *plan, tg_policy *policy, const tg_demand *demand) {
    const tg_route *route = demand->route;
    int64_t deadline_ns = route->deadline_ns[demand->streamed];
    if (demand->deadline_ns > 0) deadline_ns = tg_min(deadline_ns, demand->deadline_ns);
    *plan = (tg_plan){.route = route,
                      .start_at_ns = demand->start_at_ns,
                      .deadline_at_ns = demand->start_at_ns + deadline_ns,
                      .is_rushed = deadline_ns < route->deadline_ns[demand->streamed] && !demand->deadline_is_usual,
                      .committed = -1,
                      .state = &policy->routes[route->index],
                      .streamed = demand->streamed};
    size_t weighted = set_wanted_order(plan, demand);
    tg_prefix_keys prefixes = weighted && demand->prompt ? tg_prefix_keys_of(demand->prompt) : (tg_prefix_keys){0};
    tg_route_lock(plan->state);
    tg_route_unlock(plan->state, set_order(plan, demand, weighted, &prefixes));
}
