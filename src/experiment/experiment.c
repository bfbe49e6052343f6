/* An experiment from its file to its last line. */
#include <stdlib.h>

#include "base/clock.h"
#include "experiment/freeze.h"
#include "experiment/runner.h"

static bool load_spec(tg_runner *runner, tg_error *err) {
    const tg_experiment_order *order = &runner->order;
    if (order->file) return tg_spec_load(&runner->spec, order->file, err);
    char *file = tg_folder_file(order->rescored ? order->rescored : order->out, err);
    bool valid = file && tg_spec_load(&runner->spec, file, err);
    free(file);
    return valid;
}

static tg_slice about_members(const tg_runner *runner) {
    return tg_slice_trim((tg_slice){runner->about.ptr + 1, runner->about.len - 2});
}

static bool check_unchanged(tg_runner *runner, tg_error *err) {
    tg_buf then = {0};
    tg_notes notes = {0};
    bool valid = tg_store_read_about(runner->order.out, &then, err) &&
                 tg_freeze_check(&runner->spec, tg_buf_slice(&then), tg_buf_slice(&runner->about), false, &notes, err);
    for (size_t i = 0; valid && i < notes.count; i++) tg_runner_note(runner, "%s", notes.items[i]);
    tg_notes_deinit(&notes);
    tg_buf_deinit(&then);
    return valid;
}

static bool prepare(tg_runner *runner, tg_error *err) {
    tg_experiment_order *order = &runner->order;
    /* A job that is restarted with the same command line finds no folder the first time. */
    if (order->file) order->resumes = order->resumes && tg_store_holds_experiment(order->out);
    if (!load_spec(runner, err) || (order->out && !order->resumes && !tg_store_check_free(order->out, err)))
        return false;
    runner->has_loop = tg_loop_init(&runner->loop, err);
    if (!runner->has_loop || !tg_preflight(runner, err)) return false;
    tg_buf_add_char(&runner->about, '{');
    tg_freeze(&runner->spec, &runner->result.tasks, &runner->about);
    tg_buf_add_char(&runner->about, '}');
    if (order->rescored) return tg_rescore_check(runner, err);
    return !order->resumes || check_unchanged(runner, err);
}

tg_experiment *tg_experiment_open(const tg_experiment_order *order, tg_error *err) {
    tg_runner *runner = TG_NEW(tg_runner);
    runner->order = *order;
    runner->began_at_ns = tg_now_ns();
    runner->wall_offset_ns = tg_wall_ns() - runner->began_at_ns;
    tg_link_init(&runner->servers);
    tg_link_init(&runner->jobs);
    tg_link_init(&runner->waiting);
    tg_link_init(&runner->flying);
    tg_link_init(&runner->doubts);
    if (prepare(runner, err)) return runner;
    tg_experiment_close(runner);
    return NULL;
}

void tg_experiment_close(tg_experiment *experiment) {
    tg_runner *runner = experiment;
    if (!runner) return;
    tg_child_free(runner->retrieve);
    tg_child_free(runner->check);
    for (size_t i = 0; i < TG_MAX_SCORERS; i++) {
        tg_child_free(runner->scorers[i].command);
        tg_labels_deinit(&runner->scorers[i].labels);
    }
    tg_servers_disconnect(runner);
    if (runner->has_loop) tg_loop_deinit(&runner->loop);
    tg_servers_free(runner);
    for (size_t i = 0; i < runner->entry_count; i++) tg_entry_deinit(&runner->entries[i]);
    free(runner->entries);
    free(runner->keeps_verdict);
    tg_buf_deinit(&runner->retrieved);
    tg_buf_deinit(&runner->lines);
    tg_buf_deinit(&runner->about);
    tg_result_deinit(&runner->result);
    tg_store_close(&runner->store);
    tg_spec_deinit(&runner->spec);
    free(runner);
}

/* A server that setup starts is not up yet, and a resumed run may have no call left for a server. */
static bool connect_all(tg_runner *runner, tg_error *err) {
    bool is_up = true, is_needed = !runner->spec.setup.command && !runner->order.rescored && !runner->order.resumes;
    for (size_t i = 0; is_needed && is_up && i < runner->entry_count; i++)
        is_up = tg_callee_connect(runner, &runner->entries[i].callee, 1, err);
    for (size_t i = 0; is_up && i < TG_MAX_SCORERS; i++)
        is_up = !runner->scorers[i].judge.server || tg_callee_connect(runner, &runner->scorers[i].judge, 1, err);
    return is_up || (!err->kind && tg_fail(err, TG_ERR_RUN, NULL, "interrupted before any call was made"));
}

/* A new folder is read back like an old one, so that a first run and a resumed one start from the same state. */
static bool open_folder(tg_runner *runner, tg_error *err) {
    const char *path = runner->order.out;
    const tg_terms *terms = &runner->spec.terms;
    bool is_open = runner->order.resumes ? tg_store_open(&runner->store, path, err) &&
                                               tg_store_put_terms(&runner->store, terms, about_members(runner), err)
                                         : tg_store_create(&runner->store, path, terms, about_members(runner),
                                                           &runner->result.tasks, err);
    if (!is_open) return false;
    tg_result_deinit(&runner->result);
    return tg_result_load(&runner->result, path, err) && tg_adopt_candidates(runner, err);
}

static void run_parts(tg_runner *runner) {
    tg_calibrate_judges(runner);
    if (!tg_runner_goes_on(runner)) return;
    tg_announce(runner, TG_FROM_GRID);
    do {
        tg_run_quality(runner);
        tg_run_serving(runner);
        if (tg_runner_goes_on(runner)) tg_take_orders(runner);
    } while (tg_runner_goes_on(runner) && tg_quality_has_work(runner));
}

bool tg_experiment_run(tg_experiment *experiment, tg_error *err) {
    tg_runner *runner = experiment;
    if (!connect_all(runner, err) || !open_folder(runner, err)) return false;
    runner->has_begun = true;
    runner->earlier_ns = runner->result.elapsed_ns;
    tg_put_int(tg_event_begin(runner, TG_EVENT_BEGIN, TG_UNKNOWN), "start_us",
               (runner->began_at_ns + runner->wall_offset_ns) / TG_US);
    tg_event_end(runner);
    tg_tear_down(runner);
    (runner->order.rescored ? tg_run_rescoring : run_parts)(runner);
    tg_runner_halt(runner, TG_ENDED_COMPLETE);
    tg_tear_down(runner);
    tg_servers_disconnect(runner);
    tg_put_text(tg_event_begin(runner, TG_EVENT_END, TG_UNKNOWN), "ending", tg_ending_names[runner->ending]);
    if (!tg_event_end(runner)) runner->result.ending = TG_ENDED_FAILED;
    tg_error problem;
    if (!tg_store_sync(&runner->store, &problem)) tg_runner_fail(runner, &problem);
    tg_result_conclude(&runner->result);
    *err = runner->problem;
    return !err->kind;
}

const tg_result *tg_experiment_result(const tg_experiment *experiment) {
    return experiment->has_begun ? &experiment->result : NULL;
}
