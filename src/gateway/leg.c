#include "gateway/leg.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/limits.h"
#include "base/search.h"
#include "base/secret.h"
#include "base/units.h"
#include "gateway/errors.h"
#include "gateway/headers.h"
#include "net/retry_after.h"

/* A stream that has said this much is under way, even if none of it is output that we know. */
enum { MOST_HELD_BYTES = 1024 * 1024 };
enum { KEPT_HELD_BYTES = 1024 };
/* After a stream's end marker, how long the rest of the HTTP message may take before the connection is given up. */
static const int64_t leftover_ns = TG_SECOND;

static tg_leg *leg_of(tg_exchange *exchange) { return TG_OWNER(exchange, tg_leg, exchange); }

static void free_leg(tg_leg *leg) {
    tg_exchange_abort(&leg->exchange);
    tg_timer_stop(&leg->desk->loop, &leg->patience);
    tg_link_remove(&leg->link);
    tg_lines_release(leg->lines);
    tg_reply_deinit(&leg->reply);
    tg_buf_deinit(&leg->held);
    tg_buf_deinit(&leg->headers);
    tg_buf_deinit(&leg->body);
    tg_buf_deinit(&leg->sent_headers);
    free(leg->translation);
    free(leg);
}

static void close_exchange(tg_leg *leg) {
    tg_exchange_abort(&leg->exchange);
    tg_timer_stop(&leg->desk->loop, &leg->patience);
    leg->open = false;
}

/* The leg may be gone afterwards. */
static void end(tg_leg *leg) {
    tg_reply_note_transport(&leg->reply, &leg->exchange);
    if (leg->reply.record->outcome != TG_OK) close_exchange(leg);
    leg->handler->on_end(leg->owner, leg);
}

/* For a reply that its reader found good, but that the caller could not read. */
static void fail_after_all(tg_leg *leg, const char *why, int64_t at_ns) {
    leg->reply.ended = false;
    tg_buf_deinit(&leg->reply.record->server);
    leg->reply.record->tpot_ns = TG_UNKNOWN;
    leg->reply.record->phase = leg->flowing ? TG_PHASE_OUTPUT : TG_PHASE_WAIT;
    tg_reply_fail(&leg->reply, TG_FAULT_MALFORMED, why, at_ns);
}

/* Answers are too many to search for every key, and no server knows another's. */
static tg_slice without_key(const tg_leg *leg, tg_slice text) {
    if (!leg->key.len || !tg_search(text, leg->key)) return text;
    tg_buf *clean = tg_emptied(&leg->desk->clean);
    for (const char *found; (found = tg_search(text, leg->key));) {
        tg_buf_add(clean, tg_slice_between(text.ptr, found));
        tg_buf_add(clean, TG_LIT(TG_REDACTED));
        text = tg_slice_between(found + leg->key.len, text.ptr + text.len);
    }
    tg_buf_add(clean, text);
    return tg_buf_slice(clean);
}

static const char *text_type_line(const tg_http_head *head) {
    tg_slice type = tg_http_header(head, TG_LIT("content-type"));
    if (tg_slice_has_nocase(type, TG_LIT("text/html"))) return "content-type: text/html; charset=utf-8\r\n";
    return tg_slice_has_nocase(type, TG_LIT("text/plain")) ? "content-type: text/plain; charset=utf-8\r\n" : NULL;
}

static void on_head(tg_exchange *exchange, const tg_http_head *head) {
    tg_leg *leg = leg_of(exchange);
    bool refused = head->status / 100 != 2;
    tg_timer_stop(&leg->desk->loop, &leg->patience);
    tg_buf_deinit(&leg->body);
    tg_buf_deinit(&leg->sent_headers);
    tg_reply_head(&leg->reply, head);
    tg_buf *passed = tg_emptied(&leg->desk->headers);
    tg_add_reply_headers(head, false, passed);
    if (refused) {
        tg_secret_add_redacted(&leg->headers, tg_buf_slice(passed));
        leg->refusals_type = text_type_line(head);
        leg->retry_after_ns = tg_http_retry_after_ns(head, tg_wall_ns());
    } else {
        tg_buf_add(&leg->headers, without_key(leg, tg_buf_slice(passed)));
    }
}

