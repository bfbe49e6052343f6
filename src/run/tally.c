#include "run/tally.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/secret.h"
#include "format/json_scan.h"
#include "run/cost.h"
#include "run/groups.h"

/* A delay distorts a request when it is above both. */
static const double noticeable_ms = 10, noticeable_share = 0.1;

/* How far a prompt may be from its target. */
static const double length_tolerance = 0.03;
enum { MOST_MILESTONES = 64 };

const char *const tg_connect_part_names[TG_CONNECT_PARTS] = {"connect", "dns", "tcp", "tls"};

void tg_tally_init(tg_tally *tally, const tg_rules *rules) {
    *tally = (tg_tally){.first_start_us = TG_UNKNOWN, .last_end_us = TG_UNKNOWN, .tokens = TG_USAGE_UNKNOWN};
    tally->gate_count = rules->count;
    tally->gates = tg_alloc(rules->count, sizeof *tally->gates);
    for (size_t i = 0; i < rules->count; i++) tg_gate_init(&tally->gates[i], &rules->items[i]);
}

void tg_tally_deinit(tg_tally *tally) {
    for (size_t i = 0; i < TG_METRIC_COUNT; i++) tg_histogram_deinit(&tally->metrics[i]);
    for (size_t i = 0; i < TG_PIPELINE_STEPS; i++) tg_histogram_deinit(&tally->served.steps_ms[i]);
    for (size_t i = 0; i < TG_CONNECT_PARTS; i++) tg_histogram_deinit(&tally->connect_ms[i]);
    for (size_t i = 0; i < tally->milestone_count; i++) tg_histogram_deinit(&tally->milestones[i].ms);
    free(tally->milestones);
    tg_histogram_deinit(&tally->cold.first_answer_ms);
    tg_histogram_deinit(&tally->cold.e2e_ms);
    tg_histogram_deinit(&tally->cold.restart_ms);
    tg_groups_deinit(tally);
    tg_active_time_deinit(&tally->active);
    free(tally->gates);
}

static void add_known(int64_t *sum, int64_t count) {
    if (count >= 0 && __builtin_add_overflow(tg_max(*sum, 0), count, sum)) *sum = INT64_MAX;
}

static void add_tokens(tg_tally *tally, const tg_record *record) {
    add_known(&tally->tokens.input, record->tokens.input);
    add_known(&tally->tokens.output, record->tokens.output);
    add_known(&tally->tokens.cached, record->tokens.cached);
    add_known(&tally->tokens.cache_write, record->tokens.cache_write);
    add_known(&tally->tokens.reasoning, record->tokens.reasoning);
    tally->token_sources[record->token_source]++;
    if (record->max_tokens < 0 || record->tokens.output < 0) return;
    add_known(&tally->tokens_asked, record->max_tokens);
    add_known(&tally->tokens_given, record->tokens.output);
}

static void add_prompt(tg_prompt_tally *prompts, const tg_record *record) {
    const tg_usage *tokens = &record->tokens;
    prompts->cache_reports += tokens->cached >= 0;
    prompts->cache_hits += tokens->cached > 0;
    if (record->prefix_tokens > 0 && tokens->cached >= 0) {
        prompts->prefix_reports++;
        prompts->prefix_hits += tokens->cached * 2 >= record->prefix_tokens;
    }
    if (record->target_input_tokens <= 0 || tokens->input < 0 || record->token_source == TG_TOKENS_ESTIMATED) return;
    double target = (double)record->target_input_tokens;
    prompts->with_target++;
    prompts->off_target += fabs((double)tokens->input - target) > fmax(length_tolerance * target, 1);
    prompts->target_tokens += target;
    prompts->counted_tokens += (double)tokens->input;
}

static tg_milestone_tally *find_milestone(const tg_tally *tally, tg_slice name) {
    for (size_t i = 0; i < tally->milestone_count; i++)
        if (tg_slice_eq(tg_slice_of(tally->milestones[i].name), name)) return &tally->milestones[i];
    return NULL;
}

static void add_milestones(tg_tally *tally, const tg_record *record) {
    tg_json json = tg_json_over(tg_buf_slice(&record->milestones));
    if (!tg_json_object(&json)) return;
    tg_buf text = {0};
    for (tg_slice key; tg_json_member(&json, &key); text.len = 0) {
        tg_json_add_key(&json, key, &text);
        tg_slice name = tg_buf_slice(&text);
        tg_milestone_tally *milestone = find_milestone(tally, name);
        if (!milestone && tally->milestone_count < MOST_MILESTONES && name.len < sizeof milestone->name) {
            tally->milestones =
                tg_grow(tally->milestones, &tally->milestone_capacity, tally->milestone_count + 1, sizeof *milestone);
            milestone = &tally->milestones[tally->milestone_count++];
            *milestone = (tg_milestone_tally){0};
            tg_slice_copy(name, milestone->name, sizeof milestone->name);
        }
        double ms;
        bool reached = tg_json_number(&json, &ms) && ms >= 0;
        if (milestone && reached) tg_histogram_add(&milestone->ms, ms);
        if (milestone && !reached) milestone->missed++;
    }
    tg_buf_deinit(&text);
}

