/* tg_html_capacity. docs/capacity.md describes what it reads. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "format/json_scan.h"
#include "report/html.h"
#include "report/html_command.h"
#include "report/html_page.h"
#include "run/folder_read.h"

/* `path` is keys with dots between them. */
static tg_slice find(tg_slice json, const char *path) {
    for (tg_slice rest = tg_slice_of(path), key; rest.len; json = tg_json_find(json, key))
        tg_slice_cut(&rest, '.', &key);
    return json;
}

static double number(tg_slice json, const char *path) {
    tg_json reader = tg_json_over(find(json, path));
    double value;
    return tg_json_number(&reader, &value) ? value : NAN;
}

static bool is(tg_slice json, const char *path, const char *value) {
    return tg_slice_eq(find(json, path), tg_slice_of(value));
}

/* Empty unless it is a string. It lasts until `text` is used again. */
static const char *string(tg_slice json, const char *path, tg_buf *text) {
    tg_json reader = tg_json_over(find(json, path));
    tg_slice escaped;
    text->len = 0;
    if (tg_json_string(&reader, &escaped)) tg_json_unescape(escaped, text);
    return tg_buf_str(text);
}

/* Empty past the end. */
static tg_slice item(tg_slice array, size_t index) {
    tg_json reader = tg_json_over(array);
    for (bool more = tg_json_array(&reader); more && tg_json_item(&reader);) {
        tg_slice value = tg_json_skip(&reader);
        if (!index--) return value;
    }
    return TG_LIT("");
}

static tg_verdict verdict_of(tg_slice json) {
    return is(json, "verdict", "\"pass\"") ? TG_PASS : is(json, "verdict", "\"fail\"") ? TG_FAIL : TG_INCONCLUSIVE;
}

typedef struct {
    tg_slice json;
    double load;
} step;

typedef struct {
    tg_slice json;
    tg_buf *out, text;
    step *steps; /* by load, and then in the order in which they ran */
    size_t count, capacity;
    bool is_rate;
} page;

static int by_load(const void *left, const void *right) {
    const step *a = left, *b = right;
    if (a->load != b->load) return a->load < b->load ? -1 : 1;
    return (a->json.ptr > b->json.ptr) - (a->json.ptr < b->json.ptr);
}

static void read_steps(page *self) {
    tg_json reader = tg_json_over(find(self->json, "steps"));
    for (bool more = tg_json_array(&reader); more && tg_json_item(&reader);) {
        tg_slice json = tg_json_skip(&reader);
        self->steps = tg_grow(self->steps, &self->capacity, self->count + 1, sizeof *self->steps);
        self->steps[self->count++] = (step){json, number(json, "load")};
    }
    if (self->count) qsort(self->steps, self->count, sizeof *self->steps, by_load);
}

/* A line goes through the last step at each load, which is the one that held it longest. */
static bool is_last_at_its_load(const page *self, size_t index) {
    return index + 1 == self->count || self->steps[index + 1].load != self->steps[index].load;
}

static tg_phrase show_load(const page *self, double load) {
    return tg_words(self->is_rate ? "%.7g requests a second" : "%.7g at once", load);
}

static void begin_page(page *self) {
    double load = number(self->json, "capacity.load");
    bool is_sure = is(self->json, "capacity.confirmed", "true"), is_complete = is(self->json, "state", "\"complete\"");
    /* Only a load that failed above it makes this the limit. */
    bool is_limit = !isnan(number(self->json, "capacity.fails_at"));
    tg_phrase headline =
        isnan(load) ? tg_words("No load passed")
                    : tg_words("%s %s", is_limit ? "Capacity:" : "Capacity: at least", show_load(self, load).text);
    tg_tone tone = isnan(load)              ? (is_limit ? TG_TONE_BAD : TG_TONE_DOUBT)
                   : is_sure && is_complete ? TG_TONE_GOOD
                                            : TG_TONE_PLAIN;
    tg_slice title = tg_slice_of(string(self->json, "title", &self->text));
    tg_page_begin(self->out, &(tg_page_head){.kind = "Capacity",
                                             .headline = headline.text,
                                             .subject = title,
                                             .tone = tone,
                                             .at_us = TG_UNKNOWN,
                                             .simulated = is(self->json, "simulated", "true")});
    tg_html(self->out, "<p class=card>");
    tg_html_prose(self->out, string(self->json, "capacity.message", &self->text));
    tg_html(self->out, "</p>\n");
    tg_buf code = {0};
    tg_slice warning;
    for (size_t i = 0; (warning = item(find(self->json, "warnings"), i)).len; i++)
        tg_page_warning(self->out, string(warning, "code", &code), string(warning, "message", &self->text));
    tg_buf_deinit(&code);
}

