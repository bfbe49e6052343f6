#include "diagnose/diagnosis.h"

#include <math.h>

#include "diagnose/blame.h"
#include "diagnose/causes.h"
#include "diagnose/ranking.h"

/* The share that makes a finding of a cause. The unknown needs more, since some of every wait is unknown. */
static const double least_share = 0.1, least_unknown_share = 0.25, least_tail_share = 0.05;

bool tg_summary_misses_gate(const tg_summary *summary, size_t gate_index) {
    const tg_gate *gate = &summary->tally->gates[gate_index];
    tg_verdict verdict = summary->judgements[gate_index].verdict;
    if (verdict != TG_INCONCLUSIVE) return verdict == TG_FAIL;
    if (tg_rule_is_share(&gate->rule))
        return (double)gate->misses * (double)TG_WHOLE >
               (double)gate->samples * (double)tg_rule_allowed_misses(&gate->rule);
    double value = tg_tally_rule_value(summary->tally, gate);
    return !isnan(value) && !tg_rule_holds(&gate->rule, value);
}

bool tg_summary_misses_a_rule(const tg_summary *summary) {
    for (size_t i = 0; i < summary->judgement_count; i++)
        if (tg_summary_misses_gate(summary, i)) return true;
    return false;
}

/* How much of a rule's miss falls to the calls at hand. `parts` is NULL where they are all of the run. */
static double part_of_miss(const double *parts, size_t gate_index) { return parts ? parts[gate_index] : 1; }

/* Over the missed rules. Without `parts`, that is their number. */
static double sum_of_parts(const double *parts, const tg_summary *whole) {
    double sum = 0;
    for (size_t i = 0; i < whole->judgement_count; i++)
        if (tg_summary_misses_gate(whole, i)) sum += part_of_miss(parts, i);
    return sum;
}

/* The mean over the missed rules. The part of those that want more of a recommender's model goes to the fallbacks. */
static tg_parts blame_for_rules(const tg_case *seen, const tg_summary *whole, const double *parts, double *fallbacks) {
    tg_parts shares = {0};
    double sum = sum_of_parts(parts, whole);
    for (size_t i = 0; sum > 0 && i < whole->judgement_count; i++) {
        if (!tg_summary_misses_gate(whole, i)) continue;
        const tg_rule *rule = &whole->tally->gates[i].rule;
        double weight = part_of_miss(parts, i) / sum;
        if (tg_rule_is_rate(rule, "llm_served_rate") && !rule->is_upper && seen->tally->served.why_count) {
            *fallbacks += weight;
            continue;
        }
        tg_parts blame = tg_blame_for_rule(seen->split, rule);
        for (tg_cause_id cause = 0; cause < TG_CAUSE_COUNT; cause++) shares.of[cause] += weight * blame.of[cause];
    }
    return shares;
}

/* With a `scale` below 1, a smaller part touches a call. Only a cold start counts outside the measured calls. */
static tg_effect effect_of(const tg_split *split, tg_cause_id id, double scale) {
    tg_series parts = {0};
    double measured = 0, touched = 0;
    TG_EACH_CALL (each, split) {
        const tg_sketch *call = each->call;
        if (!call->is_measured && id != TG_CAUSE_COLD_START) continue;
        const tg_parts *beside = each->after.of[id] > each->before.of[id] ? &each->after : &each->before;
        double ms = each->before.of[id] + each->after.of[id],
               work_ms = tg_parts_sum(beside, TG_ANOMALY_COUNT, TG_CAUSE_COUNT);
        bool is_touched = ms > scale * fmax(tg_causes[id].least_ms, tg_causes[id].least_ratio * work_ms);
        if (is_touched) tg_series_add(&parts, ms, call->weight);
        measured += call->is_measured ? call->weight : 0;
        touched += call->is_measured && is_touched ? call->weight : 0;
    }
    tg_effect effect = {
        .share = touched / measured, .calls = parts.weight, .longest_ms = tg_series_quantile(&parts, 1)};
    effect.median_ms = tg_series_take_median(&parts);
    return effect;
}

typedef enum { NO_RULES, RULES_MET, RULES_MISSED } standing;

static bool is_blamed(tg_cause_id id, double share, standing rules) {
    if (rules == RULES_MISSED) return share >= (id == TG_CAUSE_UNKNOWN ? least_unknown_share : least_share);
    return rules == NO_RULES && id >= TG_ANOMALY_COUNT && share >= least_tail_share;
}

