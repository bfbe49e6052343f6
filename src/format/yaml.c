#include "format/yaml.h"

#include <search.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <yaml.h>

#include "base/alloc.h"
#include "base/limits.h"
#include "base/numbers.h"
#include "base/secret.h"
#include "base/units.h"
#include "format/json_scan.h"
#include "format/text_file.h"

enum { NODE_WEIGHT = 64 }; /* about what a node costs whoever copies it */

/* An entry of a tsearch tree. */
typedef struct {
    const tg_yaml_node *node;
    char name[];
} named;

typedef struct {
    tg_yaml *yaml;
    tg_slice text;
    yaml_parser_t parser;
    yaml_event_t event;
    void *anchors;
    tg_error *err;
} reader;

static int compare_names(const void *a, const void *b) {
    return strcmp(((const named *)a)->name, ((const named *)b)->name);
}

/* A new entry has no node. */
static named *entry_for(void **tree, const char *name) {
    size_t size = strlen(name) + 1;
    named *entry = tg_alloc(1, sizeof *entry + size);
    memcpy(entry->name, name, size);
    named **found = tsearch(entry, tree, compare_names);
    if (!found) tg_out_of_memory();
    if (*found != entry) free(entry);
    return *found;
}

static bool fail_at(const reader *from, int64_t line, const char *remedy, const char *message) {
    return tg_fail(from->err, TG_ERR_USAGE, remedy, "%s:%lld: %s", from->yaml->path, (long long)line, message);
}

static int64_t line_of(yaml_mark_t mark) { return (int64_t)mark.line + 1; }

static bool fail_here(const reader *from, const char *remedy, const char *message) {
    return fail_at(from, line_of(from->event.start_mark), remedy, message);
}

static bool holds(tg_slice text, const char *part) { return memmem(text.ptr, text.len, part, strlen(part)) != NULL; }

static bool fail_syntax(const reader *from) {
    const yaml_parser_t *parser = &from->parser;
    if (parser->error == YAML_MEMORY_ERROR) tg_out_of_memory();
    int64_t line = parser->error == YAML_READER_ERROR
                       ? tg_count_line_ends(tg_slice_first(from->text, parser->problem_offset)) + 1
                       : line_of(parser->problem_mark);
    const char *remedy = "check the indentation, and put quotes around a value that holds \": \" or starts with a sign";
    if (holds(from->text, "\n\t")) remedy = "indent with spaces, not tabs";
    if (holds(from->text, ":\xC2\xA0")) remedy = "replace the no-break space after a colon with a plain one";
    if (holds(from->text, "```")) remedy = "remove the code fence";
    tg_error_set(from->err, TG_ERR_USAGE, remedy, "%s:%lld: invalid YAML: %s", from->yaml->path, (long long)line,
                 parser->problem);
    if (parser->context && line_of(parser->context_mark) != line) {
        size_t used = strlen(from->err->message);
        snprintf(from->err->message + used, sizeof from->err->message - used, " (%s on line %lld)", parser->context,
                 (long long)line_of(parser->context_mark));
    }
    return false;
}

static bool next_event(reader *from) {
    yaml_event_delete(&from->event);
    return yaml_parser_parse(&from->parser, &from->event) || fail_syntax(from);
}

static tg_yaml_node *new_node(reader *from, tg_yaml_kind kind, tg_slice text) {
    tg_yaml_node *node = tg_alloc(1, sizeof *node + text.len + 1);
    *node = (tg_yaml_node){.kind = kind,
                           .line = line_of(from->event.start_mark),
                           .text = memcpy(node + 1, text.ptr, text.len),
                           .height = kind != TG_YAML_SCALAR,
                           .weight = NODE_WEIGHT + (int64_t)text.len};
    tg_yaml *yaml = from->yaml;
    yaml->nodes = tg_grow(yaml->nodes, &yaml->capacity, yaml->count + 1, sizeof(tg_yaml_node *));
    return yaml->nodes[yaml->count++] = node;
}

