#include "telemetry/notifier.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/list.h"
#include "base/units.h"
#include "net/courier.h"

enum { QUEUE_BYTES = 4 << 20 };
/* Alertmanager resolves what it has not heard of for its resolve_timeout, five minutes unless that is set. */
static const int64_t longest_reminder_ns = 30 * TG_SECOND;

enum { WEBHOOK, ALERTMANAGER, RECEIVER_COUNT };

typedef struct {
    tg_notifier *notifier;
    const char *name;
    char *url;
    tg_courier *courier;
    bool is_failing;
} receiver;

typedef struct {
    tg_link link;
    const tg_lane *lane;
    char *rule;
    tg_buf bodies[RECEIVER_COUNT];
} firing_alert;

struct tg_notifier {
    tg_loop *loop;
    tg_trouble_cb *on_trouble;
    void *user;
    receiver receivers[RECEIVER_COUNT];
    tg_delivery_counts earlier; /* of the couriers that are gone */
    tg_link firing;
    tg_timer reminder;
    int64_t reminder_ns;
    char host[256];
};

static void put_time(tg_writer *writer, const char *key, int64_t unix_us) {
    tg_put_text(writer, key, unix_us < 0 ? NULL : tg_show_time(unix_us).text);
}

static void write_for_webhook(const tg_alert *alert, const char *host, tg_buf *out) {
    tg_writer writer = {.out = out};
    tg_put_object(&writer, NULL);
    tg_put_text(&writer, "status", alert->firing ? "firing" : "resolved");
    tg_put_text(&writer, "rule", alert->rule);
    tg_put_number(&writer, "value", alert->value);
    tg_put_int(&writer, "n", alert->n);
    tg_put_int(&writer, "misses", alert->misses);
    tg_put_text(&writer, "route", alert->lane->facts.route);
    tg_put_text(&writer, "upstream", alert->lane->facts.upstream);
    tg_put_text(&writer, "severity", alert->severity);
    tg_put_text(&writer, "finding", alert->finding);
    tg_put_text(&writer, "text", alert->text);
    put_time(&writer, "fired_at", alert->fired_us);
    put_time(&writer, "resolved_at", alert->firing ? TG_UNKNOWN : alert->since_us);
    tg_put_text(&writer, "instance", host);
    tg_put_object_end(&writer);
}

static void put_if_known(tg_writer *writer, const char *key, const char *text) {
    if (text && *text) tg_put_text(writer, key, text);
}

static void put_annotations(tg_writer *writer, const tg_alert *alert) {
    tg_buf number = {0};
    tg_put_object(writer, "annotations");
    put_if_known(writer, "summary", alert->text);
    put_if_known(writer, "finding", alert->finding);
    if (isfinite(alert->value)) tg_put_number(&(tg_writer){.out = &number}, NULL, alert->value);
    put_if_known(writer, "value", tg_buf_str(&number));
    number.len = 0;
    tg_buf_add_int(&number, alert->n);
    tg_put_text(writer, "n", tg_buf_str(&number));
    tg_put_object_end(writer);
    tg_buf_deinit(&number);
}

static const char *alert_name(const char *rule) {
    if (strcmp(rule, TG_ALERT_OUTAGE) == 0) return "TailgateOutage";
    return strcmp(rule, TG_ALERT_NO_PROBES) == 0 ? "TailgateNoProbes" : "TailgateRuleBroken";
}

/* One item of the array that Alertmanager takes. The labels are its identity, so no figure stands there. */
static void write_for_alertmanager(const tg_alert *alert, const char *host, tg_buf *out) {
    tg_writer writer = {.out = out};
    tg_put_object(&writer, NULL);
    tg_put_object(&writer, "labels");
    tg_put_text(&writer, "alertname", alert_name(alert->rule));
    tg_put_text(&writer, "rule", alert->rule);
    tg_put_text(&writer, "route", alert->lane->facts.route);
    put_if_known(&writer, "upstream", alert->lane->facts.upstream);
    tg_put_text(&writer, "severity", alert->severity);
    put_if_known(&writer, "instance", host);
    tg_put_object_end(&writer);
    put_annotations(&writer, alert);
    put_time(&writer, "startsAt", alert->fired_us);
    /* It refuses an end before the start, which a step of the clock could make. */
    if (!alert->firing) put_time(&writer, "endsAt", tg_max(alert->since_us, alert->fired_us));
    tg_put_object_end(&writer);
}

