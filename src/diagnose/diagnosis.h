/* From a run's calls to its findings. */
#pragma once

#include "diagnose/finding.h"
#include "diagnose/sample.h"
#include "diagnose/server_view.h"
#include "run/summary.h"

/* The sample must be finished. */
void tg_diagnose(const tg_call_sample *sample, const tg_summary *summary, const tg_server_view *servers,
                 tg_findings *findings);

/* The same for some of a run's calls, with their own tally. `parts` has for each gate how much of the whole's miss
 * falls to them. */
void tg_diagnose_part(const tg_call_sample *sample, const tg_tally *tally, const tg_summary *whole, const double *parts,
                      tg_findings *findings);

/* The same for calls that are known to miss one rule, and of which no server's page tells. */
void tg_diagnose_rule(const tg_call_sample *sample, const tg_tally *tally, const tg_rule *rule, tg_findings *findings);

/* Whether the gate failed, or its bare estimate is beyond the bound and only the evidence is short. */
bool tg_summary_misses_gate(const tg_summary *summary, size_t gate_index);
bool tg_summary_misses_a_rule(const tg_summary *summary);
