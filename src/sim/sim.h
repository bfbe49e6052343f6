/* The simulator: an LLM endpoint with known timing and faults, on a thread of its own. */
#pragma once

#include "base/error.h"
#include "sim/config.h"

typedef struct tg_sim tg_sim;

/* It is listening when this returns. Its thread takes no signals. */
tg_sim *tg_sim_start(const tg_sim_config *config, tg_error *err);
/* Closes every connection, waits for the thread and frees it. */
void tg_sim_stop(tg_sim *sim);

/* The base URL, as in http://127.0.0.1:8000/v1. */
const char *tg_sim_url(const tg_sim *sim);
