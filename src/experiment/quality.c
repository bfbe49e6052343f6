/* Part one: shard after shard, with a look at the standings after each. */
#include <stdlib.h>

#include "experiment/runner.h"

void tg_stop_the_weak(tg_runner *runner) {
    tg_result_conclude(&runner->result);
    for (size_t i = 0; i < runner->result.count; i++) {
        tg_candidate *candidate = &runner->result.candidates[i];
        if (!candidate->ending.len && candidate->standing.verdict == TG_FAIL)
            tg_stop_candidate(runner, i, false, tg_buf_str(&candidate->why));
    }
}

bool tg_quality_has_work(const tg_runner *runner) {
    for (size_t i = 0; i < runner->result.count; i++)
        if (tg_has_shards_to_go(&runner->result, i)) return true;
    return false;
}

/* Some candidates on one shard. */
typedef struct {
    int64_t shard;
    size_t *members, count;
    size_t step, steps;
} shard_round;

/* Whoever is furthest behind goes next, which is how a clone catches up. With a setup command it is one at a time. */
static void plan_round(const tg_runner *runner, shard_round *next) {
    const tg_result *result = &runner->result;
    next->shard = INT64_MAX;
    for (size_t i = 0; i < result->count; i++) {
        if (!tg_has_shards_to_go(result, i)) continue;
        int64_t shard = tg_shards_done(result, &result->candidates[i]);
        bool stays_up = runner->is_set_up && result->ledger->set_up == (int64_t)i;
        if (runner->spec.setup.command && next->count && !stays_up) continue;
        if (shard < next->shard || stays_up) *next = (shard_round){shard, .members = next->members};
        if (shard == next->shard) next->members[next->count++] = i;
    }
    if (next->count)
        next->steps = next->count * (tg_shard_start(result, next->shard + 1) - tg_shard_start(result, next->shard));
}

/* While failures may be an outage, it goes on past the shard's end, one task at a time, to find out. */
static bool has_a_step(const tg_runner *runner, const shard_round *self) {
    size_t tasks_left = runner->result.tasks.count - tg_shard_start(&runner->result, self->shard);
    return self->step < self->steps || (runner->doubt_count && !runner->busy && self->step < self->count * tasks_left);
}

/* Task by task, and each with another candidate first, so that none always finds the server's cache warm. */
static bool start_task(tg_runner *runner, void *user) {
    shard_round *self = user;
    const tg_result *result = &runner->result;
    while (has_a_step(runner, self)) {
        size_t task = tg_shard_start(result, self->shard) + self->step / self->count;
        size_t candidate = self->members[(self->step++ + task) % self->count];
        if (result->candidates[candidate].cells[task].stage == TG_CELL_SCORED ||
            !tg_has_shards_to_go(result, candidate))
            continue;
        tg_task_job_start(runner, candidate, task, NULL);
        return true;
    }
    return false;
}

static bool connect_to(tg_runner *runner, const tg_callee *callee, int64_t connections, tg_error *problem) {
    return !callee->server || tg_callee_connect(runner, callee, connections, problem);
}

bool tg_make_ready(tg_runner *runner, size_t candidate, int64_t connections) {
    if (!tg_set_up(runner, candidate)) return false;
    tg_error problem;
    if (connect_to(runner, &runner->entries[candidate].callee, connections, &problem)) return true;
    const tg_candidate *self = &runner->result.candidates[candidate];
    if (problem.kind && self->lineage == TG_FROM_CLONE && !self->was_served &&
        !runner->entries[candidate].callee.server->has_answered)
        tg_stop_candidate(runner, candidate, false, problem.message);
    else if (problem.kind)
        tg_runner_fail(runner, &problem);
    return false;
}

static void run_round(tg_runner *runner, shard_round *self) {
    for (size_t i = 0; i < self->count; i++) tg_make_ready(runner, self->members[i], 1);
    tg_error problem;
    for (size_t i = 0; i < TG_MAX_SCORERS && tg_runner_goes_on(runner); i++)
        if (!connect_to(runner, &runner->scorers[i].judge, 1, &problem) && problem.kind)
            tg_runner_fail(runner, &problem);
    snprintf(runner->activity, sizeof runner->activity, "shard %d of %d%s%s", (int)self->shard + 1,
             (int)runner->result.terms.shards, self->count == 1 ? " for " : "",
             self->count == 1 ? runner->result.candidates[self->members[0]].name : "");
    tg_runner_work(runner, runner->spec.concurrency, start_task, self);
    tg_stop_the_weak(runner);
    if (tg_runner_goes_on(runner)) tg_runner_end_step(runner);
}

void tg_run_quality(tg_runner *runner) {
    tg_stop_the_weak(runner);
    for (bool has_more = true; has_more && tg_runner_look_up(runner);) {
        tg_take_orders(runner);
        tg_auto_clone(runner);
        shard_round next = {.members = tg_alloc(runner->result.count, sizeof(size_t))};
        plan_round(runner, &next);
        has_more = next.count;
        if (has_more) run_round(runner, &next);
        free(next.members);
    }
}
