/* What a recommender's records say outright: why the model did not serve, and which step took the time. */
#pragma once

#include "diagnose/finding.h"
#include "run/tally.h"

/* Whether this served_why says that a ranking had no use for a model. */
bool tg_needed_no_model(tg_slice why);

/* Each fills all of the finding but its share. It is false, and fills nothing, where the records do not tell. */
bool tg_describe_fallbacks(const tg_tally *tally, tg_finding *finding);
bool tg_describe_slowest_step(const tg_tally *tally, tg_finding *finding);
