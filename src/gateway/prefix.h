/* A request's prompt as a server's cache sees it, and hashes of its beginnings. */
#pragma once

#include <stdint.h>

#include "run/record.h"

/* The members of a body that make up the prompt, as JSON: tools, instructions, conversation. Zero it first. */
typedef struct {
    tg_slice parts[3];
} tg_prompt_parts;

/* Offer each top-level member of the body. The value is borrowed. */
void tg_prompt_parts_offer(tg_prompt_parts *prompt, tg_slice key, tg_slice value);

/* Quick hashes of the prompt's first 128, 256, 512 and so on bytes, as far as it goes. They hide nothing. */
typedef struct {
    uint64_t items[10];
    size_t count;
} tg_prefix_keys;
tg_prefix_keys tg_prefix_keys_of(const tg_prompt_parts *prompt);

typedef struct {
    uint64_t sip[2], words[TG_PREFIX_BLOCK_BYTES / sizeof(uint64_t)];
} tg_prefix_salt;
tg_prefix_salt tg_prefix_salt_draw(void);

/* Sets the record's prompt_bytes and prefix_hashes: one for each whole block, which covers all before it too. Without
 * the salt they tell only which prompts begin alike. */
void tg_prefix_hashes_set(tg_record *record, const tg_prompt_parts *prompt, const tg_prefix_salt *salt);
