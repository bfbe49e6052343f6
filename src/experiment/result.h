/* All that an experiment has shown so far. It follows from the folder's terms, tasks and journal alone: a live run
 * and a stored one both feed it the journal's lines, so they agree. docs/experiments.md describes each figure. */
#pragma once

#include "experiment/contest.h"
#include "experiment/judge.h"
#include "experiment/tasks.h"
#include "experiment/terms.h"
#include "report/style.h"
#include "run/tally.h"

enum { TG_EXAMPLES_FOR_A_CATEGORY = 3 };

typedef enum { TG_UNDECIDED, TG_ACCEPTED, TG_REJECTED, TG_STOPPED } tg_candidate_state;
typedef enum { TG_FROM_GRID, TG_FROM_CLONE, TG_FROM_AUTO } tg_lineage;
/* Why a task scored less than 1. All but the first and the last score 0 without being shown to a scorer. */
typedef enum {
    TG_MISS_WRONG,
    TG_MISS_ERROR,
    TG_MISS_TIMEOUT,
    TG_MISS_CUT_OFF,
    TG_MISS_RETRIEVE,
    TG_MISS_CHECK,
    TG_MISS_NO_VERDICT, /* the judge's failure, and not the model's */
    TG_MISS_KINDS
} tg_miss;
/* How the last run on the folder ended. TG_ENDED_NOT is also what a killed one leaves. */
typedef enum {
    TG_ENDED_NOT,
    TG_ENDED_COMPLETE,
    TG_ENDED_INTERRUPTED,
    TG_ENDED_FAILED,
    TG_ENDED_TIME_LIMIT,
    TG_ENDED_SPEND_LIMIT,
    TG_ENDED_CALL_LIMIT,
} tg_ending;
/* Each ends with NULL. */
extern const char *const tg_candidate_state_names[], *const tg_lineage_names[], *const tg_miss_names[],
                                                                                    *const tg_ending_names[];

/* A task that scored less than 1. Its texts are a user's or a server's, and may hold anything. */
typedef struct {
    size_t task; /* an index into the result's tasks */
    double score;
    tg_miss kind;
    char *reply, *expected, *problem; /* shortened; "" for none */
} tg_miss_example;

/* A candidate's tasks of one category. The intervals of the whole do not hold for a part. */
typedef struct {
    int64_t n, missed;
    double score_sum;
    tg_miss_example examples[TG_EXAMPLES_FOR_A_CATEGORY];
    size_t example_count;
} tg_category_tally;

/* A candidate's times under one load. The tally's e2e, which rules judge, is the whole task's: model and application.
 */
typedef struct {
    tg_tally tally;                                               /* has a gate for each rule that is not on quality */
    tg_histogram model_ms, application_ms, retrieve_ms, check_ms; /* of the ok tasks */
    int64_t rankings, rankings_by_model;                          /* of a recommender */
} tg_timing;

/* The pooled trials of a finalist at one concurrency. */
typedef struct {
    int64_t concurrency;
    tg_timing timing;
    tg_texts trials; /* run folders, from the experiment's folder unless absolute */
} tg_level;

typedef struct {
    char *name;
    char *config; /* a JSON object; request fields are an object under "request" */
    tg_lineage lineage;

    /* Part one. It counts the tasks up to the first that has no score yet: standing.quality.n of them. */
    tg_standing standing;
    int64_t good;                       /* scored 1, and inside the bound of every latency rule */
    int64_t misses[TG_MISS_KINDS];      /* by kind */
    double scorer_sums[TG_MAX_SCORERS]; /* of each scorer's own scores */
    tg_category_tally *categories;      /* one for each of the tasks' */
    tg_timing contended;                /* measured beside other candidates' calls */

    tg_histogram task_costs;
    tg_batches task_costs_over_time;

    tg_level *levels; /* part two */
    size_t level_count, level_capacity;

    int64_t calls; /* of both parts and of the judge on its replies */
    double cost;   /* of those; NaN without a price */

    tg_candidate_state state;
    tg_buf why;    /* one sentence on the state */
    tg_buf ending; /* why it was stopped; empty while it was not */
    bool was_served, stopped_by_user;
    struct tg_cell *cells; /* by task; see experiment/journal.h */
    size_t counted;
} tg_candidate;

typedef struct {
    char *name;
    tg_agreement agreement;
} tg_judge_report;

