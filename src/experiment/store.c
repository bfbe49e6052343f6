#include "experiment/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/write.h"
#include "experiment/journal.h"
#include "experiment/storable.h"
#include "format/json_members.h"
#include "run/folder_read.h"
#include "run/folder_write.h"

static bool fail_write(const char *path, tg_error *err) {
    return tg_fail(err, TG_ERR_RUN,
                   tg_is_out_of_space(errno) ? "free some space, then add --resume"
                                             : "point --out at a folder that you can write to",
                   "cannot write %s/" TG_JOURNAL_FILE ": %s", path, strerror(errno));
}

bool tg_store_put_terms(const tg_store *store, const tg_terms *terms, tg_slice about, tg_error *err) {
    tg_buf text = {0};
    tg_writer writer = {.out = &text, .indented_levels = 1};
    tg_put_object(&writer, NULL);
    tg_put_int(&writer, "format", TG_EXPERIMENT_FORMAT);
    tg_put_text(&writer, "version", TG_VERSION);
    tg_terms_put_members(&writer, terms);
    tg_put_members(&writer, about);
    tg_put_object_end(&writer);
    tg_buf_add_char(&text, '\n');
    bool written = tg_folder_put_file(store->path, TG_TERMS_FILE, tg_buf_slice(&text), err);
    tg_buf_deinit(&text);
    return written;
}

bool tg_store_holds_experiment(const char *path) { return access(tg_path_in(path, TG_TERMS_FILE).text, F_OK) == 0; }

bool tg_store_read_about(const char *path, tg_buf *out, tg_error *err) {
    if (!tg_store_holds_experiment(path))
        return tg_fail(err, TG_ERR_USAGE, "name the folder that an experiment was given as --out",
                       "%s holds no experiment", path);
    tg_path file = tg_path_in(path, TG_TERMS_FILE);
    if (!tg_text_read_all(file.text, out, err)) return false;
    int64_t format = tg_json_valid(tg_buf_slice(out)) ? tg_json_count_at(tg_buf_slice(out), "format") : TG_UNKNOWN;
    if (format < 1)
        return tg_fail(err, TG_ERR_USAGE, "name a folder that Tailgate wrote", "%s: it has no \"format\" number",
                       file.text);
    return format <= TG_EXPERIMENT_FORMAT ||
           tg_fail(err, TG_ERR_USAGE, "upgrade Tailgate",
                   "%s: format %lld is newer than this version, which reads format %d", file.text, (long long)format,
                   TG_EXPERIMENT_FORMAT);
}

bool tg_store_read_lines(const char *path, const char *name, bool (*take)(void *user, tg_slice line, tg_error *err),
                         void *user, tg_error *err) {
    tg_path full = tg_path_in(path, name);
    if (access(full.text, F_OK) != 0) return true;
    tg_text_file *file = tg_text_open(full.text, err);
    if (!file) return false;
    tg_text_allow_cut_end(file);
    tg_line line;
    tg_read status;
    while ((status = tg_text_next_line(file, &line, err)) == TG_READ_OK && line.ended) {
        if (take(user, line.text, err)) continue;
        tg_text_blame(file, line.number, err);
        status = TG_READ_FAILED;
        break;
    }
    tg_text_free(file);
    return status != TG_READ_FAILED;
}

static bool apply_line(void *user, tg_slice line, tg_error *err) { return tg_journal_apply(user, line, err); }

static bool load_terms(tg_result *result, const char *folder, tg_slice about, tg_error *err) {
    tg_notes notes = {0};
    bool has_tasks = tg_tasks_load(&result->tasks, tg_path_in(folder, TG_TASKS_FILE).text, &(tg_texts){0}, &notes, err);
    tg_notes_deinit(&notes);
    if (!has_tasks) return false;
    if (tg_terms_read(about, result->tasks.count, &result->terms, err)) return true;
    tg_error_locate(err, "%s/" TG_TERMS_FILE, folder);
    return false;
}

bool tg_result_load(tg_result *result, const char *folder, tg_error *err) {
    *result = (tg_result){0};
    tg_buf about = {0};
    bool valid = tg_store_read_about(folder, &about, err) && load_terms(result, folder, tg_buf_slice(&about), err);
    tg_buf_deinit(&about);
    if (!valid) return false;
    tg_journal_begin(result);
    bool was_locked = tg_store_is_locked(folder); /* First, since a run may end while its journal is being read. */
    if (!tg_store_read_lines(folder, TG_JOURNAL_FILE, apply_line, result, err)) return false;
    result->was_killed = !was_locked && result->ending == TG_ENDED_NOT;
    tg_result_conclude(result);
    return true;
}

/* What a run that could not start leaves, or one that was killed before its first call. */
static bool holds_nothing_paid_for(const char *path) {
    tg_result result;
    bool is_void = tg_result_load(&result, path, &(tg_error){0}) && !result.ledger->verdict_count &&
                   !result.ledger->reservations && !result.ledger->lost && !(result.cost > 0);
    for (size_t i = 0; is_void && i < result.count; i++) is_void = !result.candidates[i].contended.tally.total;
    tg_result_deinit(&result);
    return is_void;
}

