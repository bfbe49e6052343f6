/* Reads the `score` key. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/units.h"
#include "experiment/score_parts.h"
#include "llm/match.h"

static const char *const kind_names[TG_SCORE_KINDS] = {"exact", "contains", "regex",  "json",    "mrr",
                                                       "map",   "ndcg",     "recall", "command", "judge"};
static const char example[] = "write it as in score: {exact: answer}; the scorers are exact, contains, regex, json, "
                              "mrr, map, ndcg, recall, command and judge";

static bool check_field_name(const char *name, tg_error *err) {
    if (!*name) return tg_fail(err, TG_ERR_USAGE, "write it as in json: [city, total]", "it takes the names of fields");
    return *name != '/' || tg_pointer_check(tg_slice_of(name), err);
}

static bool check_subject(const tg_scorer *scorer, tg_error *err) {
    const tg_yaml_node *node = scorer->node;
    if (scorer->kind == TG_SCORE_JSON && node->kind == TG_YAML_LIST && node->count) {
        for (size_t i = 0; i < node->count; i++)
            if (!check_field_name(node->items[i]->text, err)) return false;
        return true;
    }
    if (node->kind != TG_YAML_SCALAR)
        return tg_fail(err, TG_ERR_USAGE,
                       "put text with brackets in quotes, and options beside the scorer, as in {ndcg: relevant, k: 10}",
                       "it takes one value");
    if (scorer->kind != TG_SCORE_REGEX) return !tg_scorer_is_built_in(scorer) || check_field_name(node->text, err);
    if (strstr(node->text, "{{")) return true; /* Each task's own is checked with the task. */
    tg_pattern *pattern = tg_pattern_new(tg_slice_of(node->text), false, err);
    tg_pattern_free(pattern);
    return pattern != NULL;
}

static bool read_subject(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_scorer *scorer = field;
    scorer->node = node;
    scorer->subject = node->text;
    return check_subject(scorer, reader->err) || tg_keys_blame(reader, node, key->name);
}

static bool read_weight(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    double *weight = field;
    return tg_parse_number(tg_slice_of(node->text), weight, reader->err) &&
           ((*weight >= 0 && *weight <= 1e6) ||
            tg_fail(reader->err, TG_ERR_USAGE, NULL, "it must be from 0 to a million"));
}

static bool read_extract(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    (void)key;
    tg_scorer *scorer = field;
    scorer->extract_text = node->text;
    scorer->extract = tg_pattern_new(tg_slice_of(node->text), scorer->is_loose, reader->err);
    return scorer->extract != NULL;
}

static bool read_range(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_scorer *scorer = field;
    tg_slice low, high;
    tg_split_range(tg_slice_of(node->text), &low, &high);
    if (node->kind == TG_YAML_LIST && node->count == 2)
        low = tg_slice_of(node->items[0]->text), high = tg_slice_of(node->items[1]->text);
    tg_error ignored;
    if (tg_parse_number(low, &scorer->low, &ignored) && tg_parse_number(high, &scorer->high, &ignored) &&
        scorer->low < scorer->high)
        return true;
    tg_error_set(reader->err, TG_ERR_USAGE, NULL, "it takes the lowest and the highest score");
    return tg_keys_blame(reader, node, key->name);
}

#define AT(member) offsetof(tg_scorer, member)
#define ONLY(kind) (1U << TG_SCORE_##kind)

enum {
    MATCHING = ONLY(EXACT) | ONLY(CONTAINS) | ONLY(REGEX) | ONLY(JSON),
    RANKING = ONLY(MRR) | ONLY(MAP) | ONLY(NDCG) | ONLY(RECALL),
    EVERY = (1U << TG_SCORE_KINDS) - 1,
};

static const struct {
    tg_config_key key;
    unsigned kinds;
} options[] = {
    {{"model", tg_key_text, AT(judge.model), .example = "large", .is_required = true}, ONLY(JUDGE)},
    {{"labels", tg_key_file, AT(judge.labels), .example = "labels.jsonl", .is_required = true}, ONLY(JUDGE)},
    {{"url", tg_key_text, AT(judge.url), .example = "http://127.0.0.1:8000/v1"}, ONLY(JUDGE)},
    {{"api", tg_key_text, AT(judge.api), .example = "messages"}, ONLY(JUDGE)},
    {{"api_key_env", tg_key_text, AT(judge.key_env), .example = "JUDGE_KEY"}, ONLY(JUDGE)},
    {{"min_kappa", tg_key_share, AT(judge.least_kappa), .example = "0.6", .initial = "0.6"}, ONLY(JUDGE)},
    {{"max_tokens", tg_key_count, AT(judge.max_tokens), .example = "256", .initial = "256", .least = 1}, ONLY(JUDGE)},
    {{"range", read_range, 0, .example = "[1, 5]", .initial = "0..1", .takes_parts = true}, ONLY(COMMAND)},
    {{"k", tg_key_count, AT(k), .example = "10", .least = 1}, RANKING},
    {{"loose", tg_key_flag, AT(is_loose), .example = "true"}, MATCHING},
    {{"all", tg_key_flag, AT(wants_all), .example = "true"}, ONLY(CONTAINS) | ONLY(JSON)},
    {{"extract", read_extract, 0, .example = "'Answer: (.*)'"}, MATCHING | RANKING},
    {{"name", tg_key_text, AT(name), .example = "citation"}, EVERY},
    {{"weight", read_weight, AT(weight), .example = "2", .initial = "1"}, EVERY},
    {{"required", tg_key_flag, AT(is_required), .example = "true"}, EVERY},
};

