/* A setting that names an environment variable. */
#pragma once

#include <stdbool.h>
#include <string.h>

/* People paste the key or the URL itself there, so an error quotes only what passes this. */
static inline bool tg_looks_like_variable(const char *text) {
    return !text[strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")];
}
