#include "diagnose/recent.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "diagnose/diagnosis.h"

enum { MISSES_TO_EXPLAIN = 5 };

struct tg_recent_call {
    tg_sketch sketch;
    int64_t at_ns;
};

void tg_recent_deinit(tg_recent_calls *recent) {
    free(recent->ring);
    *recent = (tg_recent_calls){0};
}

void tg_recent_begin_period(tg_recent_calls *recent) {
    recent->taken = recent->taken_misses = 0;
    recent->took_second_stretch = false;
}

void tg_recent_add(tg_recent_calls *recent, const tg_record *record, bool missed, int64_t now_ns) {
    if (recent->taken == TG_RECENT_CALLS) {
        /* Where misses are rare, a stretch that begins with one explains more. */
        if (!missed || recent->taken_misses >= MISSES_TO_EXPLAIN || recent->took_second_stretch) {
            recent->has_gap = true;
            return;
        }
        tg_recent_begin_period(recent);
        recent->took_second_stretch = true;
    }
    if (recent->has_gap) recent->added = 0;
    recent->has_gap = false;
    recent->taken++;
    recent->taken_misses += missed;
    size_t place = recent->added++ % TG_RECENT_CALLS;
    recent->ring = tg_grow(recent->ring, &recent->capacity, place + 1, sizeof *recent->ring);
    recent->ring[place] = (struct tg_recent_call){tg_sketch_of(record), now_ns};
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

size_t tg_recent_diagnose(const tg_recent_calls *recent, const tg_rule *rule, int64_t since_ns, tg_finding *top) {
    tg_call_sample sample = {0};
    tg_tally *tally = TG_NEW(tg_tally);
    tg_findings *findings = TG_NEW(tg_findings);
    tg_tally_init(tally, &(tg_rules){0});
    for (size_t i = recent->added > TG_RECENT_CALLS ? recent->added - TG_RECENT_CALLS : 0; i < recent->added; i++) {
        const struct tg_recent_call *call = &recent->ring[i % TG_RECENT_CALLS];
        if (call->at_ns < since_ns) continue;
        tg_call_sample_add_sketch(&sample, &call->sketch);
        count_call(tally, &call->sketch);
    }
    if (tally->total) {
        tg_call_sample_finish(&sample);
        tg_diagnose_rule(&sample, tally, rule, findings);
    }
    size_t calls = findings->count ? (size_t)tally->total : 0;
    *top = findings->items[0];
    tg_call_sample_deinit(&sample);
    tg_tally_deinit(tally);
    free(tally);
    free(findings);
    return calls;
}
