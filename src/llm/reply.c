#include "llm/reply.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/limits.h"
#include "base/secret.h"
#include "base/units.h"
#include "llm/server_timing.h"

/* Enough of an error's body to hold its message. */
enum { ERROR_BODY_BYTES = 16 * 1024, RELAYED_ERROR_BODY_BYTES = 256 * 1024 };
enum { GAPS_RESERVED = 256 };

void tg_reply_init(tg_reply *reply, const tg_dialect *dialect, const tg_asked *asked, tg_record *record) {
    *reply = (tg_reply){.dialect = dialect, .record = record, .estimated_input_tokens = asked->input_tokens};
    tg_content_init(&reply->content, record);
    reply->check = asked->check;
    reply->relayed = asked->relayed;
    reply->content.unread = asked->unread;
    reply->choices = tg_max(asked->choices, 1);
    if (asked->check) reply->content.answer = &reply->answer;
    if (asked->keep_answer) reply->content.answer = &record->answer;
    for (size_t i = 0; i < TG_MOST_MILESTONES; i++) reply->milestones_ns[i] = TG_UNKNOWN;
    record->streamed = asked->stream;
    record->max_tokens = asked->max_tokens;
    tg_json_unescape(asked->own_model, &record->model);
    if (!record->model.len) tg_secret_add_redacted(&record->model, tg_slice_of(asked->model));
    if (asked->stream && asked->max_tokens > 0)
        tg_record_reserve_gaps(record, (size_t)tg_min(asked->max_tokens, GAPS_RESERVED));
}

void tg_reply_deinit(tg_reply *reply) {
    tg_content_deinit(&reply->content);
    tg_sse_deinit(&reply->sse);
    tg_buf_deinit(&reply->whole);
    tg_buf_deinit(&reply->answer);
    tg_buf_deinit(&reply->server_timing);
}

static int64_t since_start_ns(const tg_reply *reply, int64_t at_ns) { return tg_whole_us(at_ns - reply->start_at_ns); }
static bool was_refused(const tg_reply *reply) {
    return reply->record->status >= 0 && reply->record->status / 100 != 2;
}

static bool has_finished(const tg_reply *reply) {
    return reply->record->finish_reason.len && (reply->choices == 1 || reply->content.finishes >= reply->choices);
}

static bool came_whole(const tg_record *record) {
    return record->outcome == TG_OK || record->error == TG_FAULT_INVALID;
}

static void estimate_tokens(tg_reply *reply) {
    tg_usage *tokens = &reply->record->tokens;
    if (tokens->input <= 0) tokens->input = reply->estimated_input_tokens;
    if (reply->dialect->generates)
        tokens->output =
            tg_max(tg_max(reply->content.estimate.tokens, reply->output_events), reply->content.total_pieces > 0);
    reply->record->token_source = TG_TOKENS_ESTIMATED;
}

static void settle_tokens(tg_reply *reply) {
    tg_record *record = reply->record;
    const tg_usage *usage = &reply->content.usage, *timings = &reply->content.timings;
    bool has_usage = reply->dialect->generates ? usage->output > 0 : usage->input > 0;
    record->tokens = *usage;
    if (!has_usage && timings->output > 0) {
        record->tokens = *timings;
        record->token_source = TG_TOKENS_TIMINGS;
    } else if (!has_usage && came_whole(record) && !reply->dialect->takes_sessions) {
        estimate_tokens(reply);
    } else if (has_usage || usage->input > 0) {
        record->token_source = TG_TOKENS_USAGE;
    }
    /* Older llama.cpp builds have the cached count only in their timings. */
    if (record->tokens.cached < 0 && timings->input == usage->input) record->tokens.cached = timings->cached;
}

