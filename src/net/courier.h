/* Delivers POST bodies to one URL, in order and one at a time, and tries again when that fails. It never holds its
 * loop, also not to look the host up. The URL's path and the headers reach no message. */
#pragma once

#include "net/loop.h"

typedef struct {
    const char *url;     /* USER:PASSWORD@ in it is sent as basic authentication */
    const char *headers; /* "Name: value\r\n" lines, Content-Type among them */
    const char *ca_file; /* NULL for the system's certificates */
    size_t queue_bytes;  /* beyond this the oldest bodies that wait are dropped */
    int64_t queue_items; /* likewise; 0 for no such limit */
    int64_t timeout_ns;  /* of each try */
    /* The wait after a failure doubles from the first to the longest, less a random part. Retry-After can add to it. */
    int64_t first_wait_ns, longest_wait_ns;
    int64_t give_up_ns; /* a body that fails at this age is dropped; 0 for never */
    /* For a status other than 2xx. A try that gets no status at all is always repeated. */
    bool (*is_retried)(int status);

    /* Each may be NULL, and none may free the courier. */
    void (*on_trouble)(void *user, const tg_error *problem); /* once when it starts, and with NULL when it ends */
    /* Reads the start of a 2xx reply, and gives how many items it turns away, with the reason in *problem. */
    int64_t (*count_rejected)(tg_slice reply, tg_error *problem);
    void *user;
} tg_courier_settings;

typedef struct {
    int64_t sent, dropped; /* items */
} tg_courier_counts;

typedef struct tg_courier tg_courier;

/* What tg_courier_new would find wrong with a URL, or with the proxy for it. */
bool tg_courier_check_url(const char *url, tg_error *err);
/* Copies the settings and their texts, and sends nothing yet. */
tg_courier *tg_courier_new(tg_loop *loop, const tg_courier_settings *settings, tg_error *err);
/* Takes NULL. What waits is lost. */
void tg_courier_free(tg_courier *courier);

/* Copies a body, which holds this many things that its owner counts. */
void tg_courier_post(tg_courier *courier, tg_slice body, int64_t items);
/* For the way out: from now on nothing waits to be tried, and the first failure to be retried drops all that is left.
 */
void tg_courier_hurry(tg_courier *courier);
/* How many items are neither sent nor dropped. */
int64_t tg_courier_waiting(const tg_courier *courier);
static inline bool tg_courier_is_idle(const tg_courier *courier) { return tg_courier_waiting(courier) == 0; }
tg_courier_counts tg_courier_count(const tg_courier *courier);
