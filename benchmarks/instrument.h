/* What the benchmark's programs share. Any surprise ends them, since it would make the measurement worthless. */
#pragma once

#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

static inline int checked(int result, const char *action) {
    if (result < 0) err(1, "cannot %s", action);
    return result;
}

static inline void *allocated(size_t size) {
    void *memory = calloc(1, size);
    if (!memory) errx(1, "out of memory");
    return memory;
}

static inline int positive_argument(const char *text) {
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value <= 0 || value > INT32_MAX) errx(2, "\"%s\" is not a positive whole number", text);
    return (int)value;
}

static inline struct sockaddr_in loopback(int port) {
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons((uint16_t)port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static inline void turn_on(int fd, int level, int option) {
    checked(setsockopt(fd, level, option, &(int){1}, sizeof(int)), "set a socket option");
}

static inline void watch(int epoll_fd, int fd, epoll_data_t data) {
    struct epoll_event event = {.events = EPOLLIN, .data = data};
    checked(epoll_ctl(epoll_fd, EPOLL_CTL_ADD, fd, &event), "watch a descriptor");
}

/* On any port of loopback. Accepted sockets inherit its options. */
static inline int listening_socket(void) {
    struct sockaddr_in address = loopback(0);
    int fd = checked(socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0), "open a socket");
    turn_on(fd, IPPROTO_TCP, TCP_NODELAY);
    checked(bind(fd, (struct sockaddr *)&address, sizeof address), "bind");
    checked(listen(fd, UINT16_MAX), "listen");
    return fd;
}

static inline void announce_port(int listen_fd) {
    struct sockaddr_in address = {0};
    checked(getsockname(listen_fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}), "find the port");
    printf("%d\n", ntohs(address.sin_port));
    checked(fflush(stdout), "write the port");
}

/* -1 when none is waiting. */
static inline int accept_client(int listen_fd) {
    int fd = accept4(listen_fd, NULL, NULL, SOCK_NONBLOCK);
    if (fd < 0 && errno != EAGAIN) err(1, "cannot accept");
    return fd;
}
