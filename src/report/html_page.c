#include "report/html_page.h"

#include <assert.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdio.h>

#include "base/text.h"
#include "format/json_scan.h"
#include "report/html_files.h"

static void add_escaped(tg_buf *out, tg_slice text) {
    tg_buf printable = {0};
    tg_text_add_printable(&printable, text);
    for (size_t i = 0; i < printable.len; i++) {
        char c = printable.ptr[i];
        const char *entity = c == '<'    ? "&lt;"
                             : c == '>'  ? "&gt;"
                             : c == '&'  ? "&amp;"
                             : c == '"'  ? "&quot;"
                             : c == '\'' ? "&#39;"
                                         : NULL;
        if (entity)
            tg_buf_add_str(out, entity);
        else
            tg_buf_add_char(out, c);
    }
    tg_buf_deinit(&printable);
}

static void add_conversion(tg_buf *out, const char *conversion, va_list *args) {
    if (strcmp(conversion, "%s") == 0) {
        add_escaped(out, tg_slice_of(va_arg(*args, const char *)));
    } else if (strcmp(conversion, "%.*s") == 0) {
        size_t length = (size_t)va_arg(*args, int);
        add_escaped(out, (tg_slice){va_arg(*args, const char *), length});
    } else if (strcmp(conversion, "%d") == 0) {
        tg_buf_add_int(out, va_arg(*args, int));
    } else if (strcmp(conversion, "%%") == 0) {
        tg_buf_add_char(out, '%');
    } else {
        assert(strpbrk(conversion, "fg"));
        tg_buf_printf(out, conversion, va_arg(*args, double));
    }
}

void tg_html(tg_buf *out, const char *format, ...) {
    va_list args;
    va_start(args, format);
    for (const char *percent; (percent = strchr(format, '%'));) {
        char conversion[8];
        tg_buf_add(out, tg_slice_between(format, percent));
        format = percent + 2 + strspn(percent + 1, ".*0123456789");
        tg_slice_copy(tg_slice_between(percent, format), conversion, sizeof conversion);
        add_conversion(out, conversion, &args);
    }
    tg_buf_add_str(out, format);
    va_end(args);
}

void tg_html_prose(tg_buf *out, const char *text) {
    for (const char *flag; (flag = strstr(text, " --"));) {
        int length = (int)strspn(++flag, "-abcdefghijklmnopqrstuvwxyz");
        tg_html(out, "%.*s<code class=flag>%.*s</code>", (int)(flag - text), text, length, flag);
        text = flag + length;
    }
    tg_html(out, "%s", text);
}

void tg_html_json_text(tg_buf *out, tg_slice json) {
    tg_json reader = tg_json_over(json);
    tg_slice escaped;
    tg_buf text = {0};
    if (tg_json_string(&reader, &escaped))
        tg_json_unescape(escaped, &text);
    else
        tg_buf_add(&text, json);
    add_escaped(out, tg_buf_slice(&text));
    tg_buf_deinit(&text);
}

tg_phrase tg_words(const char *format, ...) {
    tg_phrase phrase;
    va_list args;
    va_start(args, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, args);
    va_end(args);
    return phrase;
}

static const struct {
    const char *name, *sign;
} tones[] = {[TG_TONE_PLAIN] = {"plain", ""},
             [TG_TONE_GOOD] = {"good", "✓"},
             [TG_TONE_DOUBT] = {"doubt", "?"},
             [TG_TONE_BAD] = {"bad", "✕"}};

static void add_hash(tg_buf *out, const tg_page_file *file) {
    unsigned char base64[2 * sizeof file->sha256];
    EVP_EncodeBlock(base64, file->sha256, sizeof file->sha256);
    tg_html(out, " 'sha256-%s'", (const char *)base64);
}

/* The policy lets the page load nothing, and run only the two scripts that it was made with. */
static void add_head(tg_buf *out, const tg_page_head *head) {
    tg_html(out,
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n<meta http-equiv=Content-Security-Policy "
            "content=\"default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'unsafe-inline'; script-src");
    add_hash(out, &tg_page_chart_library);
    add_hash(out, &tg_page_plots);
    tg_html(out, "\">\n<meta name=viewport content='width=device-width,initial-scale=1'>\n");
    tg_html(out, "<title>%s%s%s%.*s</title>\n<style>\n", head->simulated ? "SIMULATED · " : "", head->headline,
            head->subject.len ? " · " : "", TG_SLICE_ARG(head->subject));
    tg_buf_add(out, tg_page_style.text);
    tg_html(out, "</style>\n");
}

