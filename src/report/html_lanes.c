#include "report/html_lanes.h"

#include <math.h>

#include "report/html_page.h"

/* 1, 2 or 5 times a power of ten, so that there are two to five steps. */
static double tick_step_ms(double span_ms) {
    double power = pow(10, floor(log10(span_ms / 2))), ratio = span_ms / 2 / power;
    return power * (ratio >= 5 ? 5 : ratio >= 2 ? 2 : 1);
}

tg_lane_chart tg_lanes_begin(tg_buf *out, double span_ms, const char *value_title, const char *remark_title) {
    tg_lane_chart lanes = {out, fmax(span_ms, 1e-3)};
    double step_ms = tick_step_ms(lanes.span_ms), scale = step_ms >= 500 ? 1000 : 1;
    tg_html(out, "<div class=lanes style='--step:%.3f%%'>\n<div class='lane axis'><div></div><div class=ticks>",
            100 * step_ms / lanes.span_ms);
    for (int i = 0; i * step_ms <= lanes.span_ms; i++)
        tg_html(out, "<span style='left:%.2f%%'>%.9g%s</span>", 100 * i * step_ms / lanes.span_ms, i * step_ms / scale,
                !i          ? ""
                : scale > 1 ? " s"
                            : " ms");
    tg_html(out, "</div><div class=value><small>%s</small> <small>%s</small></div></div>\n", value_title, remark_title);
    return lanes;
}

void tg_lane_track(const tg_lane_chart *lanes) {
    tg_html(lanes->out, "<svg viewBox='0 0 %d 20' preserveAspectRatio=none aria-hidden=true>", TG_TRACK_WIDTH);
}

double tg_lane_x(const tg_lane_chart *lanes, double ms) {
    return TG_TRACK_WIDTH * fmin(fmax(ms / lanes->span_ms, 0), 1);
}

void tg_lane_bar(const tg_lane_chart *lanes, const char *look, double from_ms, double to_ms) {
    double x = tg_lane_x(lanes, from_ms);
    tg_html(lanes->out, "<rect class='%s' x='%.1f' width='%.1f' height='20'/>", look, x,
            fmax(tg_lane_x(lanes, to_ms) - x, 1.5));
}

void tg_lane_end(const tg_lane_chart *lanes, const char *value, const char *remark) {
    tg_html(lanes->out, "</svg><div class=value><b>%s</b> <small>%s</small></div></div>\n", value, remark);
}

void tg_lanes_end(const tg_lane_chart *lanes) { tg_html(lanes->out, "</div>\n"); }
