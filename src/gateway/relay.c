#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/units.h"
#include "gateway/relay_parts.h"
#include "telemetry/span_context.h"

static void free_relay(tg_relay *relay) {
    tg_lines_release(relay->lines);
    tg_buf_deinit(&relay->headers);
    tg_buf_deinit(&relay->skipped);
    free(relay);
}

/* By the upstream's own status: a 504 or 502 of ours does not mean that the model did no work. */
static void set_cost(const tg_relay *relay, const tg_leg *speaker) {
    tg_record *record = relay->record;
    int64_t callers_status = record->status, upstreams_status = relay->plan.attempts[speaker->number].status;
    record->status = upstreams_status ? upstreams_status : TG_UNKNOWN;
    tg_record_price(record, &speaker->target->price, speaker->reply.estimated_input_tokens);
    record->status = callers_status;
}

/* The record's times are when the bytes arrived. An attempt's are when they were read, which may be later. */
static void take_arrival_times(tg_record *record) {
    for (size_t i = 0; i < record->try_count; i++) {
        tg_record_attempt *attempt = &record->tries[i];
        if (!attempt->answered) continue;
        if (record->e2e_ns >= 0)
            attempt->e2e_ns = tg_min(attempt->e2e_ns, tg_max(record->e2e_ns - attempt->start_ns, 0));
        if (record->ttft_ns >= 0) attempt->ttft_ns = tg_max(record->ttft_ns - attempt->start_ns, 0);
    }
}

void tg_relay_conclude(tg_relay *relay) {
    tg_room_give_back(&relay->room);
    if (!relay->desk->commons->watch) return;
    tg_record *record = relay->record;
    const tg_leg *speaker = relay->speaker;
    if (speaker && relay->withholds_message)
        tg_add_withheld_message(tg_buf_slice(&speaker->reply.whole), tg_emptied(&record->error_message));
    if (speaker && speaker->target->has_price) set_cost(relay, speaker);
    record->blur_ns = relay->longest_pause_ns ? tg_whole_us(relay->longest_pause_ns) : record->blur_ns;
    record->api = relay->inquiry.dialect->name;
    tg_plan_describe(&relay->plan, speaker ? (int)speaker->number : -1, record);
    take_arrival_times(record);
    tg_desk_file_record(relay->desk, record);
}

/* It has been concluded, and no attempt runs. */
static void finish(tg_relay *relay) {
    tg_desk_return_record(relay->desk, relay->record);
    if (relay->speaker) tg_leg_release(relay->speaker);
    tg_timer_stop(&relay->desk->loop, &relay->timer);
    tg_link_remove(&relay->link);
    relay->over = true;
    if (!relay->in_timer) free_relay(relay);
}

static void swap(tg_buf *a, tg_buf *b) {
    tg_buf was_a = *a;
    *a = *b;
    *b = was_a;
}

/* Moves what is known of the request itself, whichever attempt answers it. */
static void hand_on(const tg_commons *commons, tg_record *from, tg_record *to) {
    if (!commons->watch) return;
    to->id = from->id;
    to->start_us = from->start_us;
    to->prompt_bytes = from->prompt_bytes;
    swap(&from->trace_id, &to->trace_id);
    swap(&from->labels, &to->labels);
    swap(&from->prefix_hashes, &to->prefix_hashes);
    if (!commons->spans) return;
    to->span = from->span;
    swap(&from->trace_state, &to->trace_state);
    swap(&from->asked_model, &to->asked_model);
}

static void make_speaker(tg_relay *relay, tg_leg *leg) {
    if (relay->speaker == leg) return;
    tg_record *before = relay->record, *record = leg->reply.record;
    hand_on(relay->desk->commons, before, record);
    if (relay->speaker) tg_leg_release(relay->speaker);
    tg_desk_return_record(relay->desk, before);
    leg->lent_record = true;
    relay->speaker = leg;
    relay->record = record;
}

static void note_resumed(tg_relay *relay, int64_t now_ns) {
    relay->longest_pause_ns = tg_max(relay->longest_pause_ns, tg_max(now_ns - relay->paused_at_ns, 1));
    relay->resumed_at_ns = now_ns;
    relay->paused_at_ns = 0;
}

static void end_attempt(tg_relay *relay, tg_leg *leg, tg_attempt_state state, int64_t now_ns) {
    const tg_record *record = leg->reply.record;
    if (relay->paused_at_ns) note_resumed(relay, now_ns);
    tg_attempt_end end = {.state = state,
                          .fault = record->error,
                          .status = record->status,
                          .retry_after_ns = leg->retry_after_ns,
                          .held_back = relay->longest_pause_ns > 0,
                          .record = record};
    relay->legs[leg->number] = NULL;
    tg_plan_end_attempt(&relay->plan, leg->number, &end, now_ns);
}

