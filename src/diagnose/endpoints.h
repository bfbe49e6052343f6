/* Pooled runs of several endpoints or models. One's calls say nothing of another's, so each is diagnosed by itself. */
#pragma once

#include "diagnose/diagnosis.h"
#include "run/pool.h"

bool tg_pool_has_several_endpoints(const tg_run_pool *pool);

/* Reads the pool's records again. `whole` is the summary of them all. Each finding names the run that it is about. */
bool tg_diagnose_endpoints(tg_run_pool *pool, const tg_summary *whole, tg_findings *findings, tg_error *err);
