#include "report/tables.h"

#include <math.h>

#include "base/alloc.h"
#include "base/secret.h"
#include "base/units.h"
#include "report/shown.h"
#include "run/groups.h"
#include "run/summary.h"

enum { NAME_COLUMNS = 9, LONGEST_NAME = 80, CELL_COLUMNS = 8, BAR_COLUMNS = 40, MOST_BARS = 8 };
static const int64_t p50 = TG_WHOLE / 2, p99 = TG_WHOLE / 100 * 99;

typedef struct {
    tg_buf *out;
    bool has_thin_cell;
} table;

static void add_cell(table *self, const char *text, bool is_thin) {
    tg_buf_printf(self->out, " %*s%c", CELL_COLUMNS, text, is_thin ? '*' : ' ');
    self->has_thin_cell |= is_thin;
}

static void add_percentile(table *self, const tg_histogram *values, int64_t rank, bool is_speed) {
    double value = tg_histogram_percentile(values, rank);
    bool is_thin = tg_percentile_is_thin(values, rank);
    add_cell(self, tg_show_metric(value, is_speed).text, is_thin);
}

static void begin_row(table *self, const char *name) {
    char safe[LONGEST_NAME + 1];
    tg_safe_copy(tg_slice_of(name), safe, sizeof safe);
    if (strlen(safe) > NAME_COLUMNS)
        tg_buf_printf(self->out, "%s\n%*s", safe, NAME_COLUMNS, "");
    else
        tg_buf_printf(self->out, "%-*s", NAME_COLUMNS, safe);
}

static void end_row(table *self) {
    while (self->out->ptr[self->out->len - 1] == ' ') self->out->len--;
    tg_buf_add_char(self->out, '\n');
}

static void add_heading(table *self, const char *name, const char *const *titles, const tg_style *style) {
    tg_buf_printf(self->out, "\n%s", style->dim);
    begin_row(self, name);
    for (; *titles; titles++) add_cell(self, *titles, false);
    tg_buf_add_str(self->out, style->plain);
    end_row(self);
}

static void add_footnote(const table *self, const tg_style *style) {
    if (self->has_thin_cell)
        tg_buf_printf(self->out, "%s* too few samples for this percentile%s\n", style->dim, style->plain);
}

static void add_distribution(table *self, const char *name, const tg_histogram *values, bool is_speed) {
    static const int64_t ranks[] = {TG_WHOLE / 2, TG_WHOLE / 10 * 9, TG_WHOLE / 100 * 95, TG_WHOLE / 100 * 99,
                                    TG_WHOLE};
    if (!values->count) return;
    begin_row(self, name);
    add_cell(self, tg_show_count(values->count).text, false);
    double mean = tg_histogram_mean(values);
    add_cell(self, tg_show_metric(mean, is_speed).text, false);
    for (size_t i = 0; i < TG_COUNT(ranks); i++) add_percentile(self, values, ranks[i], is_speed);
    end_row(self);
}

void tg_write_percentile_table(const tg_tally *tally, const tg_style *style, tg_buf *out) {
    if (!tally->outcomes[TG_OK] && !tally->cold.e2e_ms.count) return;
    table self = {.out = out};
    add_heading(&self, "", (const char *const[]){"n", "mean", "p50", "p90", "p95", "p99", "max", NULL}, style);
    for (size_t i = 0; i < TG_METRIC_COUNT; i++)
        if (i != TG_TTFA || !tg_ttfa_repeats_ttft(tally))
            add_distribution(&self, tg_metrics[i].name, &tally->metrics[i], tg_metrics[i].is_speed);
    for (size_t i = 0; i < tally->milestone_count; i++)
        add_distribution(&self, tally->milestones[i].name, &tally->milestones[i].ms, false);
    for (size_t i = 0; i < TG_PIPELINE_STEPS; i++)
        add_distribution(&self, tg_pipeline_step_names[i], &tally->served.steps_ms[i], false);
    /* The parts are worth their rows only where connecting is the rule. */
    size_t parts = tally->connect_ms[TG_CONNECT].count == tally->total ? TG_CONNECT_PARTS : 1;
    for (size_t i = 0; i < parts; i++) add_distribution(&self, tg_connect_part_names[i], &tally->connect_ms[i], false);
    add_distribution(&self, "cold", &tally->cold.first_answer_ms, false);
    add_footnote(&self, style);
}

