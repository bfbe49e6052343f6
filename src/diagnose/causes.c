#include "diagnose/causes.h"

#include <math.h>

#include "base/units.h"
#include "diagnose/undelayed.h"

#define MS(value) tg_show_ms(value).text
#define PERCENT(value) tg_show_percent(value).text
#define NUMBER(value) tg_show_count(llround(value)).text

typedef double call_value(const tg_split_call *each);

/* Over the measured calls that had output. `value` gives NaN for one that does not count. */
static double quantile_of(const tg_case *seen, call_value *value, double share) {
    tg_series series = {0};
    TG_EACH_CALL (each, seen->split)
        if (each->call->is_measured && tg_sketch_was_served(each->call))
            tg_series_add(&series, value(each), each->call->weight);
    double found = tg_series_quantile(&series, share);
    tg_series_deinit(&series);
    return found;
}

static double median_of(const tg_case *seen, call_value *value) { return quantile_of(seen, value, 0.5); }
static double share_of_requests(const tg_case *seen, int64_t count) {
    return (double)count / (double)seen->tally->total;
}

static double wait_ms(const tg_split_call *each) { return each->call->wait_ms; }
static double usual_wait_ms(const tg_split_call *each) {
    return tg_parts_sum(&each->before, TG_ANOMALY_COUNT, TG_CAUSE_COUNT);
}

static double input_tokens(const tg_split_call *each) { return each->call->input_tokens; }
static double output_tokens(const tg_split_call *each) { return each->call->output_tokens; }
static double gap_ms(const tg_split_call *each) { return tg_sketch_pace_ms(each->call); }

static void add_effect(const tg_case *seen, tg_finding *finding) {
    tg_finding_add_figure(finding, "affected_share", seen->effect.share);
    tg_finding_add_figure(finding, "added_p50_ms", seen->effect.median_ms);
    tg_finding_add_figure(finding, "added_max_ms", seen->effect.longest_ms);
}

static void add_server_state(const tg_case *seen, tg_finding *finding) {
    const tg_server_facts *server = &seen->split->server;
    tg_finding_add_figure(finding, "server_running_max", server->running_max);
    tg_finding_add_figure(finding, "server_kv_cache_use_max", server->kv_cache_max);
    tg_finding_add_figure(finding, "server_preemptions", server->preemptions);
    tg_finding_add_figure(finding, "server_gpu_use_mean", server->gpu_mean);
}

static bool touches_many(const tg_case *seen) { return seen->effect.share >= 0.05 && seen->effect.calls >= 3; }
static bool touches_a_quarter(const tg_case *seen) { return seen->effect.share >= 0.25 && seen->effect.calls >= 3; }
static bool touches_some(const tg_case *seen) { return seen->effect.share >= 0.01 && seen->effect.calls >= 2; }
static bool touches_any(const tg_case *seen) { return seen->effect.calls > 0; }

static bool server_has_queue(const tg_case *seen) {
    return seen->split->server.waiting_share >= 0.5 && seen->split->server.waiting_mean >= 1;
}

static double unqueued_wait_ms(const tg_split_call *each) {
    return each->call->wait_ms - each->before.of[TG_CAUSE_QUEUEING];
}

/* Those that never had output count too: under overload they are most. */
static double in_flight_p90(const tg_case *seen) {
    tg_series series = {0};
    TG_EACH_CALL (each, seen->split)
        if (each->call->is_measured) tg_series_add(&series, each->call->ahead + 1, each->call->weight);
    double found = tg_series_quantile(&series, 0.9);
    tg_series_deinit(&series);
    return found;
}

static double streams_at_once(const tg_split_call *each) { return round((double)each->call->company) + 1; }

/* Other numbers of slots can fit the waits nearly as well, above all where calls are cut off. So the number is given
 * only if just so many streams were seen side by side, or if it is one and nearly every call was answered. */
static double slots_shown(const tg_case *seen) {
    double slots = (double)seen->split->slots, streams = quantile_of(seen, streams_at_once, 0.95);
    bool is_one_in_turn = slots == 1 && isnan(streams) && share_of_requests(seen, seen->tally->outcomes[TG_OK]) >= 0.9;
    return streams == slots || is_one_in_turn ? slots : NAN;
}