static void insert(tg_findings *findings, double *ranks, const tg_finding *finding, double rank) {
    size_t at = findings->count++;
    for (; at > 0 && ranks[at - 1] < rank; at--) {
        findings->items[at] = findings->items[at - 1];
        ranks[at] = ranks[at - 1];
    }
    findings->items[at] = *finding;
    ranks[at] = rank;
}

static bool has_probes(const tg_split *split) {
    TG_EACH_CALL (each, split)
        if (each->call->probe) return true;
    return false;
}

static void list_findings(tg_case seen, const tg_parts *shares, double fallbacks, standing rules,
                          tg_findings *findings) {
    double ranks[TG_MOST_FINDINGS];
    tg_finding unserved = {.share = round(1e3 * fallbacks) / 1e3};
    if (fallbacks > 0 && tg_describe_fallbacks(seen.tally, &unserved)) insert(findings, ranks, &unserved, fallbacks);
    for (tg_cause_id id = 0; id < TG_CAUSE_COUNT; id++) {
        const tg_cause *cause = &tg_causes[id];
        seen.effect = effect_of(seen.split, id, 1);
        bool is_timed = (cause->is_anomaly && cause->is_anomaly(&seen)) || is_blamed(id, shares->of[id], rules);
        if (!is_timed && !(cause->is_untimed && cause->is_untimed(&seen))) continue;
        /* A tight rule can be missed through less than an anomaly. */
        for (int halvings = 1; is_timed && seen.effect.calls <= 0 && halvings < 24; halvings++)
            seen.effect = effect_of(seen.split, id, ldexp(1, -halvings));
        if (!is_timed) seen.effect = (tg_effect){.share = NAN, .median_ms = NAN, .longest_ms = NAN};
        tg_finding finding = {.cause = cause->name,
                              .share = is_timed ? round(1e3 * shares->of[id]) / 1e3 : NAN,
                              .consumer_next = cause->consumer_next,
                              .owner_next = cause->owner_next};
        if (id != TG_CAUSE_UNKNOWN || !tg_describe_slowest_step(seen.tally, &finding)) cause->describe(&seen, &finding);
        /* A buffer does not delay a reply's end, but it hides what does. */
        bool hides_the_cause = id == TG_CAUSE_BUFFERING && shares->of[id] <= 0;
        /* A cause without a time of its own may be what the unknown holds, so it stands just before that. */
        insert(findings, ranks, &finding, shares->of[is_timed && !hides_the_cause ? id : TG_CAUSE_UNKNOWN]);
    }
}

static void diagnose(const tg_call_sample *sample, const tg_tally *tally, const tg_summary *whole, const double *parts,
                     tg_server_facts server, tg_findings *findings) {
    findings->count = 0;
    if (!tally->total || whole->manifest->state == TG_RUN_NOT_STARTED) return;
    tg_split split;
    tg_split_init(&split, sample, server);
    tg_case seen = {.split = &split, .tally = tally, .was_probed = has_probes(&split)};
    standing rules = tg_summary_misses_a_rule(whole) ? RULES_MISSED : whole->judgement_count ? RULES_MET : NO_RULES;
    double fallbacks = 0, part = rules == RULES_MISSED ? sum_of_parts(parts, whole) / sum_of_parts(NULL, whole) : 1;
    tg_parts shares =
        rules == RULES_MISSED ? blame_for_rules(&seen, whole, parts, &fallbacks) : tg_blame_for_tail(&split);
    list_findings(seen, &shares, fallbacks, rules, findings);
    for (size_t i = 0; i < findings->count; i++)
        findings->items[i].share = round(1e3 * part * findings->items[i].share) / 1e3;
    tg_split_deinit(&split);
}

void tg_diagnose(const tg_call_sample *sample, const tg_summary *summary, const tg_server_view *servers,
                 tg_findings *findings) {
    diagnose(sample, summary->tally, summary, NULL, tg_server_view_facts(servers), findings);
}

void tg_diagnose_part(const tg_call_sample *sample, const tg_tally *tally, const tg_summary *whole, const double *parts,
                      tg_findings *findings) {
    diagnose(sample, tally, whole, parts, tg_server_view_facts(&(tg_server_view){0}), findings);
}

void tg_diagnose_rule(const tg_call_sample *sample, const tg_tally *tally, const tg_rule *rule, tg_findings *findings) {
    findings->count = 0;
    tg_split split;
    tg_split_init(&split, sample, tg_server_view_facts(&(tg_server_view){0}));
    tg_parts shares = tg_blame_for_rule(&split, rule);
    list_findings((tg_case){.split = &split, .tally = tally}, &shares, 0, RULES_MISSED, findings);
    tg_split_deinit(&split);
}
