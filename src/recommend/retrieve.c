/* Two steps. The cheap sources (neighbours, postings, popularity, the vector search) nominate a short list; then each
 * nominee, or each given candidate, is scored on every signal. */
#include "recommend/retrieve.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "recommend/index_file.h"
#include "recommend/words.h"

enum { MOST_CART_SEEDS = 16, MOST_QUERY_WORDS = 32, LONGEST_QUERY = 2048, POSTING_BUDGET = 20000 };
enum { FETCH_AHEAD = 16 };     /* In a large catalogue, most of the time is spent waiting for memory. */
enum { FEW_ITEMS = 1024 };     /* a filter that leaves no more has them all scored */
enum { TRIES_PER_SIEVE = 32 }; /* trying one item in so many costs about as much as making the sieve */
enum { LEAST_NOMINEES = 100, LEAST_HITS = 20, HISTORY_CONSIDERED = 256, INTENT_HISTORY = 3 };

/* A cart item weighs 1, the latest item of the history history_weight, and each earlier one history_decay of the
 * next. Neighbours give at most 1 in all, so what the shopper asks for outweighs what we infer. */
static const float history_weight = 0.08F;
static const float history_decay = 0.95F;
static const float popularity_weight = 0.0003F;
static const float session_vector_weight = 0.01F;
static const float demand_lift = 0.75F; /* the share of an affinity that depends on what sells now */
static const float asked_weight = 2;

typedef struct {
    uint32_t round; /* of the call that last touched it; with another, the rest is stale */
    float affinity, largest_part, text, hit;
    uint8_t seed, because;
    bool is_barred, is_nominated;
} mark;

struct tg_retriever {
    mark *marks; /* by item */
    uint32_t *touched;
    size_t item_capacity, touched_count;
    uint32_t round;
    tg_scored_item *nominees, *ranked;
    size_t nominee_count, nominee_capacity, ranked_capacity;
    float *direction;
    size_t direction_capacity;
};

typedef struct {
    tg_retriever *memory;
    const tg_index *index;
    const tg_shopper *shopper;
    tg_scored_item seeds[TG_MOST_SEEDS];
    size_t seed_count;
    tg_scored_item words[MOST_QUERY_WORDS]; /* the rarest first; the scores are shares of query_weight */
    float query_weight;
    size_t word_count;
    const float *direction; /* of unit length, or NULL */
    uint64_t *sieve;        /* of a filter that few pass, or NULL */
} search;

tg_retriever *tg_retriever_new(void) { return TG_NEW(tg_retriever); }

void tg_retriever_free(tg_retriever *retriever) {
    if (!retriever) return;
    free(retriever->marks);
    free(retriever->touched);
    free(retriever->nominees);
    free(retriever->ranked);
    free(retriever->direction);
    free(retriever);
}

static void begin_round(tg_retriever *memory, size_t item_count) {
    if (item_count > memory->item_capacity || memory->round == UINT32_MAX) {
        free(memory->marks);
        free(memory->touched);
        memory->marks = tg_alloc(item_count, sizeof *memory->marks);
        memory->touched = tg_alloc(item_count, sizeof *memory->touched);
        memory->item_capacity = item_count;
        memory->round = 0;
    }
    memory->round++;
    memory->touched_count = memory->nominee_count = 0;
}

static inline mark *touch(tg_retriever *memory, uint32_t item) {
    mark *found = &memory->marks[item];
    if (found->round != memory->round) {
        *found = (mark){.round = memory->round};
        memory->touched[memory->touched_count++] = item;
    }
    return found;
}

static bool is_item(const search *run, uint32_t item) { return item < tg_index_item_count(run->index); }

static void bar(search *run, tg_item_list list) {
    for (size_t i = 0; i < list.count; i++)
        if (is_item(run, list.items[i])) touch(run->memory, list.items[i])->is_barred = true;
}

static bool is_allowed(void *user, uint32_t item) {
    const search *run = user;
    if (!tg_sieve_holds(run->sieve, item)) return false;
    const mark *found = &run->memory->marks[item];
    return !(found->round == run->memory->round && found->is_barred) && tg_filter_passes(run->shopper->filter, item);
}

static bool holds(const tg_scored_item *items, size_t count, uint32_t item) {
    for (size_t i = 0; i < count; i++)
        if (items[i].item == item) return true;
    return false;
}

