/* The latest calls of traffic that never ends, kept for a diagnosis. They follow one another without a gap, since the
 * load that a call met is told from its neighbours. Of busy traffic only one stretch is taken in each period. */
#pragma once

#include "diagnose/finding.h"
#include "diagnose/sample.h"

/* A zeroed one is empty. */
typedef struct {
    struct tg_recent_call *calls; /* in the order of their ends */
    size_t count, capacity;
    size_t taken, taken_misses; /* of this period's stretch */
    int64_t left_out_at_ns;     /* the end of the call before the first, or 0 */
    bool has_gap, took_second_stretch;
} tg_recent_calls;

void tg_recent_deinit(tg_recent_calls *recent);
void tg_recent_add(tg_recent_calls *recent, const tg_record *record, bool missed, int64_t now_ns);
/* Of the calls before `kept_since_ns` only a few are kept, so the memory follows the traffic. */
void tg_recent_begin_period(tg_recent_calls *recent, int64_t kept_since_ns);
/* Finds the top cause of a missed rule among the calls since a time. Gives their number, or 0 without a finding. */
size_t tg_recent_diagnose(const tg_recent_calls *recent, const tg_rule *rule, int64_t since_ns, tg_finding *top);
/* The same for llm_served_rate, where a recommender says itself why the model did not serve. With `needs_model`, the
 * rankings that had no use for one are left out. */
size_t tg_recent_explain_unserved(const tg_recent_calls *recent, bool needs_model, int64_t since_ns, tg_finding *top);
