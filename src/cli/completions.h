/* Completion scripts for the shells, made from the commands' own tables. Each can be sourced, or installed. */
#pragma once

#include "cli/help.h"

tg_help_writer tg_bash_completions, tg_zsh_completions, tg_fish_completions;
