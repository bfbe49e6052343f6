/* Targets for what callers and model servers send. */
#include "fuzz.h"

#include "base/clock.h"
#include "base/secret.h"
#include "format/json_scan.h"
#include "gateway/inquiry.h"
#include "gateway/translate.h"
#include "llm/endpoint.h"
#include "llm/models.h"
#include "llm/reply.h"
#include "net/retry_after.h"
#include "run/record_json.h"

static void add_head(const tg_http_head *head, tg_buf *out) {
    tg_buf_printf(out, "%d %.*s ", head->status, TG_SLICE_ARG(tg_buf_slice(&head->target)));
    tg_slice rest = tg_buf_slice(&head->fields);
    for (tg_slice name, value; tg_http_next_header(&rest, &name, &value);) {
        bool is_request = head->method != NULL;
        CHECK_ON(name, (!is_request || tg_http_is_header_name(name)) && !strpbrk(fuzz_string(value), "\r\n"));
        tg_buf_printf(out, "%.*s=%.*s\n", TG_SLICE_ARG(name), TG_SLICE_ARG(value));
    }
    CHECK(tg_http_retry_after_ns(head, 1700000000 * TG_SECOND) >= 0);
}

static void add_messages(llhttp_type_t type, tg_slice wire, size_t piece_size, tg_buf *out) {
    tg_http_parser parser;
    tg_http_parser_init(&parser, type);
    tg_http_step step = TG_HTTP_MORE;
    while (wire.len && step == TG_HTTP_MORE) {
        tg_slice piece = fuzz_alone(tg_slice_first(wire, piece_size));
        wire = tg_slice_after(wire, piece.len);
        while ((step = tg_http_parser_next(&parser, &piece)) != TG_HTTP_MORE && step <= TG_HTTP_END) {
            if (step == TG_HTTP_HEAD) add_head(&parser.head, out);
            if (step == TG_HTTP_BODY) tg_buf_add(out, parser.body);
            if (step == TG_HTTP_END) tg_buf_printf(out, "end %d\n", parser.keep_alive);
            if (step == TG_HTTP_END && !parser.keep_alive) break;
        }
    }
    tg_buf_printf(out, "step %d", (int)step);
    tg_http_parser_deinit(&parser);
}

/* Requests or replies, the size of a piece, and the bytes of a connection. */
void fuzz_http(tg_slice input) {
    llhttp_type_t type = fuzz_take_choice(&input, 2) ? HTTP_RESPONSE : HTTP_REQUEST;
    size_t piece_size = 1 + fuzz_take_choice(&input, 32);
    tg_buf whole = {0}, split = {0};
    add_messages(type, input, SIZE_MAX, &whole);
    add_messages(type, input, piece_size, &split);
    fuzz_check_same(&whole, &split);
}

static const tg_endpoint *endpoint_at(size_t choice) {
    static const char *milestones[] = {"found=sources", "tool=/type=tool"};
    static tg_endpoint_settings settings[] = {
        {.api = "chat"},
        {.api = "completions"},
        {.api = "responses"},
        {.api = "messages"},
        {.api = "embeddings"},
        {.api = "rerank"},
        {.api = "recommend"},
        {.api = "custom",
         .custom = {.body_template = "{\"q\":\"{{prompt}}\"}",
                    .text_pointer = "/delta/0/text",
                    .usage_pointer = "/usage",
                    .end_pointer = "/done=true",
                    .error_pointer = "/error",
                    .milestones = {milestones, TG_COUNT(milestones), 0}}},
    };
    static tg_endpoint endpoints[TG_COUNT(settings)];
    choice %= TG_COUNT(settings);
    if (endpoints[choice].dialect) return &endpoints[choice];
    settings[choice].url = "http://127.0.0.1:1/v1";
    tg_error err = {0};
    CHECK_ON(tg_slice_of(err.message), tg_endpoint_init(&endpoints[choice], &settings[choice], &err));
    return &endpoints[choice];
}

typedef struct {
    const tg_dialect *dialect;
    tg_asked asked;
    tg_http_head head;
    bool is_cut;
} scene;

static void add_record(const scene *setting, tg_slice body, size_t piece_size, tg_buf *out) {
    tg_record *record = tg_record_new();
    record->id = record->start_us = 1;
    tg_reply reply;
    tg_reply_init(&reply, setting->dialect, &setting->asked, record);
    reply.start_at_ns = TG_SECOND;
    tg_reply_head(&reply, &setting->head);
    for (tg_slice piece; (piece = tg_slice_first(body, piece_size)).len; body = tg_slice_after(body, piece.len))
        tg_reply_body(&reply, fuzz_alone(piece), 2 * TG_SECOND);
    if (setting->is_cut)
        tg_reply_cut(&reply, "reset", 2 * TG_SECOND);
    else
        tg_reply_end(&reply, 2 * TG_SECOND);
    CHECK(reply.ended && (record->outcome == TG_ERROR) == (record->error != TG_FAULT_NONE));
    record->shared_stamps = 0; /* It counts reads, so it alone depends on the split. */
    tg_record_write(record, out);
    tg_reply_deinit(&reply);
    tg_record_free(record);
}

