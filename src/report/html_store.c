/* tg_html_store. */
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "report/html.h"

static bool holds_something_else(const char *path) {
    const tg_slice doctype = TG_LIT("<!doctype html");
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode) || !status.st_size) return false;
    char start[16];
    FILE *file = fopen(path, "re");
    if (!file && errno == ENOMEM) tg_out_of_memory();
    if (!file) return true;
    size_t length = fread(start, 1, doctype.len, file);
    return fclose(file) != 0 || !tg_slice_eq_nocase((tg_slice){start, length}, doctype);
}

bool tg_html_store(const char *path, tg_slice page, tg_error *err) {
    if (holds_something_else(path))
        return tg_fail(err, TG_ERR_USAGE, "name a new file, such as page.html",
                       "%s is not a web page, and would be lost", path);
    FILE *file = fopen(path, "we");
    bool written = file && fwrite(page.ptr, 1, page.len, file) == page.len;
    if (file && fclose(file) != 0) written = false;
    return written || tg_fail(err, TG_ERR_RUN, "name a file in a folder that you can write to", "cannot write %s: %s",
                              path, strerror(errno));
}
