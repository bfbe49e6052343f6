#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/limits.h"
#include "base/numbers.h"
#include "base/signals.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "format/json_write.h"
#include "recommend/embed_items.h"
#include "recommend/index_build.h"
#include "recommend/npy.h"
#include "recommend/pgvector.h"

typedef struct {
    const char *items_path, *events_path, *out_path, *embeddings_path, *cache_path, *pgvector_url;
    tg_endpoint_settings endpoint;
    int64_t batch;
    bool json;
    tg_limit_set limits;
} index_settings;

#define AT(member) .offset = offsetof(index_settings, member)

static const tg_option file_options[] = {
    {"items", TG_OPT_TEXT, AT(items_path), .value_name = "FILE",
     .help = "The catalogue, as CSV or JSONL: item_id, title, perhaps image_url, and any other attributes"},
    {"events", TG_OPT_TEXT, AT(events_path), .value_name = "FILE",
     .help = "Purchases or clicks, as CSV or JSONL: user_id, item_id, timestamp and perhaps basket_id"},
    {"out", TG_OPT_TEXT, AT(out_path), .value_name = "FILE", .help = "The index to write or replace"},
    {"json", TG_OPT_FLAG, AT(json), .help = "Print one JSON document in place of the summary"},
    {0},
};

static const tg_option vector_options[] = {
    {"embeddings", TG_OPT_TEXT, AT(embeddings_path), .value_name = "FILE",
     .help = "A NumPy .npy file with a vector for each item, in the catalogue's order"},
    {"embed-url", TG_OPT_TEXT, AT(endpoint.url), .value_name = "URL", .conceal = tg_url_conceal,
     .help = "An embeddings endpoint that gives the titles' vectors, and later the queries'"},
    {"embed-model", TG_OPT_TEXT, AT(endpoint.model), .value_name = "NAME",
     .help = "Its model; by default the server's only one"},
    {"embed-key-env", TG_OPT_TEXT, AT(endpoint.api_key_env), .value_name = "VARIABLE",
     .help = "The variable that holds its key"},
    {"embed-batch", TG_OPT_COUNT, AT(batch), .positive = true, .most = 2048, .help = "The most titles in a request"},
    {"embed-cache", TG_OPT_TEXT, AT(cache_path), .value_name = "FILE",
     .help = "Where its vectors are kept for the next build; by default --out with .embeddings added"},
    {"pgvector", TG_OPT_TEXT, AT(pgvector_url), .value_name = "URL", .conceal = tg_url_conceal,
     .help = "Keep the vectors in this PostgreSQL database and not in the index"},
    {0},
};

static const tg_option_group groups[] = {
    {"Files", file_options, 0},
    {"Vectors", vector_options, 0},
    {"Limits", tg_limit_options, offsetof(index_settings, limits)},
    {0},
};

typedef struct {
    const index_settings *settings;
    tg_catalogue catalogue;
    tg_events events;
    tg_notes notes;
    tg_embedded embedded;
    tg_buf cache_path, vector_bytes, link;
    tg_index_built built;
    double recall; /* NaN unless the vectors are in the file */
    int64_t progress_at_ns;
} job;

static bool is_same_file(const char *a, const char *b) {
    struct stat first, second;
    if (!a || !b) return false;
    return strcmp(a, b) == 0 || (stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
                                 first.st_ino == second.st_ino);
}

static bool check_outputs(const index_settings *settings, tg_error *err) {
    const char *inputs[] = {settings->items_path, settings->events_path, settings->embeddings_path,
                            settings->cache_path};
    for (size_t i = 0; i < TG_COUNT(inputs); i++)
        if (is_same_file(inputs[i], settings->out_path))
            return tg_fail(err, TG_ERR_USAGE, "choose another name, as in --out shop.idx", "--out: %s is also an input",
                           settings->out_path);
    return tg_index_check_destination(settings->out_path, err);
}

static bool check_flags(const index_settings *settings, tg_error *err) {
    static const char example[] = "as in tailgate index --items items.csv --out shop.idx";
    const tg_endpoint_settings *endpoint = &settings->endpoint;
    if (!settings->items_path) return tg_fail(err, TG_ERR_USAGE, example, "--items is missing");
    if (!settings->out_path || !*settings->out_path) return tg_fail(err, TG_ERR_USAGE, example, "--out is missing");
    if (settings->embeddings_path && endpoint->url)
        return tg_fail(err, TG_ERR_USAGE, "keep one of them", "--embeddings and --embed-url both give the vectors");
    if (!endpoint->url && (endpoint->model || endpoint->api_key_env || settings->cache_path || settings->batch > 0))
        return tg_fail(err, TG_ERR_USAGE, "add it, or leave them out", "the other --embed flags need --embed-url");
    if (settings->pgvector_url && !settings->embeddings_path && !endpoint->url)
        return tg_fail(err, TG_ERR_USAGE, "add --embeddings or --embed-url", "--pgvector has no vectors to keep");
    return check_outputs(settings, err);
}

