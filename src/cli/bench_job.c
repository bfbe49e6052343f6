#include "cli/bench_job.h"

#include <math.h>

#include "base/secret.h"
#include "cli/output.h"
#include "cli/relations.h"
#include "llm/models.h"
#include "run/groups.h"

#define AT(member) .offset = offsetof(tg_bench_settings, member)

const tg_option tg_run_options[] = {
    {"out", TG_OPT_TEXT, AT(out), .value_name = "FOLDER", .help = "The run folder; by default a new one under runs/"},
    {"label", TG_OPT_LIST, AT(labels), .value_name = "KEY=VALUE", .help = "A label for the run and its records"},
    {"server-metrics", TG_OPT_LIST, AT(metrics_urls), .value_name = "URL", .conceal = tg_url_conceal,
     .help = "Sample this Prometheus page of vLLM, SGLang, llama.cpp or DCGM during the run"},
    {"price", TG_OPT_LIST, AT(prices), .value_name = "KIND=PRICE,...",
     .help = "For a million tokens, as in in=3,cached=0.3,cache_write=3.75,out=15; or request=0.002"},
    {"max-cost", TG_OPT_NUMBER, AT(max_cost), .value_name = "AMOUNT", .positive = true,
     .help = "Stop before the run, warm-up included, can cost more"},
    {"yes", TG_OPT_FLAG, AT(yes), .help = "Agree to a plan above two million tokens with a key on a public host"},
    {"dry-run", TG_OPT_FLAG, AT(dry_run),
     .help = "Show sample requests and the expected tokens and cost, and send nothing"},
    {0},
};

const tg_option_group tg_bench_groups[] = {TG_BENCH_GROUPS, {0}};

static const char one_source[] = "each says what the prompts are", own_length[] = "those prompts have their own length";
static const tg_flag_relation relations[] = {
    {"prompt", .excludes = "dataset", .because = one_source},
    {"prompt", .excludes = "trace", .because = one_source},
    {"prompt", .excludes = "profile", .because = one_source},
    {"dataset", .excludes = "trace", .because = one_source},
    {"dataset", .excludes = "profile", .because = one_source},
    {"trace", .excludes = "profile", .because = one_source},
    {"prompt", .excludes = "input-tokens", .because = own_length},
    {"dataset", .excludes = "input-tokens", .because = own_length},
    {"trace", .excludes = "input-tokens", .because = own_length},
    {"trace", .excludes = "prefix-tokens", .because = "a trace says which prefixes are shared"},
    {"trace", .excludes = "rate", .because = "a trace has its own arrivals, which --speed scales"},
    {"arrival", .needs = "rate"},
    {"burstiness", .needs = "rate"},
    {"speed", .needs = "trace"},
    {"shuffle", .needs = "dataset"},
    {"cache", .needs = "prefix-tokens"},
    {"cold-trials", .needs = "cold-start"},
    {"cold-timeout", .needs = "cold-start"},
    {"max-cost", .needs = "price"},
    {"shard", .excludes = "cold-start", .because = "each shard would restart the server under the others"},
    {0},
};

static bool choose_arrival(tg_bench_job *job, tg_error *err) {
    if (!tg_option_given(job->arguments, "burstiness") || job->plan.load.arrival == TG_ARRIVAL_GAMMA) return true;
    job->plan.load.arrival = TG_ARRIVAL_GAMMA;
    return !tg_option_given(job->arguments, "arrival") ||
           tg_fail(err, TG_ERR_USAGE, "use --arrival gamma", "--burstiness is the shape of gamma arrivals only");
}

static bool run_sets_label(const tg_bench_plan *plan, tg_slice key) {
    const tg_workload *workload = &plan->workload;
    return (tg_slice_eq(key, TG_LIT(TG_LABEL_PROFILE)) && workload->mix.total > 0) ||
           (tg_slice_eq(key, TG_LIT(TG_LABEL_CACHE)) && workload->prefix_tokens) ||
           (tg_slice_eq(key, TG_LIT(TG_LABEL_STAGE)) && tg_load_levels(&plan->load)->count > 1) ||
           (tg_slice_eq(key, TG_LIT(TG_LABEL_TURN)) && tg_workload_has_conversations(workload));
}

static tg_slice label_key(const char *label) { return (tg_slice){label, strcspn(label, "=")}; }

