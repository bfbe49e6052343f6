#include "net/courier.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/secret.h"
#include "base/units.h"
#include "net/pool.h"
#include "net/retry_after.h"

enum { REPLY_KEPT_BYTES = 4096 };
/* A wrong Retry-After must not silence us for long. */
static const int64_t longest_asked_wait_ns = 300 * TG_SECOND;
/* Below the times after which load balancers and NATs forget a connection without a word. */
static const int64_t idle_lifetime_ns = 30 * TG_SECOND;

typedef struct {
    tg_link link;
    int64_t items, posted_at_ns;
    size_t size;
    char body[];
} parcel;

struct tg_courier {
    tg_loop *loop;
    tg_courier_settings settings; /* without its texts */
    tg_origin origin;
    tg_buf target, headers;
    tg_pool *pool;

    tg_link queue;
    size_t queued_bytes;
    int64_t waiting;
    tg_courier_counts counts;
    bool troubled, hurried;
    bool behind;     /* the queue has overflowed since it was last empty */
    int64_t wait_ns; /* after the last failure; 0 if that was not the last try */
    tg_random jitter;
    tg_timer next_try;

    /* The try under way, which is of the queue's first parcel. */
    tg_timer timeout;
    tg_exchange exchange;
    int status;
    int64_t asked_wait_ns;
    tg_buf reply;
};

/* As it was written: to a webhook, a slash at the end matters. */
static void add_target(const tg_url *url, tg_slice text, tg_buf *out) {
    tg_slice rest = tg_slice_between(url->path.ptr, text.ptr + text.len), target;
    tg_slice_cut(&rest, '#', &target);
    if (!tg_slice_starts(target, TG_LIT("/"))) tg_buf_add_char(out, '/');
    tg_buf_add(out, target);
}

static bool set_destination(tg_courier *courier, const tg_courier_settings *settings, tg_error *err) {
    tg_buf text = {0};
    tg_url url;
    tg_slice credentials = tg_url_split_credentials(settings->url, &text);
    bool valid = tg_url_parse(tg_buf_slice(&text), &url, err);
    if (valid) add_target(&url, tg_buf_slice(&text), &courier->target);
    if (!valid && strchr(tg_buf_str(&text), '@')) tg_error_advise(err, "percent-encode the password, as in %%2F for /");
    url.path = url.query = (tg_slice){0};
    tg_buf_deinit(&text);
    if (!valid || !tg_origin_init(&courier->origin, &url, &(tg_origin_settings){.ca_file = settings->ca_file}, err))
        return false;
    tg_buf_printf(&courier->headers, "Host: %s\r\nUser-Agent: tailgate/" TG_VERSION "\r\n",
                  courier->origin.authority.ptr);
    if (credentials.len) tg_url_add_basic_header("Authorization", credentials, &courier->headers);
    tg_buf_add_str(&courier->headers, settings->headers);
    return true;
}

static void release_destination(tg_courier *courier) {
    tg_origin_deinit(&courier->origin);
    tg_buf_deinit(&courier->target);
    tg_buf_deinit(&courier->headers);
}

bool tg_courier_check_url(const char *url, tg_error *err) {
    tg_courier courier = {0};
    bool valid = set_destination(&courier, &(tg_courier_settings){.url = url}, err);
    release_destination(&courier);
    return valid;
}

static void report(tg_courier *courier, const tg_error *problem) {
    bool was_troubled = courier->troubled;
    courier->troubled = problem != NULL;
    if (courier->troubled != was_troubled && courier->settings.on_trouble)
        courier->settings.on_trouble(courier->settings.user, problem);
}

static parcel *first_parcel(const tg_courier *courier) { return TG_OWNER(courier->queue.next, parcel, link); }

static void settle(tg_courier *courier, parcel *done, int64_t sent) {
    courier->counts.sent += sent;
    courier->counts.dropped += done->items - sent;
    courier->waiting -= done->items;
    courier->queued_bytes -= done->size;
    tg_link_remove(&done->link);
    free(done);
}

static void drop_posted_before(tg_courier *courier, int64_t before_ns) {
    for (tg_link *link = courier->queue.next, *next; link != &courier->queue; link = next) {
        next = link->next;
        parcel *old = TG_OWNER(link, parcel, link);
        if (old->posted_at_ns < before_ns) settle(courier, old, 0);
    }
}

