#include "diagnose/span_json.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "format/fields.h"
#include "format/json_scan.h"
#include "llm/dialect.h"

enum {
    TRACE_ID,
    SPAN_ID,
    CONTEXT,
    PARENT_ID,
    REFERENCES,
    NAME,
    START,
    END,
    DURATION,
    OWNER,
    PROCESS_ID,
    KIND,
    SHARED,
    TAGS,
    STATUS,
    FIELD_COUNT
};

/* The formats give no name two meanings, so one table reads them all. The detail of a time is its unit. */
static const tg_alias aliases[] = {
    {"traceid", TRACE_ID, 0},
    {"spanid", SPAN_ID, 0},
    {"id", SPAN_ID, 0},
    {"context", CONTEXT, 0},
    {"parentspanid", PARENT_ID, 0},
    {"parentid", PARENT_ID, 0},
    {"references", REFERENCES, 0},
    {"name", NAME, 0},
    {"operationname", NAME, 0},
    {"starttimeunixnano", START, 1},
    {"starttime", START, TG_US},
    {"timestamp", START, TG_US},
    {"endtimeunixnano", END, 1},
    {"endtime", END, TG_US},
    {"duration", DURATION, TG_US},
    {"localendpoint", OWNER, 0},
    {"process", OWNER, 0},
    {"resource", OWNER, 0},
    {"processid", PROCESS_ID, 0},
    {"kind", KIND, 0},
    {"shared", SHARED, 0},
    {"tags", TAGS, 0},
    {"status", STATUS, 0},
    {0},
};

static tg_slice text_at(tg_slice object, const char *key) {
    return tg_unquoted(tg_json_find(object, tg_slice_of(key)));
}

/* From an object, or from a list of {key, value}. */
static tg_slice attribute(tg_slice attributes, tg_slice key) {
    tg_json json = tg_json_over(attributes);
    if (tg_json_peek(&json) != TG_JSON_ARRAY) return tg_json_find(attributes, key);
    for (tg_json_array(&json); tg_json_item(&json);) {
        tg_slice item = tg_json_skip(&json);
        if (tg_slice_eq(text_at(item, "key"), key)) return tg_json_find(item, TG_LIT("value"));
    }
    return TG_LIT("");
}

tg_slice tg_span_json_service(tg_slice object) {
    tg_slice name = text_at(object, "serviceName");
    if (name.len) return name;
    tg_slice value = attribute(tg_json_find(object, TG_LIT("attributes")), TG_LIT("service.name"));
    if (!tg_slice_starts(value, TG_LIT("{"))) return tg_unquoted(value);
    name = text_at(value, "stringValue");
    return name.len ? name : text_at(value, "string_value");
}

/* Exact wherever the text is: a double holds a Unix time only to 256 ns. */
static bool parse_amount(const char *text, int64_t unit_ns, int64_t *ns) {
    char *end;
    long double value = strtold(text, &end) * (long double)unit_ns;
    if (end == text || *end || strpbrk(text, "xX") || !(fabsl(value) < 9e18L)) return false;
    *ns = strpbrk(text, ".eE") ? llroundl(value) : strtoll(text, NULL, 10) * unit_ns;
    return true;
}

/* 2025-01-31T12:00:00.123456Z */
static bool parse_utc(const char *text, int64_t *ns) {
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest || parts.tm_year < 70 || parts.tm_year > 350) return false;
    *ns = timegm(&parts) * TG_SECOND;
    if (*rest == '.')
        for (int64_t unit_ns = TG_SECOND / 10; isdigit((unsigned char)*++rest); unit_ns /= 10)
            *ns += (*rest - '0') * unit_ns;
    return strcmp(rest, "Z") == 0 || strcmp(rest, "+00:00") == 0;
}

/* TG_UNKNOWN where it is absent or negative. */
static bool read_time(const tg_field *field, int64_t *ns, tg_error *err) {
    *ns = TG_UNKNOWN;
    if (!field->alias) return true;
    char text[48];
    tg_slice_copy(tg_slice_trim(field->text), text, sizeof text);
    if (field->text.len < sizeof text && (parse_amount(text, field->alias->detail, ns) || parse_utc(text, ns))) {
        *ns = tg_max(*ns, TG_UNKNOWN);
        return true;
    }
    tg_error_set(err, TG_ERR_USAGE, "OTLP counts nanoseconds, and Jaeger and Zipkin microseconds",
                 "%s is not a time in %s", tg_excerpt_of(field->json).text,
                 field->alias->detail == 1 ? "nanoseconds" : "microseconds");
    return tg_field_blame(field, err);
}

