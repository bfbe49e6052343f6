/* What the two halves of a relay share: relay.c runs the attempts, and relay_answer.c words what the caller gets. */
#pragma once

#include "gateway/errors.h"
#include "gateway/leg.h"
#include "gateway/relay.h"

struct tg_relay {
    const tg_relay_sink *sink;
    void *user;
    bool is_streaming;      /* the sink has had on_begin */
    bool withholds_message; /* the record's error message may quote the prompt */
    bool in_timer, over;    /* it is freed when its timer returns, not before */
    int64_t paused_at_ns;   /* 0 unless the caller is behind */
    int64_t resumed_at_ns, longest_pause_ns;

    tg_desk *desk;
    tg_lines *lines;
    tg_room room;
    tg_inquiry inquiry;
    tg_buf headers;    /* for the upstreams */
    tg_buf skipped;    /* why a target could not be asked */
    tg_record *record; /* the answering leg's, once there is one */
    /* The one that the caller hears from: the committed leg, or until then the last that ended. May be NULL. */
    tg_leg *speaker;
    tg_leg *legs[TG_MAX_ATTEMPTS]; /* those that run */
    tg_timer timer;                /* the policy's next turn, and after the commit the stall limit */
    tg_link link;
    tg_plan plan;
};

/* Gives back the room and files the record. It comes once, just before the caller hears of the end. */
void tg_relay_conclude(tg_relay *relay);

/* Each of these speaks to the sink and notes the status in the record. All but tg_relay_answer_begin conclude. */
void tg_relay_answer_whole(tg_relay *relay, int64_t now_ns);
void tg_relay_answer_begin(tg_relay *relay, int64_t now_ns);
/* After a stream that ended well. */
void tg_relay_answer_end(tg_relay *relay);
/* With the speaker's failure, before or after the commit. */
void tg_relay_answer_failure(tg_relay *relay, int64_t now_ns);
/* Likewise with one of our own. */
void tg_relay_answer_problem(tg_relay *relay, const tg_problem *problem, int64_t now_ns);
