/* A record's place in a trace, as the W3C's traceparent and tracestate headers carry it. For any thread. */
#pragma once

#include "run/record.h"

/* Which traces get spans. A zeroed one takes all, but for those that the caller says are not sampled. */
typedef struct {
    double left_out; /* the share of traces, chosen by their ids */
    bool overrules_parent;
} tg_sampler;

/* Sets the record's trace_id, span and trace_state. It continues the trace of these headers' values, which may be empty
 * or invalid, and else starts one. */
void tg_trace_begin(const tg_sampler *sampler, tg_record *record, tg_slice traceparent, tg_slice tracestate);
/* The id of a span under the record's own. It follows from that, so that nobody has to keep it. */
uint64_t tg_trace_child_id(const tg_record *record, size_t child);

enum { TG_TRACEPARENT_BYTES = sizeof "traceparent: 00---01\r\n" - 1 + 32 + 16 };
/* Writes the header's whole line, which names a span in the record's trace, without a NUL. */
void tg_trace_write_parent(const tg_record *record, uint64_t span_id, char out[TG_TRACEPARENT_BYTES]);

/* Between a number and 16 digits of lower-case hexadecimal. */
void tg_write_hex64(uint64_t value, char out[16]);
uint64_t tg_read_hex64(const char digits[16]);
