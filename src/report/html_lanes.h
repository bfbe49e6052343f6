/* Rows of bars on one axis of time, which need no script. */
#pragma once

#include "base/buf.h"

/* A track is an SVG that is TG_TRACK_WIDTH by 20 units. */
enum { TG_TRACK_WIDTH = 1000 };
typedef struct {
    tg_buf *out;
    double span_ms;
} tg_lane_chart;

/* The titles stand over each row's value and remark. */
tg_lane_chart tg_lanes_begin(tg_buf *out, double span_ms, const char *value_title, const char *remark_title);
/* The caller opens a row with <div class=lane> and writes its name, then this, the shapes, and tg_lane_end. */
void tg_lane_track(const tg_lane_chart *lanes);
double tg_lane_x(const tg_lane_chart *lanes, double ms);
/* Never too narrow to see. */
void tg_lane_bar(const tg_lane_chart *lanes, const char *look, double from_ms, double to_ms);
void tg_lane_end(const tg_lane_chart *lanes, const char *value, const char *remark);
void tg_lanes_end(const tg_lane_chart *lanes);