/* llama.cpp answers for any name with the model that it has loaded. A gateway's caller asks for a route, which is no
 * model. */
static void note_served_model(tg_tally *tally, const tg_record *record) {
    if (record->route.len) return;
    tg_json json = tg_json_over(tg_json_find(tg_buf_slice(&record->server), TG_LIT("model")));
    tg_slice escaped;
    tg_buf name = {0};
    if (tg_json_string(&json, &escaped)) tg_json_unescape(escaped, &name);
    if (!tg_slice_starts(tg_buf_slice(&name), tg_buf_slice(&record->model)))
        tg_safe_copy(tg_buf_slice(&name), tally->served_model, sizeof tally->served_model);
    tg_buf_deinit(&name);
}

static void add_span(tg_histogram *values_ms, int64_t ns) {
    if (ns >= 0) tg_histogram_add(values_ms, tg_ns_to_ms(ns));
}

static void add_served(tg_served_tally *served, const tg_record *record) {
    served->total++;
    served->by[record->served_by]++;
    for (size_t i = 0; i < TG_PIPELINE_STEPS; i++) add_span(&served->steps_ms[i], record->step_ns[i]);
    if (!record->served_why.len) return;
    char word[sizeof served->whys->word];
    tg_safe_copy(tg_buf_slice(&record->served_why), word, sizeof word);
    size_t place = 0;
    while (place < served->why_count && strcmp(served->whys[place].word, word) != 0) place++;
    if (place == TG_MOST_WHYS) return;
    if (place == served->why_count) memcpy(served->whys[served->why_count++].word, word, sizeof word);
    served->whys[place].count++;
}

static void add_ok(tg_tally *tally, const tg_record *record) {
    if (tally->outcomes[TG_OK] == 1) note_served_model(tally, record);
    for (size_t i = 0; i < TG_METRIC_COUNT; i++) {
        double value = tg_metrics[i].value ? tg_metrics[i].value(record) : NAN;
        if (!isnan(value)) tg_histogram_add(&tally->metrics[i], value);
    }
    for (size_t i = 0; i < record->gap_count; i++)
        tg_histogram_add(&tally->metrics[TG_ITL], tg_gap_ms(record->gaps_us[i]));
    if (record->tpot_ns >= 0 && record->ttft_ns >= 0) {
        /* The divisor of tpot, which leaves out reasoning that was not streamed. */
        int64_t span_ns = record->e2e_ns - record->ttft_ns;
        tally->decode_ms += tg_ns_to_ms(span_ns);
        tally->decode_tokens += record->tpot_ns ? round((double)span_ns / (double)record->tpot_ns)
                                                : (double)tg_max(0, record->tokens.output - 1);
    }
    add_tokens(tally, record);
    add_prompt(&tally->prompts, record);
    if (record->served_by) add_served(&tally->served, record);
    if (record->milestones.len) add_milestones(tally, record);
}

static void add_client(tg_client_tally *client, const tg_record *record) {
    double delay_ms = tg_ns_to_ms(tg_record_counted_lag_ns(record) + record->blur_ns);
    double first_wait_ms = tg_ns_to_ms(tg_max(0, record->ttft_ns >= 0 ? record->ttft_ns : record->e2e_ns));
    client->distorted += delay_ms > fmax(noticeable_ms, noticeable_share * first_wait_ms);
    client->worst_delay_ms = fmax(client->worst_delay_ms, delay_ms);
    client->delay_ms += delay_ms;
    client->first_wait_ms += first_wait_ms;
    client->exhausted += record->client_fault;
    client->held_by_cap += record->cap_wait_ns > 0;
    client->resent += record->resent;
    client->connects += record->connect_ns >= 0;
    add_known(&client->shared_stamps, record->shared_stamps);
    if (!record->closed_loop) return;
    client->idle_ms += tg_ns_to_ms(tg_record_own_lag_ns(record));
    client->closed_loop_ms += tg_ns_to_ms(tg_record_own_lag_ns(record) + tg_max(0, record->e2e_ns));
}

static void add_fault(tg_fault_tally *fault, const tg_record *record) {
    if (fault->count++) return;
    fault->status = record->status;
    tg_safe_copy(tg_buf_slice(&record->error_message), fault->message, sizeof fault->message);
}

