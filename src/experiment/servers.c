/* From a candidate's settings to the server, model and price of its calls. */
#include <stdlib.h>

#include "experiment/recommender.h"
#include "experiment/runner.h"
#include "llm/endpoint_keys.h"
#include "llm/models.h"

static bool same_text(const char *a, const char *b) { return a == b || (a && b && strcmp(a, b) == 0); }

static const char *respell(tg_error *err) {
    tg_respell_flags(err->remedy, sizeof err->remedy, "url");
    return tg_respell_flags(err->message, sizeof err->message, "url");
}

static bool check_api(const tg_runner *runner, const tg_endpoint *endpoint, tg_error *err) {
    return endpoint->dialect->generates || runner->spec.recommend ||
           tg_fail(err, TG_ERR_USAGE, "use chat, completions, responses or messages",
                   "--api: %s gives no text to score", endpoint->dialect->name);
}

/* Where it fails, *key is the one to blame, if that is known. */
static tg_model_server *server_for(tg_runner *runner, const tg_endpoint_settings *settings, const char **key,
                                   tg_error *err) {
    for (tg_link *link = runner->servers.next; link != &runner->servers; link = link->next) {
        tg_model_server *each = TG_OWNER(link, tg_model_server, link);
        if (same_text(each->settings.url, settings->url) && same_text(each->settings.api, settings->api) &&
            same_text(each->settings.api_key_env, settings->api_key_env))
            return each;
    }
    tg_model_server *server = TG_NEW(tg_model_server);
    server->settings = *settings;
    bool valid = (!same_text(settings->api, "custom") ||
                  tg_fail(err, TG_ERR_USAGE, "use chat, completions, responses or messages",
                          "--api: an experiment calls no custom API")) &&
                 tg_endpoint_init(&server->endpoint, &server->settings, err) &&
                 check_api(runner, &server->endpoint, err);
    if (valid) {
        tg_list_push_back(&runner->servers, &server->link);
        return server;
    }
    *key = respell(err);
    tg_endpoint_deinit(&server->endpoint);
    free(server);
    return NULL;
}

/* The experiment's key and headers are for its own server, and never go to one that a model or a judge names. */
static tg_endpoint_settings settings_for(const tg_spec *spec, const char *usual_url, const tg_model_place *place) {
    tg_endpoint_settings settings = spec->endpoint;
    if (place->url && !same_text(place->url, usual_url)) settings = (tg_endpoint_settings){.origin = settings.origin};
    settings.url = place->url ? place->url : usual_url;
    if (place->api) settings.api = place->api;
    if (place->key_env) settings.api_key_env = place->key_env;
    return settings;
}

static bool blame(const tg_spec *spec, const tg_yaml_node *node, tg_error *err) {
    return tg_yaml_blame(&spec->source, node ? node : spec->source.root, err);
}

static bool set_price(const tg_spec *spec, const char *variant, const char *model, tg_callee *callee, tg_error *err) {
    callee->price = tg_spec_price(spec, variant, model);
    if (callee->price || !tg_spec_needs_prices(spec)) return true;
    const char *name = variant ? variant : model;
    tg_error_set(err, TG_ERR_USAGE, NULL, "%s has no price, which %s needs", name ? name : "the model",
                 spec->limits.spend > 0 ? "limits.spend" : "prefer: cheapest");
    tg_error_advise(err, "add it, as in price: {%s: {in: 3, out: 15}}", name ? name : "NAME");
    return tg_spec_blame(spec, spec->prices.count ? "price" : spec->limits.spend > 0 ? "limits" : "prefer", err);
}

static bool find_model(tg_runner *runner, tg_entry *entry, tg_error *err) {
    const tg_spec *spec = &runner->spec;
    const tg_choice *model = tg_choice_of(&spec->grid, &entry->variant, TG_AXIS_MODEL);
    const tg_choice *url = tg_choice_of(&spec->grid, &entry->variant, TG_AXIS_URL);
    tg_endpoint_settings settings = settings_for(spec, url->text, &model->place);
    if (!settings.url) {
        tg_error_set(err, TG_ERR_USAGE, "add it, as in url: http://127.0.0.1:8000/v1", "the experiment has no \"url\"");
        return blame(spec, NULL, err);
    }
    const char *key = NULL;
    entry->callee = (tg_callee){server_for(runner, &settings, &key, err), .model = model->place.model};
    if (entry->callee.server) return set_price(spec, model->variant, model->place.model, &entry->callee, err);
    if (model->node && model->node->kind == TG_YAML_MAPPING) return blame(spec, model->node, err);
    return blame(spec, key && strcmp(key, "url") != 0 ? tg_keys_member(spec->source.root, key) : url->node, err);
}

static bool start_recommender(tg_runner *runner, tg_entry *entry, tg_error *err) {
    static const tg_price free_of_charge = {0};
    struct tg_trial *recommender = tg_recommender_start(&runner->spec, &entry->variant, err);
    if (!recommender) return false;
    tg_endpoint_settings settings = tg_recommender_endpoint(recommender);
    entry->callee.server = server_for(runner, &settings, &(const char *){0}, err);
    if (!entry->callee.server) {
        tg_recommender_stop(recommender);
        return false;
    }
    entry->callee.server->recommender = recommender;
    entry->callee.model = "recommend";
    const char *route = tg_recommender_route(recommender);
    if (!route && runner->spec.prices.count) entry->callee.price = &free_of_charge;
    return !route || set_price(&runner->spec, route, NULL, &entry->callee, err);
}

