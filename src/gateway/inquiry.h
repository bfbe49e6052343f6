/* What the gateway needs to know of a request's body, and the two changes that it makes to it. Does no I/O. */
#pragma once

#include "base/error.h"
#include "gateway/prefix.h"
#include "llm/dialect.h"

/* It borrows the body. */
typedef struct {
    const tg_dialect *dialect;
    tg_slice body;
    tg_slice model;          /* the member's value as it stands in the body; empty if there is none */
    tg_slice stream_options; /* likewise */
    tg_prompt_parts prompt;
    int64_t max_tokens; /* or TG_UNKNOWN */
    int64_t choices;    /* how many answers the reply will hold */
    bool stream;
    bool takes_whole; /* in place of the stream; no body says so, and only an extension sets it */
} tg_inquiry;

/* The error's message is fit for the caller. */
bool tg_inquiry_read(tg_inquiry *inquiry, const tg_dialect *dialect, tg_slice body, tg_error *err);
/* A guess by the prompt's length, for when the upstream gives no count. TG_UNKNOWN if it holds encoded files. */
int64_t tg_inquiry_estimate_tokens(const tg_inquiry *inquiry);

/* Whether it is a stream that reports its usage only when asked to, and does not ask. */
bool tg_inquiry_lacks_usage(const tg_inquiry *inquiry);
/* Whether an event's data is what asking for that adds to a stream. */
bool tg_holds_only_usage(tg_slice data);

/* A body in three parts, of which the first and the last are the caller's bytes. */
typedef struct {
    tg_slice before, change, after;
} tg_changed_body;
/* Sets the model, unless that is NULL, and asks for the usage that the body lacks. At least one must be wanted. The
 * result borrows from the body, and from `storage`, which starts empty. */
tg_changed_body tg_inquiry_change(const tg_inquiry *inquiry, const char *model, bool asks_usage, tg_buf *storage);
