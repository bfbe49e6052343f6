#include "llm/content.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/secret.h"
#include "base/text.h"
#include "format/json_write.h"

enum { MESSAGE_BYTES = 400, MOST_TIMINGS = 24, MOST_TOOL_CALLS = 128 };

void tg_content_init(tg_content *content, tg_record *record) {
    *content = (tg_content){
        .record = record, .usage = TG_USAGE_UNKNOWN, .timings = TG_USAGE_UNKNOWN, .reported = TG_USAGE_UNKNOWN};
}

void tg_content_deinit(tg_content *content) {
    for (size_t i = 0; i < content->tool_call_count; i++) tg_buf_deinit(&content->tool_calls[i].arguments);
    free(content->tool_calls);
    tg_buf_deinit(&content->server_timings);
}

void tg_content_mark(tg_content *content, tg_output_kind kind) {
    content->pieces[kind]++;
    content->total_pieces++;
}

void tg_content_add(tg_content *content, tg_output_kind kind, tg_slice escaped) {
    if (!escaped.len) return;
    tg_content_mark(content, kind);
    content->last_text = escaped;
    content->last_kind = kind;
    if (content->unread) return;
    if (content->answer && kind == TG_OUTPUT_ANSWER) tg_json_unescape(escaped, content->answer);
    while (escaped.len) {
        size_t plain = tg_estimate_add_ascii(&content->estimate, escaped);
        content->chars += (int64_t)plain;
        escaped = tg_slice_after(escaped, plain);
        if (!escaped.len) break;
        uint32_t c = tg_json_take_char(&escaped);
        if ((c & ~0x3FFU) == 0xDC00) continue; /* The second half of a pair that an earlier event began. */
        content->chars++;
        tg_estimate_add(&content->estimate, c);
    }
}

void tg_content_add_plain(tg_content *content, tg_output_kind kind, tg_slice text) {
    if (!text.len) return;
    tg_content_mark(content, kind);
    while (text.len) {
        uint32_t c = tg_utf8_take(&text);
        if (content->answer && kind == TG_OUTPUT_ANSWER) tg_utf8_add(content->answer, c);
        content->chars++;
        tg_estimate_add(&content->estimate, c);
    }
}

static tg_buf *new_tool_call(tg_content *content, int64_t index) {
    if (!content->answer || content->tool_call_count == MOST_TOOL_CALLS) return NULL;
    content->tool_calls = tg_grow(content->tool_calls, &content->tool_call_capacity, content->tool_call_count + 1,
                                  sizeof *content->tool_calls);
    tg_tool_call *call = &content->tool_calls[content->tool_call_count++];
    *call = (tg_tool_call){.index = index};
    return &call->arguments;
}

/* The latest call of that index, since some servers give every call the same one. NULL if none is kept. */
static tg_buf *arguments_of(tg_content *content, int64_t index) {
    for (size_t i = content->tool_call_count; i-- > 0;)
        if (content->tool_calls[i].index == index) return &content->tool_calls[i].arguments;
    return new_tool_call(content, index);
}

void tg_content_open_tool_call(tg_content *content, int64_t index, tg_slice escaped_name) {
    if (escaped_name.len) new_tool_call(content, index);
    tg_content_add(content, TG_OUTPUT_TOOL_CALL, escaped_name);
}

void tg_content_add_arguments(tg_content *content, int64_t index, tg_slice value) {
    if (tg_is_blank(value)) return;
    tg_buf *arguments = arguments_of(content, index);
    tg_json json = tg_json_over(value);
    tg_slice fragment;
    if (tg_json_string(&json, &fragment)) {
        tg_content_add(content, TG_OUTPUT_TOOL_CALL, fragment);
        if (arguments) tg_json_unescape(fragment, arguments);
    } else {
        tg_content_add_plain(content, TG_OUTPUT_TOOL_CALL, value);
        if (arguments) tg_buf_add(arguments, value);
    }
}

bool tg_is_blank(tg_slice value) {
    if (value.len >= 2 && (value.ptr[0] == '{' || value.ptr[0] == '['))
        return !tg_slice_trim((tg_slice){value.ptr + 1, value.len - 2}).len;
    return !value.len || TG_KEY_IS(value, "null") || TG_KEY_IS(value, "false") || TG_KEY_IS(value, "0") ||
           TG_KEY_IS(value, "\"\"");
}

