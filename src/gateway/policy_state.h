/* What the files of the policy share. Each kind of memory is counted, since a reload hands it on to the next policy
 * while requests of the last one still use it. */
#pragma once

#include <pthread.h>

#include "gateway/balance.h"
#include "gateway/budget.h"
#include "gateway/health.h"
#include "gateway/pace.h"
#include "gateway/policy.h"

typedef struct {
    atomic_size_t references;
    _Atomic int64_t rests_until_ns;
} tg_upstream_memory;

/* Under its route's lock. */
typedef struct {
    atomic_size_t references;
    uint16_t id; /* stays the same through reloads */
    tg_health health;
    tg_pace pace[2]; /* indexed by whether the reply is streamed */
    double turn;     /* for tg_balance */
    int64_t failures_in_a_row;
    int64_t unanswered_in_a_row; /* attempts that timed out or had to be rescued, since its last output */
    int64_t answered_at_ns;
    bool has_succeeded;
} tg_target_memory;

static inline bool tg_target_hangs(const tg_target_memory *memory) { return memory->unanswered_in_a_row >= 5; }

typedef struct {
    atomic_size_t references;
    pthread_mutex_t lock;
    tg_budget budget;
    tg_affinity affinity;
    uint16_t last_id;
} tg_route_memory;

typedef struct tg_route_state {
    tg_policy *policy;
    const tg_route *route;
    double share; /* of extra attempts */
    tg_route_memory *memory;
    tg_target_memory *targets[TG_MAX_TARGETS];
} tg_route_state;

struct tg_policy {
    tg_gateway_config *config;
    tg_upstream_memory **upstreams;
    tg_route_state *routes;
    tg_shift_cb *on_shift;
    void *user;
};

static inline void tg_route_lock(const tg_route_state *state) { pthread_mutex_lock(&state->memory->lock); }
/* Then tells the watcher of the targets that have a bit in `shifted`. */
void tg_route_unlock(const tg_route_state *state, uint32_t shifted);

static inline tg_upstream_memory *tg_upstream_memory_of(const tg_route_state *state, size_t target) {
    return state->policy->upstreams[state->route->targets[target].upstream->index];
}
static inline bool tg_target_rests(const tg_route_state *state, size_t target, int64_t now_ns) {
    return now_ns < tg_upstream_memory_of(state, target)->rests_until_ns;
}

static inline bool tg_why_draws_on_budget(tg_why why) {
    return why == TG_WHY_RETRY || why == TG_WHY_HEDGE || why == TG_WHY_DEADLINE;
}

/* With the lock held: blames running attempts for each rule that their silence has broken, and gives a bit for each
 * target that shifted. Lowers *wake_at_ns to when the next one would be. */
uint32_t tg_plan_note_silence(tg_plan *plan, int64_t now_ns, int64_t *wake_at_ns);