static void append(tg_yaml_node *parent, const tg_yaml_node *item) {
    parent->items = tg_grow(parent->items, &parent->capacity, parent->count + 1, sizeof(tg_yaml_node *));
    parent->items[parent->count++] = item;
}

static bool fail_deep(const reader *from) { return fail_here(from, "flatten it", "the YAML is nested too deeply"); }

static bool add_item(const reader *from, tg_yaml_node *parent, const tg_yaml_node *item) {
    append(parent, item);
    parent->height = tg_max(parent->height, item->height + 1);
    parent->weight += item->weight;
    if (parent->height > tg_limits.nesting) return fail_deep(from);
    return parent->weight <= tg_limits.body_bytes ||
           fail_here(from, "use fewer aliases of aliases", "the YAML is too large once its aliases are expanded");
}

static bool is_merge_key(const tg_yaml_node *key) { return key->is_plain && strcmp(key->text, "<<") == 0; }

/* Adds the members whose keys are new. */
static bool merge(const reader *from, tg_yaml_node *mapping, const tg_yaml_node *source, void **keys) {
    if (source->kind != TG_YAML_MAPPING)
        return fail_at(from, source->line, "give << a mapping or a list of them", "this cannot be merged");
    for (size_t i = 0; i < source->count; i += 2) {
        named *entry = entry_for(keys, source->items[i]->text);
        if (entry->node) continue;
        entry->node = source->items[i];
        append(mapping, source->items[i]);
        append(mapping, source->items[i + 1]);
    }
    return true;
}

static bool check_key(const reader *from, const tg_yaml_node *key, void **keys) {
    if (key->kind != TG_YAML_SCALAR)
        return fail_at(from, key->line, "put quotes around a value that starts with {", "a key must be plain text");
    named *entry = entry_for(keys, key->text);
    if (entry->node)
        return tg_fail(from->err, TG_ERR_USAGE, "keep one; several values go in a list",
                       "%s:%lld: \"%.*s\" is already set on line %lld", from->yaml->path, (long long)key->line,
                       TG_KEY_LIKE_LENGTH, key->text, (long long)entry->node->line);
    entry->node = key;
    return true;
}

static bool finish_mapping(const reader *from, tg_yaml_node *mapping) {
    void *keys = NULL;
    const tg_yaml_node *merged = NULL;
    size_t written = mapping->count;
    bool valid = true;
    mapping->count = 0;
    for (size_t i = 0; valid && i < written; i += 2) {
        const tg_yaml_node *key = mapping->items[i], *value = mapping->items[i + 1];
        valid = check_key(from, key, &keys);
        if (is_merge_key(key)) {
            merged = value;
        } else {
            append(mapping, key);
            append(mapping, value);
        }
    }
    if (valid && merged && merged->kind != TG_YAML_LIST) valid = merge(from, mapping, merged, &keys);
    for (size_t i = 0; valid && merged && merged->kind == TG_YAML_LIST && i < merged->count; i++)
        valid = merge(from, mapping, merged->items[i], &keys);
    tdestroy(keys, free);
    return valid;
}

static bool check_tag(const reader *from, const yaml_char_t *tag) {
    return !tag || strcmp((const char *)tag, YAML_STR_TAG) == 0 ||
           fail_here(from, "remove it, or put quotes around a value that starts with !", "tags are not supported");
}

static bool read_scalar(reader *from, const tg_yaml_node **result) {
    const yaml_event_t *event = &from->event;
    tg_slice text = {(const char *)event->data.scalar.value, event->data.scalar.length};
    if (memchr(text.ptr, 0, text.len)) return fail_here(from, "remove the \\0", "a value holds a NUL");
    tg_yaml_node *node = new_node(from, TG_YAML_SCALAR, text);
    node->is_plain = event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && !event->data.scalar.tag;
    if (event->data.scalar.anchor) entry_for(&from->anchors, (const char *)event->data.scalar.anchor)->node = node;
    *result = node;
    return check_tag(from, event->data.scalar.tag);
}

