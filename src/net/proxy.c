#include "net/proxy.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/units.h"
#include "net/address.h"

typedef struct {
    unsigned char bytes[16];
    int64_t bits; /* 0 if the text was no address */
} ip_address;

static ip_address parse_ip(const char *text) {
    ip_address ip = {0};
    if (inet_pton(AF_INET, text, ip.bytes) == 1) ip.bits = 32;
    if (inet_pton(AF_INET6, text, ip.bytes) == 1) ip.bits = 128;
    return ip;
}

static int64_t number_in(tg_slice text) {
    int64_t number;
    tg_error ignored;
    return tg_parse_integer(text, &number, &ignored) ? number : -1;
}

static bool is_in_network(ip_address ip, ip_address network, int64_t prefix_bits) {
    if (ip.bits != network.bits || prefix_bits < 0 || prefix_bits > ip.bits) return false;
    for (int64_t bit = 0; bit < prefix_bits; bit++)
        if ((ip.bytes[bit / 8] ^ network.bytes[bit / 8]) & (0x80 >> bit % 8)) return false;
    return true;
}

static void copy_without_root_dot(tg_slice name, char *out, size_t size) {
    if (tg_slice_ends(name, TG_LIT("."))) name.len--;
    tg_slice_copy(name, out, size);
}

/* Leaves the port empty if there is none. A bare IPv6 address cannot have one. */
static tg_slice split_port(tg_slice entry, tg_slice *port) {
    tg_slice host;
    *port = entry;
    if (tg_slice_starts(entry, TG_LIT("["))) {
        tg_slice_cut(port, ']', &host);
        if (tg_slice_starts(*port, TG_LIT(":"))) *port = tg_slice_after(*port, 1);
        return tg_slice_after(host, 1);
    }
    if (!tg_slice_cut(port, ':', &host) || !memchr(port->ptr, ':', port->len)) return host;
    *port = TG_LIT("");
    return entry;
}

static bool entry_covers(tg_slice entry, const char *host, uint16_t port) {
    tg_slice prefix = entry, only_port;
    bool is_range = tg_slice_cut(&prefix, '/', &entry);
    entry = split_port(entry, &only_port);
    if (only_port.len && number_in(only_port) != port) return false;
    if (tg_slice_eq(entry, TG_LIT("*"))) return true;
    if (tg_slice_starts(entry, TG_LIT("*."))) entry = tg_slice_after(entry, 1);
    if (tg_slice_starts(entry, TG_LIT("."))) entry = tg_slice_after(entry, 1);
    char name[300];
    copy_without_root_dot(entry, name, sizeof name);
    ip_address ip = parse_ip(host);
    if (ip.bits) return is_in_network(ip, parse_ip(name), is_range ? number_in(prefix) : ip.bits);
    return *name && !is_range && tg_host_is_within(host, name);
}

bool tg_no_proxy_covers(tg_slice list, const tg_url *target) {
    char host[sizeof target->host];
    copy_without_root_dot(tg_slice_of(target->host), host, sizeof host);
    for (size_t start = 0, end = 0; end <= list.len; end++) {
        if (end < list.len && list.ptr[end] != ',' && !isspace((unsigned char)list.ptr[end])) continue;
        if (end > start && entry_covers((tg_slice){list.ptr + start, end - start}, host, target->port)) return true;
        start = end + 1;
    }
    return false;
}

static bool parse_proxy(tg_proxy *proxy, tg_slice text, tg_error *err) {
    static const char form[] = "write it as in http://proxy.example:3128, or name the server's host in NO_PROXY";
    if (tg_slice_eq_nocase(tg_slice_first(text, strlen("http://")), TG_LIT("http://")))
        text = tg_slice_after(text, strlen("http://"));
    else if (tg_slice_has_nocase(text, TG_LIT("://")))
        return tg_fail(err, TG_ERR_USAGE, form, "%s: only http:// proxies are supported", proxy->variable);
    const char *at_sign = memrchr(text.ptr, '@', text.len); /* The last, since passwords hold them unescaped. */
    if (at_sign) {
        tg_url_add_basic_header("Proxy-Authorization", tg_slice_between(text.ptr, at_sign), &proxy->authorization);
        text = tg_slice_between(at_sign + 1, text.ptr + text.len);
    }
    tg_buf whole = {0};
    tg_buf_printf(&whole, "http://%.*s", TG_SLICE_ARG(text));
    bool valid = tg_url_parse(tg_buf_slice(&whole), &proxy->url, err);
    proxy->url.path = proxy->url.query = TG_LIT("");
    tg_buf_deinit(&whole);
    return valid || tg_fail(err, TG_ERR_USAGE, form, "%s does not hold a proxy's host and port", proxy->variable);
}

static tg_slice value_of(const char *variable) { return tg_slice_trim(tg_slice_of(getenv(variable))); }

bool tg_proxy_from_environment(tg_proxy *proxy, const tg_url *target, tg_error *err) {
    const tg_slice exempt[] = {TG_LIT("localhost,127.0.0.0/8,::1,::ffff:127.0.0.0/104,0.0.0.0,::"),
                               value_of("no_proxy"), value_of("NO_PROXY")};
    const char *const variables[] = {target->tls ? "https_proxy" : "http_proxy",
                                     target->tls ? "HTTPS_PROXY" : "HTTP_PROXY", "all_proxy", "ALL_PROXY"};
    *proxy = (tg_proxy){0};
    for (size_t i = 0; i < TG_COUNT(exempt); i++)
        if (tg_no_proxy_covers(exempt[i], target)) return true;
    for (size_t i = 0; i < TG_COUNT(variables); i++) {
        if (!value_of(variables[i]).len) continue;
        proxy->variable = variables[i];
        return parse_proxy(proxy, value_of(variables[i]), err);
    }
    return true;
}

void tg_proxy_deinit(tg_proxy *proxy) { tg_buf_deinit(&proxy->authorization); }
