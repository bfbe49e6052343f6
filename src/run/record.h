/* The call record: all that is known of one call. Reports and gates read records and nothing else.
 * Counts and spans that are not known are TG_UNKNOWN. docs/run-folder.md describes each field. */
#pragma once

#include "base/buf.h"
#include "base/numbers.h"

typedef enum { TG_OK, TG_TIMEOUT, TG_ERROR, TG_CANCELLED, TG_OUTCOME_COUNT } tg_outcome;

typedef enum {
    TG_FAULT_NONE,
    TG_FAULT_CONNECT,
    TG_FAULT_TLS,
    TG_FAULT_HTTP,
    TG_FAULT_RATE_LIMITED,
    TG_FAULT_STREAM,
    TG_FAULT_TRUNCATED,
    TG_FAULT_EMPTY,
    TG_FAULT_MALFORMED,
    TG_FAULT_TOO_LARGE,
    TG_FAULT_INVALID,
    TG_FAULT_COUNT
} tg_fault;

/* How far a call got. */
typedef enum {
    TG_PHASE_UNKNOWN,
    TG_PHASE_QUEUED,
    TG_PHASE_CONNECT,
    TG_PHASE_WAIT,
    TG_PHASE_OUTPUT,
    TG_PHASE_DONE,
    TG_PHASE_COUNT
} tg_phase;

/* From the most to the least trusted. */
typedef enum {
    TG_TOKENS_UNKNOWN,
    TG_TOKENS_USAGE,
    TG_TOKENS_TIMINGS,
    TG_TOKENS_ESTIMATED,
    TG_TOKEN_SOURCE_COUNT
} tg_token_source;

/* Indexed by the enums above; "" stands for null. Each ends with NULL. */
extern const char *const tg_outcome_names[], *const tg_fault_names[], *const tg_phase_names[],
                                                                          *const tg_token_source_names[];

typedef struct {
    int64_t input, output; /* input includes cached and cache_write; output includes reasoning */
    int64_t cached, cache_write, reasoning;
} tg_usage;

#define TG_USAGE_UNKNOWN ((tg_usage){TG_UNKNOWN, TG_UNKNOWN, TG_UNKNOWN, TG_UNKNOWN, TG_UNKNOWN})

enum { TG_PREFIX_BLOCK_BYTES = 512 };

/* The steps of an application around its model call. Each begins where the one before it ends. */
typedef enum { TG_RETRIEVE, TG_ASSEMBLE, TG_INFER, TG_VALIDATE, TG_PIPELINE_STEPS } tg_pipeline_step;
/* Who made a recommender's ranking. */
typedef enum { TG_SERVED_UNKNOWN, TG_SERVED_LLM, TG_SERVED_CACHE, TG_SERVED_RETRIEVAL, TG_SERVED_COUNT } tg_served_by;
/* Why an attempt was started. */
typedef enum { TG_WHY_FIRST, TG_WHY_PROBE, TG_WHY_FALLBACK, TG_WHY_RETRY, TG_WHY_HEDGE, TG_WHY_DEADLINE } tg_why;
extern const char *const tg_pipeline_step_names[], *const tg_served_by_names[], *const tg_why_names[];

/* One of a gateway request's calls to an upstream. Its texts last as long as the process. */
typedef struct {
    const char *upstream, *model; /* the model is NULL where the caller's was kept */
    tg_why why;
    tg_outcome outcome;
    tg_fault error;
    int64_t status;
    int64_t start_ns;        /* after the request's start */
    int64_t ttft_ns, e2e_ns; /* after its own start */
    bool answered;           /* the record's tokens, gaps and model are this attempt's */
    bool blameless;          /* its error was the request's own, such as a 400 */
} tg_record_attempt;

/* A call's place in a trace, beside its trace_id. An id of 0 is none. */
typedef struct {
    uint64_t id, parent_id;
    bool sampled;
    bool nested; /* its parent is a span of this process */
} tg_span_place;

