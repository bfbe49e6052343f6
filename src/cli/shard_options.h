/* The flags with which several machines share one run of `bench`. docs/shards.md describes them. */
#pragma once

#include "cli/options.h"
#include "run/shard.h"

typedef struct {
    const char *shard, *start_at;
} tg_shard_settings;

extern const tg_option tg_shard_options[];

/* I/N, auto or auto/N. The last two read the launcher's variables. */
bool tg_shard_parse(const char *text, tg_shard *shard, tg_error *err);
/* Unix seconds, or ISO 8601 with a zone. */
bool tg_start_parse(const char *text, int64_t *unix_us, tg_error *err);
