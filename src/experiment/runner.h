/* What the parts of a running experiment share. All of it lives on one loop. Whatever happens is written to the
 * journal first, and changes the result only from there. */
#pragma once

#include "base/list.h"
#include "experiment/experiment.h"
#include "experiment/journal.h"
#include "experiment/spec.h"
#include "experiment/store.h"
#include "llm/call.h"
#include "net/child.h"

typedef struct tg_runner tg_runner;

/* Candidates on one server share its connections, since idle ones may hold its threads. */
typedef struct {
    tg_link link;
    tg_endpoint_settings settings;
    tg_endpoint endpoint;
    tg_client client;
    bool is_connected;
    bool has_answered;            /* so a failure no longer suggests that nothing can succeed */
    struct tg_trial *recommender; /* or NULL */
} tg_model_server;

/* Whom a call goes to. */
typedef struct {
    tg_model_server *server;
    const char *model;     /* NULL for the server's only one */
    const tg_price *price; /* or NULL */
} tg_callee;

/* How to run a candidate. It has the same index as in the result. */
typedef struct {
    tg_variant variant;
    tg_callee callee;
    const char *prompt, *system;
    tg_buf name, config, variables, request; /* the last three are JSON objects */
} tg_entry;

typedef struct {
    tg_child *command;
    tg_callee judge;
    tg_labels labels;
} tg_scorer_means;

/* Starts one more piece of work, for which it raises `busy`. False if there is none left. */
typedef bool tg_work_source(tg_runner *runner, void *user);

struct tg_runner {
    tg_experiment_order order;
    tg_spec spec;
    tg_buf about;
    tg_store store;
    tg_result result;
    bool has_begun, has_loop;
    bool is_set_up;           /* by this run, and with success */
    bool has_seen_server_up;  /* before a setup */
    bool has_failed_teardown; /* which is left for the next run to try again */

    tg_loop loop;
    tg_link servers;
    tg_entry *entries;
    size_t entry_count, entry_capacity;
    tg_child *retrieve, *check;
    tg_buf retrieved; /* the retrieve command's answer when it was tried */
    tg_scorer_means scorers[TG_MAX_SCORERS];
    int64_t earlier_ns, began_at_ns, wall_offset_ns; /* the first is the time of earlier runs */
    bool *keeps_verdict;                             /* by task, where a rescoring has the same judges; or NULL */
    size_t orders_seen;
    char activity[160];

    tg_ending ending;   /* TG_ENDED_NOT while work may start */
    bool is_cancelling; /* what is under way is given up too */
    tg_error problem;

    tg_work_source *source;
    void *source_user;
    int64_t width, busy;
    tg_timer pump, tick;
    tg_link jobs, waiting, flying; /* the last two are of calls */
    tg_link doubts;                /* failures that may turn out to be an outage */
    size_t doubt_count;
    tg_record *fatal_record; /* of the call that ends the run, or NULL */
    const tg_callee *fatal_callee;

    tg_buf lines; /* for the journal */
    tg_writer writer;
};

/* runner.c */

/* Begins a line. A negative candidate is left out. */
tg_writer *tg_event_begin(tg_runner *runner, tg_event_kind event, int64_t candidate);
/* Writes the line and applies it. If it cannot, it halts the run and is false. */
bool tg_event_end(tg_runner *runner);
void tg_event_put_text(tg_runner *runner, const char *key, tg_slice text);

static inline bool tg_runner_goes_on(const tg_runner *runner) { return runner->ending == TG_ENDED_NOT; }
/* Starts nothing more. The first cause stays. */
void tg_runner_halt(tg_runner *runner, tg_ending ending);
void tg_runner_fail(tg_runner *runner, const tg_error *problem);
/* Halts at an interrupt and at the time limit, and lets the watcher look. Gives tg_runner_goes_on. */
bool tg_runner_look_up(tg_runner *runner);
/* Makes the journal safe, and tells the watcher. */
void tg_runner_end_step(tg_runner *runner);
__attribute__((format(printf, 2, 3))) void tg_runner_note(const tg_runner *runner, const char *format, ...);

