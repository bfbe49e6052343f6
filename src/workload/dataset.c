#include "workload/dataset.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/numbers.h"
#include "base/random.h"
#include "llm/tokens.h"
#include "workload/dataset_store.h"

typedef enum { MESSAGE, IMAGE, TURN_END, SAMPLE_END } piece_kind;

/* Its text follows it. After that, a turn's end has its turn_numbers and a sample's end its line. */
typedef struct {
    uint64_t length : 56, kind : 4, role : 4;
} piece;

typedef struct {
    int64_t input_tokens, max_tokens, delay_ns, limit_is_in_body;
} turn_numbers;

static void add_bytes(tg_buf *out, const void *bytes, size_t count) { tg_buf_add(out, (tg_slice){bytes, count}); }

static void add_piece(tg_dataset *dataset, piece_kind kind, tg_role role, tg_slice text) {
    piece head = {.length = text.len & 0xFFFFFFFFFFFFFFU, .kind = kind & 0xFU, .role = role & 0xFU};
    add_bytes(&dataset->draft.bytes, &head, sizeof head);
    tg_buf_add(&dataset->draft.bytes, text);
    /* A body is left out because the same prompt with another temperature hits a cache too. */
    if (!dataset->draft.turns && kind != TURN_END)
        dataset->draft.fingerprint = tg_mix_text(dataset->draft.fingerprint + role, text);
}

void tg_dataset_add_message(tg_dataset *dataset, tg_role role, tg_slice text) {
    add_piece(dataset, MESSAGE, role, text);
    dataset->draft.turn_tokens += tg_estimate_tokens(text);
}

void tg_dataset_add_image(tg_dataset *dataset, tg_slice url) { add_piece(dataset, IMAGE, TG_ROLE_USER, url); }

void tg_dataset_end_turn(tg_dataset *dataset, tg_turn turn) {
    turn_numbers numbers = {turn.input_tokens + dataset->draft.turn_tokens, turn.max_tokens, turn.delay_ns,
                            turn.limit_is_in_body};
    add_piece(dataset, TURN_END, TG_ROLE_USER, turn.own_body);
    add_bytes(&dataset->draft.bytes, &numbers, sizeof numbers);
    dataset->draft.whole_bytes = dataset->draft.bytes.len;
    dataset->draft.history_tokens += numbers.input_tokens;
    dataset->draft.turn_tokens = 0;
    dataset->draft.has_body |= turn.own_body.len > 0;

    tg_dataset_facts *facts = &dataset->facts;
    facts->turns++;
    facts->input_tokens += dataset->draft.history_tokens;
    facts->replies_resent += dataset->draft.turns++;
    facts->limited_turns += turn.max_tokens >= 0;
    facts->output_tokens += turn.max_tokens >= 0 ? turn.max_tokens : 0;
}

static void store_draft(tg_dataset *dataset, tg_slice model, int64_t line) {
    tg_buf *bytes = &dataset->draft.bytes;
    bytes->len = dataset->draft.whole_bytes;
    add_piece(dataset, SAMPLE_END, TG_ROLE_USER, model);
    add_bytes(bytes, &line, sizeof line);
    tg_spool_add(&dataset->samples, bytes->ptr, bytes->len);
    tg_spool_add(&dataset->ends, &dataset->samples.size, sizeof dataset->samples.size);
    tg_spool_add(&dataset->fingerprints, &dataset->draft.fingerprint, sizeof dataset->draft.fingerprint);

    tg_dataset_facts *facts = &dataset->facts;
    facts->samples++;
    facts->own_bodies += dataset->draft.has_body;
    if (model.len && !facts->first_model) facts->first_model = tg_slice_dup(model);
}

bool tg_dataset_end_sample(tg_dataset *dataset, tg_slice model, int64_t line) {
    bool has_turn = dataset->draft.turns > 0;
    if (has_turn) store_draft(dataset, model, line);
    tg_buf reused = {.ptr = dataset->draft.bytes.ptr, .capacity = dataset->draft.bytes.capacity};
    memset(&dataset->draft, 0, sizeof dataset->draft);
    dataset->draft.bytes = reused;
    return has_turn;
}

