#include "diagnose/undelayed.h"

#include <math.h>

/* Of a call's time. */
static const double most_delay_share = 0.05;

typedef struct {
    double calls, misses, timeouts;
} outcomes;

static bool was_undelayed(const tg_split_call *each) {
    const tg_sketch *call = each->call;
    double delay_ms = each->before.of[TG_CAUSE_QUEUEING] + each->before.of[TG_CAUSE_COLD_START] +
                      each->before.of[TG_CAUSE_CLIENT] + each->before.of[TG_CAUSE_STALLS] +
                      each->after.of[TG_CAUSE_DECODE_CONTENTION];
    return tg_sketch_was_served(call) && (call->outcome == TG_OK || call->outcome == TG_TIMEOUT) && call->stalls <= 0 &&
           delay_ms <= most_delay_share * tg_sketch_e2e_ms(call);
}

/* A warm-up call for a single token says nothing of a whole reply. */
static bool ran_alone(const tg_sketch *call) {
    return call->ahead == 0 && call->company < 0.5 && call->probe <= TG_PROBE_ALONE &&
           (call->is_measured || call->steps > 0);
}

static void count(outcomes *all, const tg_sketch *call) {
    all->calls += call->weight;
    all->misses += call->misses_rule ? call->weight : 0;
    all->timeouts += call->outcome == TG_TIMEOUT ? call->weight : 0;
}

static bool mostly_miss(const outcomes *all) { return all->misses * 2 > all->calls; }

void tg_note_undelayed_misses(const tg_case *seen, const char *who, tg_finding *finding) {
    outcomes measured = {0}, alone = {0};
    TG_EACH_CALL (each, seen->split) {
        if (!was_undelayed(each)) continue;
        if (each->call->is_measured) count(&measured, each->call);
        if (ran_alone(each->call)) count(&alone, each->call);
    }
    /* Streams that start at once can still slow one another, which only a call alone shows. */
    if (!mostly_miss(&measured) || (alone.calls > 0 && !mostly_miss(&alone))) return;
    bool time_out = measured.timeouts * 2 > measured.misses;
    /* A sketch does not say which rule it missed, and of several that may be one in which the load has no part. */
    if (!time_out && seen->tally->gate_count > 1) return;
    tg_finding before = *finding;
    tg_finding_state(
        finding, "%.*s; but %s%s %s, so less load alone %s not %s.", (int)strlen(before.statement) - 1,
        before.statement, (time_out ? measured.timeouts : measured.misses) < measured.calls ? "most of " : "", who,
        time_out ? "timed out too, while still writing" : "were too slow as well", alone.calls > 0 ? "will" : "may",
        time_out && !seen->tally->gate_count ? "end the timeouts" : "meet the rule");
    tg_finding_add_figure(finding, "undelayed_requests", measured.calls);
    tg_finding_add_figure(finding, "undelayed_missed_share", measured.misses / measured.calls);
    finding->consumer_next =
        time_out ? "Run it with --concurrency 1 and a longer --timeout, to see what one reply takes. Make that fit "
                   "first, with a shorter answer or a faster model, and then lower the load."
                 : "Run it with --concurrency 1, to see what one reply takes. Make that fit first, with a shorter "
                   "prompt or answer or a faster model, and then lower the load.";
    finding->owner_next = "Make one reply quicker first (a smaller or quantised model, faster hardware); more slots or "
                          "replicas only remove what the load adds.";
}
