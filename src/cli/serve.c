#include <signal.h>
#include <stddef.h>
#include <stdio.h>

#include "base/limits.h"
#include "base/signals.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/watch_options.h"
#include "gateway/gateway.h"
#include "recommend/service.h"

typedef struct {
    tg_gateway_flags flags;
    bool check;
} serve_settings;

#define TEXT_FLAG(flag, member, value, text)                                                                           \
    {                                                                                                                  \
        .name = (flag), .type = TG_OPT_TEXT, .offset = offsetof(serve_settings, flags.member), .value_name = (value),  \
        .help = (text)                                                                                                 \
    }

static const tg_option gateway_options[] = {
    TEXT_FLAG("config", path, "FILE", "The gateway's upstreams and routes, as YAML"),
    {.name = "check",
     .type = TG_OPT_FLAG,
     .offset = offsetof(serve_settings, check),
     .help = "Only say whether the configuration is valid"},
    TEXT_FLAG("listen", listen, "HOST:PORT", "Where to listen, if not 127.0.0.1:8080; port 0 picks a free one"),
    TEXT_FLAG("threads", threads, "N", "How many threads serve callers"),
    TEXT_FLAG("keys-env", keys_env, "NAME", "The variable that holds callers' keys, as name=key,..."),
    TEXT_FLAG("log", log, "FOLDER", "Keep a record of each request in this run folder"),
    {0},
};

static const tg_option watch_options[] = {
    TEXT_FLAG("read-key-env", read_key_env, "NAME", "The variable that holds the key to /metrics, /status and /"),
    TEXT_FLAG("spans", spans, "FILE", "Append each request's spans to this file, for tailgate trace"),
    {.name = "no-metrics",
     .type = TG_OPT_FLAG,
     .offset = offsetof(serve_settings, flags.no_metrics),
     .help = "Keep no metrics, and so no alerts and no live page"},
    {0},
};

static const tg_option route_options[] = {
    {.name = "upstream",
     .type = TG_OPT_LIST,
     .offset = offsetof(serve_settings, flags.upstreams),
     .value_name = "URL",
     .conceal = tg_url_conceal,
     .help = "A server for every model; repeat it for fallbacks, in their order"},
    TEXT_FLAG("deadline", deadline, "DURATION", "The longest wait for a whole reply, or for a stream's first output"),
    TEXT_FLAG("stall", stall, "DURATION", "The longest wait for more output once it has begun"),
    TEXT_FLAG("healthy", healthy, "RULE", "Move traffic off an upstream that breaks this, as in 'e2e.p95<=250ms'"),
    TEXT_FLAG("hedge", hedge, "SHARE", "Race slow calls, with at most this share of extra calls"),
    {0},
};

static const tg_option_group groups[] = {
    {"Gateway", gateway_options, 0}, {"Watching", watch_options, 0}, {"Without a file", route_options, 0}, {0}};

static void on_shift(void *user, const tg_route *route, size_t target, const tg_target_status *status) {
    (void)user;
    const char *upstream = route->targets[target].upstream->name;
    if (status->healthy)
        tg_output_remark("note", "route %s: %s is healthy again", route->name, upstream);
    else
        tg_output_remark("warning", "route %s: %s is unhealthy: %s", route->name, upstream, status->reason);
}

static void on_trouble(void *user, const char *what, const tg_error *problem) {
    (void)user;
    bool is_log = strcmp(what, TG_LOG_TROUBLE) == 0;
    char consequence[96];
    snprintf(consequence, sizeof consequence, "serving goes on, but delivering %s fails", what);
    if (problem)
        tg_say_problem(is_log ? "serving goes on, but records are being lost" : consequence, problem);
    else if (is_log)
        tg_output_remark("note", "the log is being written again");
    else
        tg_output_remark("note", "delivering %s works again", what);
}

