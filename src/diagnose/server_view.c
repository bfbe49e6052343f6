#include "diagnose/server_view.h"

#include <math.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/ratio.h"
#include "base/secret.h"
#include "format/json_members.h"
#include "format/prometheus.h"
#include "format/text_file.h"

static const char *const value_keys[TG_SERVER_VALUES] = {"waiting",     "running", "kv_cache_use", "gpu_use",
                                                         "preemptions", "queue_s", "dequeued"};

/* A metric comes once for each model, engine or GPU. Counts add up; of shares, the fullest one is what limits. */
static const struct {
    const char *server, *name;
    tg_server_value value;
    double whole; /* of a share; 0 for a count */
} metrics[] = {
    {"vllm", "vllm:num_requests_waiting", TG_SERVER_WAITING, 0},
    {"vllm", "vllm:num_requests_running", TG_SERVER_RUNNING, 0},
    {"vllm", "vllm:kv_cache_usage_perc", TG_SERVER_KV_CACHE, 1},
    {"vllm", "vllm:gpu_cache_usage_perc", TG_SERVER_KV_CACHE, 1},
    {"vllm", "vllm:num_preemptions_total", TG_SERVER_PREEMPTIONS, 0},
    {"vllm", "vllm:request_queue_time_seconds_sum", TG_SERVER_QUEUE_S, 0},
    {"vllm", "vllm:request_queue_time_seconds_count", TG_SERVER_DEQUEUED, 0},
    {"sglang", "sglang:num_queue_reqs", TG_SERVER_WAITING, 0},
    {"sglang", "sglang:num_running_reqs", TG_SERVER_RUNNING, 0},
    {"sglang", "sglang:token_usage", TG_SERVER_KV_CACHE, 1},
    {"sglang", "sglang:num_retracted_requests_total", TG_SERVER_PREEMPTIONS, 0},
    {"sglang", "sglang:queue_time_seconds_sum", TG_SERVER_QUEUE_S, 0},
    {"sglang", "sglang:queue_time_seconds_count", TG_SERVER_DEQUEUED, 0},
    {"llama.cpp", "llamacpp:requests_deferred", TG_SERVER_WAITING, 0},
    {"llama.cpp", "llamacpp:requests_processing", TG_SERVER_RUNNING, 0},
    {"llama.cpp", "llamacpp:kv_cache_usage_ratio", TG_SERVER_KV_CACHE, 1},
    {"dcgm", "DCGM_FI_DEV_GPU_UTIL", TG_SERVER_GPU, 100},
};

/* An exporter that keeps to the classic rules writes an underscore for the colon. */
static bool is_named(tg_slice name, const char *wanted) {
    if (name.len != strlen(wanted)) return false;
    for (size_t i = 0; i < name.len; i++)
        if (name.ptr[i] != wanted[i] && !(name.ptr[i] == '_' && wanted[i] == ':')) return false;
    return true;
}

static double add_known(double sum, double value) { return isnan(sum) ? value : isnan(value) ? sum : sum + value; }

tg_server_reading tg_server_reading_of(tg_slice prometheus_text) {
    tg_server_reading reading = {0};
    for (size_t i = 0; i < TG_SERVER_VALUES; i++) reading.values[i] = NAN;
    for (tg_prometheus_sample sample; tg_prometheus_next(&prometheus_text, &sample);) {
        for (size_t i = 0; i < TG_COUNT(metrics); i++) {
            if (!is_named(sample.name, metrics[i].name) || !isfinite(sample.value) || sample.value < 0) continue;
            double *value = &reading.values[metrics[i].value];
            *value =
                metrics[i].whole > 0 ? fmax(*value, sample.value / metrics[i].whole) : add_known(*value, sample.value);
            if (!reading.server) reading.server = metrics[i].server;
        }
    }
    return reading;
}

static tg_writer begin_line(tg_slice url, int64_t at_us, tg_buf *out) {
    tg_writer writer = {.out = out};
    tg_put_object(&writer, NULL);
    tg_put_int(&writer, "at_us", at_us);
    tg_put_slice(&writer, "url", url);
    return writer;
}

void tg_server_reading_write(const tg_server_reading *reading, tg_slice url, int64_t at_us, tg_buf *out) {
    tg_writer writer = begin_line(url, at_us, out);
    tg_put_text(&writer, "server", reading->server);
    for (size_t i = 0; i < TG_SERVER_VALUES; i++)
        if (!isnan(reading->values[i])) tg_put_number(&writer, value_keys[i], reading->values[i]);
    tg_buf_add_str(out, "}\n");
}

void tg_server_failure_write(tg_slice why, tg_slice url, int64_t at_us, tg_buf *out) {
    tg_writer writer = begin_line(url, at_us, out);
    tg_put_slice(&writer, "error", why);
    tg_buf_add_str(out, "}\n");
}

static bool read_text(tg_slice line, const char *key, char *out, size_t size) {
    tg_json json = tg_json_over(tg_json_find(line, tg_slice_of(key)));
    tg_slice escaped;
    if (!tg_json_string(&json, &escaped)) return false;
    tg_buf text = {0};
    tg_json_unescape(escaped, &text);
    tg_safe_copy(tg_buf_slice(&text), out, size);
    tg_buf_deinit(&text);
    return true;
}

static tg_metrics_page *page_of(tg_server_view *view, tg_slice line) {
    char url[sizeof view->pages->url];
    if (!read_text(line, "url", url, sizeof url)) return NULL;
    for (size_t i = 0; i < view->count; i++)
        if (strcmp(view->pages[i].url, url) == 0) return &view->pages[i];
    if (view->count == TG_MOST_METRICS_PAGES) return NULL;
    memcpy(view->pages[view->count].url, url, sizeof url);
    return &view->pages[view->count++];
}

