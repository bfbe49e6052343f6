/* A plain mapping shows every later write, and ends the process when the file shrinks. So the file is mapped under a
 * lease, which makes a writer wait while a private copy takes the mapping's place. Where the system gives no lease,
 * the copy is made at once. */
#include "recommend/index_map.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/signals.h"

enum { LEASE_CHECK_MS = 100 };

struct tg_mapped_file {
    void *bytes;
    size_t size;
    int fd, closing; /* the second is an eventfd that ends the guard */
    pthread_t guard;
    bool is_guarded;
};

/* NULL, with errno set, on failure. What a shrinking file no longer has reads as zeros. */
static void *read_copy(int fd, size_t size) {
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED) return NULL;
    madvise(copy, size, MADV_HUGEPAGE); /* A vector search jumps all over it. */
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, copy + done, size - done, (off_t)done);
        if (count == 0) break;
        if (count > 0) done += (size_t)count;
        if (count < 0 && errno != EINTR) {
            munmap(copy, size);
            return NULL;
        }
    }
    return copy;
}

static bool swap_in_copy(tg_mapped_file *file) {
    void *copy = read_copy(file->fd, file->size);
    if (!copy) return false;
    if (mremap(copy, file->size, file->size, MREMAP_MAYMOVE | MREMAP_FIXED, file->bytes) != MAP_FAILED) return true;
    munmap(copy, file->size);
    return false;
}

static void *guard(void *user) {
    tg_mapped_file *file = user;
    struct pollfd closing = {.fd = file->closing, .events = POLLIN};
    while (poll(&closing, 1, LEASE_CHECK_MS) <= 0)
        if (fcntl(file->fd, F_GETLEASE) != F_RDLCK && swap_in_copy(file)) break;
    fcntl(file->fd, F_SETLEASE, F_UNLCK);
    return NULL;
}

static bool map_under_lease(tg_mapped_file *file) {
    /* A broken lease sends a signal. The usual one would end the process; this one is ignored. */
    if (fcntl(file->fd, F_SETSIG, SIGURG) != 0 || fcntl(file->fd, F_SETLEASE, F_RDLCK) != 0) return false;
    struct stat status;
    bool is_same = fstat(file->fd, &status) == 0 && (size_t)status.st_size == file->size;
    void *bytes = is_same ? mmap(NULL, file->size, PROT_READ, MAP_SHARED, file->fd, 0) : MAP_FAILED;
    if (bytes != MAP_FAILED) {
        file->bytes = bytes;
        madvise(bytes, file->size, MADV_HUGEPAGE);
        file->closing = eventfd(0, EFD_CLOEXEC);
        file->is_guarded = file->closing >= 0 && tg_thread_start(&file->guard, guard, file) == 0;
        if (file->is_guarded) return true;
        munmap(bytes, file->size);
    }
    fcntl(file->fd, F_SETLEASE, F_UNLCK);
    return false;
}

static bool map(tg_mapped_file *file, tg_error *err) {
    static const char remedy[] = "name a file that `tailgate index` wrote";
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) != 0)
        return tg_fail(err, TG_ERR_USAGE, remedy, "cannot open it: %s", strerror(errno));
    if (!S_ISREG(status.st_mode)) return tg_fail(err, TG_ERR_USAGE, remedy, "it is not a regular file");
    if (!status.st_size) return tg_fail(err, TG_ERR_USAGE, remedy, "the file is empty");
    file->size = (size_t)status.st_size;
    if (!map_under_lease(file)) file->bytes = read_copy(file->fd, file->size);
    return file->bytes || tg_fail(err, TG_ERR_RUN, NULL, "cannot read it: %s", strerror(errno));
}

tg_mapped_file *tg_map_file(const char *path, tg_slice *bytes, tg_error *err) {
    tg_mapped_file *file = TG_NEW(tg_mapped_file);
    file->closing = -1;
    file->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A named pipe would block. */
    if (!map(file, err)) {
        tg_unmap_file(file);
        return NULL;
    }
    *bytes = (tg_slice){file->bytes, file->size};
    return file;
}

void tg_unmap_file(tg_mapped_file *file) {
    if (!file) return;
    if (file->is_guarded) {
        eventfd_write(file->closing, 1);
        pthread_join(file->guard, NULL);
    }
    if (file->bytes) munmap(file->bytes, file->size);
    if (file->closing >= 0) close(file->closing);
    if (file->fd >= 0) close(file->fd);
    free(file);
}
