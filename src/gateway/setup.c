#include "gateway/setup.h"

#include <assert.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "gateway/extension.h"
#include "llm/site.h"

enum { TELLING_KEY_LENGTH = 16, SPARE_DESCRIPTORS = 32, DESCRIPTORS_PER_THREAD = 8 };

static tg_load_count *load_of(tg_load_count **loads, const char *name, bool is_route) {
    while (*loads && ((*loads)->is_route != is_route || strcmp((*loads)->name, name) != 0)) loads = &(*loads)->next;
    if (*loads) return *loads;
    *loads = TG_NEW(tg_load_count);
    (*loads)->name = tg_strdup(name);
    (*loads)->is_route = is_route;
    return *loads;
}

void tg_load_counts_free(tg_load_count *loads) {
    for (tg_load_count *next; loads; loads = next) {
        next = loads->next;
        free(loads->name);
        free(loads);
    }
}

/* A request takes two descriptors. The rest is for overlapping attempts, idle connections and callers to refuse. */
static int64_t what_descriptors_allow(const tg_gateway_config *config) {
    int64_t fixed = SPARE_DESCRIPTORS + config->threads * (DESCRIPTORS_PER_THREAD + (int64_t)config->upstream_count);
    return tg_max((tg_raise_file_limit() - fixed) / 5 * 2, 1);
}

static void prepare_upstream(tg_upstream_setup *prepared, const tg_endpoint *endpoint) {
    for (size_t i = 0; tg_dialects[i]; i++) {
        assert(i < TG_API_COUNT);
        tg_address_card *card = &prepared->cards[i];
        tg_add_route(&card->path, tg_buf_slice(&endpoint->base), tg_dialects[i]->path, endpoint->query);
        tg_buf_add(&card->headers, tg_buf_slice(&endpoint->headers));
        if (tg_dialects[i] == &tg_messages_dialect &&
            !tg_slice_has_nocase(tg_buf_slice(&card->headers), TG_LIT("\nanthropic-version:")))
            tg_buf_add_str(&card->headers, "anthropic-version: 2023-06-01\r\n");
    }
    if (endpoint->key_state != TG_KEY_SENT) return;
    tg_slice key = tg_slice_trim(tg_slice_of(getenv(endpoint->key_variable)));
    if (key.len >= TELLING_KEY_LENGTH) prepared->key = key;
}

tg_setup *tg_setup_new(tg_gateway_config *config, const tg_setup *previous, tg_load_count **loads, tg_error *err) {
    tg_tls_context *tls = config->tls_cert ? tg_tls_server_context_new(config->tls_cert, config->tls_key, err) : NULL;
    if (config->tls_cert && !tls) return NULL;
    tg_setup *setup = TG_NEW(tg_setup);
    int64_t allowed = what_descriptors_allow(config);
    *setup = (tg_setup){.config = tg_gateway_config_retain(config),
                        .policy = tg_policy_new(config, previous ? previous->policy : NULL),
                        .tls = tls,
                        .most_in_flight = config->limits.in_flight ? config->limits.in_flight : allowed,
                        .caller_loads = tg_alloc(config->caller_count + 1, sizeof(tg_load_count *)),
                        .route_loads = tg_alloc(config->route_count + 1, sizeof(tg_load_count *)),
                        .upstreams = tg_alloc(config->upstream_count, sizeof(tg_upstream_setup)),
                        .references = 1};
    for (size_t i = 0; i < config->caller_count; i++)
        setup->caller_loads[i] = load_of(loads, config->callers[i].name, false);
    for (size_t i = 0; config->metrics && i < config->route_count; i++)
        setup->route_loads[i] = load_of(loads, config->routes[i].name, true);
    if (config->metrics && config->extension_state)
        setup->extension_load = load_of(loads, config->extension->name, true);
    for (size_t i = 0; i < config->upstream_count; i++)
        prepare_upstream(&setup->upstreams[i], &config->upstreams[i].endpoint);
    return setup;
}

void tg_setup_release(tg_setup *setup) {
    if (!setup || atomic_fetch_sub(&setup->references, 1) > 1) return;
    for (size_t i = 0; i < setup->config->upstream_count; i++) {
        for (size_t api = 0; api < TG_API_COUNT; api++) {
            tg_buf_deinit(&setup->upstreams[i].cards[api].path);
            tg_buf_deinit(&setup->upstreams[i].cards[api].headers);
        }
    }
    free(setup->upstreams);
    free((void *)setup->caller_loads);
    free((void *)setup->route_loads);
    tg_tls_context_free(setup->tls);
    tg_policy_free(setup->policy);
    tg_gateway_config_release(setup->config);
    free(setup);
}

const tg_dialect *tg_upstream_dialect(const tg_upstream *upstream, const tg_dialect *wanted) {
    const tg_endpoint *endpoint = &upstream->endpoint;
    if (endpoint->dialect == &tg_messages_dialect)
        return wanted == &tg_chat_dialect || wanted == &tg_messages_dialect ? &tg_messages_dialect : NULL;
    /* Self-hosted servers speak Messages beside OpenAI's APIs. */
    return wanted == &tg_messages_dialect && endpoint->target.is_strict ? NULL : wanted;
}

const tg_address_card *tg_setup_card(const tg_setup *setup, const tg_upstream *upstream, const tg_dialect *dialect) {
    size_t api = 0;
    while (tg_dialects[api] != dialect) api++;
    return &setup->upstreams[upstream->index].cards[api];
}
