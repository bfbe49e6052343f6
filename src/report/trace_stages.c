#include "report/trace_stages.h"

#include <math.h>

const tg_stage_share *tg_stage_behind_the_tail(const tg_stage_shares *shares) {
    bool has_tail = shares->mean_root_ms[TG_SLOW_TRACES] > 1.1 * shares->mean_root_ms[TG_TYPICAL_TRACES];
    return has_tail ? tg_stage_shares_most_grown(shares) : NULL;
}

bool tg_stage_has_own_row(const tg_stage_shares *shares, size_t index, size_t leading) {
    const double *share = shares->rows[index].share;
    return fmax(share[TG_TYPICAL_TRACES], share[TG_SLOW_TRACES]) >= (index < leading ? 0.005 : 0.05);
}

bool tg_sum_lesser_stages(const tg_stage_shares *shares, size_t leading, int first_group, tg_stage_share *sum) {
    *sum = (tg_stage_share){0};
    for (size_t i = 0; i < shares->count; i++) {
        if (tg_stage_has_own_row(shares, i, leading)) continue;
        for (int group = first_group; group < TG_TRACE_GROUP_COUNT; group++) {
            sum->mean_ms[group] += shares->rows[i].mean_ms[group];
            sum->share[group] += shares->rows[i].share[group];
        }
    }
    return sum->mean_ms[TG_TYPICAL_TRACES] + sum->mean_ms[TG_SLOW_TRACES] > 0;
}
