/* Gets a reply its scores, from built-in scorers, commands and judges; and measures the judges against their labels.
 * A scorer that fails ends the run. The reply stays in the journal, and is never booked as a zero for that. */
#include <math.h>
#include <stdlib.h>

#include "experiment/runner.h"
#include "llm/thoughts.h"

enum { MOST_ATTEMPTS = 3 };

static const tg_scorer *scorer_of(const tg_task_job *job) {
    return &tg_job_runner(job)->spec.scoring.items[job->scorer];
}

static void give_up(tg_task_job *job, tg_error *problem) {
    tg_runner *runner = tg_job_runner(job);
    problem->kind = TG_ERR_RUN;
    tg_error_locate(problem, "scoring line %zu of %s/" TG_TASKS_FILE, job->task + 1, runner->store.path);
    tg_error_advise(problem,
                    "no reply is lost: add --resume to try again, or mend the scorer, run `tailgate experiment rescore "
                    "%s` and resume the folder that it makes",
                    runner->store.path);
    tg_runner_fail(runner, problem);
    tg_task_job_end(job);
}

static void on_command_score(void *user, const tg_child_answer *answer) {
    tg_task_job *job = user;
    tg_error problem = answer->problem ? *answer->problem : (tg_error){0};
    double score;
    if (!answer->problem && tg_command_score(scorer_of(job), answer->json, &score, &problem)) {
        tg_job_cell(job)->so_far->scores[job->scorer] = score;
    } else if (!answer->problem || ++job->attempts > 1) {
        give_up(job, &problem);
        return;
    }
    tg_mark(job);
}

void tg_judge_fill(const tg_scorer *judge, tg_slice task, tg_slice reply, tg_filled *filled) {
    *filled = (tg_filled){.request = {.messages = filled->messages,
                                      .message_count = 2,
                                      .max_tokens = judge->judge.max_tokens,
                                      .stream = true,
                                      .own_body = TG_LIT("{\"temperature\":0}")}};
    tg_judge_question(judge, task, reply, &filled->prompt);
    filled->messages[0] = (tg_message){TG_ROLE_SYSTEM, .text = tg_slice_of(tg_judge_system_prompt)};
    filled->messages[1] = (tg_message){TG_ROLE_USER, .text = tg_buf_slice(&filled->prompt)};
}

static void call_judge(tg_paid_call *paid, size_t scorer, tg_slice task, tg_slice reply) {
    tg_filled filled;
    tg_judge_fill(&paid->runner->spec.scoring.items[scorer], task, reply, &filled);
    paid->callee = &paid->runner->scorers[scorer].judge;
    tg_paid_call_start(paid, &filled.request);
    tg_filled_deinit(&filled);
}

/* Writes a judge's call and takes its record. Gives whether the run goes on. */
static bool write_verdict(tg_paid_call *paid, tg_record *record, size_t scorer, size_t index, int *attempts) {
    tg_runner *runner = paid->runner;
    if (!record) return false;
    bool is_label = paid->candidate < 0, is_answered = record->outcome == TG_OK, passes;
    tg_writer *writer = tg_call_event(paid,
                                      !is_answered ? TG_FOR_VOID
                                      : is_label   ? TG_FOR_LABEL
                                                   : TG_FOR_JUDGE,
                                      record);
    tg_put_int(writer, is_label ? "label" : "task", (int64_t)index);
    tg_put_int(writer, "scorer", (int64_t)scorer);
    if (is_answered) tg_event_put_text(runner, "reply", tg_buf_slice(&record->answer));
    if (is_answered && tg_judge_verdict(tg_buf_slice(&record->answer), &passes)) tg_put_bool(writer, "passes", passes);
    bool is_written = tg_event_end(runner);
    if (tg_record_failed(record) && ++*attempts >= MOST_ATTEMPTS) {
        tg_doubts_condemn(runner, paid->callee, record);
        return false;
    }
    tg_record_free(record);
    return is_written;
}

static void on_verdict(tg_paid_call *paid, tg_record *record) {
    tg_task_job *job = TG_OWNER(paid, tg_task_job, paid);
    if (write_verdict(paid, record, job->scorer, job->task, &job->attempts))
        tg_mark(job);
    else
        tg_task_job_end(job);
}

static void write_score(tg_task_job *job) {
    tg_runner *runner = tg_job_runner(job);
    const tg_scoring *scoring = &runner->spec.scoring;
    const double *scores = tg_job_cell(job)->so_far->scores;
    tg_buf expected = {0};
    tg_writer *writer = tg_event_begin(runner, TG_EVENT_SCORE, job->paid.candidate);
    tg_put_int(writer, "task", (int64_t)job->task);
    tg_put_number(writer, "score", tg_scoring_combine(scoring, scores));
    tg_put_array(writer, "scores");
    for (size_t i = 0; i < scoring->count; i++) {
        tg_put_number(writer, NULL, scores[i]);
        if (scores[i] == 1 || !tg_scorer_is_built_in(&scoring->items[i])) continue;
        if (expected.len) tg_buf_add_str(&expected, "; ");
        tg_scorer_add_expected(&scoring->items[i], tg_job_task(job), &expected);
    }
    tg_put_array_end(writer);
    if (expected.len) tg_event_put_text(runner, "expected", tg_buf_slice(&expected));
    tg_buf_deinit(&expected);
    tg_event_end(runner);
    tg_task_job_end(job);
}

