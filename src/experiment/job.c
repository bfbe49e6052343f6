/* One task's way through the application: retrieve, the model, check. Its record spans all three. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/secret.h"
#include "experiment/prompt.h"
#include "experiment/runner.h"
#include "format/json_members.h"
#include "llm/reply.h"

void tg_task_job_end(tg_task_job *job) {
    tg_runner_work_done(tg_job_runner(job));
    tg_link_remove(&job->link);
    if (job->record) tg_record_free(job->record);
    free(job);
}

/* For a job whose record is no sample. */
static void end_as_void(tg_task_job *job) {
    if (job->record && !isnan(job->paid.reserved)) {
        tg_call_event(&job->paid, TG_FOR_VOID, job->record);
        tg_event_end(tg_job_runner(job));
    }
    tg_task_job_end(job);
}

void tg_task_jobs_abandon(tg_runner *runner) {
    for (tg_link *link = runner->jobs.next, *next; link != &runner->jobs; link = next) {
        next = link->next;
        end_as_void(TG_OWNER(link, tg_task_job, link));
    }
}

static void ask(tg_task_job *job, tg_child *command, const tg_slice *reply, tg_child_cb *on_answer) {
    tg_ask_command(command, tg_job_entry(job), tg_job_task(job), reply, on_answer, job);
}

static void end_in_trial(tg_task_job *job) {
    tg_put_int(tg_call_event(&job->paid, TG_FOR_LOAD, job->record), "concurrency", job->trial->concurrency);
    if (tg_event_end(tg_job_runner(job))) job->trial->take(job->trial, job->record, job->waited_ns);
    tg_task_job_end(job);
}

static void go_on(tg_task_job *job);

static void write_check(tg_task_job *job, const tg_child_answer *answer, int64_t took_ns, tg_slice objection) {
    tg_runner *runner = tg_job_runner(job);
    tg_writer *writer = tg_event_begin(runner, TG_EVENT_CHECK, job->paid.candidate);
    tg_put_int(writer, "task", (int64_t)job->task);
    tg_put_ms(writer, "took_ms", took_ns);
    if (objection.len) tg_put_slice(writer, "objection", objection);
    char *reply = tg_json_text_at(answer->json, "reply");
    if (tg_json_at(answer->json, "reply").len) tg_event_put_text(runner, "reply", tg_slice_of(reply));
    free(reply);
    if (tg_event_end(runner))
        go_on(job);
    else
        tg_task_job_end(job);
}

/* A check that breaks says nothing of the reply, which stays unchecked for a later run. */
static void on_checked(void *user, const tg_child_answer *answer) {
    tg_task_job *job = user;
    tg_buf objection = {0};
    tg_error problem;
    bool is_valid = tg_read_check(answer, &objection, &problem);
    char safe[400];
    tg_safe_copy(tg_buf_slice(&objection), safe, sizeof safe);
    if (objection.len && !*safe) tg_slice_copy(TG_LIT("?"), safe, sizeof safe);
    tg_buf_deinit(&objection);
    int64_t took_ns = tg_whole_us(answer->waited_ns + answer->took_ns);
    job->waited_ns += answer->waited_ns;
    if (!is_valid) {
        tg_runner_fail(tg_job_runner(job), &problem);
        end_as_void(job);
    } else if (job->trial) {
        tg_record_add_check(job->record, took_ns, tg_slice_of(safe));
        end_in_trial(job);
    } else {
        write_check(job, answer, took_ns, tg_slice_of(safe));
    }
}

static void label(const tg_task_job *job, tg_record *record) {
    const tg_tasks *tasks = &tg_job_runner(job)->result.tasks;
    const char *category = tasks->categories.items[tasks->items[job->task].category];
    record->id = job->id;
    record->repeated_prompt = job->trial;
    tg_writer writer = {.out = &record->labels};
    tg_put_object(&writer, NULL);
    tg_put_slice(&writer, "candidate", tg_buf_slice(&tg_job_entry(job)->name));
    if (*category) tg_put_text(&writer, "category", category);
    tg_put_object_end(&writer);
}

static void put_retrieval_first(const tg_task_job *job, tg_record *record) {
    if (job->retrieve_ns < 0 && !tg_job_runner(job)->check) return;
    record->step_ns[TG_INFER] = record->e2e_ns;
    if (job->retrieve_ns < 0) return;
    record->step_ns[TG_RETRIEVE] = job->retrieve_ns;
    record->start_us -= job->retrieve_ns / TG_US;
    record->e2e_ns += job->retrieve_ns;
    if (record->ttft_ns >= 0) record->ttft_ns += job->retrieve_ns;
    if (record->ttfa_ns >= 0) record->ttfa_ns += job->retrieve_ns;
}

static void take_in_trial(tg_task_job *job) {
    tg_runner *runner = tg_job_runner(job);
    tg_record *record = job->record;
    if (record->status == 401 || record->status == 402) {
        tg_doubts_weigh(job);
    } else if (record->outcome == TG_OK && runner->check && !tg_record_hit_token_limit(record)) {
        tg_slice reply = tg_buf_slice(&record->answer);
        ask(job, runner->check, &reply, on_checked);
    } else {
        end_in_trial(job);
    }
}

