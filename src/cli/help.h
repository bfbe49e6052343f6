/* Help texts, made from the commands' own tables. */
#pragma once

#include "base/buf.h"
#include "cli/command.h"

#define TG_PURPOSE "measures, explains and enforces latency budgets for LLM calls"
#define TG_EXIT_CODES                                                                                                  \
    "0 ok, 1 the run failed, 2 bad usage or input, 3 a gate failed,\n4 a gate is inconclusive, 130 interrupted.\n"

/* Writes a text about all the commands, which end with NULL. */
typedef void tg_help_writer(const tg_command *const *commands, tg_buf *out);

tg_help_writer tg_help_overview;
/* docs/commands.md. */
tg_help_writer tg_help_markdown;
void tg_help_command(const tg_command *command, tg_buf *out);

/* Walks the flags that a command accepts, each once, and --config last. Start with only `command` set. */
typedef struct {
    const tg_command *command;
    const tg_option *option;
    const char *heading; /* NULL unless a new one stands before this flag */
    const tg_option_group *group;
} tg_flag_walk;
bool tg_flag_walk_next(tg_flag_walk *walk);

/* As in FILE. Not for a TG_OPT_FLAG. */
const char *tg_help_value_name(const tg_option *option);
/* The flag's help, with its choices and its default. */
void tg_help_add_meaning(const tg_option *option, tg_buf *out);
