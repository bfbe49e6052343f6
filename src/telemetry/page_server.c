#include "telemetry/page_server.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"

struct tg_page_server {
    tg_pages *pages;
    tg_page_lock lock;
    tg_http_server *http;
    char url[96];
};

static void send_reply(void *exchange, int status, tg_slice headers, tg_slice body) {
    tg_http_reply(exchange, status, headers, body);
}

static void *on_request(void *user, tg_http_exchange *exchange, const tg_http_request *request) {
    tg_page_server *server = user;
    return tg_pages_serve(server->pages, &server->lock, request, send_reply, exchange);
}

static void on_drain(void *question) { (void)question; }
static void on_gone(void *question) { tg_page_question_cancel(question); }

static int refuse_any_body(void *user, const tg_http_head *head) {
    (void)user, (void)head;
    return 400;
}

tg_page_server *tg_page_server_open(tg_loop *loop, tg_page_board *board, const char *host, uint16_t port,
                                    const char *key, tg_error *err) {
    static const tg_http_handler handler = {on_request, on_drain, on_gone, refuse_any_body};
    if (!key && !tg_host_is_loopback(host)) {
        tg_error_set(err, TG_ERR_USAGE, "put a key into a variable, and name that with --read-key-env",
                     "off loopback, the pages need a read-only key");
        return NULL;
    }
    tg_page_server *server = TG_NEW(tg_page_server);
    if (key) server->lock = tg_page_lock_of(tg_slice_of(key));
    server->http = tg_http_server_open(loop, host, port, &handler, server, err);
    if (!server->http) {
        free(server);
        return NULL;
    }
    server->pages = tg_pages_new(loop, board);
    tg_http_server_configure(server->http, &(tg_http_settings){.header_ns = 10 * TG_SECOND, .idle_ns = 75 * TG_SECOND});
    snprintf(server->url, sizeof server->url, "http://%s",
             tg_listener_authority(tg_http_server_listener(server->http)));
    return server;
}

const char *tg_page_server_url(const tg_page_server *server) { return server->url; }

void tg_page_server_close(tg_page_server *server) {
    if (!server) return;
    tg_http_server_close(server->http);
    tg_pages_close(server->pages);
    free(server);
}
