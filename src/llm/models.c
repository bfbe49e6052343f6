#include "llm/models.h"

#include "base/alloc.h"
#include "base/secret.h"
#include "llm/key.h"
#include "net/fetch.h"
#include "net/pool.h"

enum { LISTED_BYTES = 320 };

void tg_each_listed_model(tg_slice reply, tg_listed_model_cb *on_model, void *user) {
    tg_slice data = tg_json_find(reply, TG_LIT("data"));
    tg_json json = tg_json_over(data.len ? data : reply);
    if (!tg_json_array(&json)) return;
    tg_buf name = {0};
    while (tg_json_item(&json)) {
        tg_json_unescape(tg_unquoted(tg_json_find(tg_json_skip(&json), TG_LIT("id"))), tg_emptied(&name));
        if (name.len) on_model(user, tg_buf_slice(&name));
    }
    tg_buf_deinit(&name);
}

typedef struct {
    const char *wanted; /* the model to look out for, or NULL */
    bool has_wanted;
    int status;
    size_t count;
    tg_buf last;  /* the last model's name, as the server wrote it */
    tg_buf names; /* fit to show and separated by commas; or the server's message if it refused */
} model_list;

static void free_list(model_list *list) {
    tg_buf_deinit(&list->last);
    tg_buf_deinit(&list->names);
}

static void add_model(void *user, tg_slice name) {
    model_list *list = user;
    list->count++;
    tg_buf_add(tg_emptied(&list->last), name);
    tg_slice wanted = tg_slice_of(list->wanted);
    /* Ollama lists a model under a tag that its users leave out. */
    tg_slice tag = tg_slice_starts(name, wanted) ? tg_slice_after(name, wanted.len) : name;
    list->has_wanted |= !tag.len || TG_KEY_IS(tag, ":latest");
    if (list->names.len >= LISTED_BYTES) return;
    char safe[128];
    tg_safe_copy(name, safe, sizeof safe);
    tg_buf_printf(&list->names, "%s%s", list->count > 1 ? ", " : "", safe);
    if (list->names.len >= LISTED_BYTES) tg_buf_add_str(&list->names, ", ...");
}

static bool fetch_models(tg_endpoint *endpoint, model_list *list, tg_error *err) {
    tg_fetch fetch = {
        .method = "GET", .target = tg_buf_slice(&endpoint->models_path), .headers = tg_buf_slice(&endpoint->headers)};
    bool answered = tg_fetch_run(&fetch, &endpoint->origin, err);
    list->status = fetch.status;
    if (answered && fetch.status == 200)
        tg_each_listed_model(tg_buf_slice(&fetch.reply), add_model, list);
    else if (answered)
        tg_add_error_message(tg_buf_slice(&fetch.reply), &list->names);
    tg_buf_deinit(&fetch.reply);
    return answered;
}

static bool is_about_the_key(int64_t status) { return status == 401 || status == 403; }

static bool choose_model(tg_endpoint *endpoint, model_list *list, tg_error *err) {
    const char *names = tg_buf_str(&list->names);
    if (list->status != 200) {
        tg_error_set(err, TG_ERR_RUN, "name the model with --model, and check the path in --url",
                     "cannot list the server's models: HTTP %d: %s", list->status, names);
        if (is_about_the_key(list->status)) tg_advise_on_key(endpoint, err);
        return false;
    }
    if (!list->count) return tg_fail(err, TG_ERR_RUN, "load one, or name it with --model", "the server lists no model");
    if (list->count > 1)
        return tg_fail(err, TG_ERR_USAGE, "choose one with --model", "the server has %zu models: %s", list->count,
                       names);
    endpoint->target.model = endpoint->found_model = tg_strdup(tg_buf_str(&list->last));
    return true;
}

bool tg_endpoint_find_model(tg_endpoint *endpoint, tg_error *err) {
    if (endpoint->target.model) return true;
    model_list list = {0};
    bool found = fetch_models(endpoint, &list, err) && choose_model(endpoint, &list, err);
    free_list(&list);
    return found;
}

static void suggest_models(tg_endpoint *endpoint, tg_error *err) {
    model_list list = {.wanted = endpoint->target.model};
    tg_error ignored;
    if (fetch_models(endpoint, &list, &ignored) && list.count && !list.has_wanted)
        tg_error_advise(err, "set --model to one that the server has: %s", tg_buf_str(&list.names));
    free_list(&list);
}

void tg_explain_refusal(tg_endpoint *endpoint, int64_t status, const char *message, tg_error *err) {
    tg_error_set(
        err, TG_ERR_RUN, "change the request as the server asks; --extra-body adds fields, and its null removes one",
        "%s answered HTTP %d%s%s", tg_buf_str(&endpoint->shown_url), (int)status, *message ? ": " : "", message);
    tg_slice text = tg_slice_of(message);
    bool is_about_model = tg_slice_has_nocase(text, TG_LIT("model"));
    /* A 400 speaks of "the model" for many reasons, such as its context length. */
    bool is_about_name = status == 404 || tg_slice_has_nocase(text, tg_slice_of(endpoint->target.model)) ||
                         tg_slice_has_nocase(text, TG_LIT("not found"));
    if (is_about_the_key(status))
        tg_advise_on_key(endpoint, err);
    else if (status == 407 && endpoint->origin.proxy.variable)
        tg_explain_unreachable(&endpoint->origin, TG_NET_CONNECT, TG_PROXY_WANTS_CREDENTIALS, err);
    else if (status / 100 == 3)
        tg_error_advise(err, "redirects are not followed: give the final address as --url");
    else if (endpoint->dialect->takes_sessions)
        tg_error_advise(err, status == 404 ? "check --url, and that the gateway's configuration has a recommend section"
                                           : "correct that field in --dataset or --extra-body");
    else if (endpoint->custom)
        tg_error_advise(err, "check --url and --body-template; the body goes by POST to exactly that address");
    else if (status == 404 || status == 405 || status == 501)
        tg_error_advise(err, is_about_model ? "check --model" : "check the path in --url, and --api and --model");
    if (!endpoint->custom && is_about_model && is_about_name && (status == 404 || status == 400))
        suggest_models(endpoint, err);
}
