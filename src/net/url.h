/* HTTP URLs as people type them. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

typedef struct {
    bool tls;
    char host[256]; /* in lower case; an IPv6 address has no brackets */
    uint16_t port;
    tg_slice path;  /* borrowed; without a trailing slash, so it may be empty */
    tg_slice query; /* borrowed; without the question mark */
} tg_url;

/* Without a scheme, a dotted name with no port, or port 443, is https and all else is http.
 * No error quotes a password or the query. */
bool tg_url_parse(tg_slice text, tg_url *url, tg_error *err);

/* host:port as a Host header has it: without the scheme's own port. */
void tg_url_add_authority(const tg_url *url, tg_buf *out);
/* scheme://host:port */
void tg_url_add_origin(const tg_url *url, tg_buf *out);

/* A copy of a URL without its password and the query values that may be keys, which it registers as secrets.
 * Release with free. */
char *tg_url_conceal(const char *text);

/* Undoes percent-encoding. A % without two digits stays. */
void tg_url_add_decoded(tg_slice text, tg_buf *out);
/* Gives a URL's USER:PASSWORD, which may be empty, and appends the URL without it. */
tg_slice tg_url_split_credentials(const char *url, tg_buf *rest);
/* Appends a header line of basic authentication for a URL's USER:PASSWORD, which it registers as a secret. */
void tg_url_add_basic_header(const char *name, tg_slice credentials, tg_buf *out);
