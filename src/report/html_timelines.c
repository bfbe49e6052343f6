/* tg_html_slowest_section. */
#include <math.h>

#include "base/clock.h"
#include "report/html_figures.h"
#include "report/html_lanes.h"

/* Events that fall in one column share a stroke, so a long reply costs no more than a short one and every gap that
 * is wide enough to see stays. */
static void add_events(const tg_lane_chart *lanes, const tg_timeline *timeline) {
    double at_ms = tg_ns_to_ms(timeline->ttft_ns);
    int drawn = -1;
    tg_html(lanes->out, "<path class=events d='");
    for (size_t i = 0; i <= timeline->gap_count; i++) {
        int column = (int)lround(tg_lane_x(lanes, at_ms));
        if (column != drawn) tg_html(lanes->out, "M%d 2v16", column);
        drawn = column;
        if (i < timeline->gap_count) at_ms += tg_gap_ms(timeline->gaps_us[i]);
    }
    tg_html(lanes->out, "'/>");
}

static void describe_timeline(const tg_timeline *timeline, tg_buf *text) {
    int64_t longest_us = 0;
    for (size_t i = 0; i < timeline->gap_count; i++) longest_us = tg_max(longest_us, timeline->gaps_us[i]);
    if (timeline->ttft_ns >= 0) tg_buf_printf(text, "ttft %s", tg_show_ms(tg_ns_to_ms(timeline->ttft_ns)).text);
    if (timeline->gap_count)
        tg_buf_printf(text, "%sgap %s", text->len ? ", " : "", tg_show_ms((double)longest_us / 1e3).text);
}

static void add_timeline(const tg_lane_chart *lanes, const tg_timeline *timeline, double bound_ms) {
    tg_buf *out = lanes->out, text = {0};
    double e2e_ms = tg_ns_to_ms(timeline->e2e_ns), ttft_ms = tg_ns_to_ms(timeline->ttft_ns);
    tg_html(out, "<div class=lane><div class=name");
    if (timeline->trace_id[0]) tg_html(out, " title='trace %s'", timeline->trace_id);
    tg_html(out, "><b>id %.0f</b> <small>", (double)timeline->id);
    if (timeline->outcome != TG_OK)
        tg_html(out, "%s",
                timeline->outcome == TG_ERROR && timeline->error ? tg_fault_names[timeline->error]
                                                                 : tg_outcome_names[timeline->outcome]);
    else if (timeline->input_tokens >= 0)
        tg_html(out, "%s tokens in", tg_show_count(timeline->input_tokens).text);
    tg_html(out, "</small></div>");
    tg_lane_track(lanes);
    tg_lane_bar(lanes, "wait", 0, timeline->ttft_ns >= 0 ? ttft_ms : e2e_ms);
    if (timeline->ttft_ns >= 0) {
        tg_lane_bar(lanes, "output", ttft_ms, e2e_ms);
        add_events(lanes, timeline);
    }
    if (timeline->outcome != TG_OK) tg_html(out, "<path class=end d='M%.1f 0v20'/>", tg_lane_x(lanes, e2e_ms));
    if (bound_ms <= lanes->span_ms) tg_html(out, "<path class=bound d='M%.1f -10v40'/>", tg_lane_x(lanes, bound_ms));
    describe_timeline(timeline, &text);
    tg_lane_end(lanes, tg_show_ms(e2e_ms).text, tg_buf_str(&text));
    tg_buf_deinit(&text);
}

static void add_timelines(const tg_timelines *kept, size_t most, const char *title, const tg_rule *rule, tg_buf *out) {
    size_t count = kept->count < most ? kept->count : most;
    int64_t span_ns = 0;
    bool has_events = false;
    for (size_t i = 0; i < count; i++) {
        span_ns = tg_max(span_ns, kept->items[i].e2e_ns);
        has_events |= kept->items[i].ttft_ns >= 0;
    }
    if (!count) return;
    tg_html(out, "<div class=card><h3>%s</h3><ul class=legend><li><i class=wait></i>Waiting</li>", title);
    if (has_events) tg_html(out, "<li><i class=events></i>Output, a stroke for each event</li>");
    if (rule && rule->bound <= tg_ns_to_ms(span_ns)) tg_html(out, "<li><i class=bound></i>%s</li>", rule->text);
    tg_html(out, "</ul>\n");
    tg_lane_chart lanes = tg_lanes_begin(out, tg_ns_to_ms(span_ns), "", "");
    for (size_t i = 0; i < count; i++) add_timeline(&lanes, &kept->items[i], rule ? rule->bound : NAN);
    tg_lanes_end(&lanes);
    tg_html(out, "</div>\n");
}

void tg_html_slowest_section(const tg_analysis *analysis, tg_buf *out) {
    enum { MOST_FAILED = 4 };
    const tg_charts *charts = &analysis->charts;
    tg_wait wait = tg_wait_in_question(&analysis->summary);
    if (!charts->slowest[wait].count && !charts->failed.count) return;
    const tg_rule *rule = tg_rule_in_question(&analysis->summary);
    if (rule && rule->metric != &tg_metrics[wait == TG_FIRST_TOKEN ? TG_TTFT : TG_E2E]) rule = NULL;
    tg_page_section(out, "slowest", "The slowest requests");
    tg_html(out, "<p class=note>Ids are those of <code>requests.jsonl</code>%s.%s</p>\n",
            charts->is_pooled ? ", counted on from run to run" : "",
            analysis->tally.metrics[TG_ITL].count ? " The gap is the request’s longest." : "");
    add_timelines(&charts->slowest[wait], TG_MOST_TIMELINES,
                  wait == TG_FIRST_TOKEN ? "Ok, by time to first token" : "Ok, by the whole reply", rule, out);
    add_timelines(&charts->failed, MOST_FAILED, "Failed, by how long they took", NULL, out);
}
