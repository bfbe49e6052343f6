/* The configuration's routes and their targets. */
#include "base/clock.h"
#include "base/secret.h"
#include "base/text.h"
#include "base/units.h"
#include "gateway/config_parts.h"

static bool read_upstream_name(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node,
                               void *field) {
    (void)key;
    tg_gateway_config *config = reader->config;
    tg_nearest nearest = {.typed = tg_slice_of(node->text)};
    for (size_t i = 0; i < config->upstream_count; i++) {
        *(tg_upstream **)field = &config->upstreams[i];
        if (strcmp(config->upstreams[i].name, node->text) == 0) return true;
        tg_nearest_offer(&nearest, config->upstreams[i].name);
    }
    tg_error_set(reader->err, TG_ERR_USAGE, "give it a name under upstreams, and use that name here",
                 "there is no upstream \"%s\"", tg_is_plain_name(nearest.typed) ? node->text : "...");
    if (nearest.best) tg_error_advise(reader->err, "did you mean %s?", nearest.best);
    return false;
}

static bool read_model(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)reader, (void)key;
    *(const char **)field = tg_lasting_text(node->text);
    return true;
}

static bool read_weight(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    double *weight = field;
    return tg_parse_number(tg_slice_of(node->text), weight, reader->err) &&
           ((*weight >= 1e-6 && *weight <= 1e6) ||
            tg_fail(reader->err, TG_ERR_USAGE, "a target that is only a fallback goes last, without a weight",
                    "it must be above 0 and at most 1,000,000"));
}

static bool read_price(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_route_target *target = field;
    tg_buf text = {0};
    tg_buf_add_str(&text, node->text);
    for (size_t i = 0; node->kind == TG_YAML_MAPPING && i < node->count; i += 2)
        tg_buf_printf(&text, "%s%s=%s", i ? "," : "", node->items[i]->text, node->items[i + 1]->text);
    target->has_price = tg_price_parse(tg_buf_slice(&text), &target->price, reader->err);
    tg_buf_deinit(&text);
    if (target->has_price) return true;
    if (strstr(reader->err->remedy, "--price")) reader->err->remedy[0] = '\0';
    return tg_keys_blame(reader, node, key->name);
}

static const tg_config_key target_keys[] = {
    {"upstream", read_upstream_name, offsetof(tg_route_target, upstream), .example = "local", .is_required = true},
    {"model", read_model, offsetof(tg_route_target, model), .example = "qwen-7b"},
    {"weight", read_weight, offsetof(tg_route_target, weight), .example = "2"},
    {"max_tokens", tg_key_count, offsetof(tg_route_target, max_tokens), .example = "4096", .least = 1},
    {"price", read_price, 0, .example = "{in: 3, cached: 0.3, out: 15}", .takes_parts = true},
    {0},
};

static bool check_last_target(const tg_route *route, tg_error *err) {
    const tg_route_target *last = &route->targets[route->target_count - 1];
    for (const tg_route_target *other = route->targets; other < last; other++) {
        if (other->upstream == last->upstream && tg_slice_eq(tg_slice_of(other->model), tg_slice_of(last->model)))
            return tg_fail(err, TG_ERR_USAGE, "list it once; a route with one target repeats and hedges on that one",
                           "%s is there twice with the same model", last->upstream->name);
        if (last->weight > 0 && other->weight == 0)
            return tg_fail(err, TG_ERR_USAGE, "give both a weight, or put those without one last, as fallbacks",
                           "%s has a weight, but %s before it has none", last->upstream->name, other->upstream->name);
    }
    return true;
}

static bool read_targets(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_route *route = field;
    bool is_list = node->kind == TG_YAML_LIST;
    size_t count = is_list ? node->count : 1;
    if (count < 1 || count > TG_MAX_TARGETS) {
        tg_error_set(reader->err, TG_ERR_USAGE, NULL, "a route has 1 to %d targets", TG_MAX_TARGETS);
        return tg_keys_blame(reader, node, key->name);
    }
    for (size_t i = 0; i < count; i++) {
        const tg_yaml_node *item = is_list ? node->items[i] : node;
        if (!tg_keys_read(reader, target_keys, "a target", item, &route->targets[route->target_count++])) return false;
        if (!check_last_target(route, reader->err)) return tg_keys_blame(reader, item, key->name);
    }
    return true;
}

static const tg_config_key deadline_keys[] = {
    {"whole", tg_key_duration, 0, .example = "30s", .least = TG_MS},
    {"streamed", tg_key_duration, sizeof(int64_t), .example = "1s", .least = TG_MS},
    {0},
};

static bool read_deadline(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    int64_t *deadline_ns = field;
    if (node->kind != TG_YAML_SCALAR) return tg_keys_read(reader, deadline_keys, key->name, node, field);
    if (!tg_key_duration(reader, deadline_keys, node, field)) return tg_keys_blame(reader, node, key->name);
    deadline_ns[true] = deadline_ns[false];
    return true;
}

