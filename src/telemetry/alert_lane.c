#include "telemetry/alert_lane.h"

#include <stdlib.h>

#include "diagnose/ranking.h"
#include "run/verdict.h"
#include "telemetry/alert_text.h"

enum {
    CALM_PART = 3,   /* of the window, before an alert resolves */
    RECENT_PART = 6, /* of which all calls are kept for a diagnosis, if they are not too many */
    PROBES_OVERDUE = 3,
    BYTES_PER_TOKEN = 4,
};

static void open_alarm(tg_alarm *alarm, const tg_lane *lane, const char *rule, const char *severity) {
    *alarm = (tg_alarm){.rule = tg_strdup(rule), .severity = tg_strdup(severity)};
    alarm->shown = (tg_alert){.lane = lane,
                              .rule = alarm->rule,
                              .severity = alarm->severity,
                              .is_budget = !*severity,
                              .value = NAN,
                              .text = ""};
}

/* Gives the text, for the caller to go on with before it announces the change. */
static tg_buf *flip(tg_alarm *alarm, const tg_alert_look *look) {
    alarm->shown.firing = !alarm->shown.firing;
    alarm->shown.since_us = look->wall_us;
    alarm->changed_at_ns = look->now_ns;
    alarm->inside_since_ns = TG_UNKNOWN;
    if (alarm->shown.firing) {
        alarm->shown.fired_us = look->wall_us;
        alarm->shown.finding = NULL;
        alarm->fired_at_ns = look->now_ns;
    }
    alarm->text.len = 0;
    tg_alert_text_begin(&alarm->shown, &alarm->text);
    return &alarm->text;
}

static void announce(tg_alarm *alarm, const tg_alert_look *look) {
    alarm->shown.text = tg_buf_str(&alarm->text);
    if (look->on_change) look->on_change(look->user, &alarm->shown);
}

static void close_alarm(tg_alarm *alarm, const tg_alert_look *look) {
    if (alarm->shown.firing) {
        tg_buf_add_str(flip(alarm, look), "the configuration no longer has this alert.");
        announce(alarm, look);
    }
    free(alarm->rule);
    free(alarm->severity);
    tg_buf_deinit(&alarm->text);
    *alarm = (tg_alarm){0};
}

static bool is_same_rule(const tg_rule_alarm *known, const tg_alert_rule *rule) {
    return strcmp(known->rule.text, rule->rule.text) == 0 && strcmp(known->alarm.severity, rule->severity) == 0 &&
           known->least_input_tokens == rule->least_input_tokens &&
           known->least_cached_tokens == rule->least_cached_tokens && known->needs_model == rule->needs_model;
}

static tg_rule_alarm *take_or_make(tg_lane_alerts *alerts, const tg_lane *lane, const tg_alert_rule *rule) {
    for (size_t i = 0; i < alerts->rule_count; i++) {
        tg_rule_alarm *known = alerts->rules[i];
        if (!known || !is_same_rule(known, rule)) continue;
        alerts->rules[i] = NULL;
        return known;
    }
    tg_rule_alarm *made = TG_NEW(tg_rule_alarm);
    *made = (tg_rule_alarm){.rule = rule->rule,
                            .least_input_tokens = rule->least_input_tokens,
                            .least_cached_tokens = rule->least_cached_tokens,
                            .needs_model = rule->needs_model,
                            .window = tg_window_new(&rule->rule)};
    open_alarm(&made->alarm, lane, rule->rule.text, rule->severity);
    made->alarm.shown.parsed = &made->rule;
    return made;
}

static bool has_rule(tg_rule_alarm *const *rules, size_t count, const tg_rule *rule) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(rules[i]->rule.text, rule->text) == 0) return true;
    return false;
}

static void set_rules(tg_lane_alerts *alerts, const tg_lane *lane, const tg_alert_settings *settings,
                      const tg_alert_look *look) {
    tg_rule_alarm *kept[TG_MAX_LANE_RULES] = {0};
    tg_alert_rule wanted[TG_MAX_ALERT_RULES];
    size_t count = lane ? tg_alert_rules_for(settings, &lane->facts, wanted) : 0;
    for (size_t i = 0; i < count; i++) kept[i] = take_or_make(alerts, lane, &wanted[i]);
    for (size_t i = 0; lane && i < lane->facts.budget.count && count < TG_MAX_LANE_RULES; i++) {
        tg_alert_rule budget = {.rule = lane->facts.budget.items[i], .severity = ""};
        if (!has_rule(kept, count, &budget.rule)) kept[count++] = take_or_make(alerts, lane, &budget);
    }
    for (size_t i = 0; i < alerts->rule_count; i++) {
        if (!alerts->rules[i]) continue;
        close_alarm(&alerts->rules[i]->alarm, look);
        tg_window_free(alerts->rules[i]->window);
        free(alerts->rules[i]);
    }
    memcpy((void *)alerts->rules, (void *)kept, sizeof kept);
    alerts->rule_count = count;
}

