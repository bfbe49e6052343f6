/* Doubts about whether the server got the traffic that was asked for. */
#include "base/units.h"
#include "run/groups.h"
#include "run/warnings.h"

static tg_shown count(int64_t number) { return tg_show_count(number); }

static void input_length(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    (void)manifest;
    const tg_prompt_tally *prompts = &tally->prompts;
    if (prompts->off_target * 20 <= prompts->with_target) return;
    tg_buf_printf(message,
                  "By the server's count, %s of %s prompts were more than 3%% from their target (in all, %s of it). "
                  "The server may cut long prompts, its chat template may be longer than the target, or too few "
                  "--warmup requests succeeded to calibrate on.",
                  count(prompts->off_target).text, count(prompts->with_target).text,
                  tg_show_percent(prompts->counted_tokens / prompts->target_tokens).text);
}

static void prompt_reuse(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    (void)manifest;
    if (!tally->prompts.repeated) return;
    tg_buf_printf(message,
                  "%s of %s requests reuse a sample that this run had sent, so a prefix cache can answer them sooner "
                  "than it would new traffic. Use a larger dataset or fewer --requests.",
                  count(tally->prompts.repeated).text, count(tally->total).text);
}

static const tg_tally *cache_group(const tg_tally *tally, const char *state) {
    const tg_group *group = tg_group_find(tally, TG_LABEL_CACHE, tg_slice_of(state));
    return group && group->tally.outcomes[TG_OK] ? &group->tally : NULL;
}

static void cache_miss(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    (void)manifest;
    const tg_tally *warm = cache_group(tally, "warm");
    if (!warm || warm->prompts.prefix_hits * 2 >= warm->prompts.prefix_reports) return;
    tg_buf_printf(message,
                  "The warm prefix hit the cache in %s of %s requests, so the warm figures are not a cache's. Turn on "
                  "the server's prefix cache, add --cache-control if the provider needs a mark, or raise "
                  "--prefix-tokens above its minimum (often 1,024 or more).",
                  count(warm->prompts.prefix_hits).text, count(warm->prompts.prefix_reports).text);
}

static void cache_unknown(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    (void)manifest;
    const tg_tally *warm = cache_group(tally, "warm");
    if (!warm || warm->prompts.prefix_reports) return;
    tg_buf_add_str(message, "The server does not report cached tokens, so it is not known whether the warm prefix hit "
                            "its cache. Turn that report on (vLLM: --enable-prompt-tokens-details).");
}

static void cold_start_failed(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    (void)manifest;
    int64_t failed = tally->cold.trials - tally->cold.e2e_ms.count;
    if (!failed) return;
    tg_buf_printf(message, "%s of %s cold starts gave no answer, and the cold figures leave them out.",
                  count(failed).text, count(tally->cold.trials).text);
}

static void cost_limit(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    if (manifest->state != TG_RUN_COST_LIMIT) return;
    tg_buf_printf(message,
                  "The run stopped after %s requests because the next could have passed --max-cost. It was cut short, "
                  "so no gate can pass. Raise --max-cost or plan a smaller run.",
                  count(tally->total).text);
}

static void partly_priced(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    (void)manifest;
    if (!tally->cost.priced || !tally->cost.unpriced) return;
    tg_buf_printf(message, "%s of %s requests have no price, and every figure of cost leaves them out.",
                  count(tally->cost.unpriced).text, count(tally->total).text);
}

static void model_unused(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    (void)manifest;
    const tg_served_tally *served = &tally->served;
    int64_t asked = served->total - served->by[TG_SERVED_CACHE];
    if (served->by[TG_SERVED_LLM] * 2 >= asked) return;
    if (served->by[TG_SERVED_LLM])
        tg_buf_printf(message, "The model made only %s of %s rankings, so these times are mostly a fallback's.",
                      count(served->by[TG_SERVED_LLM]).text, count(asked).text);
    else
        tg_buf_printf(message, "The model made none of the %s rankings, so these times are not a model's.",
                      count(asked).text);
    tg_buf_add_str(message, " If it is meant to serve, hold it to that with --slo 'llm_served_rate>=90%'.");
}

static void results_cached(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    const tg_served_tally *served = &tally->served;
    if (manifest->is_log || served->by[TG_SERVED_CACHE] * 10 <= served->total) return;
    tg_buf_printf(message,
                  "%s of %s rankings came from the result cache, which flatters the times. Use more distinct sessions, "
                  "or set cache: off under recommend.",
                  count(served->by[TG_SERVED_CACHE]).text, count(served->total).text);
}

static void mixed_records(const tg_tally *tally, const tg_manifest *manifest, tg_buf *message) {
    if (!manifest->is_log || !tally->served.total || tally->served.total == tally->outcomes[TG_OK]) return;
    tg_buf_add_str(message, "The log holds recommendations and model calls, theirs included, so the totals count both. "
                            "Read each apart with --by route.");
}

const tg_warning_check tg_workload_checks[] = {
    {"mixed_records", mixed_records},
    {"model_unused", model_unused},
    {"results_cached", results_cached},
    {"cost_limit", cost_limit},
    {"partly_priced", partly_priced},
    {"input_length", input_length},
    {"prompt_reuse", prompt_reuse},
    {"cache_miss", cache_miss},
    {"cache_unknown", cache_unknown},
    {"cold_start_failed", cold_start_failed},
    {0},
};
