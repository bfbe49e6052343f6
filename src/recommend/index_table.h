/* The one shape that an index is made of: numbered rows, each a list of entries of one size. A text is a row of
 * bytes, and a plain array is a table of one row. */
#pragma once

#include "recommend/index.h"

/* Borrowed, from a file or a draft. Row r holds the entries from starts[r] to before starts[r + 1]. */
typedef struct {
    const uint64_t *starts;
    const void *entries;
    size_t rows;
} tg_index_table;

static inline size_t tg_row_length(tg_index_table table, size_t row) {
    return table.starts[row + 1] - table.starts[row];
}
static inline size_t tg_table_length(tg_index_table table) { return table.starts[table.rows]; }
#define TG_ROW(type, table, row) ((const type *)(table).entries + (table).starts[row])
static inline tg_slice tg_row_text(tg_index_table table, size_t row) {
    return (tg_slice){TG_ROW(char, table, row), tg_row_length(table, row)};
}

/* A table being written. A zeroed one is empty. */
typedef struct {
    tg_buf starts, entries;
    size_t rows, length;
} tg_draft;

void tg_draft_deinit(tg_draft *draft);
/* Adds entries to the open row. */
void tg_draft_add(tg_draft *draft, const void *entries, size_t count, size_t size);
void tg_draft_end_row(tg_draft *draft);
void tg_draft_add_text(tg_draft *draft, tg_slice text); /* as a whole row */
/* Valid until the draft changes. */
tg_index_table tg_draft_table(const tg_draft *draft);
/* Lays out an empty draft as rows of these lengths, and turns each length into its row's start. Gives the entries. */
void *tg_draft_lay_out(tg_draft *draft, uint64_t *lengths, size_t rows, size_t size);

/* Distinct texts, numbered as they first came, with a hash table of their numbers. A zeroed one is empty. */
typedef struct {
    tg_draft texts, slots;
} tg_names;

void tg_names_deinit(tg_names *names);
/* The text's number, which is new if the text is. */
uint32_t tg_names_add(tg_names *names, tg_slice text);
/* TG_NO_ITEM for a text that is not there. */
uint32_t tg_name_find(tg_index_table texts, tg_index_table slots, tg_slice text);
/* Part of the file format. */
uint64_t tg_name_hash(tg_slice text);

/* The best of the items offered, where the lower number wins a tie. Set `items` and `most`, and zero the count. */
typedef struct {
    tg_scored_item *items;
    size_t most, count;
} tg_best;

static inline bool tg_ranks_before(tg_scored_item a, tg_scored_item b) {
    return a.score > b.score || (a.score == b.score && a.item < b.item);
}
static inline bool tg_best_wants(const tg_best *best, tg_scored_item offered) {
    return best->count < best->most || (best->most && tg_ranks_before(offered, best->items[0]));
}
void tg_best_offer(tg_best *best, tg_scored_item offered);
/* Puts the best first. Nothing may be offered afterwards. */
void tg_best_sort(tg_best *best);
