#include "recommend/pgvector.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/numbers.h"
#include "recommend/pgvector_dial.h"

enum { LINES = 4, MOST_FOUND = 1000, LEAST_BREADTH = 100 };

static const int64_t first_redial_ns = 100 * TG_MS, longest_redial_ns = 2 * TG_SECOND, dial_limit_ns = 15 * TG_SECOND;
/* How long past its search's deadline a statement may take before its connection is given up. */
static const int64_t grace_ns = TG_SECOND;

/* A place for one connection. All but the first stay unused until searches have to wait. */
typedef struct {
    tg_pgvector *database;
    tg_pq_dial *dial;
    PGconn *connection;
    uv_poll_t *poll;
    tg_timer timer; /* the next dial, or the end of our patience with a dial or a statement */
    int64_t redial_ns;
    bool is_busy;
    tg_pgvector_search *search; /* NULL once nobody waits for the statement */
    PGresult *result;
    size_t breadth; /* the session's hnsw.ef_search, which caps what a search finds; 0 before it is set */
    bool is_widening;
} line;

struct tg_pgvector {
    tg_loop *loop;
    tg_pgvector_link link;
    char *url;
    tg_buf setup, statement;
    line lines[LINES];
    tg_link waiting;
    tg_error problem; /* why the last connection failed */
};

struct tg_pgvector_search {
    tg_pgvector *database;
    tg_pgvector_cb *on_done;
    void *user;
    tg_buf items, weights, vector;
    size_t most;
    int64_t deadline_at_ns;
    tg_timer timer;
    tg_link link;
    line *line;
    tg_scored_item *found;
    size_t count;
    char *problem;
    bool has_ended;
};

static void detach(tg_pgvector_search *search) {
    tg_link_remove(&search->link);
    if (search->line) search->line->search = NULL;
    search->line = NULL;
}

void tg_pgvector_cancel(tg_pgvector_search *search) {
    detach(search);
    tg_timer_stop(search->database->loop, &search->timer);
    tg_buf_deinit(&search->items);
    tg_buf_deinit(&search->weights);
    tg_buf_deinit(&search->vector);
    free(search->found);
    free(search->problem);
    free(search);
}

/* Callbacks come only from here, so they are free to close the database. */
static void on_search_over(tg_timer *timer) {
    tg_pgvector_search *search = TG_OWNER(timer, tg_pgvector_search, timer);
    tg_pgvector_search ended = *search;
    search->found = NULL;
    search->problem = NULL;
    tg_pgvector_cancel(search);
    ended.on_done(ended.user, ended.found, ended.count,
                  ended.has_ended ? ended.problem : "PostgreSQL did not answer in time");
    free(ended.found);
    free(ended.problem);
}

static void end_search(tg_pgvector_search *search, const char *problem) {
    detach(search);
    search->has_ended = true;
    search->problem = problem ? tg_strdup(problem) : NULL;
    tg_timer_start(search->database->loop, &search->timer, tg_now_ns());
}

static tg_pgvector_search *first_waiting(tg_pgvector *database) {
    return tg_list_empty(&database->waiting) ? NULL : TG_OWNER(database->waiting.next, tg_pgvector_search, link);
}

static bool is_down(const tg_pgvector *database) {
    for (const line *each = database->lines; each < database->lines + LINES; each++)
        if (each->connection) return false;
    return database->problem.kind != TG_ERR_NONE;
}

static void free_handle(uv_handle_t *handle) { free(handle); }

static void hang_up(line *self) {
    if (self->dial) tg_pq_dial_cancel(self->dial);
    if (self->poll) uv_close((uv_handle_t *)self->poll, free_handle);
    tg_pq.clear(self->result);
    tg_pq.finish(self->connection);
    tg_timer_stop(self->database->loop, &self->timer);
    *self = (line){.database = self->database, .timer = self->timer, .redial_ns = self->redial_ns};
}

/* The database's `problem` says why. */
static void lose_line(line *self) {
    tg_pgvector *database = self->database;
    if (self->search) end_search(self->search, database->problem.message);
    hang_up(self);
    self->redial_ns = tg_min(tg_max(2 * self->redial_ns, first_redial_ns), longest_redial_ns);
    tg_timer_start(database->loop, &self->timer, tg_now_ns() + self->redial_ns);
    for (tg_pgvector_search *search; is_down(database) && (search = first_waiting(database));)
        end_search(search, database->problem.message);
}

static void break_line(line *self) {
    tg_pq_explain(self->connection, self->result, &self->database->problem);
    lose_line(self);
}

static void on_socket(uv_poll_t *poll, int status, int events);

static bool flush_and_watch(line *self) {
    int unsent = tg_pq.flush(self->connection);
    return unsent >= 0 && uv_poll_start(self->poll, UV_READABLE | (unsent ? UV_WRITABLE : 0), on_socket) == 0;
}

