/* The field numbers are those of opentelemetry-proto's trace/v1 and common/v1. */
#include "telemetry/otlp.h"

#include <endian.h>

#include "base/secret.h"
#include "base/units.h"
#include "format/json_scan.h"
#include "format/json_write.h"
#include "format/protobuf.h"
#include "run/trace_context.h"

enum { STATUS_ERROR = 2, DEEPEST = 6 };

/* Each of its functions takes a field's number and its name in JSON. The name is NULL for an item of a list. */
typedef struct {
    tg_buf *out;
    bool is_json;
    tg_writer json;
    size_t opened[DEEPEST], depth;
} encoder;

static encoder encoder_for(tg_otlp_encoding encoding, tg_buf *out) {
    return (encoder){.out = out, .is_json = encoding == TG_OTLP_JSON, .json.out = out};
}

static void open_message(encoder *self, unsigned field, const char *name) {
    if (self->is_json)
        tg_put_object(&self->json, name);
    else
        self->opened[self->depth++] = tg_proto_open(self->out, field);
}

static void close_message(encoder *self) {
    if (self->is_json)
        tg_put_object_end(&self->json);
    else
        tg_proto_close(self->out, self->opened[--self->depth]);
}

static void open_list(encoder *self, const char *name) {
    if (self->is_json) tg_put_array(&self->json, name);
}

static void close_list(encoder *self) {
    if (self->is_json) tg_put_array_end(&self->json);
}

static void put_text(encoder *self, unsigned field, const char *name, tg_slice text) {
    if (self->is_json)
        tg_put_slice(&self->json, name, text);
    else
        tg_proto_add_bytes(self->out, field, text);
}

static void put_enum(encoder *self, unsigned field, const char *name, unsigned value) {
    if (self->is_json)
        tg_put_int(&self->json, name, value);
    else
        tg_proto_add_varint(self->out, field, value);
}

/* JSON has 64-bit integers in quotes. */
static void put_quoted(encoder *self, const char *name, int64_t value) {
    tg_put_raw(&self->json, name, TG_LIT("\""));
    tg_buf_add_int(self->out, value);
    tg_buf_add_char(self->out, '"');
}

static void put_time(encoder *self, unsigned field, const char *name, int64_t unix_ns) {
    if (self->is_json)
        put_quoted(self, name, unix_ns);
    else
        tg_proto_add_fixed64(self->out, field, (uint64_t)unix_ns);
}

static void put_id(encoder *self, unsigned field, const char *name, const uint64_t *words, size_t count) {
    char bytes[32];
    size_t width = self->is_json ? 16 : 8;
    for (size_t i = 0; i < count; i++) {
        if (self->is_json)
            tg_write_hex64(words[i], bytes + i * width);
        else
            memcpy(bytes + i * width, &(uint64_t){htobe64(words[i])}, width);
    }
    put_text(self, field, name, (tg_slice){bytes, count * width});
}

static void put_text_list(encoder *self, tg_slice item) {
    open_message(self, 5, "arrayValue");
    open_list(self, "values");
    open_message(self, 1, NULL);
    put_text(self, 1, "stringValue", item);
    close_message(self);
    close_list(self);
    close_message(self);
}

static void put_json_number(encoder *self, const tg_otlp_attribute *value) {
    if (value->type == TG_OTLP_BOOL) tg_put_bool(&self->json, "boolValue", value->integer);
    if (value->type == TG_OTLP_INT) put_quoted(self, "intValue", value->integer);
    if (value->type == TG_OTLP_DOUBLE) tg_put_number(&self->json, "doubleValue", value->number);
}

static void put_value(encoder *self, const tg_otlp_attribute *value) {
    if (value->type == TG_OTLP_TEXT)
        put_text(self, 1, "stringValue", value->text);
    else if (value->type == TG_OTLP_TEXT_LIST)
        put_text_list(self, value->text);
    else if (self->is_json)
        put_json_number(self, value);
    else if (value->type == TG_OTLP_DOUBLE)
        tg_proto_add_double(self->out, 4, value->number);
    else
        tg_proto_add_varint(self->out, value->type == TG_OTLP_BOOL ? 2 : 3, (uint64_t)value->integer);
}

static void put_attributes(encoder *self, unsigned field, const tg_otlp_attribute *attributes, size_t count) {
    open_list(self, "attributes");
    for (size_t i = 0; i < count; i++) {
        open_message(self, field, NULL);
        put_text(self, 1, "key", attributes[i].key);
        open_message(self, 2, "value");
        put_value(self, &attributes[i]);
        close_message(self);
        close_message(self);
    }
    close_list(self);
}

