#include "net/http_parser.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/limits.h"

tg_slice tg_http_header(const tg_http_head *head, tg_slice name) {
    for (tg_slice rest = tg_buf_slice(&head->fields), line; tg_slice_cut(&rest, '\n', &line);)
        if (line.len > name.len && line.ptr[name.len] == ':' &&
            tg_slice_eq_nocase(tg_slice_first(line, name.len), name))
            return tg_slice_trim(tg_slice_after(line, name.len + 1));
    return TG_LIT("");
}

bool tg_http_next_header(tg_slice *rest, tg_slice *name, tg_slice *value) {
    if (!tg_slice_cut(rest, '\n', value)) return false;
    tg_slice_cut(value, ':', name);
    *value = tg_slice_trim(*value);
    return true;
}

void tg_http_head_deinit(tg_http_head *head) {
    tg_buf_deinit(&head->target);
    tg_buf_deinit(&head->fields);
}

bool tg_http_is_header_name(tg_slice name) {
    for (size_t i = 0; i < name.len; i++) {
        unsigned char c = (unsigned char)name.ptr[i];
        if (!isalnum(c) && c != '-' && !(c && strchr("!#$%&'*+-.^_`|~", c))) return false;
    }
    return name.len > 0;
}

bool tg_http_is_header_value(tg_slice value) {
    const uint64_t ones = 0x0101010101010101U;
    size_t i = 0;
    for (uint64_t word; i + sizeof word <= value.len; i += sizeof word) { /* Past what is printable ASCII. */
        memcpy(&word, value.ptr + i, sizeof word);
        if ((word | (word + ones) | (word - ones * ' ')) & ones * 0x80) break;
    }
    for (; i < value.len; i++)
        if ((unsigned char)value.ptr[i] < ' ' ? value.ptr[i] != '\t' : value.ptr[i] == 0x7F) return false;
    return true;
}

static tg_http_parser *owner(llhttp_t *llhttp) { return TG_OWNER(llhttp, tg_http_parser, llhttp); }

static int pause_for(llhttp_t *llhttp, tg_http_step step) {
    owner(llhttp)->paused_for = step;
    return HPE_PAUSED;
}

static bool is_interim(const llhttp_t *llhttp) {
    return llhttp->type == HTTP_RESPONSE && llhttp->status_code / 100 == 1;
}

static int on_message_begin(llhttp_t *llhttp) {
    tg_http_parser *parser = owner(llhttp);
    parser->head.target.len = parser->head.fields.len = 0;
    parser->body_bytes = 0;
    return HPE_OK;
}

static int on_url(llhttp_t *llhttp, const char *at, size_t length) {
    tg_buf_add(&owner(llhttp)->head.target, (tg_slice){at, length});
    return HPE_OK;
}

/* Trailers come through the same callbacks as headers, and are dropped. */
static int on_field_part(llhttp_t *llhttp, const char *at, size_t length) {
    if (owner(llhttp)->in_head) tg_buf_add(&owner(llhttp)->head.fields, (tg_slice){at, length});
    return HPE_OK;
}
static int on_name_end(llhttp_t *llhttp) { return on_field_part(llhttp, ":", 1); }
static int on_value_end(llhttp_t *llhttp) { return on_field_part(llhttp, "\n", 1); }

static int on_headers_complete(llhttp_t *llhttp) {
    tg_http_parser *parser = owner(llhttp);
    llhttp->upgrade = 0;              /* We never switch protocols, so what follows is still HTTP/1.1. */
    if (is_interim(llhttp)) return 1; /* It has no body. */
    parser->head.status = llhttp->status_code;
    parser->head.method = llhttp->type == HTTP_REQUEST ? llhttp_method_name(llhttp->method) : NULL;
    bool too_large = (llhttp->flags & F_CONTENT_LENGTH) && llhttp->content_length > (uint64_t)tg_limits.body_bytes;
    return pause_for(llhttp, too_large ? TG_HTTP_BODY_TOO_LARGE : TG_HTTP_HEAD);
}

