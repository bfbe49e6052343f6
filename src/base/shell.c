#include "base/shell.h"
#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/texts.h"

static bool is_replaced(const char *entry, const char *const *variables) {
    for (; variables && *variables; variables++)
        if (strncmp(entry, *variables, strcspn(*variables, "=") + 1) == 0) return true;
    return false;
}

static tg_texts environment_with(const char *const *variables) {
    tg_texts all = {0};
    for (char **entry = environ; *entry; entry++)
        if (!is_replaced(*entry, variables)) tg_texts_add(&all, *entry);
    for (; variables && *variables; variables++) tg_texts_add(&all, *variables);
    tg_texts_add(&all, NULL);
    return all;
}

/* A command that ran without one of its actions would write to our streams, or in the wrong folder. */
static void require_added(int status) {
    if (status == ENOMEM) tg_out_of_memory();
}

static void describe_files(const tg_shell_order *order, posix_spawn_file_actions_t *files) {
    posix_spawn_file_actions_init(files);
    if (order->input_fd < 0)
        require_added(posix_spawn_file_actions_addopen(files, STDIN_FILENO, "/dev/null", O_RDONLY, 0));
    else
        require_added(posix_spawn_file_actions_adddup2(files, order->input_fd, STDIN_FILENO));
    require_added(posix_spawn_file_actions_adddup2(files, order->output_fd, STDOUT_FILENO));
    require_added(posix_spawn_file_actions_adddup2(files, order->error_fd, STDERR_FILENO));
    if (order->folder) require_added(posix_spawn_file_actions_addchdir_np(files, order->folder));
}

static void describe_signals(const tg_shell_order *order, posix_spawnattr_t *attributes) {
    sigset_t none, ignored_here;
    sigemptyset(&none);
    sigemptyset(&ignored_here);
    sigaddset(&ignored_here, SIGPIPE);
    sigaddset(&ignored_here, SIGXFSZ);
    posix_spawnattr_init(attributes);
    posix_spawnattr_setsigdefault(attributes, &ignored_here);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setflags(attributes, (short)(POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
                                                 (order->in_own_group ? POSIX_SPAWN_SETPGROUP : 0)));
}

int tg_shell_start(const tg_shell_order *order, pid_t *child) {
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    describe_files(order, &files);
    describe_signals(order, &attributes);
    tg_texts environment = environment_with(order->variables);
    char *const arguments[] = {(char *)"sh", (char *)"-c", (char *)order->command, NULL};
    int status = posix_spawn(child, "/bin/sh", &files, &attributes, arguments, (char *const *)environment.items);
    free((void *)environment.items);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return status;
}

tg_shell_ending tg_shell_describe(int status) {
    tg_shell_ending ending;
    snprintf(ending.text, sizeof ending.text, "%s %d", WIFEXITED(status) ? "exit code" : "signal",
             WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    return ending;
}
