/* A file in memory whose bytes stay as they were, even if it is overwritten in place or cut short. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

typedef struct tg_mapped_file tg_mapped_file;

/* The bytes start on a page, and last until tg_unmap_file. The error does not name the file. */
tg_mapped_file *tg_map_file(const char *path, tg_slice *bytes, tg_error *err);
void tg_unmap_file(tg_mapped_file *file); /* takes NULL */