static void state_timeouts_in_queue(const tg_case *seen, double load, tg_finding *finding) {
    const tg_split *split = seen->split;
    double total = (double)seen->tally->total, served_ms = median_of(seen, wait_ms);
    tg_buf early = {0};
    if (split->shut_out_early > 0)
        tg_buf_printf(&early,
                      "; another %s time out before the server's first output, when it may also have been starting",
                      PERCENT(split->shut_out_early / total));
    tg_finding_state(finding,
                     "With %s under way, %s of the requests time out before any output while others are served, and "
                     "those wait typically %s for theirs%s.",
                     NUMBER(load), PERCENT(split->shut_out / total), MS(served_ms), tg_buf_str(&early));
    tg_buf_deinit(&early);
    tg_finding_add_figure(finding, "timed_out_waiting_share", split->shut_out / total);
    tg_finding_add_figure(finding, "served_wait_p50_ms", served_ms);
}

static void state_timeouts_behind_streams(const tg_case *seen, double load, tg_finding *finding) {
    double share = seen->split->behind_streams / (double)seen->tally->total;
    tg_finding_state(finding,
                     "With %s under way and about %s streaming at a time, %s of the requests time out in line behind "
                     "the others, before any output.",
                     NUMBER(load), NUMBER(seen->split->most_streams), PERCENT(share));
    tg_finding_add_figure(finding, "timed_out_waiting_share", share);
}

static void describe_queueing(const tg_case *seen, tg_finding *finding) {
    const tg_split *split = seen->split;
    const tg_effect *effect = &seen->effect;
    double load = in_flight_p90(seen), unqueued_ms = median_of(seen, unqueued_wait_ms), slots = slots_shown(seen);
    finding->basis = split->queue_is_reported || server_has_queue(seen) ? TG_SERVER_REPORTED : TG_INFERRED;
    if (effect->calls <= 0)
        tg_finding_state(finding, "The server reports %s requests waiting on average, but not for how long.",
                         tg_show_number(split->server.waiting_mean).text);
    else if (isnan(slots) && split->behind_streams > split->shut_out)
        state_timeouts_behind_streams(seen, load, finding);
    else if (split->own_wait_is_unseen || (isnan(slots) && split->shut_out > 0))
        state_timeouts_in_queue(seen, load, finding);
    else if (!isnan(slots))
        tg_finding_state(finding,
                         "The server runs %zu at a time with %s under way, so %s of the requests queue, typically for "
                         "%s; without that the wait is %s.",
                         split->slots, NUMBER(load), PERCENT(effect->share), MS(effect->median_ms), MS(unqueued_ms));
    else if (split->slots)
        tg_finding_state(finding,
                         "With %s under way, %s of the requests wait for others to end, typically for %s; the records "
                         "do not show how many the server runs at a time.",
                         NUMBER(load), PERCENT(effect->share), MS(effect->median_ms));
    else if (split->wait_by_load.rises)
        tg_finding_state(finding,
                         "The wait for the first output grows with the load: %s of the requests wait typically %s more "
                         "than the %s at light load.",
                         PERCENT(effect->share), MS(effect->median_ms), MS(unqueued_ms));
    else
        tg_finding_state(finding, "The server reports a queue, in which %s of the requests wait, typically for %s.",
                         PERCENT(effect->share), MS(effect->median_ms));
    if (split->own_wait_is_unseen) {
        tg_finding_add_figure(finding, "affected_share", effect->share);
    } else {
        add_effect(seen, finding);
        if (effect->calls > 0 && (!split->slots || !isnan(slots)))
            tg_finding_add_figure(finding, "wait_without_queue_ms", unqueued_ms);
    }
    tg_finding_add_figure(finding, "in_flight_p90", load);
    tg_finding_add_figure_or_null(finding, "slots", slots);
    tg_finding_add_figure(finding, "server_waiting_mean", split->server.waiting_mean);
    tg_finding_add_figure(finding, "server_queue_mean_ms", split->server.queue_mean_ms);
    add_server_state(seen, finding);
    if (effect->calls > 0) tg_note_undelayed_misses(seen, "the requests that were served at once", finding);
}

/* Every server that batches slows a little with its load, and so does a busy client. */
static bool slows_markedly(const tg_case *seen) {
    const tg_contrast *gaps = &seen->split->gap_by_load;
    double alone_ms = seen->split->gap_alone_ms;
    return touches_a_quarter(seen) && gaps->high_effect > fmax(1.5 * alone_ms, fmin(alone_ms + 5, 3 * alone_ms));
}

