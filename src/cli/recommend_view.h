/* What `recommend` shows in a terminal. */
#pragma once

#include "recommend/index.h"
#include "run/record.h"

/* The prompt, the model's reply and the ranking, from a trial's reply in the record's answer. */
void tg_write_recommendation(const tg_record *record, const tg_index *index, tg_buf *out);