static int on_body(llhttp_t *llhttp, const char *at, size_t length) {
    tg_http_parser *parser = owner(llhttp);
    if (!length) return HPE_OK; /* llhttp reports an open piece again at the end of every input. */
    parser->body = (tg_slice){at, length};
    parser->body_bytes += (int64_t)length;
    return pause_for(llhttp, parser->body_bytes > tg_limits.body_bytes ? TG_HTTP_BODY_TOO_LARGE : TG_HTTP_BODY);
}

static int on_message_complete(llhttp_t *llhttp) {
    if (is_interim(llhttp)) return HPE_OK;
    owner(llhttp)->keep_alive = llhttp_should_keep_alive(llhttp);
    return pause_for(llhttp, TG_HTTP_END);
}

static const llhttp_settings_t settings = {
    .on_message_begin = on_message_begin,
    .on_url = on_url,
    .on_header_field = on_field_part,
    .on_header_field_complete = on_name_end,
    .on_header_value = on_field_part,
    .on_header_value_complete = on_value_end,
    .on_headers_complete = on_headers_complete,
    .on_body = on_body,
    .on_message_complete = on_message_complete,
};

void tg_http_parser_init(tg_http_parser *parser, llhttp_type_t type) {
    *parser = (tg_http_parser){.in_head = true};
    llhttp_init(&parser->llhttp, type, &settings);
}

void tg_http_parser_deinit(tg_http_parser *parser) { tg_http_head_deinit(&parser->head); }

/* Bytes that are not body count against the header limit, so endless trailers or chunk extensions end too. */
static tg_http_step count_framing(tg_http_parser *parser, tg_http_step step, size_t consumed) {
    parser->framing_bytes += (int64_t)(consumed - (step == TG_HTTP_BODY ? parser->body.len : 0));
    if (step < TG_HTTP_MALFORMED && parser->framing_bytes > tg_limits.header_bytes) return TG_HTTP_HEAD_TOO_LARGE;
    if (step != TG_HTTP_MORE) {
        parser->framing_bytes = 0;
        parser->in_head = step == TG_HTTP_END;
    }
    return step;
}

/* llhttp joins a folded line to the one before, and some versions take a line that starts with its colon. A proxy in
 * front of us may have read either in another way. */
static bool has_nameless_line(tg_http_parser *parser, tg_slice head) {
    for (tg_slice line; head.len;) {
        if (parser->after_line_end && (head.ptr[0] == ' ' || head.ptr[0] == '\t' || head.ptr[0] == ':')) return true;
        parser->after_line_end = tg_slice_cut(&head, '\n', &line);
    }
    return false;
}

tg_http_step tg_http_parser_next(tg_http_parser *parser, tg_slice *bytes) {
    llhttp_t *llhttp = &parser->llhttp;
    const char *start = bytes->len ? bytes->ptr : "";
    llhttp_resume(llhttp);
    llhttp_errno_t result = llhttp_execute(llhttp, start, bytes->len);
    if (result != HPE_OK && result != HPE_PAUSED) return TG_HTTP_MALFORMED;
    size_t consumed = result == HPE_OK ? bytes->len : (size_t)(llhttp_get_error_pos(llhttp) - start);
    if (parser->in_head && llhttp->type == HTTP_REQUEST && has_nameless_line(parser, (tg_slice){start, consumed}))
        return TG_HTTP_MALFORMED;
    *bytes = tg_slice_after(*bytes, consumed);
    return count_framing(parser, result == HPE_OK ? TG_HTTP_MORE : parser->paused_for, consumed);
}

bool tg_http_parser_ends_at_close(const tg_http_parser *parser) {
    return !parser->in_head && llhttp_message_needs_eof(&parser->llhttp);
}

const char *tg_http_parser_problem(const tg_http_parser *parser) {
    const char *reason = llhttp_get_error_reason(&parser->llhttp);
    return reason ? reason : "not HTTP";
}
