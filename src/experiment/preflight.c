/* Everything that can be found wrong before the first paid call. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "experiment/prompt.h"
#include "experiment/recommender.h"
#include "experiment/runner.h"
#include "format/json_members.h"

enum { TASKS_TO_TRY = 3, SCORER_COPIES = 4, FEWEST_COPIES = 4 };
static const int64_t memory_for_copies = 1 << 30, long_silence_ns = 30 * TG_SECOND;
static const char made_up_reply[] = "This reply only tries whether the command works.";

static bool blame_task(const tg_spec *spec, const tg_task *task, tg_error *err) {
    tg_error_locate(err, "%s:%lld", spec->dataset, (long long)task->line);
    return false;
}

static bool load_tasks(tg_runner *runner, tg_error *err) {
    tg_spec *spec = &runner->spec;
    tg_texts wanted = {0};
    tg_notes notes = {0};
    tg_spec_add_placeholders(spec, &wanted);
    size_t placeholders = wanted.count;
    for (size_t i = 0; i < spec->scoring.count; i++) tg_scorer_add_field_names(&spec->scoring.items[i], &wanted);
    for (size_t i = placeholders; i < wanted.count; i++) tg_texts_add(&spec->owned, wanted.items[i]);
    tg_texts_add(&wanted, "category");
    bool valid = tg_tasks_load(&runner->result.tasks, spec->dataset, &wanted, &notes, err);
    for (size_t i = 0; valid && i < notes.count; i++) tg_runner_note(runner, "%s", notes.items[i]);
    tg_notes_deinit(&notes);
    free((void *)wanted.items);
    return valid;
}

static bool check_task(const tg_runner *runner, tg_slice task, tg_error *err) {
    const tg_grid *grid = &runner->spec.grid;
    for (const tg_axis *axis = grid->axes; !runner->spec.recommend && axis < grid->axes + grid->count; axis++)
        if (axis->kind == TG_AXIS_VARIABLE && tg_json_at(task, axis->key).len)
            return tg_fail(err, TG_ERR_USAGE, "rename one of them", "the field \"%s\" is also a variable of the grid",
                           axis->key);
    return tg_scoring_check_task(&runner->spec.scoring, task, err);
}

static bool check_tasks(const tg_runner *runner, tg_error *err) {
    const tg_tasks *tasks = &runner->result.tasks;
    for (const tg_task *task = tasks->items; task < tasks->items + tasks->count; task++)
        if (!check_task(runner, tg_slice_of(task->json), err)) return blame_task(&runner->spec, task, err);
    return true;
}

static void advise_on_field(const tg_spec *spec, tg_slice task, tg_slice name, tg_error *err) {
    tg_nearest nearest = {.typed = name};
    tg_texts fields = {0};
    tg_json json = tg_json_over(task);
    bool is_object = tg_json_object(&json);
    for (tg_slice key; is_object && tg_json_member(&json, &key); tg_json_skip(&json)) {
        tg_texts_add(&fields, tg_slice_dup(key));
        if (!tg_slice_eq(key, name)) tg_nearest_offer(&nearest, fields.items[fields.count - 1]);
    }
    if (nearest.best)
        tg_error_advise(err, "did you mean {{%s}}?", nearest.best);
    else
        tg_error_advise(err, "give every task that field (null and an empty cell are none), %s",
                        spec->retrieve.command ? "or let the retrieve command answer with it"
                                               : "or make it a variable of the grid");
    tg_texts_free_all(&fields);
}

static bool check_prompt(const tg_spec *spec, const tg_choice *prompt, const tg_slice given[2], const tg_tasks *tasks,
                         tg_error *err) {
    for (tg_slice rest = tg_slice_of(prompt->text), before, name; tg_next_placeholder(&rest, &before, &name);) {
        const tg_task *first = NULL;
        for (const tg_task *task = tasks->items;
             !tg_find_value(given, 2, name).len && task < tasks->items + tasks->count; task++)
            if (!tg_find_value((tg_slice[]){tg_slice_of(task->json)}, 1, name).len &&
                (!first || task->line < first->line))
                first = task;
        if (!first) continue;
        tg_error_set(err, TG_ERR_USAGE, NULL, "the task has no \"%.*s\"", TG_SLICE_ARG(name));
        advise_on_field(spec, tg_slice_of(first->json), name, err);
        size_t length = strlen(err->message);
        if (prompt->node)
            snprintf(err->message + length, sizeof err->message - length, ", which the prompt at %s:%lld uses",
                     spec->source.path, (long long)prompt->node->line);
        else if (!prompt->json)
            tg_error_advise(err, "say what to ask, as in prompt: \"Answer: {{question}}\"");
        return blame_task(spec, first, err);
    }
    return true;
}

static bool draws_on_the_task(const tg_choice *prompt, tg_slice variables) {
    for (tg_slice rest = tg_slice_of(prompt->text), before, name; tg_next_placeholder(&rest, &before, &name);)
        if (!tg_find_value(&variables, 1, name).len) return true;
    return false;
}

static bool fail_constant(const tg_spec *spec, const tg_choice *prompt, tg_error *err) {
    tg_error_set(err, TG_ERR_USAGE, "put a field in double braces, as in {{question}}",
                 "this prompt is the same for every task");
    return prompt->node && tg_yaml_blame(&spec->source, prompt->node, err);
}

bool tg_check_prompts(const tg_spec *spec, const tg_variant *variant, const tg_tasks *tasks, tg_slice retrieved,
                      tg_error *err) {
    tg_buf variables = {0};
    tg_variant_add_values(&spec->grid, variant, TG_AXIS_VARIABLE, &variables);
    const tg_slice given[] = {tg_buf_slice(&variables), retrieved};
    const tg_choice *prompt = tg_choice_of(&spec->grid, variant, TG_AXIS_PROMPT),
                    *system = tg_choice_of(&spec->grid, variant, TG_AXIS_SYSTEM);
    bool valid = check_prompt(spec, prompt, given, tasks, err) && check_prompt(spec, system, given, tasks, err) &&
                 (spec->recommend || draws_on_the_task(prompt, given[0]) || draws_on_the_task(system, given[0]) ||
                  fail_constant(spec, prompt, err));
    tg_buf_deinit(&variables);
    return valid;
}

/* Each prompt, and each value that only `auto` will use, in the company of the last candidate's others. */
static bool check_choices(tg_runner *runner, tg_error *err) {
    const tg_spec *spec = &runner->spec;
    bool valid = true;
    for (size_t axis = 0; axis < spec->grid.count; axis++)
        for (size_t i = 0; valid && i < spec->grid.axes[axis].count; i++) {
            tg_variant variant = runner->entries[runner->entry_count - 1].variant;
            variant.at[axis] = i;
            if (axis == TG_AXIS_PROMPT || axis == TG_AXIS_SYSTEM)
                valid = tg_check_prompts(spec, &variant, &runner->result.tasks, tg_buf_slice(&runner->retrieved), err);
            if (!valid || !spec->grid.axes[axis].choices[i].is_auto) continue;
            tg_entry entry;
            valid = tg_entry_init(runner, &entry, &variant, err);
            tg_entry_deinit(&entry);
        }
    return valid;
}