static void add_tiles(const page *self) {
    double index = number(self->json, "capacity.step");
    if (!(index >= 0 && index < (double)self->count)) return;
    tg_slice json = item(find(self->json, "steps"), (size_t)index);

    static const struct {
        const char *name, *path;
        tg_shown (*show)(double);
    } tiles[] = {{"Ok requests/s", "throughput.requests_per_s", tg_show_number},
                 {"Output tokens/s", "throughput.output_tokens_per_s", tg_show_number},
                 {"First token, median", "metrics.ttft_ms.p50", tg_show_ms},
                 {"Whole reply, median", "metrics.e2e_ms.p50", tg_show_ms}};
    tg_html(self->out, "<dl class=tiles>\n");
    for (size_t i = 0; i < TG_COUNT(tiles); i++)
        if (!isnan(number(json, tiles[i].path)))
            tg_page_tile(self->out, tiles[i].name, tiles[i].show(number(json, tiles[i].path)).text, "at that load");
    tg_html(self->out, "</dl>\n");
}

static void begin_plot(const page *self, tg_plot *plot, const char *name, const char *title, const char *unit) {
    tg_plot_begin(plot, self->out, name, title,
                  (tg_plot_axis){.title = self->is_rate ? "requests a second" : "requests at once", .unit = "load"},
                  (tg_plot_axis){.unit = unit});
}

static void end_plot(const page *self, tg_plot *plot) {
    double load = number(self->json, "capacity.load");
    if (!isnan(load)) tg_plot_divider(plot, tg_words("Highest pass: %.9g", load).text, load);
    tg_plot_end(plot, NULL);
}

static tg_slice gate_of(const page *self, size_t index, size_t gate) {
    return item(find(self->steps[index].json, "gates"), gate);
}

static void add_verdict_marks(const page *self, tg_plot *plot, size_t gate, tg_verdict verdict) {
    static const struct {
        const char *label, *look;
    } marks[] = {
        [TG_PASS] = {"Met", "good"}, [TG_INCONCLUSIVE] = {"Inconclusive", "second"}, [TG_FAIL] = {"Missed", "bad"}};
    bool has_begun = false;
    for (size_t i = 0; i < self->count; i++) {
        tg_slice json = gate_of(self, i, gate);
        if (isnan(number(json, "value")) || verdict_of(json) != verdict) continue;
        if (!has_begun) tg_plot_series(plot, marks[verdict].label, "marks", marks[verdict].look);
        has_begun = true;
        tg_plot_point(plot, self->steps[i].load, number(json, "value"),
                      is(self->steps[i].json, "abandoned", "true") ? "(stopped early)" : NULL);
    }
}

static void add_gate_plot(page *self, size_t gate) {
    tg_slice first = gate_of(self, 0, gate);
    bool is_share = is(first, "unit", "\"share\"");
    tg_plot plot;
    begin_plot(self, &plot, "gate", string(first, "rule", &self->text),
               is_share                      ? "share"
               : is(first, "unit", "\"ms\"") ? "ms"
                                             : "count");
    tg_plot_series(&plot, is_share ? "Measured" : "Of the ok requests", "line", "main");
    for (size_t i = 0; i < self->count; i++)
        if (is_last_at_its_load(self, i))
            tg_plot_point(&plot, self->steps[i].load, number(gate_of(self, i, gate), "value"), NULL);
    for (int verdict = TG_PASS; verdict <= TG_FAIL; verdict++)
        add_verdict_marks(self, &plot, gate, (tg_verdict)verdict);
    tg_plot_bound(&plot, "Budget", NAN, number(first, "bound"));
    end_plot(self, &plot);
}

/* Two figures of each step against its load. Nothing if no step has the first. */
static void add_pair_plot(const page *self, const char *name, const char *title, const char *unit,
                          const char *const labels[2], const char *const paths[2]) {
    bool has_value = false;
    for (size_t i = 0; i < self->count; i++) has_value |= !isnan(number(self->steps[i].json, paths[0]));
    if (!has_value) return;
    tg_plot plot;
    begin_plot(self, &plot, name, title, unit);
    for (size_t series = 0; series < 2; series++) {
        tg_plot_series(&plot, labels[series], "joined", series ? "second" : "main");
        for (size_t i = 0; i < self->count; i++)
            if (is_last_at_its_load(self, i))
                tg_plot_point(&plot, self->steps[i].load, number(self->steps[i].json, paths[series]), NULL);
    }
    end_plot(self, &plot);
}

