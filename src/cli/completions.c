#include "cli/completions.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

typedef enum { VALUE_NONE, VALUE_FREE, VALUE_CHOICE, VALUE_FILE, VALUE_FOLDER, VALUE_VARIABLE } value_kind;

static value_kind kind_of(const tg_option *option) {
    if (option->type == TG_OPT_FLAG) return VALUE_NONE;
    const char *form = tg_help_value_name(option), *last_word = strrchr(option->name, '-');
    if (option->choices || strspn(form, LOWER_CASE "|") == strlen(form)) return VALUE_CHOICE;
    if (strstr(form, "FILE") && !strstr(form, "@FILE")) return VALUE_FILE;
    if (strstr(form, "FOLDER")) return VALUE_FOLDER;
    return last_word && strcmp(last_word, "-env") == 0 ? VALUE_VARIABLE : VALUE_FREE;
}

/* With spaces between. A value name in lower case, as in sse|json, is a list of choices too. */
static void add_choices(const tg_option *option, tg_buf *out) {
    if (option->choices)
        for (size_t i = 0; option->choices[i]; i++) tg_buf_printf(out, "%s%s", i ? " " : "", option->choices[i]);
    else
        for (const char *at = option->value_name; *at; at++) tg_buf_add_char(out, (char)(*at == '|' ? ' ' : *at));
}

/* A form of the usage that starts with a word in lower case, as in "FILE | show DIR", is a subcommand. */
static tg_buf subcommands_of(const tg_command *command) {
    tg_buf words = {0};
    for (tg_slice rest = tg_slice_of(command->usage), form; rest.len;) {
        tg_slice_cut(&rest, '|', &form);
        form = tg_slice_trim(form);
        int length = form.len ? (int)strspn(form.ptr, LOWER_CASE) : 0;
        if (length) tg_buf_printf(&words, "%s%.*s", words.len ? " " : "", length, form.ptr);
    }
    return words;
}

