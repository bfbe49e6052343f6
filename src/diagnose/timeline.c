#include "diagnose/timeline.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"

/* We see a reply's end a little after the server has freed its slot. */
static const double handover_ms = 2;
static const double together_ms = 2;
/* Slots must make the waits this much more even, with this log-likelihood ratio, and few may get in out of turn. */
static const double most_scatter_left = 0.95, least_evidence = 8, most_out_of_turn = 0.25;
/* Waits that differ by less than this on average hold no queue worth the search. */
static const double least_scatter_ms = 1;
static const double shortest_queue_ms = 20, sure_share = 0.75;
static const double most_unevenness_left = 0.6;
enum { GUESSES_IN_A_SWEEP = 12, FEWEST_QUEUED = 3, FEWEST_IN_A_STANDING_QUEUE = 150 };

static double end_at_ms(const tg_sketch *call) { return tg_sketch_first_at_ms(call) + call->span_ms; }

static int by_number(const void *a, const void *b) {
    double left = *(const double *)a, right = *(const double *)b;
    return (left > right) - (left < right);
}

typedef struct {
    double sent_at_ms; /* first, for by_number */
    tg_sketch *call;
} arrival;

/* For items that begin with a double and are no larger than an arrival. They mostly come nearly in order, so it sorts
 * by insertion for as long as that proves cheap. */
static inline __attribute__((always_inline)) void sort_by_number(void *items, size_t count, size_t size) {
    enum { MOST_MOVES_EACH = 4 };
    char *first = items;
    size_t moves = 0;
    for (size_t i = 1; i < count && moves <= MOST_MOVES_EACH * count; i++) {
        arrival held;
        char *place = first + i * size;
        memcpy(&held, place, size);
        for (; place > first && by_number(place - size, &held) > 0; place -= size, moves++)
            memcpy(place, place - size, size);
        memcpy(place, &held, size);
    }
    if (moves > MOST_MOVES_EACH * count) qsort(items, count, size, by_number);
}

typedef struct {
    arrival *arrivals; /* in order; without those that have no time or were turned away */
    arrival *turns;    /* the same, in the order in which the server seems to have had them; only after order_turns */
    size_t count;
    double *ends_ms, *waits_ms; /* room for `count` each */
} timeline;

static timeline timeline_of(tg_sketch *calls, size_t count) {
    timeline line = {.arrivals = tg_alloc(count, sizeof(arrival)),
                     .ends_ms = tg_alloc(count, sizeof(double)),
                     .waits_ms = tg_alloc(count, sizeof(double))};
    for (size_t i = 0; i < count; i++)
        if (!isnan(calls[i].sent_at_ms) && (tg_sketch_was_served(&calls[i]) || calls[i].outcome != TG_ERROR))
            line.arrivals[line.count++] = (arrival){calls[i].sent_at_ms, &calls[i]};
    sort_by_number(line.arrivals, line.count, sizeof(arrival));
    return line;
}

static int by_first_output(const void *a, const void *b) {
    double left = tg_sketch_first_at_ms(((const arrival *)a)->call),
           right = tg_sketch_first_at_ms(((const arrival *)b)->call);
    return (left > right) - (left < right);
}

/* Calls that are sent together reach a server's queue in any order. */
static void order_turns(timeline *line) {
    line->turns = tg_alloc(line->count, sizeof(arrival));
    for (size_t from = 0, to = 0; from < line->count; from = to) {
        for (; to < line->count && line->arrivals[to].sent_at_ms - line->arrivals[from].sent_at_ms <= together_ms; to++)
            line->turns[to] = line->arrivals[to];
        qsort(line->turns + from, to - from, sizeof(arrival), by_first_output);
    }
}

static void timeline_deinit(timeline *line) {
    free(line->turns);
    free(line->arrivals);
    free(line->ends_ms);
    free(line->waits_ms);
}

/* Puts a value in place of the least of a heap. */
static void replace_least(double *heap, size_t size, double value) {
    size_t at = 0;
    for (size_t child = 1; child < size; at = child, child = 2 * at + 1) {
        if (child + 1 < size && heap[child + 1] < heap[child]) child++;
        if (heap[child] >= value) break;
        heap[at] = heap[child];
    }
    heap[at] = value;
}