/* Whatever a server sends, its record must not make the run folder unreadable. */
static void check_reads_back(tg_slice line) {
    tg_record *record = tg_record_new();
    tg_error err = {0};
    CHECK_ON(line, fuzz_is_utf8(line) && memchr(line.ptr, '\n', line.len) == line.ptr + line.len - 1 &&
                       !memchr(line.ptr, '\r', line.len));
    CHECK_ON(line, tg_record_read(line, record, &err));
    tg_buf again = {0};
    tg_record_write(record, &again);
    CHECK_ON(line, tg_slice_eq(line, tg_buf_slice(&again)));
    tg_buf_deinit(&again);
    tg_record_free(record);
}

/* The API, some switches, the size of a piece; then a Server-Timing header and a body. */
void fuzz_reply(tg_slice input) {
    static const char *const types[] = {"text/event-stream", "application/json", "application/x-ndjson", "text/plain"};
    const tg_dialect *dialect = endpoint_at(fuzz_take_choice(&input, 8))->dialect;
    size_t switches = fuzz_take_choice(&input, 128), piece_size = 3 + fuzz_take_choice(&input, 64);
    scene setting = {dialect,
                     {.model = "m",
                      .max_tokens = 100,
                      .input_tokens = 10,
                      .stream = !(switches & 1),
                      .keep_answer = true,
                      .relayed = switches & 4,
                      .choices = switches & 8 ? 2 : 0},
                     {.status = switches & 16 ? 429 : 200},
                     switches & 32};
    const char *timing = fuzz_string(fuzz_take_part(&input));
    tg_buf_printf(&setting.head.fields, "content-type:%s\nserver-timing:%.*s\n", types[switches % 4],
                  (int)strcspn(timing, "\r\n"), timing);
    tg_buf whole = {0}, split = {0};
    add_record(&setting, input, SIZE_MAX, &whole);
    add_record(&setting, input, piece_size, &split);
    check_reads_back(tg_buf_slice(&whole));
    fuzz_check_same(&whole, &split);
    tg_http_head_deinit(&setting.head);
}

static void check_change(const tg_inquiry *inquiry) {
    tg_buf storage = {0}, body = {0};
    tg_changed_body parts = tg_inquiry_change(inquiry, "other", tg_inquiry_lacks_usage(inquiry), &storage);
    tg_buf_add(&body, parts.before);
    tg_buf_add(&body, parts.change);
    tg_buf_add(&body, parts.after);
    tg_inquiry changed;
    CHECK_ON(tg_buf_slice(&body), tg_inquiry_read(&changed, inquiry->dialect, tg_buf_slice(&body), &(tg_error){0}));
    CHECK_ON(tg_buf_slice(&body), tg_slice_eq(changed.model, TG_LIT("\"other\"")) && changed.stream == inquiry->stream);
    tg_buf_deinit(&storage);
    tg_buf_deinit(&body);
}

/* The API, and the body of a request to the gateway. */
void fuzz_request(tg_slice input) {
    const tg_dialect *dialect = endpoint_at(fuzz_take_choice(&input, 6))->dialect;
    tg_error err = {0};
    tg_inquiry inquiry;
    if (!fuzz_explained(tg_inquiry_read(&inquiry, dialect, input, &err), &err)) return;
    CHECK(tg_inquiry_estimate_tokens(&inquiry) >= TG_UNKNOWN);
    tg_prefix_keys_of(&inquiry.prompt);
    check_change(&inquiry);
    tg_buf out = {0};
    if (fuzz_explained(tg_translate_request(&(tg_translation){.model = TG_LIT("m")}, input, &out, &err), &err))
        fuzz_check_json(&out);
    CHECK(!out.len);
    tg_buf_deinit(&out);
}

static void check_chat_events(tg_slice stream, tg_translated state) {
    tg_sse sse = {0};
    bool is_done = false;
    for (tg_sse_event event; tg_sse_next(&sse, &stream, &event) == TG_SSE_EVENT;) {
        CHECK(!is_done);
        is_done = tg_slice_eq(event.data, TG_LIT("[DONE]"));
        CHECK_ON(event.data, is_done || tg_json_valid(event.data));
    }
    CHECK(is_done == (state == TG_TRANSLATED_DONE));
    tg_sse_deinit(&sse);
}

/* A reply of the Messages API, taken as a whole one, as an error and as a stream. */
void fuzz_translation(tg_slice input) {
    tg_translation translation = {.include_usage = true};
    tg_buf out = {0};
    if (tg_translate_reply(&translation, input, &out)) fuzz_check_json(&out);
    CHECK(!out.len);
    tg_translate_error(529, input, &out);
    fuzz_check_json(&out);

    tg_sse sse = {0};
    tg_translated state = TG_TRANSLATED_MORE;
    for (tg_sse_event event; tg_sse_next(&sse, &input, &event) == TG_SSE_EVENT;)
        state = tg_translate_event(&translation, event, &out);
    check_chat_events(tg_buf_slice(&out), state);
    tg_sse_deinit(&sse);
    tg_buf_deinit(&out);
}

static void show_model(void *shown, tg_slice name) {
    CHECK(name.len);
    char safe[64];
    tg_safe_copy(name, safe, sizeof safe);
    tg_buf_add_str(shown, safe);
}

void fuzz_models(tg_slice input) {
    tg_buf shown = {0};
    tg_each_listed_model(input, show_model, &shown);
    const char *text = tg_buf_str(&shown);
    CHECK_ON(tg_slice_of(text), fuzz_is_utf8(tg_slice_of(text)) && !strpbrk(text, "\x1b\r\n"));
    tg_buf_deinit(&shown);
}
