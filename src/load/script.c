#include "load/script.h"

#include <errno.h>
#include <signal.h>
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

bool tg_script_wait(tg_script *script, int64_t deadline_at_ns, bool (*may_go_on)(void *user), void *user) {
    while (waitpid(script->child, &script->status, WNOHANG) == 0) {
        tg_pause_between_glances();
        if (may_go_on(user) && tg_now_ns() < deadline_at_ns) continue;
        kill(script->in_own_group ? -script->child : script->child, SIGKILL);
        waitpid(script->child, &script->status, 0);
        return false;
    }
    return true;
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
