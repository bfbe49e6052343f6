/* The scorers that compare a reply with an expected text, a pattern or expected JSON fields. */
#include <ctype.h>
#include <jansson.h>

#include "base/units.h"
#include "experiment/score_parts.h"
#include "format/fields.h"
#include "format/json_scan.h"

#define MINUS "[-\u2212]"
/* After anything else, as in 3-4 or A-4, it is a hyphen. */
#define BEFORE_A_SIGN "[\\s\"'`*_(\\[{=:,$~\u2248]"
#define OPENING_MARKS "[\\s\"'`*_\u201C\u2018]*"
#define CLOSING_MARKS "[\\s\"'`*_.!\u201D\u2019\u3002]*"

static bool search(const tg_scorer *scorer, tg_buf *source, tg_slice reply, bool *found, tg_error *err) {
    tg_pattern *pattern = tg_pattern_new(tg_buf_slice(source), scorer->is_loose, err);
    tg_buf_deinit(source);
    if (!pattern) return false;
    tg_pattern_result result = tg_pattern_find(pattern, reply);
    tg_pattern_free(pattern);
    *found = result == TG_PATTERN_FOUND;
    return result != TG_PATTERN_GAVE_UP || tg_fail(err, TG_ERR_RUN, "take nested repeats out of it",
                                                   "the pattern of \"%s\" takes too long on a reply", scorer->name);
}

static size_t run_length(tg_slice text, bool of_spaces) {
    size_t length = 0;
    while (length < text.len && (isspace((unsigned char)text.ptr[length]) != 0) == of_spaces) length++;
    return length;
}

static void add_words(tg_buf *source, tg_slice text, bool is_loose) {
    while (text.len) {
        tg_slice word = tg_slice_first(text, is_loose ? run_length(text, false) : text.len);
        tg_pattern_add_literal(source, word);
        text = tg_slice_after(text, word.len);
        text = tg_slice_after(text, run_length(text, true));
        if (word.len && text.len) tg_buf_add_str(source, "\\s+");
    }
}

/* 4 is not found in 14, 4.5, 4,000 or -4. */
static void add_part_pattern(tg_buf *source, tg_slice text, bool is_loose) {
    size_t digits = 0;
    while (digits < text.len && isdigit((unsigned char)text.ptr[digits])) digits++;
    if (digits) tg_buf_add_str(source, "(?<!\\d)(?<!\\d\\.)(?<!^" MINUS ")(?<!" BEFORE_A_SIGN MINUS ")");
    if (digits == 3) tg_buf_add_str(source, "(?<!\\d,)");
    add_words(source, text, is_loose);
    if (isdigit((unsigned char)text.ptr[text.len - 1]))
        tg_buf_add_str(source, "(?:\\.0+)?(?!\\d|\\.\\d|,\\d{3}(?!\\d))");
}

static void add_whole_pattern(tg_buf *source, tg_slice text) {
    while (text.len > 1 && text.ptr[text.len - 1] == '.') text.len--;
    tg_buf_add_str(source, "^" OPENING_MARKS);
    add_words(source, text, true);
    tg_buf_add_str(source, CLOSING_MARKS "$");
}

static bool is_number(tg_slice json) { return json.ptr[0] == '-' || isdigit((unsigned char)json.ptr[0]); }

/* From 2^53 on, two different ids could be one double. */
static bool are_equal_numbers(tg_slice a, tg_slice b) {
    double x, y;
    tg_error ignored;
    return tg_parse_number(a, &x, &ignored) && tg_parse_number(b, &y, &ignored) && x == y && x < 0x1p53 && x > -0x1p53;
}

static bool matches_text(const tg_scorer *scorer, tg_slice wanted, tg_slice reply, bool *found, tg_error *err) {
    tg_buf source = {0};
    if (scorer->kind == TG_SCORE_CONTAINS) {
        add_part_pattern(&source, wanted, scorer->is_loose);
    } else if (scorer->is_loose) {
        add_whole_pattern(&source, wanted);
    } else {
        *found = tg_slice_eq(wanted, reply);
        return true;
    }
    return search(scorer, &source, reply, found, err);
}

static bool fail_empty(const tg_scorer *scorer, tg_error *err) {
    return tg_fail(err, TG_ERR_USAGE, "fill it in, or remove the task",
                   "the task has nothing in \"%s\" to score against", scorer->subject);
}

static bool matches_value(const tg_scorer *scorer, tg_slice json, tg_slice reply, bool *found, tg_error *err) {
    tg_buf text = {0};
    tg_json_add_text(json, &text);
    tg_slice wanted = tg_slice_trim(tg_buf_slice(&text));
    bool is_empty = run_length(wanted, true) == wanted.len;
    bool fine = is_empty ? fail_empty(scorer, err) : matches_text(scorer, wanted, reply, found, err);
    if (fine && is_number(json)) *found |= are_equal_numbers(wanted, reply);
    tg_buf_deinit(&text);
    return fine;
}

static double share_of(const tg_scorer *scorer, int hits, int count) {
    return scorer->wants_all ? hits == count : (double)hits / count;
}

