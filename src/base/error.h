/* The one error that a failing function fills in. Only cli prints it and picks the exit code. */
#pragma once

#include <stdbool.h>

typedef enum {
    TG_ERR_NONE,
    TG_ERR_RUN,   /* the work could not be done */
    TG_ERR_USAGE, /* a flag or an input file is wrong */
} tg_error_kind;

typedef struct {
    tg_error_kind kind;
    int system_error; /* errno, where a caller needs it to choose its own remedy; else 0 */
    char message[1024];
    char remedy[512]; /* may be empty */
} tg_error;

__attribute__((format(printf, 4, 5))) void tg_error_set(tg_error *err, tg_error_kind kind, const char *remedy,
                                                        const char *format, ...);
/* Fills the error and is false, for `return tg_fail(err, kind, remedy or NULL, format, ...)`. */
#define tg_fail(...) (tg_error_set(__VA_ARGS__), tg_failed())
static inline bool tg_failed(void) { return false; }

/* Replaces the remedy. */
__attribute__((format(printf, 2, 3))) void tg_error_advise(tg_error *err, const char *format, ...);
/* Puts "PLACE: " before the message, where the place is a flag or a file and line. */
__attribute__((format(printf, 2, 3))) void tg_error_locate(tg_error *err, const char *format, ...);
