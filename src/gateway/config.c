#include "gateway/config.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/units.h"
#include "gateway/config_parts.h"
#include "gateway/extension.h"
#include "gateway/watching.h"
#include "net/listener.h"

enum { KIB = 1024, MOST_THREADS = 256 };

/* HOST:PORT, :PORT for every interface, or PORT for loopback. */
static bool read_listen(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    tg_gateway_config *config = field;
    tg_listen_address address;
    if (!tg_parse_listen_address(node->text, &address, reader->err)) return false;
    tg_slice_copy(tg_slice_of(address.host), config->host, sizeof config->host);
    config->port = address.port;
    return true;
}

#define AT(member) offsetof(tg_gateway_config, member)

static const tg_config_key tls_keys[] = {
    {"cert", tg_key_file, AT(tls_cert), .example = "cert.pem", .is_required = true},
    {"key", tg_key_file, AT(tls_key), .example = "key.pem", .is_required = true},
    {0},
};

static const tg_config_key limit_keys[] = {
    {"in_flight", tg_key_count, AT(limits.in_flight), .example = "1000", .least = 1},
    {"in_flight_per_key", tg_key_count, AT(limits.in_flight_per_key), .example = "100", .least = 1},
    {"body", tg_key_size, AT(limits.body_bytes), .example = "32MiB", .initial = "32MiB", .least = KIB},
    {"event", tg_key_size, AT(limits.event_bytes), .example = "4MiB", .initial = "4MiB", .least = KIB},
    {"headers", tg_key_size, AT(limits.header_bytes), .example = "64KiB", .initial = "64KiB", .least = KIB},
    {"header_timeout", tg_key_duration, AT(limits.header_timeout_ns), .example = "10s", .initial = "10s",
     .least = TG_MS},
    {"idle_timeout", tg_key_duration, AT(limits.idle_timeout_ns), .example = "75s", .initial = "75s", .least = TG_MS},
    {"connect_timeout", tg_key_duration, AT(limits.connect_timeout_ns), .example = "5s", .initial = "5s",
     .least = TG_MS},
    {"drain_timeout", tg_key_duration, AT(limits.drain_timeout_ns), .example = "10m", .initial = "10m"},
    {0},
};

static const tg_config_key log_keys[] = {
    {"path", tg_key_path, AT(log.path), .example = "runs/gateway", .is_required = true},
    {"segment", tg_key_size, AT(log.segment_bytes), .example = "64MiB", .least = KIB},
    {"keep", tg_key_size, AT(log.keep_bytes), .example = "1GiB", .initial = "1GiB", .least = (int64_t)4 * KIB},
    {"keep_for", tg_key_duration, AT(log.keep_ns), .example = "30d", .least = TG_SECOND},
    {0},
};

static const tg_config_key top_keys[] = {
    {"listen", read_listen, 0, .example = "127.0.0.1:8080", .initial = "127.0.0.1:8080"},
    {"threads", tg_key_count, AT(threads), .example = "2", .initial = "1", .least = 1, .most = MOST_THREADS},
    {"tls", tg_key_section, 0, .example = "{cert: cert.pem, key: key.pem}", .members = tls_keys},
    {"keys_env", tg_key_text, AT(keys_env), .example = "TAILGATE_KEYS"},
    {"read_key_env", tg_key_text, AT(read_key_env), .example = "TAILGATE_READ_KEY"},
    {"upstreams", tg_key_upstreams, 0, .example = "{local: {url: \"http://127.0.0.1:8000/v1\"}}", .is_required = true,
     .takes_parts = true},
    {"routes", tg_key_routes, 0, .example = "{\"*\": {targets: [local]}}", .is_required = true, .takes_parts = true},
    {"limits", tg_key_section, 0, .example = "{in_flight: 1000}", .members = limit_keys},
    {"log", tg_key_section, 0, .example = "runs/gateway", .members = log_keys},
    {"metrics", tg_key_flag, AT(metrics), .example = "false", .initial = "true"},
    {"alerts", tg_key_alerts, AT(alerts), .example = "{window: 15m, rules: [ttft.p95<=1200ms]}", .takes_parts = true},
    {"spans", tg_key_path, AT(spans), .example = "spans.jsonl"},
    {0},
};

