#include "base/error.h"

#include <stdio.h>

#include "base/buf.h"

void tg_error_set(tg_error *err, tg_error_kind kind, const char *remedy, const char *format, ...) {
    err->kind = kind;
    err->system_error = 0;
    tg_slice_copy(tg_slice_of(remedy), err->remedy, sizeof err->remedy);
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

void tg_error_advise(tg_error *err, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(err->remedy, sizeof err->remedy, format, args);
    va_end(args);
}

void tg_error_locate(tg_error *err, const char *format, ...) {
    tg_buf located = {0};
    va_list args;
    va_start(args, format);
    tg_buf_vprintf(&located, format, args);
    va_end(args);
    tg_buf_printf(&located, ": %s", err->message);
    tg_slice_copy(tg_buf_slice(&located), err->message, sizeof err->message);
    tg_buf_deinit(&located);
}
