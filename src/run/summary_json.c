/* tg_summary_write. docs/run-folder.md describes each field. */
#include <math.h>
#include <stdio.h>

#include "base/ratio.h"
#include "base/units.h"
#include "format/json_write.h"
#include "run/groups.h"
#include "run/summary.h"

static void put_time(tg_writer *writer, const char *key, int64_t unix_us) {
    tg_put_text(writer, key, unix_us < 0 ? NULL : tg_show_time(unix_us).text);
}

static void put_window(tg_writer *writer, const tg_tally *tally) {
    tg_put_object(writer, "window");
    put_time(writer, "start", tally->first_start_us);
    put_time(writer, "end", tally->last_end_us);
    tg_put_number(writer, "duration_s", tg_tally_seconds(tally));
    tg_put_object_end(writer);
}

static void put_outcomes(tg_writer *writer, const tg_tally *tally) {
    tg_put_object(writer, "requests");
    tg_put_int(writer, "total", tally->total);
    for (size_t i = 0; i < TG_OUTCOME_COUNT; i++) tg_put_int(writer, tg_outcome_names[i], tally->outcomes[i]);
    tg_put_int(writer, "good", tally->good);
    tg_put_object_end(writer);

    tg_put_array(writer, "errors");
    for (size_t i = 0; i < TG_FAULT_COUNT; i++) {
        if (!tally->faults[i].count) continue;
        tg_put_object(writer, NULL);
        tg_put_text(writer, "kind", tg_fault_names[i]);
        tg_put_int(writer, "count", tally->faults[i].count);
        tg_put_count(writer, "first_status", tally->faults[i].status);
        tg_put_text(writer, "first_message", tally->faults[i].message);
        tg_put_object_end(writer);
    }
    tg_put_array_end(writer);
}

static void put_work(tg_writer *writer, const tg_tally *tally) {
    tg_put_object(writer, "tokens");
    tg_put_count(writer, "input", tally->tokens.input);
    tg_put_count(writer, "output", tally->tokens.output);
    tg_put_count(writer, "cached", tally->tokens.cached);
    tg_put_count(writer, "cache_write", tally->tokens.cache_write);
    tg_put_count(writer, "reasoning", tally->tokens.reasoning);
    tg_put_text(writer, "source", tg_token_source_names[tg_tally_token_source(tally)]);
    tg_put_object_end(writer);

    double seconds = tg_tally_seconds(tally);
    tg_put_object(writer, "throughput");
    tg_put_number(writer, "requests_per_s", (double)tally->outcomes[TG_OK] / seconds);
    tg_put_number(writer, "output_tokens_per_s",
                  tally->tokens.output < 0 ? NAN : (double)tally->tokens.output / seconds);
    tg_put_number(writer, "goodput_per_s", (double)tally->good / seconds);
    tg_put_object_end(writer);
}

/* Leaves the object open for what only one metric has. */
static void put_distribution(tg_writer *writer, const char *key, const tg_histogram *values) {
    tg_put_object(writer, key);
    tg_put_int(writer, "n", values->count);
    tg_put_number(writer, "min", tg_histogram_percentile(values, 0));
    tg_put_number(writer, "mean", tg_histogram_mean(values));
    for (size_t i = 0; i < TG_PERCENTILE_COUNT; i++)
        tg_put_number(writer, tg_percentiles[i].key, tg_histogram_percentile(values, tg_percentiles[i].rank));
    tg_put_number(writer, "max", tg_histogram_percentile(values, TG_WHOLE));
}

static void put_metrics(tg_writer *writer, const tg_tally *tally) {
    tg_put_object(writer, "metrics");
    for (size_t i = 0; i < TG_METRIC_COUNT; i++) {
        put_distribution(writer, tg_metrics[i].key, &tally->metrics[i]);
        if (i == TG_TPOT)
            tg_put_number(writer, "token_weighted_mean",
                          tally->decode_tokens > 0 ? tally->decode_ms / tally->decode_tokens : NAN);
        tg_put_object_end(writer);
    }
    tg_put_object_end(writer);
}

