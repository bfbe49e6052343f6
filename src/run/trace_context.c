#include "run/trace_context.h"

#include "base/random.h"

/* In version-trace-parent-flags. */
enum { TRACE_AT = 3, PARENT_AT = 36, FLAGS_AT = 53, VALUE_BYTES = 55, TRACE_DIGITS = 32 };
/* The least that the standard asks to be carried. */
enum { STATE_BYTES = 512 };

void tg_write_hex64(uint64_t value, char out[16]) {
    for (int i = 15; i >= 0; i--, value >>= 4) out[i] = "0123456789abcdef"[value & 15];
}

static unsigned digit_value(char digit) { return (unsigned)(digit <= '9' ? digit - '0' : digit - 'a' + 10); }

uint64_t tg_read_hex64(const char digits[16]) {
    uint64_t value = 0;
    for (int i = 0; i < 16; i++) value = value << 4 | digit_value(digits[i]);
    return value;
}

static uint64_t new_id(void) {
    static _Thread_local tg_random ids;
    if (!ids.state) ids.state = tg_random_entropy();
    uint64_t id = tg_random_next(&ids);
    return id ? id : 1;
}

static bool is_traceparent(tg_slice text) {
    if (text.len < VALUE_BYTES || tg_slice_starts(text, TG_LIT("ff"))) return false;
    if (text.len > VALUE_BYTES && (tg_slice_starts(text, TG_LIT("00")) || text.ptr[VALUE_BYTES] != '-')) return false;
    for (size_t i = 0; i < VALUE_BYTES; i++) {
        char c = text.ptr[i];
        bool is_digit = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f');
        if (i == TRACE_AT - 1 || i == PARENT_AT - 1 || i == FLAGS_AT - 1 ? c != '-' : !is_digit) return false;
    }
    return (tg_read_hex64(text.ptr + TRACE_AT) || tg_read_hex64(text.ptr + TRACE_AT + 16)) &&
           tg_read_hex64(text.ptr + PARENT_AT);
}

/* Whole entries, as many as fit. Nothing of a value that is not plain text. */
static tg_slice state_to_carry(tg_slice state) {
    for (size_t i = 0; i < state.len; i++)
        if ((state.ptr[i] < ' ' && state.ptr[i] != '\t') || state.ptr[i] > '~') return TG_LIT("");
    if (state.len <= STATE_BYTES) return state;
    const char *comma = memrchr(state.ptr, ',', STATE_BYTES + 1);
    return comma ? tg_slice_between(state.ptr, comma) : TG_LIT("");
}

/* By the id's last 56 bits, as OpenTelemetry's consistent sampling does, so that services agree. */
static bool is_chosen(const tg_sampler *sampler, const char *trace_id) {
    uint64_t randomness = tg_read_hex64(trace_id + 16) & (((uint64_t)1 << 56) - 1);
    return randomness >= (uint64_t)(sampler->left_out * 0x1p56);
}

void tg_trace_begin(const tg_sampler *sampler, tg_record *record, tg_slice traceparent, tg_slice tracestate) {
    char trace_id[TRACE_DIGITS];
    bool continues = is_traceparent(traceparent);
    record->span = (tg_span_place){.id = new_id()};
    record->trace_id.len = record->trace_state.len = 0;
    if (continues) {
        memcpy(trace_id, traceparent.ptr + TRACE_AT, sizeof trace_id);
        record->span.parent_id = tg_read_hex64(traceparent.ptr + PARENT_AT);
        tg_buf_add(&record->trace_state, state_to_carry(tracestate));
    } else {
        tg_write_hex64(new_id(), trace_id);
        tg_write_hex64(new_id(), trace_id + 16);
    }
    tg_buf_add(&record->trace_id, (tg_slice){trace_id, sizeof trace_id});
    record->span.sampled = continues && !sampler->overrules_parent ? digit_value(traceparent.ptr[FLAGS_AT + 1]) & 1
                                                                   : is_chosen(sampler, trace_id);
}

uint64_t tg_trace_child_id(const tg_record *record, size_t child) {
    uint64_t id = tg_mix(tg_mix(record->span.id) + child);
    return id ? id : 1;
}

void tg_trace_write_parent(const tg_record *record, uint64_t span_id, char out[TG_TRACEPARENT_BYTES]) {
    static const char form[] = "traceparent: 00-................................-................-00\r\n";
    memcpy(out, form, sizeof form - 1);
    char *value = out + strlen("traceparent: ");
    memcpy(value + TRACE_AT, record->trace_id.ptr, TRACE_DIGITS);
    tg_write_hex64(span_id, value + PARENT_AT);
    if (record->span.sampled) value[FLAGS_AT + 1] = '1';
}
