/* All that is worked out from a run's records. A live run and a stored one both go through here, so they agree. */
#pragma once

#include "diagnose/diagnosis.h"
#include "report/charts.h"
#include "run/pool.h"
#include "run/summary.h"

/* Must not be moved. A zeroed one may be deinitialised. */
typedef struct {
    const tg_manifest *manifest; /* borrowed; its rules are final, and its state may change until the conclusion */
    tg_tally tally;
    tg_charts charts;
    tg_call_sample calls;
    tg_server_view servers;
    tg_summary summary;   /* after tg_analysis_conclude */
    tg_findings findings; /* likewise */
} tg_analysis;

void tg_analysis_init(tg_analysis *analysis, const tg_manifest *manifest);
void tg_analysis_deinit(tg_analysis *analysis);

/* Takes constant time and memory. */
void tg_analysis_add(tg_analysis *analysis, const tg_record *record);
/* Reads what the folder keeps of servers' metrics pages, if anything. After that folder's records. */
bool tg_analysis_add_servers(tg_analysis *analysis, const char *folder, tg_error *err);
/* Once, after the last record. */
void tg_analysis_conclude(tg_analysis *analysis);
/* The same for the records of a pool, with its warnings and what it has of servers' pages. May read it again. */
bool tg_analysis_conclude_pool(tg_analysis *analysis, tg_run_pool *pool, tg_error *err);
/* Writes the files of a run folder that follow from its records. */
bool tg_analysis_store(const tg_analysis *analysis, const char *folder, tg_error *err);
