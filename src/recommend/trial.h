/* A recommender within another command: a gateway on loopback without the configuration's keys, log or telemetry.
 * Its replies also hold the model's `usage`. */
#pragma once

#include "recommend/index.h"
#include "recommend/settings.h"

typedef struct tg_trial tg_trial;

typedef struct {
    const char *config_path; /* of `serve`; or else: */
    const char *index_path;
    const char *url, *model, *api_key_env; /* of the one upstream. Without a URL, retrieval serves alone. */
    const tg_override *overrides;          /* ends with a NULL key, or is NULL */
    bool shows_prompts;                    /* replies also hold `prompt`, `model_reply` and `model_error` */
} tg_trial_order;

/* It is listening when this returns, and keeps nothing of the order. */
tg_trial *tg_trial_start(const tg_trial_order *order, tg_error *err);
void tg_trial_stop(tg_trial *trial); /* takes NULL */

/* The base URL, for the API "recommend". */
const char *tg_trial_url(const tg_trial *trial);
const tg_recommend_settings *tg_trial_settings(const tg_trial *trial);
const tg_index *tg_trial_index(const tg_trial *trial);
