/* Walks down to the spans of a file without holding more than one of them as text: an export is often a single JSON
 * value of any size. */
#include <stdlib.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "diagnose/span_json.h"
#include "format/fields.h"
#include "format/json_items.h"
#include "format/json_scan.h"
#include "llm/dialect.h"

#define FORMATS "give a file of OTLP, Jaeger or Zipkin JSON"

typedef enum { WRAPPER, SPANS, RESOURCE, PROCESSES, TRACE_ID } member_role;

static const tg_alias roles[] = {
    {"resourcespans", WRAPPER, 0}, {"scopespans", WRAPPER, 0}, {"instrumentationlibraryspans", WRAPPER, 0},
    {"batches", WRAPPER, 0},       {"data", WRAPPER, 0},       {"result", WRAPPER, 0},
    {"trace", WRAPPER, 0},         {"spans", SPANS, 0},        {"resource", RESOURCE, 0},
    {"processes", PROCESSES, 0},   {"traceid", TRACE_ID, 0},   {0},
};

typedef struct {
    size_t from, len;
} place;

/* A span waits for the end of the objects around it, which may name its service after it. */
typedef struct {
    tg_span span;
    place trace_id, name, service, process_id;
    int64_t line;
} waiting_span;

/* An array or an object that is open. */
typedef struct {
    char closer;
    bool holds_spans, is_wrapper, has_items;
    size_t first_span;
    int64_t line;
    tg_buf members; /* those that lead to no spans, as a JSON object. In a bare span that is all of them. */
} level;

typedef struct {
    tg_span_set *set;
    tg_text_file *file;
    level *levels;
    size_t depth, level_capacity;
    waiting_span *spans;
    size_t span_count, span_capacity;
    tg_buf texts; /* of the waiting spans */
    int64_t added;
} walk;

static place keep(walk *self, tg_slice escaped) {
    size_t from = self->texts.len;
    tg_json_unescape(escaped, &self->texts);
    return (place){from, self->texts.len - from};
}

static tg_slice text_of(const walk *self, place where) {
    return (tg_slice){tg_buf_slice(&self->texts).ptr + where.from, where.len};
}

static bool take_span(walk *self, tg_slice object, int64_t line, tg_error *err) {
    tg_span_json read;
    if (!tg_span_json_read(object, &read, err)) return tg_text_blame(self->file, line, err);
    self->spans = tg_grow(self->spans, &self->span_capacity, self->span_count + 1, sizeof *self->spans);
    waiting_span *span = &self->spans[self->span_count++];
    *span = (waiting_span){.span = read.span, .line = line};
    span->trace_id = keep(self, read.trace_id);
    span->name = keep(self, read.name);
    span->service = keep(self, read.service);
    span->process_id = keep(self, read.process_id);
    return true;
}

static bool hand_over(walk *self, tg_error *err) {
    for (size_t i = 0; i < self->span_count; i++) {
        waiting_span *span = &self->spans[i];
        if (!span->trace_id.len) {
            tg_error_set(err, TG_ERR_USAGE, FORMATS, "this is not a span, since it has no trace id");
            return tg_text_blame(self->file, span->line, err);
        }
        span->span.stage =
            tg_span_set_stage(self->set, span->service.len ? text_of(self, span->service) : TG_LIT("unknown_service"),
                              span->name.len ? text_of(self, span->name) : TG_LIT("unnamed"));
        tg_span_set_add(self->set, text_of(self, span->trace_id), &span->span);
        self->added++;
    }
    self->span_count = self->texts.len = 0;
    return true;
}

/* Gives the spans inside a wrapper what it says of them. False if it says nothing. */
static bool pass_down(walk *self, const level *wrapper) {
    tg_field fields[TRACE_ID + 1] = {0};
    tg_error repeated_key; /* then the first one counts */
    tg_fields_from_json(tg_buf_slice(&wrapper->members), roles, fields, NULL, &repeated_key);
    if (!fields[RESOURCE].alias && !fields[PROCESSES].alias && !fields[TRACE_ID].alias) return false;
    place service = keep(self, tg_span_json_service(fields[RESOURCE].json)),
          trace_id = keep(self, fields[TRACE_ID].text);
    for (size_t i = wrapper->first_span; i < self->span_count; i++) {
        waiting_span *span = &self->spans[i];
        if (!span->trace_id.len) span->trace_id = trace_id;
        if (!span->service.len && span->process_id.len)
            span->service =
                keep(self, tg_span_json_service(tg_json_find(fields[PROCESSES].json, text_of(self, span->process_id))));
        if (!span->service.len) span->service = service;
    }
    return true;
}

/* Protobuf leaves out an empty list, and with it the sign of a wrapper. */
static bool is_empty_wrapper(const walk *self, const level *closed) {
    tg_slice members = tg_buf_slice(&closed->members);
    bool is_inside_wrapper = false;
    for (size_t i = 0; i < self->depth; i++) is_inside_wrapper |= self->levels[i].is_wrapper;
    return !closed->has_items || (is_inside_wrapper && !tg_json_find(members, TG_LIT("traceId")).len);
}

static bool close_level(walk *self, tg_error *err) {
    level *closed = &self->levels[--self->depth];
    tg_text_consume(self->file, 1);
    bool valid = true, is_settled = !self->depth;
    if (closed->closer == '}') {
        tg_buf_add_char(&closed->members, '}');
        if (closed->is_wrapper)
            is_settled |= pass_down(self, closed);
        else if (!is_empty_wrapper(self, closed))
            valid = take_span(self, tg_buf_slice(&closed->members), closed->line, err);
    }
    tg_buf_deinit(&closed->members);
    return valid && (!is_settled || hand_over(self, err));
}

