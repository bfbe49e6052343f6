/* tg_html_traces and tg_html_waterfall. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "report/html.h"
#include "report/html_figures.h"
#include "report/html_lanes.h"
#include "report/trace_stages.h"

enum { MOST_ROWS = 80, MOST_INDENT = 12, MOST_STAGES = 12, LONGEST_NAME = 200 };

static tg_shown show_ns(int64_t ns) { return tg_show_ms(tg_ns_to_ms(ns)); }

/* A file may hold names of any length. */
static void add_stage(const tg_span_stage *stage, tg_buf *out) {
    tg_html(out, "<b>%.*s</b> <small>%.*s</small>",
            TG_SLICE_ARG(tg_slice_first(tg_slice_of(stage->name), LONGEST_NAME)),
            TG_SLICE_ARG(tg_slice_first(tg_slice_of(stage->service), LONGEST_NAME)));
}

/* Stretches that are too close to tell apart are drawn as one. */
static void add_path(const tg_lane_chart *lanes, const tg_span_tree *tree, size_t node) {
    int64_t from_ns = TG_UNKNOWN, to_ns = 0;
    for (const tg_span_segment *part = tree->segments; part < tree->segments + tree->segment_count; part++) {
        if (part->node != node) continue;
        bool is_apart = from_ns >= 0 && part->start_ns - to_ns > tree->root_ns / TG_TRACK_WIDTH;
        if (is_apart) tg_lane_bar(lanes, "path", tg_ns_to_ms(from_ns), tg_ns_to_ms(to_ns));
        if (is_apart || from_ns < 0) from_ns = part->start_ns;
        to_ns = part->end_ns;
    }
    if (from_ns >= 0) tg_lane_bar(lanes, "path", tg_ns_to_ms(from_ns), tg_ns_to_ms(to_ns));
}

static void add_span(const tg_lane_chart *lanes, const tg_span_tree *tree, size_t index) {
    const tg_span_node *node = &tree->nodes[index];
    tg_html(lanes->out, "<div class='lane%s'><div class=name style='--depth:%d'>", node->on_path ? "" : " off",
            (int)tg_min((int64_t)node->depth, MOST_INDENT));
    add_stage(node->stage, lanes->out);
    tg_html(lanes->out, node->failed ? " <small class=failed>✕ failed</small></div>" : "</div>");
    tg_lane_track(lanes);
    tg_lane_bar(lanes, "span", tg_ns_to_ms(node->start_ns), tg_ns_to_ms(node->end_ns));
    if (node->on_path) add_path(lanes, tree, index);
    tg_lane_end(lanes, show_ns(node->end_ns - node->start_ns).text,
                node->on_path ? show_ns(node->critical_ns).text : "-");
}

typedef struct {
    size_t index;
    int64_t weight_ns;
} ranked_span;

