/* Makes an index file from a catalogue, its events and its vectors. */
#pragma once

#include "recommend/events.h"

typedef struct {
    tg_index_embedding embedding; /* a NULL text is an empty one */
    tg_slice bytes;               /* from tg_vectors_build, or empty */
} tg_index_vector_part;

typedef struct {
    int64_t baskets, words, size_bytes;
} tg_index_built;

/* The same input gives the same bytes. Uses up the events, of which only the counts and the users remain. */
bool tg_index_build(const tg_catalogue *catalogue, tg_events *events, const tg_index_vector_part *vectors,
                    const char *out_path, tg_index_built *built, tg_error *err);

/* The whole job for files without vectors. `events_path` may be NULL. */
bool tg_index_build_files(const char *items_path, const char *events_path, const char *out_path, tg_error *err);