static void settle_tpot(tg_reply *reply) {
    tg_record *record = reply->record;
    if (reply->choices > 1) { /* Their mixed tokens have no true gaps or speed. */
        record->gap_count = 0;
        return;
    }
    bool reasoning_is_hidden = record->tokens.reasoning > 0 && !reply->content.pieces[TG_OUTPUT_REASONING];
    int64_t steps = record->tokens.output - (reasoning_is_hidden ? record->tokens.reasoning : 0) - 1;
    if (record->outcome == TG_OK && reply->output_events > 1 && steps > 0)
        record->tpot_ns = (record->e2e_ns - record->ttft_ns + steps / 2) / steps;
}

static void settle_server(tg_reply *reply) {
    const tg_content *content = &reply->content;
    tg_writer writer = {.out = &reply->record->server};
    tg_put_object(&writer, NULL);
    if (content->model[0]) tg_put_text(&writer, "model", content->model);
    if (content->request_id[0]) tg_put_text(&writer, "request_id", content->request_id);
    if (content->server_timings.len) tg_put_raw(&writer, "timings", tg_buf_slice(&content->server_timings));
    if (reply->server_timing.len) tg_put_raw(&writer, "server_timing", tg_buf_slice(&reply->server_timing));
    tg_put_object_end(&writer);
}

static void settle_milestones(tg_reply *reply) {
    const tg_custom *custom = reply->dialect->custom;
    if (!custom || !custom->milestone_count) return;
    tg_writer writer = {.out = &reply->record->milestones};
    tg_put_object(&writer, NULL);
    for (size_t i = 0; i < custom->milestone_count; i++)
        tg_put_ms(&writer, custom->milestones[i].name, reply->milestones_ns[i]);
    tg_put_object_end(&writer);
}

static void settle(tg_reply *reply, tg_outcome outcome, int64_t at_ns) {
    tg_record *record = reply->record;
    reply->ended = true;
    record->outcome = outcome;
    record->e2e_ns = tg_max(since_start_ns(reply, at_ns), record->ttft_ns);
    if (came_whole(record)) record->phase = TG_PHASE_DONE;
    if (came_whole(record) && reply->framing == TG_FRAMING_WHOLE) record->streamed = false;
    if (reply->content.unread) return;
    if (reply->dialect->generates && reply->framing != TG_FRAMING_UNKNOWN && !was_refused(reply))
        record->chars = reply->content.chars;
    settle_tokens(reply);
    settle_tpot(reply);
    settle_server(reply);
    settle_milestones(reply);
}

/* A refusal says more than whatever then went wrong with its body. */
static bool settle_if_refused(tg_reply *reply, int64_t at_ns) {
    if (!was_refused(reply)) return false;
    tg_record *record = reply->record;
    if (!record->error_message.len) tg_add_error_message(tg_buf_slice(&reply->whole), &record->error_message);
    record->error = record->status == 429 ? TG_FAULT_RATE_LIMITED : TG_FAULT_HTTP;
    settle(reply, TG_ERROR, at_ns);
    return true;
}

void tg_reply_fail(tg_reply *reply, tg_fault fault, const char *why, int64_t at_ns) {
    if (reply->ended || settle_if_refused(reply, at_ns)) return;
    reply->record->error = fault;
    if (!reply->record->error_message.len) tg_buf_add_str(&reply->record->error_message, why);
    settle(reply, TG_ERROR, at_ns);
}

void tg_reply_give_up(tg_reply *reply, tg_outcome outcome, int64_t at_ns) {
    if (!reply->ended && !settle_if_refused(reply, at_ns)) settle(reply, outcome, at_ns);
}

static void settle_with_output(tg_reply *reply, int64_t at_ns) {
    tg_record *record = reply->record;
    if (reply->check && !tg_check_passes(reply->check, &reply->content, &record->error_message)) {
        record->error = TG_FAULT_INVALID;
        record->answer.len = 0;
    }
    settle(reply, record->error ? TG_ERROR : TG_OK, at_ns);
}

static bool may_be_empty(const tg_reply *reply) {
    return reply->relayed && (reply->dialect->generates ? has_finished(reply) : reply->framing == TG_FRAMING_WHOLE);
}

