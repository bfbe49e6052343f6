#include "telemetry/alert_settings.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "base/variable.h"
#include "net/courier.h"

static const char *const usual_rules[] = {"ttft.p95<=1200ms", "tps.p50>=20", "cache_hit_rate>=75%"};
/* Providers cache no shorter prompt, and llama.cpp reports the few tokens of its chat template as cached. */
enum { SHORTEST_CACHED_PROMPT = 1024, SHORTEST_CACHE_HIT = 128 };
/* See the study in docs/alerts.md. */
static const double usual_confidence = 0.999;

static bool parse_rule(tg_slice text, tg_alert_rule *rule, tg_error *err) {
    *rule = (tg_alert_rule){.severity = TG_USUAL_SEVERITY};
    if (!tg_rule_parse(text, &rule->rule, err)) return false;
    if (!tg_rule_is_rate(&rule->rule, "cache_hit_rate")) return true;
    rule->severity = "warning";
    rule->least_input_tokens = SHORTEST_CACHED_PROMPT;
    rule->least_cached_tokens = SHORTEST_CACHE_HIT;
    return true;
}

tg_alert_settings tg_alert_defaults(void) {
    tg_alert_settings settings = {.enabled = true, .window_ns = 900 * TG_SECOND, .confidence = usual_confidence};
    tg_error none;
    for (size_t i = 0; i < TG_COUNT(usual_rules); i++)
        parse_rule(tg_slice_of(usual_rules[i]), &settings.rules[settings.rule_count++], &none);
    return settings;
}

static bool covers_route(const tg_alert_rule *rule, const char *route) {
    for (const char *const *each = rule->routes; *each; each++)
        if (strcmp(*each, route) == 0) return true;
    return !rule->routes[0];
}

static bool applies(const tg_alert_rule *rule, const tg_lane_facts *lane) {
    bool is_of_models =
        rule->rule.metric ? rule->rule.metric->needs_stream : tg_rule_is_rate(&rule->rule, "cache_hit_rate");
    if (lane->recommends ? is_of_models : tg_rule_is_rate(&rule->rule, "llm_served_rate")) return false;
    return covers_route(rule, lane->route);
}

/* They only warn, since a caller may ask for more time, and a ranking by retrieval is still an answer. */
static size_t set_recommender_rules(const tg_lane_facts *lane, tg_alert_rule *rules) {
    char deadline[64];
    tg_error none;
    snprintf(deadline, sizeof deadline, "e2e.p99<=%.12gms", tg_ns_to_ms(lane->deadline_ns[0]));
    parse_rule(tg_slice_of(deadline), &rules[0], &none);
    parse_rule(TG_LIT("llm_served_rate>=50%"), &rules[1], &none);
    rules[0].severity = rules[1].severity = "warning";
    rules[1].needs_model = true;
    return 2;
}

size_t tg_alert_rules_for(const tg_alert_settings *settings, const tg_lane_facts *lane,
                          tg_alert_rule rules[TG_MAX_ALERT_RULES]) {
    size_t count = 0;
    for (size_t i = 0; i < settings->rule_count; i++)
        if (applies(&settings->rules[i], lane)) rules[count++] = settings->rules[i];
    return lane->recommends && settings->rule_count && !count ? set_recommender_rules(lane, rules) : count;
}

static bool read_rule_text(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    return parse_rule(tg_slice_of(node->text), field, reader->err);
}

static bool read_severity(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    if (!tg_is_plain_name(tg_slice_of(node->text)))
        return tg_fail(reader->err, TG_ERR_USAGE, "use one word, such as critical or warning", "this is no severity");
    return tg_key_text(reader, key, node, field);
}

/* One value stands for a list of it. */
static size_t count_items(const tg_yaml_node *node) { return node->kind == TG_YAML_LIST ? node->count : 1; }
static const tg_yaml_node *item_at(const tg_yaml_node *node, size_t index) {
    return node->kind == TG_YAML_LIST ? node->items[index] : node;
}

static bool read_routes(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    size_t count = count_items(node);
    bool fits = count && count <= TG_MAX_ALERT_ROUTES;
    for (size_t i = 0; fits && i < count; i++)
        fits =
            *item_at(node, i)->text && tg_key_text(reader, key, item_at(node, i), (void *)((const char **)field + i));
    if (fits) return true;
    tg_error_set(reader->err, TG_ERR_USAGE, NULL, "it takes the names of 1 to %d routes", TG_MAX_ALERT_ROUTES);
    return tg_keys_blame(reader, node, key->name);
}

