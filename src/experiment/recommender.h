/* The `recommend` target: each candidate is a gateway on loopback whose recommender has the grid's values as its
 * settings, and the baseline is retrieval alone. */
#pragma once

#include "experiment/spec.h"

struct tg_trial;

/* Checks the file's keys for this target, and gives the variant without a route. */
bool tg_recommender_baseline(tg_spec *spec, tg_variant *baseline, tg_error *err);
/* Makes every variant without a route the baseline, since its other settings are the model's. */
void tg_recommender_settle(const tg_grid *grid, tg_variant *variant);

/* The error has its place. */
struct tg_trial *tg_recommender_start(const tg_spec *spec, const tg_variant *variant, tg_error *err);
void tg_recommender_stop(struct tg_trial *recommender); /* takes NULL */
tg_endpoint_settings tg_recommender_endpoint(const struct tg_trial *recommender);
/* NULL for retrieval alone. */
const char *tg_recommender_route(const struct tg_trial *recommender);
/* The most that a request can cost. The price may be NULL. */
double tg_recommender_ceiling(const struct tg_trial *recommender, const tg_price *price);
/* A model call that was cut at the deadline reports no usage, and counts as `most`. */
void tg_recommender_price(tg_record *record, const tg_price *price, double most);