static bool check_label(const tg_bench_job *job, size_t index, tg_error *err) {
    const char *const *labels = job->settings->labels.items;
    tg_slice key = label_key(labels[index]);
    if (!key.len || !labels[index][key.len])
        return tg_fail(err, TG_ERR_USAGE, "write it as in --label gpu=h100", "--label \"%s\" is not KEY=VALUE",
                       labels[index]);
    if (run_sets_label(&job->plan, key))
        return tg_fail(err, TG_ERR_USAGE, "choose another key", "--label %.*s is set by this run for each request",
                       TG_SLICE_ARG(key));
    for (size_t i = 0; i < index; i++)
        if (tg_slice_eq(label_key(labels[i]), key))
            return tg_fail(err, TG_ERR_USAGE, "give each key once", "--label %.*s is given twice", TG_SLICE_ARG(key));
    return true;
}

static bool set_labels(tg_bench_job *job, tg_error *err) {
    const tg_texts *labels = &job->settings->labels;
    if (!labels->count) return true;
    tg_writer writer = {.out = &job->run.manifest.labels};
    tg_put_object(&writer, NULL);
    for (size_t i = 0; i < labels->count; i++) {
        if (!check_label(job, i, err)) return false;
        tg_slice key = label_key(labels->items[i]);
        tg_buf name = {0}, value = {0};
        tg_secret_add_redacted(&name, key);
        tg_secret_add_redacted(&value, tg_slice_of(labels->items[i] + key.len + 1));
        tg_put_key(&writer, tg_buf_slice(&name));
        tg_put_slice(&writer, NULL, tg_buf_slice(&value));
        tg_buf_deinit(&name);
        tg_buf_deinit(&value);
    }
    tg_put_object_end(&writer);
    return true;
}

bool tg_price_from_flags(const tg_texts *prices, tg_price *price, tg_error *err) {
    tg_buf joined = {0};
    for (size_t i = 0; i < prices->count; i++) tg_buf_printf(&joined, "%s%s", i ? "," : "", prices->items[i]);
    bool valid = tg_price_parse(tg_buf_slice(&joined), price, err);
    if (!valid) tg_error_locate(err, "--price");
    tg_buf_deinit(&joined);
    if (valid && isnan(price->input) != isnan(price->output))
        tg_output_remark("note", "--price has no %s, so those tokens count as free",
                         isnan(price->input) ? "in" : "out");
    return valid;
}

static bool set_price(tg_bench_job *job, tg_error *err) {
    if (!job->settings->prices.count) return true;
    job->spend.limit = job->settings->max_cost;
    job->plan.spend = &job->spend;
    return tg_price_from_flags(&job->settings->prices, &job->spend.price, err);
}

static bool set_workload(tg_bench_job *job, tg_error *err) {
    const tg_bench_settings *settings = job->settings;
    if (settings->shared_workload) job->plan.workload = *settings->shared_workload;
    tg_workload_settings workload = settings->workload;
    workload.for_recommender = tg_endpoint_is_recommender(&settings->endpoint);
    if (workload.for_recommender && !workload.dataset && !workload.prompt)
        return tg_fail(err, TG_ERR_USAGE, "add --dataset with one request on each line, as in {\"cart\": [\"A17\"]}",
                       "a recommender needs sessions of its own catalogue, which cannot be made up");
    return settings->shared_workload ||
           tg_workload_settings_apply(&workload, job->arguments, &job->files, &job->plan.workload, err);
}

/* A dataset may name its API and its model. The command line wins. */
static bool open_endpoint(tg_bench_job *job, tg_error *err) {
    tg_endpoint_settings settings = job->settings->endpoint;
    const tg_dataset_facts *facts = job->plan.workload.dataset ? tg_dataset_describe(job->plan.workload.dataset) : NULL;
    const tg_dialect *named = facts && facts->api_path ? tg_dialect_of_path(tg_slice_of(facts->api_path)) : NULL;
    if (named && !settings.api && settings.url &&
        !tg_dialect_of_path((tg_slice){settings.url, strcspn(settings.url, "?")}))
        settings.api = named->name;
    job->plan.workload.takes_sample_model = facts && facts->first_model && !settings.model;
    if (job->plan.workload.takes_sample_model) settings.model = facts->first_model;
    if (!tg_endpoint_init(&job->endpoint, &settings, err)) return false;
    return !named || named == job->endpoint.dialect ||
           tg_fail(err, TG_ERR_USAGE, "use that API, or a dataset of plain prompts or messages",
                   "the dataset holds requests for the %s API, and the endpoint is %s", named->name,
                   job->endpoint.dialect->name);
}

