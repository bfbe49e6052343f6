/* A user's command that stays alive and answers each line of JSON with one line of JSON. It lives on one loop. A copy
 * that ends, hangs or answers with anything else is killed, and the next question starts a new one. */
#pragma once

#include "net/loop.h"

typedef struct {
    const char *name; /* for messages, such as "the retrieve command" */
    const char *command, *folder;
    int64_t timeout_ns;  /* for one answer; a new copy's first gets a minute at least */
    int64_t most_copies; /* each works on one question at a time; more are started as needed */
} tg_child_settings;

typedef struct {
    const tg_error *problem; /* NULL with an answer. It quotes the end of the command's stderr. */
    tg_slice json;           /* one valid value, borrowed for the call */
    int64_t waited_ns;       /* for a free copy */
    int64_t took_ns;         /* from the question to the answer */
    bool was_first;          /* for its copy, so that time holds the start of the program */
} tg_child_answer;

typedef struct tg_child tg_child;
/* Comes from the loop, once, and may ask again. */
typedef void tg_child_cb(void *user, const tg_child_answer *answer);

/* Borrows the texts. Starts nothing before the first question. */
tg_child *tg_child_new(tg_loop *loop, const tg_child_settings *settings);
/* Closes its input, and kills what has not ended soon after. Open questions get no callback. Takes NULL. Not for use
 * inside a callback. */
void tg_child_free(tg_child *child);
void tg_child_allow_copies(tg_child *child, int64_t most_copies);
/* The memory that its oldest copy holds, with what that has started; 0 if it is not known. */
int64_t tg_child_resident_bytes(const tg_child *child);
/* Copies the JSON, which must hold no line end. */
void tg_child_ask(tg_child *child, tg_slice json, tg_child_cb *on_answer, void *user);
