#include "experiment/terms.h"

#include "base/secret.h"
#include "experiment/store.h"
#include "format/json_members.h"
#include "run/manifest.h"

void tg_terms_deinit(tg_terms *terms) {
    free(terms->rules.items);
    tg_texts_free_all(&terms->scorers);
}

void tg_terms_put_members(tg_writer *writer, const tg_terms *terms) {
    tg_put_text(writer, "name", terms->name);
    tg_put_array(writer, "accept");
    for (size_t i = 0; i < terms->rules.count; i++) tg_put_text(writer, NULL, terms->rules.items[i].text);
    tg_put_array_end(writer);
    tg_put_number(writer, "confidence", terms->confidence);
    tg_put_int(writer, "shards", terms->shards);
    tg_put_int(writer, "seed", terms->seed);
    tg_put_int(writer, "planned_candidates", terms->planned_count);
    tg_put_array(writer, "scorers");
    for (size_t i = 0; i < terms->scorers.count; i++) tg_put_text(writer, NULL, terms->scorers.items[i]);
    tg_put_array_end(writer);
    tg_put_text(writer, "prefer", terms->prefers_cheapest ? "cheapest" : "fastest");
    tg_put_bool(writer, "has_check", terms->has_check);
    tg_put_object(writer, "validate");
    tg_put_array(writer, "concurrency");
    for (size_t i = 0; i < terms->sweep.count; i++) tg_put_int(writer, NULL, terms->sweep.concurrency[i]);
    tg_put_array_end(writer);
    tg_put_int(writer, "requests", terms->sweep.requests);
    tg_put_int(writer, "trials", terms->sweep.trials);
    tg_put_object_end(writer);
}

static void read_texts(tg_slice list, tg_texts *texts) {
    tg_json json = tg_json_over(list);
    for (bool is_list = tg_json_array(&json); is_list && tg_json_item(&json);) {
        tg_buf text = {0};
        tg_json_add_text(tg_json_skip(&json), &text);
        tg_texts_add(texts, tg_buf_str(&text));
    }
}

static bool read_rules(tg_slice list, tg_rules *rules, tg_error *err) {
    tg_texts texts = {0};
    read_texts(list, &texts);
    *rules = (tg_rules){tg_alloc(texts.count, sizeof(tg_rule)), texts.count, texts.count};
    bool valid = true;
    for (size_t i = 0; valid && i < texts.count; i++)
        valid = tg_rule_parse_acceptance(tg_slice_of(texts.items[i]), &rules->items[i], err);
    tg_texts_free_all(&texts);
    return valid;
}

static bool read_sweep(tg_slice object, tg_sweep *sweep) {
    tg_json json = tg_json_over(tg_json_at(object, "concurrency"));
    for (bool is_list = tg_json_array(&json); is_list && sweep->count < TG_MOST_LOADS && tg_json_item(&json);)
        tg_json_integer(&json, &sweep->concurrency[sweep->count++]);
    sweep->requests = tg_json_count_at(object, "requests");
    sweep->trials = tg_json_count_at(object, "trials");
    return sweep->requests <= INT32_MAX && sweep->trials <= INT32_MAX;
}

bool tg_terms_read(tg_slice about, size_t task_count, tg_terms *terms, tg_error *err) {
    char *name = tg_json_text_at(about, "name");
    tg_safe_copy(tg_slice_of(name), terms->name, sizeof terms->name);
    free(name);
    terms->confidence = tg_json_number_at(about, "confidence");
    terms->shards = tg_json_count_at(about, "shards");
    terms->seed = tg_json_count_at(about, "seed");
    terms->planned_count = tg_json_count_at(about, "planned_candidates");
    terms->prefers_cheapest = tg_slice_eq(tg_json_at(about, "prefer"), TG_LIT("\"cheapest\""));
    terms->has_check = tg_json_true_at(about, "has_check");
    read_texts(tg_json_at(about, "scorers"), &terms->scorers);
    bool is_sound = read_sweep(tg_json_at(about, "validate"), &terms->sweep) && tg_is_confidence(terms->confidence) &&
                    terms->shards > 0 && (size_t)terms->shards <= task_count && terms->planned_count > 0 &&
                    terms->scorers.count <= TG_MAX_SCORERS && tg_json_count_at(about, "tasks") == (int64_t)task_count;
    if (!is_sound)
        return tg_fail(err, TG_ERR_USAGE, "restore the folder from a copy",
                       "it is damaged, or does not go with " TG_TASKS_FILE);
    return read_rules(tg_json_at(about, "accept"), &terms->rules, err);
}
