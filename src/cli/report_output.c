#include "cli/report_output.h"

#include <errno.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/output.h"
#include "run/folder_read.h"
#include "run/folder_write.h"

#define SHARED_FORMATS "text", "json", "markdown", "csv", "html", "junit"
const char *const tg_report_format_names[] = {SHARED_FORMATS, "vllm", NULL};
const char *const tg_compare_format_names[] = {SHARED_FORMATS, NULL};

static tg_format format_of_file(const char *path) {
    static const char *const endings[] = {".txt", ".json", ".md", ".csv", ".html", ".xml"};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < TG_COUNT(endings); i++)
        if (strcasecmp(ending, endings[i]) == 0) return (tg_format)i;
    return TG_AS_TEXT;
}

/* The file that a link leads to, so that the link stays and a run's files are seen for what they are. */
static tg_path resolved(const char *path) {
    tg_path real;
    if (!realpath(path, real.text)) snprintf(real.text, sizeof real.text, "%s", path);
    return real;
}

static bool check_file(const char *path, tg_error *err) {
    tg_path for_name = resolved(path), for_folder = for_name;
    const char *folder = dirname(for_folder.text), *name = basename(for_name.text);
    struct stat status;
    if (!*path || path[strlen(path) - 1] == '/' || (stat(path, &status) == 0 && S_ISDIR(status.st_mode)))
        return tg_fail(err, TG_ERR_USAGE, "name a file, as in --out report.md", "--out \"%s\" is a folder", path);
    if (stat(folder, &status) != 0)
        return tg_fail(err, TG_ERR_USAGE, "make the folder first", "--out: there is no folder %s", folder);
    bool has_runs_name =
        strcmp(name, TG_MANIFEST_FILE) == 0 || fnmatch("requests?(.+([0-9])).jsonl", name, FNM_EXTMATCH) == 0;
    return !has_runs_name || access(tg_path_in(folder, TG_MANIFEST_FILE).text, F_OK) != 0 ||
           tg_fail(err, TG_ERR_USAGE, "choose another name",
                   "--out %s is part of a run, and a run is never written over", path);
}

static void note_foreign_ending(const char *path) {
    if (fnmatch("*.@(pdf|xls|xlsx|doc|docx|png|jpg|svg|yml|yaml)", path, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
        tg_output_remark("warning", "%s gets plain text; end the name in .html, .csv, .md, .json or .xml", path);
}

bool tg_destination_choose(tg_destination *to, int format, bool json, const char *path, tg_error *err) {
    if (path && strcmp(path, "-") == 0) path = NULL;
    tg_format unasked = path ? format_of_file(path) : TG_AS_TEXT;
    if (json && unasked == TG_AS_TEXT) unasked = TG_AS_JSON;
    *to = (tg_destination){format < 0 ? unasked : (tg_format)format, path, tg_style_of(path ? -1 : STDOUT_FILENO),
                           json && path};
    if (path && format < 0 && to->format == TG_AS_TEXT) note_foreign_ending(path);
    if (path) return check_file(path, err);
    return !json || to->format == TG_AS_JSON || to->format == TG_AS_VLLM ||
           tg_fail(err, TG_ERR_USAGE, "leave one out", "--json and --format %s both want stdout",
                   tg_report_format_names[to->format]);
}

/* A pipe or a device cannot be replaced, only written to. */
static bool write_in_place(const char *path, const tg_buf *text, tg_error *err) {
    FILE *file = fopen(path, "we");
    bool written = file && fwrite(text->ptr, 1, text->len, file) == text->len;
    if (file && fclose(file) != 0) written = false;
    return written || tg_fail(err, TG_ERR_RUN, "choose another --out", "cannot write %s: %s", path, strerror(errno));
}

bool tg_destination_write(const tg_destination *to, tg_buf *text, tg_error *err) {
    if (!to->path) {
        tg_output_result(text);
        return true;
    }
    struct stat status;
    bool is_special = strncmp(to->path, "/dev/", 5) == 0 || (stat(to->path, &status) == 0 && !S_ISREG(status.st_mode));
    tg_path for_name = resolved(to->path), for_folder = for_name;
    bool written = is_special
                       ? write_in_place(to->path, text, err)
                       : tg_folder_put_file(dirname(for_folder.text), basename(for_name.text), tg_buf_slice(text), err);
    tg_buf_deinit(text);
    return written;
}

void tg_show_notes(const tg_run_pool *pool) {
    for (size_t i = 0; i < pool->notes.count; i++) tg_output_remark("note", "%s", pool->notes.items[i].message);
}
