/* The answer to /models: the routes' names and, where a route "*" passes any model on, what its upstreams list. */
#pragma once

#include "gateway/lines.h"

typedef struct tg_model_list tg_model_list;
/* Once, from the loop. The list is gone afterwards. */
typedef void tg_model_list_cb(void *user, tg_slice body);

tg_model_list *tg_model_list_start(tg_lines *lines, tg_model_list_cb *on_done, void *user);
void tg_model_list_cancel(tg_model_list *list);
