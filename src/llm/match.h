/* How a user picks out an event of a reply: by its name, or by what a JSON Pointer finds in it. */
#pragma once

#include "format/json_pointer.h"
#include "format/sse.h"

/* Written as EVENT, [DONE], /pointer or /pointer=VALUE. It borrows that text. A zeroed one matches nothing. */
typedef struct {
    enum { TG_MATCH_NOTHING, TG_MATCH_EVENT, TG_MATCH_POINTER, TG_MATCH_VALUE } kind;
    tg_slice subject; /* the event's name, or the pointer */
    tg_slice value;
} tg_match;

bool tg_match_parse(tg_slice text, tg_match *match, tg_error *err);
/* A pointer alone matches any value but null, false and "". */
bool tg_matches(const tg_match *match, tg_sse_event event);
