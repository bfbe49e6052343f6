/* MRR, MAP, NDCG and recall, as trec_eval defines them. */
#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "experiment/score_parts.h"
#include "format/json_scan.h"

enum { MOST_RANKS = 10000 };

typedef struct {
    char *id;
    double grade;
} entry;

/* No id stands in it twice. */
typedef struct {
    entry *items;
    size_t count, capacity;
} id_list;

static void list_deinit(id_list *list) {
    for (size_t i = 0; i < list->count; i++) free(list->items[i].id);
    free(list->items);
}

static const entry *find(const id_list *list, const char *id) {
    for (size_t i = 0; i < list->count; i++)
        if (strcmp(list->items[i].id, id) == 0) return &list->items[i];
    return NULL;
}

static void add_id(id_list *list, tg_slice text, double grade) {
    char *id = tg_slice_dup(tg_slice_trim(text));
    if (!*id || list->count == MOST_RANKS || find(list, id)) {
        free(id);
        return;
    }
    list->items = tg_grow(list->items, &list->capacity, list->count + 1, sizeof *list->items);
    list->items[list->count++] = (entry){id, grade};
}

/* 7, 7.0 and "7" are one id. */
static void add_json_id(id_list *list, tg_slice json) {
    tg_json scanner = tg_json_over(json);
    tg_buf text = {0};
    int64_t number;
    if (tg_json_integer(&scanner, &number))
        tg_buf_add_int(&text, number);
    else
        tg_json_add_text(json, &text);
    add_id(list, tg_buf_slice(&text), 1);
    tg_buf_deinit(&text);
}

static bool add_json_ids(id_list *list, tg_slice json) {
    tg_json scanner = tg_json_over(json);
    if (!tg_json_array(&scanner)) return false;
    while (tg_json_item(&scanner)) add_json_id(list, tg_json_skip(&scanner));
    return true;
}

static bool is_among(char c, const char *set) { return c && strchr(set, c); }

/* Without "1. ", "2) " or "- " before it, and without brackets and quotes. */
static tg_slice bare_id(tg_slice text) {
    text = tg_slice_trim(text);
    size_t digits = 0;
    while (digits < text.len && isdigit((unsigned char)text.ptr[digits])) digits++;
    if (digits + 1 < text.len && is_among(text.ptr[digits], digits ? ".)" : "-*") && text.ptr[digits + 1] == ' ')
        text = tg_slice_after(text, digits + 2);
    while (text.len && is_among(text.ptr[0], " [\"'`*")) text = tg_slice_after(text, 1);
    while (text.len && is_among(text.ptr[text.len - 1], " ]\"'`*.")) text.len--;
    return text;
}

static void add_written_ids(id_list *list, tg_slice text) {
    for (size_t from = 0, at = 0; at <= text.len; at++) {
        if (at < text.len && !is_among(text.ptr[at], ",;|>\n")) continue;
        if (at > from) add_id(list, bare_id(tg_slice_between(text.ptr + from, text.ptr + at)), 1);
        from = at + 1;
    }
}

static tg_slice list_inside(tg_slice object) {
    tg_slice named = tg_json_find(object, TG_LIT("ranked_items")), name;
    tg_json members = tg_json_over(object);
    if (named.len || !tg_json_object(&members)) return named;
    for (; tg_json_member(&members, &name); tg_json_skip(&members))
        if (tg_json_peek(&members) == TG_JSON_ARRAY) return tg_json_skip(&members);
    return TG_LIT("");
}

/* Several lists, as in [2] > [1], are ids in brackets. */
static void read_ranking(id_list *ranking, tg_slice reply) {
    tg_embedded_json json = tg_find_embedded_json(reply);
    if (add_json_ids(ranking, list_inside(json.last_object))) return;
    if (json.lists == 1)
        add_json_ids(ranking, json.last_list);
    else
        add_written_ids(ranking, reply);
}

static bool add_grades(id_list *relevant, tg_json *members, tg_error *err) {
    tg_buf id = {0};
    double grade = 0;
    for (tg_slice key; grade >= 0 && tg_json_member(members, &key);) {
        id.len = 0;
        tg_json_add_key(members, key, &id);
        if (!tg_json_number(members, &grade)) grade = -1;
        if (grade > 0) add_id(relevant, tg_buf_slice(&id), grade);
    }
    tg_buf_deinit(&id);
    return grade >= 0 || tg_fail(err, TG_ERR_USAGE, "write them as in {\"a\": 2, \"b\": 1}",
                                 "a grade of relevance is not a number from 0 up");
}

static bool read_relevant(id_list *relevant, const tg_scorer *scorer, tg_slice task, tg_error *err) {
    tg_buf text = {0};
    tg_slice json = TG_LIT("");
    bool fine = tg_task_structure(task, tg_slice_of(scorer->subject), &text, &json, err);
    tg_json members = tg_json_over(json);
    if (fine && tg_json_object(&members))
        fine = add_grades(relevant, &members, err);
    else if (fine && json.ptr[0] == '"')
        add_written_ids(relevant, tg_buf_slice(&text));
    else if (fine && !add_json_ids(relevant, json))
        add_json_id(relevant, json);
    tg_buf_deinit(&text);
    return fine && (relevant->count || tg_fail(err, TG_ERR_USAGE, "fill it in, or remove the task",
                                               "the task's \"%s\" names no relevant item", scorer->subject));
}

static int by_falling_grade(const void *a, const void *b) {
    double x = ((const entry *)a)->grade, y = ((const entry *)b)->grade;
    return (x < y) - (x > y);
}

static double ideal_gain(id_list *relevant, size_t depth) {
    qsort(relevant->items, relevant->count, sizeof *relevant->items, by_falling_grade);
    double gain = 0;
    for (size_t i = 0; i < relevant->count && i < depth; i++) gain += relevant->items[i].grade / log2((double)i + 2);
    return gain;
}

static double measure(const tg_scorer *scorer, id_list *relevant, const id_list *ranking) {
    size_t depth = scorer->k ? (size_t)scorer->k : MOST_RANKS;
    double hits = 0, precisions = 0, gain = 0, reciprocal_rank = 0;
    for (size_t i = 0; i < ranking->count && i < depth; i++) {
        const entry *hit = find(relevant, ranking->items[i].id);
        if (!hit) continue;
        double rank = (double)i + 1;
        if (++hits == 1) reciprocal_rank = 1 / rank;
        precisions += hits / rank;
        gain += hit->grade / log2(rank + 1);
    }
    switch (scorer->kind) {
    case TG_SCORE_MRR: return reciprocal_rank;
    case TG_SCORE_MAP: return precisions / (double)relevant->count;
    case TG_SCORE_RECALL: return hits / (double)relevant->count;
    default: return fmin(gain / ideal_gain(relevant, depth), 1);
    }
}

bool tg_score_ranking(const tg_scorer *scorer, tg_slice task, tg_slice reply, double *score, tg_error *err) {
    id_list relevant = {0}, ranking = {0};
    bool fine = read_relevant(&relevant, scorer, task, err);
    if (fine) {
        read_ranking(&ranking, reply);
        *score = measure(scorer, &relevant, &ranking);
    }
    list_deinit(&relevant);
    list_deinit(&ranking);
    return fine;
}