static void describe_contention(const tg_case *seen, tg_finding *finding) {
    const tg_contrast *gaps = &seen->split->gap_by_load;
    finding->basis = TG_INFERRED;
    tg_finding_state(finding, "Output slows with the load: a token takes %s with %s streams at once, and %s with %s.",
                     MS(gaps->high_effect), NUMBER(gaps->high_reason + 1), MS(gaps->low_effect),
                     NUMBER(gaps->low_reason + 1));
    add_effect(seen, finding);
    tg_finding_add_figure(finding, "gap_loaded_ms", gaps->high_effect);
    tg_finding_add_figure(finding, "streams_loaded", gaps->high_reason + 1);
    tg_finding_add_figure(finding, "gap_light_ms", gaps->low_effect);
    tg_finding_add_figure(finding, "streams_light", gaps->low_reason + 1);
    add_server_state(seen, finding);
    tg_note_undelayed_misses(seen, "the requests that were not slowed", finding);
}

static double held_pause_ms(const tg_split_call *each) {
    return each->call->flow == TG_FLOW_CLUMPED ? (each->call->held_steps + 1) * gap_ms(each) : NAN;
}
static double clump_tokens(const tg_split_call *each) {
    return each->call->flow == TG_FLOW_CLUMPED ? each->call->held_steps + 1 : NAN;
}
static double instant_span_ms(const tg_split_call *each) {
    return each->call->flow == TG_FLOW_INSTANT ? each->call->span_ms : NAN;
}
static double instant_wait_ms(const tg_split_call *each) {
    return each->call->flow == TG_FLOW_INSTANT ? each->call->wait_ms : NAN;
}
static double is_clumped(const tg_split_call *each) {
    return each->before.of[TG_CAUSE_BUFFERING] > 0 ? (double)(each->call->flow == TG_FLOW_CLUMPED) : NAN;
}

static void describe_buffering(const tg_case *seen, tg_finding *finding) {
    add_effect(seen, finding);
    if (median_of(seen, is_clumped) > 0) {
        double pause_ms = median_of(seen, held_pause_ms), tokens = median_of(seen, clump_tokens);
        finding->basis = TG_OBSERVED;
        tg_finding_state(finding,
                         "Output arrives in clumps of about %s tokens every %s, so something on the way holds it back.",
                         NUMBER(tokens), MS(pause_ms));
        tg_finding_add_figure(finding, "clump_tokens", tokens);
        tg_finding_add_figure(finding, "pause_ms", pause_ms);
        return;
    }
    double span_ms = median_of(seen, instant_span_ms), first_ms = median_of(seen, instant_wait_ms);
    finding->basis = TG_INFERRED;
    tg_finding_state(
        finding,
        "Nothing arrives for %s and then the whole stream does within %s, so something on the way holds it back.",
        MS(first_ms), MS(span_ms));
    tg_finding_add_figure(finding, "wait_p50_ms", first_ms);
    tg_finding_add_figure(finding, "stream_p50_ms", span_ms);
    tg_finding_add_figure(finding, "wait_per_output_token_ms",
                          seen->split->wait_by_output.rises ? tg_contrast_slope(&seen->split->wait_by_output) : NAN);
}

/* The upstream on which the most time was lost in this way. A weighted vote, which is sure of one that has half. */
static const char *worst_upstream(const tg_case *seen, tg_loss loss, bool *is_only_one) {
    const char *name = NULL;
    double lead_ms = 0;
    *is_only_one = true;
    TG_EACH_CALL (each, seen->split) {
        const tg_sketch *call = each->call;
        if (!call->is_measured || call->worst_loss != loss || !call->lost_on[0]) continue;
        bool agrees = !name || strcmp(name, call->lost_on) == 0;
        *is_only_one &= agrees;
        lead_ms += (agrees ? 1.0 : -1.0) * call->lost_ms[loss] * call->weight;
        if (name && lead_ms >= 0) continue;
        name = call->lost_on;
        lead_ms = fabs(lead_ms);
    }
    return name;
}

