/* Times one search of an index file's vectors for each row of a .npy file, on one thread, and prints JSON.
 * Usage: study_vectors INDEX QUERIES.npy ROWS K */
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "format/json_write.h"
#include "recommend/index_file.h"
#include "recommend/npy.h"
#include "recommend/vector_parts.h"

static void put_searches(tg_writer *json, const tg_vectors *vectors, const tg_matrix *queries, size_t most) {
    tg_scored_item *found = tg_alloc(most, sizeof *found);
    tg_put_array(json, "searches");
    for (size_t row = 0; row < queries->rows; row++) {
        const float *query = queries->values + row * queries->dimensions;
        int64_t start_at_ns = tg_now_ns();
        size_t count = tg_vectors_search(vectors, query, NULL, NULL, found, most);
        int64_t took_ns = tg_now_ns() - start_at_ns;
        tg_put_object(json, NULL);
        tg_put_ms(json, "ms", took_ns);
        tg_put_array(json, "items");
        for (size_t i = 0; i < count; i++) tg_put_int(json, NULL, found[i].item);
        tg_put_array_end(json);
        tg_put_object_end(json);
    }
    tg_put_array_end(json);
    free(found);
}

static bool study(const tg_vectors *vectors, const tg_matrix *queries, size_t most, tg_error *err) {
    if (!vectors || tg_vectors_dimensions(vectors) != queries->dimensions)
        return tg_fail(err, TG_ERR_USAGE, NULL, "the index holds no vectors of the queries' size");
    tg_buf out = {0};
    tg_writer json = {.out = &out};
    tg_vectors measured = {.head = vectors->head};
    tg_put_object(&json, NULL);
    tg_put_int(&json, "size_bytes", (int64_t)tg_vectors_lay_out(&measured, NULL));
    tg_put_int(&json, "lists", vectors->head.lists);
    tg_put_int(&json, "probes", vectors->head.probes);
    put_searches(&json, vectors, queries, most);
    tg_put_object_end(&json);
    puts(tg_buf_str(&out));
    tg_buf_deinit(&out);
    return true;
}

int main(int count, char **args) {
    if (count != 5) {
        fputs("usage: study_vectors INDEX QUERIES.npy ROWS K\n", stderr);
        return 2;
    }
    tg_matrix queries = {0};
    tg_error err;
    tg_index *index = tg_index_open(args[1], &err);
    bool ok = index && tg_npy_read(args[2], strtoul(args[3], NULL, 10), &queries, &err) &&
              study(index->vectors, &queries, strtoul(args[4], NULL, 10), &err);
    if (!ok) fprintf(stderr, "error: %s\n", err.message);
    tg_matrix_deinit(&queries);
    tg_index_close(index);
    return !ok;
}
