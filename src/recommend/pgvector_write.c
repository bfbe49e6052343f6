#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/signals.h"
#include "recommend/pgvector.h"
#include "recommend/pgvector_libpq.h"

enum { COPY_BYTES = 256 * 1024, GRAPH_BYTES_PER_ROW = 1024, MOST_BUILD_KIB = 2 * 1024 * 1024 };

static bool add_extension(PGconn *connection, tg_error *err) {
    if (tg_pq_done(tg_pq_ask(connection, err, "CREATE EXTENSION IF NOT EXISTS vector"))) return true;
    tg_error_advise(err, "install pgvector on the server, and run CREATE EXTENSION vector there as a superuser");
    return false;
}

static bool send_rows(PGconn *connection, const tg_matrix *matrix) {
    tg_buf bytes = {0};
    tg_buf_add(&bytes, TG_LIT("PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\0"));
    float *row = tg_alloc(matrix->dimensions, sizeof *row);
    bool sent = true;
    for (size_t item = 0; sent && item < matrix->rows && !tg_interrupted(); item++) {
        memcpy(row, matrix->values + item * matrix->dimensions, matrix->dimensions * sizeof *row);
        if (!tg_vector_normalize(row, matrix->dimensions)) continue;
        for (size_t i = 0; i < matrix->dimensions; i++)
            if (fabsf(row[i]) < 1e-20F) row[i] = 0; /* Weighting it would underflow, which pgvector refuses. */
        tg_pq_add_bytes(&bytes, 2, 2);              /* fields, each after its length */
        tg_pq_add_bytes(&bytes, 4, 4);
        tg_pq_add_bytes(&bytes, (uint32_t)item, 4);
        tg_pq_add_bytes(&bytes, (uint32_t)(4 + matrix->dimensions * sizeof *row), 4);
        tg_pq_add_vector(&bytes, row, matrix->dimensions);
        if (bytes.len < COPY_BYTES) continue;
        sent = tg_pq.putCopyData(connection, bytes.ptr, (int)bytes.len) == 1;
        bytes.len = 0;
    }
    tg_pq_add_bytes(&bytes, UINT16_MAX, 2);
    sent = sent && tg_pq.putCopyData(connection, bytes.ptr, (int)bytes.len) == 1;
    free(row);
    tg_buf_deinit(&bytes);
    return sent && tg_pq.putCopyEnd(connection, NULL) == 1;
}

static bool copy_rows(PGconn *connection, const char *table, const tg_matrix *matrix, tg_error *err) {
    /* Plain storage keeps a vector in its row. A page has room for that only up to the limit of full precision. */
    const char *storage = matrix->dimensions <= TG_PGVECTOR_MOST_FULL ? "PLAIN" : "EXTERNAL";
    if (!tg_pq_done(tg_pq_ask(connection, err,
                              "CREATE TABLE %s (item integer PRIMARY KEY, embedding vector(%zu) NOT NULL);"
                              "ALTER TABLE %s ALTER embedding SET STORAGE %s; COPY %s FROM STDIN (FORMAT binary)",
                              table, matrix->dimensions, table, storage, table))) {
        tg_error_advise(err, "the user needs the right to create tables in the first schema of its search_path");
        return false;
    }
    if (send_rows(connection, matrix)) return tg_pq_done(tg_pq_wait(connection, err));
    tg_pq_explain(connection, NULL, err);
    return false;
}

/* A graph that outgrows maintenance_work_mem is built on disk, many times slower. Parallel workers would take that
 * memory from /dev/shm, of which a container has little. */
static bool add_graph(PGconn *connection, const char *table, const tg_matrix *matrix, tg_error *err) {
    size_t needed_kib = matrix->rows * (matrix->dimensions * sizeof(float) + GRAPH_BYTES_PER_ROW) / 1024;
    const char *type = tg_pgvector_indexed_type(matrix->dimensions);
    return tg_pq_done(tg_pq_ask(connection, err,
                                "SELECT set_config(name, greatest(setting::bigint, %" PRId64 ")::text, true)"
                                " FROM pg_settings WHERE name = 'maintenance_work_mem';"
                                "SET LOCAL max_parallel_maintenance_workers = 0;"
                                "CREATE INDEX ON %s USING hnsw ((embedding::%s(%zu)) %s_cosine_ops); ANALYZE %s",
                                tg_min((int64_t)needed_kib, MOST_BUILD_KIB), table, type, matrix->dimensions, type,
                                table));
}

