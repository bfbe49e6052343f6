#include "experiment/score.h"

#include "experiment/prompt.h"
#include "experiment/score_parts.h"
#include "format/fields.h"
#include "format/json_scan.h"
#include "llm/match.h"

bool tg_task_field(tg_slice task, tg_slice name, tg_slice *json, tg_error *err) {
    *json = tg_slice_starts(name, TG_LIT("/")) ? tg_pointer_find(task, name) : tg_json_find(task, name);
    if (json->len && !tg_slice_eq(*json, TG_LIT("null"))) return true;
    return tg_fail(err, TG_ERR_USAGE, "give every task that field, or name another under score",
                   "the task has no \"%s\" to score against", tg_excerpt_of(name).text);
}

static bool opens_container(tg_slice text) { return text.len && (text.ptr[0] == '[' || text.ptr[0] == '{'); }

bool tg_task_structure(tg_slice task, tg_slice name, tg_buf *storage, tg_slice *json, tg_error *err) {
    if (!tg_task_field(task, name, json, err)) return false;
    storage->len = 0;
    tg_json_add_text(*json, storage);
    tg_slice text = tg_slice_trim(tg_buf_slice(storage));
    if (opens_container(text) && tg_json_valid(text)) *json = text;
    return true;
}

bool tg_fill_from_task(tg_slice text, tg_slice task, void (*add)(tg_buf *out, tg_slice value), tg_buf *out,
                       tg_error *err) {
    tg_slice before, name, json;
    while (tg_next_placeholder(&text, &before, &name)) {
        if (!tg_task_field(task, name, &json, err)) return false;
        tg_buf value = {0};
        tg_json_add_text(json, &value);
        tg_buf_add(out, before);
        add(out, tg_buf_slice(&value));
        tg_buf_deinit(&value);
    }
    tg_buf_add(out, before);
    return true;
}

void tg_scorer_add_field_names(const tg_scorer *scorer, tg_texts *names) {
    tg_slice rest = tg_slice_of(scorer->subject), before, name;
    if (scorer->kind == TG_SCORE_REGEX || scorer->kind == TG_SCORE_JUDGE) {
        while (tg_next_placeholder(&rest, &before, &name)) tg_texts_add(names, tg_slice_dup(name));
    } else if (tg_scorer_is_built_in(scorer)) {
        if (rest.len) tg_texts_add(names, tg_slice_dup(rest));
        for (size_t i = 0; i < scorer->node->count; i++) tg_texts_add(names, tg_strdup(scorer->node->items[i]->text));
    }
}

tg_embedded_json tg_find_embedded_json(tg_slice reply) {
    tg_embedded_json found = {0};
    while (reply.len) {
        tg_json json = tg_json_over(reply);
        tg_slice value = opens_container(reply) ? tg_json_skip(&json) : TG_LIT("");
        bool is_whole = value.len && !json.failed;
        if (is_whole) *(value.ptr[0] == '{' ? &found.last_object : &found.last_list) = value;
        found.lists += is_whole && value.ptr[0] == '[';
        /* What lies inside a broken value is not outermost. */
        reply = tg_slice_after(reply, json.at > reply.ptr ? (size_t)(json.at - reply.ptr) : 1);
    }
    return found;
}

static tg_scoring_method *method_of(const tg_scorer *scorer) {
    switch (scorer->kind) {
    case TG_SCORE_EXACT:
    case TG_SCORE_CONTAINS: return tg_score_text;
    case TG_SCORE_REGEX: return tg_score_regex;
    case TG_SCORE_JSON: return tg_score_fields;
    default: return tg_score_ranking;
    }
}

bool tg_scorer_score(const tg_scorer *scorer, tg_slice task, tg_slice reply, double *score, tg_error *err) {
    tg_pattern_result found = scorer->extract ? tg_pattern_find_last(scorer->extract, reply, &reply) : TG_PATTERN_FOUND;
    *score = 0;
    if (found == TG_PATTERN_GAVE_UP)
        return tg_fail(err, TG_ERR_RUN, "take nested repeats out of it",
                       "the extract pattern takes too long on a reply");
    return found == TG_PATTERN_ABSENT || method_of(scorer)(scorer, task, reply, score, err);
}

bool tg_scoring_check_task(const tg_scoring *scoring, tg_slice task, tg_error *err) {
    tg_buf question = {0};
    bool fits = true;
    for (const tg_scorer *scorer = scoring->items; fits && scorer < scoring->items + scoring->count; scorer++) {
        double ignored;
        if (tg_scorer_is_built_in(scorer)) fits = method_of(scorer)(scorer, task, TG_LIT(""), &ignored, err);
        if (scorer->kind == TG_SCORE_JUDGE)
            fits = tg_fill_from_task(tg_slice_of(scorer->subject), task, tg_buf_add, &question, err);
    }
    tg_buf_deinit(&question);
    return fits;
}

static void add_field(tg_slice task, const char *name, tg_buf *out) {
    tg_slice json;
    tg_error ignored;
    if (tg_task_field(task, tg_slice_of(name), &json, &ignored)) tg_json_add_text(json, out);
}

void tg_scorer_add_expected(const tg_scorer *scorer, tg_slice task, tg_buf *out) {
    tg_error ignored;
    if (scorer->kind == TG_SCORE_REGEX)
        tg_fill_from_task(tg_slice_of(scorer->subject), task, tg_buf_add, out, &ignored);
    else if (tg_scorer_is_built_in(scorer))
        add_field(task, scorer->subject, out);
    for (size_t i = 0; i < scorer->node->count; i++) {
        tg_buf_printf(out, "%s%s: ", i ? ", " : "", scorer->node->items[i]->text);
        add_field(task, scorer->node->items[i]->text, out);
    }
}

double tg_scoring_combine(const tg_scoring *scoring, const double *scores) {
    double sum = 0, weights = 0;
    for (size_t i = 0; i < scoring->count; i++) {
        if (scoring->items[i].is_required && scores[i] < 1) return 0;
        sum += scoring->items[i].weight * scores[i];
        weights += scoring->items[i].weight;
    }
    return sum / weights;
}

bool tg_command_score(const tg_scorer *scorer, tg_slice answer, double *score, tg_error *err) {
    tg_slice value = tg_slice_starts(answer, TG_LIT("{")) ? tg_json_find(answer, TG_LIT("score")) : answer;
    tg_json as_truth = tg_json_over(value), as_number = as_truth;
    bool passes;
    double number;
    if (tg_json_bool(&as_truth, &passes))
        number = passes ? scorer->high : scorer->low;
    else if (!tg_json_number(&as_number, &number))
        return tg_fail(err, TG_ERR_RUN, "print {\"score\": NUMBER} for each line",
                       "the scorer \"%s\" gave no score: %s", scorer->name, tg_excerpt_of(answer).text);
    if (number < scorer->low || number > scorer->high)
        return tg_fail(err, TG_ERR_RUN, "declare its range, as in range: [1, 5]",
                       "the scorer \"%s\" gave %g, outside its range of %g to %g", scorer->name, number, scorer->low,
                       scorer->high);
    *score = (number - scorer->low) / (scorer->high - scorer->low);
    return true;
}