static bool send_widening(line *self, size_t most) {
    self->breadth = most > LEAST_BREADTH ? most : LEAST_BREADTH;
    char sql[48];
    snprintf(sql, sizeof sql, "SET hnsw.ef_search = %zu", self->breadth);
    return tg_pq.sendQuery(self->connection, sql);
}

static bool send_statement(line *self, tg_pgvector_search *search) {
    char most[24];
    snprintf(most, sizeof most, "%zu", search->most);
    const char *values[] = {search->items.ptr, search->weights.ptr, search->vector.ptr, most};
    const int lengths[] = {0, 0, (int)search->vector.len, 0}, is_binary[] = {0, 0, 1, 0};
    return tg_pq.sendQueryParams(self->connection, self->database->statement.ptr, TG_COUNT(values), NULL, values,
                                 lengths, is_binary, 1);
}

/* Goes on with the line's search, or takes the one that has waited longest. */
static void serve(line *self) {
    tg_pgvector_search *search = self->search ? self->search : first_waiting(self->database);
    if (!search) return;
    detach(search);
    search->line = self;
    self->search = search;
    self->is_busy = true;
    self->is_widening = self->breadth != (size_t)tg_max((int64_t)search->most, LEAST_BREADTH);
    tg_timer_start(self->database->loop, &self->timer, search->deadline_at_ns + grace_ns);
    bool sent = self->is_widening ? send_widening(self, search->most) : send_statement(self, search);
    if (!sent || !flush_and_watch(self)) break_line(self);
}

static uint32_t word_at(const PGresult *result, int row, int column) {
    uint32_t word = UINT32_MAX; /* no item, and as a float no number */
    if (column < tg_pq.nfields(result) && tg_pq.getlength(result, row, column) == sizeof word)
        memcpy(&word, tg_pq.getvalue(result, row, column), sizeof word);
    return ntohl(word);
}

static void take_rows(tg_pgvector_search *search, const PGresult *result) {
    search->found = tg_alloc(search->most, sizeof *search->found);
    for (int row = 0; row < tg_pq.ntuples(result) && search->count < search->most; row++) {
        tg_scored_item hit = {.item = word_at(result, row, 0)};
        uint32_t score_bits = word_at(result, row, 1);
        memcpy(&hit.score, &score_bits, sizeof hit.score);
        if (hit.item < search->database->link.rows && isfinite(hit.score)) search->found[search->count++] = hit;
    }
    end_search(search, NULL);
}

static void end_statement(line *self) {
    if (tg_pq.resultStatus(self->result) != (self->is_widening ? PGRES_COMMAND_OK : PGRES_TUPLES_OK)) {
        tg_error problem;
        tg_pq_explain(self->connection, self->result, &problem);
        if (self->search) end_search(self->search, problem.message);
        self->breadth = 0;
    } else if (self->search && !self->is_widening) {
        take_rows(self->search, self->result);
    }
    tg_pq.clear(self->result);
    self->result = NULL;
    self->is_busy = false;
    self->redial_ns = 0;
    tg_timer_stop(self->database->loop, &self->timer);
    serve(self);
}

static void on_socket(uv_poll_t *poll, int status, int events) {
    (void)events;
    line *self = poll->data;
    /* libpq closes a socket that fails, and by then the loop must not be watching it. */
    uv_poll_stop(poll);
    if (!tg_pq.consumeInput(self->connection) || status < 0 || !flush_and_watch(self)) {
        break_line(self);
        return;
    }
    while (self->is_busy && !tg_pq.isBusy(self->connection)) {
        PGresult *result = tg_pq.getResult(self->connection);
        if (!result) {
            end_statement(self);
            return;
        }
        tg_pq.clear(self->result);
        self->result = result;
    }
}

static void on_dialled(void *user, PGconn *connection, const tg_error *problem) {
    line *self = user;
    self->dial = NULL;
    if (!connection) {
        self->database->problem = *problem;
        lose_line(self);
        return;
    }
    tg_timer_stop(self->database->loop, &self->timer);
    self->connection = connection;
    self->poll = TG_NEW(uv_poll_t);
    if (uv_poll_init(&self->database->loop->uv, self->poll, tg_pq.socket(connection)) < 0) tg_out_of_memory();
    self->poll->data = self;
    if (flush_and_watch(self))
        serve(self);
    else
        break_line(self);
}

static void on_line_due(tg_timer *timer) {
    line *self = TG_OWNER(timer, line, timer);
    tg_pgvector *database = self->database;
    if (self->dial || self->connection) {
        tg_error_set(&database->problem, TG_ERR_RUN, NULL, "PostgreSQL does not answer");
        lose_line(self);
        return;
    }
    self->dial = tg_pq_dial_start(database->loop, database->url, database->setup.ptr, on_dialled, self);
    tg_timer_start(database->loop, timer, tg_now_ns() + dial_limit_ns);
}

