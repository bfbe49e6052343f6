/* Hands a record's place in its trace on to the calls that are made for it. For any thread. */
#pragma once

#include "run/record.h"

/* For a model call that is made within a step of a recommender's record. */
void tg_span_begin_within(tg_record *record, const tg_record *parent, tg_pipeline_step step);
/* Appends the header lines for an upstream, naming the span of tries[child]; for a recommender's record, of a step. */
void tg_span_add_headers(const tg_record *record, size_t child, tg_buf *headers);
