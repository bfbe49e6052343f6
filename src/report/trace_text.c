#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"
#include "report/terminal.h"
#include "report/trace_report.h"
#include "report/trace_stages.h"

enum { NAME_COLUMNS = 36, BAR_COLUMNS = 24, MOST_INDENT = 10, MOST_ROWS = 24, MOST_STAGES = 10 };

typedef struct {
    tg_buf *out;
    const tg_style *style;
} page;

static tg_shown show_ns(int64_t ns) { return tg_show_ms(tg_ns_to_ms(ns)); }

static void add_stage(const tg_span_stage *stage, tg_buf *out) {
    tg_text_add_printable(out, tg_slice_of(stage->service));
    tg_buf_add_char(out, ' ');
    tg_text_add_printable(out, tg_slice_of(stage->name));
}

static size_t columns_of(uint32_t c) {
    if (c >= 0x300 && c < 0x370) return 0;
    bool is_wide = (c >= 0x2E80 && c < 0xD7A4) || (c >= 0xFF00 && c < 0xFF61) || c >= 0x1F300;
    return is_wide ? 2 : 1;
}

/* Exactly so many columns. A name is cut in its middle, since its end often tells it from its neighbours. */
static void add_name(const page *self, const tg_span_stage *stage, const char *suffix, size_t columns) {
    tg_buf name = {0};
    add_stage(stage, &name);
    tg_buf_add_str(&name, suffix);
    size_t left = 0, used = 0;
    for (tg_slice rest = tg_buf_slice(&name); rest.len;) left += columns_of(tg_utf8_take(&rest));
    bool is_cut = false;
    for (tg_slice rest = tg_buf_slice(&name); rest.len;) {
        uint32_t c = tg_utf8_take(&rest);
        if (used + left <= columns || (!is_cut && used < columns / 2)) {
            tg_utf8_add(self->out, c);
            used += columns_of(c);
        } else if (!is_cut) {
            tg_buf_add_str(self->out, self->style->has_utf8 ? "…" : "~");
            used++;
            is_cut = true;
        }
        left -= columns_of(c);
    }
    tg_buf_printf(self->out, "%*s", (int)(columns - used), "");
    tg_buf_deinit(&name);
}

/* A row of the waterfall: one span, or childless siblings of one stage that follow each other. */
typedef struct {
    size_t first, count;
    int64_t critical_ns, span_ns;
    int64_t weight_ns; /* the time on the path in it and below it */
    bool failed;
} row;

static bool continues(const tg_span_tree *tree, size_t index) {
    const tg_span_node *node = &tree->nodes[index];
    return index && node->subtree_end == index + 1 && node[-1].parent == node->parent && node[-1].stage == node->stage;
}

static size_t make_rows(const tg_span_tree *tree, row *rows) {
    size_t count = 0;
    for (size_t i = 0; i < tree->node_count; i++) {
        const tg_span_node *node = &tree->nodes[i];
        if (!continues(tree, i)) rows[count++] = (row){.first = i};
        row *last = &rows[count - 1];
        last->count++;
        last->critical_ns += node->critical_ns;
        last->span_ns = tg_max(last->span_ns, node->end_ns - tree->nodes[last->first].start_ns);
        last->weight_ns += node->on_path ? node->end_ns - node->start_ns : 0;
        last->failed |= node->failed;
    }
    return count;
}

