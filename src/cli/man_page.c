#include "cli/man_page.h"

/* The day of this version's release. It is fixed, so that two builds give the same page. */
#define PAGE_DATE "2026-12-25"

static const char ending[] =
    ".SH EXIT STATUS\n" TG_EXIT_CODES ".SH ENVIRONMENT\n"
    ".TP\n.BR OPENAI_API_KEY \", \" ANTHROPIC_API_KEY\n"
    "The key for that provider's own host and for loopback, where no other variable is named.\n"
    ".TP\n.BR https_proxy \", \" http_proxy \", \" no_proxy\nThe proxies to use, and the hosts that need none.\n"
    ".TP\n.B OTEL_*\nWhere spans go, as for any OpenTelemetry exporter.\n"
    ".TP\n.B NO_COLOR\nTurns colour off.\n"
    ".SH SEE ALSO\nThe whole manual is installed beside this page, and starts at\n.IR share/doc/tailgate/README.md .\n";

/* Roff would otherwise set dashes and quotes in forms that a shell does not take when they are pasted. */
static void add_text(tg_slice text, tg_buf *out) {
    static const char *const escapes[UINT8_MAX + 1] = {
        ['-'] = "\\-",   ['\\'] = "\\e",  ['\''] = "\\(aq", ['"'] = "\\(dq",
        ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha"};
    if (text.len && text.ptr[0] == '.') tg_buf_add_str(out, "\\&");
    for (size_t i = 0; i < text.len; i++) {
        const char *escape = escapes[(uint8_t)text.ptr[i]];
        if (escape)
            tg_buf_add_str(out, escape);
        else
            tg_buf_add_char(out, text.ptr[i]);
    }
}

static void add_between(const char *before, const char *text, const char *after, tg_buf *out) {
    tg_buf_add_str(out, before);
    add_text(tg_slice_of(text), out);
    tg_buf_add_str(out, after);
}

static void add_option(const tg_option *option, tg_buf *out) {
    add_between(".TP\n\\fB\\-\\-", option->name, "\\fR", out);
    if (option->type != TG_OPT_FLAG) add_between(" \\fI", tg_help_value_name(option), "\\fR", out);
    tg_buf meaning = {0};
    tg_help_add_meaning(option, &meaning);
    add_between("\n", tg_buf_str(&meaning), "\n", out);
    tg_buf_deinit(&meaning);
}

static void add_command(const tg_command *command, tg_buf *out) {
    tg_buf_printf(out, ".SS %s\n.B tailgate %s\n", command->name, command->name);
    add_between("", command->usage, "\n", out);
    add_between(".PP\n", command->summary, ".\n", out);
    for (tg_flag_walk walk = {.command = command}; tg_flag_walk_next(&walk) && walk.option != &tg_config_option;) {
        if (walk.heading) add_between(".PP\n", walk.heading, ":\n", out);
        add_option(walk.option, out);
    }
    tg_buf_add_str(out, ".PP\nExamples:\n");
    for (tg_slice rest = tg_slice_of(command->examples), line; tg_slice_cut(&rest, '\n', &line);) {
        tg_buf_add_str(out, ".IP\n");
        add_text(line, out);
        tg_buf_add_char(out, '\n');
    }
}

void tg_man_page(const tg_command *const *commands, tg_buf *out) {
    tg_buf_add_str(out, ".TH TAILGATE 1 " PAGE_DATE " \"Tailgate " TG_VERSION "\" \"User Commands\"\n.nh\n.ad l\n"
                        ".SH NAME\ntailgate \\- " TG_PURPOSE "\n"
                        ".SH SYNOPSIS\n.B tailgate\n.I COMMAND\n.RI [ FLAGS ]\n"
                        ".SH DESCRIPTION\nTailgate " TG_PURPOSE ".\n"
                        "Results go to standard output; progress, warnings and errors go to standard error.\n");
    for (const tg_command *const *command = commands; *command; command++) {
        add_between(".TP 12\n.B ", (*command)->name, "\n", out);
        add_between("", (*command)->summary, "\n", out);
    }
    tg_buf_add_str(out, ".SH OPTIONS\nA command takes these, unless it has a flag of the same name.\n");
    add_option(&tg_config_option, out);
    tg_buf_add_str(out, ".TP\n.B \\-\\-help\nShow the command's flags and examples\n.SH COMMANDS\n");
    for (; *commands; commands++) add_command(*commands, out);
    tg_buf_add_str(out, ending);
}
