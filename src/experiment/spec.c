#include "experiment/spec.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/secret.h"
#include "base/text.h"
#include "base/units.h"
#include "experiment/prompt.h"
#include "llm/endpoint_keys.h"
#include "run/manifest.h"

enum { MOST_CONCURRENCY = 10000, MOST_REQUESTS = 100000000, FEWEST_IN_A_TRIAL = 50, ROUNDS_IN_A_TRIAL = 4 };

/* A list's items, or else the node itself. */
static size_t item_count(const tg_yaml_node *node) { return node->kind == TG_YAML_LIST ? node->count : 1; }
static const tg_yaml_node *item_at(const tg_yaml_node *node, size_t index) {
    return node->kind == TG_YAML_LIST ? node->items[index] : node;
}

static bool read_rule(const tg_yaml_node *node, tg_rule *rule, tg_error *err) {
    if (node->kind != TG_YAML_SCALAR) return tg_fail(err, TG_ERR_USAGE, NULL, "this is not a rule");
    return tg_rule_parse_acceptance(tg_slice_of(node->text), rule, err) &&
           (!rule->milestone[0] || tg_fail(err, TG_ERR_USAGE, "use e2e or ttft", "an experiment has no milestones"));
}

static bool read_rules(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_rules *rules = field;
    free(rules->items);
    *rules = (tg_rules){tg_alloc(item_count(node), sizeof(tg_rule)), item_count(node), item_count(node)};
    for (size_t i = 0; i < rules->count; i++)
        if (!read_rule(item_at(node, i), &rules->items[i], reader->err))
            return tg_keys_blame(reader, item_at(node, i), key->name);
    if (rules->count) return true;
    tg_error_set(reader->err, TG_ERR_USAGE, NULL, "it has no rule");
    return tg_keys_blame(reader, node, key->name);
}

static bool read_confidence(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    return tg_key_share(reader, key, node, field) &&
           (tg_is_confidence(*(double *)field) ||
            tg_fail(reader->err, TG_ERR_USAGE, NULL, "it must be 0, or between 0.5 and 1"));
}

static bool read_preference(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    *(bool *)field = strcmp(node->text, "cheapest") == 0;
    return *(bool *)field || strcmp(node->text, "fastest") == 0 ||
           tg_fail(reader->err, TG_ERR_USAGE, NULL, "it must be fastest or cheapest");
}

static bool read_amount(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    return tg_parse_number(tg_slice_of(node->text), field, reader->err) &&
           (*(double *)field > 0 || tg_fail(reader->err, TG_ERR_USAGE, NULL, "it must be more than 0"));
}

static bool read_price(tg_config_reader *reader, const tg_yaml_node *node, tg_price *price) {
    tg_buf text = {0};
    tg_buf_add_str(&text, node->text);
    for (size_t i = 0; node->kind == TG_YAML_MAPPING && i < node->count; i += 2)
        tg_buf_printf(&text, "%s%s=%s", i ? "," : "", node->items[i]->text, node->items[i + 1]->text);
    bool valid = tg_price_parse(tg_buf_slice(&text), price, reader->err);
    tg_buf_deinit(&text);
    if (valid && isnan(price->input) != isnan(price->output))
        valid = tg_fail(reader->err, TG_ERR_USAGE, "give both; 0 is for free", "it has only one of in and out");
    if (!valid && strstr(reader->err->remedy, "--price")) *reader->err->remedy = '\0';
    return valid || tg_keys_blame(reader, node, "price");
}

static bool read_prices(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    tg_prices *prices = field;
    bool is_by_name = node->kind == TG_YAML_MAPPING && node->count && node->items[1]->kind == TG_YAML_MAPPING;
    prices->count = is_by_name ? node->count / 2 : 1;
    prices->items = tg_alloc(prices->count, sizeof *prices->items);
    for (size_t i = 0; i < prices->count; i++) {
        prices->items[i].name = is_by_name ? node->items[2 * i]->text : NULL;
        if (!read_price(reader, is_by_name ? node->items[2 * i + 1] : node, &prices->items[i].price)) return false;
    }
    return true;
}