static bool read_inputs(job *work, tg_error *err) {
    const index_settings *settings = work->settings;
    bool valid = tg_catalogue_read(&work->catalogue, settings->items_path, &work->notes, err) &&
                 (!settings->embeddings_path ||
                  tg_npy_read(settings->embeddings_path, work->catalogue.titles.rows, &work->embedded.matrix, err)) &&
                 (!settings->events_path ||
                  tg_events_read(&work->events, settings->events_path, &work->catalogue, &work->notes, err));
    tg_output_notes("note", &work->notes);
    return valid;
}

static void show_progress(void *user, const tg_embed_counts *counts) {
    job *work = user;
    if (tg_now_ns() - work->progress_at_ns < 2 * TG_SECOND) return;
    work->progress_at_ns = tg_now_ns();
    tg_output_remark("embedding", "%s of %s items", tg_show_count((int64_t)(counts->cached + counts->embedded)).text,
                     tg_show_count((int64_t)work->catalogue.titles.rows).text);
}

/* Titles alone, so that a new price or stock level costs no call. */
static bool embed_titles(job *work, tg_error *err) {
    const index_settings *settings = work->settings;
    tg_index_table titles = tg_draft_table(&work->catalogue.titles);
    tg_slice *texts = tg_alloc(titles.rows, sizeof *texts);
    for (size_t item = 0; item < titles.rows; item++) texts[item] = tg_row_text(titles, item);
    tg_buf_printf(&work->cache_path, "%s.embeddings", settings->out_path);
    tg_embed_job order = {.endpoint = settings->endpoint,
                          .texts = texts,
                          .count = titles.rows,
                          .cache_path = settings->cache_path ? settings->cache_path : tg_buf_str(&work->cache_path),
                          .batch = (size_t)tg_max(settings->batch, 0),
                          .on_progress = show_progress,
                          .user = work};
    bool done = tg_embed_items(&order, &work->embedded, err);
    free(texts);
    return done;
}

static bool store_in_database(job *work, tg_error *err) {
    tg_error ignored;
    tg_index *old = tg_index_open(work->settings->out_path, &ignored);
    tg_slice replaced = old ? tg_index_embedding_of(old)->pgvector_link : TG_LIT("");
    bool stored = tg_pgvector_write(work->settings->pgvector_url, &work->embedded.matrix, replaced, &work->link, err);
    tg_index_close(old);
    return stored;
}

/* These steps end in good order at an interrupt. The others have nothing to save, so there it ends the process. */
static bool call_servers(job *work, tg_error *err) {
    tg_catch_interrupts();
    bool done = (!work->settings->endpoint.url || embed_titles(work, err)) &&
                (!work->settings->pgvector_url || store_in_database(work, err));
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    return done && (!tg_interrupted() || tg_fail(err, TG_ERR_RUN, NULL, "interrupted"));
}

static void index_vectors(job *work) {
    enum { SLOW_ROWS = 50000, ALIGNMENT = 64 };
    const tg_matrix *matrix = &work->embedded.matrix;
    if (matrix->rows >= SLOW_ROWS) tg_output_remark("note", "building the vector index, which can take minutes");
    tg_buf *bytes = &work->vector_bytes;
    tg_vectors_build(matrix, bytes);
    /* It is opened for its measured recall, which takes aligned bytes. */
    char *aligned = aligned_alloc(ALIGNMENT, bytes->len + -bytes->len % ALIGNMENT);
    if (!aligned) tg_out_of_memory();
    memcpy(aligned, bytes->ptr, bytes->len);
    free(bytes->ptr);
    *bytes = (tg_buf){aligned, bytes->len, bytes->len};
    tg_error ignored;
    tg_vectors *vectors = tg_vectors_open(tg_buf_slice(bytes), matrix->rows, &ignored);
    if (vectors) work->recall = tg_vectors_recall(vectors);
    tg_vectors_close(vectors);
    if (work->recall < 0.95)
        tg_output_remark("warning",
                         "a vector search finds only %s of the 20 nearest items: these vectors form few clusters",
                         tg_show_percent(work->recall).text);
}

static bool build(job *work, tg_error *err) {
    const index_settings *settings = work->settings;
    tg_matrix *matrix = &work->embedded.matrix;
    if (!call_servers(work, err)) return false;
    if (!settings->pgvector_url && matrix->rows) index_vectors(work);
    size_t dimensions = matrix->dimensions;
    tg_matrix_deinit(matrix);
    *matrix = (tg_matrix){.dimensions = dimensions};

    char *url = settings->endpoint.url ? tg_url_conceal(settings->endpoint.url) : NULL;
    tg_index_vector_part vectors = {{dimensions, url, work->embedded.model, tg_buf_slice(&work->link)},
                                    tg_buf_slice(&work->vector_bytes)};
    bool done = tg_index_build(&work->catalogue, &work->events, &vectors, settings->out_path, &work->built, err);
    free(url);
    tg_error pruning;
    if (done && settings->pgvector_url &&
        !tg_pgvector_prune(settings->pgvector_url, tg_buf_slice(&work->link), &pruning))
        tg_output_remark("warning", "the tables of earlier builds stay: %s", pruning.message);
    return done;
}

