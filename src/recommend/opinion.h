/* What a model made of the candidates that it was shown, read from whatever it sent. Does no I/O. */
#pragma once

#include "recommend/settings.h"

typedef struct {
    size_t place;    /* among those shown */
    double score;    /* from 1 to 10, or 0 if the model gave none */
    tg_slice reason; /* as it stands in the reply's JSON string; may be empty */
} tg_pick;

typedef struct {
    tg_pick picks[TG_MOST_SHOWN]; /* distinct, the best first; none if the reply holds no ranking */
    size_t count;
    int64_t invented, repeated; /* entries that were dropped */
    bool list_ended;            /* the ranking itself is whole, whatever became of the scores and reasons */
    bool cut_short;
    bool is_faint; /* the model would far rather have said something that is no label */
} tg_opinion;

/* From an answer's text, which may be fenced, talkative or unfinished. The reasons borrow from it. */
void tg_opinion_from_text(tg_opinion *opinion, tg_slice text, size_t shown);
/* These two take a whole reply's body. */
void tg_opinion_from_logprobs(tg_opinion *opinion, tg_slice body, size_t shown);
void tg_opinion_from_rerank(tg_opinion *opinion, tg_slice body, size_t shown);
