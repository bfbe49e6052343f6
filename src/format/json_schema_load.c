#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "format/fields.h"
#include "format/json_pointer.h"
#include "format/json_scan.h"
#include "format/json_schema_rules.h"
#include "format/text_file.h"

enum { MOST_NODES = 20000, LONGEST_CHAIN = 500 };

static const char *const annotations[] = {
    "$schema",    "$id",      "$comment",  "title",  "description",     "default",          "examples",      "example",
    "deprecated", "readOnly", "writeOnly", "format", "contentEncoding", "contentMediaType", "discriminator", NULL};

static const char *const wanted[] = {
    [TG_TAKES_TYPES] = "one or a list of null, boolean, integer, number, string, array and object",
    [TG_TAKES_LIST] = "a list",
    [TG_TAKES_NAMES] = "a list of names",
    [TG_TAKES_BOOL] = "true or false",
    [TG_TAKES_NUMBER] = "a number",
    [TG_TAKES_POSITIVE] = "a number above 0",
    [TG_TAKES_COUNT] = "a whole number, 0 or more",
    [TG_TAKES_PATTERN] = "a regular expression",
    [TG_TAKES_REFERENCE] = "a place in this file, as in \"#/$defs/name\"",
    [TG_TAKES_SCHEMA] = "one schema",
    [TG_TAKES_SCHEMAS] = "a list of one or more schemas",
    [TG_TAKES_NAMED_SCHEMAS] = "an object of schemas",
};

/* The schema is read from its text, and not from a parsed tree, so that errors can name their line. */
typedef struct {
    const char *path;
    tg_slice text, root;
    tg_schema *schema;
    tg_buf key;
    tg_error *err;
} loader;

static bool blame(const loader *load, const char *where) {
    tg_error_locate(load->err, "%s:%lld", load->path,
                    (long long)tg_count_line_ends(tg_slice_between(load->text.ptr, where)) + 1);
    return false;
}

/* Leaves the member's name in load->key. */
static bool next_member(loader *load, tg_json *json, tg_slice *value) {
    tg_slice name;
    if (!tg_json_member(json, &name)) return false;
    load->key.len = 0;
    tg_json_add_key(json, name, &load->key);
    *value = tg_json_skip(json);
    return true;
}

/* A node's rules are loaded later, in turn, so that references may form loops. NULL if the text is no schema. */
static tg_schema_node *node_at(loader *load, tg_slice text) {
    if (!text.len || !strchr("{tf", text.ptr[0])) return NULL;
    tg_schema *schema = load->schema;
    for (size_t i = 0; i < schema->count; i++)
        if (schema->nodes[i]->source == text.ptr) return schema->nodes[i];
    tg_schema_node *node = TG_NEW(tg_schema_node);
    node->source = text.ptr;
    node->refuses_all = text.ptr[0] == 'f';
    schema->nodes = tg_grow(schema->nodes, &schema->capacity, schema->count + 1, sizeof(tg_schema_node *));
    return schema->nodes[schema->count++] = node;
}

static bool add_child(loader *load, tg_schema_rule *rule, tg_slice text) {
    tg_schema_node *child = load->schema->count <= MOST_NODES ? node_at(load, text) : load->schema->nodes[0];
    if (!child) return false;
    rule->children = tg_grow(rule->children, &rule->child_capacity, rule->child_count + 1, sizeof(tg_schema_node *));
    rule->children[rule->child_count++] = child;
    return true;
}

/* A reference is a JSON Pointer in a URL's fragment. A slash or a tilde that is written with % stays inside its key. */
static void add_pointer(tg_slice fragment, tg_buf *out) {
    for (size_t i = 0; i < fragment.len; i++) {
        const char *at = fragment.ptr + i;
        char c = *at;
        if (c == '%' && i + 2 < fragment.len && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            c = (char)strtol((char[]){at[1], at[2], 0}, NULL, 16);
            i += 2;
        }
        if (*at == '%' && (c == '/' || c == '~'))
            tg_buf_add_str(out, c == '/' ? "~1" : "~0");
        else
            tg_buf_add_char(out, c);
    }
}

static tg_slice resolve(const loader *load, tg_slice reference) {
    if (!tg_slice_starts(reference, TG_LIT("#"))) return TG_LIT("");
    tg_buf text = {0};
    add_pointer(tg_slice_after(reference, 1), &text);
    tg_slice pointer = tg_buf_slice(&text);
    tg_slice found = tg_pointer_check(pointer, &(tg_error){0}) ? tg_pointer_find(load->root, pointer) : TG_LIT("");
    tg_buf_deinit(&text);
    return found;
}