void tg_page_begin(tg_buf *out, const tg_page_head *head) {
    add_head(out, head);
    tg_html(out, "<main>\n<header><b>Tailgate</b> <span>%s</span>", head->kind);
    if (head->at_us >= 0) {
        tg_shown time = tg_show_time(head->at_us);
        tg_html(out, " <time>%.*s %.*s UTC</time>", 10, time.text, 5, time.text + 11);
    }
    tg_html(out, "</header>\n<section id=verdict class=%s>\n<h1>", tones[head->tone].name);
    if (head->tone != TG_TONE_PLAIN)
        tg_html(out, "<span class=sign aria-hidden=true>%s</span>", tones[head->tone].sign);
    tg_html(out, "%s</h1>\n<p class=subject>%.*s</p>\n", head->headline, TG_SLICE_ARG(head->subject));
    if (head->simulated)
        tg_html(out, "<p class=simulated><b>SIMULATED</b> These figures are a simulator’s, not a model’s.</p>\n");
}

void tg_page_section(tg_buf *out, const char *id, const char *title) {
    tg_html(out, "</section>\n<section id='%s'>\n<h2>%s</h2>\n", id, title);
}

static void add_script(tg_buf *out, const tg_page_file *file) {
    tg_html(out, "<script>");
    tg_buf_add(out, file->text);
    tg_html(out, "</script>\n");
}

void tg_page_end(tg_buf *out) {
    bool has_plots = memmem(out->ptr, out->len, "<canvas", strlen("<canvas"));
    tg_html(out, "</section>\n<footer>Written by Tailgate %s. This file is complete and loads nothing.", TG_VERSION);
    if (has_plots)
        tg_html(out, " %s",
                tg_page_chart_library.text.len ? "Charts by Chart.js, under the MIT licence."
                                               : "That build had no Chart.js, so the charts are left out.");
    if (has_plots) tg_html(out, "<noscript> The charts need scripts, which are off.</noscript>");
    tg_html(out, "</footer>\n</main>\n");
    if (has_plots && tg_page_chart_library.text.len) {
        add_script(out, &tg_page_chart_library);
        add_script(out, &tg_page_plots);
    }
    tg_html(out, "</html>\n");
}

void tg_page_badge(tg_buf *out, tg_tone tone, const char *word) {
    tg_html(out, "<span class='badge %s'><span aria-hidden=true>%s</span> %s</span>", tones[tone].name,
            tones[tone].sign, word);
}

void tg_page_verdict(tg_buf *out, tg_verdict verdict) {
    static const char *const words[] = {[TG_PASS] = "PASS", [TG_INCONCLUSIVE] = "INCONCLUSIVE", [TG_FAIL] = "FAIL"};
    tg_page_badge(out, tg_tone_of(verdict), words[verdict]);
}

void tg_page_gate(tg_buf *out, tg_verdict verdict, const char *rule, const char *explanation) {
    tg_html(out, "<li>");
    tg_page_verdict(out, verdict);
    tg_html(out, " <code>%s</code> <span>%s</span></li>\n", rule, explanation);
}

void tg_page_gates(tg_buf *out, const tg_summary *summary, const char *prefix) {
    tg_buf text = {0};
    for (int verdict = TG_FAIL; verdict >= TG_PASS; verdict--) {
        for (size_t i = 0; i < summary->judgement_count; i++, text.len = 0) {
            if ((int)summary->judgements[i].verdict != verdict) continue;
            tg_buf_add_str(&text, prefix);
            tg_summary_explain(summary, i, &text);
            tg_page_gate(out, (tg_verdict)verdict, summary->tally->gates[i].rule.text, tg_buf_str(&text));
        }
    }
    tg_buf_deinit(&text);
}

void tg_page_tile(tg_buf *out, const char *name, const char *value, const char *remark) {
    tg_html(out, "<div><dt>%s</dt><dd><b>%s</b> <small>%s</small></dd></div>\n", name, value, remark);
}

void tg_page_warning(tg_buf *out, const char *code, const char *message) {
    tg_html(out, "<p class=warning><b>Warning</b> <code>%s</code> ", code);
    tg_html_prose(out, message);
    tg_html(out, "</p>\n");
}

void tg_page_warnings(tg_buf *out, const tg_warnings *warnings) {
    for (size_t i = 0; i < warnings->count; i++)
        tg_page_warning(out, warnings->items[i].code, warnings->items[i].message);
}

void tg_page_table(tg_buf *out, const char *const *titles) {
    tg_html(out, "<div class=table tabindex=0><table>\n<thead><tr>");
    for (; *titles; titles++) tg_html(out, "<th scope=col>%s</th>", *titles);
    tg_html(out, "</tr></thead>\n");
}

void tg_page_table_end(tg_buf *out) { tg_html(out, "</table></div>\n"); }

tg_shown tg_show_rank(int64_t rank) {
    tg_shown shown = {"max"};
    if (rank < TG_WHOLE) snprintf(shown.text, sizeof shown.text, "p%.9g", 100 * (double)rank / (double)TG_WHOLE);
    return shown;
}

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
