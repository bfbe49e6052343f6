/* Writes the meters in Prometheus's text format. docs/monitoring.md lists the names, which are promises. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "telemetry/metrics_parts.h"

typedef struct {
    tg_buf *out;
    const tg_meters *meters;
    tg_alert_list alerts;
    const char *name; /* of the family, after "tailgate_" */
    const tg_lane *lane;
    const tg_lane_meter *meter;
    tg_buf labels; /* of the samples that follow, each with a comma after it */
} page;

static void push_label(page *p, const char *name, const char *value) {
    tg_buf_add_str(&p->labels, name);
    tg_buf_add(&p->labels, TG_LIT("=\""));
    for (tg_slice rest = tg_slice_of(value); rest.len;) {
        uint32_t c = tg_utf8_take(&rest);
        if (c == '\\' || c == '"' || c == '\n') tg_buf_add_char(&p->labels, '\\');
        tg_utf8_add(&p->labels, c == '\n' ? 'n' : c);
    }
    tg_buf_add(&p->labels, TG_LIT("\","));
}

static void put_sample(page *p, const char *suffix, double value) {
    tg_buf_add(p->out, TG_LIT("tailgate_"));
    tg_buf_add_str(p->out, p->name);
    tg_buf_add_str(p->out, suffix);
    tg_buf_add_char(p->out, '{');
    tg_buf_add(p->out, tg_slice_first(tg_buf_slice(&p->labels), p->labels.len - 1));
    tg_buf_add(p->out, TG_LIT("} "));
    if (value == floor(value) && value < 1e18)
        tg_buf_add_int(p->out, (int64_t)value);
    else
        tg_buf_printf(p->out, "%.15g", value);
    tg_buf_add_char(p->out, '\n');
}

static void put(page *p, int64_t count) { put_sample(p, "", (double)count); }

/* With one more label. */
static void put_as(page *p, const char *label, const char *text, double value) {
    size_t before = p->labels.len;
    push_label(p, label, text);
    put_sample(p, "", value);
    p->labels.len = before;
}

/* One sample for each name that is not empty. */
static void put_each(page *p, const char *label, const char *const *names, const int64_t *counts) {
    for (size_t i = 0; names[i]; i++)
        if (*names[i]) put_as(p, label, names[i], (double)counts[i]);
}

/* In decimal digits straight from the nanoseconds, so that 300 ms is 0.3. */
static void push_edge(page *p, int64_t ns) {
    tg_buf *out = &p->labels;
    tg_buf_add(out, TG_LIT("le=\""));
    if (ns == INT64_MAX) {
        tg_buf_add(out, TG_LIT("+Inf"));
    } else {
        tg_buf_add_int(out, ns / TG_SECOND);
        if (ns % TG_SECOND) tg_buf_add_char(out, '.');
        for (int64_t rest = ns % TG_SECOND, place = TG_SECOND / 10; rest; rest %= place, place /= 10)
            tg_buf_add_char(out, (char)('0' + rest / place));
    }
    tg_buf_add(out, TG_LIT("\","));
}

static void put_histogram(page *p, size_t timing) {
    const tg_edges *edges = &p->meters->edges[timing];
    const tg_buckets *buckets = &p->meter->timings[timing];
    int64_t total = 0;
    for (size_t i = 0, before = p->labels.len; i < edges->count; i++, p->labels.len = before) {
        total += buckets->counts[i];
        push_edge(p, edges->ns[i]);
        put_sample(p, "_bucket", (double)total);
    }
    put_sample(p, "_sum", buckets->sum_ns / 1e9);
    put_sample(p, "_count", (double)total);
}

