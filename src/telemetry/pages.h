/* Serves /, /status and /metrics from any loop. The watch's thread writes the last two, and no loop waits for it. */
#pragma once

#include "net/http_server.h"
#include "telemetry/page_lock.h"

bool tg_is_page(tg_slice path);

/* Where questions for the watch's thread are left. */
typedef struct tg_page_board tg_page_board;
typedef enum { TG_METRICS_PAGE, TG_STATUS_PAGE, TG_WRITTEN_PAGES } tg_page;
typedef void tg_page_writer(void *user, tg_page page, tg_buf *out);

/* `bell` is rung for each question. */
tg_page_board *tg_page_board_new(uv_async_t *bell);
void tg_page_board_free(tg_page_board *board);
/* Writes each page that has been asked for by now, once. */
void tg_page_board_answer(tg_page_board *board, tg_page_writer *write, void *user);

/* One loop's way to a board. */
typedef struct tg_pages tg_pages;
typedef struct tg_page_question tg_page_question;
typedef void tg_page_reply_cb(void *user, int status, tg_slice headers, tg_slice body);

tg_pages *tg_pages_new(tg_loop *loop, tg_page_board *board);
/* No question may be open. Takes NULL. */
void tg_pages_close(tg_pages *pages);
/* For any path. NULL if it has replied already. */
tg_page_question *tg_pages_serve(tg_pages *pages, const tg_page_lock *lock, const tg_http_request *request,
                                 tg_page_reply_cb *reply, void *user);
/* No reply follows. */
void tg_page_question_cancel(tg_page_question *question);
