#include "cli/command.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "cli/config_file.h"

const tg_option tg_limit_options[] = {
    {.name = "max-body",
     .type = TG_OPT_SIZE,
     .offset = offsetof(tg_limit_set, body_bytes),
     .initial = "32MiB",
     .help = "The largest request or reply body"},
    {.name = "max-event",
     .type = TG_OPT_SIZE,
     .offset = offsetof(tg_limit_set, event_bytes),
     .initial = "4MiB",
     .help = "The largest event in a stream"},
    {.name = "max-headers",
     .type = TG_OPT_SIZE,
     .offset = offsetof(tg_limit_set, header_bytes),
     .initial = "64KiB",
     .help = "The largest block of headers"},
    {.name = "max-nesting",
     .type = TG_OPT_COUNT,
     .offset = offsetof(tg_limit_set, nesting),
     .initial = "128",
     .positive = true,
     .most = 2000,
     .help = "The deepest nesting of JSON"},
    {0},
};

static bool apply_config(const tg_command *command, void *settings, tg_arguments *arguments, tg_error *err) {
    if (tg_config_file_apply(arguments->config_path, command->groups, settings, arguments, err)) return true;
    if (command->takes_yaml_operand && !arguments->operands.count)
        tg_error_advise(err, "--config takes a file of flags; name the %s's own file without it: tailgate %s %s",
                        command->name, command->name, arguments->config_path);
    return false;
}

tg_exit tg_command_run(const tg_command *command, int argc, char *const *argv, tg_error *err) {
    void *settings = tg_alloc(1, command->settings_size);
    tg_arguments arguments;
    bool valid = tg_options_parse(command->groups, settings, argc, argv, &arguments, err);
    if (valid && arguments.config_path) valid = apply_config(command, settings, &arguments, err);
    if (valid && arguments.operands.count > command->most_operands) {
        valid = tg_fail(err, TG_ERR_USAGE, NULL, "unexpected argument \"%s\"",
                        arguments.operands.items[command->most_operands]);
        tg_error_advise(err, "the form is: tailgate %s %s; quote a value that holds spaces", command->name,
                        command->usage);
    }
    tg_exit code = valid ? command->run(settings, &arguments, err) : TG_EXIT_USAGE;
    tg_options_deinit(command->groups, settings, &arguments);
    free(settings);
    return code;
}
