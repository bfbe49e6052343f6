#include "llm/endpoint.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/secret.h"
#include "base/text.h"
#include "llm/key.h"
#include "llm/recommend.h"
#include "llm/site.h"
#include "net/http_parser.h"

enum { USUAL_DOCUMENTS = 10 };

/* Also takes Name=value, as other load testers write it. */
static bool split_header(const char *header, tg_slice *name, tg_slice *value) {
    size_t length = strcspn(header, ":=");
    *name = tg_slice_trim((tg_slice){header, length});
    *value = tg_slice_trim(tg_slice_of(header + length + (header[length] ? 1 : 0)));
    return header[length] && tg_http_is_header_name(*name);
}

char *tg_conceal_header(const char *header) {
    tg_slice name, value;
    if (!split_header(header, &name, &value)) return tg_strdup(TG_REDACTED);
    if (tg_secret_is_name(name) || value.len >= TG_KEY_LIKE_LENGTH) {
        tg_secret_register(value);
        tg_slice scheme;
        if (tg_slice_cut(&value, ' ', &scheme)) tg_secret_register(value);
    }
    /* No value is stored, since a key can stand under any name. */
    tg_buf concealed = {0};
    tg_buf_printf(&concealed, "%.*s: " TG_REDACTED, TG_SLICE_ARG(name));
    return tg_buf_str(&concealed);
}

/* Goes from string to string, so that it also works on a template and on JSON with a mistake in it. */
static void register_body_secrets(const char *body) {
    const char *end = body + strlen(body);
    bool is_secret = false;
    for (const char *at = strchr(body, '"'); at; at = strchr(at, '"')) {
        tg_json json = tg_json_over(tg_slice_between(at, end));
        tg_slice text;
        if (!tg_json_string(&json, &text)) return;
        at = json.at + strspn(json.at, " \t\r\n");
        if (*at == ':')
            is_secret = tg_secret_is_name(text);
        else if (is_secret && !tg_slice_starts(text, TG_LIT("{{")))
            tg_secret_register(text);
    }
}

char *tg_conceal_body(const char *body) {
    register_body_secrets(body);
    tg_buf concealed = {0};
    tg_secret_add_redacted(&concealed, tg_slice_of(body));
    return tg_buf_str(&concealed);
}

static bool user_sets(const tg_endpoint_settings *settings, const char *wanted) {
    for (size_t i = 0; i < settings->headers.count; i++) {
        tg_slice name, value;
        if (split_header(settings->headers.items[i], &name, &value) && tg_slice_eq_nocase(name, tg_slice_of(wanted)))
            return true;
    }
    return false;
}

static bool add_user_header(tg_endpoint *endpoint, const char *header, tg_error *err) {
    static const char *const ours[] = {"content-length", "transfer-encoding"};
    tg_slice name, value;
    if (!split_header(header, &name, &value))
        return tg_fail(err, TG_ERR_USAGE, "write it as in --header 'X-Team: search'",
                       "--header needs a name, a colon and a value");
    if (!tg_http_is_header_value(value))
        return tg_fail(err, TG_ERR_USAGE, "give one header to each --header",
                       "--header %.*s holds a line break or a control code", TG_SLICE_ARG(name));
    for (size_t i = 0; i < TG_COUNT(ours); i++)
        if (tg_slice_eq_nocase(name, tg_slice_of(ours[i])))
            return tg_fail(err, TG_ERR_USAGE, "leave it out", "--header %.*s is set by Tailgate for each request",
                           TG_SLICE_ARG(name));
    if (value.len) tg_buf_printf(&endpoint->headers, "%.*s: %.*s\r\n", TG_SLICE_ARG(name), TG_SLICE_ARG(value));
    return true;
}

