#include "base/alloc.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/child_groups.h"

void tg_out_of_memory(void) {
    fputs("error: out of memory\nhint: lower the load or give the process more memory\n", stderr);
    tg_child_groups_kill();
    _exit(1);
}

void *tg_alloc(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size ? size : 1);
    if (!memory) tg_out_of_memory();
    return memory;
}

void *tg_grow(void *items, size_t *capacity, size_t needed, size_t size) {
    if (items && needed <= *capacity) return items;
    size_t grown = *capacity * 2 > needed ? *capacity * 2 : needed;
    if (grown < 8) grown = 8;
    void *memory = reallocarray(items, grown, size);
    if (!memory) tg_out_of_memory();
    *capacity = grown;
    return memory;
}

char *tg_strdup(const char *text) {
    char *copy = strdup(text);
    if (!copy) tg_out_of_memory();
    return copy;
}

/* Left alone, glibc raises both limits to the largest block freed so far, and then keeps what every later peak took. */
void tg_return_large_blocks(void) {
#ifdef M_MMAP_THRESHOLD
    enum { LARGE_BYTES = 512 << 10 };
    mallopt(M_MMAP_THRESHOLD, LARGE_BYTES);
    mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BYTES);
#endif
}
