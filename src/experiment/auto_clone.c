/* `auto`: once the grid has run a third of its shards, its leaders are cloned along the further values. */
#include "experiment/runner.h"

/* The best in quality, which a further value may make fast enough; and the fastest that looks good enough. */
enum { LEADERS = 2 };

size_t tg_auto_most_clones(const tg_grid *grid) {
    return (tg_grid_size(grid) > 1 ? LEADERS : 1) * tg_grid_auto_count(grid);
}

static bool is_due(const tg_result *result) {
    for (const tg_candidate *each = result->candidates; each < result->candidates + result->count; each++) {
        bool is_behind = 3 * tg_shards_done(result, each) < result->terms.shards;
        if (each->lineage == TG_FROM_AUTO || (each->lineage == TG_FROM_GRID && !each->ending.len && is_behind))
            return false;
    }
    return true;
}

static bool looks_good_enough(const tg_result *result, const tg_candidate *candidate) {
    const tg_rules *rules = &result->terms.rules;
    for (const tg_rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
        double difference = candidate == result->candidates ? 0 : candidate->standing.difference.mean;
        if (rule->stat == TG_STAT_QUALITY &&
            !tg_rule_holds(rule, rule->is_paired ? difference : candidate->standing.quality.mean))
            return false;
    }
    return !candidate->ending.len;
}

static void find_leaders(const tg_result *result, const tg_candidate *leaders[LEADERS]) {
    for (const tg_candidate *each = result->candidates; each < result->candidates + result->count; each++) {
        if (each->lineage != TG_FROM_GRID || each->stopped_by_user || !each->counted) continue;
        if (!leaders[0] || each->standing.quality.mean > leaders[0]->standing.quality.mean) leaders[0] = each;
        if (looks_good_enough(result, each) &&
            (!leaders[1] || tg_candidate_rank(result, each, &each->contended) <
                                tg_candidate_rank(result, leaders[1], &leaders[1]->contended)))
            leaders[1] = each;
    }
}

static void clone_along(tg_runner *runner, tg_variant leader) {
    const tg_grid *grid = &runner->spec.grid;
    for (size_t axis = 0; axis < grid->count; axis++)
        for (size_t i = 0; i < grid->axes[axis].count; i++) {
            tg_variant clone = leader;
            clone.at[axis] = i;
            tg_error problem;
            if (grid->axes[axis].choices[i].is_auto && !tg_add_entry(runner, &clone, &problem))
                tg_runner_note(runner, "auto leaves out a clone: %s", problem.message);
        }
}

void tg_auto_clone(tg_runner *runner) {
    const tg_result *result = &runner->result;
    if (!tg_grid_auto_count(&runner->spec.grid) || !is_due(result)) return;
    const tg_candidate *leaders[LEADERS] = {0};
    find_leaders(result, leaders);
    for (size_t i = 0; i < LEADERS; i++)
        if (leaders[i]) clone_along(runner, runner->entries[leaders[i] - result->candidates].variant);
    for (size_t i = result->count; i < runner->entry_count; i++)
        tg_runner_note(runner, "auto adds %s", tg_buf_str(&runner->entries[i].name));
    tg_announce(runner, TG_FROM_AUTO);
}
