/* A command: its flags, its help and what it does. */
#pragma once

#include <stdio.h>

#include "base/signals.h"
#include "cli/options.h"

typedef enum {
    TG_EXIT_OK = 0,
    TG_EXIT_RUN_FAILED = 1,
    TG_EXIT_USAGE = 2,
    TG_EXIT_GATE_FAILED = 3,
    TG_EXIT_INCONCLUSIVE = 4,
    TG_EXIT_INTERRUPTED = 130,
} tg_exit;

typedef struct {
    const char *name;
    const char *summary;
    const char *usage;    /* what follows the name */
    const char *examples; /* lines that run as pasted */
    const tg_option_group *groups;
    size_t settings_size;
    size_t most_operands;
    bool takes_yaml_operand; /* which is easily given to --config by mistake */
    /* On failure it fills the error, which the caller prints. */
    tg_exit (*run)(void *settings, const tg_arguments *arguments, tg_error *err);
} tg_command;

/* Parses the arguments that follow the command's name and runs it. */
tg_exit tg_command_run(const tg_command *command, int argc, char *const *argv, tg_error *err);

static inline tg_exit tg_exit_for(const tg_error *err) {
    return err->kind == TG_ERR_USAGE ? TG_EXIT_USAGE : TG_EXIT_RUN_FAILED;
}

/* The same for work that an interrupt may have ended. */
static inline tg_exit tg_exit_unfinished(const tg_error *err) {
    return tg_interrupted() ? TG_EXIT_INTERRUPTED : tg_exit_for(err);
}

/* --max-body and its like, for a tg_limit_set in the settings. The command copies that to tg_limits. */
extern const tg_option tg_limit_options[];