static bool is_empty_file(const char *path, const char *name) {
    struct stat status;
    return lstat(tg_path_in(path, name).text, &status) == 0 && S_ISREG(status.st_mode) && !status.st_size;
}

/* An empty journal is the first thing that tg_store_create makes, so whatever is beside one is ours. */
static bool is_empty_folder(const char *path) {
    DIR *folder = opendir(path);
    if (!folder && errno == ENOMEM) tg_out_of_memory();
    size_t count = 0;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) count += entry->d_name[0] != '.';
    if (folder) closedir(folder);
    return !count || is_empty_file(path, TG_JOURNAL_FILE);
}

bool tg_store_check_free(const char *path, tg_error *err) {
    struct stat status;
    if (!*path || strlen(path) > PATH_MAX / 2)
        return tg_fail(err, TG_ERR_USAGE, "name a folder", "--out is %s", *path ? "too long" : "empty");
    if (stat(path, &status) != 0) return true;
    if (!S_ISDIR(status.st_mode)) return tg_fail(err, TG_ERR_USAGE, "--out names a folder", "%s is a file", path);
    if (tg_store_holds_experiment(path))
        return holds_nothing_paid_for(path) ||
               tg_fail(err, TG_ERR_USAGE, "add --resume to go on with it, or choose another --out",
                       "%s already holds an experiment", path);
    return is_empty_folder(path) ||
           tg_fail(err, TG_ERR_USAGE, "choose a new or empty folder as --out", "%s holds other files", path);
}

/* The lock belongs to the open file, so it goes with the process however that ends. */
static bool open_journal(tg_store *store, const char *path, tg_error *err) {
    *store = (tg_store){.path = tg_strdup(path)};
    store->journal_fd = open(tg_path_in(path, TG_JOURNAL_FILE).text, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (store->journal_fd < 0) return fail_write(path, err);
    struct flock whole = {.l_type = F_WRLCK};
    if (fcntl(store->journal_fd, F_OFD_SETLK, &whole) == 0 || (errno != EAGAIN && errno != EACCES)) return true;
    return tg_fail(err, TG_ERR_USAGE, "wait for it to end; `tailgate experiment show` tells how far it is",
                   "another process is running the experiment in %s", path);
}

bool tg_store_is_locked(const char *path) {
    int fd = open(tg_path_in(path, TG_JOURNAL_FILE).text, O_RDONLY | O_CLOEXEC);
    struct flock whole = {.l_type = F_RDLCK};
    bool is_locked = fd >= 0 && fcntl(fd, F_OFD_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
    if (fd >= 0) close(fd);
    return is_locked;
}

static bool put_tasks(const tg_store *store, const tg_tasks *tasks, tg_error *err) {
    tg_buf text = {0};
    for (size_t i = 0; i < tasks->count; i++) {
        tg_add_storable_json(tg_slice_of(tasks->items[i].json), &text);
        tg_buf_add_char(&text, '\n');
    }
    bool written = tg_folder_put_file(store->path, TG_TASKS_FILE, tg_buf_slice(&text), err);
    tg_buf_deinit(&text);
    return written;
}

bool tg_store_create(tg_store *store, const char *path, const tg_terms *terms, tg_slice about, const tg_tasks *tasks,
                     tg_error *err) {
    static const char *const replaced[] = {TG_TERMS_FILE, TG_ORDERS_FILE, TG_RESULT_FILE, TG_REPORT_FILE};
    if (!tg_store_check_free(path, err)) return false;
    char *copy = tg_strdup(path);
    bool is_there = tg_make_directories(copy) || errno == EEXIST || fail_write(path, err);
    free(copy);
    if (!is_there) return false;
    /* Checked again under the lock, since another run may have come and gone meanwhile. */
    if (!open_journal(store, path, err) || !tg_store_check_free(path, err)) return false;
    if (ftruncate(store->journal_fd, 0) != 0) return fail_write(path, err);
    for (size_t i = 0; i < TG_COUNT(replaced); i++) unlink(tg_path_in(path, replaced[i]).text);
    return put_tasks(store, tasks, err) && tg_store_put_terms(store, terms, about, err);
}

bool tg_store_open(tg_store *store, const char *path, tg_error *err) {
    if (!open_journal(store, path, err)) return false;
    off_t size = lseek(store->journal_fd, 0, SEEK_END);
    for (char last = 0; size > 0; size--) {
        if (pread(store->journal_fd, &last, 1, size - 1) != 1) return fail_write(path, err);
        if (last == '\n') break;
    }
    return ftruncate(store->journal_fd, size) == 0 || fail_write(path, err);
}

void tg_store_close(tg_store *store) {
    if (store->path && store->journal_fd >= 0) close(store->journal_fd);
    free(store->path);
}

bool tg_store_append(tg_store *store, tg_slice lines, tg_error *err) {
    if (store->is_broken) return tg_fail(err, TG_ERR_RUN, NULL, "cannot write %s/" TG_JOURNAL_FILE, store->path);
    store->is_broken = !tg_write_all(store->journal_fd, lines);
    return !store->is_broken || fail_write(store->path, err);
}

bool tg_store_sync(tg_store *store, tg_error *err) {
    return fdatasync(store->journal_fd) == 0 || errno == EINVAL || errno == EROFS || fail_write(store->path, err);
}
