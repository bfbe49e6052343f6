/* JSON Pointers (RFC 6901), as in /choices/0/text. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

bool tg_pointer_check(tg_slice pointer, tg_error *err);
/* The text of the value that a checked pointer names, or an empty slice. */
tg_slice tg_pointer_find(tg_slice json, tg_slice pointer);
