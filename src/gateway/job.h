/* The gateway's side of a request to its extension. */
#pragma once

#include "gateway/extension.h"

/* Of the order it reads the caller, the times and the headers. The sink gets on_whole alone. NULL if it has been
 * answered already. */
tg_job *tg_job_start(tg_desk *desk, const tg_relay_order *order, tg_slice body, const tg_relay_sink *sink, void *user);
/* The caller has left. Nothing more goes to the sink. */
void tg_job_cancel(tg_job *job);
/* Ends each open one with an error, as the gateway cannot wait for them. */
void tg_job_abandon_all(tg_desk *desk);
