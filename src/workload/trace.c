#include "workload/trace.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "workload/trace_store.h"

static const int64_t longest_span_ns = TG_SECOND * 86400 * 3660;

void tg_trace_add(tg_trace *trace, tg_stored_arrival arrival, tg_slice hash_ids, tg_slice text) {
    arrival.extras_at = trace->extras.size;
    arrival.hash_id_count = (uint32_t)(hash_ids.len / sizeof(uint64_t));
    arrival.text_bytes = (uint32_t)text.len;
    tg_spool_add(&trace->arrivals, &arrival, sizeof arrival);
    tg_spool_add(&trace->extras, hash_ids.ptr, hash_ids.len);
    tg_spool_add(&trace->extras, text.ptr, text.len);

    tg_trace_facts *facts = &trace->facts;
    facts->rows++;
    facts->input_tokens += tg_max(arrival.input_tokens, 0);
    facts->output_tokens += tg_max(arrival.output_tokens, 0);
    facts->max_input_tokens = tg_max(facts->max_input_tokens, arrival.input_tokens);
    facts->rows_without_input += arrival.input_tokens <= 0;
    facts->rows_without_output += arrival.output_tokens <= 0;
}

static int compare(const tg_stored_arrival *a, const tg_stored_arrival *b, int reading) {
    if (a->time_ns[reading] != b->time_ns[reading]) return a->time_ns[reading] < b->time_ns[reading] ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}
static int compare_reading_0(const void *a, const void *b) { return compare(a, b, 0); }
static int compare_reading_1(const void *a, const void *b) { return compare(a, b, 1); }

static bool read_arrival(const tg_trace *trace, int64_t index, tg_stored_arrival *arrival, tg_error *err) {
    return tg_spool_read(&trace->arrivals, index * (int64_t)sizeof *arrival, arrival, sizeof *arrival, err);
}

static bool put_in_order(tg_trace *trace, const char *path, tg_error *err) {
    if (!trace->facts.rows)
        return tg_fail(err, TG_ERR_USAGE, "name a trace with at least one row", "%s: it holds no requests", path);
    tg_sorting sorting = {sizeof(tg_stored_arrival), TG_SORT_MEMORY,
                          trace->reading ? compare_reading_1 : compare_reading_0};
    tg_stored_arrival first, last;
    if (!tg_spool_check(&trace->extras, err) || !tg_spool_sort(&trace->arrivals, sorting, err) ||
        !read_arrival(trace, 0, &first, err) || !read_arrival(trace, trace->facts.rows - 1, &last, err))
        return false;
    trace->first_ns = first.time_ns[trace->reading];
    trace->facts.span_ns = last.time_ns[trace->reading] - trace->first_ns;
    return trace->facts.span_ns <= longest_span_ns ||
           tg_fail(err, TG_ERR_USAGE, "look for a wrong time, or put the unit in the column's name, as in timestamp_ms",
                   "%s: its times span more than ten years", path);
}

tg_trace *tg_trace_open(const char *path, tg_notes *notes, tg_error *err) {
    tg_trace *trace = TG_NEW(tg_trace);
    if (tg_trace_load(trace, path, notes, err) && put_in_order(trace, path, err)) return trace;
    tg_trace_free(trace);
    return NULL;
}

void tg_trace_free(tg_trace *trace) {
    if (!trace) return;
    tg_spool_deinit(&trace->arrivals);
    tg_spool_deinit(&trace->extras);
    free(trace);
}

int64_t tg_trace_count(const tg_trace *trace) { return trace->facts.rows; }
const tg_trace_facts *tg_trace_describe(const tg_trace *trace) { return &trace->facts; }

bool tg_trace_read(const tg_trace *trace, int64_t index, tg_trace_row *row, tg_error *err) {
    tg_stored_arrival arrival;
    if (!read_arrival(trace, index, &arrival, err)) return false;
    size_t id_bytes = arrival.hash_id_count * sizeof(uint64_t);
    char *extras = tg_buf_reserve(&row->storage, id_bytes + arrival.text_bytes);
    row->offset_ns = arrival.time_ns[trace->reading] - trace->first_ns;
    row->input_tokens = arrival.input_tokens;
    row->output_tokens = arrival.output_tokens;
    row->hash_ids = (const uint64_t *)(void *)extras;
    row->hash_id_count = arrival.hash_id_count;
    row->block_tokens = trace->block_tokens;
    row->text = (tg_slice){extras + id_bytes, arrival.text_bytes};
    return tg_spool_read(&trace->extras, arrival.extras_at, extras, id_bytes + arrival.text_bytes, err);
}

void tg_trace_row_deinit(tg_trace_row *row) { tg_buf_deinit(&row->storage); }
