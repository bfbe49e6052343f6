/* Answers the recommender's prompts. The simulator knows nothing of shoppers, so it keeps the order that it was given.
 */
#pragma once

#include "base/buf.h"

/* Appends the answer, if these messages (as JSON) end by asking for a ranking. */
bool tg_sim_answer_ranking(tg_slice messages, tg_buf *out);
