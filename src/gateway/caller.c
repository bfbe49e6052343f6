#include "gateway/caller.h"

#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/limits.h"
#include "base/units.h"
#include "gateway/errors.h"
#include "gateway/headers.h"
#include "gateway/job.h"
#include "gateway/model_list.h"
#include "gateway/relay.h"

/* A request whose answer has to be waited for. */
typedef struct {
    tg_http_exchange *exchange;
    tg_relay *relay;
    tg_job *job;
    tg_model_list *list;
    tg_page_question *question;
} waiting;

/* A request while it is being looked at. */
typedef struct {
    tg_desk *desk;
    tg_http_exchange *exchange;
    const tg_http_request *request;
    tg_slice path;             /* without /v1 */
    const tg_dialect *dialect; /* whose shape an error takes; may be NULL */
    tg_caller_headers headers;
    const tg_caller *caller;
} arrival;

static void on_whole(void *user, int status, tg_slice headers, tg_slice body) {
    tg_http_reply(((waiting *)user)->exchange, status, headers, body);
    free(user);
}

static void on_begin(void *user, tg_slice headers) {
    tg_http_exchange *exchange = ((waiting *)user)->exchange;
    tg_http_release_request(exchange);
    tg_http_begin_reply(exchange, 200, headers, TG_LIT(""));
}

static bool on_events(void *user, tg_slice events) {
    tg_http_exchange *exchange = ((waiting *)user)->exchange;
    tg_http_send(exchange, events);
    return !tg_http_congested(exchange);
}

static void on_end(void *user, tg_slice last_events) {
    tg_http_end_reply(((waiting *)user)->exchange, last_events);
    free(user);
}

static void on_drain(void *call) {
    if (((waiting *)call)->relay) tg_relay_resume(((waiting *)call)->relay);
}

static void on_gone(void *call) {
    waiting *self = call;
    if (self->relay) tg_relay_cancel(self->relay);
    if (self->list) tg_model_list_cancel(self->list);
    if (self->job) tg_job_cancel(self->job);
    if (self->question) tg_page_question_cancel(self->question);
    free(self);
}

static waiting *refuse_with(const arrival *self, const char *headers, tg_problem problem) {
    tg_buf *lines = tg_emptied(&self->desk->headers), *body = tg_emptied(&self->desk->text);
    tg_buf_printf(lines, TG_JSON_CONTENT "%s", headers);
    tg_add_error_body(self->dialect, &problem, body);
    tg_desk_count_refusal(self->desk, &problem);
    tg_http_reply(self->exchange, problem.status, tg_buf_slice(lines), tg_buf_slice(body));
    return NULL;
}

__attribute__((format(printf, 4, 5))) static waiting *refuse(const arrival *self, int status, const char *code,
                                                             const char *format, ...) {
    tg_buf *message = tg_emptied(&self->desk->clean);
    va_list args;
    va_start(args, format);
    tg_buf_vprintf(message, format, args);
    va_end(args);
    return refuse_with(self, "", (tg_problem){status, code, tg_buf_str(message)});
}

static waiting *refuse_unread(const arrival *self) {
    int status = self->request->refusal;
    if (status == 413)
        return refuse(self, status, "request_too_large", "the request's body is larger than %s (limits.body)",
                      tg_show_size(tg_limits.body_bytes).text);
    if (status == 431)
        return refuse(self, status, "headers_too_large", "the request's headers are larger than %s (limits.headers)",
                      tg_show_size(tg_limits.header_bytes).text);
    return refuse(self, status, "unreadable_request", "%s", self->request->problem);
}

/* 0 for a caller who may come in. Without keys, any web page that the user has open could spend the providers'. */
static int identify(const tg_desk *desk, const tg_caller_headers *headers, const tg_caller **caller) {
    const tg_gateway_config *config = desk->lines->setup->config;
    if (!config->caller_count) return headers->from_web_page ? 403 : 0;
    for (size_t i = 0; i < TG_COUNT(headers->keys) && !*caller; i++)
        if (headers->keys[i].len) *caller = tg_caller_find(config, headers->keys[i]);
    return *caller ? 0 : 401;
}

static int screen(void *desk, const tg_http_head *head) {
    tg_caller_headers headers = tg_read_caller_headers(head, NULL, false);
    const tg_caller *caller = NULL;
    return identify(desk, &headers, &caller);
}

