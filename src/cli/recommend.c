#include <stdlib.h>

#include "base/clock.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/recommend_view.h"
#include "cli/relations.h"
#include "llm/call.h"
#include "llm/models.h"
#include "llm/recommend.h"
#include "recommend/trial.h"

typedef struct {
    tg_trial_order trial;
    tg_texts sets;
    const char *mode;
    tg_texts history, cart, candidates, exclude;
    const char *query, *user_id, *filter, *tier, *session;
    int64_t k, deadline_ns;
    bool full_history, explain, json;
} recommend_settings;

#define AT(member) .offset = offsetof(recommend_settings, member)

static const tg_option source_options[] = {
    {"config", TG_OPT_TEXT, AT(trial.config_path), .value_name = "FILE",
     .help = "A configuration of serve with a recommend section"},
    {"index", TG_OPT_TEXT, AT(trial.index_path), .value_name = "FILE", .help = "Or just an index"},
    {"url", TG_OPT_TEXT, AT(trial.url), .value_name = "URL", .conceal = tg_url_conceal,
     .help = "With --index, the model's server; without one, retrieval serves alone"},
    {"model", TG_OPT_TEXT, AT(trial.model), .value_name = "NAME", .help = "By default the server's only one"},
    {"api-key-env", TG_OPT_TEXT, AT(trial.api_key_env), .value_name = "NAME",
     .help = "The variable that holds that server's key"},
    {"mode", TG_OPT_TEXT, AT(mode), .value_name = "MODE", .help = "json, logprobs or rerank"},
    {"set", TG_OPT_LIST, AT(sets), .value_name = "KEY=VALUE",
     .help = "Any other key of the recommend section, as in candidates=10"},
    {0},
};

static const tg_option session_options[] = {
    {"history", TG_OPT_LIST, AT(history), .value_name = "ID,...", .help = "What the shopper has had, the oldest first"},
    {"cart", TG_OPT_LIST, AT(cart), .value_name = "ID,...", .help = "What is in the cart"},
    {"query", TG_OPT_TEXT, AT(query), .help = "What the shopper searched for"},
    {"user-id", TG_OPT_TEXT, AT(user_id), .value_name = "ID", .help = "A user whose history the index has"},
    {"candidates", TG_OPT_LIST, AT(candidates), .value_name = "ID,...", .help = "Rank only these"},
    {"exclude", TG_OPT_LIST, AT(exclude), .value_name = "ID,...", .help = "Leave these out"},
    {"filter", TG_OPT_TEXT, AT(filter), .value_name = "JSON", .help = "Conditions, as in '{\"in_stock\": true}'"},
    {"tier", TG_OPT_TEXT, AT(tier), .value_name = "NAME", .help = "A tier of the cascade"},
    {"full-history", TG_OPT_FLAG, AT(full_history), .help = "Use the cascade's long-context route"},
    {"k", TG_OPT_COUNT, AT(k), .positive = true, .most = TG_MOST_K, .help = "How many items"},
    {"deadline", TG_OPT_DURATION, AT(deadline_ns), .positive = true, .help = "In place of the configured one"},
    {"explain", TG_OPT_FLAG, AT(explain), .help = "Give a reason for each item"},
    {"session", TG_OPT_TEXT, AT(session), .value_name = "JSON",
     .help = "A whole request, or a line of a tasks file; the flags above win"},
    {0},
};

static const tg_option output_options[] = {
    {"json", TG_OPT_FLAG, AT(json), .help = "Print the reply, with the prompt and the model's words, as JSON"},
    {0},
};

static const tg_option_group groups[] = {
    {"Recommender", source_options, 0}, {"Session", session_options, 0}, {"Output", output_options, 0}, {0}};

static const tg_flag_relation relations[] = {
    {"config", .excludes = "index", .because = "each says which index to use"},
    {"url", .needs = "index"},
    {"model", .needs = "url"},
    {"api-key-env", .needs = "url"},
    {0},
};

