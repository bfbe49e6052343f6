#include "net/url.h"

#include <ctype.h>
#include <openssl/evp.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/search.h"
#include "base/secret.h"
#include "base/units.h"
#include "net/address.h"

static const char form[] = "write it as in http://127.0.0.1:8000/v1 or https://api.openai.com";

static tg_slice take_until_any(tg_slice *rest, const char *stops) {
    size_t length = 0;
    while (length < rest->len && !strchr(stops, rest->ptr[length])) length++;
    tg_slice taken = tg_slice_first(*rest, length);
    *rest = tg_slice_after(*rest, length);
    return taken;
}

/* The scheme, or an empty slice if there is none. */
static tg_slice take_scheme(tg_slice *rest) {
    tg_slice after = *rest, scheme = take_until_any(&after, ":/?#");
    if (!tg_slice_starts(after, TG_LIT("://"))) return TG_LIT("");
    *rest = tg_slice_after(after, 3);
    return scheme;
}

static bool is_host_name(const char *host) {
    return *host && host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789.-_")] == '\0';
}

static bool parse_port(tg_slice text, tg_url *url, tg_error *err) {
    int64_t number;
    if (!text.len || !isdigit((unsigned char)text.ptr[0]) || !tg_parse_integer(text, &number, err) || number < 1 ||
        number > UINT16_MAX)
        return tg_fail(err, TG_ERR_USAGE, form, "the port \"%.*s\" is not a number from 1 to 65535",
                       TG_SLICE_ARG(text));
    url->port = (uint16_t)number;
    return true;
}

/* Leaves the port 0 if there is none. */
static bool parse_authority(tg_slice authority, tg_url *url, tg_error *err) {
    tg_slice host, port = authority;
    bool bracketed = tg_slice_starts(authority, TG_LIT("["));
    if (bracketed) port = tg_slice_after(port, 1);
    bool closed = tg_slice_cut(&port, bracketed ? ']' : ':', &host);
    bool has_port = bracketed ? port.len > 0 : closed;
    if (bracketed && has_port) {
        closed = port.ptr[0] == ':';
        port = tg_slice_after(port, 1);
    }
    if (!bracketed && memchr(port.ptr, ':', port.len))
        return tg_fail(err, TG_ERR_USAGE, "an IPv6 address goes in brackets, as in http://[::1]:8000",
                       "\"%.*s\" has more than one colon", TG_SLICE_ARG(authority));

    tg_slice_copy(host, url->host, sizeof url->host);
    for (char *c = url->host; *c; c++) *c = (char)tolower((unsigned char)*c);
    bool valid =
        bracketed ? closed && strchr(url->host, ':') && tg_host_is_numeric(url->host) : is_host_name(url->host);
    if (!host.len) return tg_fail(err, TG_ERR_USAGE, form, "the host is missing");
    if (!valid || host.len >= sizeof url->host)
        return tg_fail(err, TG_ERR_USAGE, form, "\"%.*s\" is not a host name",
                       TG_SLICE_ARG(bracketed ? authority : host));
    return !has_port || parse_port(port, url, err);
}

static bool is_http_scheme(tg_slice word) {
    return tg_slice_eq_nocase(word, TG_LIT("http")) || tg_slice_eq_nocase(word, TG_LIT("https"));
}

/* `rest` is what follows the scheme. A host that is named like a scheme is a slip, unless it has a port. */
static bool check_scheme(tg_slice scheme, tg_slice rest, tg_error *err) {
    if (scheme.len && !is_http_scheme(scheme))
        return tg_fail(err, TG_ERR_USAGE, "use http:// or https://", "the scheme \"%.*s\" is not supported",
                       TG_SLICE_ARG(scheme));
    tg_slice word = take_until_any(&rest, ":/?#");
    if (!is_http_scheme(word) || (rest.len > 1 && rest.ptr[0] == ':' && isdigit((unsigned char)rest.ptr[1])))
        return true;
    if (scheme.len) return tg_fail(err, TG_ERR_USAGE, form, "the scheme is there twice");
    return tg_fail(err, TG_ERR_USAGE, form, "\"://\" is missing after \"%.*s\"", TG_SLICE_ARG(word));
}

/* Its second URL would otherwise pass for a part of the first one's path. */
static bool is_a_list(tg_slice text) {
    tg_slice before_query = take_until_any(&text, "?#");
    return tg_search(before_query, TG_LIT(",http://")) || tg_search(before_query, TG_LIT(",https://"));
}