/* For a place between single quotes. `special` are the characters that need a backslash there. */
static void add_quoted(const char *text, const char *special, tg_buf *out) {
    for (; *text; text++) {
        if (*text == '\'')
            tg_buf_add_str(out, "'\\''");
        else
            tg_buf_printf(out, "%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

/* Bash splits --flag=value into three words. It fills in files and folders itself when nothing else is offered. */
static const char bash_start[] =
    "_tailgate() {\n"
    "    local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} flags= words= paths=\n"
    "    [[ $word == = ]] && word=\n"
    "    [[ $before == = ]] && before=${COMP_WORDS[COMP_CWORD - 2]}\n"
    "    case $COMP_CWORD:${COMP_WORDS[1]} in\n";
static const char bash_end[] = "    esac\n"
                               "    [[ $word == -* ]] && words=$flags paths=\n"
                               "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
                               "    [[ -z $paths ]] || compopt -o \"$paths\" 2>/dev/null\n"
                               "}\n"
                               "complete -F _tailgate tailgate\n";

static void add_bash_command(const tg_command *command, tg_buf *out) {
    static const char *const offers[] = {[VALUE_FREE] = "",
                                         [VALUE_FILE] = "paths=default",
                                         [VALUE_FOLDER] = "paths=dirnames",
                                         [VALUE_VARIABLE] = "words=$(compgen -e)"};
    tg_buf flags = {0}, subcommands = subcommands_of(command);
    tg_buf_printf(out, "    *:%s)\n        case $before in\n", command->name);
    for (tg_flag_walk walk = {.command = command}; tg_flag_walk_next(&walk);) {
        tg_buf_printf(&flags, "--%s ", walk.option->name);
        value_kind kind = kind_of(walk.option);
        if (kind == VALUE_NONE) continue;
        tg_buf_printf(out, "        --%s) %s", walk.option->name, kind == VALUE_CHOICE ? "words='" : offers[kind]);
        if (kind == VALUE_CHOICE) add_choices(walk.option, out);
        tg_buf_add_str(out, kind == VALUE_CHOICE ? "' ;;\n" : " ;;\n");
    }
    tg_buf_printf(out, "        *)\n            flags='%s--help'\n            %s\n", tg_buf_str(&flags),
                  command->most_operands ? "paths=default" : "words=$flags");
    if (subcommands.len)
        tg_buf_printf(out, "            ((COMP_CWORD > 2)) || words=\"%s $(compgen -f -X '!*.y*ml' -- \"$word\")\"\n",
                      tg_buf_str(&subcommands));
    tg_buf_add_str(out, "            ;;\n        esac\n        ;;\n");
    tg_buf_deinit(&flags);
    tg_buf_deinit(&subcommands);
}

void tg_bash_completions(const tg_command *const *commands, tg_buf *out) {
    tg_buf_printf(out, "# The output of tailgate help --bash.\n%s", bash_start);
    tg_buf_add_str(out, "    1:* | 2:help) flags='--help --version' words='help");
    for (const tg_command *const *command = commands; *command; command++) tg_buf_printf(out, " %s", (*command)->name);
    tg_buf_add_str(out, "' ;;\n");
    for (; *commands; commands++) add_bash_command(*commands, out);
    tg_buf_add_str(out, bash_end);
}

static void add_zsh_option(const tg_option *option, tg_buf *out) {
    static const char *const actions[] = {[VALUE_FREE] = " ",
                                          [VALUE_CHOICE] = "(",
                                          [VALUE_FILE] = "_files",
                                          [VALUE_FOLDER] = "_files -/",
                                          [VALUE_VARIABLE] = "_parameters -g \"*export*\""};
    value_kind kind = kind_of(option);
    tg_buf_printf(out, " \\\n            '%s--%s%s[", option->type == TG_OPT_LIST ? "*" : "", option->name,
                  kind == VALUE_NONE ? "" : "=");
    add_quoted(option->help, "[]\\", out);
    tg_buf_add_char(out, ']');
    if (kind != VALUE_NONE) {
        tg_buf_add_char(out, ':');
        add_quoted(tg_help_value_name(option), ":\\", out);
        tg_buf_printf(out, ":%s", actions[kind]);
    }
    if (kind == VALUE_CHOICE) add_choices(option, out);
    tg_buf_add_str(out, kind == VALUE_CHOICE ? ")'" : "'");
}

static void add_zsh_command(const tg_command *command, tg_buf *out) {
    tg_buf subcommands = subcommands_of(command);
    tg_buf_printf(out, "    %s)\n        _arguments '--help[Show the flags and examples]'", command->name);
    if (subcommands.len) tg_buf_printf(out, " '1:subcommand or file:{compadd %s; _files}'", tg_buf_str(&subcommands));
    if (command->most_operands) tg_buf_add_str(out, " '*:file:_files'");
    for (tg_flag_walk walk = {.command = command}; tg_flag_walk_next(&walk);) add_zsh_option(walk.option, out);
    tg_buf_add_str(out, "\n        ;;\n");
    tg_buf_deinit(&subcommands);
}

void tg_zsh_completions(const tg_command *const *commands, tg_buf *out) {
    tg_buf_add_str(out, "#compdef tailgate\n# The output of tailgate help --zsh.\n_tailgate() {\n"
                        "    local -a names=(\n        'help:Show the flags and examples of a command'\n");
    for (const tg_command *const *command = commands; *command; command++) {
        tg_buf_printf(out, "        '%s:", (*command)->name);
        add_quoted((*command)->summary, "", out);
        tg_buf_add_str(out, "'\n");
    }
    tg_buf_add_str(out, "    )\n"
                        "    if ((CURRENT == 2)) || [[ $CURRENT:$words[2] == 3:help ]]; then\n"
                        "        _describe command names\n        return\n    fi\n"
                        "    shift words\n    ((CURRENT--))\n    case $words[1] in\n");
    for (; *commands; commands++) add_zsh_command(*commands, out);
    tg_buf_add_str(out,
                   "    esac\n}\n"
                   "if [[ $funcstack[1] == _tailgate ]]; then _tailgate \"$@\"; else compdef _tailgate tailgate; fi\n");
}

static void add_fish_description(const char *text, tg_buf *out) {
    tg_buf_add_str(out, " -d '");
    add_quoted(text, "\\", out);
    tg_buf_add_str(out, "'\n");
}

static void add_fish_command(const tg_command *command, tg_buf *out) {
    static const char *const offers[] = {[VALUE_NONE] = "",
                                         [VALUE_FREE] = " -x",
                                         [VALUE_CHOICE] = " -xa '",
                                         [VALUE_FILE] = " -rF",
                                         [VALUE_FOLDER] = " -xa '(__fish_complete_directories)'",
                                         [VALUE_VARIABLE] = " -xa '(set --names --export)'"};
    const char *name = command->name;
    tg_buf subcommands = subcommands_of(command);
    tg_buf_printf(out, "\ncomplete -c tailgate -n '__tailgate_after \"( help)?\"' -a %s", name);
    add_fish_description(command->summary, out);
    if (subcommands.len)
        tg_buf_printf(out, "complete -c tailgate -n '__tailgate_after \" %s\"' -a '%s'\n", name,
                      tg_buf_str(&subcommands));
    if (command->most_operands) tg_buf_printf(out, "complete -c tailgate -n '__tailgate_in %s' -F\n", name);
    for (tg_flag_walk walk = {.command = command}; tg_flag_walk_next(&walk);) {
        value_kind kind = kind_of(walk.option);
        tg_buf_printf(out, "complete -c tailgate -n '__tailgate_in %s' -l %s%s", name, walk.option->name, offers[kind]);
        if (kind == VALUE_CHOICE) {
            add_choices(walk.option, out);
            tg_buf_add_char(out, '\'');
        }
        add_fish_description(walk.option->help, out);
    }
    tg_buf_deinit(&subcommands);
}

void tg_fish_completions(const tg_command *const *commands, tg_buf *out) {
    tg_buf_add_str(out,
                   "# The output of tailgate help --fish.\n"
                   "function __tailgate_after\n"
                   "    string join ' ' -- (commandline -opc) | string match -qr \"^\\S+$argv\\$\"\nend\n"
                   "function __tailgate_in\n    __tailgate_after \" $argv( .*)?\"\nend\n"
                   "complete -c tailgate -f\n"
                   "complete -c tailgate -l help -d 'Show the flags and examples'\n"
                   "complete -c tailgate -n __tailgate_after -a help -d 'Show the flags and examples of a command'\n");
    for (; *commands; commands++) add_fish_command(*commands, out);
}
