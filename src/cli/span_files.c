#include "cli/span_files.h"

#include "cli/output.h"

bool tg_read_span_files(const tg_texts *paths, tg_span_set *spans, tg_error *err) {
    tg_notes notes = {0};
    bool valid = true;
    for (size_t i = 0; valid && i < paths->count; i++) valid = tg_span_set_read(spans, paths->items[i], &notes, err);
    tg_output_notes("note", &notes);
    tg_notes_deinit(&notes);
    return valid;
}