static void put_ttft(page *p) { put_histogram(p, TG_TIMING_TTFT); }
static void put_e2e(page *p) { put_histogram(p, TG_TIMING_E2E); }
static void put_tpot(page *p) { put_histogram(p, TG_TIMING_TPOT); }
static void put_itl(page *p) { put_histogram(p, TG_TIMING_ITL); }
static void put_requests(page *p) { put_each(p, "outcome", tg_outcome_names, p->meter->outcomes); }
static void put_errors(page *p) { put_each(p, "kind", tg_fault_names, p->meter->errors); }
static void put_attempt_errors(page *p) { put_each(p, "kind", tg_fault_names, p->meter->attempt_errors); }
static void put_failed_streams(page *p) { put(p, p->meter->failed_streams); }
static void put_simulated(page *p) { put(p, p->meter->simulated); }
static void put_cache_hits(page *p) { put(p, p->meter->cache_hits); }
static void put_cache_reports(page *p) { put(p, p->meter->cache_reports); }
static void put_priced(page *p) { put(p, p->meter->priced); }
static void put_health(page *p) { put(p, !p->lane->unhealthy); }
static void put_in_flight(page *p) { put(p, p->lane->in_flight); }
static void put_interval(page *p) { put_sample(p, "", tg_ns_to_s(p->lane->facts.probe_every_ns)); }
static void put_last_end(page *p) { put(p, p->meter->last_end_us / 1000000); }

static const char *const sources[] = {"reported", "estimated"};

static void put_tokens(page *p) {
    for (size_t estimated = 0, before = p->labels.len; estimated < 2; estimated++, p->labels.len = before) {
        const tg_token_sums *sums = &p->meter->tokens[estimated];
        push_label(p, "source", sources[estimated]);
        put_as(p, "type", "input", sums->input);
        put_as(p, "type", "output", sums->output);
        if (estimated) continue;
        put_as(p, "type", "cached", sums->cached);
        put_as(p, "type", "cache_write", sums->cache_write);
        put_as(p, "type", "reasoning", sums->reasoning);
    }
}

static void put_cost(page *p) {
    for (size_t estimated = 0; estimated < 2; estimated++)
        put_as(p, "source", sources[estimated], p->meter->cost[estimated]);
}

static void put_attempts(page *p) {
    for (size_t why = 0, before = p->labels.len; why < TG_WHY_KINDS; why++, p->labels.len = before) {
        push_label(p, "reason", tg_why_names[why]);
        put_each(p, "outcome", tg_outcome_names, p->meter->attempts[why]);
    }
}

static int64_t attempts_for(const page *p, tg_why why) {
    int64_t count = 0;
    for (size_t outcome = 0; outcome < TG_OUTCOME_COUNT; outcome++) count += p->meter->attempts[why][outcome];
    return count;
}

static void put_fallbacks(page *p) { put(p, attempts_for(p, TG_WHY_FALLBACK) + attempts_for(p, TG_WHY_DEADLINE)); }
static void put_hedges(page *p) { put(p, attempts_for(p, TG_WHY_HEDGE)); }

static void put_rules(page *p, double (*value)(const tg_alert *alert)) {
    for (size_t i = 0; i < p->alerts.count; i++) {
        const tg_alert *alert = &p->alerts.items[i];
        if (alert->lane == p->lane && alert->parsed && tg_rule_is_share(alert->parsed))
            put_as(p, "rule", alert->rule, value(alert));
    }
}

static double samples_of(const tg_alert *alert) { return (double)alert->total_samples; }
static double misses_of(const tg_alert *alert) { return (double)alert->total_misses; }
static double allowance_of(const tg_alert *alert) { return (double)tg_rule_allowed_misses(alert->parsed) / TG_WHOLE; }
static void put_rule_samples(page *p) { put_rules(p, samples_of); }
static void put_rule_misses(page *p) { put_rules(p, misses_of); }
static void put_rule_allowances(page *p) { put_rules(p, allowance_of); }

static void put_served(page *p) {
    for (size_t i = 0, before = p->labels.len; i < TG_SERVING_KINDS; i++, p->labels.len = before) {
        push_label(p, "served_by", tg_served_by_names[tg_servings[i].by]);
        put_as(p, "why", tg_servings[i].why, (double)p->meter->servings[i]);
    }
}