static void scale_to_sum_one(tg_scored_item *items, size_t count) {
    float sum = 0;
    for (size_t i = 0; i < count; i++) sum += items[i].score;
    for (size_t i = 0; i < count; i++) items[i].score /= sum;
}

static size_t add_seeds(tg_item_list list, float weight, float decay, tg_scored_item *seeds, size_t count,
                        size_t most) {
    for (size_t i = list.count; i-- && count < most;) {
        if (list.items[i] == TG_NO_ITEM || holds(seeds, count, list.items[i])) continue;
        seeds[count++] = (tg_scored_item){list.items[i], weight};
        weight *= decay;
    }
    return count;
}

static size_t find_seeds(const tg_shopper *shopper, size_t most_history, tg_scored_item seeds[TG_MOST_SEEDS]) {
    size_t count = add_seeds(shopper->cart, 1, 1, seeds, 0, MOST_CART_SEEDS);
    count = add_seeds(shopper->history, history_weight, history_decay, seeds, count, count + most_history);
    scale_to_sum_one(seeds, count);
    return count;
}

size_t tg_shopper_seeds(const tg_shopper *shopper, tg_scored_item seeds[TG_MOST_SEEDS]) {
    return find_seeds(shopper, TG_MOST_SEEDS - MOST_CART_SEEDS, seeds);
}

static void spread_from_seeds(search *run) {
    tg_index_table table = run->index->tables[TG_NEIGHBOURS];
    for (size_t seed = 0; seed < run->seed_count; seed++)
        __builtin_prefetch(TG_ROW(tg_neighbour, table, run->seeds[seed].item));
    for (size_t seed = 0; seed < run->seed_count; seed++) {
        const tg_neighbour *neighbours = TG_ROW(tg_neighbour, table, run->seeds[seed].item);
        float weight = run->seeds[seed].score / UINT16_MAX;
        for (size_t i = 0, count = tg_row_length(table, run->seeds[seed].item); i < count; i++) {
            if (i + FETCH_AHEAD < count) __builtin_prefetch(&run->memory->marks[neighbours[i + FETCH_AHEAD].item], 1);
            mark *found = touch(run->memory, neighbours[i].item);
            float part = weight * (float)neighbours[i].strength;
            found->affinity += part;
            if (part <= found->largest_part) continue;
            found->largest_part = part;
            found->seed = (uint8_t)seed;
            found->because = (uint8_t)neighbours[i].because;
        }
    }
}

/* A word that no title holds keeps its share only where a vector can speak for it. */
static void take_query_word(void *user, tg_slice text) {
    static const float filler_weight = 0.02F;
    search *run = user;
    uint32_t word = tg_index_find_in(run->index, TG_WORDS, text);
    if (holds(run->words, run->word_count, word)) return;
    size_t holders = word == TG_NO_ITEM ? 0 : tg_row_length(run->index->tables[TG_POSTINGS], word);
    float weight =
        tg_word_rarity(holders, tg_index_item_count(run->index)) * (tg_word_is_filler(text) ? filler_weight : 1);
    if (holders || run->shopper->vector) run->query_weight += weight;
    if (!holders) return;
    tg_best rarest = {run->words, MOST_QUERY_WORDS, run->word_count};
    tg_best_offer(&rarest, (tg_scored_item){word, weight});
    run->word_count = rarest.count;
}

static void read_query(search *run) {
    tg_words_split(tg_slice_first(run->shopper->query, LONGEST_QUERY), take_query_word, run);
    tg_best_sort(&(tg_best){run->words, MOST_QUERY_WORDS, run->word_count});
    /* The floor keeps a query of fillers alone from being a full match. */
    for (size_t i = 0; i < run->word_count; i++) run->words[i].score /= fmaxf(run->query_weight, 1);
}

/* Holding the word counts most; a title that is about little else comes a bit earlier. */
static float word_match(tg_scored_item word, tg_scored_item posting) {
    return word.score * (0.9F + 0.1F * posting.score);
}

