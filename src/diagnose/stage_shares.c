#include "diagnose/stage_shares.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/ratio.h"

/* Until they are ranked, the rows stand at their stages' indexes. */
static tg_stage_share *row_for(tg_stage_shares *shares, const tg_span_stage *stage) {
    shares->rows = tg_grow(shares->rows, &shares->capacity, stage->index + 1, sizeof *shares->rows);
    while (shares->count <= stage->index) shares->rows[shares->count++] = (tg_stage_share){0};
    shares->rows[stage->index].stage = stage;
    return &shares->rows[stage->index];
}

void tg_stage_shares_add(tg_stage_shares *shares, const tg_span_tree *tree, tg_trace_group group) {
    shares->traces[group]++;
    shares->total_ns[group] += (double)tree->root_ns;
    for (const tg_span_node *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
        if (node->critical_ns) row_for(shares, node->stage)->total_ns[group] += (double)node->critical_ns;
}

bool tg_stage_shares_add_trace(tg_stage_shares *shares, const tg_span_trace *trace, tg_trace_group group) {
    tg_span_tree tree;
    if (!tg_span_tree_build(&tree, trace)) return false;
    tg_stage_shares_add(shares, &tree, group);
    tg_span_tree_deinit(&tree);
    return true;
}

static int slowest_first(const void *left, const void *right) {
    const tg_stage_share *a = left, *b = right;
    for (int group = TG_TRACE_GROUP_COUNT; group--;)
        if (a->total_ns[group] != b->total_ns[group]) return a->total_ns[group] > b->total_ns[group] ? -1 : 1;
    int by_service = strcmp(a->stage->service, b->stage->service);
    return by_service ? by_service : strcmp(a->stage->name, b->stage->name);
}

void tg_stage_shares_rank(tg_stage_shares *shares) {
    size_t kept = 0;
    for (size_t i = 0; i < shares->count; i++)
        if (shares->rows[i].stage) shares->rows[kept++] = shares->rows[i];
    shares->count = kept;
    if (kept) qsort(shares->rows, kept, sizeof *shares->rows, slowest_first);
    for (int group = 0; group < TG_TRACE_GROUP_COUNT; group++) {
        shares->mean_root_ms[group] = tg_ratio(shares->total_ns[group] / 1e6, shares->traces[group]);
        for (size_t i = 0; i < kept; i++) {
            tg_stage_share *row = &shares->rows[i];
            row->mean_ms[group] = tg_ratio(row->total_ns[group] / 1e6, shares->traces[group]);
            row->share[group] = shares->total_ns[group] > 0 ? row->total_ns[group] / shares->total_ns[group] : NAN;
        }
    }
}

const tg_stage_share *tg_stage_shares_most_grown(const tg_stage_shares *shares) {
    const tg_stage_share *most = NULL;
    double most_ms = 0;
    for (size_t i = 0; i < shares->count; i++) {
        double grown_ms = shares->rows[i].mean_ms[TG_SLOW_TRACES] - shares->rows[i].mean_ms[TG_TYPICAL_TRACES];
        if (!(grown_ms > most_ms)) continue;
        most = &shares->rows[i];
        most_ms = grown_ms;
    }
    return most;
}

void tg_stage_shares_deinit(tg_stage_shares *shares) { free(shares->rows); }
