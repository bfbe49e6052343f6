/* Reads who took which item when, from a table or from JSON objects. */
#pragma once

#include "recommend/catalogue.h"

typedef struct {
    uint32_t user; /* TG_NO_ITEM where the row names neither a user nor a basket */
    uint32_t item;
    uint32_t basket; /* tells one user's baskets apart; 0 where the row names none */
    uint32_t at_s;   /* Unix time */
    uint32_t order;  /* in the file */
} tg_event;

/* A zeroed one is empty. */
typedef struct {
    tg_event *events; /* by user, then by time */
    size_t count, capacity;
    tg_names users;         /* a basket without a user counts as one, under a name that no request can give */
    int64_t guest_count;    /* how many of those there are */
    tg_occurrences unknown; /* rows whose item is not in the catalogue, which are left out */
} tg_events;

/* Errors name the file and the line. Call tg_events_deinit whatever the result. */
bool tg_events_read(tg_events *events, const char *path, const tg_catalogue *catalogue, tg_notes *notes, tg_error *err);
void tg_events_deinit(tg_events *events);
