/* One trace as a tree under its root, with its critical path: the spans that the request really waited on. */
#pragma once

#include "base/buf.h"
#include "diagnose/span_set.h"

#define TG_NO_NODE SIZE_MAX

typedef struct {
    const tg_span_stage *stage;
    size_t parent, depth;     /* TG_NO_NODE and 0 for the root */
    size_t subtree_end;       /* the index after its last descendant, which is its next sibling's if it has one */
    int64_t start_ns, end_ns; /* from the root's start, clipped to its parent */
    int64_t critical_ns;      /* its own time on the path */
    bool on_path, follows, failed;
} tg_span_node;

static inline bool tg_span_node_can_be_awaited(const tg_span_node *node) {
    return !node->follows && node->end_ns > node->start_ns;
}

/* A stretch in which the request waited on this node and on none of its children. */
typedef struct {
    size_t node;
    int64_t start_ns, end_ns;
} tg_span_segment;

typedef enum {
    TG_SPAN_MISSING_PARENT, /* never the root: a caller that sends traceparent need not export its own span */
    TG_SPAN_EXTRA_ROOT,
    TG_SPAN_CYCLE,
    TG_SPAN_CLOCK_SKEW,
    TG_SPAN_OUTLIVES_PARENT,
    TG_SPAN_FOLLOWS,
    TG_SPAN_DUPLICATE,
    TG_SPAN_UNTIMED,
    TG_SPAN_ODDITY_COUNT
} tg_span_oddity;

typedef struct {
    int64_t count;              /* of spans */
    int64_t worst_ns;           /* by how much one sticks out of its parent, or else the longest one's length */
    const tg_span_stage *worst; /* that span's */
} tg_span_oddities;

/* It borrows texts from the set. */
typedef struct {
    const char *trace_id;
    int64_t start_at_ns, root_ns;
    tg_span_node *nodes; /* as in a waterfall: the root, then depth first with siblings by their start */
    size_t node_count;
    tg_span_segment *segments; /* in order of time; they cover the root exactly */
    size_t segment_count;
    size_t left_out;        /* spans that are not under the root */
    bool has_remote_parent; /* the root names a parent that no file holds */
    tg_span_oddities oddities[TG_SPAN_ODDITY_COUNT];
} tg_span_tree;

/* False, with nothing to release, when no span of the trace has a start and an end. */
bool tg_span_tree_build(tg_span_tree *tree, const tg_span_trace *trace);
void tg_span_tree_deinit(tg_span_tree *tree);

/* Fills the segments, on_path and critical_ns from the nodes' times. tg_span_tree_build has done so already. */
void tg_span_tree_find_path(tg_span_tree *tree);

/* As in "clock_skew". */
const char *tg_span_oddity_code(tg_span_oddity kind);
/* Appends a sentence: what was seen and what was done about it. */
void tg_span_oddity_describe(tg_span_oddity kind, const tg_span_oddities *seen, tg_buf *out);
