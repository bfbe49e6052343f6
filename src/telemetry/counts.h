/* What became of the things that telemetry hands on. */
#pragma once

#include <stdint.h>

#include "base/error.h"

typedef struct {
    int64_t sent, dropped;
} tg_delivery_counts;

/* Why a request was turned away before it reached a route. */
typedef enum {
    TG_REFUSED_UNAUTHORIZED,
    TG_REFUSED_INVALID,
    TG_REFUSED_TOO_LARGE,
    TG_REFUSED_UNKNOWN_MODEL,
    TG_REFUSED_UNKNOWN_PATH,
    TG_REFUSAL_COUNT
} tg_refusal;

static inline const char *tg_refusal_name(tg_refusal refusal) {
    static const char *const names[] = {"unauthorized", "invalid", "too_large", "unknown_model", "unknown_path"};
    return names[refusal];
}

typedef struct {
    int64_t refused[TG_REFUSAL_COUNT];
    int64_t records_dropped; /* the queue to the watching thread was full */
    tg_delivery_counts log, spans, alerts;
} tg_telemetry_counts;

/* With the error when `what` (such as "spans") starts to fail, and with NULL when it works again. */
typedef void tg_trouble_cb(void *user, const char *what, const tg_error *problem);