static void complete(tg_reply *reply, int64_t at_ns) {
    if (reply->content.failed)
        tg_reply_fail(reply, TG_FAULT_STREAM, "the server reported an error", at_ns);
    else if (reply->content.total_pieces || may_be_empty(reply))
        settle_with_output(reply, at_ns);
    else if (tg_record_hit_token_limit(reply->record))
        tg_reply_fail(reply, TG_FAULT_EMPTY, "the token limit was reached before any output; raise --output-tokens",
                      at_ns);
    else if (reply->dialect->takes_sessions)
        tg_reply_fail(reply, TG_FAULT_EMPTY, "the reply holds no ranked_items", at_ns);
    else if (reply->dialect->custom)
        tg_reply_fail(reply, TG_FAULT_EMPTY, "the reply holds no text; check --text-pointer and --text-event", at_ns);
    else
        tg_reply_fail(reply, TG_FAULT_EMPTY, "the reply holds no output", at_ns);
}

static void fail_as_not_json(tg_reply *reply, const tg_json *json, const char *what, int64_t at_ns) {
    char why[96];
    if (json->too_deep)
        snprintf(why, sizeof why, "%s nests deeper than %d (--max-nesting)", what, (int)tg_limits.nesting);
    else
        snprintf(why, sizeof why, "%s is not valid JSON", what);
    tg_reply_fail(reply, json->too_deep ? TG_FAULT_TOO_LARGE : TG_FAULT_MALFORMED, why, at_ns);
}

static tg_framing declared_framing(tg_slice content_type) {
    if (tg_slice_has_nocase(content_type, TG_LIT("text/event-stream"))) return TG_FRAMING_EVENTS;
    bool is_lines =
        tg_slice_has_nocase(content_type, TG_LIT("ndjson")) || tg_slice_has_nocase(content_type, TG_LIT("jsonl"));
    return is_lines ? TG_FRAMING_LINES : TG_FRAMING_UNKNOWN;
}

static void note_server(tg_reply *reply, const tg_http_head *head) {
    reply->record->simulated = tg_http_header(head, TG_LIT("x-tailgate-simulated")).len > 0;
    tg_slice id = tg_http_header(head, TG_LIT("x-request-id"));
    if (!id.len) id = tg_http_header(head, TG_LIT("request-id"));
    tg_safe_copy(id, reply->content.request_id, sizeof reply->content.request_id);
    reply->server_timing.len = 0;
    tg_server_timing_read(head, &reply->server_timing);
}

void tg_reply_head(tg_reply *reply, const tg_http_head *head) {
    tg_record *record = reply->record;
    record->status = head->status;
    reply->declared = declared_framing(tg_http_header(head, TG_LIT("content-type")));
    if (!reply->content.unread) note_server(reply, head);
    if (was_refused(reply)) reply->framing = TG_FRAMING_WHOLE;
    if (head->status / 100 != 3) return;
    char *location = tg_slice_dup(tg_http_header(head, TG_LIT("location")));
    location[strcspn(location, "?")] = '\0'; /* A query may hold a token. */
    tg_buf_add_str(&record->error_message, "redirected to ");
    tg_add_error_message(tg_slice_of(location), &record->error_message);
    free(location);
}

static void note_output(tg_reply *reply, int64_t at_ns) {
    tg_record *record = reply->record;
    int64_t since_ns = since_start_ns(reply, at_ns);
    if (!reply->output_events++) {
        record->ttft_ns = since_ns;
        record->first_chars = reply->content.chars;
        record->phase = TG_PHASE_OUTPUT;
    } else {
        tg_record_add_gap(record, (since_ns - since_start_ns(reply, reply->last_output_at_ns)) / TG_US);
        record->shared_stamps += at_ns == reply->last_output_at_ns;
    }
    if (record->ttfa_ns < 0 && reply->content.pieces[TG_OUTPUT_ANSWER]) record->ttfa_ns = since_ns;
    reply->last_output_at_ns = at_ns;
}