static void describe_lost_attempts(const tg_case *seen, tg_loss loss, tg_finding *finding) {
    static const char *const ends[TG_LOSS_COUNT] = {"stayed silent", "was refused as over a rate limit", "failed"};
    bool is_only_one;
    const char *upstream = worst_upstream(seen, loss, &is_only_one);
    tg_buf where = {0};
    if (upstream) tg_buf_printf(&where, ", at the upstream \"%s\"%s", upstream, is_only_one ? "" : " among others");
    finding->basis = TG_OBSERVED;
    tg_finding_state(finding, "%s of the requests lose typically %s on an earlier attempt that %s%s.",
                     PERCENT(seen->effect.share), MS(seen->effect.median_ms), ends[loss], tg_buf_str(&where));
    tg_buf_deinit(&where);
    add_effect(seen, finding);
    finding->consumer_next = loss == TG_LOSS_SILENCE
                                 ? "Give the route a hedge or a shorter deadline, or put another target first."
                                 : "Read attempts in the slow records, and put another target first.";
}

static bool stalls_are_lost_attempts(const tg_case *seen) {
    double lost_ms = 0, all_ms = 0;
    TG_EACH_CALL (each, seen->split) {
        if (!each->call->is_measured) continue;
        lost_ms += (double)each->call->lost_ms[TG_LOSS_SILENCE] * each->call->weight;
        all_ms += (each->before.of[TG_CAUSE_STALLS] + each->after.of[TG_CAUSE_STALLS]) * each->call->weight;
    }
    return lost_ms * 2 > all_ms;
}

static double stalls_in_output(const tg_split_call *each) {
    double before_ms = each->before.of[TG_CAUSE_STALLS], after_ms = each->after.of[TG_CAUSE_STALLS];
    return before_ms + after_ms > 0 ? (double)(after_ms > before_ms) : NAN;
}

static void describe_stalls(const tg_case *seen, tg_finding *finding) {
    if (stalls_are_lost_attempts(seen)) {
        describe_lost_attempts(seen, TG_LOSS_SILENCE, finding);
        return;
    }
    bool in_output = median_of(seen, stalls_in_output) > 0;
    finding->basis = in_output ? TG_OBSERVED : TG_INFERRED;
    double usual_ms = median_of(seen, in_output ? gap_ms : usual_wait_ms);
    tg_finding_state(
        finding,
        in_output ? "%s of the requests fall silent during their output, typically for %s, where a token takes %s."
                  : "%s of the requests hang before their first output, typically for %s on top of the usual %s, and "
                    "neither load nor length explains it.",
        PERCENT(seen->effect.share), MS(seen->effect.median_ms), MS(usual_ms));
    add_effect(seen, finding);
    tg_finding_add_figure(finding, in_output ? "usual_gap_ms" : "usual_wait_ms", usual_ms);
    add_server_state(seen, finding);
}

static void describe_cold_start(const tg_case *seen, tg_finding *finding) {
    double later_ms = median_of(seen, usual_wait_ms);
    finding->basis = seen->split->load_is_reported ? TG_SERVER_REPORTED : TG_INFERRED;
    tg_finding_state(finding, "The first request after idleness waits up to %s more than the %s of later ones%s.",
                     MS(seen->effect.longest_ms), MS(later_ms),
                     seen->effect.share > 0 ? "" : "; that was over before the measured requests began");
    add_effect(seen, finding);
    tg_finding_add_figure(finding, "cold_requests", seen->effect.calls);
    tg_finding_add_figure(finding, "usual_wait_ms", later_ms);
}

/* Over the measured calls: the share that missed, and how many tokens a miss is. */
static double missed_share(const tg_case *seen, double *tokens) {
    tg_series missed = {0};
    double all = 0;
    TG_EACH_CALL (each, seen->split) {
        if (!each->call->is_measured || each->call->outcome != TG_OK) continue;
        double count = tg_split_missed_tokens(seen->split, each->call);
        all += each->call->weight;
        if (count > 0) tg_series_add(&missed, count, each->call->weight);
    }
    double share = missed.weight / all;
    *tokens = tg_series_take_median(&missed);
    return share;
}

static double is_fresh_by_choice(const tg_split_call *each) { return each->call->prefix_is_fresh; }

static bool prefix_is_not_cached(const tg_case *seen) {
    double tokens;
    return !seen->split->wait_by_prompt.was_tested && quantile_of(seen, is_fresh_by_choice, 1) < 1 &&
           missed_share(seen, &tokens) > 0.5 && tokens * 2 > median_of(seen, input_tokens);
}

