/* When a request's next attempt starts, and on which target. All but tg_plan_next runs under the route's lock. */
#include "base/clock.h"
#include "gateway/policy_state.h"

enum { NONE = -1, MOST_RUNNING = 3, MOST_REPEATS = TG_MAX_ATTEMPTS - TG_MAX_TARGETS };
static const int64_t never = INT64_MAX, shortest_recheck_ns = 10 * TG_MS, least_patience_ns = TG_SECOND;

static tg_target_memory *memory_of(const tg_plan *plan, int target) { return plan->state->targets[target]; }
static const tg_pace *pace_of(const tg_plan *plan, int target) {
    return &memory_of(plan, target)->pace[plan->streamed];
}
static tg_budget *budget_of(const tg_plan *plan) { return &plan->state->memory->budget; }
static bool was_tried(const tg_plan *plan, int target) { return plan->tried >> target & 1; }

static tg_next start(tg_plan *plan, int target, tg_why why, int64_t now_ns) {
    tg_target_memory *memory = memory_of(plan, target);
    /* Not before, or requests that the gateway turns away in an overload would pay for extra calls. */
    if (!plan->attempt_count) tg_budget_earn(budget_of(plan), plan->state->share, now_ns);
    if (tg_why_draws_on_budget(why)) tg_budget_spend(budget_of(plan));
    tg_health_start(&memory->health, plan->streamed);
    memory->health.probes_in_flight += why == TG_WHY_PROBE;
    plan->tried |= 1U << target;
    plan->running++;
    plan->attempts[plan->attempt_count] = (tg_attempt){.start_at_ns = now_ns,
                                                       .output_at_ns = TG_UNKNOWN,
                                                       .end_at_ns = TG_UNKNOWN,
                                                       .target = (uint8_t)target,
                                                       .why = (uint8_t)why,
                                                       .doubted = tg_target_hangs(memory)};
    return (tg_next){TG_NEXT_START, plan->attempt_count++, &plan->route->targets[target], now_ns, NULL};
}

static bool may_repeat(const tg_plan *plan, int target, int64_t now_ns) {
    return plan->attempt_count - (size_t)__builtin_popcount(plan->tried) < MOST_REPEATS &&
           !(plan->spent >> target & 1) && !tg_target_rests(plan->state, (size_t)target, now_ns);
}

static tg_why why_untried(const tg_plan *plan) {
    for (size_t i = 0; i < plan->attempt_count; i++)
        if (plan->attempts[i].state != TG_ATTEMPT_SKIPPED) return TG_WHY_FALLBACK;
    return plan->probes && !plan->attempt_count ? TG_WHY_PROBE : TG_WHY_FIRST;
}

static tg_next next_when_none_runs(tg_plan *plan, int64_t now_ns) {
    int untried = NONE;
    /* An upstream may have asked for a rest since the order was set. */
    for (int i = plan->order_count - 1, rests = true; i >= 0; i--) {
        bool this_rests = tg_target_rests(plan->state, plan->order[i], now_ns);
        if (was_tried(plan, plan->order[i]) || (this_rests && !rests && plan->attempt_count)) continue;
        untried = plan->order[i];
        rests = this_rests;
    }
    if (untried != NONE) return start(plan, untried, why_untried(plan), now_ns);
    for (size_t i = 0; i < plan->order_count && tg_budget_allows(budget_of(plan), TG_NEED_RESCUE); i++) {
        /* Only a failure that is unusual for its target is likely to be over at once. */
        int target = plan->order[i];
        const tg_target_memory *memory = memory_of(plan, target);
        if (memory->has_succeeded && memory->failures_in_a_row <= 1 && !memory->health.is_down &&
            may_repeat(plan, target, now_ns) &&
            tg_pace_may_make(pace_of(plan, target), plan->deadline_at_ns - now_ns, now_ns))
            return start(plan, target, TG_WHY_RETRY, now_ns);
    }
    return (tg_next){.kind = TG_NEXT_EXHAUSTED};
}

static const tg_attempt *newest_running(const tg_plan *plan) {
    const tg_attempt *attempt = &plan->attempts[plan->attempt_count - 1];
    while (attempt->state != TG_ATTEMPT_RUNNING) attempt--;
    return attempt;
}

/* Without hedging, a target gets a second attempt only in the place of others that are unfit or have failed. */
static bool may_overlap_itself(const tg_plan *plan, int target) {
    if (plan->route->hedge > 0) return true;
    const tg_target_memory *memory = memory_of(plan, target);
    bool is_likely_to_answer = newest_running(plan)->target == target || memory->failures_in_a_row <= 1;
    return plan->order_count > 1 && plan->running == 1 && memory->has_succeeded && is_likely_to_answer;
}

typedef struct {
    bool tried, down;
} pick;

