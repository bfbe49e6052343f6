/* Judges candidates' quality from their scores, as often as one likes. Does no I/O. A standing depends on the scores
 * alone and not on their order, so a resumed or rescored run gets the same one. docs/scoring.md gives the method. */
#pragma once

#include "run/verdict.h"

typedef struct {
    size_t task_count;
    size_t planned_count;  /* the grid's candidates, and every one that `auto` could add */
    double confidence;     /* 0 judges the bare mean of all the tasks */
    const tg_rules *rules; /* borrowed; those that are not on quality are passed over */
    bool is_untrusted;     /* a judge fell short, so no rule passes or fails */
} tg_contest_settings;

typedef struct tg_contest tg_contest;

tg_contest *tg_contest_new(const tg_contest_settings *settings);
void tg_contest_free(tg_contest *contest); /* takes NULL */
/* Gives its index, counting from 0, which is the baseline. A clone that the user asks for is not planned. */
size_t tg_contest_join(tg_contest *contest, bool is_planned);
/* A score from 0 to 1, once for each candidate and task. */
void tg_contest_add(tg_contest *contest, size_t candidate, size_t task, double score);

typedef struct {
    int64_t n;
    double mean, low, high; /* NaN without scores */
} tg_quality_estimate;

typedef struct {
    tg_quality_estimate quality;
    tg_quality_estimate difference; /* from the baseline, over the tasks that both have; only under a paired rule */
    /* The worst over the quality rules; TG_PASS without any. TG_FAIL says to stop it, but the baseline has to go on
     * while tg_contest_needs_baseline. */
    tg_verdict verdict;
    const tg_rule *rule;  /* the first with that verdict, or NULL */
    int64_t tasks_needed; /* about how many in all would decide an inconclusive one, or TG_UNKNOWN */
} tg_standing;

/* Look at the end of a shard: within one, the quick replies come first, and they are no fair sample. */
tg_standing tg_contest_standing(const tg_contest *contest, size_t candidate);
/* Whether a rule compares with the baseline, which must then see every task that any other candidate sees. */
bool tg_contest_needs_baseline(const tg_contest *contest);
