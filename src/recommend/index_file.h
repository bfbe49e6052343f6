/* The tables of an index file, for those who write it and those who search it. docs/index.md gives the layout. */
#pragma once

#include "recommend/index_map.h"
#include "recommend/index_table.h"

enum { TG_INDEX_FORMAT = 1 };

/* In the file's order. Each table of slots follows the texts that it finds. */
typedef enum {
    TG_IDS,
    TG_ID_SLOTS,
    TG_TITLES,
    TG_IMAGE_URLS,
    TG_KEYS,
    TG_KEY_SLOTS,
    TG_VALUES,
    TG_VALUE_SLOTS,
    TG_ATTRIBUTES, /* by item: tg_stored_attribute */
    TG_HOLDERS,    /* by value: items */
    TG_NUMBERS,    /* by key: tg_scored_item with the attribute's number, the highest first */
    TG_USERS,
    TG_USER_SLOTS,
    TG_HISTORIES, /* by user: items */
    TG_WORDS,
    TG_WORD_SLOTS,
    TG_POSTINGS,   /* by word: tg_scored_item, in item order */
    TG_NEIGHBOURS, /* by item: tg_neighbour, the nearest first */
    TG_POPULARITY, /* one row: a float from 0 to 1 for each item */
    TG_POPULAR,    /* one row: all items, the most popular first */
    TG_EMBEDDING,  /* the URL and the model as C strings, and the link to pgvector */
    TG_VECTORS,    /* one row: the bytes of the vector index */
    TG_TABLE_COUNT
} tg_table_name;

typedef struct {
    uint32_t value, key;
    double number; /* 1 and 0 for yes and no; NaN for other text */
} tg_stored_attribute;

typedef struct {
    uint32_t item;
    uint16_t strength; /* of UINT16_MAX */
    uint16_t because;  /* a tg_because */
} tg_neighbour;

struct tg_index {
    tg_index_table tables[TG_TABLE_COUNT];
    tg_index_embedding embedding;
    tg_vectors *vectors; /* NULL when the file holds none */
    tg_mapped_file *file;
};

static inline uint32_t tg_index_find_in(const tg_index *index, tg_table_name texts, tg_slice text) {
    return tg_name_find(index->tables[texts], index->tables[texts + 1], text);
}

/* Fails now for a path that tg_index_write would fail on after all the work, or that holds something else. */
bool tg_index_check_destination(const char *path, tg_error *err);
/* The path holds the old file or the whole new one at every moment. */
bool tg_index_write(const tg_index_table tables[TG_TABLE_COUNT], size_t dimensions, const char *path,
                    int64_t *size_bytes, tg_error *err);
