/* Turns records into OpenTelemetry spans and exports them, from one loop. */
#pragma once

#include "net/loop.h"
#include "telemetry/counts.h"
#include "telemetry/lanes.h"
#include "telemetry/span_settings.h"

typedef struct tg_spans tg_spans;

/* Fails if the file cannot be opened. The settings and the lanes must outlast it. */
tg_spans *tg_spans_new(tg_loop *loop, const tg_span_settings *settings, const tg_lanes *lanes,
                       tg_trouble_cb *on_trouble, void *user, tg_error *err);
/* Not from inside a callback. */
void tg_spans_free(tg_spans *spans);
/* `lane` is that of the upstream which answered, else the route's. */
void tg_spans_add(tg_spans *spans, const tg_lane *lane, const tg_record *record);
/* For the way out: sends what waits, and tries nothing twice. What is still not sent then counts as dropped. */
void tg_spans_flush(tg_spans *spans);
bool tg_spans_is_idle(const tg_spans *spans);
tg_delivery_counts tg_spans_count(const tg_spans *spans);