static void fail_without_end(tg_reply *reply, int64_t at_ns) {
    tg_reply_fail(reply, TG_FAULT_TRUNCATED, "the reply ended with nothing that matches --end-pointer", at_ns);
}

static void note_milestones(tg_reply *reply, tg_sse_event event, int64_t at_ns) {
    const tg_custom *custom = reply->dialect->custom;
    for (size_t i = 0; i < custom->milestone_count; i++)
        if (reply->milestones_ns[i] < 0 && tg_matches(&custom->milestones[i].match, event))
            reply->milestones_ns[i] = since_start_ns(reply, at_ns);
}

/* Whatever else a stencil's event sets, such as the model or the usage, it has set to the same already. */
static void read_json_event(tg_reply *reply, tg_slice data, int64_t at_ns) {
    tg_content *content = &reply->content;
    tg_slice text;
    if (tg_stencil_fits(&reply->stencil, data, &text)) {
        tg_content_add(content, content->last_kind, text);
        return;
    }
    int64_t pieces_before = content->total_pieces, finishes_before = content->finishes;
    content->last_text.len = 0;
    tg_json json = tg_json_over(data);
    reply->dialect->read_event(content, &json);
    if (!tg_json_done(&json)) fail_as_not_json(reply, &json, "an event", at_ns);
    bool has_only_text = content->total_pieces == pieces_before + 1 && content->finishes == finishes_before &&
                         content->last_text.len && content->last_kind != TG_OUTPUT_TOOL_CALL;
    if (has_only_text && reply->dialect->events_stand_alone)
        tg_stencil_cut(&reply->stencil, data, content->last_text);
    else
        tg_stencil_clear(&reply->stencil);
}

static void read_data(tg_reply *reply, tg_sse_event event, int64_t at_ns) {
    const tg_custom *custom = reply->dialect->custom;
    tg_content *content = &reply->content;
    tg_slice data = tg_slice_starts(event.data, TG_LIT("{")) ? event.data : tg_slice_trim(event.data);
    bool is_of_unknown_kind = reply->relayed && event.name.len && !tg_slice_starts(data, TG_LIT("{"));
    if (TG_KEY_IS(event.name, "error")) {
        tg_content_fail(content, data);
    } else if (TG_KEY_IS(data, "[DONE]")) {
        content->ended = true;
        if (custom && custom->end.kind && !tg_matches(&custom->end, event)) fail_without_end(reply, at_ns);
    } else if (TG_KEY_IS(event.name, "ping")) {
        return;
    } else if (custom) {
        const char *problem = tg_custom_read_event(custom, content, event);
        if (problem) tg_reply_fail(reply, TG_FAULT_MALFORMED, problem, at_ns);
    } else if (data.len && !is_of_unknown_kind) {
        read_json_event(reply, data, at_ns);
    }
}

static void read_event(tg_reply *reply, tg_sse_event event, int64_t at_ns) {
    const tg_content *content = &reply->content;
    bool shares_stamp = reply->output_events && at_ns == reply->last_output_at_ns;
    int64_t pieces_before = content->total_pieces;
    reply->events++;
    if (reply->dialect->custom) note_milestones(reply, event, at_ns);
    read_data(reply, event, at_ns);
    if (reply->ended) return;
    bool is_output = content->total_pieces > pieces_before;
    reply->late_reads += shares_stamp && (is_output || reply->output_events == 1);
    if (is_output) note_output(reply, at_ns);
    if (content->failed || content->ended) complete(reply, at_ns);
}

static void fail_as_too_large(tg_reply *reply, int64_t at_ns) {
    char why[96];
    snprintf(why, sizeof why, "an event passes %s (--max-event)", tg_show_size(tg_limits.event_bytes).text);
    tg_reply_fail(reply, TG_FAULT_TOO_LARGE, why, at_ns);
}

