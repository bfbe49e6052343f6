/* What to alert on and whom to tell: the `alerts` section of a configuration, or a command's flags. */
#pragma once

#include "format/config_keys.h"
#include "telemetry/lanes.h"

enum { TG_MAX_ALERT_RULES = 16, TG_MAX_ALERT_ROUTES = 32 };

typedef struct {
    tg_rule rule;
    const char *severity;
    int64_t least_input_tokens;                  /* shorter prompts give it no sample; 0 for all */
    int64_t least_cached_tokens;                 /* fewer are no cache hit */
    bool needs_model;                            /* a ranking that had no use for a model gives it no sample */
    const char *routes[TG_MAX_ALERT_ROUTES + 1]; /* ends with NULL; none stands for all */
    int64_t line;                                /* in the configuration, or 0 */
} tg_alert_rule;

/* Its texts are borrowed; whoever is configured with it makes copies. */
typedef struct {
    bool enabled; /* without it there are no rules either */
    int64_t window_ns;
    double confidence;
    tg_alert_rule rules[TG_MAX_ALERT_RULES];
    size_t rule_count;
    const char *webhook, *alertmanager; /* URLs, or NULL; they are secrets */
} tg_alert_settings;

#define TG_USUAL_SEVERITY "critical"

tg_alert_settings tg_alert_defaults(void);
/* Reads the `alerts` section over the defaults, into a tg_alert_settings. Its row needs takes_parts. */
tg_key_reader tg_key_alerts;

/* The values of --alert, --alert-window, --webhook, --webhook-env, --alertmanager, --alertmanager-env and --no-alerts.
 * What was not given is zero. */
typedef struct {
    tg_texts rules; /* RULE or SEVERITY:RULE; they replace the others */
    const char *window, *webhook, *webhook_env, *alertmanager, *alertmanager_env;
    bool off;
} tg_alert_flags;

/* Over the defaults or a configuration. `owned` gets the texts that are made; free each. */
bool tg_alert_settings_set_flags(tg_alert_settings *settings, const tg_alert_flags *flags, tg_texts *owned,
                                 tg_error *err);
/* Refuses a rule whose `routes` names none of these. `path` is the configuration's. */
bool tg_alert_settings_check_routes(const tg_alert_settings *settings, const tg_lane_facts *lanes, size_t count,
                                    const char *path, tg_error *err);

/* The rules that are meant for the lane's route and can measure what passes there. Gives their number. */
size_t tg_alert_rules_for(const tg_alert_settings *settings, const tg_lane_facts *lane,
                          tg_alert_rule rules[TG_MAX_ALERT_RULES]);
