#include "base/search.h"

#ifdef __SSE2__
#include <emmintrin.h>

/* A text made of near misses is left to memmem, which takes linear time. */
enum { STEP = 16, MOST_NEAR_MISSES = 64 };

/* Tries 16 places at a time by the part's first and last byte. The last step overlaps the one before it. */
const char *tg_search(tg_slice text, tg_slice part) {
    if (text.len < part.len) return NULL;
    size_t places = text.len - part.len + 1, at = 0;
    const __m128i first = _mm_set1_epi8(part.ptr[0]), last = _mm_set1_epi8(part.ptr[part.len - 1]);
    for (int misses = 0; places >= STEP && misses < MOST_NEAR_MISSES; at += STEP) {
        if (at >= places) return NULL;
        const char *from = text.ptr + (at + STEP <= places ? at : places - STEP);
        __m128i starts = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)from), first);
        __m128i ends = _mm_cmpeq_epi8(_mm_loadu_si128((const void *)(from + part.len - 1)), last);
        for (unsigned found = (unsigned)_mm_movemask_epi8(_mm_and_si128(starts, ends)); found; found &= found - 1) {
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
