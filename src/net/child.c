#include "net/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/child_groups.h"
#include "base/clock.h"
#include "base/limits.h"
#include "base/list.h"
#include "base/numbers.h"
#include "base/path.h"
#include "base/secret.h"
#include "base/shell.h"
#include "base/units.h"
#include "format/json_scan.h"

enum { INPUT, OUTPUT, ERRORS, PIPE_COUNT, KEPT_ERROR_BYTES = 8192, SHOWN_ERROR_BYTES = 400 };
static const int64_t starting_ns = 60 * TG_SECOND, ending_ns = TG_SECOND, glance_ns = 2 * TG_MS;
static const char protocol[] =
    "for each line on stdin it must print one line of JSON and flush; other output belongs on stderr";

typedef struct {
    tg_link link;
    tg_buf line;
    size_t written;
    int64_t asked_at_ns, sent_at_ns;
    bool found_all_busy; /* so its time until it was sent is a wait for a copy, and not for the loop */
    tg_child_cb *on_answer;
    void *user;
} question;

typedef struct {
    tg_link link;
    tg_child *child;
    pid_t pid;
    int fds[PIPE_COUNT];
    uv_poll_t polls[PIPE_COUNT];
    int open_polls;
    question *question; /* NULL while it is free */
    int64_t answers;
    tg_buf output, errors;
    tg_timer timer;
    int64_t ends_by_ns; /* 0 until it has closed its output */
} copy;

struct tg_child {
    tg_loop *loop;
    tg_child_settings settings;
    tg_link waiting, copies;
    int64_t copy_count, open_questions;
    tg_timer dispatch;
};

static void free_question(question *asked) {
    if (!asked) return;
    tg_buf_deinit(&asked->line);
    free(asked);
}

static void dispatch_soon(tg_child *child) { tg_timer_start(child->loop, &child->dispatch, tg_now_ns()); }

static void answer(tg_child *child, question *asked, tg_child_answer given) {
    given.waited_ns = asked->found_all_busy ? asked->sent_at_ns - asked->asked_at_ns : 0;
    given.took_ns = tg_now_ns() - asked->asked_at_ns - given.waited_ns;
    child->open_questions--;
    dispatch_soon(child);
    asked->on_answer(asked->user, &given);
    free_question(asked);
}

static void on_poll_closed(uv_handle_t *handle) {
    copy *self = handle->data;
    if (--self->open_polls) return;
    tg_buf_deinit(&self->output);
    tg_buf_deinit(&self->errors);
    free(self);
}

static void close_pipe(copy *self, int pipe) {
    if (self->fds[pipe] < 0) return;
    uv_close((uv_handle_t *)&self->polls[pipe], on_poll_closed);
    close(self->fds[pipe]);
    self->fds[pipe] = -1;
}

