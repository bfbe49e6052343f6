/* tg_bench_job_describe. docs/run-folder.md describes each field. */
#include <math.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/secret.h"
#include "base/units.h"
#include "cli/bench_job.h"

static void add_load(const tg_bench_job *job, tg_buf *out) {
    const tg_load_settings *given = &job->settings->load;
    const tg_load *load = &job->plan.load;
    if (load->trace)
        tg_buf_printf(out, "trace at speed %g", load->speed);
    else if (given->rate)
        tg_buf_printf(out, "rate %s (%s)", given->rate, tg_arrival_names[load->arrival]);
    if (!tg_load_is_open(load))
        tg_buf_printf(out, "concurrency %s", given->concurrency ? given->concurrency : "1");
    else if (given->concurrency)
        tg_buf_printf(out, ", at most %s at once", given->concurrency);
}

static void write_title(const tg_bench_job *job, tg_buf *out) {
    const tg_endpoint *endpoint = &job->endpoint;
    if (endpoint->target.model && *endpoint->target.model) tg_buf_printf(out, "%s at ", endpoint->target.model);
    tg_buf_printf(out, "%.*s, ", TG_SLICE_ARG(tg_buf_slice(&endpoint->shown_url)));
    if (endpoint->origin.shown_proxy.len)
        tg_buf_printf(out, "through the proxy %.*s, ", TG_SLICE_ARG(endpoint->origin.shown_proxy));
    add_load(job, out);
}

static void put_command(tg_writer *writer, const char *name, const tg_texts *arguments) {
    tg_put_array(writer, "command");
    tg_put_text(writer, NULL, "tailgate");
    tg_put_text(writer, NULL, name);
    for (size_t i = 0; i < arguments->count; i++) tg_put_slice(writer, NULL, tg_slice_of(arguments->items[i]));
    tg_put_array_end(writer);
}

/* The highest level, or null. */
static void put_peak(tg_writer *writer, const char *key, const tg_stages *stages) {
    tg_put_number(writer, key, stages->count ? tg_stages_peak(stages) : NAN);
}

static void put_stages(tg_writer *writer, const tg_stages *stages) {
    tg_put_array(writer, "stages");
    for (size_t i = 0; tg_stages_are_timed(stages) && i < stages->count; i++) {
        tg_put_object(writer, NULL);
        tg_put_number(writer, "from", stages->items[i].from);
        tg_put_number(writer, "to", stages->items[i].to);
        tg_put_ms(writer, "duration_ms", stages->items[i].duration_ns);
        tg_put_object_end(writer);
    }
    tg_put_array_end(writer);
}

static void put_price(tg_writer *writer, const tg_spend *spend) {
    if (!spend) return;
    tg_put_object(writer, "price");
    tg_put_number(writer, "in", spend->price.input);
    tg_put_number(writer, "cached", spend->price.cached);
    tg_put_number(writer, "cache_write", spend->price.cache_write);
    tg_put_number(writer, "out", spend->price.output);
    tg_put_number(writer, "request", spend->price.request);
    tg_put_object_end(writer);
    tg_put_number(writer, "max_cost", spend->limit);
}

static void put_config(tg_writer *writer, const tg_bench_plan *plan) {
    const tg_endpoint *endpoint = plan->endpoint;
    const tg_load *load = &plan->load;
    tg_put_object(writer, "config");
    tg_put_slice(writer, "url", tg_buf_slice(&endpoint->shown_url));
    tg_put_text(writer, "api", endpoint->dialect->name);
    tg_put_text(writer, "model", endpoint->target.model);
    if (endpoint->origin.shown_proxy.len) tg_put_slice(writer, "proxy", tg_buf_slice(&endpoint->origin.shown_proxy));
    tg_put_text(writer, "http", endpoint->origin.http2 ? "2" : "1.1");
    tg_put_bool(writer, "fresh_connections", endpoint->origin.fresh_connections);
    put_peak(writer, "concurrency", &load->concurrency);
    put_peak(writer, "rate", &load->rate_per_s);
    put_stages(writer, tg_load_levels(load));
    tg_put_text(writer, "arrival",
                load->trace              ? "trace"
                : load->rate_per_s.count ? tg_arrival_names[load->arrival]
                                         : NULL);
    if (load->arrival == TG_ARRIVAL_GAMMA) tg_put_number(writer, "burstiness", load->burstiness);
    if (load->trace) tg_put_number(writer, "speed", load->speed);
    tg_put_count(writer, "requests", load->requests);
    tg_put_ms(writer, "duration_ms", load->duration_ns);
    tg_put_int(writer, "warmup", plan->warmup);
    tg_put_ms(writer, "timeout_ms", load->timeout_ns);
    tg_put_ms(writer, "think_time_ms", load->think_ns);
    put_price(writer, plan->spend);
    tg_put_object_end(writer);
}

