#include "experiment/recommender.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "format/json_members.h"
#include "recommend/trial.h"

/* The recommender keeps to its budget by an estimate of tokens, and caps its output far lower than this. */
enum { ROOM_FOR_THE_ESTIMATE = 2, MOST_OUTPUT_TOKENS = 2048 };

bool tg_recommender_baseline(tg_spec *spec, tg_variant *baseline, tg_error *err) {
    static const char *const foreign[] = {"model", "prompt", "system",     "request", "retrieve",
                                          "check", "setup",  "max_tokens", "stream"};
    static const char remedy[] =
        "vary keys of the recommend section, as in grid: {mode: [json, rerank], candidates: [10, 20]}";
    for (size_t i = 0; i < TG_COUNT(foreign); i++) {
        if (tg_keys_member(spec->source.root, foreign[i]) == spec->source.root) continue;
        tg_error_set(err, TG_ERR_USAGE, remedy, "it does not go with recommend");
        return tg_spec_blame(spec, foreign[i], err);
    }
    tg_grid *grid = &spec->grid;
    for (const tg_axis *axis = grid->axes; axis < grid->axes + grid->count; axis++) {
        if (axis->kind == TG_AXIS_VARIABLE || (!axis->node && axis->count == 1)) continue;
        tg_error_set(err, TG_ERR_USAGE, remedy, "%s does not go with recommend", axis->key);
        return tg_spec_blame(spec, axis->node ? "grid" : "auto", err);
    }
    tg_config_reader reader = tg_spec_reader(spec, err);
    tg_axis *routes = tg_grid_axis(&reader, grid, TG_AXIS_VARIABLE, "route");
    size_t none;
    if (!routes || !tg_axis_choose(&reader, routes, TG_LIT("\"none\""), &none)) return false;
    routes->choices[none].word = "retrieval";
    routes->choices[none].stands_alone = true;
    *baseline = (tg_variant){0};
    baseline->at[routes - grid->axes] = none;
    return true;
}

void tg_recommender_settle(const tg_grid *grid, tg_variant *variant) {
    size_t alone = tg_variant_lone_axis(grid, variant);
    for (size_t i = 0; alone < grid->count && i < grid->count; i++)
        if (i != alone) variant->at[i] = 0;
}

/* The recommender's error names the key that it is about. A value that a clone brought is in no file. */
static void blame(const tg_spec *spec, const tg_variant *variant, tg_error *err) {
    const tg_grid *grid = &spec->grid;
    tg_slice message = tg_slice_of(err->message);
    bool is_from_file = tg_slice_starts(message, tg_slice_of(spec->recommend));
    for (size_t i = 0; !is_from_file && i < grid->count; i++) {
        const tg_choice *choice = tg_choice_of(grid, variant, i);
        if (!choice->text || choice->stands_alone || !tg_slice_has_nocase(message, tg_slice_of(grid->axes[i].key)))
            continue;
        if (choice->node) tg_yaml_blame(&spec->source, choice->node, err);
        return;
    }
    tg_spec_blame(spec, "recommend", err);
}

/* Keys and their values in turn, which are owned. The last value of a key holds. */
static void set_key(tg_texts *settings, tg_slice key, tg_slice json) {
    size_t at = 0;
    while (at < settings->count && !tg_slice_eq(key, tg_slice_of(settings->items[at]))) at += 2;
    if (at == settings->count) {
        tg_texts_add(settings, tg_slice_dup(key));
        tg_texts_add(settings, NULL);
    }
    tg_buf value = {0};
    tg_json_add_text(json, &value);
    free((char *)settings->items[at + 1]);
    settings->items[at + 1] = tg_buf_str(&value);
}

/* A variant that is a mapping sets several keys, such as a mode and the route whose model can serve it. */
static void set_choice(tg_texts *settings, const tg_axis *axis, const tg_choice *choice) {
    if (axis->kind != TG_AXIS_VARIABLE || !choice->json) return;
    tg_json json = tg_json_over(tg_slice_of(choice->json));
    if (*choice->json != '{' || !tg_json_object(&json)) {
        set_key(settings, tg_slice_of(axis->key), tg_slice_of(choice->json));
        return;
    }
    for (tg_slice key; tg_json_member(&json, &key);) set_key(settings, key, tg_json_skip(&json));
}

/* With its cache on, a candidate would be timed on what it answered before. */
static tg_trial *start_trial(const tg_spec *spec, const tg_variant *variant, tg_error *err) {
    const tg_grid *grid = &spec->grid;
    tg_texts settings = {0};
    set_key(&settings, TG_LIT("cache"), TG_LIT("\"off\""));
    for (size_t i = 0; i < grid->count; i++) set_choice(&settings, &grid->axes[i], tg_choice_of(grid, variant, i));
    size_t alone = tg_variant_lone_axis(grid, variant);
    if (alone < grid->count) set_choice(&settings, &grid->axes[alone], tg_choice_of(grid, variant, alone));
    tg_override *overrides = tg_alloc(settings.count / 2 + 1, sizeof *overrides);
    for (size_t i = 0; i < settings.count; i += 2)
        overrides[i / 2] = (tg_override){settings.items[i], settings.items[i + 1]};
    tg_trial *recommender = tg_trial_start(&(tg_trial_order){spec->recommend, .overrides = overrides}, err);
    free(overrides);
    tg_texts_free_all(&settings);
    return recommender;
}

struct tg_trial *tg_recommender_start(const tg_spec *spec, const tg_variant *variant, tg_error *err) {
    const tg_grid *grid = &spec->grid;
    tg_trial *recommender = start_trial(spec, variant, err);
    if (recommender && (tg_recommender_route(recommender) || tg_variant_lone_axis(grid, variant) < grid->count))
        return recommender;
    if (recommender)
        tg_error_set(err, TG_ERR_USAGE, "give the recommend section a route, or put route in the grid",
                     "there is no model to compare with retrieval alone");
    tg_trial_stop(recommender);
    blame(spec, variant, err);
    return NULL;
}

void tg_recommender_stop(struct tg_trial *recommender) { tg_trial_stop(recommender); }

tg_endpoint_settings tg_recommender_endpoint(const struct tg_trial *recommender) {
    return (tg_endpoint_settings){tg_trial_url(recommender), "recommend", .withholds_usual_key = true};
}

const char *tg_recommender_route(const struct tg_trial *recommender) {
    const tg_named_route *route = &tg_trial_settings(recommender)->route;
    return route->route ? route->model : NULL;
}

double tg_recommender_ceiling(const struct tg_trial *recommender, const tg_price *price) {
    const tg_recommend_settings *settings = tg_trial_settings(recommender);
    int64_t budget =
        tg_max(settings->prompt_tokens, settings->cascade.full_history.route ? settings->cascade.prompt_tokens : 0);
    return price ? tg_price_ceiling(price, ROOM_FOR_THE_ESTIMATE * budget, MOST_OUTPUT_TOKENS) : 0;
}

void tg_recommender_price(tg_record *record, const tg_price *price, double most) {
    bool has_usage = record->token_source == TG_TOKENS_USAGE;
    bool spared_the_model = record->outcome == TG_OK && record->step_ns[TG_INFER] < 0;
    record->cost = has_usage ? tg_price_of(price, record->tokens) : spared_the_model ? 0 : most;
    record->cost_estimated = !has_usage && record->cost > 0;
}
