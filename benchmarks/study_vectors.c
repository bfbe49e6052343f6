/* Builds the vector index over a .npy file and times one search for each row of another, on one thread. Prints JSON.
 * Usage: study_vectors ITEMS.npy ROWS QUERIES.npy ROWS K */
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "format/json_write.h"
#include "recommend/npy.h"
#include "recommend/vector_parts.h"

static void put_searches(tg_writer *json, const tg_vectors *vectors, const tg_matrix *queries, size_t most) {
    tg_scored_item *found = tg_alloc(most, sizeof *found);
    tg_put_array(json, "searches");
    for (size_t row = 0; row < queries->rows; row++) {
        const float *query = queries->values + row * queries->dimensions;
        int64_t start_at_ns = tg_now_ns(), start_cpu_ns = tg_thread_cpu_ns();
        size_t count = tg_vectors_search(vectors, query, NULL, NULL, found, most);
        int64_t cpu_ns = tg_thread_cpu_ns() - start_cpu_ns, wall_ns = tg_now_ns() - start_at_ns;
        tg_put_object(json, NULL);
        tg_put_ms(json, "wall_ms", wall_ns);
        tg_put_ms(json, "cpu_ms", cpu_ns);
        tg_put_array(json, "items");
        for (size_t i = 0; i < count; i++) tg_put_int(json, NULL, found[i].item);
        tg_put_array_end(json);
        tg_put_object_end(json);
    }
    tg_put_array_end(json);
    free(found);
}

static bool study(const tg_matrix *items, const tg_matrix *queries, size_t most, tg_error *err) {
    tg_buf built = {0}, out = {0};
    int64_t start_cpu_ns = tg_thread_cpu_ns();
    tg_vectors_build(items, &built);
    int64_t build_ns = tg_thread_cpu_ns() - start_cpu_ns;
    char *aligned = aligned_alloc(64, built.len);
    if (!aligned) tg_out_of_memory();
    memcpy(aligned, built.ptr, built.len);
    tg_vectors *vectors = tg_vectors_open((tg_slice){aligned, built.len}, items->rows, err);
    bool opened = vectors;
    if (opened) {
        tg_writer json = {.out = &out};
        tg_put_object(&json, NULL);
        tg_put_number(&json, "build_s", tg_ns_to_s(build_ns));
        tg_put_int(&json, "bytes", (int64_t)built.len);
        tg_put_int(&json, "lists", vectors->head.lists);
        tg_put_int(&json, "probes", vectors->head.probes);
        tg_put_number(&json, "recall_at_build", tg_vectors_recall(vectors));
        put_searches(&json, vectors, queries, most);
        tg_put_object_end(&json);
        puts(tg_buf_str(&out));
    }
    tg_vectors_close(vectors);
    free(aligned);
    tg_buf_deinit(&built);
    tg_buf_deinit(&out);
    return opened;
}

int main(int count, char **args) {
    if (count != 6) {
        fputs("usage: study_vectors ITEMS.npy ROWS QUERIES.npy ROWS K\n", stderr);
        return 2;
    }
    tg_matrix items = {0}, queries = {0};
    tg_error err;
    bool ok = tg_npy_read(args[1], strtoul(args[2], NULL, 10), &items, &err) &&
              tg_npy_read(args[3], strtoul(args[4], NULL, 10), &queries, &err) &&
              (queries.dimensions == items.dimensions || tg_fail(&err, TG_ERR_USAGE, NULL, "the dimensions differ")) &&
              study(&items, &queries, strtoul(args[5], NULL, 10), &err);
    if (!ok) fprintf(stderr, "error: %s\n", err.message);
    tg_matrix_deinit(&items);
    tg_matrix_deinit(&queries);
    return !ok;
}