static void take_record(tg_task_job *job, tg_record *record) {
    tg_runner *runner = tg_job_runner(job);
    label(job, job->record = record);
    if (job->trial) {
        take_in_trial(job);
    } else if (record->outcome == TG_CANCELLED) {
        end_as_void(job);
    } else if (record->outcome != TG_OK) {
        tg_doubts_weigh(job);
    } else {
        tg_put_int(tg_call_event(&job->paid, TG_FOR_TASK, record), "task", (int64_t)job->task);
        tg_event_put_text(runner, "reply", tg_buf_slice(&record->answer));
        if (tg_event_end(runner))
            go_on(job);
        else
            tg_task_job_end(job);
    }
}

static void on_reply(tg_paid_call *paid, tg_record *record) {
    tg_task_job *job = TG_OWNER(paid, tg_task_job, paid);
    if (!record) {
        tg_task_job_end(job);
        return;
    }
    put_retrieval_first(job, record);
    take_record(job, record);
}

static void fail_retrieval(tg_task_job *job, const char *why) {
    tg_record *record = tg_record_new();
    record->outcome = TG_ERROR;
    record->error = TG_FAULT_INVALID;
    record->closed_loop = true;
    record->streamed = tg_job_runner(job)->spec.stream;
    record->e2e_ns = record->step_ns[TG_RETRIEVE] = tg_max(job->retrieve_ns, 0);
    record->start_us = (tg_now_ns() - record->e2e_ns + tg_job_runner(job)->wall_offset_ns) / TG_US;
    char safe[600];
    tg_safe_copy(tg_slice_of(why), safe, sizeof safe);
    tg_buf_add_str(&record->error_message, safe);
    take_record(job, record);
}

bool tg_entry_fill(const tg_spec *spec, const tg_entry *entry, tg_slice task, tg_slice retrieved, tg_filled *filled,
                   tg_error *err) {
    *filled = (tg_filled){.request = {.messages = filled->messages, .max_tokens = spec->max_tokens}};
    if (spec->recommend) {
        filled->request.own_body = task;
        return true;
    }
    filled->request.stream = spec->stream;
    filled->request.own_body = tg_buf_slice(&entry->request);
    const tg_slice values[] = {tg_buf_slice(&entry->variables), retrieved, task};
    tg_slice lacking;
    if (!tg_fill_prompt(entry->system, values, TG_COUNT(values), &filled->system, &lacking) ||
        !tg_fill_prompt(entry->prompt, values, TG_COUNT(values), &filled->prompt, &lacking))
        return tg_fail(err, TG_ERR_USAGE, NULL, "there is no value for {{%.*s}}", TG_SLICE_ARG(lacking));
    size_t *count = &filled->request.message_count;
    if (filled->system.len)
        filled->messages[(*count)++] = (tg_message){TG_ROLE_SYSTEM, .text = tg_buf_slice(&filled->system)};
    filled->messages[(*count)++] = (tg_message){TG_ROLE_USER, .text = tg_buf_slice(&filled->prompt)};
    return true;
}

void tg_filled_deinit(tg_filled *filled) {
    tg_buf_deinit(&filled->system);
    tg_buf_deinit(&filled->prompt);
}

static void call_model(tg_task_job *job, tg_slice retrieved) {
    tg_runner *runner = tg_job_runner(job);
    tg_filled filled;
    tg_error problem;
    if (tg_entry_fill(&runner->spec, tg_job_entry(job), tg_job_task(job), retrieved, &filled, &problem)) {
        if (runner->retrieve) tg_doubts_clear(runner, NULL);
        tg_paid_call_start(&job->paid, &filled.request);
    } else {
        tg_error_locate(&problem, "the retrieve command's answer");
        fail_retrieval(job, problem.message);
    }
    tg_filled_deinit(&filled);
}

static void on_retrieved(void *user, const tg_child_answer *answer) {
    tg_task_job *job = user;
    tg_error problem;
    job->retrieve_ns = tg_whole_us(answer->waited_ns + answer->took_ns);
    job->waited_ns = answer->waited_ns;
    if (!tg_runner_goes_on(tg_job_runner(job)))
        tg_task_job_end(job);
    else if (tg_read_retrieval(answer, &problem))
        call_model(job, answer->json);
    else
        fail_retrieval(job, problem.message);
}

static void go_on(tg_task_job *job) {
    const tg_cell *cell = tg_job_cell(job);
    if (cell->stage == TG_CELL_REPLIED) {
        tg_slice reply = tg_buf_slice(&cell->so_far->reply);
        ask(job, tg_job_runner(job)->check, &reply, on_checked);
    } else if (cell->stage == TG_CELL_CHECKED) {
        tg_mark(job);
    } else {
        tg_task_job_end(job);
    }
}

void tg_task_job_start(tg_runner *runner, size_t candidate, size_t task, tg_trial_sink *trial) {
    tg_task_job *job = TG_NEW(tg_task_job);
    *job = (tg_task_job){
        .paid = {runner, &runner->entries[candidate].callee, (int64_t)candidate, trial, on_reply, .reserved = NAN},
        .candidate = candidate,
        .task = task,
        .trial = trial,
        .id = trial ? trial->next_id++ : (int64_t)task,
        .retrieve_ns = TG_UNKNOWN};
    tg_list_push_back(&runner->jobs, &job->link);
    runner->busy++;
    if (!trial && tg_job_cell(job)->stage != TG_CELL_OPEN)
        go_on(job);
    else if (runner->retrieve)
        ask(job, runner->retrieve, NULL, on_retrieved);
    else
        call_model(job, TG_LIT(""));
}