/* Reads the node that the current event starts.
 * NOLINTNEXTLINE(misc-no-recursion): the nesting limit bounds the depth. */
static bool read_node(reader *from, int64_t depth, const tg_yaml_node **result) {
    const yaml_event_t *event = &from->event;
    if (event->type == YAML_SCALAR_EVENT) return read_scalar(from, result);
    if (event->type == YAML_ALIAS_EVENT) {
        *result = entry_for(&from->anchors, (const char *)event->data.alias.anchor)->node;
        return *result || fail_here(from, "put quotes around a value that starts with *",
                                    "this alias has no finished anchor above it");
    }
    if (depth >= tg_limits.nesting) return fail_deep(from);
    bool is_list = event->type == YAML_SEQUENCE_START_EVENT;
    const yaml_char_t *anchor_name = is_list ? event->data.sequence_start.anchor : event->data.mapping_start.anchor;
    if (!check_tag(from, is_list ? event->data.sequence_start.tag : event->data.mapping_start.tag)) return false;
    named *anchor = anchor_name ? entry_for(&from->anchors, (const char *)anchor_name) : NULL;
    tg_yaml_node *node = new_node(from, is_list ? TG_YAML_LIST : TG_YAML_MAPPING, TG_LIT(""));
    for (;;) {
        const tg_yaml_node *item = NULL;
        if (!next_event(from)) return false;
        if (event->type == YAML_SEQUENCE_END_EVENT || event->type == YAML_MAPPING_END_EVENT) break;
        if (!read_node(from, depth + 1, &item) || !add_item(from, node, item)) return false;
    }
    if (anchor) anchor->node = node; /* Only now, so that nothing can hold itself. */
    *result = node;
    return is_list || finish_mapping(from, node);
}

static bool read_stream(reader *from) {
    while (next_event(from)) {
        if (from->event.type == YAML_STREAM_END_EVENT) return true;
        if (from->event.type != YAML_DOCUMENT_START_EVENT) continue;
        const tg_yaml_node *root = NULL;
        if (!next_event(from) || !read_node(from, 0, &root)) return false;
        if (tg_yaml_is_null(root)) continue;
        if (from->yaml->root)
            return fail_at(from, root->line, "remove the --- above it", "a second document starts here");
        from->yaml->root = root;
    }
    return false;
}

bool tg_yaml_parse(tg_yaml *yaml, const char *path, tg_slice text, tg_error *err) {
    *yaml = (tg_yaml){.path = tg_strdup(path)};
    reader from = {.yaml = yaml, .text = text, .err = err};
    if (!yaml_parser_initialize(&from.parser)) tg_out_of_memory();
    yaml_parser_set_input_string(&from.parser, (const unsigned char *)from.text.ptr, from.text.len);
    bool valid = read_stream(&from);
    yaml_event_delete(&from.event);
    yaml_parser_delete(&from.parser);
    tdestroy(from.anchors, free);
    return valid;
}

bool tg_yaml_load(tg_yaml *yaml, const char *path, tg_error *err) {
    *yaml = (tg_yaml){0};
    tg_buf text = {0};
    bool valid = tg_text_read_all(path, &text, err) && tg_yaml_parse(yaml, path, tg_buf_slice(&text), err);
    tg_buf_deinit(&text);
    return valid;
}

void tg_yaml_deinit(tg_yaml *yaml) {
    for (size_t i = 0; i < yaml->count; i++) {
        free(yaml->nodes[i]->items);
        free(yaml->nodes[i]);
    }
    free(yaml->nodes);
    free(yaml->path);
}

bool tg_yaml_blame(const tg_yaml *yaml, const tg_yaml_node *node, tg_error *err) {
    tg_error_locate(err, "%s:%lld", yaml->path, (long long)node->line);
    return false;
}

