/* POST /v1/recommend: retrieve, assemble, infer and validate, inside a deadline. */
#pragma once

#include "gateway/extension.h"

/* What its `load` gives is a tg_recommender. */
extern const tg_extension tg_recommend_extension;
