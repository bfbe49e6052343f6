/* A chat endpoint on loopback that knows when each request arrived and when each token was sent.
 *
 * It prints its port and serves until its input ends. Only then, so that writing disturbs no timing, does it print
 * a line for each finished reply: its key, the arrival and each send, in Unix nanoseconds. The key is the trace id,
 * or else the number that follows "request-key-" in the prompt, or else "-".
 * An arrival is the kernel's stamp on the request's last bytes; a send is the clock just before the system call. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/list.h"
#include "base/slice.h"
#include "instrument.h"

/* The fields and sizes of a llama.cpp stream. */
#define EVENT(choices, more)                                                                                           \
    "data: {\"choices\":[" choices "],\"created\":1700000000,\"id\":\"chatcmpl-0123456789abcdefghijklmnopqrstuv\","    \
    "\"model\":\"truth\",\"system_fingerprint\":\"b1-0000000\",\"object\":\"chat.completion.chunk\"" more "}\n\n"
#define DELTA(finish, delta) EVENT("{\"finish_reason\":" finish ",\"index\":0,\"delta\":{" delta "}}", "")
#define ROLE_EVENT DELTA("null", "\"role\":\"assistant\",\"content\":null")
#define TOKEN_EVENT DELTA("null", "\"content\":\"%s\"")
#define USAGE_EVENT EVENT("", ",\"usage\":{\"prompt_tokens\":100,\"completion_tokens\":%d}")
#define CLOSING_EVENTS DELTA("\"length\"", "") USAGE_EVENT "data: [DONE]\n\n"

#define STREAM_HEAD "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
#define KEY_MARK "request-key-"
#define NOT_FOUND "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"

enum { REQUEST_BYTES = 8192, CHUNK_BYTES = 1280, TRACE_ID_LENGTH = 32, EVENTS_AT_ONCE = 256, SENDS_AT_ONCE = 64 };

typedef struct {
    char bytes[CHUNK_BYTES];
    size_t length;
} chunk;

typedef struct {
    tg_link link;
    char key[TRACE_ID_LENGTH + 1];
    int64_t arrived_at_ns;
    int sent_count;
    int64_t sent_at_ns[];
} reply;

typedef struct {
    tg_link link; /* in a queue while its reply is under way */
    int fd;
    reply *reply;
    int64_t due_at_ns;
    size_t request_length;
    char request[REQUEST_BYTES];
} connection;

static struct {
    int epoll_fd, listen_fd, timer_fd;
    int tokens;
    int64_t ttft_ns, gap_ns, armed_at_ns;
    chunk *chunks; /* one for each token */
    /* All who join a queue wait equally long, so each stays sorted by itself. */
    tg_link awaiting_first, awaiting_next;
    tg_link finished;
} server;

static void prepare_chunks(void) {
    static const char *const words[] = {" the", " budget", " holds", ",", " until", " caf\\u00e9s", " open", ".\\n"};
    server.chunks = allocated((size_t)server.tokens * sizeof(chunk));
    for (int i = 0; i < server.tokens; i++) {
        bool is_last = i == server.tokens - 1;
        char events[CHUNK_BYTES - 32];
        int length =
            snprintf(events, sizeof events, "%s" TOKEN_EVENT, i ? "" : ROLE_EVENT, words[(size_t)i % TG_COUNT(words)]);
        if (is_last) length += snprintf(events + length, sizeof events - (size_t)length, CLOSING_EVENTS, server.tokens);
        server.chunks[i].length = (size_t)snprintf(server.chunks[i].bytes, CHUNK_BYTES, "%x\r\n%s\r\n%s",
                                                   (unsigned)length, events, is_last ? "0\r\n\r\n" : "");
    }
}

/* A client that has left is noticed by the next read. */
static void send_whole(const connection *client, tg_slice bytes) {
    ssize_t sent = send(client->fd, bytes.ptr, bytes.len, MSG_NOSIGNAL);
    if (sent < 0 ? errno == EAGAIN : (size_t)sent < bytes.len) errx(1, "a client reads too slowly to keep true times");
}

static void send_token(connection *client) {
    reply *ongoing = client->reply;
    const chunk *next = &server.chunks[ongoing->sent_count];
    ongoing->sent_at_ns[ongoing->sent_count++] = tg_wall_ns();
    send_whole(client, (tg_slice){next->bytes, next->length});
    tg_link_remove(&client->link);
    if (ongoing->sent_count == server.tokens) {
        tg_list_push_back(&server.finished, &ongoing->link);
        client->reply = NULL;
    } else {
        client->due_at_ns += server.gap_ns;
        tg_list_push_back(&server.awaiting_next, &client->link);
    }
}

static connection *head_of(tg_link *queue) {
    return tg_list_empty(queue) ? NULL : TG_OWNER(queue->next, connection, link);
}

static connection *earliest(void) {
    connection *first = head_of(&server.awaiting_first), *next = head_of(&server.awaiting_next);
    return first && (!next || first->due_at_ns < next->due_at_ns) ? first : next;
}

/* In bounded turns, so that a server that is behind still takes requests. */
static void send_what_is_due(void) {
    connection *client = earliest();
    for (int i = 0; i < SENDS_AT_ONCE && client && client->due_at_ns <= tg_now_ns(); i++) {
        send_token(client);
        client = earliest();
    }
    int64_t due_at_ns = client ? client->due_at_ns : 0;
    if (due_at_ns == server.armed_at_ns) return;
    server.armed_at_ns = due_at_ns;
    /* Setting the timer also clears its readiness, so it is never read. */
    struct itimerspec setting = {.it_value = tg_ns_timespec(due_at_ns)};
    checked(timerfd_settime(server.timer_fd, TFD_TIMER_ABSTIME, &setting, NULL), "set the timer");
}

