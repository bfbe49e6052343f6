#include "telemetry/log_files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/write.h"
#include "format/json_scan.h"
#include "run/folder_read.h"
#include "run/folder_write.h"

/* Records stand in the order of their ends, so the highest id is only near the end of the log. */
enum { SEARCHED_BYTES = 32 << 20 };
/* With a limit by age, a segment covers at most this part of it. */
enum { SEGMENTS_PER_AGE = 8 };

static tg_path segment_path(const tg_log_files *files, int64_t number) {
    char name[48] = TG_RECORDS_FILE;
    if (number) snprintf(name, sizeof name, "requests.%lld.jsonl", (long long)number);
    return tg_path_in(files->path, name);
}

static int64_t segment_number(const char *name) {
    static const char start[] = "requests.";
    if (strcmp(name, TG_RECORDS_FILE) == 0) return 0;
    if (strncmp(name, start, strlen(start)) != 0) return TG_UNKNOWN;
    name += strlen(start);
    size_t digits = strspn(name, "0123456789");
    return digits && digits < 16 && strcmp(name + digits, ".jsonl") == 0 ? strtoll(name, NULL, 10) : TG_UNKNOWN;
}

/* False if there is none. */
static bool find_segments(const char *path, int64_t *oldest, int64_t *newest) {
    *oldest = INT64_MAX;
    *newest = TG_UNKNOWN;
    DIR *folder = opendir(path);
    if (!folder && errno == ENOMEM) tg_out_of_memory();
    if (!folder) return false;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int64_t number = segment_number(entry->d_name);
        if (number >= 0) *oldest = tg_min(*oldest, number);
        *newest = tg_max(*newest, number);
    }
    closedir(folder);
    return *newest >= 0;
}

static const char *remedy_for(int error) {
    return tg_is_out_of_space(error) ? "free some space, or lower the log's keep"
                                     : "point log at a folder that you can write to";
}

static bool fail_write(const char *path, tg_error *err) {
    return tg_fail(err, TG_ERR_RUN, remedy_for(errno), "cannot write the log %s: %s", path, strerror(errno));
}

static bool lock_folder(tg_log_files *files, tg_error *err) {
    if (!tg_make_directories(files->path) && errno != EEXIST) return fail_write(files->path, err);
    files->folder_fd = open(files->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (files->folder_fd < 0) return fail_write(files->path, err);
    if (flock(files->folder_fd, LOCK_EX | LOCK_NB) == 0) return true;
    if (errno != EWOULDBLOCK) return fail_write(files->path, err);
    return tg_fail(err, TG_ERR_RUN, "give each process a log of its own", "another process is writing the log %s",
                   files->path);
}

static bool write_manifest(const tg_log_files *files, const char *command, tg_error *err) {
    tg_manifest manifest;
    tg_manifest_init(&manifest);
    manifest.is_log = true;
    tg_buf_printf(&manifest.title, "The log of tailgate %s", command);
    tg_buf text = {0};
    tg_manifest_write(&manifest, &text);
    tg_manifest_deinit(&manifest);
    bool written = tg_folder_put_file(files->path, TG_MANIFEST_FILE, tg_buf_slice(&text), err);
    if (!written) tg_error_advise(err, "%s", remedy_for(err->system_error));
    tg_buf_deinit(&text);
    return written;
}

static bool has_manifest(const char *path) { return access(tg_path_in(path, TG_MANIFEST_FILE).text, F_OK) == 0; }

bool tg_log_folder_check(const char *path, tg_error *err) {
    int64_t oldest, newest;
    if (!has_manifest(path) && !find_segments(path, &oldest, &newest)) return true;
    tg_manifest manifest;
    tg_manifest_init(&manifest);
    bool is_log = (!has_manifest(path) || tg_folder_read_manifest(path, &manifest, err)) &&
                  (manifest.is_log || tg_fail(err, TG_ERR_USAGE, "choose another folder, or move that run away",
                                              "%s holds a run that is not a log", path));
    tg_manifest_deinit(&manifest);
    return is_log;
}

static bool claim_folder(const tg_log_files *files, const char *command, tg_error *err) {
    return tg_log_folder_check(files->path, err) && (has_manifest(files->path) || write_manifest(files, command, err));
}

static void read_end(const char *path, int64_t most_bytes, tg_buf *out) {
    out->len = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0) return;
    int64_t size = lseek(fd, 0, SEEK_END), wanted = tg_min(size, most_bytes);
    ssize_t got = wanted > 0 ? pread(fd, tg_buf_reserve(out, (size_t)wanted), (size_t)wanted, size - wanted) : 0;
    out->len = (size_t)tg_max(got, 0);
    close(fd);
}

static void find_next_id(tg_log_files *files, int64_t oldest) {
    tg_buf text = {0};
    for (int64_t number = files->number, left = SEARCHED_BYTES; number >= oldest && left > 0; number--) {
        read_end(segment_path(files, number).text, left, &text);
        left -= (int64_t)text.len + 1;
        for (tg_slice rest = tg_buf_slice(&text), line; rest.len;) {
            tg_slice_cut(&rest, '\n', &line);
            tg_json json = tg_json_over(tg_json_find(line, TG_LIT("id")));
            int64_t id;
            if (tg_json_integer(&json, &id)) files->next_id = tg_max(files->next_id, id + 1);
        }
    }
    tg_buf_deinit(&text);
}

