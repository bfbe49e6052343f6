/* The `recommend` section of the gateway's configuration. docs/recommend.md describes each key. */
#pragma once

#include "format/config_keys.h"
#include "gateway/config.h"

enum { TG_MOST_LABELS = 52, TG_MOST_SHOWN = 200, TG_MOST_K = 1000, TG_MOST_TIERS = 16, TG_MOST_EXAMPLES = 16 };

typedef enum { TG_MODE_JSON, TG_MODE_LOGPROBS, TG_MODE_RERANK } tg_ranking_mode;
/* How the model is held to JSON. `auto` goes down this list when a server refuses one. */
typedef enum { TG_FORMAT_SCHEMA, TG_FORMAT_OBJECT, TG_FORMAT_TOOL, TG_FORMAT_TEXT, TG_FORMAT_AUTO } tg_json_format;

/* A route of NULL is none. */
typedef struct {
    const char *model; /* the name by which it is asked for */
    const tg_route *route;
} tg_named_route;

typedef struct {
    struct {
        const char *name;
        tg_named_route route;
    } items[TG_MOST_TIERS];
    size_t count;
} tg_tiers;

typedef struct {
    const char *user, *assistant;
} tg_example;

typedef struct {
    tg_example items[TG_MOST_EXAMPLES];
    size_t count;
    bool given;
} tg_examples;

/* Its texts are the configuration's. */
typedef struct {
    const char *index;
    tg_named_route route;
    int mode, format; /* a tg_ranking_mode and a tg_json_format */
    int64_t deadline_ns;
    int64_t margin_ns; /* 0 to go by the deadline */
    int64_t k, candidates, history;
    int64_t picks; /* 0 for as many as are asked for */
    int64_t prompt_tokens, images;
    double model_weight;
    bool stream;
    const char *system_prompt; /* or NULL */
    tg_examples examples;
    const tg_yaml_node *attributes; /* a list of names, or NULL */
    const char *request;            /* a JSON object, or NULL */
    struct {
        tg_tiers tier;
        tg_named_route full_history;
        int64_t prompt_tokens;
    } cascade;
    int64_t cache_ns, cache_entries;
    const char *embed_url, *embed_model, *embed_key_env, *pgvector; /* each may be NULL */
} tg_recommend_settings;

/* A scalar key's value that wins over the file's. A route of none also turns the cascade off. */
typedef struct {
    const char *key, *value;
} tg_override;

/* `overrides` ends with a NULL key, or is NULL. */
bool tg_recommend_settings_read(tg_recommend_settings *settings, tg_config_reader *reader, const tg_yaml_node *node,
                                const tg_override *overrides);