typedef struct tg_record {
    int64_t id;        /* rises in the order of starting */
    int64_t start_us;  /* Unix time */
    int64_t round;     /* from 1, in a run that took turns with another */
    int64_t run_index; /* which of several pooled runs it is from; never stored */
    tg_outcome outcome;
    tg_fault error;
    tg_phase phase;
    int64_t status;
    bool warmup, streamed, simulated;
    bool closed_loop; /* its times run from the send, so its lag is not inside them */
    bool resent;      /* a reused connection proved closed */
    bool http2;
    bool cold_start;      /* a warm-up call whose start is the launch of the user's restart command */
    bool repeated_prompt; /* the run had sent this sample before */
    bool client_fault;    /* this machine ran out of descriptors or ports */

    int64_t lag_ns, cap_wait_ns, connect_ns, ttft_ns, ttfa_ns, e2e_ns, tpot_ns;
    int64_t dns_ns, tcp_ns, tls_ns; /* the parts of connect_ns */
    int64_t shared_stamps;          /* output events that came in one read with the one before */
    int64_t blur_ns;                /* how much too late such an event may be stamped because we read late */
    uint32_t *gaps_us;
    size_t gap_count, gap_capacity;

    tg_usage tokens;
    tg_token_source token_source;
    int64_t max_tokens, chars, first_chars;
    int64_t target_input_tokens, prefix_tokens; /* what a made-up prompt was meant to be */
    int64_t restart_ns;                         /* how long a cold start's command ran */
    double cost;                                /* NaN without a price */
    bool cost_estimated;

    tg_buf finish_reason, error_message, model, trace_id;
    tg_buf labels, server; /* JSON objects, or empty */
    tg_buf milestones;     /* likewise: milliseconds from the start, by name; null for one that was not reached */
    tg_buf answer;         /* if the request asked to keep it; never stored */

    /* From the gateway. */
    tg_buf route, upstream;
    tg_buf attempts, prefix_hashes; /* JSON arrays, or empty */
    int64_t prompt_bytes;           /* each hash covers TG_PREFIX_BLOCK_BYTES more of them */

    /* From a recommender. */
    tg_served_by served_by;
    tg_buf served_why; /* with TG_SERVED_RETRIEVAL: a word from a fixed list */
    int64_t step_ns[TG_PIPELINE_STEPS];

    /* For telemetry, and never stored. */
    tg_record_attempt *tries; /* what `attempts` is written from */
    size_t try_count, try_capacity;
    bool was_routed; /* so `attempts` is written even if there were none */
    tg_span_place span;
    const char *api; /* the dialect's name, or NULL */
    tg_buf asked_model, trace_state;

    struct tg_record *next; /* for whoever queues records */
} tg_record;

tg_record *tg_record_new(void);
void tg_record_free(tg_record *record);
/* Makes everything unknown again and keeps the memory. */
void tg_record_reset(tg_record *record);

/* Takes the first of a list and resets it. Makes a new one if the list is empty. */
tg_record *tg_record_reuse(tg_record **list);
void tg_record_free_list(tg_record *first);

/* A copy for reading only, which lies with all that it points to in that many bytes, a multiple of its alignment. */
size_t tg_record_packed_size(const tg_record *record);
tg_record *tg_record_pack(const tg_record *record, void *room);
/* A copy of the text that lasts as long as the process, made once for each text. For names from a configuration. */
const char *tg_lasting_text(const char *text);

void tg_record_reserve_gaps(tg_record *record, size_t count);
static inline void tg_record_add_gap(tg_record *record, int64_t gap_us) {
    if (record->gap_count == record->gap_capacity) tg_record_reserve_gaps(record, record->gap_count + 1);
    record->gaps_us[record->gap_count++] = (uint32_t)tg_min(gap_us, UINT32_MAX);
}

static inline bool tg_record_failed(const tg_record *record) {
    return record->outcome == TG_TIMEOUT || record->outcome == TG_ERROR;
}
/* Whether the reply ended because it reached max_tokens, in any API's word for that. */
bool tg_record_hit_token_limit(const tg_record *record);
/* How late the send was through our own slowness, and not because the user's cap held it back. */
int64_t tg_record_own_lag_ns(const tg_record *record);
/* The part of that which is inside the record's times. */
static inline int64_t tg_record_counted_lag_ns(const tg_record *record) {
    return record->closed_loop ? 0 : tg_record_own_lag_ns(record);
}