static void spread_from_words(search *run) {
    tg_index_table table = run->index->tables[TG_POSTINGS];
    size_t budget = POSTING_BUDGET;
    for (const tg_scored_item *word = run->words; word < run->words + run->word_count; word++) {
        const tg_scored_item *postings = TG_ROW(tg_scored_item, table, word->item);
        for (size_t i = 0, count = tg_row_length(table, word->item); i < count && budget; i++, budget--) {
            if (i + FETCH_AHEAD < count) __builtin_prefetch(&run->memory->marks[postings[i + FETCH_AHEAD].item], 1);
            touch(run->memory, postings[i].item)->text += word_match(*word, postings[i]);
        }
    }
}

static int by_item(const void *left, const void *right) {
    uint32_t a = ((const tg_scored_item *)left)->item, b = ((const tg_scored_item *)right)->item;
    return a < b ? -1 : a > b;
}

static float query_match(const search *run, uint32_t item) {
    tg_index_table table = run->index->tables[TG_POSTINGS];
    float sum = 0;
    for (const tg_scored_item *word = run->words; word < run->words + run->word_count; word++) {
        const tg_scored_item *posting =
            bsearch(&(tg_scored_item){.item = item}, TG_ROW(tg_scored_item, table, word->item),
                    tg_row_length(table, word->item), sizeof *posting, by_item);
        if (posting) sum += word_match(*word, *posting);
    }
    return sum;
}

static void find_direction(search *run) {
    const tg_vectors *vectors = run->index->vectors;
    if (!vectors || run->shopper->hit_count) return;
    tg_retriever *memory = run->memory;
    size_t dimensions = tg_vectors_dimensions(vectors);
    float *sum = memory->direction = tg_grow(memory->direction, &memory->direction_capacity, dimensions, sizeof *sum);
    if (run->shopper->vector) {
        memcpy(sum, run->shopper->vector, dimensions * sizeof *sum);
    } else {
        memset(sum, 0, dimensions * sizeof *sum);
        tg_vectors_prefetch(vectors, run->seeds, run->seed_count);
        for (size_t i = 0; i < run->seed_count; i++)
            tg_vectors_accumulate(vectors, run->seeds[i].item, run->seeds[i].score, sum);
    }
    if (tg_vector_normalize(sum, dimensions)) run->direction = sum;
}

/* From 0 to 1. A given vector orders the whole catalogue, so its negative cosines count too. */
static float nearness(const search *run, float cosine) {
    if (!(cosine > -1)) return 0;
    cosine = fminf(cosine, 1);
    if (run->shopper->vector) return (1 + cosine) / 2;
    return cosine > 0 ? cosine * cosine : 0;
}

/* What an outside search did not find is at most as near as the last that it did, so only the lead over that counts
 * for a session. What was asked for puts every hit first. */
static void note_hits(search *run) {
    const tg_shopper *shopper = run->shopper;
    float last = shopper->vector ? 0 : 1;
    for (size_t i = 0; i < shopper->hit_count; i++) last = fminf(last, nearness(run, shopper->hits[i].score));
    for (size_t i = 0; i < shopper->hit_count; i++)
        if (is_item(run, shopper->hits[i].item))
            touch(run->memory, shopper->hits[i].item)->hit = nearness(run, shopper->hits[i].score) - last;
}

static search begin(tg_retriever *memory, const tg_index *index, const tg_shopper *shopper, size_t most_history) {
    search run = {.memory = memory, .index = index, .shopper = shopper};
    begin_round(memory, tg_index_item_count(index));
    run.seed_count = find_seeds(shopper, most_history, run.seeds);
    spread_from_seeds(&run);
    read_query(&run);
    find_direction(&run);
    note_hits(&run);
    return run;
}

static float popularity_part(const search *run, uint32_t item) {
    return popularity_weight * sqrtf(TG_ROW(float, run->index->tables[TG_POPULARITY], 0)[item]);
}

static float affinity_part(const search *run, uint32_t item) {
    if (run->memory->marks[item].affinity == 0) return 0;
    float demand = sqrtf(sqrtf(TG_ROW(float, run->index->tables[TG_POPULARITY], 0)[item]));
    return run->memory->marks[item].affinity * (1 - demand_lift + demand_lift * demand);
}