static void describe_cache_miss(const tg_case *seen, tg_finding *finding) {
    const tg_prompt_tally *prompts = &seen->tally->prompts;
    double tokens, share = missed_share(seen, &tokens),
                   hit_rate = (double)prompts->cache_hits / (double)prompts->cache_reports;
    finding->basis = prompts->cache_reports ? TG_SERVER_REPORTED : TG_INFERRED;
    if (seen->effect.calls > 0)
        tg_finding_state(finding,
                         "%s of the requests compute a prefix of %s tokens again that the cache could hold, which "
                         "typically costs %s.",
                         PERCENT(share), NUMBER(tokens), MS(seen->effect.median_ms));
    else if (share > 0)
        tg_finding_state(
            finding,
            "%s of the requests do not find their prefix of %s tokens in the cache; what that costs was not seen.",
            PERCENT(share), NUMBER(tokens));
    else
        tg_finding_state(finding, "Only %s of the requests find any of their prompt in the cache.", PERCENT(hit_rate));
    if (seen->effect.calls > 0) add_effect(seen, finding);
    tg_finding_add_figure(finding, "missed_tokens", tokens);
    tg_finding_add_figure(finding, "cache_hit_rate", hit_rate);
    tg_finding_add_figure(finding, "wait_fresh_prompt_ms", seen->split->fresh_prompt_ms);
    tg_finding_add_figure(finding, "wait_repeated_prompt_ms", seen->split->repeated_prompt_ms);
}

static int64_t refusals(const tg_case *seen) { return seen->tally->faults[TG_FAULT_RATE_LIMITED].count; }
static int64_t other_failures(const tg_case *seen) {
    return tg_max(tg_tally_failed(seen->tally) - refusals(seen) - seen->tally->client.exhausted, 0);
}
static bool are_many(const tg_case *seen, int64_t failures) {
    return failures > 0 && share_of_requests(seen, failures) >= 0.01;
}
static bool is_often_refused(const tg_case *seen) { return are_many(seen, refusals(seen)) || touches_some(seen); }
static bool often_fails(const tg_case *seen) { return are_many(seen, other_failures(seen)) || touches_some(seen); }
/* These two causes take time only in a gateway's earlier attempts. */
static bool is_mostly_attempts(const tg_case *seen, int64_t failures) { return seen->effect.calls > (double)failures; }

static void describe_rate_limit(const tg_case *seen, tg_finding *finding) {
    if (is_mostly_attempts(seen, refusals(seen))) {
        describe_lost_attempts(seen, TG_LOSS_REFUSAL, finding);
        return;
    }
    double ok_per_s = (double)seen->tally->outcomes[TG_OK] / tg_tally_seconds(seen->tally);
    finding->basis = TG_OBSERVED;
    tg_finding_state(finding, "%s of %s requests were refused as over a rate limit, while %s a second succeeded.",
                     tg_show_count(refusals(seen)).text, tg_show_count(seen->tally->total).text,
                     tg_show_number(ok_per_s).text);
    tg_finding_add_figure(finding, "affected_share", share_of_requests(seen, refusals(seen)));
    tg_finding_add_figure(finding, "refused_requests", (double)refusals(seen));
    tg_finding_add_figure(finding, "ok_per_s", ok_per_s);
}

static void describe_errors(const tg_case *seen, tg_finding *finding) {
    if (is_mostly_attempts(seen, other_failures(seen))) {
        describe_lost_attempts(seen, TG_LOSS_FAILURE, finding);
        return;
    }
    const tg_tally *tally = seen->tally;
    tg_fault commonest = TG_FAULT_NONE;
    for (tg_fault fault = 0; fault < TG_FAULT_COUNT; fault++)
        if (fault != TG_FAULT_RATE_LIMITED && tally->faults[fault].count > tally->faults[commonest].count)
            commonest = fault;
    const tg_fault_tally *fault = &tally->faults[commonest];
    bool mostly_timeouts = tally->outcomes[TG_TIMEOUT] > fault->count;
    tg_buf kind = {0};
    if (mostly_timeouts)
        tg_buf_add_str(&kind, "by timing out");
    else if (fault->status >= 300)
        tg_buf_printf(&kind, "with an HTTP error, the first being %d", (int)fault->status);
    else
        tg_buf_printf(&kind, "with the error \"%s\"", commonest ? tg_fault_names[commonest] : "unnamed");
    finding->basis = TG_OBSERVED;
    tg_finding_state(finding, "%s of %s requests failed, most often %s.", tg_show_count(other_failures(seen)).text,
                     tg_show_count(tally->total).text, tg_buf_str(&kind));
    tg_buf_deinit(&kind);
    if (mostly_timeouts)
        finding->consumer_next = "Raise --timeout (in a gateway, the route's deadline) and run again, to see how long "
                                 "these requests take and where they wait.";
    tg_finding_add_figure(finding, "affected_share", share_of_requests(seen, other_failures(seen)));
    tg_finding_add_figure(finding, "failed_requests", (double)other_failures(seen));
    tg_finding_add_figure(finding, "timeouts", (double)tally->outcomes[TG_TIMEOUT]);
    tg_finding_add_figure(finding, "first_status",
                          !mostly_timeouts && fault->status >= 300 ? (double)fault->status : NAN);
}