static void put_ids(tg_writer *json, const char *name, const tg_texts *lists, const tg_index *index) {
    if (!lists->count) return;
    tg_put_array(json, name);
    for (size_t i = 0; i < lists->count; i++) {
        for (tg_slice rest = tg_slice_of(lists->items[i]), id; rest.len;) {
            tg_slice_cut(&rest, ',', &id);
            id = tg_slice_trim(id);
            if (!id.len) continue;
            tg_put_slice(json, NULL, id);
            if (tg_index_find(index, id) == TG_NO_ITEM)
                tg_output_remark("note", "--%s: the catalogue has no item \"%.*s\"", name, TG_SLICE_ARG(id));
        }
    }
    tg_put_array_end(json);
}

static void write_flags(const recommend_settings *settings, const tg_index *index, tg_buf *out) {
    tg_writer json = {.out = out};
    tg_put_object(&json, NULL);
    put_ids(&json, "history", &settings->history, index);
    put_ids(&json, "cart", &settings->cart, index);
    put_ids(&json, "candidates", &settings->candidates, index);
    put_ids(&json, "exclude", &settings->exclude, index);
    if (settings->query) tg_put_text(&json, "query", settings->query);
    if (settings->user_id) tg_put_text(&json, "user_id", settings->user_id);
    if (settings->filter) tg_put_raw(&json, "filter", tg_slice_of(settings->filter));
    if (settings->tier) tg_put_text(&json, "tier", settings->tier);
    if (settings->full_history) tg_put_bool(&json, "full_history", true);
    if (settings->explain) tg_put_bool(&json, "explain", true);
    if (settings->k > 0) tg_put_int(&json, "k", settings->k);
    if (settings->deadline_ns > 0) tg_put_ms(&json, "deadline_ms", settings->deadline_ns);
    tg_put_object_end(&json);
    if (settings->user_id && !tg_index_user_history(index, tg_slice_of(settings->user_id)).count)
        tg_output_remark("note", "--user-id: the index has no events of \"%s\"", settings->user_id);
}

typedef struct {
    tg_loop loop;
    tg_record *record;
} waiting;

static void on_done(void *user, tg_record *record, int64_t free_at_ns) {
    (void)free_at_ns;
    waiting *self = user;
    self->record = record;
    tg_loop_stop(&self->loop);
}

static tg_record *call_once(tg_endpoint *endpoint, const char *session, tg_error *err) {
    const int64_t beyond_any_deadline_ns = 700 * TG_SECOND;
    waiting self = {0};
    if (!tg_loop_init(&self.loop, err)) return NULL;
    tg_client client;
    tg_client_init(&client, &self.loop, endpoint);
    tg_request request = {.keep_answer = true, .own_body = tg_slice_of(session ? session : "{}")};
    tg_call *call = tg_call_new(&client, &request, on_done, &self);
    tg_call_begin(call, tg_now_ns(), beyond_any_deadline_ns);
    tg_call_send(call);
    tg_loop_run(&self.loop);
    tg_client_deinit(&client);
    tg_loop_deinit(&self.loop);
    return self.record;
}

static bool show(const recommend_settings *settings, const tg_trial *trial, tg_record *record, tg_error *err) {
    if (record->outcome != TG_OK)
        return tg_fail(err, record->status == 400 ? TG_ERR_USAGE : TG_ERR_RUN, NULL, "%s",
                       tg_buf_str(&record->error_message));
    tg_buf text = {0};
    if (settings->json)
        tg_buf_printf(&text, "%s\n", tg_buf_str(&record->answer));
    else
        tg_write_recommendation(record, tg_trial_index(trial), &text);
    tg_output_result(&text);
    return true;
}

static bool ask(const recommend_settings *settings, const tg_trial *trial, tg_error *err) {
    tg_buf flags = {0};
    write_flags(settings, tg_trial_index(trial), &flags);
    tg_endpoint_settings where = {.url = tg_trial_url(trial),
                                  .api = tg_recommend_dialect.name,
                                  .withholds_usual_key = true,
                                  .extra_body = tg_buf_str(&flags)};
    tg_endpoint endpoint;
    tg_record *record = tg_endpoint_init(&endpoint, &where, err) ? call_once(&endpoint, settings->session, err) : NULL;
    bool shown = record && show(settings, trial, record, err);
    if (record) tg_record_free(record);
    tg_endpoint_deinit(&endpoint);
    tg_buf_deinit(&flags);
    return shown;
}

