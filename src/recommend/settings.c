#include "recommend/settings.h"

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "gateway/setup.h"

#define AT(member) offsetof(tg_recommend_settings, member)

static bool read_choice(const char *const *names, const char *text, int *choice, tg_error *err) {
    tg_buf all = {0};
    for (*choice = 0; names[*choice] && strcmp(names[*choice], text) != 0; ++*choice)
        tg_buf_printf(&all, "%s%s", *choice ? ", " : "", names[*choice]);
    bool known = names[*choice] || tg_fail(err, TG_ERR_USAGE, NULL, "it must be one of %s", tg_buf_str(&all));
    tg_buf_deinit(&all);
    return known;
}

static bool read_mode(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    return read_choice((const char *const[]){"json", "logprobs", "rerank", NULL}, node->text, field, reader->err);
}

static bool read_format(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    static const char *const names[] = {"json_schema", "json_object", "tool", "text", "auto", NULL};
    return read_choice(names, node->text, field, reader->err);
}

static bool read_lifetime(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    bool is_on;
    *(int64_t *)field = 0;
    return (tg_yaml_bool(node, &is_on) && !is_on) || strcmp(node->text, "off") == 0 ||
           tg_key_duration(reader, key, node, field);
}

static bool read_images(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    bool for_all;
    if (!tg_yaml_bool(node, &for_all)) return tg_key_count(reader, key, node, field);
    *(int64_t *)field = for_all ? TG_MOST_LABELS : 0;
    return true;
}

static bool read_route(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    const tg_gateway_config *config = reader->config;
    tg_named_route *named = field;
    bool is_none = strcmp(node->text, "none") == 0;
    named->route = is_none ? NULL : tg_route_find(config, tg_slice_of(node->text));
    if (named->route || is_none) return tg_key_text(reader, key, node, &named->model);
    tg_nearest nearest = {.typed = tg_slice_of(node->text)};
    for (size_t i = 0; i < config->route_count; i++) tg_nearest_offer(&nearest, config->routes[i].name);
    tg_error_set(reader->err, TG_ERR_USAGE, "add it under routes, or write none to serve retrieval alone",
                 "no route is named \"%.64s\"", node->text);
    if (nearest.best) tg_error_advise(reader->err, "did you mean %s?", nearest.best);
    return false;
}

static bool refuse(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, const char *why) {
    tg_error_set(reader->err, TG_ERR_USAGE, NULL, "%s", why);
    return tg_keys_blame(reader, node, key->name);
}

static bool read_tiers(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_tiers *tiers = field;
    if (node->kind != TG_YAML_MAPPING || node->count / 2 > TG_MOST_TIERS)
        return refuse(reader, key, node, "it must map up to 16 tiers to routes");
    for (size_t i = 0; i < node->count; i += 2, tiers->count++) {
        tiers->items[tiers->count].name = node->items[i]->text;
        if (!*node->items[i + 1]->text) return refuse(reader, key, node->items[i], "each tier takes a route's name");
        if (!read_route(reader, key, node->items[i + 1], &tiers->items[tiers->count].route))
            return tg_keys_blame(reader, node->items[i + 1], key->name);
    }
    return true;
}

static bool read_examples(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    static const tg_config_key keys[] = {
        {"user", tg_key_text, offsetof(tg_example, user), "\"query: ...\"", .is_required = true},
        {"assistant", tg_key_text, offsetof(tg_example, assistant), "'{\"ranked_items\": [\"B\"]}'",
         .is_required = true},
        {0}};
    tg_examples *examples = field;
    if (node->kind != TG_YAML_LIST || node->count > TG_MOST_EXAMPLES)
        return refuse(reader, key, node, "it must be a list of up to 16 examples");
    examples->given = true;
    for (; examples->count < node->count; examples->count++)
        if (!tg_keys_read(reader, keys, "an example", node->items[examples->count], &examples->items[examples->count]))
            return false;
    return true;
}

static bool read_attributes(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    bool is_list = node->kind == TG_YAML_LIST;
    for (size_t i = 0; is_list && i < node->count; i++) is_list = *node->items[i]->text;
    *(const tg_yaml_node **)field = node;
    return is_list || refuse(reader, key, node, "it must be a list of the catalogue's attributes");
}

static bool read_request(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    static const char *const ours[] = {"model", "messages", "stream", "query", "documents", "n"};
    if (node->kind != TG_YAML_MAPPING) return refuse(reader, key, node, "it must be a mapping of request fields");
    for (size_t i = 0; i < TG_COUNT(ours); i++)
        if (tg_keys_member(node, ours[i]) != node)
            return refuse(reader, key, tg_keys_member(node, ours[i]),
                          "it cannot set model, messages, stream, query, documents or n");
    tg_buf json = {0};
    bool is_json = tg_yaml_to_json(reader->source, node, &(tg_writer){.out = &json}, reader->err);
    *(const char **)field = tg_keys_keep(reader, &json);
    return is_json;
}

static const tg_config_key cascade_keys[] = {
    {"tier", read_tiers, AT(cascade.tier), "{premium: large}", .takes_parts = true},
    {"full_history", read_route, AT(cascade.full_history), "long-context", .initial = NULL},
    {"prompt_tokens", tg_key_count, AT(cascade.prompt_tokens), "16000", "16000", .least = 200, .most = 1000000},
    {0},
};