static void add_without_price(tg_cost_tally *cost, const tg_record *record) {
    /* A recommendation costs what its model call does, and that has a record of its own. */
    if (record->warmup || record->served_by != TG_SERVED_UNKNOWN) return;
    if (record->outcome == TG_OK || record->outcome == TG_TIMEOUT || tg_record_reached_the_model(record))
        cost->unpriced++;
    else
        cost->measured++; /* It is known to be free. */
}

static void add_cost(tg_cost_tally *cost, const tg_record *record, bool good) {
    if (isnan(record->cost)) {
        add_without_price(cost, record);
        return;
    }
    cost->priced++;
    cost->measured += !record->warmup;
    cost->good += good;
    *(record->warmup ? &cost->warmup_total : &cost->total) += record->cost;
    if (record->warmup || !record->cost_estimated) return;
    cost->estimated++;
    cost->estimated_total += record->cost;
}

static void add_cold_start(tg_cold_tally *cold, const tg_record *record) {
    cold->trials++;
    if (record->outcome != TG_OK) return;
    add_span(&cold->first_answer_ms, record->ttfa_ns >= 0 ? record->ttfa_ns : record->e2e_ns);
    add_span(&cold->e2e_ms, record->e2e_ns);
    add_span(&cold->restart_ms, record->restart_ns);
}

tg_period tg_period_of(const tg_record *record) {
    return (tg_period){record->start_us, record->start_us + tg_max(0, record->e2e_ns) / TG_US};
}

void tg_tally_count(tg_tally *tally, const tg_record *record, bool good) {
    tally->good += good;
    tally->prompts.repeated += record->repeated_prompt;
    add_cost(&tally->cost, record, good);
    tally->total++;
    tally->outcomes[record->outcome]++;
    if (record->start_us >= 0) {
        if (tally->first_start_us < 0 || record->start_us < tally->first_start_us)
            tally->first_start_us = record->start_us;
        tally->last_end_us = tg_max(tally->last_end_us, tg_period_of(record).to_us);
        tg_active_time_add(&tally->active, record, tg_period_of(record));
    }
    if (record->outcome == TG_OK) add_ok(tally, record);
    if (record->outcome == TG_ERROR) add_fault(&tally->faults[record->error], record);
}

bool tg_tally_finds_good(const tg_tally *tally, const tg_record *record) {
    bool good = record->outcome == TG_OK;
    for (size_t i = 0; good && i < tally->gate_count; i++) good = tg_rule_admits(&tally->gates[i].rule, record);
    return good;
}

void tg_tally_add(tg_tally *tally, const tg_record *record) {
    tally->simulated += record->simulated;
    if (record->warmup) {
        tally->warmup++;
        add_cost(&tally->cost, record, false);
        if (record->cold_start) add_cold_start(&tally->cold, record);
        return;
    }
    bool good = tg_tally_finds_good(tally, record);
    tg_tally_count(tally, record, good);
    tg_groups_add(tally, record, good);
    add_client(&tally->client, record);
    const int64_t connect_ns[] = {record->connect_ns, record->dns_ns, record->tcp_ns, record->tls_ns};
    for (size_t i = 0; i < TG_CONNECT_PARTS; i++) add_span(&tally->connect_ms[i], connect_ns[i]);
    for (size_t i = 0; i < tally->gate_count; i++) tg_gate_add(&tally->gates[i], record);
}

double tg_tally_seconds(const tg_tally *tally) {
    int64_t active_us = tg_active_time_us(&tally->active);
    return active_us ? (double)active_us / 1e6 : NAN;
}

tg_token_source tg_tally_token_source(const tg_tally *tally) {
    tg_token_source source = TG_TOKENS_ESTIMATED;
    while (source > TG_TOKENS_UNKNOWN && !tally->token_sources[source]) source--;
    return source;
}

double tg_tally_rule_value(const tg_tally *tally, const tg_gate *gate) {
    const tg_rule *rule = &gate->rule;
    if (rule->rate) return tg_gate_rate(gate);
    const tg_milestone_tally *milestone = find_milestone(tally, tg_slice_of(rule->milestone));
    if (rule->milestone[0] && !milestone) return NAN;
    const tg_histogram *values = rule->milestone[0] ? &milestone->ms : &tally->metrics[rule->metric - tg_metrics];
    if (rule->stat == TG_STAT_MEAN) return tg_histogram_mean(values);
    return tg_histogram_percentile(values, rule->stat == TG_STAT_MIN   ? 0
                                           : rule->stat == TG_STAT_MAX ? TG_WHOLE
                                                                       : rule->rank);
}