/* `last` completes what is held to whole events. */
static void pass_on(tg_leg *leg, tg_slice last) {
    leg->unfinished_bytes = 0;
    bool may_flow = leg->flowing || leg->reply.output_events || leg->reply.ended || leg->held.len > MOST_HELD_BYTES;
    if (leg->held.len || !may_flow) {
        tg_buf_add(&leg->held, last);
        last = tg_buf_slice(&leg->held);
    }
    if (!may_flow || !last.len) return;
    leg->handler->on_events(leg->owner, leg, without_key(leg, last));
    leg->flowing = leg->exchange.endless = true;
    leg->held.len = 0;
    if (leg->held.capacity > KEPT_HELD_BYTES) tg_buf_deinit(&leg->held);
}

static bool has_failed(const tg_leg *leg) { return leg->reply.ended && leg->reply.record->outcome != TG_OK; }

static void translate(tg_leg *leg, tg_sse_event event, int64_t at_ns) {
    size_t before = leg->held.len;
    if (tg_translate_event(leg->translation, event, &leg->held) != TG_TRANSLATED_FAILED) {
        pass_on(leg, TG_LIT(""));
        return;
    }
    tg_slice error_event = tg_slice_after(tg_buf_slice(&leg->held), before), field;
    tg_slice_cut(&error_event, ':', &field);
    tg_buf *why = tg_emptied(&leg->desk->clean);
    tg_add_error_message(error_event, why);
    fail_after_all(leg, tg_buf_str(why), at_ns);
    leg->held.len = 0;
}

static void keep_error_event(tg_leg *leg, tg_sse_event event) {
    leg->held.len = 0;
    if (!leg->translation && leg->reply.content.failed)
        tg_add_upstream_error_event(leg->callers_dialect, event, &leg->held);
}

static bool is_between_events(const tg_sse *sse) { return !sse->has_data && !sse->line.len && !sse->name[0]; }

static void take_rest(tg_leg *leg, tg_slice rest, int64_t at_ns) {
    /* The reader's own limit counts only an event's data, and not the comments between its lines. */
    if ((int64_t)leg->unfinished_bytes / 2 > tg_limits.event_bytes)
        tg_reply_fail(&leg->reply, TG_FAULT_TOO_LARGE, "an event does not end", at_ns);
    if (leg->reply.ended) {
        leg->held.len = 0;
    } else if (leg->translation) {
        return;
    } else if (is_between_events(&leg->reply.sse)) { /* Comments, which keep the caller's connection alive too. */
        pass_on(leg, rest);
    } else {
        tg_buf_add(&leg->held, rest);
        leg->unfinished_bytes += rest.len;
    }
}

static void drop_event(tg_leg *leg) {
    leg->held.len -= leg->unfinished_bytes;
    leg->unfinished_bytes = 0;
}

static void read_events(tg_leg *leg, tg_slice bytes, int64_t at_ns) {
    tg_reply *reply = &leg->reply;
    while (bytes.len && !reply->ended) {
        tg_slice unread = bytes;
        tg_sse_event event;
        int64_t outputs = reply->output_events;
        if (!tg_reply_next_event(reply, &bytes, at_ns, &event)) {
            take_rest(leg, unread, at_ns);
            return;
        }
        /* The reader does not wait for the LF after a CR, and may not be asked again. */
        bool lf_follows = reply->sse.after_cr && tg_slice_starts(bytes, TG_LIT("\n"));
        if (lf_follows) bytes = tg_slice_after(bytes, 1);
        if (lf_follows) reply->sse.after_cr = false;
        if (has_failed(leg))
            keep_error_event(leg, event);
        else if (leg->translation)
            translate(leg, event, at_ns);
        else if (leg->hides_usage && reply->output_events == outputs && tg_holds_only_usage(event.data))
            drop_event(leg);
        else
            pass_on(leg, tg_slice_first(unread, unread.len - bytes.len));
    }
}

static void on_body(tg_exchange *exchange, tg_slice bytes, int64_t at_ns) {
    tg_leg *leg = leg_of(exchange);
    if (leg->reply.ended) return;
    if (tg_reply_has_events(&leg->reply, &bytes))
        read_events(leg, bytes, at_ns);
    else
        tg_reply_body(&leg->reply, bytes, at_ns);
    if (leg->reply.ended) end(leg);
}