/* Keeps so many pieces of work under way, until there are no more or the run halts. */
void tg_runner_work(tg_runner *runner, int64_t width, tg_work_source *source, void *user);
void tg_runner_work_done(tg_runner *runner);

/* servers.c */

/* Checks the settings and sends nothing. The error has its place. */
bool tg_entry_init(tg_runner *runner, tg_entry *entry, const tg_variant *variant, tg_error *err);
void tg_entry_deinit(tg_entry *entry);
bool tg_judge_callee(tg_runner *runner, const tg_scorer *judge, tg_callee *callee, tg_error *err);
/* Opens so many connections, and asks for the model's name if need be. The caller must be outside the loop. */
bool tg_callee_connect(tg_runner *runner, const tg_callee *callee, int64_t count, tg_error *err);
void tg_servers_disconnect(tg_runner *runner);
void tg_servers_free(tg_runner *runner);
/* Words the failure of a call for the user. It may ask the server, so it belongs outside the loop. */
void tg_callee_explain(const tg_callee *callee, tg_record *record, tg_error *err);

/* paid_call.c */

typedef struct tg_paid_call tg_paid_call;
/* The owner fills in the first group. */
struct tg_paid_call {
    tg_runner *runner;
    const tg_callee *callee;
    int64_t candidate; /* or TG_UNKNOWN */
    bool cannot_wait;  /* for other calls to free the money that they hold */
    /* The record is the callee's, who must write it with tg_call_event. It is NULL where the run halted before the call
     * was sent, and that may be known before tg_paid_call_start returns. */
    void (*on_done)(tg_paid_call *paid, tg_record *record);

    tg_link link;
    tg_call *call;
    int64_t expected_input_tokens;
    double most_cost, reserved; /* the second is NaN unless a call is still to be settled */
};

/* The most that a request can cost. */
double tg_request_ceiling(const tg_price *price, const tg_request *request, int64_t max_tokens);
void tg_paid_call_start(tg_paid_call *paid, tg_request *request);
/* Begins the line that holds the record and settles its cost. */
tg_writer *tg_call_event(tg_paid_call *paid, tg_purpose purpose, const tg_record *record);
/* Sends what the limits allow of the calls that wait, or drops them after a halt. */
void tg_paid_calls_review(tg_runner *runner);
void tg_paid_calls_cancel(tg_runner *runner);

/* job.c */

/* A trial of part two, as its jobs see it. */
typedef struct tg_trial_sink {
    int64_t concurrency, next_id;
    void (*take)(struct tg_trial_sink *sink, const tg_record *record, int64_t waited_ns);
} tg_trial_sink;

/* One candidate on one task, from wherever the journal left it up to its score; or one request of a trial. */
typedef struct {
    tg_link link;
    tg_paid_call paid;
    size_t candidate, task;
    tg_trial_sink *trial; /* NULL in part one */
    int64_t id, retrieve_ns, waited_ns;
    tg_record *record; /* while it waits for a trial's check, or is a doubt */
    size_t scorer;
    int attempts;
} tg_task_job;

static inline tg_runner *tg_job_runner(const tg_task_job *job) { return job->paid.runner; }
static inline const tg_entry *tg_job_entry(const tg_task_job *job) {
    return &job->paid.runner->entries[job->candidate];
}
static inline tg_slice tg_job_task(const tg_task_job *job) {
    return tg_slice_of(job->paid.runner->result.tasks.items[job->task].json);
}
static inline tg_cell *tg_job_cell(const tg_task_job *job) {
    return &job->paid.runner->result.candidates[job->candidate].cells[job->task];
}

/* A request with the texts that it borrows. Must not be moved. */
typedef struct {
    tg_request request;
    tg_message messages[2];
    tg_buf system, prompt;
} tg_filled;

/* Call tg_filled_deinit whatever the result. */
bool tg_entry_fill(const tg_spec *spec, const tg_entry *entry, tg_slice task, tg_slice retrieved, tg_filled *filled,
                   tg_error *err);
void tg_filled_deinit(tg_filled *filled);

void tg_task_job_start(tg_runner *runner, size_t candidate, size_t task, tg_trial_sink *trial);
void tg_task_job_end(tg_task_job *job);
/* For those that a halt left waiting for a command. */
void tg_task_jobs_abandon(tg_runner *runner);