static int pick_target(const tg_plan *plan, pick wanted, int64_t now_ns) {
    for (size_t i = 0; i < plan->order_count; i++) {
        int target = plan->order[i];
        if (was_tried(plan, target) != wanted.tried || memory_of(plan, target)->health.is_down != wanted.down ||
            tg_target_rests(plan->state, (size_t)target, now_ns))
            continue;
        if (wanted.tried && !(may_overlap_itself(plan, target) && may_repeat(plan, target, now_ns))) continue;
        if (wanted.tried && wanted.down &&
            (plan->running > 1 || plan->probes || tg_target_hangs(memory_of(plan, target))))
            continue;
        if (tg_pace_may_make(pace_of(plan, target), plan->deadline_at_ns - now_ns, now_ns)) return target;
    }
    return NONE;
}

/* A healthy target's second attempt is a better bet than the first on one that is down. */
static int overlap_target(const tg_plan *plan, int64_t now_ns) {
    static const pick picks[] = {{0}, {.tried = true}, {.down = true}, {.tried = true, .down = true}};
    int target = NONE;
    for (size_t i = 0; i < TG_COUNT(picks) && target == NONE; i++) target = pick_target(plan, picks[i], now_ns);
    return target;
}

static int64_t safe_start_at_ns(const tg_plan *plan, int target) {
    return plan->deadline_at_ns - tg_pace_lead_ns(pace_of(plan, target), plan->deadline_at_ns - plan->start_at_ns);
}

/* As late as is safe, or later while the running attempt is no slower than usual. */
static int64_t rescue_at_ns(const tg_plan *plan, const tg_attempt *running, int target) {
    const tg_pace *pace = pace_of(plan, running->target);
    int64_t safe_at_ns = safe_start_at_ns(plan, target), since_ns = running->start_at_ns;
    /* An attempt that began late, and of which nothing is known, gets half of what was left. */
    if (pace->median_ns == TG_UNKNOWN && safe_at_ns <= since_ns && running != plan->attempts)
        return since_ns + (plan->deadline_at_ns - since_ns) / 2;
    if (tg_pace_is_at_risk(pace, tg_max(safe_at_ns - since_ns, 0), plan->deadline_at_ns - since_ns)) return safe_at_ns;
    return since_ns + pace->unusual_ns;
}

/* A probe runs alone until it has broken a rule, is far slower than either target is, or endangers the deadline. */
static int64_t cover_at_ns(const tg_plan *plan, const tg_attempt *probe, int target) {
    int64_t usual_ns = tg_max(pace_of(plan, probe->target)->usual_ns, pace_of(plan, target)->usual_ns);
    /* Now and then it gets longer, in case it has come back slower than it was. */
    int64_t patience_ns = tg_max(2 * usual_ns, least_patience_ns)
                          << memory_of(plan, probe->target)->health.setbacks % 4;
    for (size_t i = 0; i < plan->route->healthy.count; i++) {
        int64_t limit_ns = tg_silence_limit_ns(&plan->route->healthy.items[i], plan->streamed);
        if (limit_ns != TG_UNKNOWN) patience_ns = tg_min(patience_ns, limit_ns);
    }
    return tg_min(probe->start_at_ns + patience_ns, safe_start_at_ns(plan, target));
}

static bool is_due(int64_t at_ns, int64_t now_ns, int64_t *wake_at_ns) {
    if (at_ns > now_ns) *wake_at_ns = tg_min(*wake_at_ns, at_ns);
    return at_ns <= now_ns;
}

static void recheck_soon(const tg_attempt *running, int64_t now_ns, int64_t *wake_at_ns) {
    is_due(now_ns + tg_max((now_ns - running->start_at_ns) / 8, shortest_recheck_ns), now_ns, wake_at_ns);
}

/* Once traffic has shifted, an attempt that has itself broken a rule is not left to wait for a far deadline. */
static bool is_stranded(const tg_plan *plan, const tg_attempt *running, int target, int64_t now_ns,
                        int64_t *wake_at_ns) {
    if (!running->judged) return false;
    recheck_soon(running, now_ns, wake_at_ns);
    int64_t median_ns = pace_of(plan, target)->median_ns;
    return memory_of(plan, running->target)->health.is_down && !memory_of(plan, target)->health.is_down &&
           median_ns != TG_UNKNOWN && median_ns < (now_ns - running->start_at_ns) / 2;
}

static bool rescue_is_due(const tg_plan *plan, const tg_attempt *running, int target, int64_t now_ns,
                          int64_t *wake_at_ns) {
    return is_due(rescue_at_ns(plan, running, target), now_ns, wake_at_ns) ||
           is_stranded(plan, running, target, now_ns, wake_at_ns);
}

