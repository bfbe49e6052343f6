/* libpq, loaded when it is first needed, so that the program starts without it; and what the writer and the searcher
 * of pgvector tables share. */
#pragma once

#include <libpq-fe.h>

#include "base/buf.h"
#include "base/error.h"

/* clang-format off */
#define TG_LIBPQ_CALLS(X)                                                                                              \
    X(clear) X(connectdbParams) X(conninfoFree) X(conninfoParse) X(consumeInput) X(errorMessage) X(finish)   \
    X(flush) X(freemem) X(getResult) X(getlength) X(getvalue) X(isBusy) X(nfields)          \
    X(ntuples) X(putCopyData) X(putCopyEnd) X(resultErrorField) X(resultStatus) X(sendQuery) X(sendQueryParams)        \
    X(setNoticeProcessor) X(setnonblocking) X(socket) X(status)
/* clang-format on */

/* tg_pq.clear is PQclear. Filled in once tg_pq_load has succeeded. */
typedef struct {
#define TG_LIBPQ_MEMBER(name) __typeof__ (&PQ##name)(name);
    TG_LIBPQ_CALLS(TG_LIBPQ_MEMBER)
} tg_libpq;
extern tg_libpq tg_pq;

bool tg_pq_load(tg_error *err);
/* Checks a URL or a list of keywords, and registers its passwords as secrets. Appends the same without them. */
bool tg_pq_conceal(const char *url, tg_buf *out, tg_error *err);
/* Blocks. */
PGconn *tg_pq_connect(const char *url, tg_error *err);
/* Blocks, but not past an interrupt. Gives the last one's result, to release with tg_pq.clear. */
PGresult *tg_pq_ask(PGconn *connection, tg_error *err, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* Waits for what was sent already. */
PGresult *tg_pq_wait(PGconn *connection, tg_error *err);
/* Releases a result, and says whether there was one. */
bool tg_pq_done(PGresult *result);
/* The result may be NULL. */
void tg_pq_explain(const PGconn *connection, const PGresult *result, tg_error *err);

/* Appends a value in the binary form of pgvector's type. */
void tg_pq_add_vector(tg_buf *out, const float *vector, size_t dimensions);
/* Appends the low bytes of a number, the highest first. */
void tg_pq_add_bytes(tg_buf *out, uint32_t value, size_t count);

/* A link, as an index file stores it. The URL follows, without passwords, and ends with a NUL. */
typedef struct {
    uint32_t format, dimensions;
    uint64_t rows;
    uint64_t family; /* shared by the builds that replaced one another */
    uint64_t build, replaced_build;
} tg_pgvector_link;

enum { TG_PGVECTOR_LINK_FORMAT = 1 };

/* `url` points into the bytes. */
bool tg_pgvector_link_read(tg_slice bytes, tg_pgvector_link *link, const char **url, tg_error *err);

/* Made of our own digits, so it needs no quoting. */
typedef struct {
    char text[48];
} tg_pgvector_table;
tg_pgvector_table tg_pgvector_table_of(uint64_t family, uint64_t build);
/* pgvector's HNSW takes 2,000 dimensions of full precision, and 4,000 of half. */
enum { TG_PGVECTOR_MOST_FULL = 2000, TG_PGVECTOR_MOST_HALF = 4000 };
static inline const char *tg_pgvector_indexed_type(size_t dimensions) {
    return dimensions <= TG_PGVECTOR_MOST_FULL ? "vector" : "halfvec";
}
