#include "gateway/setup.h"

#include <assert.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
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
                        .loads = tg_alloc(config->caller_count + 1, sizeof(tg_load_count *)),
                        .route_loads = tg_alloc(config->route_count + 1, sizeof(tg_load_count *)),
                        .upstreams = tg_alloc(config->upstream_count, sizeof(tg_upstream_setup)),
                        .references = 1};
    for (size_t i = 0; i < config->caller_count; i++) setup->loads[i] = load_of(loads, config->callers[i].name, false);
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
    free((void *)setup->loads);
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

static void close_lines(tg_lines *lines) {
    if (lines->extension) lines->setup->config->extension->close(lines->extension);
    for (size_t i = 0; i < lines->setup->config->upstream_count; i++) {
        tg_upkeep_stop(lines->upstreams[i].upkeep);
        tg_pool_free(lines->upstreams[i].pool);
    }
    tg_timer_stop(lines->loop, &lines->disposal);
    tg_link_remove(&lines->link);
    tg_setup_release(lines->setup);
    free(lines->upstreams);
    free(lines);
}

static void on_disposal(tg_timer *disposal) { close_lines(TG_OWNER(disposal, tg_lines, disposal)); }

tg_lines *tg_lines_open(tg_setup *setup, tg_loop *loop, tg_link *list) {
    const tg_gateway_config *config = setup->config;
    atomic_fetch_add(&setup->references, 1);
    tg_lines *lines = TG_NEW(tg_lines);
    *lines = (tg_lines){.setup = setup, .loop = loop, .references = 1, .disposal.on_due = on_disposal};
    lines->upstreams = tg_alloc(config->upstream_count, sizeof *lines->upstreams);
    for (size_t i = 0; i < config->upstream_count; i++) {
        tg_origin *origin = &config->upstreams[i].endpoint.origin;
        tg_pool *pool = lines->upstreams[i].pool = tg_pool_new(loop, origin);
        lines->upstreams[i].upkeep = tg_upkeep_start(loop, pool, origin, config->upstreams[i].warm_connections);
    }
    if (config->extension_state) lines->extension = config->extension->open(config->extension_state, loop);
    tg_list_push_back(list, &lines->link);
    return lines;
}

void tg_lines_release(tg_lines *lines) {
    if (--lines->references == 0) tg_timer_start(lines->loop, &lines->disposal, tg_now_ns());
}

void tg_lines_close_all(tg_link *list) {
    for (tg_link *link = list->next, *next; link != list; link = next) {
        next = link->next;
        close_lines(TG_OWNER(link, tg_lines, link));
    }
}