static void stop_leg(tg_relay *relay, tg_leg *leg, tg_outcome outcome, int64_t now_ns) {
    tg_leg_stop(leg, outcome, now_ns);
    end_attempt(relay, leg, outcome == TG_TIMEOUT ? TG_ATTEMPT_TIMED_OUT : TG_ATTEMPT_CANCELLED, now_ns);
}

/* Ends a request that no upstream has ended. A problem of NULL is for a caller who wants no answer. */
static void give_up(tg_relay *relay, tg_outcome outcome, const tg_problem *problem, int64_t now_ns) {
    for (size_t i = relay->plan.attempt_count; i-- > 0;) { /* The one that it waited for longest has the last word. */
        tg_leg *leg = relay->legs[i];
        if (!leg) continue;
        stop_leg(relay, leg, outcome, now_ns);
        make_speaker(relay, leg);
    }
    tg_record *record = relay->record;
    record->outcome = outcome;
    record->error = outcome == TG_ERROR ? tg_fault_of_problem(problem) : TG_FAULT_NONE;
    record->e2e_ns = tg_whole_us(now_ns - relay->plan.start_at_ns);
    record->error_message.len = 0;
    if (!relay->is_streaming) record->status = TG_UNKNOWN;
    if (problem) {
        tg_buf_add_str(&record->error_message, problem->message);
        tg_relay_answer_problem(relay, problem, now_ns);
    } else {
        tg_relay_conclude(relay);
    }
    finish(relay);
}

static void miss_deadline(tg_relay *relay, int64_t now_ns) {
    char message[96];
    snprintf(message, sizeof message, "no upstream %s within the deadline of %s",
             relay->inquiry.stream ? "began its output" : "answered",
             tg_show_ms(tg_ns_to_ms(relay->plan.deadline_at_ns - relay->plan.start_at_ns)).text);
    give_up(relay, TG_TIMEOUT, &(tg_problem){504, "deadline_exceeded", message}, now_ns);
}

static void fail(tg_relay *relay, int64_t now_ns) {
    if (!relay->speaker) {
        if (!relay->skipped.len)
            tg_buf_printf(&relay->skipped, "no target of this route serves %s", relay->inquiry.dialect->path);
        give_up(relay, TG_ERROR, &(tg_problem){400, "no_fitting_target", tg_buf_str(&relay->skipped)}, now_ns);
        return;
    }
    if (!relay->is_streaming) relay->record->e2e_ns = tg_whole_us(now_ns - relay->plan.start_at_ns);
    relay->withholds_message = tg_error_may_quote_prompt(relay->record);
    tg_relay_answer_failure(relay, now_ns);
    finish(relay);
}

static void commit(tg_relay *relay, tg_leg *winner, int64_t now_ns) {
    tg_plan_commit(&relay->plan, winner->number, now_ns);
    for (size_t i = 0; i < relay->plan.attempt_count; i++) {
        tg_leg *loser = relay->legs[i];
        if (!loser || loser == winner) continue;
        stop_leg(relay, loser, TG_CANCELLED, now_ns);
        tg_leg_release(loser);
    }
    make_speaker(relay, winner);
    tg_buf_deinit(&relay->headers);
}

static void begin_stream(tg_relay *relay, tg_leg *leg) {
    int64_t now_ns = relay->resumed_at_ns = tg_now_ns();
    commit(relay, leg, now_ns);
    relay->is_streaming = true;
    tg_relay_answer_begin(relay, now_ns);
    tg_timer_start(&relay->desk->loop, &relay->timer, now_ns + relay->plan.route->stall_ns);
}

static void on_events(void *owner, tg_leg *leg, tg_slice events) {
    tg_relay *relay = owner;
    if (!relay->is_streaming) begin_stream(relay, leg);
    if (relay->sink->on_events(relay->user, events) || relay->paused_at_ns) return;
    relay->paused_at_ns = tg_now_ns();
    tg_exchange_pause(&leg->exchange, true);
}

void tg_relay_resume(tg_relay *relay) {
    if (!relay->paused_at_ns) return;
    note_resumed(relay, tg_now_ns());
    tg_exchange_pause(&relay->speaker->exchange, false);
    tg_timer_start(&relay->desk->loop, &relay->timer, relay->resumed_at_ns + relay->plan.route->stall_ns);
}

