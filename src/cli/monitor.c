#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/signals.h"
#include "base/units.h"
#include "cli/commands.h"
#include "cli/monitor_settings.h"
#include "cli/output.h"
#include "cli/watch_options.h"
#include "llm/models.h"
#include "run/summary.h"

#define USUAL_ADDRESS "127.0.0.1:9464"
enum { MOST_ALERTS_KEPT = 1000 };

typedef struct {
    const tg_monitor_settings *settings;
    tg_monitor_setup setup;
    tg_page_address pages;
    int name_width;

    /* For the document at the end. */
    tg_buf alerts; /* JSON objects, from the watch's thread */
    int64_t alert_count;
    double cost_today;
    tg_telemetry_counts counts;
} job;

static void add_measure(tg_buf *line, const char *name, int64_t ns) {
    if (ns >= 0) tg_buf_printf(line, "  %s %s", name, tg_show_ms(tg_ns_to_ms(ns)).text);
}

static void on_record(void *user, const tg_probed *probed, const tg_record *record) {
    const job *self = user;
    if (self->settings->quiet || self->settings->json) return;
    tg_buf line = {0};
    tg_buf_printf(&line, "%s  %-*s  %s", tg_show_time(record->start_us).text, self->name_width, probed->name,
                  tg_outcome_names[record->outcome]);
    if (record->error) tg_buf_printf(&line, " (%s)", tg_fault_names[record->error]);
    if (record->status >= 300) tg_buf_printf(&line, "  HTTP %d", (int)record->status);
    add_measure(&line, "ttft", record->ttft_ns);
    add_measure(&line, "e2e", record->e2e_ns);
    double tps = tg_metrics[TG_TPS].value(record);
    if (!isnan(tps))
        tg_buf_printf(&line, "  %s%s tokens/s", record->token_source == TG_TOKENS_ESTIMATED ? "about " : "",
                      tg_show_number(tps).text);
    tg_buf_add_str(&line, record->simulated ? "  (simulated)\n" : "\n");
    tg_output_result(&line);
}

static void on_health(void *user, const tg_probed *probed, const tg_error *problem) {
    (void)user;
    if (problem)
        tg_say_problem(probed->name, problem);
    else
        tg_output_remark("note", "%s answers again", probed->name);
}

static void on_warning(void *user, const tg_error *problem) {
    (void)user;
    tg_say_problem("", problem);
}

static void on_alert(void *user, const tg_alert *alert) {
    job *self = user;
    tg_say_alert(NULL, alert);
    if (!self->settings->json || self->alert_count++ >= MOST_ALERTS_KEPT) return;
    tg_writer writer = {.out = &self->alerts, .needs_comma = self->alerts.len > 0};
    tg_put_object(&writer, NULL);
    tg_put_text(&writer, "time", tg_show_time(alert->since_us).text);
    tg_put_text(&writer, "status", alert->firing ? "firing" : "resolved");
    tg_put_text(&writer, "route", alert->lane->facts.route);
    tg_put_text(&writer, "rule", alert->rule);
    tg_put_text(&writer, "severity", alert->severity);
    tg_put_text(&writer, "text", alert->text);
    tg_put_object_end(&writer);
}

static void put_endpoint(tg_writer *writer, tg_probed *probed) {
    tg_put_object(writer, NULL);
    tg_put_text(writer, "name", probed->name);
    tg_put_slice(writer, "url", tg_buf_slice(&probed->endpoint.shown_url));
    tg_put_text(writer, "model", probed->endpoint.target.model);
    tg_put_bool(writer, "simulated", probed->tally.simulated > 0);
    tg_put_object(writer, "skipped");
    tg_put_int(writer, "cost_cap", probed->over_cost);
    tg_put_int(writer, "busy", probed->over_time);
    tg_put_object_end(writer);
    tg_put_figures(writer, &probed->tally);
    tg_put_object_end(writer);
}

static void write_document(const job *self, tg_buf *out) {
    tg_writer writer = {.out = out, .indented_levels = 3};
    tg_put_object(&writer, NULL);
    tg_put_int(&writer, "format", 1);
    tg_put_array(&writer, "endpoints");
    for (size_t i = 0; i < self->setup.count; i++) put_endpoint(&writer, &self->setup.probed[i]);
    tg_put_array_end(&writer);
    tg_put_array(&writer, "alerts");
    tg_put_members(&writer, tg_buf_slice(&self->alerts));
    tg_put_array_end(&writer);
    tg_put_number(&writer, "cost_today", self->cost_today);
    tg_put_number(&writer, "max_daily_cost", self->settings->max_daily_cost);
    tg_put_object(&writer, "dropped");
    tg_put_int(&writer, "records", self->counts.records_dropped + self->counts.log.dropped);
    tg_put_int(&writer, "spans", self->counts.spans.dropped);
    tg_put_int(&writer, "alerts", self->counts.alerts.dropped);
    tg_put_object_end(&writer);
    tg_put_object_end(&writer);
    tg_buf_add_char(out, '\n');
}

