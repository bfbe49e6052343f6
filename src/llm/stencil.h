/* Most events of a stream differ from the one before only in their text. A stencil is the rest of such an event, so
 * that the next can be read with two comparisons. A zeroed one fits nothing. */
#pragma once

#include <stdint.h>

#include "base/slice.h"

enum { TG_STENCIL_BYTES = 316 };

typedef struct {
    uint16_t before, after; /* how many bytes stand on each side of the text, its quotes among them */
    char bytes[TG_STENCIL_BYTES];
} tg_stencil;

/* `text` is a result of tg_json_string within `event`. Of an event that is too long, the stencil fits nothing. */
void tg_stencil_cut(tg_stencil *stencil, tg_slice event, tg_slice text);
static inline void tg_stencil_clear(tg_stencil *stencil) { stencil->before = 0; }
/* True if the event is the stencil's but for the text, which is valid and not empty. It comes with its escapes. */
bool tg_stencil_fits(const tg_stencil *stencil, tg_slice event, tg_slice *text);