static void succeed(tg_relay *relay, tg_leg *leg, int64_t now_ns) {
    if (!relay->is_streaming) commit(relay, leg, now_ns);
    end_attempt(relay, leg, TG_ATTEMPT_OK, now_ns);
    if (relay->is_streaming)
        tg_relay_answer_end(relay);
    else
        tg_relay_answer_whole(relay, now_ns);
    finish(relay);
}

static bool advance(tg_relay *relay, int64_t now_ns);

static bool speaker_has_failed(const tg_relay *relay) {
    return relay->speaker && relay->plan.attempts[relay->speaker->number].state == TG_ATTEMPT_FAILED;
}

static void on_leg_end(void *owner, tg_leg *leg) {
    tg_relay *relay = owner;
    int64_t now_ns = tg_now_ns();
    if (leg->reply.record->outcome == TG_OK) {
        succeed(relay, leg, now_ns);
        return;
    }
    tg_attempt_state state = tg_judge_failure(leg->reply.record, tg_buf_slice(&leg->reply.whole));
    if (state == TG_ATTEMPT_REFUSED && leg->translation) state = TG_ATTEMPT_UNFIT; /* It may be valid as it came. */
    end_attempt(relay, leg, state, now_ns);
    /* An SDK tries again after a failure but not after a refusal, and the target that failed may take the request. */
    if (state == TG_ATTEMPT_UNFIT && speaker_has_failed(relay))
        tg_leg_release(leg);
    else
        make_speaker(relay, leg);
    /* While another attempt runs, a refusal does not win: that target may take what this one does not. */
    if (relay->is_streaming || (state == TG_ATTEMPT_REFUSED && !relay->plan.running))
        fail(relay, now_ns);
    else
        advance(relay, now_ns);
}

/* Those that name the attempt's span, if there are spans. They last until the loop's next callback. */
static tg_slice trace_lines(const tg_relay *relay, size_t attempt) {
    if (!relay->desk->commons->spans) return TG_LIT("");
    size_t child = 0;
    for (size_t i = 0; i < attempt; i++) child += relay->plan.attempts[i].state != TG_ATTEMPT_SKIPPED;
    tg_buf *lines = tg_emptied(&relay->desk->clean);
    tg_span_add_headers(relay->record, child, lines);
    return tg_buf_slice(lines);
}

static void start_leg(tg_relay *relay, const tg_next *next, int64_t now_ns) {
    static const tg_leg_handler handler = {on_events, on_leg_end};
    tg_leg_order order = {.inquiry = &relay->inquiry,
                          .target = next->target,
                          .headers = tg_buf_slice(&relay->headers),
                          .trace_lines = trace_lines(relay, next->attempt),
                          .start_at_ns = relay->plan.start_at_ns,
                          .is_read = relay->desk->commons->watch || relay->plan.route->healthy.count,
                          .number = next->attempt,
                          .handler = &handler,
                          .owner = relay};
    tg_error why;
    relay->legs[next->attempt] = tg_leg_start(relay->desk, relay->lines, &order, &why);
    if (!relay->legs[next->attempt]) {
        tg_buf_printf(tg_emptied(&relay->skipped), "the request cannot be translated for upstream %s: %s",
                      next->target->upstream->name, why.message);
        tg_plan_end_attempt(&relay->plan, next->attempt, &(tg_attempt_end){.state = TG_ATTEMPT_SKIPPED}, now_ns);
    } else if (next->replaces) {
        tg_leg *silent = relay->legs[next->replaces - relay->plan.attempts];
        stop_leg(relay, silent, TG_TIMEOUT, now_ns);
        tg_leg_release(silent);
    }
}

/* Does what the policy says. False if that ended the request. */
static bool advance(tg_relay *relay, int64_t now_ns) {
    tg_next next;
    while ((next = tg_plan_next(&relay->plan, now_ns)).kind == TG_NEXT_START) start_leg(relay, &next, now_ns);
    if (next.kind == TG_NEXT_WAIT)
        tg_timer_start(&relay->desk->loop, &relay->timer, next.wake_at_ns);
    else if (next.kind == TG_NEXT_DEADLINE)
        miss_deadline(relay, now_ns);
    else
        fail(relay, now_ns);
    return next.kind == TG_NEXT_WAIT;
}

static void check_for_stall(tg_relay *relay, int64_t now_ns) {
    if (relay->paused_at_ns) return; /* The silence is the caller's doing. */
    const tg_leg *leg = relay->speaker;
    int64_t stall_ns = relay->plan.route->stall_ns;
    int64_t due_at_ns = tg_max(leg->reply.last_output_at_ns, relay->resumed_at_ns) + stall_ns;
    if (now_ns < due_at_ns) {
        tg_timer_start(&relay->desk->loop, &relay->timer, due_at_ns);
        return;
    }
    char message[400];
    snprintf(message, sizeof message, "upstream %s sent no more output for %s", leg->target->upstream->name,
             tg_show_ms(tg_ns_to_ms(stall_ns)).text);
    give_up(relay, TG_TIMEOUT, &(tg_problem){504, "upstream_stalled", message}, now_ns);
}

