/* Which headers cross the gateway. Only listed ones do, so no key or cookie goes along by mistake. Does no I/O. */
#pragma once

#include "net/http_parser.h"

/* The values of traceparent and tracestate, and the trace's id in the first. */
typedef struct {
    tg_slice parent, state, id;
} tg_trace_headers;

/* What a request's headers say to the gateway. Each is borrowed, and empty where absent. */
typedef struct {
    tg_slice keys[3]; /* from Authorization, x-api-key and api-key */
    tg_slice routing, deadline_ms;
    tg_trace_headers trace;
    bool from_web_page;
} tg_caller_headers;

/* Appends the lines that go upstream to `passed`, unless that is NULL. Those of the trace go only if
 * `passes_trace`: a gateway that makes spans names its own. */
tg_caller_headers tg_read_caller_headers(const tg_http_head *head, tg_buf *passed, bool passes_trace);
/* Appends the lines of an upstream's reply that go to the caller. They may still hold a key. */
void tg_add_reply_headers(const tg_http_head *head, bool with_content_type, tg_buf *out);