static const char *header_value(const connection *client, const char *line_start) {
    const char *found = strcasestr(client->request, line_start);
    return found ? found + strlen(line_start) : NULL;
}

static bool request_is_whole(const connection *client) {
    const char *head_end = strstr(client->request, "\r\n\r\n");
    const char *declared = header_value(client, "\r\ncontent-length:");
    return head_end && (long)strlen(head_end + 4) >= (declared ? strtol(declared, NULL, 10) : 0);
}

static tg_slice request_key(const connection *client) {
    const char *trace_id = header_value(client, "\r\ntraceparent: 00-");
    if (trace_id) return (tg_slice){trace_id, strnlen(trace_id, TRACE_ID_LENGTH)};
    const char *mark = strstr(client->request, KEY_MARK);
    const char *number = mark ? mark + strlen(KEY_MARK) : "";
    size_t digits = strspn(number, "0123456789");
    return digits ? (tg_slice){number, digits} : TG_LIT("-");
}

static void start_reply(connection *client, int64_t arrived_at_ns) {
    tg_slice key = request_key(client);
    client->reply = allocated(sizeof(reply) + (size_t)server.tokens * sizeof(int64_t));
    client->reply->arrived_at_ns = arrived_at_ns;
    snprintf(client->reply->key, sizeof client->reply->key, "%.*s", (int)key.len, key.ptr);
    client->due_at_ns = tg_now_ns() + server.ttft_ns;
    tg_list_push_back(&server.awaiting_first, &client->link);
    send_whole(client, TG_LIT(STREAM_HEAD));
}

static int64_t arrival_stamp_ns(struct msghdr *message) {
    const struct cmsghdr *control = CMSG_FIRSTHDR(message);
    if (!control || control->cmsg_type != SCM_TIMESTAMPNS) errx(1, "the kernel gave a request no receive stamp");
    struct timespec stamp;
    memcpy(&stamp, CMSG_DATA(control), sizeof stamp);
    return tg_timespec_ns(stamp);
}

static void drop(connection *client) {
    tg_link_remove(&client->link);
    close(client->fd);
    free(client->reply);
    free(client);
}

static void read_request(connection *client) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct timespec))];
    struct iovec space = {client->request + client->request_length, REQUEST_BYTES - 1 - client->request_length};
    struct msghdr message = {
        .msg_iov = &space, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    if (!space.iov_len) errx(1, "a request is larger than %d bytes", REQUEST_BYTES);
    ssize_t length = recvmsg(client->fd, &message, 0);
    if (length <= 0) {
        drop(client);
        return;
    }
    if (client->reply) errx(1, "a request came before the reply to the last one had ended");
    client->request_length += (size_t)length;
    client->request[client->request_length] = '\0';
    if (!request_is_whole(client)) return;
    client->request_length = 0;
    if (tg_slice_starts(tg_slice_of(client->request), TG_LIT("POST /v1/chat/completions ")))
        start_reply(client, arrival_stamp_ns(&message));
    else
        send_whole(client, TG_LIT(NOT_FOUND));
}

static void accept_clients(void) {
    for (int fd; (fd = accept_client(server.listen_fd)) >= 0;) {
        connection *client = allocated(sizeof *client);
        client->fd = fd;
        tg_link_init(&client->link);
        watch(server.epoll_fd, fd, (epoll_data_t){.ptr = client});
    }
}

static void serve_until_input_ends(void) {
    watch(server.epoll_fd, STDIN_FILENO, (epoll_data_t){.ptr = NULL});
    watch(server.epoll_fd, server.listen_fd, (epoll_data_t){.ptr = &server.listen_fd});
    watch(server.epoll_fd, server.timer_fd, (epoll_data_t){.ptr = &server.timer_fd});
    for (;;) {
        struct epoll_event ready[EVENTS_AT_ONCE];
        int count = checked(epoll_wait(server.epoll_fd, ready, EVENTS_AT_ONCE, -1), "wait");
        for (int i = 0; i < count; i++) {
            void *source = ready[i].data.ptr;
            if (!source) return;
            if (source == &server.listen_fd)
                accept_clients();
            else if (source != &server.timer_fd)
                read_request(source);
        }
        send_what_is_due();
    }
}

static void print_finished(void) {
    for (tg_link *link = server.finished.next; link != &server.finished; link = link->next) {
        const reply *done = TG_OWNER(link, reply, link);
        printf("%s %" PRId64, done->key, done->arrived_at_ns);
        for (int i = 0; i < done->sent_count; i++) printf(" %" PRId64, done->sent_at_ns[i]);
        putchar('\n');
    }
    checked(fflush(stdout), "write the log");
}

int main(int argc, char **argv) {
    if (argc != 4) errx(2, "usage: truth_server TTFT_MS TOKENS GAP_MS");
    server.ttft_ns = positive_argument(argv[1]) * TG_MS;
    server.tokens = positive_argument(argv[2]);
    server.gap_ns = positive_argument(argv[3]) * TG_MS;
    server.epoll_fd = checked(epoll_create1(0), "create an epoll set");
    server.timer_fd = checked(timerfd_create(CLOCK_MONOTONIC, 0), "create a timer");
    tg_link_init(&server.awaiting_first);
    tg_link_init(&server.awaiting_next);
    tg_link_init(&server.finished);
    prepare_chunks();

    server.listen_fd = listening_socket();
    turn_on(server.listen_fd, SOL_SOCKET, SO_TIMESTAMPNS); /* So bytes that come before the accept are stamped too. */
    announce_port(server.listen_fd);
    serve_until_input_ends();
    print_finished();
    return 0;
}
