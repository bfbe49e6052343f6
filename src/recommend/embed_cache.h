/* A file of the vectors that an endpoint has given, each under a hash of its model and text. It is only appended
 * to, and each record has a checksum, so a process that is killed loses at most what it was writing. */
#pragma once

#include "recommend/vectors.h"

typedef struct {
    uint8_t bytes[16];
} tg_embed_key;

/* `options` is whatever else in a request can change the vector. */
tg_embed_key tg_embed_key_of(const char *model, tg_slice options, tg_slice text);

typedef struct {
    const char *path;
    int fd;
    size_t records;
    tg_buf unwritten;
} tg_embed_cache;

typedef void tg_embed_cache_cb(void *user, const tg_embed_key *key, const float *vector, size_t dimensions);

/* Creates or locks the file, and gives each whole record to the callback. Call tg_embed_cache_close whatever the
 * result. */
bool tg_embed_cache_open(tg_embed_cache *cache, const char *path, tg_embed_cache_cb *on_record, void *user,
                         tg_error *err);
void tg_embed_cache_add(tg_embed_cache *cache, const tg_embed_key *key, const float *vector, size_t dimensions);
bool tg_embed_cache_flush(tg_embed_cache *cache, tg_error *err);
/* Forgets all records. */
bool tg_embed_cache_clear(tg_embed_cache *cache, tg_error *err);
void tg_embed_cache_close(tg_embed_cache *cache);
