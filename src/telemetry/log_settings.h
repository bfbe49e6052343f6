/* Where a log is kept, and how much of it. */
#pragma once

#include <stdint.h>

#define TG_LOG_TROUBLE "log"

typedef struct {
    const char *path; /* NULL for no log */
    int64_t segment_bytes, keep_bytes;
    int64_t keep_ns; /* 0 for no limit by age */
} tg_log_settings;

static inline tg_log_settings tg_usual_log(const char *path) {
    return (tg_log_settings){.path = path, .segment_bytes = 64 << 20, .keep_bytes = 1 << 30};
}

typedef struct {
    int64_t written;
    int64_t dropped; /* a queue was full */
    int64_t failed;  /* the disk did not take them */
} tg_log_counts;
