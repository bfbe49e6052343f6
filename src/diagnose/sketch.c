#include "diagnose/sketch.h"

#include <math.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/digest.h"
#include "base/secret.h"
#include "format/json_members.h"
#include "llm/dialect.h"
#include "run/groups.h"

const char *const tg_probe_names[TG_PROBE_COUNT] = {"", "alone", "short", "long", "repeated"};

enum {
    TOGETHER_US = 500, /* no model makes its tokens this quickly */
    SHORTEST_STALL_US = 100000,
    STALL_TIMES_USUAL = 8,
    FEWEST_STEPS_FOR_A_SHAPE = 4,
    SHORTEST_HOLD_MS = 10,
    /* Many servers put a few tokens in one event, so that is a clump only when it is large and rare. */
    TOKENS_IN_A_LARGE_EVENT = 10,
    PAUSE_AFTER_A_LARGE_EVENT_MS = 100,
};

static float ms_or_zero(int64_t ns) { return (float)tg_ns_to_ms(tg_max(ns, 0)); }
static float count_or_nan(int64_t count) { return count < 0 ? NAN : (float)count; }

/* The gaps that are not between events that came together, up to a length. */
typedef struct {
    int64_t count, sum_us;
} pauses;

static pauses pauses_up_to(const tg_record *record, int64_t longest_us) {
    pauses found = {0};
    for (size_t i = 0; i < record->gap_count; i++) {
        int64_t gap_us = record->gaps_us[i];
        bool counts = gap_us >= TOGETHER_US && gap_us <= longest_us;
        found.count += counts;
        found.sum_us += counts ? gap_us : 0;
    }
    return found;
}

static void find_stalls(const tg_record *record, int64_t usual_us, tg_sketch *call) {
    int64_t least_us = tg_max(SHORTEST_STALL_US, STALL_TIMES_USUAL * usual_us), at_us = 0, longest_us = 0;
    for (size_t i = 0; i < record->gap_count; i++) {
        int64_t gap_us = record->gaps_us[i];
        at_us += gap_us;
        if (gap_us < least_us) {
            longest_us = tg_max(longest_us, gap_us);
            continue;
        }
        call->stalls++;
        call->stall_ms += (float)(gap_us - usual_us) / 1e3F;
        if (at_us * TG_US <= record->ttfa_ns - record->ttft_ns) call->reasoning_stall_ms = call->stall_ms;
    }
    call->longest_gap_ms = (float)longest_us / 1e3F;
    float silence_ms = call->span_ms - (float)(at_us + usual_us) / 1e3F;
    if (silence_ms * 1e3F >= (float)least_us) { /* before a timeout, or before the end marker */
        call->stalls++;
        call->stall_ms += silence_ms;
    }
    call->stall_ms = fminf(call->stall_ms, call->span_ms);
}

/* The first clump takes as long to fill as any other, which tells a buffer from a quick stream that stalls. */
static bool comes_in_clumps(const tg_sketch *call, pauses all, float pause_ms, float held_steps) {
    float held_ms = held_steps * (float)all.count * pause_ms / (call->steps - held_steps);
    if (call->steps < FEWEST_STEPS_FOR_A_SHAPE || !(held_ms >= SHORTEST_HOLD_MS) || call->wait_ms < held_ms / 3 ||
        call->wait_ms < pause_ms / 2)
        return false;
    if (call->blur_ms > pause_ms / 2) return false; /* We read late, and so made the clumps ourselves. */
    bool has_large_events =
        call->steps >= TOKENS_IN_A_LARGE_EVENT * (call->gaps + 1) && pause_ms >= PAUSE_AFTER_A_LARGE_EVENT_MS;
    return has_large_events || (float)all.count <= 0.4F * call->gaps;
}

static void read_gaps(const tg_record *record, tg_sketch *call) {
    pauses all = pauses_up_to(record, INT64_MAX);
    pauses usual = all.count ? pauses_up_to(record, 2 * all.sum_us / all.count) : all;
    int64_t usual_us = usual.count ? usual.sum_us / usual.count : 0;
    size_t together = 0;
    while (together < record->gap_count && record->gaps_us[together] < TOGETHER_US) together++;
    float held_steps = (float)(together + 1) * (call->steps + 1) / (call->gaps + 1) - 1;
    if (all.count && comes_in_clumps(call, all, (float)usual_us / 1e3F, held_steps)) {
        call->held_steps = held_steps;
        call->flow = TG_FLOW_CLUMPED;
        call->pause_ms = (float)usual_us / 1e3F;
    } else if (all.count * 2 < (int64_t)record->gap_count && all.count <= 2) {
        usual_us = 0;
    }
    find_stalls(record, usual_us, call);
}

