/* How two runs were set up differently. Each function appends what it finds, as in "concurrency 4 against 8". */
#pragma once

#include "run/manifest.h"

/* Their loads and workloads. */
void tg_describe_unlike_settings(const tg_manifest *a, const tg_manifest *b, tg_buf *out);
void tg_describe_unlike_models(const tg_manifest *a, const tg_manifest *b, tg_buf *out);
/* All that two shards of one run must agree on. Addresses and paths may differ from machine to machine. */
void tg_describe_unlike_plans(const tg_manifest *a, const tg_manifest *b, tg_buf *out);