static void put_file(tg_writer *writer, const char *key, const char *path, const char *format, int64_t count) {
    tg_put_object(writer, key);
    tg_put_text(writer, "path", path);
    tg_put_text(writer, "format", format);
    tg_put_int(writer, "count", count);
    tg_put_object_end(writer);
}

static void put_workload(tg_writer *writer, const tg_workload_settings *given, const tg_workload *workload) {
    bool has_own_lengths = workload->dataset || workload->trace || workload->mix.total > 0;
    tg_put_object(writer, "workload");
    tg_put_text(writer, "source",
                workload->dataset  ? "dataset"
                : workload->trace  ? "trace"
                : workload->prompt ? "prompt"
                                   : "synthetic");
    if (workload->dataset)
        put_file(writer, "dataset", given->dataset, tg_dataset_describe(workload->dataset)->format,
                 tg_dataset_count(workload->dataset));
    if (workload->trace)
        put_file(writer, "trace", given->trace, tg_trace_describe(workload->trace)->format,
                 tg_trace_count(workload->trace));
    tg_put_object(writer, "profiles");
    for (size_t i = 0; i < TG_PROFILE_COUNT; i++)
        if (workload->mix.weights[i] > 0)
            tg_put_number(writer, tg_profiles[i].name, workload->mix.weights[i] / workload->mix.total);
    tg_put_object_end(writer);
    tg_put_text(writer, "input_tokens",
                workload->input_given || !(has_own_lengths || workload->prompt) ? given->input_tokens : NULL);
    tg_put_text(writer, "output_tokens", workload->output_given || !has_own_lengths ? given->output_tokens : NULL);
    tg_put_int(writer, "prefix_tokens", workload->prefix_tokens);
    tg_put_text(writer, "cache", workload->prefix_tokens ? tg_cache_mode_names[workload->cache] : NULL);
    tg_put_bool(writer, "stream", workload->stream);
    tg_put_bool(writer, "exact_output", workload->exact_output);
    tg_put_object_end(writer);
    tg_put_int(writer, "seed", (int64_t)workload->seed);
    tg_put_int(writer, "salt", (int64_t)workload->salt);
}

static void put_digest(tg_writer *writer, uint64_t digest) {
    char text[sizeof "0123456789abcdef"];
    snprintf(text, sizeof text, "%016llx", (unsigned long long)digest);
    tg_put_text(writer, "content_digest", text);
}

static void put_host(tg_writer *writer) {
    struct utsname system = {0};
    uname(&system);
    tg_put_object(writer, "host");
    tg_put_text(writer, "name", system.nodename);
    tg_put_text(writer, "kernel", system.release);
    tg_put_text(writer, "machine", system.machine);
    tg_put_count(writer, "cores", sysconf(_SC_NPROCESSORS_ONLN));
    tg_put_object_end(writer);
}

void tg_bench_job_describe(tg_bench_job *job) {
    tg_manifest *manifest = &job->run.manifest;
    tg_buf text = {0};
    write_title(job, &text);
    tg_secret_add_redacted(&manifest->title, tg_buf_slice(&text));

    text.len = 0;
    tg_writer writer = {.out = &text, .indented_levels = 2};
    tg_put_object(&writer, NULL);
    tg_put_text(&writer, "created", tg_show_time(tg_wall_ns() / TG_US).text);
    put_command(&writer, job->command_name, &job->arguments->shown_args);
    put_config(&writer, &job->plan);
    put_workload(&writer, &job->settings->workload, &job->plan.workload);
    if (manifest->shard.count) put_digest(&writer, job->content_digest);
    put_host(&writer);
    tg_secret_add_redacted_json(&manifest->description, tg_slice_trim(tg_slice_after(tg_buf_slice(&text), 1)));
    tg_buf_deinit(&text);
}