/* Gives each call the wait that so many slots would have cost it, which follows from the calls before it alone.
 * Leaves the rest of the served ones' waits in waits_ms. False if too many had their output before their turn. */
static bool queue_up(timeline *line, size_t slots) {
    double *free_at_ms = line->ends_ms, queued = 0, out_of_turn = 0;
    size_t served = 0;
    for (size_t i = 0; i < slots; i++) free_at_ms[i] = 0;
    for (size_t i = 0; i < line->count; i++) {
        tg_sketch *call = line->turns[i].call;
        double wait_ms = fmax(free_at_ms[0] - call->sent_at_ms, 0);
        call->jumped_queue = tg_sketch_was_served(call) && wait_ms > call->wait_ms + handover_ms;
        call->slot_wait_ms = call->jumped_queue ? 0 : fminf((float)wait_ms, call->wait_ms);
        /* A call out of turn counts against the guess in full, however long it waited. */
        line->waits_ms[served] = (call->jumped_queue ? 0 : call->wait_ms) - wait_ms;
        served += tg_sketch_was_served(call);
        queued += tg_sketch_was_served(call) && wait_ms > handover_ms;
        out_of_turn += call->jumped_queue;
        if (end_at_ms(call) > free_at_ms[0]) replace_least(free_at_ms, slots, end_at_ms(call));
    }
    return queued >= FEWEST_QUEUED && out_of_turn <= most_out_of_turn * queued;
}

/* Hoare's selection; reorders the values. */
static double median_of(double *values, size_t count) {
    ptrdiff_t from = 0, to = (ptrdiff_t)count - 1, middle = to / 2;
    while (from < to) {
        double pivot = values[middle];
        ptrdiff_t left = from, right = to;
        while (left <= right) {
            while (values[left] < pivot) left++;
            while (values[right] > pivot) right--;
            if (left > right) break;
            double held = values[left];
            values[left++] = values[right];
            values[right--] = held;
        }
        if (right < middle) from = left;
        if (middle < left) to = right;
    }
    return values[middle];
}

/* How far the values lie from their median on average. */
static double scatter_of(double *values, size_t count) {
    if (!count) return 0;
    double median = median_of(values, count), sum = 0;
    for (size_t i = 0; i < count; i++) sum += fabs(values[i] - median);
    return sum / (double)count;
}

/* Gives the most that any call had ahead of it. */
static size_t count_ahead(timeline *line) {
    for (size_t i = 0; i < line->count; i++) line->ends_ms[i] = end_at_ms(line->arrivals[i].call);
    sort_by_number(line->ends_ms, line->count, sizeof(double));
    size_t most = 0;
    for (size_t i = 0, ended = 0; i < line->count; i++) {
        tg_sketch *call = line->arrivals[i].call;
        while (ended < i && line->ends_ms[ended] <= call->sent_at_ms) ended++;
        call->ahead = (float)(i - ended);
        call->idle_ms = !i ? INFINITY : ended < i ? 0 : (float)(call->sent_at_ms - line->ends_ms[ended - 1]);
        call->slot_wait_ms = 0;
        call->jumped_queue = false;
        if (i - ended > most) most = i - ended;
    }
    return most;
}

static double median_among(timeline *line, bool queued, double (*value)(const tg_sketch *call)) {
    size_t count = 0;
    for (size_t i = 0; i < line->count; i++) {
        const tg_sketch *call = line->arrivals[i].call;
        if (tg_sketch_was_served(call) && !call->jumped_queue && call->probe <= TG_PROBE_ALONE &&
            (call->slot_wait_ms > 0) == queued)
            line->waits_ms[count++] = value(call);
    }
    return count ? median_of(line->waits_ms, count) : NAN;
}

static double wait_ms(const tg_sketch *call) { return call->wait_ms; }
static double own_wait_ms(const tg_sketch *call) { return (double)call->wait_ms - call->slot_wait_ms; }
static double span_ms(const tg_sketch *call) { return call->span_ms; }

/* Calls that take turns in a closed loop follow one another's ends even with no queue. So either the streams must fill
 * the slots for all to see, or the calls that found a free slot must have been quicker. */
