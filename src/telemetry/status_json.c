/* Writes /status. docs/monitoring.md lists the fields, which are promises. */
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/ratio.h"
#include "base/secret.h"
#include "base/units.h"
#include "format/json_write.h"
#include "telemetry/status_parts.h"

enum { STATUS_FORMAT = 1 };

typedef struct {
    tg_writer writer;
    const tg_status *status;
    tg_alert_list alerts;
    double covered_s;
    const tg_lane *lane;          /* the one being written */
    const tg_status_lane **parts; /* its own records, and for a route those of its upstreams too */
    size_t part_count;
} view;

static void look_at(view *v, const tg_lane *lane) {
    v->lane = lane;
    v->parts[0] = &v->status->items[lane->index];
    v->part_count = 1;
    for (size_t i = 0; i < v->status->count; i++) {
        const tg_lane *each = v->status->lanes->items[i];
        if (each != lane && each->whole == lane) v->parts[v->part_count++] = &v->status->items[i];
    }
}

static int64_t total_of(const int64_t outcomes[TG_OUTCOME_COUNT]) {
    return outcomes[TG_OK] + outcomes[TG_TIMEOUT] + outcomes[TG_ERROR] + outcomes[TG_CANCELLED];
}

static void add_counts(tg_slot_counts *sum, const tg_slot_counts *more) {
    for (size_t i = 0; i < TG_OUTCOME_COUNT; i++) {
        sum->outcomes[i] += more->outcomes[i];
        sum->attempts[i] += more->attempts[i];
    }
    for (size_t i = 0; i < TG_WHY_KINDS; i++) sum->whys[i] += more->whys[i];
    for (size_t i = 0; i < TG_SERVING_KINDS; i++) sum->servings[i] += more->servings[i];
    sum->simulated += more->simulated;
    sum->cache_reports += more->cache_reports;
    sum->cache_hits += more->cache_hits;
    sum->priced += more->priced;
    sum->cost += more->cost;
    sum->cost_estimated |= more->cost_estimated;
}

/* Some neighbouring places in the ring of slots. */
typedef struct {
    size_t from, to;
} places;

static const places whole_window = {0, TG_STATUS_SLOTS};

static tg_slot_counts counts_in(const view *v, places slots) {
    tg_slot_counts sum = {0};
    for (size_t i = 0; i < v->part_count; i++)
        for (size_t place = slots.from; place < slots.to; place++) add_counts(&sum, &v->parts[i]->slots[place].counts);
    return sum;
}

typedef struct {
    int64_t count, least_ns, most_ns;
    int64_t bins[TG_BIN_COUNT];
} times;

static void gather_times(const view *v, places slots, size_t timing, times *sum) {
    *sum = (times){.least_ns = INT64_MAX};
    size_t part_count = timing == TG_TIMING_TTFT || timing == TG_TIMING_E2E ? 1 : v->part_count;
    for (size_t i = 0; i < part_count; i++) {
        for (size_t place = slots.from; place < slots.to; place++) {
            const tg_time_bins *more = v->parts[i]->slots[place].times[timing];
            if (!more) continue;
            sum->count += more->count;
            sum->least_ns = tg_min(sum->least_ns, more->least_ns);
            sum->most_ns = tg_max(sum->most_ns, more->most_ns);
            for (size_t bin = 0; bin < TG_BIN_COUNT; bin++) sum->bins[bin] += more->bins[bin];
        }
    }
}

/* Nearest-rank. The least and the greatest value are known exactly. */
static double percentile_ms(const times *sum, int64_t percent) {
    if (!sum->count) return NAN;
    int64_t wanted = (sum->count * percent + 99) / 100;
    double least = tg_ns_to_ms(sum->least_ns), most = tg_ns_to_ms(sum->most_ns);
    if (wanted == sum->count) return most;
    if (wanted == 1) return least;
    size_t bin = 0;
    while ((wanted -= sum->bins[bin]) > 0) bin++;
    return fmin(fmax(round(tg_bin_ms(bin) * 1e6) / 1e6, least), most);
}