bool tg_url_parse(tg_slice text, tg_url *url, tg_error *err) {
    *url = (tg_url){0};
    tg_slice rest = tg_slice_trim(text);
    for (size_t i = 0; i < rest.len; i++)
        if (rest.ptr[i] <= ' ' || rest.ptr[i] > '~')
            return tg_fail(err, TG_ERR_USAGE, "remove it, or percent-encode it as in %20",
                           "character %zu of the URL is a space, a control code or not ASCII", i + 1);
    if (is_a_list(rest))
        return tg_fail(err, TG_ERR_USAGE, "give one at a time; serve takes --upstream once for each",
                       "this is a list of URLs");
    tg_slice scheme = take_scheme(&rest);
    if (!check_scheme(scheme, rest, err)) return false;
    tg_slice authority = take_until_any(&rest, "/?#");
    if (!parse_authority(authority, url, err)) {
        /* A password may hold a slash, and its start then looks like a port. */
        if (memchr(authority.ptr, '@', authority.len + rest.len))
            tg_error_set(err, TG_ERR_USAGE, "name the key's variable with --api-key-env, or use --header",
                         "a user name or password cannot stand in the URL");
        return false;
    }

    bool looks_public = strchr(url->host, '.') && !tg_host_is_numeric(url->host);
    url->tls = scheme.len ? scheme.len == strlen("https") : url->port ? url->port == 443 : looks_public;
    if (!url->port) url->port = url->tls ? 443 : 80;
    url->path = take_until_any(&rest, "?#");
    while (tg_slice_ends(url->path, TG_LIT("/"))) url->path.len--;
    tg_slice query = take_until_any(&rest, "#");
    url->query = tg_slice_after(query, query.len ? 1 : 0);
    return true;
}

void tg_url_add_authority(const tg_url *url, tg_buf *out) {
    tg_buf_printf(out, strchr(url->host, ':') ? "[%s]" : "%s", url->host);
    if (url->port != (url->tls ? 443 : 80)) tg_buf_printf(out, ":%u", url->port);
}

void tg_url_add_origin(const tg_url *url, tg_buf *out) {
    tg_buf_add_str(out, url->tls ? "https://" : "http://");
    tg_url_add_authority(url, out);
}

static void add_concealed_query(tg_slice query, tg_buf *out) {
    for (char separator = '?'; query.len; separator = '&') {
        tg_slice value, name;
        tg_slice_cut(&query, '&', &value);
        bool has_value = tg_slice_cut(&value, '=', &name);
        bool hidden = tg_secret_is_name(name) || value.len >= TG_KEY_LIKE_LENGTH;
        if (hidden) tg_secret_register(value);
        tg_buf_printf(out, "%c%.*s%s", separator, TG_SLICE_ARG(name), has_value ? "=" : "");
        tg_buf_add(out, hidden && has_value ? TG_LIT(TG_REDACTED) : value);
    }
}

char *tg_url_conceal(const char *text) {
    tg_slice query = tg_slice_of(text), rest;
    tg_slice_cut(&query, '?', &rest);
    const char *start = rest.ptr;
    take_scheme(&rest);
    tg_buf out = {0};
    tg_buf_add(&out, tg_slice_between(start, rest.ptr));
    tg_slice path = rest, authority = take_until_any(&path, "/");
    const char *at_sign = memrchr(authority.ptr, '@', authority.len);
    if (at_sign) {
        tg_buf_add_str(&out, TG_REDACTED);
        rest = tg_slice_after(rest, (size_t)(at_sign - rest.ptr));
    }
    tg_buf_add(&out, rest);
    add_concealed_query(query, &out);
    return tg_buf_str(&out);
}

void tg_url_add_decoded(tg_slice text, tg_buf *out) {
    for (size_t i = 0; i < text.len; i++) {
        char c = text.ptr[i];
        if (c == '%' && i + 2 < text.len && isxdigit((unsigned char)text.ptr[i + 1]) &&
            isxdigit((unsigned char)text.ptr[i + 2])) {
            c = (char)strtol((char[]){text.ptr[i + 1], text.ptr[i + 2], '\0'}, NULL, 16);
            i += 2;
        }
        tg_buf_add_char(out, c);
    }
}

void tg_url_add_basic_header(const char *name, tg_slice credentials, tg_buf *out) {
    tg_slice user, password = credentials;
    tg_slice_cut(&password, ':', &user);
    tg_buf pair = {0};
    tg_url_add_decoded(user, &pair);
    size_t user_bytes = pair.len;
    tg_buf_add_char(&pair, ':');
    tg_url_add_decoded(password, &pair);
    /* A name with no password is a token. */
    tg_slice both = tg_buf_slice(&pair);
    tg_secret_register(password.len ? tg_slice_after(both, user_bytes + 1) : tg_slice_first(both, user_bytes));

    char *base64 = tg_alloc(pair.len / 3 + 2, 4);
    EVP_EncodeBlock((unsigned char *)base64, (const unsigned char *)pair.ptr, (int)pair.len);
    tg_secret_register(tg_slice_of(base64));
    tg_buf_printf(out, "%s: Basic %s\r\n", name, base64);
    free(base64);
    tg_buf_deinit(&pair);
}

tg_slice tg_url_split_credentials(const char *url, tg_buf *rest) {
    tg_slice text = tg_slice_trim(tg_slice_of(url)), credentials = {0};
    const char *scheme_end = strstr(text.ptr, "://"), *end = text.ptr + text.len;
    const char *host = scheme_end ? scheme_end + 3 : text.ptr;
    const char *at_sign = memrchr(host, '@', strcspn(host, "/?#"));
    if (at_sign) credentials = tg_slice_between(host, at_sign);
    tg_buf_add(rest, tg_slice_between(text.ptr, host));
    tg_buf_add(rest, tg_slice_between(at_sign ? at_sign + 1 : host, end));
    return credentials;
}