static void set_built_in(tg_alarm *alarm, const tg_lane *lane, const char *name, const tg_alert_look *look) {
    if (!lane)
        close_alarm(alarm, look);
    else if (!alarm->rule)
        open_alarm(alarm, lane, name, TG_USUAL_SEVERITY);
}

void tg_lane_alerts_configure(tg_lane_alerts *alerts, const tg_lane *lane, const tg_alert_settings *settings,
                              const tg_alert_look *look) {
    if (!alerts->lane) alerts->pulse.last_call_at_ns = look->now_ns;
    alerts->lane = lane;
    set_rules(alerts, lane, settings, look);
    bool is_on = lane && settings->enabled,
         is_probed = is_on && tg_lane_is_whole(lane) && lane->facts.probe_every_ns > 0;
    set_built_in(&alerts->outage, is_on ? lane : NULL, TG_ALERT_OUTAGE, look);
    set_built_in(&alerts->no_probes, is_probed ? lane : NULL, TG_ALERT_NO_PROBES, look);
    if (lane) return;
    tg_recent_deinit(&alerts->recent);
    alerts->pulse = (tg_pulse){0};
}

/* A failed call has no usage. */
static int64_t input_tokens(const tg_record *record) {
    return record->tokens.input >= 0 ? record->tokens.input
                                     : tg_max(record->prompt_bytes / BYTES_PER_TOKEN, record->target_input_tokens);
}

static bool add_to_rule(tg_rule_alarm *each, const tg_record *record) {
    if (each->needs_model && tg_needed_no_model(tg_buf_slice(&record->served_why))) return false;
    if (each->least_input_tokens && input_tokens(record) < each->least_input_tokens) return false;
    if (record->tokens.cached <= 0 || record->tokens.cached >= each->least_cached_tokens)
        return tg_window_add(each->window, record);
    tg_record uncached = *record;
    uncached.tokens.cached = 0;
    return tg_window_add(each->window, &uncached);
}

void tg_lane_alerts_add(tg_lane_alerts *alerts, const tg_record *record, tg_leaving leaving, int64_t now_ns) {
    bool missed = tg_pulse_add(&alerts->pulse, record, leaving, now_ns);
    for (size_t i = 0; i < alerts->rule_count; i++) missed |= add_to_rule(alerts->rules[i], record);
    if (alerts->outage.rule) tg_recent_add(&alerts->recent, record, missed, now_ns);
}

static bool has_calmed(tg_alarm *alarm, bool is_inside, const tg_alert_look *look) {
    if (!is_inside)
        alarm->inside_since_ns = TG_UNKNOWN;
    else if (alarm->inside_since_ns == TG_UNKNOWN)
        alarm->inside_since_ns = look->now_ns;
    return is_inside && look->now_ns - alarm->inside_since_ns >= look->window_ns / CALM_PART;
}

/* `calls` is 0 where nothing was found. */
static void add_finding(tg_alarm *alarm, const tg_finding *top, size_t calls) {
    if (!calls) return;
    alarm->shown.finding = top->cause;
    tg_alert_text_add_finding(top, calls, &alarm->text);
}

static void diagnose_rule(const tg_lane_alerts *alerts, tg_rule_alarm *each, int64_t since_ns) {
    tg_finding top;
    size_t calls = tg_rule_is_rate(&each->rule, "llm_served_rate")
                       ? tg_recent_explain_unserved(&alerts->recent, each->needs_model, since_ns, &top)
                       : tg_recent_diagnose(&alerts->recent, &each->rule, since_ns, &top);
    add_finding(&each->alarm, &top, calls);
}

static bool is_down(const tg_lane_alerts *alerts) { return tg_pulse_is_down(&alerts->pulse); }

/* A probe that is under way may take until its deadline. */
static bool probes_are_overdue(const tg_lane_alerts *alerts, const tg_alert_look *look) {
    const tg_lane_facts *facts = &alerts->lane->facts;
    int64_t patience_ns = tg_max(PROBES_OVERDUE * facts->probe_every_ns, look->window_ns / TG_OUTAGE_PART);
    if (alerts->lane->in_flight) patience_ns += tg_max(facts->deadline_ns[0], facts->deadline_ns[1]);
    return alerts->no_probes.rule && look->now_ns - alerts->pulse.last_call_at_ns > patience_ns;
}

