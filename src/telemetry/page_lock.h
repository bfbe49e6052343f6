/* Who may read the pages. */
#pragma once

#include "net/http_server.h"

/* Zeroed, anyone may. */
typedef struct {
    bool is_locked;
    bool has_key; /* a lock without one lets nobody in */
    unsigned char digest[32];
} tg_page_lock;

tg_page_lock tg_page_lock_of(tg_slice key);
/* Reads the key from the variable of that name. The error quotes nothing that may be a key. */
bool tg_page_key_read(const char *variable, tg_slice *key, tg_error *err);
/* Whether the request bears the key of a lock that has one. */
bool tg_page_lock_opens(const tg_page_lock *lock, const tg_http_head *head);
