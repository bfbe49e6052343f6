/* One thread's part in a round: it takes tickets, sends each at its time and hands on the records. */
#pragma once

#include "base/list.h"
#include "llm/call.h"
#include "load/feed.h"
#include "load/spend.h"

/* What the senders of a run share, across its rounds. */
typedef struct {
    int64_t threads;
    tg_spend *spend;        /* NULL without a price */
    int64_t wall_offset_ns; /* fixed for the run, so that a step of the wall clock cannot reorder its records */
    _Atomic int64_t next_id;
    tg_record *_Atomic ended; /* the latest first */
    tg_record *_Atomic spent; /* a batch that has been stored, for the first thread that runs out */
} tg_sender_commons;

/* The owner fills in the first group and keeps the sender until on_done. */
typedef struct tg_sender {
    tg_client *client;
    tg_sender_commons *commons;
    tg_feed *feed;
    int64_t thread;
    void (*on_done)(struct tg_sender *sender); /* once, from the loop, when it has no more to send or wait for */

    /* Each slot is in one of these lists. */
    tg_link free;    /* the one that has been free longest first */
    tg_link ready;   /* with a request of an open loop written ahead; the first due first */
    tg_link resting; /* between two turns, or in a closed loop's pause */
    tg_link flying;
    int64_t ready_count;
    tg_work *spare_work;
    tg_timer finish;
    bool cancelling;
} tg_sender;

void tg_sender_start(tg_sender *sender);
/* Drops what waits for a time at which the feed no longer lets it be sent. */
void tg_sender_review(tg_sender *sender);
/* Cancels the calls under way, and those that are due and were not sent. End the feed first. */
void tg_sender_cancel(tg_sender *sender);
