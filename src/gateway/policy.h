/* Decides which target a request goes to, and when the next attempt starts. Does no I/O and reads no clock. Threads
 * share one policy; each call below takes its route's lock for a moment. docs/routing.md gives the method.
 *
 * For each request: tg_plan_begin, then tg_plan_next until it says anything but TG_NEXT_START. Ask again in the same
 * way at `wake_at_ns` and whenever an attempt has failed. The first real output commits the request, and from then on
 * nothing is asked. Every attempt that was started must be ended, once. */
#pragma once

#include "gateway/config.h"
#include "gateway/prefix.h"

enum { TG_MAX_ATTEMPTS = TG_MAX_TARGETS + 2 };

typedef struct tg_policy tg_policy;

/* Retains the configuration. What `previous` (or NULL) knows of routes and targets that stay is carried on, and the
 * two can be used side by side. Free a policy, from any thread, once its plans have ended. */
tg_policy *tg_policy_new(tg_gateway_config *config, const tg_policy *previous);
void tg_policy_free(tg_policy *policy);

/* The caller's own order, as indexes into the route's targets. Zeroed, it leaves the order to the policy. */
typedef struct {
    uint8_t targets[TG_MAX_TARGETS];
    uint8_t count;
    uint8_t preferred; /* so many of them come first, and the others right after the first choice */
} tg_routing;

/* Reads an x-routing header. The error's message is fit for the caller. */
bool tg_routing_parse(const tg_route *route, tg_slice header, tg_routing *routing, tg_error *err);

typedef struct {
    const tg_route *route;
    bool streamed;
    int64_t start_at_ns;
    int64_t deadline_ns;    /* from x-deadline-ms, or 0. It can only shorten the route's. */
    bool deadline_is_usual; /* it is no caller's whim, so missing it counts against a target as the route's does */
    uint32_t unfit;         /* a bit for each target that cannot take this request */
    tg_routing routing;
    const tg_prompt_parts *prompt; /* or NULL; borrowed for the call */
} tg_demand;

typedef enum {
    TG_ATTEMPT_RUNNING,
    TG_ATTEMPT_OK,
    TG_ATTEMPT_FAILED,    /* through the target's fault, before or after the commit */
    TG_ATTEMPT_UNFIT,     /* a context overflow: another target is tried, and this one is not blamed */
    TG_ATTEMPT_REFUSED,   /* the caller's own mistake */
    TG_ATTEMPT_TIMED_OUT, /* at the deadline, or the stall limit */
    TG_ATTEMPT_CANCELLED, /* it lost, or the caller left */
    TG_ATTEMPT_SKIPPED,   /* nothing was sent, as the request cannot be translated; it is not counted or logged */
} tg_attempt_state;

typedef struct {
    int64_t start_at_ns, output_at_ns, end_at_ns; /* the last two are TG_UNKNOWN until then */
    int16_t status;                               /* 0 without one */
    uint8_t target;                               /* an index into the route's targets */
    uint8_t why, state, fault;                    /* a tg_why, a tg_attempt_state and a tg_fault */
    uint8_t judged; /* a bit for each health rule that its silence has been counted against */
    bool doubted;   /* its target seemed to hang when it began */
} tg_attempt;

/* One request's way through its route. It owns no memory. */
typedef struct {
    const tg_route *route;
    int64_t start_at_ns, deadline_at_ns;
    size_t attempt_count, running;
    int committed; /* the attempt whose output the caller gets, or -1 */
    tg_attempt attempts[TG_MAX_ATTEMPTS];

    struct tg_route_state *state;
    bool streamed, probes;
    bool is_rushed; /* a caller has shortened its deadline */
    uint8_t order[TG_MAX_TARGETS], order_count;
    uint32_t tried, spent; /* bits by target; a spent one is not worth a repeat */
} tg_plan;

void tg_plan_begin(tg_plan *plan, tg_policy *policy, const tg_demand *demand);

typedef enum {
    TG_NEXT_START,     /* start attempts[attempt] on `target` */
    TG_NEXT_WAIT,      /* until `wake_at_ns`, which is the deadline at the latest */
    TG_NEXT_EXHAUSTED, /* none runs and none is left: answer with the last failure */
    TG_NEXT_DEADLINE,  /* end the running attempts as TG_ATTEMPT_TIMED_OUT, and answer 504 */
} tg_next_kind;

typedef struct {
    tg_next_kind kind;
    size_t attempt;
    const tg_route_target *target;
    int64_t wake_at_ns;
    /* With TG_NEXT_START, or NULL. End it as TG_ATTEMPT_TIMED_OUT, unless the new one is skipped. */
    const tg_attempt *replaces;
} tg_next;

tg_next tg_plan_next(tg_plan *plan, int64_t now_ns);
/* At a stream's first real output, or when a whole reply is complete. End the others as TG_ATTEMPT_CANCELLED. */
void tg_plan_commit(tg_plan *plan, size_t attempt, int64_t now_ns);

typedef struct {
    tg_attempt_state state;
    tg_fault fault;
    int64_t status;         /* 0 or less without one */
    int64_t retry_after_ns; /* likewise */
    bool held_back; /* by a caller who read slowly, so what came after the first output says nothing of the target */
    /* May be NULL. Gives health rules what the plan cannot know: tokens, gaps, tpot, and ttfa less ttft. */
    const tg_record *record;
} tg_attempt_end;

void tg_plan_end_attempt(tg_plan *plan, size_t index, const tg_attempt_end *end, int64_t now_ns);
/* Sets the record's route, upstream and tries, once they have ended. `speaker` is the attempt that the caller heard
 * from, or -1. Takes no lock. */
void tg_plan_describe(const tg_plan *plan, int speaker, tg_record *record);

/* What the policy thinks of a target, for a status page. */
typedef struct {
    bool healthy;
    int64_t in_flight;
    char reason[160]; /* why it is not healthy */
} tg_target_status;

tg_target_status tg_policy_status(tg_policy *policy, const tg_route *route, size_t target);

/* Is told when a target stops or starts being healthy: from inside a call on a plan, with no lock held. */
typedef void tg_shift_cb(void *user, const tg_route *route, size_t target, const tg_target_status *status);
/* Call it before the policy is shared. */
void tg_policy_watch(tg_policy *policy, tg_shift_cb *on_shift, void *user);
