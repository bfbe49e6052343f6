#include "run/record.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/texts.h"

const char *const tg_outcome_names[TG_OUTCOME_COUNT + 1] = {"ok", "timeout", "error", "cancelled"};
const char *const tg_fault_names[TG_FAULT_COUNT + 1] = {
    "", "connect", "tls", "http", "rate_limited", "stream", "truncated", "empty", "malformed", "too_large", "invalid"};
const char *const tg_phase_names[TG_PHASE_COUNT + 1] = {"", "queued", "connect", "wait", "output", "done"};
const char *const tg_token_source_names[TG_TOKEN_SOURCE_COUNT + 1] = {"", "usage", "timings", "estimated"};
const char *const tg_pipeline_step_names[TG_PIPELINE_STEPS + 1] = {"retrieve", "assemble", "infer", "validate"};
const char *const tg_served_by_names[TG_SERVED_COUNT + 1] = {"", "llm", "cache", "retrieval"};
const char *const tg_why_names[] = {"first", "probe", "fallback", "retry", "hedge", "deadline", NULL};

#define AT(member) offsetof(tg_record, member)

static const size_t texts[] = {AT(finish_reason), AT(error_message), AT(model),      AT(trace_id),    AT(labels),
                               AT(server),        AT(milestones),    AT(answer),     AT(route),       AT(upstream),
                               AT(attempts),      AT(prefix_hashes), AT(served_why), AT(asked_model), AT(trace_state)};

static tg_buf *text_of(const tg_record *record, size_t index) {
    return (tg_buf *)(void *)((char *)record + texts[index]);
}

tg_record *tg_record_new(void) {
    tg_record *record = TG_NEW(tg_record);
    tg_record_reset(record);
    return record;
}

void tg_record_free(tg_record *record) {
    if (!record) return;
    free(record->gaps_us);
    for (size_t i = 0; i < TG_COUNT(texts); i++) tg_buf_deinit(text_of(record, i));
    free(record->tries);
    free(record);
}

static tg_buf emptied(tg_buf buf) {
    buf.len = 0;
    return buf;
}

void tg_record_reset(tg_record *record) {
    *record = (tg_record){
        .round = TG_UNKNOWN,
        .id = TG_UNKNOWN,
        .start_us = TG_UNKNOWN,
        .status = TG_UNKNOWN,
        .lag_ns = TG_UNKNOWN,
        .cap_wait_ns = TG_UNKNOWN,
        .connect_ns = TG_UNKNOWN,
        .dns_ns = TG_UNKNOWN,
        .tcp_ns = TG_UNKNOWN,
        .tls_ns = TG_UNKNOWN,
        .ttft_ns = TG_UNKNOWN,
        .ttfa_ns = TG_UNKNOWN,
        .e2e_ns = TG_UNKNOWN,
        .tpot_ns = TG_UNKNOWN,
        .gaps_us = record->gaps_us,
        .gap_capacity = record->gap_capacity,
        .tokens = TG_USAGE_UNKNOWN,
        .max_tokens = TG_UNKNOWN,
        .target_input_tokens = TG_UNKNOWN,
        .prefix_tokens = TG_UNKNOWN,
        .restart_ns = TG_UNKNOWN,
        .cost = NAN,
        .chars = TG_UNKNOWN,
        .first_chars = TG_UNKNOWN,
        .finish_reason = emptied(record->finish_reason),
        .error_message = emptied(record->error_message),
        .model = emptied(record->model),
        .trace_id = emptied(record->trace_id),
        .labels = emptied(record->labels),
        .server = emptied(record->server),
        .milestones = emptied(record->milestones),
        .answer = emptied(record->answer),
        .route = emptied(record->route),
        .upstream = emptied(record->upstream),
        .attempts = emptied(record->attempts),
        .prefix_hashes = emptied(record->prefix_hashes),
        .prompt_bytes = TG_UNKNOWN,
        .served_why = emptied(record->served_why),
        .step_ns = {TG_UNKNOWN, TG_UNKNOWN, TG_UNKNOWN, TG_UNKNOWN},
        .tries = record->tries,
        .try_capacity = record->try_capacity,
        .asked_model = emptied(record->asked_model),
        .trace_state = emptied(record->trace_state),
    };
}

tg_record *tg_record_reuse(tg_record **list) {
    tg_record *record = *list;
    if (!record) return tg_record_new();
    *list = record->next;
    tg_record_reset(record);
    return record;
}

void tg_record_free_list(tg_record *first) {
    for (tg_record *next; first; first = next) {
        next = first->next;
        tg_record_free(first);
    }
}

size_t tg_record_packed_size(const tg_record *record) {
    size_t size =
        sizeof *record + record->try_count * sizeof *record->tries + record->gap_count * sizeof *record->gaps_us;
#pragma GCC unroll 32
    for (size_t i = 0; i < TG_COUNT(texts); i++) size += text_of(record, i)->len + 1;
    return (size + _Alignof(tg_record) - 1) / _Alignof(tg_record) * _Alignof(tg_record);
}

/* NULL for nothing. */
static inline void *put(char **room, const void *bytes, size_t size) {
    if (!size) return NULL;
    void *copy = memcpy(*room, bytes, size);
    *room += size;
    return copy;
}

tg_record *tg_record_pack(const tg_record *record, void *room) {
    char *at = room;
    tg_record *copy = put(&at, record, sizeof *record);
    copy->tries = put(&at, record->tries, record->try_count * sizeof *record->tries);
    copy->gaps_us = put(&at, record->gaps_us, record->gap_count * sizeof *record->gaps_us);
    copy->next = NULL;
#pragma GCC unroll 32
    for (size_t i = 0; i < TG_COUNT(texts); i++) {
        const tg_buf *text = text_of(record, i);
        text_of(copy, i)->ptr = put(&at, text->ptr, text->len);
        if (text->len) *at++ = '\0';
    }
    return copy;
}

const char *tg_lasting_text(const char *text) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static tg_texts known;
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < known.count && strcmp(known.items[i], text) != 0) i++;
    if (i == known.count) tg_texts_add(&known, tg_strdup(text));
    const char *lasting = known.items[i];
    pthread_mutex_unlock(&lock);
    return lasting;
}

void tg_record_reserve_gaps(tg_record *record, size_t count) {
    record->gaps_us = tg_grow(record->gaps_us, &record->gap_capacity, count, sizeof *record->gaps_us);
}

int64_t tg_record_own_lag_ns(const tg_record *record) {
    return tg_max(0, record->lag_ns - tg_max(0, record->cap_wait_ns));
}

bool tg_record_hit_token_limit(const tg_record *record) {
    tg_slice reason = tg_buf_slice(&record->finish_reason);
    return tg_slice_eq(reason, TG_LIT("length")) || tg_slice_eq(reason, TG_LIT("max_tokens")) ||
           tg_slice_eq(reason, TG_LIT("incomplete"));
}
