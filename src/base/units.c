#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/alloc.h"

typedef struct {
    const char *name;
    double scale;
} unit;

static const unit time_units[] = {{"ns", 1},    {"us", 1e3}, {"µs", 1e3},   {"μs", 1e3},   {"ms", 1e6},    {"s", 1e9},
                                  {"sec", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}, {NULL, 0}};
static const unit size_units[] = {{"", 1},     {"B", 1},    {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30},
                                  {"KB", 1e3}, {"MB", 1e6}, {"GB", 1e9},     {NULL, 0}};

/* About 30 years, which leaves room to add spans to instants. */
static const double longest_ns = 1e18;

static bool is_digit(char c) { return isdigit((unsigned char)c); }

/* Up to 15 digits and a point. Both sides of the division are exact then, so this is what strtod gives, sooner. */
static bool read_short_decimal(tg_slice text, double *value) {
    int64_t digits = 0, scale = 0;
    if (!text.len || text.len > 15 || text.ptr[0] == '.') return false;
    for (const char *c = text.ptr; c < text.ptr + text.len; c++) {
        if (*c == '.' && !scale) {
            scale = 1;
            continue;
        }
        if (*c < '0' || *c > '9') return false;
        digits = digits * 10 + (*c - '0');
        scale *= 10;
    }
    *value = (double)digits / (double)(scale ? scale : 1);
    return true;
}

/* Takes a decimal number off the front of the text. */
static bool take_number(tg_slice *text, double *value) {
    char copy[64], *end;
    tg_slice_copy(*text, copy, sizeof copy);
    copy[strspn(copy, "0123456789.+-eE")] = '\0';
    *value = strtod(copy, &end);
    *text = tg_slice_after(*text, (size_t)(end - copy));
    return end != copy && isfinite(*value);
}

/* Takes the letters off the front of the text and gives their scale, or 0. */
static double take_unit(tg_slice *text, const unit *units) {
    size_t length = 0;
    while (length < text->len && !is_digit(text->ptr[length])) length++;
    tg_slice name = tg_slice_trim(tg_slice_first(*text, length));
    *text = tg_slice_after(*text, length);
    for (; units->name; units++)
        if (tg_slice_eq_nocase(name, tg_slice_of(units->name))) return units->scale;
    return 0;
}

bool tg_parse_number(tg_slice text, double *value, tg_error *err) {
    tg_slice rest = tg_slice_trim(text);
    if (read_short_decimal(rest, value) || (take_number(&rest, value) && !rest.len)) return true;
    return tg_fail(err, TG_ERR_USAGE, "write it as in 20 or 0.5", "\"%.*s\" is not a number", TG_SLICE_ARG(text));
}

bool tg_parse_integer(tg_slice text, int64_t *value, tg_error *err) {
    char copy[32], *end;
    text = tg_slice_trim(text);
    tg_slice_copy(text, copy, sizeof copy);
    errno = 0;
    *value = strtoll(copy, &end, 10);
    if (errno == ERANGE)
        return tg_fail(err, TG_ERR_USAGE, "use a smaller number", "%.*s is too large", TG_SLICE_ARG(text));
    if (text.len && (size_t)(end - copy) == text.len) return true;
    return tg_fail(err, TG_ERR_USAGE, "use digits only, as in 500", "\"%.*s\" is not a whole number",
                   TG_SLICE_ARG(text));
}

bool tg_parse_duration(tg_slice text, int64_t *ns, tg_error *err) {
    text = tg_slice_trim(text);
    tg_slice rest = text;
    double total = 0;
    do {
        double count;
        if (!take_number(&rest, &count) || count < 0)
            return tg_fail(err, TG_ERR_USAGE, "write it as in 300ms, 1.5s or 2m", "\"%.*s\" is not a duration",
                           TG_SLICE_ARG(text));
        if (!rest.len && count == 0) break;
        if (!rest.len) {
            tg_error_set(err, TG_ERR_USAGE, NULL, "\"%.*s\" has no unit", TG_SLICE_ARG(text));
            tg_error_advise(err, "add a unit, as in %.*sms or %.*ss", TG_SLICE_ARG(text), TG_SLICE_ARG(text));
            return false;
        }
        double scale = take_unit(&rest, time_units);
        if (scale == 0)
            return tg_fail(err, TG_ERR_USAGE, "the units are us, ms, s, m, h and d, as in 300ms or 1.5s",
                           "\"%.*s\" has an unknown unit", TG_SLICE_ARG(text));
        total += count * scale;
    } while (rest.len);
    if (total > longest_ns)
        return tg_fail(err, TG_ERR_USAGE, "use a shorter time", "%.*s is too long", TG_SLICE_ARG(text));
    *ns = llround(total);
    return true;
}

