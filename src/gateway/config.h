/* The gateway's configuration. Once loaded it does not change, so threads share it; a count of references lets
 * requests outlive a reload. docs/routing.md describes each key. */
#pragma once

#include <stdatomic.h>

#include "format/yaml.h"
#include "llm/endpoint.h"
#include "run/cost.h"
#include "run/rule.h"
#include "telemetry/alerts.h"
#include "telemetry/log_settings.h"
#include "telemetry/page_lock.h"

enum { TG_MAX_TARGETS = 16, TG_MAX_HEALTH_RULES = 8 };

typedef struct {
    const char *name; /* letters, digits and "._-:" only, so it is safe in a header */
    size_t index;     /* in the configuration's upstreams */
    tg_endpoint_settings settings;
    tg_endpoint endpoint;     /* its origin is not resolved yet */
    int64_t warm_connections; /* idle ones that each thread keeps open */
    const char *vendor;       /* for spans; NULL for its name */
    bool stream_usage;        /* it is asked for a stream's usage also when the caller does not ask */
} tg_upstream;

typedef struct {
    tg_upstream *upstream;
    const char *model;  /* NULL to keep the caller's */
    double weight;      /* 0 for a target that has none */
    int64_t max_tokens; /* for a translated request that sets no limit; 0 for the default */
    bool has_price;
    tg_price price;
} tg_route_target;

typedef struct {
    const char *name; /* the model that callers ask for, or "*" */
    size_t index;     /* in the configuration's routes */
    tg_route_target targets[TG_MAX_TARGETS];
    size_t target_count;
    int64_t deadline_ns[2]; /* indexed by whether the reply is streamed */
    int64_t stall_ns;
    tg_rules healthy;
    double hedge; /* 0 is off */
} tg_route;

typedef struct {
    char *name;
    unsigned char digest[32]; /* of its key */
} tg_caller;

typedef struct {
    int64_t in_flight;         /* 0 for what the open-file limit allows */
    int64_t in_flight_per_key; /* 0 for no cap of its own */
    int64_t body_bytes, event_bytes, header_bytes;
    int64_t header_timeout_ns;  /* for a request's head to arrive */
    int64_t idle_timeout_ns;    /* for a caller that sends nothing, or reads nothing */
    int64_t connect_timeout_ns; /* for a connection to an upstream, with its lookup and handshake */
    int64_t drain_timeout_ns;   /* for open requests to end after SIGTERM */
} tg_gateway_limits;

typedef struct {
    char host[256]; /* an IPv6 address has no brackets */
    uint16_t port;
    int64_t threads;
    const char *tls_cert, *tls_key; /* paths; both or neither */
    const char *keys_env;
    tg_caller *callers; /* none if anyone may call */
    size_t caller_count;
    tg_upstream *upstreams;
    size_t upstream_count;
    tg_route *routes;
    size_t route_count;
    tg_gateway_limits limits;
    tg_log_settings log;
    bool metrics; /* with them the alerts and the pages */
    tg_alert_settings alerts;
    const char *spans; /* a file, or NULL */
    const char *read_key_env;
    tg_page_lock page_lock;
    const struct tg_extension *extension; /* or NULL */
    void *extension_state;                /* NULL unless the file has its key */

    tg_yaml source; /* holds most of the texts */
    tg_texts owned; /* the others */
    atomic_size_t references;
} tg_gateway_config;

/* What the command line says. Each text is NULL unless given, and then wins over the file. */
typedef struct {
    const char *path;   /* the file, or else: */
    tg_texts upstreams; /* URLs, which become the targets of a route "*" in this order */
    const char *listen, *threads, *keys_env, *read_key_env, *log, *spans;
    bool no_metrics;
    /* Within another command: a free port on loopback, and none of the file's keys, TLS, log or watching. */
    bool is_private;
    const char *deadline, *stall, *healthy, *hedge; /* only with `upstreams` */
    const struct tg_extension *extension;           /* or NULL; what the file may configure beside the gateway */
    const char *content;                            /* or NULL; is read in place of the file's */
} tg_gateway_flags;

/* Reads the environment and files, and sends nothing. The result has one reference. */
tg_gateway_config *tg_gateway_config_load(const tg_gateway_flags *flags, tg_error *err);
tg_gateway_config *tg_gateway_config_retain(tg_gateway_config *config);
void tg_gateway_config_release(tg_gateway_config *config); /* takes NULL */

/* The route of that name, else "*", else NULL. */
const tg_route *tg_route_find(const tg_gateway_config *config, tg_slice model);
/* NULL for a key that nobody has. The time that it takes tells nothing of the keys. */
const tg_caller *tg_caller_find(const tg_gateway_config *config, tg_slice key);
