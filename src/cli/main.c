#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "base/library_memory.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/completions.h"
#include "cli/help.h"
#include "cli/man_page.h"
#include "cli/output.h"

static const tg_command *const commands[] = {
    &tg_demo_command,      &tg_bench_command,
    &tg_capacity_command,  &tg_report_command,
    &tg_compare_command,   &tg_diagnose_command,
    &tg_trace_command,     &tg_serve_command,
    &tg_monitor_command,   &tg_index_command,
    &tg_recommend_command, &tg_experiment_command,
    &tg_sim_command,       NULL,
};

static bool has_argument(int argc, char **argv, const char *wanted) {
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], wanted) == 0) return true;
    return false;
}

static const tg_command *find_command(const char *name, tg_error *err) {
    tg_nearest nearest = {.typed = tg_slice_of(name)};
    for (const tg_command *const *command = commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0) return *command;
        tg_nearest_offer(&nearest, (*command)->name);
    }
    tg_error_set(err, TG_ERR_USAGE, "tailgate --help lists the commands", "unknown command \"%.*s\"",
                 (int)strcspn(name, "="), name);
    if (nearest.best) tg_error_advise(err, "did you mean tailgate %s?", nearest.best);
    return NULL;
}

static tg_help_writer *find_help_form(const char *flag, tg_error *err) {
    static const struct {
        const char *flag;
        tg_help_writer *write;
    } forms[] = {
        {"--help", tg_help_overview},    {"-h", tg_help_overview},        {"--markdown", tg_help_markdown},
        {"--man", tg_man_page},          {"--bash", tg_bash_completions}, {"--zsh", tg_zsh_completions},
        {"--fish", tg_fish_completions},
    };
    for (size_t i = 0; i < TG_COUNT(forms); i++)
        if (strcmp(forms[i].flag, flag) == 0) return forms[i].write;
    tg_error_set(err, TG_ERR_USAGE, "help takes a command, --man, --markdown, --bash, --zsh or --fish",
                 "unknown flag %.*s", (int)strcspn(flag, "="), flag);
    return NULL;
}

static tg_exit dispatch(int argc, char **argv, tg_error *err) {
    bool help_first = argc > 1 && strcmp(argv[1], "help") == 0;
    bool wants_help = argc == 1 || help_first || has_argument(argc, argv, "--help") || has_argument(argc, argv, "-h");
    int name_index = help_first ? 2 : 1;
    const char *name = name_index < argc ? argv[name_index] : "--help";

    tg_buf text = {0};
    if (strcmp(name, "--version") == 0 || strcmp(name, "version") == 0) {
        tg_buf_add_str(&text, "tailgate " TG_VERSION "\n");
    } else if (wants_help && name[0] == '-') {
        tg_help_writer *write_form = help_first ? find_help_form(name, err) : tg_help_overview;
        if (!write_form) return TG_EXIT_USAGE;
        write_form(commands, &text);
    } else {
        const tg_command *command = find_command(name, err);
        if (!command) return TG_EXIT_USAGE;
        if (!wants_help) return tg_command_run(command, argc - 2, argv + 2, err);
        tg_help_command(command, &text);
    }
    tg_output_result(&text);
    return TG_EXIT_OK;
}

/* Otherwise a socket or a run's file would get a closed stream's number, and what is meant for that stream. */
static void fill_closed_streams(void) {
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) != fd) return;
}

int main(int argc, char **argv) {
    tg_library_memory_init();
    fill_closed_streams();
    /* A closed socket or a file size limit shows as a failed write, which is reported. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL); /* Where our parent left it ignored, the kernel would drop our commands' exit codes. */

    tg_error err = {0};
    tg_exit code = dispatch(argc, argv, &err);
    if (!err.kind && !tg_output_finish(&err) && code != TG_EXIT_GATE_FAILED) code = TG_EXIT_RUN_FAILED;
    if (err.kind) tg_output_error(&err, code != TG_EXIT_USAGE && has_argument(argc, argv, "--json"));
    return (int)code;
}