static void post(const receiver *to, tg_slice body, int64_t alerts) {
    if (!to->courier) return;
    bool takes_array = to == &to->notifier->receivers[ALERTMANAGER];
    tg_buf whole = {0};
    tg_buf_printf(&whole, takes_array ? "[%.*s]" : "%.*s", TG_SLICE_ARG(body));
    tg_courier_post(to->courier, tg_buf_slice(&whole), alerts);
    tg_buf_deinit(&whole);
}

static firing_alert *alert_at(tg_link *link) { return TG_OWNER(link, firing_alert, link); }

/* Reminders do not pile up behind a delivery that fails. */
static void remind(tg_timer *timer) {
    tg_notifier *notifier = TG_OWNER(timer, tg_notifier, reminder);
    const receiver *to = &notifier->receivers[ALERTMANAGER];
    if (!to->courier || tg_list_empty(&notifier->firing)) return;
    tg_buf all = {0};
    int64_t count = 0;
    for (tg_link *link = notifier->firing.next; link != &notifier->firing; link = link->next) {
        if (count++) tg_buf_add_char(&all, ',');
        tg_buf_add(&all, tg_buf_slice(&alert_at(link)->bodies[ALERTMANAGER]));
    }
    if (tg_courier_is_idle(to->courier)) post(to, tg_buf_slice(&all), count);
    tg_buf_deinit(&all);
    tg_timer_start(notifier->loop, timer, tg_now_ns() + notifier->reminder_ns);
}

static void keep_reminding(tg_notifier *notifier) {
    if (!tg_timer_running(&notifier->reminder))
        tg_timer_start(notifier->loop, &notifier->reminder, tg_now_ns() + notifier->reminder_ns);
}

tg_notifier *tg_notifier_new(tg_loop *loop, tg_trouble_cb *on_trouble, void *user) {
    tg_notifier *notifier = TG_NEW(tg_notifier);
    *notifier = (tg_notifier){.loop = loop,
                              .on_trouble = on_trouble,
                              .user = user,
                              .reminder.on_due = remind,
                              .receivers = {[WEBHOOK] = {.notifier = notifier, .name = "the webhook"},
                                            [ALERTMANAGER] = {.notifier = notifier, .name = "Alertmanager"}}};
    tg_link_init(&notifier->firing);
    if (gethostname(notifier->host, sizeof notifier->host - 1) != 0) notifier->host[0] = '\0';
    return notifier;
}

static void forget(firing_alert *alert) {
    tg_link_remove(&alert->link);
    free(alert->rule);
    for (size_t i = 0; i < RECEIVER_COUNT; i++) tg_buf_deinit(&alert->bodies[i]);
    free(alert);
}

static void dismiss(receiver *to) {
    if (to->courier) {
        tg_courier_counts counts = tg_courier_count(to->courier);
        to->notifier->earlier.sent += counts.sent;
        to->notifier->earlier.dropped += counts.dropped + tg_courier_waiting(to->courier);
    }
    tg_courier_free(to->courier);
    free(to->url);
    to->courier = NULL;
    to->url = NULL;
}

void tg_notifier_free(tg_notifier *notifier) {
    if (!notifier) return;
    tg_timer_stop(notifier->loop, &notifier->reminder);
    for (size_t i = 0; i < RECEIVER_COUNT; i++) dismiss(&notifier->receivers[i]);
    for (tg_link *link = notifier->firing.next, *next; link != &notifier->firing; link = next) {
        next = link->next;
        forget(alert_at(link));
    }
    free(notifier);
}

static void tell_of_trouble(void *user, const tg_error *problem) {
    receiver *to = user;
    if (!problem && !to->is_failing) return;
    to->is_failing = problem != NULL;
    if (to->notifier->on_trouble) to->notifier->on_trouble(to->notifier->user, to->name, problem);
}

/* A body that is refused for its content would hold up those behind it. Any other failure would meet them too. */
static bool is_retried(int status) { return status != 400 && status != 413 && status != 422; }

