/* Text with {{name}} placeholders. What is filled in is never read again, so a task's own braces stay as they are. */
#pragma once

#include "base/buf.h"

/* Moves past the next placeholder, and gives the text before it and its name. Braces around what is no name, as in a
 * sample of JSON, are plain text. At the end it is false, and *before is the rest. */
bool tg_next_placeholder(tg_slice *rest, tg_slice *before, tg_slice *name);

/* The value of that name in the first of some JSON objects that has one other than null; or an empty slice. */
tg_slice tg_find_value(const tg_slice *objects, size_t count, tg_slice name);
/* Appends the text, with strings as they are and other values as JSON. False if a name has no value, which it gives. */
bool tg_fill_prompt(const char *text, const tg_slice *objects, size_t count, tg_buf *out, tg_slice *lacking);
