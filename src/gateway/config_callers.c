/* The callers' keys. Only their digests are kept, which also gives every comparison the same length. */
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <stdlib.h>

#include "base/variable.h"
#include "gateway/config_parts.h"

static const char form[] = "set the variable to name=key,name=key";

const tg_caller *tg_caller_find(const tg_gateway_config *config, tg_slice key) {
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256((const unsigned char *)(key.len ? key.ptr : ""), key.len, digest);
    const tg_caller *found = NULL;
    for (size_t i = 0; i < config->caller_count; i++)
        if (CRYPTO_memcmp(digest, config->callers[i].digest, sizeof digest) == 0) found = &config->callers[i];
    return found;
}

/* No error quotes any part of an entry: with a separator missing, what seems a name is a key. */
static bool add_caller(tg_gateway_config *config, tg_slice entry, size_t *capacity, tg_error *err) {
    size_t number = config->caller_count + 1;
    tg_slice name;
    tg_slice_cut(&entry, '=', &name);
    tg_slice key = tg_slice_trim(entry);
    name = tg_slice_trim(name);
    if (!key.len || key.ptr[0] == '=') return tg_fail(err, TG_ERR_USAGE, form, "entry %zu is not name=key", number);
    if (!tg_is_plain_name(name))
        return tg_fail(err, TG_ERR_USAGE, TG_PLAIN_NAME, "entry %zu has no usable name", number);
    for (size_t i = 0; i < key.len; i++)
        if (key.ptr[i] <= ' ' || key.ptr[i] > '~')
            return tg_fail(err, TG_ERR_USAGE, form, "the key of entry %zu holds a space, or is not ASCII", number);
    if (tg_caller_find(config, key))
        return tg_fail(err, TG_ERR_USAGE, "give each caller its own key", "entry %zu repeats an earlier key", number);
    config->callers = tg_grow(config->callers, capacity, number, sizeof *config->callers);
    tg_caller *caller = &config->callers[config->caller_count++];
    caller->name = tg_slice_dup(name);
    SHA256((const unsigned char *)key.ptr, key.len, caller->digest);
    return true;
}

static bool fail_unset(const char *variable, tg_error *err) {
    if (!tg_looks_like_variable(variable))
        return tg_fail(err, TG_ERR_USAGE, "it takes a variable's name, such as TAILGATE_KEYS, not the keys",
                       "it names no variable that holds keys");
    return tg_fail(err, TG_ERR_USAGE, form, "the variable %s is not set, or is empty", variable);
}

bool tg_callers_load(tg_gateway_config *config, tg_error *err) {
    size_t capacity = 0;
    for (const char *at = getenv(config->keys_env); at && *at; at += *at != '\0') {
        size_t length = strcspn(at, ",\n");
        tg_slice entry = tg_slice_trim((tg_slice){at, length});
        if (entry.len && !add_caller(config, entry, &capacity, err)) {
            tg_error_locate(err, "%s", config->keys_env);
            return false;
        }
        at += length;
    }
    return config->caller_count || fail_unset(config->keys_env, err);
}

bool tg_read_key_load(tg_gateway_config *config, tg_error *err) {
    config->page_lock.is_locked = config->caller_count > 0;
    if (!config->read_key_env) return true;
    tg_slice key;
    if (!tg_page_key_read(config->read_key_env, &key, err)) return false;
    config->page_lock = tg_page_lock_of(key);
    return !tg_caller_find(config, key) || tg_fail(err, TG_ERR_USAGE, "give the pages a key of their own",
                                                   "the key in %s is a caller's too", config->read_key_env);
}
