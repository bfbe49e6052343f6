#include "diagnose/span_tree.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "base/units.h"

/* A longer span has a start that was never set. */
static const int64_t longest_span_ns = TG_SECOND * 3600 * 24 * 365;

typedef struct {
    tg_span span;
    size_t parent, first_child, next_sibling;
    size_t seen_from;   /* the search for cycles that came by, plus one */
    size_t waiting_for; /* children that have not yet given their extent */
    bool is_timed, broke_cycle;
} entry;

/* A trace's spans by id, each once, linked into trees. */
typedef struct {
    entry *entries;
    size_t count;
    tg_span_tree *tree;
} forest;

static bool has_extent(const tg_span *span) {
    return span->start_at_ns >= 0 && span->end_at_ns >= span->start_at_ns &&
           span->end_at_ns - span->start_at_ns <= longest_span_ns;
}

static int64_t length_of(const entry *item) {
    return has_extent(&item->span) ? item->span.end_at_ns - item->span.start_at_ns : TG_UNKNOWN;
}

static void report(const forest *self, tg_span_oddity kind, const entry *item, int64_t ns) {
    tg_span_oddities *seen = &self->tree->oddities[kind];
    if (!seen->count++ || ns > seen->worst_ns) *seen = (tg_span_oddities){seen->count, ns, item->span.stage};
}

#define ORDER_BY(a, b)                                                                                                 \
    if ((a) != (b)) return (a) < (b) ? -1 : 1

/* Of those with one id, the client's span comes before the server's, and the fuller copy first. */
static int by_id(const void *left, const void *right) {
    const entry *a = left, *b = right;
    ORDER_BY(a->span.id, b->span.id);
    ORDER_BY(b->is_timed, a->is_timed);
    ORDER_BY(a->span.is_server, b->span.is_server);
    ORDER_BY(length_of(b), length_of(a));
    ORDER_BY(a->span.start_at_ns, b->span.start_at_ns);
    return 0;
}

static void gather(forest *self, const tg_span_trace *trace) {
    self->entries = tg_alloc(trace->count, sizeof *self->entries);
    for (size_t i = 0; i < trace->count; i++)
        self->entries[i] = (entry){.span = trace->spans[i],
                                   .parent = TG_NO_NODE,
                                   .first_child = TG_NO_NODE,
                                   .next_sibling = TG_NO_NODE,
                                   .is_timed = has_extent(&trace->spans[i])};
    qsort(self->entries, trace->count, sizeof *self->entries, by_id);
    for (size_t i = 0; i < trace->count; i++) {
        const entry *item = &self->entries[i], *kept = &self->entries[self->count ? self->count - 1 : 0];
        bool is_server_half = item->is_timed && item->span.is_server && !kept->span.is_server;
        if (self->count && item->span.id == kept->span.id && !is_server_half)
            report(self, TG_SPAN_DUPLICATE, item, length_of(item));
        else
            self->entries[self->count++] = *item;
    }
}

static size_t find_parent(const forest *self, const tg_span *child) {
    size_t low = 0, high = self->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (self->entries[middle].span.id < child->parent_id)
            low = middle + 1;
        else
            high = middle;
    }
    if (low == self->count || self->entries[low].span.id != child->parent_id) return TG_NO_NODE;
    if (low + 1 == self->count || self->entries[low + 1].span.id != child->parent_id) return low;
    /* A shared id: the server did the work, unless the child is plainly the client's. */
    const char *service = child->stage->service;
    bool is_clients = strcmp(service, self->entries[low].span.stage->service) == 0 &&
                      strcmp(service, self->entries[low + 1].span.stage->service) != 0;
    return is_clients ? low : low + 1;
}

static void find_parents(forest *self) {
    for (size_t i = 0; i < self->count; i++) {
        entry *item = &self->entries[i];
        if (i && self->entries[i - 1].span.id == item->span.id)
            item->parent = i - 1;
        else if (item->span.has_parent)
            item->parent = find_parent(self, &item->span);
    }
}

/* The longest span of each cycle loses its parent. */
static void break_cycles(forest *self) {
    entry *entries = self->entries;
    for (size_t from = 0; from < self->count; from++) {
        size_t at = from;
        for (; at != TG_NO_NODE && !entries[at].seen_from; at = entries[at].parent) entries[at].seen_from = from + 1;
        if (at == TG_NO_NODE || entries[at].seen_from != from + 1) continue;
        entry *longest = &entries[at];
        for (size_t i = entries[at].parent; i != at; i = entries[i].parent)
            if (length_of(&entries[i]) > length_of(longest)) longest = &entries[i];
        longest->parent = TG_NO_NODE;
        longest->broke_cycle = true;
        report(self, TG_SPAN_CYCLE, longest, length_of(longest));
    }
}

