/* Delivers alerts to a webhook and to Alertmanager, from one loop, and tries again when that fails. */
#pragma once

#include "net/loop.h"
#include "telemetry/alerts.h"
#include "telemetry/counts.h"

typedef struct tg_notifier tg_notifier;

tg_notifier *tg_notifier_new(tg_loop *loop, tg_trouble_cb *on_trouble, void *user);
/* Not from inside a callback. */
void tg_notifier_free(tg_notifier *notifier);
/* Reading the settings has checked their URLs. */
void tg_notifier_configure(tg_notifier *notifier, const tg_alert_settings *settings);
void tg_notifier_send(tg_notifier *notifier, const tg_alert *alert);
/* For the way out: what waits is tried at once, and is dropped if that fails. */
void tg_notifier_hurry(tg_notifier *notifier);
/* Whether nothing waits to be delivered. */
bool tg_notifier_is_idle(const tg_notifier *notifier);
tg_delivery_counts tg_notifier_count(const tg_notifier *notifier);