/* Not one whose clumps account for its wait by themselves. */
static bool comes_at_once(const tg_record *record, const tg_sketch *call) {
    float pace_ms = (call->span_ms - call->stall_ms) / call->steps;
    if (call->held_steps * tg_sketch_pace_ms(call) * 2 > call->wait_ms) return false;
    if (pace_ms >= TG_HURRIED_PACE_MS || call->span_ms * 4 > call->wait_ms || call->blur_ms * 2 > call->wait_ms)
        return false;
    return pace_ms * 1e3F < TOGETHER_US || (float)pauses_up_to(record, INT64_MAX).count < 0.4F * call->gaps;
}

static void read_output(const tg_record *record, tg_sketch *call) {
    bool reasoning_is_unseen = record->tokens.reasoning > 0 && record->ttfa_ns == record->ttft_ns;
    call->unseen_tokens = reasoning_is_unseen ? (float)record->tokens.reasoning : 0;
    call->gaps = (float)record->gap_count;
    call->steps = fmaxf(call->gaps, call->output_tokens - call->unseen_tokens - 1);
    call->chars = count_or_nan(record->chars - tg_max(record->first_chars, 0));
    call->has_answer = record->ttfa_ns >= 0 || tg_record_hit_token_limit(record);
    if (record->ttfa_ns >= 0)
        call->reasoning_ms = fminf(ms_or_zero(record->ttfa_ns - record->ttft_ns), call->span_ms);
    else if (record->tokens.reasoning > 0 && call->has_answer)
        call->reasoning_ms = call->span_ms;

    call->flow = TG_FLOW_STEADY;
    if (record->gap_count) read_gaps(record, call);
    if (call->steps < FEWEST_STEPS_FOR_A_SHAPE - 1 || !comes_at_once(record, call)) return;
    call->flow = TG_FLOW_INSTANT;
    call->held_steps = 0;
}

static void read_labels(tg_slice labels, tg_sketch *call) {
    tg_json json = tg_json_over(labels);
    if (!tg_json_object(&json)) return;
    for (tg_slice key, value; tg_json_member(&json, &key);) {
        if (!tg_json_string(&json, &value)) continue;
        if (tg_slice_eq(key, TG_LIT(TG_LABEL_CACHE))) call->prefix_is_fresh = tg_slice_eq(value, TG_LIT("cold"));
        if (call->is_measured || !tg_slice_eq(key, TG_LIT(TG_LABEL_PROBE))) continue;
        for (tg_probe probe = TG_PROBE_ALONE; probe < TG_PROBE_COUNT; probe++)
            if (tg_slice_eq(value, tg_slice_of(tg_probe_names[probe]))) call->probe = probe;
    }
}

/* The names in llama.cpp's `timings`, vLLM's `metrics` and Server-Timing headers. */
static float *server_time_named(tg_slice name, tg_sketch *call) {
    const struct {
        tg_slice name;
        float *ms;
    } times[] = {{TG_LIT("queue"), &call->server_queue_ms},
                 {TG_LIT("queue_time_ms"), &call->server_queue_ms},
                 {TG_LIT("load"), &call->server_load_ms},
                 {TG_LIT("prefill"), &call->server_prefill_ms},
                 {TG_LIT("prompt_ms"), &call->server_prefill_ms}};
    for (size_t i = 0; i < TG_COUNT(times); i++)
        if (tg_slice_eq(name, times[i].name)) return times[i].ms;
    return NULL;
}

static void read_server(tg_slice server, tg_sketch *call) {
    tg_json json = tg_json_over(server);
    if (!tg_json_object(&json)) return;
    for (tg_slice key; tg_json_member(&json, &key);) {
        if (!tg_json_object(&json)) continue;
        for (double ms; tg_json_member(&json, &key);) {
            float *time = server_time_named(key, call);
            if (tg_json_number(&json, &ms) && time && ms >= 0) *time = (float)fmin(ms, call->wait_ms);
        }
    }
}

static bool is_named(tg_slice attempt, const char *key, const char *name) {
    return tg_slice_eq(tg_unquoted(tg_json_at(attempt, key)), tg_slice_of(name));
}

static tg_loss loss_of(bool is_error, bool was_refused) {
    return !is_error ? TG_LOSS_SILENCE : was_refused ? TG_LOSS_REFUSAL : TG_LOSS_FAILURE;
}

/* Each attempt before the one that answered costs the time until the next began. That is taken off the wait, so that
 * the upstream which answered is judged by its own time. */
static void lose(tg_sketch *call, tg_slice upstream, tg_loss loss, double until_next_ms, float *worst_ms) {
    float ms = (float)fmin(fmax(until_next_ms, 0), call->wait_ms);
    call->lost_ms[loss] += ms;
    call->wait_ms -= ms;
    call->sent_at_ms += ms;
    if (ms <= *worst_ms) return;
    *worst_ms = ms;
    call->worst_loss = loss;
    tg_safe_copy(upstream, call->lost_on, sizeof call->lost_on);
}

