/* An open index file. Items are numbered from 0 in the catalogue's order. Threads share one, nothing in it changes,
 * and every slice stays valid until it is closed. */
#pragma once

#include "recommend/vectors.h"

#define TG_NO_ITEM UINT32_MAX

typedef struct tg_index tg_index;

typedef struct {
    const uint32_t *items;
    size_t count;
} tg_item_list;

/* Where the vectors came from. A text is "" where it does not apply, and none holds a key. */
typedef struct {
    size_t dimensions; /* 0 without vectors */
    const char *embed_url, *embed_model;
    tg_slice pgvector_link; /* for recommend/pgvector.h; empty unless the vectors are in PostgreSQL */
} tg_index_embedding;

/* Reads and checks the whole file, so keep it off a loop. A damaged, cut or newer file is refused by name. */
tg_index *tg_index_open(const char *path, tg_error *err);
void tg_index_close(tg_index *index); /* takes NULL */

size_t tg_index_item_count(const tg_index *index);
const tg_index_embedding *tg_index_embedding_of(const tg_index *index);

/* TG_NO_ITEM for an unknown id. */
uint32_t tg_index_find(const tg_index *index, tg_slice id);
tg_slice tg_index_id(const tg_index *index, uint32_t item);
tg_slice tg_index_title(const tg_index *index, uint32_t item);
/* Empty where there is none. */
tg_slice tg_index_image_url(const tg_index *index, uint32_t item);

/* In the catalogue's order. A list has one attribute for each of its values, side by side under the same key. */
typedef struct {
    tg_slice key, value;
} tg_attribute;
size_t tg_index_attribute_count(const tg_index *index, uint32_t item);
tg_attribute tg_index_attribute(const tg_index *index, uint32_t item, size_t position);

/* The user's latest distinct items, the oldest first. Empty for an unknown user. */
tg_item_list tg_index_user_history(const tg_index *index, tg_slice user_id);

/* Appends the id that a JSON string or whole number stands for, as the catalogue's reader does: 7, 7.0 and "7" are
 * the same id, and "007" is another. False for any other value. */
bool tg_id_from_json(tg_slice json, tg_buf *out);