static void put_milestones(tg_writer *writer, const tg_tally *tally) {
    tg_put_object(writer, "milestones");
    for (const tg_milestone_tally *each = tally->milestones; each && each < tally->milestones + tally->milestone_count;
         each++) {
        tg_put_key(writer, tg_slice_of(each->name));
        put_distribution(writer, NULL, &each->ms);
        tg_put_int(writer, "missed", each->missed);
        tg_put_object_end(writer);
    }
    tg_put_object_end(writer);
}

static void put_cache(tg_writer *writer, const tg_prompt_tally *prompts) {
    tg_put_object(writer, "cache");
    tg_put_number(writer, "hit_rate", tg_ratio((double)prompts->cache_hits, prompts->cache_reports));
    tg_put_number(writer, "prefix_hit_rate", tg_ratio((double)prompts->prefix_hits, prompts->prefix_reports));
    tg_put_object_end(writer);
}

static void put_cost(tg_writer *writer, const tg_tally *tally) {
    const tg_cost_tally *cost = &tally->cost;
    if (!cost->priced) {
        tg_put_null(writer, "cost");
        return;
    }
    tg_put_object(writer, "cost");
    tg_put_number(writer, "total", cost->total);
    tg_put_number(writer, "per_request", tg_cost_per_request(cost));
    tg_put_number(writer, "per_good_request", tg_cost_per_good_request(cost));
    tg_put_number(writer, "estimated", cost->estimated_total);
    tg_put_int(writer, "estimated_requests", cost->estimated);
    tg_put_number(writer, "warmup", cost->warmup_total);
    tg_put_int(writer, "unpriced_requests", cost->unpriced);
    tg_put_object_end(writer);
}

static void put_closed_distribution(tg_writer *writer, const char *key, const tg_histogram *values) {
    put_distribution(writer, key, values);
    tg_put_object_end(writer);
}

static void put_served(tg_writer *writer, const tg_served_tally *served) {
    if (!served->total) return;
    tg_put_object(writer, "recommend");
    tg_put_object(writer, "served_by");
    for (size_t i = TG_SERVED_LLM; i < TG_SERVED_COUNT; i++) tg_put_int(writer, tg_served_by_names[i], served->by[i]);
    tg_put_object_end(writer);
    tg_put_number(writer, "llm_served_rate",
                  tg_ratio((double)served->by[TG_SERVED_LLM], served->total - served->by[TG_SERVED_CACHE]));
    tg_put_object(writer, "why");
    for (size_t i = 0; i < served->why_count; i++) {
        tg_put_key(writer, tg_slice_of(served->whys[i].word));
        tg_put_int(writer, NULL, served->whys[i].count);
    }
    tg_put_object_end(writer);
    tg_put_object(writer, "timings_ms");
    for (size_t i = 0; i < TG_PIPELINE_STEPS; i++)
        put_closed_distribution(writer, tg_pipeline_step_names[i], &served->steps_ms[i]);
    tg_put_object_end(writer);
    tg_put_object_end(writer);
}

void tg_put_figures(tg_writer *writer, const tg_tally *tally) {
    put_window(writer, tally);
    put_outcomes(writer, tally);
    put_work(writer, tally);
    put_metrics(writer, tally);
    put_milestones(writer, tally);
    put_cache(writer, &tally->prompts);
    put_cost(writer, tally);
    put_served(writer, &tally->served);
}

static void put_groups(tg_writer *writer, const tg_tally *tally) {
    tg_put_array(writer, "groups");
    for (size_t i = 0; i < tally->group_count; i++) {
        tg_put_object(writer, NULL);
        tg_put_text(writer, "label", tally->groups[i].label);
        tg_put_text(writer, "value", tally->groups[i].value);
        tg_put_figures(writer, &tally->groups[i].tally);
        tg_put_object_end(writer);
    }
    tg_put_array_end(writer);
}

static void put_connections(tg_writer *writer, const tg_tally *tally) {
    tg_put_object(writer, "connections");
    for (size_t i = 0; i < TG_CONNECT_PARTS; i++) {
        char key[16];
        snprintf(key, sizeof key, "%s_ms", tg_connect_part_names[i]);
        put_closed_distribution(writer, key, &tally->connect_ms[i]);
    }
    tg_put_object_end(writer);
}