static bool fail_here(const walk *self, const char *remedy, const char *message, tg_slice text, tg_error *err) {
    tg_error_set(err, TG_ERR_USAGE, remedy, "%s%s", message, tg_excerpt_of(tg_slice_first(text, 200)).text);
    return tg_text_blame(self->file, tg_text_line_at(self->file, 0), err);
}

/* Gives the text from the next byte that is not white space; it is empty only at the end of a whole file. */
static bool look(walk *self, tg_slice *text, tg_error *err) {
    if (!tg_json_skip_space(self->file, text, err)) return false;
    return text->len || !self->depth ||
           fail_here(self, "check that the file is whole", "the file ends inside its JSON", *text, err);
}

static bool expect(walk *self, char mark, tg_slice *text, tg_error *err) {
    if (text->ptr[0] != mark)
        return fail_here(self, "look for a missing quote, comma or bracket", "invalid JSON at: ", *text, err);
    tg_text_consume(self->file, 1);
    return look(self, text, err);
}

/* For a value that is spans or leads to them. */
static bool descend(walk *self, tg_slice text, bool holds_spans, tg_error *err) {
    char opener = text.ptr[0];
    int64_t line = tg_text_line_at(self->file, 0);
    if (opener != '[' && (opener != '{' || holds_spans)) {
        if (!self->depth) return fail_here(self, FORMATS, "this is not JSON with spans: ", text, err);
        if (!tg_json_read_value(self->file, &text, &line, err)) return false;
        return !holds_spans || tg_slice_eq(text, TG_LIT("null")) || take_span(self, text, line, err);
    }
    if ((int64_t)self->depth >= tg_limits.nesting)
        return fail_here(self, "raise --max-nesting", "the JSON is nested too deep at: ", text, err);
    self->levels = tg_grow(self->levels, &self->level_capacity, self->depth + 1, sizeof *self->levels);
    level *opened = &self->levels[self->depth++];
    *opened = (level){
        .closer = opener == '[' ? ']' : '}', .holds_spans = holds_spans, .first_span = self->span_count, .line = line};
    if (opener == '{') tg_buf_add_char(&opened->members, '{');
    tg_text_consume(self->file, 1);
    return true;
}

static bool read_member(walk *self, level *object, tg_slice text, tg_error *err) {
    tg_slice key, value;
    int64_t line;
    if (text.ptr[0] != '"')
        return fail_here(self,
                         "JSON needs names in double quotes, and has no comments and no comma before a closing bracket",
                         "invalid JSON at: ", text, err);
    if (!tg_json_read_value(self->file, &key, &line, err)) return false;
    const tg_alias *role = tg_alias_find(roles, tg_unquoted(key));
    bool leads_to_spans = role && (role->field == WRAPPER || role->field == SPANS);
    if (!leads_to_spans)
        tg_buf_printf(&object->members, "%s%.*s:", object->members.len > 1 ? "," : "", TG_SLICE_ARG(key));
    if (!look(self, &text, err) || !expect(self, ':', &text, err)) return false;
    object->is_wrapper |= leads_to_spans;
    if (leads_to_spans) return descend(self, text, role->field == SPANS, err);
    if (!tg_json_read_value(self->file, &value, &line, err)) return false;
    tg_buf_add(&object->members, value);
    return tg_text_check_row_size(self->file, object->members.len, err);
}

static bool step(walk *self, tg_slice text, tg_error *err) {
    if (!self->depth) return descend(self, text, false, err);
    level *open = &self->levels[self->depth - 1];
    if (text.ptr[0] == open->closer) return close_level(self, err);
    if (open->has_items && !expect(self, ',', &text, err)) return false;
    open->has_items = true;
    return open->closer == '}' ? read_member(self, open, text, err) : descend(self, text, open->holds_spans, err);
}

/* Whether all that is left is the start of an OTLP line, as a writer that is killed or still at work leaves it. */
static bool is_at_cut_line(walk *self, tg_slice *text) {
    enum { LONGEST_LINE = 4 << 20 };
    const tg_slice start = TG_LIT("{\"resourceSpans\"");
    tg_error reported_by_the_next_step;
    if (self->depth || !self->added || memchr(text->ptr, '\n', text->len)) return false;
    if (!tg_text_peek(self->file, LONGEST_LINE, text, &reported_by_the_next_step)) return false;
    return tg_text_is_all_peeked(self->file) && !memchr(text->ptr, '\n', text->len) &&
           tg_slice_starts(start, tg_slice_first(*text, start.len)) && !tg_json_valid(*text);
}

static bool walk_file(walk *self, tg_notes *notes, tg_error *err) {
    for (tg_slice text; look(self, &text, err);) {
        if (!text.len) return true;
        if (is_at_cut_line(self, &text)) {
            if (notes) tg_notes_add(notes, "%s: the last line is cut short, and is left out", tg_text_path(self->file));
            return true;
        }
        if (!look(self, &text, err) || !step(self, text, err)) break;
    }
    return false;
}

bool tg_span_set_read(tg_span_set *set, const char *path, tg_notes *notes, tg_error *err) {
    walk self = {.set = set, .file = tg_text_open(path, err)};
    if (!self.file) return false;
    tg_text_allow_cut_end(self.file);
    bool valid = walk_file(&self, notes, err);
    if (valid && !self.added) valid = tg_fail(err, TG_ERR_USAGE, FORMATS, "%s: the file holds no spans", path);
    if (valid && notes) tg_text_add_notes(self.file, notes);
    while (self.depth) tg_buf_deinit(&self.levels[--self.depth].members);
    free(self.levels);
    free(self.spans);
    tg_buf_deinit(&self.texts);
    tg_text_free(self.file);
    return valid;
}
