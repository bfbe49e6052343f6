/* A configuration made ready to serve. A reload makes a new one, and a request stays with the one that it began on. */
#pragma once

#include "gateway/policy.h"
#include "net/tls.h"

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
    tg_load_count **caller_loads;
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
