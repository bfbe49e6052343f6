/* The span files that `trace` and `diagnose` are given. */
#pragma once

#include "base/texts.h"
#include "diagnose/span_set.h"

/* Prints what their reader noted. */
bool tg_read_span_files(const tg_texts *paths, tg_span_set *spans, tg_error *err);
