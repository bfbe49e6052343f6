#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "telemetry/status_parts.h"

/* A float's exponent and its first mantissa bits are the bin. */
enum { BIN_SHIFT = 23 - TG_BIN_BITS, BIN_OF_ONE = 127 << TG_BIN_BITS };

static inline size_t bin_of(float us) {
    uint32_t bits;
    memcpy(&bits, &us, sizeof bits);
    return (size_t)tg_min(tg_max((int64_t)(bits >> BIN_SHIFT) - BIN_OF_ONE, 0), TG_BIN_COUNT - 1);
}

double tg_bin_ms(size_t bin) {
    const size_t per_octave = 1 << TG_BIN_BITS;
    if (!bin) return 0; /* Mostly events that came together. */
    return ldexp(1 + ((double)(bin % per_octave) + 0.5) / (double)per_octave, (int)(bin / per_octave)) / 1e3;
}

tg_status *tg_status_new(const tg_lanes *lanes, const char *command) {
    tg_status *status = TG_NEW(tg_status);
    status->lanes = lanes;
    status->command = command;
    return status;
}

static void empty_slot(tg_status *status, size_t place) {
    for (size_t i = 0; i < status->count; i++) {
        tg_status_slot *slot = &status->items[i].slots[place];
        for (size_t timing = 0; timing < TG_TIMING_COUNT; timing++) free(slot->times[timing]);
        *slot = (tg_status_slot){0};
    }
}

void tg_status_free(tg_status *status) {
    if (!status) return;
    for (size_t place = 0; place < TG_STATUS_SLOTS; place++) empty_slot(status, place);
    for (size_t i = 0; i < status->count; i++) tg_buf_deinit(&status->items[i].failure);
    free(status->items);
    free(status);
}

void tg_status_configure(tg_status *status, const tg_alert_settings *settings, int64_t now_ns) {
    status->items = tg_grow(status->items, &status->capacity, status->lanes->count + 1, sizeof *status->items);
    for (; status->count < status->lanes->count; status->count++)
        memset(&status->items[status->count], 0, sizeof *status->items);
    if (settings->window_ns == status->window_ns) return;
    if (!status->window_ns) status->started_at_ns = now_ns;
    for (size_t place = 0; place < TG_STATUS_SLOTS; place++) empty_slot(status, place);
    status->window_ns = settings->window_ns;
    status->slot_ns = tg_max(1, settings->window_ns / TG_STATUS_SLOTS);
    status->origin_at_ns = now_ns;
    status->slot = 0;
    status->slot_ends_at_ns = now_ns + status->slot_ns;
}

void tg_status_advance(tg_status *status, int64_t now_ns) {
    if (now_ns < status->slot_ends_at_ns) return;
    int64_t slot = (now_ns - status->origin_at_ns) / status->slot_ns;
    for (int64_t each = tg_max(status->slot + 1, slot - TG_STATUS_SLOTS + 1); each <= slot; each++)
        empty_slot(status, (size_t)(each % TG_STATUS_SLOTS));
    status->slot = slot;
    status->slot_ends_at_ns = status->origin_at_ns + (slot + 1) * status->slot_ns;
}

/* NULL where a bin could overflow, after four billion values in one slot. */
static tg_time_bins *bins_for(tg_status_slot *slot, size_t timing, size_t count) {
    if (!slot->times[timing]) {
        slot->times[timing] = TG_NEW(tg_time_bins);
        slot->times[timing]->least_ns = INT64_MAX;
    }
    tg_time_bins *bins = slot->times[timing];
    if (bins->count + (int64_t)count > UINT32_MAX) return NULL;
    bins->count += (int64_t)count;
    return bins;
}

static void add_time(tg_status_slot *slot, size_t timing, int64_t ns) {
    tg_time_bins *bins = ns < 0 ? NULL : bins_for(slot, timing, 1);
    if (!bins) return;
    bins->bins[bin_of((float)ns * 1e-3F)]++;
    bins->least_ns = tg_min(bins->least_ns, ns);
    bins->most_ns = tg_max(bins->most_ns, ns);
}

static void add_gaps(tg_status_slot *slot, const tg_record *record) {
    tg_time_bins *bins = record->gap_count ? bins_for(slot, TG_TIMING_ITL, record->gap_count) : NULL;
    if (!bins) return;
    int64_t least_us = UINT32_MAX, most_us = 0;
    const uint32_t *gaps_us = record->gaps_us;
    for (size_t i = 0, count = record->gap_count; i < count; i++) {
        int64_t us = gaps_us[i];
        bins->bins[bin_of((float)us)]++;
        least_us = tg_min(least_us, us);
        most_us = tg_max(most_us, us);
    }
    bins->least_ns = tg_min(bins->least_ns, least_us * TG_US);
    bins->most_ns = tg_max(bins->most_ns, most_us * TG_US);
}

static tg_status_slot *current_slot(tg_status *status, const tg_lane *lane) {
    return &status->items[lane->index].slots[status->slot % TG_STATUS_SLOTS];
}

static void add_waits(tg_status_slot *slot, int64_t ttft_ns, int64_t e2e_ns) {
    add_time(slot, TG_TIMING_TTFT, ttft_ns);
    add_time(slot, TG_TIMING_E2E, e2e_ns);
}

