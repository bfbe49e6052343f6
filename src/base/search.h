/* Searching for a short text in another, where memmem would spend its time on setting up. */
#pragma once

#include "base/slice.h"

/* Where `part`, which is not empty, first stands; NULL if nowhere. */
const char *tg_search(tg_slice text, tg_slice part);