static void describe_connections(const tg_case *seen, tg_finding *finding) {
    static const char *const keys[TG_CONNECT_PARTS] = {"connect_p50_ms", "dns_p50_ms", "tcp_p50_ms", "tls_p50_ms"};
    finding->basis = TG_OBSERVED;
    tg_finding_state(finding, "%s of the requests wait for a new connection, typically for %s.",
                     PERCENT(seen->effect.share), MS(seen->effect.median_ms));
    add_effect(seen, finding);
    for (size_t i = 0; i < TG_CONNECT_PARTS; i++)
        tg_finding_add_figure(finding, keys[i], tg_histogram_percentile(&seen->tally->connect_ms[i], TG_WHOLE / 2));
}

static bool client_is_at_fault(const tg_case *seen) {
    return touches_many(seen) || are_many(seen, seen->tally->client.exhausted);
}
static double held_by_cap(const tg_split_call *each) {
    return each->before.of[TG_CAUSE_CLIENT] > 10 ? each->call->cap_ms / each->before.of[TG_CAUSE_CLIENT] : NAN;
}

static void describe_client(const tg_case *seen, tg_finding *finding) {
    const tg_client_tally *client = &seen->tally->client;
    finding->basis = TG_OBSERVED;
    if (share_of_requests(seen, client->exhausted) > seen->effect.share)
        tg_finding_state(finding, "%s requests failed because the client ran out of open files or ports.",
                         tg_show_count(client->exhausted).text);
    else if (median_of(seen, held_by_cap) > 0.5)
        tg_finding_state(finding,
                         "%s of the requests wait in the client under its cap on concurrency, typically for %s, before "
                         "the server sees them.",
                         PERCENT(seen->effect.share), MS(seen->effect.median_ms));
    else
        tg_finding_state(
            finding,
            "The client itself is late for %s of the requests, typically by %s, which is not the server's time.",
            PERCENT(seen->effect.share), MS(seen->effect.median_ms));
    add_effect(seen, finding);
    tg_finding_add_figure(finding, "held_by_cap_requests", (double)client->held_by_cap);
    tg_finding_add_figure(finding, "exhausted_requests", (double)client->exhausted);
}

static void describe_prefill(const tg_case *seen, tg_finding *finding) {
    const tg_split *split = seen->split;
    const tg_contrast *prompts = &split->wait_by_prompt;
    double tokens = median_of(seen, input_tokens);
    finding->basis = prompts->rises ? TG_INFERRED : TG_SERVER_REPORTED;
    if (prompts->rises)
        tg_finding_state(
            finding,
            "The wait for the first output follows the prompt's length: %s for %s uncached tokens, against %s for %s.",
            MS(prompts->high_effect), NUMBER(prompts->high_reason), MS(fmax(prompts->low_effect, 0)),
            NUMBER(prompts->low_reason));
    else
        tg_finding_state(finding, "The server reports typically %s for reading the prompt.",
                         MS(seen->effect.median_ms));
    add_effect(seen, finding);
    tg_finding_add_figure(finding, "input_tokens_p50", tokens);
    tg_finding_add_figure(finding, "per_1000_tokens_ms", prompts->rises ? 1e3 * tg_contrast_slope(prompts) : NAN);
    tg_finding_add_figure(finding, "wait_fresh_prompt_ms", split->fresh_prompt_ms);
    tg_finding_add_figure(finding, "wait_repeated_prompt_ms", split->repeated_prompt_ms);
}

static double is_opaque(const tg_split_call *each) { return tg_sketch_is_opaque(each->call); }

