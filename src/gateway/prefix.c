#include "gateway/prefix.h"

#include "base/alloc.h"
#include "base/random.h"
#include "format/json_write.h"

enum { TOOLS, INSTRUCTIONS, CONVERSATION };
enum { SHORTEST_KEY_BYTES = 128, MOST_HASHES = 1024 };

void tg_prompt_parts_offer(tg_prompt_parts *prompt, tg_slice key, tg_slice value) {
    static const struct {
        const char *key;
        int part;
    } members[] = {{"messages", CONVERSATION},     {"input", CONVERSATION},  {"prompt", CONVERSATION},
                   {"documents", CONVERSATION},    {"system", INSTRUCTIONS}, {"query", INSTRUCTIONS},
                   {"instructions", INSTRUCTIONS}, {"tools", TOOLS}};
    for (size_t i = 0; i < TG_COUNT(members); i++)
        if (tg_slice_eq(key, tg_slice_of(members[i].key))) prompt->parts[members[i].part] = value;
}

/* Takes bytes off the front of the prompt, across its parts. False if it has fewer. */
static bool take(tg_prompt_parts *rest, uint64_t *words, size_t bytes) {
    size_t taken = 0;
    for (tg_slice *part = rest->parts; part < rest->parts + TG_COUNT(rest->parts) && taken < bytes; part++) {
        tg_slice piece = tg_slice_first(*part, bytes - taken);
        if (piece.len) memcpy((char *)words + taken, piece.ptr, piece.len);
        *part = tg_slice_after(*part, piece.len);
        taken += piece.len;
    }
    return taken == bytes;
}

tg_prefix_keys tg_prefix_keys_of(const tg_prompt_parts *prompt) {
    tg_prefix_keys keys = {0};
    tg_prompt_parts rest = *prompt;
    uint64_t words[SHORTEST_KEY_BYTES / sizeof(uint64_t)], hash = 0;
    for (size_t blocks = 1; keys.count < TG_COUNT(keys.items) && take(&rest, words, sizeof words); blocks++) {
        for (size_t i = 0; i < TG_COUNT(words); i += 2) hash = tg_mix(hash ^ words[i]) + tg_mix(words[i + 1] + 1);
        if (blocks == (size_t)1 << keys.count) keys.items[keys.count++] = tg_mix(hash);
    }
    return keys;
}

static uint64_t rotated(uint64_t word, int bits) { return word << bits | word >> (64 - bits); }

static inline void sip_round(uint64_t v[4]) {
    v[0] += v[1];
    v[2] += v[3];
    v[1] = rotated(v[1], 13) ^ v[0];
    v[3] = rotated(v[3], 16) ^ v[2];
    v[0] = rotated(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = rotated(v[1], 17) ^ v[2];
    v[3] = rotated(v[3], 21) ^ v[0];
    v[2] = rotated(v[2], 32);
}

static inline void sip_absorb(uint64_t v[4], uint64_t word) {
    v[3] ^= word;
    sip_round(v);
    v[0] ^= word;
}

/* For a length in whole words. The state can go on absorbing. */
static uint64_t sip_result(const uint64_t state[4], uint64_t length_bytes) {
    uint64_t v[4] = {state[0], state[1], state[2], state[3]};
    sip_absorb(v, length_bytes << 56);
    v[2] ^= 0xff;
    for (int i = 0; i < 3; i++) sip_round(v);
    return v[0] ^ v[1] ^ v[2] ^ v[3];
}

tg_prefix_salt tg_prefix_salt_draw(void) {
    tg_prefix_salt salt = {.sip = {tg_random_entropy(), tg_random_entropy()}};
    for (size_t i = 0; i < TG_COUNT(salt.words); i++) salt.words[i] = tg_random_entropy();
    return salt;
}

/* NH, the hash of UMAC (Black and others, 1999): two blocks agree under at most one salt in 2^64. */
static __uint128_t condensed(const uint64_t *words, const tg_prefix_salt *salt) {
    __uint128_t sum = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < TG_COUNT(salt->words); i += 2)
        sum += (__uint128_t)(words[i] + salt->words[i]) * (words[i + 1] + salt->words[i + 1]);
    return sum;
}

/* SipHash-1-3 of each prefix's condensed blocks, in one pass. It is cut to 48 bits, which every JSON reader takes as an
 * exact number. */
void tg_prefix_hashes_set(tg_record *record, const tg_prompt_parts *prompt, const tg_prefix_salt *salt) {
    tg_prompt_parts rest = *prompt;
    record->prompt_bytes = (int64_t)(rest.parts[0].len + rest.parts[1].len + rest.parts[2].len);
    record->prefix_hashes.len = 0;
    if (record->prompt_bytes < TG_PREFIX_BLOCK_BYTES) return;
    const uint64_t *key = salt->sip;
    uint64_t state[4] = {key[0] ^ 0x736f6d6570736575U, key[1] ^ 0x646f72616e646f6dU, key[0] ^ 0x6c7967656e657261U,
                         key[1] ^ 0x7465646279746573U};
    uint64_t words[TG_PREFIX_BLOCK_BYTES / sizeof(uint64_t)];
    tg_writer writer = {.out = &record->prefix_hashes};
    tg_put_array(&writer, NULL);
    for (size_t count = 1; count <= MOST_HASHES && take(&rest, words, sizeof words); count++) {
        __uint128_t block = condensed(words, salt);
        sip_absorb(state, (uint64_t)block);
        sip_absorb(state, (uint64_t)(block >> 64));
        tg_put_int(&writer, NULL, (int64_t)(sip_result(state, count * sizeof block) >> 16));
    }
    tg_put_array_end(&writer);
}
