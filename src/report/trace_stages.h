/* Which stages a report of traces names, on a page and in a terminal alike. */
#pragma once

#include "diagnose/stage_shares.h"

/* The one that grows most from a typical trace to the slowest; NULL unless those are clearly slower. */
const tg_stage_share *tg_stage_behind_the_tail(const tg_stage_shares *shares);
/* So many leading stages need only a small share for it. */
bool tg_stage_has_own_row(const tg_stage_shares *shares, size_t index, size_t leading);
/* The sum of those that have none. False if no time passed in them. */
bool tg_sum_lesser_stages(const tg_stage_shares *shares, size_t leading, int first_group, tg_stage_share *sum);