static void add_plots(page *self) {
    static const char *const ranks[] = {"Median", "p95"};
    size_t first = 0, gates = 0;
    tg_slice limit = find(self->json, "capacity.limited_by");
    for (; gate_of(self, 0, gates).len; gates++)
        if (tg_slice_eq(find(gate_of(self, 0, gates), "rule"), limit)) first = gates;
    tg_page_section(self->out, "curve", "As the load grows");
    if (gates) add_gate_plot(self, first);
    tg_html(self->out, "<div class=pair>\n");
    for (size_t i = 0; i < gates; i++)
        if (i != first) add_gate_plot(self, i);
    add_pair_plot(self, "throughput", "Requests a second", "count", (const char *const[]){"Ok", "Inside every bound"},
                  (const char *const[]){"throughput.requests_per_s", "throughput.goodput_per_s"});
    add_pair_plot(self, "ttft", "Time to first token (ttft)", "ms", ranks,
                  (const char *const[]){"metrics.ttft_ms.p50", "metrics.ttft_ms.p95"});
    add_pair_plot(self, "tpot", "Time per output token (tpot)", "ms", ranks,
                  (const char *const[]){"metrics.tpot_ms.p50", "metrics.tpot_ms.p95"});
    add_pair_plot(self, "e2e", "Whole reply (e2e)", "ms", ranks,
                  (const char *const[]){"metrics.e2e_ms.p50", "metrics.e2e_ms.p95"});
    tg_html(self->out, "</div>\n");
}

/* A reason that has no words here is shown as it is. */
static const char *explain_step(tg_slice json, tg_buf *text) {
    static const char *const words[][2] = {{"unproven", "too few requests to prove it"},
                                           {"undecided", "too near a bound to call"},
                                           {"client", "Tailgate could not deliver the load"},
                                           {"backlog", "the backlog did not settle"}};
    if (verdict_of(json) == TG_PASS) return is(json, "purpose", "\"confirm\"") ? "confirmed" : "";
    tg_slice gate;
    for (size_t i = 0; is(json, "reason", "\"rule\"") && (gate = item(find(json, "gates"), i)).len; i++)
        if (verdict_of(gate) == TG_FAIL) return string(gate, "rule", text);
    const char *reason = string(json, "reason", text);
    for (size_t i = 0; i < TG_COUNT(words); i++)
        if (strcmp(reason, words[i][0]) == 0) return words[i][1];
    return reason;
}

static void add_step(page *self, const step *shown) {
    tg_buf *out = self->out;
    tg_slice json = shown->json;
    tg_html(out, "<tr><th scope=row><a href='./%s/%s'>%.9g</a></th><td>", string(json, "folder", &self->text),
            TG_REPORT_FILE, shown->load);
    tg_page_verdict(out, verdict_of(json));
    tg_html(out, "</td><td>%s</td><td>%s</td><td>%s</td><td>%s</td><td>%s</td><td class=text>%s</td></tr>\n",
            tg_show_count((int64_t)fmax(number(json, "requests.total"), 0)).text,
            tg_show_percent(number(json, "failure_rate")).text,
            tg_show_number(number(json, "throughput.requests_per_s")).text,
            tg_show_ms(number(json, "metrics.ttft_ms.p95")).text, tg_show_ms(number(json, "metrics.e2e_ms.p95")).text,
            explain_step(json, &self->text));
}

static void add_steps(page *self) {
    tg_page_section(self->out, "steps", "Steps");
    tg_page_table(self->out, (const char *const[]){self->is_rate ? "Rate" : "At once", "Verdict", "Requests", "Failed",
                                                   "Ok/s", "ttft p95", "e2e p95", "Why", NULL});
    for (size_t i = 0; i < self->count; i++) add_step(self, &self->steps[i]);
    tg_page_table_end(self->out);
    tg_html(self->out, "<p class=note>Times are of the ok requests. Each load links to its step’s report, which is a "
                       "file of its own.</p>\n");
}

void tg_html_capacity(tg_slice json, tg_buf *out) {
    page self = {.json = json, .out = out, .is_rate = is(json, "load_kind", "\"rate\"")};
    read_steps(&self);
    begin_page(&self);
    add_tiles(&self);
    if (self.count) {
        add_plots(&self);
        add_steps(&self);
    }
    tg_page_section(out, "reproduce", "Run it again");
    tg_html_command(find(json, "command"), TG_LIT(""), out);
    tg_page_end(out);
    free(self.steps);
    tg_buf_deinit(&self.text);
}