static tg_retrieved judge(const search *run, uint32_t item) {
    const mark *found = touch(run->memory, item);
    float near =
        run->direction ? nearness(run, tg_vectors_similarity(run->index->vectors, item, run->direction)) : found->hit;
    float near_weight = run->shopper->vector ? 2 * asked_weight : session_vector_weight;
    float clearly_near = nearness(run, 0.5F);
    const struct {
        float score;
        tg_because because;
    } parts[] = {
        {affinity_part(run, item), found->because},
        {asked_weight * query_match(run, item), TG_BECAUSE_QUERY},
        {near_weight * near, near >= clearly_near ? TG_BECAUSE_NEAR : TG_BECAUSE_NOTHING},
        {popularity_part(run, item), TG_BECAUSE_POPULAR},
    };
    tg_retrieved judged = {.item = item, .source = TG_NO_ITEM};
    float largest = 0;
    for (size_t i = 0; i < TG_COUNT(parts); i++) {
        judged.score += parts[i].score;
        if (parts[i].score <= largest || parts[i].because == TG_BECAUSE_NOTHING) continue;
        largest = parts[i].score;
        judged.because = parts[i].because;
        judged.source = i == 0 ? run->seeds[found->seed].item : TG_NO_ITEM;
    }
    return judged;
}

/* Says whether the item may be listed. */
static bool nominate(search *run, uint32_t item) {
    if (!is_item(run, item) || !is_allowed(run, item)) return false;
    tg_retriever *memory = run->memory;
    mark *found = touch(memory, item);
    if (found->is_nominated) return true;
    found->is_nominated = true;
    memory->nominees =
        tg_grow(memory->nominees, &memory->nominee_capacity, memory->nominee_count + 1, sizeof *memory->nominees);
    memory->nominees[memory->nominee_count++] = (tg_scored_item){.item = item};
    return true;
}

static tg_best new_ranking(tg_retriever *memory, size_t most) {
    memory->ranked = tg_grow(memory->ranked, &memory->ranked_capacity, most + 1, sizeof *memory->ranked);
    return (tg_best){memory->ranked, most, 0};
}

static void nominate_touched(search *run, size_t most) {
    tg_retriever *memory = run->memory;
    tg_best best = new_ranking(memory, most);
    for (size_t i = 0; i < memory->touched_count; i++) {
        uint32_t item = memory->touched[i];
        if (i + FETCH_AHEAD < memory->touched_count)
            __builtin_prefetch(TG_ROW(float, run->index->tables[TG_POPULARITY], 0) + memory->touched[i + FETCH_AHEAD]);
        const mark *found = &memory->marks[item];
        tg_scored_item offered = {item,
                                  affinity_part(run, item) + asked_weight * found->text + popularity_part(run, item)};
        if (tg_best_wants(&best, offered) && is_allowed(run, item)) tg_best_offer(&best, offered);
    }
    for (size_t i = 0; i < best.count; i++) nominate(run, best.items[i].item);
}

/* This is what fills the list. False when it has run out, and so has nominated all that pass. */
static bool nominate_popular(search *run, size_t most) {
    const uint32_t *items = TG_ROW(uint32_t, run->index->tables[TG_POPULAR], 0);
    size_t taken = 0, count = tg_index_item_count(run->index), sieve_after = count / TRIES_PER_SIEVE;
    for (size_t i = 0; i < count && taken < most; i++) {
        if (i == sieve_after + most) run->sieve = tg_filter_sieve(run->shopper->filter);
        if (tg_sieve_holds(run->sieve, items[i])) taken += nominate(run, items[i]);
    }
    return taken == most;
}

static void nominate_near(search *run, size_t most) {
    const tg_shopper *shopper = run->shopper;
    for (size_t i = 0; i < shopper->hit_count; i++) nominate(run, shopper->hits[i].item);
    if (!run->direction) return;
    tg_scored_item *hits = new_ranking(run->memory, most).items;
    size_t count = tg_vectors_search(run->index->vectors, run->direction, is_allowed, run, hits, most);
    for (size_t i = 0; i < count; i++) nominate(run, hits[i].item);
}

static size_t at_least(size_t least, size_t value) { return value > least ? value : least; }

static void nominate_from_catalogue(search *run, size_t most) {
    uint32_t few[FEW_ITEMS];
    size_t count;
    if (tg_filter_narrow(run->shopper->filter, few, FEW_ITEMS, &count)) {
        for (size_t i = 0; i < count; i++) nominate(run, few[i]);
    } else if (nominate_popular(run, most)) {
        spread_from_words(run);
        nominate_touched(run, at_least(LEAST_NOMINEES, most));
        nominate_near(run, at_least(LEAST_HITS, most));
    }
    free(run->sieve);
    run->sieve = NULL;
}

