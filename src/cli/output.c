#include "cli/output.h"

#include <errno.h>
#include <stdio.h>

#include "base/secret.h"
#include "format/json_write.h"

static bool wrote_result;
static int write_errno;

void tg_output_result(tg_buf *result) {
    wrote_result = true;
    if (fputs(tg_buf_str(result), stdout) < 0 || fflush(stdout) != 0) write_errno = errno;
    tg_buf_deinit(result);
}

void tg_output_remark(const char *label, const char *format, ...) {
    tg_buf text = {0};
    va_list args;
    va_start(args, format);
    tg_buf_vprintf(&text, format, args);
    va_end(args);
    char safe[2048];
    tg_safe_copy(tg_buf_slice(&text), safe, sizeof safe);
    fprintf(stderr, "%s: %s\n", label, safe);
    tg_buf_deinit(&text);
}

void tg_output_notes(const char *label, const tg_notes *notes) {
    for (size_t i = 0; i < notes->count; i++) tg_output_remark(label, "%s", notes->items[i]);
}

void tg_output_warnings(const tg_warnings *warnings) {
    for (size_t i = 0; i < warnings->count; i++)
        tg_output_remark("warning", "%s: %s", warnings->items[i].code, warnings->items[i].message);
}

void tg_output_error(const tg_error *err, bool json) {
    tg_output_remark("error", "%s", err->message);
    if (err->remedy[0]) tg_output_remark("hint", "%s", err->remedy);
    if (!json || wrote_result) return;

    tg_error safe;
    tg_safe_copy(tg_slice_of(err->message), safe.message, sizeof safe.message);
    tg_safe_copy(tg_slice_of(err->remedy), safe.remedy, sizeof safe.remedy);
    tg_buf document = {0};
    tg_writer writer = {.out = &document};
    tg_put_object(&writer, NULL);
    tg_put_object(&writer, "error");
    tg_put_text(&writer, "message", safe.message);
    tg_put_text(&writer, "remedy", safe.remedy);
    tg_put_object_end(&writer);
    tg_put_object_end(&writer);
    tg_buf_add_char(&document, '\n');
    tg_output_result(&document);
}

bool tg_output_finish(tg_error *err) {
    if (write_errno == 0 || write_errno == EPIPE) return true; /* A reader such as head may leave early. */
    return tg_fail(err, TG_ERR_RUN, "free some space or send the output elsewhere", "cannot write the output: %s",
                   strerror(write_errno));
}
