/* A file of OTLP JSON, a batch on each line. When it is full it becomes FILE.1, in place of the one before. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/slice.h"

typedef struct {
    const char *path; /* borrowed */
    int64_t most_bytes;
    int fd; /* -1 while it is closed */
} tg_span_log;

/* Goes on after the last whole line. Refuses a file that holds something else, or that another process writes. */
bool tg_span_log_open(tg_span_log *log, tg_error *err);
void tg_span_log_close(tg_span_log *log);
/* Writes all of the line or none. */
bool tg_span_log_append(tg_span_log *log, tg_slice line, tg_error *err);
