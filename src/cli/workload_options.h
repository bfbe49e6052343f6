/* The flags that say what each request asks. */
#pragma once

#include "cli/options.h"
#include "workload/workload.h"

typedef struct {
    const char *input_tokens, *output_tokens, *prompt, *dataset, *trace;
    tg_texts profiles, images;
    int64_t prefix_tokens, seed, salt;
    int cache;
    bool no_stream, exact_output, shuffle, cache_control;
    bool for_recommender; /* no flag of its own: the dataset then holds sessions */
} tg_workload_settings;

extern const tg_option tg_workload_options[];

/* What a workload borrows. A zeroed one is empty. */
typedef struct {
    tg_dataset *dataset;
    tg_trace *trace;
    tg_buf *image_urls;
    tg_slice *images;
    size_t image_count;
} tg_workload_files;

/* Reads and checks the files, and prints what their readers noted. */
bool tg_workload_settings_apply(const tg_workload_settings *settings, const tg_arguments *arguments,
                                tg_workload_files *files, tg_workload *workload, tg_error *err);
void tg_workload_files_deinit(tg_workload_files *files);