static const tg_config_key keys[] = {
    {"index", tg_key_file, AT(index), "shop.idx", .is_required = true},
    {"route", read_route, AT(route), "ranker", .initial = NULL},
    {"mode", read_mode, AT(mode), "json", .initial = "json"},
    {"format", read_format, AT(format), "json_object", .initial = "auto"},
    {"deadline", tg_key_duration, AT(deadline_ns), "300ms", "300ms", .least = TG_MS, .most = 600 * TG_SECOND},
    {"margin", tg_key_duration, AT(margin_ns), "30ms", .least = 100 * TG_US},
    {"k", tg_key_count, AT(k), "10", "10", .least = 1, .most = TG_MOST_K},
    {"candidates", tg_key_count, AT(candidates), "20", "20", .least = 2, .most = TG_MOST_SHOWN},
    {"history", tg_key_count, AT(history), "15", "15", .most = 15},
    {"picks", tg_key_count, AT(picks), "5", .least = 1, .most = TG_MOST_LABELS},
    {"prompt_tokens", tg_key_count, AT(prompt_tokens), "2000", "2000", .least = 100, .most = 1000000},
    {"images", read_images, AT(images), "8", .most = TG_MOST_LABELS},
    {"model_weight", tg_key_share, AT(model_weight), "0.5", .initial = "0.5"},
    {"stream", tg_key_flag, AT(stream), "false", .initial = "true"},
    {"system_prompt", tg_key_text, AT(system_prompt), "You rank the products of a bookshop.", .initial = NULL},
    {"examples", read_examples, AT(examples), "[{user: ..., assistant: ...}]", .takes_parts = true},
    {"attributes", read_attributes, AT(attributes), "[brand, price]", .takes_parts = true},
    {"request", read_request, AT(request), "{reasoning_effort: none}", .takes_parts = true},
    {"cascade", tg_key_section, 0, "{tier: {premium: large}, full_history: long-context}", .members = cascade_keys},
    {"cache", read_lifetime, AT(cache_ns), "30s", "30s", .most = 3600 * TG_SECOND},
    {"cache_entries", tg_key_count, AT(cache_entries), "10000", "10000", .least = 1, .most = 10000000},
    {"embed_url", tg_key_text, AT(embed_url), "http://127.0.0.1:8001/v1", .initial = NULL},
    {"embed_model", tg_key_text, AT(embed_model), "all-MiniLM-L6-v2", .initial = NULL},
    {"embed_key_env", tg_key_text, AT(embed_key_env), "OPENAI_API_KEY", .initial = NULL},
    {"pgvector", tg_key_text, AT(pgvector), "postgresql://reader@db/shop", .initial = NULL},
    {0},
};

/* The error speaks of a flag, which an override is not. */
static bool reword(const tg_config_key *key, tg_error *err) {
    const char *cause = err->message + strlen("--") + strlen(key->name) + strlen(": ");
    memmove(err->message, cause, strlen(cause) + 1);
    tg_error_locate(err, "%s", key->name);
    return false;
}

static bool apply(tg_recommend_settings *settings, tg_config_reader *reader, const tg_override *override) {
    tg_nearest nearest = {.typed = tg_slice_of(override->key)};
    for (const tg_config_key *key = keys; key->name; key++) {
        if (key->takes_parts || key->members) continue;
        if (strcmp(key->name, override->key) == 0)
            return tg_keys_set_flag(reader, keys, key->name, override->value, settings) || reword(key, reader->err);
        tg_nearest_offer(&nearest, key->name);
    }
    tg_error_set(reader->err, TG_ERR_USAGE, NULL, "recommend has no key \"%.64s\" that takes one value", override->key);
    if (nearest.best) tg_error_advise(reader->err, "did you mean %s?", nearest.best);
    return false;
}

static bool check_route(const tg_recommend_settings *settings, const tg_route *route, tg_error *err) {
    if (!route || settings->mode == TG_MODE_JSON) return true;
    for (size_t i = 0; i < route->target_count; i++)
        if (route->targets[i].upstream->endpoint.dialect != &tg_messages_dialect) return true;
    return tg_fail(err, TG_ERR_USAGE, "use mode: json, or another route",
                   "route %s has only Messages upstreams, which give no logprobs and do not rerank", route->name);
}

static bool check(const tg_recommend_settings *settings, tg_error *err) {
    if (settings->mode != TG_MODE_RERANK && settings->candidates > TG_MOST_LABELS)
        return tg_fail(err, TG_ERR_USAGE, "lower it, or use mode: rerank",
                       "candidates: a prompt has labels for %d at most", TG_MOST_LABELS);
    if (settings->margin_ns > settings->deadline_ns / 2)
        return tg_fail(err, TG_ERR_USAGE, "lower it, or raise the deadline", "margin: it is over half the deadline");
    for (size_t i = 0; i < settings->cascade.tier.count; i++)
        if (!check_route(settings, settings->cascade.tier.items[i].route.route, err)) return false;
    return check_route(settings, settings->route.route, err) &&
           check_route(settings, settings->cascade.full_history.route, err);
}

bool tg_recommend_settings_read(tg_recommend_settings *settings, tg_config_reader *reader, const tg_yaml_node *node,
                                const tg_override *overrides) {
    *settings = (tg_recommend_settings){0};
    tg_keys_set_initial(reader, keys, settings);
    tg_keys_set_initial(reader, cascade_keys, settings);
    if (!tg_keys_read(reader, keys, "recommend", node, settings)) return false;
    for (; overrides && overrides->key; overrides++) {
        if (!apply(settings, reader, overrides)) return false;
        if (strcmp(overrides->key, "route") != 0 || settings->route.route) continue;
        settings->cascade.tier.count = 0;
        settings->cascade.full_history.route = NULL;
    }
    return check(settings, reader->err) || tg_keys_blame(reader, node, "recommend");
}
