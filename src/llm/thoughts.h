/* A server without a reasoning parser leaves the model's thoughts in its text, where they may name every answer. */
#pragma once

#include "base/search.h"

/* Some templates open the thoughts themselves, so only their end shows. Thoughts that never end leave nothing. */
static inline tg_slice tg_after_thoughts(tg_slice text) {
    const tg_slice closing = TG_LIT("</think>");
    const char *end = tg_search(text, closing);
    if (end) return tg_slice_trim(tg_slice_between(end + closing.len, text.ptr + text.len));
    return tg_slice_starts(tg_slice_trim(text), TG_LIT("<think>")) ? TG_LIT("") : text;
}
