/* A model as a scorer: what it is asked, how its verdict is read, and how far it agrees with the user's labels.
 * The caller makes the calls, at temperature 0. */
#pragma once

#include "experiment/score.h"

extern const char tg_judge_system_prompt[];
/* Appends the user message. */
void tg_judge_question(const tg_scorer *judge, tg_slice task, tg_slice reply, tg_buf *out);
/* False where the answer holds no clear verdict. That is the judge's failure, and no score. */
bool tg_judge_verdict(tg_slice answer, bool *passes);

typedef struct {
    tg_buf task, reply;
    bool passes;
} tg_label;

typedef struct {
    tg_label *items;
    size_t count;
} tg_labels;

/* Reads and checks the judge's labels file into zeroed labels. Call tg_labels_deinit whatever the result. */
bool tg_labels_load(tg_labels *labels, const tg_scorer *judge, tg_error *err);
void tg_labels_deinit(tg_labels *labels);

/* It starts zeroed. */
typedef struct {
    int64_t counts[2][2]; /* by the label, then by the verdict */
} tg_calibration;

/* `verdict` is NULL where the judge gave none, which counts as a disagreement. */
void tg_calibration_add(tg_calibration *calibration, bool label, const bool *verdict);

typedef struct {
    int64_t n;
    double agreement, kappa;
    bool may_gate;
    char shortfall[160]; /* why it may not */
} tg_agreement;

tg_agreement tg_calibration_judge(const tg_calibration *calibration, const tg_scorer *judge);
