/* Whether less load would be enough, to judge by the calls that the load did not delay. */
#pragma once

#include "diagnose/causes.h"

/* If most of those calls time out or miss the only rule too, adds that to the finding and changes its advice. `who`
 * names them in the middle of a sentence. */
void tg_note_undelayed_misses(const tg_case *seen, const char *who, tg_finding *finding);
