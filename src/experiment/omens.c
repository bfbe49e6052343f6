/* Says before the first call what would otherwise show only after the last. */
#include <stdlib.h>

#include "experiment/freeze.h"
#include "experiment/runner.h"

static bool note_or_refuse(const tg_runner *runner, const tg_axis *axis, tg_error *err) {
    static const char *const fields[] = {
        "temperature",      "top_p",           "max_tokens",       "max_completion_tokens", "stop",
        "reasoning_effort", "response_format", "presence_penalty", "frequency_penalty"};
    for (size_t i = 0; i < TG_COUNT(fields); i++) {
        if (strcmp(axis->key, fields[i]) != 0) continue;
        tg_error_set(err, TG_ERR_USAGE, NULL, "grid: nothing uses the variable \"%s\"", axis->key);
        tg_error_advise(err, "a field of the request belongs under request, as in request: {%s: [...]}", axis->key);
        return tg_yaml_blame(&runner->spec.source, axis->node, err);
    }
    tg_runner_note(runner, "%s:%lld: no prompt and no command's script names the variable \"%s\"; is it used?",
                   runner->spec.source.path, (long long)axis->node->line, axis->key);
    return true;
}

bool tg_check_unnamed_variables(tg_runner *runner, tg_error *err) {
    tg_spec *spec = &runner->spec;
    if (spec->recommend) return true;
    const char *const commands[] = {spec->retrieve.command, spec->check.command, spec->setup.command};
    tg_texts placeholders = {0};
    tg_buf text = {0};
    tg_spec_add_placeholders(spec, &placeholders);
    for (size_t i = 0; i < placeholders.count; i++) tg_buf_printf(&text, "%s ", placeholders.items[i]);
    for (size_t i = 0; i < TG_COUNT(commands); i++) {
        tg_buf_add_str(&text, commands[i]);
        tg_add_scripts(spec, commands[i], &text);
    }
    bool valid = true;
    for (const tg_axis *axis = spec->grid.axes; valid && axis < spec->grid.axes + spec->grid.count; axis++)
        if (axis->kind == TG_AXIS_VARIABLE && !tg_slice_has_nocase(tg_buf_slice(&text), tg_slice_of(axis->key)))
            valid = note_or_refuse(runner, axis, err);
    tg_buf_deinit(&text);
    free((void *)placeholders.items);
    return valid;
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
}