void tg_content_read_text(tg_content *content, tg_output_kind kind, tg_json *json) {
    tg_slice escaped;
    if (tg_json_string(json, &escaped)) tg_content_add(content, kind, escaped);
}

static void copy_string(tg_slice escaped, char *out, size_t size) {
    tg_buf text = {0};
    bool has_escapes = memchr(escaped.ptr, '\\', escaped.len) != NULL;
    if (has_escapes) tg_json_unescape(escaped, &text);
    tg_safe_copy(has_escapes ? tg_buf_slice(&text) : escaped, out, size);
    tg_buf_deinit(&text);
}

void tg_content_read_model(tg_content *content, tg_json *json) {
    tg_slice escaped;
    if (tg_json_string(json, &escaped) && !content->model[0])
        copy_string(escaped, content->model, sizeof content->model);
}

void tg_content_read_finish_reason(tg_content *content, tg_json *json) {
    tg_slice escaped;
    if (!tg_json_string(json, &escaped) || !escaped.len) return;
    char reason[48];
    copy_string(escaped, reason, sizeof reason);
    content->finishes++;
    content->record->finish_reason.len = 0;
    tg_buf_add_str(&content->record->finish_reason, reason);
    if (TG_KEY_IS(escaped, "abort") || TG_KEY_IS(escaped, "error"))
        tg_content_fail(content, TG_LIT("the server gave up on the reply"));
}

static bool tells_something(tg_slice value) { return !tg_is_blank(value) && !TG_KEY_IS(value, "true"); }

/* The most telling part of an error: a string, or whatever is there. */
static tg_slice find_message(tg_slice value) {
    static const char *const keys[] = {"error", "message", "detail", "msg"};
    for (int depth = 0; depth < 3; depth++) {
        tg_slice inner = {0};
        for (size_t i = 0; i < TG_COUNT(keys) && !tells_something(inner); i++)
            inner = tg_json_find(value, tg_slice_of(keys[i]));
        if (!tells_something(inner)) break;
        value = inner;
    }
    return value;
}

/* An error page without its markup. */
static void add_without_tags(tg_slice page, tg_buf *out) {
    bool in_tag = false;
    for (size_t i = 0; i < page.len; i++) {
        char c = page.ptr[i];
        bool is_gap = in_tag || c == '<' || (unsigned char)c <= ' ';
        in_tag = in_tag ? c != '>' : c == '<';
        if (!is_gap)
            tg_buf_add_char(out, c);
        else if (!tg_slice_ends(tg_buf_slice(out), TG_LIT(" ")))
            tg_buf_add_char(out, ' ');
    }
}

void tg_add_error_message(tg_slice body, tg_buf *out) {
    tg_slice found = find_message(tg_slice_trim(body)), escaped;
    tg_json json = tg_json_over(found);
    tg_buf text = {0};
    if (tg_json_string(&json, &escaped))
        tg_json_unescape(escaped, &text);
    else if (tg_slice_starts(found, TG_LIT("<")))
        add_without_tags(found, &text);
    else
        tg_buf_add(&text, found);
    char safe[MESSAGE_BYTES];
    tg_safe_copy(tg_slice_trim(tg_buf_slice(&text)), safe, sizeof safe);
    tg_buf_add_str(out, safe);
    tg_buf_deinit(&text);
}

void tg_content_fail(tg_content *content, tg_slice message) {
    if (!content->failed) tg_add_error_message(message, &content->record->error_message);
    content->failed = true;
}

static void read_error(tg_content *content, tg_json *json) {
    tg_slice error = tg_json_skip(json);
    if (!tg_is_blank(error)) tg_content_fail(content, error);
}

static void read_token_count(tg_json *json, int64_t *count) {
    int64_t value;
    if (tg_json_integer(json, &value) && value >= 0 && value <= INT32_MAX) *count = value;
}

int64_t tg_count_in(tg_slice value) {
    int64_t count = TG_UNKNOWN;
    tg_json json = tg_json_over(value);
    read_token_count(&json, &count);
    return count;
}