bool tg_reply_next_event(tg_reply *reply, tg_slice *bytes, int64_t at_ns, tg_sse_event *event) {
    tg_sse_step step = reply->ended ? TG_SSE_MORE : tg_sse_next(&reply->sse, bytes, event);
    if (step == TG_SSE_EVENT) read_event(reply, *event, at_ns);
    if (step == TG_SSE_TOO_LARGE) fail_as_too_large(reply, at_ns);
    return step == TG_SSE_EVENT;
}

static void end_line(tg_reply *reply, int64_t at_ns) {
    tg_slice line = tg_slice_trim(tg_buf_slice(&reply->whole));
    if (line.len) read_event(reply, (tg_sse_event){TG_LIT(""), line}, at_ns);
    reply->whole.len = 0;
}

static void read_lines(tg_reply *reply, tg_slice bytes, int64_t at_ns) {
    while (bytes.len && !reply->ended) {
        tg_slice part;
        bool ended = tg_slice_cut(&bytes, '\n', &part);
        tg_buf_add(&reply->whole, part);
        if ((int64_t)reply->whole.len > tg_limits.event_bytes)
            fail_as_too_large(reply, at_ns);
        else if (ended)
            end_line(reply, at_ns);
    }
}

/* By the first byte that tells, since servers mislabel both kinds. White space before it is a keep-alive. */
static tg_framing framing_of(const tg_reply *reply, tg_slice *bytes) {
    while (bytes->len && bytes->ptr[0] && strchr(" \t\r\n\xEF\xBB\xBF", bytes->ptr[0]))
        *bytes = tg_slice_after(*bytes, 1);
    if (!bytes->len) return TG_FRAMING_UNKNOWN;
    const tg_custom *custom = reply->dialect->custom;
    bool streamed = reply->record->streamed;
    if (!reply->dialect->generates || (custom && custom->framing == TG_FRAMING_WHOLE)) return TG_FRAMING_WHOLE;
    if (custom && custom->framing == TG_FRAMING_LINES) return streamed ? TG_FRAMING_LINES : TG_FRAMING_WHOLE;
    if (bytes->ptr[0] == '{' || bytes->ptr[0] == '[' || bytes->ptr[0] == '"')
        return custom && reply->declared == TG_FRAMING_LINES ? TG_FRAMING_LINES : TG_FRAMING_WHOLE;
    return reply->declared == TG_FRAMING_EVENTS || streamed ? TG_FRAMING_EVENTS : TG_FRAMING_WHOLE;
}

bool tg_reply_has_events(tg_reply *reply, tg_slice *bytes) {
    if (reply->framing == TG_FRAMING_UNKNOWN) reply->framing = framing_of(reply, bytes);
    if (reply->framing == TG_FRAMING_EVENTS) reply->record->streamed = true;
    return reply->framing == TG_FRAMING_EVENTS;
}

void tg_reply_body(tg_reply *reply, tg_slice bytes, int64_t at_ns) {
    if (reply->ended) return;
    reply->last_body_at_ns = at_ns;
    if (tg_reply_has_events(reply, &bytes)) {
        for (tg_sse_event event; tg_reply_next_event(reply, &bytes, at_ns, &event);) continue;
    } else if (reply->framing == TG_FRAMING_LINES) {
        reply->record->streamed = true;
        read_lines(reply, bytes, at_ns);
    } else {
        tg_buf_add(&reply->whole, bytes);
        if (reply->whole.len > (reply->relayed ? RELAYED_ERROR_BODY_BYTES : ERROR_BODY_BYTES))
            settle_if_refused(reply, at_ns);
    }
}

static void end_custom_whole(tg_reply *reply, int64_t at_ns) {
    tg_slice body = tg_buf_slice(&reply->whole);
    note_milestones(reply, (tg_sse_event){TG_LIT(""), body}, at_ns);
    tg_custom_read_whole(reply->dialect->custom, &reply->content, body);
    if (!reply->content.ended && !reply->content.failed)
        fail_without_end(reply, at_ns);
    else
        complete(reply, at_ns);
}

