#include "recommend/embed_cache.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/write.h"

/* Its length keeps the records aligned. */
#define SIGNATURE "tailgate embeddings, format 1\r\n\032"

/* The vector follows. */
typedef struct {
    uint32_t checksum; /* of all that follows it */
    uint32_t dimensions;
    tg_embed_key key;
} record_head;

tg_embed_key tg_embed_key_of(const char *model, tg_slice options, tg_slice text) {
    tg_buf all = {0};
    tg_buf_printf(&all, "%zu:%s%zu:", strlen(model), model, options.len);
    tg_buf_add(&all, options);
    tg_buf_add(&all, text);
    uint8_t digest[EVP_MAX_MD_SIZE];
    if (!EVP_Digest(all.ptr, all.len, digest, NULL, EVP_sha256(), NULL)) tg_out_of_memory();
    tg_buf_deinit(&all);
    tg_embed_key key;
    memcpy(key.bytes, digest, sizeof key.bytes);
    return key;
}

static uint32_t checksum_of(const record_head *head, const float *vector) {
    uLong sum = crc32(0, (const Bytef *)head + sizeof head->checksum, sizeof *head - sizeof head->checksum);
    return (uint32_t)crc32(sum, (const Bytef *)vector, (uInt)(head->dimensions * sizeof *vector));
}

static bool cannot(const tg_embed_cache *cache, const char *verb, tg_error *err) {
    return tg_fail(err, TG_ERR_RUN,
                   tg_is_out_of_space(errno) ? "free some space and run it again; what was embedded so far is kept"
                                             : "check that its folder exists and can be written to",
                   "cannot %s %s: %s", verb, cache->path, strerror(errno));
}

/* Gives the end of the last whole record. */
static size_t read_records(tg_embed_cache *cache, tg_slice file, tg_embed_cache_cb *on_record, void *user) {
    size_t end = strlen(SIGNATURE);
    for (size_t at = end; at + sizeof(record_head) <= file.len;) {
        const record_head *head = (const record_head *)(file.ptr + at);
        const float *vector = (const float *)(head + 1);
        at += sizeof *head + head->dimensions * sizeof *vector;
        if (!head->dimensions || head->dimensions > TG_MOST_DIMENSIONS || at > file.len) break;
        if (head->checksum != checksum_of(head, vector)) continue;
        on_record(user, &head->key, vector, head->dimensions);
        cache->records++;
        end = at;
    }
    return end;
}

static bool read_file(tg_embed_cache *cache, size_t size, tg_embed_cache_cb *on_record, void *user, tg_error *err) {
    void *mapped = mmap(NULL, size, PROT_READ, MAP_PRIVATE, cache->fd, 0);
    if (mapped == MAP_FAILED) return cannot(cache, "read", err);
    tg_slice file = {mapped, size};
    bool is_ours = tg_slice_starts(TG_LIT(SIGNATURE), tg_slice_first(file, strlen(SIGNATURE)));
    size_t end = is_ours ? read_records(cache, file, on_record, user) : 0;
    munmap(mapped, size);
    if (!is_ours)
        return tg_fail(err, TG_ERR_USAGE, "move it away", "%s is not a cache of embeddings that this version can read",
                       cache->path);
    if (!cache->records) return tg_embed_cache_clear(cache, err);
    return ftruncate(cache->fd, (off_t)end) == 0 || cannot(cache, "write", err);
}

bool tg_embed_cache_open(tg_embed_cache *cache, const char *path, tg_embed_cache_cb *on_record, void *user,
                         tg_error *err) {
    *cache = (tg_embed_cache){.path = path, .fd = open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666)};
    if (cache->fd < 0) return cannot(cache, "open", err);
    if (flock(cache->fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return tg_fail(err, TG_ERR_RUN, "wait for it to end", "another build is using %s", path);
    struct stat status;
    if (fstat(cache->fd, &status) < 0) return cannot(cache, "read", err);
    if (!status.st_size) return tg_embed_cache_clear(cache, err);
    return read_file(cache, (size_t)status.st_size, on_record, user, err);
}

void tg_embed_cache_add(tg_embed_cache *cache, const tg_embed_key *key, const float *vector, size_t dimensions) {
    record_head head = {.dimensions = (uint32_t)dimensions, .key = *key};
    head.checksum = checksum_of(&head, vector);
    tg_buf_add(&cache->unwritten, (tg_slice){(const char *)&head, sizeof head});
    tg_buf_add(&cache->unwritten, (tg_slice){(const char *)vector, dimensions * sizeof *vector});
    cache->records++;
}

bool tg_embed_cache_flush(tg_embed_cache *cache, tg_error *err) {
    bool written = tg_write_all(cache->fd, tg_buf_slice(&cache->unwritten));
    cache->unwritten.len = 0;
    return written || cannot(cache, "write", err);
}

bool tg_embed_cache_clear(tg_embed_cache *cache, tg_error *err) {
    cache->records = 0;
    return (ftruncate(cache->fd, 0) == 0 && tg_write_all(cache->fd, TG_LIT(SIGNATURE))) || cannot(cache, "write", err);
}

void tg_embed_cache_close(tg_embed_cache *cache) {
    if (cache->fd >= 0) close(cache->fd);
    tg_buf_deinit(&cache->unwritten);
}