static bool check_object(const char *flag, const char *text, const char *example, tg_error *err) {
    tg_slice json = tg_slice_trim(tg_slice_of(text));
    if (!text || (tg_slice_starts(json, TG_LIT("{")) && tg_json_valid(json))) return true;
    tg_error_set(err, TG_ERR_USAGE, NULL, "--%s is not a JSON object", flag);
    tg_error_advise(err, "write it as in --%s '%s'", flag, example);
    return false;
}

static bool check(const recommend_settings *settings, const tg_arguments *arguments, tg_error *err) {
    if (!settings->trial.config_path && !settings->trial.index_path)
        return tg_fail(err, TG_ERR_USAGE, "add --index FILE, which tailgate index builds, or --config FILE",
                       "no index is named");
    for (size_t i = 0; i < settings->sets.count; i++)
        if (!strchr(settings->sets.items[i], '='))
            return tg_fail(err, TG_ERR_USAGE, "write it as in --set candidates=10", "--set takes KEY=VALUE");
    return tg_check_relations(relations, arguments, err) &&
           check_object("filter", settings->filter, "{\"in_stock\": true}", err) &&
           check_object("session", settings->session, "{\"cart\": [\"A17\"]}", err);
}

/* The order borrows the model's name from the endpoint. */
static bool find_model(tg_trial_order *order, tg_endpoint *server, tg_error *err) {
    if (!order->url || order->model) return true;
    tg_endpoint_settings settings = {.url = order->url, .api_key_env = order->api_key_env};
    bool found = tg_endpoint_init(server, &settings, err) && tg_origin_resolve(&server->origin, err) &&
                 tg_endpoint_find_model(server, err);
    order->model = server->target.model;
    return found;
}

static tg_trial *start(const recommend_settings *settings, tg_error *err) {
    size_t count = settings->sets.count;
    tg_override *overrides = tg_alloc(count + 2, sizeof *overrides);
    for (size_t i = 0; i < count; i++) {
        const char *set = settings->sets.items[i], *equals = strchr(set, '=');
        overrides[i] = (tg_override){tg_slice_dup(tg_slice_between(set, equals)), equals + 1};
    }
    if (settings->mode) overrides[count] = (tg_override){"mode", settings->mode};
    tg_trial_order order = settings->trial;
    order.overrides = overrides;
    order.shows_prompts = true;
    tg_endpoint server = {0};
    tg_trial *trial = find_model(&order, &server, err) ? tg_trial_start(&order, err) : NULL;
    tg_endpoint_deinit(&server);
    for (size_t i = 0; i < count; i++) free((char *)overrides[i].key);
    free(overrides);
    return trial;
}

static tg_exit run(void *untyped, const tg_arguments *arguments, tg_error *err) {
    const recommend_settings *settings = untyped;
    tg_trial *trial = check(settings, arguments, err) ? start(settings, err) : NULL;
    bool answered = trial && ask(settings, trial, err);
    tg_trial_stop(trial);
    return answered ? TG_EXIT_OK : tg_exit_for(err);
}

const tg_command tg_recommend_command = {
    .name = "recommend",
    .summary = "Try one shopper's session, and see the prompt, the model's reply and the ranking",
    .usage = "--index FILE | --config FILE [flags]",
    .examples = "tailgate recommend --index shop.idx --cart 22423,22699 --explain\n"
                "tailgate recommend --index shop.idx --query 'tea cups' --url http://127.0.0.1:8000/v1 --deadline 30s\n"
                "tailgate recommend --config gateway.yaml --user-id 17850 --json\n",
    .groups = groups,
    .settings_size = sizeof(recommend_settings),
    .run = run,
};
