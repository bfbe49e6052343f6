/* Gathers the evidence on one rule from records, in fixed memory. run/verdict.h judges it. */
#pragma once

#include "run/rule.h"
#include "stats/batches.h"

typedef struct {
    tg_rule rule;
    int64_t requests;              /* that gave a sample, or failed where the rule applies */
    int64_t failed;                /* of those */
    int64_t failed_through_client; /* of those, where no sample stands for the failure */
    /* Samples are requests, or for itl the gaps of the ok ones. */
    int64_t samples, misses;
    int64_t client_misses; /* misses that would have been none without the client's own delay */
    tg_batches over_time;  /* of the misses; for a mean, of the values */
    double client_sum;     /* the client's own delay inside the values */
    double extreme, extreme_without_client;
    /* For itl, sums over the requests of the products of their gap and miss counts. */
    double gaps_squared, misses_squared, gaps_by_misses;
} tg_gate;

void tg_gate_init(tg_gate *gate, const tg_rule *rule);
void tg_gate_add(tg_gate *gate, const tg_record *record);
/* Of a rule on a rate: that rate, or NaN without a sample. */
double tg_gate_rate(const tg_gate *gate);

/* A gate's evidence without its rule and its order in time: small enough to keep for each slice of a window. */
typedef struct {
    int64_t requests, failed, failed_through_client, samples, misses, client_misses;
    double client_sum, extreme, extreme_without_client, gaps_squared, misses_squared, gaps_by_misses;
} tg_gate_sums;

tg_gate_sums tg_gate_sums_of(const tg_gate *gate);
/* The sums must be of the same rule. over_time is left to the caller. */
void tg_gate_merge(tg_gate *gate, const tg_gate_sums *more);

/* Whether an ok request is itself inside the bound of a latency rule. True for rules of any other kind. */
bool tg_rule_admits(const tg_rule *rule, const tg_record *record);
