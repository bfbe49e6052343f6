#include "run/warnings.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/ratio.h"
#include "base/units.h"

static const int64_t p99 = TG_WHOLE / 100 * 99;

static double as_percent(int64_t rank) { return 100 * tg_ratio((double)rank, TG_WHOLE); }

/* The furthest percentile that the reader is shown or that a rule names. A speed's p1 is as far out as a time's p99. */
static int64_t furthest_rank(const tg_tally *tally) {
    int64_t rank = p99;
    for (size_t i = 0; i < tally->gate_count; i++) {
        const tg_rule *rule = &tally->gates[i].rule;
        if (rule->stat != TG_STAT_PERCENTILE || !rule->metric->value) continue;
        rank = tg_max(rank, rule->metric->is_speed ? TG_WHOLE - rule->rank : rule->rank);
    }
    return rank;
}

static void client_saturated(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    const tg_client_tally *client = &tally->client;
    double floor_ms = (double)tally->total; /* A mean below 1 ms is the cost of any client. */
    if (client->exhausted) {
        tg_buf_printf(message,
                      "%s requests failed because this machine ran out of open files or ports, not through the "
                      "server. Raise the open-file limit (ulimit -n), or cap the load with --concurrency.",
                      tg_show_count(client->exhausted).text);
        return;
    }
    if (client->distorted * 100 > tally->total)
        tg_buf_printf(message,
                      "Tailgate itself was late for %s of %s requests, by up to %s, and their times include that.",
                      tg_show_count(client->distorted).text, tg_show_count(tally->total).text,
                      tg_show_ms(client->worst_delay_ms).text);
    else if (client->delay_ms > floor_ms && client->delay_ms * 10 > client->first_wait_ms)
        tg_buf_printf(message, "Tailgate's own delay makes up %s of the measured wait for a reply.",
                      tg_show_percent(client->delay_ms / client->first_wait_ms).text);
    else if (client->idle_ms > floor_ms && client->idle_ms * 10 > client->closed_loop_ms)
        tg_buf_printf(message,
                      "Tailgate was slow to send each next request, so the server saw %s less load than asked.",
                      tg_show_percent(client->idle_ms / client->closed_loop_ms).text);
    else if (manifest->cpu_share >= 0.85)
        tg_buf_printf(message,
                      "A thread of Tailgate used %s of its core, so the limit may be Tailgate's and not the server's.",
                      tg_show_percent(manifest->cpu_share).text);
    if (!message->len) return;
    tg_buf_add_str(message, manifest->cpu_share < 0.5
                                ? " It was kept waiting for a core: run it on an idle machine, apart from the server; "
                                  "more --threads help only with free cores."
                                : " Raise --threads, lower the load, or use a machine with more cores.");
}

static void concurrency_cap(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    (void)manifest;
    if (tally->client.held_by_cap * 100 <= tally->total) return;
    tg_buf_printf(message,
                  "%s of %s requests waited in Tailgate for a free slot. That wait counts in their times and shows as "
                  "lag. Raise or drop --concurrency to let the server see the full rate.",
                  tg_show_count(tally->client.held_by_cap).text, tg_show_count(tally->total).text);
}

static void survivor_bias(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    const char *after_timeouts = manifest->is_log ? "The route's deadline or stall limit cut the tail off."
                                                  : "Raise --timeout to see the whole tail.";
    int64_t rank = furthest_rank(tally), failed = tg_tally_failed(tally), ended = failed + tally->outcomes[TG_OK];
    if (!tally->outcomes[TG_OK] || (__int128_t)failed * TG_WHOLE <= (__int128_t)ended * (TG_WHOLE - rank)) return;
    tg_buf_printf(message,
                  "%s of the requests failed, more than the tail that p%g describes. Percentiles cover only the ok "
                  "ones and so look better than what users saw; gates count each failure as a miss. %s",
                  tg_show_percent(tg_ratio((double)failed, ended)).text, as_percent(rank),
                  tally->outcomes[TG_TIMEOUT] * 2 > failed ? after_timeouts : "Remove the errors first.");
}