static int compare_words(const void *a, const void *b) {
    uint64_t first, second;
    memcpy(&first, a, sizeof first);
    memcpy(&second, b, sizeof second);
    return (first > second) - (first < second);
}

static bool count_repeats(tg_dataset *dataset, tg_error *err) {
    tg_spool *sorted = &dataset->fingerprints;
    if (!tg_spool_sort(sorted, (tg_sorting){sizeof(uint64_t), TG_SORT_MEMORY, compare_words}, err)) return false;
    uint64_t words[1024];
    /* Each batch starts with the last word of the one before. */
    for (int64_t offset = 0; offset < sorted->size; offset += (int64_t)(sizeof words - sizeof *words)) {
        size_t left = (size_t)(sorted->size - offset), bytes = left < sizeof words ? left : sizeof words;
        if (!tg_spool_read(sorted, offset, words, bytes, err)) return false;
        for (size_t i = 1; i < bytes / sizeof *words; i++) dataset->facts.repeats += words[i] == words[i - 1];
    }
    tg_spool_deinit(sorted);
    return true;
}

void tg_dataset_add_session(tg_dataset *dataset, tg_slice body, int64_t line) {
    tg_dataset_add_message(dataset, TG_ROLE_USER, TG_LIT(""));
    dataset->draft.fingerprint = tg_mix_text(0, body);
    tg_dataset_end_turn(dataset, (tg_turn){.max_tokens = TG_UNKNOWN, .delay_ns = TG_UNKNOWN, .own_body = body});
    tg_dataset_end_sample(dataset, TG_LIT(""), line);
}

static tg_dataset *open_with(tg_dataset_loader *load, const char *path, bool shuffle, uint64_t seed, tg_notes *notes,
                             tg_error *err) {
    tg_dataset *dataset = TG_NEW(tg_dataset);
    dataset->shuffle = shuffle;
    dataset->seed = seed;
    bool valid = load(dataset, path, notes, err) && tg_spool_check(&dataset->samples, err) &&
                 tg_spool_check(&dataset->ends, err) && count_repeats(dataset, err);
    tg_buf_deinit(&dataset->draft.bytes);
    if (valid && !dataset->facts.samples)
        valid = tg_fail(err, TG_ERR_USAGE, "name a file with at least one prompt", "%s: it holds no prompts", path);
    if (valid) return dataset;
    tg_dataset_free(dataset);
    return NULL;
}

tg_dataset *tg_dataset_open(const char *path, bool shuffle, uint64_t seed, tg_notes *notes, tg_error *err) {
    return open_with(tg_dataset_load, path, shuffle, seed, notes, err);
}

tg_dataset *tg_dataset_open_sessions(const char *path, bool shuffle, uint64_t seed, tg_notes *notes, tg_error *err) {
    return open_with(tg_dataset_load_sessions, path, shuffle, seed, notes, err);
}

void tg_dataset_free(tg_dataset *dataset) {
    if (!dataset) return;
    tg_spool_deinit(&dataset->samples);
    tg_spool_deinit(&dataset->ends);
    tg_spool_deinit(&dataset->fingerprints);
    free((char *)dataset->facts.first_model);
    free((char *)dataset->facts.api_path);
    free(dataset);
}

int64_t tg_dataset_count(const tg_dataset *dataset) { return dataset->facts.samples; }
const tg_dataset_facts *tg_dataset_describe(const tg_dataset *dataset) { return &dataset->facts; }

/* A permutation that takes no memory: a Feistel network over the next power of four, applied until it lands inside. */
static uint64_t shuffled(uint64_t index, uint64_t count, uint64_t seed) {
    unsigned half_bits = 2;
    while (count >> 2 * half_bits) half_bits++;
    uint64_t mask = ((uint64_t)1 << half_bits) - 1;
    do {
        tg_random keys = tg_random_for(seed, count);
        for (int round = 0; round < 8; round++) {
            uint64_t high = index >> half_bits, low = index & mask;
            index = low << half_bits | ((high ^ tg_mix(low + tg_random_next(&keys))) & mask);
        }
    } while (index >= count);
    return index;
}