static int compare_counts(const void *a, const void *b) {
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

static bool read_loads(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_sweep *sweep = field;
    bool valid = (item_count(node) >= 1 && item_count(node) <= TG_MOST_LOADS) ||
                 tg_fail(reader->err, TG_ERR_USAGE, NULL, "it takes 1 to %d values", TG_MOST_LOADS);
    for (; valid && sweep->count < item_count(node); sweep->count++)
        valid = tg_key_count(reader, key, item_at(node, sweep->count), &sweep->concurrency[sweep->count]);
    qsort(sweep->concurrency, sweep->count, sizeof *sweep->concurrency, compare_counts);
    for (size_t i = 1; valid && i < sweep->count; i++)
        valid = sweep->concurrency[i] > sweep->concurrency[i - 1] ||
                tg_fail(reader->err, TG_ERR_USAGE, NULL, "%d is there twice", (int)sweep->concurrency[i]);
    return valid || tg_keys_blame(reader, node, key->name);
}

static bool read_section(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_keys_set_initial(reader, key->members, field);
    return tg_key_section(reader, key, node, field);
}

#define COMMAND(member) offsetof(tg_user_command, member)
static const tg_config_key step_keys[] = {
    {"command", tg_key_text, COMMAND(command), .example = "./search.py", .is_required = true},
    {"timeout", tg_key_duration, COMMAND(timeout_ns), .example = "5s", .initial = "60s", .least = TG_MS},
    {"copies", tg_key_count, COMMAND(copies), .example = "8", .least = 1, .most = TG_MOST_COPIES},
    {0},
};
static const tg_config_key setting_keys[] = {
    {"command", tg_key_text, COMMAND(command), .example = "./serve.sh", .is_required = true},
    {"timeout", tg_key_duration, COMMAND(timeout_ns), .example = "20m", .initial = "10m", .least = TG_MS},
    {0},
};
static const tg_config_key limit_keys[] = {
    {"time", tg_key_duration, offsetof(tg_run_limits, time_ns), .example = "30m", .least = TG_MS},
    {"spend", read_amount, offsetof(tg_run_limits, spend), .example = "5"},
    {"calls", tg_key_count, offsetof(tg_run_limits, calls), .example = "20000", .least = 1},
    {0},
};
static const tg_config_key sweep_keys[] = {
    {"requests", tg_key_count, offsetof(tg_sweep, requests), .example = "300", .least = 1, .most = MOST_REQUESTS},
    {"concurrency", read_loads, 0, .example = "[10, 50]", .takes_parts = true, .least = 1, .most = MOST_CONCURRENCY},
    {"trials", tg_key_count, offsetof(tg_sweep, trials), .example = "3", .initial = "3", .least = 1, .most = 1000},
    {0},
};

#define AT(member) offsetof(tg_spec, member)
static const tg_config_key keys[] = {
    {"url", tg_key_constant, AT(grid), .example = "http://127.0.0.1:8000/v1", .takes_parts = true},
    {"api", tg_key_text, AT(endpoint.api), .example = "messages"},
    {"api_key_env", tg_key_text, AT(endpoint.api_key_env), .example = "OPENAI_API_KEY"},
    {"headers", tg_key_headers, AT(endpoint.headers), .example = "{X-Team: search}", .takes_parts = true},
    {"cacert", tg_key_file, AT(endpoint.origin.ca_file), .example = "ca.pem"},
    {"insecure", tg_key_flag, AT(endpoint.origin.insecure), .example = "true"},
    {"recommend", tg_key_file, AT(recommend), .example = "gateway.yaml"},
    {"dataset", tg_key_file, AT(dataset), .example = "tasks.jsonl", .is_required = true},
    {"model", tg_key_constant, AT(grid), .example = "small", .takes_parts = true},
    {"prompt", tg_key_constant, AT(grid), .example = "\"Answer: {{question}}\"", .takes_parts = true},
    {"system", tg_key_constant, AT(grid), .example = "\"Be brief.\"", .takes_parts = true},
    {"request", tg_key_constant, AT(grid), .example = "{temperature: 0}", .takes_parts = true},
    {"grid", tg_key_grid, AT(grid), .example = "{model: [large, small]}", .takes_parts = true},
    {"auto", tg_key_auto, AT(grid), .example = "{depth: [1, 5]}", .takes_parts = true},
    {"max_tokens", tg_key_count, AT(max_tokens), .example = "256", .initial = "1024", .least = 1, .most = INT32_MAX},
    {"stream", tg_key_flag, AT(stream), .example = "false", .initial = "true"},
    {"timeout", tg_key_duration, AT(timeout_ns), .example = "30s", .initial = "60s", .least = TG_MS},
    {"retrieve", read_section, AT(retrieve), .example = "./search.py", .members = step_keys},
    {"check", read_section, AT(check), .example = "./check.py", .members = step_keys},
    {"setup", read_section, AT(setup), .example = "./start.sh", .members = setting_keys},
    {"teardown", read_section, AT(teardown), .example = "./stop.sh", .members = setting_keys},
    {"score", tg_key_score, AT(scoring), .example = "{exact: answer}", .is_required = true, .takes_parts = true},
    {"accept", read_rules, AT(terms.rules), .example = "[quality>=0.9, e2e.p95<=300ms]",
     .initial = "quality>=baseline-0.02", .takes_parts = true},
    {"confidence", read_confidence, AT(terms.confidence), .example = "0.99", .initial = "0.95"},
    {"prefer", read_preference, AT(terms.prefers_cheapest), .example = "cheapest"},
    {"shards", tg_key_count, AT(terms.shards), .example = "10", .initial = "10", .least = 1, .most = 10000},
    {"seed", tg_key_count, AT(terms.seed), .example = "7", .initial = "1", .most = (1LL << 53) - 1},
    {"concurrency", tg_key_count, AT(concurrency), .example = "8", .initial = "4", .least = 1,
     .most = MOST_CONCURRENCY},
    {"price", read_prices, AT(prices), .example = "{large: {in: 3, out: 15}}", .takes_parts = true},
    {"limits", read_section, AT(limits), .example = "{time: 30m, spend: 5, calls: 20000}", .members = limit_keys},
    {"validate", read_section, AT(terms.sweep), .example = "{concurrency: [10, 50], requests: 300}",
     .members = sweep_keys},
    {0},
};

bool tg_spec_blame(const tg_spec *spec, const char *key, tg_error *err) {
    tg_error_locate(err, "%s", key);
    return tg_yaml_blame(&spec->source, tg_keys_member(spec->source.root, key), err);
}

const tg_price *tg_spec_price(const tg_spec *spec, const char *variant, const char *model) {
    const tg_price *found = NULL;
    for (size_t i = 0; i < spec->prices.count; i++) {
        const tg_named_price *each = &spec->prices.items[i];
        if (!each->name || (variant && strcmp(each->name, variant) == 0)) return &each->price;
        if (model && strcmp(each->name, model) == 0) found = &each->price;
    }
    return found;
}

void tg_spec_add_placeholders(tg_spec *spec, tg_texts *names) {
    for (size_t kind = TG_AXIS_PROMPT; kind <= TG_AXIS_SYSTEM; kind++) {
        const tg_axis *axis = &spec->grid.axes[kind];
        for (size_t i = 0; i < axis->count; i++) {
            tg_slice rest = tg_slice_of(axis->choices[i].text), before, name;
            while (tg_next_placeholder(&rest, &before, &name)) {
                tg_texts_add(&spec->owned, tg_slice_dup(name));
                tg_texts_add(names, spec->owned.items[spec->owned.count - 1]);
            }
        }
    }
}

/* A command may use any variable, so with one only a slip for a key that the file lacks is known to be unused. */
static bool check_variable(const tg_spec *spec, const tg_axis *axis, const tg_texts *placeholders, tg_error *err) {
    if (!axis->node) {
        tg_error_set(err, TG_ERR_USAGE, "give it a first value under grid", "the grid has no variable %s", axis->key);
        return tg_spec_blame(spec, "auto", err);
    }
    tg_nearest own = {.typed = tg_slice_of(axis->key)}, placeholder = own;
    for (size_t i = 0; i < placeholders->count; i++) {
        if (strcmp(placeholders->items[i], axis->key) == 0) return true;
        tg_nearest_offer(&placeholder, placeholders->items[i]);
    }
    for (size_t kind = 0; kind < TG_AXIS_URL; kind++)
        if (!spec->grid.axes[kind].choices[0].node && strcmp(axis->key, "mode") != 0)
            tg_nearest_offer(&own, spec->grid.axes[kind].key);
    if (!own.best && (spec->retrieve.command || spec->check.command || spec->setup.command)) return true;
    tg_error_set(err, TG_ERR_USAGE, NULL, "nothing uses the variable \"%s\"", axis->key);
    if (own.best || placeholder.best)
        tg_error_advise(err, "did you mean %s?", own.best ? own.best : placeholder.best);
    else
        tg_error_advise(
            err, "put {{%s}} in a prompt; a field of the request belongs under request, as in request: {%s: [...]}",
            axis->key, axis->key);
    tg_error_locate(err, "grid");
    return tg_yaml_blame(&spec->source, axis->node, err);
}

static bool check_variables(tg_spec *spec, tg_error *err) {
    tg_texts placeholders = {0};
    tg_spec_add_placeholders(spec, &placeholders);
    bool valid = true;
    for (const tg_axis *axis = spec->grid.axes; valid && axis < spec->grid.axes + spec->grid.count; axis++)
        valid = axis->kind != TG_AXIS_VARIABLE || check_variable(spec, axis, &placeholders, err);
    free((void *)placeholders.items);
    return valid;
}

static bool settle_sweep(tg_spec *spec, tg_error *err) {
    tg_sweep *sweep = &spec->terms.sweep;
    if (!sweep->trials) return true;
    if (!sweep->count) sweep->concurrency[sweep->count++] = spec->concurrency;
    int64_t highest = sweep->concurrency[sweep->count - 1],
            usual = tg_max(FEWEST_IN_A_TRIAL, ROUNDS_IN_A_TRIAL * highest);
    for (const tg_rule *rule = spec->terms.rules.items; rule < spec->terms.rules.items + spec->terms.rules.count;
         rule++)
        if (rule->stat != TG_STAT_QUALITY) usual = tg_max(usual, tg_rule_request_budget(rule) / 3 / sweep->trials);
    if (!sweep->requests) sweep->requests = usual;
    if (sweep->requests >= highest) return true;
    tg_error_set(err, TG_ERR_USAGE, "raise requests", "a trial of %d requests cannot reach a concurrency of %d",
                 (int)sweep->requests, (int)highest);
    return tg_spec_blame(spec, "validate", err);
}

/* A rule that no call can decide would leave every candidate undecided, after the last call. */
static bool check_rules(const tg_spec *spec, tg_error *err) {
    const tg_rules *rules = &spec->terms.rules;
    for (const tg_rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
        if (rule->metric && rule->metric->needs_stream && (!spec->stream || spec->recommend))
            tg_error_set(err, TG_ERR_USAGE, "use e2e", "%s needs replies that are streamed", rule->text);
        else if (tg_rule_is_rate(rule, "llm_served_rate") && !spec->recommend)
            tg_error_set(err, TG_ERR_USAGE, "use error_rate", "%s needs a recommender", rule->text);
        else
            continue;
        return tg_spec_blame(spec, "accept", err);
    }
    return true;
}

static bool check_relations(tg_spec *spec, tg_error *err) {
    if (spec->teardown.command && !spec->setup.command) {
        tg_error_set(err, TG_ERR_USAGE, "add setup, or leave it out", "there is no setup to undo");
        return tg_spec_blame(spec, "teardown", err);
    }
    spec->grid.takes_any_variable = spec->recommend;
    if (spec->recommend) return true;
    tg_choice *prompt = &spec->grid.axes[TG_AXIS_PROMPT].choices[0];
    if (!prompt->text) prompt->text = "{{prompt}}";
    return check_variables(spec, err);
}

static void settle_terms(tg_spec *spec) {
    tg_terms *terms = &spec->terms;
    const char *slash = strrchr(spec->source.path, '/'), *file = slash ? slash + 1 : spec->source.path;
    const char *dot = strrchr(file, '.');
    tg_safe_copy(dot && dot > file ? tg_slice_between(file, dot) : tg_slice_of(file), terms->name, sizeof terms->name);
    terms->has_check = spec->check.command;
    for (size_t i = 0; i < spec->scoring.count; i++)
        tg_texts_add(&terms->scorers, tg_strdup(spec->scoring.items[i].name));
}

bool tg_spec_load(tg_spec *spec, const char *path, tg_error *err) {
    *spec = (tg_spec){0};
    tg_grid_init(&spec->grid);
    if (!tg_yaml_load(&spec->source, path, err)) return false;
    if (!spec->source.root)
        return tg_fail(err, TG_ERR_USAGE, "docs/experiments.md has an example", "%s: the file is empty", path);
    tg_config_reader reader = tg_spec_reader(spec, err);
    tg_keys_set_initial(&reader, keys, spec);
    if (!tg_keys_read(&reader, keys, "the experiment", spec->source.root, spec)) return false;
    tg_buf folder = {0};
    tg_yaml_add_path(&spec->source, ".", &folder);
    spec->folder = tg_keys_keep(&reader, &folder);
    settle_terms(spec);
    return check_relations(spec, err) && check_rules(spec, err) && settle_sweep(spec, err);
}

void tg_spec_deinit(tg_spec *spec) {
    tg_terms_deinit(&spec->terms);
    tg_grid_deinit(&spec->grid);
    tg_scoring_deinit(&spec->scoring);
    free((void *)spec->endpoint.headers.items);
    free(spec->prices.items);
    tg_texts_free_all(&spec->owned);
    tg_yaml_deinit(&spec->source);
}
