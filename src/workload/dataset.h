/* The user's own prompts, from a file whose format is recognised by its content. Opening reads and checks all of it
 * and keeps the samples in a temporary file, so memory does not follow its size. Texts stay exactly as written. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "format/notes.h"
#include "llm/request.h"

typedef struct tg_dataset tg_dataset;

/* One request. It sends the earlier turns' messages and the model's replies to them, and then its own messages. */
typedef struct {
    const tg_message *messages; /* one or more */
    size_t message_count;
    int64_t input_tokens; /* an estimate of what this turn adds */
    int64_t max_tokens;   /* or TG_UNKNOWN; in ShareGPT, an estimate of the recorded reply */
    int64_t delay_ns;     /* the pause before this turn, or TG_UNKNOWN */
    /* For tg_request.own_body: a JSON object without model, stream and stream_options, or empty. Where it holds the
     * prompt itself, `messages` is only the text that was found in it. */
    tg_slice own_body;
    bool limit_is_in_body; /* own_body states max_tokens, under whichever name, so no other limit may be added */
} tg_turn;

/* A zeroed one is ready, and can be read into again and again. What it points to is valid until then. */
typedef struct {
    tg_turn *turns; /* one or more */
    size_t turn_count;
    tg_slice model; /* the one that the file names, or empty */
    int64_t line;   /* where it starts in the file */
    struct {
        tg_buf bytes, turns, messages, images;
    } storage;
} tg_sample;

typedef struct {
    const char *format;      /* "sharegpt", "jsonl", "json", "batch", "csv" or "text" */
    int64_t samples, turns;  /* both 1 or more */
    int64_t input_tokens;    /* an estimate for one pass: every turn with its history, but for the model's replies */
    int64_t replies_resent;  /* how often in one pass a reply of the model goes out again as history */
    int64_t limited_turns;   /* those that have a max_tokens */
    int64_t output_tokens;   /* the sum of those limits */
    int64_t repeats;         /* samples whose first prompt is that of an earlier one */
    int64_t own_bodies;      /* samples that have an own_body */
    const char *first_model; /* the first that a sample names, or NULL */
    const char *api_path;    /* as in "/v1/embeddings" where batch lines name one, or NULL */
} tg_dataset_facts;

/* Release with tg_dataset_free. With `shuffle`, the seed decides which sample has which index. */
tg_dataset *tg_dataset_open(const char *path, bool shuffle, uint64_t seed, tg_notes *notes, tg_error *err);
/* The same for a recommender's tasks. Each is one turn, whose own_body holds the task's request fields. */
tg_dataset *tg_dataset_open_sessions(const char *path, bool shuffle, uint64_t seed, tg_notes *notes, tg_error *err);
void tg_dataset_free(tg_dataset *dataset);

int64_t tg_dataset_count(const tg_dataset *dataset);
const tg_dataset_facts *tg_dataset_describe(const tg_dataset *dataset);

/* Safe from any thread. `index` is below the count. Fails only when the temporary file cannot be read. */
bool tg_dataset_read(const tg_dataset *dataset, int64_t index, tg_sample *sample, tg_error *err);
void tg_sample_deinit(tg_sample *sample);
