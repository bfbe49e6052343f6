/* The setup and teardown commands, which put a server into a candidate's setting and take it out again. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/clock.h"
#include "base/units.h"
#include "base/write.h"
#include "experiment/runner.h"
#include "load/script.h"
#include "net/fetch.h"

static void add_variable(tg_texts *variables, const char *key, const char *value) {
    tg_buf entry = {0};
    tg_buf_add_str(&entry, "TAILGATE_");
    for (; *key; key++)
        tg_buf_add_char(&entry, isalnum((unsigned char)*key) ? (char)toupper((unsigned char)*key) : '_');
    tg_buf_printf(&entry, "=%s", value);
    tg_texts_add(variables, tg_buf_str(&entry));
}

static tg_texts variables_of(const tg_grid *grid, tg_entry *entry) {
    tg_texts variables = {0};
    add_variable(&variables, "candidate", tg_buf_str(&entry->name));
    if (entry->callee.model) add_variable(&variables, "model", entry->callee.model);
    for (size_t i = 0; i < grid->count; i++)
        if (grid->axes[i].kind == TG_AXIS_VARIABLE)
            add_variable(&variables, grid->axes[i].key, tg_choice_of(grid, &entry->variant, i)->text);
    tg_texts_add(&variables, NULL);
    return variables;
}

/* Gives 0 or an errno. */
static int launch(tg_runner *runner, const char *command, tg_entry *entry, tg_script *script) {
    tg_buf line = {0};
    tg_add_command_line(entry, TG_LIT(""), NULL, &line);
    tg_buf_add_char(&line, '\n');
    tg_texts variables = variables_of(&runner->spec.grid, entry);
    int input_fd = memfd_create("input", MFD_CLOEXEC);
    bool has_input = input_fd >= 0 && tg_write_all(input_fd, tg_buf_slice(&line)) && lseek(input_fd, 0, SEEK_SET) == 0;
    tg_shell_order order = {command, runner->spec.folder, variables.items, input_fd, .in_own_group = true};
    int status = has_input ? tg_script_start(script, order) : errno;
    if (input_fd >= 0) close(input_fd);
    tg_texts_free_all(&variables);
    tg_buf_deinit(&line);
    return status;
}

static void quote_output(const tg_script *script, tg_error *err) {
    tg_script_words words = tg_script_last_words(script);
    size_t used = strlen(err->message);
    if (*words.text)
        snprintf(err->message + used, sizeof err->message - used, "; its output ends with: %s", words.text);
}

static bool setup_may_go_on(void *runner) { return tg_runner_look_up(runner); }

/* A teardown is seen through whatever has ended the run. */
static bool teardown_may_go_on(void *runner) {
    tg_runner_look_up(runner);
    return true;
}

static bool wait_for_end(tg_runner *runner, const tg_user_command *given, tg_script *script, tg_error *err) {
    if (!tg_script_wait(script, tg_now_ns() + given->timeout_ns,
                        given == &runner->spec.setup ? setup_may_go_on : teardown_may_go_on, runner))
        return tg_fail(err, TG_ERR_RUN,
                       "start a server in the background, with & at the end, or raise the command's timeout",
                       "it did not end");
    return script->status == 0 || tg_fail(err, TG_ERR_RUN, "run it by hand to see why; it must end with exit code 0",
                                          "it ended with %s", tg_shell_describe(script->status).text);
}

static bool is_serving(tg_endpoint *endpoint) {
    tg_error ignored;
    tg_fetch fetch = {"GET", tg_buf_slice(&endpoint->models_path), .headers = tg_buf_slice(&endpoint->headers)};
    bool has_answered = (endpoint->origin.addresses.count || tg_origin_resolve(&endpoint->origin, &ignored)) &&
                        tg_fetch_run(&fetch, &endpoint->origin, &ignored);
    tg_buf_deinit(&fetch.reply);
    return has_answered && (fetch.status < 502 || fetch.status > 504);
}

