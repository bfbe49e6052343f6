#include "base/search.h"

#ifdef __SSE2__
#include <emmintrin.h>

/* A text made of near misses is left to memmem, which takes linear time. */
enum { BLOCK = 16, STRIDE = 4 * BLOCK, MOST_NEAR_MISSES = 64 };

/* A byte of ones for each of 16 places at which the part's first and last byte fit. */
static inline __m128i fitting(const char *from, tg_slice part) {
    __m128i starts = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)from), _mm_set1_epi8(part.ptr[0]));
    __m128i ends = _mm_loadu_si128((const void *)(from + part.len - 1));
    return _mm_and_si128(starts, _mm_cmpeq_epi8(ends, _mm_set1_epi8(part.ptr[part.len - 1])));
}

static inline bool stride_fits(const char *from, tg_slice part) {
    __m128i any = fitting(from, part);
#pragma GCC unroll 4
    for (size_t at = BLOCK; at < STRIDE; at += BLOCK) any = _mm_or_si128(any, fitting(from + at, part));
    return _mm_movemask_epi8(any) != 0;
}

/* The last block overlaps the one before it. */
const char *tg_search(tg_slice text, tg_slice part) {
    if (text.len < part.len) return NULL;
    size_t places = text.len - part.len + 1, at = 0;
    for (int misses = 0; places >= BLOCK && misses < MOST_NEAR_MISSES; at += BLOCK) {
        while (at + STRIDE <= places && !stride_fits(text.ptr + at, part)) at += STRIDE;
        if (at >= places) return NULL;
        const char *from = text.ptr + (at + BLOCK <= places ? at : places - BLOCK);
        for (unsigned found = (unsigned)_mm_movemask_epi8(fitting(from, part)); found; found &= found - 1) {
            if (memcmp(from + __builtin_ctz(found), part.ptr, part.len) == 0) return from + __builtin_ctz(found);
            misses++;
        }
    }
    return at < places ? memmem(text.ptr + at, text.len - at, part.ptr, part.len) : NULL;
}
#else
const char *tg_search(tg_slice text, tg_slice part) {
    return text.len < part.len ? NULL : memmem(text.ptr, text.len, part.ptr, part.len);
}
#endif
