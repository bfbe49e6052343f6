/* A log: a run folder that a thread of its own writes, so that nobody else waits for the disk. */
#pragma once

#include "run/record.h"
#include "telemetry/counts.h"
#include "telemetry/log_settings.h"

typedef struct tg_log tg_log;

/* Continues the log that is there. Fails if another process writes it, or the folder holds some other run.
 * `on_trouble` may be NULL, and comes from the log's thread. */
tg_log *tg_log_open(const tg_log_settings *settings, const char *command, tg_trouble_cb *on_trouble, void *user,
                    tg_error *err);
/* Writes what was added and frees the log. It gives up on a disk that takes nothing for `patience_ns`. Takes NULL. */
tg_log_counts tg_log_close(tg_log *log, int64_t patience_ns);
/* Above every id that the folder held. */
int64_t tg_log_first_id(const tg_log *log);

/* These two are for one thread at a time. What is added waits for the next flush. */
void tg_log_add(tg_log *log, const tg_record *record);
void tg_log_flush(tg_log *log);

tg_log_counts tg_log_count(tg_log *log);