static int64_t user_count(const job *work) { return (int64_t)work->events.users.texts.rows - work->events.guest_count; }

static void put_vectors(const job *work, tg_writer *json) {
    const tg_embedded *embedded = &work->embedded;
    if (!embedded->matrix.dimensions) {
        tg_put_null(json, "vectors");
        return;
    }
    bool was_asked = work->settings->endpoint.url;
    tg_put_object(json, "vectors");
    tg_put_int(json, "dimensions", (int64_t)embedded->matrix.dimensions);
    tg_put_text(json, "store", work->link.len ? "pgvector" : "file");
    tg_put_number(json, "recall", work->recall);
    tg_put_text(json, "model", embedded->model);
    tg_put_count(json, "embedded", was_asked ? (int64_t)embedded->counts.embedded : TG_UNKNOWN);
    tg_put_count(json, "cached", was_asked ? (int64_t)embedded->counts.cached : TG_UNKNOWN);
    tg_put_object_end(json);
}

static void add_json(const job *work, tg_buf *out) {
    tg_writer json = {.out = out, .indented_levels = 2};
    tg_put_object(&json, NULL);
    tg_put_int(&json, "format", TG_INDEX_FORMAT);
    tg_put_text(&json, "path", work->settings->out_path);
    tg_put_int(&json, "size_bytes", work->built.size_bytes);
    tg_put_int(&json, "items", (int64_t)work->catalogue.titles.rows);
    tg_put_array(&json, "attributes");
    tg_index_table keys = tg_draft_table(&work->catalogue.keys.texts);
    for (size_t key = 0; key < keys.rows; key++) tg_put_slice(&json, NULL, tg_row_text(keys, key));
    tg_put_array_end(&json);
    tg_put_int(&json, "words", work->built.words);
    tg_put_int(&json, "events", (int64_t)work->events.count);
    tg_put_int(&json, "unknown_item_events", work->events.unknown.count);
    tg_put_int(&json, "users", user_count(work));
    tg_put_int(&json, "baskets", work->built.baskets);
    put_vectors(work, &json);
    tg_put_array(&json, "notes");
    for (size_t i = 0; i < work->notes.count; i++) tg_put_text(&json, NULL, work->notes.items[i]);
    tg_put_array_end(&json);
    tg_put_object_end(&json);
    tg_buf_add_char(out, '\n');
}

static tg_shown shown(size_t count) { return tg_show_count((int64_t)count); }

static void add_summary(const job *work, tg_buf *out) {
    tg_buf_printf(out, "Wrote %s (%s bytes)\n  items       %s\n  attributes  ", work->settings->out_path,
                  tg_show_count(work->built.size_bytes).text, shown(work->catalogue.titles.rows).text);
    tg_add_column_names(&work->catalogue.keys, out);
    tg_buf_printf(out, "\n  events      %s\n  users       %s\n  baskets     %s\n  vectors     ",
                  shown(work->events.count).text, tg_show_count(user_count(work)).text,
                  tg_show_count(work->built.baskets).text);
    const tg_embedded *embedded = &work->embedded;
    if (embedded->matrix.dimensions)
        tg_buf_printf(out, "%zu dimensions%s", embedded->matrix.dimensions, work->link.len ? ", in pgvector" : "");
    else
        tg_buf_add_str(out, "none");
    if (!isnan(work->recall)) tg_buf_printf(out, ", recall@20 %s", tg_show_percent(work->recall).text);
    if (work->settings->endpoint.url)
        tg_buf_printf(out, " (%s embedded, %s from the cache)", shown(embedded->counts.embedded).text,
                      shown(embedded->counts.cached).text);
    tg_buf_add_char(out, '\n');
}

static tg_exit run(void *untyped, const tg_arguments *arguments, tg_error *err) {
    (void)arguments;
    const index_settings *settings = untyped;
    tg_limits = settings->limits;
    job work = {.settings = settings, .recall = NAN};
    bool done = check_flags(settings, err) && read_inputs(&work, err) && build(&work, err);
    if (done) {
        tg_buf text = {0};
        (settings->json ? add_json : add_summary)(&work, &text);
        tg_output_result(&text);
    }
    tg_catalogue_deinit(&work.catalogue);
    tg_events_deinit(&work.events);
    tg_notes_deinit(&work.notes);
    tg_matrix_deinit(&work.embedded.matrix);
    tg_buf_deinit(&work.cache_path);
    tg_buf_deinit(&work.vector_bytes);
    tg_buf_deinit(&work.link);
    return done ? TG_EXIT_OK : tg_exit_unfinished(err);
}

const tg_command tg_index_command = {
    .name = "index",
    .summary = "Prepare a catalogue for recommending",
    .usage = "--items FILE --out FILE [flags]",
    .examples = "tailgate index --items items.csv --events events.csv --out shop.idx\n"
                "tailgate index --items items.jsonl --embed-url localhost:8080 --out shop.idx\n",
    .groups = groups,
    .settings_size = sizeof(index_settings),
    .run = run,
};
