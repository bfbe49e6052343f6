/* The spans that a record stands for, with their attributes. Does no I/O. */
#pragma once

#include "telemetry/lanes.h"
#include "telemetry/otlp.h"

/* The span lasts until it returns. */
typedef void tg_span_cb(void *user, const tg_otlp_span *span);

/* For a record with a place in a trace. `lane` is that of the upstream which answered, else the route's. */

/* A server span, and under it one for each attempt or each of a recommender's steps. */
void tg_spans_of_request(const tg_lanes *lanes, const tg_lane *lane, const tg_record *record, tg_span_cb *take,
                         void *user);
/* One client span. */
void tg_spans_of_call(const tg_lane *lane, const tg_record *record, tg_span_cb *take, void *user);
