/* The journal's pen, halting, and the loop that keeps work under way. */
#include "experiment/runner.h"

#include "base/clock.h"
#include "base/signals.h"
#include "experiment/storable.h"

static const int64_t tick_ns = 100 * TG_MS;
/* Cancelling takes a moment, which must fall inside the limit too. */
static const int64_t winding_up_ns = 20 * TG_MS;

static int64_t elapsed_ns(const tg_runner *runner) { return runner->earlier_ns + tg_now_ns() - runner->began_at_ns; }

tg_writer *tg_event_begin(tg_runner *runner, tg_event_kind event, int64_t candidate) {
    runner->lines.len = 0;
    runner->writer = (tg_writer){.out = &runner->lines};
    tg_put_object(&runner->writer, NULL);
    tg_put_text(&runner->writer, "event", tg_event_names[event]);
    tg_put_int(&runner->writer, "elapsed_ms", elapsed_ns(runner) / TG_MS);
    if (candidate >= 0) tg_put_int(&runner->writer, "candidate", candidate);
    return &runner->writer;
}

void tg_event_put_text(tg_runner *runner, const char *key, tg_slice text) {
    tg_buf clean = {0};
    tg_add_storable(text, &clean);
    tg_put_slice(&runner->writer, key, tg_buf_slice(&clean));
    tg_buf_deinit(&clean);
}

bool tg_event_end(tg_runner *runner) {
    tg_put_object_end(&runner->writer);
    tg_buf_add_char(&runner->lines, '\n');
    tg_error problem;
    if (tg_store_append(&runner->store, tg_buf_slice(&runner->lines), &problem) &&
        tg_journal_apply(&runner->result, tg_buf_slice(&runner->lines), &problem))
        return true;
    problem.kind = TG_ERR_RUN;
    tg_runner_fail(runner, &problem);
    return false;
}

static void pump_soon(tg_runner *runner) { tg_timer_start(&runner->loop, &runner->pump, 0); }

void tg_runner_halt(tg_runner *runner, tg_ending ending) {
    if (tg_runner_goes_on(runner)) runner->ending = ending;
    runner->is_cancelling |= ending == TG_ENDED_INTERRUPTED || ending == TG_ENDED_TIME_LIMIT;
    if (runner->source) pump_soon(runner);
}

void tg_runner_fail(tg_runner *runner, const tg_error *problem) {
    if (!runner->problem.kind) runner->problem = *problem;
    tg_runner_halt(runner, TG_ENDED_FAILED);
}

static int64_t time_left_ns(const tg_runner *runner) {
    int64_t limit_ns = runner->spec.limits.time_ns;
    return limit_ns && runner->has_begun ? limit_ns - winding_up_ns - elapsed_ns(runner) : INT64_MAX;
}

static void mind_the_time(tg_runner *runner) {
    if (runner->is_cancelling) return;
    if (tg_interrupted())
        tg_runner_halt(runner, TG_ENDED_INTERRUPTED);
    else if (time_left_ns(runner) <= 0)
        tg_runner_halt(runner, TG_ENDED_TIME_LIMIT);
}

static void show(tg_runner *runner, void (*watch)(void *user, const tg_result *result, const char *activity)) {
    if (!runner->has_begun) return;
    runner->result.elapsed_ns = elapsed_ns(runner);
    if (watch) watch(runner->order.watcher.user, &runner->result, runner->activity);
}

bool tg_runner_look_up(tg_runner *runner) {
    mind_the_time(runner);
    show(runner, runner->order.watcher.on_tick);
    return tg_runner_goes_on(runner);
}

void tg_runner_end_step(tg_runner *runner) {
    tg_error problem;
    if (!tg_store_sync(&runner->store, &problem)) tg_runner_fail(runner, &problem);
    tg_result_conclude(&runner->result);
    show(runner, runner->order.watcher.on_step);
}

void tg_runner_note(const tg_runner *runner, const char *format, ...) {
    tg_buf text = {0};
    va_list args;
    va_start(args, format);
    tg_buf_vprintf(&text, format, args);
    va_end(args);
    if (runner->order.watcher.on_note) runner->order.watcher.on_note(runner->order.watcher.user, tg_buf_str(&text));
    tg_buf_deinit(&text);
}

static bool may_start(tg_runner *runner) {
    mind_the_time(runner);
    return tg_runner_goes_on(runner) && runner->busy < runner->width && !tg_doubts_are_many(runner);
}

/* Work that is given up may be waiting for a command, whose answer nobody needs. */
static void on_pump(tg_timer *timer) {
    tg_runner *runner = TG_OWNER(timer, tg_runner, pump);
    while (may_start(runner) && runner->source(runner, runner->source_user)) continue;
    tg_paid_calls_review(runner);
    if (runner->is_cancelling) tg_paid_calls_cancel(runner);
    if (tg_timer_running(timer)) return;
    if (runner->is_cancelling ? tg_list_empty(&runner->flying) : !runner->busy) tg_loop_stop(&runner->loop);
}

static void tick_later(tg_runner *runner) {
    int64_t left_ns = time_left_ns(runner);
    tg_timer_start(&runner->loop, &runner->tick, tg_now_ns() + (left_ns > 0 ? tg_min(left_ns, tick_ns) : tick_ns));
}

static void on_tick(tg_timer *timer) {
    tg_runner *runner = TG_OWNER(timer, tg_runner, tick);
    tg_runner_look_up(runner);
    tick_later(runner);
}

void tg_runner_work(tg_runner *runner, int64_t width, tg_work_source *source, void *user) {
    if (!tg_runner_goes_on(runner)) return;
    runner->source = source;
    runner->source_user = user;
    runner->width = width;
    runner->pump.on_due = on_pump;
    runner->tick.on_due = on_tick;
    pump_soon(runner);
    tick_later(runner);
    tg_loop_run(&runner->loop);
    runner->source = NULL;
    tg_timer_stop(&runner->loop, &runner->pump);
    tg_timer_stop(&runner->loop, &runner->tick);
    tg_task_jobs_abandon(runner);
    tg_doubts_settle(runner);
}

void tg_runner_work_done(tg_runner *runner) {
    runner->busy--;
    if (runner->source) pump_soon(runner);
}
