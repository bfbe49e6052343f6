#include "gateway/lines.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "gateway/extension.h"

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
