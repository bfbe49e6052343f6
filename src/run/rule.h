/* The rule language: METRIC.STAT OP VALUE, RATE OP PERCENT, or quality OP SCORE. */
#pragma once

#include "base/error.h"
#include "run/metric.h"
#include "run/milestone.h"
#include "stats/histogram.h"

typedef enum { TG_STAT_PERCENTILE, TG_STAT_MEAN, TG_STAT_MIN, TG_STAT_MAX, TG_STAT_RATE, TG_STAT_QUALITY } tg_stat;

typedef struct {
    const char *name;
    /* 1 if the record counts toward the rate, 0 if it counts against it, -1 if the rate is not known for it. */
    int (*hit)(const tg_record *record);
} tg_rate;

typedef struct {
    char text[96];         /* as the user wrote it */
    size_t subject_length; /* what stands before the operator in it */
    tg_stat stat;
    const tg_metric *metric; /* unless it is on a rate or on quality */
    const tg_rate *rate;
    char milestone[TG_MILESTONE_NAME_SIZE]; /* or empty */
    int64_t rank;                           /* of a percentile, in parts of TG_WHOLE */
    bool is_upper;                          /* < or <= */
    bool is_strict;
    bool is_paired; /* its bound is on the difference from the baseline's quality */
    double bound;   /* in the metric's unit, or a share */
} tg_rule;

typedef struct {
    tg_rule *items;
    size_t count, capacity;
} tg_rules;

/* Refuses a rule on quality, which records cannot decide. */
bool tg_rule_parse(tg_slice text, tg_rule *rule, tg_error *err);
/* Takes a rule on quality too. experiment/contest.h judges those; a gate takes only the others. */
bool tg_rule_parse_acceptance(tg_slice text, tg_rule *rule, tg_error *err);
/* Parses one more. Release `items` with free. */
bool tg_rules_add(tg_rules *rules, tg_slice text, tg_error *err);

/* The record's value for a rule on any metric but itl; NaN where it has none. */
double tg_rule_value(const tg_rule *rule, const tg_record *record);

static inline bool tg_rule_holds(const tg_rule *rule, double value) {
    if (value == rule->bound) return !rule->is_strict;
    return (value < rule->bound) == rule->is_upper;
}

/* A percentile or a rate is a claim about a share: this share of the samples, in parts of TG_WHOLE, may miss. */
int64_t tg_rule_allowed_misses(const tg_rule *rule);
static inline bool tg_rule_is_share(const tg_rule *rule) {
    return rule->stat == TG_STAT_PERCENTILE || rule->stat == TG_STAT_RATE;
}
static inline bool tg_rule_is_rate(const tg_rule *rule, const char *name) {
    return rule->rate && strcmp(rule->rate->name, name) == 0;
}
