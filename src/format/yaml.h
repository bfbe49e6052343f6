/* A YAML file as a tree whose nodes know their line. Aliases and merge keys (<<) are resolved. It refuses a second
 * document, a key that is there twice, tags, and what passes tg_limits once aliases are expanded. Errors name the
 * file and the line, and quote no value, since a value may be a key. */
#pragma once

#include "base/error.h"
#include "format/json_write.h"

typedef enum { TG_YAML_SCALAR, TG_YAML_LIST, TG_YAML_MAPPING } tg_yaml_kind;

typedef struct tg_yaml_node {
    tg_yaml_kind kind;
    int64_t line;
    const char *text; /* of a scalar; "" for the others */
    bool is_plain;    /* written without quotes, so it may be a number, a truth value or null */
    /* A list's items, or a mapping's keys and values in turn. Keys are scalars. */
    const struct tg_yaml_node **items;
    size_t count, capacity;
    int64_t height, weight; /* with aliases expanded */
} tg_yaml_node;

typedef struct {
    char *path;
    const tg_yaml_node *root; /* NULL for a file without content */
    tg_yaml_node **nodes;
    size_t count, capacity;
} tg_yaml;

/* Call tg_yaml_deinit whatever the result. */
bool tg_yaml_load(tg_yaml *yaml, const char *path, tg_error *err);
/* The same for text that stands for a file at that path. */
bool tg_yaml_parse(tg_yaml *yaml, const char *path, tg_slice text, tg_error *err);
void tg_yaml_deinit(tg_yaml *yaml);

/* Puts "PATH:LINE: " before the error's message, and is false. */
bool tg_yaml_blame(const tg_yaml *yaml, const tg_yaml_node *node, tg_error *err);
/* Appends a path that the file names: a relative one starts at the file's folder, and ~/ at the home folder. */
void tg_yaml_add_path(const tg_yaml *yaml, const char *path, tg_buf *out);
bool tg_yaml_is_null(const tg_yaml_node *node);
/* For a place that can only be a truth value, so yes, no, on and off count too. False if it is none. */
bool tg_yaml_bool(const tg_yaml_node *node, bool *value);
/* Refuses plain scalars on whose type the versions of YAML disagree, such as no and 010. */
bool tg_yaml_to_json(const tg_yaml *yaml, const tg_yaml_node *node, tg_writer *out, tg_error *err);
