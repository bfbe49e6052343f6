/* One thread's connections to a setup's upstreams. Whatever uses them holds a reference. */
#pragma once

#include "gateway/setup.h"
#include "net/pool.h"
#include "net/upkeep.h"

typedef struct {
    tg_setup *setup;
    tg_loop *loop;
    struct {
        tg_pool *pool;
        tg_upkeep *upkeep;
    } * upstreams;
    void *extension; /* this thread's part of it, or NULL */
    int64_t references;
    tg_timer disposal;
    tg_link link; /* among its thread's */
} tg_lines;

/* Retains the setup. The result has one reference. */
tg_lines *tg_lines_open(tg_setup *setup, tg_loop *loop, tg_link *list);
static inline tg_lines *tg_lines_retain(tg_lines *lines) {
    lines->references++;
    return lines;
}
/* After the last reference they are closed from the loop, so this is safe inside an exchange's callback. */
void tg_lines_release(tg_lines *lines);
/* For a loop that has stopped. */
void tg_lines_close_all(tg_link *list);