static bool write_table(PGconn *connection, const tg_pgvector_link *link, const tg_matrix *matrix, tg_error *err) {
    tg_pgvector_table table = tg_pgvector_table_of(link->family, link->build);
    /* The setting, which PostgreSQL has had since version 14, ends the server's work when we are killed. */
    return add_extension(connection, err) &&
           tg_pq_done(tg_pq_ask(connection, err,
                                "BEGIN; SET LOCAL statement_timeout = 0; SELECT set_config(name, '1s', true)"
                                " FROM pg_settings WHERE name = 'client_connection_check_interval'")) &&
           copy_rows(connection, table.text, matrix, err) && add_graph(connection, table.text, matrix, err) &&
           tg_pq_done(tg_pq_ask(connection, err, "COMMIT"));
}

static tg_pgvector_link link_after(tg_slice replaced, const tg_matrix *matrix) {
    tg_pgvector_link earlier;
    const char *url;
    tg_error ignored;
    if (!tg_pgvector_link_read(replaced, &earlier, &url, &ignored))
        earlier = (tg_pgvector_link){.family = tg_random_entropy()};
    return (tg_pgvector_link){.format = TG_PGVECTOR_LINK_FORMAT,
                              .dimensions = (uint32_t)matrix->dimensions,
                              .rows = matrix->rows,
                              .family = earlier.family,
                              .build = tg_random_entropy(),
                              .replaced_build = earlier.build};
}

bool tg_pgvector_write(const char *url, const tg_matrix *matrix, tg_slice replaced, tg_buf *link, tg_error *err) {
    if (matrix->dimensions > TG_PGVECTOR_MOST_HALF)
        return tg_fail(err, TG_ERR_USAGE, "use shorter vectors, or keep them in the index file",
                       "pgvector indexes up to %d dimensions, and these vectors have %zu", TG_PGVECTOR_MOST_HALF,
                       matrix->dimensions);
    tg_pgvector_link head = link_after(replaced, matrix);
    tg_buf_add(link, (tg_slice){(const char *)&head, sizeof head});
    if (!tg_pq_conceal(url, link, err)) return false;
    tg_buf_add_char(link, '\0');
    PGconn *connection = tg_pq_connect(url, err);
    bool ok = connection && write_table(connection, &head, matrix, err);
    tg_pq.finish(connection);
    return ok;
}

/* A server holds a shared advisory lock on the number of the build that it uses. */
static bool drop_unused(PGconn *connection, const tg_pgvector_link *link, tg_error *err) {
    PGresult *builds = tg_pq_ask(connection, err,
                                 "SET lock_timeout = '2s'; SELECT right(relname, 16) FROM pg_class WHERE relkind = 'r'"
                                 " AND pg_table_is_visible(oid) AND relname ~ '^tailgate_%016" PRIx64 "_[0-9a-f]{16}$'",
                                 link->family);
    bool ok = builds;
    for (int i = 0; ok && i < tg_pq.ntuples(builds); i++) {
        uint64_t build = strtoull(tg_pq.getvalue(builds, i, 0), NULL, 16);
        if (build == link->build || build == link->replaced_build) continue;
        ok = tg_pq_done(tg_pq_ask(connection, err,
                                  "DO $$ BEGIN IF pg_try_advisory_xact_lock('%" PRId64 "'::bigint)"
                                  " THEN DROP TABLE IF EXISTS %s; END IF; END $$",
                                  (int64_t)build, tg_pgvector_table_of(link->family, build).text));
    }
    tg_pq.clear(builds);
    return ok;
}

bool tg_pgvector_prune(const char *url, tg_slice link, tg_error *err) {
    tg_pgvector_link head;
    const char *stored_url;
    if (!tg_pgvector_link_read(link, &head, &stored_url, err) || !tg_pq_load(err)) return false;
    PGconn *connection = tg_pq_connect(url, err);
    bool ok = connection && drop_unused(connection, &head, err);
    tg_pq.finish(connection);
    return ok;
}

bool tg_pgvector_check(tg_slice link, tg_error *err) {
    tg_pgvector_link head;
    const char *url;
    return tg_pgvector_link_read(link, &head, &url, err) && tg_pq_load(err);
}
