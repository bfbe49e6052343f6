/* tg_export_vllm. docs/reports.md says where the definitions differ. */
#include <math.h>
#include <stdio.h>
#include <time.h>

#include "format/json_scan.h"
#include "report/export.h"
#include "report/shown.h"

static void put_date(tg_writer *writer, int64_t unix_us) {
    time_t seconds = unix_us / 1000000;
    struct tm parts;
    char text[32] = "";
    if (unix_us >= 0 && localtime_r(&seconds, &parts)) strftime(text, sizeof text, "%Y%m%d-%H%M%S", &parts);
    tg_put_text(writer, "date", text);
}

static const char *backend_of(tg_slice api) {
    static const char *const names[][2] = {
        {"\"chat\"", "openai-chat"}, {"\"completions\"", "openai"}, {"\"embeddings\"", "openai-embeddings"}};
    for (size_t i = 0; i < TG_COUNT(names); i++)
        if (tg_slice_eq(api, tg_slice_of(names[i][0]))) return names[i][1];
    return NULL;
}

/* vLLM's shape for arrivals: 1 is Poisson. Its infinity, for even ones, is not JSON. */
static void put_load(tg_writer *writer, tg_slice config) {
    tg_slice rate = tg_json_find(config, TG_LIT("rate")), arrival = tg_json_find(config, TG_LIT("arrival"));
    bool is_closed = tg_slice_eq(arrival, TG_LIT("null"));
    tg_put_raw(writer, "request_rate", is_closed ? TG_LIT("\"inf\"") : rate);
    tg_put_raw(writer, "burstiness",
               is_closed || tg_slice_eq(arrival, TG_LIT("\"poisson\"")) ? TG_LIT("1.0")
                                                                        : tg_json_find(config, TG_LIT("burstiness")));
    tg_put_raw(writer, "max_concurrency", tg_json_find(config, TG_LIT("concurrency")));
}

static void put_setup(tg_writer *writer, const tg_summary *summary) {
    tg_slice config = tg_manifest_member(summary->manifest, "config");
    const char *backend = backend_of(tg_json_find(config, TG_LIT("api")));
    put_date(writer, summary->tally->last_end_us);
    tg_put_text(writer, "endpoint_type", backend);
    tg_put_text(writer, "backend", backend);
    tg_put_null(writer, "label");
    tg_put_raw(writer, "model_id", tg_json_find(config, TG_LIT("model")));
    tg_put_null(writer, "tokenizer_id");
    tg_put_int(writer, "num_prompts", summary->tally->total);
    put_load(writer, config);
}

static void put_totals(tg_writer *writer, const tg_tally *tally) {
    bool has_latency_rule = false;
    for (size_t i = 0; i < tally->gate_count; i++) has_latency_rule |= !tally->gates[i].rule.rate;
    tg_put_number(writer, "duration", tg_tally_seconds(tally));
    tg_put_int(writer, "completed", tally->outcomes[TG_OK]);
    tg_put_int(writer, "failed", tally->total - tally->outcomes[TG_OK]);
    tg_put_count(writer, "total_input_tokens", tally->tokens.input);
    tg_put_count(writer, "total_output_tokens", tally->tokens.output);
    tg_put_number(writer, "request_throughput", tg_per_second(tally, tally->outcomes[TG_OK]));
    tg_put_number(writer, "request_goodput", has_latency_rule ? tg_per_second(tally, tally->good) : NAN);
    tg_put_number(writer, "output_throughput", tg_per_second(tally, tally->tokens.output));
    tg_put_number(writer, "total_token_throughput",
                  tg_per_second(tally, tally->tokens.input) + tg_per_second(tally, tally->tokens.output));
}

static void put_statistic(tg_writer *writer, const char *statistic, const char *metric, double ms) {
    char key[32];
    snprintf(key, sizeof key, "%s_%s_ms", statistic, metric);
    tg_put_number(writer, key, ms);
}

static void put_metric(tg_writer *writer, const char *name, const tg_histogram *values) {
    put_statistic(writer, "mean", name, tg_histogram_mean(values));
    put_statistic(writer, "median", name, tg_histogram_percentile(values, TG_WHOLE / 2));
    put_statistic(writer, "std", name, tg_histogram_deviation(values));
    for (size_t i = 0; i < TG_PERCENTILE_COUNT; i++) {
        const char *key = tg_percentiles[i].key;
        put_statistic(writer, strcmp(key, "p999") == 0 ? "p99.9" : key, name,
                      tg_histogram_percentile(values, tg_percentiles[i].rank));
    }
}

void tg_export_vllm(const tg_summary *summary, tg_buf *out) {
    const tg_tally *tally = summary->tally;
    tg_writer writer = {.out = out};
    tg_put_object(&writer, NULL);
    put_setup(&writer, summary);
    put_totals(&writer, tally);
    put_metric(&writer, "ttft", &tally->metrics[TG_TTFT]);
    put_metric(&writer, "tpot", &tally->metrics[TG_TPOT]);
    put_metric(&writer, "itl", &tally->metrics[TG_ITL]);
    put_metric(&writer, "e2el", &tally->metrics[TG_E2E]);
    if (tally->simulated) tg_put_text(&writer, "simulated", "true");
    tg_put_object_end(&writer);
    tg_buf_add_char(out, '\n');
}