static void put_events(encoder *self, const tg_otlp_span *span) {
    open_list(self, "events");
    for (size_t i = 0; i < span->event_count; i++) {
        open_message(self, 11, NULL);
        put_time(self, 1, "timeUnixNano", span->events[i].unix_ns);
        put_text(self, 2, "name", tg_slice_of(span->events[i].name));
        close_message(self);
    }
    close_list(self);
}

static void put_failure(encoder *self, tg_slice message) {
    open_message(self, 15, "status");
    put_text(self, 2, "message", message);
    put_enum(self, 3, "code", STATUS_ERROR);
    close_message(self);
}

void tg_otlp_add_span(tg_otlp_encoding encoding, const tg_otlp_span *span, tg_buf *spans) {
    encoder self = encoder_for(encoding, spans);
    self.json.needs_comma = spans->len > 0;
    open_message(&self, 2, NULL);
    put_id(&self, 1, "traceId", (uint64_t[]){tg_read_hex64(span->trace_id), tg_read_hex64(span->trace_id + 16)}, 2);
    put_id(&self, 2, "spanId", &span->id, 1);
    if (span->trace_state.len) put_text(&self, 3, "traceState", span->trace_state);
    if (span->parent_id) put_id(&self, 4, "parentSpanId", &span->parent_id, 1);
    put_text(&self, 5, "name", span->name);
    put_enum(&self, 6, "kind", span->kind);
    put_time(&self, 7, "startTimeUnixNano", span->start_unix_ns);
    put_time(&self, 8, "endTimeUnixNano", span->end_unix_ns);
    put_attributes(&self, 9, span->attributes, span->attribute_count);
    if (span->event_count) put_events(&self, span);
    if (span->failure.len) put_failure(&self, span->failure);
    close_message(&self);
}

static void put_scope_spans(encoder *self, tg_slice spans) {
    open_list(self, "scopeSpans");
    open_message(self, 2, NULL);
    open_message(self, 1, "scope");
    put_text(self, 1, "name", TG_LIT("tailgate"));
    put_text(self, 2, "version", TG_LIT(TG_VERSION));
    close_message(self);
    open_list(self, "spans");
    tg_buf_add(self->out, spans);
    close_list(self);
    close_message(self);
    close_list(self);
}

void tg_otlp_add_request(tg_otlp_encoding encoding, const tg_otlp_attribute *resource, size_t resource_count,
                         tg_slice spans, tg_buf *out) {
    encoder self = encoder_for(encoding, out);
    if (self.is_json) tg_put_object(&self.json, NULL);
    open_list(&self, "resourceSpans");
    open_message(&self, 1, NULL);
    open_message(&self, 1, "resource");
    put_attributes(&self, 1, resource, resource_count);
    close_message(&self);
    put_scope_spans(&self, spans);
    close_message(&self);
    close_list(&self);
    if (self.is_json) tg_put_object_end(&self.json);
}

static tg_slice without_quotes(tg_slice value) {
    return value.len >= 2 && value.ptr[0] == '"' ? (tg_slice){value.ptr + 1, value.len - 2} : value;
}

static int64_t read_json_rejection(tg_slice reply, tg_buf *why) {
    tg_slice partial = tg_json_find(reply, TG_LIT("partialSuccess"));
    tg_json_unescape(without_quotes(tg_json_find(partial, TG_LIT("errorMessage"))), why);
    int64_t count;
    tg_error ignored;
    return tg_parse_integer(without_quotes(tg_json_find(partial, TG_LIT("rejectedSpans"))), &count, &ignored) ? count
                                                                                                              : 0;
}

static int64_t read_protobuf_rejection(tg_slice reply, tg_buf *why) {
    tg_slice partial = tg_proto_find(reply, 1).bytes;
    tg_buf_add(why, tg_proto_find(partial, 2).bytes);
    return (int64_t)tg_proto_find(partial, 1).varint;
}

int64_t tg_otlp_count_rejected(tg_slice reply, tg_error *problem) {
    tg_buf why = {0};
    int64_t count = tg_json_valid(reply) ? read_json_rejection(reply, &why) : read_protobuf_rejection(reply, &why);
    char shown[200];
    tg_safe_copy(why.len ? tg_buf_slice(&why) : TG_LIT("it gave no reason"), shown, sizeof shown);
    tg_buf_deinit(&why);
    if (count > 0)
        tg_error_set(problem, TG_ERR_RUN, "see the collector's log", "the collector turns some away: %s", shown);
    return count;
}
