#include "cli/monitor_settings.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/secret.h"
#include "cli/bench_job.h"
#include "cli/config_file.h"
#include "cli/endpoint_options.h"
#include "cli/relations.h"
#include "cli/watch_options.h"

enum { MOST_ENDPOINTS = 200 };
static const int64_t shortest_interval_ns = 10 * TG_MS;

#define AT(member) .offset = offsetof(tg_monitor_settings, member)

static const tg_option monitor_options[] = {
    {"url", TG_OPT_LIST, AT(urls), .value_name = "URL", .conceal = tg_url_conceal,
     .help = "A server to probe: a bare host, a /v1 base or the full endpoint"},
    {"config", TG_OPT_TEXT, AT(config), .value_name = "FILE",
     .help = "Take flags, endpoints and alerts from this YAML file; the command line wins"},
    {"check", TG_OPT_FLAG, AT(check), .help = "Only say whether the flags and the file are valid"},
    {"requests", TG_OPT_COUNT, AT(requests), .positive = true, .help = "End after this many probes of each endpoint"},
    {"duration", TG_OPT_DURATION, AT(duration_ns), .positive = true,
     .help = "Probe for this long, then wait for the replies"},
    {"max-daily-cost", TG_OPT_NUMBER, AT(max_daily_cost), .value_name = "AMOUNT", .positive = true,
     .help = "Send no probe that could take a UTC day's cost, of all endpoints together, above this"},
    {0},
};

static const tg_option output_options[] = {
    {"listen", TG_OPT_TEXT, AT(listen), .value_name = "HOST:PORT",
     .help = "Where to serve /metrics, /status and the live page, if not 127.0.0.1:9464; port 0 picks a free one"},
    {"read-key-env", TG_OPT_TEXT, AT(read_key_env), .value_name = "VARIABLE",
     .help = "The variable that holds the key to those pages; needed off loopback"},
    {"log", TG_OPT_TEXT, AT(log), .value_name = "FOLDER",
     .help = "Keep each probe's record, and the day's cost, in this run folder"},
    {"spans", TG_OPT_TEXT, AT(spans), .value_name = "FILE",
     .help = "Append each probe's span to this file, for tailgate trace"},
    {"quiet", TG_OPT_FLAG, AT(quiet), .help = "Print no line for each probe"},
    {"json", TG_OPT_FLAG, AT(json), .help = "Print one JSON document at the end, in place of the lines"},
    {0},
};

#undef AT
#define AT(member) .offset = offsetof(tg_probe_settings, member)

static const tg_option probe_options[] = {
    {"every", TG_OPT_DURATION, AT(every_ns), .initial = "30s", .positive = true, .most = 7 * 86400e9,
     .help = "From the start of one probe to the start of the next"},
    {"timeout", TG_OPT_DURATION, AT(timeout_ns), .initial = "30s", .positive = true, .most = 86400e9,
     .help = "The hard limit on a whole probe"},
    {"input-tokens", TG_OPT_COUNT, AT(input_tokens), .initial = "32", .positive = true, .most = 1e6,
     .help = "About how long the made-up prompt is"},
    {"output-tokens", TG_OPT_COUNT, AT(output_tokens), .initial = "32", .positive = true, .most = 1e6,
     .help = "The limit on a reply"},
    {"prompt", TG_OPT_TEXT, AT(prompt),
     .help = "Send this text instead, after a number that keeps caches from answering"},
    {"prefix-tokens", TG_OPT_COUNT, AT(prefix_tokens), .most = 1e6,
     .help = "Begin each probe with the same system message of this length, to watch the prefix cache"},
    {"cache-control", TG_OPT_FLAG, AT(cache_control),
     .help = "Mark that prefix for providers that cache only what is marked"},
    {"no-stream", TG_OPT_FLAG, AT(no_stream), .help = "Ask for whole replies"},
    {"price", TG_OPT_LIST, AT(prices), .value_name = "KIND=PRICE,...",
     .help = "For a million tokens, as in in=3,out=15; or request=0.002"},
    {"vendor", TG_OPT_TEXT, AT(vendor), .value_name = "NAME",
     .help = "The spans' llm.vendor; by default the endpoint's name"},
    {0},
};

#undef AT

const tg_option_group tg_monitor_groups[] = {
    {"Monitor", monitor_options, 0},
    {"Endpoint", TG_ENDPOINT_OPTIONS_BUT_URL, offsetof(tg_monitor_settings, probe.endpoint)},
    {"Probe", probe_options, offsetof(tg_monitor_settings, probe)},
    {"Alerts", tg_alert_options, offsetof(tg_monitor_settings, alerts)},
    {"Output", output_options, 0},
    {"With --api custom", tg_custom_options, offsetof(tg_monitor_settings, probe.endpoint)},
    {"Connections", tg_transport_options, offsetof(tg_monitor_settings, probe.endpoint.origin)},
    {"Limits", tg_limit_options, offsetof(tg_monitor_settings, limits)},
    {0},
};

