/* A growing list of borrowed C strings. A zeroed one is empty; release `items` with free. */
#pragma once

#include <stdlib.h>

#include "base/alloc.h"

typedef struct {
    const char **items;
    size_t count, capacity;
} tg_texts;

static inline void tg_texts_add(tg_texts *texts, const char *item) {
    texts->items = tg_grow(texts->items, &texts->capacity, texts->count + 1, sizeof *texts->items);
    texts->items[texts->count++] = item;
}

/* For a list that owns its items. */
static inline void tg_texts_free_all(tg_texts *texts) {
    for (size_t i = 0; i < texts->count; i++) free((void *)texts->items[i]);
    free((void *)texts->items);
}
