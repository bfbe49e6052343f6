/* Whether a target is fit for traffic, judged from its attempts by the route's rules and by one of our own on
 * failures and missed deadlines. A target that is not gets probes, and returns after a trial. */
#pragma once

#include "run/gate.h"

/* The attempts since a rule last held. Those before say nothing of whether it is broken now. */
typedef struct {
    tg_gate gate;
    int64_t starts; /* of attempts that it applies to, since it opened */
} tg_health_window;

typedef struct {
    tg_health_window *windows; /* one for each of the route's rules, and ours last */
    size_t rule_count;
    bool is_down, was_ever_down;
    char reason[160];
    int64_t in_flight, noted;
    int relapses;
    int64_t since_ns, noted_since;    /* its last return, or the start of its trial */
    double failing, missing, wait_ns; /* moving averages, to tell the best of several that are down */

    bool is_promising; /* the trial goes well so far, so probes come faster */
    int setbacks;
    int64_t probes_in_flight, passed_over, probed_at_ns;
} tg_health;

/* For a zeroed one, and again after a reload. Other rules start without evidence. */
void tg_health_set_rules(tg_health *health, const tg_rules *rules);
void tg_health_deinit(tg_health *health);

/* How long an attempt may stay silent before it is sure to miss the rule; TG_UNKNOWN if no time tells that. */
int64_t tg_silence_limit_ns(const tg_rule *rule, bool streamed);

typedef struct {
    const tg_record *record; /* with times from the attempt's own start */
    int64_t start_at_ns;
    unsigned rules;  /* a bit for each rule that it is a sample for */
    bool is_over;    /* if not, it is only known to be silent past those rules' limits */
    bool has_missed; /* it was noted as silent before */
    bool is_strike;  /* it failed, or missed the route's deadline */
} tg_observation;

void tg_health_start(tg_health *health, bool streamed);
/* True if the target went down or came back through it. */
bool tg_health_note(tg_health *health, const tg_observation *seen, int64_t now_ns);

/* Ask for each request that would have gone to a target that is down. */
bool tg_health_wants_probe(tg_health *health, int64_t now_ns);
void tg_health_begin_probe(tg_health *health, int64_t now_ns);
/* Ask for each request that did not need it. A fallback gets no probes, so in time its bad record lapses, and then
 * this is true. */
bool tg_health_forget(tg_health *health, int64_t now_ns);
/* Of two that are down. */
bool tg_health_is_better(const tg_health *health, const tg_health *other);
