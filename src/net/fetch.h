/* One request, waited for. Never for use on a loop. */
#pragma once

#include "net/origin.h"

typedef struct {
    const char *method;
    tg_slice target, headers, body;
    int64_t own_patience_ns; /* not 0 for one that waits this long, even after an interrupt */
    int status;              /* of the reply */
    tg_buf reply;            /* the caller releases it */
} tg_fetch;

/* Fails if no whole reply comes within five seconds, or at an interrupt. Any status but a proxy's 407 counts as a
 * reply. */
bool tg_fetch_run(tg_fetch *fetch, tg_origin *origin, tg_error *err);