static bool says(const tg_yaml_node *node, const char *word) { return strcasecmp(node->text, word) == 0; }

bool tg_yaml_is_null(const tg_yaml_node *node) {
    return node->is_plain && (says(node, "") || says(node, "~") || says(node, "null"));
}

bool tg_yaml_bool(const tg_yaml_node *node, bool *value) {
    *value = says(node, "true") || says(node, "yes") || says(node, "on");
    return *value || says(node, "false") || says(node, "no") || says(node, "off");
}

/* As in 010, 0x1F, 1_000 and .inf. */
static bool is_odd_number(const char *text) {
    text += *text == '-' || *text == '+';
    size_t length = strlen(text), digits = strspn(text, "0123456789");
    if (strcasecmp(text, ".inf") == 0 || strcasecmp(text, ".nan") == 0) return true;
    if (digits && strspn(text, "0123456789_") == length) return digits < length || (text[0] == '0' && length > 1);
    return length > 2 && text[0] == '0' && strchr("xob", text[1]) &&
           strspn(text + 2, "0123456789abcdefABCDEF") == length - 2;
}

static bool put_plain(const tg_yaml_node *node, tg_writer *out) {
    tg_slice text = tg_slice_of(node->text);
    bool truth;
    double number;
    if (tg_yaml_is_null(node))
        tg_put_null(out, NULL);
    else if (says(node, "true") || says(node, "false"))
        tg_put_bool(out, NULL, says(node, "true"));
    else if (tg_yaml_bool(node, &truth) || is_odd_number(node->text))
        return false;
    else if (!tg_parse_number(text, &number, &(tg_error){0}))
        tg_put_slice(out, NULL, text);
    else if (tg_json_valid(text))
        tg_put_raw(out, NULL, text);
    else
        tg_put_number(out, NULL, number);
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): the nesting limit bounds the depth. */
bool tg_yaml_to_json(const tg_yaml *yaml, const tg_yaml_node *node, tg_writer *out, tg_error *err) {
    if (node->kind == TG_YAML_SCALAR) {
        if (!node->is_plain) tg_put_slice(out, NULL, tg_slice_of(node->text));
        if (!node->is_plain || put_plain(node, out)) return true;
        tg_error_set(err, TG_ERR_USAGE, "write true, false or a plain decimal number, or put it in quotes",
                     "this value may be text or not, depending on the version of YAML");
        return tg_yaml_blame(yaml, node, err);
    }
    bool is_list = node->kind == TG_YAML_LIST;
    (is_list ? tg_put_array : tg_put_object)(out, NULL);
    for (size_t i = 0; i < node->count; i++) {
        if (!is_list) tg_put_key(out, tg_slice_of(node->items[i++]->text));
        if (!tg_yaml_to_json(yaml, node->items[i], out, err)) return false;
    }
    (is_list ? tg_put_array_end : tg_put_object_end)(out);
    return true;
}

/* A pipe or standard input has no folder, so its paths stay relative to the current one. */
static tg_slice folder_of(const char *path) {
    struct stat status;
    const char *slash = strrchr(path, '/');
    bool is_stream = strcmp(path, "/dev/stdin") == 0 || strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0;
    if (!slash || is_stream || stat(path, &status) != 0 || !S_ISREG(status.st_mode)) return TG_LIT("");
    return tg_slice_between(path, slash + 1);
}

void tg_yaml_add_path(const tg_yaml *yaml, const char *path, tg_buf *out) {
    const char *home = getenv("HOME");
    if (home && strncmp(path, "~/", 2) == 0) {
        tg_buf_printf(out, "%s%s", home, path + 1);
        return;
    }
    if (*path && *path != '/' && strcmp(path, "-") != 0) tg_buf_add(out, folder_of(yaml->path));
    tg_buf_add_str(out, path);
}
