#include "cli/workload_options.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "base/units.h"
#include "cli/output.h"
#include "net/url.h"
#include "workload/image.h"

#define AT(member) .offset = offsetof(tg_workload_settings, member)

/* A run folder holds no prompt text. */
static char *conceal_prompt(const char *prompt) {
    tg_buf shown = {0};
    tg_buf_printf(&shown, "[%zu bytes]", strlen(prompt));
    return tg_buf_str(&shown);
}

static char *conceal_image(const char *source) {
    if (tg_slice_starts(tg_slice_of(source), TG_LIT("data:"))) return conceal_prompt(source);
    return strstr(source, "://") ? tg_url_conceal(source) : tg_strdup(source);
}

const tg_option tg_workload_options[] = {
    {"input-tokens", TG_OPT_TEXT, AT(input_tokens), .value_name = "LENGTH", .initial = "128",
     .help = "Of made-up prompts, by the server's count: 512, 500..2000, normal:512,64 or lognormal:512,300"},
    {"output-tokens", TG_OPT_TEXT, AT(output_tokens), .value_name = "LENGTH", .initial = "64",
     .help = "The limit on a reply, in the same forms"},
    {"exact-output", TG_OPT_FLAG, AT(exact_output), .help = "Ask the server not to stop before that limit"},
    {"no-stream", TG_OPT_FLAG, AT(no_stream), .help = "Ask for whole replies"},
    {"prompt", TG_OPT_TEXT, AT(prompt), .conceal = conceal_prompt, .help = "Send this text every time"},
    {"profile", TG_OPT_LIST, AT(profiles), .value_name = "NAME[=WEIGHT],...",
     .help = "agentic, code, chat or recommend, or a mix as in chat=3,code=1"},
    {"dataset", TG_OPT_TEXT, AT(dataset), .value_name = "FILE",
     .help = "Your own prompts or conversations: ShareGPT, JSONL, CSV or plain text"},
    {"shuffle", TG_OPT_FLAG, AT(shuffle), .help = "Send the dataset in a seeded random order"},
    {"trace", TG_OPT_TEXT, AT(trace), .value_name = "FILE",
     .help = "Replay arrivals and lengths: Mooncake, Azure, BurstGPT or a run folder"},
    {"image", TG_OPT_LIST, AT(images), .value_name = "FILE|URL", .conceal = conceal_image,
     .help = "An image for every request"},
    {"prefix-tokens", TG_OPT_COUNT, AT(prefix_tokens), .most = 1e7,
     .help = "Begin each prompt with a system message of this length"},
    {"cache", TG_OPT_CHOICE, AT(cache), .choices = tg_cache_mode_names, .initial = "warm",
     .help = "That prefix is new each time, always the same, or each for half of the run"},
    {"cache-control", TG_OPT_FLAG, AT(cache_control),
     .help = "Mark the prefix for providers that cache only what is marked"},
    {"seed", TG_OPT_COUNT, AT(seed), .initial = "0", .help = "Decides lengths, arrivals and shuffling"},
    {"salt", TG_OPT_COUNT, AT(salt),
     .help = "Decides the made-up text; new for each run, unless you give the one in a run.json"},
    {0},
};

static bool parse_length(const char *flag, const char *text, tg_spread *spread, tg_error *err) {
    if (tg_spread_parse(tg_slice_of(text), spread, err)) return true;
    tg_error_locate(err, "--%s", flag);
    return false;
}

static bool parse_profiles(const tg_texts *profiles, tg_profile_mix *mix, tg_error *err) {
    for (size_t i = 0; i < profiles->count; i++) {
        if (tg_profile_mix_add(mix, tg_slice_of(profiles->items[i]), err)) continue;
        tg_error_locate(err, "--profile");
        return false;
    }
    return true;
}

static bool check_workload(const tg_workload *workload, tg_error *err) {
    if (workload->prompt && !*workload->prompt)
        return tg_fail(err, TG_ERR_USAGE, "give it a text, or leave it out for made-up prompts", "--prompt is empty");
    if (workload->input_given && workload->prefix_tokens >= workload->input.low)
        return tg_fail(err, TG_ERR_USAGE,
                       "raise --input-tokens above --prefix-tokens, or leave it out for 128 more than the prefix",
                       "--input-tokens is the whole prompt, and %lld leaves no room after a prefix of %lld",
                       (long long)workload->input.low, (long long)workload->prefix_tokens);
    bool has_system_message = workload->prefix_tokens > 0;
    for (size_t i = 0; i < TG_PROFILE_COUNT; i++) {
        if (!tg_profiles[i].write_prompt || workload->mix.weights[i] == 0) continue;
        has_system_message = true;
        if (workload->input_given)
            return tg_fail(err, TG_ERR_USAGE, "leave it out; --prefix-tokens makes that prompt longer",
                           "--input-tokens does not apply to the %s profile, whose prompt has its own form",
                           tg_profiles[i].name);
    }
    return has_system_message || (!workload->marks_prefix && workload->cache != TG_CACHE_BOTH) ||
           tg_fail(err, TG_ERR_USAGE, "add --prefix-tokens, as in --prefix-tokens 2000",
                   "--cache and --cache-control need a prefix");
}