#define AT(member) offsetof(tg_alert_rule, member)
static const tg_config_key rule_keys[] = {
    {"rule", read_rule_text, 0, .example = "e2e.p99<=5s", .is_required = true},
    {"severity", read_severity, AT(severity), .example = "warning"},
    {"routes", read_routes, AT(routes), .example = "[chat]", .takes_parts = true},
    {"min_input_tokens", tg_key_count, AT(least_input_tokens), .example = "1024"},
    {"min_cached_tokens", tg_key_count, AT(least_cached_tokens), .example = "128"},
    {0},
};
#undef AT

static bool share_a_route(const tg_alert_rule *a, const tg_alert_rule *b) {
    for (const char *const *route = a->routes; *route; route++)
        if (covers_route(b, *route)) return true;
    return !a->routes[0];
}

/* A rule's text and a lane name one alert. */
static bool add_rule(tg_alert_settings *settings, const tg_alert_rule *rule, tg_error *err) {
    if (settings->rule_count == TG_MAX_ALERT_RULES)
        return tg_fail(err, TG_ERR_USAGE, "one rule can serve many routes", "there are more than %d rules",
                       TG_MAX_ALERT_RULES);
    for (const tg_alert_rule *other = settings->rules; other < settings->rules + settings->rule_count; other++)
        if (strcmp(other->rule.text, rule->rule.text) == 0 && share_a_route(other, rule))
            return tg_fail(err, TG_ERR_USAGE, "remove one, or give each its own routes",
                           "the rule \"%s\" is there twice", rule->rule.text);
    settings->rules[settings->rule_count++] = *rule;
    return true;
}

static bool read_rules(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_alert_settings *settings = field;
    settings->rule_count = 0;
    for (size_t i = 0; i < count_items(node); i++) {
        tg_alert_rule rule;
        if (!tg_keys_read(reader, rule_keys, "an alert's rule", item_at(node, i), &rule)) return false;
        rule.line = item_at(node, i)->line;
        if (!add_rule(settings, &rule, reader->err)) return tg_keys_blame(reader, item_at(node, i), key->name);
    }
    return true;
}

static bool read_confidence(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    double *confidence = field;
    if (!tg_parse_share(tg_slice_of(node->text), confidence, reader->err)) return false;
    return *confidence == 0 || (*confidence > 0.5 && *confidence < 1) ||
           tg_fail(reader->err, TG_ERR_USAGE, NULL, "it must lie between 0.5 and 1, or be 0 for the bare estimate");
}

/* Without its scheme, a pasted token would be taken for a host, and be looked up and quoted. */
static bool read_url(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_slice url = tg_slice_trim(tg_slice_of(node->text));
    if (!tg_slice_eq_nocase(tg_slice_first(url, 7), TG_LIT("http://")) &&
        !tg_slice_eq_nocase(tg_slice_first(url, 8), TG_LIT("https://")))
        return tg_fail(reader->err, TG_ERR_USAGE, "give the whole URL", "the URL must begin with http:// or https://");
    (void)key;
    tg_buf kept = {0};
    tg_buf_add(&kept, url);
    *(const char **)field = tg_keys_keep(reader, &kept);
    return tg_courier_check_url(*(const char **)field, reader->err);
}

static bool read_url_variable(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node,
                              void *field) {
    const char *name = node->text, *url = getenv(name);
    if (!url && !tg_looks_like_variable(name))
        return tg_fail(reader->err, TG_ERR_USAGE, NULL, "it takes the name of a variable that is set, not the URL");
    if (!url || !*url)
        return tg_fail(reader->err, TG_ERR_USAGE, "set it to the URL", "the variable %s is not set, or is empty", name);
    return read_url(reader, key, &(tg_yaml_node){.text = url}, field);
}

#define AT(member) offsetof(tg_alert_settings, member)
static const tg_config_key keys[] = {
    {"window", tg_key_duration, AT(window_ns), .example = "15m", .least = TG_SECOND, .most = TG_SECOND * 3600 * 24 * 7},
    {"rules", read_rules, 0, .example = "[ttft.p95<=1200ms, error_rate<=1%]", .takes_parts = true},
    {"confidence", read_confidence, AT(confidence), .example = "0.9999"},
    {"webhook", read_url, AT(webhook), .example = "https://hooks.example.com/tailgate"},
    {"webhook_env", read_url_variable, AT(webhook), .example = "ALERT_WEBHOOK"},
    {"alertmanager", read_url, AT(alertmanager), .example = "http://127.0.0.1:9093"},
    {"alertmanager_env", read_url_variable, AT(alertmanager), .example = "ALERTMANAGER_URL"},
    {0},
};
#undef AT

