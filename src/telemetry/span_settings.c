#include "telemetry/span_settings.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/secret.h"
#include "base/text.h"
#include "base/units.h"
#include "net/courier.h"
#include "net/http_parser.h"
#include "net/tls.h"
#include "net/url.h"

#define NO_EXPORT "no spans go to the collector"

/* One that is empty counts as not set. */
typedef struct {
    char name[64];
    tg_slice value;
} variable;

static variable variable_named(const char *prefix, const char *name) {
    variable found;
    snprintf(found.name, sizeof found.name, "%s%s", prefix, name);
    found.value = tg_slice_trim(tg_slice_of(getenv(found.name)));
    return found;
}

static variable otel(const char *name) { return variable_named("OTEL_", name); }

static variable exporter(const char *name) {
    variable for_traces = variable_named("OTEL_EXPORTER_OTLP_TRACES_", name);
    return for_traces.value.len ? for_traces : variable_named("OTEL_EXPORTER_OTLP_", name);
}

static bool is(tg_slice value, const char *word) { return tg_slice_eq_nocase(value, tg_slice_of(word)); }

static void warn(tg_notes *warnings, const variable *wrong, const char *consequence) {
    char shown[64];
    tg_safe_copy(wrong->value, shown, sizeof shown);
    tg_notes_add(warnings, "%s is \"%s\", %s", wrong->name, shown, consequence);
}

static int64_t read_count(variable given, int64_t least, int64_t usual, tg_notes *warnings) {
    int64_t count;
    tg_error ignored;
    if (!given.value.len) return usual;
    if (tg_parse_integer(given.value, &count, &ignored) && count >= least) return tg_min(count, INT32_MAX);
    char consequence[96];
    snprintf(consequence, sizeof consequence, "and not a whole number of %d or more; %d is used", (int)least,
             (int)usual);
    warn(warnings, &given, consequence);
    return usual;
}

static void read_batching(tg_span_settings *settings, tg_notes *warnings) {
    int64_t timeout_ms = read_count(exporter("TIMEOUT"), 0, 10000, warnings);
    settings->timeout_ns = (timeout_ms ? timeout_ms : INT32_MAX) * TG_MS;
    settings->delay_ns = read_count(otel("BSP_SCHEDULE_DELAY"), 0, 5000, warnings) * TG_MS;
    settings->queue_spans = read_count(otel("BSP_MAX_QUEUE_SIZE"), 1, 8192, warnings);
    settings->batch_spans =
        tg_min(read_count(otel("BSP_MAX_EXPORT_BATCH_SIZE"), 1, 512, warnings), settings->queue_spans);
}

static double read_ratio(tg_notes *warnings) {
    variable given = otel("TRACES_SAMPLER_ARG");
    double ratio;
    tg_error ignored;
    if (!given.value.len) return 1;
    if (tg_parse_number(given.value, &ratio, &ignored) && ratio >= 0 && ratio <= 1) return ratio;
    warn(warnings, &given, "and not a number from 0 to 1; 1 is used");
    return 1;
}

static tg_sampler read_sampler(tg_notes *warnings) {
    const tg_slice prefix = TG_LIT("parentbased_");
    variable given = otel("TRACES_SAMPLER");
    bool follows = tg_slice_eq_nocase(tg_slice_first(given.value, prefix.len), prefix);
    tg_slice name = tg_slice_after(given.value, follows ? prefix.len : 0);
    if (is(name, "always_on")) return (tg_sampler){0, !follows};
    if (is(name, "always_off")) return (tg_sampler){1, !follows};
    if (is(name, "traceidratio")) return (tg_sampler){1 - read_ratio(warnings), !follows};
    if (given.value.len)
        warn(warnings, &given,
             "and not always_on, always_off, traceidratio or one of these after parentbased_; parentbased_always_on "
             "is used");
    return (tg_sampler){0};
}

typedef bool pair_taker(tg_span_settings *settings, tg_slice name, tg_slice value);

