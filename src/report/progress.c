#include "report/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/units.h"
#include "report/style.h"

static int64_t interval_ns(const tg_progress *progress) { return progress->redraws ? 100 * TG_MS : 10 * TG_SECOND; }

void tg_progress_begin(tg_progress *progress, const char *activity, int64_t requests, int64_t duration_ns,
                       int64_t now_ns) {
    *progress = (tg_progress){activity,
                              requests,
                              duration_ns,
                              now_ns,
                              .redraws = tg_style_of(STDERR_FILENO).is_terminal,
                              .is_drawn = progress->is_drawn};
    progress->next_at_ns = now_ns + interval_ns(progress);
}

static void add_percentiles(const tg_tally *tally, tg_metric_id metric, tg_buf *out) {
    const tg_histogram *values = &tally->metrics[metric];
    if (!values->count) return;
    tg_buf_printf(out, " | %s p50 %s p99 %s", tg_metrics[metric].name,
                  tg_show_ms(tg_histogram_percentile(values, TG_WHOLE / 2)).text,
                  tg_show_ms(tg_histogram_percentile(values, TG_WHOLE / 100 * 99)).text);
}

static void write_line(const tg_progress *progress, const tg_tally *tally, int64_t in_flight, int64_t now_ns,
                       tg_buf *out) {
    tg_buf_printf(out, "%d", (int)tg_ns_to_s(now_ns - progress->began_at_ns));
    if (progress->duration_ns >= 0) tg_buf_printf(out, "/%.0f", tg_ns_to_s(progress->duration_ns));
    if (progress->activity) {
        tg_buf_printf(out, " s | %s: %s done, %s open", progress->activity, tg_show_count(tally->warmup).text,
                      tg_show_count(in_flight).text);
        return;
    }
    tg_buf_printf(out, " s | %s", tg_show_count(tally->total).text);
    if (progress->requests >= 0) tg_buf_printf(out, "/%s", tg_show_count(progress->requests).text);
    tg_buf_printf(out, " done, %s open", tg_show_count(in_flight).text);
    if (tg_tally_failed(tally)) tg_buf_printf(out, ", %s failed", tg_show_count(tg_tally_failed(tally)).text);
    add_percentiles(tally, TG_E2E, out);
    add_percentiles(tally, TG_TTFT, out);
}

/* Whole parts go, since half a number would be a wrong one. */
static void fit(tg_buf *line, size_t columns) {
    for (const char *bar; line->len >= columns && (bar = memrchr(line->ptr, '|', line->len));)
        line->len = (size_t)(bar - line->ptr) - 1;
}

void tg_progress_update(tg_progress *progress, const tg_tally *tally, int64_t in_flight, int64_t now_ns) {
    if (!progress->began_at_ns || now_ns < progress->next_at_ns) return;
    progress->next_at_ns = now_ns + interval_ns(progress);
    tg_buf line = {0};
    write_line(progress, tally, in_flight, now_ns, &line);
    if (progress->redraws) fit(&line, (size_t)tg_terminal_columns(STDERR_FILENO));
    fprintf(stderr, progress->redraws ? "\r%s\033[K" : "%s\n", tg_buf_str(&line));
    progress->is_drawn = progress->redraws;
    tg_buf_deinit(&line);
}

void tg_progress_end(tg_progress *progress) {
    if (progress->is_drawn) fputs("\r\033[K", stderr);
    *progress = (tg_progress){0};
}