/* A stream that had its finish reason is whole without its end marker. Half an event at its end is dropped. */
static void finish_stream(tg_leg *leg, int64_t at_ns) {
    if (leg->translation) {
        translate(leg, (tg_sse_event){TG_LIT("message_stop"), TG_LIT("{\"type\":\"message_stop\"}")}, at_ns);
        return;
    }
    drop_event(leg);
    pass_on(leg, TG_LIT(""));
}

static void end_with_exchange(tg_leg *leg, int64_t at_ns) {
    tg_reply *reply = &leg->reply;
    if (has_failed(leg))
        leg->held.len = 0;
    else if (reply->framing == TG_FRAMING_EVENTS)
        finish_stream(leg, at_ns);
    else if (leg->wants_stream) /* An SDK would find no event in it, and raise nothing. */
        fail_after_all(leg, "a stream was asked for, and a whole reply came", at_ns);
    else if (leg->translation && !tg_translate_reply(leg->translation, tg_buf_slice(&reply->whole), &leg->held))
        fail_after_all(leg, "the reply is not one of the Messages API", at_ns);
    end(leg);
}

static void on_end(tg_exchange *exchange, int64_t at_ns) {
    tg_leg *leg = leg_of(exchange);
    leg->open = false;
    if (!leg->owner) {
        free_leg(leg);
        return;
    }
    tg_reply_end(&leg->reply, at_ns);
    end_with_exchange(leg, at_ns);
}

static void on_fail(tg_exchange *exchange, tg_net_failure failure, const char *why) {
    tg_leg *leg = leg_of(exchange);
    leg->open = false;
    if (!leg->owner) {
        free_leg(leg);
        return;
    }
    int64_t now_ns = tg_now_ns();
    tg_reply_break(&leg->reply, failure, why, now_ns);
    end_with_exchange(leg, now_ns);
}

static tg_translation *translate_request(const tg_leg_order *order, tg_buf *body, tg_error *why) {
    tg_translation *translation = TG_NEW(tg_translation);
    translation->model = tg_slice_of(order->target->model);
    translation->default_max_tokens = order->target->max_tokens;
    translation->created_s = tg_wall_ns() / TG_SECOND;
    if (tg_translate_request(translation, order->inquiry->body, body, why)) return translation;
    free(translation);
    tg_buf_deinit(body);
    return NULL;
}

static void begin_reading(tg_leg *leg, const tg_dialect *dialect, const tg_leg_order *order) {
    const tg_inquiry *inquiry = order->inquiry;
    const char *model = order->target->model;
    tg_asked asked = {.model = model,
                      .own_model = model ? TG_LIT("") : tg_unquoted(inquiry->model),
                      .max_tokens = inquiry->max_tokens,
                      .input_tokens = order->is_read ? tg_inquiry_estimate_tokens(inquiry) : TG_UNKNOWN,
                      .stream = inquiry->stream,
                      .relayed = true,
                      .unread = !order->is_read,
                      .choices = inquiry->choices};
    tg_reply_init(&leg->reply, dialect, &asked, tg_desk_take_record(leg->desk));
    leg->reply.start_at_ns = order->start_at_ns;
}

/* A host that drops packets refuses nothing, and the kernel would keep trying for minutes. */
static void on_connect_timeout(tg_timer *patience) {
    tg_leg *leg = TG_OWNER(patience, tg_leg, patience);
    if (leg->exchange.sent) return;
    char why[80];
    snprintf(why, sizeof why, "no connection within %s (limits.connect_timeout)",
             tg_show_ms(tg_ns_to_ms(leg->lines->setup->config->limits.connect_timeout_ns)).text);
    tg_reply_break(&leg->reply, TG_NET_CONNECT, why, tg_now_ns());
    end(leg);
}

static void set_body(tg_leg *leg, const tg_inquiry *inquiry) {
    tg_exchange *exchange = &leg->exchange;
    exchange->body = leg->translation ? tg_buf_slice(&leg->body) : inquiry->body;
    if (leg->translation) return;
    leg->hides_usage = leg->target->upstream->stream_usage && tg_inquiry_lacks_usage(inquiry);
    if (!leg->target->model && !leg->hides_usage) return;
    tg_changed_body changed = tg_inquiry_change(inquiry, leg->target->model, leg->hides_usage, &leg->body);
    exchange->body = changed.before;
    exchange->more_body[0] = changed.change;
    exchange->more_body[1] = changed.after;
}