static void take_bytes(tg_slice *rest, void *into, size_t count) {
    memcpy(into, rest->ptr, count);
    *rest = tg_slice_after(*rest, count);
}

static tg_message *messages_of(const tg_sample *sample) { return (tg_message *)(void *)sample->storage.messages.ptr; }
static size_t message_count(const tg_sample *sample) { return sample->storage.messages.len / sizeof(tg_message); }

/* Gives the pointers last, since the arrays move while they grow. */
static void link_parts(tg_sample *sample) {
    sample->turns = (tg_turn *)(void *)sample->storage.turns.ptr;
    sample->turn_count = sample->storage.turns.len / sizeof(tg_turn);
    tg_message *messages = messages_of(sample);
    for (size_t i = 0, first = 0; i < sample->turn_count; first += sample->turns[i++].message_count)
        sample->turns[i].messages = messages + first;
    const tg_slice *images = (const tg_slice *)(void *)sample->storage.images.ptr;
    for (size_t i = 0, first = 0; i < message_count(sample); first += messages[i++].image_count)
        if (messages[i].image_count) messages[i].images = images + first;
}

static void unpack(tg_slice rest, tg_sample *sample) {
    sample->storage.turns.len = sample->storage.messages.len = sample->storage.images.len = 0;
    for (size_t in_turn = 0; rest.len;) {
        piece head;
        take_bytes(&rest, &head, sizeof head);
        tg_slice text = tg_slice_first(rest, head.length);
        rest = tg_slice_after(rest, text.len);
        if (head.kind == MESSAGE) {
            add_bytes(&sample->storage.messages, &(tg_message){.role = head.role, .text = text}, sizeof(tg_message));
            in_turn++;
        } else if (head.kind == IMAGE) {
            add_bytes(&sample->storage.images, &text, sizeof text);
            messages_of(sample)[message_count(sample) - 1].image_count++;
        } else if (head.kind == TURN_END) {
            turn_numbers numbers;
            take_bytes(&rest, &numbers, sizeof numbers);
            tg_turn turn = {.message_count = in_turn,
                            .input_tokens = numbers.input_tokens,
                            .max_tokens = numbers.max_tokens,
                            .delay_ns = numbers.delay_ns,
                            .own_body = text,
                            .limit_is_in_body = numbers.limit_is_in_body};
            add_bytes(&sample->storage.turns, &turn, sizeof turn);
            in_turn = 0;
        } else {
            sample->model = text;
            take_bytes(&rest, &sample->line, sizeof sample->line);
        }
    }
    link_parts(sample);
}

bool tg_dataset_read(const tg_dataset *dataset, int64_t index, tg_sample *sample, tg_error *err) {
    if (dataset->shuffle) index = (int64_t)shuffled((uint64_t)index, (uint64_t)dataset->facts.samples, dataset->seed);
    int64_t bounds[2] = {0};
    bool found = index
                     ? tg_spool_read(&dataset->ends, (index - 1) * (int64_t)sizeof *bounds, bounds, sizeof bounds, err)
                     : tg_spool_read(&dataset->ends, 0, &bounds[1], sizeof *bounds, err);
    if (!found) return false;
    size_t size = (size_t)(bounds[1] - bounds[0]);
    char *bytes = tg_buf_reserve(&sample->storage.bytes, size);
    if (!tg_spool_read(&dataset->samples, bounds[0], bytes, size, err)) return false;
    unpack((tg_slice){bytes, size}, sample);
    return true;
}

void tg_sample_deinit(tg_sample *sample) {
    tg_buf_deinit(&sample->storage.bytes);
    tg_buf_deinit(&sample->storage.turns);
    tg_buf_deinit(&sample->storage.messages);
    tg_buf_deinit(&sample->storage.images);
}