static void try_after(tg_courier *courier, int64_t wait_ns) {
    tg_timer_start(courier->loop, &courier->next_try, tg_now_ns() + wait_ns);
}

static void retry(tg_courier *courier, const tg_error *problem) {
    const tg_courier_settings *settings = &courier->settings;
    if (courier->hurried) drop_posted_before(courier, INT64_MAX);
    if (settings->give_up_ns) drop_posted_before(courier, tg_now_ns() - settings->give_up_ns);
    courier->wait_ns = tg_min(tg_max(2 * courier->wait_ns, settings->first_wait_ns), settings->longest_wait_ns);
    int64_t wait_ns = courier->wait_ns - (int64_t)tg_random_below(&courier->jitter, (uint64_t)courier->wait_ns / 2);
    try_after(courier, courier->hurried ? 0 : tg_max(wait_ns, tg_min(courier->asked_wait_ns, longest_asked_wait_ns)));
    report(courier, problem);
}

static void go_on(tg_courier *courier, int64_t sent, const tg_error *problem) {
    settle(courier, first_parcel(courier), sent);
    courier->wait_ns = 0;
    try_after(courier, 0);
    if (tg_list_empty(&courier->queue)) courier->behind = false;
    if (problem || !courier->behind) report(courier, problem);
}

static void take_success(tg_courier *courier) {
    tg_error problem = {0};
    int64_t items = first_parcel(courier)->items, rejected = 0;
    if (courier->settings.count_rejected)
        rejected = tg_min(courier->settings.count_rejected(tg_buf_slice(&courier->reply), &problem), items);
    go_on(courier, items - tg_max(rejected, 0), rejected > 0 ? &problem : NULL);
}

static const char *remedy_for(int status) {
    if (status == 401 || status == 403 || status == 407) return "check the credentials";
    if (status / 100 == 3) return "give the URL that it redirects to";
    return status == 404 || status == 405 ? "check the URL's path" : "see that server's log";
}

/* The reply's body is not quoted, since error pages repeat the path. */
static void take_status(tg_courier *courier) {
    if (courier->status / 100 == 2) {
        take_success(courier);
        return;
    }
    tg_error problem;
    tg_error_set(&problem, TG_ERR_RUN, remedy_for(courier->status), "%s answered HTTP %d",
                 courier->origin.authority.ptr, courier->status);
    if (courier->settings.is_retried(courier->status))
        retry(courier, &problem);
    else
        go_on(courier, 0, &problem);
}

static tg_courier *owner(tg_exchange *exchange) { return TG_OWNER(exchange, tg_courier, exchange); }

static void on_head(tg_exchange *exchange, const tg_http_head *head) {
    owner(exchange)->status = head->status;
    owner(exchange)->asked_wait_ns = tg_http_retry_after_ns(head, tg_wall_ns());
}

static void on_body(tg_exchange *exchange, tg_slice bytes, int64_t at_ns) {
    (void)at_ns;
    tg_buf *reply = &owner(exchange)->reply;
    tg_buf_add(reply, tg_slice_first(bytes, REPLY_KEPT_BYTES - reply->len));
}

static void on_end(tg_exchange *exchange, int64_t at_ns) {
    (void)at_ns;
    tg_timer_stop(owner(exchange)->loop, &owner(exchange)->timeout);
    take_status(owner(exchange));
}

static void on_fail(tg_exchange *exchange, tg_net_failure failure, const char *why) {
    tg_courier *courier = owner(exchange);
    if (courier->status) { /* The status is the answer, whatever became of the rest. */
        on_end(exchange, 0);
        return;
    }
    tg_timer_stop(courier->loop, &courier->timeout);
    tg_error problem;
    tg_explain_unreachable(&courier->origin, failure, why, &problem);
    if (exchange->sent) tg_error_set(&problem, TG_ERR_RUN, NULL, "%s: %s", courier->origin.authority.ptr, why);
    tg_error_advise(&problem, "%s",
                    failure == TG_NET_TLS ? "check http:// against https://, and that its certificate is trusted here"
                                          : "check that it is running, and the URL's host and port");
    retry(courier, &problem);
}

static void on_timeout(tg_timer *timer) {
    tg_courier *courier = TG_OWNER(timer, tg_courier, timeout);
    char why[64];
    snprintf(why, sizeof why, "no answer within %s", tg_show_ms(tg_ns_to_ms(courier->settings.timeout_ns)).text);
    tg_exchange_abort(&courier->exchange);
    on_fail(&courier->exchange, TG_NET_CONNECT, why);
}