static void put_stages(page *p) {
    for (size_t step = 0, before = p->labels.len; step < TG_PIPELINE_STEPS; step++, p->labels.len = before) {
        push_label(p, "stage", tg_pipeline_step_names[step]);
        put_histogram(p, TG_TIMING_STEP + step);
    }
}

/* What a lane must be to have a family's series. */
enum {
    ROUTE = 1, /* these series have no label `upstream` */
    UPSTREAM = 2,
    ANSWERS = 4, /* a route with upstreams has only the requests that reached none of them */
    MODEL = 8,
    RECOMMENDER = 16,
    PROBED = 32,
    CURRENT = 64, /* a retired lane keeps its counters, so that their last increase is scraped */
};

static unsigned traits_of(const tg_lane *lane, const tg_lane_meter *meter) {
    unsigned traits = tg_lane_is_whole(lane) ? ROUTE : UPSTREAM;
    traits |= lane->facts.recommends ? RECOMMENDER : MODEL;
    if (!meter->has_upstreams || meter->outcomes[TG_OK]) traits |= ANSWERS;
    if (lane->facts.probe_every_ns > 0) traits |= PROBED;
    return lane->retired ? traits : traits | CURRENT;
}

static const struct family {
    const char *name, *type;
    unsigned needs;
    void (*put)(page *p);
    const char *help;
} families[] = {
    {"requests_total", "counter", 0, put_requests, "Requests that have ended, by the upstream that answered."},
    {"errors_total", "counter", 0, put_errors, "Requests with the outcome error, by its kind."},
    {"failed_streams_total", "counter", MODEL, put_failed_streams, "Streamed requests that failed or timed out."},
    {"simulated_requests_total", "counter", ANSWERS, put_simulated, "Requests that the simulator answered."},
    {"ttft_seconds", "histogram", ANSWERS | MODEL, put_ttft, "Time to the first output of ok streams."},
    {"e2e_seconds", "histogram", ANSWERS, put_e2e, "Time to the end of ok replies."},
    {"tpot_seconds", "histogram", ANSWERS | MODEL, put_tpot, "Each ok stream's time per output token."},
    {"itl_seconds", "histogram", ANSWERS | MODEL, put_itl, "Gaps between the output events of ok streams."},
    {"rule_samples_total", "counter", ROUTE, put_rule_samples, "Requests that a rule applies to; for itl, gaps."},
    {"rule_misses_total", "counter", ROUTE, put_rule_misses, "Samples that missed the rule, failed requests included."},
    {"rule_allowed_miss_ratio", "gauge", ROUTE | CURRENT, put_rule_allowances, "The share of samples that may miss."},
    {"tokens_total", "counter", ANSWERS | MODEL, put_tokens,
     "Tokens. Input includes cached and cache_write, and output includes reasoning."},
    {"cache_reports_total", "counter", ANSWERS | MODEL, put_cache_reports, "Replies that counted their cached tokens."},
    {"cache_hits_total", "counter", ANSWERS | MODEL, put_cache_hits, "Replies with at least one cached token."},
    {"cost_total", "counter", ANSWERS | MODEL, put_cost, "The cost of priced requests, in the prices' currency."},
    {"priced_requests_total", "counter", ANSWERS | MODEL, put_priced, "Requests whose cost is known."},
    {"attempts_total", "counter", UPSTREAM, put_attempts,
     "Calls to an upstream, by why they began and how they ended."},
    {"attempt_errors_total", "counter", UPSTREAM, put_attempt_errors, "Attempts with the outcome error, by its kind."},
    {"fallbacks_total", "counter", UPSTREAM, put_fallbacks,
     "Attempts on this upstream because an earlier one failed or endangered the deadline."},
    {"hedges_total", "counter", UPSTREAM, put_hedges, "Attempts on this upstream that raced a late one."},
    {"upstream_healthy", "gauge", UPSTREAM | CURRENT, put_health, "1 while the upstream is healthy on this route."},
    {"requests_in_flight", "gauge", ROUTE | CURRENT, put_in_flight, "Requests that have not ended."},
    {"attempts_in_flight", "gauge", UPSTREAM | CURRENT, put_in_flight, "Attempts that have not ended."},
    {"probe_interval_seconds", "gauge", PROBED | CURRENT, put_interval, "How often the monitor probes."},
    {"last_probe_timestamp_seconds", "gauge", PROBED | CURRENT, put_last_end,
     "When the last probe ended, in Unix time; 0 before the first."},
    {"recommendations_total", "counter", ROUTE | RECOMMENDER, put_served, "Rankings, by who made them and why."},
    {"recommend_stage_seconds", "histogram", ROUTE | RECOMMENDER, put_stages, "Time in each stage of a ranking."},
};

