/* What the policy learns from each attempt, and how a record tells of them. */
#include "base/alloc.h"
#include "base/clock.h"
#include "gateway/policy_state.h"

/* A wrong or hostile Retry-After must not take an upstream away for long. */
static const int64_t longest_rest_ns = 60 * TG_SECOND;

static tg_target_memory *memory_of(const tg_plan *plan, const tg_attempt *attempt) {
    return plan->state->targets[attempt->target];
}

static void add_wait(const tg_plan *plan, const tg_attempt *attempt, bool ended, int64_t now_ns) {
    tg_pace_add(&memory_of(plan, attempt)->pace[plan->streamed], now_ns - attempt->start_at_ns, ended,
                plan->state->share, now_ns);
}

void tg_plan_commit(tg_plan *plan, size_t attempt, int64_t now_ns) {
    plan->committed = (int)attempt;
    plan->attempts[attempt].output_at_ns = now_ns;
    tg_route_lock(plan->state);
    add_wait(plan, &plan->attempts[attempt], true, now_ns);
    tg_target_memory *memory = memory_of(plan, &plan->attempts[attempt]);
    memory->unanswered_in_a_row = 0;
    memory->answered_at_ns = now_ns;
    tg_route_unlock(plan->state, 0);
}

/* As if the attempt had been a call of its own. It borrows from `call`, which may be NULL. */
static tg_record record_of(const tg_plan *plan, const tg_attempt *attempt, tg_outcome outcome, const tg_record *call,
                           int64_t now_ns) {
    tg_record record = {0};
    tg_record_reset(&record);
    record.outcome = outcome;
    record.streamed = plan->streamed;
    record.e2e_ns = tg_max(now_ns - attempt->start_at_ns, 0);
    if (attempt->output_at_ns == TG_UNKNOWN) return record;
    if (plan->streamed) record.ttft_ns = tg_max(attempt->output_at_ns - attempt->start_at_ns, 0);
    if (!call) return record;
    if (plan->streamed && call->ttfa_ns >= 0) record.ttfa_ns = record.ttft_ns + call->ttfa_ns - call->ttft_ns;
    record.tpot_ns = call->tpot_ns;
    record.gaps_us = call->gaps_us;
    record.gap_count = call->gap_count;
    record.tokens = call->tokens;
    record.chars = call->chars;
    record.first_chars = call->first_chars;
    record.finish_reason = call->finish_reason;
    return record;
}

static uint32_t note(const tg_plan *plan, const tg_attempt *attempt, tg_observation seen, int64_t now_ns) {
    tg_target_memory *memory = memory_of(plan, attempt);
    seen.start_at_ns = attempt->start_at_ns;
    if (!tg_health_note(&memory->health, &seen, now_ns)) return 0;
    for (size_t i = 0; memory->health.is_down && i < TG_COUNT(memory->pace); i++) tg_pace_doubt(&memory->pace[i]);
    return 1U << attempt->target;
}

uint32_t tg_plan_note_silence(tg_plan *plan, int64_t now_ns, int64_t *wake_at_ns) {
    const tg_rules *rules = &plan->route->healthy;
    uint32_t shifted = 0;
    for (tg_attempt *attempt = plan->attempts; attempt < plan->attempts + plan->attempt_count; attempt++) {
        unsigned broken = 0;
        for (size_t i = 0; i < rules->count && attempt->state == TG_ATTEMPT_RUNNING; i++) {
            int64_t limit_ns = tg_silence_limit_ns(&rules->items[i], plan->streamed);
            if (limit_ns == TG_UNKNOWN || attempt->judged >> i & 1) continue;
            if (now_ns - attempt->start_at_ns >= limit_ns)
                broken |= 1U << i;
            else
                *wake_at_ns = tg_min(*wake_at_ns, attempt->start_at_ns + limit_ns);
        }
        if (!broken) continue;
        attempt->judged |= (uint8_t)broken;
        tg_record so_far = record_of(plan, attempt, TG_CANCELLED, NULL, now_ns);
        shifted |= note(plan, attempt, (tg_observation){.record = &so_far, .rules = broken}, now_ns);
    }
    return shifted;
}

