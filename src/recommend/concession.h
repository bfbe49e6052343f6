/* What a model's request can do without when a server refuses it, and what a route has learned of that. Does no I/O
 * and reads no clock. */
#pragma once

#include <stdatomic.h>

#include "recommend/settings.h"

/* A set of these is an unsigned. The first three are 1 << the format that they give up. */
enum {
    TG_NO_SCHEMA = 1 << TG_FORMAT_SCHEMA,
    TG_NO_OBJECT = 1 << TG_FORMAT_OBJECT,
    TG_NO_TOOL = 1 << TG_FORMAT_TOOL,
    TG_NO_CACHE_MARKS = 1 << 3,
    TG_NO_STREAM_OPTIONS = 1 << 4,
    TG_NO_STREAM = 1 << 5,
    TG_NO_TEMPERATURE = 1 << 6,
    TG_NO_MAX_TOKENS = 1 << 7, /* max_completion_tokens takes its place */
};

tg_json_format tg_format_after(const tg_recommend_settings *settings, unsigned conceded);

/* One route's; threads share it. A zeroed one has conceded nothing. */
typedef struct {
    atomic_uint conceded;
    atomic_bool was_accepted;
    _Atomic int64_t rests_until_ns;
} tg_concessions;

/* A request that left out `conceded` was not refused, so later ones do the same. */
void tg_concessions_keep(tg_concessions *known, unsigned conceded);
/* What more to leave out of such a request after a failure, or 0 if asking again is of no use. */
unsigned tg_concessions_next(tg_concessions *known, const tg_recommend_settings *settings, unsigned conceded,
                             int64_t status, tg_slice message, int64_t now_ns);
