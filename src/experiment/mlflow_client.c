#include "experiment/mlflow_client.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/condition.h"
#include "base/secret.h"
#include "base/signals.h"
#include "base/texts.h"
#include "format/json_members.h"
#include "format/json_write.h"
#include "llm/match.h"
#include "net/fetch.h"

#define KEY_TAG "tailgate.key"

static const int64_t first_wait_ns = TG_SECOND, longest_wait_ns = 30 * TG_SECOND, patience_ns = 15 * TG_SECOND;

struct tg_mlflow_client {
    pthread_t thread;
    pthread_mutex_t lock; /* for the next three */
    pthread_cond_t wake;
    tg_mlflow_update *first, *last;
    bool is_closing;

    /* The thread's own while it runs. */
    tg_origin origin;
    tg_buf prefix, headers, body;
    tg_fetch fetch;
    char *experiment_id;
    tg_texts run_ids; /* NULL where it is not known yet */
    tg_error problem;
};

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void add_percent_encoded(const char *text, tg_buf *out) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        tg_buf_printf(out, isalnum(*at) ? "%c" : "%%%02X", *at);
}

static tg_slice reply_of(const tg_mlflow_client *client) { return tg_buf_slice(&client->fetch.reply); }

static bool fail_refused(tg_mlflow_client *client) {
    char message[300];
    tg_buf text = {0};
    tg_slice said = tg_json_at(reply_of(client), "message");
    tg_json_add_text(said.len ? said : reply_of(client), &text);
    tg_safe_copy(tg_slice_trim(tg_buf_slice(&text)), message, sizeof message);
    tg_buf_deinit(&text);
    return tg_fail(&client->problem, TG_ERR_RUN, NULL, "it answered with HTTP %d: %s", client->fetch.status, message);
}

/* A POST of client->body, or with a query a GET. */
static bool call(tg_mlflow_client *client, const char *path, const char *query) {
    tg_buf target = {0}, reply = client->fetch.reply;
    tg_buf_printf(&target, "%s/api/2.0/mlflow/%s%s", tg_buf_str(&client->prefix), path, query ? query : "");
    reply.len = 0;
    client->fetch = (tg_fetch){.method = query ? "GET" : "POST",
                               .target = tg_buf_slice(&target),
                               .headers = tg_buf_slice(&client->headers),
                               .body = query ? TG_LIT("") : tg_buf_slice(&client->body),
                               .reply = reply,
                               .own_patience_ns = patience_ns};
    bool answered = (client->origin.addresses.count || tg_origin_resolve(&client->origin, &client->problem)) &&
                    tg_fetch_run(&client->fetch, &client->origin, &client->problem);
    tg_buf_deinit(&target);
    return answered && ((client->fetch.status == 200 && tg_json_valid(reply_of(client))) || fail_refused(client));
}

static tg_writer begin_body(tg_mlflow_client *client) {
    client->body.len = 0;
    tg_writer writer = {.out = &client->body};
    tg_put_object(&writer, NULL);
    return writer;
}

static bool post(tg_mlflow_client *client, const char *path, tg_writer *body) {
    tg_put_object_end(body);
    return call(client, path, NULL);
}

/* To release with free; NULL if the reply has none. */
static char *id_in_reply(tg_mlflow_client *client, const char *pointer) {
    tg_buf id = {0};
    tg_json_add_text(tg_pointer_find(reply_of(client), tg_slice_of(pointer)), &id);
    if (id.len) return tg_buf_str(&id);
    tg_error_set(&client->problem, TG_ERR_RUN, NULL, "its reply holds no id, so it may be some other server");
    return NULL;
}

static char *look_up_experiment(tg_mlflow_client *client, const char *name) {
    tg_buf query = {0};
    tg_buf_add_str(&query, "?experiment_name=");
    add_percent_encoded(name, &query);
    bool found = call(client, "experiments/get-by-name", tg_buf_str(&query));
    tg_buf_deinit(&query);
    return found ? id_in_reply(client, "/experiment/experiment_id") : NULL;
}

