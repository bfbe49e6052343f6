/* Model calls within the limits. Each is written down with its greatest cost before it is sent, so neither calls under
 * way nor a crash can carry the totals past a limit. */
#include <math.h>

#include "base/clock.h"
#include "base/secret.h"
#include "experiment/recommender.h"
#include "experiment/runner.h"
#include "run/record_json.h"

/* A chat template's tokens, with room for a short system prompt of its own; and a reply without a limit. */
enum { TEMPLATE_TOKENS = 64, UNLIMITED_OUTPUT_TOKENS = 128 * 1024 };

/* No tokenizer makes more than a token of a byte. */
double tg_request_ceiling(const tg_price *price, const tg_request *request, int64_t max_tokens) {
    size_t bytes = request->own_body.len + TEMPLATE_TOKENS;
    for (size_t i = 0; i < request->message_count; i++) bytes += request->messages[i].text.len;
    return price ? tg_price_ceiling(price, (int64_t)bytes, max_tokens < 0 ? UNLIMITED_OUTPUT_TOKENS : max_tokens) : 0;
}

static void on_call_done(void *user, tg_record *record, int64_t free_at_ns) {
    (void)free_at_ns;
    tg_paid_call *paid = user;
    tg_runner *runner = paid->runner;
    tg_model_server *server = paid->callee->server;
    tg_link_remove(&paid->link);
    paid->call = NULL;
    if (paid->callee->price) tg_record_price(record, paid->callee->price, paid->expected_input_tokens);
    if (server->recommender && paid->callee->price) tg_recommender_price(record, paid->callee->price, paid->most_cost);
    if (record->outcome == TG_OK) tg_doubts_clear(runner, server);
    server->has_answered |= record->outcome == TG_OK;
    paid->on_done(paid, record);
    tg_timer_start(&runner->loop, &runner->pump, 0);
}

tg_writer *tg_call_event(tg_paid_call *paid, tg_purpose purpose, const tg_record *record) {
    tg_writer *writer = tg_event_begin(paid->runner, TG_EVENT_CALL, paid->candidate);
    tg_put_text(writer, "for", tg_purpose_names[purpose]);
    if (!isnan(paid->reserved)) tg_put_number(writer, "reserved", paid->reserved);
    paid->reserved = NAN;
    tg_buf line = {0};
    tg_record_write(record, &line);
    tg_put_raw(writer, "record", tg_slice_trim(tg_buf_slice(&line)));
    tg_buf_deinit(&line);
    return writer;
}

static void send_call(tg_paid_call *paid, double most) {
    tg_runner *runner = paid->runner;
    tg_put_number(tg_event_begin(runner, TG_EVENT_SENT, paid->candidate), "reserved", most);
    if (!tg_event_end(runner)) return;
    paid->reserved = most;
    tg_link_remove(&paid->link);
    tg_list_push_back(&runner->flying, &paid->link);
    int64_t now_ns = tg_now_ns();
    tg_record *record = tg_call_record(paid->call);
    record->start_us = (now_ns + runner->wall_offset_ns) / TG_US;
    record->closed_loop = true;
    tg_call_begin(paid->call, now_ns, runner->spec.timeout_ns);
    tg_call_send(paid->call);
}

/* A server may bill more than it was sent, such as a prompt of its own. A model's first call shows that, alone. */
static bool has_to_go_alone(const tg_paid_call *paid) {
    const tg_runner *runner = paid->runner;
    if (paid->candidate < 0) return !runner->result.ledger->is_priced;
    const tg_callee *own = &runner->entries[paid->candidate].callee;
    for (size_t i = 0; i < runner->result.count; i++) {
        const tg_callee *other = &runner->entries[i].callee;
        if (other->server == own->server && other->model == own->model && !isnan(runner->result.candidates[i].cost))
            return false;
    }
    return true;
}

/* False if it has to wait for others to end. */
static bool send_or_halt(tg_paid_call *paid) {
    const double rounding = 1 + 1e-9; /* Ten calls at 0.1 fit into 1. */
    tg_runner *runner = paid->runner;
    const tg_run_limits *limits = &runner->spec.limits;
    double most = paid->most_cost > 0 ? paid->most_cost + runner->result.ledger->overrun : 0;
    double committed = fmax(runner->result.cost, 0) + runner->result.ledger->unseen;
    bool is_limited = limits->spend > 0, fits = !is_limited || committed + most <= limits->spend * rounding;
    if (limits->calls && runner->result.calls >= limits->calls)
        tg_runner_halt(runner, TG_ENDED_CALL_LIMIT);
    else if (is_limited && (!fits || has_to_go_alone(paid)) && !paid->cannot_wait && !tg_list_empty(&runner->flying))
        return false;
    else if (!fits)
        tg_runner_halt(runner, TG_ENDED_SPEND_LIMIT);
    else
        send_call(paid, most);
    if (!fits && !runner->result.calls)
        tg_runner_note(runner, "one call may cost %g, which is more than limits.spend; lower max_tokens or raise that",
                       most);
    return true;
}

void tg_paid_calls_review(tg_runner *runner) {
    while (!tg_list_empty(&runner->waiting)) {
        tg_paid_call *first = TG_OWNER(runner->waiting.next, tg_paid_call, link);
        if (tg_runner_goes_on(runner)) {
            if (!send_or_halt(first)) return;
            continue;
        }
        tg_link_remove(&first->link);
        tg_call_discard(first->call);
        first->call = NULL;
        first->on_done(first, NULL);
    }
}

void tg_paid_call_start(tg_paid_call *paid, tg_request *request) {
    tg_model_server *server = paid->callee->server;
    request->model = paid->callee->model;
    request->keep_answer = true;
    paid->call = tg_call_new(&server->client, request, on_call_done, paid);
    paid->expected_input_tokens = tg_call_expected_input_tokens(paid->call);
    paid->most_cost = server->recommender
                          ? tg_recommender_ceiling(server->recommender, paid->callee->price)
                          : tg_request_ceiling(paid->callee->price, request, tg_call_record(paid->call)->max_tokens);
    paid->reserved = NAN;
    tg_list_push_back(&paid->runner->waiting, &paid->link);
    tg_paid_calls_review(paid->runner);
}

void tg_paid_calls_cancel(tg_runner *runner) {
    for (tg_link *link = runner->flying.next; link != &runner->flying; link = link->next) {
        tg_paid_call *paid = TG_OWNER(link, tg_paid_call, link);
        if (paid->call) tg_call_cancel(paid->call);
        paid->call = NULL;
    }
}