static bool gave_the_reply(tg_slice attempt) {
    return is_named(attempt, "outcome", tg_outcome_names[TG_OK]) ||
           (!is_named(attempt, "outcome", tg_outcome_names[TG_CANCELLED]) &&
            tg_json_number_at(attempt, "ttft_ms") >= 0);
}

static void read_attempts(tg_slice attempts, tg_sketch *call) {
    tg_json json = tg_json_over(attempts);
    if (!tg_json_array(&json) || !tg_json_item(&json)) return;
    float worst_ms = 0;
    tg_buf name = {0};
    for (tg_slice attempt = tg_json_skip(&json), next; tg_json_item(&json) && !gave_the_reply(attempt);
         attempt = next) {
        next = tg_json_skip(&json);
        bool was_refused = is_named(attempt, "error", tg_fault_names[TG_FAULT_RATE_LIMITED]) ||
                           tg_json_number_at(attempt, "status") == 429;
        name.len = 0;
        tg_json_add_text(tg_json_at(attempt, "upstream"), &name);
        lose(call, tg_buf_slice(&name), loss_of(is_named(attempt, "outcome", tg_outcome_names[TG_ERROR]), was_refused),
             tg_json_number_at(next, "start_ms") - tg_json_number_at(attempt, "start_ms"), &worst_ms);
    }
    tg_buf_deinit(&name);
}

/* The same, of a record that was never stored. */
static void read_tries(const tg_record *record, tg_sketch *call) {
    float worst_ms = 0;
    for (size_t i = 0; i + 1 < record->try_count && !record->tries[i].answered; i++) {
        const tg_record_attempt *attempt = &record->tries[i];
        bool was_refused = attempt->error == TG_FAULT_RATE_LIMITED || attempt->status == 429;
        lose(call, tg_slice_of(attempt->upstream), loss_of(attempt->outcome == TG_ERROR, was_refused),
             tg_ns_to_ms(attempt[1].start_ns - attempt->start_ns), &worst_ms);
    }
}

tg_sketch tg_sketch_of(const tg_record *record) {
    int64_t e2e_ns = tg_max(record->e2e_ns, 0), first_ns = record->ttft_ns < 0 ? e2e_ns : record->ttft_ns;
    int64_t client_ns = record->closed_loop ? 0 : tg_min(tg_max(record->lag_ns, 0), first_ns);
    int64_t connect_ns = tg_min(tg_max(record->connect_ns, 0), first_ns - client_ns);
    if (record->phase == TG_PHASE_CONNECT) connect_ns = first_ns - client_ns;
    tg_sketch call = {
        .sent_at_ms = record->start_us < 0 ? NAN : (double)record->start_us / 1e3 + tg_ns_to_ms(client_ns + connect_ns),
        .target = (uint32_t)tg_mix_text(tg_mix_text(0, tg_buf_slice(&record->model)), tg_buf_slice(&record->upstream)),
        .outcome = record->outcome,
        .error = record->error,
        .status = (int32_t)record->status,
        .flow = record->outcome == TG_OK ? TG_FLOW_WHOLE : TG_FLOW_NONE,
        .is_measured = !record->warmup,
        .is_streamed = record->ttft_ns >= 0 || (record->streamed && record->outcome != TG_OK),
        .client_fault = record->client_fault,
        .client_ms = ms_or_zero(client_ns),
        .connect_ms = ms_or_zero(connect_ns),
        .wait_ms = ms_or_zero(first_ns - client_ns - connect_ns),
        .span_ms = ms_or_zero(e2e_ns - first_ns),
        .cap_ms = ms_or_zero(record->cap_wait_ns),
        .blur_ms = ms_or_zero(record->blur_ns),
        .input_tokens = count_or_nan(record->tokens.input < 0 ? record->target_input_tokens : record->tokens.input),
        .cached_tokens = count_or_nan(record->tokens.cached),
        .prefix_tokens = (float)tg_max(record->prefix_tokens, 0),
        .output_tokens = count_or_nan(record->tokens.output),
        .server_queue_ms = NAN,
        .server_load_ms = NAN,
        .server_prefill_ms = NAN,
        .ahead = NAN,
        .company = NAN,
        .weight = 1,
    };
    if (record->attempts.len)
        read_attempts(tg_buf_slice(&record->attempts), &call);
    else
        read_tries(record, &call);
    if (record->ttft_ns >= 0) read_output(record, &call);
    read_labels(tg_buf_slice(&record->labels), &call);
    read_server(tg_buf_slice(&record->server), &call);
    return call;
}