/* Must not be moved. A zeroed one may be deinitialised. */
typedef struct {
    tg_terms terms;
    tg_tasks tasks;
    tg_rules gates;           /* the terms' rules that are not on quality */
    tg_candidate *candidates; /* the first is the baseline; new ones come at the end */
    size_t count, capacity;
    const tg_candidate *winner; /* or NULL */
    tg_judge_report judges[TG_MAX_SCORERS];
    size_t judge_count;
    tg_notes warnings;

    int64_t calls; /* all that were sent */
    double cost;   /* NaN without a price; a call that is under way or was lost in a crash counts as its most */
    int64_t elapsed_ns, started_us; /* over all its runs; Unix time */
    tg_ending ending;
    bool was_killed;          /* its last run has no end, and no process had the folder when it was read */
    struct tg_ledger *ledger; /* see experiment/journal.h */
} tg_result;

/* Reads and concludes a folder, also while it is being written. Call tg_result_deinit whatever the result. */
bool tg_result_load(tg_result *result, const char *folder, tg_error *err);
void tg_result_deinit(tg_result *result);
/* Brings standings, states, the winner and the warnings up to date with the lines so far. */
void tg_result_conclude(tg_result *result);
/* The part of that which writes the warnings. */
void tg_result_warn(tg_result *result);
/* A pass with a winner, a fail where no candidate can be accepted, and otherwise inconclusive. */
tg_verdict tg_result_verdict(const tg_result *result);

/* The first task of a shard. For `shards` it is the number of tasks. */
size_t tg_shard_start(const tg_result *result, int64_t shard);
int64_t tg_shards_done(const tg_result *result, const tg_candidate *candidate);
/* A baseline that is out still runs while others are compared with it. */
bool tg_has_shards_to_go(const tg_result *result, size_t index);
/* NULL if there is none. */
tg_candidate *tg_candidate_named(const tg_result *result, const char *name);
tg_level *tg_level_at(const tg_candidate *candidate, int64_t concurrency);
/* The requests that ran to their end. */
int64_t tg_level_finished(const tg_level *level);
/* Its timing at the sweep's highest load where it got that far, and otherwise the contended one. */
const tg_timing *tg_candidate_timing(const tg_result *result, const tg_candidate *candidate);
/* Whether that is the contended one for any candidate. */
bool tg_result_shows_contended(const tg_result *result);
/* The statistic that the winner is chosen by: the first latency rule's, or else e2e.p50. NaN if unknown. */
double tg_result_speed(const tg_result *result, const tg_timing *timing);
/* That rule, or NULL. */
const tg_rule *tg_result_speed_rule(const tg_result *result);
/* The tasks that have no whole reply. */
int64_t tg_candidate_unanswered(const tg_candidate *candidate);
/* What one task of part one cost on average, without the judge. NaN without a price. */
double tg_candidate_task_cost(const tg_candidate *candidate);
/* What the winner is chosen by, its cost or its speed in that timing, as a number of which less is better. */
double tg_candidate_rank(const tg_result *result, const tg_candidate *candidate, const tg_timing *timing);
/* Those whose quality passes share the gates' error rate, since each is a chance for a slow one to win. */
double tg_result_gate_confidence(const tg_result *result);
/* The verdict of one of the timing's gates. `why`, unless NULL, gets a sentence. */
tg_verdict tg_timing_judge(const tg_result *result, const tg_timing *timing, size_t gate, tg_buf *why);
/* The calls of part one that were not made because their candidates were stopped. */
int64_t tg_result_calls_saved(const tg_result *result);
/* Whether any candidate's replies came from the simulator. */
bool tg_result_is_simulated(const tg_result *result);

/* What --json prints. */
void tg_result_write_json(const tg_result *result, tg_buf *out);
/* A line for each candidate under a line of headings, in at most so many columns and lines. */
void tg_result_write_table(const tg_result *result, const tg_style *style, int columns, size_t lines, tg_buf *out);
/* Appends a sentence or two on the winner, or on why there is none. */
void tg_result_describe_verdict(const tg_result *result, tg_buf *text);
/* The table, the reasons and the winner. */
void tg_result_write_text(const tg_result *result, const tg_style *style, int columns, tg_buf *out);

/* Whoever shows or logs a run. Each gets a concluded result that is borrowed for the call, and may be NULL. */
typedef struct {
    /* Some ten times a second, while calls are being timed: it must not wait. */
    void (*on_tick)(void *user, const tg_result *result, const char *activity);
    /* After each shard and each trial, when no call is under way. */
    void (*on_step)(void *user, const tg_result *result, const char *activity);
    void (*on_note)(void *user, const char *text);
    void *user;
} tg_experiment_watcher;
