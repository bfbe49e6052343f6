#include "llm/server_timing.h"

#include <ctype.h>
#include <math.h>

#include "base/secret.h"
#include "base/units.h"
#include "format/json_write.h"

enum { MOST_NAMES = 24, NAME_SIZE = 64, USUAL_MEMBER_BYTES = 24 };

/* Like tg_slice_cut, but a description in quotes may hold the separator. */
static tg_slice cut_unquoted(tg_slice *rest, char separator) {
    size_t length = 0;
    for (bool is_quoted = false; length < rest->len && (is_quoted || rest->ptr[length] != separator); length++) {
        if (rest->ptr[length] == '"') is_quoted = !is_quoted;
        if (is_quoted && rest->ptr[length] == '\\' && length + 1 < rest->len) length++;
    }
    tg_slice head = tg_slice_first(*rest, length);
    *rest = tg_slice_after(*rest, length + (length < rest->len));
    return tg_slice_trim(head);
}

static double duration_ms(tg_slice parameters) {
    while (parameters.len) {
        tg_slice value = cut_unquoted(&parameters, ';'), name = cut_unquoted(&value, '=');
        if (!tg_slice_eq_nocase(name, TG_LIT("dur"))) continue;
        value = tg_slice_trim(value);
        if (value.len > 2 && value.ptr[0] == '"') value = (tg_slice){value.ptr + 1, value.len - 2};
        double ms;
        tg_error ignored;
        return tg_parse_number(value, &ms, &ignored) ? ms : NAN;
    }
    return NAN;
}

typedef struct {
    char names[MOST_NAMES + 1][NAME_SIZE]; /* the one after the last is being looked up */
    double ms[MOST_NAMES];
    size_t count;
} timings;

/* A name that comes again, as from a second hop, adds to its time. */
static void add_metric(timings *all, tg_slice name, double ms) {
    if (name.len >= NAME_SIZE) return;
    char *copy = all->names[all->count];
    tg_safe_copy(name, copy, NAME_SIZE);
    size_t at = 0;
    while (at < all->count && (all->names[at][0] != copy[0] || strcmp(all->names[at], copy) != 0)) at++;
    if (at == MOST_NAMES) return;
    if (at == all->count) all->ms[all->count++] = NAN;
    if (!isnan(ms)) all->ms[at] = isnan(all->ms[at]) ? ms : all->ms[at] + ms;
}

/* Takes NAME;dur=12.5 in one pass, as nearly every server spells it. A line end follows the line. */
static bool take_usual_metric(timings *all, tg_slice *line) {
    enum { EXACT_DIGITS = 15 };
    const char *first = line->ptr + (line->ptr[0] == ' '), *at = first, *end = line->ptr + line->len;
    while (islower((unsigned char)*at) || *at == '_' || *at == '-') at++;
    tg_slice name = tg_slice_between(first, at);
    if (!name.len || !tg_slice_starts(tg_slice_between(at, end), TG_LIT(";dur="))) return false;
    const char *number = at += strlen(";dur=");
    uint64_t digits = 0, scale = 1;
    for (; isdigit((unsigned char)*at); at++) digits = digits * 10 + (uint64_t)(*at - '0');
    if (at == number) return false;
    if (*at == '.' && isdigit((unsigned char)at[1]))
        for (at++; isdigit((unsigned char)*at); at++, scale *= 10) digits = digits * 10 + (uint64_t)(*at - '0');
    if (at - number > EXACT_DIGITS || (at < end && *at != ',')) return false;
    add_metric(all, name, (double)digits / (double)scale);
    *line = tg_slice_between(at + (at < end), end);
    return true;
}

static void take_metric(timings *all, tg_slice *line) {
    if (take_usual_metric(all, line)) return;
    tg_slice metric = cut_unquoted(line, ','), name = cut_unquoted(&metric, ';');
    if (tg_http_is_header_name(name)) add_metric(all, name, duration_ms(metric));
}

void tg_server_timing_read(const tg_http_head *head, tg_buf *out) {
    timings all;
    all.count = 0;
    const tg_slice field = TG_LIT("server-timing:");
    for (tg_slice rest = tg_buf_slice(&head->fields), line; tg_slice_cut(&rest, '\n', &line);) {
        if (!tg_slice_eq_nocase(tg_slice_first(line, field.len), field)) continue;
        for (line = tg_slice_after(line, field.len); line.len;) take_metric(&all, &line);
    }
    if (!all.count) return;
    tg_buf_reserve(out, all.count * USUAL_MEMBER_BYTES);
    tg_writer writer = {.out = out};
    tg_put_object(&writer, NULL);
    for (size_t i = 0; i < all.count; i++)
        tg_put_number(&writer, all.names[i], all.ms[i]); /* A token needs no escapes. */
    tg_put_object_end(&writer);
}