static void stretch_over(entry *parent, const entry *child) {
    tg_span *span = &parent->span;
    if (parent->is_timed || !has_extent(&child->span)) return;
    bool had_extent = has_extent(span);
    span->start_at_ns = had_extent ? tg_min(span->start_at_ns, child->span.start_at_ns) : child->span.start_at_ns;
    span->end_at_ns = had_extent ? tg_max(span->end_at_ns, child->span.end_at_ns) : child->span.end_at_ns;
}

/* A span without times gets those of its children, from the leaves upward. */
static void infer_times(forest *self) {
    entry *entries = self->entries;
    for (size_t i = 0; i < self->count; i++) {
        if (entries[i].parent != TG_NO_NODE) entries[entries[i].parent].waiting_for++;
        if (!entries[i].is_timed) report(self, TG_SPAN_UNTIMED, &entries[i], TG_UNKNOWN);
    }
    for (size_t leaf = 0; leaf < self->count; leaf++)
        for (entry *item = &entries[leaf]; !item->waiting_for && item->parent != TG_NO_NODE;
             item = &entries[item->parent]) {
            stretch_over(&entries[item->parent], item);
            entries[item->parent].waiting_for--;
            item->waiting_for = SIZE_MAX;
        }
}

/* A span that claims no parent is the root before any that has lost one; among equals, the longest. */
static size_t choose_root(const forest *self) {
    const entry *root = NULL;
    for (const entry *item = self->entries; item < self->entries + self->count; item++) {
        if (item->parent != TG_NO_NODE || !has_extent(&item->span)) continue;
        if (!root || (item->span.has_parent == root->span.has_parent ? length_of(item) > length_of(root)
                                                                     : root->span.has_parent))
            root = item;
    }
    for (const entry *item = self->entries; item < self->entries + self->count; item++)
        if (item != root && item->parent == TG_NO_NODE && !item->broke_cycle)
            report(self, item->span.has_parent ? TG_SPAN_MISSING_PARENT : TG_SPAN_EXTRA_ROOT, item, length_of(item));
    return root ? (size_t)(root - self->entries) : TG_NO_NODE;
}

static int latest_start_first(const void *left, const void *right) {
    const entry *a = *(const entry *const *)left, *b = *(const entry *const *)right;
    ORDER_BY(b->span.start_at_ns, a->span.start_at_ns);
    ORDER_BY(b->span.end_at_ns, a->span.end_at_ns);
    ORDER_BY(b->span.id, a->span.id);
    return 0;
}

static void link_children(forest *self) {
    entry **order = tg_alloc(self->count, sizeof(entry *));
    for (size_t i = 0; i < self->count; i++) order[i] = &self->entries[i];
    qsort(order, self->count, sizeof(entry *), latest_start_first);
    for (size_t i = 0; i < self->count; i++) {
        if (order[i]->parent == TG_NO_NODE || !has_extent(&order[i]->span)) continue;
        entry *parent = &self->entries[order[i]->parent];
        order[i]->next_sibling = parent->first_child;
        parent->first_child = (size_t)(order[i] - self->entries);
    }
    free(order);
}

static void check_fit(const forest *self, const entry *item) {
    const tg_span *span = &item->span, *parent = &self->entries[item->parent].span;
    if (span->follows)
        report(self, TG_SPAN_FOLLOWS, item, length_of(item));
    else if (span->start_at_ns < parent->start_at_ns)
        report(self, TG_SPAN_CLOCK_SKEW, item, parent->start_at_ns - span->start_at_ns);
    else if (span->end_at_ns > parent->end_at_ns)
        report(self, TG_SPAN_OUTLIVES_PARENT, item, span->end_at_ns - parent->end_at_ns);
}

static size_t add_node(const forest *self, const entry *item, size_t parent) {
    tg_span_tree *tree = self->tree;
    tg_span_node *node = &tree->nodes[tree->node_count];
    *node = (tg_span_node){.stage = item->span.stage,
                           .parent = parent,
                           .start_ns = item->span.start_at_ns - tree->start_at_ns,
                           .end_ns = item->span.end_at_ns - tree->start_at_ns,
                           .failed = item->span.failed};
    if (parent != TG_NO_NODE) {
        const tg_span_node *above = &tree->nodes[parent];
        node->depth = above->depth + 1;
        node->follows = item->span.follows;
        node->start_ns = tg_min(tg_max(node->start_ns, above->start_ns), above->end_ns);
        node->end_ns = tg_min(tg_max(node->end_ns, above->start_ns), above->end_ns);
        check_fit(self, item);
    }
    return tree->node_count++;
}

