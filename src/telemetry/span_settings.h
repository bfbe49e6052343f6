/* Where spans go and which are kept, by the command's flags and the OTEL_* variables. Threads share one. */
#pragma once

#include "format/notes.h"
#include "run/trace_context.h"
#include "telemetry/otlp.h"

/* What the command says. */
typedef struct {
    const char *file;     /* or NULL */
    bool serves;          /* its records are requests that it served, and else calls that it made */
    bool skips_collector; /* whatever the variables name */
} tg_span_wishes;

typedef struct tg_span_settings {
    bool serves;
    char *file;

    char *url; /* NULL for no collector */
    char *ca_file;
    tg_buf headers;
    tg_otlp_encoding encoding;
    bool gzip;
    int64_t timeout_ns, delay_ns, queue_spans, batch_spans;

    tg_sampler sampler;
    tg_otlp_attribute *resource; /* owns its texts */
    size_t resource_count, resource_capacity;
} tg_span_settings;

/* NULL where spans have nowhere to go. The variables may be meant for other programs, so one that cannot be followed
 * only adds a warning. Call it before any thread starts. */
tg_span_settings *tg_span_settings_load(const tg_span_wishes *wishes, tg_notes *warnings);
void tg_span_settings_free(tg_span_settings *settings); /* takes NULL */
