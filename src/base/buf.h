/* A growing byte buffer. A zeroed one is empty and valid; setting len to 0 reuses its memory. */
#pragma once

#include <stdarg.h>
#include <stdint.h>

#include "base/slice.h"

typedef struct {
    char *ptr;
    size_t len, capacity;
} tg_buf;

void tg_buf_deinit(tg_buf *buf);
void tg_buf_grow(tg_buf *buf, size_t extra);

/* Room for `extra` more bytes. The caller adds what it wrote to len. */
static inline char *tg_buf_reserve(tg_buf *buf, size_t extra) {
    if (buf->capacity - buf->len <= extra) tg_buf_grow(buf, extra);
    return buf->ptr + buf->len;
}
static inline void tg_buf_add(tg_buf *buf, tg_slice bytes) {
    if (!bytes.len) return;
    memcpy(tg_buf_reserve(buf, bytes.len), bytes.ptr, bytes.len);
    buf->len += bytes.len;
}
static inline void tg_buf_add_char(tg_buf *buf, char c) {
    *tg_buf_reserve(buf, 1) = c;
    buf->len++;
}
static inline void tg_buf_add_str(tg_buf *buf, const char *text) { tg_buf_add(buf, tg_slice_of(text)); }
static inline tg_buf *tg_emptied(tg_buf *scratch) {
    scratch->len = 0;
    return scratch;
}
static inline tg_slice tg_buf_slice(const tg_buf *buf) { return (tg_slice){buf->ptr ? buf->ptr : "", buf->len}; }

void tg_buf_add_int(tg_buf *buf, int64_t value);
__attribute__((format(printf, 2, 3))) void tg_buf_printf(tg_buf *buf, const char *format, ...);
__attribute__((format(printf, 2, 0))) void tg_buf_vprintf(tg_buf *buf, const char *format, va_list args);
/* Removes the first `count` bytes. */
void tg_buf_drop(tg_buf *buf, size_t count);
/* The content as a C string, valid until the next change. */
char *tg_buf_str(tg_buf *buf);
