/* When to stop waiting for a model, and when not to ask it at all. Does no I/O and reads no clock. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What holds up one thread's replies. A zeroed one is idle. */
typedef struct {
    size_t open_requests;
    int64_t late_ns, late_at_ns; /* the worst lateness of a cutoff, which fades from that instant on */
} tg_crowding;

void tg_crowding_note_late(tg_crowding *crowding, int64_t late_ns, int64_t now_ns);
/* What is kept back from a deadline so that the reply arrives inside it. `set_ns` is the user's margin, or 0. Replies
 * that come due together leave one by one, and on a busy machine they leave late, so both add to it. */
int64_t tg_margin_ns(const tg_crowding *crowding, int64_t deadline_ns, int64_t set_ns, int64_t now_ns);

enum { TG_FORECAST_CALLS = 20 };

/* Of one route's finished calls of one kind, those that began last. A zeroed one knows nothing. The last to end would
 * mislead: after a burst, they are the few that hung. */
typedef struct {
    struct {
        int64_t start_at_ns, wait_ns;
        bool answered; /* if not, it would have taken longer */
    } calls[TG_FORECAST_CALLS];
    size_t count;
    int64_t called_at_ns;
    int64_t skipped; /* since then */
    int64_t probes;  /* since one was answered in time */
    int64_t patient_until_ns;
} tg_forecast;

typedef struct {
    bool skips, probes;
    int64_t at_ns;
    int64_t time_ns;     /* that the request has for it */
    int64_t patience_ns; /* how long the call may run; more than that only for an occasional probe */
} tg_call_plan;

tg_call_plan tg_forecast_plan(tg_forecast *forecast, int64_t time_ns, int64_t now_ns);
/* For a call that was answered or ran out of time. One that failed says nothing of how long an answer takes. */
void tg_forecast_note(tg_forecast *forecast, const tg_call_plan *plan, int64_t wait_ns, bool answered);
