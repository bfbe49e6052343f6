/* A style sheet or a script that cmake/embed.cmake has compiled into the program. */
#pragma once

#include "base/slice.h"

typedef struct {
    tg_slice text;
    unsigned char sha256[32];
} tg_page_file;