static void put_times(view *v, const char *key, size_t timing) {
    static const struct {
        const char *key;
        int64_t percent;
    } columns[] = {{"p50", 50}, {"p90", 90}, {"p95", 95}, {"p99", 99}, {"max", 100}};
    times sum;
    gather_times(v, whole_window, timing, &sum);
    tg_put_object(&v->writer, key);
    tg_put_int(&v->writer, "n", sum.count);
    for (size_t i = 0; i < TG_COUNT(columns); i++)
        tg_put_number(&v->writer, columns[i].key, percentile_ms(&sum, columns[i].percent));
    tg_put_object_end(&v->writer);
}

static void put_outcomes(tg_writer *writer, const char *key, const int64_t outcomes[TG_OUTCOME_COUNT]) {
    tg_put_object(writer, key);
    tg_put_int(writer, "total", total_of(outcomes));
    for (size_t i = 0; i < TG_OUTCOME_COUNT; i++) tg_put_int(writer, tg_outcome_names[i], outcomes[i]);
    tg_put_object_end(writer);
}

static void put_time(tg_writer *writer, const char *key, int64_t unix_us) {
    tg_put_text(writer, key, unix_us > 0 ? tg_show_time(unix_us).text : NULL);
}

static void put_safe(tg_writer *writer, const char *key, tg_slice text) {
    char safe[400];
    tg_safe_copy(text, safe, sizeof safe);
    tg_put_text(writer, key, safe);
}

static void put_rule(tg_writer *writer, const tg_alert *alert) {
    const tg_rule *rule = alert->parsed;
    if (!rule) return;
    /* A mean has no misses, and those of itl are gaps. */
    bool counts_misses = rule->stat != TG_STAT_MEAN && rule->metric != &tg_metrics[TG_ITL];
    tg_put_object(writer, NULL);
    tg_put_text(writer, "rule", alert->rule);
    tg_put_text(writer, "unit", rule->rate ? "share" : rule->metric->is_speed ? "per_s" : "ms");
    tg_put_number(writer, "bound", rule->bound);
    tg_put_number(writer, "value", alert->value);
    tg_put_int(writer, "n", alert->n);
    tg_put_count(writer, "misses", counts_misses ? alert->misses : TG_UNKNOWN);
    if (alert->is_outside || !isnan(alert->value))
        tg_put_bool(writer, "holds", !alert->is_outside);
    else
        tg_put_null(writer, "holds");
    tg_put_bool(writer, "firing", alert->firing);
    tg_put_object_end(writer);
}

static void put_last_failure(view *v) {
    const tg_status_lane *last = v->parts[0];
    if (!last->failure.len) {
        tg_put_null(&v->writer, "last_failure");
        return;
    }
    tg_put_object(&v->writer, "last_failure");
    put_time(&v->writer, "time", last->failed_at_us);
    put_safe(&v->writer, "text", tg_buf_slice(&last->failure));
    tg_put_object_end(&v->writer);
}

/* What a route and an upstream both have. */
static void put_figures(view *v, const tg_slot_counts *counts) {
    static const char *const keys[TG_TIMING_STEP] = {"ttft_ms", "e2e_ms", "tpot_ms", "itl_ms"};
    tg_writer *writer = &v->writer;
    tg_put_int(writer, "in_flight", v->lane->in_flight);
    put_outcomes(writer, "requests", counts->outcomes);
    tg_put_number(writer, "requests_per_s",
                  v->covered_s >= 1 ? (double)total_of(counts->outcomes) / v->covered_s : NAN);
    tg_put_bool(writer, "simulated", counts->simulated > 0);
    put_outcomes(writer, "attempts", counts->attempts);
    tg_put_object(writer, "attempt_reasons");
    for (size_t i = 0; i < TG_WHY_KINDS; i++) tg_put_int(writer, tg_why_names[i], counts->whys[i]);
    tg_put_object_end(writer);
    tg_put_object(writer, "metrics");
    for (size_t i = 0; i < TG_TIMING_STEP; i++) put_times(v, keys[i], i);
    tg_put_object_end(writer);
    tg_put_int(writer, "cache_reports", counts->cache_reports);
    tg_put_int(writer, "cache_hits", counts->cache_hits);
    tg_put_int(writer, "priced_requests", counts->priced);
    tg_put_number(writer, "cost", counts->priced ? counts->cost : NAN);
    tg_put_bool(writer, "cost_estimated", counts->cost_estimated);
    put_last_failure(v);
    tg_put_array(writer, "rules");
    for (size_t i = 0; i < v->alerts.count; i++)
        if (v->alerts.items[i].lane == v->lane) put_rule(writer, &v->alerts.items[i]);
    tg_put_array_end(writer);
}

