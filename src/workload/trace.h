/* Recorded arrivals to replay, from a file or a run folder whose format is recognised by its content. Opening reads
 * and checks all of it and keeps the rows, in time order, in a temporary file, so memory does not follow its size. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "format/notes.h"

typedef struct tg_trace tg_trace;

/* A zeroed one is ready, and can be read into again and again. What it points to is valid until then. */
typedef struct {
    int64_t offset_ns;     /* from the first row */
    int64_t input_tokens;  /* TG_UNKNOWN or 0 where the recorded request failed */
    int64_t output_tokens; /* likewise */
    /* Each stands for block_tokens tokens of the prompt, the last perhaps for fewer. Rows whose first ids are equal
     * share that prefix. They may cover less than the prompt, and often there are none. */
    const uint64_t *hash_ids;
    size_t hash_id_count;
    int64_t block_tokens;
    tg_slice text; /* the prompt itself, in the few traces that have it, and then input_tokens is an estimate */
    tg_buf storage;
} tg_trace_row;

typedef struct {
    const char *format;                  /* "mooncake", "azure", "burstgpt", "tailgate", "csv" or "jsonl" */
    int64_t rows;                        /* 1 or more */
    int64_t span_ns;                     /* the last row's offset */
    int64_t input_tokens, output_tokens; /* the sums of those that are known */
    int64_t max_input_tokens;
    int64_t rows_without_input, rows_without_output; /* the length is unknown or 0 */
} tg_trace_facts;

/* Release with tg_trace_free. */
tg_trace *tg_trace_open(const char *path, tg_notes *notes, tg_error *err);
void tg_trace_free(tg_trace *trace);

int64_t tg_trace_count(const tg_trace *trace);
const tg_trace_facts *tg_trace_describe(const tg_trace *trace);

/* Safe from any thread. `index` is below the count. Fails only when the temporary file cannot be read. */
bool tg_trace_read(const tg_trace *trace, int64_t index, tg_trace_row *row, tg_error *err);
void tg_trace_row_deinit(tg_trace_row *row);
