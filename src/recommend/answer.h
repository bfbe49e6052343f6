/* Writes the reply of /v1/recommend. Does no I/O. */
#pragma once

#include "recommend/blend.h"
#include "recommend/inference.h"

/* Appends the members that a cache can keep: ranked_items, scores and perhaps reasons. */
void tg_add_ranking_members(const tg_index *index, const tg_ranked *ranked, size_t count, bool explain, tg_buf *out);

typedef struct {
    tg_slice ranking;
    const tg_record *record; /* says who served it and why, and has the steps' times */
    int64_t total_ns;
    const tg_opinion *opinion; /* or NULL */
    bool lacks_embedding, lacks_pgvector;

    /* Only in a trial; else empty or NULL. */
    tg_slice prompt, lookup_problem;
    const tg_inference_result *call;
} tg_answer;

void tg_answer_write(const tg_answer *answer, tg_buf *out);
