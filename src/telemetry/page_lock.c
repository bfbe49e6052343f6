#include "telemetry/page_lock.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/variable.h"

enum { LONGEST_KEY = 512 };

tg_page_lock tg_page_lock_of(tg_slice key) {
    tg_page_lock lock = {.is_locked = true, .has_key = true};
    SHA256((const unsigned char *)key.ptr, key.len, lock.digest);
    return lock;
}

bool tg_page_key_read(const char *variable, tg_slice *key, tg_error *err) {
    *key = tg_slice_trim(tg_slice_of(getenv(variable)));
    if (!key->len && !tg_looks_like_variable(variable))
        return tg_fail(err, TG_ERR_USAGE, "it takes a variable's name, such as TAILGATE_READ_KEY, not the key",
                       "it names no variable that holds a key");
    if (!key->len)
        return tg_fail(err, TG_ERR_USAGE, "set it to a key of your choice", "the variable %s is not set, or is empty",
                       variable);
    for (size_t i = 0; i < key->len; i++)
        if (key->ptr[i] <= ' ' || key->ptr[i] > '~' || i == LONGEST_KEY)
            return tg_fail(err, TG_ERR_USAGE, "use up to 512 ASCII characters without spaces",
                           "the key in %s cannot stand in a header", variable);
    return true;
}

static bool fits(const tg_page_lock *lock, tg_slice key) {
    return key.len && CRYPTO_memcmp(tg_page_lock_of(key).digest, lock->digest, sizeof lock->digest) == 0;
}

/* A browser sends the key as the password of any user. */
static bool password_fits(const tg_page_lock *lock, tg_slice encoded) {
    unsigned char plain[2 * LONGEST_KEY];
    if (encoded.len > sizeof plain) return false;
    int length = EVP_DecodeBlock(plain, (const unsigned char *)encoded.ptr, (int)encoded.len);
    while (length > 0 && !plain[length - 1]) length--; /* The padding. */
    tg_slice password = {(const char *)plain, length > 0 ? (size_t)length : 0}, user;
    return tg_slice_cut(&password, ':', &user) && fits(lock, password);
}

bool tg_page_lock_opens(const tg_page_lock *lock, const tg_http_head *head) {
    tg_slice credentials = tg_http_header(head, TG_LIT("authorization")), scheme;
    tg_slice_cut(&credentials, ' ', &scheme);
    credentials = tg_slice_trim(credentials);
    if (tg_slice_eq_nocase(scheme, TG_LIT("basic"))) return password_fits(lock, credentials);
    return tg_slice_eq_nocase(scheme, TG_LIT("bearer")) && fits(lock, credentials);
}
