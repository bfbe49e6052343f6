/* Timed waits on the monotonic clock, by calls that ThreadSanitizer knows. The *_clockwait calls are not among them. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/clock.h"

static inline void tg_condition_init(pthread_cond_t *condition) {
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

/* False once the time has come. True may be a wake-up for no reason. */
static inline bool tg_condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t until_ns) {
    struct timespec until = tg_ns_timespec(until_ns);
    return pthread_cond_timedwait(condition, lock, &until) == 0;
}
