/* The flags that judge a run, and how its summary is shown and becomes an exit code. */
#pragma once

#include "cli/command.h"
#include "report/analysis.h"

typedef struct {
    tg_texts rules;
    double confidence;
    int on_inconclusive;
    bool json;
} tg_judging_settings;

extern const tg_option tg_judging_options[];

/* Whether any of them would change a verdict. */
bool tg_judging_is_given(const tg_judging_settings *settings);
/* Puts those that were given in place of the manifest's own. */
bool tg_judging_apply(const tg_judging_settings *settings, tg_manifest *manifest, tg_error *err);

/* The result on stdout, and the warnings on stderr. */
void tg_summary_show(const tg_summary *summary, bool json);
/* The same, and the top finding where a gate has failed. */
void tg_analysis_show(const tg_analysis *analysis, bool json);
/* `err` holds what went wrong with the run, if anything; it is filled in where no request succeeded. */
tg_exit tg_summary_exit(const tg_summary *summary, tg_error *err);
