/* Logs each candidate as an MLflow run. Nothing here waits for the server before the end, or can fail an experiment. */
#pragma once

#include "experiment/result.h"

typedef struct tg_mlflow tg_mlflow;

/* NULL without MLFLOW_TRACKING_URI, or with a note that says why that cannot be used. The others take NULL. */
tg_mlflow *tg_mlflow_start(const char *folder, tg_notes *notes);
/* Queues what has changed in a concluded result. */
void tg_mlflow_log(tg_mlflow *mlflow, const tg_result *result);
/* Ends the runs, waits while the server takes what is queued, and frees it. A note says what did not arrive.
 * The result may be NULL. */
void tg_mlflow_finish(tg_mlflow *mlflow, const tg_result *result, tg_notes *notes);