static void put_history(view *v) {
    tg_writer *writer = &v->writer;
    tg_put_array(writer, "history");
    for (int64_t slot = tg_max(0, v->status->slot - TG_STATUS_SLOTS + 1); slot <= v->status->slot; slot++) {
        places one = {(size_t)(slot % TG_STATUS_SLOTS), (size_t)(slot % TG_STATUS_SLOTS) + 1};
        tg_slot_counts counts = counts_in(v, one);
        times sum;
        tg_put_object(writer, NULL);
        tg_put_int(writer, "requests", total_of(counts.outcomes));
        tg_put_int(writer, "failed", counts.outcomes[TG_TIMEOUT] + counts.outcomes[TG_ERROR]);
        gather_times(v, one, TG_TIMING_TTFT, &sum);
        tg_put_number(writer, "ttft_p95_ms", percentile_ms(&sum, 95));
        gather_times(v, one, TG_TIMING_E2E, &sum);
        tg_put_number(writer, "e2e_p95_ms", percentile_ms(&sum, 95));
        tg_put_object_end(writer);
    }
    tg_put_array_end(writer);
}

static void put_recommender(view *v, const int64_t servings[TG_SERVING_KINDS]) {
    tg_writer *writer = &v->writer;
    if (!v->lane->facts.recommends) {
        tg_put_null(writer, "recommender");
        return;
    }
    tg_put_object(writer, "recommender");
    tg_put_array(writer, "served");
    for (size_t i = 0; i < TG_SERVING_KINDS; i++) {
        if (!servings[i]) continue;
        tg_put_object(writer, NULL);
        tg_put_text(writer, "by", tg_served_by_names[tg_servings[i].by]);
        tg_put_text(writer, "why", tg_servings[i].why);
        tg_put_int(writer, "n", servings[i]);
        tg_put_object_end(writer);
    }
    tg_put_array_end(writer);
    tg_put_object(writer, "stages_ms");
    for (size_t i = 0; i < TG_PIPELINE_STEPS; i++) put_times(v, tg_pipeline_step_names[i], TG_TIMING_STEP + i);
    tg_put_object_end(writer);
    tg_put_object_end(writer);
}

static void put_upstream(view *v, const tg_lane *lane, int64_t route_requests) {
    tg_writer *writer = &v->writer;
    look_at(v, lane);
    tg_slot_counts counts = counts_in(v, whole_window);
    tg_put_object(writer, NULL);
    tg_put_text(writer, "upstream", lane->facts.upstream);
    tg_put_bool(writer, "healthy", !lane->unhealthy);
    tg_put_text(writer, "reason", lane->unhealthy ? lane->reason : NULL);
    tg_put_number(writer, "share", tg_ratio((double)total_of(counts.outcomes), route_requests));
    put_figures(v, &counts);
    tg_put_object_end(writer);
}

static void put_span(tg_writer *writer, const char *key, int64_t ns_or_0) {
    tg_put_ms(writer, key, ns_or_0 > 0 ? ns_or_0 : TG_UNKNOWN);
}

static void put_route(view *v, const tg_lane *route) {
    tg_writer *writer = &v->writer;
    look_at(v, route);
    tg_slot_counts counts = counts_in(v, whole_window);
    tg_put_object(writer, NULL);
    tg_put_slice(writer, "route", tg_slice_of(route->facts.route));
    put_span(writer, "deadline_ms", route->facts.deadline_ns[0]);
    put_span(writer, "streamed_deadline_ms", route->facts.deadline_ns[1]);
    put_span(writer, "probe_every_ms", route->facts.probe_every_ns);
    put_figures(v, &counts);
    put_history(v);
    put_recommender(v, counts.servings);
    tg_put_array(writer, "upstreams");
    for (size_t i = 0; i < v->status->count; i++) {
        const tg_lane *lane = v->status->lanes->items[i];
        if (lane != route && lane->whole == route && !lane->retired) put_upstream(v, lane, total_of(counts.outcomes));
    }
    tg_put_array_end(writer);
    tg_put_object_end(writer);
}

