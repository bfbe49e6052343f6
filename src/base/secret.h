/* The keys that this process knows, so that they can be taken out of whatever it shows or stores: servers quote
 * them in errors. Any thread may register one. */
#pragma once

#include "base/buf.h"

#define TG_REDACTED "[redacted]"
/* A header or query value this long is treated as a key whatever its name. */
enum { TG_KEY_LIKE_LENGTH = 20 };

void tg_secret_register(tg_slice secret);
/* Whether a header, query parameter or field of this name is likely to hold a key. */
bool tg_secret_is_name(tg_slice name);
/* Appends the text with each registered key replaced. */
void tg_secret_add_redacted(tg_buf *out, tg_slice text);
/* The same for JSON or a run of its members, which stays valid whatever the keys look like. */
void tg_secret_add_redacted_json(tg_buf *out, tg_slice json);
/* The same two, but a key of fewer than `shortest` bytes stays. */
void tg_secret_add_redacted_from(tg_buf *out, tg_slice text, size_t shortest);
void tg_secret_add_redacted_json_from(tg_buf *out, tg_slice json, size_t shortest);
/* Copies a server's or a user's text as one printable line without keys, shortened to fit. `size` is 4 or more. */
void tg_safe_copy(tg_slice text, char *out, size_t size);
