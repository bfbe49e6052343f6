/* tg_workload_digest. */
#include "base/digest.h"
#include "workload/workload.h"

static void add_number(uint64_t *digest, int64_t number) { *digest = tg_mix(*digest + (uint64_t)number + 1); }

static void add_text(uint64_t *digest, tg_slice text) { *digest = tg_mix_text(*digest, text); }

static void add_turn(uint64_t *digest, const tg_turn *turn) {
    for (const tg_message *message = turn->messages; message < turn->messages + turn->message_count; message++) {
        add_text(digest, message->text);
        for (size_t i = 0; i < message->image_count; i++) add_text(digest, message->images[i]);
    }
    add_text(digest, turn->own_body);
    add_number(digest, turn->max_tokens);
    add_number(digest, turn->delay_ns);
}

static bool add_dataset(uint64_t *digest, const tg_dataset *dataset, tg_error *err) {
    tg_sample sample = {0};
    int64_t index = 0;
    for (; index < tg_dataset_count(dataset) && tg_dataset_read(dataset, index, &sample, err); index++)
        for (size_t i = 0; i < sample.turn_count; i++) add_turn(digest, &sample.turns[i]);
    tg_sample_deinit(&sample);
    return index == tg_dataset_count(dataset);
}

static bool add_trace(uint64_t *digest, const tg_trace *trace, tg_error *err) {
    tg_trace_row row = {0};
    int64_t index = 0;
    for (; index < tg_trace_count(trace) && tg_trace_read(trace, index, &row, err); index++) {
        add_number(digest, row.offset_ns);
        add_number(digest, row.input_tokens);
        add_number(digest, row.output_tokens);
        add_text(digest, row.text);
        for (size_t i = 0; i < row.hash_id_count; i++) add_number(digest, (int64_t)row.hash_ids[i]);
    }
    tg_trace_row_deinit(&row);
    return index == tg_trace_count(trace);
}

bool tg_workload_digest(const tg_workload *workload, uint64_t *digest, tg_error *err) {
    add_text(digest, tg_slice_of(workload->prompt));
    for (size_t i = 0; i < workload->image_count; i++) add_text(digest, workload->images[i]);
    return (!workload->dataset || add_dataset(digest, workload->dataset, err)) &&
           (!workload->trace || add_trace(digest, workload->trace, err));
}
