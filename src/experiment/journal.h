/* The lines of an experiment's journal, and what each does to a result. Does no I/O. docs/experiments.md lists them. */
#pragma once

#include "experiment/result.h"

typedef enum {
    TG_EVENT_BEGIN,
    TG_EVENT_CALIBRATION,
    TG_EVENT_CANDIDATE,
    TG_EVENT_SENT,
    TG_EVENT_CALL,
    TG_EVENT_CHECK,
    TG_EVENT_SCORE,
    TG_EVENT_STOP,
    TG_EVENT_TRIAL,
    TG_EVENT_END,
    TG_EVENT_SETUP,
} tg_event_kind;

/* What a call was for. A void one was cancelled or met an outage: it is paid for, and is no sample. */
typedef enum { TG_FOR_VOID, TG_FOR_TASK, TG_FOR_LOAD, TG_FOR_JUDGE, TG_FOR_LABEL } tg_purpose;
/* Each ends with NULL. */
extern const char *const tg_event_names[], *const tg_purpose_names[];

typedef enum { TG_CELL_OPEN, TG_CELL_REPLIED, TG_CELL_CHECKED, TG_CELL_SCORED } tg_cell_stage;

/* What is kept of a task from its reply until it is counted. */
typedef struct {
    tg_record *record; /* until it is checked */
    tg_buf reply, expected, problem;
    double scores[TG_MAX_SCORERS]; /* NaN for those that are still to come */
    double score;
    tg_miss miss;
    bool was_in_time;
} tg_outcome_so_far;

/* One candidate on one task. */
typedef struct tg_cell {
    tg_cell_stage stage;
    tg_outcome_so_far *so_far;
} tg_cell;

typedef struct {
    size_t scorer, label;
    bool is_clear, passes;
} tg_label_verdict;

typedef struct tg_ledger {
    tg_contest *contest; /* from the first candidate on */
    double spent, reserved;
    int64_t reservations, lost; /* calls that are under way, and that were when a run was killed */
    bool is_priced, has_unpriced, has_estimates;
    double unseen;  /* what calls that broke off may have cost beyond their estimates */
    double overrun; /* what calls have cost beyond their reservations, which later ones then reserve too */
    int64_t set_up; /* the candidate whose teardown is still to come, or TG_UNKNOWN */
    tg_label_verdict *verdicts;
    size_t verdict_count, verdict_capacity;
} tg_ledger;

/* For a result that has its terms and tasks and is otherwise zeroed. */
void tg_journal_begin(tg_result *result);
/* Takes one line. The error has no place yet. */
bool tg_journal_apply(tg_result *result, tg_slice line, tg_error *err);
void tg_cell_clear(tg_cell *cell);

/* Puts the check command's time into a task's record, and its objection unless that is empty. */
void tg_record_add_check(tg_record *record, int64_t took_ns, tg_slice objection);