static bool add_type(tg_schema_rule *rule, const json_t *name) {
    for (unsigned i = 0; json_is_string(name) && tg_schema_type_names[i]; i++) {
        if (strcmp(json_string_value(name), tg_schema_type_names[i]) != 0) continue;
        rule->types |= 1U << i;
        return true;
    }
    return false;
}

static bool take_list(tg_schema_rule *rule) {
    for (size_t i = 0; i < json_array_size(rule->argument); i++) {
        const json_t *item = json_array_get(rule->argument, i);
        if (rule->keyword->takes == TG_TAKES_TYPES ? !add_type(rule, item) : !json_is_string(item)) return false;
    }
    return json_is_array(rule->argument);
}

static bool take_pattern(tg_schema_rule *rule, tg_slice pattern) {
    tg_error ignored;
    rule->pattern = tg_pattern_new(pattern, false, &ignored);
    return rule->pattern != NULL;
}

static bool take_value(loader *load, tg_schema_rule *rule, tg_slice text) {
    json_t *value = rule->argument = json_loadb(text.ptr, text.len, TG_SCHEMA_JSON_FLAGS, NULL);
    double number = json_number_value(value);
    tg_slice string = {json_string_value(value), json_string_length(value)};
    switch (rule->keyword->takes) {
    case TG_TAKES_TYPES: return add_type(rule, value) || (take_list(rule) && rule->types);
    case TG_TAKES_LIST: return json_is_array(value);
    case TG_TAKES_NAMES: return take_list(rule);
    case TG_TAKES_BOOL: return json_is_boolean(value);
    case TG_TAKES_NUMBER: return json_is_number(value);
    case TG_TAKES_POSITIVE: return number > 0;
    case TG_TAKES_COUNT: return json_is_number(value) && number >= 0 && number == floor(number);
    case TG_TAKES_PATTERN: return string.ptr && take_pattern(rule, string);
    case TG_TAKES_REFERENCE: return string.ptr && add_child(load, rule, resolve(load, string));
    default: return true;
    }
}

static bool take_argument(loader *load, tg_schema_rule *rule, tg_slice text) {
    tg_json json = tg_json_over(text);
    switch (rule->keyword->takes) {
    case TG_TAKES_SCHEMA: return add_child(load, rule, text);
    case TG_TAKES_SCHEMAS:
        if (!tg_json_array(&json)) return false;
        while (tg_json_item(&json))
            if (!add_child(load, rule, tg_json_skip(&json))) return false;
        return rule->child_count > 0;
    case TG_TAKES_NAMED_SCHEMAS:
        if (!tg_json_object(&json)) return false;
        rule->places = json_object();
        for (tg_slice value; next_member(load, &json, &value);) {
            if (json_object_set_new(rule->places, tg_buf_str(&load->key), json_integer((json_int_t)rule->child_count)))
                tg_out_of_memory();
            if (!add_child(load, rule, value)) return false;
        }
        return true;
    default: return take_value(load, rule, text);
    }
}

static bool is_annotation(const loader *load, const tg_schema_node *node, const char *name) {
    if (strcmp(name, "$id") == 0) return node == load->schema->nodes[0]; /* Elsewhere it changes what "#" means. */
    for (const char *const *each = annotations; *each; each++)
        if (strcmp(name, *each) == 0) return true;
    return strncmp(name, "x-", 2) == 0;
}

static bool load_rule(loader *load, tg_schema_node *node, tg_slice text) {
    const char *name = tg_buf_str(&load->key);
    if (is_annotation(load, node, name)) return true;
    tg_nearest nearest = {.typed = tg_slice_of(name)};
    const tg_keyword *keyword = tg_keywords;
    for (; keyword->name && strcmp(keyword->name, name) != 0; keyword++) tg_nearest_offer(&nearest, keyword->name);
    if (!keyword->name) {
        tg_error_set(load->err, TG_ERR_USAGE, "remove it; docs/files.md lists the keywords",
                     "the keyword \"%s\" is not supported", tg_excerpt_of(nearest.typed).text);
        if (nearest.best)
            tg_error_advise(load->err, "did you mean \"%s\"? docs/files.md lists the keywords", nearest.best);
        return blame(load, text.ptr);
    }
    node->rules = tg_grow(node->rules, &node->rule_capacity, node->rule_count + 1, sizeof *node->rules);
    tg_schema_rule *rule = &node->rules[node->rule_count++];
    *rule = (tg_schema_rule){.keyword = keyword, .owner = node};
    if (take_argument(load, rule, text)) return true;
    tg_error_set(load->err, TG_ERR_USAGE, "write it as JSON Schema 2020-12 does", "\"%s\" must be %s, not %s",
                 keyword->name, wanted[keyword->takes], tg_excerpt_of(text).text);
    return blame(load, text.ptr);
}

