/* Allocation that never returns NULL. Running out of memory ends the process with a message and exit code 1. */
#pragma once

#include <stddef.h>

#define TG_COUNT(array) (sizeof(array) / sizeof *(array))
#define TG_NEW(type) ((type *)tg_alloc(1, sizeof(type)))
/* The struct of `type` in which `pointer` is the address of `member`. */
#define TG_OWNER(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Zeroed. Release with free. */
__attribute__((returns_nonnull)) void *tg_alloc(size_t count, size_t size);
/* Makes room for at least `needed` items, updating *capacity. New room is not zeroed. */
__attribute__((returns_nonnull)) void *tg_grow(void *items, size_t *capacity, size_t needed, size_t size);
__attribute__((returns_nonnull)) char *tg_strdup(const char *text);
/* For a process that runs for months: a large block goes back to the system when it is freed. */
void tg_return_large_blocks(void);
_Noreturn void tg_out_of_memory(void);