static void switch_off(tg_alert_settings *settings) {
    *settings = (tg_alert_settings){.window_ns = settings->window_ns};
}

static bool has_one_source(tg_config_reader *reader, const tg_yaml_node *node, const char *url, const char *variable) {
    if (tg_keys_member(node, url) == node || tg_keys_member(node, variable) == node) return true;
    tg_error_set(reader->err, TG_ERR_USAGE, "remove one", "%s gives this URL already", url);
    return tg_keys_blame(reader, tg_keys_member(node, variable), variable);
}

bool tg_key_alerts(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_alert_settings *settings = field;
    *settings = tg_alert_defaults();
    if (node->kind == TG_YAML_SCALAR && tg_yaml_bool(node, &settings->enabled)) {
        if (!settings->enabled) switch_off(settings);
        return true;
    }
    return has_one_source(reader, node, "webhook", "webhook_env") &&
           has_one_source(reader, node, "alertmanager", "alertmanager_env") &&
           tg_keys_read(reader, keys, key->name, node, settings);
}

static bool add_rule_flag(tg_config_reader *reader, tg_alert_settings *settings, const char *text) {
    tg_slice rest = tg_slice_of(text), severity;
    bool has_severity =
        tg_slice_cut(&rest, ':', &severity) && tg_is_plain_name(severity) && !memchr(severity.ptr, '.', severity.len);
    tg_alert_rule rule;
    if (!parse_rule(has_severity ? rest : tg_slice_of(text), &rule, reader->err)) return false;
    if (has_severity) {
        rule.severity = tg_slice_dup(severity);
        tg_texts_add(reader->owned, rule.severity);
    }
    return add_rule(settings, &rule, reader->err);
}

static bool set_url_flags(tg_config_reader *reader, const char *name, const char *url, const char *variable_key,
                          const char *variable, tg_alert_settings *settings) {
    if (url && variable)
        return tg_fail(reader->err, TG_ERR_USAGE, "remove one", "--%s and --%s-env give the same URL", name, name);
    return tg_keys_set_flag(reader, keys, name, url, settings) &&
           tg_keys_set_flag(reader, keys, variable_key, variable, settings);
}

bool tg_alert_settings_set_flags(tg_alert_settings *settings, const tg_alert_flags *flags, tg_texts *owned,
                                 tg_error *err) {
    tg_config_reader reader = {.owned = owned, .err = err};
    const tg_yaml_node window = {.text = flags->window};
    if (flags->window && !tg_key_duration(&reader, &keys[0], &window, &settings->window_ns))
        return tg_keys_blame(&reader, &window, "alert_window");
    if (flags->rules.count) settings->rule_count = 0;
    for (size_t i = 0; i < flags->rules.count; i++)
        if (!add_rule_flag(&reader, settings, flags->rules.items[i]))
            return tg_keys_blame(&reader, &(tg_yaml_node){0}, "alert");
    if (!set_url_flags(&reader, "webhook", flags->webhook, "webhook_env", flags->webhook_env, settings) ||
        !set_url_flags(&reader, "alertmanager", flags->alertmanager, "alertmanager_env", flags->alertmanager_env,
                       settings))
        return false;
    if (flags->off || !settings->enabled) switch_off(settings);
    return true;
}

static bool check_route(const char *route, const tg_lane_facts *lanes, size_t count, tg_error *err) {
    tg_nearest nearest = {.typed = tg_slice_of(route)};
    for (size_t i = 0; i < count; i++) {
        if (strcmp(lanes[i].route, route) == 0) return true;
        tg_nearest_offer(&nearest, lanes[i].route);
    }
    tg_error_set(err, TG_ERR_USAGE, "name a route of this file", "routes: there is no route \"%s\"", route);
    if (nearest.best) tg_error_advise(err, "did you mean %s?", nearest.best);
    return false;
}

bool tg_alert_settings_check_routes(const tg_alert_settings *settings, const tg_lane_facts *lanes, size_t count,
                                    const char *path, tg_error *err) {
    for (const tg_alert_rule *rule = settings->rules; rule < settings->rules + settings->rule_count; rule++) {
        for (const char *const *route = rule->routes; *route; route++) {
            if (check_route(*route, lanes, count, err)) continue;
            tg_error_locate(err, "%s:%lld", path, (long long)rule->line);
            return false;
        }
    }
    return true;
}
