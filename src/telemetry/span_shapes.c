#include "telemetry/span_shapes.h"

#include <assert.h>
#include <math.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/ratio.h"
#include "base/secret.h"
#include "format/json_scan.h"
#include "llm/dialect.h"
#include "net/address.h"
#include "run/trace_context.h"

enum { MOST_ATTRIBUTES = 48, MOST_TEXTS = 24, TEXT_BYTES = 200 };

/* A span being made. Each add_ function leaves out what is not known. */
typedef struct {
    tg_otlp_span span;
    tg_otlp_attribute attributes[MOST_ATTRIBUTES];
    char texts[MOST_TEXTS][TEXT_BYTES];
    size_t text_count;
} draft;

/* Short, printable and without keys: some of these texts come from callers and servers. */
static tg_slice keep(draft *self, tg_slice text) {
    assert(self->text_count < MOST_TEXTS);
    char *copy = self->texts[self->text_count++];
    tg_safe_copy(text, copy, TEXT_BYTES);
    return tg_slice_of(copy);
}

static tg_slice join(draft *self, tg_slice first, const char *between, tg_slice second) {
    char joined[2 * TEXT_BYTES];
    char *end = mempcpy(joined, first.ptr, first.len);
    end = mempcpy(stpcpy(end, second.len ? between : ""), second.ptr, second.len);
    return keep(self, tg_slice_between(joined, end));
}

static void add(draft *self, const char *key, tg_otlp_attribute value) {
    assert(self->span.attribute_count < MOST_ATTRIBUTES);
    value.key = tg_slice_of(key);
    self->attributes[self->span.attribute_count++] = value;
}

static void add_kept(draft *self, const char *key, tg_slice text) {
    if (text.len) add(self, key, (tg_otlp_attribute){.type = TG_OTLP_TEXT, .text = text});
}

/* One of our own. */
static void add_word(draft *self, const char *key, const char *word) { add_kept(self, key, tg_slice_of(word)); }

static void add_text(draft *self, const char *key, tg_slice text) {
    if (text.len) add_kept(self, key, keep(self, text));
}

static void add_count(draft *self, const char *key, int64_t count) {
    if (count >= 0) add(self, key, (tg_otlp_attribute){.type = TG_OTLP_INT, .integer = count});
}

static void add_bool(draft *self, const char *key, bool value) {
    add(self, key, (tg_otlp_attribute){.type = TG_OTLP_BOOL, .integer = value});
}

static void add_number(draft *self, const char *key, double number) {
    if (isfinite(number)) add(self, key, (tg_otlp_attribute){.type = TG_OTLP_DOUBLE, .number = number});
}

static void add_ms(draft *self, const char *key, int64_t ns) {
    if (ns >= 0) add_number(self, key, tg_ns_to_ms(ns));
}

/* Its times count from the record's start. */
static void begin(draft *self, const tg_record *record, tg_otlp_kind kind, int64_t start_ns, int64_t length_ns) {
    int64_t start_unix_ns = record->start_us * TG_US + tg_max(start_ns, 0);
    self->text_count = 0;
    self->span = (tg_otlp_span){.trace_id = record->trace_id.ptr,
                                .id = record->span.id,
                                .parent_id = record->span.parent_id,
                                .trace_state = tg_buf_slice(&record->trace_state),
                                .kind = kind,
                                .start_unix_ns = start_unix_ns,
                                .end_unix_ns = start_unix_ns + tg_max(length_ns, 0),
                                .attributes = self->attributes};
}

static void make_child(draft *self, const tg_record *record, size_t child) {
    self->span.parent_id = record->span.id;
    self->span.id = tg_trace_child_id(record, child);
}

/* Both count from the span's start. */
static void add_events(draft *self, int64_t ttft_ns, int64_t ttfa_ns) {
    tg_otlp_span *span = &self->span;
    if (ttft_ns >= 0) span->events[span->event_count++] = (tg_otlp_event){"first_token", span->start_unix_ns + ttft_ns};
    if (ttfa_ns >= 0)
        span->events[span->event_count++] = (tg_otlp_event){"first_answer", span->start_unix_ns + ttfa_ns};
}

/* The server's own words stay out, as they may quote the prompt. */
static void add_ending(draft *self, tg_outcome outcome, tg_fault error, int64_t status) {
    add_word(self, "tailgate.outcome", tg_outcome_names[outcome]);
    if (status > 0) add_count(self, "http.response.status_code", status);
    if (outcome != TG_TIMEOUT && outcome != TG_ERROR) return;
    const char *type = outcome == TG_ERROR && error ? tg_fault_names[error] : tg_outcome_names[outcome];
    add_word(self, "error.type", type);
    bool is_callers_fault = self->span.kind == TG_OTLP_SERVER && status / 100 == 4 && error != TG_FAULT_RATE_LIMITED;
    if (!is_callers_fault) self->span.failure = tg_slice_of(type);
}

