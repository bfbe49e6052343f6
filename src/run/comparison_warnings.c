/* Doubts about whether two runs can be compared: tg_comparison_find_warnings and tg_sides_share_tokenizer. */
#include <math.h>

#include "base/alloc.h"
#include "base/ratio.h"
#include "base/units.h"
#include "run/comparison.h"
#include "run/unlike.h"

static const tg_tally *tally_of(const tg_side_evidence *evidence) { return evidence->side.summary->tally; }
static double mean_of(const tg_batches *batches) { return tg_batches_mean(batches).mean; }
/* False where either is not known. */
static bool differ(double a, double b, double tolerance) { return fabs(b - a) > tolerance * fmin(a, b); }

static bool differ_beyond_chance(const tg_batches *a, const tg_batches *b, double tolerance) {
    tg_batch_mean first = tg_batches_mean(a), second = tg_batches_mean(b);
    return differ(first.mean, second.mean, tolerance) &&
           fabs(second.mean - first.mean) > 3.5 * hypot(first.standard_error, second.standard_error);
}

bool tg_sides_share_tokenizer(const tg_side_evidence evidence[TG_SIDES]) {
    const tg_side_evidence *a = &evidence[TG_A], *b = &evidence[TG_B];
    /* Under one name, other text alone moves the ratio by a few percent. */
    if (strcmp(a->model, b->model) == 0) return !differ_beyond_chance(&a->chars_per_token, &b->chars_per_token, 0.1);
    bool has_chars = a->output_chars.total.count > 0 && b->output_chars.total.count > 0;
    double first = mean_of(&a->chars_per_token), second = mean_of(&b->chars_per_token);
    return !has_chars || (!isnan(first + second) && !differ(first, second, 0.02));
}

static void add_pair(const char *what, tg_shown a, tg_shown b, tg_buf *out) {
    tg_buf_printf(out, "%s%s %s against %s", out->len ? "; " : "", what, a.text, b.text);
}

static void add_if_unlike(const char *what, const tg_batches *a, const tg_batches *b, double tolerance, tg_buf *out) {
    if (differ_beyond_chance(a, b, tolerance))
        add_pair(what, tg_show_number(mean_of(a)), tg_show_number(mean_of(b)), out);
}

static double cache_hit_rate(const tg_tally *tally) {
    return tg_ratio((double)tally->prompts.cache_hits, tally->prompts.cache_reports);
}

static void add_if_shares_unlike(const char *what, double a, double b, tg_buf *out) {
    if (fabs(b - a) > 0.25) add_pair(what, tg_show_percent(a), tg_show_percent(b), out);
}

/* Equal loads agree in one of the two: closed loops in what is under way, and open ones in their rate. */
static void add_if_load_unlike(const tg_tally *a, const tg_tally *b, tg_buf *out) {
    const double tolerance = 0.3;
    if (tg_tally_failed(a) || tg_tally_failed(b) || tg_min(a->total, b->total) < 100) return;
    double rate_a = (double)a->total / tg_tally_seconds(a), rate_b = (double)b->total / tg_tally_seconds(b);
    double open_a = rate_a * tg_histogram_mean(&a->metrics[TG_E2E]) / 1e3,
           open_b = rate_b * tg_histogram_mean(&b->metrics[TG_E2E]) / 1e3;
    if (differ(rate_a, rate_b, tolerance) && differ(open_a, open_b, tolerance) &&
        (rate_a < rate_b) == (open_a < open_b))
        add_pair("requests under way", tg_show_number(open_a), tg_show_number(open_b), out);
}

static void describe_unlike_records(const tg_comparison *comparison, const tg_side_evidence evidence[TG_SIDES],
                                    tg_buf *out) {
    const tg_side_evidence *a = &evidence[TG_A], *b = &evidence[TG_B];
    const tg_tally *first = tally_of(a), *second = tally_of(b);
    if (!comparison->is_interleaved) {
        if (!tg_manifest_member(a->side.summary->manifest, "config").len ||
            !tg_manifest_member(b->side.summary->manifest, "config").len)
            add_if_load_unlike(first, second, out);
        add_if_unlike("mean input tokens", &a->input_tokens, &b->input_tokens,
                      tg_sides_share_tokenizer(evidence) ? 0.1 : 0.35, out);
    }
    if (a->output_chars.total.count > 0 && b->output_chars.total.count > 0)
        add_if_unlike("mean characters of output", &a->output_chars, &b->output_chars, 0.1, out);
    if (tg_sides_share_tokenizer(evidence))
        add_if_unlike("mean output tokens", &a->output_tokens, &b->output_tokens, 0.1, out);
    add_if_shares_unlike("cache hits", cache_hit_rate(first), cache_hit_rate(second), out);
    add_if_shares_unlike("streamed replies", tg_ratio((double)first->metrics[TG_TTFT].count, first->outcomes[TG_OK]),
                         tg_ratio((double)second->metrics[TG_TTFT].count, second->outcomes[TG_OK]), out);
}

