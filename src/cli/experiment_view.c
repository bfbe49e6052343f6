#include "cli/experiment_view.h"

#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/secret.h"
#include "base/units.h"
#include "format/text_file.h"
#include "report/terminal.h"

static const int64_t redraw_ns = 200 * TG_MS, silence_ns = 30 * TG_SECOND;

static void add_status(const tg_result *result, const char *activity, size_t most_bytes, tg_buf *out) {
    tg_buf line = {0};
    tg_buf_printf(&line, "%d s | %s calls", (int)tg_ns_to_s(result->elapsed_ns), tg_show_count(result->calls).text);
    if (!isnan(result->cost)) {
        tg_buf_add_str(&line, " | cost ");
        tg_add_cost(result->cost, &line);
    }
    size_t left = 0;
    for (size_t i = 0; i < result->count; i++) left += result->candidates[i].state <= TG_ACCEPTED;
    tg_buf_printf(&line, " | %zu of %zu left | %s", left, result->count, activity);
    char safe[256];
    tg_safe_copy(tg_buf_slice(&line), safe, most_bytes < sizeof safe ? most_bytes : sizeof safe);
    tg_buf_printf(out, "%s\n", safe);
    tg_buf_deinit(&line);
}

static void add_erasure(const tg_experiment_view *view, tg_buf *out) {
    if (view->drawn_lines) tg_buf_printf(out, "\r\033[%dA\033[J", (int)view->drawn_lines);
}

/* Lines that wrap or scroll away could not be taken back, so wrapping is off and the table fits the screen. */
static void draw(tg_experiment_view *view, const tg_result *result, const char *activity) {
    tg_style style = tg_style_of(STDERR_FILENO);
    tg_buf text = {0};
    if (style.is_terminal) {
        struct winsize size = {0};
        int rows = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row ? size.ws_row : 24;
        add_erasure(view, &text);
        tg_buf_add_str(&text, "\033[?7l");
        size_t start = text.len;
        if (result->count)
            tg_result_write_table(result, &style, tg_terminal_columns(STDERR_FILENO), (size_t)tg_max(rows - 2, 2),
                                  &text);
        add_status(result, activity, (size_t)tg_max(tg_terminal_columns(STDERR_FILENO), 8), &text);
        view->drawn_lines = tg_count_line_ends(tg_slice_after(tg_buf_slice(&text), start));
        tg_buf_add_str(&text, "\033[?7h");
    } else {
        add_status(result, activity, SIZE_MAX, &text);
    }
    fputs(tg_buf_str(&text), stderr);
    tg_buf_deinit(&text);
    view->next_at_ns = tg_now_ns() + (style.is_terminal ? redraw_ns : silence_ns);
}

void tg_experiment_view_tick(tg_experiment_view *view, const tg_result *result, const char *activity) {
    if (!view->next_at_ns && !tg_style_of(STDERR_FILENO).is_terminal) view->next_at_ns = tg_now_ns() + silence_ns;
    if (tg_now_ns() >= view->next_at_ns) draw(view, result, activity);
}

void tg_experiment_view_step(tg_experiment_view *view, const tg_result *result, const char *activity) {
    draw(view, result, activity);
}

void tg_experiment_view_clear(tg_experiment_view *view) {
    tg_buf text = {0};
    add_erasure(view, &text);
    fputs(tg_buf_str(&text), stderr);
    tg_buf_deinit(&text);
    view->drawn_lines = 0;
}