/* Dividing alone rounds a second time, which leaves 0.7% just below 7 in 1,000. */
static double percent_as_share(double percent) {
    char digits[32];
    snprintf(digits, sizeof digits, "%.15g", percent / 100);
    return strtod(digits, NULL);
}

bool tg_parse_share(tg_slice text, double *share, tg_error *err) {
    tg_slice rest = tg_slice_trim(text);
    if (take_number(&rest, share)) {
        bool percent = tg_slice_eq(tg_slice_trim(rest), TG_LIT("%"));
        if (percent) *share = percent_as_share(*share);
        if ((percent || !rest.len) && *share >= 0 && *share <= 1) return true;
    }
    return tg_fail(err, TG_ERR_USAGE, "write it as in 95% or 0.95", "\"%.*s\" is not a share between 0%% and 100%%",
                   TG_SLICE_ARG(text));
}

bool tg_split_range(tg_slice text, tg_slice *from, tg_slice *to) {
    const char *dots = text.len ? memmem(text.ptr, text.len, "..", 2) : NULL;
    *from = dots ? tg_slice_between(text.ptr, dots) : text;
    *to = dots ? tg_slice_after(text, from->len + 2) : text;
    return dots;
}

bool tg_parse_size(tg_slice text, int64_t *bytes, tg_error *err) {
    tg_slice rest = tg_slice_trim(text);
    double count;
    if (take_number(&rest, &count)) {
        double total = count * take_unit(&rest, size_units);
        if (!rest.len && total >= 1 && total < 0x1p50) {
            *bytes = llround(total);
            return true;
        }
    }
    return tg_fail(err, TG_ERR_USAGE, "write it as in 64KiB or 32MiB", "\"%.*s\" is not a size", TG_SLICE_ARG(text));
}

static tg_shown show(double value, int decimals, const char *suffix) {
    tg_shown shown = {"-"};
    if (isfinite(value)) snprintf(shown.text, sizeof shown.text, "%.*f%s", decimals, value, suffix);
    return shown;
}

tg_shown tg_show_ms(double ms) {
    double size = fabs(ms);
    if (size >= 9999.5) return show(ms / 1000, size < 99995 ? 2 : 1, " s");
    return show(ms, size < 0.9995 ? 3 : size < 9.995 ? 2 : size < 999.95 ? 1 : 0, " ms");
}

tg_shown tg_show_number(double value) {
    double size = fabs(value);
    if (size >= 999.95 && size < 1e15) return tg_show_count(llround(value));
    return show(value, size < 9.995 ? 2 : 1, "");
}

tg_shown tg_show_percent(double share) {
    tg_shown shown = {"-"};
    /* More digits near 100%, so that "almost all" does not read as "all". */
    if (isfinite(share)) snprintf(shown.text, sizeof shown.text, "%.*g%%", share > 0.999 ? 6 : 3, share * 100);
    return shown;
}

tg_shown tg_show_count(int64_t count) {
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%lld", (long long)count);
    tg_shown shown = {""};
    char *out = shown.text;
    for (int i = 0; i < length; i++) {
        if (i > 0 && is_digit(digits[i - 1]) && (length - i) % 3 == 0) *out++ = ',';
        *out++ = digits[i];
    }
    return shown;
}

tg_shown tg_show_size(int64_t bytes) {
    static const char *const names[] = {" bytes", " KiB", " MiB", " GiB"};
    size_t power = 0;
    for (; bytes && bytes % 1024 == 0 && power + 1 < TG_COUNT(names); power++) bytes /= 1024;
    return show((double)bytes, 0, names[power]);
}

tg_shown tg_show_time(int64_t unix_us) {
    tg_shown shown = {"-"};
    if (unix_us < 0) return shown;
    struct tm parts = {0};
    gmtime_r(&(time_t){unix_us / 1000000}, &parts);
    size_t length = strftime(shown.text, sizeof shown.text, "%Y-%m-%dT%H:%M:%S", &parts);
    snprintf(shown.text + length, sizeof shown.text - length, ".%06dZ", (int)(unix_us % 1000000));
    return shown;
}
