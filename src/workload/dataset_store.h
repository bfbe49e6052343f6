/* Between the readers of the dataset formats and the store that keeps their samples. A sample is written as
 * messages, each with its images after it, and the end of a turn after the last message of each. */
#pragma once

#include "format/spool.h"
#include "workload/dataset.h"

struct tg_dataset {
    tg_spool samples;
    tg_spool ends;         /* where each sample ends */
    tg_spool fingerprints; /* of each sample's first turn, until the repeats are counted */
    tg_dataset_facts facts;
    bool shuffle;
    uint64_t seed;

    struct {
        tg_buf bytes;
        size_t whole_bytes; /* up to the end of the last turn */
        int64_t turns, turn_tokens, history_tokens;
        bool has_body;
        uint64_t fingerprint;
    } draft;
};

void tg_dataset_add_message(tg_dataset *dataset, tg_role role, tg_slice text);
void tg_dataset_add_image(tg_dataset *dataset, tg_slice url);
/* The turn's messages are those that were added. Its input_tokens count only what is in none of them. */
void tg_dataset_end_turn(tg_dataset *dataset, tg_turn turn);
/* Forgets messages after the last turn. False when no turn was ended, and then there is no sample. */
bool tg_dataset_end_sample(tg_dataset *dataset, tg_slice model, int64_t line);

/* A whole sample: a recommender's request. */
void tg_dataset_add_session(tg_dataset *dataset, tg_slice body, int64_t line);

/* Adds the samples of a file, and sets the format and the API path. */
typedef bool tg_dataset_loader(tg_dataset *dataset, const char *path, tg_notes *notes, tg_error *err);
tg_dataset_loader tg_dataset_load, tg_dataset_load_sessions;