/* A command that is being tried. */
typedef struct {
    tg_runner *runner;
    tg_child *child;
    const tg_scorer *scorer; /* or NULL */
    size_t asked, to_ask;
    size_t task;
    bool works, has_hung, stayed_alive;
    tg_error *err;
} probe;

static bool read_probe_answer(const probe *self, const tg_child_answer *answer, tg_error *err) {
    tg_runner *runner = self->runner;
    if (self->child == runner->retrieve) return tg_read_retrieval(answer, err);
    if (self->scorer && !answer->problem) return tg_command_score(self->scorer, answer->json, &(double){0}, err);
    tg_buf objection = {0};
    bool is_valid = tg_read_check(answer, &objection, err);
    tg_buf_deinit(&objection);
    return is_valid;
}

/* The first problem is the one to report: a later one may only follow from it. */
static void on_probe_answer(void *user, const tg_child_answer *answer) {
    probe *self = user;
    tg_runner *runner = self->runner;
    tg_error later;
    bool is_valid = read_probe_answer(self, answer, self->asked == 1 ? self->err : &later);
    if (is_valid && !self->works && self->child == runner->retrieve) tg_buf_add(&runner->retrieved, answer->json);
    self->works |= is_valid;
    self->has_hung = answer->problem && answer->took_ns >= long_silence_ns;
    self->stayed_alive = !answer->problem && !answer->was_first;
    tg_runner_work_done(runner);
}

static bool start_probe(tg_runner *runner, void *user) {
    probe *self = user;
    if (self->asked == self->to_ask) return false;
    if (!self->works) self->task = self->asked % runner->result.tasks.count;
    self->asked++;
    tg_slice task = tg_slice_of(runner->result.tasks.items[self->task].json), reply = tg_slice_of(made_up_reply);
    runner->busy++;
    tg_ask_command(self->child, &runner->entries[0], task, self->child == runner->retrieve ? NULL : &reply,
                   on_probe_answer, self);
    return true;
}

static bool conclude_probe(probe *self) {
    if (!tg_runner_goes_on(self->runner))
        return tg_fail(self->err, TG_ERR_RUN, NULL, "interrupted before any call was made");
    self->err->kind = self->works ? TG_ERR_NONE : TG_ERR_USAGE;
    return self->works;
}

/* One task that it fails on does not show that it cannot work. One that ends after each answer would lose the tasks
 * that reach it as it ends, so it is asked again. */
static bool try_command(probe *self) {
    while (!self->works && !self->has_hung && self->to_ask++ < TASKS_TO_TRY)
        tg_runner_work(self->runner, 1, start_probe, self);
    self->to_ask = self->asked + self->works;
    tg_runner_work(self->runner, 1, start_probe, self);
    if (conclude_probe(self))
        return self->stayed_alive ||
               tg_fail(self->err, TG_ERR_USAGE, "let it read stdin in a loop, and print a line for each line",
                       "the command answers once, but not a second time");
    if (strstr(self->err->message, "KeyError"))
        tg_error_advise(self->err, "each line is like {\"task\": {...}, \"variables\": {...}%s}",
                        self->child == self->runner->retrieve ? "" : ", \"reply\": \"...\"");
    return false;
}

