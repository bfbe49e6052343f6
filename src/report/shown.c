#include "report/shown.h"

#include <math.h>

double tg_per_second(const tg_tally *tally, int64_t count) {
    return count < 0 ? NAN : (double)count / tg_tally_seconds(tally);
}

tg_shown tg_show_per_second(const tg_tally *tally, int64_t count) {
    return tg_show_number(tg_per_second(tally, count));
}

tg_shown tg_show_metric(double value, bool is_speed) { return is_speed ? tg_show_number(value) : tg_show_ms(value); }

tg_shown tg_show_figure(double value) {
    return value == round(value) && fabs(value) < 1e15 ? tg_show_count(llround(value)) : tg_show_number(value);
}

tg_shown tg_show_prefix_hits(const tg_tally *tally) {
    const tg_prompt_tally *prompts = &tally->prompts;
    if (!prompts->prefix_reports) return (tg_shown){"unknown"};
    return tg_show_percent((double)prompts->prefix_hits / (double)prompts->prefix_reports);
}

bool tg_percentile_is_thin(const tg_histogram *values, int64_t rank) {
    return values->count && rank < TG_WHOLE && !tg_enough_samples(values->count, rank);
}

bool tg_ttfa_repeats_ttft(const tg_tally *tally) {
    const tg_histogram *ttfa = &tally->metrics[TG_TTFA], *ttft = &tally->metrics[TG_TTFT];
    return ttfa->count == ttft->count && ttfa->sum == ttft->sum;
}

/* In a gateway's log a recommendation has no tokens: its model call, a record of its own, has them. */
tg_token_owners tg_token_owners_of(const tg_tally *tally) {
    int64_t without = tg_min(tally->served.total, tally->token_sources[TG_TOKENS_UNKNOWN]);
    return (tg_token_owners){tally->outcomes[TG_OK] - without, without ? "model call" : "request"};
}

const char *tg_verdict_word(tg_verdict verdict) {
    return verdict == TG_PASS ? "PASS" : verdict == TG_FAIL ? "FAIL" : "INCONCLUSIVE";
}

const char *tg_verdict_colour(tg_verdict verdict, const tg_style *style) {
    return verdict == TG_PASS ? style->good : verdict == TG_FAIL ? style->bad : style->doubtful;
}

const char *tg_basis_words(const tg_finding *finding) {
    static const char *const words[] = {
        [TG_OBSERVED] = "observed", [TG_SERVER_REPORTED] = "reported by the server", [TG_INFERRED] = "inferred"};
    return words[finding->basis];
}