static bool is_borne_out(timeline *line, size_t slots) {
    queue_up(line, slots);
    double own_ms = median_among(line, true, own_wait_ms);
    return median_among(line, true, span_ms) > own_ms ||
           2 * median_among(line, false, wait_ms) < own_ms + median_among(line, true, wait_ms);
}

/* Without a queue, what is taken off a wait is unrelated to it and can only add scatter. */
size_t tg_timeline_find_slots(tg_sketch *calls, size_t count) {
    timeline line = timeline_of(calls, count);
    size_t most_ahead = count_ahead(&line), served = 0, best = 0;
    order_turns(&line);
    for (size_t i = 0; i < line.count; i++)
        if (tg_sketch_was_served(line.arrivals[i].call)) line.waits_ms[served++] = line.arrivals[i].call->wait_ms;
    double plain_ms = scatter_of(line.waits_ms, served), best_ms = INFINITY;
    for (size_t from = 1, to = most_ahead, step = 0; plain_ms > least_scatter_ms && from <= to && step != 1;) {
        step = 1 + (to - from) / GUESSES_IN_A_SWEEP;
        for (size_t slots = from; slots <= to; slots += step) {
            double left_ms = queue_up(&line, slots) ? scatter_of(line.waits_ms, served) : INFINITY;
            if (left_ms < best_ms) best = slots;
            best_ms = fmin(best_ms, left_ms);
        }
        from = !best ? to - step + 1 : best > step ? best - step + 1 : 1;
        if (best && best + step <= to) to = best + step - 1;
    }
    bool fits = best_ms < most_scatter_left * plain_ms && (double)served * log(plain_ms / best_ms) >= least_evidence &&
                is_borne_out(&line, best);
    timeline_deinit(&line);
    return fits ? best : 0;
}

/* If so many slots were always full: the wait of a call from the end that let it in. With 0, from its sending. */
static double wait_in_slot_ms(const timeline *line, size_t at, size_t slots) {
    const tg_sketch *call = line->arrivals[at].call;
    return slots ? tg_sketch_first_at_ms(call) - line->ends_ms[at - slots] : call->wait_ms;
}

/* Over the middle half, whose neighbours are all there. Steps between calls leave out a steady rise of the waits. */
static double unevenness_ms(timeline *line, size_t slots) {
    size_t count = 0, step = line->count / 16;
    for (size_t at = line->count / 4; at < line->count * 3 / 4; at++)
        line->waits_ms[count++] = wait_in_slot_ms(line, at + step, slots) - wait_in_slot_ms(line, at, slots);
    return scatter_of(line->waits_ms, count);
}

static double typical_wait_ms(timeline *line, size_t slots) {
    size_t count = 0;
    for (size_t at = line->count / 4; at < line->count * 3 / 4; at++)
        line->waits_ms[count++] = wait_in_slot_ms(line, at, slots);
    return median_of(line->waits_ms, count);
}

/* In a queue the first outputs keep time with earlier calls' ends. On a server that is just slow, with their own
 * starts. */
tg_standing_queue tg_timeline_find_standing_queue(tg_sketch *calls, size_t count) {
    timeline line = timeline_of(calls, count);
    tg_standing_queue found = {0};
    if (line.count >= FEWEST_IN_A_STANDING_QUEUE) {
        for (size_t i = 0; i < line.count; i++) line.ends_ms[i] = end_at_ms(line.arrivals[i].call);
        sort_by_number(line.ends_ms, line.count, sizeof(double));
        double best_ms = most_unevenness_left * unevenness_ms(&line, 0);
        for (size_t slots = 1; slots <= line.count / 4; slots++) {
            double left_ms = unevenness_ms(&line, slots);
            if (left_ms < best_ms) found.slots = slots;
            best_ms = fmin(best_ms, left_ms);
        }
        found.own_ms = typical_wait_ms(&line, found.slots);
        found.queued_ms = typical_wait_ms(&line, 0) - found.own_ms;
    }
    timeline_deinit(&line);
    return found.own_ms > 0 && found.queued_ms > found.own_ms ? found : (tg_standing_queue){0};
}

