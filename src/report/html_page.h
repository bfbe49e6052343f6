/* The parts that all pages are made of. Their look is in page/style.css, and page/plots.js draws the plots. */
#pragma once

#include "base/units.h"
#include "format/json_write.h"
#include "run/summary.h"

/* As printf, but every %s and %.*s is escaped, so that only the format can hold markup. The other conversions are
 * %d, and %f and %g with a precision. Attributes go in double or single quotes. */
__attribute__((format(printf, 2, 3))) void tg_html(tg_buf *out, const char *format, ...);
/* Appends a sentence, escaped, with its --flags set as code so that no line breaks inside one. */
void tg_html_prose(tg_buf *out, const char *text);
/* Appends a JSON string's content, escaped. Any other value is shown as it is written. */
void tg_html_json_text(tg_buf *out, tg_slice json);

/* A short text, returned by value so that `tg_words(...).text` can be an argument. */
typedef struct {
    char text[240];
} tg_phrase;
__attribute__((format(printf, 1, 2))) tg_phrase tg_words(const char *format, ...);

typedef enum { TG_TONE_PLAIN, TG_TONE_GOOD, TG_TONE_DOUBT, TG_TONE_BAD } tg_tone;
static inline tg_tone tg_tone_of(tg_verdict verdict) {
    return verdict == TG_PASS ? TG_TONE_GOOD : verdict == TG_FAIL ? TG_TONE_BAD : TG_TONE_DOUBT;
}

typedef struct {
    const char *kind;     /* as in "Run" */
    const char *headline; /* the answer, in a few words */
    tg_slice subject;     /* what was measured */
    tg_tone tone;
    int64_t at_us; /* Unix time, or TG_UNKNOWN */
    bool simulated;
} tg_page_head;

/* Between these, sections follow each other: each ends where the next begins. */
void tg_page_begin(tg_buf *out, const tg_page_head *head);
void tg_page_section(tg_buf *out, const char *id, const char *title);
void tg_page_end(tg_buf *out);

/* A word with a sign and a colour. */
void tg_page_badge(tg_buf *out, tg_tone tone, const char *word);
void tg_page_verdict(tg_buf *out, tg_verdict verdict);
/* Items of <ul class=gates>. A summary's come worst first, each explanation after `prefix`. */
void tg_page_gate(tg_buf *out, tg_verdict verdict, const char *rule, const char *explanation);
void tg_page_gates(tg_buf *out, const tg_summary *summary, const char *prefix);
/* One of the figures inside <dl class=tiles>. */
void tg_page_tile(tg_buf *out, const char *name, const char *value, const char *remark);
void tg_page_warning(tg_buf *out, const char *code, const char *message);
void tg_page_warnings(tg_buf *out, const tg_warnings *warnings);
/* `titles` ends with NULL. The rows are the caller's. */
void tg_page_table(tg_buf *out, const char *const *titles);
void tg_page_table_end(tg_buf *out);
/* As in p99.9. */
tg_shown tg_show_rank(int64_t rank);

typedef struct {
    const char *title;
    const char *unit; /* a key of AXES in page/plots.js */
    double max;       /* 0 follows the data */
} tg_plot_axis;

typedef struct {
    tg_writer json;
    size_t start;
    bool in_series;
} tg_plot;

/* A figure. Each layer is a series with its points, a bound or a zone. `name` tells tests and styles what it is. */
void tg_plot_begin(tg_plot *plot, tg_buf *out, const char *name, const char *title, tg_plot_axis x, tg_plot_axis y);
/* `shape` and `look` are keys of SHAPES and LOOKS in page/plots.js. */
void tg_plot_series(tg_plot *plot, const char *label, const char *shape, const char *look);
/* A y that is NaN breaks the line. `remark` may be NULL. */
void tg_plot_point(tg_plot *plot, double x, double y, const char *remark);

/* A point of the shape "bubbles". */
typedef struct {
    double x, y, low, high;
    double size; /* sets its area; NaN for the usual one */
    const char *label, *remark;
} tg_bubble;
void tg_plot_bubble(tg_plot *plot, const tg_bubble *bubble);

/* A line across at y, with a mark at x unless that is NaN. */
void tg_plot_bound(tg_plot *plot, const char *label, double x, double y);
/* Shades all that is right of x. */
void tg_plot_zone(tg_plot *plot, const char *label, double x);
/* A line upward at x. */
void tg_plot_divider(tg_plot *plot, const char *label, double x);
/* `caption` may be NULL. */
void tg_plot_end(tg_plot *plot, const char *caption);