bool tg_entry_init(tg_runner *runner, tg_entry *entry, const tg_variant *variant, tg_error *err) {
    const tg_grid *grid = &runner->spec.grid;
    *entry = (tg_entry){.variant = *variant,
                        .prompt = tg_choice_of(grid, variant, TG_AXIS_PROMPT)->text,
                        .system = tg_choice_of(grid, variant, TG_AXIS_SYSTEM)->text};
    tg_variant_add_name(grid, variant, &entry->name);
    tg_variant_add_config(grid, variant, &entry->config);
    tg_variant_add_values(grid, variant, TG_AXIS_VARIABLE, &entry->variables);
    tg_variant_add_values(grid, variant, TG_AXIS_REQUEST, &entry->request);
    if (runner->order.rescored) return true;
    return (runner->spec.recommend ? start_recommender : find_model)(runner, entry, err);
}

void tg_entry_deinit(tg_entry *entry) {
    tg_buf_deinit(&entry->name);
    tg_buf_deinit(&entry->config);
    tg_buf_deinit(&entry->variables);
    tg_buf_deinit(&entry->request);
}

bool tg_judge_callee(tg_runner *runner, const tg_scorer *judge, tg_callee *callee, tg_error *err) {
    const tg_spec *spec = &runner->spec;
    const tg_judge_settings *given = &judge->judge;
    const tg_axis *urls = &spec->grid.axes[TG_AXIS_URL];
    if (!given->url && (!urls->choices[0].text || spec->setup.command)) {
        tg_error_set(err, TG_ERR_USAGE, "give the judge a url", "score: %s",
                     spec->setup.command ? "the judge cannot share a server that setup keeps changing"
                                         : "the judge has no server");
        return blame(spec, judge->node, err);
    }
    tg_endpoint_settings settings = settings_for(
        spec, urls->choices[0].text, &(tg_model_place){given->model, given->url, given->api, given->key_env});
    *callee = (tg_callee){server_for(runner, &settings, &(const char *){0}, err), .model = given->model};
    if (!callee->server) return blame(spec, judge->node, err);
    callee->price = tg_spec_price(spec, NULL, given->model);
    return !(spec->limits.spend > 0) || set_price(spec, NULL, given->model, callee, err);
}

typedef struct {
    tg_runner *runner;
    tg_model_server *server;
    int64_t count;
    bool is_ready;
    tg_error *err;
} opening;

static void on_ready(void *user, const tg_error *problem) {
    opening *self = user;
    self->is_ready = !problem;
    if (problem) *self->err = *problem;
    tg_runner_work_done(self->runner);
}

static bool start_opening(tg_runner *runner, void *user) {
    opening *self = user;
    if (!self->count) return false;
    runner->busy++;
    tg_pool_open_ahead(self->server->client.pool, self->count, on_ready, self);
    self->count = 0;
    return true;
}

/* After a halt it fails with an error of no kind. */
bool tg_callee_connect(tg_runner *runner, const tg_callee *callee, int64_t count, tg_error *err) {
    tg_model_server *server = callee->server;
    tg_endpoint *endpoint = &server->endpoint;
    *err = (tg_error){0};
    bool was_connected = server->is_connected;
    bool is_known = (endpoint->origin.addresses.count || tg_origin_resolve(&endpoint->origin, err)) &&
                    (callee->model || tg_endpoint_find_model(endpoint, err));
    opening self = {runner, server, count, .is_ready = is_known && was_connected, .err = err};
    if (is_known && !was_connected) {
        tg_client_init(&server->client, &runner->loop, endpoint);
        server->is_connected = true;
        tg_runner_work(runner, 1, start_opening, &self);
    }
    if (self.is_ready) return true;
    if (server->is_connected && !was_connected) tg_client_deinit(&server->client);
    server->is_connected = was_connected;
    respell(err);
    return false;
}

void tg_servers_disconnect(tg_runner *runner) {
    for (tg_link *link = runner->servers.next; link != &runner->servers; link = link->next) {
        tg_model_server *server = TG_OWNER(link, tg_model_server, link);
        if (server->is_connected) tg_client_deinit(&server->client);
        server->is_connected = false;
    }
}

void tg_servers_free(tg_runner *runner) {
    for (tg_link *link = runner->servers.next, *next; link != &runner->servers; link = next) {
        next = link->next;
        tg_model_server *server = TG_OWNER(link, tg_model_server, link);
        tg_endpoint_deinit(&server->endpoint);
        tg_recommender_stop(server->recommender);
        free(server);
    }
}

void tg_callee_explain(const tg_callee *callee, tg_record *record, tg_error *err) {
    tg_endpoint *endpoint = &callee->server->endpoint;
    const char *message = tg_buf_str(&record->error_message), *url = tg_buf_str(&endpoint->shown_url);
    const char *own_model = endpoint->target.model;
    if (callee->model) endpoint->target.model = callee->model;
    if (record->status >= 500 || record->status == 429)
        tg_error_set(err, TG_ERR_RUN, "look in the server's log or at the account's quota, then add --resume",
                     "%s answered HTTP %d: %s", url, (int)record->status, message);
    else if (record->status >= 300)
        tg_explain_refusal(endpoint, record->status, message, err);
    else if (record->outcome == TG_TIMEOUT)
        tg_error_set(err, TG_ERR_RUN, "raise timeout or lower concurrency, then add --resume",
                     "the calls to %s run into their timeout", url);
    else
        tg_error_set(err, TG_ERR_RUN, "check url and api, and that the server is up; then add --resume",
                     "the calls to %s fail: %s", url, message);
    endpoint->target.model = own_model;
    respell(err);
}
