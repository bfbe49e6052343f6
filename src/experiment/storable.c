#include "experiment/storable.h"

#include "base/secret.h"

enum { SHORTEST_REAL_KEY = 12 };

void tg_add_storable(tg_slice text, tg_buf *out) { tg_secret_add_redacted_from(out, text, SHORTEST_REAL_KEY); }

void tg_add_storable_json(tg_slice json, tg_buf *out) {
    tg_secret_add_redacted_json_from(out, json, SHORTEST_REAL_KEY);
}
