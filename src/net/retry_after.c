#include "net/retry_after.h"

#include <math.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/units.h"

static int64_t span_in(tg_slice text, int64_t unit_ns) {
    const double longest_ns = 1e15;
    double count;
    tg_error ignored;
    if (!text.len || !tg_parse_number(text, &count, &ignored) || count <= 0) return 0;
    return (int64_t)fmin(count * (double)unit_ns, longest_ns);
}

static int64_t span_until(tg_slice date, int64_t wall_ns) {
    char text[40];
    struct tm parts = {0};
    tg_slice_copy(date, text, sizeof text);
    if (!strptime(text, "%a, %d %b %Y %H:%M:%S GMT", &parts)) return 0;
    return tg_min(tg_max(timegm(&parts) - wall_ns / TG_SECOND, 0), INT32_MAX) * TG_SECOND;
}

int64_t tg_http_retry_after_ns(const tg_http_head *head, int64_t wall_ns) {
    tg_slice after = tg_http_header(head, TG_LIT("retry-after"));
    int64_t span_ns = span_in(tg_http_header(head, TG_LIT("retry-after-ms")), TG_MS);
    if (!span_ns) span_ns = span_in(after, TG_SECOND);
    return span_ns ? span_ns : span_until(after, wall_ns);
}