static const char *operation_of(const char *api) {
    if (!api) return "chat";
    if (strcmp(api, "completions") == 0) return "text_completion";
    return strcmp(api, "responses") == 0 || strcmp(api, "messages") == 0 || strcmp(api, "custom") == 0 ? "chat" : api;
}

/* The conventions' name for a hosted service, or NULL. */
static const char *provider_at(const char *host) {
    static const char *const providers[][2] = {{"api.openai.com", "openai"},
                                               {"api.anthropic.com", "anthropic"},
                                               {"openai.azure.com", "azure.ai.openai"},
                                               {"api.mistral.ai", "mistral_ai"},
                                               {"api.groq.com", "groq"},
                                               {"api.deepseek.com", "deepseek"},
                                               {"api.x.ai", "x_ai"},
                                               {"generativelanguage.googleapis.com", "gcp.gemini"}};
    for (size_t i = 0; host && i < TG_COUNT(providers); i++)
        if (tg_host_is_within(host, providers[i][0])) return providers[i][1];
    return NULL;
}

static void add_server(draft *self, const tg_lane_facts *server) {
    const char *name = server->upstream ? server->upstream : server->route, *provider = provider_at(server->host);
    tg_slice vendor = keep(self, tg_slice_of(server->vendor ? server->vendor : name));
    add_kept(self, "llm.vendor", vendor);
    add_kept(self, "gen_ai.provider.name", provider && !server->vendor ? tg_slice_of(provider) : vendor);
    add_text(self, "server.address", tg_slice_of(server->host));
    if (server->host) add_count(self, "server.port", server->port);
}

static void add_request(draft *self, const tg_record *record, tg_slice model) {
    const char *operation = operation_of(record->api);
    model = keep(self, model);
    self->span.name = join(self, tg_slice_of(operation), " ", model);
    add_word(self, "gen_ai.operation.name", operation);
    add_kept(self, "gen_ai.request.model", model);
    add_kept(self, "llm.model", model);
    add_count(self, "gen_ai.request.max_tokens", record->max_tokens);
    add_count(self, "llm.request.max_tokens", record->max_tokens);
    add_bool(self, "gen_ai.request.stream", record->streamed);
    add_text(self, "tailgate.route", tg_buf_slice(&record->route));
}

static void add_usage(draft *self, const tg_record *record) {
    const tg_usage *tokens = &record->tokens;
    add_count(self, "gen_ai.usage.cache_read.input_tokens", tokens->cached);
    add_count(self, "gen_ai.usage.cache_creation.input_tokens", tokens->cache_write);
    if (tokens->cached >= 0) add_bool(self, "llm.status.cache_hit", tokens->cached > 0);
    if (record->token_source != TG_TOKENS_USAGE && record->token_source != TG_TOKENS_TIMINGS) return;
    add_count(self, "gen_ai.usage.input_tokens", tokens->input);
    add_count(self, "llm.request.prompt_tokens", tokens->input);
    if (record->outcome != TG_OK && !record->finish_reason.len) return; /* The count of a cut reply is not its last. */
    add_count(self, "gen_ai.usage.output_tokens", tokens->output);
    add_count(self, "llm.response.completion_tokens", tokens->output);
    add_count(self, "gen_ai.usage.reasoning.output_tokens", tokens->reasoning);
    if (record->tpot_ns > 0) add_number(self, "llm.latency.tps", 1 / tg_ns_to_s(record->tpot_ns));
}

static double mean_gap_ms(const tg_record *record) {
    uint64_t total_us = 0;
    for (size_t i = 0; i < record->gap_count; i++) total_us += record->gaps_us[i];
    return tg_ratio((double)total_us, (int64_t)record->gap_count) / 1000;
}

static void add_servers_word(draft *self, const char *key, const tg_record *record, tg_slice member) {
    tg_buf text = {0};
    tg_json_unescape(tg_unquoted(tg_json_find(tg_buf_slice(&record->server), member)), &text);
    add_text(self, key, tg_buf_slice(&text));
    tg_buf_deinit(&text);
}

static void add_reply(draft *self, const tg_record *record) {
    add_usage(self, record);
    add_number(self, "llm.latency.itl_avg_ms", mean_gap_ms(record));
    add_servers_word(self, "gen_ai.response.model", record, TG_LIT("model"));
    add_servers_word(self, "tailgate.server_request_id", record, TG_LIT("request_id"));
    if (record->finish_reason.len)
        add(self, "gen_ai.response.finish_reasons",
            (tg_otlp_attribute){.type = TG_OTLP_TEXT_LIST, .text = keep(self, tg_buf_slice(&record->finish_reason))});
    if (record->simulated) add_bool(self, "tailgate.simulated", true);
}