/* NAME=VALUE,NAME=VALUE with percent-encoding. No warning quotes any of it. */
static void read_pairs(variable given, pair_taker *take, tg_span_settings *settings, tg_notes *warnings) {
    tg_buf decoded = {0};
    for (int number = 1; given.value.len; number++) {
        tg_slice value, name;
        tg_slice_cut(&given.value, ',', &value);
        if (!tg_slice_trim(value).len) continue;
        bool is_pair = tg_slice_cut(&value, '=', &name) && tg_slice_trim(name).len;
        decoded.len = 0;
        tg_url_add_decoded(tg_slice_trim(value), &decoded);
        if (!is_pair || !take(settings, tg_slice_trim(name), tg_buf_slice(&decoded)))
            tg_notes_add(warnings, "%s: entry %d is left out, as it is not a valid NAME=VALUE", given.name, number);
    }
    tg_buf_deinit(&decoded);
}

static bool take_header(tg_span_settings *settings, tg_slice name, tg_slice value) {
    static const char *const ours[] = {"host", "content-length", "content-type", "content-encoding",
                                       "transfer-encoding"};
    if (!tg_http_is_header_name(name) || !tg_http_is_header_value(value)) return false;
    for (size_t i = 0; i < TG_COUNT(ours); i++)
        if (is(name, ours[i])) return true;
    tg_buf_printf(&settings->headers, "%.*s: %.*s\r\n", TG_SLICE_ARG(name), TG_SLICE_ARG(value));
    if (!tg_secret_is_name(name) && value.len < TG_KEY_LIKE_LENGTH) return true;
    const char *space = value.len ? memrchr(value.ptr, ' ', value.len) : NULL; /* after a scheme such as Bearer */
    tg_secret_register(space ? tg_slice_between(space, value.ptr + value.len) : value);
    return true;
}

static tg_slice printable_copy(tg_slice text) {
    tg_buf copy = {0};
    tg_text_add_printable(&copy, text);
    return tg_slice_of(tg_buf_str(&copy));
}

static void release_attribute(tg_otlp_attribute *attribute) {
    free((char *)attribute->key.ptr);
    free((char *)attribute->text.ptr);
}

/* A later value wins. */
static bool take_resource(tg_span_settings *settings, tg_slice name, tg_slice value) {
    size_t at = 0;
    while (at < settings->resource_count && !tg_slice_eq(settings->resource[at].key, name)) at++;
    settings->resource = tg_grow(settings->resource, &settings->resource_capacity, at + 1, sizeof *settings->resource);
    if (at < settings->resource_count)
        release_attribute(&settings->resource[at]);
    else
        settings->resource_count++;
    settings->resource[at] = (tg_otlp_attribute){printable_copy(name), TG_OTLP_TEXT, .text = printable_copy(value)};
    return true;
}

static void read_resource(tg_span_settings *settings, tg_notes *warnings) {
    take_resource(settings, TG_LIT("service.name"), TG_LIT("tailgate"));
    take_resource(settings, TG_LIT("telemetry.sdk.name"), TG_LIT("tailgate"));
    take_resource(settings, TG_LIT("telemetry.sdk.version"), TG_LIT(TG_VERSION));
    read_pairs(otel("RESOURCE_ATTRIBUTES"), take_resource, settings, warnings);
    tg_slice service = otel("SERVICE_NAME").value;
    if (service.len) take_resource(settings, TG_LIT("service.name"), service);
}

static bool is_export_wanted(tg_notes *warnings) {
    variable chosen = otel("TRACES_EXPORTER");
    if (is(otel("SDK_DISABLED").value, "true") || is(chosen.value, "none")) return false;
    for (tg_slice rest = chosen.value, name; rest.len;) {
        tg_slice_cut(&rest, ',', &name);
        if (is(tg_slice_trim(name), "otlp")) return true;
    }
    if (chosen.value.len) warn(warnings, &chosen, "and only otlp is supported: " NO_EXPORT);
    return !chosen.value.len;
}

