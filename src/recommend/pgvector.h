/* Vectors kept in PostgreSQL. Each build writes a table of its own, and the index file holds a "link" that names it,
 * so an index never meets the vectors of another build. No link or error holds a password. */
#pragma once

#include "net/loop.h"
#include "recommend/vectors.h"

/* Writes the table and its HNSW index in one transaction, and appends the link. `replaced` is the link of the index
 * file that the new one will replace, or empty. Fails at an interrupt. */
bool tg_pgvector_write(const char *url, const tg_matrix *matrix, tg_slice replaced, tg_buf *link, tg_error *err);
/* For when the new index file is in place: drops the tables of its forerunners, except the last and any that a
 * server is connected to. A failure loses nothing. */
bool tg_pgvector_prune(const char *url, tg_slice link, tg_error *err);
/* Checks a link without connecting, and that libpq can be loaded. */
bool tg_pgvector_check(tg_slice link, tg_error *err);

/* One loop's connections to one link's table. */
typedef struct tg_pgvector tg_pgvector;

/* Starts to connect, and never waits. Without a URL it uses that of the build, with the password from PGPASSWORD or
 * ~/.pgpass. Both arguments are copied. Fails only for a bad link or URL. */
tg_pgvector *tg_pgvector_new(tg_loop *loop, const char *url, tg_slice link, tg_error *err);
/* No search may be under way. Takes NULL. */
void tg_pgvector_close(tg_pgvector *database);

/* Near to the sum of the vector and of the items' unit vectors, each times its score. All of it is copied. */
typedef struct {
    const float *vector; /* of the link's dimensions, or NULL */
    const tg_scored_item *items;
    size_t item_count;
    size_t most; /* up to 1,000; the database knows no filter, so ask for more than is needed */
    int64_t deadline_at_ns;
} tg_pgvector_query;

typedef struct tg_pgvector_search tg_pgvector_search;

/* From the loop, once, and by the deadline; at once while the database is known to be down. The search is gone.
 * `found` holds rows of the catalogue with their cosines, the best first. `problem` is NULL unless it failed. */
typedef void tg_pgvector_cb(void *user, const tg_scored_item *found, size_t count, const char *problem);

tg_pgvector_search *tg_pgvector_start(tg_pgvector *database, const tg_pgvector_query *query, tg_pgvector_cb *on_done,
                                      void *user);
/* No callback follows. */
void tg_pgvector_cancel(tg_pgvector_search *search);
