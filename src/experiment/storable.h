/* A task's or a reply's text as a folder may keep it: without keys. A short key stays. It is a placeholder such as
 * "none", and to blot that word out of an answer would change its score. */
#pragma once

#include "base/buf.h"

/* Each appends. */
void tg_add_storable(tg_slice text, tg_buf *out);
void tg_add_storable_json(tg_slice json, tg_buf *out);
