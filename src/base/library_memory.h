/* Makes libraries run out of memory as we do: with a message and exit code 1. Left alone, libuv aborts, Jansson leaves
 * members out of a document, and OpenSSL blames a certificate. */
#pragma once

/* Call before any library is used. */
void tg_library_memory_init(void);
