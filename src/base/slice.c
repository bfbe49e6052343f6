#include "base/slice.h"

#include "base/alloc.h"

static int lower(char c) { return c >= 'A' && c <= 'Z' ? c + ('a' - 'A') : c; }
static bool is_blank(char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; }

bool tg_slice_eq_nocase(tg_slice a, tg_slice b) {
    if (a.len != b.len) return false;
    size_t i = 0;
    while (i + 4 <= a.len && memcmp(a.ptr + i, b.ptr + i, 4) == 0) i += 4;
    for (; i < a.len; i++)
        if (a.ptr[i] != b.ptr[i] && lower(a.ptr[i]) != lower(b.ptr[i])) return false;
    return true;
}

bool tg_slice_has_nocase(tg_slice slice, tg_slice part) {
    if (!part.len) return true;
    int first = lower(part.ptr[0]);
    for (size_t i = 0; i + part.len <= slice.len; i++)
        if (lower(slice.ptr[i]) == first &&
            tg_slice_eq_nocase(tg_slice_first(tg_slice_after(slice, i), part.len), part))
            return true;
    return false;
}

tg_slice tg_slice_trim(tg_slice slice) {
    while (slice.len && is_blank(slice.ptr[0])) slice = tg_slice_after(slice, 1);
    while (slice.len && is_blank(slice.ptr[slice.len - 1])) slice.len--;
    return slice;
}

bool tg_slice_cut(tg_slice *rest, char separator, tg_slice *head) {
    tg_slice whole = *rest;
    const char *found = whole.len ? memchr(whole.ptr, separator, whole.len) : NULL;
    tg_slice before = found ? tg_slice_between(whole.ptr, found) : whole;
    *rest = tg_slice_after(whole, before.len + (found ? 1 : 0));
    *head = before;
    return found != NULL;
}

char *tg_slice_dup(tg_slice slice) {
    char *copy = tg_alloc(slice.len + 1, 1);
    tg_slice_copy(slice, copy, slice.len + 1);
    return copy;
}

void tg_slice_copy(tg_slice slice, char *out, size_t size) {
    slice = tg_slice_first(slice, size - 1);
    if (slice.len) memcpy(out, slice.ptr, slice.len);
    out[slice.len] = '\0';
}