static bool add_health_rule(tg_rules *rules, const tg_yaml_node *node, tg_error *err) {
    if (rules->count == TG_MAX_HEALTH_RULES)
        return tg_fail(err, TG_ERR_USAGE, NULL, "a route has at most %d rules", TG_MAX_HEALTH_RULES);
    if (!tg_rules_add(rules, tg_slice_of(node->text), err)) {
        if (strstr(err->remedy, "shell")) err->remedy[0] = '\0';
        return false;
    }
    const tg_rule *rule = &rules->items[rules->count - 1];
    if (rule->milestone[0] || rule->metric == &tg_metrics[TG_LAG])
        return tg_fail(err, TG_ERR_USAGE, NULL, "the gateway does not measure %s", rule->metric->name);
    if (rule->metric && rule->is_upper == rule->metric->is_speed)
        return tg_fail(err, TG_ERR_USAGE, "turn the sign around", "by %s a target is healthy when it is slow",
                       rule->text);
    return true;
}

static bool read_healthy(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    bool is_list = node->kind == TG_YAML_LIST;
    for (size_t i = 0; i < (is_list ? node->count : 1); i++) {
        const tg_yaml_node *item = is_list ? node->items[i] : node;
        if (!add_health_rule(field, item, reader->err)) return tg_keys_blame(reader, item, key->name);
    }
    return true;
}

static bool read_hedge(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    bool is_on;
    if (strcmp(node->text, "off") == 0 || (tg_yaml_bool(node, &is_on) && !is_on)) return true;
    /* A bare 1 could be 1% or a second call for every request. */
    if (strcmp(node->text, "1") == 0) return tg_fail(reader->err, TG_ERR_USAGE, NULL, "\"1\" has no %% sign");
    if (tg_parse_share(tg_slice_of(node->text), field, reader->err)) return true;
    reader->err->remedy[0] = '\0';
    return false;
}

static const tg_config_key route_keys[] = {
    {"targets", read_targets, 0, .example = "[{upstream: local, model: qwen-7b}]", .is_required = true,
     .takes_parts = true},
    {"deadline", read_deadline, offsetof(tg_route, deadline_ns), .example = "300ms", .initial = "10m",
     .takes_parts = true},
    {"stall", tg_key_duration, offsetof(tg_route, stall_ns), .example = "5s", .initial = "2m", .least = TG_MS},
    {"healthy", read_healthy, offsetof(tg_route, healthy), .example = "e2e.p95<=250ms", .takes_parts = true},
    {"hedge", read_hedge, offsetof(tg_route, hedge), .example = "10%"},
    {0},
};

static tg_route *add_route(tg_config_reader *reader, const char *name) {
    tg_route *route = &tg_config_of(reader)->routes[tg_config_of(reader)->route_count];
    *route = (tg_route){.name = name, .index = tg_config_of(reader)->route_count++};
    tg_keys_set_initial(reader, route_keys, route);
    return route;
}

static bool read_route(tg_config_reader *reader, const tg_yaml_node *name, const tg_yaml_node *node) {
    if (!*name->text || (strchr(name->text, '*') && name->text[1])) {
        tg_error_set(reader->err, TG_ERR_USAGE, "name a whole model, or \"*\" for any other",
                     "a route's name is not empty and is no pattern");
        return tg_keys_blame(reader, name, "routes");
    }
    char what[96] = "route ";
    tg_safe_copy(tg_slice_of(name->text), what + strlen(what), sizeof what - strlen(what));
    return tg_keys_read(reader, route_keys, what, node, add_route(reader, name->text));
}

bool tg_key_routes(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_gateway_config *config = field;
    if (node->kind != TG_YAML_MAPPING || !node->count) {
        tg_error_set(reader->err, TG_ERR_USAGE, NULL, "it must be a mapping of one or more models to routes");
        return tg_keys_blame(reader, node, key->name);
    }
    config->routes = tg_alloc(node->count / 2, sizeof *config->routes);
    for (size_t i = 0; i < node->count; i += 2)
        if (!read_route(reader, node->items[i], node->items[i + 1])) return false;
    return true;
}

bool tg_route_from_flags(tg_config_reader *reader, const tg_gateway_flags *flags) {
    tg_gateway_config *config = reader->config;
    config->routes = TG_NEW(tg_route);
    tg_route *route = add_route(reader, "*");
    for (size_t i = 0; i < config->upstream_count; i++)
        route->targets[route->target_count++].upstream = &config->upstreams[i];
    return tg_keys_set_flag(reader, route_keys, "deadline", flags->deadline, route) &&
           tg_keys_set_flag(reader, route_keys, "stall", flags->stall, route) &&
           tg_keys_set_flag(reader, route_keys, "healthy", flags->healthy, route) &&
           tg_keys_set_flag(reader, route_keys, "hedge", flags->hedge, route);
}

const tg_route *tg_route_find(const tg_gateway_config *config, tg_slice model) {
    const tg_route *any = NULL;
    for (const tg_route *route = config->routes; route && route < config->routes + config->route_count; route++) {
        if (tg_slice_eq(model, tg_slice_of(route->name))) return route;
        if (route->name[0] == '*') any = route;
    }
    return any;
}