/* Most servers put these in a details object, and some beside the totals. */
static void read_usage_part(tg_usage *usage, tg_slice key, tg_json *json) {
    if (TG_KEY_IS(key, "cached_tokens"))
        read_token_count(json, &usage->cached);
    else if (TG_KEY_IS(key, "cache_write_tokens"))
        read_token_count(json, &usage->cache_write);
    else if (TG_KEY_IS(key, "reasoning_tokens"))
        read_token_count(json, &usage->reasoning);
    else
        tg_json_skip(json);
}

void tg_content_read_usage(tg_content *content, tg_json *json) {
    if (!tg_json_object(json)) return;
    tg_usage usage = content->usage;
    int64_t total = TG_UNKNOWN;
    for (tg_slice key; tg_json_member(json, &key);) {
        if (TG_KEY_IS(key, "prompt_tokens") || TG_KEY_IS(key, "input_tokens"))
            read_token_count(json, &usage.input);
        else if (TG_KEY_IS(key, "completion_tokens") || TG_KEY_IS(key, "output_tokens"))
            read_token_count(json, &usage.output);
        else if (TG_KEY_IS(key, "total_tokens"))
            read_token_count(json, &total);
        else if (!tg_slice_ends(key, TG_LIT("_tokens_details")))
            read_usage_part(&usage, key, json);
        else if (tg_json_object(json))
            while (tg_json_member(json, &key)) read_usage_part(&usage, key, json);
    }
    /* The total shows when a server leaves reasoning out of its output count. */
    if (usage.reasoning > 0 && usage.input >= 0 && usage.output >= 0 &&
        total == usage.input + usage.output + usage.reasoning)
        usage.output += usage.reasoning;
    if (usage.input > 0 || usage.output > 0) content->usage = usage; /* Some servers send zeros as a placeholder. */
}

void tg_content_read_input_usage(tg_content *content, tg_json *json) {
    static const char *const keys[] = {"prompt_tokens", "input_tokens", "total_tokens"};
    tg_slice usage = tg_json_skip(json);
    for (size_t i = 0; i < TG_COUNT(keys) && content->usage.input < 0; i++) {
        int64_t count = tg_count_in(tg_json_find(usage, tg_slice_of(keys[i])));
        if (count > 0) content->usage.input = count;
    }
}

/* llama.cpp's `timings`, or vLLM's `metrics`. */
static void read_timings(tg_content *content, tg_json *json) {
    if (!tg_json_object(json)) return;
    content->server_timings.len = 0;
    tg_writer writer = {.out = &content->server_timings};
    tg_put_object(&writer, NULL);
    int64_t computed = TG_UNKNOWN;
    int kept = 0;
    for (tg_slice key; tg_json_member(json, &key);) {
        char name[48];
        tg_safe_copy(key, name, sizeof name);
        bool is_number = tg_json_peek(json) == TG_JSON_NUMBER;
        tg_slice value = tg_json_skip(json);
        if (!is_number || !value.len || value.len > 32 || kept++ >= MOST_TIMINGS) continue;
        tg_put_key(&writer, tg_slice_of(name));
        tg_put_raw(&writer, NULL, value);
        tg_json number = tg_json_over(value);
        if (TG_KEY_IS(key, "prompt_n")) read_token_count(&number, &computed);
        if (TG_KEY_IS(key, "cache_n")) read_token_count(&number, &content->timings.cached);
        if (TG_KEY_IS(key, "predicted_n")) read_token_count(&number, &content->timings.output);
    }
    tg_put_object_end(&writer);
    if (computed >= 0) content->timings.input = computed + tg_max(0, content->timings.cached);
}

void tg_content_read_member(tg_content *content, tg_slice key, tg_json *json) {
    bool is_read = !content->unread;
    if (is_read && TG_KEY_IS(key, "model"))
        tg_content_read_model(content, json);
    else if (is_read && TG_KEY_IS(key, "usage"))
        tg_content_read_usage(content, json);
    else if (is_read && (TG_KEY_IS(key, "timings") || TG_KEY_IS(key, "metrics")))
        read_timings(content, json);
    else if (TG_KEY_IS(key, "error"))
        read_error(content, json);
    else
        tg_json_skip(json);
}