static void report_losses(const tg_telemetry_counts *counts, bool has_log) {
    int64_t unlogged = counts->records_dropped + counts->log.dropped;
    if (has_log && unlogged) tg_output_remark("warning", "the log lacks %s records", tg_show_count(unlogged).text);
    if (counts->spans.dropped)
        tg_output_remark("warning", "%s spans were not delivered", tg_show_count(counts->spans.dropped).text);
    if (counts->alerts.dropped)
        tg_output_remark("warning", "%s alerts were not delivered", tg_show_count(counts->alerts.dropped).text);
}

static void reload(tg_gateway *gateway, const tg_gateway_flags *flags) {
    tg_error err = {0};
    tg_gateway_config *config = tg_gateway_config_load(flags, &err);
    if (config && tg_gateway_reload(gateway, config, &err))
        tg_output_remark("note", "reloaded the configuration");
    else
        tg_say_problem("keeping the old configuration", &err);
    tg_gateway_config_release(config);
}

static void announce(const char *format, const char *text) {
    tg_buf line = {0};
    tg_buf_printf(&line, format, text);
    tg_output_result(&line);
}

static tg_telemetry_counts stop(tg_gateway *gateway, sigset_t *signals, int received) {
    /* The signal is raised again to count as the first, so that a second one ends the process at once. */
    tg_catch_interrupts();
    sigdelset(signals, SIGHUP);
    pthread_sigmask(SIG_UNBLOCK, signals, NULL);
    raise(received);
    tg_gateway_drain(gateway);
    tg_output_remark("note", "finishing the open requests; a second signal ends them at once");
    return tg_gateway_stop(gateway);
}

static bool serve(tg_gateway_config *config, const tg_gateway_flags *flags, const tg_span_settings *spans,
                  tg_error *err) {
    /* Blocked before the address is printed, so that whoever has read it can signal the process. */
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);

    tg_limits.body_bytes = config->limits.body_bytes;
    tg_limits.event_bytes = config->limits.event_bytes;
    tg_limits.header_bytes = config->limits.header_bytes;
    tg_gateway *gateway =
        tg_gateway_start(config, &(tg_gateway_observer){on_shift, on_trouble, tg_say_alert, NULL, spans}, err);
    if (!gateway) return false;
    announce("Serving at %s (Ctrl-C stops it)\n", tg_gateway_url(gateway));
    int received = SIGTERM;
    if (tg_output_finish(err))
        while (sigwait(&signals, &received) == 0 && received == SIGHUP) reload(gateway, flags);
    tg_telemetry_counts counts = stop(gateway, &signals, received);
    report_losses(&counts, config->log.path != NULL);
    return !err->kind;
}

static tg_exit run(void *untyped, const tg_arguments *arguments, tg_error *err) {
    (void)arguments;
    serve_settings *settings = untyped;
    settings->flags.extension = &tg_recommend_extension;
    tg_gateway_config *config = tg_gateway_config_load(&settings->flags, err);
    tg_span_settings *spans =
        config ? tg_load_span_settings(&(tg_span_wishes){.file = config->spans, .serves = true}) : NULL;
    bool fine =
        config && (settings->check ? tg_gateway_check(config, err) : serve(config, &settings->flags, spans, err));
    if (fine && settings->check) announce("%s\n", "The configuration is valid.");
    tg_span_settings_free(spans);
    tg_gateway_config_release(config);
    return fine ? TG_EXIT_OK : tg_exit_for(err);
}

const tg_command tg_serve_command = {
    .name = "serve",
    .summary = "Keep the budget in production: a gateway with deadlines, fallback and hedging",
    .usage = "--config FILE | --upstream URL... [flags]",
    .examples = "tailgate serve --upstream http://127.0.0.1:8000/v1 --upstream http://127.0.0.1:8001/v1\n"
                "tailgate serve --upstream http://127.0.0.1:8000/v1 --deadline 2s --log runs/gateway\n"
                "tailgate serve --config gateway.yaml --check\n",
    .groups = groups,
    .settings_size = sizeof(serve_settings),
    .run = run,
};