static void add_part_heading(table *self, const char *name, bool shows_hits, const tg_style *style) {
    add_heading(self, name,
                (const char *const[]){"ok", "failed", "ttft p50", "ttft p99", "e2e p50", "e2e p99",
                                      shows_hits ? "hits" : "ok/s", NULL},
                style);
}

static void add_part(table *self, const char *name, const tg_tally *tally, bool shows_hits) {
    tg_shown ok = tg_show_count(tally->outcomes[TG_OK]);
    char safe[LONGEST_NAME + 1];
    tg_safe_copy(tg_slice_of(name), safe, sizeof safe);
    /* A name may take the room that the first cell leaves. */
    int room = NAME_COLUMNS + CELL_COLUMNS - (int)strlen(ok.text);
    bool fits = (int)strlen(safe) <= room;
    tg_buf_printf(self->out, "%s%s%*s %s ", safe, fits ? "" : "\n", fits ? room - (int)strlen(safe) : room, "",
                  ok.text);
    add_cell(self, tg_show_count(tg_tally_failed(tally)).text, false);
    add_percentile(self, &tally->metrics[TG_TTFT], p50, false);
    add_percentile(self, &tally->metrics[TG_TTFT], p99, false);
    add_percentile(self, &tally->metrics[TG_E2E], p50, false);
    add_percentile(self, &tally->metrics[TG_E2E], p99, false);
    add_cell(self, (shows_hits ? tg_show_prefix_hits(tally) : tg_show_per_second(tally, tally->outcomes[TG_OK])).text,
             false);
    end_row(self);
}

void tg_write_group_tables(const tg_tally *tally, const tg_style *style, tg_buf *out) {
    table self = {.out = out};
    for (size_t i = 0; i < tally->group_count; i++) {
        const tg_group *group = &tally->groups[i];
        bool is_cache = strcmp(group->label, TG_LABEL_CACHE) == 0;
        if (group->tally.total == tally->total && !(is_cache && group->tally.prompts.prefix_reports)) continue;
        if (!i || group[-1].label != group->label) add_part_heading(&self, group->label, is_cache, style);
        add_part(&self, group->value, &group->tally, is_cache);
    }
    add_footnote(&self, style);
}

void tg_write_slice_table(const tg_slicing *slicing, const tg_style *style, tg_buf *out) {
    table self = {.out = out};
    char name[LONGEST_NAME + 1];
    tg_safe_copy(slicing->name, name, sizeof name);
    add_part_heading(&self, name, false, style);
    for (size_t i = 0; i < slicing->count; i++) {
        tg_safe_copy(tg_part_title(&slicing->parts[i]), name, sizeof name);
        add_part(&self, name, &slicing->parts[i].tally, false);
    }
    add_footnote(&self, style);
}

static void add_bar(int64_t count, int64_t largest, const tg_style *style, tg_buf *out) {
    /* Any count shows, since the rare ones are the point. */
    int64_t columns = count ? tg_max(1, (count * BAR_COLUMNS + largest / 2) / largest) : 0;
    for (int64_t i = 0; i < columns; i++) tg_buf_add_str(out, style->has_utf8 ? "█" : "#");
    if (count) tg_buf_printf(out, " %s", tg_show_count(count).text);
}

/* Bars grow by a constant factor, so that a long tail does not squeeze the rest into one. */
void tg_write_histogram(const char *name, const tg_histogram *values_ms, const tg_style *style, tg_buf *out) {
    double low = fmax(values_ms->min, 1e-3), spread = values_ms->max / low;
    if (values_ms->count < MOST_BARS || spread < 1.02) return;
    /* No more bars than their labels can tell apart. */
    int bars = (int)fmin(MOST_BARS, (spread - 1) * 100);
    double edges[MOST_BARS];
    int64_t counts[MOST_BARS], largest = 1, so_far = 0;
    for (int i = 0; i < bars; so_far += counts[i++]) {
        edges[i] = i + 1 == bars ? values_ms->max : low * pow(spread, (double)(i + 1) / bars);
        counts[i] = tg_histogram_count_up_to(values_ms, edges[i]) - so_far;
        largest = tg_max(largest, counts[i]);
    }
    tg_buf_printf(out, "\n%s%s, from %s up to%s\n", style->dim, name, tg_show_ms(values_ms->min).text, style->plain);
    for (int i = 0; i < bars; i++) {
        tg_buf_printf(out, "%*s %s", NAME_COLUMNS, tg_show_ms(edges[i]).text, style->has_utf8 ? "│" : "|");
        add_bar(counts[i], largest, style, out);
        tg_buf_add_char(out, '\n');
    }
}