/* The keys of one of the file's endpoints. */
static const tg_option_group endpoint_groups[] = {
    {"", tg_endpoint_options, offsetof(tg_probe_settings, endpoint)},
    {"", probe_options, 0},
    {"", tg_custom_options, offsetof(tg_probe_settings, endpoint)},
    {"", tg_transport_options, offsetof(tg_probe_settings, endpoint.origin)},
    {0},
};

static const tg_flag_relation relations[] = {
    {"prompt", .excludes = "input-tokens", .because = "that prompt has its own length"},
    {0},
};

struct tg_own_settings {
    tg_probe_settings probe;
    tg_arguments arguments;
};

/* An endpoint starts with the shared flags, and a list of its own replaces the shared one. */
static void share_lists(tg_probe_settings *own, const tg_probe_settings *shared, bool before_own_keys) {
    for (const tg_option_group *group = endpoint_groups; group->options; group++) {
        for (const tg_option *option = group->options; option->name; option++) {
            if (option->type != TG_OPT_LIST) continue;
            tg_texts *list = tg_option_field(group, option, own);
            const tg_texts *common = tg_option_field(group, option, shared);
            if (before_own_keys) *list = (tg_texts){0};
            if (before_own_keys || list->count) continue;
            for (size_t i = 0; i < common->count; i++) tg_texts_add(list, common->items[i]);
        }
    }
}

static bool check_probe(const tg_probe_settings *probe, double daily_limit, tg_error *err) {
    if (probe->every_ns < shortest_interval_ns)
        return tg_fail(err, TG_ERR_USAGE, "for a load, use tailgate bench --rate", "--every must be 10ms or more");
    if (probe->prompt && !*probe->prompt)
        return tg_fail(err, TG_ERR_USAGE, "give it a text, or leave it out for made-up prompts", "--prompt is empty");
    if (probe->cache_control && probe->prefix_tokens <= 0)
        return tg_fail(err, TG_ERR_USAGE, "add --prefix-tokens, as in --prefix-tokens 2000",
                       "--cache-control needs a prefix");
    return isnan(daily_limit) || probe->prices.count ||
           tg_fail(err, TG_ERR_USAGE, "add it, as in --price in=3,out=15; --price request=0 says that it is free",
                   "--max-daily-cost needs a --price for each endpoint");
}

static bool is_taken(const tg_monitor_setup *setup, const tg_probed *named) {
    for (const tg_probed *other = setup->probed; other < named; other++)
        if (strcmp(other->name, named->name) == 0) return true;
    return false;
}

/* Its host and port, and from the second of those on a number. */
static void name_by_address(const tg_monitor_setup *setup, tg_probed *probed) {
    const tg_url *url = &probed->endpoint.origin.url;
    bool has_port = url->port != (url->tls ? 443 : 80);
    int length = snprintf(probed->name, sizeof probed->name, has_port ? "%.54s:%u" : "%.54s", url->host, url->port);
    for (int number = 2; is_taken(setup, probed); number++)
        snprintf(probed->name + length, sizeof probed->name - (size_t)length, "-%d", number);
}

static bool open_probed(tg_monitor_setup *setup, tg_probed *probed, const tg_probe_settings *probe, double daily_limit,
                        tg_error *err) {
    probed->vendor = probe->vendor;
    probed->every_ns = probe->every_ns;
    probed->timeout_ns = probe->timeout_ns;
    probed->has_price = probe->prices.count > 0;
    probed->workload = (tg_workload){.prompt = probe->prompt,
                                     .input = tg_spread_fixed(probe->input_tokens),
                                     .output = tg_spread_fixed(probe->output_tokens),
                                     .prefix_tokens = tg_max(probe->prefix_tokens, 0),
                                     .cache = TG_CACHE_WARM,
                                     .marks_prefix = probe->cache_control,
                                     .stream = !probe->no_stream,
                                     .salt = tg_random_entropy()};
    if (!check_probe(probe, daily_limit, err) || !tg_endpoint_init(&probed->endpoint, &probe->endpoint, err))
        return false;
    if (!*probed->name) name_by_address(setup, probed);
    if (probed->has_price && !tg_price_from_flags(&probe->prices, &probed->price, err)) return false;
    return isnan(daily_limit) || tg_probed_check_cost(probed, daily_limit, err);
}

static bool read_own_keys(tg_monitor_setup *setup, const tg_yaml_node *name, const tg_yaml_node *keys, tg_error *err) {
    struct tg_own_settings *own = &setup->own[setup->count - 1];
    if (!tg_is_plain_name(tg_slice_of(name->text))) {
        tg_error_set(err, TG_ERR_USAGE, TG_PLAIN_NAME, "this cannot be an endpoint's name");
        return tg_yaml_blame(&setup->file, name, err);
    }
    tg_slice_copy(tg_slice_of(name->text), setup->probed[setup->count - 1].name, sizeof setup->probed->name);
    if (keys->kind != TG_YAML_SCALAR)
        return tg_config_mapping_apply(&setup->file, keys, NULL, endpoint_groups, &own->probe, &own->arguments, err);
    own->probe.endpoint.url = tg_yaml_is_null(keys) ? NULL : keys->text;
    free(tg_url_conceal(keys->text)); /* It registers the keys in the query. */
    return true;
}

