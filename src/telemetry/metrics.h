/* The Prometheus page. Does no I/O and reads no clock. */
#pragma once

#include "telemetry/alerts.h"
#include "telemetry/counts.h"

typedef struct tg_meters tg_meters;

/* The lanes must outlast it. */
tg_meters *tg_meters_new(const tg_lanes *lanes);
void tg_meters_free(tg_meters *meters);
/* Before the first record, and after each change of the settings or the lanes. */
void tg_meters_configure(tg_meters *meters, const tg_alert_settings *settings);
/* `lane` is that of the upstream which answered, else the route's. */
void tg_meters_add(tg_meters *meters, const tg_lane *lane, const tg_record *record);
void tg_meters_write(const tg_meters *meters, const tg_alerts *alerts, const tg_telemetry_counts *counts, tg_buf *out);