/* A task that waits for a copy is timed at it, and the model meanwhile has less than the stated load. */
static int64_t copies_for(const tg_spec *spec, const tg_user_command *given, const tg_child *child) {
    const tg_sweep *sweep = &spec->terms.sweep;
    int64_t under_way = tg_max(spec->concurrency, sweep->count ? sweep->concurrency[sweep->count - 1] : 0);
    int64_t fitting = memory_for_copies / tg_max(tg_child_resident_bytes(child), memory_for_copies / TG_MOST_COPIES);
    return tg_min(under_way, given->copies ? given->copies : tg_max(fitting, FEWEST_COPIES));
}

/* All its copies start now, so that no task is timed at that. */
static bool start_step(tg_runner *runner, const char *key, const char *name, tg_child **child, tg_error *err) {
    const tg_spec *spec = &runner->spec;
    const tg_user_command *given = child == &runner->check ? &spec->check : &spec->retrieve;
    if (!given->command) return true;
    *child =
        tg_child_new(&runner->loop, &(tg_child_settings){name, given->command, spec->folder, given->timeout_ns, 1});
    probe tried = {runner, *child, .err = err};
    if (!try_command(&tried)) return tg_spec_blame(spec, key, err);
    int64_t copies = copies_for(spec, given, *child);
    tg_child_allow_copies(*child, copies);
    tried.to_ask = tried.asked + (size_t)copies;
    if (copies > 1) tg_runner_work(runner, copies, start_probe, &tried);
    return conclude_probe(&tried);
}

/* These run too late to be tried, a teardown only after the first candidate's calls. */
static bool check_program(const tg_spec *spec, const char *key, const char *command, tg_error *err) {
    if (!command || strncmp(command, "./", 2) != 0) return true;
    char *word = tg_slice_dup((tg_slice){command, strcspn(command, " \t\n;&|<>")});
    bool runs = strpbrk(word, "$`\"'\\*?") || access(tg_path_in(spec->folder, word).text, X_OK) == 0 ||
                tg_fail(err, TG_ERR_USAGE, "check its path, and that it is executable (chmod +x)", "cannot run %s: %s",
                        word, strerror(errno));
    free(word);
    return runs || tg_spec_blame(spec, key, err);
}

static bool start_scorer(tg_runner *runner, size_t index, tg_error *err) {
    const tg_spec *spec = &runner->spec;
    const tg_scorer *scorer = &spec->scoring.items[index];
    tg_scorer_means *means = &runner->scorers[index];
    if (scorer->kind == TG_SCORE_JUDGE)
        return tg_labels_load(&means->labels, scorer, err) && tg_judge_callee(runner, scorer, &means->judge, err);
    if (scorer->kind != TG_SCORE_COMMAND) return true;
    means->command = tg_child_new(&runner->loop, &(tg_child_settings){"the scorer command", scorer->subject,
                                                                      spec->folder, spec->timeout_ns, SCORER_COPIES});
    if (try_command(&(probe){runner, means->command, scorer, .err = err})) return true;
    tg_error_locate(err, "score");
    return tg_yaml_blame(&spec->source, scorer->node, err);
}

static bool add_grid(tg_runner *runner, tg_error *err) {
    tg_spec *spec = &runner->spec;
    tg_variant baseline;
    if (spec->recommend && !(tg_recommender_baseline(spec, &baseline, err) && tg_add_entry(runner, &baseline, err)))
        return false;
    for (size_t i = 0; i < tg_grid_size(&spec->grid); i++) {
        tg_variant variant = tg_grid_variant(&spec->grid, i);
        if (!tg_add_entry(runner, &variant, err)) return false;
    }
    spec->terms.planned_count = (int64_t)(runner->entry_count + tg_auto_most_clones(&spec->grid));
    return true;
}

bool tg_preflight(tg_runner *runner, tg_error *err) {
    tg_spec *spec = &runner->spec;
    tg_tasks *tasks = &runner->result.tasks;
    if (!add_grid(runner, err) || !load_tasks(runner, err) || !check_tasks(runner, err) ||
        !tg_check_unnamed_variables(runner, err))
        return false;
    tg_note_omens(runner);
    tg_tasks_shuffle(tasks, (uint64_t)spec->terms.seed);
    spec->terms.shards = tg_min(spec->terms.shards, (int64_t)tasks->count);
    for (size_t i = 0; i < spec->scoring.count; i++)
        if (!start_scorer(runner, i, err)) return false;
    return runner->order.rescored ||
           (check_program(spec, "setup", spec->setup.command, err) &&
            check_program(spec, "teardown", spec->teardown.command, err) &&
            start_step(runner, "retrieve", "the retrieve command", &runner->retrieve, err) &&
            start_step(runner, "check", "the check command", &runner->check, err) && check_choices(runner, err));
}