/* `entry` is its name and its keys in the file, or else NULL. */
static bool add_endpoint(tg_monitor_setup *setup, const tg_monitor_settings *settings, const tg_yaml_node *const *entry,
                         tg_error *err) {
    size_t index = setup->count++;
    tg_probe_settings *probe = &setup->own[index].probe;
    tg_tally_init(&setup->probed[index].tally, &(tg_rules){0});
    *probe = settings->probe;
    share_lists(probe, &settings->probe, true);
    if (!entry) probe->endpoint.url = settings->urls.items[index];
    if (entry && !read_own_keys(setup, entry[0], entry[1], err)) return false;
    share_lists(probe, &settings->probe, false);
    if (tg_check_relations(relations, &setup->own[index].arguments, err) &&
        open_probed(setup, &setup->probed[index], probe, settings->max_daily_cost, err))
        return true;
    if (!entry) return false;
    tg_error_locate(err, "%s", entry[0]->text);
    return tg_yaml_blame(&setup->file, entry[0], err);
}

/* NULL if the file has none. */
static const tg_yaml_node *section(const tg_monitor_setup *setup, const char *name) {
    const tg_yaml_node *root = setup->file.root, *found = root ? tg_keys_member(root, name) : NULL;
    return found == root ? NULL : found;
}

static bool add_endpoints(tg_monitor_setup *setup, const tg_monitor_settings *settings, tg_error *err) {
    const tg_yaml_node *named = section(setup, "endpoints");
    if (named && (named->kind != TG_YAML_MAPPING || settings->urls.count)) {
        tg_error_set(err, TG_ERR_USAGE, "give each a name and a URL, as in endpoints: {local: {url: 127.0.0.1:8000}}",
                     settings->urls.count ? "endpoints and --url do not go together"
                                          : "endpoints must be a mapping of names");
        return tg_yaml_blame(&setup->file, named, err);
    }
    size_t count = named ? named->count / 2 : settings->urls.count;
    if (!count)
        return tg_fail(err, TG_ERR_USAGE, "name the server, as in --url http://127.0.0.1:8000/v1", "--url is missing");
    if (count > MOST_ENDPOINTS)
        return tg_fail(err, TG_ERR_USAGE, "share them among several monitors", "there are more than %d endpoints",
                       MOST_ENDPOINTS);
    setup->probed = tg_alloc(count, sizeof *setup->probed);
    setup->own = tg_alloc(count, sizeof *setup->own);
    for (size_t i = 0; i < count; i++)
        if (!add_endpoint(setup, settings, named ? named->items + 2 * i : NULL, err)) return false;
    return true;
}

static bool read_alerts(tg_monitor_setup *setup, const tg_monitor_settings *settings, tg_error *err) {
    const tg_yaml_node *node = section(setup, "alerts");
    tg_config_reader reader = {.source = &setup->file, .owned = &setup->owned, .err = err};
    setup->alerts = tg_alert_defaults();
    return (!node || tg_key_alerts(&reader, &(tg_config_key){.name = "alerts"}, node, &setup->alerts)) &&
           tg_alert_settings_set_flags(&setup->alerts, &settings->alerts, &setup->owned, err);
}

static bool read_file(tg_monitor_setup *setup, tg_monitor_settings *settings, tg_arguments *arguments, tg_error *err) {
    static const char *const sections[] = {"endpoints", "alerts", NULL};
    return tg_yaml_load(&setup->file, settings->config, err) &&
           tg_config_mapping_apply(&setup->file, setup->file.root, sections, tg_monitor_groups, settings, arguments,
                                   err);
}

bool tg_monitor_setup_init(tg_monitor_setup *setup, tg_monitor_settings *settings, tg_arguments *arguments,
                           tg_error *err) {
    *setup = (tg_monitor_setup){0};
    if (settings->config && !read_file(setup, settings, arguments, err)) return false;
    tg_limits = settings->limits;
    return tg_check_relations(relations, arguments, err) && add_endpoints(setup, settings, err) &&
           read_alerts(setup, settings, err);
}

void tg_monitor_setup_deinit(tg_monitor_setup *setup) {
    for (size_t i = 0; i < setup->count; i++) {
        tg_endpoint_deinit(&setup->probed[i].endpoint);
        tg_tally_deinit(&setup->probed[i].tally);
        tg_options_deinit(endpoint_groups, &setup->own[i].probe, &setup->own[i].arguments);
    }
    tg_texts_free_all(&setup->owned);
    free(setup->probed);
    free(setup->own);
    tg_yaml_deinit(&setup->file);
}