static void begin_family(page *p, const char *name, const char *type, const char *help) {
    p->name = name;
    p->labels.len = 0;
    tg_buf_printf(p->out, "# HELP tailgate_%s %s\n# TYPE tailgate_%s %s\n", name, help, name, type);
}

static void begin_lane(page *p, const tg_lane *lane, bool names_upstream) {
    p->lane = lane;
    p->meter = &p->meters->items[lane->index];
    p->labels.len = 0;
    push_label(p, "route", lane->facts.route);
    if (names_upstream) push_label(p, "upstream", lane->facts.upstream);
}

static void put_family(page *p, const struct family *family) {
    for (size_t i = 0; i < p->meters->count; i++) {
        const tg_lane *lane = p->meters->lanes->items[i];
        if (family->needs & ~traits_of(lane, &p->meters->items[i])) continue;
        if (p->name != family->name) begin_family(p, family->name, family->type, family->help);
        begin_lane(p, lane, !(family->needs & ROUTE));
        family->put(p);
    }
}

static void put_alert(page *p, const tg_alert *alert) {
    if (alert->is_budget) return;
    begin_lane(p, alert->lane, true);
    push_label(p, "rule", alert->rule);
    put_as(p, "severity", alert->severity, alert->firing);
}

static void put_counts(page *p, const tg_telemetry_counts *counts) {
    begin_family(p, "refused_total", "counter", "Requests that were turned away before they reached a route.");
    for (tg_refusal refusal = 0; refusal < TG_REFUSAL_COUNT; refusal++)
        put_as(p, "reason", tg_refusal_name(refusal), (double)counts->refused[refusal]);
    begin_family(p, "telemetry_sent_total", "counter", "Log records, spans and alerts that were delivered.");
    put_as(p, "signal", "log", (double)counts->log.sent);
    put_as(p, "signal", "spans", (double)counts->spans.sent);
    put_as(p, "signal", "alerts", (double)counts->alerts.sent);
    begin_family(p, "telemetry_dropped_total", "counter",
                 "What was lost. Dropped records are missing from every metric.");
    put_as(p, "signal", "records", (double)counts->records_dropped);
    put_as(p, "signal", "log", (double)counts->log.dropped);
    put_as(p, "signal", "spans", (double)counts->spans.dropped);
    put_as(p, "signal", "alerts", (double)counts->alerts.dropped);
}

void tg_meters_write(const tg_meters *meters, const tg_alerts *alerts, const tg_telemetry_counts *counts, tg_buf *out) {
    page p = {.out = out, .meters = meters, .alerts = tg_alert_list_of(alerts)};
    begin_family(&p, "build_info", "gauge", "Always 1.");
    put_as(&p, "version", TG_VERSION, 1);
    for (size_t i = 0; i < TG_COUNT(families); i++) put_family(&p, &families[i]);
    begin_family(&p, "alert_firing", "gauge", "1 while the alert fires. Without an upstream, it is the whole route's.");
    for (size_t i = 0; i < p.alerts.count; i++) put_alert(&p, &p.alerts.items[i]);
    put_counts(&p, counts);
    tg_buf_deinit(&p.labels);
    free(p.alerts.items);
}
