#include "gateway/job.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "llm/reply.h"

typedef struct {
    tg_job job;
    tg_desk *desk;
    tg_lines *lines;
    tg_room room;
    const tg_relay_sink *sink;
    void *user;
    tg_buf headers; /* for the upstreams */
    bool in_serve, over;
    tg_link link;
} open_job;

static open_job *whole_of(tg_job *job) { return TG_OWNER(job, open_job, job); }
static const tg_extension *extension_of(const open_job *self) { return self->lines->setup->config->extension; }

static void free_job(open_job *self) {
    tg_desk_return_record(self->desk, self->job.record);
    tg_lines_release(self->lines);
    tg_buf_deinit(&self->headers);
    free(self);
}

static void finish(open_job *self) {
    tg_link_remove(&self->link);
    self->over = true;
    if (!self->in_serve) free_job(self);
}

static void file_record(open_job *self, tg_outcome outcome, int64_t status) {
    tg_record *record = self->job.record;
    record->outcome = outcome;
    record->status = status;
    record->phase = outcome == TG_OK ? TG_PHASE_DONE : TG_PHASE_WAIT;
    record->e2e_ns = tg_whole_us(tg_now_ns() - self->job.start_at_ns);
    tg_desk_file_record(self->desk, record);
}

void tg_job_answer(tg_job *job, tg_slice headers, tg_slice body) {
    open_job *self = whole_of(job);
    tg_room_give_back(&self->room);
    file_record(self, TG_OK, 200);
    tg_buf *lines = tg_emptied(&self->desk->headers);
    tg_buf_add(lines, TG_LIT(TG_JSON_CONTENT));
    tg_buf_add(lines, headers);
    self->sink->on_whole(self->user, 200, tg_buf_slice(lines), body);
    finish(self);
}

void tg_job_refuse(tg_job *job, const tg_problem *problem) {
    open_job *self = whole_of(job);
    tg_room_give_back(&self->room);
    if (problem->status < 500 && problem->status != 429) {
        tg_desk_count_refusal(self->desk, problem);
    } else {
        job->record->error = tg_fault_of_problem(problem);
        tg_buf_add_str(&job->record->error_message, problem->message);
        file_record(self, TG_ERROR, problem->status);
    }
    tg_buf *lines = tg_emptied(&self->desk->headers), *body = tg_emptied(&self->desk->text);
    tg_buf_printf(lines, TG_JSON_CONTENT "%s", tg_advice_on_retrying(problem));
    tg_add_error_body(NULL, problem, body);
    self->sink->on_whole(self->user, problem->status, tg_buf_slice(lines), tg_buf_slice(body));
    finish(self);
}

tg_relay *tg_job_relay(tg_job *job, const tg_job_call *call, const tg_relay_sink *sink, void *user) {
    open_job *self = whole_of(job);
    tg_relay_order order = {.inquiry = call->inquiry,
                            .route = call->route,
                            .caller = job->caller,
                            .start_at_ns = tg_now_ns(),
                            .deadline_ns = call->deadline_ns,
                            .headers = tg_buf_slice(&self->headers),
                            .deadline_is_usual = call->deadline_is_usual,
                            .parent = &(tg_relay_parent){self->lines, job->record, call->step}};
    return tg_relay_start(self->desk, &order, sink, user);
}

tg_job *tg_job_start(tg_desk *desk, const tg_relay_order *order, tg_slice body, const tg_relay_sink *sink, void *user) {
    const tg_setup *setup = desk->lines->setup;
    open_job *self = TG_NEW(open_job);
    *self = (open_job){
        .job = {.loop = &desk->loop,
                .caller = order->caller,
                .body = body,
                .start_at_ns = order->start_at_ns,
                .deadline_ns = order->deadline_ns,
                .record = tg_desk_begin_record(desk, order->caller, &order->trace, tg_now_ns() - order->start_at_ns)},
        .desk = desk,
        .lines = tg_lines_retain(desk->lines),
        .sink = sink,
        .user = user,
        .in_serve = true};
    tg_buf_add_str(&self->job.record->route, extension_of(self)->name);
    self->job.record->api = extension_of(self)->name;
    tg_buf_add(&self->headers, order->headers);
    tg_list_push_back(&desk->jobs, &self->link);
    const tg_problem *no_room = tg_room_take(&self->room, desk, order->caller, setup->extension_load);
    if (no_room)
        tg_job_refuse(&self->job, no_room);
    else
        extension_of(self)->serve(self->lines->extension, &self->job);
    self->in_serve = false; /* NOLINT(clang-analyzer-unix.Malloc): in_serve has kept it. */
    if (!self->over) return &self->job;
    free_job(self);
    return NULL;
}

void tg_job_cancel(tg_job *job) {
    open_job *self = whole_of(job);
    extension_of(self)->stop(job);
    tg_room_give_back(&self->room);
    file_record(self, TG_CANCELLED, TG_UNKNOWN);
    finish(self);
}

void tg_job_abandon_all(tg_desk *desk) {
    for (tg_link *link = desk->jobs.next, *next; link != &desk->jobs; link = next) {
        next = link->next;
        open_job *self = TG_OWNER(link, open_job, link);
        extension_of(self)->stop(&self->job);
        tg_job_refuse(&self->job, &tg_shutting_down);
    }
}
