#include "diagnose/sample.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "diagnose/timeline.h"
#include "run/gate.h"

enum {
    WINDOW_CALLS = 16384,
    NEIGHBOURS = WINDOW_CALLS / 4, /* on each side; with more than this under way at once, the load is undercounted */
    STRATUM_CALLS = 4096,
    FIRST_CALLS = 256, /* always kept: they show a cold start, and the server before its queue has built up */
};

static void append(tg_sketches *list, const tg_sketch *call) {
    list->items = tg_grow(list->items, &list->capacity, list->count + 1, sizeof *call);
    list->items[list->count++] = *call;
}

static unsigned stratum_of(const tg_sketch *call) {
    if (!call->lot) return TG_STRATUM_FIRST;
    return !call->is_measured ? TG_STRATUM_UNMEASURED : call->misses_rule ? TG_STRATUM_MISSED : TG_STRATUM_MET;
}

static bool is_drawn(const tg_call_sample *sample, const tg_sketch *call) {
    return call->lot <= (uint64_t)UINT32_MAX >> sample->strata[stratum_of(call)].halvings;
}

static void halve(tg_call_sample *sample, unsigned stratum) {
    sample->strata[stratum].halvings++;
    size_t kept = 0;
    for (size_t i = 0; i < sample->calls.count; i++)
        if (is_drawn(sample, &sample->calls.items[i])) sample->calls.items[kept++] = sample->calls.items[i];
    sample->strata[stratum].count -= sample->calls.count - kept;
    sample->calls.count = kept;
}

static void offer(tg_call_sample *sample, tg_sketch call) {
    call.lot = ++sample->offered <= FIRST_CALLS ? 0 : (uint32_t)tg_mix(sample->offered) | 1;
    if (!is_drawn(sample, &call)) return;
    append(&sample->calls, &call);
    if (++sample->strata[stratum_of(&call)].count == STRATUM_CALLS) halve(sample, stratum_of(&call));
}

/* The search for slots is the costly part, so a run that shows none is searched ever more rarely. */
static void draw_up_to(tg_call_sample *sample, size_t end) {
    tg_sketches *window = &sample->window;
    if (!sample->slots && !(sample->windows & (sample->windows - 1)))
        sample->slots = tg_timeline_find_slots(window->items, window->count);
    sample->windows++;
    tg_timeline_place(window->items, window->count, sample->slots);
    for (; sample->drawn < end; sample->drawn++) offer(sample, window->items[sample->drawn]);
}

void tg_call_sample_add(tg_call_sample *sample, const tg_record *record, const tg_rules *rules) {
    if (record->cold_start) return; /* Its time holds the user's restart command. */
    tg_sketch call = tg_sketch_of(record);
    call.misses_rule = record->outcome != TG_OK || call.stalls > 0;
    for (size_t i = 0; !call.misses_rule && i < rules->count; i++)
        call.misses_rule = !tg_rule_admits(&rules->items[i], record);
    tg_call_sample_add_sketch(sample, &call);
}

void tg_call_sample_add_sketch(tg_call_sample *sample, const tg_sketch *call) {
    tg_sketches *window = &sample->window;
    append(window, call);
    if (window->count < WINDOW_CALLS) return;
    draw_up_to(sample, WINDOW_CALLS - NEIGHBOURS);
    window->count = (size_t)2 * NEIGHBOURS;
    memmove(window->items, window->items + WINDOW_CALLS - window->count, window->count * sizeof *call);
    sample->drawn = NEIGHBOURS;
}

static int by_sending(const void *a, const void *b) {
    double left = fmax(((const tg_sketch *)a)->sent_at_ms, 0), right = fmax(((const tg_sketch *)b)->sent_at_ms, 0);
    return (left > right) - (left < right);
}

void tg_call_sample_finish(tg_call_sample *sample) {
    draw_up_to(sample, sample->window.count);
    free(sample->window.items);
    sample->window = (tg_sketches){0};
    tg_sketches *calls = &sample->calls;
    for (size_t i = 0; i < calls->count; i++)
        calls->items[i].weight = ldexpf(1, (int)sample->strata[stratum_of(&calls->items[i])].halvings);
    if (calls->count) qsort(calls->items, calls->count, sizeof *calls->items, by_sending);
}

void tg_call_sample_deinit(tg_call_sample *sample) {
    free(sample->calls.items);
    free(sample->window.items);
}
