#include "run/record_json.h"

#include <math.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "format/json_scan.h"
#include "format/json_write.h"

typedef enum { COUNT, SPAN, AMOUNT, FLAG, NAME, TEXT, OBJECT, ARRAY, ATTEMPTS, GAPS } field_type;

typedef struct {
    tg_slice key, opening; /* the second as it stands before the value, with a comma in front */
    size_t offset;
    const char *const *names;
    field_type type;
    bool only_when_set; /* left out while false, unknown or empty, and counts also at 0 */
} field;

#define FIELD(name, kind, member)                                                                                      \
    .key = {name, sizeof(name) - 1}, .opening = {",\"" name "\":", sizeof(name) + 3}, .type = (kind),                  \
    .offset = offsetof(tg_record, member)

static const field fields[] = {
    {FIELD("id", COUNT, id)},
    {FIELD("start_us", COUNT, start_us)},
    {FIELD("round", COUNT, round), .only_when_set = true},
    {FIELD("warmup", FLAG, warmup)},
    {FIELD("cold_start", FLAG, cold_start), .only_when_set = true},
    {FIELD("restart_ms", SPAN, restart_ns), .only_when_set = true},
    {FIELD("outcome", NAME, outcome), .names = tg_outcome_names},
    {FIELD("error", NAME, error), .names = tg_fault_names},
    {FIELD("error_message", TEXT, error_message), .only_when_set = true},
    {FIELD("client_fault", FLAG, client_fault), .only_when_set = true},
    {FIELD("phase", NAME, phase), .names = tg_phase_names},
    {FIELD("status", COUNT, status)},
    {FIELD("streamed", FLAG, streamed)},
    {FIELD("closed_loop", FLAG, closed_loop), .only_when_set = true},
    {FIELD("resent", FLAG, resent), .only_when_set = true},
    {FIELD("http2", FLAG, http2), .only_when_set = true},
    {FIELD("simulated", FLAG, simulated), .only_when_set = true},
    {FIELD("lag_ms", SPAN, lag_ns)},
    {FIELD("cap_wait_ms", SPAN, cap_wait_ns), .only_when_set = true},
    {FIELD("connect_ms", SPAN, connect_ns)},
    {FIELD("dns_ms", SPAN, dns_ns), .only_when_set = true},
    {FIELD("tcp_ms", SPAN, tcp_ns), .only_when_set = true},
    {FIELD("tls_ms", SPAN, tls_ns), .only_when_set = true},
    {FIELD("ttft_ms", SPAN, ttft_ns)},
    {FIELD("ttfa_ms", SPAN, ttfa_ns)},
    {FIELD("e2e_ms", SPAN, e2e_ns)},
    {FIELD("tpot_ms", SPAN, tpot_ns)},
    {FIELD("milestones", OBJECT, milestones), .only_when_set = true},
    {FIELD("shared_stamps", COUNT, shared_stamps), .only_when_set = true},
    {FIELD("blur_ms", SPAN, blur_ns), .only_when_set = true},
    {FIELD("input_tokens", COUNT, tokens.input)},
    {FIELD("output_tokens", COUNT, tokens.output)},
    {FIELD("cached_tokens", COUNT, tokens.cached)},
    {FIELD("cache_write_tokens", COUNT, tokens.cache_write)},
    {FIELD("reasoning_tokens", COUNT, tokens.reasoning)},
    {FIELD("max_tokens", COUNT, max_tokens)},
    {FIELD("target_input_tokens", COUNT, target_input_tokens), .only_when_set = true},
    {FIELD("prefix_tokens", COUNT, prefix_tokens), .only_when_set = true},
    {FIELD("repeated_prompt", FLAG, repeated_prompt), .only_when_set = true},
    {FIELD("cost", AMOUNT, cost), .only_when_set = true},
    {FIELD("cost_estimated", FLAG, cost_estimated), .only_when_set = true},
    {FIELD("token_source", NAME, token_source), .names = tg_token_source_names},
    {FIELD("chars", COUNT, chars)},
    {FIELD("first_chars", COUNT, first_chars)},
    {FIELD("finish_reason", TEXT, finish_reason)},
    {FIELD("model", TEXT, model)},
    {FIELD("trace_id", TEXT, trace_id)},
    {FIELD("route", TEXT, route), .only_when_set = true},
    {FIELD("upstream", TEXT, upstream), .only_when_set = true},
    {FIELD("attempts", ATTEMPTS, attempts), .only_when_set = true},
    {FIELD("prompt_bytes", COUNT, prompt_bytes), .only_when_set = true},
    {FIELD("prefix_hashes", ARRAY, prefix_hashes), .only_when_set = true},
    {FIELD("served_by", NAME, served_by), .names = tg_served_by_names, .only_when_set = true},
    {FIELD("served_why", TEXT, served_why), .only_when_set = true},
    {FIELD("retrieve_ms", SPAN, step_ns[TG_RETRIEVE]), .only_when_set = true},
    {FIELD("assemble_ms", SPAN, step_ns[TG_ASSEMBLE]), .only_when_set = true},
    {FIELD("infer_ms", SPAN, step_ns[TG_INFER]), .only_when_set = true},
    {FIELD("validate_ms", SPAN, step_ns[TG_VALIDATE]), .only_when_set = true},
    {FIELD("labels", OBJECT, labels)},
    {FIELD("server", OBJECT, server)},
    {FIELD("gaps_us", GAPS, gaps_us)},
};