/* What has arrived is read first, so that a busy loop does not blame an upstream for its own lateness. */
static void on_timer(tg_timer *timer) {
    tg_relay *relay = TG_OWNER(timer, tg_relay, timer);
    relay->in_timer = true;
    for (size_t i = 0; i < relay->plan.attempt_count && !relay->over; i++)
        if (relay->legs[i]) tg_exchange_catch_up(&relay->legs[i]->exchange);
    relay->in_timer = false;
    if (relay->over)
        free_relay(relay);
    else if (relay->is_streaming)
        check_for_stall(relay, tg_now_ns());
    else
        advance(relay, tg_now_ns());
}

/* NULL if there is room. */
static const tg_problem *take_room(tg_relay *relay, const tg_relay_order *order) {
    tg_load_count *load = relay->lines->setup->route_loads[order->route->index];
    if (!order->parent) return tg_room_take(&relay->room, relay->desk, order->caller, load);
    tg_room_share(&relay->room, load);
    return NULL;
}

static void join_trace(tg_record *record, const tg_relay_parent *parent) {
    tg_span_begin_within(record, parent->record, parent->step);
    if (!record->trace_id.len) tg_buf_add(&record->trace_id, tg_buf_slice(&parent->record->trace_id));
}

static void begin_record(tg_relay *relay, const tg_relay_order *order, int64_t now_ns) {
    const tg_commons *commons = relay->desk->commons;
    tg_record *record = relay->record = tg_desk_begin_record(
        relay->desk, order->caller, order->parent ? NULL : &order->trace, now_ns - order->start_at_ns);
    if (order->parent) join_trace(record, order->parent);
    record->streamed = order->inquiry.stream;
    record->max_tokens = order->inquiry.max_tokens;
    if (commons->spans) tg_json_unescape(tg_unquoted(order->inquiry.model), &record->asked_model);
    if (commons->logs) tg_prefix_hashes_set(record, &order->inquiry.prompt, &commons->salt);
}

static void begin_plan(tg_relay *relay, const tg_relay_order *order) {
    tg_demand demand = {.route = order->route,
                        .streamed = order->inquiry.stream,
                        .start_at_ns = order->start_at_ns,
                        .deadline_ns = order->deadline_ns,
                        .deadline_is_usual = order->deadline_is_usual,
                        .routing = order->routing,
                        .prompt = &order->inquiry.prompt};
    for (size_t i = 0; i < order->route->target_count; i++)
        if (!tg_upstream_dialect(order->route->targets[i].upstream, order->inquiry.dialect)) demand.unfit |= 1U << i;
    tg_plan_begin(&relay->plan, relay->lines->setup->policy, &demand);
}

tg_relay *tg_relay_start(tg_desk *desk, const tg_relay_order *order, const tg_relay_sink *sink, void *user) {
    int64_t now_ns = tg_now_ns();
    tg_relay *relay = TG_NEW(tg_relay);
    relay->sink = sink;
    relay->user = user;
    relay->desk = desk;
    relay->lines = tg_lines_retain(order->parent ? order->parent->lines : desk->lines);
    relay->inquiry = order->inquiry;
    relay->timer.on_due = on_timer;
    tg_buf_add(&relay->headers, order->headers);
    tg_list_push_back(&desk->relays, &relay->link);
    begin_record(relay, order, now_ns);
    const tg_problem *no_room = take_room(relay, order);
    if (no_room) {
        /* The policy does not hear of it, or it would use up a target's turn or probe. */
        relay->plan = (tg_plan){.route = order->route, .start_at_ns = order->start_at_ns, .committed = -1};
        give_up(relay, TG_ERROR, no_room, now_ns);
        return NULL;
    }
    begin_plan(relay, order);
    return advance(relay, now_ns) ? relay : NULL;
}

void tg_relay_cancel(tg_relay *relay) { give_up(relay, TG_CANCELLED, NULL, tg_now_ns()); }

void tg_relay_time_out(tg_relay *relay) { give_up(relay, TG_TIMEOUT, NULL, tg_now_ns()); }

void tg_relay_abandon_all(tg_desk *desk) {
    for (tg_link *link = desk->relays.next, *next; link != &desk->relays; link = next) {
        next = link->next;
        give_up(TG_OWNER(link, tg_relay, link), TG_ERROR, &tg_shutting_down, tg_now_ns());
    }
}
