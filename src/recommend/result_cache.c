#include "recommend/result_cache.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/alloc.h"

enum { MOST_WAYS = 4, MOST_RESULT_BYTES = 16 * 1024 };

typedef struct {
    unsigned char digest[TG_SESSION_DIGEST_BYTES];
    int64_t expires_at_ns;
    char *result; /* NULL in a free one */
} entry;

struct tg_result_cache {
    pthread_mutex_t lock;
    entry *entries;
    size_t sets, ways;
    int64_t lifetime_ns;
};

tg_result_cache *tg_result_cache_new(size_t entries, int64_t lifetime_ns) {
    tg_result_cache *cache = TG_NEW(tg_result_cache);
    pthread_mutex_init(&cache->lock, NULL);
    cache->ways = entries < MOST_WAYS ? entries : MOST_WAYS;
    cache->sets = entries / cache->ways;
    cache->entries = tg_alloc(cache->sets * cache->ways, sizeof(entry));
    cache->lifetime_ns = lifetime_ns;
    return cache;
}

void tg_result_cache_free(tg_result_cache *cache) {
    if (!cache) return;
    for (size_t i = 0; i < cache->sets * cache->ways; i++) free(cache->entries[i].result);
    pthread_mutex_destroy(&cache->lock);
    free(cache->entries);
    free(cache);
}

/* The digest's own entry, or else the one that it would replace. */
static entry *entry_for(const tg_result_cache *cache, const unsigned char *digest) {
    uint64_t hash;
    memcpy(&hash, digest, sizeof hash);
    entry *set = cache->entries + hash % cache->sets * cache->ways, *oldest = set;
    for (entry *each = set; each < set + cache->ways; each++) {
        if (memcmp(each->digest, digest, sizeof each->digest) == 0) return each;
        if (each->expires_at_ns < oldest->expires_at_ns) oldest = each;
    }
    return oldest;
}

bool tg_result_cache_get(tg_result_cache *cache, const unsigned char digest[TG_SESSION_DIGEST_BYTES], int64_t now_ns,
                         tg_buf *out) {
    pthread_mutex_lock(&cache->lock);
    const entry *found = entry_for(cache, digest);
    bool hit = now_ns < found->expires_at_ns && memcmp(found->digest, digest, sizeof found->digest) == 0;
    if (hit) tg_buf_add_str(out, found->result);
    pthread_mutex_unlock(&cache->lock);
    return hit;
}

void tg_result_cache_put(tg_result_cache *cache, const unsigned char digest[TG_SESSION_DIGEST_BYTES], tg_slice result,
                         int64_t now_ns) {
    if (result.len > MOST_RESULT_BYTES) return;
    entry fresh = {.expires_at_ns = now_ns + cache->lifetime_ns, .result = tg_slice_dup(result)};
    memcpy(fresh.digest, digest, sizeof fresh.digest);
    pthread_mutex_lock(&cache->lock);
    entry *place = entry_for(cache, digest);
    char *replaced = place->result;
    *place = fresh;
    pthread_mutex_unlock(&cache->lock);
    free(replaced);
}