static void describe_decode(const tg_case *seen, tg_finding *finding) {
    const tg_split *split = seen->split;
    bool is_hidden = median_of(seen, is_opaque) > 0 && split->wait_by_output.rises;
    double tokens = median_of(seen, output_tokens);
    double token_ms =
        is_hidden ? tg_contrast_slope(&split->wait_by_output) : fmin(median_of(seen, gap_ms), split->gap_alone_ms);
    double output_ms = is_hidden ? tokens * token_ms : seen->effect.median_ms;
    finding->basis = split->gap_was_seen_alone && !is_hidden ? TG_OBSERVED : TG_INFERRED;
    tg_buf pace = {0};
    if (isfinite(token_ms)) tg_buf_printf(&pace, ", at %s a token", MS(token_ms));
    tg_finding_state(finding, "Making the output typically takes %s%s%s.", MS(output_ms), tg_buf_str(&pace),
                     is_hidden                   ? ", to judge by longer and shorter replies"
                     : split->gap_was_seen_alone ? ", even alone"
                                                 : "; no request ran alone, so load may have a part in that");
    tg_buf_deinit(&pace);
    tg_finding_add_figure(finding, "output_p50_ms", output_ms);
    tg_finding_add_figure(finding, "gap_ms", token_ms);
    tg_finding_add_figure(finding, "output_tokens_p50", tokens);
    tg_finding_add_figure(finding, "output_tokens_p95", quantile_of(seen, output_tokens, 0.95));
    add_server_state(seen, finding);
}

static double unseen_tokens(const tg_split_call *each) { return each->call->unseen_tokens; }

static void describe_reasoning(const tg_case *seen, tg_finding *finding) {
    double unseen = median_of(seen, unseen_tokens);
    finding->basis = unseen > 0 ? TG_INFERRED : TG_OBSERVED;
    if (unseen > 0)
        tg_finding_state(finding,
                         "The model reasons unseen for %s tokens before its first output, which at its pace takes %s.",
                         NUMBER(unseen), MS(seen->effect.median_ms));
    else
        tg_finding_state(
            finding, "The first token comes after %s, but the model then typically reasons for %s before any answer.",
            MS(median_of(seen, wait_ms)), MS(seen->effect.median_ms));
    add_effect(seen, finding);
    tg_finding_add_figure(finding, "reasoning_tokens_mean",
                          seen->tally->tokens.reasoning > 0
                              ? (double)seen->tally->tokens.reasoning / (double)seen->tally->outcomes[TG_OK]
                              : NAN);
}

static double is_streamed(const tg_split_call *each) { return each->call->is_streamed; }

static bool slows_unseen(const tg_case *seen) {
    const tg_contrast *by_load = &seen->split->wait_by_load;
    return by_load->rises && !seen->split->slots && median_of(seen, is_streamed) < 1 &&
           median_of(seen, output_tokens) > 1;
}

static bool slows_markedly_unseen(const tg_case *seen) {
    const tg_contrast *by_load = &seen->split->wait_by_load;
    return slows_unseen(seen) && by_load->high_effect > 2 * by_load->low_effect && median_of(seen, wait_ms) > 100;
}

static void describe_unknown(const tg_case *seen, tg_finding *finding) {
    const tg_contrast *by_load = &seen->split->wait_by_load;
    finding->basis = TG_OBSERVED;
    if (slows_unseen(seen)) {
        tg_finding_state(finding,
                         "Replies take %s times as long under load, but without a stream a queue cannot be told from "
                         "slower decoding.",
                         tg_show_number(by_load->high_effect / by_load->low_effect).text);
        finding->consumer_next = "Run it again with streamed replies.";
    } else if (seen->was_probed) {
        tg_finding_state(finding,
                         "A rule is missed, but neither load nor length nor the cache explains the wait of typically "
                         "%s; what is inside it cannot be seen from outside.",
                         MS(seen->effect.median_ms));
        finding->consumer_next = "Measure from nearer the server, and compare another model or provider.";
    } else {
        tg_finding_state(finding, "A rule is missed, and these records do not show why; tailgate diagnose --url with "
                                  "the same flags runs the probes that may.");
    }
    tg_finding_add_figure(finding, "unexplained_p50_ms", seen->effect.median_ms);
    tg_finding_add_figure(finding, "unexplained_max_ms", seen->effect.longest_ms);
    tg_finding_add_figure(finding, "requests", (double)seen->tally->total);
    add_server_state(seen, finding);
}

