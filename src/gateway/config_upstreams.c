/* The configuration's upstreams. */
#include <stdlib.h>

#include "gateway/config_parts.h"
#include "llm/endpoint_keys.h"

enum { MOST_WARM_CONNECTIONS = 1024 };

static bool read_api(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    if (strcmp(node->text, "custom") != 0) return tg_key_text(reader, key, node, field);
    return tg_fail(reader->err, TG_ERR_USAGE, "use chat or messages", "the gateway serves no custom API");
}

#define AT(member) offsetof(tg_upstream, member)

static const tg_config_key upstream_keys[] = {
    {"url", tg_key_text, AT(settings.url), .example = "\"http://127.0.0.1:8000/v1\"", .is_required = true},
    {"api", read_api, AT(settings.api), .example = "messages"},
    {"api_key_env", tg_key_text, AT(settings.api_key_env), .example = "OPENAI_API_KEY"},
    {"headers", tg_key_headers, AT(settings.headers), .example = "{X-Team: search}", .takes_parts = true},
    {"cacert", tg_key_file, AT(settings.origin.ca_file), .example = "ca.pem"},
    {"insecure", tg_key_flag, AT(settings.origin.insecure), .example = "true"},
    {"warm", tg_key_count, AT(warm_connections), .example = "2", .initial = "2", .most = MOST_WARM_CONNECTIONS},
    {"vendor", tg_key_text, AT(vendor), .example = "openai"},
    {"stream_usage", tg_key_flag, AT(stream_usage), .example = "true"},
    {0},
};

static tg_upstream *add_upstream(tg_config_reader *reader) {
    tg_upstream *upstream = &tg_config_of(reader)->upstreams[tg_config_of(reader)->upstream_count];
    upstream->index = tg_config_of(reader)->upstream_count++;
    tg_keys_set_initial(reader, upstream_keys, upstream);
    return upstream;
}

static bool read_upstream(tg_config_reader *reader, const tg_yaml_node *name, const tg_yaml_node *node) {
    tg_error *err = reader->err;
    if (!tg_is_plain_name(tg_slice_of(name->text))) {
        tg_error_set(err, TG_ERR_USAGE, TG_PLAIN_NAME, "this name cannot stand in a header");
        return tg_keys_blame(reader, name, "upstreams");
    }
    tg_upstream *upstream = add_upstream(reader);
    upstream->name = tg_lasting_text(name->text);
    tg_buf what = {0};
    tg_buf_printf(&what, "upstream %s", name->text);
    const char *title = tg_keys_keep(reader, &what);
    if (!tg_keys_read(reader, upstream_keys, title, node, upstream)) return false;
    if (tg_endpoint_init(&upstream->endpoint, &upstream->settings, err)) return true;
    const char *key = tg_respell_flags(err->message, sizeof err->message, "url");
    tg_respell_flags(err->remedy, sizeof err->remedy, "url");
    return tg_keys_blame(reader, key ? tg_keys_member(node, key) : name, title);
}

bool tg_key_upstreams(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_gateway_config *config = field;
    if (node->kind != TG_YAML_MAPPING || !node->count) {
        tg_error_set(reader->err, TG_ERR_USAGE, NULL, "it must be a mapping of one or more names to upstreams");
        return tg_keys_blame(reader, node, key->name);
    }
    config->upstreams = tg_alloc(node->count / 2, sizeof *config->upstreams);
    for (size_t i = 0; i < node->count; i += 2)
        if (!read_upstream(reader, node->items[i], node->items[i + 1])) return false;
    return true;
}

/* Its host and port, with its place in the list where an earlier one has the same. */
static void name_after_host(tg_config_reader *reader, tg_upstream *upstream) {
    enum { LONGEST_HOST = 60 };
    tg_slice authority = tg_slice_first(tg_buf_slice(&upstream->endpoint.origin.authority), LONGEST_HOST);
    tg_buf name = {0};
    for (size_t i = 0; i < authority.len; i++)
        if (tg_is_plain_name((tg_slice){authority.ptr + i, 1})) tg_buf_add_char(&name, authority.ptr[i]);
    for (size_t i = 0; i < upstream->index; i++)
        if (strcmp(tg_config_of(reader)->upstreams[i].name, tg_buf_str(&name)) == 0)
            tg_buf_printf(&name, "-%zu", upstream->index + 1);
    upstream->name = tg_lasting_text(tg_keys_keep(reader, &name));
}

bool tg_upstreams_from_urls(tg_config_reader *reader, tg_texts urls) {
    tg_error *err = reader->err;
    if (urls.count > TG_MAX_TARGETS)
        return tg_fail(err, TG_ERR_USAGE, NULL, "--upstream can be given up to %d times", TG_MAX_TARGETS);
    tg_config_of(reader)->upstreams = tg_alloc(urls.count, sizeof *tg_config_of(reader)->upstreams);
    for (size_t i = 0; i < urls.count; i++) {
        tg_upstream *upstream = add_upstream(reader);
        if (!*urls.items[i]) return tg_fail(err, TG_ERR_USAGE, "give it a URL", "--upstream is empty");
        tg_keys_set_flag(reader, upstream_keys, "url", urls.items[i], upstream);
        if (!tg_endpoint_init(&upstream->endpoint, &upstream->settings, err)) {
            tg_respell_flags(err->message, sizeof err->message, "--upstream");
            const char *key = tg_respell_flags(err->remedy, sizeof err->remedy, "--upstream");
            if (key && key[0] != '-')
                strncat(err->remedy, ", in a --config file", sizeof err->remedy - strlen(err->remedy) - 1);
            return false;
        }
        name_after_host(reader, upstream);
    }
    return true;
}