static bool was_rescued(const tg_plan *plan, const tg_attempt *attempt) {
    const tg_attempt *winner = plan->committed >= 0 ? &plan->attempts[plan->committed] : attempt;
    return winner > attempt && winner->why == TG_WHY_DEADLINE;
}

static bool went_unanswered(const tg_plan *plan, const tg_attempt *attempt) {
    return attempt->output_at_ns == TG_UNKNOWN &&
           (attempt->state == TG_ATTEMPT_TIMED_OUT || was_rescued(plan, attempt));
}

/* An attempt is late for the route's own deadline when it ran for most of that and then timed out, or lost to the one
 * that came to the rescue. One that began late, lost to a hedge or had an impatient caller blames nobody. */
static bool was_late(const tg_plan *plan, const tg_attempt *attempt) {
    int64_t deadline_ns = plan->deadline_at_ns - plan->start_at_ns;
    if (attempt->output_at_ns != TG_UNKNOWN) return attempt->state == TG_ATTEMPT_TIMED_OUT;
    if (plan->is_rushed) return false;
    if (was_rescued(plan, attempt) && attempt->why == TG_WHY_PROBE) return true;
    /* A rescuer that needs a long lead often wins early, and would hide a target that hangs. */
    bool still_hangs = attempt->doubted && attempt == plan->attempts && tg_target_hangs(memory_of(plan, attempt));
    return went_unanswered(plan, attempt) &&
           (still_hangs || attempt->end_at_ns - attempt->start_at_ns >= deadline_ns / 4 * 3);
}

/* Where the model's name is the caller's own, so is a 404. */
static bool tells_of_health(const tg_plan *plan, const tg_attempt *attempt) {
    bool passes_any_model = plan->route->name[0] == '*' && !plan->route->targets[attempt->target].model;
    if (attempt->state == TG_ATTEMPT_FAILED) return attempt->status != 404 || !passes_any_model;
    return attempt->state == TG_ATTEMPT_OK || attempt->state == TG_ATTEMPT_TIMED_OUT ||
           attempt->state == TG_ATTEMPT_CANCELLED;
}

static tg_outcome outcome_of(const tg_attempt *attempt) {
    switch (attempt->state) {
    case TG_ATTEMPT_OK: return TG_OK;
    case TG_ATTEMPT_TIMED_OUT: return TG_TIMEOUT;
    case TG_ATTEMPT_CANCELLED: return TG_CANCELLED;
    default: return TG_ERROR;
    }
}

static uint32_t learn(const tg_plan *plan, const tg_attempt *attempt, const tg_attempt_end *end) {
    tg_target_memory *memory = memory_of(plan, attempt);
    int64_t now_ns = attempt->end_at_ns;
    tg_outcome outcome = outcome_of(attempt);
    bool is_strike = outcome == TG_ERROR || (outcome != TG_OK && was_late(plan, attempt));
    if (outcome == TG_TIMEOUT && !is_strike) outcome = TG_CANCELLED;
    if (attempt->output_at_ns == TG_UNKNOWN && outcome != TG_ERROR) add_wait(plan, attempt, outcome == TG_OK, now_ns);
    memory->unanswered_in_a_row += went_unanswered(plan, attempt);
    memory->has_succeeded |= outcome == TG_OK;
    memory->failures_in_a_row = outcome == TG_OK ? 0 : memory->failures_in_a_row + (outcome == TG_ERROR);
    tg_record record = end->held_back && !is_strike
                           ? record_of(plan, attempt, TG_CANCELLED, NULL, attempt->output_at_ns)
                           : record_of(plan, attempt, outcome, end->record, now_ns);
    tg_observation seen = {.record = &record,
                           .rules = ~(unsigned)attempt->judged,
                           .is_over = true,
                           .has_missed = attempt->judged,
                           .is_strike = is_strike};
    return note(plan, attempt, seen, now_ns);
}