static char *find_experiment(tg_mlflow_client *client, const char *usual_name) {
    const char *id = variable("MLFLOW_EXPERIMENT_ID"), *name = variable("MLFLOW_EXPERIMENT_NAME");
    if (id) return tg_strdup(id);
    if (!name) name = usual_name;
    char *found = look_up_experiment(client, name);
    if (found || client->fetch.status != 404) return found;
    tg_writer body = begin_body(client);
    tg_put_text(&body, "name", name);
    if (post(client, "experiments/create", &body)) return id_in_reply(client, "/experiment_id");
    return client->fetch.status == 400 ? look_up_experiment(client, name) : NULL; /* Another program was first. */
}

/* By its key, so that neither a resumed experiment nor a lost reply makes a second run. */
static char *find_run(tg_mlflow_client *client, const tg_mlflow_update *update) {
    tg_buf filter = {0};
    tg_buf_printf(&filter, "tags.`" KEY_TAG "` = '%s'", update->key);
    tg_writer body = begin_body(client);
    tg_put_array(&body, "experiment_ids");
    tg_put_text(&body, NULL, client->experiment_id);
    tg_put_array_end(&body);
    tg_put_slice(&body, "filter", tg_buf_slice(&filter));
    tg_buf_deinit(&filter);
    if (!post(client, "runs/search", &body)) return NULL;
    char *id = id_in_reply(client, "/runs/0/info/run_id");
    if (id) return id;

    body = begin_body(client);
    tg_put_text(&body, "experiment_id", client->experiment_id);
    tg_put_text(&body, "run_name", update->run_name);
    tg_put_int(&body, "start_time", update->started_at_ms);
    tg_buf_printf(body.out, ",\"tags\":[{\"key\":\"" KEY_TAG "\",\"value\":\"%s\"}]", update->key);
    return post(client, "runs/create", &body) ? id_in_reply(client, "/run/info/run_id") : NULL;
}

static bool deliver(tg_mlflow_client *client, tg_mlflow_update *update) {
    if (!client->experiment_id) client->experiment_id = find_experiment(client, update->experiment);
    if (!client->experiment_id) return false;
    while (client->run_ids.count <= update->run) tg_texts_add(&client->run_ids, NULL);
    const char **run_id = &client->run_ids.items[update->run];
    if (!*run_id) *run_id = find_run(client, update);
    if (!*run_id) return false;

    tg_writer body = begin_body(client);
    tg_put_text(&body, "run_id", *run_id);
    tg_put_members(&body, tg_buf_slice(&update->batch));
    if (update->batch.len && !post(client, "runs/log-batch", &body)) return false;
    update->batch.len = 0;
    if (!update->status) return true;
    body = begin_body(client);
    tg_put_text(&body, "run_id", *run_id);
    tg_put_text(&body, "status", update->status);
    if (strcmp(update->status, "RUNNING") != 0) tg_put_int(&body, "end_time", tg_wall_ns() / TG_MS);
    return post(client, "runs/update", &body);
}

static void drop_first(tg_mlflow_client *client) {
    tg_mlflow_update *update = client->first;
    client->first = update->next;
    free(update->run_name);
    free(update->key);
    free(update->experiment);
    tg_buf_deinit(&update->batch);
    free(update);
}

static void rest(tg_mlflow_client *client, int64_t wait_ns) {
    int64_t until_ns = tg_now_ns() + wait_ns;
    while (!client->is_closing)
        if (!tg_condition_wait_until(&client->wake, &client->lock, until_ns)) return;
}

static void *run_sender(void *user) {
    tg_mlflow_client *client = user;
    pthread_mutex_lock(&client->lock);
    for (int64_t wait_ns = first_wait_ns;;) {
        while (!client->first && !client->is_closing) pthread_cond_wait(&client->wake, &client->lock);
        tg_mlflow_update *update = client->first;
        if (!update) break;
        pthread_mutex_unlock(&client->lock);
        bool delivered = deliver(client, update);
        pthread_mutex_lock(&client->lock);
        if (delivered)
            drop_first(client);
        else if (client->is_closing)
            break;
        else
            rest(client, wait_ns);
        wait_ns = delivered ? first_wait_ns : tg_min(2 * wait_ns, longest_wait_ns);
    }
    pthread_mutex_unlock(&client->lock);
    return NULL;
}

