/* Says before the first call what would otherwise show only after the last. */
#include <stdlib.h>

#include "experiment/freeze.h"
#include "experiment/runner.h"

/* A command may pass all its variables on without naming them, so this is no reason to refuse. */
static void note_unnamed_variables(tg_runner *runner) {
    tg_spec *spec = &runner->spec;
    const char *const commands[] = {spec->retrieve.command, spec->check.command, spec->setup.command};
    tg_texts placeholders = {0};
    tg_buf text = {0};
    tg_spec_add_placeholders(spec, &placeholders);
    for (size_t i = 0; i < placeholders.count; i++) tg_buf_printf(&text, "%s ", placeholders.items[i]);
    for (size_t i = 0; i < TG_COUNT(commands); i++) {
        tg_buf_add_str(&text, commands[i]);
        tg_add_scripts(spec, commands[i], &text);
    }
    for (const tg_axis *axis = spec->grid.axes; axis < spec->grid.axes + spec->grid.count; axis++)
        if (axis->kind == TG_AXIS_VARIABLE && !tg_slice_has_nocase(tg_buf_slice(&text), tg_slice_of(axis->key)))
            tg_runner_note(runner, "%s:%lld: no prompt and no command's script names the variable \"%s\"; is it used?",
                           spec->source.path, (long long)axis->node->line, axis->key);
    tg_buf_deinit(&text);
    free((void *)placeholders.items);
}

/* Tries a perfect baseline and a perfect rival, which says nothing of a rule that asks for a better one. */
static void note_too_few_tasks(const tg_runner *runner) {
    const tg_terms *terms = &runner->spec.terms;
    size_t tasks = runner->result.tasks.count, last = terms->planned_count > 1;
    tg_contest *contest = tg_contest_new(
        &(tg_contest_settings){tasks, (size_t)terms->planned_count, terms->confidence, .rules = &terms->rules});
    for (size_t i = 0; i <= last; i++) {
        tg_contest_join(contest, true);
        for (size_t task = 0; task < tasks; task++) tg_contest_add(contest, i, task, 1);
    }
    tg_standing best = tg_contest_standing(contest, last);
    if (best.verdict == TG_INCONCLUSIVE && !(best.rule->is_paired && best.rule->bound >= 0))
        tg_runner_note(
            runner,
            "%zu tasks cannot show %s, even for a candidate that %s; add tasks, widen the rule, or set confidence: 0",
            tasks, best.rule->text, best.rule->is_paired ? "always scores as the baseline does" : "makes no mistake");
    tg_contest_free(contest);
}

static void note_too_few_requests(const tg_runner *runner, const tg_rule *rule) {
    const tg_terms *terms = &runner->spec.terms;
    int64_t requests =
        terms->sweep.count ? terms->sweep.trials * terms->sweep.requests : (int64_t)runner->result.tasks.count;
    if (terms->confidence == 0 || !tg_rule_is_share(rule) || (rule->metric && !rule->metric->value)) return;
    double allowed = (double)tg_rule_allowed_misses(rule) / (double)TG_WHOLE;
    if (allowed > 0 && !tg_share_is_below(0, (double)requests, allowed, (tg_test){.confidence = terms->confidence}))
        tg_runner_note(runner, "%d requests cannot show %s, even if none misses; %s", (int)requests, rule->text,
                       terms->sweep.count ? "raise validate's requests" : "add validate");
}

static void note_unpriced(const tg_runner *runner) {
    for (size_t i = 0; runner->spec.prices.count && !runner->order.rescored && i < runner->entry_count; i++) {
        if (runner->entries[i].callee.price) continue;
        tg_runner_note(runner, "price has no entry for the model of %.*s, so its calls are left out of the cost",
                       TG_SLICE_ARG(tg_buf_slice(&runner->entries[i].name)));
        return;
    }
}

void tg_note_omens(tg_runner *runner) {
    const tg_rules *rules = &runner->spec.terms.rules;
    bool judges_quality = false;
    for (size_t i = 0; i < rules->count; i++) judges_quality |= rules->items[i].stat == TG_STAT_QUALITY;
    if (!judges_quality)
        tg_runner_note(runner, "accept has no rule on quality, so a candidate may win with any answers");
    for (size_t i = 0; i < rules->count; i++) note_too_few_requests(runner, &rules->items[i]);
    note_too_few_tasks(runner);
    note_unpriced(runner);
    if (!runner->spec.recommend) note_unnamed_variables(runner);
}
