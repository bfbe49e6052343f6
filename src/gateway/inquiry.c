#include "gateway/inquiry.h"

#include "base/alloc.h"
#include "base/limits.h"
#include "base/search.h"

enum { LONGEST_MODEL_BYTES = 512, BYTES_PER_TOKEN = 4 };

/* Completions takes several prompts as an array, and one prompt as an array of token numbers. */
static int64_t count_prompts(tg_slice prompt) {
    tg_json json = tg_json_over(prompt);
    int64_t count = 0;
    if (tg_json_peek(&json) != TG_JSON_ARRAY) return 1;
    for (tg_json_array(&json); tg_json_item(&json) && tg_json_peek(&json) != TG_JSON_NUMBER; tg_json_skip(&json))
        count++;
    return tg_max(count, 1);
}

static bool is_token_limit(const tg_dialect *dialect, tg_slice key) {
    for (const char *const *name = dialect->token_limit_keys; name && *name; name++)
        if (tg_slice_eq(key, tg_slice_of(*name))) return true;
    return false;
}

static void take_member(tg_inquiry *inquiry, tg_slice key, tg_slice value) {
    tg_prompt_parts_offer(&inquiry->prompt, key, value);
    if (TG_KEY_IS(key, "model"))
        inquiry->model = value;
    else if (TG_KEY_IS(key, "stream"))
        inquiry->stream = inquiry->dialect->generates && TG_KEY_IS(value, "true");
    else if (TG_KEY_IS(key, "stream_options"))
        inquiry->stream_options = value;
    else if (TG_KEY_IS(key, "n"))
        inquiry->choices = tg_min(inquiry->choices * tg_max(tg_count_in(value), 1), INT32_MAX);
    else if (TG_KEY_IS(key, "prompt") && inquiry->dialect == &tg_completions_dialect)
        inquiry->choices = tg_min(inquiry->choices * count_prompts(value), INT32_MAX);
    else if (is_token_limit(inquiry->dialect, key))
        inquiry->max_tokens = tg_max(inquiry->max_tokens, tg_count_in(value));
}

bool tg_inquiry_read(tg_inquiry *inquiry, const tg_dialect *dialect, tg_slice body, tg_error *err) {
    if (tg_slice_starts(body, TG_LIT("\xEF\xBB\xBF"))) body = tg_slice_after(body, 3);
    *inquiry = (tg_inquiry){.dialect = dialect, .body = body, .max_tokens = TG_UNKNOWN, .choices = 1};
    tg_json json = tg_json_over(body);
    if (!tg_json_object(&json)) return tg_fail(err, TG_ERR_USAGE, NULL, "the request's body is not a JSON object");
    int models = 0;
    for (tg_slice key; tg_json_member(&json, &key);) {
        models += key.len == strlen("model") && tg_slice_eq_nocase(key, TG_LIT("model"));
        take_member(inquiry, key, tg_json_skip(&json));
    }
    if (json.too_deep)
        return tg_fail(err, TG_ERR_USAGE, NULL, "the request's body nests deeper than %d", (int)tg_limits.nesting);
    if (!tg_json_done(&json))
        return tg_fail(err, TG_ERR_USAGE, NULL, "the request's body is not valid JSON at byte %td",
                       json.at - body.ptr + 1);
    /* An upstream might read the other one, which no route allows. Servers written in Go ignore a key's case. */
    if (models > (inquiry->model.len ? 1 : 0))
        return tg_fail(err, TG_ERR_USAGE, NULL, "the request's body must have \"model\" once, in lower case");
    if (inquiry->model.len && inquiry->model.ptr[0] != '"' && !TG_KEY_IS(inquiry->model, "null"))
        return tg_fail(err, TG_ERR_USAGE, NULL, "\"model\" must be a string");
    return inquiry->model.len <= LONGEST_MODEL_BYTES ||
           tg_fail(err, TG_ERR_USAGE, NULL, "\"model\" is longer than %d bytes", LONGEST_MODEL_BYTES);
}

int64_t tg_inquiry_estimate_tokens(const tg_inquiry *inquiry) {
    size_t bytes = 0;
    for (size_t i = 0; i < TG_COUNT(inquiry->prompt.parts); i++) {
        tg_slice part = inquiry->prompt.parts[i];
        if (tg_search(part, TG_LIT("base64"))) return TG_UNKNOWN;
        bytes += part.len;
    }
    return bytes ? (int64_t)(bytes + BYTES_PER_TOKEN - 1) / BYTES_PER_TOKEN : TG_UNKNOWN;
}