static bool add_credentials(tg_slice in_uri, tg_buf *headers, tg_error *err) {
    const char *user = variable("MLFLOW_TRACKING_USERNAME"), *password = variable("MLFLOW_TRACKING_PASSWORD");
    tg_slice token = tg_slice_trim(tg_slice_of(variable("MLFLOW_TRACKING_TOKEN")));
    if (user && password) {
        tg_buf pair = {0};
        add_percent_encoded(user, &pair);
        tg_buf_add_char(&pair, ':');
        add_percent_encoded(password, &pair);
        tg_url_add_basic_header("Authorization", tg_buf_slice(&pair), headers);
        tg_buf_deinit(&pair);
    } else if (token.len) {
        for (size_t i = 0; i < token.len; i++)
            if (iscntrl((unsigned char)token.ptr[i]))
                return tg_fail(err, TG_ERR_USAGE, NULL, "MLFLOW_TRACKING_TOKEN holds a control character");
        tg_secret_register(token);
        tg_buf_printf(headers, "Authorization: Bearer %.*s\r\n", TG_SLICE_ARG(token));
    } else if (in_uri.len) {
        tg_url_add_basic_header("Authorization", in_uri, headers);
    }
    return true;
}

static bool set_server(tg_mlflow_client *client, const char *uri, tg_error *err) {
    tg_slice scheme = tg_slice_first(tg_slice_of(uri), strcspn(uri, ":"));
    if (!tg_slice_eq_nocase(scheme, TG_LIT("http")) && !tg_slice_eq_nocase(scheme, TG_LIT("https")))
        return tg_fail(err, TG_ERR_USAGE, NULL,
                       "MLFLOW_TRACKING_URI must be the http:// or https:// address of an mlflow server");
    tg_origin_settings settings = {
        .ca_file = variable("MLFLOW_TRACKING_SERVER_CERT_PATH"),
        .insecure = tg_slice_eq_nocase(tg_slice_of(variable("MLFLOW_TRACKING_INSECURE_TLS")), TG_LIT("true"))};
    tg_buf text = {0};
    tg_slice credentials = tg_url_split_credentials(uri, &text);
    tg_url url;
    bool valid = tg_url_parse(tg_buf_slice(&text), &url, err);
    if (valid) tg_buf_add(&client->prefix, url.path);
    url.path = url.query = (tg_slice){0};
    tg_buf_deinit(&text);
    if (!valid || !tg_origin_init(&client->origin, &url, &settings, err)) return false;
    tg_buf_printf(&client->headers,
                  "Host: %s\r\nUser-Agent: tailgate/" TG_VERSION "\r\nContent-Type: application/json\r\n",
                  client->origin.authority.ptr);
    return add_credentials(credentials, &client->headers, err);
}

static void free_client(tg_mlflow_client *client) {
    while (client->first) drop_first(client);
    tg_texts_free_all(&client->run_ids);
    free(client->experiment_id);
    tg_origin_deinit(&client->origin);
    tg_buf_deinit(&client->prefix);
    tg_buf_deinit(&client->headers);
    tg_buf_deinit(&client->body);
    tg_buf_deinit(&client->fetch.reply);
    free(client);
}

tg_mlflow_client *tg_mlflow_client_new(const char *uri, tg_error *err) {
    tg_mlflow_client *client = TG_NEW(tg_mlflow_client);
    *client = (tg_mlflow_client){.lock = PTHREAD_MUTEX_INITIALIZER};
    tg_condition_init(&client->wake);
    if (set_server(client, uri, err)) {
        int status = tg_thread_start(&client->thread, run_sender, client);
        if (!status) return client;
        tg_error_set(err, TG_ERR_RUN, NULL, "cannot start a thread: %s", strerror(status));
    }
    free_client(client);
    return NULL;
}

void tg_mlflow_client_send(tg_mlflow_client *client, tg_mlflow_update *update) {
    pthread_mutex_lock(&client->lock);
    *(client->first ? &client->last->next : &client->first) = update;
    client->last = update;
    pthread_cond_signal(&client->wake);
    pthread_mutex_unlock(&client->lock);
}

bool tg_mlflow_client_finish(tg_mlflow_client *client, tg_error *err) {
    pthread_mutex_lock(&client->lock);
    client->is_closing = true;
    pthread_cond_signal(&client->wake);
    pthread_mutex_unlock(&client->lock);
    pthread_join(client->thread, NULL);
    bool arrived = !client->first;
    *err = client->problem;
    free_client(client);
    return arrived;
}