/* Whether following the keywords that stay on the same value comes to an end.
 * NOLINTNEXTLINE(misc-no-recursion): LONGEST_CHAIN bounds the depth. */
static bool is_free_of_loops(tg_schema_node *node, int depth) {
    if (node->mark != TG_NODE_NEW || depth > LONGEST_CHAIN) return node->mark == TG_NODE_FREE_OF_LOOPS;
    node->mark = TG_NODE_ON_PATH;
    for (size_t i = 0; i < node->rule_count; i++) {
        const tg_schema_rule *rule = &node->rules[i];
        for (size_t child = 0; rule->keyword->applies_to == TG_IS_ANY && child < rule->child_count; child++)
            if (!is_free_of_loops(rule->children[child], depth + 1)) return false;
    }
    node->mark = TG_NODE_FREE_OF_LOOPS;
    return true;
}

static bool check_syntax(const loader *load) {
    json_error_t fault;
    json_t *whole = json_loadb(load->text.ptr, load->text.len, TG_SCHEMA_JSON_FLAGS | JSON_REJECT_DUPLICATES, &fault);
    if (!whole) {
        tg_error_set(load->err, TG_ERR_USAGE, "a schema is one JSON object, without comments", "invalid JSON: %s",
                     fault.text);
        return blame(load, load->text.ptr + tg_slice_first(load->text, (size_t)fault.position).len);
    }
    json_decref(whole);
    return tg_json_valid(load->text) ||
           tg_fail(load->err, TG_ERR_USAGE, "raise --max-nesting", "%s: the JSON is nested too deeply", load->path);
}

/* People keep a schema inside the response_format that they send. */
static tg_slice unwrap(tg_slice text) {
    static const char *const wrappers[] = {"response_format", "json_schema", "schema"};
    for (size_t i = 0; i < TG_COUNT(wrappers); i++) {
        tg_slice inner = tg_json_find(text, tg_slice_of(wrappers[i]));
        if (tg_slice_starts(inner, TG_LIT("{")) && !tg_json_find(text, TG_LIT("properties")).len) text = inner;
    }
    return text;
}

static bool load_nodes(loader *load) {
    tg_schema *schema = load->schema;
    load->root = unwrap(tg_slice_trim(load->text));
    if (!node_at(load, load->root))
        return tg_fail(load->err, TG_ERR_USAGE, "write it as in {\"type\": \"object\"}",
                       "%s: a schema is a JSON object", load->path);
    for (size_t i = 0; i < schema->count; i++) {
        tg_json json = tg_json_over(tg_slice_between(schema->nodes[i]->source, load->text.ptr + load->text.len));
        if (!tg_json_object(&json)) continue;
        for (tg_slice value; next_member(load, &json, &value);)
            if (!load_rule(load, schema->nodes[i], value)) return false;
    }
    if (schema->count > MOST_NODES)
        return tg_fail(load->err, TG_ERR_USAGE, "keep only what a reply has to fit",
                       "%s: it holds more than %d schemas", load->path, MOST_NODES);
    for (size_t i = 0; i < schema->count; i++) {
        if (is_free_of_loops(schema->nodes[i], 0)) continue;
        tg_error_set(load->err, TG_ERR_USAGE, "refer back only from inside \"properties\" or \"items\"",
                     "the references from here never reach a value");
        return blame(load, schema->nodes[i]->source);
    }
    return true;
}

tg_schema *tg_schema_load(const char *path, tg_error *err) {
    tg_buf text = {0};
    if (!tg_text_read_all(path, &text, err)) return NULL;
    loader load = {.path = path, .text = tg_buf_slice(&text), .schema = TG_NEW(tg_schema), .err = err};
    bool valid = check_syntax(&load) && load_nodes(&load);
    tg_buf_deinit(&load.key);
    tg_buf_deinit(&text);
    if (valid) return load.schema;
    tg_schema_free(load.schema);
    return NULL;
}

void tg_schema_free(tg_schema *schema) {
    if (!schema) return;
    for (size_t i = 0; i < schema->count; i++) {
        tg_schema_node *node = schema->nodes[i];
        for (size_t each = 0; each < node->rule_count; each++) {
            json_decref(node->rules[each].argument);
            json_decref(node->rules[each].places);
            tg_pattern_free(node->rules[each].pattern);
            free(node->rules[each].children);
        }
        free(node->rules);
        free(node);
    }
    free(schema->nodes);
    free(schema);
}