static void add_first_output(draft *self, int64_t ttft_ns, int64_t ttfa_ns) {
    add_ms(self, "llm.latency.ttft_ms", ttft_ns);
    if (ttft_ns >= 0) add_number(self, "gen_ai.response.time_to_first_chunk", tg_ns_to_s(ttft_ns));
    add_events(self, ttft_ns, ttfa_ns);
}

static void add_whole(draft *self, const tg_record *record) {
    add_count(self, "tailgate.id", record->id);
    if (!record->cost_estimated) add_number(self, "tailgate.cost", record->cost);
    add_ending(self, record->outcome, record->error, record->status);
}

void tg_spans_of_call(const tg_lane *lane, const tg_record *record, tg_span_cb *take, void *user) {
    draft self;
    begin(&self, record, TG_OTLP_CLIENT, 0, record->e2e_ns);
    add_request(&self, record, tg_buf_slice(&record->model));
    add_server(&self, &lane->facts);
    add_first_output(&self, record->ttft_ns, record->ttfa_ns);
    add_reply(&self, record);
    add_whole(&self, record);
    if (record->warmup) add_bool(&self, "tailgate.warmup", true);
    if (!record->closed_loop) add_ms(&self, "tailgate.lag_ms", record->lag_ns);
    take(user, &self.span);
}

static int64_t time_after(int64_t ns, int64_t start_ns) { return ns < 0 ? TG_UNKNOWN : tg_max(ns - start_ns, 0); }

static void describe_attempt(draft *self, const tg_lanes *lanes, const tg_record *record, size_t index) {
    const tg_record_attempt *attempt = &record->tries[index];
    const tg_lane *lane = tg_lane_find(lanes, tg_buf_slice(&record->route), tg_slice_of(attempt->upstream));
    begin(self, record, TG_OTLP_CLIENT, attempt->start_ns, attempt->e2e_ns);
    make_child(self, record, index);
    add_request(self, record, attempt->model ? tg_slice_of(attempt->model) : tg_buf_slice(&record->asked_model));
    add_server(self, lane ? &lane->facts : &(tg_lane_facts){.upstream = attempt->upstream});
    add_text(self, "tailgate.upstream", tg_slice_of(attempt->upstream));
    add_word(self, "tailgate.attempt.why", tg_why_names[attempt->why]);
    add_first_output(self, attempt->ttft_ns,
                     attempt->answered ? time_after(record->ttfa_ns, attempt->start_ns) : TG_UNKNOWN);
    if (attempt->answered) add_reply(self, record);
    add_ending(self, attempt->outcome, attempt->error, attempt->status);
}

static void describe_request(draft *self, const tg_lane *lane, const tg_record *record) {
    const tg_dialect *dialect = record->api ? tg_dialect_named(record->api) : NULL;
    const char *path = lane->facts.recommends ? "/recommend" : dialect ? dialect->path : NULL;
    begin(self, record, record->span.nested ? TG_OTLP_INTERNAL : TG_OTLP_SERVER, 0, record->e2e_ns);
    tg_slice route = keep(self, tg_buf_slice(&record->route));
    if (record->span.nested) {
        self->span.name = join(self, TG_LIT("route"), " ", route);
    } else {
        tg_slice whole_path = path ? join(self, TG_LIT("/v1"), "", tg_slice_of(path)) : TG_LIT("");
        self->span.name = join(self, TG_LIT("POST"), " ", whole_path);
        add_word(self, "http.request.method", "POST");
        add_kept(self, "http.route", whole_path);
    }
    add_kept(self, "tailgate.route", route);
    add_text(self, "tailgate.upstream", tg_buf_slice(&record->upstream));
    if (!lane->facts.recommends) add_count(self, "tailgate.attempts", (int64_t)record->try_count);
    add_word(self, "tailgate.served_by", tg_served_by_names[record->served_by]);
    add_text(self, "tailgate.served_why", tg_buf_slice(&record->served_why));
    add_ms(self, "tailgate.ttft_ms", record->ttft_ns);
    add_events(self, record->ttft_ns, record->ttfa_ns);
    add_whole(self, record);
}

void tg_spans_of_request(const tg_lanes *lanes, const tg_lane *lane, const tg_record *record, tg_span_cb *take,
                         void *user) {
    draft self;
    describe_request(&self, lane, record);
    take(user, &self.span);
    for (size_t i = 0; !lane->facts.recommends && i < record->try_count; i++) {
        describe_attempt(&self, lanes, record, i);
        take(user, &self.span);
    }
    int64_t start_ns = 0;
    for (size_t step = 0; lane->facts.recommends && step < TG_PIPELINE_STEPS; step++) {
        if (record->step_ns[step] < 0) continue;
        begin(&self, record, TG_OTLP_INTERNAL, start_ns, record->step_ns[step]);
        make_child(&self, record, step);
        self.span.name = tg_slice_of(tg_pipeline_step_names[step]);
        take(user, &self.span);
        start_ns += record->step_ns[step];
    }
}