static bool set_key(tg_endpoint *endpoint, const tg_endpoint_settings *settings, tg_error *err) {
    static const char *const key_headers[] = {"authorization", "api-key", "x-api-key"};
    bool has_own_key = false;
    for (size_t i = 0; i < TG_COUNT(key_headers); i++) has_own_key |= user_sets(settings, key_headers[i]);
    if (!settings->api_key_env && has_own_key) {
        endpoint->key_state = TG_KEY_IN_HEADER;
        return true;
    }
    if (!settings->api_key_env && settings->withholds_usual_key) return true;
    if (!tg_endpoint_add_key(endpoint, settings->api_key_env, err)) return false;
    if (endpoint->key_state != TG_KEY_SENT || !user_sets(settings, endpoint->key_header)) return true;
    return tg_fail(err, TG_ERR_USAGE, "leave one of them out", "--api-key-env and --header both set %s",
                   endpoint->key_header);
}

static bool set_headers(tg_endpoint *endpoint, const tg_endpoint_settings *settings, tg_error *err) {
    bool is_messages = endpoint->dialect == &tg_messages_dialect;
    const char *const defaults[][2] = {{"Host", endpoint->origin.authority.ptr},
                                       {"User-Agent", "tailgate/" TG_VERSION},
                                       {"Accept", "application/json, text/event-stream"},
                                       {"Content-Type", "application/json"},
                                       {"anthropic-version", is_messages ? "2023-06-01" : NULL}};
    for (size_t i = 0; i < TG_COUNT(defaults); i++)
        if (defaults[i][1] && !user_sets(settings, defaults[i][0]))
            tg_buf_printf(&endpoint->headers, "%s: %s\r\n", defaults[i][0], defaults[i][1]);
    for (size_t i = 0; i < settings->headers.count; i++)
        if (!add_user_header(endpoint, settings->headers.items[i], err)) return false;
    endpoint->sends_traceparent = !user_sets(settings, "traceparent");
    return set_key(endpoint, settings, err);
}

static bool set_extra_body(tg_endpoint *endpoint, const char *text, tg_error *err) {
    if (!text) return true;
    tg_slice body = tg_slice_trim(tg_slice_of(text));
    tg_json json = tg_json_over(body);
    tg_json_skip(&json);
    static const char form[] = "write it as in --extra-body '{\"temperature\": 0}'";
    if (!tg_json_done(&json))
        return tg_fail(err, TG_ERR_USAGE, form, "--extra-body is not valid JSON at character %td",
                       json.at - body.ptr + 1);
    if (body.ptr[0] != '{') return tg_fail(err, TG_ERR_USAGE, form, "--extra-body is not a JSON object");
    if (tg_json_find(body, TG_LIT("stream")).len)
        return tg_fail(err, TG_ERR_USAGE, "replies are streamed unless you pass --no-stream",
                       "--extra-body cannot set \"stream\"");
    if (tg_json_find(body, TG_LIT("model")).len)
        return tg_fail(err, TG_ERR_USAGE, "use --model", "--extra-body cannot set \"model\"");
    if (tg_count_in(tg_json_find(body, TG_LIT("n"))) > 1)
        return tg_fail(err, TG_ERR_USAGE, "leave \"n\" out and raise the load instead",
                       "--extra-body asks for several choices, whose mixed tokens have no true gaps or speed");
    endpoint->extra_body = body;
    return true;
}

static bool set_custom_api(tg_endpoint *endpoint, const tg_endpoint_settings *settings, tg_error *err) {
    if (settings->extra_body)
        return tg_fail(err, TG_ERR_USAGE, "put its members into --body-template",
                       "--extra-body does not go with --api custom");
    endpoint->custom = tg_custom_new(&settings->custom, err);
    if (!endpoint->custom) return false;
    endpoint->dialect = &endpoint->custom->dialect;
    register_body_secrets(tg_buf_str(&endpoint->custom->template.text));
    if (settings->model) return true;
    endpoint->target.model = "";
    if (!endpoint->custom->template.uses[TG_SLOT_MODEL]) return true;
    return tg_fail(err, TG_ERR_USAGE, "add --model: a custom endpoint is not asked for its models",
                   "--body-template has {{model}}, but no model is named");
}

bool tg_endpoint_is_recommender(const tg_endpoint_settings *settings) {
    if (settings->api) return strcmp(settings->api, tg_recommend_dialect.name) == 0;
    tg_slice rest = tg_slice_of(settings->url), path;
    tg_slice_cut(&rest, '?', &path);
    return tg_slice_ends(path, TG_LIT("/v1/recommend"));
}

