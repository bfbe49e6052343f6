#include "recommend/index_table.h"

#include "base/random.h"

void tg_draft_deinit(tg_draft *draft) {
    tg_buf_deinit(&draft->starts);
    tg_buf_deinit(&draft->entries);
    *draft = (tg_draft){0};
}

void tg_draft_add(tg_draft *draft, const void *entries, size_t count, size_t size) {
    tg_buf_add(&draft->entries, (tg_slice){entries, count * size});
    draft->length += count;
}

static void add_start(tg_draft *draft, uint64_t start) {
    tg_buf_add(&draft->starts, (tg_slice){(const char *)&start, sizeof start});
}

void tg_draft_end_row(tg_draft *draft) {
    if (draft->rows++ == 0) add_start(draft, 0);
    add_start(draft, draft->length);
}

void tg_draft_add_text(tg_draft *draft, tg_slice text) {
    tg_draft_add(draft, text.ptr, text.len, 1);
    tg_draft_end_row(draft);
}

tg_index_table tg_draft_table(const tg_draft *draft) {
    static const uint64_t nothing[1];
    return (tg_index_table){draft->rows ? (const void *)draft->starts.ptr : nothing,
                            draft->entries.ptr ? (const void *)draft->entries.ptr : nothing, draft->rows};
}

void *tg_draft_lay_out(tg_draft *draft, uint64_t *lengths, size_t rows, size_t size) {
    for (size_t row = 0; row < rows; row++) {
        uint64_t start = draft->length;
        draft->length += lengths[row];
        lengths[row] = start;
        tg_draft_end_row(draft);
    }
    void *entries = tg_buf_reserve(&draft->entries, draft->length * size);
    draft->entries.len = draft->length * size;
    return entries;
}

void tg_names_deinit(tg_names *names) {
    tg_draft_deinit(&names->texts);
    tg_draft_deinit(&names->slots);
}

uint64_t tg_name_hash(tg_slice text) {
    uint64_t hash = 0xcbf29ce484222325U; /* FNV-1a */
    for (size_t i = 0; i < text.len; i++) hash = (hash ^ (unsigned char)text.ptr[i]) * 0x100000001b3U;
    return tg_mix(hash);
}

/* The slot that holds the text or would take it. NULL when there is none, as in an empty table. */
static const uint32_t *slot_for(tg_index_table texts, tg_index_table slots, tg_slice text) {
    size_t count = tg_table_length(slots);
    uint64_t hash = tg_name_hash(text);
    for (size_t step = 0; step < count; step++) {
        const uint32_t *slot = (const uint32_t *)slots.entries + ((hash + step) & (count - 1));
        if (*slot == TG_NO_ITEM || tg_slice_eq(tg_row_text(texts, *slot), text)) return slot;
    }
    return NULL;
}

uint32_t tg_name_find(tg_index_table texts, tg_index_table slots, tg_slice text) {
    const uint32_t *slot = slot_for(texts, slots, text);
    return slot ? *slot : TG_NO_ITEM;
}

static uint32_t *own_slot_for(tg_names *names, tg_slice text) {
    return (uint32_t *)slot_for(tg_draft_table(&names->texts), tg_draft_table(&names->slots), text);
}

static void double_slots(tg_names *names) {
    size_t count = names->slots.length ? 2 * names->slots.length : 8;
    tg_draft_deinit(&names->slots);
    memset(tg_draft_lay_out(&names->slots, &(uint64_t){count}, 1, sizeof(uint32_t)), 0xFF, count * sizeof(uint32_t));
    tg_index_table texts = tg_draft_table(&names->texts);
    for (uint32_t row = 0; row < texts.rows; row++) *own_slot_for(names, tg_row_text(texts, row)) = row;
}

uint32_t tg_names_add(tg_names *names, tg_slice text) {
    if (2 * names->texts.rows >= names->slots.length) double_slots(names);
    uint32_t *slot = own_slot_for(names, text);
    if (*slot == TG_NO_ITEM) {
        *slot = (uint32_t)names->texts.rows;
        tg_draft_add_text(&names->texts, text);
    }
    return *slot;
}

/* The items form a heap with the worst on top. */
static void replace_worst(tg_scored_item *items, size_t count, tg_scored_item item) {
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        if (child + 1 < count && tg_ranks_before(items[child], items[child + 1])) child++;
        if (!tg_ranks_before(item, items[child])) break;
        items[at] = items[child];
    }
    items[at] = item;
}

void tg_best_offer(tg_best *best, tg_scored_item offered) {
    if (!tg_best_wants(best, offered)) return;
    if (best->count == best->most) {
        replace_worst(best->items, best->count, offered);
        return;
    }
    size_t at = best->count++;
    for (; at && tg_ranks_before(best->items[(at - 1) / 2], offered); at = (at - 1) / 2)
        best->items[at] = best->items[(at - 1) / 2];
    best->items[at] = offered;
}

void tg_best_sort(tg_best *best) {
    for (size_t count = best->count; count > 1; count--) {
        tg_scored_item worst = best->items[0];
        replace_worst(best->items, count - 1, best->items[count - 1]);
        best->items[count - 1] = worst;
    }
}
