/* A library to preload, which makes calls fail as they do when memory, the disk or the ports run out.
 *
 * FAIL_KIND   "allocation"; "write" for every call that puts something on the disk; or "port" for connect
 * FAIL_AT     the number of the call that fails, from 1
 * FAIL_ONWARD if set, all later calls fail too
 * FAIL_NOTE   a file that gets the stack of the first call to fail
 * FAIL_SITES  a file that gets the number of each call whose stack has not been seen before
 *
 * With "write", a file or folder that is still open when the program returns is reported on stderr.
 */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): dlsym would allocate. */
void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);
void *__libc_memalign(size_t alignment, size_t size);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

typedef enum { NOTHING, ALLOCATION, WRITE, PORT } call_kind;
enum { MOST_FRAMES = 32, TELLING_FRAMES = 5, SEEN_SLOTS = 1 << 20, MOST_DESCRIPTORS = 256 };

static call_kind failing_kind;
static long fail_at;
static bool fails_onward;
static int note_fd = -1, sites_fd = -1;
static atomic_long calls;
static _Thread_local bool is_inside __attribute__((tls_model("initial-exec")));

static int open_named_by(const char *variable) {
    const char *path = getenv(variable);
    return path ? REAL(open)(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600) : -1;
}

__attribute__((constructor)) static void start(void) {
    const char *kind = getenv("FAIL_KIND"), *at = getenv("FAIL_AT");
    unsetenv("LD_PRELOAD"); /* The program's children are not under test. */
    if (!kind) return;
    void *frame;
    backtrace(&frame, 1); /* Its first call loads a library. */
    note_fd = open_named_by("FAIL_NOTE");
    sites_fd = open_named_by("FAIL_SITES");
    fail_at = at ? strtol(at, NULL, 10) : 0;
    fails_onward = getenv("FAIL_ONWARD") != NULL;
    failing_kind = strcmp(kind, "write") == 0 ? WRITE : strcmp(kind, "port") == 0 ? PORT : ALLOCATION;
}

__attribute__((destructor)) static void report_open_files(void) {
    for (int fd = STDERR_FILENO + 1; failing_kind == WRITE && fd < MOST_DESCRIPTORS; fd++) {
        struct stat status;
        if (fd == note_fd || fd == sites_fd || fstat(fd, &status) != 0) continue;
        if (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode)) dprintf(STDERR_FILENO, "leaked descriptor %d\n", fd);
    }
}

static void note_stack(long number) {
    static atomic_bool seen[SEEN_SLOTS];
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES);
    if (number == fail_at) backtrace_symbols_fd(frames, count, note_fd);
    uint64_t hash = 0;
    for (int i = 0; i < count && i < TELLING_FRAMES; i++) hash = (hash ^ (uintptr_t)frames[i]) * 0x9e3779b97f4a7c15U;
    if (sites_fd >= 0 && !atomic_exchange(&seen[(hash >> 32) % SEEN_SLOTS], true)) dprintf(sites_fd, "%ld\n", number);
}

static bool fails(call_kind kind) {
    if (kind != failing_kind || is_inside) return false;
    long number = ++calls;
    is_inside = true;
    if (number == fail_at || sites_fd >= 0) note_stack(number);
    is_inside = false;
    if (!fail_at || number < fail_at || (number > fail_at && !fails_onward)) return false;
    errno = kind == WRITE ? ENOSPC : kind == PORT ? EADDRNOTAVAIL : ENOMEM;
    return true;
}

static bool is_stored(int fd) {
    struct stat status;
    return failing_kind == WRITE && fd > STDERR_FILENO && fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved. */
void *malloc(size_t size) { return fails(ALLOCATION) ? NULL : __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return fails(ALLOCATION) ? NULL : __libc_calloc(count, size); }
void *realloc(void *memory, size_t size) { return size && fails(ALLOCATION) ? NULL : __libc_realloc(memory, size); }
void *aligned_alloc(size_t alignment, size_t size) {
    return fails(ALLOCATION) ? NULL : __libc_memalign(alignment, size);
}

/* A full disk takes what fits, and refuses the rest. */
ssize_t write(int fd, const void *bytes, size_t size) {
    static _Thread_local bool is_full __attribute__((tls_model("initial-exec")));
    if (!is_stored(fd)) return REAL(write)(fd, bytes, size);
    if (!is_full && !fails(WRITE)) return REAL(write)(fd, bytes, size);
    is_full = !is_full && size > 1 && calls == fail_at;
    if (is_full) return REAL(write)(fd, bytes, size / 2);
    errno = ENOSPC;
    return -1;
}

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    return flags & O_CREAT && access(path, F_OK) != 0 && fails(WRITE) ? -1 : REAL(open)(path, flags, mode);
}

int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t size) {
    return fails(PORT) ? -1 : REAL(connect)(fd, address, size);
}

int fsync(int fd) { return is_stored(fd) && fails(WRITE) ? -1 : REAL(fsync)(fd); }
int fdatasync(int fd) { return is_stored(fd) && fails(WRITE) ? -1 : REAL(fdatasync)(fd); }
int rename(const char *from, const char *to) { return fails(WRITE) ? -1 : REAL(rename)(from, to); }
int mkostemp(char *pattern, int flags) { return fails(WRITE) ? -1 : REAL(mkostemp)(pattern, flags); }
int mkdir(const char *path, mode_t mode) {
    return access(path, F_OK) != 0 && fails(WRITE) ? -1 : REAL(mkdir)(path, mode);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