static bool set_api(tg_endpoint *endpoint, const tg_endpoint_settings *settings, tg_error *err) {
    if (settings->api && strcmp(settings->api, "custom") == 0) return set_custom_api(endpoint, settings, err);
    endpoint->dialect = settings->api ? tg_dialect_named(settings->api) : NULL;
    if (tg_endpoint_is_recommender(settings)) {
        endpoint->dialect = &tg_recommend_dialect;
        if (!settings->model) endpoint->target.model = "";
    }
    if (endpoint->dialect || !settings->api) {
        const char *flag = tg_custom_flag_given(&settings->custom);
        return !flag || tg_fail(err, TG_ERR_USAGE, "add --api custom, or leave it out",
                                "--%s is only for a custom endpoint", flag);
    }
    tg_nearest nearest = {.typed = tg_slice_of(settings->api)};
    tg_nearest_offer(&nearest, "custom");
    tg_nearest_offer(&nearest, tg_recommend_dialect.name);
    for (const tg_dialect *const *row = tg_dialects; *row; row++) tg_nearest_offer(&nearest, (*row)->name);
    tg_error_set(err, TG_ERR_USAGE, "use " TG_API_NAMES, "--api: \"%s\" is not an API that Tailgate knows",
                 settings->api);
    if (nearest.best) tg_error_advise(err, "did you mean %s?", nearest.best);
    return false;
}

static bool set_documents(tg_endpoint *endpoint, int64_t documents, tg_error *err) {
    endpoint->target.documents = documents > 0 ? documents : USUAL_DOCUMENTS;
    if (documents <= 0 || endpoint->dialect == &tg_rerank_dialect) return true;
    return tg_fail(err, TG_ERR_USAGE, "add --api rerank, or leave it out", "--documents is only for reranking");
}

static bool set_check(tg_endpoint *endpoint, const tg_endpoint_settings *settings, tg_error *err) {
    if (!tg_check_init(&endpoint->check, settings->expect, settings->schema, err)) return false;
    if (!endpoint->check.wants_json || endpoint->dialect->generates) return true;
    return tg_fail(err, TG_ERR_USAGE, "leave it out", "--%s checks an answer's text, and --api %s gives none",
                   settings->schema ? "schema" : "expect", endpoint->dialect->name);
}

bool tg_endpoint_init(tg_endpoint *endpoint, const tg_endpoint_settings *settings, tg_error *err) {
    *endpoint = (tg_endpoint){.target.model = settings->model};
    if (!settings->url)
        return tg_fail(err, TG_ERR_USAGE,
                       "name the server, as in --url http://127.0.0.1:8000/v1; tailgate demo needs none",
                       "--url is missing");
    if (settings->model && !*settings->model)
        return tg_fail(err, TG_ERR_USAGE, "name a model, or leave --model out to ask the server", "--model is empty");
    tg_url url;
    if (!tg_url_parse(tg_slice_of(settings->url), &url, err)) {
        tg_error_locate(err, "--url");
        return false;
    }
    return set_api(endpoint, settings, err) && tg_endpoint_locate(endpoint, &url, err) &&
           set_documents(endpoint, settings->documents, err) &&
           tg_origin_init(&endpoint->origin, &url, &settings->origin, err) && set_headers(endpoint, settings, err) &&
           set_extra_body(endpoint, settings->extra_body, err) && set_check(endpoint, settings, err);
}

void tg_endpoint_deinit(tg_endpoint *endpoint) {
    tg_origin_deinit(&endpoint->origin);
    tg_buf_deinit(&endpoint->base);
    tg_buf_deinit(&endpoint->path);
    tg_buf_deinit(&endpoint->models_path);
    tg_buf_deinit(&endpoint->shown_url);
    tg_buf_deinit(&endpoint->headers);
    tg_custom_free(endpoint->custom);
    tg_check_deinit(&endpoint->check);
    free(endpoint->found_model);
}

bool tg_endpoint_has_milestone(const tg_endpoint *endpoint, tg_slice name) {
    return endpoint->custom && tg_custom_has_milestone(endpoint->custom, name);
}