static void write_sql(tg_pgvector *database) {
    tg_pgvector_table table = tg_pgvector_table_of(database->link.family, database->link.build);
    unsigned size = database->link.dimensions;
    const char *type = tg_pgvector_indexed_type(size);
    /* The lock keeps a later build from dropping the table. Reading a vector loads pgvector, and so its settings. */
    tg_buf_printf(&database->setup,
                  "SET statement_timeout = '5s'; SET jit = off; SELECT pg_advisory_lock_shared('%" PRId64 "'::bigint);"
                  "SELECT vector_dims(embedding) FROM %s LIMIT 1",
                  (int64_t)database->link.build, table.text);
    tg_buf_printf(&database->statement,
                  "WITH aim AS MATERIALIZED (SELECT sum(part)::%s(%u) AS total FROM ("
                  "SELECT embedding * array_fill(weight, ARRAY[%u])::vector AS part"
                  " FROM unnest($1::integer[], $2::real[]) AS seed (item, weight) JOIN %s USING (item)"
                  " UNION ALL SELECT $3::vector) AS parts)"
                  " SELECT item, (1 - distance)::real FROM ("
                  "SELECT item, embedding::%s(%u) <=> (SELECT total FROM aim) AS distance FROM %s"
                  " ORDER BY distance LIMIT $4::integer) AS nearest",
                  type, size, size, table.text, type, size, table.text);
    tg_buf_str(&database->setup);
    tg_buf_str(&database->statement);
}

tg_pgvector *tg_pgvector_new(tg_loop *loop, const char *url, tg_slice link, tg_error *err) {
    tg_pgvector_link head;
    const char *stored_url;
    tg_buf concealed = {0};
    bool ok = tg_pgvector_link_read(link, &head, &stored_url, err) && tg_pq_load(err) &&
              (!url || tg_pq_conceal(url, &concealed, err));
    tg_buf_deinit(&concealed);
    if (!ok) return NULL;
    tg_pgvector *database = TG_NEW(tg_pgvector);
    *database = (tg_pgvector){.loop = loop, .link = head, .url = tg_strdup(url ? url : stored_url)};
    tg_link_init(&database->waiting);
    write_sql(database);
    for (size_t i = 0; i < LINES; i++) database->lines[i] = (line){.database = database, .timer.on_due = on_line_due};
    on_line_due(&database->lines[0].timer);
    return database;
}

void tg_pgvector_close(tg_pgvector *database) {
    if (!database) return;
    for (size_t i = 0; i < LINES; i++) hang_up(&database->lines[i]);
    tg_buf_deinit(&database->setup);
    tg_buf_deinit(&database->statement);
    free(database->url);
    free(database);
}

/* One at a time. */
static void add_line(tg_pgvector *database) {
    for (line *each = database->lines; each < database->lines + LINES; each++) {
        if (each->connection) continue;
        if (!tg_timer_running(&each->timer)) on_line_due(&each->timer);
        return;
    }
}

static void write_parameters(tg_pgvector_search *search, const tg_pgvector_query *query) {
    tg_buf_add_char(&search->items, '{');
    tg_buf_add_char(&search->weights, '{');
    for (size_t i = 0; i < query->item_count; i++) {
        /* pgvector refuses a product that underflows, so neither factor is ever tiny. */
        if (!isfinite(query->items[i].score) || fabsf(query->items[i].score) < 1e-6F) continue;
        const char *comma = search->items.len > 1 ? "," : "";
        tg_buf_printf(&search->items, "%s%u", comma, query->items[i].item);
        tg_buf_printf(&search->weights, "%s%.9g", comma, query->items[i].score);
    }
    tg_buf_add(&search->items, TG_LIT("}\0"));
    tg_buf_add(&search->weights, TG_LIT("}\0"));
    if (query->vector) tg_pq_add_vector(&search->vector, query->vector, search->database->link.dimensions);
}

tg_pgvector_search *tg_pgvector_start(tg_pgvector *database, const tg_pgvector_query *query, tg_pgvector_cb *on_done,
                                      void *user) {
    tg_pgvector_search *search = TG_NEW(tg_pgvector_search);
    *search = (tg_pgvector_search){.database = database,
                                   .on_done = on_done,
                                   .user = user,
                                   .most = query->most < MOST_FOUND ? query->most : MOST_FOUND,
                                   .deadline_at_ns = query->deadline_at_ns,
                                   .timer.on_due = on_search_over};
    write_parameters(search, query);
    tg_timer_start(database->loop, &search->timer, query->deadline_at_ns);
    tg_list_push_back(&database->waiting, &search->link);
    if (is_down(database)) end_search(search, database->problem.message);
    for (line *each = database->lines; each < database->lines + LINES; each++)
        if (each->connection && !each->is_busy) serve(each);
    if (first_waiting(database)) add_line(database);
    return search;
}
