/* OTLP's trace messages in both of its encodings. Does no I/O. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

typedef enum { TG_OTLP_PROTOBUF, TG_OTLP_JSON } tg_otlp_encoding;

typedef enum { TG_OTLP_TEXT, TG_OTLP_TEXT_LIST, TG_OTLP_BOOL, TG_OTLP_INT, TG_OTLP_DOUBLE } tg_otlp_type;

/* All texts here are borrowed, and must be valid UTF-8. */
typedef struct {
    tg_slice key;
    tg_otlp_type type;
    union {
        tg_slice text; /* also a list's only item */
        int64_t integer;
        double number; /* finite */
    };
} tg_otlp_attribute;

typedef enum { TG_OTLP_INTERNAL = 1, TG_OTLP_SERVER, TG_OTLP_CLIENT } tg_otlp_kind;

typedef struct {
    const char *name;
    int64_t unix_ns;
} tg_otlp_event;

typedef struct {
    const char *trace_id; /* 32 hexadecimal digits */
    uint64_t id, parent_id;
    tg_slice trace_state, name;
    tg_otlp_kind kind;
    int64_t start_unix_ns, end_unix_ns;
    tg_slice failure; /* empty unless its status is an error */
    const tg_otlp_attribute *attributes;
    size_t attribute_count;
    tg_otlp_event events[2];
    size_t event_count;
} tg_otlp_span;

/* Appends to a list of spans, which starts empty. */
void tg_otlp_add_span(tg_otlp_encoding encoding, const tg_otlp_span *span, tg_buf *spans);
/* Appends an export request with such a list. As JSON it is one line, and starts with TG_OTLP_JSON_START. */
void tg_otlp_add_request(tg_otlp_encoding encoding, const tg_otlp_attribute *resource, size_t resource_count,
                         tg_slice spans, tg_buf *out);
#define TG_OTLP_JSON_START "{\"resourceSpans\":"

/* How many spans a collector's reply, in either encoding, turns away. */
int64_t tg_otlp_count_rejected(tg_slice reply, tg_error *problem);
