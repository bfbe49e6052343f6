#include "gateway/headers.h"

#include "base/alloc.h"
#include "llm/dialect.h"

/* A name that ends in a dash stands for all that begin so. */
static const tg_slice upward[] = {TG_KEY("x-request-id"), TG_KEY("anthropic-beta"), TG_KEY("openai-beta")};
static const tg_slice downward[] = {TG_KEY("x-request-id"),         TG_KEY("request-id"),
                                    TG_KEY("retry-after"),          TG_KEY("retry-after-ms"),
                                    TG_KEY("x-should-retry"),       TG_KEY("openai-processing-ms"),
                                    TG_KEY("x-ratelimit-"),         TG_KEY("anthropic-ratelimit-"),
                                    TG_KEY("x-tailgate-simulated"), TG_KEY("server-timing")};

static inline bool is_named(tg_slice name, tg_slice wanted) {
    return name.len == wanted.len && tg_slice_eq_nocase(name, wanted);
}

static bool is_listed(tg_slice name, const tg_slice *list, size_t count) {
    for (const tg_slice *row = list; row < list + count; row++)
        if (is_named(row->ptr[row->len - 1] == '-' ? tg_slice_first(name, row->len) : name, *row)) return true;
    return false;
}

static void add_line(tg_slice name, tg_slice value, tg_buf *out) {
    if (!tg_http_is_header_name(name) || !tg_http_is_header_value(value)) return;
    tg_buf_add(out, name);
    tg_buf_add(out, TG_LIT(": "));
    tg_buf_add(out, value);
    tg_buf_add(out, TG_LIT("\r\n"));
}

static tg_slice bearer_token(tg_slice value) {
    tg_slice scheme;
    return tg_slice_cut(&value, ' ', &scheme) && is_named(scheme, TG_LIT("bearer")) ? tg_slice_trim(value) : TG_LIT("");
}

static tg_slice trace_id_in(tg_slice traceparent) {
    tg_slice version, id;
    if (!tg_slice_cut(&traceparent, '-', &version) || !tg_slice_cut(&traceparent, '-', &id) || id.len != 32)
        return TG_LIT("");
    return strspn(id.ptr, "0123456789abcdef") == id.len ? id : TG_LIT(""); /* The dash ends the span. */
}

static inline bool take_trace_header(tg_trace_headers *trace, tg_slice name, tg_slice value) {
    if (is_named(name, TG_LIT("tracestate"))) {
        trace->state = value;
        return true;
    }
    if (!is_named(name, TG_LIT("traceparent"))) return false;
    trace->parent = value;
    trace->id = trace_id_in(value);
    return true;
}

tg_caller_headers tg_read_caller_headers(const tg_http_head *head, tg_buf *passed, bool passes_trace) {
    tg_caller_headers found = {0};
    for (tg_slice rest = tg_buf_slice(&head->fields), name, value; tg_http_next_header(&rest, &name, &value);) {
        if (is_named(name, TG_LIT("authorization"))) found.keys[0] = bearer_token(value);
        if (is_named(name, TG_LIT("x-api-key"))) found.keys[1] = value;
        if (is_named(name, TG_LIT("api-key"))) found.keys[2] = value;
        if (is_named(name, TG_LIT("x-routing"))) found.routing = value;
        if (is_named(name, TG_LIT("x-deadline-ms"))) found.deadline_ms = value;
        if (is_named(name, TG_LIT("origin"))) found.from_web_page = true;
        bool passes =
            take_trace_header(&found.trace, name, value) ? passes_trace : is_listed(name, upward, TG_COUNT(upward));
        if (passed && passes) add_line(name, value, passed);
    }
    return found;
}

void tg_add_reply_headers(const tg_http_head *head, bool with_content_type, tg_buf *out) {
    for (tg_slice rest = tg_buf_slice(&head->fields), name, value; tg_http_next_header(&rest, &name, &value);)
        if (is_listed(name, downward, TG_COUNT(downward)) ||
            (with_content_type && is_named(name, TG_LIT("content-type"))))
            add_line(name, value, out);
}