static bool read_times(const tg_field *fields, tg_span *span, tg_error *err) {
    int64_t duration_ns;
    if (!read_time(&fields[START], &span->start_at_ns, err) || !read_time(&fields[END], &span->end_at_ns, err) ||
        !read_time(&fields[DURATION], &duration_ns, err))
        return false;
    /* Protobuf leaves out a 0. */
    if (!fields[START].alias && fields[END].alias && fields[END].alias->detail == 1) span->start_at_ns = 0;
    if (span->end_at_ns < 0 && span->start_at_ns >= 0 && duration_ns >= 0 &&
        duration_ns <= INT64_MAX - span->start_at_ns)
        span->end_at_ns = span->start_at_ns + duration_ns;
    return true;
}

static void set_parent(tg_span *span, tg_slice id, bool follows) {
    span->parent_id = tg_span_id_of(id);
    span->has_parent = span->parent_id != 0; /* Some write a root's parent as "" or as zeros. */
    span->follows = follows && span->has_parent;
}

/* The first CHILD_OF wins, and else the first FOLLOWS_FROM. One into another trace is only a link. */
static void read_references(tg_slice references, tg_span_json *read) {
    tg_span *span = &read->span;
    tg_json json = tg_json_over(references);
    if (!tg_json_array(&json)) return;
    while (tg_json_item(&json)) {
        tg_slice reference = tg_json_skip(&json), trace_id = text_at(reference, "traceID");
        if (trace_id.len && read->trace_id.len && tg_span_id_of(trace_id) != tg_span_id_of(read->trace_id)) continue;
        bool follows = tg_slice_eq_nocase(text_at(reference, "refType"), TG_LIT("FOLLOWS_FROM"));
        if (!span->has_parent || (span->follows && !follows)) set_parent(span, text_at(reference, "spanID"), follows);
    }
}

static bool names_server(tg_slice kind) {
    return tg_slice_eq(kind, TG_LIT("2")) || tg_slice_has_nocase(kind, TG_LIT("server"));
}

static bool has_failed(const tg_field *fields) {
    tg_slice tag = attribute(fields[TAGS].json, TG_LIT("error")),
             code = tg_json_find(fields[STATUS].json, TG_LIT("code"));
    if (!code.len) code = tg_json_find(fields[STATUS].json, TG_LIT("status_code"));
    return (tag.len && !tg_slice_eq(tag, TG_LIT("false")) && !tg_slice_eq(tag, TG_LIT("\"false\""))) ||
           tg_slice_eq(code, TG_LIT("2")) || tg_slice_has_nocase(code, TG_LIT("error"));
}

bool tg_span_json_read(tg_slice object, tg_span_json *read, tg_error *err) {
    tg_field fields[FIELD_COUNT] = {0};
    if (!tg_fields_from_json(object, aliases, fields, NULL, err)) return false;
    tg_slice context = fields[CONTEXT].json;
    tg_slice id = fields[SPAN_ID].alias ? fields[SPAN_ID].text : text_at(context, "span_id");
    if (!id.len)
        return tg_fail(err, TG_ERR_USAGE, "give a file of OTLP, Jaeger or Zipkin JSON",
                       "this is not a span, since it has no id: %s", tg_excerpt_of(object).text);
    *read = (tg_span_json){
        .span = {.id = tg_span_id_of(id),
                 .is_server = tg_slice_eq(fields[SHARED].text, TG_LIT("true")) || names_server(fields[KIND].text) ||
                              names_server(attribute(fields[TAGS].json, TG_LIT("span.kind"))),
                 .failed = has_failed(fields)},
        .trace_id = fields[TRACE_ID].alias ? fields[TRACE_ID].text : text_at(context, "trace_id"),
        .name = fields[NAME].text,
        .service = tg_span_json_service(fields[OWNER].json),
        .process_id = fields[PROCESS_ID].text,
    };
    read_references(fields[REFERENCES].json, read);
    if (!read->span.has_parent) set_parent(&read->span, fields[PARENT_ID].text, false);
    return read_times(fields, &read->span, err);
}
