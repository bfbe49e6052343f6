/* tailgate(1) in roff, made from the commands' own tables. */
#pragma once

#include "cli/help.h"

tg_help_writer tg_man_page;
