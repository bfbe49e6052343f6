#include "recommend/trial.h"

#include <stdlib.h>

#include "base/path.h"
#include "gateway/gateway.h"
#include "recommend/recommender.h"
#include "recommend/service.h"

struct tg_trial {
    tg_extension extension;
    const tg_trial_order *order; /* while it loads */
    tg_gateway_config *config;
    tg_gateway *gateway;
};

static void *load(tg_config_reader *reader, const tg_yaml_node *node) {
    const tg_gateway_config *config = reader->config;
    const tg_trial_order *order = TG_OWNER(config->extension, tg_trial, extension)->order;
    tg_recommender *recommender = tg_recommender_load(reader, node, order->overrides);
    if (!recommender) return NULL;
    recommender->tells_of_calls = true;
    recommender->shows_prompts = order->shows_prompts;
    return recommender;
}

static void put_route(tg_writer *json, const tg_trial_order *order) {
    tg_put_object(json, "upstreams");
    tg_put_object(json, "server");
    tg_put_text(json, "url", order->url);
    if (order->api_key_env) tg_put_text(json, "api_key_env", order->api_key_env);
    tg_put_object_end(json);
    tg_put_object_end(json);
    tg_put_object(json, "routes");
    tg_put_object(json, "ranker");
    tg_put_array(json, "targets");
    tg_put_object(json, NULL);
    tg_put_text(json, "upstream", "server");
    if (order->model) tg_put_text(json, "model", order->model);
    tg_put_object_end(json);
    tg_put_array_end(json);
    tg_put_object_end(json);
    tg_put_object_end(json);
}

/* As JSON, which is YAML too. */
static bool write_config(const tg_trial_order *order, tg_buf *out, tg_error *err) {
    tg_path index;
    if (!realpath(order->index_path, index.text))
        return tg_fail(err, TG_ERR_USAGE, "build one with tailgate index", "cannot read %s: %s", order->index_path,
                       strerror(errno));
    tg_writer json = {.out = out};
    tg_put_object(&json, NULL);
    if (order->url) put_route(&json, order);
    tg_put_object(&json, "recommend");
    tg_put_text(&json, "index", index.text);
    if (order->url) tg_put_text(&json, "route", "ranker");
    tg_put_object_end(&json);
    tg_put_object_end(&json);
    return true;
}

static bool load_file(tg_trial *trial, const char *path, const char *content, tg_error *err) {
    tg_gateway_flags flags = {.path = path, .content = content, .is_private = true, .extension = &trial->extension};
    trial->config = tg_gateway_config_load(&flags, err);
    return trial->config && (trial->config->extension_state ||
                             tg_fail(err, TG_ERR_USAGE, "add one, as in recommend: {index: shop.idx, route: ranker}",
                                     "%s has no recommend section", path));
}

/* The user never sees that file, so an error does not name it. */
static void forget_place(const char *path, tg_error *err) {
    const char *rest = strncmp(err->message, path, strlen(path)) == 0 ? strchr(err->message, ' ') : NULL;
    if (rest) memmove(err->message, rest + 1, strlen(rest));
}

static bool load_made_up(tg_trial *trial, tg_error *err) {
    tg_buf text = {0};
    const char *path = "recommend.yaml";
    bool loaded = write_config(trial->order, &text, err) && load_file(trial, path, tg_buf_str(&text), err);
    if (!loaded) forget_place(path, err);
    tg_buf_deinit(&text);
    return loaded;
}

tg_trial *tg_trial_start(const tg_trial_order *order, tg_error *err) {
    tg_trial *trial = TG_NEW(tg_trial);
    *trial = (tg_trial){.extension = tg_recommend_extension, .order = order};
    trial->extension.load = load;
    if (order->config_path ? load_file(trial, order->config_path, NULL, err) : load_made_up(trial, err))
        trial->gateway = tg_gateway_start(trial->config, &(tg_gateway_observer){0}, err);
    trial->order = NULL;
    if (trial->gateway) return trial;
    tg_trial_stop(trial);
    return NULL;
}

void tg_trial_stop(tg_trial *trial) {
    if (!trial) return;
    if (trial->gateway) tg_gateway_stop(trial->gateway);
    tg_gateway_config_release(trial->config);
    free(trial);
}

static const tg_recommender *recommender_of(const tg_trial *trial) { return trial->config->extension_state; }

const char *tg_trial_url(const tg_trial *trial) { return tg_gateway_url(trial->gateway); }
const tg_recommend_settings *tg_trial_settings(const tg_trial *trial) { return &recommender_of(trial)->settings; }
const tg_index *tg_trial_index(const tg_trial *trial) { return recommender_of(trial)->index; }
