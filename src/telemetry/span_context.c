#include "telemetry/span_context.h"

#include "run/trace_context.h"

void tg_span_begin_within(tg_record *record, const tg_record *parent, tg_pipeline_step step) {
    if (!parent->span.id) return;
    char line[TG_TRACEPARENT_BYTES];
    tg_trace_write_parent(parent, tg_trace_child_id(parent, step), line);
    tg_slice value = tg_slice_trim(tg_slice_after((tg_slice){line, sizeof line}, strlen("traceparent:")));
    tg_trace_begin(&(tg_sampler){0}, record, value, tg_buf_slice(&parent->trace_state));
    record->span.nested = true;
}

void tg_span_add_headers(const tg_record *record, size_t child, tg_buf *headers) {
    if (!record->span.id) return;
    tg_trace_write_parent(record, tg_trace_child_id(record, child), tg_buf_reserve(headers, TG_TRACEPARENT_BYTES));
    headers->len += TG_TRACEPARENT_BYTES;
    if (record->trace_state.len) tg_buf_printf(headers, "tracestate: %.*s\r\n", TG_SLICE_ARG(record->trace_state));
}
