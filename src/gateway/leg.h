/* One attempt's call to an upstream. It reads the reply into a record, holds a stream's events back until there is
 * real output, and from then on hands over whole events only, in the caller's API. */
#pragma once

#include "gateway/desk.h"
#include "gateway/inquiry.h"
#include "gateway/translate.h"
#include "llm/reply.h"

typedef struct tg_leg tg_leg;

/* Both come from the loop. */
typedef struct {
    /* Must not release the leg. */
    void (*on_events)(void *owner, tg_leg *leg, tg_slice events);
    /* Once. The record has its outcome. */
    void (*on_end)(void *owner, tg_leg *leg);
} tg_leg_handler;

typedef struct {
    const tg_inquiry *inquiry;
    const tg_route_target *target;
    tg_slice headers;     /* the caller's own; these and the body must last until the leg has output or is stopped */
    tg_slice trace_lines; /* more headers, borrowed for the call */
    int64_t start_at_ns;  /* the request's: the record's times are those that the caller sees */
    bool is_read;         /* its record, by the desk or by a health rule */
    size_t number;
    const tg_leg_handler *handler;
    void *owner;
} tg_leg_order;

struct tg_leg {
    const tg_leg_handler *handler;
    void *owner; /* NULL once released */
    tg_desk *desk;
    tg_translation *translation; /* or NULL */
    tg_slice key;                /* the upstream's, to look out for */
    bool flowing;                /* on_events has come */
    /* What has not been handed over. At the end: a whole reply that was translated, or the upstream's error event if
     * that is fit to pass on. */
    tg_buf held;
    size_t unfinished_bytes; /* the last of those, of an event that has not ended */
    tg_exchange exchange;
    tg_reply reply;

    size_t number;
    const tg_route_target *target;
    const tg_dialect *callers_dialect;
    tg_buf headers;            /* of the reply, for the caller, without keys */
    const char *refusals_type; /* a content-type line, if it refused in text or HTML */
    int64_t retry_after_ns;
    bool wants_stream;
    bool hides_usage; /* we asked for it, and the caller did not */
    bool lent_record; /* set by an owner who takes the record */

    tg_lines *lines;
    tg_buf body;         /* the part that is not the caller's own */
    tg_buf sent_headers; /* where they are more than the caller's own */
    bool open;           /* the exchange */
    tg_timer patience;   /* with connecting, and once released with the end of the message */
    tg_link link;
};

/* NULL if the request cannot be translated for that target. */
tg_leg *tg_leg_start(tg_desk *desk, tg_lines *lines, const tg_leg_order *order, tg_error *why);
/* Closes its connection and gives the record that outcome, unless it has one. No callback follows. */
void tg_leg_stop(tg_leg *leg, tg_outcome outcome, int64_t at_ns);
/* For one that has ended or was stopped. */
void tg_leg_release(tg_leg *leg);
void tg_leg_free_leftovers(tg_desk *desk);

/* The body of a reply that was no stream and ended well, for the caller. */
tg_slice tg_leg_whole_reply(tg_leg *leg);