static bool read_extension(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_gateway_config *config = field;
    const tg_route *namesake = tg_route_find(config, tg_slice_of(key->name));
    if (namesake && namesake->name[0] != '*') {
        tg_error_set(reader->err, TG_ERR_USAGE, "give that route another name",
                     "its records go under the route \"%s\", and there is such a route", key->name);
        return tg_keys_blame(reader, node, key->name);
    }
    config->extension_state = config->extension->load(reader, node);
    return config->extension_state != NULL;
}

/* An extension's key comes last, so that it finds the routes. With that key the file needs none of them. */
static bool read_top(tg_config_reader *reader, const tg_yaml_node *root) {
    const tg_extension *extension = tg_config_of(reader)->extension;
    tg_config_key keys[TG_COUNT(top_keys) + 1] = {0};
    bool is_extended = extension && tg_keys_member(root, extension->name) != root;
    for (size_t i = 0; i < TG_COUNT(top_keys); i++) {
        keys[i] = top_keys[i];
        keys[i].is_required &= !is_extended;
    }
    if (extension)
        keys[TG_COUNT(top_keys) - 1] =
            (tg_config_key){extension->name, read_extension, 0, .example = extension->example, .takes_parts = true};
    return tg_keys_read(reader, keys, "the configuration", root, reader->config);
}

static bool read_file(tg_config_reader *reader, const tg_gateway_flags *flags) {
    if (flags->upstreams.count || flags->deadline || flags->stall || flags->healthy || flags->hedge)
        return tg_fail(reader->err, TG_ERR_USAGE, "put them into the file, or leave out --config",
                       "--upstream, --deadline, --stall, --healthy and --hedge do not go with --config");
    tg_yaml *source = &tg_config_of(reader)->source;
    bool is_read = flags->content ? tg_yaml_parse(source, flags->path, tg_slice_of(flags->content), reader->err)
                                  : tg_yaml_load(source, flags->path, reader->err);
    if (!is_read) return false;
    if (!source->root)
        return tg_fail(reader->err, TG_ERR_USAGE, "give it upstreams and routes", "%s: it is empty", flags->path);
    return read_top(reader, source->root);
}

static bool read_routes_and_upstreams(tg_config_reader *reader, const tg_gateway_flags *flags) {
    if (flags->path) return read_file(reader, flags);
    if (!flags->upstreams.count)
        return tg_fail(reader->err, TG_ERR_USAGE, "add --upstream http://127.0.0.1:8000/v1, or --config FILE",
                       "there is no upstream to serve");
    return tg_upstreams_from_urls(reader, flags->upstreams) && tg_route_from_flags(reader, flags);
}

/* Blames a key at the top, or the flag that took its place. */
static bool blame_top(const tg_config_reader *reader, const char *key, const char *flag_text) {
    const tg_yaml_node *root = tg_config_of(reader)->source.root;
    return tg_keys_blame(reader, root && !flag_text ? tg_keys_member(root, key) : &(tg_yaml_node){0}, key);
}

static bool check_access(tg_config_reader *reader, const tg_gateway_flags *flags) {
    tg_gateway_config *config = reader->config;
    if (config->keys_env) return tg_callers_load(config, reader->err) || blame_top(reader, "keys_env", flags->keys_env);
    if (!tg_host_is_loopback(config->host)) {
        tg_error_set(reader->err, TG_ERR_USAGE, NULL, "off loopback, callers need keys, but there is no %s",
                     flags->path ? "keys_env" : "--keys-env");
        tg_error_advise(reader->err, "run export TAILGATE_KEYS=name=key,... and add %s TAILGATE_KEYS",
                        flags->path ? "keys_env:" : "--keys-env");
        return blame_top(reader, "listen", flags->listen);
    }
    if (!config->limits.in_flight_per_key) return true;
    tg_error_set(reader->err, TG_ERR_USAGE, "add keys_env, or use in_flight", "in_flight_per_key needs keys");
    return blame_top(reader, "limits", NULL);
}

static bool check_alerts_routes(const tg_gateway_config *config, tg_error *err) {
    size_t count;
    tg_lane_facts *lanes = tg_lanes_of(config, &count);
    bool fits = tg_alert_settings_check_routes(&config->alerts, lanes, count, config->source.path, err);
    free(lanes);
    return fits;
}

