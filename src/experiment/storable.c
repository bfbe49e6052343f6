#include "experiment/storable.h"

#include "base/secret.h"

/* Redaction knows a longer key by any STRETCH bytes of it. */
enum { SHORTEST_REAL_KEY = 12, STRETCH = 16 };

static size_t bytes_of_keys(tg_slice text, tg_buf *scratch) {
    const tg_slice mark = TG_LIT(TG_REDACTED);
    scratch->len = 0;
    tg_secret_add_redacted(scratch, text);
    size_t marks = 0;
    for (size_t i = 0; i < scratch->len; i++) marks += tg_slice_starts(tg_slice_after(tg_buf_slice(scratch), i), mark);
    return text.len + marks * mark.len - scratch->len;
}

/* Stretch by stretch, or a placeholder that the text repeats would add up to a real key. */
static bool holds_real_key(tg_slice text) {
    tg_buf scratch = {0};
    bool may_hold_one = bytes_of_keys(text, &scratch) >= SHORTEST_REAL_KEY, holds_one = false;
    for (; may_hold_one && !holds_one && text.len; text = tg_slice_after(text, 1))
        holds_one = bytes_of_keys(tg_slice_first(text, STRETCH), &scratch) >= SHORTEST_REAL_KEY;
    tg_buf_deinit(&scratch);
    return holds_one;
}

void tg_add_storable(tg_slice text, tg_buf *out) {
    (holds_real_key(text) ? tg_secret_add_redacted : tg_buf_add)(out, text);
}

void tg_add_storable_json(tg_slice json, tg_buf *out) {
    (holds_real_key(json) ? tg_secret_add_redacted_json : tg_buf_add)(out, json);
}
