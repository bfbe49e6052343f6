/* A loaded schema, between its loader and its checker. */
#pragma once

#include <jansson.h>

#include "format/json_schema.h"
#include "format/pattern.h"

/* With every number as a real, 1 equals 1.0 as the standard wants. */
enum { TG_SCHEMA_JSON_FLAGS = JSON_DECODE_ANY | JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL };

/* The bits follow tg_schema_type_names. */
enum {
    TG_IS_NULL = 1,
    TG_IS_BOOLEAN = 2,
    TG_IS_INTEGER = 4,
    TG_IS_NUMBER = 8,
    TG_IS_STRING = 16,
    TG_IS_ARRAY = 32,
    TG_IS_OBJECT = 64,
    TG_IS_ANY = 127
};
extern const char *const tg_schema_type_names[];

typedef enum {
    TG_TAKES_ANY,
    TG_TAKES_TYPES,
    TG_TAKES_LIST,
    TG_TAKES_NAMES,
    TG_TAKES_BOOL,
    TG_TAKES_NUMBER,
    TG_TAKES_POSITIVE,
    TG_TAKES_COUNT,
    TG_TAKES_PATTERN,
    TG_TAKES_REFERENCE,
    TG_TAKES_SCHEMA,
    TG_TAKES_SCHEMAS,
    TG_TAKES_NAMED_SCHEMAS,
} tg_keyword_takes;

typedef struct tg_schema_node tg_schema_node;
typedef struct tg_schema_rule tg_schema_rule;
typedef struct tg_schema_walk tg_schema_walk;

typedef struct {
    const char *name;
    tg_keyword_takes takes;
    unsigned applies_to; /* values of other types pass */
    bool (*holds)(const tg_schema_rule *rule, json_t *value, tg_schema_walk *walk);
    const char *failure; /* goes before the keyword's number, where it has one */
} tg_keyword;
extern const tg_keyword tg_keywords[]; /* ends with a NULL name */

struct tg_schema_rule {
    const tg_keyword *keyword;
    const tg_schema_node *owner;
    json_t *argument; /* where it holds no schemas */
    unsigned types;
    tg_pattern *pattern;
    tg_schema_node **children;
    size_t child_count, child_capacity;
    json_t *places; /* of named children, by name */
};

struct tg_schema_node {
    const char *source; /* its place in the text, while loading */
    bool refuses_all;
    tg_schema_rule *rules;
    size_t rule_count, rule_capacity;
    enum { TG_NODE_NEW, TG_NODE_ON_PATH, TG_NODE_FREE_OF_LOOPS } mark;
};

struct tg_schema {
    tg_schema_node **nodes; /* the first is the root */
    size_t count, capacity;
};
