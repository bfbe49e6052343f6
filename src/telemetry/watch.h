/* The hub of telemetry. Records reach it through a bounded queue, and on a thread of its own it feeds the metrics, the
 * alerts, the status, the spans and the log. */
#pragma once

#include "telemetry/alerts.h"
#include "telemetry/counts.h"
#include "telemetry/log_settings.h"
#include "telemetry/pages.h"
#include "telemetry/spans.h"

typedef struct tg_watch tg_watch;

/* What stays as it is for a watch's life. */
typedef struct {
    const char *command;           /* such as "serve" */
    bool measures;                 /* keeps metrics, alerts and the status */
    const tg_span_settings *spans; /* or NULL; must outlast the watch */
    tg_log_settings log;
    /* Each comes from a thread of the watch, and may be NULL. Trouble with the log is named TG_LOG_TROUBLE. */
    tg_trouble_cb *on_trouble;
    tg_alert_cb *on_alert;
    void *user;
} tg_watch_settings;

/* What a reload may change. The lanes and the settings are copied. */
typedef struct {
    const tg_lane_facts *lanes;
    size_t lane_count;
    const tg_alert_settings *alerts;
    /* May be NULL. Sets the lanes' health and requests in flight, on the watch's thread, at each tick and page. */
    void (*look)(void *user, tg_lanes *lanes);
    void *user;
} tg_watch_subject;

/* Fails if the log or the spans' file cannot be opened. */
tg_watch *tg_watch_start(const tg_watch_settings *settings, const tg_watch_subject *subject, tg_error *err);
/* From the thread that started it. Counters carry on, and the old `look` is not called once this has returned. */
void tg_watch_configure(tg_watch *watch, const tg_watch_subject *subject);
/* Likewise: serves the pages on a port of its own, to those who have the key. Without a key (NULL), the host must be
 * on loopback. Gives the base URL, such as http://127.0.0.1:9464, or NULL. */
const char *tg_watch_listen(tg_watch *watch, const char *host, uint16_t port, const char *key, tg_error *err);
/* Handles what is queued, gives deliveries a few seconds at most, and frees the watch. Takes NULL. */
tg_telemetry_counts tg_watch_stop(tg_watch *watch);

/* The rest is for any thread, and waits for nothing. */

/* Ids rise, and go on from those that the log holds. */
int64_t tg_watch_next_id(tg_watch *watch);
/* Copies a finished record. Its route and upstream name its lane; without a route it belongs to the first. One of a
 * warm-up counts in no metric. */
void tg_watch_add(tg_watch *watch, const tg_record *record);
void tg_watch_count_refusal(tg_watch *watch, tg_refusal refusal);
/* A lane's health has changed, so `look` is due. */
void tg_watch_look(tg_watch *watch);
/* For a watch that has a log. */
tg_log_counts tg_watch_count_log(tg_watch *watch);
/* For one that measures: lets another loop serve the pages. Close them before the watch stops. */
tg_pages *tg_watch_open_pages(tg_watch *watch, tg_loop *loop);