const tg_cause tg_causes[TG_CAUSE_COUNT] = {
    [TG_CAUSE_QUEUEING] = {"queueing", 50, 0.5, touches_many, server_has_queue, describe_queueing,
                           "Halve the load and measure again; tailgate capacity finds the most that meets the rule. "
                           "Shorter replies free slots sooner.",
                           "Let more requests run at once (vLLM --max-num-seqs, llama.cpp --parallel, "
                           "OLLAMA_NUM_PARALLEL), or add a replica."},
    [TG_CAUSE_DECODE_CONTENTION] = {"decode_contention", 50, 0.5, slows_markedly, NULL, describe_contention,
                                    "Halve the concurrency and compare tpot, or spread the load over more endpoints.",
                                    "Cap the batch size, add a replica, or try a quantised model."},
    [TG_CAUSE_BUFFERING] =
        {"buffering", 40, 0.1, touches_many, NULL, describe_buffering,
         "Call the server directly, past any proxy, gateway or content filter, and without compression.",
         "Turn response buffering and compression off for event streams (nginx: proxy_buffering off; gzip off), and "
         "flush each event."},
    [TG_CAUSE_STALLS] = {"stalls", 250, 0, touches_some, NULL, describe_stalls,
                         "Set a deadline near the usual time and retry or hedge; give the provider the request ids of "
                         "the slow records.",
                         "Look for preemptions, long prefills that block the batch (try chunked prefill), garbage "
                         "collection and one bad replica."},
    [TG_CAUSE_COLD_START] =
        {"cold_start", 250, 1, touches_any, NULL, describe_cold_start,
         "Send a request ahead of need, and keep some traffic going; bench --cold-start times a restart.",
         "Keep the model loaded (a minimum of one replica; OLLAMA_KEEP_ALIVE), and warm it before it takes traffic."},
    [TG_CAUSE_CACHE_MISS] = {"cache_miss", 100, 0.5, touches_many, prefix_is_not_cached, describe_cache_miss,
                             "Put what never changes first in the prompt, byte for byte, and mark it for caching where "
                             "the API asks; bench --cache both shows the gain.",
                             "Turn prefix caching on, give it more memory, and route one prefix to one replica."},
    [TG_CAUSE_RATE_LIMIT] = {"rate_limit", 50, 0, is_often_refused, NULL, describe_rate_limit,
                             "Pace the requests below the limit and honour Retry-After, ask for a higher quota, or "
                             "fall back to another endpoint.",
                             "Raise this key's limit, or allow a larger burst."},
    [TG_CAUSE_CONNECTION_SETUP] =
        {"connection_setup", 25, 0.25, touches_a_quarter, NULL, describe_connections,
         "Reuse connections or use HTTP/2, and call from nearer the server.",
         "Keep connections alive for longer, resume TLS sessions, and check the listen backlog."},
    [TG_CAUSE_ERRORS] =
        {"errors", 50, 0, often_fails, NULL, describe_errors,
         "Read error_message in the records, and run again at a lower load to see whether the failures follow it.",
         "Look the failed records' times and request ids up in the server's log."},
    [TG_CAUSE_CLIENT] =
        {"client", 50, 0.5, client_is_at_fault, NULL, describe_client,
         "Raise or drop the --concurrency cap, raise --threads or the open-file limit, and run on an idle machine.",
         "Nothing yet: measure again once the client keeps up."},
    [TG_CAUSE_PREFILL] =
        {"prefill", 0, 0, NULL, NULL, describe_prefill,
         "Halve the prompt, or put its fixed part first so that it can be cached.",
         "Turn prefix caching on, raise the batch's token budget, or use a smaller model or more compute."},
    [TG_CAUSE_DECODE] = {"decode", 0, 0, NULL, NULL, describe_decode,
                         "Ask for a shorter answer and lower max_tokens, or try a smaller model.",
                         "Try speculative decoding, a quantised model, or hardware with more memory bandwidth."},
    [TG_CAUSE_REASONING] = {"reasoning", 0, 0, NULL, NULL, describe_reasoning,
                            "Lower the reasoning effort or its token budget, or use a model that does not reason.",
                            "Cap the thinking budget, or turn thinking off by default."},
    [TG_CAUSE_UNKNOWN] =
        {"unknown", 0, 0, slows_markedly_unseen, NULL, describe_unknown,
         "Run tailgate diagnose --url with this run's flags.",
         "Add --server-metrics, send a Server-Timing header, or export spans and use diagnose --spans."},
};
