/* Part two: each finalist alone under each load of the sweep. Each trial is a run folder. */
#include <ctype.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/path.h"
#include "base/units.h"
#include "experiment/runner.h"
#include "report/analysis.h"
#include "run/folder_write.h"

enum { LONGEST_FOLDER_NAME = 80 };
static const double noticeable_wait = 0.05;

typedef struct {
    tg_trial_sink sink;
    tg_runner *runner;
    size_t candidate;
    int64_t left, waited_ns, total_ns;
    tg_manifest manifest;
    tg_analysis analysis;
    tg_folder folder;
} trial;

static void take(tg_trial_sink *sink, const tg_record *record, int64_t waited_ns) {
    trial *self = TG_OWNER(sink, trial, sink);
    self->waited_ns += waited_ns;
    self->total_ns += record->e2e_ns;
    tg_analysis_add(&self->analysis, record);
    tg_folder_append(&self->folder, record);
    tg_error problem;
    if (!tg_folder_flush(&self->folder, &problem)) tg_runner_fail(self->runner, &problem);
}

/* Every finalist gets the same tasks in the same order, and a load's trials go on where the last one ended. */
static bool start_request(tg_runner *runner, void *user) {
    trial *self = user;
    if (!self->left) return false;
    self->left--;
    tg_task_job_start(runner, self->candidate, (size_t)self->sink.next_id % runner->result.tasks.count, &self->sink);
    return true;
}

static void describe(trial *self) {
    const tg_runner *runner = self->runner;
    const tg_entry *entry = &runner->entries[self->candidate];
    const tg_endpoint *endpoint = &entry->callee.server->endpoint;
    tg_manifest *manifest = &self->manifest;
    tg_manifest_init(manifest);
    const tg_rules *gates = &runner->result.gates;
    manifest->rules = (tg_rules){tg_alloc(gates->count, sizeof(tg_rule)), gates->count, gates->count};
    memcpy(manifest->rules.items, gates->items, gates->count * sizeof(tg_rule));
    manifest->confidence = tg_result_gate_confidence(&runner->result);
    manifest->threads = 1;
    manifest->state = TG_RUN_RUNNING;
    tg_buf_printf(&manifest->title, "%.*s, concurrency %d", TG_SLICE_ARG(tg_buf_slice(&entry->name)),
                  (int)self->sink.concurrency);

    tg_writer writer = {.out = &manifest->labels};
    tg_put_object(&writer, NULL);
    tg_put_slice(&writer, "candidate", tg_buf_slice(&entry->name));
    tg_put_object_end(&writer);

    writer = (tg_writer){.out = &manifest->description};
    tg_put_text(&writer, "created", tg_show_time(tg_wall_ns() / TG_US).text);
    tg_put_object(&writer, "config");
    tg_put_slice(&writer, "url", tg_buf_slice(&endpoint->shown_url));
    tg_put_text(&writer, "api", endpoint->dialect->name);
    tg_put_text(&writer, "model", entry->callee.model ? entry->callee.model : endpoint->target.model);
    tg_put_int(&writer, "concurrency", self->sink.concurrency);
    tg_put_int(&writer, "requests", self->left);
    tg_put_ms(&writer, "timeout_ms", runner->spec.timeout_ns);
    tg_put_object_end(&writer);
}

/* validate/NUMBER-NAME/cCONCURRENCY-TRIAL, with a number that no earlier trial took, even one that was killed. */
static void name_folder(const trial *self, tg_buf *out) {
    const tg_runner *runner = self->runner;
    const char *name = runner->result.candidates[self->candidate].name;
    tg_buf_printf(out, "validate/%zu-", self->candidate + 1);
    for (size_t i = 0; name[i] && i < LONGEST_FOLDER_NAME; i++)
        tg_buf_add_char(out, isalnum((unsigned char)name[i]) || name[i] == '.' ? name[i] : '-');
    size_t stem = out->len;
    int number = 0;
    do {
        out->len = stem;
        tg_buf_printf(out, "/c%d-%d", (int)self->sink.concurrency, ++number);
    } while (access(tg_path_in(runner->store.path, tg_buf_str(out)).text, F_OK) == 0);
}

