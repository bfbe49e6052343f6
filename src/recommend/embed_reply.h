/* Reads the vectors in a reply of the embeddings API. */
#pragma once

#include "recommend/vectors.h"

/* Gives a row for each of the `count` texts, or leaves `vectors` as it is. `dimensions` of 0 takes any one size. */
bool tg_embed_reply_read(tg_slice text, size_t count, size_t dimensions, tg_matrix *vectors, tg_error *err);
