#include "recommend/index_build.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "recommend/events_digest.h"
#include "recommend/neighbours.h"
#include "recommend/words.h"

enum { MOST_TITLE_WORDS = 128 };

typedef struct {
    tg_names words;
    tg_draft title_words, postings, neighbours, popular, holders, numbers, embedding;
    tg_digest digest;
} parts;

static void take_title_word(void *user, tg_slice text) {
    parts *made = user;
    tg_index_table done = tg_draft_table(&made->title_words);
    size_t start = tg_table_length(done), end = made->title_words.length;
    if (end - start == MOST_TITLE_WORDS) return;
    uint32_t word = tg_names_add(&made->words, text);
    for (size_t i = start; i < end; i++)
        if (TG_ROW(uint32_t, done, 0)[i] == word) return;
    tg_draft_add(&made->title_words, &word, 1, sizeof word);
}

/* A posting's score is the word's part of the title's unit vector, in which rare words weigh more. */
static void index_titles(parts *made, tg_index_table titles) {
    for (size_t item = 0; item < titles.rows; item++) {
        tg_words_split(tg_row_text(titles, item), take_title_word, made);
        tg_draft_end_row(&made->title_words);
    }
    tg_index_table title_words = tg_draft_table(&made->title_words);
    uint64_t *next = tg_alloc(made->words.texts.rows + 1, sizeof *next);
    for (size_t i = 0; i < tg_table_length(title_words); i++) next[TG_ROW(uint32_t, title_words, 0)[i]]++;
    tg_scored_item *entries = tg_draft_lay_out(&made->postings, next, made->words.texts.rows, sizeof *entries);
    tg_index_table postings = tg_draft_table(&made->postings);
    for (uint32_t item = 0; item < titles.rows; item++) {
        const uint32_t *words = TG_ROW(uint32_t, title_words, item);
        size_t count = tg_row_length(title_words, item);
        float weights[MOST_TITLE_WORDS], squares = 0;
        for (size_t i = 0; i < count; i++) {
            weights[i] = tg_word_rarity(tg_row_length(postings, words[i]), titles.rows);
            squares += weights[i] * weights[i];
        }
        for (size_t i = 0; i < count; i++)
            entries[next[words[i]]++] = (tg_scored_item){item, fminf(weights[i] / sqrtf(squares), 1)};
    }
    free(next);
}

static void order_by_popularity(parts *made, size_t item_count) {
    const float *popularity = tg_draft_table(&made->digest.popularity).entries;
    tg_best order = {tg_alloc(item_count, sizeof(tg_scored_item)), item_count, 0};
    for (uint32_t item = 0; item < item_count; item++) tg_best_offer(&order, (tg_scored_item){item, popularity[item]});
    tg_best_sort(&order);
    for (size_t i = 0; i < item_count; i++) tg_draft_add(&made->popular, &order.items[i].item, 1, sizeof(uint32_t));
    tg_draft_end_row(&made->popular);
    free(order.items);
}

static void list_holders(parts *made, tg_index_table attributes, size_t value_count) {
    uint64_t *next = tg_alloc(value_count + 1, sizeof *next);
    for (size_t i = 0; i < tg_table_length(attributes); i++)
        next[TG_ROW(tg_stored_attribute, attributes, 0)[i].value]++;
    uint32_t *holders = tg_draft_lay_out(&made->holders, next, value_count, sizeof *holders);
    for (uint32_t item = 0; item < attributes.rows; item++)
        for (size_t i = 0; i < tg_row_length(attributes, item); i++)
            holders[next[TG_ROW(tg_stored_attribute, attributes, item)[i].value]++] = item;
    free(next);
}

static void sort_numbers(parts *made, tg_index_table attributes, size_t key_count) {
    const tg_stored_attribute *all = attributes.entries;
    uint64_t *starts = tg_alloc(key_count + 1, sizeof *starts);
    for (size_t i = 0; i < tg_table_length(attributes); i++)
        if (!isnan(all[i].number)) starts[all[i].key]++;
    tg_scored_item *numbers = tg_draft_lay_out(&made->numbers, starts, key_count, sizeof *numbers);
    tg_best *orders = tg_alloc(key_count + 1, sizeof *orders);
    for (size_t key = 0; key < key_count; key++) orders[key] = (tg_best){numbers + starts[key], SIZE_MAX, 0};
    for (uint32_t item = 0; item < attributes.rows; item++)
        for (size_t i = attributes.starts[item]; i < attributes.starts[item + 1]; i++)
            if (!isnan(all[i].number)) tg_best_offer(&orders[all[i].key], (tg_scored_item){item, (float)all[i].number});
    for (size_t key = 0; key < key_count; key++) tg_best_sort(&orders[key]);
    free(orders);
    free(starts);
}