static void few_samples(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    int64_t rank = furthest_rank(tally), ok = tally->outcomes[TG_OK];
    if (!ok || tg_enough_samples(ok, rank) || tg_is_one_shard(manifest)) return;
    tg_buf_printf(message, "With %s ok requests, p%g is just the slowest one. It takes at least %s%s.",
                  tg_show_count(ok).text, as_percent(rank),
                  tg_show_count((2 * TG_WHOLE - rank - 1) / (TG_WHOLE - rank)).text,
                  manifest->is_log ? "" : ": raise --requests");
}

static void estimated_tokens(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    (void)manifest;
    int64_t estimated = tally->token_sources[TG_TOKENS_ESTIMATED];
    if (!estimated) return;
    tg_buf_printf(message,
                  "The server reported no usage for %s of %s ok requests, so token counts, tpot and tps are estimated "
                  "from the text. Turn on its usage reporting, or judge by cps, which is exact.",
                  tg_show_count(estimated).text, tg_show_count(tally->outcomes[TG_OK]).text);
}

static void short_output(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    if (manifest->is_log) return; /* An application's token limit is a ceiling, not a length that it wants. */
    if (tally->tokens_given >= tally->tokens_asked - tally->tokens_asked / 2) return;
    tg_buf_printf(message,
                  "Replies held %s of the tokens asked for, so e2e describes shorter replies than intended. Where "
                  "the server allows it, add --exact-output.",
                  tg_show_percent(tg_ratio((double)tally->tokens_given, tally->tokens_asked)).text);
}

static void cut_short(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    (void)tally;
    static const char *const how[] = {[TG_RUN_RUNNING] = "was killed or is still going",
                                      [TG_RUN_INTERRUPTED] = "was interrupted",
                                      [TG_RUN_ABORTED] = "had to stop early"};
    if (manifest->state >= TG_COUNT(how) || !how[manifest->state]) return;
    tg_buf_printf(
        message,
        "The run %s. Its slowest requests are the likeliest to be missing, so no gate can pass. Run it to its end.",
        how[manifest->state]);
}

static void one_shard(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    (void)tally;
    if (!tg_is_one_shard(manifest)) return;
    tg_buf_printf(message,
                  "These are the figures of shard %lld/%lld alone, and no gate is judged on them. Once all have ended, "
                  "run tailgate report on the folder that holds the shards.",
                  (long long)manifest->shard.index, (long long)manifest->shard.count);
}

static void late_start(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    (void)tally;
    if (manifest->late_ns <= 0) return;
    tg_buf_printf(message,
                  "The load began %s after --start-at, and all of it was put off by that much. Set --start-at far "
                  "enough ahead for launching and the warm-up.",
                  tg_show_ms(tg_ns_to_ms(manifest->late_ns)).text);
}

static const tg_warning_check checks[] = {
    {"one_shard", one_shard},
    {"late_start", late_start},
    {"cut_short", cut_short},
    {"client_saturated", client_saturated},
    {"concurrency_cap", concurrency_cap},
    {"survivor_bias", survivor_bias},
    {"few_samples", few_samples},
    {"estimated_tokens", estimated_tokens},
    {"short_output", short_output},
    {0},
};

void tg_warnings_add(tg_warnings *warnings, const char *code, const char *format, ...) {
    tg_buf message = {0};
    va_list args;
    va_start(args, format);
    tg_buf_vprintf(&message, format, args);
    va_end(args);
    warnings->items = tg_grow(warnings->items, &warnings->capacity, warnings->count + 1, sizeof *warnings->items);
    warnings->items[warnings->count++] = (tg_warning){code, tg_buf_str(&message)};
}

static void run_checks(const tg_warning_check *check, const tg_tally *tally, const tg_manifest *manifest,
                       tg_warnings *warnings) {
    for (; check->code; check++) {
        tg_buf message = {0};
        check->run(tally, manifest, &message);
        if (message.len) tg_warnings_add(warnings, check->code, "%s", tg_buf_str(&message));
        tg_buf_deinit(&message);
    }
}

void tg_warnings_find(const tg_tally *tally, const tg_manifest *manifest, tg_warnings *warnings) {
    run_checks(checks, tally, manifest, warnings);
    run_checks(tg_workload_checks, tally, manifest, warnings);
}

void tg_warnings_deinit(tg_warnings *warnings) {
    for (size_t i = 0; i < warnings->count; i++) free(warnings->items[i].message);
    free(warnings->items);
}