static void warn_of_workloads(tg_comparison *comparison, const tg_side_evidence evidence[TG_SIDES]) {
    tg_buf unlike = {0};
    tg_describe_unlike_settings(evidence[TG_A].side.summary->manifest, evidence[TG_B].side.summary->manifest, &unlike);
    describe_unlike_records(comparison, evidence, &unlike);
    if (unlike.len)
        tg_warnings_add(&comparison->warnings, "workloads_differ",
                        "A and B did not do the same work (%s), so a difference may come from the workload and not "
                        "from the server. %s",
                        tg_buf_str(&unlike),
                        comparison->is_interleaved ? "Judge by ttft and cps, or hold the length with --exact-output."
                                                   : "Run both with the same flags, or use compare --url A --url B.");
    tg_buf_deinit(&unlike);
}

static void warn_of_tokenizers(tg_comparison *comparison, const tg_side_evidence evidence[TG_SIDES]) {
    if (tg_sides_share_tokenizer(evidence)) return;
    tg_warnings_add(&comparison->warnings, "tokenizers_differ",
                    "A token may not be the same amount of text on both sides (characters per token: %s against %s), "
                    "so tpot and itl are left out. Judge "
                    "the speed of output by cps, the characters per second.",
                    tg_show_number(mean_of(&evidence[TG_A].chars_per_token)).text,
                    tg_show_number(mean_of(&evidence[TG_B].chars_per_token)).text);
}

static void warn_of_failures(tg_comparison *comparison) {
    double a = comparison->sides[TG_A].failure_rate, b = comparison->sides[TG_B].failure_rate;
    bool b_fails_more = comparison->differences[comparison->difference_count - 1].verdict == TG_WORSE;
    if (!(fmax(a, b) > 0.01) && !b_fails_more) return;
    tg_warnings_add(&comparison->warnings, "survivor_bias",
                    "%s of A's requests failed and %s of B's. The values cover only the ok ones; the intervals allow "
                    "that the failed ones were the slowest, which leaves the tails unclear. %sRemove the errors, or "
                    "raise --timeout.",
                    tg_show_percent(a).text, tg_show_percent(b).text,
                    b_fails_more ? "B fails more, so none of its figures counts as better. " : "");
}

/* Prompts that are new to a server and yet cached, on both sides, were cached by the other side. */
static void warn_of_shared_cache(tg_comparison *comparison) {
    for (size_t i = 0; i < TG_SIDES; i++) {
        const tg_tally *tally = comparison->sides[i].summary->tally;
        bool is_meant = tally->prompts.prefix_reports || tally->prompts.repeated;
        if (!comparison->is_interleaved || is_meant ||
            !(tg_ratio((double)tally->tokens.cached, tg_max(0, tally->tokens.input)) > 0.25))
            return;
    }
    tg_warnings_add(
        &comparison->warnings, "shared_cache",
        "Much of the prompts was cached on both sides. If they share a prefix cache, whichever goes second gains from "
        "it; they take "
        "turns at that, but both look faster than they are. For made-up prompts, give --salt twice, with two numbers.");
}

static void pass_on_warnings(tg_comparison *comparison) {
    static const char *const codes[] = {"cut_short",        "cost_limit",      "partly_priced",
                                        "client_saturated", "concurrency_cap", "estimated_tokens"};
    for (size_t side = 0; side < TG_SIDES; side++) {
        const tg_warnings *own = &comparison->sides[side].summary->warnings;
        for (size_t i = 0; i < own->count; i++)
            for (size_t k = 0; k < TG_COUNT(codes); k++)
                if (strcmp(own->items[i].code, codes[k]) == 0)
                    tg_warnings_add(&comparison->warnings, codes[k], "%s: %s", tg_side_letter(side),
                                    own->items[i].message);
    }
}

void tg_comparison_find_warnings(tg_comparison *comparison, const tg_side_evidence evidence[TG_SIDES]) {
    warn_of_workloads(comparison, evidence);
    warn_of_tokenizers(comparison, evidence);
    warn_of_failures(comparison);
    warn_of_shared_cache(comparison);
    pass_on_warnings(comparison);
}
