#include "llm/stencil.h"

#include "format/json_scan.h"

void tg_stencil_cut(tg_stencil *stencil, tg_slice event, tg_slice text) {
    size_t before = (size_t)(text.ptr - event.ptr), after = event.len - before - text.len;
    tg_stencil_clear(stencil);
    if (before + after > sizeof stencil->bytes) return;
    memcpy(stencil->bytes, event.ptr, before);
    memcpy(stencil->bytes + before, text.ptr + text.len, after);
    stencil->before = (uint16_t)before;
    stencil->after = (uint16_t)after;
}

bool tg_stencil_fits(const tg_stencil *stencil, tg_slice event, tg_slice *text) {
    size_t before = stencil->before, after = stencil->after;
    if (!before || event.len <= before + after || memcmp(event.ptr, stencil->bytes, before) != 0 ||
        memcmp(event.ptr + event.len - after, stencil->bytes + before, after) != 0)
        return false;
    tg_json quoted = tg_json_over((tg_slice){event.ptr + before - 1, event.len - before - after + 2});
    return tg_json_string(&quoted, text) && quoted.at == quoted.end;
}