static void put_lane_names(tg_writer *writer, const tg_lane *lane) {
    tg_put_slice(writer, "route", tg_slice_of(lane->facts.route));
    tg_put_text(writer, "upstream", lane->facts.upstream);
}

static void put_alert(tg_writer *writer, const tg_alert *alert) {
    tg_put_object(writer, NULL);
    put_lane_names(writer, alert->lane);
    tg_put_text(writer, "rule", alert->rule);
    tg_put_text(writer, "severity", alert->severity);
    put_time(writer, "since", alert->since_us);
    tg_put_text(writer, "finding", alert->finding);
    tg_put_text(writer, "text", alert->text);
    tg_put_object_end(writer);
}

static void describe_attempt(const tg_record_attempt *attempt, tg_buf *text) {
    static const char *const causes[TG_WHY_KINDS] = {[TG_WHY_PROBE] = "probed because it is unhealthy",
                                                     [TG_WHY_FALLBACK] = "the fallback",
                                                     [TG_WHY_RETRY] = "tried again because no other was left",
                                                     [TG_WHY_HEDGE] = "raced against the late call",
                                                     [TG_WHY_DEADLINE] = "started to make the deadline"};
    static const char *const endings[TG_OUTCOME_COUNT] = {"answered in", "timed out after", "failed after",
                                                          "was cancelled after"};
    tg_buf_add_str(text, attempt->upstream);
    if (causes[attempt->why])
        tg_buf_printf(text, ", %s%s%s,", causes[attempt->why], attempt->why == TG_WHY_PROBE ? "" : " at ",
                      attempt->why == TG_WHY_PROBE ? "" : tg_show_ms(tg_ns_to_ms(attempt->start_ns)).text);
    tg_buf_printf(text, " %s %s", endings[attempt->outcome], tg_show_ms(tg_ns_to_ms(attempt->e2e_ns)).text);
    if (attempt->outcome != TG_ERROR) return;
    tg_buf_printf(text, " (%s", tg_fault_names[attempt->error]);
    if (attempt->status >= 300) tg_buf_printf(text, " %d", (int)attempt->status);
    tg_buf_add_char(text, ')');
}

static void put_attempts(tg_writer *writer, const tg_decision *decision, tg_buf *text) {
    tg_put_count(writer, "request_id", decision->request_id);
    tg_put_text(writer, "outcome", tg_outcome_names[decision->outcome]);
    tg_put_array(writer, "attempts");
    for (size_t i = 0; i < decision->attempt_count; i++) {
        const tg_record_attempt *attempt = &decision->attempts[i];
        tg_put_object(writer, NULL);
        tg_put_text(writer, "upstream", attempt->upstream);
        tg_put_text(writer, "reason", tg_why_names[attempt->why]);
        tg_put_text(writer, "outcome", tg_outcome_names[attempt->outcome]);
        tg_put_text(writer, "error", attempt->outcome == TG_ERROR ? tg_fault_names[attempt->error] : NULL);
        tg_put_count(writer, "status", attempt->status > 0 ? attempt->status : TG_UNKNOWN);
        tg_put_ms(writer, "start_ms", attempt->start_ns);
        tg_put_ms(writer, "e2e_ms", attempt->e2e_ns);
        tg_put_object_end(writer);
        if (i) tg_buf_add(text, TG_LIT("; "));
        describe_attempt(attempt, text);
    }
    tg_put_array_end(writer);
}

static void put_decision(tg_writer *writer, const tg_decision *decision) {
    tg_buf text = {0};
    const char *name = decision->lane->facts.upstream ? decision->lane->facts.upstream : decision->lane->facts.route;
    bool is_shift = decision->why == TG_WHY_FIRST;
    tg_put_object(writer, NULL);
    put_time(writer, "time", decision->at_us);
    tg_put_text(writer, "kind", !is_shift ? tg_why_names[decision->why] : decision->unhealthy ? "shift" : "return");
    put_lane_names(writer, decision->lane);
    if (!is_shift)
        put_attempts(writer, decision, &text);
    else if (decision->unhealthy)
        tg_buf_printf(&text, "%s is unhealthy: %s", name, decision->reason);
    else
        tg_buf_printf(&text, "%s is healthy again", name);
    tg_put_slice(writer, "text", tg_buf_slice(&text));
    tg_put_object_end(writer);
    tg_buf_deinit(&text);
}

