#include "run/summary.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/units.h"

const tg_percentile tg_percentiles[TG_PERCENTILE_COUNT] = {
    {"p50", 500000000}, {"p90", 900000000}, {"p95", 950000000}, {"p99", 990000000}, {"p999", 999000000}};

void tg_summary_init(tg_summary *summary, const tg_tally *tally, const tg_manifest *manifest) {
    *summary = (tg_summary){.tally = tally, .manifest = manifest};
    if (manifest->state == TG_RUN_NOT_STARTED) return;
    /* A verdict on a part could be taken for one on the whole. */
    summary->judgement_count = tg_is_one_shard(manifest) ? 0 : tally->gate_count;
    summary->judgements = tg_alloc(tally->gate_count, sizeof *summary->judgements);
    tg_test test = {.confidence = manifest->confidence, .anytime = manifest->until_decided};
    for (size_t i = 0; i < summary->judgement_count; i++)
        summary->judgements[i] = tg_gate_judge(&tally->gates[i], test, manifest->state != TG_RUN_COMPLETE);
    tg_warnings_find(tally, manifest, &summary->warnings);
}

void tg_summary_deinit(tg_summary *summary) {
    free(summary->judgements);
    tg_warnings_deinit(&summary->warnings);
}

tg_verdict tg_summary_verdict(const tg_summary *summary) {
    tg_inconclusive_policy policy = summary->manifest->on_inconclusive;
    tg_verdict worst = TG_PASS;
    for (size_t i = 0; i < summary->judgement_count; i++) {
        tg_judgement judgement = summary->judgements[i];
        if (judgement.verdict == TG_INCONCLUSIVE && policy == TG_INCONCLUSIVE_FAILS) return TG_FAIL;
        bool forgiven = judgement.verdict == TG_INCONCLUSIVE && policy == TG_INCONCLUSIVE_PASSES &&
                        summary->tally->gates[i].samples > 0;
        if (!forgiven && judgement.verdict > worst) worst = judgement.verdict;
    }
    return worst;
}

static tg_shown show_value(const tg_rule *rule, double value) {
    return rule->rate ? tg_show_percent(value) : rule->metric->is_speed ? tg_show_number(value) : tg_show_ms(value);
}

static void explain_evidence(const tg_gate *gate, double value, tg_buf *out) {
    const tg_rule *rule = &gate->rule;
    if (rule->rate) {
        tg_buf_printf(out, "%s of %s requests", show_value(rule, value).text, tg_show_count(gate->samples).text);
        return;
    }
    tg_slice subject = tg_slice_trim((tg_slice){rule->text, rule->subject_length});
    if (isnan(value))
        tg_buf_add_str(out, "no ok request has a value");
    else
        tg_buf_printf(out, "%.*s%s is %s", TG_SLICE_ARG(subject), gate->failed ? " of the ok requests" : "",
                      show_value(rule, value).text);
    bool over_gaps = !rule->metric->value;
    if (rule->stat == TG_STAT_PERCENTILE)
        tg_buf_printf(out, "; %s of %s %s missed %s (%g%% may)", tg_show_count(gate->misses).text,
                      tg_show_count(gate->samples).text, over_gaps ? "gaps" : "requests",
                      show_value(rule, rule->bound).text,
                      100 * (double)tg_rule_allowed_misses(rule) / (double)TG_WHOLE);
    else
        tg_buf_printf(out, " over %s requests", tg_show_count(gate->requests - gate->failed).text);
    if (!gate->failed) return;
    bool among_misses = rule->stat == TG_STAT_PERCENTILE && !over_gaps;
    tg_buf_printf(out, among_misses ? ", counting %s that failed" : ", and %s failed",
                  tg_show_count(gate->failed).text);
}

void tg_summary_explain(const tg_summary *summary, size_t gate_index, tg_buf *out) {
    static const char *const doubts[] = {
        [TG_DOUBT_NONE] = "",
        [TG_DOUBT_TOO_FEW] = " That is too little evidence either way.",
        [TG_DOUBT_CLUSTERED] = " The misses came together in time, so the run may have been lucky.",
        [TG_DOUBT_CUT_SHORT] = " It would pass, but the run was cut short.",
        [TG_DOUBT_CLIENT_LAG] =
            " It would fail, but Tailgate's own delay explains that: lower the load or raise --threads.",
        [TG_DOUBT_FAILURES] = " Too many failed for the others to speak for them.",
    };
    const tg_gate *gate = &summary->tally->gates[gate_index];
    tg_judgement judgement = summary->judgements[gate_index];
    if (judgement.doubt == TG_DOUBT_NO_SAMPLES) {
        bool needs_stream = gate->rule.metric && gate->rule.metric->needs_stream;
        tg_buf_printf(out, "no request gave a value for it%s.", needs_stream ? "; it needs replies that stream" : "");
        return;
    }
    explain_evidence(gate, tg_tally_rule_value(summary->tally, gate), out);
    bool lacks_shards = judgement.doubt == TG_DOUBT_CUT_SHORT && summary->manifest->state == TG_RUN_INCOMPLETE;
    tg_buf_printf(out, ".%s",
                  lacks_shards ? " It would pass, but the shards did not run the whole plan together."
                               : doubts[judgement.doubt]);
    if (judgement.requests_needed >= 0)
        tg_buf_printf(out, " About %s requests would decide it.", tg_show_count(judgement.requests_needed).text);
    else if (judgement.doubt == TG_DOUBT_TOO_FEW)
        tg_buf_add_str(out, " It sits on the bound, where no number of requests is likely to decide it.");
}
