/* A listening TCP socket on a loop. */
#pragma once

#include "net/address.h"
#include "net/loop.h"

typedef struct {
    char host[256];
    uint16_t port;
} tg_listen_address;

/* HOST:PORT. A bare port is on loopback, and :PORT is on every address. */
bool tg_parse_listen_address(const char *text, tg_listen_address *address, tg_error *err);

typedef struct tg_listener tg_listener;
/* The socket is non-blocking, and the callback's to close. The callback must not close the listener. */
typedef void (*tg_accept_cb)(void *user, int fd);

/* Listens on the first of the host's addresses that this machine has. Port 0 picks a free one. */
tg_listener *tg_listener_open(tg_loop *loop, const char *host, uint16_t port, tg_accept_cb on_accept, void *user,
                              tg_error *err);
void tg_listener_close(tg_listener *listener);
/* First accepts the callers who are waiting, since closing would reset them. */
void tg_listener_finish(tg_listener *listener);

uint16_t tg_listener_port(const tg_listener *listener);
/* As a URL spells it: 127.0.0.1:8000 or [::1]:8000. */
const char *tg_listener_authority(const tg_listener *listener);
