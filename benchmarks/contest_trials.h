/* Seeded, simulated experiments, for the error rates of experiment/contest.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MOST_SIMULATED_CANDIDATES = 8 };

typedef enum { SCORES_BINARY, SCORES_GRADED, SCORES_RARE_FAILURES } score_law;

typedef struct {
    const char *name, *rule;
    double qualities[MOST_SIMULATED_CANDIDATES]; /* the true means; 0 ends them */
    size_t tasks, shards;
    score_law law;
    double shared; /* the chance that a candidate finds a task as hard as the others do */
} contest_case;

/* Shares of the runs, but for the last. */
typedef struct {
    double all_covered;         /* every interval at every look */
    double best_stopped;        /* NaN where none is acceptable */
    double unacceptable_passed; /* so that it could have won, had it been the fastest */
    double best_accepted;
    double calls; /* of the full grid's */
} contest_rates;

extern const contest_case contest_cases[];
extern const size_t contest_case_count;

contest_rates contest_simulate(const contest_case *trial, uint64_t seed, int runs);
