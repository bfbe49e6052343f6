#include "diagnose/recent.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/units.h"
#include "diagnose/causes.h"
#include "diagnose/diagnosis.h"
#include "diagnose/ranking.h"
#include "diagnose/timeline.h"

enum { FEWEST_KEPT = 200, MOST_KEPT = 900, LONGEST_STRETCH = 1024, MISSES_TO_EXPLAIN = 5 };
static const double least_explained_share = 0.85;

struct tg_recent_call {
    tg_sketch sketch;
    int64_t at_ns;
    char unserved_why[16]; /* of a recommender's reply that the model did not rank */
};

void tg_recent_deinit(tg_recent_calls *recent) {
    free(recent->calls);
    *recent = (tg_recent_calls){0};
}

static void keep_last(tg_recent_calls *recent, size_t kept) {
    if (kept == recent->count) return;
    recent->left_out_at_ns = recent->calls[recent->count - kept - 1].at_ns;
    memmove(recent->calls, recent->calls + recent->count - kept, kept * sizeof *recent->calls);
    recent->count = kept;
}

/* Or each lane would keep for good what its busiest moment took. */
static void give_back_room(tg_recent_calls *recent, size_t needed) {
    if (recent->capacity <= 4 * needed) return;
    struct tg_recent_call *calls = tg_alloc(2 * needed, sizeof *calls);
    memcpy(calls, recent->calls, recent->count * sizeof *calls);
    free(recent->calls);
    recent->calls = calls;
    recent->capacity = 2 * needed;
}

void tg_recent_begin_period(tg_recent_calls *recent, int64_t kept_since_ns) {
    size_t kept = recent->count < MOST_KEPT ? recent->count : MOST_KEPT;
    while (kept > FEWEST_KEPT && recent->calls[recent->count - kept].at_ns < kept_since_ns) kept--;
    keep_last(recent, kept);
    give_back_room(recent, (kept > FEWEST_KEPT ? kept : FEWEST_KEPT) + recent->taken);
    recent->taken = recent->taken_misses = 0;
    recent->took_second_stretch = false;
}

void tg_recent_add(tg_recent_calls *recent, const tg_record *record, bool missed, int64_t now_ns) {
    if (recent->taken == LONGEST_STRETCH) {
        recent->has_gap = true;
        /* Where misses are rare, a stretch that begins with one explains more. */
        if (!missed || recent->taken_misses >= MISSES_TO_EXPLAIN || recent->took_second_stretch) return;
        recent->taken = 0;
        recent->took_second_stretch = true;
    }
    if (recent->has_gap) {
        recent->count = 0;
        recent->left_out_at_ns = now_ns;
    }
    recent->has_gap = false;
    recent->taken++;
    recent->taken_misses += missed;
    recent->calls = tg_grow(recent->calls, &recent->capacity, recent->count + 1, sizeof *recent->calls);
    struct tg_recent_call *call = &recent->calls[recent->count++];
    *call = (struct tg_recent_call){.sketch = tg_sketch_of(record), .at_ns = now_ns};
    if (record->served_by == TG_SERVED_RETRIEVAL)
        tg_slice_copy(tg_buf_slice(&record->served_why), call->unserved_why, sizeof call->unserved_why);
}

static int64_t count_or_unknown(float count) { return isnan(count) ? TG_UNKNOWN : (int64_t)count; }

/* Counts what the statements of the causes quote. */
static void count_call(tg_tally *tally, const tg_sketch *call) {
    tg_record record = {0};
    tg_record_reset(&record);
    record.outcome = call->outcome;
    record.error = call->error;
    record.status = call->status;
    record.client_fault = call->client_fault;
    if (!isnan(call->sent_at_ms)) record.start_us = llround(call->sent_at_ms * 1e3);
    record.e2e_ns = llround(((double)call->wait_ms + call->span_ms) * 1e6);
    record.tokens.input = count_or_unknown(call->input_tokens);
    record.tokens.cached = count_or_unknown(call->cached_tokens);
    tg_tally_count(tally, &record, false);
}

static size_t find_top(const tg_call_sample *sample, const tg_rule *rule, tg_finding *top) {
    tg_tally *tally = TG_NEW(tg_tally);
    tg_findings *findings = TG_NEW(tg_findings);
    tg_tally_init(tally, &(tg_rules){0});
    for (size_t i = 0; i < sample->calls.count; i++) count_call(tally, &sample->calls.items[i]);
    tg_diagnose_rule(sample, tally, rule, findings);
    size_t calls = findings->count ? sample->calls.count : 0;
    *top = findings->items[0];
    tg_tally_deinit(tally);
    free(tally);
    free(findings);
    return calls;
}

/* Where the waits rise the most: the lowest point of their running sum, taken about their mean. */
static size_t find_onset(const tg_sketches *calls) {
    double mean_ms = 0, sum_ms = 0, least_ms = 0;
    for (size_t i = 0; i < calls->count; i++) mean_ms += calls->items[i].wait_ms / (double)calls->count;
    size_t onset = 0;
    for (size_t i = 0; i + 1 < calls->count; i++) {
        sum_ms += calls->items[i].wait_ms - mean_ms;
        if (sum_ms < least_ms) onset = i + 1;
        least_ms = fmin(least_ms, sum_ms);
    }
    return onset;
}

