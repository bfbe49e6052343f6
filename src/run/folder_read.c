#include "run/folder_read.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "format/json_scan.h"
#include "run/record_json.h"

static const char what_to_name[] = "name a folder that tailgate bench wrote";

static bool fail_read(const char *path, tg_error *err) {
    if (errno == ENOMEM) tg_out_of_memory();
    return tg_fail(err, TG_ERR_USAGE, what_to_name, "cannot read %s: %s", path, strerror(errno));
}

static bool has_manifest(const char *path) {
    struct stat status;
    return stat(tg_path_in(path, TG_MANIFEST_FILE).text, &status) == 0;
}

/* The folder above the runs, or an experiment's, is easily named in their place. */
static bool fail_no_run(const char *path, tg_error *err) {
    tg_error_set(err, TG_ERR_USAGE, what_to_name, "%s is not a run folder: it has no " TG_MANIFEST_FILE, path);
    if (access(tg_path_in(path, "experiment.json").text, F_OK) == 0) {
        tg_error_advise(err, "use tailgate experiment show %s, or name one of its trials under validate/", path);
        return false;
    }
    DIR *folder = opendir(path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        tg_path inner = tg_path_in(path, entry->d_name);
        if (entry->d_name[0] == '.' || !has_manifest(inner.text)) continue;
        tg_error_advise(err, "name a run inside it, such as %s", inner.text);
        break;
    }
    if (folder) closedir(folder);
    return false;
}

bool tg_folder_read_manifest(const char *path, tg_manifest *manifest, tg_error *err) {
    struct stat status;
    if (stat(path, &status) != 0) {
        if (!strstr(path, "://")) return fail_read(path, err);
        return tg_fail(err, TG_ERR_USAGE, "an endpoint goes after --url, in bench, diagnose or compare",
                       "a URL stands where a run folder belongs");
    }
    if (!S_ISDIR(status.st_mode))
        return tg_fail(err, TG_ERR_USAGE, what_to_name, "%s is a file, not a run folder", path);
    tg_path file_path = tg_path_in(path, TG_MANIFEST_FILE);
    if (stat(file_path.text, &status) != 0 && errno == ENOENT) return fail_no_run(path, err);
    tg_buf text = {0};
    if (!tg_text_read_all(file_path.text, &text, err)) return false;
    bool valid = tg_manifest_read(tg_buf_slice(&text), manifest, err);
    if (!valid) tg_error_locate(err, "%s", file_path.text);
    tg_buf_deinit(&text);
    return valid;
}

/* One that is named like a shard and cannot be read counts, so that the cause is told. */
static bool is_shard(const char *path, const char *name) {
    if (name[0] == '.' || !has_manifest(path)) return false;
    tg_manifest manifest;
    tg_error ignored;
    tg_manifest_init(&manifest);
    bool is = tg_folder_read_manifest(path, &manifest, &ignored)
                  ? manifest.shard.count > 0
                  : tg_slice_starts(tg_slice_of(name), TG_LIT(TG_SHARD_FOLDER_PREFIX));
    tg_manifest_deinit(&manifest);
    return is;
}

int64_t tg_folder_visit_shards(const char *path, bool (*visit)(void *user, const char *shard_path, tg_error *err),
                               void *user, tg_error *err) {
    struct dirent **entries;
    if (has_manifest(path)) return 0;
    int count = scandir(path, &entries, NULL, versionsort);
    if (count < 0 && errno == ENOMEM) tg_out_of_memory();
    if (count < 0) return 0;
    tg_slice parent = tg_slice_of(path);
    while (tg_slice_ends(parent, TG_LIT("/"))) parent.len--;
    tg_buf inner = {0};
    int64_t shards = 0;
    for (int i = 0; i < count; i++, inner.len = 0) {
        tg_buf_printf(&inner, "%.*s/%s", TG_SLICE_ARG(parent), entries[i]->d_name);
        if (shards >= 0 && is_shard(tg_buf_str(&inner), entries[i]->d_name))
            shards = !visit || visit(user, inner.ptr, err) ? shards + 1 : TG_UNKNOWN;
        free(entries[i]);
    }
    free(entries);
    tg_buf_deinit(&inner);
    return shards;
}

static bool visit_line(const tg_text_file *file, tg_line line, tg_record *record, tg_record_visit *visit,
                       tg_error *err) {
    if (!line.ended && !tg_json_valid(line.text)) {
        visit->cut_short = true;
        return true;
    }
    if (!tg_record_read(tg_slice_trim(line.text), record, err)) return tg_text_blame(file, line.number, err);
    if (record->id < 0) record->id = visit->count;
    visit->count++;
    visit->on_record(visit->user, record);
    return true;
}

bool tg_read_records(tg_text_file *file, tg_record_visit *visit, tg_error *err) {
    tg_record *record = tg_record_new();
    tg_line line;
    tg_read status;
    do status = tg_text_next_line(file, &line, err);
    while (status == TG_READ_OK && visit_line(file, line, record, visit, err));
    tg_record_free(record);
    return status == TG_READ_END;
}

static bool read_and_free(tg_text_file *file, tg_record_visit *visit, tg_error *err) {
    tg_text_allow_cut_end(file);
    bool valid = tg_read_records(file, visit, err);
    tg_text_free(file);
    return valid;
}

static int is_later_segment(const struct dirent *entry) {
    return fnmatch("requests.+([0-9]).jsonl", entry->d_name, FNM_EXTMATCH) == 0;
}

/* A log may retire a segment while it is being read. */
static bool read_unless_retired(const char *file_path, tg_record_visit *visit, tg_error *err) {
    tg_error why;
    tg_text_file *file = tg_text_open(file_path, &why);
    if (file) return read_and_free(file, visit, err);
    struct stat status;
    if (lstat(file_path, &status) != 0 && errno == ENOENT) return true;
    *err = why;
    return false;
}

static bool read_segments(const char *path, struct dirent **later, int count, tg_record_visit *visit, tg_error *err) {
    bool valid = read_unless_retired(tg_path_in(path, TG_RECORDS_FILE).text, visit, err);
    for (int i = 0; i < count; i++) {
        valid = valid && read_unless_retired(tg_path_in(path, later[i]->d_name).text, visit, err);
        free(later[i]);
    }
    free(later);
    return valid;
}

bool tg_folder_read_records(const char *path, tg_record_visit *visit, tg_error *err) {
    /* A listing that is made while a log rotates can miss every segment, so an empty one is not believed at once. */
    enum { LISTINGS = 20 };
    tg_error why;
    for (int listing = 0; listing < LISTINGS; listing++) {
        struct dirent **later;
        int count = scandir(path, &later, is_later_segment, versionsort);
        if (count < 0) return fail_read(path, err);
        if (count) return read_segments(path, later, count, visit, err);
        free(later);
        tg_text_file *only = tg_text_open(tg_path_in(path, TG_RECORDS_FILE).text, &why);
        if (only) return read_and_free(only, visit, err);
    }
    *err = why;
    return false;
}