static bool wait_for_server(tg_runner *runner, tg_endpoint *endpoint, tg_error *err) {
    int64_t timeout_ns = runner->spec.setup.timeout_ns, deadline_at_ns = tg_now_ns() + timeout_ns;
    for (; tg_runner_look_up(runner) && tg_now_ns() < deadline_at_ns; tg_pause_between_glances())
        if (is_serving(endpoint)) return true;
    return tg_fail(err, TG_ERR_RUN, "check that it starts the server at that url, or raise its timeout",
                   "%s was not ready in the %s after it", tg_buf_str(&endpoint->shown_url),
                   tg_show_ms(tg_ns_to_ms(timeout_ns)).text);
}

static bool run_command(tg_runner *runner, const tg_user_command *given, size_t candidate, tg_error *err) {
    tg_entry *entry = &runner->entries[candidate];
    bool is_setup = given == &runner->spec.setup;
    snprintf(runner->activity, sizeof runner->activity, "%s %s", is_setup ? "setting up" : "tearing down",
             tg_buf_str(&entry->name));
    tg_script script = {0};
    int status = launch(runner, given->command, entry, &script);
    bool succeeded = (status == 0 || tg_fail(err, TG_ERR_RUN, NULL, "it cannot be started: %s", strerror(status))) &&
                     wait_for_end(runner, given, &script, err) &&
                     (!is_setup || wait_for_server(runner, &entry->callee.server->endpoint, err));
    if (!succeeded) {
        quote_output(&script, err);
        tg_error_locate(err, "the %s command for %s", is_setup ? "setup" : "teardown", entry->name.ptr);
    }
    tg_script_deinit(&script);
    return succeeded;
}

static void fail_teardown(tg_runner *runner, tg_error *problem) {
    tg_error_advise(problem,
                    "the server may still be up: stop it by hand or mend the command, which --resume runs again");
    if (runner->problem.kind) tg_runner_note(runner, "%s; %s", problem->message, problem->remedy);
    runner->has_failed_teardown = true;
    tg_runner_fail(runner, problem);
}

/* A server that stayed up would answer in the next candidate's name, so a failure ends the run and the journal keeps
 * the teardown as due. After a crash, a failed setup or the user's own stop there may be nothing to tear down. */
void tg_tear_down(tg_runner *runner) {
    int64_t candidate = runner->result.ledger->set_up;
    if (candidate < 0 || runner->has_failed_teardown) return;
    tg_servers_disconnect(runner);
    tg_error problem;
    bool was_set_up = runner->is_set_up;
    runner->is_set_up = false;
    if (runner->spec.teardown.command && !run_command(runner, &runner->spec.teardown, (size_t)candidate, &problem)) {
        if (was_set_up || is_serving(&runner->entries[candidate].callee.server->endpoint)) {
            fail_teardown(runner, &problem);
            return;
        }
        tg_runner_note(runner, "%s; no server answers, so it counts as torn down", problem.message);
    }
    tg_event_begin(runner, TG_EVENT_SETUP, TG_UNKNOWN);
    tg_event_end(runner);
}

bool tg_set_up(tg_runner *runner, size_t candidate) {
    if (!runner->spec.setup.command || (runner->is_set_up && runner->result.ledger->set_up == (int64_t)candidate))
        return tg_runner_goes_on(runner);
    tg_tear_down(runner);
    if (!tg_runner_look_up(runner)) return false;
    tg_event_begin(runner, TG_EVENT_SETUP, (int64_t)candidate);
    if (!tg_event_end(runner)) return false;
    tg_endpoint *endpoint = &runner->entries[candidate].callee.server->endpoint;
    if (!runner->has_seen_server_up && is_serving(endpoint)) {
        runner->has_seen_server_up = true;
        tg_runner_note(runner,
                       "%s answers before setup has run; unless setup changes that server, it is measured in place of "
                       "each candidate's",
                       tg_buf_str(&endpoint->shown_url));
    }
    free(endpoint->found_model);
    endpoint->target.model = endpoint->found_model = NULL;
    tg_error problem;
    runner->is_set_up = run_command(runner, &runner->spec.setup, candidate, &problem);
    if (runner->is_set_up || !tg_runner_goes_on(runner)) return tg_runner_goes_on(runner);
    tg_runner_note(runner,
                   "if this setting cannot run, go on without it: tailgate experiment stop %s %s, then --resume",
                   runner->store.path, runner->result.candidates[candidate].name);
    tg_runner_fail(runner, &problem);
    return false;
}