/* Messages with tool calls and the like go out as they are written, which only an API with `messages` can read. */
static bool check_own_messages(const tg_bench_job *job, tg_error *err) {
    const tg_dataset *dataset = job->files.dataset;
    const tg_dialect *api = job->endpoint.dialect;
    if (!dataset || !tg_dataset_describe(dataset)->own_bodies || api == &tg_chat_dialect ||
        api == &tg_messages_dialect || api->custom)
        return true;
    tg_sample sample = {0};
    bool fits = true;
    for (int64_t i = 0; fits && i < tg_dataset_count(dataset); i++)
        fits = tg_dataset_read(dataset, i, &sample, err) &&
               (!tg_json_find(sample.turns[0].own_body, TG_LIT("messages")).len ||
                tg_fail(err, TG_ERR_USAGE, "use --api chat, or keep to messages with a role and a text",
                        "%s:%lld: these messages cannot be put into a request of the %s API",
                        job->settings->workload.dataset, (long long)sample.line, api->name));
    tg_sample_deinit(&sample);
    return fits;
}

static bool check_endpoint_can(const tg_bench_job *job, tg_error *err) {
    const tg_workload *workload = &job->plan.workload;
    const tg_dialect *api = job->endpoint.dialect;
    if (workload->image_count && !api->takes_images)
        return tg_fail(err, TG_ERR_USAGE, "use chat, responses or messages", "--image: the %s API takes no images",
                       api->name);
    if (workload->exact_output && !tg_endpoint_holds_output(&job->endpoint))
        tg_output_remark("note",
                         "this endpoint takes no request to hold the output length, so --exact-output is not sent");
    const tg_rules *rules = &job->run.manifest.rules;
    for (const tg_rule *rule = rules->items; rule && rule < rules->items + rules->count; rule++) {
        if (rule->milestone[0] && !tg_endpoint_has_milestone(&job->endpoint, tg_slice_of(rule->milestone)))
            return tg_fail(err, TG_ERR_USAGE, "declare it with --api custom and --milestone NAME=MATCH",
                           "--slo: there is no milestone named \"%s\"", rule->milestone);
        if (rule->metric && rule->metric->needs_stream && !(workload->stream && api->generates))
            tg_output_remark("warning", "%s needs streamed replies, so it has nothing to measure and cannot pass",
                             rule->text);
    }
    return true;
}

static bool set_metrics(tg_bench_job *job, tg_error *err) {
    const tg_bench_settings *settings = job->settings;
    if (!settings->metrics_urls.count) return true;
    job->plan.metrics = &job->metrics;
    return tg_metrics_sources_init(&job->metrics, &settings->metrics_urls, &job->endpoint, &settings->endpoint.origin,
                                   err);
}

bool tg_bench_job_init(tg_bench_job *job, const tg_bench_settings *settings, const tg_arguments *arguments,
                       tg_error *err) {
    *job = (tg_bench_job){.command_name = "bench", .settings = settings, .arguments = arguments};
    job->plan = (tg_bench_plan){.endpoint = &job->endpoint, .progress = &job->progress, .out = settings->out};
    tg_run_init(&job->run);
    /* The demo makes jobs, with the default limits, while its servers' threads read them. */
    if (memcmp(&tg_limits, &settings->limits, sizeof tg_limits) != 0) tg_limits = settings->limits;
    bool valid = tg_check_relations(relations, arguments, err) &&
                 tg_judging_apply(&settings->judging, &job->run.manifest, err) && set_price(job, err) &&
                 tg_bench_job_place(job, err) && set_workload(job, err) &&
                 tg_load_settings_apply(&settings->load, &job->plan, err) && choose_arrival(job, err) &&
                 open_endpoint(job, err) && check_endpoint_can(job, err) && check_own_messages(job, err) &&
                 set_labels(job, err) && set_metrics(job, err);
    if (valid) tg_bench_settle_count(&job->plan, &job->run.manifest);
    return valid && tg_bench_job_deal(job, err);
}

void tg_bench_job_deinit(tg_bench_job *job) {
    tg_run_deinit(&job->run);
    tg_buf_deinit(&job->shards_folder);
    tg_buf_deinit(&job->own_folder);
    tg_metrics_sources_deinit(&job->metrics);
    tg_endpoint_deinit(&job->endpoint);
    tg_workload_files_deinit(&job->files);
}

bool tg_bench_job_find_endpoint(tg_bench_job *job, tg_error *err) {
    if (!tg_bench_job_check_size(job, err) || !tg_origin_resolve(&job->endpoint.origin, err)) return false;
    if (tg_endpoint_find_model(&job->endpoint, err)) return true;
    if (job->plan.cold_start.command && err->kind == TG_ERR_RUN)
        tg_error_advise(err, "with --cold-start and a server that is not up yet, name the model with --model");
    return false;
}

bool tg_bench_job_run(tg_bench_job *job, tg_error *err) {
    if (!tg_bench_job_find_endpoint(job, err)) return false;
    tg_bench_job_describe(job);
    return tg_bench_run(&job->plan, &job->run, err);
}
