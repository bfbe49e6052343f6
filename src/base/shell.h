/* Starts a command line that the user wrote. Data never belongs in that line: it goes on stdin or in a variable. */
#pragma once

#include <sys/types.h>

#include "base/slice.h"

typedef struct {
    const char *command;
    const char *folder;           /* to run it in, or NULL for ours */
    const char *const *variables; /* NAME=value, ended by NULL; may be NULL */
    int input_fd;                 /* -1 for nothing */
    int output_fd, error_fd;
    bool in_own_group; /* Ctrl-C then passes it by, and kill(-pid) reaches all that it starts */
} tg_shell_order;

/* 0, or an errno. */
int tg_shell_start(const tg_shell_order *order, pid_t *child);

typedef struct {
    char text[32];
} tg_shell_ending;
/* "exit code 3" or "signal 9", from what waitpid gave. */
tg_shell_ending tg_shell_describe(int status);
