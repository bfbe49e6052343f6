/* What became of the things that telemetry hands on. */
#pragma once

#include "base/error.h"

typedef struct {
    int64_t sent, dropped;
} tg_delivery_counts;

typedef struct {
    int64_t records_dropped; /* the queue to the watching thread was full */
    tg_delivery_counts log, spans, alerts;
} tg_telemetry_counts;

/* With the error when `what` (such as "spans") starts to fail, and with NULL when it works again. */
typedef void tg_trouble_cb(void *user, const char *what, const tg_error *problem);