static void end_whole(tg_reply *reply, int64_t at_ns) {
    tg_json json = tg_json_over(tg_buf_slice(&reply->whole));
    if (reply->dialect->custom)
        tg_json_skip(&json);
    else
        reply->dialect->read_whole(&reply->content, &json);
    if (!tg_json_done(&json))
        fail_as_not_json(reply, &json, "the reply", at_ns);
    else if (reply->dialect->custom)
        end_custom_whole(reply, at_ns);
    else
        complete(reply, at_ns);
}

/* Where the user names no end marker, a body that ends between two events is whole. */
static void end_custom_stream(tg_reply *reply, int64_t at_ns) {
    if (tg_json_valid(tg_buf_slice(&reply->whole))) end_line(reply, reply->last_body_at_ns);
    if (reply->ended) return;
    if (tg_slice_trim(tg_buf_slice(&reply->whole)).len || reply->sse.has_data || reply->sse.line.len ||
        reply->sse.name[0])
        tg_reply_fail(reply, TG_FAULT_TRUNCATED, "the stream ended inside an event", at_ns);
    else if (reply->dialect->custom->end.kind)
        fail_without_end(reply, at_ns);
    else
        complete(reply, at_ns);
}

void tg_reply_end(tg_reply *reply, int64_t at_ns) {
    if (reply->ended || settle_if_refused(reply, at_ns)) return;
    if (reply->framing == TG_FRAMING_WHOLE)
        end_whole(reply, at_ns);
    else if (reply->framing == TG_FRAMING_UNKNOWN || has_finished(reply))
        complete(reply, at_ns);
    else if (reply->framing == TG_FRAMING_EVENTS && !reply->events && reply->declared != TG_FRAMING_EVENTS)
        tg_reply_fail(reply, TG_FAULT_MALFORMED, "the reply is neither JSON nor an event stream", at_ns);
    else if (reply->dialect->custom)
        end_custom_stream(reply, at_ns);
    else
        tg_reply_fail(reply, TG_FAULT_TRUNCATED, "the stream ended with neither a finish reason nor an end marker",
                      at_ns);
}

void tg_reply_cut(tg_reply *reply, const char *why, int64_t at_ns) {
    if (has_finished(reply)) tg_reply_end(reply, at_ns);
    char message[160];
    snprintf(message, sizeof message, "the reply was cut off: %s", why);
    tg_reply_fail(reply, TG_FAULT_TRUNCATED, message, at_ns);
}

void tg_reply_break(tg_reply *reply, tg_net_failure failure, const char *why, int64_t at_ns) {
    static const tg_fault faults[] = {[TG_NET_CONNECT] = TG_FAULT_CONNECT,
                                      [TG_NET_EXHAUSTED] = TG_FAULT_CONNECT,
                                      [TG_NET_TLS] = TG_FAULT_TLS,
                                      [TG_NET_MALFORMED] = TG_FAULT_MALFORMED,
                                      [TG_NET_TOO_LARGE] = TG_FAULT_TOO_LARGE};
    if (failure == TG_NET_CUT)
        tg_reply_cut(reply, why, at_ns);
    else
        tg_reply_fail(reply, faults[failure], why, at_ns);
    reply->record->client_fault = failure == TG_NET_EXHAUSTED;
}

static int64_t whole_us_if_known(int64_t ns) { return ns < 0 ? TG_UNKNOWN : tg_whole_us(ns); }

void tg_reply_note_transport(tg_reply *reply, const tg_exchange *exchange) {
    tg_record *record = reply->record;
    record->connect_ns = whole_us_if_known(exchange->connect_ns);
    record->dns_ns = whole_us_if_known(exchange->dns_ns);
    record->tcp_ns = whole_us_if_known(exchange->tcp_ns);
    record->tls_ns = whole_us_if_known(exchange->tls_ns);
    record->resent = exchange->resent;
    record->http2 = exchange->http2;
    if (!record->phase) record->phase = exchange->sent ? TG_PHASE_WAIT : TG_PHASE_CONNECT;
}