static bool fails(const tg_gate *gate, double confidence) {
    return tg_gate_judge(gate, (tg_test){confidence, false}, false).verdict == TG_FAIL;
}

static bool is_outside(const tg_gate *gate) {
    if (!gate->samples) return gate->failed > 0;
    tg_judgement bare = tg_gate_judge(gate, (tg_test){0, false}, false);
    return bare.verdict == TG_FAIL || bare.doubt == TG_DOUBT_CLIENT_LAG;
}

/* A window without samples is no sign of recovery where the last calls failed, where none ends, or where no probe is
 * made. */
static bool is_inside(const tg_lane_alerts *alerts, const tg_gate *gate, const tg_alert_look *look) {
    if (is_outside(gate)) return false;
    bool none_ends = alerts->lane->in_flight && look->now_ns - alerts->pulse.last_call_at_ns > look->window_ns / 2;
    return gate->samples || !(is_down(alerts) || none_ends || probes_are_overdue(alerts, look));
}

static bool pages(const tg_alarm *alarm) {
    return strcmp(alarm->severity, "warning") != 0 && strcmp(alarm->severity, "info") != 0;
}

static bool is_about_pace(const tg_rule *rule) { return rule->metric && !rule->metric->from_start; }

static bool failures_have_paged(const tg_lane_alerts *alerts) {
    for (size_t i = 0; i < alerts->rule_count; i++) {
        const tg_rule_alarm *each = alerts->rules[i];
        bool counts_them = each->rule.rate ? tg_rule_is_rate(&each->rule, "error_rate") : !is_about_pace(&each->rule);
        if (counts_them && each->alarm.shown.firing && pages(&each->alarm)) return true;
    }
    return false;
}

/* The failures stay in the window for longer than the outage fires. */
static bool outage_has_told(const tg_lane_alerts *alerts) {
    const tg_alarm *outage = &alerts->outage;
    return outage->shown.firing || (outage->changed_at_ns && alerts->pulse.last_failure_at_ns < outage->changed_at_ns);
}

/* Failures break the rules on time too, which is no news once someone has been told of them. */
static bool would_repeat_failures(const tg_lane_alerts *alerts, const tg_rule_alarm *each,
                                  const tg_window_reading *seen) {
    bool rule_has_told = is_about_pace(&each->rule) && seen->gate.failed && failures_have_paged(alerts);
    if (!each->rule.metric || !(rule_has_told || outage_has_told(alerts))) return false;
    double value = tg_window_value(each->window, seen);
    return isnan(value) || tg_rule_holds(&each->rule, value) ||
           seen->missed_requests - seen->gate.failed < TG_FEWEST_MISSES;
}

static bool should_fire(const tg_lane_alerts *alerts, const tg_rule_alarm *each, const tg_window_reading *seen,
                        double confidence) {
    return seen->missed_requests >= TG_FEWEST_MISSES && fails(&seen->gate, 0) && fails(&seen->gate, confidence) &&
           !would_repeat_failures(alerts, each, seen);
}

/* Whether this rule tells of the lane's failures, or is about to, to someone who is paged. */
static bool reports_outage(const tg_lane_alerts *alerts, const tg_rule_alarm *each, const tg_window_reading *seen,
                           const tg_alert_look *look) {
    const tg_alarm *alarm = &each->alarm;
    int64_t failures = tg_rule_is_rate(&each->rule, "error_rate")
                           ? seen->gate.misses
                           : tg_min(seen->gate.failed + alerts->pulse.silences, seen->missed_requests);
    if (!pages(alarm)) return false;
    if (alarm->shown.firing) return alarm->fired_at_ns >= alerts->pulse.failing_since_ns;
    /* A window with few calls may never make the rule sure. */
    if (look->now_ns - alerts->pulse.failing_since_ns > look->window_ns / 2) return false;
    bool sees_most = failures * 2 > alerts->pulse.failures;
    return sees_most && seen->missed_requests >= TG_FEWEST_MISSES && fails(&seen->gate, 0);
}

static void set_figures(tg_alert *alert, const tg_window *window, const tg_window_reading *seen) {
    alert->value = tg_window_value(window, seen);
    alert->n = seen->gate.requests;
    alert->misses = seen->missed_requests;
    alert->total_samples = seen->total_samples;
    alert->total_misses = seen->total_misses;
    alert->is_outside = is_outside(&seen->gate);
}

