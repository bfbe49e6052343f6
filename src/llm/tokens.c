#include "llm/tokens.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "base/text.h"

/* What each ASCII byte is, by a table and without a branch, since a processor cannot foresee where words end. The low
 * bits are a mask for the word's length, and the next says whether the byte is visible. */
enum { IN_WORD = 7, VISIBLE = 8 };
#define KIND(c) ((((c) | 0x20U) - 'a' < 26 || (c)-0U - '0' < 10 ? IN_WORD : 0) | ((c) != ' ' ? VISIBLE : 0))
#define KINDS_4(c) KIND(c), KIND((c) + 1), KIND((c) + 2), KIND((c) + 3)
#define KINDS_16(c) KINDS_4(c), KINDS_4((c) + 4), KINDS_4((c) + 8), KINDS_4((c) + 12)
static const uint8_t kinds[128] = {KINDS_16(0),  KINDS_16(16), KINDS_16(32), KINDS_16(48),
                                   KINDS_16(64), KINDS_16(80), KINDS_16(96), KINDS_16(112)};

#ifdef __SSE2__
enum { BLOCK = 16, SPAN = 3 * BLOCK };

static inline __m128i is_within(__m128i bytes, char low, char high) {
    return _mm_and_si128(_mm_cmpgt_epi8(bytes, _mm_set1_epi8((char)(low - 1))),
                         _mm_cmplt_epi8(bytes, _mm_set1_epi8((char)(high + 1))));
}

/* Takes `length` bytes, at most SPAN, by a bit for each: whether it is in a word, and whether it is a space. */
static inline void add_span(tg_estimate *estimate, uint64_t in_word, uint64_t spaces, int length) {
    int begun = estimate->word_length; /* The word that is under way stands before the span, and is counted already. */
    uint64_t all = ((uint64_t)1 << length) - 1, words = (in_word & all) << begun | (((uint64_t)1 << begun) - 1);
    uint64_t nine_long = words & words >> 1;
    nine_long &= nine_long >> 2;
    nine_long &= nine_long >> 4 & words >> 8;
    uint64_t starts = words & ~(words << 1);
    for (uint64_t more = starts; (more = (more & nine_long) << 8);) starts |= more;
    estimate->tokens += __builtin_popcountll((starts >> begun | ~(in_word | spaces)) & all);
    estimate->word_length = __builtin_clzll(~(words << (64 - length - begun))) & IN_WORD;
}

/* Takes whole blocks, and the plain start of one that is not all plain. */
static size_t add_blocks(tg_estimate *estimate, tg_slice text) {
    size_t taken = 0;
    for (unsigned stops = 0; !stops && text.len - taken >= BLOCK;) {
        uint64_t in_word = 0, spaces = 0;
        int length = 0;
        while (!stops && length < SPAN && text.len - taken - (size_t)length >= BLOCK) {
            __m128i bytes = _mm_loadu_si128((const void *)(text.ptr + taken + length));
            __m128i letters = is_within(_mm_or_si128(bytes, _mm_set1_epi8(0x20)), 'a', 'z');
            in_word |= (uint64_t)_mm_movemask_epi8(_mm_or_si128(letters, is_within(bytes, '0', '9'))) << length;
            spaces |= (uint64_t)_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(' '))) << length;
            stops = (unsigned)_mm_movemask_epi8(_mm_or_si128(bytes, _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'))));
            length += stops ? __builtin_ctz(stops) : BLOCK;
        }
        if (length) add_span(estimate, in_word, spaces, length);
        taken += (size_t)length;
    }
    return taken;
}
#endif

size_t tg_estimate_add_ascii(tg_estimate *estimate, tg_slice text) {
    size_t length = 0;
#ifdef __SSE2__
    if (text.len >= BLOCK && (unsigned char)text.ptr[0] < 0x80) length = add_blocks(estimate, text);
#endif
    int64_t tokens = estimate->tokens;
    int word_length = estimate->word_length;
    for (uint32_t c; length < text.len && (c = (unsigned char)text.ptr[length]) < 0x80 && c != '\\'; length++) {
        int kind = kinds[c];
        tokens += (kind & (word_length | VISIBLE)) == VISIBLE;
        word_length = (word_length + 1) & kind & IN_WORD;
    }
    *estimate = (tg_estimate){tokens, word_length};
    return length;
}

int64_t tg_estimate_tokens(tg_slice text) {
    tg_estimate estimate = {0};
    while ((text = tg_slice_after(text, tg_estimate_add_ascii(&estimate, text))).len)
        tg_estimate_add(&estimate, tg_utf8_take(&text));
    return estimate.tokens;
}