static waiting *refuse_stranger(const arrival *self, int status) {
    if (status == 403)
        return refuse(self, status, "web_page", "a gateway without keys takes no request with an Origin");
    return refuse_with(self, "www-authenticate: Bearer\r\n",
                       (tg_problem){status, "invalid_api_key",
                                    "the key is missing or not one of the gateway's; send it as a bearer token or as "
                                    "x-api-key"});
}

static waiting *serve_health(const arrival *self) {
    tg_desk *desk = self->desk;
    tg_writer json = {.out = tg_emptied(&desk->text)};
    tg_put_object(&json, NULL);
    tg_put_text(&json, "status", desk->draining ? "draining" : "ok");
    tg_put_int(&json, "in_flight", atomic_load(&desk->commons->in_flight));
    if (desk->commons->logs) {
        tg_log_counts counts = tg_watch_count_log(desk->commons->watch);
        tg_put_object(&json, "log");
        tg_put_int(&json, "written", counts.written);
        tg_put_int(&json, "dropped", counts.dropped);
        tg_put_int(&json, "failed", counts.failed);
        tg_put_object_end(&json);
    }
    tg_put_object_end(&json);
    tg_http_reply(self->exchange, desk->draining ? 503 : 200, TG_LIT(TG_JSON_CONTENT), tg_buf_slice(json.out));
    return NULL;
}

static waiting *start_waiting(const arrival *self) {
    waiting *call = TG_NEW(waiting);
    call->exchange = self->exchange;
    return call;
}

static void on_listed(void *user, tg_slice body) { on_whole(user, 200, TG_LIT(TG_JSON_CONTENT), body); }

static waiting *serve_models(const arrival *self) {
    waiting *call = start_waiting(self);
    call->list = tg_model_list_start(self->desk->lines, on_listed, call);
    return call;
}

static bool read_deadline(tg_slice text, int64_t *deadline_ns) {
    const double longest_ms = 1e9;
    double ms;
    tg_error ignored;
    if (!text.len) return true;
    if (!tg_parse_number(text, &ms, &ignored) || ms <= 0) return false;
    *deadline_ns = tg_max((int64_t)(fmin(ms, longest_ms) * (double)TG_MS), 1);
    return true;
}

static waiting *refuse_deadline(const arrival *self) {
    return refuse(self, 400, "invalid_header", "x-deadline-ms must be a number of milliseconds above 0");
}

static const tg_relay_sink sink = {on_whole, on_begin, on_events, on_end};

static tg_relay_order order_of(const arrival *self) {
    return (tg_relay_order){.caller = self->caller,
                            .start_at_ns = self->request->arrived_at_ns,
                            .headers = tg_buf_slice(&self->desk->headers),
                            .trace = self->headers.trace};
}

static waiting *serve_extension(const arrival *self) {
    const tg_gateway_config *config = self->desk->lines->setup->config;
    if (!config->extension_state)
        return refuse(self, 404, "unknown_path", "this gateway's configuration has no \"%s\"", config->extension->name);
    tg_relay_order order = order_of(self);
    if (!read_deadline(self->headers.deadline_ms, &order.deadline_ns)) return refuse_deadline(self);
    waiting *call = start_waiting(self);
    tg_job *job = tg_job_start(self->desk, &order, self->request->body, &sink, call);
    if (!job) return NULL; /* NOLINT(clang-analyzer-unix.Malloc): on_whole has freed it. */
    call->job = job;
    return call;
}

/* These have a key of their own. Their replies carry no CORS header, so a page of another origin cannot read them. */
static waiting *serve_watch_page(const arrival *self) {
    tg_desk *desk = self->desk;
    if (!desk->pages) return refuse(self, 404, "unknown_path", "this gateway runs with its metrics turned off");
    waiting *call = start_waiting(self);
    tg_page_question *question =
        tg_pages_serve(desk->pages, &desk->lines->setup->config->page_lock, self->request, on_whole, call);
    if (!question) return NULL; /* NOLINT(clang-analyzer-unix.Malloc): on_whole has freed it. */
    call->question = question;
    return call;
}