static int weightiest_first(const void *left, const void *right) {
    const ranked_span *a = left, *b = right;
    if (a->weight_ns != b->weight_ns) return a->weight_ns > b->weight_ns ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* The longest spans, where one on the path counts ten times. So a parent is never left out before its child. */
static bool *choose_spans(const tg_span_tree *tree) {
    ranked_span *ranked = tg_alloc(tree->node_count, sizeof *ranked);
    bool *chosen = tg_alloc(tree->node_count, sizeof *chosen);
    for (size_t i = 0; i < tree->node_count; i++)
        ranked[i] =
            (ranked_span){i, (tree->nodes[i].end_ns - tree->nodes[i].start_ns) / (tree->nodes[i].on_path ? 1 : 10)};
    qsort(ranked, tree->node_count, sizeof *ranked, weightiest_first);
    for (size_t i = 0; i < tree->node_count && i < MOST_ROWS; i++) chosen[ranked[i].index] = true;
    free(ranked);
    return chosen;
}

void tg_html_waterfall(const tg_span_tree *tree, const char *title, tg_buf *out) {
    tg_html(out,
            "<div class='card waterfall'><h3>%s <small>trace %.*s</small></h3>\n<ul class=legend>"
            "<li><i class=path></i>Critical path: the request waited on this span itself</li>"
            "<li><i class=span></i>Running</li></ul>\n",
            title, TG_SLICE_ARG(tg_slice_first(tg_slice_of(tree->trace_id), LONGEST_NAME)));
    bool *chosen = choose_spans(tree);
    int64_t hidden_ns = 0;
    tg_lane_chart lanes = tg_lanes_begin(out, tg_ns_to_ms(tree->root_ns), "Took", "On path");
    for (size_t i = 0; i < tree->node_count; i++) {
        if (chosen[i]) add_span(&lanes, tree, i);
        hidden_ns += chosen[i] ? 0 : tree->nodes[i].critical_ns;
    }
    tg_lanes_end(&lanes);
    if (tree->node_count > MOST_ROWS)
        tg_html(out, "<p class=note>%s lesser spans are not shown. They hold %s of the path.</p>\n",
                tg_show_count((int64_t)tree->node_count - MOST_ROWS).text, show_ns(hidden_ns).text);
    tg_html(out, "</div>\n");
    free(chosen);
}

static void add_waterfall_of(const tg_surveyed_trace *surveyed, const char *title, tg_buf *out) {
    tg_span_tree tree;
    if (!tg_span_tree_build(&tree, surveyed->trace)) return;
    tg_html_waterfall(&tree, title, out);
    tg_span_tree_deinit(&tree);
}

static void add_share_cells(const tg_stage_share *row, int first_group, tg_buf *out) {
    for (int group = first_group; group < TG_TRACE_GROUP_COUNT; group++) {
        double share = isnan(row->share[group]) ? 0 : row->share[group];
        tg_html(
            out,
            "<td>%s</td><td><span class=meter><i style='width:%.1f%%'></i></span><span class=share>%.1f%%</span></td>",
            tg_show_ms(row->mean_ms[group]).text, 100 * share, 100 * share);
    }
    tg_html(out, "</tr>\n");
}

static void add_stages(const tg_span_survey *survey, tg_buf *out) {
    const tg_stage_shares *shares = &survey->shares;
    int first_group = survey->count > 1 ? TG_TYPICAL_TRACES : TG_SLOW_TRACES;
    tg_page_section(out, "stages", "The critical path by stage");
    if (survey->count > 1)
        tg_html(out, "<p class=note>Means. Typical are the middle half of the traces, and slowest the last 5%%.</p>\n");
    tg_page_table(out, survey->count > 1 ? (const char *const[]){"Stage", "Typical", "Share", "Slowest", "Share", NULL}
                                         : (const char *const[]){"Stage", "Time", "Share", NULL});
    for (size_t i = 0; i < shares->count; i++) {
        if (!tg_stage_has_own_row(shares, i, MOST_STAGES)) continue;
        tg_html(out, "<tr><th scope=row class=text>");
        add_stage(shares->rows[i].stage, out);
        tg_html(out, "</th>");
        add_share_cells(&shares->rows[i], first_group, out);
    }
    tg_stage_share rest;
    if (tg_sum_lesser_stages(shares, MOST_STAGES, first_group, &rest)) {
        tg_html(out, "<tr><th scope=row>All others</th>");
        add_share_cells(&rest, first_group, out);
    }
    tg_page_table_end(out);
}

static void add_gain(const char *name, const tg_what_if_means *means, tg_buf *out) {
    double gain_ms = means->root_ms - means->new_root_ms;
    tg_phrase remark = tg_words("%s %s than %s", tg_show_ms(fabs(gain_ms)).text, gain_ms > 0 ? "faster" : "slower",
                                tg_show_ms(means->root_ms).text);
    tg_page_tile(out, name, tg_show_ms(means->new_root_ms).text, gain_ms == 0 ? "no change" : remark.text);
}

static void add_what_if(const tg_span_survey *survey, tg_buf *out) {
    if (!survey->what_if->count) return;
    tg_page_section(out, "what-if", "What if");
    tg_html(out, "<p class=note>Estimated, if ");
    for (size_t i = 0; i < survey->what_if->count; i++) {
        const tg_stage_change *change = &survey->what_if->changes[i];
        tg_html(out, "%s%s<code>%.*s</code> took %g times as long", i ? " and " : "",
                change->is_service ? "the own work of " : "", TG_SLICE_ARG(change->name), change->factor);
    }
    tg_html(out, ".</p>\n<dl class=tiles>\n");
    if (survey->count > 1) {
        add_gain("Typical", &survey->groups[TG_TYPICAL_TRACES], out);
        add_gain("Slowest", &survey->groups[TG_SLOW_TRACES], out);
    }
    add_gain(survey->count > 1 ? "Mean" : "End to end", &survey->overall, out);
    tg_html(out, "</dl>\n");
}

static void add_warning(void *out, const char *code, const char *message) { tg_page_warning(out, code, message); }

static void begin_page(const tg_span_survey *survey, tg_buf *out) {
    const tg_stage_shares *shares = &survey->shares;
    const tg_stage_share *grown = tg_stage_behind_the_tail(shares), *longest = shares->count ? shares->rows : NULL;
    tg_phrase headline = tg_words("No time passed in any trace"), subject = {""};
    if (grown) {
        headline = tg_words("Slow requests lose most in %.80s", grown->stage->name);
        subject = tg_words("That stage of %.80s takes %s in a typical request and %s in the slowest.",
                           grown->stage->service, tg_show_ms(grown->mean_ms[TG_TYPICAL_TRACES]).text,
                           tg_show_ms(grown->mean_ms[TG_SLOW_TRACES]).text);
    } else if (longest) {
        headline = tg_words("The longest wait is %.80s", longest->stage->name);
        subject = tg_words("That stage of %.80s takes %s of %s.", longest->stage->service,
                           tg_show_ms(longest->mean_ms[TG_SLOW_TRACES]).text,
                           tg_show_ms(shares->mean_root_ms[TG_SLOW_TRACES]).text);
    }
    tg_page_begin(out, &(tg_page_head){.kind = "Traces",
                                       .headline = headline.text,
                                       .subject = tg_slice_of(subject.text),
                                       .at_us = TG_UNKNOWN});
}

static void add_tiles(const tg_span_survey *survey, tg_buf *out) {
    static const char *const names[] = {[TG_TYPICAL_TRACES] = "Typical", [TG_SLOW_TRACES] = "Slowest"};
    tg_html(out, "<dl class=tiles>\n");
    tg_page_tile(out, "Traces", tg_show_count((int64_t)survey->count).text,
                 tg_words("%s spans", tg_show_count(survey->spans).text).text);
    for (size_t i = 0; i < TG_TRACE_GROUP_COUNT; i++)
        tg_page_tile(out, names[i], tg_show_ms(survey->shares.mean_root_ms[i]).text,
                     tg_words("the mean of %s", tg_show_count(survey->shares.traces[i]).text).text);
    tg_html(out, "</dl>\n");
}

void tg_html_traces(const tg_span_survey *survey, tg_buf *out) {
    begin_page(survey, out);
    tg_span_survey_warn(survey, add_warning, out);
    if (survey->count > 1) add_tiles(survey, out);
    add_stages(survey, out);
    add_what_if(survey, out);
    tg_page_section(out, "waterfall", survey->count > 2 ? "Waterfalls" : "Waterfall");
    add_waterfall_of(survey->by_length, survey->count > 1 ? "The slowest request" : "The request", out);
    if (survey->count > 2) add_waterfall_of(&survey->by_length[survey->count / 2], "The median request", out);
    tg_page_end(out);
}
