/* Sets calls side by side in time, to learn what load each one met and whether it waited for a slot. */
#pragma once

#include "diagnose/sketch.h"

/* The number of requests that the server appears to run at once, with the rest waiting in order; 0 if the first
 * outputs do not follow other requests' ends in that way. */
size_t tg_timeline_find_slots(tg_sketch *calls, size_t count);

/* For a stretch that was cut out of a queue which stood throughout, so that the calls before it are missing. */
typedef struct {
    size_t slots;             /* 0 if there is no such queue */
    double queued_ms, own_ms; /* the two parts of the typical wait */
} tg_standing_queue;

tg_standing_queue tg_timeline_find_standing_queue(tg_sketch *calls, size_t count);

/* Fills in each call's load. `slots` may be 0. */
void tg_timeline_place(tg_sketch *calls, size_t count, size_t slots);

/* A call, and how much of its wait it would have needed with no other there. */
typedef struct {
    const tg_sketch *call;
    double own_ms;
} tg_service;
enum { TG_MOST_SERVICES = 1024 };

/* The number of calls that are never exceeded in service, and always there while another waits; 0 if there is no such
 * number. It holds for a queue in any order. Takes time by the square of the count. */
size_t tg_timeline_find_ceiling(const tg_service *services, size_t count);
