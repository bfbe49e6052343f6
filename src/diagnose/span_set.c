#include "diagnose/span_set.h"

#include <ctype.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/random.h"

typedef struct {
    uint64_t high, low;
} wide_id;

typedef struct {
    wide_id key;
    size_t number; /* the item's index plus one; 0 in a free slot */
} slot;

/* Open addressing, at most half full. */
typedef struct {
    slot *slots;
    size_t capacity, count;
} id_map;

struct tg_span_set {
    id_map trace_map, stage_map;
    tg_span_trace *traces;
    tg_span_stage **stages;
    size_t trace_capacity, stage_capacity;
};

static slot *probe(const id_map *map, wide_id key) {
    for (size_t at = tg_mix(tg_mix(key.high) ^ key.low);; at++) {
        slot *found = &map->slots[at & (map->capacity - 1)];
        if (!found->number || (found->key.high == key.high && found->key.low == key.low)) return found;
    }
}

static void grow(id_map *map) {
    id_map grown = {.capacity = map->capacity ? map->capacity * 2 : 64, .count = map->count};
    grown.slots = tg_alloc(grown.capacity, sizeof *grown.slots);
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].number) *probe(&grown, map->slots[i].key) = map->slots[i];
    free(map->slots);
    *map = grown;
}

/* Gives the key's index, and whether the key is new. */
static bool enter(id_map *map, wide_id key, size_t *index) {
    if (map->count * 2 >= map->capacity) grow(map);
    slot *found = probe(map, key);
    bool is_new = !found->number;
    if (is_new) *found = (slot){key, ++map->count};
    *index = found->number - 1;
    return is_new;
}

static void shift_in(wide_id *id, unsigned bits, unsigned value) {
    *id = (wide_id){id->high << bits | id->low >> (64 - bits), id->low << bits | value};
}

static bool parse_hexadecimal(tg_slice text, wide_id *id) {
    if (tg_slice_starts(text, TG_LIT("0x"))) text = tg_slice_after(text, 2);
    *id = (wide_id){0};
    for (size_t i = 0; i < text.len; i++) {
        int digit = tolower((unsigned char)text.ptr[i]);
        if (!isxdigit(digit)) return false;
        shift_in(id, 4, (unsigned)(isdigit(digit) ? digit - '0' : digit - 'a' + 10));
    }
    return text.len <= 32;
}

/* Protobuf's own JSON writes the 8 or 16 bytes of an id so. */
static bool parse_base64(tg_slice text, wide_id *id) {
    unsigned char bytes[18];
    if ((text.len != 12 && text.len != 24) || !tg_slice_ends(text, TG_LIT("="))) return false;
    if (EVP_DecodeBlock(bytes, (const unsigned char *)text.ptr, (int)text.len) < 0) return false;
    *id = (wide_id){0};
    for (size_t i = 0; i < text.len / 12 * 8; i++) shift_in(id, 8, bytes[i]);
    return true;
}

/* False for an id that is no number, as in files written by hand; that one is hashed. */
static bool parse_id(tg_slice text, wide_id *id) {
    if (parse_hexadecimal(text, id) || parse_base64(text, id)) return true;
    *id = (wide_id){UINT64_MAX, tg_mix_text(0, text)};
    return false;
}

uint64_t tg_span_id_of(tg_slice text) {
    wide_id id;
    parse_id(text, &id);
    return id.low ^ tg_mix(id.high);
}

/* Whole ids are shown as traceparent has them, and any other as it was written. */
static char *show_trace_id(tg_slice text) {
    wide_id id;
    if (!parse_id(text, &id) || text.len < 16) return tg_slice_dup(text);
    char digits[33];
    snprintf(digits, sizeof digits, "%016" PRIx64 "%016" PRIx64, id.high, id.low);
    return tg_strdup(text.len == 16 && !id.high ? digits + 16 : digits);
}

tg_span_set *tg_span_set_new(void) {
    tg_span_set *set = TG_NEW(tg_span_set);
    grow(&set->trace_map);
    return set;
}

void tg_span_set_free(tg_span_set *set) {
    if (!set) return;
    for (size_t i = 0; i < set->trace_map.count; i++) {
        free((char *)set->traces[i].id);
        free(set->traces[i].spans);
    }
    for (size_t i = 0; i < set->stage_map.count; i++) {
        free((char *)set->stages[i]->service);
        free((char *)set->stages[i]->name);
        free(set->stages[i]);
    }
    free(set->traces);
    free(set->stages);
    free(set->trace_map.slots);
    free(set->stage_map.slots);
    free(set);
}

size_t tg_span_set_trace_count(const tg_span_set *set) { return set->trace_map.count; }
const tg_span_trace *tg_span_set_trace(const tg_span_set *set, size_t index) { return &set->traces[index]; }

const tg_span_trace *tg_span_set_find(const tg_span_set *set, tg_slice trace_id) {
    wide_id key;
    parse_id(trace_id, &key);
    size_t number = probe(&set->trace_map, key)->number;
    return number && trace_id.len ? &set->traces[number - 1] : NULL;
}

const tg_span_stage *tg_span_set_stage(tg_span_set *set, tg_slice service, tg_slice name) {
    size_t index;
    if (enter(&set->stage_map, (wide_id){tg_mix_text(0, service), tg_mix_text(0, name)}, &index)) {
        set->stages = tg_grow(set->stages, &set->stage_capacity, index + 1, sizeof(tg_span_stage *));
        set->stages[index] = TG_NEW(tg_span_stage);
        *set->stages[index] = (tg_span_stage){tg_slice_dup(service), tg_slice_dup(name), index};
    }
    return set->stages[index];
}

void tg_span_set_add(tg_span_set *set, tg_slice trace_id, const tg_span *span) {
    wide_id key;
    size_t index;
    parse_id(trace_id, &key);
    if (enter(&set->trace_map, key, &index)) {
        set->traces = tg_grow(set->traces, &set->trace_capacity, index + 1, sizeof *set->traces);
        set->traces[index] = (tg_span_trace){.id = show_trace_id(trace_id)};
    }
    tg_span_trace *trace = &set->traces[index];
    trace->spans = tg_grow(trace->spans, &trace->capacity, trace->count + 1, sizeof *trace->spans);
    trace->spans[trace->count++] = *span;
}