static void on_next_try(tg_timer *timer) {
    static const tg_exchange_handler handler = {on_head, on_body, on_end, on_fail};
    tg_courier *courier = TG_OWNER(timer, tg_courier, next_try);
    if (tg_list_empty(&courier->queue)) return;
    const parcel *first = first_parcel(courier);
    courier->status = 0;
    courier->asked_wait_ns = 0;
    courier->reply.len = 0;
    courier->exchange = (tg_exchange){.handler = &handler,
                                      .method = "POST",
                                      .target = tg_buf_slice(&courier->target),
                                      .headers = {tg_buf_slice(&courier->headers)},
                                      .body = {first->body, first->size}};
    tg_pool_close_idle(courier->pool, tg_now_ns() - idle_lifetime_ns);
    tg_timer_start(courier->loop, &courier->timeout, tg_now_ns() + courier->settings.timeout_ns);
    tg_exchange_start(&courier->exchange, courier->pool);
}

static bool is_trying(const tg_courier *courier) { return tg_timer_running(&courier->timeout); }

static bool has_room(const tg_courier *courier, size_t size, int64_t items) {
    const tg_courier_settings *settings = &courier->settings;
    return courier->queued_bytes + size <= settings->queue_bytes &&
           (!settings->queue_items || courier->waiting + items <= settings->queue_items);
}

/* The newest parcel stays, whatever its size. */
static void make_room(tg_courier *courier, size_t size, int64_t items) {
    int64_t dropped_before = courier->counts.dropped;
    tg_link *link = is_trying(courier) ? courier->queue.next->next : courier->queue.next;
    while (link != &courier->queue && !has_room(courier, size, items)) {
        parcel *oldest = TG_OWNER(link, parcel, link);
        link = link->next;
        settle(courier, oldest, 0);
    }
    if (courier->counts.dropped == dropped_before) return;
    courier->behind = true;
    tg_error problem;
    tg_error_set(&problem, TG_ERR_RUN, "send less, or see why it is slow", "%s does not keep up, so some are dropped",
                 courier->origin.authority.ptr);
    report(courier, &problem);
}

void tg_courier_post(tg_courier *courier, tg_slice body, int64_t items) {
    make_room(courier, body.len, items);
    parcel *added = tg_alloc(1, sizeof *added + body.len);
    *added = (parcel){.items = items, .posted_at_ns = tg_now_ns(), .size = body.len};
    if (body.len) memcpy(added->body, body.ptr, body.len);
    tg_list_push_back(&courier->queue, &added->link);
    courier->queued_bytes += body.len;
    courier->waiting += items;
    if (!is_trying(courier) && !tg_timer_running(&courier->next_try)) try_after(courier, 0);
}

void tg_courier_hurry(tg_courier *courier) {
    courier->hurried = true;
    if (!is_trying(courier)) try_after(courier, 0);
}

int64_t tg_courier_waiting(const tg_courier *courier) { return courier->waiting; }

tg_courier_counts tg_courier_count(const tg_courier *courier) { return courier->counts; }

tg_courier *tg_courier_new(tg_loop *loop, const tg_courier_settings *settings, tg_error *err) {
    tg_courier *courier = TG_NEW(tg_courier);
    *courier = (tg_courier){.loop = loop,
                            .settings = *settings,
                            .jitter = {tg_random_entropy()},
                            .next_try.on_due = on_next_try,
                            .timeout.on_due = on_timeout};
    courier->settings.url = courier->settings.headers = courier->settings.ca_file = NULL;
    tg_link_init(&courier->queue);
    if (!set_destination(courier, settings, err)) {
        tg_courier_free(courier);
        return NULL;
    }
    courier->pool = tg_pool_new(loop, &courier->origin);
    return courier;
}

void tg_courier_free(tg_courier *courier) {
    if (!courier) return;
    if (is_trying(courier)) tg_exchange_abort(&courier->exchange);
    tg_timer_stop(courier->loop, &courier->timeout);
    tg_timer_stop(courier->loop, &courier->next_try);
    if (courier->pool) tg_pool_free(courier->pool);
    drop_posted_before(courier, INT64_MAX);
    release_destination(courier);
    tg_buf_deinit(&courier->reply);
    free(courier);
}