static bool read_protocol(tg_span_settings *settings, tg_notes *warnings) {
    variable protocol = exporter("PROTOCOL"), compression = exporter("COMPRESSION");
    settings->encoding = is(protocol.value, "http/json") ? TG_OTLP_JSON : TG_OTLP_PROTOBUF;
    if (protocol.value.len && !is(protocol.value, "http/json") && !is(protocol.value, "http/protobuf")) {
        warn(warnings, &protocol,
             "and Tailgate speaks http/protobuf and http/json: " NO_EXPORT
             ". Set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to "
             "one of them, and OTEL_EXPORTER_OTLP_TRACES_ENDPOINT as in http://HOST:4318/v1/traces");
        return false;
    }
    settings->gzip = is(compression.value, "gzip");
    if (compression.value.len && !settings->gzip && !is(compression.value, "none"))
        warn(warnings, &compression, "and not gzip or none; none is used");
    tg_buf_printf(&settings->headers, "Content-Type: application/%s\r\n%s",
                  settings->encoding == TG_OTLP_JSON ? "json" : "x-protobuf",
                  settings->gzip ? "Content-Encoding: gzip\r\n" : "");
    return true;
}

static bool read_certificate(tg_span_settings *settings, tg_notes *warnings) {
    variable authority = exporter("CERTIFICATE"), own = exporter("CLIENT_CERTIFICATE");
    if (own.value.len) tg_notes_add(warnings, "%s is passed over: Tailgate shows no client certificate", own.name);
    if (!authority.value.len) return true;
    settings->ca_file = tg_slice_dup(authority.value);
    tg_error ignored;
    tg_tls_context *trial = tg_tls_context_new("localhost", &(tg_tls_settings){.ca_file = settings->ca_file}, &ignored);
    bool is_usable = trial != NULL;
    tg_tls_context_free(trial);
    if (!is_usable) warn(warnings, &authority, "which is no readable PEM file of certificates: " NO_EXPORT);
    return is_usable;
}

/* Only the variable for all signals is a base. */
static char *url_of(const variable *endpoint) {
    if (strstr(endpoint->name, "TRACES")) return tg_slice_dup(endpoint->value);
    tg_slice query = endpoint->value, base;
    tg_slice_cut(&query, '?', &base);
    while (tg_slice_ends(base, TG_LIT("/"))) base.len--;
    tg_buf url = {0};
    tg_buf_printf(&url, "%.*s/v1/traces%s%.*s", TG_SLICE_ARG(base), query.len ? "?" : "", TG_SLICE_ARG(query));
    return tg_buf_str(&url);
}

static void read_collector(tg_span_settings *settings, tg_notes *warnings) {
    variable endpoint = exporter("ENDPOINT");
    if (!endpoint.value.len || !is_export_wanted(warnings) || !read_protocol(settings, warnings) ||
        !read_certificate(settings, warnings))
        return;
    char *url = url_of(&endpoint);
    tg_error problem;
    if (!tg_courier_check_url(url, &problem)) {
        tg_notes_add(warnings, "%s: %s: " NO_EXPORT ". Write it as in http://HOST:4318", endpoint.name,
                     problem.message);
        free(url);
        return;
    }
    settings->url = url;
    read_pairs(exporter("HEADERS"), take_header, settings, warnings);
    tg_buf_str(&settings->headers);
}

tg_span_settings *tg_span_settings_load(const tg_span_wishes *wishes, tg_notes *warnings) {
    tg_span_settings *settings = TG_NEW(tg_span_settings);
    settings->serves = wishes->serves;
    settings->file = wishes->file ? tg_strdup(wishes->file) : NULL;
    if (!wishes->skips_collector) read_collector(settings, warnings);
    if (!settings->url && !settings->file) {
        tg_span_settings_free(settings);
        return NULL;
    }
    read_batching(settings, warnings);
    read_resource(settings, warnings);
    settings->sampler = read_sampler(warnings);
    return settings;
}

void tg_span_settings_free(tg_span_settings *settings) {
    if (!settings) return;
    for (size_t i = 0; i < settings->resource_count; i++) release_attribute(&settings->resource[i]);
    free(settings->resource);
    free(settings->file);
    free(settings->url);
    free(settings->ca_file);
    tg_buf_deinit(&settings->headers);
    free(settings);
}
