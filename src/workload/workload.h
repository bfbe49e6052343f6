/* What each request of a run asks. A request follows from its number alone, so threads share a workload freely. */
#pragma once

#include "workload/dataset.h"
#include "workload/profile.h"
#include "workload/scale.h"
#include "workload/trace.h"

typedef enum { TG_CACHE_COLD, TG_CACHE_WARM, TG_CACHE_BOTH } tg_cache_mode;
extern const char *const tg_cache_mode_names[];

/* Everything is borrowed. */
typedef struct {
    /* At most one of these four. Without any, prompts are made up to the length of `input`. */
    const char *prompt;
    const tg_dataset *dataset;
    const tg_trace *trace;
    tg_profile_mix mix;

    tg_spread input, output;
    bool input_given, output_given; /* the user chose it, so it wins over a profile's or a file's own */
    int64_t prefix_tokens;          /* 0 for none; part of `input` if that was given, and otherwise on top */
    tg_cache_mode cache;
    bool marks_prefix;
    const tg_slice *images;
    size_t image_count;
    bool stream, exact_output;
    bool takes_sample_model;

    uint64_t seed;
    uint64_t salt; /* new for each run, so that one run does not warm the server's cache for the next */
    tg_scale scale;
} tg_workload;

/* A request with the memory that it borrows. Zero one and reuse it. */
typedef struct {
    tg_request request;
    int64_t target_input_tokens; /* what the server should count, or TG_UNKNOWN */
    int64_t prefix_tokens;       /* or TG_UNKNOWN */
    const char *profile, *cache; /* for its labels, or NULL */
    bool repeated;
    size_t turn, turn_count;
    int64_t delay_ns; /* the file's own pause before this turn, or TG_UNKNOWN */

    struct {
        tg_message *messages;
        size_t message_capacity;
        tg_buf prefix, text, model, *answers;
        size_t answer_capacity;
        tg_random lengths;
        tg_sample sample;
        tg_trace_row row;
    } storage;
} tg_work;

/* A request, or a conversation's first turn. With TG_CACHE_BOTH, the first half of a run is warm and the second cold.
 */
bool tg_workload_make(const tg_workload *workload, int64_t number, bool in_second_half, tg_work *work, tg_error *err);
/* Moves on to the next turn, which must exist, with the model's reply to this one. */
void tg_workload_continue(const tg_workload *workload, tg_slice answer, tg_work *work);
void tg_work_deinit(tg_work *work);

static inline bool tg_workload_has_conversations(const tg_workload *workload) {
    return workload->dataset && tg_dataset_describe(workload->dataset)->turns > tg_dataset_count(workload->dataset);
}
/* The same traffic for warming up: made-up prompts in place of a file's, which a cache must not meet early. */
tg_workload tg_workload_for_warmup(const tg_workload *workload);
/* Made-up prompts of the workload's form and of this length. Their words are tg_scale_words of that. */
tg_workload tg_workload_for_calibration(const tg_workload *workload, int64_t input_tokens);

/* Mixes into `digest` what the workload takes from outside: its text, its images and its files' content, in order. */
bool tg_workload_digest(const tg_workload *workload, uint64_t *digest, tg_error *err);
/* Of 48 bits, which any JSON reader keeps. */
static inline uint64_t tg_salt_from(uint64_t random) { return random >> 16; }

/* The lengths of a workload's requests, as far as they can be known before it runs. */
typedef struct {
    double mean_input, mean_output;
    int64_t shortest_input, longest_input; /* of the text that is made up to a length; 0 if none is */
} tg_workload_size;

tg_workload_size tg_workload_measure(const tg_workload *workload);
