#include "telemetry/pages.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/list.h"
#include "telemetry/live.h"

#define PLAIN_TEXT "content-type: text/plain; charset=utf-8\r\n"
#define FRESH "cache-control: no-store\r\nx-content-type-options: nosniff\r\n"

static const struct {
    const char *path, *headers;
} written_pages[TG_WRITTEN_PAGES] = {
    [TG_METRICS_PAGE] = {"/metrics", "content-type: text/plain; version=0.0.4; charset=utf-8\r\n" FRESH},
    [TG_STATUS_PAGE] = {"/status", "content-type: application/json\r\n" FRESH},
};

struct tg_page_board {
    pthread_mutex_t lock; /* for every list of questions, also those of each tg_pages */
    tg_link asked, taken;
    uv_async_t *bell;
};

struct tg_pages {
    tg_page_board *board;
    tg_link answered;
    uv_async_t bell;
};

struct tg_page_question {
    tg_pages *pages;
    tg_page page;
    tg_page_reply_cb *reply;
    void *user;
    tg_buf body;
    tg_link link;
};

/* TG_WRITTEN_PAGES for any other path. */
static tg_page written_page_at(tg_slice path) {
    tg_page page = TG_METRICS_PAGE;
    while (page < TG_WRITTEN_PAGES && !tg_slice_eq(path, tg_slice_of(written_pages[page].path))) page++;
    return page;
}

bool tg_is_page(tg_slice path) { return tg_slice_eq(path, TG_LIT("/")) || written_page_at(path) < TG_WRITTEN_PAGES; }

tg_page_board *tg_page_board_new(uv_async_t *bell) {
    tg_page_board *board = TG_NEW(tg_page_board);
    pthread_mutex_init(&board->lock, NULL);
    tg_link_init(&board->asked);
    tg_link_init(&board->taken);
    board->bell = bell;
    return board;
}

void tg_page_board_free(tg_page_board *board) {
    pthread_mutex_destroy(&board->lock);
    free(board);
}

/* Takes the first off a list. NULL if it is empty. */
static tg_page_question *pop(tg_link *list) {
    if (tg_list_empty(list)) return NULL;
    tg_link *first = list->next;
    list->next = first->next;
    first->next->prev = list;
    tg_link_init(first);
    return TG_OWNER(first, tg_page_question, link);
}

void tg_page_board_answer(tg_page_board *board, tg_page_writer *write, void *user) {
    bool is_wanted[TG_WRITTEN_PAGES] = {0};
    pthread_mutex_lock(&board->lock);
    for (tg_page_question *question; (question = pop(&board->asked));) {
        is_wanted[question->page] = true;
        tg_list_push_back(&board->taken, &question->link);
    }
    pthread_mutex_unlock(&board->lock);
    tg_buf bodies[TG_WRITTEN_PAGES] = {0};
    for (tg_page page = TG_METRICS_PAGE; page < TG_WRITTEN_PAGES; page++)
        if (is_wanted[page]) write(user, page, &bodies[page]);
    pthread_mutex_lock(&board->lock);
    for (tg_page_question *question; (question = pop(&board->taken));) {
        tg_buf_add(&question->body, tg_buf_slice(&bodies[question->page]));
        tg_list_push_back(&question->pages->answered, &question->link);
        uv_async_send(&question->pages->bell);
    }
    pthread_mutex_unlock(&board->lock);
    for (size_t i = 0; i < TG_COUNT(bodies); i++) tg_buf_deinit(&bodies[i]);
}

void tg_page_question_cancel(tg_page_question *question) {
    pthread_mutex_lock(&question->pages->board->lock);
    tg_link_remove(&question->link);
    pthread_mutex_unlock(&question->pages->board->lock);
    tg_buf_deinit(&question->body);
    free(question);
}

static void on_answered(uv_async_t *bell) {
    tg_pages *pages = TG_OWNER(bell, tg_pages, bell);
    for (;;) {
        pthread_mutex_lock(&pages->board->lock);
        tg_page_question *question = pop(&pages->answered);
        pthread_mutex_unlock(&pages->board->lock);
        if (!question) return;
        question->reply(question->user, 200, tg_slice_of(written_pages[question->page].headers),
                        tg_buf_slice(&question->body));
        tg_page_question_cancel(question);
    }
}

tg_pages *tg_pages_new(tg_loop *loop, tg_page_board *board) {
    tg_pages *pages = TG_NEW(tg_pages);
    pages->board = board;
    tg_link_init(&pages->answered);
    uv_async_init(&loop->uv, &pages->bell, on_answered); /* It uses the descriptor that every loop has. */
    return pages;
}

static void on_closed(uv_handle_t *bell) { free(TG_OWNER(bell, tg_pages, bell)); }

void tg_pages_close(tg_pages *pages) {
    if (pages) uv_close((uv_handle_t *)&pages->bell, on_closed);
}

typedef struct {
    int status;
    const char *headers, *text;
} refusal;

/* With status 0 for a request that is in order. */
static refusal refusal_of(const tg_page_lock *lock, const tg_http_request *request) {
    if (request->refusal) return (refusal){request->refusal, PLAIN_TEXT, "The request cannot be read.\n"};
    if (!tg_is_page(request->path)) return (refusal){404, PLAIN_TEXT, "The pages are /, /status and /metrics.\n"};
    if (lock->is_locked && !lock->has_key)
        return (refusal){403, PLAIN_TEXT,
                         "This page is closed, as callers need keys. To open it, put a read-only key into a variable, "
                         "and name that with read_key_env or --read-key-env.\n"};
    if (lock->is_locked && !tg_page_lock_opens(lock, request->head))
        return (refusal){401, PLAIN_TEXT "www-authenticate: Basic realm=\"Tailgate\"\r\n",
                         "This page needs the read-only key, as a bearer token or as the password of any user.\n"};
    if (strcmp(request->head->method, "GET") != 0 && strcmp(request->head->method, "HEAD") != 0)
        return (refusal){405, PLAIN_TEXT "allow: GET, HEAD\r\n", "Use GET.\n"};
    return (refusal){0};
}

static void reply_with_live_page(tg_page_reply_cb *reply, void *user) {
    tg_buf headers = {0}, body = {0};
    tg_live_page_write(&headers, &body);
    reply(user, 200, tg_buf_slice(&headers), tg_buf_slice(&body));
    tg_buf_deinit(&headers);
    tg_buf_deinit(&body);
}

tg_page_question *tg_pages_serve(tg_pages *pages, const tg_page_lock *lock, const tg_http_request *request,
                                 tg_page_reply_cb *reply, void *user) {
    refusal refused = refusal_of(lock, request);
    if (refused.status) {
        reply(user, refused.status, tg_slice_of(refused.headers), tg_slice_of(refused.text));
        return NULL;
    }
    tg_page page = written_page_at(request->path);
    if (page == TG_WRITTEN_PAGES) {
        reply_with_live_page(reply, user);
        return NULL;
    }
    tg_page_question *question = TG_NEW(tg_page_question);
    *question = (tg_page_question){.pages = pages, .page = page, .reply = reply, .user = user};
    pthread_mutex_lock(&pages->board->lock);
    tg_list_push_back(&pages->board->asked, &question->link);
    pthread_mutex_unlock(&pages->board->lock);
    uv_async_send(pages->board->bell);
    return question;
}