void tg_mark(tg_task_job *job) {
    tg_outcome_so_far *outcome = tg_job_cell(job)->so_far;
    tg_slice whole = tg_buf_slice(&outcome->reply), reply = tg_after_thoughts(whole);
    for (; job->scorer < tg_job_runner(job)->spec.scoring.count; job->scorer++, job->attempts = 0) {
        const tg_scorer *scorer = scorer_of(job);
        tg_error problem;
        if (!isnan(outcome->scores[job->scorer])) continue;
        if (scorer->kind == TG_SCORE_COMMAND) {
            tg_ask_command(tg_job_runner(job)->scorers[job->scorer].command, tg_job_entry(job), tg_job_task(job),
                           &whole, on_command_score, job);
        } else if (scorer->kind == TG_SCORE_JUDGE) {
            job->paid.on_done = on_verdict;
            call_judge(&job->paid, job->scorer, tg_job_task(job), reply);
        } else if (tg_scorer_score(scorer, tg_job_task(job), reply, &outcome->scores[job->scorer], &problem)) {
            continue;
        } else {
            give_up(job, &problem);
        }
        return;
    }
    write_score(job);
}

typedef struct {
    tg_paid_call paid;
    size_t scorer, label;
    int attempts;
} label_call;

static const tg_label_verdict *verdict_on(const tg_runner *runner, size_t scorer, size_t label) {
    const tg_ledger *ledger = runner->result.ledger;
    for (size_t i = 0; i < ledger->verdict_count; i++)
        if (ledger->verdicts[i].scorer == scorer && ledger->verdicts[i].label == label) return &ledger->verdicts[i];
    return NULL;
}

static void ask_about_label(label_call *call) {
    const tg_label *label = &call->paid.runner->scorers[call->scorer].labels.items[call->label];
    call_judge(&call->paid, call->scorer, tg_buf_slice(&label->task), tg_after_thoughts(tg_buf_slice(&label->reply)));
}

static void on_label_verdict(tg_paid_call *paid, tg_record *record) {
    label_call *call = TG_OWNER(paid, label_call, paid);
    if (write_verdict(paid, record, call->scorer, call->label, &call->attempts) &&
        !verdict_on(paid->runner, call->scorer, call->label)) {
        ask_about_label(call);
        return;
    }
    tg_runner_work_done(paid->runner);
    free(call);
}

static bool start_label(tg_runner *runner, void *user) {
    label_call *next = user;
    size_t count = runner->scorers[next->scorer].labels.count;
    while (next->label < count && verdict_on(runner, next->scorer, next->label)) next->label++;
    if (next->label == count) return false;
    label_call *call = TG_NEW(label_call);
    *call = *next;
    next->label++;
    runner->busy++;
    ask_about_label(call);
    return true;
}

static void write_calibration(tg_runner *runner, size_t scorer) {
    const tg_labels *labels = &runner->scorers[scorer].labels;
    const tg_scorer *judge = &runner->spec.scoring.items[scorer];
    tg_calibration calibration = {0};
    for (size_t i = 0; i < labels->count; i++) {
        const tg_label_verdict *verdict = verdict_on(runner, scorer, i);
        tg_calibration_add(&calibration, labels->items[i].passes, verdict->is_clear ? &verdict->passes : NULL);
    }
    tg_agreement found = tg_calibration_judge(&calibration, judge);
    tg_writer *writer = tg_event_begin(runner, TG_EVENT_CALIBRATION, TG_UNKNOWN);
    tg_put_text(writer, "scorer", judge->name);
    tg_put_int(writer, "n", found.n);
    tg_put_number(writer, "agreement", found.agreement);
    tg_put_number(writer, "kappa", found.kappa);
    tg_put_bool(writer, "may_gate", found.may_gate);
    tg_put_text(writer, "shortfall", found.shortfall);
    tg_event_end(runner);
    if (!found.may_gate)
        tg_runner_note(runner, "the judge \"%s\" cannot gate, so this run only estimates quality: %s", judge->name,
                       found.shortfall);
}

void tg_calibrate_judges(tg_runner *runner) {
    size_t judges = 0;
    for (size_t i = 0; i < runner->spec.scoring.count && tg_runner_goes_on(runner); i++) {
        if (runner->spec.scoring.items[i].kind != TG_SCORE_JUDGE || ++judges <= runner->result.judge_count) continue;
        snprintf(runner->activity, sizeof runner->activity, "calibrating the judge");
        label_call first = {.paid = {runner, .candidate = TG_UNKNOWN, .on_done = on_label_verdict}, .scorer = i};
        tg_runner_work(runner, runner->spec.concurrency, start_label, &first);
        if (tg_runner_goes_on(runner)) write_calibration(runner, i);
    }
}