static tg_slice own_headers(tg_leg *leg, const tg_leg_order *order) {
    if (!order->trace_lines.len) return order->headers;
    tg_buf_add(&leg->sent_headers, order->headers);
    tg_buf_add(&leg->sent_headers, order->trace_lines);
    return tg_buf_slice(&leg->sent_headers);
}

static void send_request(tg_leg *leg, const tg_leg_order *order) {
    static const tg_exchange_handler handler = {on_head, on_body, on_end, on_fail};
    const tg_upstream *upstream = order->target->upstream;
    const tg_address_card *card = tg_setup_card(leg->lines->setup, upstream, leg->reply.dialect);
    tg_exchange *exchange = &leg->exchange;
    exchange->handler = &handler;
    exchange->method = "POST";
    exchange->target = tg_buf_slice(&card->path);
    exchange->headers[0] = tg_buf_slice(&card->headers);
    exchange->headers[1] = own_headers(leg, order);
    set_body(leg, order->inquiry);
    exchange->working_set[0] = (tg_slice){(const char *)leg, offsetof(tg_leg, reply) + TG_REPLY_BUSY_BYTES};
    exchange->working_set[1] = (tg_slice){(const char *)leg->reply.record, TG_RECORD_BUSY_BYTES};
    leg->open = true;
    tg_exchange_start(exchange, leg->lines->upstreams[upstream->index].pool);
    leg->patience.on_due = on_connect_timeout;
    tg_timer_start(&leg->desk->loop, &leg->patience,
                   tg_now_ns() + leg->lines->setup->config->limits.connect_timeout_ns);
}

tg_leg *tg_leg_start(tg_desk *desk, tg_lines *lines, const tg_leg_order *order, tg_error *why) {
    const tg_route_target *target = order->target;
    const tg_dialect *wanted = order->inquiry->dialect, *dialect = tg_upstream_dialect(target->upstream, wanted);
    tg_buf body = {0};
    tg_translation *translation = dialect != wanted ? translate_request(order, &body, why) : NULL;
    if (dialect != wanted && !translation) return NULL;

    tg_leg *leg = TG_NEW(tg_leg);
    leg->handler = order->handler;
    leg->owner = order->owner;
    leg->desk = desk;
    leg->lines = tg_lines_retain(lines);
    leg->translation = translation;
    leg->key = lines->setup->upstreams[target->upstream->index].key;
    leg->number = order->number;
    leg->target = target;
    leg->callers_dialect = wanted;
    leg->wants_stream = order->inquiry->stream && !order->inquiry->takes_whole;
    leg->body = body;
    tg_link_init(&leg->link);
    begin_reading(leg, dialect, order);
    send_request(leg, order);
    return leg;
}

void tg_leg_stop(tg_leg *leg, tg_outcome outcome, int64_t at_ns) {
    close_exchange(leg);
    leg->held.len = 0;
    tg_reply_give_up(&leg->reply, outcome, at_ns);
    tg_reply_note_transport(&leg->reply, &leg->exchange);
}

static void on_patience_over(tg_timer *patience) { free_leg(TG_OWNER(patience, tg_leg, patience)); }

void tg_leg_release(tg_leg *leg) {
    if (!leg->lent_record) tg_desk_return_record(leg->desk, leg->reply.record);
    if (!leg->open) {
        free_leg(leg);
        return;
    }
    leg->owner = NULL;
    tg_exchange_pause(&leg->exchange, false);
    tg_list_push_back(&leg->desk->leftovers, &leg->link);
    leg->patience.on_due = on_patience_over;
    tg_timer_start(&leg->desk->loop, &leg->patience, leg->desk->loop.last_read_at_ns + leftover_ns);
}

void tg_leg_free_leftovers(tg_desk *desk) {
    for (tg_link *link = desk->leftovers.next, *next; link != &desk->leftovers; link = next) {
        next = link->next;
        free_leg(TG_OWNER(link, tg_leg, link));
    }
}

tg_slice tg_leg_whole_reply(tg_leg *leg) {
    return without_key(leg, tg_buf_slice(leg->translation ? &leg->held : &leg->reply.whole));
}
