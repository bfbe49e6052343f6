#include "telemetry/span_log.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/path.h"
#include "base/write.h"
#include "format/json_scan.h"
#include "telemetry/otlp.h"

static bool fail_by_errno(const tg_span_log *log, tg_error *err) {
    return tg_fail(err, TG_ERR_RUN,
                   tg_is_out_of_space(errno) ? "make room on that disk" : "check the path and its rights",
                   "cannot write spans to %s: %s", log->path, strerror(errno));
}

/* -1 if it cannot be read. */
static off_t end_of_last_line(int fd, off_t size) {
    char block[4096];
    while (size > 0) {
        size_t length = (size_t)tg_min(size, sizeof block);
        size -= (off_t)length;
        if (pread(fd, block, length, size) != (ssize_t)length) return -1;
        const char *line_end = memrchr(block, '\n', length);
        if (line_end) return size + (line_end - block) + 1;
    }
    return 0;
}

static bool holds_spans(int fd) {
    char start[sizeof TG_OTLP_JSON_START - 1];
    ssize_t length = pread(fd, start, sizeof start, 0);
    return length >= 0 && memcmp(start, TG_OTLP_JSON_START, (size_t)length) == 0;
}

/* Not if it is longer than any line of ours. */
static bool is_cut_short(int fd, off_t from, size_t length) {
    enum { LONGEST_LINE = 4 << 20 };
    if (length > LONGEST_LINE) return false;
    char *line = tg_alloc(length, 1);
    bool is_cut = pread(fd, line, length, from) == (ssize_t)length && !tg_json_valid((tg_slice){line, length});
    free(line);
    return is_cut;
}

static bool mend_end(int fd, off_t size) {
    off_t kept = end_of_last_line(fd, size);
    if (kept < 0 || kept == size) return kept == size;
    return is_cut_short(fd, kept, (size_t)(size - kept)) ? ftruncate(fd, kept) == 0 : tg_write_all(fd, TG_LIT("\n"));
}

static bool take_over(const tg_span_log *log, tg_error *err) {
    struct stat file;
    if (flock(log->fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return tg_fail(err, TG_ERR_USAGE, "give each process a file of its own", "another process writes spans to %s",
                       log->path);
    if (fstat(log->fd, &file) != 0) return fail_by_errno(log, err);
    if (!S_ISREG(file.st_mode) || !holds_spans(log->fd))
        return tg_fail(err, TG_ERR_USAGE, "name a new file, such as spans.jsonl",
                       "%s is there, and is no file of spans", log->path);
    return mend_end(log->fd, file.st_size) || fail_by_errno(log, err);
}

bool tg_span_log_open(tg_span_log *log, tg_error *err) {
    log->fd = open(log->path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666);
    if (log->fd < 0) return fail_by_errno(log, err);
    if (take_over(log, err)) return true;
    tg_span_log_close(log);
    return false;
}

void tg_span_log_close(tg_span_log *log) {
    if (log->fd >= 0) close(log->fd);
    log->fd = -1;
}

/* Not if somebody has moved or deleted it. */
static bool is_at_its_path(const tg_span_log *log) {
    struct stat held, named;
    return log->fd >= 0 && fstat(log->fd, &held) == 0 && stat(log->path, &named) == 0 && held.st_ino == named.st_ino;
}

static bool reopen(tg_span_log *log, tg_error *err) {
    tg_span_log_close(log);
    return tg_span_log_open(log, err);
}

static bool set_aside(tg_span_log *log, tg_error *err) {
    char older[PATH_MAX + sizeof ".1"];
    snprintf(older, sizeof older, "%s.1", log->path);
    return rename(log->path, older) == 0 ? reopen(log, err) : fail_by_errno(log, err);
}

bool tg_span_log_append(tg_span_log *log, tg_slice line, tg_error *err) {
    if (!is_at_its_path(log) && !reopen(log, err)) return false;
    off_t size = lseek(log->fd, 0, SEEK_END);
    if (size > 0 && size + (off_t)line.len > log->most_bytes && !set_aside(log, err)) return false;
    if (tg_write_all(log->fd, line)) return true;
    fail_by_errno(log, err);
    reopen(log, &(tg_error){0}); /* That takes the half line away. */
    return false;
}