static int in_order(const void *left, const void *right) {
    const row *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

/* A parent weighs and lasts at least as much as its child, so it is never left out before it. */
static int weightiest_first(const void *left, const void *right) {
    const row *a = left, *b = right;
    if (a->weight_ns != b->weight_ns) return a->weight_ns > b->weight_ns ? -1 : 1;
    if (a->span_ns != b->span_ns) return a->span_ns > b->span_ns ? -1 : 1;
    return in_order(left, right);
}

enum { EMPTY, RUNNING, WAITED_ON };

/* Marks the cells whose middle it covers. What is too short for that gets one cell if `always` is set. */
static void mark(int *cells, const tg_span_tree *tree, int64_t start_ns, int64_t end_ns, int kind, bool always) {
    double scale = BAR_COLUMNS / fmax(1, (double)tree->root_ns);
    int64_t from = llround((double)start_ns * scale), to = llround((double)end_ns * scale);
    if (from == to && always) cells[tg_min(from, BAR_COLUMNS - 1)] |= kind;
    for (; from < to; from++) cells[from] |= kind;
}

static void add_bar(const page *self, const tg_span_tree *tree, const row *shown) {
    static const char *const glyphs[2][3] = {{" ", "-", "#"}, {" ", "─", "█"}};
    int cells[BAR_COLUMNS] = {0};
    size_t end = shown->first + shown->count;
    for (size_t i = shown->first; i < end; i++)
        mark(cells, tree, tree->nodes[i].start_ns, tree->nodes[i].end_ns, RUNNING, true);
    for (const tg_span_segment *part = tree->segments; part < tree->segments + tree->segment_count; part++)
        if (part->node >= shown->first && part->node < end)
            mark(cells, tree, part->start_ns, part->end_ns, WAITED_ON, shown->critical_ns * 2 > shown->span_ns);
    for (size_t i = 0; i < BAR_COLUMNS; i++)
        tg_buf_add_str(self->out, glyphs[self->style->has_utf8][tg_min(cells[i], WAITED_ON)]);
}

static void add_row(const page *self, const tg_span_tree *tree, const row *shown) {
    const tg_span_node *node = &tree->nodes[shown->first];
    size_t indent = (size_t)tg_min((int64_t)node->depth, MOST_INDENT);
    char suffix[48] = "";
    if (shown->count > 1) snprintf(suffix, sizeof suffix, " %s%zu", self->style->has_utf8 ? "×" : "x", shown->count);
    bool stands_out = shown->critical_ns >= tree->root_ns / 10;
    tg_buf_printf(self->out, "%s%*s",
                  stands_out         ? self->style->bold
                  : shown->weight_ns ? ""
                                     : self->style->dim,
                  (int)indent, "");
    add_name(self, node->stage, suffix, NAME_COLUMNS - indent);
    tg_buf_add_char(self->out, shown->failed ? '!' : ' ');
    add_bar(self, tree, shown);
    tg_buf_printf(self->out, " %8s %8s%s\n", show_ns(shown->span_ns).text,
                  shown->weight_ns ? show_ns(shown->critical_ns).text : "-", self->style->plain);
}

static void add_waterfall(const page *self, const tg_span_tree *tree) {
    const tg_style *style = self->style;
    row *rows = tg_alloc(tree->node_count, sizeof *rows);
    size_t count = make_rows(tree, rows), hidden = tree->node_count;
    qsort(rows, count, sizeof *rows, weightiest_first);
    count = (size_t)tg_min((int64_t)count, MOST_ROWS);
    qsort(rows, count, sizeof *rows, in_order);
    tg_buf_printf(self->out, "\n%s%-*s 0%*s %8s %8s%s\n", style->dim, NAME_COLUMNS, "span", BAR_COLUMNS - 1,
                  show_ns(tree->root_ns).text, "took", "on path", style->plain);
    bool has_failure = false;
    for (size_t i = 0; i < count; i++) {
        add_row(self, tree, &rows[i]);
        hidden -= rows[i].count;
        has_failure |= rows[i].failed;
    }
    tg_buf_printf(self->out, "%s%s the request waited on this span itself%s", style->dim, style->has_utf8 ? "█" : "#",
                  has_failure ? "; ! failed" : "");
    if (hidden) tg_buf_printf(self->out, "; %s lesser spans not shown", tg_show_count((int64_t)hidden).text);
    tg_buf_printf(self->out, "%s\n", style->plain);
    free(rows);
}

static void add_share(const page *self, double ms, double share) {
    tg_buf_printf(self->out, " %9s %6s", tg_show_ms(ms).text,
                  isnan(share) ? "-" : tg_show_percent(round(share * 1000) / 1000).text);
}

static void add_shares(const page *self, const tg_stage_shares *shares, int first_group) {
    for (size_t i = 0; i < shares->count; i++) {
        if (!tg_stage_has_own_row(shares, i, MOST_STAGES)) continue;
        const tg_stage_share *stage = &shares->rows[i];
        add_name(self, stage->stage, "", NAME_COLUMNS);
        for (int group = first_group; group < TG_TRACE_GROUP_COUNT; group++)
            add_share(self, stage->mean_ms[group], stage->share[group]);
        tg_buf_add_char(self->out, '\n');
    }
    tg_stage_share rest;
    if (tg_sum_lesser_stages(shares, MOST_STAGES, first_group, &rest)) {
        tg_buf_printf(self->out, "%-*s", NAME_COLUMNS, "all others");
        for (int group = first_group; group < TG_TRACE_GROUP_COUNT; group++)
            add_share(self, rest.mean_ms[group], rest.share[group]);
        tg_buf_add_char(self->out, '\n');
    }
    tg_buf_printf(self->out, "%-*s", NAME_COLUMNS, "end to end");
    for (int group = first_group; group < TG_TRACE_GROUP_COUNT; group++)
        add_share(self, shares->mean_root_ms[group], 1);
    tg_buf_add_char(self->out, '\n');
}

static void add_stages(const page *self, const tg_span_survey *survey) {
    static const char *const titles[] = {[TG_TYPICAL_TRACES] = "typical", [TG_SLOW_TRACES] = "slowest"};
    tg_buf_printf(self->out, "\n%s%-*s", self->style->dim, NAME_COLUMNS, "critical path by stage");
    for (int group = 0; survey->count > 1 && group < TG_TRACE_GROUP_COUNT; group++) {
        char title[48];
        snprintf(title, sizeof title, "%s (%s)", titles[group], tg_show_count(survey->shares.traces[group]).text);
        tg_buf_printf(self->out, " %16s", title);
    }
    if (survey->count == 1) tg_buf_printf(self->out, " %9s %6s", "time", "share");
    tg_buf_printf(self->out, "%s\n", self->style->plain);
    add_shares(self, &survey->shares, survey->count > 1 ? TG_TYPICAL_TRACES : TG_SLOW_TRACES);
}

static void add_paragraph(const page *self, tg_buf *text) {
    tg_add_folded(tg_buf_slice(text), 0, self->out);
    tg_buf_deinit(text);
}

static void add_headline(const page *self, const tg_span_survey *survey) {
    const tg_stage_shares *shares = &survey->shares;
    const tg_stage_share *grown = tg_stage_behind_the_tail(shares);
    tg_buf text = {0};
    if (grown) {
        tg_buf_printf(&text, "The slowest requests take %s against a typical %s. What grows most is ",
                      tg_show_ms(shares->mean_root_ms[TG_SLOW_TRACES]).text,
                      tg_show_ms(shares->mean_root_ms[TG_TYPICAL_TRACES]).text);
        add_stage(grown->stage, &text);
        tg_buf_printf(&text, ", from %s to %s.", tg_show_ms(grown->mean_ms[TG_TYPICAL_TRACES]).text,
                      tg_show_ms(grown->mean_ms[TG_SLOW_TRACES]).text);
    } else if (shares->count) {
        tg_buf_add_str(&text, "The longest wait is ");
        add_stage(shares->rows[0].stage, &text);
        tg_buf_printf(&text, ": %s of %s.", tg_show_ms(shares->rows[0].mean_ms[TG_SLOW_TRACES]).text,
                      tg_show_ms(shares->mean_root_ms[TG_SLOW_TRACES]).text);
    } else {
        tg_buf_add_str(&text, "No time passed in any root.");
    }
    add_paragraph(self, &text);
}

static void add_gain(const page *self, const char *title, const tg_what_if_means *means) {
    double gain_ms = means->root_ms - means->new_root_ms;
    tg_buf_printf(self->out, "  %-10s %9s %s %-9s ", title, tg_show_ms(means->root_ms).text,
                  self->style->has_utf8 ? "→" : "->", tg_show_ms(means->new_root_ms).text);
    if (gain_ms == 0)
        tg_buf_add_str(self->out, "no change\n");
    else
        tg_buf_printf(self->out, "%s %s (%s)\n", tg_show_ms(fabs(gain_ms)).text, gain_ms > 0 ? "faster" : "slower",
                      tg_show_percent(fabs(gain_ms) / means->root_ms).text);
}

static void add_new_path(const page *self, const tg_what_if *what_if, tg_span_tree *tree) {
    tg_what_if_apply(what_if, tree);
    tg_stage_shares shares = {0};
    tg_stage_shares_add(&shares, tree, TG_SLOW_TRACES);
    tg_stage_shares_rank(&shares);
    if (shares.count) {
        tg_buf text = {0};
        tg_buf_add_str(&text, "In the trace above, the longest wait would then be ");
        add_stage(shares.rows[0].stage, &text);
        tg_buf_printf(&text, ", with %s.", tg_show_ms(shares.rows[0].mean_ms[TG_SLOW_TRACES]).text);
        add_paragraph(self, &text);
    }
    tg_stage_shares_deinit(&shares);
}

static void add_what_if(const page *self, const tg_span_survey *survey, tg_span_tree *slowest) {
    tg_buf text = {0};
    for (size_t i = 0; i < survey->what_if->count; i++) {
        const tg_stage_change *change = &survey->what_if->changes[i];
        tg_buf_printf(&text, "%s%s", i ? " and " : "Estimated, if ",
                      change->is_service ? "the own work of service " : "");
        tg_text_add_printable(&text, change->name);
        tg_buf_printf(&text, " took %g times as long", change->factor);
    }
    tg_buf_add_char(&text, ':');
    tg_buf_add_char(self->out, '\n');
    add_paragraph(self, &text);
    if (survey->count > 1) {
        add_gain(self, "typical", &survey->groups[TG_TYPICAL_TRACES]);
        add_gain(self, "slowest", &survey->groups[TG_SLOW_TRACES]);
    }
    add_gain(self, survey->count > 1 ? "mean" : "end to end", &survey->overall);
    add_new_path(self, survey->what_if, slowest);
}

void tg_trace_report_text(const tg_span_survey *survey, const tg_style *style, tg_buf *out) {
    page self = {out, style};
    tg_span_tree slowest;
    if (!tg_span_tree_build(&slowest, survey->by_length[0].trace)) return;
    add_headline(&self, survey);
    add_stages(&self, survey);
    tg_buf_printf(out, "\n%s", style->bold);
    if (survey->count > 1)
        tg_buf_printf(out, "The slowest of %s traces: ", tg_show_count((int64_t)survey->count).text);
    else
        tg_buf_add_str(out, "Trace ");
    tg_text_add_printable(out, tg_slice_of(slowest.trace_id));
    tg_buf_add_str(out, style->plain);
    add_waterfall(&self, &slowest);
    if (survey->what_if->count) add_what_if(&self, survey, &slowest);
    tg_span_tree_deinit(&slowest);
}
