/* What a command writes: results on stdout, everything else on stderr. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "format/notes.h"
#include "run/warnings.h"

/* Writes a result, and releases the buffer, which may be used again. */
void tg_output_result(tg_buf *result);
/* One line on stderr, without keys or control codes. */
__attribute__((format(printf, 2, 3))) void tg_output_remark(const char *label, const char *format, ...);
/* A remark for each. */
void tg_output_notes(const char *label, const tg_notes *notes);
void tg_output_warnings(const tg_warnings *warnings);
/* Prints the error. With `json`, and no result so far, stdout gets it as a document too. */
void tg_output_error(const tg_error *err, bool json);
/* Fails if a result could not be written. */
bool tg_output_finish(tg_error *err);
