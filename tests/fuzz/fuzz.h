/* What the fuzz targets share. A target takes one input, and ends the process where a property does not hold. */
#pragma once

#include <stdlib.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/error.h"
#include "base/path.h"
#include "report/style.h"

typedef void fuzz_target(tg_slice input);
fuzz_target fuzz_sse, fuzz_json, fuzz_items, fuzz_schema, fuzz_text, fuzz_csv, fuzz_values, fuzz_url, fuzz_prometheus;
fuzz_target fuzz_http, fuzz_reply, fuzz_request, fuzz_translation, fuzz_models;
fuzz_target fuzz_dataset, fuzz_trace, fuzz_spans;
fuzz_target fuzz_run, fuzz_pool, fuzz_compare;
fuzz_target fuzz_catalogue, fuzz_npy, fuzz_index, fuzz_vectors, fuzz_session, fuzz_ranking;
fuzz_target fuzz_embeddings, fuzz_cache;
fuzz_target fuzz_flags, fuzz_serve, fuzz_experiment, fuzz_journal, fuzz_score, fuzz_labels;

/* libFuzzer's interface. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

/* Gives the mutator the plain words of a libFuzzer dictionary. */
void fuzz_learn_words(const char *path);

/* CMakeLists.txt has the linker put these in the place of others. */
_Noreturn void fuzz_forbidden_call(void);
uint64_t fuzz_entropy(void);

_Noreturn void fuzz_fail(const char *file, int line, const char *property, tg_slice evidence);
#define CHECK_ON(evidence, property) ((property) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #property, evidence))
#define CHECK(property) CHECK_ON(TG_LIT(""), property)

/* Takes what stands before the next form feed, which parts the files or texts of one input. */
tg_slice fuzz_take_part(tg_slice *input);
/* Takes a byte and gives a number below `count`. The digit 0 gives 0, so that seeds stay readable. */
size_t fuzz_take_choice(tg_slice *input, size_t count);
/* A copy with nothing after it, so that ASan sees a read past its end. It lasts until the target returns. */
tg_slice fuzz_alone(tg_slice bytes);
/* The same as a C string. */
const char *fuzz_string(tg_slice bytes);

/* A private folder, and a file that is made anew in it. */
const char *fuzz_folder(void);
tg_path fuzz_file(const char *name, tg_slice content);

extern const tg_style fuzz_style;
bool fuzz_is_utf8(tg_slice text);
/* A refusal says why. Gives `succeeded` back. */
bool fuzz_explained(bool succeeded, const tg_error *err);
/* Each checks some output, and releases it. */
void fuzz_check_json(tg_buf *out);
void fuzz_check_terminal(tg_buf *out);
void fuzz_check_markup(tg_buf *out);
void fuzz_check_same(tg_buf *one, tg_buf *other);
