/* A quick hash, to tell texts apart. It is no defence against someone who wants two to collide. */
#pragma once

#include "base/random.h"
#include "base/slice.h"

static inline uint64_t tg_mix_text(uint64_t hash, tg_slice text) {
    for (hash = tg_mix(hash + text.len + 1); text.len;) {
        uint64_t word = 0;
        tg_slice part = tg_slice_first(text, sizeof word);
        memcpy(&word, part.ptr, part.len);
        hash = tg_mix(hash ^ word);
        text = tg_slice_after(text, part.len);
    }
    return hash;
}
