/* The `score` key of an experiment, and the scorers that need no I/O. A task is a valid JSON object, a reply is the
 * model's answer text, and every score runs from 0 to 1. docs/scoring.md is the manual. */
#pragma once

#include "format/config_keys.h"

typedef enum {
    TG_SCORE_EXACT,
    TG_SCORE_CONTAINS,
    TG_SCORE_REGEX,
    TG_SCORE_JSON,
    TG_SCORE_MRR,
    TG_SCORE_MAP,
    TG_SCORE_NDCG,
    TG_SCORE_RECALL,
    TG_SCORE_COMMAND, /* the caller asks the command: tg_command_score */
    TG_SCORE_JUDGE,   /* the caller asks the model: experiment/judge.h */
    TG_SCORE_KINDS
} tg_score_kind;

typedef struct {
    const char *model, *url, *api, *key_env; /* the last three are NULL for the experiment's own */
    const char *labels;                      /* a path */
    double least_kappa;
    int64_t max_tokens;
} tg_judge_settings;

typedef struct {
    tg_score_kind kind;
    const tg_yaml_node *node; /* its value, for errors */
    const char *name;         /* no two have the same */
    const char *subject;      /* the task's field, the pattern, the command line or the judge's question */
    double weight;
    bool is_required, is_loose, wants_all;
    int64_t k;        /* 0 for no cut-off */
    double low, high; /* a command's range */
    tg_judge_settings judge;
    const char *extract_text;
    struct tg_pattern *extract;
} tg_scorer;

enum { TG_MAX_SCORERS = 8 };

/* It borrows from the YAML and from the reader's `owned`. A zeroed one has no scorers. */
typedef struct {
    tg_scorer items[TG_MAX_SCORERS];
    size_t count;
} tg_scoring;

/* Reads into a tg_scoring. Its row needs takes_parts. */
tg_key_reader tg_key_score;
void tg_scoring_deinit(tg_scoring *scoring);
/* Appends everything that decides a score, for hashing. The content of a command's script and of a judge's labels is
 * the caller's to add. */
void tg_scoring_describe(const tg_scoring *scoring, tg_buf *out);
/* Adds the names of the task's fields that it reads, each to release with free. */
void tg_scorer_add_field_names(const tg_scorer *scorer, tg_texts *names);
/* Whether every scorer can work on this task. The caller adds its file and line to the error. */
bool tg_scoring_check_task(const tg_scoring *scoring, tg_slice task, tg_error *err);

static inline bool tg_scorer_is_built_in(const tg_scorer *scorer) { return scorer->kind < TG_SCORE_COMMAND; }
/* For a built-in scorer and a checked task. Fails only when a pattern takes too long on this reply. */
bool tg_scorer_score(const tg_scorer *scorer, tg_slice task, tg_slice reply, double *score, tg_error *err);
/* Appends what a built-in scorer wanted, for showing beside a failure. */
void tg_scorer_add_expected(const tg_scorer *scorer, tg_slice task, tg_buf *out);
/* One score from one for each scorer. */
double tg_scoring_combine(const tg_scoring *scoring, const double *scores);

/* Reads a scorer command's answer. Fails for one without a score or outside the declared range. */
bool tg_command_score(const tg_scorer *scorer, tg_slice answer, double *score, tg_error *err);