/* Whether the slots that were found account for nearly all that the waits have risen by. */
static bool slots_explain_rise(const tg_sketches *calls, size_t onset) {
    double usual_ms = 0, risen_ms = 0, queued_ms = 0;
    for (size_t i = 0; i < onset; i++)
        usual_ms += (calls->items[i].wait_ms - calls->items[i].slot_wait_ms) / (double)onset;
    for (size_t i = onset; i < calls->count; i++) {
        risen_ms += calls->items[i].wait_ms - usual_ms;
        queued_ms += calls->items[i].slot_wait_ms;
    }
    return queued_ms > least_explained_share * risen_ms;
}

/* A server that slows down for any reason then has more calls under way, so its waits seem to grow with the load. A
 * queue must therefore fit closely, or show again among the calls since the rise. */
static size_t confirm_queue(tg_sketches *calls, const tg_rule *rule, tg_finding *top) {
    size_t onset = find_onset(calls);
    if (slots_explain_rise(calls, onset)) return calls->count;
    for (size_t i = onset; i < calls->count; i++) {
        calls->items[i].slot_wait_ms = 0;
        calls->items[i].jumped_queue = false;
    }
    return find_top(&(tg_call_sample){.calls = {.items = calls->items + onset, .count = calls->count - onset}}, rule,
                    top);
}

static bool may_be_queue(const tg_finding *top, const tg_rule *rule) {
    bool is_guess = top->cause == tg_causes[TG_CAUSE_UNKNOWN].name ||
                    (top->cause == tg_causes[TG_CAUSE_QUEUEING].name && top->basis == TG_INFERRED);
    return is_guess && rule->metric && rule->metric->from_start;
}

/* Of busy traffic only the last seconds are kept, and the queue may be older. */
static void find_standing_queue(tg_sketches *calls, tg_finding *top) {
    tg_standing_queue queue = tg_timeline_find_standing_queue(calls->items, calls->count);
    if (!queue.slots) return;
    *top = (tg_finding){.cause = tg_causes[TG_CAUSE_QUEUEING].name, .basis = TG_INFERRED};
    tg_finding_state(top,
                     "The server runs about %s at a time and is full, so requests queue, typically for %s; without "
                     "that the wait is %s.",
                     tg_show_count((int64_t)queue.slots).text, tg_show_ms(queue.queued_ms).text,
                     tg_show_ms(queue.own_ms).text);
}

/* The server was not idle before the first call just because earlier ones were left out. */
static void correct_first_idleness(tg_sketches *calls, const struct tg_recent_call *first, int64_t left_out_at_ns) {
    double idle_ms = tg_ns_to_ms(first->at_ns - left_out_at_ns) - first->sketch.wait_ms - first->sketch.span_ms;
    for (size_t i = 0; left_out_at_ns && i < calls->count; i++)
        if (isinf(calls->items[i].idle_ms)) calls->items[i].idle_ms = (float)fmax(idle_ms, 0);
}

static size_t first_since(const tg_recent_calls *recent, int64_t since_ns) {
    size_t first = 0;
    while (first < recent->count && recent->calls[first].at_ns < since_ns) first++;
    return first;
}

static int64_t count_why(const tg_recent_calls *recent, size_t from, const char *why) {
    int64_t count = 0;
    for (size_t i = from; i < recent->count; i++) count += strcmp(recent->calls[i].unserved_why, why) == 0;
    return count;
}

size_t tg_recent_explain_unserved(const tg_recent_calls *recent, bool needs_model, int64_t since_ns, tg_finding *top) {
    const char *commonest = "";
    int64_t most = 0;
    size_t calls = 0;
    for (size_t i = first_since(recent, since_ns); i < recent->count; i++) {
        const char *why = recent->calls[i].unserved_why;
        if (*why && needs_model && tg_needed_no_model(tg_slice_of(why))) continue;
        calls++;
        int64_t count = *why && strcmp(why, commonest) != 0 ? count_why(recent, i, why) : 0;
        if (count > most) commonest = why;
        most = tg_max(most, count);
    }
    *top = (tg_finding){.cause = "served_by_retrieval"};
    tg_finding_state(top, "The commonest reason is %s, for %s of them.", commonest, tg_show_count(most).text);
    return most ? calls : 0;
}

size_t tg_recent_diagnose(const tg_recent_calls *recent, const tg_rule *rule, int64_t since_ns, tg_finding *top) {
    size_t first = first_since(recent, since_ns);
    if (first == recent->count) return 0;
    tg_call_sample sample = {0};
    for (size_t i = first; i < recent->count; i++) tg_call_sample_add_sketch(&sample, &recent->calls[i].sketch);
    tg_call_sample_finish(&sample);
    correct_first_idleness(&sample.calls, &recent->calls[first],
                           first ? recent->calls[first - 1].at_ns : recent->left_out_at_ns);
    size_t calls = find_top(&sample, rule, top);
    if (calls && top->cause == tg_causes[TG_CAUSE_QUEUEING].name && top->basis == TG_INFERRED)
        calls = confirm_queue(&sample.calls, rule, top);
    if (calls && (first || recent->left_out_at_ns) && may_be_queue(top, rule)) find_standing_queue(&sample.calls, top);
    tg_call_sample_deinit(&sample);
    return calls;
}
