/* A command line of the user's that restarts or sets up a server, from its launch to its end. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/shell.h"

typedef struct {
    FILE *output; /* a file, since a server that it leaves running would hold a pipe open for ever */
    pid_t child;
    bool in_own_group;
    int status; /* from waitpid, once it has ended */
} tg_script;

/* Sets the order's output itself. Gives 0 or an errno. Call tg_script_deinit whatever the result. */
int tg_script_start(tg_script *script, tg_shell_order order);
/* False unless it was seen to end. It is killed, with what it has started, at the deadline or when `may_go_on`, which
 * is asked every few milliseconds, says no. */
bool tg_script_wait(tg_script *script, int64_t deadline_at_ns, bool (*may_go_on)(void *user), void *user);
void tg_script_deinit(tg_script *script);

/* The end of what it has written so far, as one line without keys. */
typedef struct {
    char text[400];
} tg_script_words;
tg_script_words tg_script_last_words(const tg_script *script);

/* The pause between two looks at a script, or at the server that it starts. */
#define TG_GLANCE_NS (5 * TG_MS)
void tg_pause_between_glances(void);
