/* Tells a task that failed, which scores zero, from an outage or a wrong key, which says nothing of any candidate. */
#include <math.h>
#include <stdlib.h>

#include "experiment/runner.h"

enum { FEWEST_FOR_AN_OUTAGE = 8 };

static bool failed_in_retrieval(const tg_task_job *job) {
    return job->retrieve_ns >= 0 && job->record->step_ns[TG_INFER] < 0;
}

static bool is_unreachable(const tg_record *record) {
    bool has_no_connection = record->error == TG_FAULT_CONNECT || record->error == TG_FAULT_TLS;
    return (has_no_connection && record->phase <= TG_PHASE_CONNECT) || record->client_fault;
}

/* What a spent quota gives, or a proxy whose server is gone; but also a passing overload. */
static bool is_turned_away(const tg_record *record) {
    return record->status == 429 || (record->status >= 502 && record->status <= 504);
}

/* Whether a few such failures count as zeros even though no success has followed them. */
static bool may_be_its_own(const tg_task_job *job) {
    return failed_in_retrieval(job) || (job->paid.callee->server->has_answered && !is_unreachable(job->record));
}

/* A model that the server does not have scores zero like any that fails. But the user has just typed a clone's name,
 * and a baseline of zeros would be no measure for the others. */
static bool is_refused(const tg_task_job *job) {
    const tg_result *result = &tg_job_runner(job)->result;
    const tg_candidate *candidate = &result->candidates[job->candidate];
    int64_t status = job->record->status;
    if (status == 401 || status == 402) return true;
    bool would_recur = status / 100 == 3 || (status >= 403 && status <= 405) || status == 407;
    bool is_the_measure = !job->candidate && tg_contest_needs_baseline(result->ledger->contest);
    return would_recur && !candidate->was_served && (candidate->lineage == TG_FROM_CLONE || is_the_measure);
}

static void write_zero(tg_task_job *job) {
    tg_put_int(tg_call_event(&job->paid, TG_FOR_TASK, job->record), "task", (int64_t)job->task);
    tg_event_put_text(tg_job_runner(job), "reply", tg_buf_slice(&job->record->answer));
    tg_event_end(tg_job_runner(job));
}

static void forget(tg_task_job *job) {
    tg_job_runner(job)->doubt_count--;
    tg_link_remove(&job->link);
    if (job->record) tg_record_free(job->record);
    free(job);
}

void tg_doubts_condemn(tg_runner *runner, const tg_callee *callee, tg_record *record) {
    if (runner->fatal_record) {
        tg_record_free(record);
        return;
    }
    runner->fatal_record = record;
    runner->fatal_callee = callee;
    tg_runner_halt(runner, TG_ENDED_FAILED);
}

/* A slip in a clone's settings is no reason to end the others' run. */
static void refuse_candidate(tg_task_job *job) {
    tg_runner *runner = tg_job_runner(job);
    const tg_candidate *candidate = &runner->result.candidates[job->candidate];
    if (candidate->lineage != TG_FROM_CLONE || candidate->was_served) {
        tg_doubts_condemn(runner, job->paid.callee, job->record);
        job->record = NULL;
    } else if (!candidate->ending.len) {
        tg_buf why = {0};
        tg_buf_printf(&why, "The server refuses it with HTTP %d: %s", (int)job->record->status,
                      tg_buf_str(&job->record->error_message));
        tg_stop_candidate(runner, job->candidate, false, tg_buf_str(&why));
        tg_buf_deinit(&why);
    }
    tg_task_job_end(job);
}

void tg_doubts_weigh(tg_task_job *job) {
    tg_runner *runner = tg_job_runner(job);
    const tg_record *record = job->record;
    if (!is_refused(job) && may_be_its_own(job) && !failed_in_retrieval(job) && !is_turned_away(record)) {
        write_zero(job);
        tg_task_job_end(job);
        return;
    }
    if (!isnan(job->paid.reserved)) {
        tg_call_event(&job->paid, TG_FOR_VOID, record);
        tg_event_end(runner);
    }
    if (is_refused(job)) {
        refuse_candidate(job);
        return;
    }
    tg_link_remove(&job->link);
    tg_list_push_back(&runner->doubts, &job->link);
    runner->doubt_count++;
    tg_runner_work_done(runner);
}

void tg_doubts_clear(tg_runner *runner, const tg_model_server *server) {
    for (tg_link *link = runner->doubts.next, *next; link != &runner->doubts; link = next) {
        next = link->next;
        tg_task_job *job = TG_OWNER(link, tg_task_job, link);
        if (server != (failed_in_retrieval(job) ? NULL : job->paid.callee->server)) continue;
        write_zero(job);
        forget(job);
    }
}

/* Enough for every candidate to have had its turn twice, since one model may be broken and the next sound. */
bool tg_doubts_are_many(const tg_runner *runner) {
    return runner->doubt_count >= FEWEST_FOR_AN_OUTAGE + 2 * runner->entry_count;
}

static void count_the_stray(tg_runner *runner) {
    for (tg_link *link = runner->doubts.next, *next; link != &runner->doubts; link = next) {
        next = link->next;
        tg_task_job *job = TG_OWNER(link, tg_task_job, link);
        if (!may_be_its_own(job)) continue;
        write_zero(job);
        forget(job);
    }
}

static void end_for_doubt(tg_runner *runner, tg_task_job *job) {
    if (failed_in_retrieval(job)) {
        tg_error problem;
        tg_error_set(&problem, TG_ERR_RUN, "mend it, then add --resume", "task after task fails: %s",
                     tg_buf_str(&job->record->error_message));
        tg_runner_fail(runner, &problem);
    } else {
        tg_doubts_condemn(runner, job->paid.callee, job->record);
        job->record = NULL;
    }
}

void tg_doubts_settle(tg_runner *runner) {
    if (tg_runner_goes_on(runner) && !tg_doubts_are_many(runner)) count_the_stray(runner);
    if (tg_runner_goes_on(runner) && runner->doubt_count)
        end_for_doubt(runner, TG_OWNER(runner->doubts.prev, tg_task_job, link));
    for (tg_link *link = runner->doubts.next, *next; link != &runner->doubts; link = next) {
        next = link->next;
        forget(TG_OWNER(link, tg_task_job, link));
    }
    if (!runner->fatal_record) return;
    tg_servers_disconnect(runner); /* A server with one thread answers a question only when these are gone. */
    tg_error problem;
    tg_callee_explain(runner->fatal_callee, runner->fatal_record, &problem);
    tg_runner_fail(runner, &problem);
    tg_record_free(runner->fatal_record);
    runner->fatal_record = NULL;
}