/* A gateway writes a line for each request, so the writer works on a bare pointer into room that it has reserved, and
 * the compiler is asked to turn the table into straight code. */
#define INLINE static inline __attribute__((always_inline))
enum { FIELD_BYTES = 64, ATTEMPT_BYTES = 4 * FIELD_BYTES, GAP_BYTES = 11 };

INLINE char *put(char *at, tg_slice text) { return (char *)memcpy(at, text.ptr, text.len) + text.len; }

#define TENS(tens) tens "0" tens "1" tens "2" tens "3" tens "4" tens "5" tens "6" tens "7" tens "8" tens "9"
static const char pairs[] =
    TENS("0") TENS("1") TENS("2") TENS("3") TENS("4") TENS("5") TENS("6") TENS("7") TENS("8") TENS("9");

INLINE char *put_pair(char *at, size_t value) { return put(at, (tg_slice){&pairs[2 * value], 2}); }
INLINE char *put_three(char *at, unsigned value) {
    *at = (char)('0' + value / 100);
    return put_pair(at + 1, value % 100);
}

/* NOLINTNEXTLINE(misc-no-recursion): once for every three digits. */
static char *put_digits(char *at, uint64_t value) {
    if (value >= 1000) return put_three(put_digits(at, value / 1000), (unsigned)(value % 1000));
    if (value >= 100) return put_three(at, (unsigned)value);
    if (value >= 10) return put_pair(at, value);
    *at = (char)('0' + value);
    return at + 1;
}

INLINE char *put_count(char *at, int64_t count) {
    return count < 0 ? put(at, TG_LIT("null")) : put_digits(at, (uint64_t)count);
}

static char *put_ms(char *at, int64_t ns) {
    if (ns < 0) return put(at, TG_LIT("null"));
    at = put_digits(at, (uint64_t)(ns / TG_MS));
    unsigned fraction = (unsigned)(ns % TG_MS);
    if (!fraction) return at;
    at = put_three(put(at, TG_LIT(".")), fraction / 1000);
    if (fraction % 1000) at = put_three(at, fraction % 1000);
    while (at[-1] == '0') at--;
    return at;
}

static char *put_name(char *at, const char *name) {
    if (!*name) return put(at, TG_LIT("null"));
    *at++ = '"';
    while (*name) *at++ = *name++;
    *at++ = '"';
    return at;
}

/* These two let what has no bound be appended to the buffer itself. */
INLINE tg_buf *up_to(const char *at, tg_buf *out) {
    out->len = (size_t)(at - out->ptr);
    return out;
}
INLINE char *resume(tg_buf *out) { return tg_buf_reserve(out, TG_COUNT(fields) * FIELD_BYTES + ATTEMPT_BYTES); }