static bool judge_rule(const tg_lane_alerts *alerts, tg_rule_alarm *each, const tg_alert_look *look) {
    tg_alarm *alarm = &each->alarm;
    if (alarm->shown.is_budget) return false;
    tg_window_reading seen;
    tg_window_read(each->window, &seen);
    bool changes = alarm->shown.firing ? has_calmed(alarm, is_inside(alerts, &seen.gate, look), look)
                                       : should_fire(alerts, each, &seen, look->confidence);
    if (changes) {
        set_figures(&alarm->shown, each->window, &seen);
        tg_alert_text_add_reading(&seen, alarm->shown.value, look->window_ns, flip(alarm, look));
        if (alarm->shown.firing) diagnose_rule(alerts, each, look->now_ns - look->window_ns);
        announce(alarm, look);
    }
    return is_down(alerts) && reports_outage(alerts, each, &seen, look);
}

static void diagnose_outage(tg_lane_alerts *alerts) {
    tg_rule no_failures;
    tg_error none;
    tg_rule_parse(TG_LIT("error_rate<=0%"), &no_failures, &none);
    tg_finding top;
    size_t calls = tg_recent_diagnose(&alerts->recent, &no_failures, alerts->pulse.failing_since_ns, &top);
    add_finding(&alerts->outage, &top, calls);
}

static void judge_outage(tg_lane_alerts *alerts, bool is_reported, const tg_alert_look *look) {
    tg_alarm *alarm = &alerts->outage;
    tg_pulse *pulse = &alerts->pulse;
    /* What hangs on an upstream hangs on its route too. */
    int64_t in_flight = tg_lane_is_whole(alerts->lane) ? alerts->lane->in_flight : 0;
    int64_t hanging_ns = tg_pulse_check_hanging(pulse, in_flight, look->window_ns, look->now_ns);
    int64_t failing_ns = look->now_ns - pulse->failing_since_ns;
    bool only_hangs = hanging_ns && !is_down(alerts);
    alarm->shown.n = alarm->shown.misses = only_hangs ? in_flight : pulse->failures;
    alarm->shown.value = is_down(alerts) || only_hangs ? 1 : NAN;
    if (alarm->shown.firing) {
        if (!has_calmed(alarm, !is_down(alerts) && !hanging_ns, look)) return;
        bool is_unused = pulse->last_success_at_ns < alarm->fired_at_ns;
        tg_buf_add_str(flip(alarm, look), is_unused ? "it no longer gets calls." : "calls succeed again.");
    } else if (only_hangs) {
        tg_alert_text_add_hang(in_flight, hanging_ns, flip(alarm, look));
    } else {
        if (!is_down(alerts) || is_reported || failing_ns < look->window_ns / TG_OUTAGE_PART) return;
        tg_alert_text_add_outage(pulse, failing_ns, flip(alarm, look));
        if (pulse->silences < pulse->failures) diagnose_outage(alerts);
    }
    announce(alarm, look);
}

static void judge_probes(tg_lane_alerts *alerts, const tg_alert_look *look) {
    tg_alarm *alarm = &alerts->no_probes;
    bool overdue = probes_are_overdue(alerts, look);
    if (alarm->shown.firing) {
        if (!has_calmed(alarm, !overdue, look)) return;
        tg_buf_add_str(flip(alarm, look), "probes are sent again.");
    } else {
        if (!overdue) return;
        tg_alert_text_add_silence(alerts->lane, look->now_ns - alerts->pulse.last_call_at_ns, flip(alarm, look));
    }
    announce(alarm, look);
}

void tg_lane_alerts_judge(tg_lane_alerts *alerts, const tg_alert_look *look) {
    if (!alerts->outage.rule) return; /* Alerts are off. */
    bool outage_is_reported = false;
    for (size_t i = 0; i < alerts->rule_count; i++) outage_is_reported |= judge_rule(alerts, alerts->rules[i], look);
    judge_outage(alerts, outage_is_reported, look);
    judge_probes(alerts, look);
    tg_recent_begin_period(&alerts->recent, look->now_ns - look->window_ns / RECENT_PART);
}

void tg_lane_alerts_each(const tg_lane_alerts *alerts, tg_alert_cb *visit, void *user) {
    for (size_t i = 0; i < alerts->rule_count; i++) {
        tg_alert alert = alerts->rules[i]->alarm.shown;
        tg_window_reading seen;
        tg_window_read(alerts->rules[i]->window, &seen);
        set_figures(&alert, alerts->rules[i]->window, &seen);
        visit(user, &alert);
    }
    if (alerts->outage.rule) visit(user, &alerts->outage.shown);
    if (alerts->no_probes.rule) visit(user, &alerts->no_probes.shown);
}