static void hire(receiver *to, const char *url) {
    tg_courier_settings settings = {.url = url,
                                    .headers = "Content-Type: application/json\r\n",
                                    .queue_bytes = QUEUE_BYTES,
                                    .timeout_ns = 10 * TG_SECOND,
                                    .first_wait_ns = 500 * TG_MS,
                                    .longest_wait_ns = 30 * TG_SECOND,
                                    .give_up_ns = TG_SECOND * 3600 * 24,
                                    .is_retried = is_retried,
                                    .on_trouble = tell_of_trouble,
                                    .user = to};
    tg_error problem;
    to->courier = tg_courier_new(to->notifier->loop, &settings, &problem);
    if (to->courier)
        to->url = tg_strdup(url);
    else
        tell_of_trouble(to, &problem);
}

/* A new receiver hears of what fires already. */
static void set_url(tg_notifier *notifier, size_t index, const char *url) {
    receiver *to = &notifier->receivers[index];
    if (url && to->url && strcmp(url, to->url) == 0) return;
    dismiss(to);
    tell_of_trouble(to, NULL);
    if (url) hire(to, url);
    for (tg_link *link = notifier->firing.next; link != &notifier->firing; link = link->next)
        post(to, tg_buf_slice(&alert_at(link)->bodies[index]), 1);
}

static void add_api_url(const char *base, tg_buf *out) {
    const tg_slice api = TG_LIT("/api/v2/alerts");
    size_t query_at = strcspn(base, "?#");
    tg_slice start = {base, query_at};
    while (tg_slice_ends(start, TG_LIT("/"))) start.len--;
    tg_buf_add(out, start);
    if (!tg_slice_ends(start, api)) tg_buf_add(out, api);
    tg_buf_add_str(out, base + query_at);
}

void tg_notifier_configure(tg_notifier *notifier, const tg_alert_settings *settings) {
    if (!settings->enabled) return; /* The receivers are still to hear that their alerts have ended. */
    notifier->reminder_ns = tg_min(settings->window_ns / 2, longest_reminder_ns);
    tg_buf api_url = {0};
    if (settings->alertmanager) add_api_url(settings->alertmanager, &api_url);
    set_url(notifier, WEBHOOK, settings->webhook);
    set_url(notifier, ALERTMANAGER, api_url.len ? tg_buf_str(&api_url) : NULL);
    tg_buf_deinit(&api_url);
    if (!tg_list_empty(&notifier->firing)) keep_reminding(notifier);
}

static firing_alert *find_firing(tg_notifier *notifier, const tg_alert *alert) {
    for (tg_link *link = notifier->firing.next; link != &notifier->firing; link = link->next) {
        firing_alert *known = alert_at(link);
        if (known->lane == alert->lane && strcmp(known->rule, alert->rule) == 0) return known;
    }
    return NULL;
}

void tg_notifier_send(tg_notifier *notifier, const tg_alert *alert) {
    firing_alert *earlier = find_firing(notifier, alert), *news = TG_NEW(firing_alert);
    if (earlier) forget(earlier);
    *news = (firing_alert){.lane = alert->lane, .rule = tg_strdup(alert->rule)};
    tg_list_push_back(&notifier->firing, &news->link);
    write_for_webhook(alert, notifier->host, &news->bodies[WEBHOOK]);
    write_for_alertmanager(alert, notifier->host, &news->bodies[ALERTMANAGER]);
    for (size_t i = 0; i < RECEIVER_COUNT; i++) post(&notifier->receivers[i], tg_buf_slice(&news->bodies[i]), 1);
    if (alert->firing)
        keep_reminding(notifier);
    else
        forget(news);
}

void tg_notifier_hurry(tg_notifier *notifier) {
    for (size_t i = 0; i < RECEIVER_COUNT; i++)
        if (notifier->receivers[i].courier) tg_courier_hurry(notifier->receivers[i].courier);
}

bool tg_notifier_is_idle(const tg_notifier *notifier) {
    for (size_t i = 0; i < RECEIVER_COUNT; i++)
        if (notifier->receivers[i].courier && !tg_courier_is_idle(notifier->receivers[i].courier)) return false;
    return true;
}

tg_delivery_counts tg_notifier_count(const tg_notifier *notifier) {
    tg_delivery_counts all = notifier->earlier;
    for (size_t i = 0; i < RECEIVER_COUNT; i++) {
        if (!notifier->receivers[i].courier) continue;
        tg_courier_counts counts = tg_courier_count(notifier->receivers[i].courier);
        all.sent += counts.sent;
        all.dropped += counts.dropped;
    }
    return all;
}