bool tg_score_text(const tg_scorer *scorer, tg_slice task, tg_slice reply, double *score, tg_error *err) {
    tg_slice json;
    if (!tg_task_field(task, tg_slice_of(scorer->subject), &json, err)) return false;
    tg_json list = tg_json_over(json);
    bool is_list = tg_json_array(&list);
    int hits = 0, count = 0;
    for (bool found = false; is_list ? tg_json_item(&list) : !count; count++, hits += found)
        if (!matches_value(scorer, is_list ? tg_json_skip(&list) : json, tg_slice_trim(reply), &found, err))
            return false;
    if (!count) return fail_empty(scorer, err);
    *score = scorer->wants_all ? hits == count : hits > 0;
    return true;
}

/* A lone {{field}} holds the pattern; inside a longer one it stands for its text. */
static bool is_lone_field(tg_slice text) {
    return tg_slice_starts(text, TG_LIT("{{")) && strstr(text.ptr, "}}") == text.ptr + text.len - 2;
}

bool tg_score_regex(const tg_scorer *scorer, tg_slice task, tg_slice reply, double *score, tg_error *err) {
    tg_slice text = tg_slice_of(scorer->subject);
    tg_buf source = {0};
    bool found = false;
    bool fine =
        tg_fill_from_task(text, task, is_lone_field(text) ? tg_buf_add : tg_pattern_add_literal, &source, err) &&
        (source.len || fail_empty(scorer, err));
    /* As `exact: answer` names a field, this was likely meant to. */
    if (fine && tg_json_find(task, text).len) {
        tg_error_set(err, TG_ERR_USAGE, NULL, "regex: \"%s\" could be a pattern or the task's field", scorer->subject);
        tg_error_advise(err, "write '{{%s}}' for the field, or '(%s)' for the word", scorer->subject, scorer->subject);
        fine = false;
    }
    fine = fine && search(scorer, &source, tg_slice_trim(reply), &found, err);
    tg_buf_deinit(&source);
    *score = found;
    return fine;
}

static bool are_equal_containers(tg_slice a, tg_slice b) {
    const size_t flags = JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL;
    json_t *x = json_loadb(a.ptr, a.len, flags, NULL), *y = json_loadb(b.ptr, b.len, flags, NULL);
    bool same = json_equal(x, y);
    json_decref(x);
    json_decref(y);
    return same;
}

/* By their text, since a table's cells have no types: "4" equals 4. */
static bool fields_agree(const tg_scorer *scorer, tg_slice wanted, tg_slice given) {
    if (!given.len) return false;
    tg_buf texts[2] = {0}, source = {0};
    tg_json_add_text(wanted, &texts[0]);
    tg_json_add_text(given, &texts[1]);
    tg_slice a = tg_slice_trim(tg_buf_slice(&texts[0])), b = tg_slice_trim(tg_buf_slice(&texts[1]));
    bool same = tg_slice_eq(a, b) || ((is_number(wanted) || is_number(given)) && are_equal_numbers(a, b)) ||
                are_equal_containers(a, b);
    if (!same && scorer->is_loose && a.len) {
        tg_error ignored;
        add_whole_pattern(&source, a);
        search(scorer, &source, b, &same, &ignored);
    }
    tg_buf_deinit(&texts[0]);
    tg_buf_deinit(&texts[1]);
    return same;
}

static bool score_named_fields(const tg_scorer *scorer, tg_slice task, tg_slice given, double *score, tg_error *err) {
    int hits = 0;
    for (size_t i = 0; i < scorer->node->count; i++) {
        tg_slice name = tg_slice_of(scorer->node->items[i]->text), wanted, value;
        tg_error absent;
        if (!tg_task_field(task, name, &wanted, err)) return false;
        hits += tg_task_field(given, name, &value, &absent) && fields_agree(scorer, wanted, value);
    }
    *score = share_of(scorer, hits, (int)scorer->node->count);
    return true;
}

static bool score_object(const tg_scorer *scorer, tg_slice wanted, tg_slice given, double *score, tg_error *err) {
    tg_json members = tg_json_over(wanted);
    if (!tg_json_object(&members)) {
        tg_error_set(err, TG_ERR_USAGE, NULL, "the task's \"%s\" is not a JSON object", scorer->subject);
        tg_error_advise(err, "to compare it with the reply's field of that name, write json: [%s]", scorer->subject);
        return false;
    }
    int hits = 0, count = 0;
    tg_buf name = {0};
    for (tg_slice key; tg_json_member(&members, &key); count++) {
        name.len = 0;
        tg_json_add_key(&members, key, &name);
        hits += fields_agree(scorer, tg_json_skip(&members), tg_json_find(given, tg_buf_slice(&name)));
    }
    tg_buf_deinit(&name);
    if (!count) return fail_empty(scorer, err);
    *score = share_of(scorer, hits, count);
    return true;
}

bool tg_score_fields(const tg_scorer *scorer, tg_slice task, tg_slice reply, double *score, tg_error *err) {
    tg_slice given = tg_find_embedded_json(reply).last_object, wanted;
    if (scorer->node->count) return score_named_fields(scorer, task, given, score, err);
    tg_buf storage = {0};
    bool fine = tg_task_structure(task, tg_slice_of(scorer->subject), &storage, &wanted, err) &&
                score_object(scorer, wanted, given, score, err);
    tg_buf_deinit(&storage);
    return fine;
}