/* Depth first along the links, so that depth costs no stack. */
static void lay_out(const forest *self, size_t root) {
    tg_span_tree *tree = self->tree;
    entry *item = &self->entries[root];
    tree->start_at_ns = item->span.start_at_ns;
    tree->root_ns = length_of(item);
    tree->has_remote_parent = item->span.has_parent && !item->broke_cycle;
    tree->nodes = tg_alloc(self->count, sizeof *tree->nodes);
    for (size_t node = add_node(self, item, TG_NO_NODE); node != TG_NO_NODE;) {
        if (item->first_child == TG_NO_NODE) {
            tree->nodes[node].subtree_end = tree->node_count;
            node = tree->nodes[node].parent;
            if (node != TG_NO_NODE) item = &self->entries[item->parent];
        } else {
            entry *child = &self->entries[item->first_child];
            item->first_child = child->next_sibling;
            item = child;
            node = add_node(self, child, node);
        }
    }
    tree->left_out = self->count - tree->node_count;
}

bool tg_span_tree_build(tg_span_tree *tree, const tg_span_trace *trace) {
    *tree = (tg_span_tree){.trace_id = trace->id};
    forest self = {.tree = tree};
    gather(&self, trace);
    find_parents(&self);
    break_cycles(&self);
    infer_times(&self);
    size_t root = choose_root(&self);
    if (root != TG_NO_NODE) {
        link_children(&self);
        lay_out(&self, root);
        tg_span_tree_find_path(tree);
    }
    free(self.entries);
    return root != TG_NO_NODE;
}

void tg_span_tree_deinit(tg_span_tree *tree) {
    free(tree->nodes);
    free(tree->segments);
}

static const struct {
    const char *code, *of_one, *of_many, *measure, *consequence;
} oddities[TG_SPAN_ODDITY_COUNT] = {
    [TG_SPAN_MISSING_PARENT] =
        {"missing_parent", "names a parent that is missing", "name a parent that is missing", "lasts",
         "Such spans are left out, so their time counts for a span around them: add the file that holds the parent."},
    [TG_SPAN_EXTRA_ROOT] = {"extra_root", "is a further root", "are further roots", "lasts",
                            "Only the longest root is followed."},
    [TG_SPAN_CYCLE] = {"cycle", "closes a cycle of parents", "close a cycle of parents", "lasts",
                       "A cycle is cut above its longest span, and left out if the trace has another root."},
    [TG_SPAN_CLOCK_SKEW] =
        {"clock_skew", "starts before its parent", "start before their parent", "is early by",
         "That is clock skew. Children are clipped to parents, so the split between them may be off by as much."},
    [TG_SPAN_OUTLIVES_PARENT] =
        {"outlives_parent", "ends after its parent", "end after their parent", "is late by",
         "That is clock skew, or work that was not waited for. Children are clipped to parents."},
    [TG_SPAN_FOLLOWS] = {"follows_from", "only follows from its parent", "only follow from their parent", "lasts",
                         "Nothing waits for such spans, so they are never on the path."},
    [TG_SPAN_DUPLICATE] = {"duplicate", "repeats another's id", "repeat another's id", "lasts",
                           "The longest copy counts, once."},
    [TG_SPAN_UNTIMED] = {"untimed", "has no usable start and end", "have no usable start and end", "",
                         "Such a span takes the extent of its children, or is left out."},
};

const char *tg_span_oddity_code(tg_span_oddity kind) { return oddities[kind].code; }

void tg_span_oddity_describe(tg_span_oddity kind, const tg_span_oddities *seen, tg_buf *out) {
    bool is_one = seen->count == 1;
    tg_buf_printf(out, "%s span%s %s (%s%s %s", tg_show_count(seen->count).text, is_one ? "" : "s",
                  is_one ? oddities[kind].of_one : oddities[kind].of_many,
                  is_one ? "" : "worst: ", seen->worst->service, seen->worst->name);
    if (seen->worst_ns >= 0)
        tg_buf_printf(out, " %s %s", oddities[kind].measure, tg_show_ms(tg_ns_to_ms(seen->worst_ns)).text);
    tg_buf_printf(out, "). %s", oddities[kind].consequence);
}
