/* A port that serves nothing but the pages. */
#pragma once

#include "telemetry/pages.h"

typedef struct tg_page_server tg_page_server;
/* Without a key (NULL), the host must be on loopback. */
tg_page_server *tg_page_server_open(tg_loop *loop, tg_page_board *board, const char *host, uint16_t port,
                                    const char *key, tg_error *err);
const char *tg_page_server_url(const tg_page_server *server);
void tg_page_server_close(tg_page_server *server); /* takes NULL */