/* Sets the kind, and the k of a key such as ndcg@10. */
static bool names_kind(const char *key, tg_scorer *scorer) {
    tg_slice depth = tg_slice_of(key), name;
    bool has_depth = tg_slice_cut(&depth, '@', &name);
    tg_error ignored;
    for (unsigned kind = 0; kind < TG_SCORE_KINDS; kind++) {
        if (!tg_slice_eq_nocase(name, tg_slice_of(kind_names[kind]))) continue;
        scorer->kind = (tg_score_kind)kind;
        return !has_depth || ((1U << kind & RANKING) && tg_parse_integer(depth, &scorer->k, &ignored) && scorer->k > 0);
    }
    return false;
}

static const char *find_kind_key(const tg_yaml_node *node, tg_scorer *scorer, tg_error *err) {
    const char *found = NULL;
    for (size_t i = 0; node->kind == TG_YAML_MAPPING && i < node->count; i += 2) {
        if (!names_kind(node->items[i]->text, scorer)) continue;
        if (found) {
            tg_error_set(err, TG_ERR_USAGE,
                         "make them a list, as in [{contains: answer}, {contains: source, name: citation}]",
                         "it names two scorers at once");
            return NULL;
        }
        found = node->items[i]->text;
    }
    if (!found) tg_error_set(err, TG_ERR_USAGE, example, "it names no scorer");
    return found;
}

static bool read_scorer(tg_config_reader *reader, const tg_yaml_node *node, tg_scorer *scorer) {
    const char *kind_key = find_kind_key(node, scorer, reader->err);
    if (!kind_key) return tg_keys_blame(reader, node, "score");
    tg_config_key keys[TG_COUNT(options) + 2] = {{kind_key, read_subject, 0, .example = "answer", .takes_parts = true}};
    size_t count = 1;
    for (size_t i = 0; i < TG_COUNT(options); i++)
        if (options[i].kinds & 1U << scorer->kind) keys[count++] = options[i].key;
    char what[32];
    snprintf(what, sizeof what, "the %s scorer", kind_names[scorer->kind]);
    tg_keys_set_initial(reader, keys, scorer);
    if (!tg_keys_read(reader, keys, what, node, scorer)) return false;
    if (!scorer->name) scorer->name = kind_key;
    return true;
}

static bool is_taken(const tg_scoring *scoring, size_t count, const char *name) {
    for (size_t i = 0; i < count; i++)
        if (strcmp(scoring->items[i].name, name) == 0) return true;
    return false;
}

static void make_name_unique(tg_config_reader *reader, tg_scoring *scoring, size_t index) {
    tg_scorer *scorer = &scoring->items[index];
    while (is_taken(scoring, index, scorer->name)) {
        tg_buf name = {0};
        tg_buf_printf(&name, "%s-%zu", scorer->name, index + 1);
        scorer->name = tg_keys_keep(reader, &name);
    }
}

bool tg_key_score(tg_config_reader *reader, const tg_config_key *key, const tg_yaml_node *node, void *field) {
    tg_scoring *scoring = field;
    bool is_list = node->kind == TG_YAML_LIST && node->count;
    size_t count = is_list ? node->count : 1;
    if (count > TG_MAX_SCORERS) {
        tg_error_set(reader->err, TG_ERR_USAGE, "join some in a command of your own", "it takes up to %d scorers",
                     TG_MAX_SCORERS);
        return tg_keys_blame(reader, node, key->name);
    }
    double weights = 0;
    for (size_t i = 0; i < count; i++) {
        scoring->count++;
        if (!read_scorer(reader, is_list ? node->items[i] : node, &scoring->items[i])) return false;
        make_name_unique(reader, scoring, i);
        weights += scoring->items[i].weight;
    }
    if (weights > 0) return true;
    tg_error_set(reader->err, TG_ERR_USAGE, "give one a weight above 0", "no scorer has any weight");
    return tg_keys_blame(reader, node, key->name);
}

void tg_scoring_deinit(tg_scoring *scoring) {
    for (size_t i = 0; i < scoring->count; i++) tg_pattern_free(scoring->items[i].extract);
    scoring->count = 0;
}

/* Stored runs hold a hash of this, so it must stay the same for the same scorers. */
void tg_scoring_describe(const tg_scoring *scoring, tg_buf *out) {
    tg_writer writer = {.out = out};
    tg_put_array(&writer, NULL);
    for (const tg_scorer *scorer = scoring->items; scorer < scoring->items + scoring->count; scorer++) {
        const char *texts[] = {kind_names[scorer->kind], scorer->name, scorer->subject, scorer->extract_text,
                               scorer->judge.model};
        double numbers[] = {scorer->weight,    scorer->is_required,       scorer->is_loose,
                            scorer->wants_all, (double)scorer->k,         scorer->low,
                            scorer->high,      scorer->judge.least_kappa, (double)scorer->judge.max_tokens};
        tg_put_array(&writer, NULL);
        for (size_t i = 0; i < TG_COUNT(texts); i++) tg_put_text(&writer, NULL, texts[i]);
        for (size_t i = 0; i < TG_COUNT(numbers); i++) tg_put_number(&writer, NULL, numbers[i]);
        for (size_t i = 0; i < scorer->node->count; i++) tg_put_text(&writer, NULL, scorer->node->items[i]->text);
        tg_put_array_end(&writer);
    }
    tg_put_array_end(&writer);
}