/* No budget covers all that wait for a target that hangs. Giving up on it is a fallback: nothing overlaps. The other
 * must be answering, so that an overload of both moves nothing. */
static bool may_give_up(const tg_plan *plan, const tg_attempt *running, int target) {
    const tg_target_memory *silent = memory_of(plan, running->target), *other = memory_of(plan, target);
    return plan->running == 1 && tg_target_hangs(silent) && !was_tried(plan, target) && !other->health.is_down &&
           !other->unanswered_in_a_row && other->answered_at_ns > silent->answered_at_ns;
}

/* The emptier the budget, the later an attempt has to be, so what is left goes to those that are surely stuck. */
static bool hedge_is_due(const tg_plan *plan, const tg_attempt *running, int64_t now_ns, int64_t *wake_at_ns) {
    static const int64_t percent_of_point[] = {[TG_NEED_SLOW] = 100, [TG_NEED_SLOWER] = 120, [TG_NEED_STUCK] = 200};
    const tg_pace *pace = pace_of(plan, running->target);
    /* Other requests may measure the target while this one waits. */
    if (tg_pace_is_young(pace)) recheck_soon(running, now_ns, wake_at_ns);
    for (tg_need need = TG_NEED_SLOW; need <= TG_NEED_STUCK && pace->hedge_ns != TG_UNKNOWN; need++) {
        if (!is_due(running->start_at_ns + pace->hedge_ns * percent_of_point[need] / 100, now_ns, wake_at_ns)) break;
        if (tg_budget_allows(budget_of(plan), need)) return true;
        if (need == TG_NEED_STUCK) recheck_soon(running, now_ns, wake_at_ns);
    }
    return false;
}

static tg_next wait_until(int64_t at_ns) { return (tg_next){.kind = TG_NEXT_WAIT, .wake_at_ns = at_ns}; }

static tg_next wait_for_a_rest_to_end(const tg_plan *plan, int64_t now_ns, int64_t wake_at_ns) {
    for (size_t i = 0; i < plan->order_count; i++)
        is_due(tg_upstream_memory_of(plan->state, plan->order[i])->rests_until_ns, now_ns, &wake_at_ns);
    return wait_until(wake_at_ns);
}

static tg_next rescue(tg_plan *plan, const tg_attempt *running, int target, int64_t now_ns, int64_t wake_at_ns) {
    if (tg_budget_allows(budget_of(plan), was_tried(plan, target) ? TG_NEED_STUCK : TG_NEED_RESCUE))
        return start(plan, target, TG_WHY_DEADLINE, now_ns);
    if (may_give_up(plan, running, target)) {
        tg_next next = start(plan, target, TG_WHY_FALLBACK, now_ns);
        next.replaces = running;
        return next;
    }
    /* Other requests may earn it an attempt, or show that its target hangs. */
    recheck_soon(running, now_ns, &wake_at_ns);
    is_due(now_ns + tg_max((plan->deadline_at_ns - now_ns) / 8, shortest_recheck_ns), now_ns, &wake_at_ns);
    return wait_until(wake_at_ns);
}

static tg_next next_while_running(tg_plan *plan, int64_t now_ns, int64_t wake_at_ns) {
    const tg_attempt *running = newest_running(plan);
    int target = plan->running < MOST_RUNNING ? overlap_target(plan, now_ns) : NONE;
    if (target == NONE) return wait_for_a_rest_to_end(plan, now_ns, wake_at_ns);
    if (running->why == TG_WHY_PROBE) {
        if (is_due(cover_at_ns(plan, running, target), now_ns, &wake_at_ns))
            return start(plan, target, TG_WHY_DEADLINE, now_ns);
    } else if (rescue_is_due(plan, running, target, now_ns, &wake_at_ns)) {
        return rescue(plan, running, target, now_ns, wake_at_ns);
    } else if (plan->route->hedge > 0 && hedge_is_due(plan, running, now_ns, &wake_at_ns)) {
        return start(plan, target, TG_WHY_HEDGE, now_ns);
    }
    return wait_until(wake_at_ns);
}

tg_next tg_plan_next(tg_plan *plan, int64_t now_ns) {
    if (plan->committed >= 0)
        return (tg_next){.kind = plan->running ? TG_NEXT_WAIT : TG_NEXT_EXHAUSTED, .wake_at_ns = never};
    if (now_ns >= plan->deadline_at_ns) return (tg_next){.kind = TG_NEXT_DEADLINE};
    int64_t wake_at_ns = plan->deadline_at_ns;
    tg_route_lock(plan->state);
    uint32_t shifted = tg_plan_note_silence(plan, now_ns, &wake_at_ns);
    tg_next next = plan->running ? next_while_running(plan, now_ns, wake_at_ns) : next_when_none_runs(plan, now_ns);
    tg_route_unlock(plan->state, shifted);
    return next;
}