static bool open_segment(tg_log_files *files, tg_error *err) {
    tg_path path = segment_path(files, files->number);
    files->fd = open(path.text, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    if (files->fd < 0) return fail_write(path.text, err);
    files->size_bytes = tg_max(lseek(files->fd, 0, SEEK_END), 0);
    return true;
}

static void end_segment(tg_log_files *files) {
    if (files->fd >= 0) close(files->fd);
    files->fd = -1;
    files->number++;
    files->size_bytes = files->began_at_ns = 0;
}

/* A killed writer may have left half a line. Readers pass over one at the end of a segment, so it stays the end. */
static void leave_if_cut(tg_log_files *files) {
    tg_buf last = {0};
    read_end(segment_path(files, files->number).text, 1, &last);
    if (last.len && last.ptr[0] != '\n') end_segment(files);
    tg_buf_deinit(&last);
}

bool tg_log_files_open(tg_log_files *files, const tg_log_settings *settings, const char *command, tg_error *err) {
    *files = (tg_log_files){.path = tg_strdup(settings->path), .settings = *settings, .folder_fd = -1, .fd = -1};
    files->settings.path = files->path;
    int64_t oldest, newest;
    if (!lock_folder(files, err) || !claim_folder(files, command, err)) return false;
    find_segments(files->path, &oldest, &newest);
    files->number = tg_max(newest, 0);
    find_next_id(files, oldest);
    leave_if_cut(files);
    /* The age of its first line is not known. */
    struct stat status;
    if (settings->keep_ns && stat(segment_path(files, files->number).text, &status) == 0 && status.st_size)
        end_segment(files);
    return open_segment(files, err);
}

void tg_log_files_close(tg_log_files *files) {
    if (files->fd >= 0) {
        fdatasync(files->fd);
        close(files->fd);
    }
    if (files->folder_fd >= 0) close(files->folder_fd);
    free(files->path);
}

void tg_log_files_retire(tg_log_files *files, int64_t wall_ns) {
    const tg_log_settings *settings = &files->settings;
    tg_error reported_with_next_write;
    if (settings->keep_ns && files->began_at_ns &&
        wall_ns - files->began_at_ns > settings->keep_ns / SEGMENTS_PER_AGE) {
        end_segment(files);
        open_segment(files, &reported_with_next_write);
    }
    int64_t oldest, newest, room = settings->keep_bytes - settings->segment_bytes;
    if (!find_segments(files->path, &oldest, &newest)) return;
    for (int64_t number = tg_min(newest, files->number) - 1; number >= oldest; number--) {
        tg_path path = segment_path(files, number);
        struct stat status;
        if (stat(path.text, &status) != 0) continue;
        room -= status.st_size;
        bool is_old = settings->keep_ns && wall_ns - tg_timespec_ns(status.st_mtim) > settings->keep_ns;
        if (room < 0 || is_old) unlink(path.text);
    }
}

/* The whole lines within so many bytes. */
static tg_slice lines_within(tg_slice lines, int64_t bytes) {
    const char *end = bytes > 0 ? memrchr(lines.ptr, '\n', tg_slice_first(lines, (size_t)bytes).len) : NULL;
    return tg_slice_between(lines.ptr, end ? end + 1 : lines.ptr);
}

static bool write_lines(tg_log_files *files, tg_slice *lines, size_t length, tg_error *err) {
    size_t written = 0;
    for (ssize_t step = 1; written < length && step > 0; written += (size_t)tg_max(step, 0))
        step = write(files->fd, lines->ptr + written, length - written);
    if (written < length) fail_write(segment_path(files, files->number).text, err);
    size_t whole = lines_within(*lines, (int64_t)written).len;
    *lines = tg_slice_after(*lines, whole);
    files->size_bytes += (int64_t)whole;
    if (whole < written && ftruncate(files->fd, files->size_bytes) != 0) end_segment(files);
    return written == length;
}

/* Lines written to a file that somebody has removed would be lost without a word. */
static bool is_removed(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && !status.st_nlink;
}

bool tg_log_files_append(tg_log_files *files, tg_slice *lines, int64_t wall_ns, tg_error *err) {
    if (files->fd >= 0 && is_removed(files->fd)) end_segment(files);
    while (lines->len) {
        if (files->fd < 0) {
            if (!open_segment(files, err)) return false;
            tg_log_files_retire(files, wall_ns);
        }
        size_t length = lines_within(*lines, files->settings.segment_bytes - files->size_bytes).len;
        if (!length && files->size_bytes) {
            end_segment(files);
            continue;
        }
        if (!length) length = (size_t)((const char *)memchr(lines->ptr, '\n', lines->len) + 1 - lines->ptr);
        if (!files->began_at_ns) files->began_at_ns = wall_ns;
        if (!write_lines(files, lines, length, err)) return false;
    }
    return true;
}
