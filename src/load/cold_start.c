#include "load/cold_start.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/signals.h"
#include "base/units.h"
#include "llm/reply.h"
#include "load/script.h"

static bool is_uninterrupted(void *unused) {
    (void)unused;
    return !tg_interrupted();
}

/* After an interrupt it is false without an error. */
static bool await_success(tg_script *script, int64_t deadline_at_ns, tg_error *err) {
    bool has_ended = tg_script_wait(script, deadline_at_ns, is_uninterrupted, NULL);
    if (has_ended && script->status == 0) return true;
    if (tg_interrupted()) return false;
    if (!has_ended)
        return tg_fail(err, TG_ERR_RUN, "start a server in the background, with & at the end, or raise --cold-timeout",
                       "the --cold-start command did not end");
    tg_script_words words = tg_script_last_words(script);
    return tg_fail(err, TG_ERR_RUN, "run it by hand to see why; it must end with exit code 0",
                   "the --cold-start command ended with %s%s%s", tg_shell_describe(script->status).text,
                   *words.text ? ": " : "", words.text);
}

static bool restart(const char *command, int64_t deadline_at_ns, tg_error *err) {
    tg_script script;
    int status = tg_script_start(&script, (tg_shell_order){command, .input_fd = -1});
    bool succeeded = status == 0
                         ? await_success(&script, deadline_at_ns, err)
                         : tg_fail(err, TG_ERR_RUN, NULL, "cannot run the --cold-start command: %s", strerror(status));
    tg_script_deinit(&script);
    return succeeded;
}

/* What a server that is still starting, or the proxy before it, gives. */
static bool is_not_ready(const tg_record *record) {
    if (record->outcome != TG_ERROR) return false;
    return record->error == TG_FAULT_CONNECT || record->status >= 500 || record->status == 404 || record->status == 429;
}

/* The last attempt's record, or NULL. */
static tg_record *first_answer(tg_session *session, const tg_workload *workload, int64_t deadline_at_ns) {
    for (;; tg_pause_between_glances()) {
        tg_record *record = tg_session_probe(session, workload, tg_max(TG_GLANCE_NS, deadline_at_ns - tg_now_ns()));
        if (!record || !is_not_ready(record) || tg_now_ns() + 4 * TG_GLANCE_NS >= deadline_at_ns) return record;
        tg_record_free(record);
    }
}

static void start_from(tg_record *record, int64_t start_us) {
    int64_t earlier_ns = (record->start_us - start_us) * TG_US;
    record->start_us = start_us;
    record->e2e_ns += earlier_ns;
    if (record->ttft_ns >= 0) record->ttft_ns += earlier_ns;
    if (record->ttfa_ns >= 0) record->ttfa_ns += earlier_ns;
    record->milestones.len = 0; /* They count from the attempt's own start. */
}

/* The user's check is for their own prompts, and a trial's is made up. */
static void count_as_answer(tg_record *record) {
    record->outcome = TG_OK;
    record->error = TG_FAULT_NONE;
    record->error_message.len = 0;
}

static void explain_failure(tg_record *record, tg_error *err) {
    char status[32] = "";
    if (record->status >= 300) snprintf(status, sizeof status, "HTTP %d: ", (int)record->status);
    const char *why = record->outcome == TG_TIMEOUT ? "the last request timed out" : tg_buf_str(&record->error_message);
    if (record->outcome == TG_TIMEOUT || is_not_ready(record))
        tg_error_set(err, TG_ERR_RUN, "check that the command starts the server, or raise --cold-timeout",
                     "no answer came in the %s after the --cold-start command: %s%s",
                     tg_show_ms(tg_ns_to_ms(record->e2e_ns)).text, status, why);
    else
        tg_error_set(err, TG_ERR_RUN, "get the run to work without --cold-start first",
                     "the request after the --cold-start command failed: %s%s", status, why);
}

static void run_trial(tg_session *session, const tg_cold_start *plan, const tg_workload *workload) {
    int64_t launched_at_ns = tg_now_ns(), deadline_at_ns = launched_at_ns + plan->timeout_ns;
    if (!restart(plan->command, deadline_at_ns, &session->problem)) return;
    int64_t restart_ns = tg_whole_us(tg_now_ns() - launched_at_ns);
    tg_record *record = first_answer(session, workload, deadline_at_ns);
    if (!record) return;
    record->cold_start = true;
    record->restart_ns = restart_ns;
    start_from(record, tg_crew_unix_us(session->crew, launched_at_ns));
    if (record->error == TG_FAULT_INVALID) count_as_answer(record);
    if (tg_record_failed(record)) explain_failure(record, &session->problem);
    tg_session_keep(session, record);
}

void tg_cold_start_run(tg_session *session, const tg_cold_start *plan, const tg_workload *workload) {
    for (int64_t trial = 0; plan->command && trial < plan->trials && tg_session_goes_on(session); trial++)
        run_trial(session, plan, workload);
}
