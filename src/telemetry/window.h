/* The evidence on one rule over a moving window: a gate for the slice of time that is open, and the sums of those
 * before it. Its memory does not grow with the traffic. */
#pragma once

#include "run/gate.h"

enum { TG_WINDOW_SLICES = 30 };

typedef struct tg_window tg_window;

tg_window *tg_window_new(const tg_rule *rule);
void tg_window_free(tg_window *window); /* takes NULL */
/* Whether the record missed the rule. */
bool tg_window_add(tg_window *window, const tg_record *record);
/* Closes the open slice, which began at `began_ns`, and forgets those that began before `oldest_ns`. */
void tg_window_turn(tg_window *window, int64_t began_ns, int64_t oldest_ns);

typedef struct {
    tg_gate gate;
    int64_t missed_requests;
    int64_t total_samples, total_misses; /* with those that have left the window */
} tg_window_reading;

void tg_window_read(const tg_window *window, tg_window_reading *reading);
/* What the rule is about, as a summary has it: over the ok requests, or the rate. NaN without one. A percentile is a
 * value that occurred: the true one, or one less than 1.6% worse and on the same side of the bound. */
double tg_window_value(const tg_window *window, const tg_window_reading *reading);