static tg_best rank_nominees(const search *run, size_t most) {
    tg_retriever *memory = run->memory;
    tg_best best = new_ranking(memory, most < memory->nominee_count ? most : memory->nominee_count);
    if (run->direction) tg_vectors_prefetch(run->index->vectors, memory->nominees, memory->nominee_count);
    /* They are ranked by their place among the nominees, so that equal candidates keep the order they came in. */
    for (uint32_t i = 0; i < memory->nominee_count; i++)
        tg_best_offer(&best, (tg_scored_item){i, judge(run, memory->nominees[i].item).score});
    tg_best_sort(&best);
    return best;
}

size_t tg_retrieve(tg_retriever *retriever, const tg_index *index, const tg_shopper *shopper, tg_retrieved *found,
                   size_t most) {
    if (most > tg_index_item_count(index)) most = tg_index_item_count(index);
    search run = begin(retriever, index, shopper, TG_MOST_SEEDS - MOST_CART_SEEDS);
    bar(&run, shopper->exclude);
    if (shopper->has_candidates) {
        for (size_t i = 0; i < shopper->candidates.count; i++) nominate(&run, shopper->candidates.items[i]);
    } else {
        bar(&run, shopper->history);
        bar(&run, shopper->cart);
        nominate_from_catalogue(&run, most);
    }
    tg_best best = rank_nominees(&run, most);
    for (size_t i = 0; i < best.count; i++) found[i] = judge(&run, retriever->nominees[best.items[i].item].item);
    return best.count;
}

size_t tg_choose_history(tg_retriever *retriever, const tg_index *index, const tg_shopper *shopper, uint32_t *chosen,
                         size_t most) {
    static const float recency_weight = 0.01F;
    search run = begin(retriever, index, shopper, INTENT_HISTORY);
    bar(&run, shopper->cart);
    uint32_t latest[HISTORY_CONSIDERED];
    uint32_t count = 0;
    for (size_t i = shopper->history.count; i-- && count < HISTORY_CONSIDERED;) {
        uint32_t item = shopper->history.items[i];
        if (!is_item(&run, item) || touch(retriever, item)->is_barred) continue;
        touch(retriever, item)->is_barred = true;
        latest[count++] = item;
    }
    tg_best best = new_ranking(retriever, most < count ? most : count);
    for (uint32_t age = 0; age < count; age++) {
        float relevance = judge(&run, latest[age]).score - popularity_part(&run, latest[age]);
        /* An item is not its own neighbour, but the latest one is part of the intent. */
        tg_best_offer(&best, (tg_scored_item){age, relevance + (age ? recency_weight / (float)age : 1)});
    }
    qsort(best.items, best.count, sizeof *best.items, by_item);
    for (size_t i = 0; i < best.count; i++) chosen[i] = latest[best.items[best.count - 1 - i].item];
    return best.count;
}

void tg_retrieved_add_reason(const tg_index *index, const tg_retrieved *retrieved, tg_buf *out) {
    enum { LONGEST_QUOTE = 80 };
    static const char *const reasons[] = {
        [TG_BECAUSE_NOTHING] = "Fills the list",
        [TG_BECAUSE_POPULAR] = "Chosen by other shoppers",
        [TG_BECAUSE_TOGETHER] = "Chosen together with ",
        [TG_BECAUSE_SAME_PEOPLE] = "Chosen by shoppers who chose ",
        [TG_BECAUSE_ALIKE] = "Similar to ",
        [TG_BECAUSE_NEAR] = "Close to what you are looking at",
        [TG_BECAUSE_QUERY] = "Matches your search",
    };
    tg_buf_add_str(out, reasons[retrieved->because]);
    if (retrieved->source == TG_NO_ITEM) return;
    tg_slice title = tg_index_title(index, retrieved->source);
    if (!title.len) title = tg_index_id(index, retrieved->source);
    tg_slice rest = title;
    for (int i = 0; rest.len && i < LONGEST_QUOTE; i++) tg_utf8_take(&rest);
    tg_text_add_printable(out, tg_slice_first(title, title.len - rest.len));
    if (rest.len) tg_buf_add_str(out, "...");
}
