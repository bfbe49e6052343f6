/* Keeps a monitor within its daily cost. A probe is sent only if the most that it can cost still fits, and that is on
 * the disk before it goes, so no kill makes the monitor forget. Days are UTC's. Threads share one. */
#pragma once

#include <pthread.h>
#include <stdint.h>

#include "base/error.h"

#define TG_SPEND_FILE "spend.json"

typedef struct {
    double limit;       /* NaN for none */
    const char *folder; /* borrowed; NULL to keep it in memory alone */
    pthread_mutex_t lock;
    int64_t day;
    double committed; /* what the day has cost, and the most that the probes under way can add */
} tg_daily_spend;

typedef struct {
    int64_t day;
    double most;
} tg_reservation;

static inline int64_t tg_day_of(int64_t unix_us) { return unix_us / 1000000 / 86400; }

/* Goes on from what the folder holds. Call tg_daily_spend_deinit whatever the result. */
bool tg_daily_spend_init(tg_daily_spend *spend, double limit, const char *folder, tg_error *err);
void tg_daily_spend_deinit(tg_daily_spend *spend);

/* False if it does not fit. */
bool tg_daily_spend_reserve(tg_daily_spend *spend, tg_reservation wanted);
void tg_daily_spend_settle(tg_daily_spend *spend, tg_reservation reserved, double cost);
double tg_daily_spend_on(tg_daily_spend *spend, int64_t day);
/* Waits for the disk. */
bool tg_daily_spend_store(tg_daily_spend *spend, tg_error *err);
