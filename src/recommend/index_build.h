/* Makes an index file from a catalogue, its events and its vectors. */
#pragma once

#include "recommend/index.h"

/* The whole job for files without vectors. `events_path` may be NULL. */
bool tg_index_build_files(const char *items_path, const char *events_path, const char *out_path, tg_error *err);
