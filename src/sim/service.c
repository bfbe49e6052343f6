#include "sim/service.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/numbers.h"

typedef struct {
    tg_sim_service *service;
    tg_http_exchange *exchange;
    const tg_sim_api *api;
    tg_sim_request request;
    tg_sim_reply reply;
    tg_faults faults;
    tg_job job;
    bool opened;         /* the stream's opening events have been sent */
    int64_t sent_tokens; /* behind the engine while they are buffered or the caller does not read */
} sim_call;

enum {
    EVENTS_PER_TURN = 256, /* then the sockets get theirs */
    LARGEST_SEND_BYTES = 32 * 1024,
};

#define COMMON_HEADERS "x-tailgate-simulated: true\r\n"

static const tg_sim_problem rate_limited = {
    .status = 429, .code = "rate_limit_exceeded", .message = "simulated rate limit (--rate-limit-rate)"};
static const tg_sim_problem failed_midway = {
    .status = 500, .code = "server_error", .message = "simulated failure during the reply (--stream-error-rate)"};

tg_writer tg_sim_begin_json(tg_sim_service *service) {
    service->headers.len = service->body.len = 0;
    tg_buf_add(&service->headers, TG_LIT(COMMON_HEADERS "content-type: application/json\r\n"));
    tg_writer writer = {.out = &service->body};
    tg_put_object(&writer, NULL);
    return writer;
}

void tg_sim_send_json(tg_sim_service *service, tg_http_exchange *exchange, int status, tg_writer *writer) {
    tg_put_object_end(writer);
    tg_http_reply(exchange, status, tg_buf_slice(&service->headers), tg_buf_slice(&service->body));
}

void tg_sim_send_problem(tg_sim_service *service, tg_http_exchange *exchange, const tg_sim_api *api,
                         const tg_sim_problem *problem) {
    tg_writer writer = tg_sim_begin_json(service);
    api->put_error(&writer, problem);
    if (problem->status == 429) {
        int64_t wait_ms = service->config.faults.retry_after_ns / TG_MS;
        tg_buf_printf(&service->headers, "retry-after: %" PRId64 "\r\nretry-after-ms: %" PRId64 "\r\n",
                      (wait_ms + 999) / 1000, wait_ms);
    }
    tg_sim_send_json(service, exchange, problem->status, &writer);
}

static void free_call(sim_call *call) {
    tg_sim_request_deinit(&call->request);
    free(call);
}

static bool is_finished(const sim_call *call) { return call->job.steps_done == call->job.plan.steps; }

static void send_whole(sim_call *call) {
    tg_sim_service *service = call->service;
    if (call->faults.failure == TG_FAILURE_CUT) {
        tg_http_cut(call->exchange);
    } else if (call->faults.failure == TG_FAILURE_STREAM_ERROR) {
        tg_sim_send_problem(service, call->exchange, call->api, &failed_midway);
    } else {
        tg_writer writer = tg_sim_begin_json(service);
        call->api->put_reply(&writer, &call->reply);
        tg_sim_add_timing_header(&service->headers, &call->reply, true);
        tg_sim_send_json(service, call->exchange, 200, &writer);
    }
    free_call(call);
}

/* Starts the next send, with the opening events if they are still due. */
static tg_buf *begin_events(sim_call *call) {
    tg_buf *out = &call->service->body;
    out->len = 0;
    if (!call->opened && call->api->add_opening) call->api->add_opening(out, &call->reply);
    call->opened = true;
    return out;
}

static void begin_stream(sim_call *call) {
    tg_buf *headers = &call->service->headers;
    headers->len = 0;
    tg_buf_add(headers, TG_LIT(COMMON_HEADERS "content-type: text/event-stream\r\ncache-control: no-cache\r\n"));
    tg_sim_add_timing_header(headers, &call->reply, false);
    tg_slice events = call->faults.clump_tokens > 1 ? TG_LIT("") : tg_buf_slice(begin_events(call));
    tg_http_begin_reply(call->exchange, 200, tg_buf_slice(headers), events);
}

static void end_stream(sim_call *call, tg_buf *out) {
    if (call->faults.failure == TG_FAILURE_CUT) {
        tg_http_send(call->exchange, tg_buf_slice(out));
        tg_http_cut(call->exchange);
    } else {
        if (call->faults.failure == TG_FAILURE_STREAM_ERROR)
            call->api->add_error(out, &call->reply, &failed_midway);
        else
            call->api->add_ending(out, &call->reply);
        tg_http_end_reply(call->exchange, tg_buf_slice(out));
    }
    free_call(call);
}

/* The engine does not wait for a slow reader. Its tokens are only counted, and written out once there is room. */
static void continue_stream(sim_call *call) {
    bool finished = is_finished(call);
    int64_t produced = call->job.steps_done;
    int64_t due_tokens = finished ? call->faults.sent_tokens : produced - produced % call->faults.clump_tokens;
    while ((finished || call->sent_tokens < due_tokens) && !tg_http_congested(call->exchange)) {
        tg_buf *out = begin_events(call);
        while (call->sent_tokens < due_tokens && out->len < LARGEST_SEND_BYTES)
            call->api->add_token(out, &call->reply, call->sent_tokens++);
        if (finished && call->sent_tokens == due_tokens) {
            end_stream(call, out);
            return;
        }
        tg_http_send(call->exchange, tg_buf_slice(out));
    }
}

