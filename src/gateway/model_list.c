#include "gateway/model_list.h"

#include <jansson.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/secret.h"
#include "llm/models.h"

static const int64_t patience_ns = 2 * TG_SECOND;

typedef struct {
    tg_model_list *list;
    tg_exchange exchange;
    tg_buf body;
    bool is_good;
} question;

struct tg_model_list {
    tg_lines *lines;
    tg_model_list_cb *on_done;
    void *user;
    tg_timer timer;
    size_t asked, unanswered;
    question questions[TG_MAX_TARGETS];
};

typedef struct {
    tg_writer json;
    json_t *seen; /* a set of names */
} listing;

/* With the members of both OpenAI's and Anthropic's lists. */
static void put_model(listing *out, const char *name) {
    if (!name[0] || json_object_get(out->seen, name)) return;
    json_object_set_new_nocheck(out->seen, name, json_null());
    tg_writer *json = &out->json;
    tg_put_object(json, NULL);
    tg_put_text(json, "id", name);
    tg_put_text(json, "display_name", name);
    tg_put_members(json, TG_LIT("\"object\":\"model\",\"type\":\"model\",\"owned_by\":\"tailgate\",\"created\":0,"
                                "\"created_at\":\"1970-01-01T00:00:00Z\",\"lifecycle\":\"active\""));
    tg_put_object_end(json);
}

static void put_upstreams_model(void *out, tg_slice name) {
    char safe[256];
    tg_safe_copy(name, safe, sizeof safe);
    put_model(out, safe);
}

static void write_list(const tg_model_list *list, tg_buf *out) {
    const tg_gateway_config *config = list->lines->setup->config;
    listing all = {{.out = out}, json_object()};
    tg_put_object(&all.json, NULL);
    tg_put_members(&all.json, TG_LIT("\"object\":\"list\",\"has_more\":false"));
    tg_put_array(&all.json, "data");
    for (size_t i = 0; i < config->route_count; i++)
        if (strcmp(config->routes[i].name, "*") != 0) put_model(&all, config->routes[i].name);
    for (const question *each = list->questions; each < list->questions + list->asked; each++)
        if (each->is_good) tg_each_listed_model(tg_buf_slice(&each->body), put_upstreams_model, &all);
    tg_put_array_end(&all.json);
    tg_put_object_end(&all.json);
    json_decref(all.seen);
}

void tg_model_list_cancel(tg_model_list *list) {
    for (size_t i = 0; i < list->asked; i++) {
        tg_exchange_abort(&list->questions[i].exchange);
        tg_buf_deinit(&list->questions[i].body);
    }
    tg_timer_stop(list->lines->loop, &list->timer);
    tg_lines_release(list->lines);
    free(list);
}

static void on_due(tg_timer *timer) {
    tg_model_list *list = TG_OWNER(timer, tg_model_list, timer);
    tg_buf body = {0};
    write_list(list, &body);
    list->on_done(list->user, tg_buf_slice(&body));
    tg_buf_deinit(&body);
    tg_model_list_cancel(list);
}

static question *question_of(tg_exchange *exchange) { return TG_OWNER(exchange, question, exchange); }

static void on_head(tg_exchange *exchange, const tg_http_head *head) {
    question_of(exchange)->is_good = head->status == 200;
}

static void on_body(tg_exchange *exchange, tg_slice bytes, int64_t at_ns) {
    (void)at_ns;
    tg_buf_add(&question_of(exchange)->body, bytes);
}

static void on_end(tg_exchange *exchange, int64_t at_ns) {
    tg_model_list *list = question_of(exchange)->list;
    if (--list->unanswered == 0) tg_timer_start(list->lines->loop, &list->timer, at_ns);
}

static void on_fail(tg_exchange *exchange, tg_net_failure failure, const char *why) {
    (void)failure, (void)why;
    on_end(exchange, tg_now_ns());
}

static void ask(tg_model_list *list, const tg_upstream *upstream) {
    static const tg_exchange_handler handler = {on_head, on_body, on_end, on_fail};
    question *next = &list->questions[list->asked++];
    next->list = list;
    next->exchange = (tg_exchange){.handler = &handler,
                                   .method = "GET",
                                   .target = tg_buf_slice(&upstream->endpoint.models_path),
                                   .headers = {tg_buf_slice(&upstream->endpoint.headers)}};
    list->unanswered++;
    tg_exchange_start(&next->exchange, list->lines->upstreams[upstream->index].pool);
}

tg_model_list *tg_model_list_start(tg_lines *lines, tg_model_list_cb *on_done, void *user) {
    tg_model_list *list = TG_NEW(tg_model_list);
    list->lines = tg_lines_retain(lines);
    list->on_done = on_done;
    list->user = user;
    list->timer.on_due = on_due;
    const tg_route *any = tg_route_find(lines->setup->config, TG_LIT("*"));
    for (size_t i = 0; any && i < any->target_count; i++)
        if (!any->targets[i].model) ask(list, any->targets[i].upstream);
    tg_timer_start(lines->loop, &list->timer, tg_now_ns() + (list->asked ? patience_ns : 0));
    return list;
}
