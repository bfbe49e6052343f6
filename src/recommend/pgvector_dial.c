#include "recommend/pgvector_dial.h"

#include <openssl/crypto.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/signals.h"

struct tg_pq_dial {
    char *url, *setup;
    tg_pq_dial_cb *on_done;
    void *user;
    PGconn *connection;
    tg_error problem;
    uv_async_t done;
    pthread_mutex_t lock; /* keeps the thread from waking a handle that is being closed */
    bool is_abandoned;
    atomic_int owners; /* the loop and the thread */
};

static atomic_int threads_at_work;

/* At exit, OpenSSL and libpq's other libraries free what such a thread is using. Nothing needs that freeing. */
static void leave_early(int status, void *user) {
    (void)user;
    if (threads_at_work) _exit(fflush(NULL) == 0 ? status : EXIT_FAILURE);
}

/* Handlers run in reverse, so OpenSSL is made to register its own first. */
static void watch_exit(void) {
    OPENSSL_init_crypto(OPENSSL_INIT_LOAD_CONFIG, NULL);
    on_exit(leave_early, NULL);
}

static void release(tg_pq_dial *dial) {
    if (atomic_fetch_sub(&dial->owners, 1) > 1) return;
    tg_pq.finish(dial->connection);
    pthread_mutex_destroy(&dial->lock);
    free(dial->url);
    free(dial->setup);
    free(dial);
}

static void on_closed(uv_handle_t *handle) { release(TG_OWNER(handle, tg_pq_dial, done)); }

void tg_pq_dial_cancel(tg_pq_dial *dial) {
    pthread_mutex_lock(&dial->lock);
    dial->is_abandoned = true;
    pthread_mutex_unlock(&dial->lock);
    uv_close((uv_handle_t *)&dial->done, on_closed);
}

static void on_woken(uv_async_t *done) {
    tg_pq_dial *dial = TG_OWNER(done, tg_pq_dial, done);
    tg_pq_dial_cancel(dial);
    PGconn *connection = dial->connection;
    dial->connection = NULL;
    dial->on_done(dial->user, connection, &dial->problem);
}

static void *connect_and_set_up(void *user) {
    tg_pq_dial *dial = user;
    PGconn *connection = tg_pq_connect(dial->url, &dial->problem);
    if (connection && tg_pq_done(tg_pq_ask(connection, &dial->problem, "%s", dial->setup))) {
        tg_pq.setnonblocking(connection, 1);
        dial->connection = connection;
    } else {
        tg_pq.finish(connection);
    }
    pthread_mutex_lock(&dial->lock);
    if (!dial->is_abandoned) uv_async_send(&dial->done);
    pthread_mutex_unlock(&dial->lock);
    release(dial);
    OPENSSL_thread_stop();
    threads_at_work--;
    return NULL;
}

tg_pq_dial *tg_pq_dial_start(tg_loop *loop, const char *url, const char *setup, tg_pq_dial_cb *on_done, void *user) {
    tg_pq_dial *dial = TG_NEW(tg_pq_dial);
    *dial =
        (tg_pq_dial){.url = tg_strdup(url), .setup = tg_strdup(setup), .on_done = on_done, .user = user, .owners = 2};
    pthread_mutex_init(&dial->lock, NULL);
    if (uv_async_init(&loop->uv, &dial->done, on_woken) < 0) tg_out_of_memory();
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_exit);
    threads_at_work++;
    pthread_t thread;
    if (tg_thread_start(&thread, connect_and_set_up, dial) == 0) {
        pthread_detach(thread);
        return dial;
    }
    threads_at_work--;
    dial->owners = 1;
    tg_error_set(&dial->problem, TG_ERR_RUN, NULL, "no thread is left to connect to PostgreSQL");
    uv_async_send(&dial->done);
    return dial;
}