/* Instants in order, with running sums, to integrate over time how many of them have passed. */
typedef struct {
    double *at_ms, *sum_ms;
    size_t count;
} instants;

static instants instants_of(const timeline *line, double (*instant)(const tg_sketch *call)) {
    instants all = {tg_alloc(line->count, sizeof(double)), tg_alloc(line->count + 1, sizeof(double)), 0};
    for (size_t i = 0; i < line->count; i++)
        all.at_ms[all.count++] = instant(line->arrivals[i].call) - line->arrivals[0].sent_at_ms;
    sort_by_number(all.at_ms, all.count, sizeof(double));
    for (size_t i = 0; i < all.count; i++) all.sum_ms[i + 1] = all.sum_ms[i] + all.at_ms[i];
    return all;
}

static double area_until(const instants *all, double at_ms) {
    size_t passed = 0;
    for (size_t beyond = all->count; passed < beyond;) {
        size_t middle = (passed + beyond) / 2;
        if (all->at_ms[middle] < at_ms)
            passed = middle + 1;
        else
            beyond = middle;
    }
    return (double)passed * at_ms - all->sum_ms[passed];
}

static void count_company(const timeline *line) {
    instants firsts = instants_of(line, tg_sketch_first_at_ms), ends = instants_of(line, end_at_ms);
    for (size_t i = 0; i < line->count; i++) {
        tg_sketch *call = line->arrivals[i].call;
        if (call->span_ms <= 0) continue;
        double from = tg_sketch_first_at_ms(call) - line->arrivals[0].sent_at_ms, to = from + call->span_ms;
        double area =
            area_until(&firsts, to) - area_until(&ends, to) - area_until(&firsts, from) + area_until(&ends, from);
        call->company = (float)fmax(area / call->span_ms - 1, 0);
    }
    free(firsts.at_ms);
    free(firsts.sum_ms);
    free(ends.at_ms);
    free(ends.sum_ms);
}

void tg_timeline_place(tg_sketch *calls, size_t count, size_t slots) {
    timeline line = timeline_of(calls, count);
    count_ahead(&line);
    count_company(&line);
    if (slots && slots < line.count) {
        order_turns(&line);
        queue_up(&line, slots);
    }
    timeline_deinit(&line);
}

/* Leaves a margin, since a call's own wait is only known roughly. */
static size_t most_in_service(const tg_service *services, size_t count) {
    size_t most = 0;
    for (const tg_service *each = services; each < services + count; each++) {
        double at_ms = tg_sketch_first_at_ms(each->call) - sure_share * each->own_ms;
        size_t serving = 1;
        for (const tg_service *other = services; other < services + count; other++)
            serving += other != each && tg_sketch_first_at_ms(other->call) - sure_share * other->own_ms <= at_ms &&
                       end_at_ms(other->call) - handover_ms > at_ms;
        if (serving > most) most = serving;
    }
    return most;
}

static double mean_in_service(const tg_service *services, size_t count, double from_ms, double to_ms) {
    double sum_ms = 0;
    for (const tg_service *each = services; each < services + count; each++)
        sum_ms += fmax(
            fmin(end_at_ms(each->call), to_ms) - fmax(tg_sketch_first_at_ms(each->call) - each->own_ms, from_ms), 0);
    return sum_ms / (to_ms - from_ms);
}

size_t tg_timeline_find_ceiling(const tg_service *services, size_t count) {
    size_t ceiling = most_in_service(services, count), waiters = 0, shut_out = 0;
    for (const tg_service *each = services; each < services + count; each++) {
        double from_ms = each->call->sent_at_ms, waited_ms = each->call->wait_ms - each->own_ms;
        if (waited_ms < fmax(shortest_queue_ms, each->own_ms / 2)) continue;
        waiters++;
        shut_out +=
            each->call->ahead >= (float)ceiling && mean_in_service(services, count, from_ms, from_ms + waited_ms) >
                                                       (double)ceiling - fmin(0.9, 0.25 * (double)ceiling);
    }
    return shut_out > FEWEST_QUEUED && shut_out * 20 >= count && shut_out * 3 >= waiters * 2 ? ceiling : 0;
}