static int newest_first(const void *a, const void *b) {
    const tg_decision *one = *(const tg_decision *const *)a, *other = *(const tg_decision *const *)b;
    if (one->at_us != other->at_us) return one->at_us < other->at_us ? 1 : -1;
    return one->number < other->number ? 1 : -1;
}

static void put_decisions(tg_writer *writer, const tg_status *status) {
    const tg_decision *all[TG_WHY_KINDS * TG_DECISIONS_PER_KIND];
    size_t count = 0;
    for (size_t why = 0; why < TG_WHY_KINDS; why++)
        for (size_t i = 0; i < TG_DECISIONS_PER_KIND; i++)
            if (status->decisions[why][i].lane) all[count++] = &status->decisions[why][i];
    qsort((void *)all, count, sizeof(const tg_decision *), newest_first);
    tg_put_array(writer, "decisions");
    for (size_t i = 0; i < count; i++) put_decision(writer, all[i]);
    tg_put_array_end(writer);
}

static void put_losses(tg_writer *writer, const tg_telemetry_counts *counts) {
    tg_put_object(writer, "refused");
    for (tg_refusal refusal = 0; refusal < TG_REFUSAL_COUNT; refusal++)
        tg_put_int(writer, tg_refusal_name(refusal), counts->refused[refusal]);
    tg_put_object_end(writer);
    tg_put_object(writer, "dropped");
    tg_put_int(writer, "records", counts->records_dropped);
    tg_put_int(writer, "log", counts->log.dropped);
    tg_put_int(writer, "spans", counts->spans.dropped);
    tg_put_int(writer, "alerts", counts->alerts.dropped);
    tg_put_object_end(writer);
}

static bool holds_simulated(const tg_status *status) {
    for (size_t i = 0; i < status->count; i++)
        for (size_t place = 0; place < TG_STATUS_SLOTS; place++)
            if (status->items[i].slots[place].counts.simulated) return true;
    return false;
}

void tg_status_write(tg_status *status, const tg_alerts *alerts, const tg_telemetry_counts *counts, int64_t now_ns,
                     int64_t wall_us, tg_buf *out) {
    tg_status_advance(status, now_ns);
    int64_t first_slot = tg_max(0, status->slot - TG_STATUS_SLOTS + 1);
    int64_t covered_ns = now_ns - status->origin_at_ns - first_slot * status->slot_ns;
    view v = {.writer = {.out = out}, .status = status, .covered_s = tg_ns_to_s(covered_ns)};
    v.parts = (const tg_status_lane **)tg_alloc(status->count + 1, sizeof(const tg_status_lane *));
    v.alerts = tg_alert_list_of(alerts);
    tg_writer *writer = &v.writer;
    tg_put_object(writer, NULL);
    tg_put_int(writer, "format", STATUS_FORMAT);
    tg_put_text(writer, "version", TG_VERSION);
    tg_put_text(writer, "command", status->command);
    put_time(writer, "time", wall_us);
    tg_put_int(writer, "uptime_s", (now_ns - status->started_at_ns) / TG_SECOND);
    tg_put_number(writer, "window_s", tg_ns_to_s(status->window_ns));
    tg_put_number(writer, "covered_s", round(v.covered_s * 1e3) / 1e3);
    tg_put_number(writer, "step_s", tg_ns_to_s(status->slot_ns));
    tg_put_bool(writer, "simulated", holds_simulated(status));
    tg_put_array(writer, "alerts");
    for (size_t i = 0; i < v.alerts.count; i++)
        if (v.alerts.items[i].firing) put_alert(writer, &v.alerts.items[i]);
    tg_put_array_end(writer);
    tg_put_array(writer, "routes");
    for (size_t i = 0; i < status->count; i++) {
        const tg_lane *lane = status->lanes->items[i];
        if (tg_lane_is_whole(lane) && !lane->retired) put_route(&v, lane);
    }
    tg_put_array_end(writer);
    put_decisions(writer, status);
    put_losses(writer, counts);
    tg_put_object_end(writer);
    tg_buf_add_char(out, '\n');
    free((void *)v.parts);
    free(v.alerts.items);
}
