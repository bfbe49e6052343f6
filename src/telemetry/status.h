/* The recent past of each lane, as the live page shows it. Does no I/O and reads no clock. */
#pragma once

#include "telemetry/alerts.h"
#include "telemetry/counts.h"

typedef struct tg_status tg_status;

/* `command` is the one that runs, such as "serve". The lanes must outlast it. */
tg_status *tg_status_new(const tg_lanes *lanes, const char *command);
void tg_status_free(tg_status *status);
/* Before the first record, and after each change of the settings or the lanes. */
void tg_status_configure(tg_status *status, const tg_alert_settings *settings, int64_t now_ns);
/* `lane` is that of the upstream which answered, else the route's. */
void tg_status_add(tg_status *status, const tg_lane *lane, const tg_record *record, int64_t now_ns);
/* The lane's health has just changed. */
void tg_status_note_shift(tg_status *status, const tg_lane *lane, int64_t wall_us);
/* The JSON of /status. */
void tg_status_write(tg_status *status, const tg_alerts *alerts, const tg_telemetry_counts *counts, int64_t now_ns,
                     int64_t wall_us, tg_buf *out);
