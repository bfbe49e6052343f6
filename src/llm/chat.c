/* OpenAI Chat Completions. */
#include "llm/dialect.h"

/* The text comes last, so that a cache mark on it covers the images too. */
static void write_parts(tg_writer *json, const tg_message *message, bool marked) {
    tg_put_array(json, "content");
    for (size_t i = 0; i < message->image_count; i++) {
        tg_put_object(json, NULL);
        tg_put_text(json, "type", "image_url");
        tg_put_object(json, "image_url");
        tg_put_slice(json, "url", message->images[i]);
        tg_put_object_end(json);
        if (marked && !message->text.len && i + 1 == message->image_count) tg_put_cache_mark(json);
        tg_put_object_end(json);
    }
    if (message->text.len || !message->image_count) {
        tg_put_object(json, NULL);
        tg_put_text(json, "type", "text");
        tg_put_slice(json, "text", message->text);
        if (marked) tg_put_cache_mark(json);
        tg_put_object_end(json);
    }
    tg_put_array_end(json);
}

void tg_put_chat_messages(tg_writer *json, const char *key, const tg_request *request, const tg_target *target) {
    tg_put_array(json, key);
    for (size_t i = 0; i < request->message_count; i++) {
        const tg_message *message = &request->messages[i];
        bool marked = message->marked_for_cache && !target->is_strict;
        tg_put_object(json, NULL);
        tg_put_text(json, "role", tg_role_name(message->role));
        if (marked || message->image_count)
            write_parts(json, message, marked);
        else
            tg_put_slice(json, "content", message->text);
        tg_put_object_end(json);
    }
    tg_put_array_end(json);
}

static void write_request(tg_body *body, const tg_request *request, const tg_target *target) {
    tg_body_put_text(body, "model", target->model);
    if (tg_body_wants(body, "messages")) tg_put_chat_messages(&body->json, "messages", request, target);
    /* Ollama knows only the older name. */
    if (tg_body_wants(body, "max_tokens") && tg_body_wants(body, "max_completion_tokens"))
        tg_body_put_count(body, target->is_openai ? "max_completion_tokens" : "max_tokens", request->max_tokens);
    tg_put_stream_with_usage(body, request);
    if (request->json_output) tg_body_put_raw(body, "response_format", "{\"type\":\"json_object\"}");
    tg_put_exact_output(body, request, target);
}

static void read_function(tg_content *content, tg_json *json, int64_t index) {
    enum { NAME, ARGUMENTS, COUNT };
    static const tg_slice keys[COUNT] = {TG_KEY("name"), TG_KEY("arguments")};
    tg_slice values[COUNT];
    tg_pick_members(json, keys, values, COUNT);
    tg_content_open_tool_call(content, index, tg_unquoted(values[NAME]));
    tg_content_add_arguments(content, index, values[ARGUMENTS]);
}

static void read_tool_call(tg_content *content, tg_json *json) {
    enum { INDEX, ID, FUNCTION, COUNT };
    static const tg_slice keys[COUNT] = {TG_KEY("index"), TG_KEY("id"), TG_KEY("function")};
    tg_slice values[COUNT];
    tg_pick_members(json, keys, values, COUNT);
    tg_json function = tg_json_over(values[FUNCTION]);
    read_function(content, &function, tg_count_in(values[INDEX]));
    if (tg_unquoted(values[ID]).len) tg_content_mark(content, TG_OUTPUT_TOOL_CALL);
}

/* A string, or an array of parts such as Mistral sends, in which a thinking part holds further parts. */
/* NOLINTNEXTLINE(misc-no-recursion): the nesting limit bounds the depth. */
static void read_parts(tg_content *content, tg_output_kind kind, tg_json *json) {
    if (tg_json_peek(json) != TG_JSON_ARRAY) {
        tg_content_read_text(content, kind, json);
        return;
    }
    for (tg_json_array(json); tg_json_item(json);) {
        if (!tg_json_object(json)) continue;
        for (tg_slice key; tg_json_member(json, &key);) {
            if (TG_KEY_IS(key, "text") || TG_KEY_IS(key, "thinking"))
                read_parts(content, TG_KEY_IS(key, "text") ? kind : TG_OUTPUT_REASONING, json);
            else
                tg_json_skip(json);
        }
    }
}

static void read_media(tg_content *content, tg_json *json) {
    if (!tg_is_blank(tg_json_skip(json))) tg_content_mark(content, TG_OUTPUT_ANSWER);
}

static void read_delta(tg_content *content, tg_json *json) {
    if (!tg_json_object(json)) return;
    int64_t reasoning_before = content->pieces[TG_OUTPUT_REASONING];
    for (tg_slice key; tg_json_member(json, &key);) {
        /* Some servers send the same reasoning under both names. */
        bool is_reasoning = TG_KEY_IS(key, "reasoning") || TG_KEY_IS(key, "reasoning_content");
        if (TG_KEY_IS(key, "content"))
            read_parts(content, TG_OUTPUT_ANSWER, json);
        else if (is_reasoning && content->pieces[TG_OUTPUT_REASONING] == reasoning_before)
            tg_content_read_text(content, TG_OUTPUT_REASONING, json);
        else if (TG_KEY_IS(key, "refusal"))
            tg_content_read_text(content, TG_OUTPUT_REFUSAL, json);
        else if (TG_KEY_IS(key, "function_call"))
            read_function(content, json, TG_UNKNOWN);
        else if (TG_KEY_IS(key, "tool_calls"))
            tg_read_each(content, json, read_tool_call);
        else if (TG_KEY_IS(key, "audio") || TG_KEY_IS(key, "images"))
            read_media(content, json);
        else
            tg_json_skip(json);
    }
}

static void read_completion(tg_content *content, tg_json *json) {
    tg_read_choices(content, json, TG_LIT("message"), read_delta);
}

/* Some servers also send "message" in a chunk, with all the text so far. That is no new output. */
static void read_chunk(tg_content *content, tg_json *json) {
    tg_read_choices(content, json, TG_LIT("delta"), read_delta);
}

const tg_dialect tg_chat_dialect = {
    .name = "chat",
    .path = "/chat/completions",
    .generates = true,
    .takes_images = true,
    .holds_output = true,
    .events_stand_alone = true,
    .token_limit_keys = (const char *const[]){"max_completion_tokens", "max_tokens", NULL},
    .write_request = write_request,
    .read_event = read_chunk,
    .read_whole = read_completion,
};
