#include "base/library_memory.h"

#include <jansson.h>
#include <openssl/crypto.h>
#include <stdlib.h>
#include <uv.h>

#include "base/alloc.h"

static void *resize(void *memory, size_t size) {
    void *moved = realloc(memory, size ? size : 1);
    if (!moved) tg_out_of_memory();
    return moved;
}

static void *allocate(size_t size) { return resize(NULL, size); }

static void *openssl_resize(void *memory, size_t size, const char *file, int line) {
    (void)file, (void)line;
    if (size) return resize(memory, size);
    free(memory);
    return NULL;
}

static void *openssl_allocate(size_t size, const char *file, int line) {
    return openssl_resize(NULL, size, file, line);
}

static void openssl_free(void *memory, const char *file, int line) {
    (void)file, (void)line;
    free(memory);
}

void tg_library_memory_init(void) {
    json_set_alloc_funcs(allocate, free);
    uv_replace_allocator(allocate, resize, tg_alloc, free);
    CRYPTO_set_mem_functions(openssl_allocate, openssl_resize, openssl_free);
}