static bool is_unset(tg_slice value) { return !value.len || TG_KEY_IS(value, "null"); }

/* What is of the wrong type stays as it is, for the upstream to refuse. */
bool tg_inquiry_lacks_usage(const tg_inquiry *inquiry) {
    if (!inquiry->stream || (inquiry->dialect != &tg_chat_dialect && inquiry->dialect != &tg_completions_dialect))
        return false;
    if (is_unset(inquiry->stream_options)) return true;
    tg_slice asked = tg_json_find(inquiry->stream_options, TG_LIT("include_usage"));
    return inquiry->stream_options.ptr[0] == '{' && (is_unset(asked) || TG_KEY_IS(asked, "false"));
}

bool tg_holds_only_usage(tg_slice data) {
    if (!tg_slice_starts(tg_json_find(data, TG_LIT("usage")), TG_LIT("{"))) return false;
    tg_slice choices = tg_json_find(data, TG_LIT("choices"));
    tg_json json = tg_json_over(choices);
    return is_unset(choices) || (tg_json_array(&json) && !tg_json_item(&json));
}

/* The bytes that give way to a member's new value. For an absent one, an empty place at the object's start. */
static tg_slice place_of(const tg_inquiry *inquiry, tg_slice value) {
    return value.len ? value : (tg_slice){tg_slice_trim(inquiry->body).ptr + strlen("{"), 0};
}

static void add_model(const tg_inquiry *inquiry, const char *model, tg_buf *out) {
    tg_put_slice(&(tg_writer){.out = out}, inquiry->model.len ? NULL : "model", tg_slice_of(model));
    if (inquiry->model.len) return;
    tg_slice members = tg_slice_after(tg_slice_trim(inquiry->body), strlen("{"));
    if (tg_slice_trim(members).ptr[0] != '}') tg_buf_add_char(out, ',');
}

static void add_stream_options(const tg_inquiry *inquiry, tg_buf *out) {
    tg_slice own = inquiry->stream_options;
    tg_writer writer = {.out = out, .needs_comma = !own.len && inquiry->model.len};
    tg_put_object(&writer, own.len ? NULL : "stream_options");
    tg_put_bool(&writer, "include_usage", true);
    tg_json json = tg_json_over(own);
    bool is_object = !is_unset(own) && tg_json_object(&json);
    const char *from = json.at;
    for (tg_slice key; is_object && tg_json_member(&json, &key); from = json.at) {
        bool is_kept = !TG_KEY_IS(key, "include_usage");
        tg_json_skip(&json);
        if (is_kept) tg_put_members(&writer, tg_slice_between(memchr(from, '"', (size_t)(json.at - from)), json.at));
    }
    tg_put_object_end(&writer);
    if (!own.len && !inquiry->model.len) tg_buf_add_char(out, ',');
}

static const char *end_of(tg_slice slice) { return slice.ptr + slice.len; }

tg_changed_body tg_inquiry_change(const tg_inquiry *inquiry, const char *model, bool asks_usage, tg_buf *storage) {
    tg_slice name = place_of(inquiry, inquiry->model), options = inquiry->stream_options;
    if (!options.len) options = (tg_slice){end_of(name), 0}; /* Next to the model, so that nothing between is copied. */
    bool options_lead = asks_usage && (!model || options.ptr < name.ptr);
    tg_slice first = options_lead ? options : name, last = model && (options_lead || !asks_usage) ? name : options;
    if (options_lead) add_stream_options(inquiry, storage);
    if (options_lead && model) tg_buf_add(storage, tg_slice_between(end_of(options), name.ptr));
    if (model) add_model(inquiry, model, storage);
    if (asks_usage && !options_lead) {
        tg_buf_add(storage, tg_slice_between(end_of(name), options.ptr));
        add_stream_options(inquiry, storage);
    }
    return (tg_changed_body){tg_slice_between(inquiry->body.ptr, first.ptr), tg_buf_slice(storage),
                             tg_slice_between(end_of(last), end_of(inquiry->body))};
}