/* It is not reaped yet, so the number of its group stays its own. */
static bool has_ended(const copy *self) {
    siginfo_t info = {0};
    return waitid(P_PID, (id_t)self->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

/* Gives what waitpid says. Its memory lasts until the loop's next turn. */
static int end_copy(copy *self) {
    int status = 0;
    kill(-self->pid, SIGKILL);
    tg_child_groups_remove(self->pid);
    waitpid(self->pid, &status, 0);
    for (int pipe = 0; pipe < PIPE_COUNT; pipe++) close_pipe(self, pipe);
    tg_timer_stop(self->child->loop, &self->timer);
    tg_link_remove(&self->link);
    self->child->copy_count--;
    return status;
}

/* False at the pipe's end. */
static bool read_some(int fd, tg_buf *into) {
    ssize_t count = read(fd, tg_buf_reserve(into, TG_READ_BYTES), TG_READ_BYTES);
    if (count > 0) into->len += (size_t)count;
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

static void read_errors(copy *self) {
    if (self->fds[ERRORS] >= 0 && !read_some(self->fds[ERRORS], &self->errors)) close_pipe(self, ERRORS);
    if (self->errors.len > KEPT_ERROR_BYTES) tg_buf_drop(&self->errors, self->errors.len - KEPT_ERROR_BYTES);
}

/* Keys go before the text is cut, or half of one might stay. */
static void quote_errors(const copy *self, char *out, size_t size) {
    tg_buf clean = {0};
    tg_secret_add_redacted(&clean, tg_slice_trim(tg_buf_slice(&self->errors)));
    tg_safe_copy(tg_slice_after(tg_buf_slice(&clean), clean.len >= size ? clean.len - size + 1 : 0), out, size);
    tg_buf_deinit(&clean);
}

/* For a copy that has been ended. */
static void fail(copy *self, const char *remedy, const char *what, const char *detail) {
    char errors[SHOWN_ERROR_BYTES];
    quote_errors(self, errors, sizeof errors);
    tg_error problem;
    tg_error_set(&problem, TG_ERR_RUN, remedy, "%s %s%s%s%s", self->child->settings.name, what, detail,
                 *errors ? "; its stderr ends with: " : "", errors);
    if (self->question) answer(self->child, self->question, (tg_child_answer){&problem, .was_first = !self->answers});
    dispatch_soon(self->child);
}

static void refuse_output(copy *self, const char *what, tg_slice output) {
    char shown[100];
    tg_safe_copy(tg_slice_trim(output), shown, sizeof shown);
    end_copy(self);
    fail(self, protocol, what, shown);
}

static void report_end(copy *self) {
    read_errors(self);
    int status = end_copy(self);
    bool cannot_run = WIFEXITED(status) && (WEXITSTATUS(status) == 126 || WEXITSTATUS(status) == 127);
    fail(self, cannot_run ? "check its path, its #! line, and that it is executable (chmod +x)" : protocol,
         "ended without an answer, with ", tg_shell_describe(status).text);
}

static void on_timer(tg_timer *timer) {
    copy *self = TG_OWNER(timer, copy, timer);
    int64_t now_ns = tg_now_ns();
    if (!self->ends_by_ns) {
        end_copy(self);
        fail(self, protocol, "gave no answer within ",
             tg_show_ms(tg_ns_to_ms(timer->due_at_ns - self->question->sent_at_ns)).text);
    } else if (has_ended(self) || now_ns >= self->ends_by_ns) {
        report_end(self);
    } else {
        tg_timer_start(self->child->loop, timer, now_ns + glance_ns);
    }
}

static void take_answer(copy *self) {
    tg_slice rest = tg_buf_slice(&self->output), line = TG_LIT("");
    while (!line.len) {
        if (!tg_slice_cut(&rest, '\n', &line)) return;
        line = tg_slice_trim(line);
    }
    if (!tg_json_valid(line)) {
        refuse_output(self, "printed a line that is not JSON: ", line);
    } else if (tg_slice_trim(rest).len) {
        refuse_output(self, "printed more than one line for a task: ", rest);
    } else {
        question *asked = self->question;
        self->question = NULL;
        tg_timer_stop(self->child->loop, &self->timer);
        answer(self->child, asked, (tg_child_answer){.json = line, .was_first = !self->answers++});
        self->output.len = 0;
    }
}

static void on_output(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    copy *self = poll->data;
    bool goes_on = read_some(self->fds[OUTPUT], &self->output);
    if (!goes_on) tg_buf_add_char(&self->output, '\n');
    if (self->output.len > (size_t)tg_limits.body_bytes)
        refuse_output(self, "printed more than the size limit of ",
                      tg_slice_of(tg_show_size(tg_limits.body_bytes).text));
    else if (self->question)
        take_answer(self);
    if (goes_on || self->fds[OUTPUT] < 0) return;
    uv_poll_stop(poll);
    self->ends_by_ns = tg_now_ns() + ending_ns;
    tg_timer_start(self->child->loop, &self->timer, tg_now_ns());
}

static void on_errors(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    read_errors(poll->data);
}

/* A write that fails needs no report of its own: the copy ends, or runs into the time limit. */
static void on_room(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    copy *self = poll->data;
    question *asked = self->question;
    ssize_t count =
        asked ? write(self->fds[INPUT], asked->line.ptr + asked->written, asked->line.len - asked->written) : 0;
    if (count > 0) asked->written += (size_t)count;
    if (asked && asked->written < asked->line.len && (count >= 0 || errno == EAGAIN))
        uv_poll_start(poll, UV_WRITABLE, on_room);
    else
        uv_poll_stop(poll);
}

static void put_to(copy *self, question *asked) {
    const tg_child *child = self->child;
    self->question = asked;
    /* Taken for this question's answer, it would shift every later one. */
    if (tg_slice_trim(tg_buf_slice(&self->output)).len) {
        refuse_output(self, "printed more than one line for a task: ", tg_buf_slice(&self->output));
        return;
    }
    int64_t timeout_ns = tg_max(child->settings.timeout_ns, self->answers ? 0 : starting_ns);
    tg_timer_start(child->loop, &self->timer, asked->sent_at_ns + timeout_ns);
    on_room(&self->polls[INPUT], 0, 0);
}

/* Fills in our ends of the pipes. Gives 0, or an errno. */
static int spawn(const tg_child_settings *settings, int ours[PIPE_COUNT], pid_t *pid) {
    static const char *const variables[] = {"PYTHONUNBUFFERED=1", NULL};
    int theirs[PIPE_COUNT], opened = 0;
    for (int ends[2]; opened < PIPE_COUNT && pipe2(ends, O_CLOEXEC) == 0; opened++) {
        ours[opened] = ends[opened == INPUT];
        theirs[opened] = ends[opened != INPUT];
    }
    int status = opened < PIPE_COUNT
                     ? errno
                     : tg_shell_start(&(tg_shell_order){settings->command, settings->folder, variables, theirs[INPUT],
                                                        theirs[OUTPUT], theirs[ERRORS], .in_own_group = true},
                                      pid);
    for (int pipe = 0; pipe < opened; pipe++) {
        close(theirs[pipe]);
        if (status) close(ours[pipe]);
    }
    return status;
}

static copy *start_copy(tg_child *child, tg_error *err) {
    copy *self = TG_NEW(copy);
    *self = (copy){.child = child, .open_polls = PIPE_COUNT, .timer.on_due = on_timer};
    int status = spawn(&child->settings, self->fds, &self->pid);
    if (status) {
        tg_error_set(err, TG_ERR_RUN, NULL, "cannot start %s: %s", child->settings.name, strerror(status));
        free(self);
        return NULL;
    }
    tg_child_groups_add(self->pid);
    for (int pipe = 0; pipe < PIPE_COUNT; pipe++) {
        if (uv_poll_init(&child->loop->uv, &self->polls[pipe], self->fds[pipe]) < 0) tg_out_of_memory();
        self->polls[pipe].data = self;
    }
    uv_poll_start(&self->polls[OUTPUT], UV_READABLE, on_output);
    uv_poll_start(&self->polls[ERRORS], UV_READABLE, on_errors);
    tg_list_push_back(&child->copies, &self->link);
    child->copy_count++;
    return self;
}

static copy *free_copy(const tg_child *child) {
    for (tg_link *link = child->copies.next; link != &child->copies; link = link->next) {
        copy *each = TG_OWNER(link, copy, link);
        if (!each->question && !each->ends_by_ns) return each;
    }
    return NULL;
}

static bool dispatch_one(tg_child *child) {
    copy *chosen = free_copy(child);
    if (tg_list_empty(&child->waiting) || (!chosen && child->copy_count >= tg_max(child->settings.most_copies, 1)))
        return false;
    question *asked = TG_OWNER(child->waiting.next, question, link);
    tg_link_remove(&asked->link);
    asked->sent_at_ns = tg_now_ns();
    tg_error problem;
    if (!chosen) chosen = start_copy(child, &problem);
    if (chosen)
        put_to(chosen, asked);
    else
        answer(child, asked, (tg_child_answer){&problem, .was_first = true});
    return chosen;
}

/* No answer is read in between, so questions that were asked together go to different copies. */
static void on_dispatch(tg_timer *timer) {
    while (dispatch_one(TG_OWNER(timer, tg_child, dispatch))) continue;
}

tg_child *tg_child_new(tg_loop *loop, const tg_child_settings *settings) {
    tg_child *child = TG_NEW(tg_child);
    *child = (tg_child){.loop = loop, .settings = *settings, .dispatch.on_due = on_dispatch};
    tg_link_init(&child->waiting);
    tg_link_init(&child->copies);
    return child;
}

void tg_child_allow_copies(tg_child *child, int64_t most_copies) { child->settings.most_copies = most_copies; }

static int64_t resident_pages(const char *process) {
    char text[128] = "";
    int fd = open(tg_path_in(tg_path_in("/proc", process).text, "statm").text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return 0;
    const char *second = read(fd, text, sizeof text - 1) > 0 ? strchr(text, ' ') : NULL;
    close(fd);
    return second ? strtoll(second, NULL, 10) : 0;
}

int64_t tg_child_resident_bytes(const tg_child *child) {
    DIR *processes = tg_list_empty(&child->copies) ? NULL : opendir("/proc");
    if (!processes) return 0;
    int64_t pages = 0;
    for (const struct dirent *each; (each = readdir(processes));) {
        pid_t pid = (pid_t)strtol(each->d_name, NULL, 10);
        if (pid > 0 && getpgid(pid) == TG_OWNER(child->copies.next, copy, link)->pid)
            pages += resident_pages(each->d_name);
    }
    closedir(processes);
    return pages * sysconf(_SC_PAGESIZE);
}

void tg_child_ask(tg_child *child, tg_slice json, tg_child_cb *on_answer, void *user) {
    question *asked = TG_NEW(question);
    *asked = (question){.asked_at_ns = tg_now_ns(), .on_answer = on_answer, .user = user};
    asked->found_all_busy = child->open_questions++ >= tg_max(child->settings.most_copies, 1);
    tg_buf_add(&asked->line, json);
    tg_buf_add_char(&asked->line, '\n');
    tg_list_push_back(&child->waiting, &asked->link);
    dispatch_soon(child);
}

void tg_child_free(tg_child *child) {
    if (!child) return;
    for (tg_link *link = child->copies.next; link != &child->copies; link = link->next)
        close_pipe(TG_OWNER(link, copy, link), INPUT);
    int64_t until_ns = tg_now_ns() + ending_ns;
    const struct timespec glance = tg_ns_timespec(glance_ns);
    while (!tg_list_empty(&child->copies)) {
        copy *each = TG_OWNER(child->copies.next, copy, link);
        while (!has_ended(each) && tg_now_ns() < until_ns) nanosleep(&glance, NULL);
        end_copy(each);
        free_question(each->question);
    }
    for (tg_link *link = child->waiting.next, *next; link != &child->waiting; link = next) {
        next = link->next;
        free_question(TG_OWNER(link, question, link));
    }
    tg_timer_stop(child->loop, &child->dispatch);
    free(child);
}
