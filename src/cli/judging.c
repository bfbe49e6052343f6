#include "cli/judging.h"

#include <math.h>
#include <unistd.h>

#include "base/units.h"
#include "cli/output.h"
#include "report/findings.h"
#include "report/terminal.h"

#define AT(member) .offset = offsetof(tg_judging_settings, member)

const tg_option tg_judging_options[] = {
    {"slo", TG_OPT_LIST, AT(rules), .value_name = "RULE", .help = "A gate, as in 'e2e.p99<=300ms' or 'error_rate<=1%'"},
    {"confidence", TG_OPT_SHARE, AT(confidence),
     .help = "How sure a verdict must be (default 95%); 0 judges the bare estimate"},
    {"on-inconclusive", TG_OPT_CHOICE, AT(on_inconclusive), .choices = tg_inconclusive_policy_names,
     .help = "Which exit code an inconclusive gate gives (default: its own, 4)"},
    {"json", TG_OPT_FLAG, AT(json), .help = "Print one JSON document in place of the report"},
    {0},
};

bool tg_judging_is_given(const tg_judging_settings *settings) {
    return settings->rules.count || !isnan(settings->confidence) || settings->on_inconclusive >= 0;
}

bool tg_judging_apply(const tg_judging_settings *settings, tg_manifest *manifest, tg_error *err) {
    if (!isnan(settings->confidence)) manifest->confidence = settings->confidence;
    if (!tg_is_confidence(manifest->confidence))
        return tg_fail(err, TG_ERR_USAGE, "use a share above 50% and below 100%, or 0 for the bare estimate",
                       "--confidence %g is out of range", manifest->confidence);
    if (settings->on_inconclusive >= 0) manifest->on_inconclusive = (tg_inconclusive_policy)settings->on_inconclusive;
    if (settings->rules.count) manifest->rules.count = 0;
    for (size_t i = 0; i < settings->rules.count; i++) {
        if (tg_rules_add(&manifest->rules, tg_slice_of(settings->rules.items[i]), err)) continue;
        tg_error_locate(err, "--slo");
        return false;
    }
    return true;
}

void tg_summary_show(const tg_summary *summary, bool json) {
    tg_buf text = {0};
    tg_style style = tg_style_of(STDOUT_FILENO);
    if (json)
        tg_summary_write(summary, &text);
    else
        tg_report_write(summary, &style, &text);
    tg_output_result(&text);
    tg_output_warnings(&summary->warnings);
}

void tg_analysis_show(const tg_analysis *analysis, bool json) {
    tg_summary_show(&analysis->summary, json);
    if (json || tg_summary_verdict(&analysis->summary) != TG_FAIL) return;
    tg_buf text = {0};
    tg_style style = tg_style_of(STDOUT_FILENO);
    tg_write_top_finding(&analysis->findings, &style, &text);
    tg_output_result(&text);
}

static void explain_no_success(const tg_tally *tally, tg_error *err) {
    static const char server_log[] = "look in the server's log for why it failed";
    static const char *const remedies[TG_FAULT_COUNT] = {
        [TG_FAULT_CONNECT] = "look in the server's log for why it closed or refused the connections",
        [TG_FAULT_HTTP] = "change the request as the server asks; --dry-run shows it",
        [TG_FAULT_RATE_LIMITED] = "lower the load, and check the account's quota",
        [TG_FAULT_MALFORMED] = "check the port and path in --url, whether it needs https://, and --api",
        [TG_FAULT_STREAM] = server_log,
        [TG_FAULT_TRUNCATED] = "look in the log of the server, or of a proxy before it, for what cut the replies",
        [TG_FAULT_EMPTY] = "check that --api is the one that this endpoint speaks",
        [TG_FAULT_INVALID] =
            "ask for that form of answer in the prompt or with --extra-body, and allow enough --output-tokens",
    };
    const tg_fault_tally *commonest = tally->faults;
    for (size_t i = 0; i < TG_FAULT_COUNT; i++)
        if (tally->faults[i].count > commonest->count) commonest = &tally->faults[i];
    const char *remedy = commonest->status >= 500 ? server_log : remedies[commonest - tally->faults];
    if (tally->outcomes[TG_TIMEOUT] > commonest->count)
        tg_error_set(err, TG_ERR_RUN, "raise --timeout to see how long they take, or lower the load or --output-tokens",
                     "no request succeeded: %s timed out", tg_show_count(tally->outcomes[TG_TIMEOUT]).text);
    else if (commonest->status >= 300)
        tg_error_set(err, TG_ERR_RUN, remedy, "no request succeeded: HTTP %d: %s", (int)commonest->status,
                     commonest->message);
    else
        tg_error_set(err, TG_ERR_RUN, remedy, "no request succeeded: %s",
                     commonest->count ? commonest->message : "none was measured to its end");
}

tg_exit tg_summary_exit(const tg_summary *summary, tg_error *err) {
    if (!err->kind && !summary->tally->outcomes[TG_OK]) explain_no_success(summary->tally, err);
    tg_verdict verdict = tg_summary_verdict(summary);
    if (verdict == TG_FAIL) return TG_EXIT_GATE_FAILED;
    if (err->kind) return TG_EXIT_RUN_FAILED;
    return verdict == TG_INCONCLUSIVE ? TG_EXIT_INCONCLUSIVE : TG_EXIT_OK;
}
