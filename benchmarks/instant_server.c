/* A chat endpoint on loopback that answers each request at once with the same whole reply, so that a client and not the
 * server limits the rate. It prints its port, serves until its input ends, and prints how many requests it answered. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/slice.h"
#include "instrument.h"

#define BODY                                                                                                           \
    "{\"choices\":[{\"finish_reason\":\"length\",\"index\":0,\"message\":{\"role\":\"assistant\",\"content\":\"%s\"}}" \
    "],\"created\":1700000000,\"model\":\"instant\",\"object\":\"chat.completion\",\"usage\":{\"prompt_tokens\":100,"  \
    "\"completion_tokens\":%d,\"total_tokens\":%d},\"id\":\"chatcmpl-0123456789abcdefghijklmnopqrstuv\"}"

enum { TOKENS = 100, REQUEST_BYTES = 8192, EVENTS_AT_ONCE = 1024 };

static char reply[2048];
static size_t reply_length;

static void prepare_reply(void) {
    static const char *const words[] = {" the", " budget", " holds", ",", " until", " shops", " open", "."};
    char text[1024], body[1536];
    size_t length = 0;
    for (size_t i = 0; i < TOKENS; i++)
        length += (size_t)snprintf(text + length, sizeof text - length, "%s", words[i % TG_COUNT(words)]);
    int body_length = snprintf(body, sizeof body, BODY, text, TOKENS, 100 + TOKENS);
    reply_length = (size_t)snprintf(reply, sizeof reply,
                                    "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s",
                                    body_length, body);
}

/* Its clients send a request in one piece, which loopback keeps together. False if the client has left. */
static bool answer(int fd) {
    static char request[REQUEST_BYTES];
    ssize_t length = recv(fd, request, sizeof request, 0);
    if (length <= 0) return false;
    tg_slice bytes = {request, (size_t)length};
    if (!tg_slice_starts(bytes, TG_LIT("POST ")) || !tg_slice_ends(bytes, TG_LIT("}")))
        errx(1, "a read was not one whole request");
    return send(fd, reply, reply_length, MSG_NOSIGNAL) == (ssize_t)reply_length;
}

static long serve_until_input_ends(int listen_fd) {
    int epoll_fd = checked(epoll_create1(0), "create an epoll set");
    watch(epoll_fd, STDIN_FILENO, (epoll_data_t){.fd = STDIN_FILENO});
    watch(epoll_fd, listen_fd, (epoll_data_t){.fd = listen_fd});
    for (long answered = 0;;) {
        struct epoll_event ready[EVENTS_AT_ONCE];
        /* It never sleeps. A client would pay for waking it, which no remote server costs. */
        int count = checked(epoll_wait(epoll_fd, ready, EVENTS_AT_ONCE, 0), "wait");
        for (int i = 0; i < count; i++) {
            int fd = ready[i].data.fd;
            if (fd == STDIN_FILENO) return answered;
            if (fd == listen_fd)
                while ((fd = accept_client(listen_fd)) >= 0) watch(epoll_fd, fd, (epoll_data_t){.fd = fd});
            else if (answer(fd))
                answered++;
            else
                close(fd);
        }
    }
}

int main(void) {
    prepare_reply();
    int listen_fd = listening_socket();
    announce_port(listen_fd);
    printf("%ld\n", serve_until_input_ends(listen_fd));
    return 0;
}
