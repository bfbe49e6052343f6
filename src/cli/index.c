#include "cli/commands.h"

static tg_exit run(void *settings, const tg_arguments *arguments, tg_error *err) {
    (void)settings;
    (void)arguments;
    tg_error_set(err, TG_ERR_USAGE, NULL, "this command is not built yet");
    return TG_EXIT_USAGE;
}

static const tg_option_group groups[] = {{0}};

const tg_command tg_index_command = {.name = "index",
                                     .summary = "Not built yet",
                                     .usage = "",
                                     .examples = "",
                                     .groups = groups,
                                     .settings_size = 1,
                                     .run = run};