static void rest(const tg_plan *plan, const tg_attempt *attempt, int64_t for_ns) {
    _Atomic int64_t *rests_until_ns = &tg_upstream_memory_of(plan->state, attempt->target)->rests_until_ns;
    int64_t until_ns = attempt->end_at_ns + tg_min(for_ns, longest_rest_ns), known_ns = *rests_until_ns;
    while (known_ns < until_ns && !atomic_compare_exchange_weak(rests_until_ns, &known_ns, until_ns)) continue;
}

void tg_plan_end_attempt(tg_plan *plan, size_t index, const tg_attempt_end *end, int64_t now_ns) {
    tg_attempt *attempt = &plan->attempts[index];
    attempt->state = (uint8_t)end->state;
    attempt->fault = (uint8_t)end->fault;
    attempt->status = (int16_t)tg_min(tg_max(end->status, 0), INT16_MAX);
    attempt->end_at_ns = now_ns;
    plan->running--;
    bool may_be_passing = end->state == TG_ATTEMPT_FAILED && attempt->status / 100 != 4 && end->fault != TG_FAULT_TLS &&
                          end->fault != TG_FAULT_TOO_LARGE;
    if (!may_be_passing) plan->spent |= 1U << attempt->target;
    if (end->state == TG_ATTEMPT_FAILED && end->retry_after_ns > 0) rest(plan, attempt, end->retry_after_ns);

    tg_route_lock(plan->state);
    tg_health *health = &memory_of(plan, attempt)->health;
    health->in_flight--;
    health->probes_in_flight -= attempt->why == TG_WHY_PROBE;
    if (end->state == TG_ATTEMPT_SKIPPED && tg_why_draws_on_budget(attempt->why))
        tg_budget_refund(&plan->state->memory->budget);
    tg_route_unlock(plan->state, tells_of_health(plan, attempt) ? learn(plan, attempt, end) : 0);
}

static tg_record_attempt describe_attempt(const tg_plan *plan, const tg_attempt *attempt) {
    const tg_route_target *target = &plan->route->targets[attempt->target];
    bool has_ttft = plan->streamed && attempt->output_at_ns != TG_UNKNOWN;
    return (tg_record_attempt){.upstream = target->upstream->name,
                               .model = target->model,
                               .why = attempt->why,
                               .outcome = outcome_of(attempt),
                               .error = attempt->fault,
                               .blameless = outcome_of(attempt) == TG_ERROR && !tells_of_health(plan, attempt),
                               .status = attempt->status ? attempt->status : TG_UNKNOWN,
                               .start_ns = tg_max(attempt->start_at_ns - plan->start_at_ns, 0),
                               .ttft_ns =
                                   has_ttft ? tg_max(attempt->output_at_ns - attempt->start_at_ns, 0) : TG_UNKNOWN,
                               .e2e_ns = tg_max(attempt->end_at_ns - attempt->start_at_ns, 0)};
}

void tg_plan_describe(const tg_plan *plan, int speaker, tg_record *record) {
    record->route.len = record->upstream.len = record->try_count = 0;
    record->was_routed = true;
    tg_buf_add_str(&record->route, plan->route->name);
    if (plan->attempt_count > record->try_capacity)
        record->tries = tg_grow(record->tries, &record->try_capacity, plan->attempt_count, sizeof *record->tries);
    for (size_t i = 0; i < plan->attempt_count; i++) {
        if (plan->attempts[i].state == TG_ATTEMPT_SKIPPED) continue;
        tg_record_attempt *described = &record->tries[record->try_count++];
        *described = describe_attempt(plan, &plan->attempts[i]);
        described->answered = (int)i == speaker;
        if (described->answered) tg_buf_add_str(&record->upstream, described->upstream);
    }
}
