#include <unistd.h>

#include "base/limits.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/span_files.h"
#include "report/html.h"
#include "report/trace_report.h"

typedef struct {
    tg_texts changes;
    const char *root, *trace_id, *html_path;
    bool json;
    tg_limit_set limits;
} trace_settings;

#define AT(member) .offset = offsetof(trace_settings, member)

static const tg_option options[] = {
    {"what-if", TG_OPT_LIST, AT(changes), .value_name = "NAME=FACTOR",
     .help = "Estimate the gain if the spans or the service of this name took so many times as long"},
    {"root", TG_OPT_TEXT, AT(root), .value_name = "NAME", .help = "Only the traces whose root span has this name"},
    {"trace-id", TG_OPT_TEXT, AT(trace_id), .value_name = "ID", .help = "Only this trace"},
    {"html", TG_OPT_TEXT, AT(html_path), .value_name = "FILE", .help = "Also write the report as a web page"},
    {"json", TG_OPT_FLAG, AT(json), .help = "Print one JSON document in place of the report"},
    {0},
};

static const tg_option_group groups[] = {
    {"Traces and output", options, 0},
    {"Limits", tg_limit_options, offsetof(trace_settings, limits)},
    {0},
};

static bool read_files(tg_span_set *set, const tg_texts *paths, tg_error *err) {
    if (!paths->count)
        return tg_fail(err, TG_ERR_USAGE, "name one of OTLP, Jaeger or Zipkin JSON, as in tailgate trace spans.json",
                       "the span file is missing");
    return tg_read_span_files(paths, set, err);
}

static bool blame_what_if(tg_error *err) {
    tg_error_locate(err, "--what-if");
    return false;
}

static void warn(void *unused, const char *code, const char *message) {
    (void)unused;
    tg_output_remark("warning", "%s: %s", code, message);
}

static void show(const tg_span_survey *survey, bool json) {
    tg_buf text = {0};
    tg_style style = tg_style_of(STDOUT_FILENO);
    if (json)
        tg_trace_report_json(survey, &text);
    else
        tg_trace_report_text(survey, &style, &text);
    tg_output_result(&text);
    tg_span_survey_warn(survey, warn, NULL);
}

static bool store_page(const tg_span_survey *survey, const char *path, tg_error *err) {
    tg_buf page = {0};
    tg_html_traces(survey, &page);
    bool stored = tg_html_store(path, tg_buf_slice(&page), err);
    tg_buf_deinit(&page);
    return stored;
}

static tg_exit run(void *untyped, const tg_arguments *arguments, tg_error *err) {
    const trace_settings *settings = untyped;
    tg_limits = settings->limits;
    tg_what_if what_if = {0};
    bool valid = true;
    for (size_t i = 0; valid && i < settings->changes.count; i++)
        valid = tg_what_if_add(&what_if, settings->changes.items[i], err) || blame_what_if(err);
    tg_span_set *set = tg_span_set_new();
    tg_span_survey survey = {.what_if = &what_if, .root_name = settings->root, .trace_id = settings->trace_id};
    valid = valid && read_files(set, &arguments->operands, err) &&
            (tg_what_if_resolve(&what_if, set, err) || blame_what_if(err)) && tg_span_survey_run(&survey, set, err);
    valid = valid && (!settings->html_path || store_page(&survey, settings->html_path, err));
    if (valid) show(&survey, settings->json);
    tg_span_survey_deinit(&survey);
    tg_span_set_free(set);
    return valid ? TG_EXIT_OK : tg_exit_for(err);
}

const tg_command tg_trace_command = {
    .name = "trace",
    .summary = "Show which spans a request really waited on",
    .usage = "FILE... [flags]",
    .examples = "tailgate trace spans.json\n"
                "tailgate trace app.jsonl model.jsonl.gz --what-if rerank=0.5 --json\n",
    .groups = groups,
    .settings_size = sizeof(trace_settings),
    .most_operands = SIZE_MAX,
    .run = run,
};
