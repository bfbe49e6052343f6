/* The plots of html_page.h, as the JSON that page/plots.js draws. */
#include <math.h>

#include "base/text.h"
#include "report/html_page.h"

static void put_axis(tg_writer *json, const char *key, tg_plot_axis axis) {
    tg_put_object(json, key);
    tg_put_text(json, "title", axis.title);
    tg_put_text(json, "unit", axis.unit);
    if (axis.max > 0) tg_put_number(json, "max", axis.max);
    tg_put_object_end(json);
}

void tg_plot_begin(tg_plot *plot, tg_buf *out, const char *name, const char *title, tg_plot_axis x, tg_plot_axis y) {
    tg_html(
        out,
        "<figure data-plot='%s'><h3>%s</h3><div class=plot><canvas role=img aria-label='Chart: %s'></canvas></div>\n"
        "<script type=application/json>",
        name, title, title);
    *plot = (tg_plot){.json = {.out = out}, .start = out->len};
    tg_put_object(&plot->json, NULL);
    put_axis(&plot->json, "x", x);
    put_axis(&plot->json, "y", y);
    tg_put_array(&plot->json, "layers");
}

static void end_series(tg_plot *plot) {
    if (!plot->in_series) return;
    tg_put_array_end(&plot->json);
    tg_put_object_end(&plot->json);
    plot->in_series = false;
}

static void begin_layer(tg_plot *plot, const char *label, const char *shape) {
    end_series(plot);
    tg_put_object(&plot->json, NULL);
    tg_buf printable = {0};
    tg_text_add_printable(&printable, tg_slice_of(label));
    tg_put_slice(&plot->json, "label", tg_buf_slice(&printable));
    tg_buf_deinit(&printable);
    tg_put_text(&plot->json, "shape", shape);
}

void tg_plot_series(tg_plot *plot, const char *label, const char *shape, const char *look) {
    begin_layer(plot, label, shape);
    tg_put_text(&plot->json, "look", look);
    tg_put_array(&plot->json, "points");
    plot->in_series = true;
}

void tg_plot_point(tg_plot *plot, double x, double y, const char *remark) {
    tg_put_array(&plot->json, NULL);
    tg_put_number(&plot->json, NULL, x);
    tg_put_number(&plot->json, NULL, y);
    if (remark) tg_put_text(&plot->json, NULL, remark);
    tg_put_array_end(&plot->json);
}

void tg_plot_bubble(tg_plot *plot, const tg_bubble *bubble) {
    tg_put_array(&plot->json, NULL);
    tg_put_number(&plot->json, NULL, bubble->x);
    tg_put_number(&plot->json, NULL, bubble->y);
    tg_put_text(&plot->json, NULL, bubble->remark);
    tg_put_object(&plot->json, NULL);
    tg_put_number(&plot->json, "low", bubble->low);
    tg_put_number(&plot->json, "high", bubble->high);
    tg_put_number(&plot->json, "size", bubble->size);
    tg_put_text(&plot->json, "label", bubble->label);
    tg_put_object_end(&plot->json);
    tg_put_array_end(&plot->json);
}

static void add_guide(tg_plot *plot, const char *label, const char *shape, double x, double y) {
    begin_layer(plot, label, shape);
    tg_put_number(&plot->json, "x", x);
    tg_put_number(&plot->json, "y", y);
    tg_put_object_end(&plot->json);
}

void tg_plot_bound(tg_plot *plot, const char *label, double x, double y) { add_guide(plot, label, "bound", x, y); }
void tg_plot_zone(tg_plot *plot, const char *label, double x) { add_guide(plot, label, "zone", x, NAN); }
void tg_plot_divider(tg_plot *plot, const char *label, double x) { add_guide(plot, label, "divider", x, NAN); }

/* Inside a script element only a "<" can begin markup, and in JSON it can stand only in a string. */
static void escape_script(tg_buf *out, size_t start) {
    tg_buf json = {0};
    tg_buf_add(&json, tg_slice_after(tg_buf_slice(out), start));
    out->len = start;
    tg_slice rest = tg_buf_slice(&json), head;
    for (bool more = true; more;) {
        more = tg_slice_cut(&rest, '<', &head);
        tg_buf_add(out, head);
        if (more) tg_buf_add_str(out, "\\u003c");
    }
    tg_buf_deinit(&json);
}

void tg_plot_end(tg_plot *plot, const char *caption) {
    tg_buf *out = plot->json.out;
    end_series(plot);
    tg_put_array_end(&plot->json);
    tg_put_object_end(&plot->json);
    escape_script(out, plot->start);
    tg_html(out, "</script>\n");
    if (caption) tg_html(out, "<figcaption>%s</figcaption>", caption);
    tg_html(out, "</figure>\n");
}
