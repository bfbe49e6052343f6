/* A configuration made ready to serve. A reload makes a new one, and a request stays with the one that it began on. */
#pragma once

#include "gateway/policy.h"
#include "net/pool.h"
#include "net/upkeep.h"

/* A caller's or a route's requests in flight. The list only grows, so that a count carries on across reloads. */
typedef struct tg_load_count {
    char *name;
    bool is_route;
    _Atomic int64_t in_flight;
    struct tg_load_count *next;
} tg_load_count;

void tg_load_counts_free(tg_load_count *loads);

/* How one API is called on one upstream. */
typedef struct {
    tg_buf path, headers;
} tg_address_card;

enum { TG_API_COUNT = 6 };

typedef struct {
    tg_address_card cards[TG_API_COUNT]; /* in the order of tg_dialects */
    tg_slice key;                        /* empty unless it has one that is too long to stand in an answer by chance */
} tg_upstream_setup;

/* Threads share one. */
typedef struct {
    tg_gateway_config *config;
    tg_policy *policy;
    tg_tls_context *tls; /* or NULL */
    int64_t most_in_flight;
    tg_load_count **loads;                        /* for each caller */
    tg_load_count **route_loads, *extension_load; /* NULL without metrics, which alone read them */
    tg_upstream_setup *upstreams;                 /* for each upstream */
    atomic_size_t references;
} tg_setup;

/* Retains the configuration. `previous` may be NULL. The result has one reference. */
tg_setup *tg_setup_new(tg_gateway_config *config, const tg_setup *previous, tg_load_count **loads, tg_error *err);
void tg_setup_release(tg_setup *setup); /* takes NULL */

/* The API in which an upstream is asked for the caller's, or NULL if it has none for that. */
const tg_dialect *tg_upstream_dialect(const tg_upstream *upstream, const tg_dialect *wanted);
const tg_address_card *tg_setup_card(const tg_setup *setup, const tg_upstream *upstream, const tg_dialect *dialect);

/* One thread's connections to a setup's upstreams. Whatever uses them holds a reference. */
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
