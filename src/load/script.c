#include "load/script.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/secret.h"
#include "base/text.h"

/* Far more than is shown, so that a key which the cut would halve is still found whole. */
enum { READ_BACK_BYTES = 16384 };

void tg_pause_between_glances(void) {
    struct timespec span = tg_ns_timespec(TG_GLANCE_NS);
    nanosleep(&span, NULL);
}

int tg_script_start(tg_script *script, tg_shell_order order) {
    *script = (tg_script){.output = tmpfile(), .in_own_group = order.in_own_group};
    if (!script->output) return errno;
    order.output_fd = order.error_fd = fileno(script->output);
    return tg_shell_start(&order, &script->child);
}

/* 0 where it is unknown. */
static pid_t parent_of(pid_t process) {
    char path[32], line[128];
    snprintf(path, sizeof path, "/proc/%d/stat", (int)process);
    FILE *file = fopen(path, "re");
    if (!file) return 0;
    line[fread(line, 1, sizeof line - 1, file)] = '\0';
    (void)fclose(file);
    const char *name_end = strrchr(line, ')'); /* "PID (NAME) STATE PARENT", and a name may hold anything. */
    return name_end && strlen(name_end) > strlen(") S ") ? (pid_t)strtol(name_end + strlen(") S "), NULL, 10) : 0;
}

/* For a script in our own group, where it must be to ask for a password at the terminal. Each process is stopped
 * first, so that it starts no further one and its children keep their ids. */
static void kill_with_descendants(pid_t process) { /* NOLINT(misc-no-recursion): as deep as the script nests */
    DIR *all = kill(process, SIGSTOP) == 0 ? opendir("/proc") : NULL;
    for (const struct dirent *entry; all && (entry = readdir(all));) {
        pid_t other = (pid_t)strtol(entry->d_name, NULL, 10);
        if (other > 0 && parent_of(other) == process) kill_with_descendants(other);
    }
    if (all) closedir(all);
    kill(process, SIGKILL);
}

bool tg_script_wait(tg_script *script, int64_t deadline_at_ns, bool (*may_go_on)(void *user), void *user) {
    pid_t ended;
    while ((ended = waitpid(script->child, &script->status, WNOHANG)) == 0) {
        tg_pause_between_glances();
        if (may_go_on(user) && tg_now_ns() < deadline_at_ns) continue;
        if (script->in_own_group)
            kill(-script->child, SIGKILL);
        else
            kill_with_descendants(script->child);
        waitpid(script->child, &script->status, 0);
        return false;
    }
    return ended > 0;
}

void tg_script_deinit(tg_script *script) {
    if (script->output) (void)fclose(script->output);
}

tg_script_words tg_script_last_words(const tg_script *script) {
    tg_script_words words = {""};
    struct stat file;
    if (!script->output || fstat(fileno(script->output), &file) != 0) return words;
    char tail[READ_BACK_BYTES];
    ssize_t length = pread(fileno(script->output), tail, sizeof tail, tg_max(0, file.st_size - READ_BACK_BYTES));
    tg_buf redacted = {0}, line = {0};
    tg_secret_add_redacted(&redacted, tg_slice_trim((tg_slice){tail, (size_t)tg_max(0, length)}));
    tg_text_add_printable(&line, tg_buf_slice(&redacted));
    tg_slice rest = tg_buf_slice(&line);
    while (rest.len >= sizeof words.text) tg_utf8_take(&rest);
    tg_slice_copy(rest, words.text, sizeof words.text);
    tg_buf_deinit(&redacted);
    tg_buf_deinit(&line);
    return words;
}
