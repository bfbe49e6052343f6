/* Scores another folder's replies anew. The new folder is an experiment like any other, and can be resumed. */
#include <stdlib.h>

#include "base/path.h"
#include "experiment/freeze.h"
#include "experiment/runner.h"
#include "format/json_members.h"
#include "llm/recommend.h"

static bool check_same_prompts(tg_runner *runner, const tg_tasks *then, tg_error *err) {
    static const char remedy[] = "rescoring takes corrected answers; other tasks need a new experiment";
    const tg_tasks *now = &runner->result.tasks;
    if (then->count != now->count)
        return tg_fail(err, TG_ERR_USAGE, remedy, "%s has %zu tasks, and the replies are to %zu", runner->spec.dataset,
                       now->count, then->count);
    tg_texts asked = {0};
    tg_spec_add_placeholders(&runner->spec, &asked);
    for (size_t i = 0; runner->spec.recommend && i < TG_SESSION_FIELDS; i++)
        tg_texts_add(&asked, tg_session_field_names[i]);
    bool valid = true;
    for (size_t task = 0; task < now->count; task++)
        for (size_t i = 0; valid && i < asked.count; i++) {
            char *old = tg_json_text_at(tg_slice_of(then->items[task].json), asked.items[i]);
            char *new = tg_json_text_at(tg_slice_of(now->items[task].json), asked.items[i]);
            valid = strcmp(old, new) == 0 ||
                    tg_fail(err, TG_ERR_USAGE, remedy, "%s:%lld: \"%s\" is not what the model was asked",
                            runner->spec.dataset, (long long)now->items[task].line, asked.items[i]);
            free(old);
            free(new);
        }
    free((void *)asked.items);
    return valid;
}

static void find_verdicts_to_keep(tg_runner *runner, const tg_tasks *then) {
    runner->keeps_verdict = tg_alloc(then->count, sizeof(bool));
    for (size_t i = 0; i < then->count; i++)
        runner->keeps_verdict[i] = strcmp(then->items[i].json, runner->result.tasks.items[i].json) == 0;
}

bool tg_rescore_check(tg_runner *runner, tg_error *err) {
    tg_result then;
    tg_buf about = {0};
    tg_notes notes = {0};
    bool valid =
        tg_result_load(&then, runner->order.rescored, err) &&
        tg_store_read_about(runner->order.rescored, &about, err) &&
        tg_freeze_check(&runner->spec, tg_buf_slice(&about), tg_buf_slice(&runner->about), true, &notes, err) &&
        check_same_prompts(runner, &then.tasks, err);
    if (valid && tg_freeze_is_same(tg_buf_slice(&about), tg_buf_slice(&runner->about), "score"))
        find_verdicts_to_keep(runner, &then.tasks);
    tg_notes_deinit(&notes);
    tg_buf_deinit(&about);
    tg_result_deinit(&then);
    return valid;
}

/* What happened, and not what the old scorers made of it; but the same judge is not paid twice for one verdict. */
static bool is_carried_over(const tg_runner *runner, int event, tg_slice line) {
    int purpose = tg_json_choice_at(line, "for", tg_purpose_names);
    size_t task = (size_t)tg_json_count_at(line, "task");
    if (purpose == TG_FOR_JUDGE)
        return runner->keeps_verdict && task < runner->result.tasks.count && runner->keeps_verdict[task];
    if (event == TG_EVENT_CALL) return purpose == TG_FOR_TASK || purpose == TG_FOR_LOAD;
    return event == TG_EVENT_CANDIDATE || event == TG_EVENT_CHECK || event == TG_EVENT_TRIAL ||
           (event == TG_EVENT_STOP && tg_json_true_at(line, "by_user"));
}

static void put_trial_folder(tg_runner *runner, tg_slice line) {
    char *folder = tg_json_text_at(line, "folder");
    tg_path real;
    bool is_found = *folder != '/' && realpath(tg_path_in(runner->order.rescored, folder).text, real.text);
    tg_put_text(&runner->writer, "folder", is_found ? real.text : folder);
    free(folder);
}

/* The calls were paid for in the other folder. */
static bool copy_line(tg_runner *runner, int event, tg_slice line, tg_error *err) {
    static const char *const kept[] = {"name",        "config", "from",   "for",     "task",
                                       "concurrency", "record", "reply",  "took_ms", "objection",
                                       "by_user",     "why",    "scorer", "label",   "passes"};
    tg_writer *writer = tg_event_begin(runner, (tg_event_kind)event, tg_json_count_at(line, "candidate"));
    for (size_t i = 0; i < TG_COUNT(kept); i++)
        if (tg_json_at(line, kept[i]).len) tg_put_raw(writer, kept[i], tg_json_at(line, kept[i]));
    if (event == TG_EVENT_TRIAL) put_trial_folder(runner, line);
    if (tg_event_end(runner)) return true;
    *err = runner->problem;
    return false;
}

static bool carry_over(void *user, tg_slice line, tg_error *err) {
    int event = tg_json_choice_at(line, "event", tg_event_names);
    return !is_carried_over(user, event, line) || copy_line(user, event, line, err);
}

static bool carry_over_label(void *user, tg_slice line, tg_error *err) {
    return tg_json_choice_at(line, "for", tg_purpose_names) != TG_FOR_LABEL ||
           copy_line(user, TG_EVENT_CALL, line, err);
}

static bool start_scoring(tg_runner *runner, void *user) {
    const tg_result *result = &runner->result;
    for (size_t *step = user; *step < result->count * result->tasks.count;) {
        size_t candidate = *step % result->count, task = (*step)++ / result->count;
        if (result->candidates[candidate].cells[task].stage != TG_CELL_CHECKED) continue;
        tg_task_job_start(runner, candidate, task, NULL);
        return true;
    }
    return false;
}

void tg_run_rescoring(tg_runner *runner) {
    tg_error problem;
    if (runner->keeps_verdict &&
        !tg_store_read_lines(runner->order.rescored, TG_JOURNAL_FILE, carry_over_label, runner, &problem))
        tg_runner_fail(runner, &problem);
    tg_calibrate_judges(runner);
    if (!tg_runner_goes_on(runner)) return;
    if (!tg_store_read_lines(runner->order.rescored, TG_JOURNAL_FILE, carry_over, runner, &problem) ||
        !tg_adopt_candidates(runner, &problem))
        tg_runner_fail(runner, &problem);
    snprintf(runner->activity, sizeof runner->activity, "rescoring");
    tg_result_conclude(&runner->result);
    tg_runner_work(runner, runner->spec.concurrency, start_scoring, &(size_t){0});
    tg_stop_the_weak(runner);
    if (tg_runner_goes_on(runner) && tg_quality_has_work(runner))
        tg_runner_note(runner, "some candidates lack replies; --resume --out %s makes those calls", runner->store.path);
}
