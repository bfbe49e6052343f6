#include <stdio.h>

#include "base/clock.h"
#include "base/secret.h"
#include "gateway/relay_parts.h"

static void add_duration(tg_buf *out, const char *label, int64_t span_ns) {
    int64_t us = tg_max(span_ns, 0) / TG_US;
    tg_buf_add_str(out, label);
    tg_buf_add_int(out, us / 1000);
    tg_buf_add_char(out, '.');
    for (int64_t place = 100; place; place /= 10) tg_buf_add_char(out, (char)('0' + us / place % 10));
}

static int64_t count_attempts(const tg_plan *plan) {
    int64_t count = 0;
    for (size_t i = 0; i < plan->attempt_count; i++) count += plan->attempts[i].state != TG_ATTEMPT_SKIPPED;
    return count;
}

/* The headers that every reply gets. */
static tg_buf *begin_headers(const tg_relay *relay, const char *first_lines, int64_t now_ns) {
    const tg_leg *speaker = relay->speaker;
    tg_buf *out = tg_emptied(&relay->desk->headers);
    tg_buf_add_str(out, first_lines);
    tg_buf_add(out, TG_LIT("x-tailgate-attempts: "));
    tg_buf_add_int(out, count_attempts(&relay->plan));
    if (speaker) {
        tg_buf_add(out, TG_LIT("\r\nx-tailgate-upstream: "));
        tg_buf_add_str(out, speaker->target->upstream->name);
    }
    int64_t asked_at_ns = speaker ? relay->plan.attempts[speaker->number].start_at_ns : now_ns;
    add_duration(out, "\r\nserver-timing: gateway;dur=", asked_at_ns - relay->plan.start_at_ns);
    if (speaker) add_duration(out, ", upstream;dur=", now_ns - asked_at_ns);
    tg_buf_add(out, TG_LIT("\r\n"));
    return out;
}

static tg_slice speakers_headers(const tg_relay *relay, const char *first_lines, int64_t now_ns) {
    tg_buf *out = begin_headers(relay, first_lines, now_ns);
    tg_buf_add(out, tg_buf_slice(&relay->speaker->headers));
    return tg_buf_slice(out);
}

static void answer(tg_relay *relay, int status, tg_slice headers, tg_slice body) {
    relay->record->status = status;
    tg_relay_conclude(relay);
    relay->sink->on_whole(relay->user, status, headers, body);
}

void tg_relay_answer_whole(tg_relay *relay, int64_t now_ns) {
    answer(relay, (int)relay->record->status, speakers_headers(relay, TG_JSON_CONTENT, now_ns),
           tg_leg_whole_reply(relay->speaker));
}

void tg_relay_answer_begin(tg_relay *relay, int64_t now_ns) {
    static const char lines[] =
        "content-type: text/event-stream\r\ncache-control: no-cache\r\nx-accel-buffering: no\r\n";
    relay->sink->on_begin(relay->user, speakers_headers(relay, lines, now_ns));
    tg_buf_deinit(&relay->speaker->headers);
}

static void end_stream(tg_relay *relay, tg_slice last_events) {
    tg_relay_conclude(relay);
    relay->sink->on_end(relay->user, last_events);
}

void tg_relay_answer_end(tg_relay *relay) { end_stream(relay, TG_LIT("")); }

void tg_relay_answer_problem(tg_relay *relay, const tg_problem *problem, int64_t now_ns) {
    tg_buf *text = tg_emptied(&relay->desk->text);
    if (relay->is_streaming) {
        tg_add_error_event(relay->inquiry.dialect, problem, relay->speaker->reply.events, text);
        end_stream(relay, tg_buf_slice(text));
        return;
    }
    tg_buf *headers = begin_headers(relay, TG_JSON_CONTENT, now_ns);
    tg_buf_add_str(headers, tg_advice_on_retrying(problem));
    tg_add_error_body(relay->inquiry.dialect, problem, text);
    answer(relay, problem->status, tg_buf_slice(headers), tg_buf_slice(text));
}

typedef struct {
    char text[600];
} sentence;

static sentence describe_failure(const tg_relay *relay) {
    tg_record *record = relay->record;
    const char *name = relay->speaker->target->upstream->name, *cause = tg_buf_str(&record->error_message);
    sentence said;
    if (record->status / 100 > 2)
        snprintf(said.text, sizeof said.text, "upstream %s answered %d%s%s", name, (int)record->status,
                 *cause ? ": " : "", cause);
    else
        snprintf(said.text, sizeof said.text, "upstream %s failed: %s", name, cause);
    return said;
}

/* The caller's own mistake goes back as it is, also from a server that words it without JSON. */
static bool passes_as_text(const tg_relay *relay, tg_slice body) {
    enum { LONGEST_BYTES = 16 * 1024 };
    const tg_leg *speaker = relay->speaker;
    return relay->plan.attempts[speaker->number].state == TG_ATTEMPT_REFUSED && speaker->refusals_type && body.len &&
           body.len <= LONGEST_BYTES && !tg_json_valid(body);
}

/* With the upstream's status and headers, and its body too where that is JSON and can be cleared of keys. */
static void pass_refusal(tg_relay *relay, int64_t now_ns) {
    const tg_leg *speaker = relay->speaker;
    int status = (int)relay->record->status;
    tg_slice body = tg_buf_slice(&speaker->reply.whole);
    if (speaker->translation) {
        status = tg_translate_error(status, body, tg_emptied(&relay->desk->clean));
        body = tg_buf_slice(&relay->desk->clean);
    }
    tg_buf *text = tg_emptied(&relay->desk->text);
    const char *type = TG_JSON_CONTENT;
    if (passes_as_text(relay, body)) {
        type = speaker->refusals_type;
        tg_secret_add_redacted(text, body);
    } else if (!tg_json_valid(body) || !tg_add_without_keys(body, text)) {
        sentence said = describe_failure(relay);
        tg_add_error_body(relay->inquiry.dialect, &(tg_problem){status, "upstream_error", said.text}, text);
    }
    answer(relay, status, speakers_headers(relay, type, now_ns), tg_buf_slice(text));
}

void tg_relay_answer_failure(tg_relay *relay, int64_t now_ns) {
    const tg_leg *speaker = relay->speaker;
    if (relay->is_streaming && speaker->held.len) {
        end_stream(relay, tg_buf_slice(&speaker->held));
        return;
    }
    if (tg_status_passes(relay->record->status)) {
        pass_refusal(relay, now_ns);
        return;
    }
    sentence said = describe_failure(relay);
    tg_problem problem = {502, "upstream_error", said.text};
    if (relay->record->client_fault)
        problem = (tg_problem){503, "overloaded", "the gateway has no descriptor or port left"};
    else if (relay->plan.attempts[speaker->number].state == TG_ATTEMPT_UNFIT)
        problem = (tg_problem){400, "context_length_exceeded", said.text};
    tg_relay_answer_problem(relay, &problem, now_ns);
}
