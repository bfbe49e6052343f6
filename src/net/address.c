#include "net/address.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/alloc.h"

bool tg_resolve(const char *host, uint16_t port, tg_addresses *addresses, tg_error *err) {
    char service[8];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *found;
    int status = getaddrinfo(host, service, &hints, &found);
    if (status == EAI_MEMORY) tg_out_of_memory();
    if (status != 0)
        return tg_fail(err, TG_ERR_RUN, "check the spelling of the host name", "cannot find the host %s: %s", host,
                       gai_strerror(status));
    addresses->count = 0;
    for (const struct addrinfo *one = found; one && addresses->count < TG_COUNT(addresses->items); one = one->ai_next)
        memcpy(&addresses->items[addresses->count++], one->ai_addr, one->ai_addrlen);
    freeaddrinfo(found);
    return true;
}

bool tg_host_is_loopback(const char *host) {
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, host, &v4) == 1) return ntohl(v4.s_addr) >> 24 == 127;
    if (inet_pton(AF_INET6, host, &v6) == 1) return IN6_IS_ADDR_LOOPBACK(&v6);
    return strcasecmp(host, "localhost") == 0;
}

bool tg_host_is_public(const char *host) {
    static const struct {
        uint32_t network, bits;
    } private_v4[] = {{0, 8}, {0x0A000000, 8}, {0x64400000, 10}, {0xA9FE0000, 16}, {0xAC100000, 12}, {0xC0A80000, 16}};
    static const char *const private_suffixes[] = {"localhost", "local", "internal", "lan", "home.arpa", "svc"};
    struct in_addr v4;
    struct in6_addr v6;
    if (tg_host_is_loopback(host)) return false;
    if (inet_pton(AF_INET6, host, &v6) == 1) return !IN6_IS_ADDR_LINKLOCAL(&v6) && (v6.s6_addr[0] & 0xFE) != 0xFC;
    bool is_v4 = inet_pton(AF_INET, host, &v4) == 1;
    for (size_t i = 0; is_v4 && i < TG_COUNT(private_v4); i++)
        if ((ntohl(v4.s_addr) ^ private_v4[i].network) >> (32 - private_v4[i].bits) == 0) return false;
    for (size_t i = 0; i < TG_COUNT(private_suffixes); i++)
        if (tg_host_is_within(host, private_suffixes[i])) return false;
    return strchr(host, '.');
}

bool tg_host_is_numeric(const char *host) {
    struct in6_addr either;
    return inet_pton(AF_INET, host, &either) == 1 || inet_pton(AF_INET6, host, &either) == 1;
}

bool tg_host_is_within(const char *host, const char *domain) {
    size_t host_length = strlen(host), domain_length = strlen(domain);
    if (host_length < domain_length) return false;
    const char *ending = host + host_length - domain_length;
    return strcasecmp(ending, domain) == 0 && (ending == host || ending[-1] == '.');
}

/* Once there are threads, each doubling of the kernel's table stops the one that opens a socket for 10 ms or more. */
static void grow_descriptor_table(rlim_t limit) {
    const rlim_t most = 131072;
    int high = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, (int)(limit < most ? limit : most) - 1);
    if (high >= 0) close(high);
}

int64_t tg_raise_file_limit(void) {
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = {limit.rlim_max, limit.rlim_max};
    if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
    grow_descriptor_table(limit.rlim_cur);
    return limit.rlim_cur > INT32_MAX ? INT32_MAX : (int64_t)limit.rlim_cur;
}