static char *put_text(char *at, tg_slice text, tg_buf *out) {
    if (!text.len) return put(at, TG_LIT("null"));
    *at++ = '"';
    tg_json_escape(text, up_to(at, out));
    return put(resume(out), TG_LIT("\""));
}

static char *put_raw(char *at, tg_slice json, tg_buf *out) {
    tg_buf_add(up_to(at, out), json);
    return resume(out);
}

static char *put_attempts(char *at, const tg_record *record, tg_buf *out) {
    *at++ = '[';
    for (size_t i = 0; i < record->try_count; i++) {
        const tg_record_attempt *attempt = &record->tries[i];
        if (i) *at++ = ',';
        at = put_text(put(at, TG_LIT("{\"upstream\":")), tg_slice_of(attempt->upstream), out);
        if (attempt->model) at = put_text(put(at, TG_LIT(",\"model\":")), tg_slice_of(attempt->model), out);
        at = put_name(put(at, TG_LIT(",\"reason\":")), tg_why_names[attempt->why]);
        at = put_name(put(at, TG_LIT(",\"outcome\":")), tg_outcome_names[attempt->outcome]);
        if (attempt->error) at = put_name(put(at, TG_LIT(",\"error\":")), tg_fault_names[attempt->error]);
        at = put_count(put(at, TG_LIT(",\"status\":")), attempt->status);
        at = put_ms(put(at, TG_LIT(",\"start_ms\":")), attempt->start_ns);
        if (attempt->ttft_ns >= 0) at = put_ms(put(at, TG_LIT(",\"ttft_ms\":")), attempt->ttft_ns);
        at = put_ms(put(at, TG_LIT(",\"e2e_ms\":")), attempt->e2e_ns);
        *at++ = '}';
    }
    return put(at, TG_LIT("]"));
}

static char *put_gaps(const char *from, const tg_record *record, tg_buf *out) {
    char *at = tg_buf_reserve(up_to(from, out), record->gap_count * GAP_BYTES + FIELD_BYTES);
    *at++ = '[';
    for (size_t i = 0; i < record->gap_count; i++) at = put(put_digits(at, record->gaps_us[i]), TG_LIT(","));
    return put_raw(at - (record->gap_count > 0), TG_LIT("]"), out);
}

INLINE bool is_set(const field *row, const void *value, const tg_record *record) {
    switch (row->type) {
    case FLAG: return *(const bool *)value;
    case NAME: return *(const unsigned *)value != 0;
    case ATTEMPTS: return record->attempts.len || record->try_count || record->was_routed;
    case TEXT:
    case ARRAY:
    case OBJECT: return ((const tg_buf *)value)->len > 0;
    case AMOUNT: return !isnan(*(const double *)value);
    case SPAN: return *(const int64_t *)value >= 0;
    default: return *(const int64_t *)value > 0;
    }
}

INLINE char *put_field(char *at, const field *row, const tg_record *record, tg_buf *out) {
    const void *value = (const char *)record + row->offset;
    const tg_buf *text = value;
    if (row->only_when_set && !is_set(row, value, record)) return at;
    at = put(at, row->opening);
    switch (row->type) {
    case COUNT: return put_count(at, *(const int64_t *)value);
    case SPAN: return put_ms(at, *(const int64_t *)value);
    case AMOUNT: tg_put_number(&(tg_writer){.out = up_to(at, out)}, NULL, *(const double *)value); return resume(out);
    case FLAG: return *(const bool *)value ? put(at, TG_LIT("true")) : put(at, TG_LIT("false"));
    case NAME: return put_name(at, row->names[*(const unsigned *)value]);
    case ARRAY:
    case OBJECT: return text->len ? put_raw(at, tg_buf_slice(text), out) : put(at, TG_LIT("{}"));
    case ATTEMPTS: return text->len ? put_raw(at, tg_buf_slice(text), out) : put_attempts(at, record, out);
    case TEXT: return put_text(at, tg_buf_slice(text), out);
    case GAPS: return put_gaps(at, record, out);
    }
    return at;
}