static void add_median(tg_buf *out, const tg_tally *tally, size_t metric) {
    const tg_histogram *values = &tally->metrics[metric];
    if (values->count)
        tg_buf_printf(out, ", median %s %s", tg_metrics[metric].name,
                      tg_show_ms(tg_histogram_percentile(values, TG_WHOLE / 2)).text);
}

static void write_summary(const job *self, tg_buf *out) {
    for (const tg_probed *probed = self->setup.probed; probed < self->setup.probed + self->setup.count; probed++) {
        const tg_tally *tally = &probed->tally;
        tg_buf_printf(out, "%s: %s of %s probes ok", probed->name, tg_show_count(tally->outcomes[TG_OK]).text,
                      tg_show_count(tally->total - tally->outcomes[TG_CANCELLED]).text);
        add_median(out, tally, TG_TTFT);
        add_median(out, tally, TG_E2E);
        if (probed->over_cost)
            tg_buf_printf(out, ", %s held back by the cost cap", tg_show_count(probed->over_cost).text);
        if (probed->over_time) tg_buf_printf(out, ", %s skipped while busy", tg_show_count(probed->over_time).text);
        tg_buf_add_str(out, tally->simulated ? " (simulated)\n" : "\n");
    }
    if (!isnan(self->cost_today)) tg_buf_printf(out, "Today has cost %.6g.\n", self->cost_today);
}

static tg_exit conclude(const job *self, tg_error *err) {
    tg_buf text = {0};
    (self->settings->json ? write_document : write_summary)(self, &text);
    tg_output_result(&text);
    tg_say_losses(&self->counts);
    bool has_end = self->settings->requests >= 0 || self->settings->duration_ns >= 0;
    if (tg_interrupted()) return has_end ? TG_EXIT_INTERRUPTED : TG_EXIT_OK;
    int64_t sent = 0;
    for (size_t i = 0; i < self->setup.count; i++) {
        if (self->setup.probed[i].tally.outcomes[TG_OK]) return TG_EXIT_OK;
        sent += self->setup.probed[i].tally.total;
    }
    tg_error_set(err, TG_ERR_RUN, "the warnings above say why", sent ? "no probe succeeded" : "no probe was sent");
    return TG_EXIT_RUN_FAILED;
}

/* A server that is down is a finding. One with several models needs the user's choice. */
static bool find_models(const job *self, tg_error *err) {
    for (tg_probed *probed = self->setup.probed; probed < self->setup.probed + self->setup.count; probed++) {
        if (tg_endpoint_find_model(&probed->endpoint, &probed->no_model) || probed->no_model.kind != TG_ERR_USAGE)
            continue;
        *err = probed->no_model;
        tg_error_locate(err, "%s", probed->name);
        return false;
    }
    return true;
}

/* A second monitor on one machine need not name a port. */
static bool open_pages(job *self, tg_watch *watch, tg_error *err) {
    if (self->settings->listen) return tg_open_pages(watch, &self->pages, err);
    if (tg_open_pages(watch, &self->pages, &(tg_error){0})) return true;
    tg_output_remark("note", USUAL_ADDRESS " is taken, so the pages get a free port; --listen names one");
    self->pages.address.port = 0;
    return tg_open_pages(watch, &self->pages, err);
}

static void announce(job *self) {
    const tg_monitor_settings *settings = self->settings;
    for (tg_probed *probed = self->setup.probed; probed < self->setup.probed + self->setup.count; probed++) {
        self->name_width = (int)tg_max(self->name_width, (int64_t)strlen(probed->name));
        tg_output_remark("probing", "%s at %s, every %s", probed->name, tg_buf_str(&probed->endpoint.shown_url),
                         tg_show_ms(tg_ns_to_ms(probed->every_ns)).text);
        if (self->setup.alerts.rule_count && self->setup.alerts.window_ns / probed->every_ns < 5)
            tg_output_remark(
                "warning",
                "%s: the alert window holds fewer than the five probes that a rule needs to fire; raise --alert-window",
                probed->name);
    }
    if (!isnan(settings->max_daily_cost) && !settings->log)
        tg_output_remark("note", "without --log, a restart counts the day's cost from 0");
}

