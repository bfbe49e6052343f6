/* One span, as OTLP, Jaeger, Zipkin or the console exporter of OpenTelemetry's Python SDK write it. */
#pragma once

#include "diagnose/span_set.h"

/* The texts borrow from the JSON and still have their escapes. Each is empty where the span does not say. */
typedef struct {
    tg_span span; /* without its stage */
    tg_slice trace_id, name, service;
    tg_slice process_id; /* Jaeger's key to the service */
} tg_span_json;

/* All take valid JSON. The error does not name the file. */
bool tg_span_json_read(tg_slice object, tg_span_json *read, tg_error *err);
/* The service that a resource, a process or an endpoint names, with its escapes; empty if none. */
tg_slice tg_span_json_service(tg_slice object);
