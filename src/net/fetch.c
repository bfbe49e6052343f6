#include "net/fetch.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/signals.h"
#include "net/pool.h"

static const int64_t patience_ns = 5 * TG_SECOND, check_every_ns = 50 * TG_MS;

typedef struct {
    tg_fetch *fetch;
    tg_origin *origin;
    tg_error *err;
    tg_loop loop;
    tg_exchange exchange;
    tg_timer check; /* for the deadline, and for Ctrl-C */
    int64_t deadline_at_ns;
    bool answered;
} waiting;

static waiting *owner(tg_exchange *exchange) { return TG_OWNER(exchange, waiting, exchange); }

static void on_head(tg_exchange *exchange, const tg_http_head *head) { owner(exchange)->fetch->status = head->status; }

static void on_body(tg_exchange *exchange, tg_slice bytes, int64_t at_ns) {
    (void)at_ns;
    tg_buf_add(&owner(exchange)->fetch->reply, bytes);
}

static void on_end(tg_exchange *exchange, int64_t at_ns) {
    (void)at_ns;
    owner(exchange)->answered = true;
    tg_loop_stop(&owner(exchange)->loop);
}

static void on_fail(tg_exchange *exchange, tg_net_failure failure, const char *why) {
    waiting *wait = owner(exchange);
    tg_explain_unreachable(wait->origin, failure, why, wait->err);
    tg_loop_stop(&wait->loop);
}

static void on_check(tg_timer *timer) {
    waiting *wait = TG_OWNER(timer, waiting, check);
    int64_t now_ns = tg_now_ns();
    int64_t own_patience_ns = wait->fetch->own_patience_ns;
    if (now_ns < wait->deadline_at_ns && (own_patience_ns || !tg_interrupted())) {
        tg_timer_start(&wait->loop, timer, now_ns + check_every_ns);
        return;
    }
    tg_exchange_abort(&wait->exchange);
    tg_loop_stop(&wait->loop);
    if (own_patience_ns)
        tg_error_set(wait->err, TG_ERR_RUN, NULL, "%s gave no answer within %d s", wait->origin->authority.ptr,
                     (int)(own_patience_ns / TG_SECOND));
    else if (tg_interrupted())
        tg_error_set(wait->err, TG_ERR_RUN, NULL, "interrupted before the first request");
    else if (wait->exchange.sent)
        tg_error_set(wait->err, TG_ERR_RUN,
                     "check that the server is not stuck; with --model it is not asked for its models",
                     "%s took the connection and gave no answer within 5 s", wait->origin->authority.ptr);
    else
        tg_explain_unreachable(wait->origin, TG_NET_CONNECT, "no answer within 5 s", wait->err);
}

bool tg_fetch_run(tg_fetch *fetch, tg_origin *origin, tg_error *err) {
    static const tg_exchange_handler handler = {on_head, on_body, on_end, on_fail};
    waiting wait = {.fetch = fetch,
                    .origin = origin,
                    .err = err,
                    .check.on_due = on_check,
                    .deadline_at_ns = tg_now_ns() + (fetch->own_patience_ns ? fetch->own_patience_ns : patience_ns)};
    wait.exchange = (tg_exchange){.handler = &handler,
                                  .method = fetch->method,
                                  .target = fetch->target,
                                  .headers = {fetch->headers},
                                  .body = fetch->body};
    if (!tg_loop_init(&wait.loop, err)) return false;
    tg_pool *pool = tg_pool_new(&wait.loop, origin);
    tg_timer_start(&wait.loop, &wait.check, tg_now_ns() + check_every_ns);
    tg_exchange_start(&wait.exchange, pool);
    tg_loop_run(&wait.loop);
    tg_pool_free(pool);
    tg_loop_deinit(&wait.loop);
    if (!wait.answered || fetch->status != 407 || !origin->proxy.variable) return wait.answered;
    tg_explain_unreachable(origin, TG_NET_CONNECT, TG_PROXY_WANTS_CREDENTIALS, err);
    return false;
}