/* The watch holds the log's folder by now, so no other process changes the cost in it. */
static bool probe(job *self, tg_monitor *monitor, tg_watch *watch, tg_error *err) {
    tg_daily_spend spend;
    bool ran = tg_daily_spend_init(&spend, self->settings->max_daily_cost, self->settings->log, err) &&
               open_pages(self, watch, err);
    if (ran) announce(self);
    ran = ran && tg_monitor_run(monitor, watch, &spend, err);
    for (size_t i = 0; i < self->setup.count; i++)
        if (self->setup.probed[i].has_price)
            self->cost_today = tg_daily_spend_on(&spend, tg_day_of(tg_wall_ns() / TG_US));
    tg_daily_spend_deinit(&spend);
    return ran;
}

static tg_exit watch_endpoints(job *self, tg_monitor *monitor, const tg_watch_subject *subject,
                               const tg_span_settings *spans, tg_error *err) {
    tg_catch_interrupts();
    tg_watch_settings settings = {.command = "monitor",
                                  .measures = true,
                                  .spans = spans,
                                  .log = tg_usual_log(self->settings->log),
                                  .on_trouble = tg_say_trouble,
                                  .on_alert = on_alert,
                                  .user = self};
    tg_watch *watch = find_models(self, err) ? tg_watch_start(&settings, subject, err) : NULL;
    bool ran = watch && probe(self, monitor, watch, err);
    self->counts = tg_watch_stop(watch);
    return ran ? conclude(self, err) : tg_exit_for(err);
}

static tg_exit say_valid(const job *self) {
    tg_buf text = {0};
    tg_buf_add_str(&text, self->settings->json ? "{\"valid\": true}\n" : "The configuration is valid.\n");
    tg_output_result(&text);
    return TG_EXIT_OK;
}

static tg_exit carry_out(job *self, tg_error *err) {
    const tg_monitor_settings *settings = self->settings;
    tg_span_settings *spans = tg_load_span_settings(&(tg_span_wishes){.file = settings->spans});
    tg_monitor_plan plan = {.probed = self->setup.probed,
                            .count = self->setup.count,
                            .requests = settings->requests,
                            .duration_ns = settings->duration_ns,
                            .sampler = spans ? spans->sampler : (tg_sampler){0},
                            .on_record = on_record,
                            .on_health = on_health,
                            .on_warning = on_warning,
                            .user = self};
    tg_monitor *monitor = tg_monitor_new(&plan);
    tg_watch_subject subject = tg_monitor_subject(monitor, &self->setup.alerts);
    tg_exit code = TG_EXIT_USAGE;
    if (tg_alert_settings_check_routes(subject.alerts, subject.lanes, subject.lane_count, settings->config, err))
        code = settings->check ? say_valid(self) : watch_endpoints(self, monitor, &subject, spans, err);
    tg_monitor_free(monitor);
    tg_span_settings_free(spans);
    return code;
}

static tg_exit run(void *untyped, const tg_arguments *arguments, tg_error *err) {
    tg_monitor_settings *settings = untyped;
    job *self = TG_NEW(job);
    self->settings = settings;
    self->cost_today = NAN;
    /* The file adds to the arguments, as --config does for every command. */
    bool valid = tg_monitor_setup_init(&self->setup, settings, (tg_arguments *)arguments, err) &&
                 tg_page_address_read(settings->listen ? settings->listen : USUAL_ADDRESS, settings->read_key_env,
                                      &self->pages, err);
    tg_exit code = valid ? carry_out(self, err) : tg_exit_for(err);
    tg_monitor_setup_deinit(&self->setup);
    tg_buf_deinit(&self->alerts);
    free(self);
    return code;
}

const tg_command tg_monitor_command = {
    .name = "monitor",
    .summary = "Probe endpoints on a schedule, and alert when one degrades",
    .usage = "--url URL... | --config FILE [flags]",
    .examples = "tailgate monitor --url 127.0.0.1:8000 --every 30s --alert 'ttft.p95<=800ms' --log runs/monitor\n"
                "tailgate monitor --url 127.0.0.1:8000 --price in=3,out=15 --max-daily-cost 2\n"
                "tailgate monitor --url 127.0.0.1:8000 --every 1s --requests 10 --json\n",
    .groups = tg_monitor_groups,
    .settings_size = sizeof(tg_monitor_settings),
    .run = run,
};
