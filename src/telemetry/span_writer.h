/* Writes the span file on a thread of its own, so that a disk that hangs holds up no metric and no alert. */
#pragma once

#include "base/slice.h"
#include "telemetry/counts.h"

typedef struct tg_span_writer tg_span_writer;

/* Fails if the file cannot be opened. `on_trouble` may be NULL, and comes from either thread. */
tg_span_writer *tg_span_writer_start(const char *path, int64_t most_bytes, tg_trouble_cb *on_trouble, void *user,
                                     tg_error *err);
/* Takes NULL, and does not wait: what is not written by now is lost. */
void tg_span_writer_stop(tg_span_writer *writer);

/* Copies a line with its end, or drops it if too much waits already. */
void tg_span_writer_add(tg_span_writer *writer, tg_slice line, int64_t spans);
/* Also gives how many spans are neither written nor dropped. */
tg_delivery_counts tg_span_writer_count(tg_span_writer *writer, int64_t *waiting);
