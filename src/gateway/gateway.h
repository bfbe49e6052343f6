/* The gateway as a whole. It runs on threads of its own; one other thread starts, reloads and stops it. */
#pragma once

#include "gateway/policy.h"
#include "telemetry/watch.h"

typedef struct tg_gateway tg_gateway;

/* What an operator wants to hear of. Each callback comes from some thread of the gateway, and may be NULL. */
typedef struct {
    tg_shift_cb *on_shift;
    tg_trouble_cb *on_trouble;
    tg_alert_cb *on_alert;
    void *user;
    const tg_span_settings *spans; /* or NULL; must outlast the gateway */
} tg_gateway_observer;

/* Checks what loading a configuration does not, such as its certificate. Opens no port and writes nothing. */
bool tg_gateway_check(tg_gateway_config *config, tg_error *err);
/* Retains the configuration. Its size limits are the process's: copy them to tg_limits before any thread starts. */
tg_gateway *tg_gateway_start(tg_gateway_config *config, const tg_gateway_observer *observer, tg_error *err);
/* Requests that come after it has returned get the new configuration. If it fails, nothing has changed. */
bool tg_gateway_reload(tg_gateway *gateway, tg_gateway_config *config, tg_error *err);
/* Stops listening. Open requests go on, for as long as the configuration allows. */
void tg_gateway_drain(tg_gateway *gateway);
/* Drains, waits for that, and frees it. */
tg_telemetry_counts tg_gateway_stop(tg_gateway *gateway);

/* The base URL for callers, such as http://127.0.0.1:8080/v1. */
const char *tg_gateway_url(const tg_gateway *gateway);
