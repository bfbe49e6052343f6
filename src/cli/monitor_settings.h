/* From the flags and the file of `monitor` to the endpoints that it probes. */
#pragma once

#include "base/limits.h"
#include "cli/options.h"
#include "load/monitor.h"

/* What each endpoint may have for itself. */
typedef struct {
    tg_endpoint_settings endpoint;
    int64_t every_ns, timeout_ns, input_tokens, output_tokens, prefix_tokens;
    const char *prompt, *vendor;
    tg_texts prices;
    bool no_stream, cache_control;
} tg_probe_settings;

typedef struct {
    tg_texts urls;
    tg_probe_settings probe;
    tg_alert_flags alerts;
    tg_limit_set limits;
    int64_t requests, duration_ns;
    double max_daily_cost;
    const char *config, *listen, *read_key_env, *log, *spans;
    bool check, quiet, json;
} tg_monitor_settings;

extern const tg_option_group tg_monitor_groups[];

/* A zeroed one is empty. */
typedef struct {
    tg_probed *probed;
    size_t count;
    tg_alert_settings alerts;

    tg_yaml file;
    struct tg_own_settings *own; /* what the endpoints borrow from */
    tg_texts owned;
} tg_monitor_setup;

/* Adds the file's flags to the settings and the arguments, checks everything and sends nothing. Call
 * tg_monitor_setup_deinit whatever the result. */
bool tg_monitor_setup_init(tg_monitor_setup *setup, tg_monitor_settings *settings, tg_arguments *arguments,
                           tg_error *err);
void tg_monitor_setup_deinit(tg_monitor_setup *setup);