static void put_cold_start(tg_writer *writer, const tg_cold_tally *cold) {
    if (!cold->trials) {
        tg_put_null(writer, "cold_start");
        return;
    }
    tg_put_object(writer, "cold_start");
    tg_put_int(writer, "trials", cold->trials);
    put_closed_distribution(writer, "first_answer_ms", &cold->first_answer_ms);
    put_closed_distribution(writer, "e2e_ms", &cold->e2e_ms);
    put_closed_distribution(writer, "restart_ms", &cold->restart_ms);
    tg_put_object_end(writer);
}

static void put_client(tg_writer *writer, const tg_summary *summary) {
    const tg_client_tally *client = &summary->tally->client;
    tg_put_object(writer, "client");
    tg_put_count(writer, "threads", summary->manifest->threads);
    tg_put_number(writer, "cpu_share", summary->manifest->cpu_share);
    tg_put_int(writer, "warmup_requests", summary->tally->warmup);
    tg_put_int(writer, "connects", client->connects);
    tg_put_int(writer, "resent", client->resent);
    tg_put_int(writer, "shared_stamps", client->shared_stamps);
    tg_put_object_end(writer);
}

static void put_gate(tg_writer *writer, const tg_summary *summary, size_t index) {
    const tg_gate *gate = &summary->tally->gates[index];
    tg_judgement judgement = summary->judgements[index];
    tg_put_object(writer, NULL);
    tg_put_text(writer, "rule", gate->rule.text);
    tg_put_text(writer, "verdict", tg_verdict_names[judgement.verdict]);
    tg_put_number(writer, "value", tg_tally_rule_value(summary->tally, gate));
    tg_put_number(writer, "bound", gate->rule.bound);
    tg_put_int(writer, "n", gate->samples);
    tg_put_count(writer, "misses", tg_rule_is_share(&gate->rule) ? gate->misses : TG_UNKNOWN);
    tg_put_count(writer, "failed", gate->rule.rate ? TG_UNKNOWN : gate->failed);
    tg_put_number(writer, "confidence", summary->manifest->confidence);
    tg_put_bool(writer, "anytime", summary->manifest->until_decided);
    tg_put_text(writer, "reason", tg_doubt_names[judgement.doubt]);
    tg_put_count(writer, "requests_needed", judgement.requests_needed);
    tg_buf message = {0};
    tg_summary_explain(summary, index, &message);
    tg_put_slice(writer, "message", tg_buf_slice(&message));
    tg_buf_deinit(&message);
    tg_put_object_end(writer);
}

void tg_put_warnings(tg_writer *writer, const tg_warnings *warnings) {
    tg_put_array(writer, "warnings");
    for (size_t i = 0; i < warnings->count; i++) {
        tg_put_object(writer, NULL);
        tg_put_text(writer, "code", warnings->items[i].code);
        tg_put_text(writer, "message", warnings->items[i].message);
        tg_put_object_end(writer);
    }
    tg_put_array_end(writer);
}

static void put_conclusions(tg_writer *writer, const tg_summary *summary) {
    tg_put_array(writer, "gates");
    for (size_t i = 0; i < summary->judgement_count; i++) put_gate(writer, summary, i);
    tg_put_array_end(writer);
    tg_put_warnings(writer, &summary->warnings);
    if (summary->put_diagnosis)
        summary->put_diagnosis(writer, summary);
    else
        tg_put_raw(writer, "findings", TG_LIT("[]"));
}

void tg_put_summary_members(tg_writer *writer, const tg_summary *summary) {
    const tg_manifest *manifest = summary->manifest;
    tg_put_int(writer, "format", TG_RUN_FORMAT);
    tg_put_text(writer, "state", tg_run_state_names[manifest->state]);
    tg_put_bool(writer, "simulated", summary->tally->simulated > 0);
    tg_put_raw(writer, "labels", manifest->labels.len ? tg_buf_slice(&manifest->labels) : TG_LIT("{}"));
    tg_put_figures(writer, summary->tally);
    put_groups(writer, summary->tally);
    put_connections(writer, summary->tally);
    put_cold_start(writer, &summary->tally->cold);
    put_client(writer, summary);
    put_conclusions(writer, summary);
}

void tg_summary_write(const tg_summary *summary, tg_buf *out) {
    tg_writer writer = {.out = out, .indented_levels = 2};
    tg_put_object(&writer, NULL);
    tg_put_summary_members(&writer, summary);
    tg_put_object_end(&writer);
    tg_buf_add_char(out, '\n');
}