static void on_job_event(sim_call *call) {
    const tg_job *job = &call->job;
    if (job->steps_done == 0) {
        if (call->request.stream) begin_stream(call);
        return;
    }
    if (!call->request.stream && !is_finished(call)) return;
    call->reply.late_ns = tg_max(call->reply.late_ns, tg_now_ns() - job->plan.arrived_at_ns - job->truth.total_ns);
    if (call->request.stream)
        continue_stream(call);
    else
        send_whole(call);
}

static void await_next_event(tg_sim_service *service) {
    int64_t at_ns = tg_engine_next_at_ns(&service->engine);
    if (at_ns == TG_ENGINE_IDLE)
        tg_timer_stop(service->loop, &service->next_event);
    else
        tg_timer_start(service->loop, &service->next_event, at_ns);
}

static void run_engine(tg_sim_service *service, int64_t until_ns) {
    tg_job *job;
    for (int events = 0; events < EVENTS_PER_TURN && (job = tg_engine_step(&service->engine, until_ns)); events++)
        on_job_event(TG_OWNER(job, sim_call, job));
    await_next_event(service);
}

static void on_next_event(tg_timer *timer) { run_engine(TG_OWNER(timer, tg_sim_service, next_event), tg_now_ns()); }

void tg_sim_on_drain(void *user) { continue_stream(user); }

void tg_sim_on_gone(void *user) {
    sim_call *call = user;
    tg_engine_cancel(&call->service->engine, &call->job, tg_now_ns());
    await_next_event(call->service);
    free_call(call);
}

static void plan_call(sim_call *call, int64_t number, int64_t arrived_at_ns) {
    const tg_sim_config *config = &call->service->config;
    const tg_sim_request *request = &call->request;
    int64_t reasoning_tokens = request->never_reasons ? 0 : config->reasoning_tokens;
    int64_t tokens = request->max_tokens == TG_UNKNOWN ? reasoning_tokens + config->output_tokens : request->max_tokens;
    if (request->is_ranking)
        tokens =
            tg_min(tokens, reasoning_tokens + (int64_t)(request->json.text.len - 1) / TG_RANKING_BYTES_PER_TOKEN + 1);
    call->reply = (tg_sim_reply){.request = request,
                                 .truth = &call->job.truth,
                                 .number = number,
                                 .created_s = tg_wall_ns() / TG_SECOND,
                                 .tokens = tokens,
                                 .reasoning_tokens = tg_min(reasoning_tokens, tokens),
                                 .shows_timing = !config->hide_timing};

    tg_random random = tg_random_for((uint64_t)config->seed, (uint64_t)number);
    call->faults = tg_faults_draw(&config->faults, &random, tokens);
    const tg_sim_prompt *prompt = &request->prompt;
    call->job.plan = (tg_job_plan){
        .arrived_at_ns = arrived_at_ns,
        .prompt_tokens = prompt->tokens,
        .cacheable = tg_sim_prompt_blocks(prompt, request->caches_only_marked ? prompt->marked_tokens : prompt->tokens),
        /* A failure comes when the next token would have, and a reply without tokens when the first would have. */
        .steps = call->faults.failure == TG_FAILURE_NONE ? tg_max(tokens, 1) : call->faults.sent_tokens + 1,
        .stall_ns = call->faults.stall_ns,
        .stall_after_steps = call->faults.stall_after_tokens,
        .random = random,
    };
}

static bool admit(sim_call *call, tg_sim_problem *problem) {
    if (call->faults.failure == TG_FAILURE_RATE_LIMIT) {
        *problem = rate_limited;
    } else if (call->faults.failure == TG_FAILURE_ERROR) {
        *problem = (tg_sim_problem){.status = (int)call->service->config.faults.error_status,
                                    .code = "server_error",
                                    .message = "simulated server error (--error-rate)"};
    } else if (!tg_engine_submit(&call->service->engine, &call->job)) {
        *problem = (tg_sim_problem){.status = call->api->overloaded_status,
                                    .code = "overloaded",
                                    .message = "the simulated queue is full (--queue-limit)"};
    } else {
        return true;
    }
    return false;
}

void *tg_sim_serve(tg_sim_service *service, tg_http_exchange *exchange, const tg_sim_api *api,
                   const tg_sim_request *request, int64_t arrived_at_ns) {
    /* What was due before this request came happens first, so that it meets the queue as it was at that instant. */
    run_engine(service, arrived_at_ns);
    sim_call *call = TG_NEW(sim_call);
    *call = (sim_call){.service = service, .exchange = exchange, .api = api, .request = *request};
    plan_call(call, service->arrivals++, arrived_at_ns);
    tg_sim_problem problem;
    if (admit(call, &problem)) {
        await_next_event(service);
        return call;
    }
    tg_sim_send_problem(service, exchange, api, &problem);
    free_call(call);
    return NULL;
}

void tg_sim_service_init(tg_sim_service *service, tg_loop *loop, const tg_sim_config *config) {
    *service = (tg_sim_service){.config = *config, .loop = loop, .next_event.on_due = on_next_event};
    tg_engine_init(&service->engine, &config->engine);
}

void tg_sim_service_deinit(tg_sim_service *service) {
    tg_timer_stop(service->loop, &service->next_event);
    tg_engine_deinit(&service->engine);
    tg_buf_deinit(&service->headers);
    tg_buf_deinit(&service->body);
}
