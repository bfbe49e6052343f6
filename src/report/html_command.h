/* How to make a run again, from what its run.json says. */
#pragma once

#include "run/manifest.h"

/* Of a JSON array of words. It leaves out --out, since that folder is taken, and --config, whose flags follow it.
 * `seed` is JSON, and may be empty. */
void tg_html_command(tg_slice words, tg_slice seed, tg_buf *out);
/* The command, and the settings that are not in it. */
void tg_html_reproduction(const tg_manifest *manifest, tg_buf *out);
