/* Targets for a server's embeddings, and for the file that keeps them. */
#include "fuzz.h"

#include <math.h>

#include "recommend/embed_cache.h"
#include "recommend/embed_reply.h"

/* The number of texts less one, the size that is asked for, and the reply. */
void fuzz_embeddings(tg_slice input) {
    size_t count = 1 + fuzz_take_choice(&input, 4), dimensions = fuzz_take_choice(&input, 4);
    tg_matrix vectors = {0};
    tg_error err = {0};
    bool is_read = fuzz_explained(tg_embed_reply_read(input, count, dimensions, &vectors, &err), &err);
    CHECK(vectors.rows == (is_read ? count : 0));
    CHECK(!is_read || (dimensions ? vectors.dimensions == dimensions : vectors.dimensions > 0));
    for (size_t i = 0; i < vectors.rows * vectors.dimensions; i++) CHECK(isfinite(vectors.values[i]));
    tg_matrix_deinit(&vectors);
}

static void add_record(void *out, const tg_embed_key *key, const float *vector, size_t dimensions) {
    tg_buf_add(out, (tg_slice){(const char *)key, sizeof *key});
    tg_buf_add(out, (tg_slice){(const char *)vector, dimensions * sizeof *vector});
}

/* Whatever damage the file has, what it gave it gives again, and so it does a record that is added. */
void fuzz_cache(tg_slice input) {
    static const float vector[] = {1, 2, 3};
    static const tg_embed_key key = {{7}};
    tg_path path = fuzz_file("cache", input);
    tg_embed_cache cache;
    tg_buf expected = {0}, found = {0};
    tg_error err = {0};
    if (fuzz_explained(tg_embed_cache_open(&cache, path.text, add_record, &expected, &err), &err)) {
        add_record(&expected, &key, vector, TG_COUNT(vector));
        tg_embed_cache_add(&cache, &key, vector, TG_COUNT(vector));
        CHECK(tg_embed_cache_flush(&cache, &err));
        tg_embed_cache_close(&cache);
        CHECK(tg_embed_cache_open(&cache, path.text, add_record, &found, &err));
    }
    tg_embed_cache_close(&cache);
    fuzz_check_same(&expected, &found);
}
