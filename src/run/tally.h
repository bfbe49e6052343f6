/* Everything that a summary needs, gathered from records in memory that does not grow with their number. */
#pragma once

#include "base/ratio.h"
#include "run/active_time.h"
#include "run/gate.h"

typedef struct {
    int64_t count;
    int64_t status;    /* of the first one */
    char message[200]; /* likewise */
} tg_fault_tally;

/* The client's own part in the numbers, over requests of every outcome. */
typedef struct {
    int64_t distorted; /* requests whose first wait it may have lengthened noticeably */
    int64_t exhausted, held_by_cap, resent, connects, shared_stamps;
    double worst_delay_ms, delay_ms, first_wait_ms;
    double idle_ms, closed_loop_ms; /* how long a closed loop's slots stood empty, and how long they existed */
} tg_client_tally;

/* Whether the prompts were what they were meant to be, by the server's own counts. */
typedef struct {
    int64_t with_target, off_target;
    double target_tokens, counted_tokens;
    int64_t cache_reports, cache_hits;   /* a hit has any cached token */
    int64_t prefix_reports, prefix_hits; /* a hit has half of its prefix cached, or more */
    int64_t repeated;
} tg_prompt_tally;

typedef struct {
    int64_t priced, estimated;
    int64_t measured, good; /* whose cost is known, if only since they were refused */
    int64_t unpriced;       /* the other measured ones */
    double total, estimated_total, warmup_total;
} tg_cost_tally;

typedef struct {
    int64_t trials;
    tg_histogram first_answer_ms, e2e_ms, restart_ms; /* of those that were answered */
} tg_cold_tally;

typedef struct {
    char name[TG_MILESTONE_NAME_SIZE];
    int64_t missed;
    tg_histogram ms;
} tg_milestone_tally;

enum { TG_MOST_WHYS = 12 };

/* Who made a recommender's rankings, and how long its steps took where they ran. */
typedef struct {
    int64_t total, by[TG_SERVED_COUNT];
    struct {
        char word[32];
        int64_t count;
    } whys[TG_MOST_WHYS]; /* of the fallbacks, and of the model's replies that were repaired or cut short */
    size_t why_count;
    tg_histogram steps_ms[TG_PIPELINE_STEPS];
} tg_served_tally;

/* The connections that were opened for a request: the whole time, and its parts. */
enum { TG_CONNECT, TG_DNS, TG_TCP, TG_TLS, TG_CONNECT_PARTS };
extern const char *const tg_connect_part_names[TG_CONNECT_PARTS];

typedef struct {
    int64_t total, warmup, simulated;
    int64_t outcomes[TG_OUTCOME_COUNT];
    tg_fault_tally faults[TG_FAULT_COUNT];
    int64_t first_start_us, last_end_us;
    tg_active_time active;
    tg_client_tally client;
    tg_histogram connect_ms[TG_CONNECT_PARTS];
    tg_cost_tally cost;
    tg_cold_tally cold;
    struct tg_group *groups; /* see run/groups.h */
    size_t group_count, group_capacity;
    tg_gate *gates;
    size_t gate_count;

    /* The rest is over the ok requests. */
    int64_t good; /* inside every latency rule's bound */
    tg_histogram metrics[TG_METRIC_COUNT];
    tg_milestone_tally *milestones;
    size_t milestone_count, milestone_capacity;
    char served_model[96]; /* what the first reply called its model, unless that began with the name asked for */
    tg_prompt_tally prompts;
    tg_served_tally served;
    double decode_ms, decode_tokens;
    tg_usage tokens;
    int64_t token_sources[TG_TOKEN_SOURCE_COUNT];
    int64_t tokens_asked, tokens_given; /* over those that set a limit */
} tg_tally;

void tg_tally_init(tg_tally *tally, const tg_rules *rules);
void tg_tally_deinit(tg_tally *tally);
/* A warm-up record is only counted as such. */
void tg_tally_add(tg_tally *tally, const tg_record *record);
/* Whether it is ok and inside the bound of every latency rule. */
bool tg_tally_finds_good(const tg_tally *tally, const tg_record *record);
/* The part of tg_tally_add which a group shares: no gates, no groups. */
void tg_tally_count(tg_tally *tally, const tg_record *record, bool good);
/* For a record that has a start. */
tg_period tg_period_of(const tg_record *record);

static inline int64_t tg_tally_failed(const tg_tally *tally) {
    return tally->outcomes[TG_TIMEOUT] + tally->outcomes[TG_ERROR];
}
/* A request whose cost is unknown is not a free one, so these two leave it out. NaN where that leaves none. */
static inline double tg_cost_per_request(const tg_cost_tally *cost) {
    return cost->priced ? tg_ratio(cost->total, cost->measured) : NAN;
}
static inline double tg_cost_per_good_request(const tg_cost_tally *cost) { return tg_ratio(cost->total, cost->good); }
/* From the first start to the last end, less the pauses that run/active_time.h names; NaN if there is none. */
double tg_tally_seconds(const tg_tally *tally);
/* The least trusted source that any count came from. */
tg_token_source tg_tally_token_source(const tg_tally *tally);
/* What the gate's rule is about, as the summary shows it: over the ok requests, or the rate. NaN if unknown. */
double tg_tally_rule_value(const tg_tally *tally, const tg_gate *gate);