static bool load_images(const tg_texts *sources, tg_workload_files *files, tg_error *err) {
    files->image_urls = tg_alloc(sources->count, sizeof *files->image_urls);
    files->images = tg_alloc(sources->count, sizeof *files->images);
    files->image_count = sources->count;
    for (size_t i = 0; i < sources->count; i++) {
        if (!tg_image_load(sources->items[i], &files->image_urls[i], err)) return false;
        files->images[i] = tg_buf_slice(&files->image_urls[i]);
    }
    return true;
}

static void note_what_files_imply(const tg_workload *workload) {
    if (workload->prompt)
        tg_output_remark("note", "every request sends the same --prompt, so a prefix cache can flatter the result");
    const tg_dataset_facts *dataset = workload->dataset ? tg_dataset_describe(workload->dataset) : NULL;
    if (dataset && dataset->repeats)
        tg_output_remark("warning",
                         "%s of the dataset's %s samples repeat an earlier prompt, which a prefix cache answers sooner",
                         tg_show_count(dataset->repeats).text, tg_show_count(dataset->samples).text);
    const tg_trace_facts *trace = workload->trace ? tg_trace_describe(workload->trace) : NULL;
    if (trace && trace->rows_without_input)
        tg_output_remark("note", "%s rows of the trace have no input length and are sent with %lld tokens",
                         tg_show_count(trace->rows_without_input).text, (long long)workload->input.low);
    if (trace && trace->rows_without_output && !workload->output_given)
        tg_output_remark("note", "%s rows of the trace have no output length and ask for %lld tokens",
                         tg_show_count(trace->rows_without_output).text, (long long)workload->output.low);
}

static bool open_files(const tg_workload_settings *settings, tg_workload_files *files, tg_error *err) {
    tg_notes notes = {0};
    if (settings->dataset)
        files->dataset = (settings->for_recommender ? tg_dataset_open_sessions : tg_dataset_open)(
            settings->dataset, settings->shuffle, (uint64_t)settings->seed, &notes, err);
    if (settings->trace) files->trace = tg_trace_open(settings->trace, &notes, err);
    bool opened = (!settings->dataset || files->dataset) && (!settings->trace || files->trace);
    if (opened) tg_output_notes("note", &notes);
    tg_notes_deinit(&notes);
    return opened && load_images(&settings->images, files, err);
}

bool tg_workload_settings_apply(const tg_workload_settings *settings, const tg_arguments *arguments,
                                tg_workload_files *files, tg_workload *workload, tg_error *err) {
    *workload = (tg_workload){
        .prompt = settings->prompt,
        .input_given = tg_option_given(arguments, "input-tokens"),
        .output_given = tg_option_given(arguments, "output-tokens"),
        .prefix_tokens = tg_max(0, settings->prefix_tokens),
        .cache = (tg_cache_mode)settings->cache,
        .marks_prefix = settings->cache_control,
        .stream = !settings->no_stream,
        .exact_output = settings->exact_output,
        .seed = (uint64_t)settings->seed,
        .salt = settings->salt >= 0 ? (uint64_t)settings->salt : tg_salt_from(tg_random_entropy()),
    };
    if (!parse_length("input-tokens", settings->input_tokens, &workload->input, err) ||
        !parse_length("output-tokens", settings->output_tokens, &workload->output, err) ||
        !parse_profiles(&settings->profiles, &workload->mix, err) || !check_workload(workload, err) ||
        !open_files(settings, files, err))
        return false;
    workload->dataset = files->dataset;
    workload->trace = files->trace;
    workload->images = files->images;
    workload->image_count = files->image_count;
    note_what_files_imply(workload);
    return true;
}

void tg_workload_files_deinit(tg_workload_files *files) {
    if (files->dataset) tg_dataset_free(files->dataset);
    if (files->trace) tg_trace_free(files->trace);
    for (size_t i = 0; i < files->image_count; i++) tg_buf_deinit(&files->image_urls[i]);
    free(files->image_urls);
    free(files->images);
}
