#include "recommend/pgvector_libpq.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/secret.h"
#include "base/signals.h"

#define LIBRARY "libpq.so.5"

enum { CHECK_EVERY_MS = 50 };

tg_libpq tg_pq;
static bool is_loaded;

static void load(void) {
#define SYMBOL(name) {"PQ" #name, &tg_pq.name},
    const struct {
        const char *name;
        void *place;
    } symbols[] = {TG_LIBPQ_CALLS(SYMBOL)};
    void *library = dlopen(LIBRARY, RTLD_NOW);
    for (size_t i = 0; i < TG_COUNT(symbols); i++) {
        void *address = library ? dlsym(library, symbols[i].name) : NULL;
        if (!address) return;
        memcpy(symbols[i].place, &address, sizeof address);
    }
    is_loaded = true;
}

bool tg_pq_load(tg_error *err) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded || tg_fail(err, TG_ERR_RUN, "install PostgreSQL's client library, which Debian calls libpq5",
                                "pgvector needs " LIBRARY ", which cannot be loaded");
}

static void add_setting(tg_buf *out, const PQconninfoOption *option) {
    tg_buf_printf(out, "%s='", option->keyword);
    for (const char *c = option->val; *c; c++) {
        if (*c == '\'' || *c == '\\') tg_buf_add_char(out, '\\');
        tg_buf_add_char(out, *c);
    }
    tg_buf_add_str(out, "' ");
}

/* An unescaped @ or / in a password sends the rest of it into the host or the database's name, which errors quote. */
static bool has_stray_at(const char *url) {
    const char *start = strstr(url, "://"), *last = strrchr(url, '@');
    return start && last && start < last && start + 3 + strcspn(start + 3, "@/") != last;
}

bool tg_pq_conceal(const char *url, tg_buf *out, tg_error *err) {
    if (!tg_pq_load(err)) return false;
    char *problem = NULL; /* It can quote the password. */
    PQconninfoOption *options = *url && !has_stray_at(url) ? tg_pq.conninfoParse(url, &problem) : NULL;
    tg_pq.freemem(problem);
    if (!options)
        return tg_fail(err, TG_ERR_USAGE,
                       "write it as postgresql://USER@HOST:5432/DATABASE, with %40 for any other @ and %2F for a /; "
                       "the password is best given in PGPASSWORD",
                       "the PostgreSQL URL cannot be read");
    for (const PQconninfoOption *option = options; option->keyword; option++) {
        if (!option->val) continue;
        if (*option->dispchar == '*' || tg_slice_ends(tg_slice_of(option->keyword), TG_LIT("_key")))
            tg_secret_register(tg_slice_of(option->val));
        else
            add_setting(out, option);
    }
    tg_pq.conninfoFree(options);
    return true;
}

void tg_pq_explain(const PGconn *connection, const PGresult *result, tg_error *err) {
    const char *primary = result ? tg_pq.resultErrorField(result, PG_DIAG_MESSAGE_PRIMARY) : NULL;
    tg_slice rest = tg_slice_of(primary ? primary : tg_pq.errorMessage(connection)), first_line;
    tg_slice_cut(&rest, '\n', &first_line);
    char message[400];
    tg_safe_copy(first_line, message, sizeof message);
    tg_error_set(err, TG_ERR_RUN, NULL, "PostgreSQL: %s", message);
}

static void ignore_notice(void *user, const char *message) {
    (void)user;
    (void)message;
}

PGconn *tg_pq_connect(const char *url, tg_error *err) {
    /* What stands before the URL is a default that it may override. */
    const char *keys[] = {"connect_timeout", "fallback_application_name", "dbname", NULL};
    const char *values[] = {"10", "tailgate", url, NULL};
    PGconn *connection = tg_pq.connectdbParams(keys, values, 1);
    if (!connection) tg_out_of_memory();
    tg_pq.setNoticeProcessor(connection, ignore_notice, NULL);
    if (tg_pq.status(connection) == CONNECTION_OK) return connection;
    tg_pq_explain(connection, NULL, err);
    tg_error_advise(err, "check the URL, that the server runs, and the password (PGPASSWORD or ~/.pgpass)");
    tg_pq.finish(connection);
    return NULL;
}

static bool wait_for_result(PGconn *connection, tg_error *err) {
    while (tg_pq.isBusy(connection) && !tg_interrupted()) {
        struct pollfd readable = {.fd = tg_pq.socket(connection), .events = POLLIN};
        if (poll(&readable, 1, CHECK_EVERY_MS) > 0 && !tg_pq.consumeInput(connection)) return true;
    }
    return !tg_interrupted() || tg_fail(err, TG_ERR_RUN, NULL, "interrupted");
}

PGresult *tg_pq_wait(PGconn *connection, tg_error *err) {
    PGresult *last = NULL;
    while (wait_for_result(connection, err)) {
        PGresult *next = tg_pq.getResult(connection);
        if (!next && !last) tg_pq_explain(connection, NULL, err);
        if (!next) return last;
        tg_pq.clear(last);
        last = next;
        ExecStatusType status = tg_pq.resultStatus(last);
        if (status == PGRES_COPY_IN) return last;
        if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) continue;
        tg_pq_explain(connection, last, err);
        break;
    }
    tg_pq.clear(last);
    return NULL;
}

PGresult *tg_pq_ask(PGconn *connection, tg_error *err, const char *format, ...) {
    tg_buf sql = {0};
    va_list args;
    va_start(args, format);
    tg_buf_vprintf(&sql, format, args);
    va_end(args);
    bool sent = tg_pq.sendQuery(connection, tg_buf_str(&sql));
    tg_buf_deinit(&sql);
    if (!sent) tg_pq_explain(connection, NULL, err);
    return sent ? tg_pq_wait(connection, err) : NULL;
}

bool tg_pq_done(PGresult *result) {
    bool is_there = result;
    tg_pq.clear(result);
    return is_there;
}

void tg_pq_add_bytes(tg_buf *out, uint32_t value, size_t count) {
    while (count--) tg_buf_add_char(out, (char)(value >> 8 * count));
}

void tg_pq_add_vector(tg_buf *out, const float *vector, size_t dimensions) {
    tg_pq_add_bytes(out, (uint32_t)dimensions << 16, 4); /* The low half is reserved. */
    for (size_t i = 0; i < dimensions; i++) {
        uint32_t bits;
        memcpy(&bits, &vector[i], sizeof bits);
        tg_pq_add_bytes(out, bits, sizeof bits);
    }
}

bool tg_pgvector_link_read(tg_slice bytes, tg_pgvector_link *link, const char **url, tg_error *err) {
    *link = (tg_pgvector_link){0};
    if (bytes.len > sizeof *link && !bytes.ptr[bytes.len - 1]) memcpy(link, bytes.ptr, sizeof *link);
    if (link->format > TG_PGVECTOR_LINK_FORMAT)
        return tg_fail(err, TG_ERR_USAGE, "use a newer tailgate, or build the index again",
                       "the link to pgvector has format %u, which is newer than this version knows", link->format);
    if (!link->format || !link->dimensions || link->dimensions > TG_PGVECTOR_MOST_HALF)
        return tg_fail(err, TG_ERR_USAGE, "build the index again", "the link to pgvector is damaged");
    *url = bytes.ptr + sizeof *link;
    return true;
}

tg_pgvector_table tg_pgvector_table_of(uint64_t family, uint64_t build) {
    tg_pgvector_table table;
    snprintf(table.text, sizeof table.text, "tailgate_%016" PRIx64 "_%016" PRIx64, family, build);
    return table;
}
