#include "cli/help.h"

enum { HELP_COLUMN = 30, LINE_WIDTH = 100 };

void tg_help_overview(const tg_command *const *commands, tg_buf *out) {
    tg_buf_add_str(out, "Tailgate " TG_PURPOSE ".\n\n"
                        "Usage: tailgate COMMAND [FLAGS]\n\nCommands:\n");
    for (; *commands; commands++) tg_buf_printf(out, "  %-10s %s\n", (*commands)->name, (*commands)->summary);
    tg_buf_add_str(out, "\nExamples:\n  tailgate demo\n  tailgate bench --help\n\n"
                        "tailgate help --man prints the manual page; --bash, --zsh and --fish print completions.\n\n"
                        "Exit codes: " TG_EXIT_CODES);
}

const char *tg_help_value_name(const tg_option *option) {
    static const char *const type_names[] = {
        [TG_OPT_TEXT] = "TEXT", [TG_OPT_LIST] = "TEXT", [TG_OPT_COUNT] = "N",     [TG_OPT_DURATION] = "TIME",
        [TG_OPT_SIZE] = "SIZE", [TG_OPT_NUMBER] = "X",  [TG_OPT_SHARE] = "SHARE", [TG_OPT_CHOICE] = "NAME"};
    return option->value_name ? option->value_name : type_names[option->type];
}

void tg_help_add_meaning(const tg_option *option, tg_buf *out) {
    tg_buf_add_str(out, option->help);
    for (size_t i = 0; option->choices && option->choices[i]; i++)
        tg_buf_printf(out, "%s%s", i == 0 ? ": " : option->choices[i + 1] ? ", " : " or ", option->choices[i]);
    if (option->type == TG_OPT_LIST) tg_buf_add_str(out, " (repeatable)");
    if (option->initial) tg_buf_printf(out, " (default %s)", option->initial);
}

static void add_option(const tg_option *option, tg_buf *out) {
    size_t line_start = out->len;
    tg_buf_printf(out, "  --%s", option->name);
    if (option->type != TG_OPT_FLAG) tg_buf_printf(out, " %s", tg_help_value_name(option));
    tg_buf meaning = {0};
    tg_help_add_meaning(option, &meaning);
    tg_slice rest = tg_buf_slice(&meaning), word;
    while (rest.len) {
        tg_slice_cut(&rest, ' ', &word);
        bool flag_overflows = word.ptr == meaning.ptr && out->len - line_start >= HELP_COLUMN;
        if (flag_overflows || out->len - line_start + 1 + word.len > LINE_WIDTH) {
            tg_buf_add_char(out, '\n');
            line_start = out->len;
        }
        do tg_buf_add_char(out, ' ');
        while (out->len - line_start < HELP_COLUMN);
        tg_buf_add(out, word);
    }
    tg_buf_add_char(out, '\n');
    tg_buf_deinit(&meaning);
}

/* Of two flags with one name, the first is the one that is parsed. */
static bool is_shadowed(const tg_flag_walk *walk) {
    for (const tg_option_group *group = walk->command->groups; group < walk->group; group++)
        for (const tg_option *earlier = group->options; earlier->name; earlier++)
            if (strcmp(earlier->name, walk->option->name) == 0) return true;
    return false;
}

static void enter_group(tg_flag_walk *walk, const tg_option_group *group) {
    walk->group = group;
    walk->option = group->options ? group->options : &tg_config_option;
    const char *title = group->options ? group->title : "For every command";
    if (title) walk->heading = title;
}

bool tg_flag_walk_next(tg_flag_walk *walk) {
    walk->heading = NULL;
    do {
        if (walk->option == &tg_config_option) return false;
        if (walk->option)
            walk->option++;
        else
            enter_group(walk, walk->command->groups);
        while (!walk->option->name) enter_group(walk, walk->group + 1);
    } while (is_shadowed(walk));
    return true;
}

void tg_help_command(const tg_command *command, tg_buf *out) {
    tg_buf_printf(out, "%s.\n\nUsage: tailgate %s %s\n", command->summary, command->name, command->usage);
    for (tg_flag_walk walk = {.command = command}; tg_flag_walk_next(&walk);) {
        if (walk.heading) tg_buf_printf(out, "\n%s:\n", walk.heading);
        add_option(walk.option, out);
    }
    tg_buf_add_str(out, "\nExamples:\n");
    for (tg_slice rest = tg_slice_of(command->examples), line; tg_slice_cut(&rest, '\n', &line);)
        tg_buf_printf(out, "  %.*s\n", TG_SLICE_ARG(line));
}

void tg_help_markdown(const tg_command *const *commands, tg_buf *out) {
    tg_buf_add_str(out, "# Commands\n\nThis page is the output of `tailgate help --markdown`.\n");
    for (; *commands; commands++) {
        tg_buf_printf(out, "\n## %s\n\n```text\n", (*commands)->name);
        tg_help_command(*commands, out);
        tg_buf_add_str(out, "```\n");
    }
}