static waiting *serve_call(const arrival *self) {
    tg_desk *desk = self->desk;
    tg_relay_order order = order_of(self);
    tg_error err;
    if (!tg_inquiry_read(&order.inquiry, self->dialect, self->request->body, &err))
        return refuse(self, 400, "invalid_body", "%s", err.message);
    tg_json_unescape(tg_unquoted(order.inquiry.model), tg_emptied(&desk->text));
    tg_slice model = tg_buf_slice(&desk->text);
    order.route = tg_route_find(desk->lines->setup->config, model);
    if (!order.route && !model.len) return refuse(self, 400, "invalid_body", "the request names no \"model\"");
    if (!order.route)
        return refuse(self, 404, "model_not_found", "no route has the model \"%.*s\"; /v1/models lists them",
                      TG_SLICE_ARG(model));
    if (self->headers.routing.len && !tg_routing_parse(order.route, self->headers.routing, &order.routing, &err))
        return refuse(self, 400, "invalid_header", "%s", err.message);
    if (!read_deadline(self->headers.deadline_ms, &order.deadline_ns)) return refuse_deadline(self);

    waiting *call = start_waiting(self);
    tg_relay *relay = tg_relay_start(desk, &order, &sink, call);
    if (!relay) return NULL; /* NOLINT(clang-analyzer-unix.Malloc): on_whole has freed it. */
    call->relay = relay;
    return call;
}

typedef struct {
    const char *path;
    waiting *(*serve)(const arrival *self);
    bool takes_body, needs_no_key;
} page;

static const page pages[] = {{"/healthz", serve_health, .needs_no_key = true}, {"/models", .serve = serve_models}};

/* Also sets the dialect. NULL if there is no such path. */
static const page *find_page(arrival *self) {
    static const page model_call = {.serve = serve_call, .takes_body = true};
    static const page extension_call = {.serve = serve_extension, .takes_body = true};
    static const page watch_page = {.serve = serve_watch_page, .needs_no_key = true};
    const tg_extension *extension = self->desk->lines->setup->config->extension;
    if (extension && tg_slice_eq(self->path, tg_slice_of(extension->path))) return &extension_call;
    self->dialect = tg_dialect_of_path(self->path);
    if (self->dialect && self->path.len == strlen(self->dialect->path)) return &model_call;
    for (size_t i = 0; i < TG_COUNT(pages); i++)
        if (tg_slice_eq(self->path, tg_slice_of(pages[i].path))) return &pages[i];
    return tg_is_page(self->request->path) ? &watch_page : NULL;
}

static bool allows(const page *found, const char *method) {
    return found->takes_body ? strcmp(method, "POST") == 0 : strcmp(method, "GET") == 0 || strcmp(method, "HEAD") == 0;
}

static waiting *refuse_path(const arrival *self) {
    const tg_gateway_config *config = self->desk->lines->setup->config;
    const char *extra = config->extension_state ? config->extension->path : "";
    return refuse(self, 404, "unknown_path",
                  "there is no %.*s; under /v1 the gateway serves /chat/completions, /completions, /responses, "
                  "/messages, /embeddings, /rerank%s%s and /models",
                  TG_SLICE_ARG(tg_slice_first(self->request->path, 200)), *extra ? ", " : "", extra);
}

static void *on_request(void *user, tg_http_exchange *exchange, const tg_http_request *request) {
    arrival self = {.desk = user, .exchange = exchange, .request = request, .path = request->path};
    if (tg_slice_starts(self.path, TG_LIT("/v1/"))) self.path = tg_slice_after(self.path, strlen("/v1"));
    const page *found = find_page(&self);
    if (request->refusal) return request->problem ? refuse_unread(&self) : refuse_stranger(&self, request->refusal);
    self.headers = tg_read_caller_headers(request->head, tg_emptied(&self.desk->headers), !self.desk->commons->spans);
    int refusal = found && found->needs_no_key ? 0 : identify(self.desk, &self.headers, &self.caller);
    if (refusal) return refuse_stranger(&self, refusal);
    if (!found) return refuse_path(&self);
    if (allows(found, request->head->method)) return found->serve(&self);
    return refuse_with(&self, found->takes_body ? "allow: POST\r\n" : "allow: GET, HEAD\r\n",
                       (tg_problem){405, "wrong_method", found->takes_body ? "use POST" : "use GET"});
}

const tg_http_handler tg_caller_handler = {on_request, on_drain, on_gone, screen};