static bool open_folder(trial *self, tg_error *err) {
    tg_runner *runner = self->runner;
    tg_buf name = {0};
    name_folder(self, &name);
    bool made = tg_folder_create(&self->folder, tg_path_in(runner->store.path, name.ptr).text, &self->manifest, err);
    if (made) {
        tg_writer *writer = tg_event_begin(runner, TG_EVENT_TRIAL, (int64_t)self->candidate);
        tg_put_int(writer, "concurrency", self->sink.concurrency);
        tg_put_text(writer, "folder", name.ptr);
        tg_event_end(runner);
    }
    tg_buf_deinit(&name);
    return made;
}

static bool close_folder(trial *self, tg_error *err) {
    tg_ending ending = self->runner->ending;
    self->manifest.state = ending == TG_ENDED_NOT           ? TG_RUN_COMPLETE
                           : ending == TG_ENDED_SPEND_LIMIT ? TG_RUN_COST_LIMIT
                           : ending == TG_ENDED_FAILED      ? TG_RUN_ABORTED
                                                            : TG_RUN_INTERRUPTED;
    tg_analysis_conclude(&self->analysis);
    return tg_folder_finish(&self->folder, &self->manifest, err) &&
           tg_analysis_store(&self->analysis, self->folder.path, err);
}

static void run_trial(tg_runner *runner, size_t candidate, int64_t concurrency, int64_t finished) {
    const tg_sweep *sweep = &runner->result.terms.sweep;
    tg_servers_disconnect(runner);
    if (!tg_make_ready(runner, candidate, concurrency)) return;
    snprintf(runner->activity, sizeof runner->activity, "trial %d of %d at concurrency %d for %s",
             (int)(finished / sweep->requests) + 1, (int)sweep->trials, (int)concurrency,
             runner->result.candidates[candidate].name);
    trial *self = TG_NEW(trial);
    *self = (trial){{concurrency, finished, take},
                    runner,
                    candidate,
                    .left = tg_min(sweep->requests, sweep->trials * sweep->requests - finished)};
    describe(self);
    tg_analysis_init(&self->analysis, &self->manifest);
    tg_error problem;
    bool is_kept = open_folder(self, &problem);
    if (is_kept) tg_runner_work(runner, concurrency, start_request, self);
    if (!is_kept || !close_folder(self, &problem)) tg_runner_fail(runner, &problem);
    if (!finished && (double)self->waited_ns > noticeable_wait * (double)self->total_ns)
        tg_runner_note(runner,
                       "at concurrency %d, %s of the time was spent waiting for a free copy of retrieve or check; "
                       "raise its `copies` if the application has more",
                       (int)concurrency, tg_show_percent((double)self->waited_ns / (double)self->total_ns).text);
    tg_folder_deinit(&self->folder);
    tg_analysis_deinit(&self->analysis);
    tg_manifest_deinit(&self->manifest);
    free(self);
    if (tg_runner_goes_on(runner)) tg_runner_end_step(runner);
}

static bool is_finalist(const tg_candidate *candidate) {
    return candidate->state == TG_UNDECIDED && candidate->counted && candidate->standing.verdict == TG_PASS;
}

/* A finalist that fails at one load is spared the higher ones. It goes back to part one for a clone. */
void tg_run_serving(tg_runner *runner) {
    const tg_sweep *sweep = &runner->result.terms.sweep;
    for (size_t i = 0; i < runner->result.count; i++)
        for (size_t load = 0; load < sweep->count && tg_runner_look_up(runner);) {
            tg_take_orders(runner);
            if (tg_quality_has_work(runner)) return;
            const tg_candidate *candidate = &runner->result.candidates[i];
            int64_t finished = tg_level_finished(tg_level_at(candidate, sweep->concurrency[load]));
            if (is_finalist(candidate) && finished < sweep->trials * sweep->requests)
                run_trial(runner, i, sweep->concurrency[load], finished);
            else
                load++;
        }
}