void tg_record_write(const tg_record *record, tg_buf *out) {
    size_t start = out->len;
    char *at = resume(out);
#pragma GCC unroll 128
    for (size_t i = 0; i < TG_COUNT(fields); i++) at = put_field(at, &fields[i], record, out);
    up_to(put(at, TG_LIT("}\n")), out)->ptr[start] = '{'; /* In place of the first comma. */
}

static bool read_amount(tg_json *json, double scale, int64_t *value) {
    double number;
    if (!tg_json_number(json, &number) || number < 0 || number * scale > 1e18) return false;
    *value = llround(number * scale);
    return true;
}

static bool read_name(tg_json *json, const char *const *names, unsigned *value) {
    tg_slice name;
    if (!tg_json_string(json, &name)) return false;
    for (*value = 0; names[*value]; ++*value)
        if (tg_slice_eq(name, tg_slice_of(names[*value]))) return true;
    *value = 0;
    return false;
}

static bool read_gaps(tg_json *json, tg_record *record) {
    if (!tg_json_array(json)) return false;
    for (int64_t gap_us; tg_json_item(json); tg_record_add_gap(record, gap_us))
        if (!read_amount(json, 1, &gap_us)) return false;
    return true;
}

static bool read_field(tg_json *json, const field *row, tg_record *record) {
    void *value = (char *)record + row->offset;
    tg_slice text;
    switch (row->type) {
    case COUNT: return read_amount(json, 1, value);
    case SPAN: return read_amount(json, 1e6, value);
    case AMOUNT: return tg_json_number(json, value) && *(double *)value >= 0;
    case FLAG: return tg_json_bool(json, value);
    case NAME: return read_name(json, row->names, value);
    case GAPS: return read_gaps(json, record);
    case TEXT:
        if (!tg_json_string(json, &text)) return false;
        tg_json_unescape(text, value);
        return true;
    case ARRAY:
    case ATTEMPTS:
    case OBJECT:
        text = tg_json_skip(json);
        ((tg_buf *)value)->len = 0;
        tg_buf_add(value, text);
        return tg_slice_starts(text, row->type == OBJECT ? TG_LIT("{") : TG_LIT("["));
    }
    return false;
}

/* Searches on from the last match, since members nearly always come in the table's order. */
static const field *find_field(tg_slice key, size_t *from) {
    for (size_t tries = 0; tries < TG_COUNT(fields); tries++) {
        const field *row = &fields[(*from)++ % TG_COUNT(fields)];
        if (tg_slice_eq(key, row->key)) return row;
    }
    return NULL;
}

/* Another program's log may name its calls, which gives no order. */
static bool says_nothing(const field *row, tg_json_type value) {
    return value == TG_JSON_NULL || (value == TG_JSON_STRING && row->offset == offsetof(tg_record, id));
}

bool tg_record_read(tg_slice line, tg_record *record, tg_error *err) {
    static const char remedy[] = "mend or remove that line";
    tg_record_reset(record);
    record->outcome = TG_OUTCOME_COUNT;
    bool says_streamed = false;
    size_t from = 0;
    tg_json json = tg_json_over(line);
    bool is_object = tg_json_object(&json);
    for (tg_slice key; is_object && tg_json_member(&json, &key);) {
        const field *row = find_field(key, &from);
        if (!row || says_nothing(row, tg_json_peek(&json)))
            tg_json_skip(&json);
        else if (read_field(&json, row, record))
            says_streamed |= row->offset == offsetof(tg_record, streamed);
        else if (!json.failed)
            return tg_fail(err, TG_ERR_USAGE, remedy, "\"%s\" has a value that no record can have", row->key.ptr);
    }
    if (!is_object || !tg_json_done(&json)) return tg_fail(err, TG_ERR_USAGE, remedy, "this is not a JSON object");
    if (record->outcome == TG_OUTCOME_COUNT) return tg_fail(err, TG_ERR_USAGE, remedy, "the record has no \"outcome\"");
    if (record->outcome == TG_OK && record->e2e_ns < 0)
        return tg_fail(err, TG_ERR_USAGE, remedy, "the record is ok but has no \"e2e_ms\"");
    if (!says_streamed) record->streamed = record->ttft_ns >= 0 || record->outcome != TG_OK;
    return true;
}
