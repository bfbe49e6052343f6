#include "run/folder_write.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/random.h"
#include "base/write.h"
#include "run/folder_read.h"
#include "run/record_json.h"

static const char *const run_files[] = {TG_RECORDS_FILE, TG_SUMMARY_FILE, TG_REPORT_FILE, TG_SERVER_METRICS_FILE,
                                        TG_MANIFEST_FILE};

static bool fail_write(const char *path, const char *name, tg_error *err) {
    int error = errno;
    tg_error_set(err, TG_ERR_RUN,
                 tg_is_out_of_space(error) ? "free some space, or point --out at another disk"
                                           : "point --out at a folder that you can write to",
                 "cannot write %s/%s: %s", path, name, strerror(error));
    err->system_error = error;
    return false;
}

static bool fail_taken(const char *path, tg_error *err) {
    return tg_fail(err, TG_ERR_USAGE, "choose another --out, or move that run away", "%s already holds a run", path);
}

/* Some file systems report a full disk only here; some cannot sync at all. */
static bool sync_file(int fd) { return fdatasync(fd) == 0 || errno == EINVAL || errno == EROFS; }

bool tg_folder_put_file(const char *path, const char *name, tg_slice content, tg_error *err) {
    tg_path final = tg_path_in(path, name);
    tg_buf temporary = {0};
    tg_buf_printf(&temporary, "%s.%d.tmp", final.text, (int)getpid());
    int fd = open(tg_buf_str(&temporary), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    bool written = fd >= 0 && tg_write_all(fd, content) && sync_file(fd) && rename(temporary.ptr, final.text) == 0;
    if (!written) {
        fail_write(path, name, err);
        unlink(temporary.ptr);
    }
    if (fd >= 0) close(fd);
    tg_buf_deinit(&temporary);
    return written;
}

static bool put_manifest(const tg_folder *folder, const tg_manifest *manifest, tg_error *err) {
    tg_buf text = {0};
    tg_manifest_write(manifest, &text);
    bool written = tg_folder_put_file(folder->path, TG_MANIFEST_FILE, tg_buf_slice(&text), err);
    tg_buf_deinit(&text);
    return written;
}

/* What a refused attempt left, such as the records of a wrong key, is no run: the corrected command may replace it. */
static bool holds_refused_attempt(const char *path) {
    tg_manifest manifest;
    tg_error ignored;
    tg_manifest_init(&manifest);
    bool refused = tg_folder_read_manifest(path, &manifest, &ignored) && manifest.state == TG_RUN_NOT_STARTED;
    tg_manifest_deinit(&manifest);
    return refused;
}

static bool check_path(const char *path, tg_error *err) {
    struct stat status;
    if (!*path || strlen(path) > PATH_MAX - 64)
        return tg_fail(err, TG_ERR_USAGE, "name a folder", "--out is %s", *path ? "too long" : "empty");
    if (stat(path, &status) == 0 && !S_ISDIR(status.st_mode))
        return tg_fail(err, TG_ERR_USAGE, "--out names a folder", "%s is a file", path);
    return true;
}

bool tg_folder_check_parent(const char *path, tg_error *err) {
    return check_path(path, err) &&
           (access(tg_path_in(path, TG_MANIFEST_FILE).text, F_OK) != 0 || fail_taken(path, err));
}

bool tg_folder_check_free(const char *path, tg_error *err) {
    struct stat status;
    if (!check_path(path, err)) return false;
    if (tg_folder_visit_shards(path, NULL, NULL, err)) return fail_taken(path, err);
    for (size_t i = 0; i < TG_COUNT(run_files); i++)
        if (lstat(tg_path_in(path, run_files[i]).text, &status) == 0)
            return holds_refused_attempt(path) || fail_taken(path, err);
    return true;
}

char *tg_folder_new_path(void) {
    time_t now = time(NULL);
    struct tm local;
    char stamp[32];
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&now, &local));
    tg_buf path = {0};
    tg_buf_printf(&path, "runs/%s-%04x", stamp, (unsigned)(tg_random_entropy() & 0xFFFF));
    return tg_buf_str(&path);
}

bool tg_make_directories(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash && slash[1]; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        bool is_there = mkdir(path, 0777) == 0 || errno == EEXIST;
        *slash = '/';
        if (!is_there) return false;
    }
    return mkdir(path, 0777) == 0;
}

static void remove_run_files(const char *path) {
    for (size_t i = 0; i < TG_COUNT(run_files); i++) unlink(tg_path_in(path, run_files[i]).text);
}

bool tg_folder_create(tg_folder *folder, const char *path, const tg_manifest *manifest, tg_error *err) {
    *folder = (tg_folder){.path = path ? tg_strdup(path) : tg_folder_new_path(), .records_fd = -1};
    if (!tg_folder_check_free(folder->path, err)) return false;
    folder->made_directory = tg_make_directories(folder->path);
    if (!folder->made_directory && errno != EEXIST) return fail_write(folder->path, "", err);
    if (holds_refused_attempt(folder->path)) remove_run_files(folder->path);
    /* Created exclusively, so that of two runs that start at once only one gets the folder. */
    folder->records_fd =
        open(tg_path_in(folder->path, TG_RECORDS_FILE).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (folder->records_fd < 0)
        return errno == EEXIST ? fail_taken(folder->path, err) : fail_write(folder->path, TG_RECORDS_FILE, err);
    if (put_manifest(folder, manifest, err)) return true;
    tg_folder_discard(folder);
    return false;
}

void tg_folder_deinit(tg_folder *folder) {
    if (folder->path && folder->records_fd >= 0) close(folder->records_fd);
    tg_buf_deinit(&folder->unwritten);
    free(folder->path);
}

void tg_folder_append(tg_folder *folder, const tg_record *record) {
    if (!folder->write_errno) tg_record_write(record, &folder->unwritten);
}

bool tg_folder_flush(tg_folder *folder, tg_error *err) {
    if (!folder->write_errno && !tg_write_all(folder->records_fd, tg_buf_slice(&folder->unwritten)))
        folder->write_errno = errno;
    folder->unwritten.len = 0;
    errno = folder->write_errno;
    return !errno || fail_write(folder->path, TG_RECORDS_FILE, err);
}

bool tg_folder_finish(tg_folder *folder, const tg_manifest *manifest, tg_error *err) {
    return tg_folder_flush(folder, err) &&
           (sync_file(folder->records_fd) || fail_write(folder->path, TG_RECORDS_FILE, err)) &&
           put_manifest(folder, manifest, err);
}

void tg_folder_discard(tg_folder *folder) {
    remove_run_files(folder->path);
    if (folder->made_directory) rmdir(folder->path);
}
