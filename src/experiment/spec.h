/* An experiment's file. docs/experiments.md describes each key. */
#pragma once

#include "experiment/result.h"
#include "experiment/variant.h"
#include "llm/endpoint.h"
#include "run/cost.h"

enum { TG_MOST_COPIES = 256 };

typedef struct {
    const char *command; /* NULL for none */
    int64_t timeout_ns;
    int64_t copies; /* 0 unless the file says */
} tg_user_command;

typedef struct {
    const char *name; /* NULL for every model */
    tg_price price;
} tg_named_price;

typedef struct {
    tg_named_price *items;
    size_t count;
} tg_prices;

/* Each is 0 for no limit. */
typedef struct {
    int64_t time_ns, calls;
    double spend;
} tg_run_limits;

/* Must not be moved. */
typedef struct {
    tg_terms terms;
    tg_grid grid;
    tg_endpoint_settings endpoint; /* without a url and a model, which the grid has */
    const char *dataset;
    const char *recommend; /* a gateway's configuration, where the candidates are its recommender's settings */
    tg_scoring scoring;
    tg_user_command retrieve, check, setup, teardown;
    tg_prices prices;
    tg_run_limits limits;
    int64_t concurrency, timeout_ns, max_tokens;
    bool stream;

    const char *folder; /* the file's, where its commands run */
    tg_yaml source;
    tg_texts owned;
} tg_spec;

/* Reads the file, and sends and starts nothing. Call tg_spec_deinit whatever the result. */
bool tg_spec_load(tg_spec *spec, const char *path, tg_error *err);
void tg_spec_deinit(tg_spec *spec);

static inline tg_config_reader tg_spec_reader(tg_spec *spec, tg_error *err) {
    return (tg_config_reader){&spec->source, &spec->owned, spec, err};
}
/* Puts the file and the line of this top-level key before the error's message, and is false. */
bool tg_spec_blame(const tg_spec *spec, const char *key, tg_error *err);
/* The price under either name, each of which may be NULL; or NULL. */
const tg_price *tg_spec_price(const tg_spec *spec, const char *variant, const char *model);
/* Whether the experiment cannot do without each candidate's price. */
static inline bool tg_spec_needs_prices(const tg_spec *spec) {
    return spec->limits.spend > 0 || spec->terms.prefers_cheapest;
}
/* Adds the names that the prompts' placeholders have. They belong to the spec. */
void tg_spec_add_placeholders(tg_spec *spec, tg_texts *names);
