/* Gets a vector for each item from an embeddings endpoint, and asks only for the texts that its cache lacks. */
#pragma once

#include "llm/endpoint.h"
#include "recommend/vectors.h"

typedef struct {
    size_t cached;   /* items whose text the cache held */
    size_t embedded; /* other items that have their vector by now */
    size_t retries;
} tg_embed_counts;

typedef struct {
    tg_endpoint_settings endpoint; /* `api` is set here; without a model, the server's only one is taken */
    const tg_slice *texts;         /* one for each item; an empty one gives a row of zeros */
    size_t count;
    const char *cache_path;
    size_t batch; /* texts in a request; 0 for the default */
    /* After each reply. May be NULL. */
    void (*on_progress)(void *user, const tg_embed_counts *counts);
    void *user;
} tg_embed_job;

typedef struct {
    tg_matrix matrix; /* release with tg_matrix_deinit */
    char model[256];
    tg_embed_counts counts;
} tg_embedded;

/* Waits until all are done. It fails at an interrupt, and however it ends, what has arrived is in the cache. */
bool tg_embed_items(const tg_embed_job *job, tg_embedded *result, tg_error *err);