/* commands.c */

/* What a command reads, without a line end. The task may be empty, and the reply NULL. */
void tg_add_command_line(const tg_entry *entry, tg_slice task, const tg_slice *reply, tg_buf *out);
void tg_ask_command(tg_child *command, const tg_entry *entry, tg_slice task, const tg_slice *reply,
                    tg_child_cb *on_answer, void *user);
/* Each fails for an answer that does not keep to the protocol. The second appends the objection, if there is one. */
bool tg_read_retrieval(const tg_child_answer *answer, tg_error *err);
bool tg_read_check(const tg_child_answer *answer, tg_buf *objection, tg_error *err);

/* doubts.c */

/* Takes a job whose `record` failed. It counts as a zero, at once or when it proves to be no outage. */
void tg_doubts_weigh(tg_task_job *job);
/* The server has answered, or with NULL the retrieve command has. */
void tg_doubts_clear(tg_runner *runner, const tg_model_server *server);
/* Keeps a failed call, to be explained outside the loop, and halts. Takes the record. */
void tg_doubts_condemn(tg_runner *runner, const tg_callee *callee, tg_record *record);
bool tg_doubts_are_many(const tg_runner *runner);
/* When no work is under way: what is still in doubt ends the run. */
void tg_doubts_settle(tg_runner *runner);

/* marking.c */

/* Scores a job's checked reply, and ends the job. */
void tg_mark(tg_task_job *job);
void tg_calibrate_judges(tg_runner *runner);
void tg_judge_fill(const tg_scorer *judge, tg_slice task, tg_slice reply, tg_filled *filled);

/* preflight.c: all that can be refused before the first call. It makes the grid's entries and the commands. */
bool tg_preflight(tg_runner *runner, tg_error *err);
/* Whether every task can fill a variant's prompts, given such an answer of the retrieve command. */
bool tg_check_prompts(const tg_spec *spec, const tg_variant *variant, const tg_tasks *tasks, tg_slice retrieved,
                      tg_error *err);

/* omens.c: notes on what is allowed but unlikely to be meant, or cannot end with a winner. */
void tg_note_omens(tg_runner *runner);
/* A command may pass its variables on without naming them, so one that nothing names is only noted, unless it is
 * called like a field of the request. */
bool tg_check_unnamed_variables(tg_runner *runner, tg_error *err);

/* setting.c: each does nothing without a setup command. The first is false after a halt. */
bool tg_set_up(tg_runner *runner, size_t candidate);
void tg_tear_down(tg_runner *runner);

/* roster.c */

/* Adds an entry, unless there is one of that variant. No work may be under way. */
bool tg_add_entry(tg_runner *runner, const tg_variant *variant, tg_error *err);
/* Makes candidates of the entries that are none yet. */
void tg_announce(tg_runner *runner, tg_lineage lineage);
/* Makes an entry for each candidate that only the journal knows. */
bool tg_adopt_candidates(tg_runner *runner, tg_error *err);
void tg_stop_candidate(tg_runner *runner, size_t candidate, bool by_user, const char *why);

/* quality.c */

void tg_run_quality(tg_runner *runner);
/* Whether some candidate has shards to go. */
bool tg_quality_has_work(const tg_runner *runner);
/* Gives the candidate its setting and its connections, or else halts. */
bool tg_make_ready(tg_runner *runner, size_t candidate, int64_t connections);
/* Stops those whose quality cannot be accepted. */
void tg_stop_the_weak(tg_runner *runner);

/* auto_clone.c */
size_t tg_auto_most_clones(const tg_grid *grid);
void tg_auto_clone(tg_runner *runner);

/* orders.c */
void tg_take_orders(tg_runner *runner);
/* The file that the folder was begun from, to release with free. */
char *tg_folder_file(const char *folder, tg_error *err);

/* serving.c */
void tg_run_serving(tg_runner *runner);

/* rescore.c */
bool tg_rescore_check(tg_runner *runner, tg_error *err);
void tg_run_rescoring(tg_runner *runner);
