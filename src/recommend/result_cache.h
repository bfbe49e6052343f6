/* Recent rankings, by the digest of their request. Threads share one. It reads no clock. */
#pragma once

#include "recommend/session.h"

typedef struct tg_result_cache tg_result_cache;

/* It holds up to about this many results of up to 16 KiB. */
tg_result_cache *tg_result_cache_new(size_t entries, int64_t lifetime_ns);
void tg_result_cache_free(tg_result_cache *cache); /* takes NULL */

/* Appends the result, if one is there and young enough. */
bool tg_result_cache_get(tg_result_cache *cache, const unsigned char digest[TG_SESSION_DIGEST_BYTES], int64_t now_ns,
                         tg_buf *out);
/* Copies the result, in the place of the oldest among a few. */
void tg_result_cache_put(tg_result_cache *cache, const unsigned char digest[TG_SESSION_DIGEST_BYTES], tg_slice result,
                         int64_t now_ns);
