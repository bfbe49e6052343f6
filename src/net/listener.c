#include "net/listener.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/units.h"

bool tg_parse_listen_address(const char *text, tg_listen_address *address, tg_error *err) {
    const char *colon = strrchr(text, ':');
    tg_slice host = colon ? tg_slice_between(text, colon) : TG_LIT("127.0.0.1");
    bool is_bracketed = tg_slice_starts(host, TG_LIT("[")) && tg_slice_ends(host, TG_LIT("]"));
    if (is_bracketed) host = (tg_slice){host.ptr + 1, host.len - 2};
    tg_slice_copy(host.len ? host : TG_LIT("0.0.0.0"), address->host, sizeof address->host);
    int64_t port;
    tg_error ignored;
    if (!tg_parse_integer(tg_slice_of(colon ? colon + 1 : text), &port, &ignored) || port < 0 || port > UINT16_MAX ||
        strpbrk(address->host, is_bracketed ? "/[] " : "/[] :"))
        return tg_fail(err, TG_ERR_USAGE, "write it as in 127.0.0.1:8080, 0.0.0.0:8080 or \"[::1]:8080\"",
                       "it is not a host and a port");
    address->port = (uint16_t)port;
    return true;
}

struct tg_listener {
    tg_loop *loop;
    tg_accept_cb on_accept;
    void *user;
    int fd;
    uint16_t port;
    char authority[INET6_ADDRSTRLEN + sizeof "[]:65535"];
    tg_timer rest;
    uv_poll_t poll;
};

enum {
    BACKLOG = 65535,       /* the kernel lowers it to net.core.somaxconn */
    ACCEPTS_PER_TURN = 64, /* so that a burst of connections does not hold up the timers */
};
static const int64_t rest_ns = 20 * TG_MS;

static int accept_next(const tg_listener *listener) {
    return accept4(listener->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static void on_ready(uv_poll_t *poll, int status, int events) {
    (void)events;
    tg_listener *listener = TG_OWNER(poll, tg_listener, poll);
    bool must_rest = status < 0;
    for (int i = 0; i < ACCEPTS_PER_TURN && !must_rest; i++) {
        int fd = accept_next(listener);
        if (fd >= 0)
            listener->on_accept(listener->user, fd);
        else if (errno == EAGAIN)
            return;
        else
            must_rest = errno != ECONNABORTED && errno != EINTR;
    }
    if (!must_rest) return;
    /* Without a free descriptor the socket stays readable, and polling it would spin. Callers wait in the backlog. */
    uv_poll_stop(poll);
    tg_timer_start(listener->loop, &listener->rest, tg_now_ns() + rest_ns);
}

static void on_rested(tg_timer *rest) {
    uv_poll_start(&TG_OWNER(rest, tg_listener, rest)->poll, UV_READABLE, on_ready);
}

/* The socket, or minus the error number. Fills in the port that was picked. */
static int listen_on(tg_address *address) {
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) return -errno;
    int on = 1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    /* So that bytes which come before their connection is accepted are stamped too. */
    setsockopt(fd, SOL_SOCKET, SO_TIMESTAMPNS, &on, sizeof on);
    socklen_t size = tg_address_size(address);
    if (bind(fd, &address->any, size) == 0 && listen(fd, BACKLOG) == 0 && getsockname(fd, &address->any, &size) == 0)
        return fd;
    int code = errno;
    close(fd);
    return -code;
}

static bool is_not_ours(int code) { return code == EADDRNOTAVAIL || code == EAFNOSUPPORT; }

static const char *remedy_for(int code) {
    if (code == EADDRINUSE) return "stop what is listening there or choose another port; port 0 picks a free one";
    if (code == EACCES) return "choose a port from 1024 up";
    return is_not_ours(code) ? "choose an address of this machine, such as 127.0.0.1" : NULL;
}

static void name_address(tg_listener *listener, const tg_address *address) {
    bool v6 = address->any.sa_family == AF_INET6;
    char host[INET6_ADDRSTRLEN];
    uv_ip_name(&address->any, host, sizeof host);
    listener->port = ntohs(v6 ? address->v6.sin6_port : address->v4.sin_port);
    snprintf(listener->authority, sizeof listener->authority, v6 ? "[%s]:%u" : "%s:%u", host, listener->port);
}

tg_listener *tg_listener_open(tg_loop *loop, const char *host, uint16_t port, tg_accept_cb on_accept, void *user,
                              tg_error *err) {
    tg_addresses addresses;
    if (!tg_resolve(host, port, &addresses, err)) return NULL;
    tg_address *address = addresses.items;
    int fd = listen_on(address);
    while (is_not_ours(-fd) && ++address < addresses.items + addresses.count) fd = listen_on(address);
    if (fd < 0) {
        tg_error_set(err, TG_ERR_RUN, remedy_for(-fd), "cannot listen on %s port %u: %s", host, port, uv_strerror(fd));
        return NULL;
    }
    tg_listener *listener = TG_NEW(tg_listener);
    *listener = (tg_listener){.loop = loop, .on_accept = on_accept, .user = user, .fd = fd, .rest.on_due = on_rested};
    name_address(listener, address);
    if (uv_poll_init(&loop->uv, &listener->poll, fd) < 0) tg_out_of_memory();
    uv_poll_start(&listener->poll, UV_READABLE, on_ready);
    return listener;
}

static void on_handle_closed(uv_handle_t *handle) { free(TG_OWNER(handle, tg_listener, poll)); }

void tg_listener_close(tg_listener *listener) {
    tg_timer_stop(listener->loop, &listener->rest);
    uv_close((uv_handle_t *)&listener->poll, on_handle_closed);
    close(listener->fd);
}

void tg_listener_finish(tg_listener *listener) {
    for (int i = 0, fd; i < BACKLOG && (fd = accept_next(listener)) >= 0; i++) listener->on_accept(listener->user, fd);
    tg_listener_close(listener);
}

uint16_t tg_listener_port(const tg_listener *listener) { return listener->port; }
const char *tg_listener_authority(const tg_listener *listener) { return listener->authority; }
