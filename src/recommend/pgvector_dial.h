/* Connects to PostgreSQL on a thread of its own. Even libpq's polling calls look names up, read files and hash
 * passwords, which a loop cannot wait for. */
#pragma once

#include "net/loop.h"
#include "recommend/pgvector_libpq.h"

typedef struct tg_pq_dial tg_pq_dial;

/* From the loop, once. The dial is gone. The connection is the callee's and does not block; NULL if it failed. */
typedef void tg_pq_dial_cb(void *user, PGconn *connection, const tg_error *problem);

/* `setup` is SQL that must succeed first. Both texts are copied. */
tg_pq_dial *tg_pq_dial_start(tg_loop *loop, const char *url, const char *setup, tg_pq_dial_cb *on_done, void *user);
/* No callback follows, and nothing waits for the thread. */
void tg_pq_dial_cancel(tg_pq_dial *dial);
