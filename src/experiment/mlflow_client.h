/* MLflow's REST API, from a thread of its own. Updates are kept in order, and tried again until the end. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef struct tg_mlflow_client tg_mlflow_client;

typedef struct tg_mlflow_update {
    size_t run;         /* counting from 0 */
    char *run_name;     /* freed with the update, as are the next three */
    char *key;          /* letters, digits and dashes. A run that has it is continued. */
    char *experiment;   /* its name, unless the environment gives one */
    tg_buf batch;       /* the members of a log-batch call but run_id; may be empty */
    const char *status; /* as MLflow names it, or NULL to leave it */
    int64_t started_at_ms;
    struct tg_mlflow_update *next;
} tg_mlflow_update;

/* Reads the MLFLOW_* variables for the server at `uri`, and sends nothing. */
tg_mlflow_client *tg_mlflow_client_new(const char *uri, tg_error *err);
/* Takes the update, which comes from the heap. */
void tg_mlflow_client_send(tg_mlflow_client *client, tg_mlflow_update *update);
/* Sends what is queued, up to the first failure, and frees the client. False if something did not arrive. */
bool tg_mlflow_client_finish(tg_mlflow_client *client, tg_error *err);