static void add_ok(tg_status *status, const tg_lane *lane, const tg_record *record) {
    tg_status_slot *slot = current_slot(status, lane);
    add_waits(current_slot(status, lane->whole), record->ttft_ns, record->e2e_ns);
    if (!record->try_count && !tg_lane_is_whole(lane)) add_waits(slot, record->ttft_ns, record->e2e_ns);
    add_time(slot, TG_TIMING_TPOT, record->tpot_ns);
    add_gaps(slot, record);
    if (record->served_by == TG_SERVED_UNKNOWN) return;
    slot->counts.servings[tg_serving_of(record)]++;
    for (size_t i = 0; i < TG_PIPELINE_STEPS; i++) add_time(slot, TG_TIMING_STEP + i, record->step_ns[i]);
}

static tg_decision *new_decision(tg_status *status, const tg_lane *lane, tg_why why, int64_t at_us) {
    tg_decision *decision = &status->decisions[why][status->next_decision[why]++ % TG_DECISIONS_PER_KIND];
    decision->lane = lane;
    decision->why = why;
    decision->number = status->decision_count++;
    decision->at_us = at_us;
    return decision;
}

static void note_failure(tg_status_lane *item, int64_t at_us, const tg_record_attempt *how, tg_slice message) {
    item->failed_at_us = at_us;
    item->failure.len = 0;
    tg_buf_add_str(&item->failure, how->outcome == TG_ERROR ? tg_fault_names[how->error] : "timeout");
    if (how->outcome == TG_ERROR && how->status >= 300) tg_buf_printf(&item->failure, " %d", (int)how->status);
    if (message.len) tg_buf_add(&item->failure, TG_LIT(": "));
    tg_buf_add(&item->failure, message);
}

/* Only the attempt that spoke for the request has left a message. */
static void note_failed_attempt(tg_status_lane *item, const tg_record *record, const tg_record_attempt *attempt) {
    if (attempt->answered)
        note_failure(item, tg_end_us_of(record), attempt, tg_buf_slice(&record->error_message));
    else
        note_failure(item, record->start_us + (attempt->start_ns + attempt->e2e_ns) / TG_US, attempt, TG_LIT(""));
}

static void note_failed_request(tg_status_lane *item, const tg_record *record) {
    tg_record_attempt how = {.outcome = record->outcome, .error = record->error, .status = record->status};
    note_failure(item, tg_end_us_of(record), &how, tg_buf_slice(&record->error_message));
}

static void add_attempts(tg_status *status, const tg_lane *lane, const tg_record *record) {
    tg_why why = TG_WHY_FIRST;
    for (size_t i = 0; i < record->try_count; i++) {
        const tg_record_attempt *attempt = &record->tries[i];
        if (why == TG_WHY_FIRST) why = attempt->why;
        const tg_lane *tried = tg_attempt_lane(status->lanes, lane, attempt);
        if (!tried || tg_lane_is_whole(tried)) continue;
        tg_status_slot *slot = current_slot(status, tried);
        slot->counts.attempts[attempt->outcome]++;
        slot->counts.whys[attempt->why]++;
        if (attempt->outcome == TG_OK)
            add_waits(slot, record->ttft_ns < 0 ? TG_UNKNOWN : attempt->ttft_ns, attempt->e2e_ns);
        else if (attempt->outcome != TG_CANCELLED)
            note_failed_attempt(&status->items[tried->index], record, attempt);
    }
    if (why == TG_WHY_FIRST) return;
    tg_decision *decision = new_decision(status, lane, why, tg_end_us_of(record));
    decision->request_id = record->id;
    decision->outcome = record->outcome;
    decision->attempt_count = (size_t)tg_min((int64_t)record->try_count, TG_DECISION_ATTEMPTS);
    memcpy(decision->attempts, record->tries, decision->attempt_count * sizeof *record->tries);
}

void tg_status_add(tg_status *status, const tg_lane *lane, const tg_record *record, int64_t now_ns) {
    tg_status_advance(status, now_ns);
    tg_slot_counts *counts = &current_slot(status, lane)->counts;
    counts->outcomes[record->outcome]++;
    counts->simulated += record->simulated;
    counts->cache_reports += record->tokens.cached >= 0;
    counts->cache_hits += record->tokens.cached > 0;
    if (!isnan(record->cost)) {
        counts->priced++;
        counts->cost += record->cost;
        counts->cost_estimated |= record->cost_estimated;
    }
    if (record->outcome == TG_OK) add_ok(status, lane, record);
    if (tg_record_failed(record)) {
        note_failed_request(&status->items[lane->whole->index], record);
        if (!record->try_count) note_failed_request(&status->items[lane->index], record);
    }
    add_attempts(status, lane, record);
}

void tg_status_note_shift(tg_status *status, const tg_lane *lane, int64_t wall_us) {
    tg_decision *decision = new_decision(status, lane, TG_WHY_FIRST, wall_us);
    decision->unhealthy = lane->unhealthy;
    memcpy(decision->reason, lane->reason, sizeof decision->reason);
}