static void describe_embedding(parts *made, const tg_index_embedding *embedding) {
    const char *texts[] = {embedding->embed_url, embedding->embed_model};
    for (size_t i = 0; i < TG_COUNT(texts); i++) {
        tg_slice text = tg_slice_of(texts[i]);
        tg_draft_add_text(&made->embedding, (tg_slice){text.ptr, text.len + 1});
    }
    tg_draft_add_text(&made->embedding, embedding->pgvector_link);
}

static bool write_parts(const tg_catalogue *catalogue, const tg_names *users, const parts *made,
                        const tg_index_vector_part *vectors, const char *path, int64_t *size_bytes, tg_error *err) {
    const tg_draft *drafts[TG_VECTORS] = {
        [TG_IDS] = &catalogue->ids.texts,
        [TG_ID_SLOTS] = &catalogue->ids.slots,
        [TG_TITLES] = &catalogue->titles,
        [TG_IMAGE_URLS] = &catalogue->image_urls,
        [TG_KEYS] = &catalogue->keys.texts,
        [TG_KEY_SLOTS] = &catalogue->keys.slots,
        [TG_VALUES] = &catalogue->values.texts,
        [TG_VALUE_SLOTS] = &catalogue->values.slots,
        [TG_ATTRIBUTES] = &catalogue->attributes,
        [TG_HOLDERS] = &made->holders,
        [TG_NUMBERS] = &made->numbers,
        [TG_USERS] = &users->texts,
        [TG_USER_SLOTS] = &users->slots,
        [TG_HISTORIES] = &made->digest.histories,
        [TG_WORDS] = &made->words.texts,
        [TG_WORD_SLOTS] = &made->words.slots,
        [TG_POSTINGS] = &made->postings,
        [TG_NEIGHBOURS] = &made->neighbours,
        [TG_POPULARITY] = &made->digest.popularity,
        [TG_POPULAR] = &made->popular,
        [TG_EMBEDDING] = &made->embedding,
    };
    tg_index_table tables[TG_TABLE_COUNT];
    for (size_t name = 0; name < TG_VECTORS; name++) tables[name] = tg_draft_table(drafts[name]);
    uint64_t vector_starts[] = {0, vectors->bytes.len};
    tables[TG_VECTORS] = (tg_index_table){vector_starts, vectors->bytes.ptr, 1};
    return tg_index_write(tables, vectors->embedding.dimensions, path, size_bytes, err);
}

static void deinit_parts(parts *made) {
    tg_names_deinit(&made->words);
    tg_draft_deinit(&made->title_words);
    tg_draft_deinit(&made->postings);
    tg_draft_deinit(&made->neighbours);
    tg_draft_deinit(&made->popular);
    tg_draft_deinit(&made->holders);
    tg_draft_deinit(&made->numbers);
    tg_draft_deinit(&made->embedding);
    tg_digest_deinit(&made->digest);
}

bool tg_index_build(const tg_catalogue *catalogue, tg_events *events, const tg_index_vector_part *vectors,
                    const char *out_path, tg_index_built *built, tg_error *err) {
    size_t item_count = catalogue->titles.rows;
    parts made = {0};
    tg_digest_events(&made.digest, events, item_count);
    free(events->events); /* They are the largest thing in memory. */
    events->events = NULL;
    index_titles(&made, tg_draft_table(&catalogue->titles));
    tg_item_groups groups = {tg_draft_table(&made.digest.baskets), tg_draft_table(&made.digest.users),
                             tg_draft_table(&made.postings)};
    tg_neighbours_find(&groups, item_count, &made.neighbours);
    order_by_popularity(&made, item_count);
    list_holders(&made, tg_draft_table(&catalogue->attributes), catalogue->values.texts.rows);
    sort_numbers(&made, tg_draft_table(&catalogue->attributes), catalogue->keys.texts.rows);
    describe_embedding(&made, &vectors->embedding);
    *built = (tg_index_built){.baskets = made.digest.basket_count, .words = (int64_t)made.words.texts.rows};
    bool written = write_parts(catalogue, &events->users, &made, vectors, out_path, &built->size_bytes, err);

    deinit_parts(&made);
    return written;
}

bool tg_index_build_files(const char *items_path, const char *events_path, const char *out_path, tg_error *err) {
    tg_catalogue catalogue = {0};
    tg_events events = {0};
    tg_notes notes = {0};
    tg_index_built built;
    bool done = tg_index_check_destination(out_path, err) && tg_catalogue_read(&catalogue, items_path, &notes, err) &&
                (!events_path || tg_events_read(&events, events_path, &catalogue, &notes, err)) &&
                tg_index_build(&catalogue, &events, &(tg_index_vector_part){0}, out_path, &built, err);
    tg_notes_deinit(&notes);
    tg_events_deinit(&events);
    tg_catalogue_deinit(&catalogue);
    return done;
}