/* A counter that falls has started again from zero. */
static void add_value(struct tg_server_series *series, double value, bool counts_up) {
    if (isnan(value)) return;
    if (!counts_up)
        series->sum += value;
    else if (series->count)
        series->sum += value < series->last ? value : value - series->last;
    series->count++;
    series->above_zero += value > 0;
    series->max = fmax(series->max, value);
    series->last = value;
}

static void add_line(tg_metrics_page *page, tg_slice line, int64_t from_us, int64_t to_us) {
    char why[sizeof page->first_failure];
    if (read_text(line, "error", why, sizeof why)) {
        if (!page->failures++) memcpy(page->first_failure, why, sizeof why);
        return;
    }
    page->readings++;
    read_text(line, "server", page->server, sizeof page->server);
    double at_us = tg_json_number_at(line, "at_us");
    if (!(at_us >= (double)from_us && at_us <= (double)to_us)) return;
    page->samples++;
    for (size_t i = 0; i < TG_SERVER_VALUES; i++)
        add_value(&page->series[i], tg_json_number_at(line, value_keys[i]), i >= TG_SERVER_GAUGES);
}

bool tg_server_view_read(tg_server_view *view, const char *folder, int64_t from_us, int64_t to_us, tg_error *err) {
    tg_path path = tg_path_in(folder, TG_SERVER_METRICS_FILE);
    if (access(path.text, F_OK) != 0) return true;
    tg_text_file *file = tg_text_open(path.text, err);
    if (!file) return false;
    tg_text_allow_cut_end(file);
    tg_line line;
    tg_read status;
    while ((status = tg_text_next_line(file, &line, err)) == TG_READ_OK) {
        bool is_reading = tg_json_valid(line.text) && !isnan(tg_json_number_at(line.text, "at_us"));
        tg_metrics_page *page = is_reading ? page_of(view, line.text) : NULL;
        if (page) add_line(page, line.text, from_us, to_us);
        if (page || !line.ended) continue;
        tg_error_set(err, TG_ERR_USAGE, "mend or remove that line", "this is not a reading of a metrics page");
        tg_text_blame(file, line.number, err);
        break;
    }
    tg_text_free(file);
    return status == TG_READ_END;
}

void tg_server_view_warn(const tg_server_view *view, tg_warnings *warnings) {
    for (const tg_metrics_page *page = view->pages; page < view->pages + view->count; page++)
        if (page->failures > page->readings)
            tg_warnings_add(warnings, "server_metrics",
                            "%s could not be read (%s), so the findings lack the server's own view. Check the URL, and "
                            "that the server shows metrics (llama.cpp --metrics, SGLang --enable-metrics).",
                            page->url, page->first_failure);
}

static double mean_of(const struct tg_server_series *gauge) { return tg_ratio(gauge->sum, gauge->count); }
static double max_of(const struct tg_server_series *gauge) { return gauge->count ? gauge->max : NAN; }
static double rise_of(const struct tg_server_series *counter) { return counter->count > 1 ? counter->sum : NAN; }

static void put_page(tg_writer *writer, const tg_metrics_page *page) {
    tg_put_object(writer, NULL);
    tg_put_text(writer, "url", page->url);
    tg_put_text(writer, "server", page->server);
    tg_put_int(writer, "samples", page->samples);
    tg_put_int(writer, "failures", page->failures);
    for (size_t i = 0; i < TG_SERVER_GAUGES; i++) {
        if (!page->series[i].count) {
            tg_put_null(writer, value_keys[i]);
            continue;
        }
        tg_put_object(writer, value_keys[i]);
        tg_put_number(writer, "mean", mean_of(&page->series[i]));
        tg_put_number(writer, "max", max_of(&page->series[i]));
        tg_put_object_end(writer);
    }
    tg_put_number(writer, "preemptions", rise_of(&page->series[TG_SERVER_PREEMPTIONS]));
    tg_put_number(writer, "queue_mean_ms",
                  1e3 * rise_of(&page->series[TG_SERVER_QUEUE_S]) / rise_of(&page->series[TG_SERVER_DEQUEUED]));
    tg_put_object_end(writer);
}

void tg_server_view_put(tg_writer *writer, const char *key, const tg_server_view *view) {
    tg_put_array(writer, key);
    for (size_t i = 0; i < view->count; i++) put_page(writer, &view->pages[i]);
    tg_put_array_end(writer);
}

tg_server_facts tg_server_view_facts(const tg_server_view *view) {
    tg_server_facts facts = {NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    double queue_s = 0, dequeued = 0;
    for (size_t i = 0; i < view->count; i++) {
        const struct tg_server_series *series = view->pages[i].series, *waiting = &series[TG_SERVER_WAITING];
        facts.waiting_mean = add_known(facts.waiting_mean, mean_of(waiting));
        facts.waiting_share = fmax(facts.waiting_share, tg_ratio((double)waiting->above_zero, waiting->count));
        facts.running_max = fmax(facts.running_max, max_of(&series[TG_SERVER_RUNNING]));
        facts.kv_cache_max = fmax(facts.kv_cache_max, max_of(&series[TG_SERVER_KV_CACHE]));
        facts.gpu_mean = fmax(facts.gpu_mean, mean_of(&series[TG_SERVER_GPU]));
        facts.preemptions = add_known(facts.preemptions, rise_of(&series[TG_SERVER_PREEMPTIONS]));
        queue_s += series[TG_SERVER_QUEUE_S].sum;
        dequeued += series[TG_SERVER_DEQUEUED].sum;
    }
    if (dequeued > 0) facts.queue_mean_ms = 1e3 * queue_s / dequeued;
    return facts;
}