static bool check_watching(tg_config_reader *reader, const tg_gateway_flags *flags) {
    tg_gateway_config *config = reader->config;
    if (!tg_read_key_load(config, reader->err)) return blame_top(reader, "read_key_env", flags->read_key_env);
    const tg_yaml_node *root = config->source.root;
    if (config->metrics) return check_alerts_routes(config, reader->err);
    if (flags->is_private || !config->alerts.enabled || !root || tg_keys_member(root, "alerts") == root) return true;
    tg_error_set(reader->err, TG_ERR_USAGE, "turn metrics on, or remove the alerts", "without metrics none can fire");
    return blame_top(reader, "alerts", NULL);
}

static bool settle_log(tg_config_reader *reader) {
    enum { USUAL_SEGMENT_BYTES = 64 * KIB * KIB, FEWEST_USUAL_SEGMENTS = 4 };
    tg_log_settings *log = &tg_config_of(reader)->log;
    if (!log->segment_bytes) log->segment_bytes = tg_min(USUAL_SEGMENT_BYTES, log->keep_bytes / FEWEST_USUAL_SEGMENTS);
    if (log->keep_bytes >= 2 * log->segment_bytes) return true;
    tg_error_set(reader->err, TG_ERR_USAGE, "raise keep or lower segment", "keep (%s) must hold two segments of %s",
                 tg_show_size(log->keep_bytes).text, tg_show_size(log->segment_bytes).text);
    return blame_top(reader, "log", NULL);
}

static void make_private(tg_config_reader *reader) {
    tg_gateway_config *config = reader->config;
    tg_keys_set_flag(reader, top_keys, "listen", "127.0.0.1:0", config);
    config->tls_cert = config->tls_key = config->keys_env = config->read_key_env = NULL;
    config->log.path = config->spans = NULL;
    config->limits.in_flight_per_key = 0;
    config->metrics = false;
}

static bool apply_flags(tg_config_reader *reader, const tg_gateway_flags *flags) {
    tg_gateway_config *config = reader->config;
    if (flags->is_private) make_private(reader);
    config->metrics &= !flags->no_metrics;
    return tg_keys_set_flag(reader, top_keys, "listen", flags->listen, config) &&
           tg_keys_set_flag(reader, top_keys, "threads", flags->threads, config) &&
           tg_keys_set_flag(reader, top_keys, "keys_env", flags->keys_env, config) &&
           tg_keys_set_flag(reader, top_keys, "read_key_env", flags->read_key_env, config) &&
           tg_keys_set_flag(reader, top_keys, "spans", flags->spans, config) &&
           tg_keys_set_flag(reader, top_keys, "log", flags->log, config);
}

tg_gateway_config *tg_gateway_config_load(const tg_gateway_flags *flags, tg_error *err) {
    tg_gateway_config *config = tg_gateway_config_retain(TG_NEW(tg_gateway_config));
    tg_config_reader reader = {&config->source, &config->owned, config, err};
    config->extension = flags->extension;
    config->alerts = tg_alert_defaults();
    tg_keys_set_initial(&reader, top_keys, config);
    tg_keys_set_initial(&reader, limit_keys, config);
    tg_keys_set_initial(&reader, log_keys, config);
    if (read_routes_and_upstreams(&reader, flags) && apply_flags(&reader, flags) && check_access(&reader, flags) &&
        check_watching(&reader, flags) && settle_log(&reader))
        return config;
    tg_gateway_config_release(config);
    return NULL;
}

tg_gateway_config *tg_gateway_config_retain(tg_gateway_config *config) {
    config->references++;
    return config;
}

void tg_gateway_config_release(tg_gateway_config *config) {
    if (!config || --config->references) return;
    if (config->extension_state) config->extension->unload(config->extension_state);
    for (size_t i = 0; i < config->upstream_count; i++) {
        tg_endpoint_deinit(&config->upstreams[i].endpoint);
        free(config->upstreams[i].settings.headers.items);
    }
    for (size_t i = 0; i < config->route_count; i++) free(config->routes[i].healthy.items);
    for (size_t i = 0; i < config->caller_count; i++) free(config->callers[i].name);
    tg_texts_free_all(&config->owned);
    free(config->upstreams);
    free(config->routes);
    free(config->callers);
    tg_yaml_deinit(&config->source);
    free(config);
}
