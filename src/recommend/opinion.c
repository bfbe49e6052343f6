#include "recommend/opinion.h"

#include <math.h>
#include <stdlib.h>

#include "llm/dialect.h"
#include "llm/thoughts.h"
#include "recommend/prompt.h"

/* Talk about the format may name the key before the real answer does. */
enum { MOST_TRIES = 8 };
/* A model that begins a sentence still gives a little to "I" and "A". */
static const double faint_chance = 0.1;

static void clear(tg_opinion *opinion) {
    opinion->count = 0;
    opinion->invented = opinion->repeated = 0;
    opinion->list_ended = opinion->cut_short = opinion->is_faint = false;
}

static tg_pick *find_pick(tg_opinion *opinion, size_t place) {
    for (size_t i = 0; i < opinion->count; i++)
        if (opinion->picks[i].place == place) return &opinion->picks[i];
    return NULL;
}

/* NULL if the entry is dropped. */
static tg_pick *add_pick(tg_opinion *opinion, size_t place, size_t shown) {
    if (place >= shown) {
        opinion->invented++;
    } else if (find_pick(opinion, place)) {
        opinion->repeated++;
    } else {
        opinion->picks[opinion->count] = (tg_pick){.place = place};
        return &opinion->picks[opinion->count++];
    }
    return NULL;
}

/* Leaves in *text what follows the first `part`. Without one it is false, and leaves nothing. */
static bool skip_past(tg_slice *text, tg_slice part) {
    const char *found = text->len ? memmem(text->ptr, text->len, part.ptr, part.len) : NULL;
    *text = tg_slice_after(*text, found ? (size_t)(found - text->ptr) + part.len : text->len);
    return found;
}

static tg_slice after_one_of(tg_slice text, const char *marks) {
    return tg_slice_trim(tg_slice_after(text, text.len && text.ptr[0] && strchr(marks, text.ptr[0])));
}

/* Moves to the array of the next member with this key, which may have either kind of quotes or none. */
static bool skip_to_array(tg_slice *text, tg_slice key) {
    while (skip_past(text, key)) {
        tg_slice rest = after_one_of(*text, "\"'");
        if (!tg_slice_starts(rest, TG_LIT(":"))) continue;
        *text = tg_slice_trim(tg_slice_after(rest, 1));
        if (tg_slice_starts(*text, TG_LIT("["))) return true;
    }
    return false;
}

/* The ranking's entries, of which some were dropped. Scores and reasons go by the entry. */
typedef struct {
    tg_pick *picks[TG_MOST_SHOWN];
    size_t count;
} entries;

static void read_score(tg_pick *pick, tg_slice value) {
    tg_json json = tg_json_over(value);
    double score;
    if (tg_json_number(&json, &score) && score >= 1 && score <= 10) pick->score = score;
}

static void read_reason(tg_pick *pick, tg_slice value) { pick->reason = tg_unquoted(value); }

/* Takes a JSON value, a text in single quotes or bare words off a list. False if the text ends inside it. */
static bool take_entry(tg_slice *rest, tg_slice *entry) {
    char first = rest->ptr[0];
    if (first == '"' || first == '{' || first == '[') {
        tg_json json = tg_json_over(*rest);
        *entry = tg_json_skip(&json);
        *rest = tg_slice_between(json.at, json.end);
        return !json.failed;
    }
    if (first == '\'') {
        *rest = tg_slice_after(*rest, 1);
        return tg_slice_cut(rest, '\'', entry);
    }
    size_t length = 0;
    while (length < rest->len && rest->ptr[length] != ',' && rest->ptr[length] != ']') length++;
    *entry = tg_slice_first(*rest, length);
    *rest = tg_slice_after(*rest, length);
    return rest->len;
}

/* Without a schema, a model may put a label, its score and its reason into one object. */
static tg_pick *add_object(tg_opinion *opinion, tg_slice object, size_t shown) {
    enum { LABEL, ID, ITEM, SCORE, REASON, COUNT };
    static const tg_slice keys[COUNT] = {TG_KEY("label"), TG_KEY("id"), TG_KEY("item"), TG_KEY("score"),
                                         TG_KEY("reason")};
    tg_slice values[COUNT];
    tg_json json = tg_json_over(object);
    tg_pick_members(&json, keys, values, COUNT);
    tg_slice label = values[values[LABEL].len ? LABEL : values[ID].len ? ID : ITEM];
    tg_pick *pick = add_pick(opinion, tg_label_place(tg_unquoted(label), shown), shown);
    if (!pick) return NULL;
    read_score(pick, values[SCORE]);
    read_reason(pick, values[REASON]);
    return pick;
}

static tg_pick *add_entry(tg_opinion *opinion, tg_slice entry, size_t shown) {
    if (tg_slice_starts(entry, TG_LIT("{"))) return add_object(opinion, entry, shown);
    tg_slice label = tg_slice_starts(entry, TG_LIT("\"")) ? tg_unquoted(entry) : entry;
    return add_pick(opinion, tg_label_place(label, shown), shown);
}

static void read_labels(tg_opinion *opinion, tg_slice array, size_t shown, entries *listed) {
    clear(opinion);
    listed->count = 0;
    for (tg_slice rest = after_one_of(array, "["), entry; rest.len; rest = after_one_of(tg_slice_trim(rest), ",")) {
        opinion->list_ended = rest.ptr[0] == ']';
        if (opinion->list_ended || !take_entry(&rest, &entry)) break;
        tg_pick *pick = add_entry(opinion, entry, shown);
        if (listed->count < TG_MOST_SHOWN) listed->picks[listed->count++] = pick;
    }
    opinion->cut_short = !opinion->list_ended;
}

static void read_beside(tg_slice object, tg_slice key, const entries *listed, void (*read)(tg_pick *, tg_slice)) {
    if (!skip_to_array(&object, key)) return;
    tg_json json = tg_json_over(object);
    tg_json_array(&json);
    for (size_t i = 0; i < listed->count && tg_json_item(&json); i++) {
        tg_slice value = tg_json_skip(&json);
        bool may_be_half = json.at == json.end && !tg_unquoted(value).len; /* as the 1 of 10 is */
        if (json.failed || may_be_half) return;
        if (listed->picks[i]) read(listed->picks[i], value);
    }
}

/* From the last brace before the array up to its partner, or else to the text's end. */
static tg_slice object_around(tg_slice text, tg_slice array, bool *is_whole) {
    const char *brace = memrchr(text.ptr, '{', (size_t)(array.ptr - text.ptr));
    tg_slice rest = tg_slice_between(brace ? brace : array.ptr, text.ptr + text.len);
    tg_json json = tg_json_over(rest);
    tg_slice object = tg_json_skip(&json);
    /* One that is not quite JSON has still ended, if a brace follows its first flaw. */
    *is_whole = !json.failed || memchr(json.at, '}', (size_t)(rest.ptr + rest.len - json.at));
    return json.failed || !brace ? rest : object;
}

/* A list alone counts only where it opens the text or a fence, or prose could be taken for a ranking. */
static tg_slice list_alone(tg_slice text) {
    if (tg_slice_starts(text, TG_LIT("[")) || !skip_past(&text, TG_LIT("```"))) return text;
    return tg_slice_trim(tg_slice_after(text, tg_slice_eq_nocase(tg_slice_first(text, 4), TG_LIT("json")) ? 4 : 0));
}

void tg_opinion_from_text(tg_opinion *opinion, tg_slice text, size_t shown) {
    entries listed;
    clear(opinion);
    text = tg_slice_trim(tg_after_thoughts(text));
    tg_slice array = text;
    for (int i = 0; i < MOST_TRIES && skip_to_array(&array, TG_LIT("ranked_items")); i++) {
        read_labels(opinion, array, shown, &listed);
        if (!opinion->count) continue;
        bool is_whole;
        tg_slice object = object_around(text, array, &is_whole);
        opinion->cut_short |= !is_whole;
        read_beside(object, TG_LIT("scores"), &listed, read_score);
        read_beside(object, TG_LIT("reasons"), &listed, read_reason);
        return;
    }
    text = list_alone(text);
    if (tg_slice_starts(text, TG_LIT("["))) read_labels(opinion, text, shown, &listed);
}

/* Equals stay in retrieval's order. */
static int best_first(const void *a, const void *b) {
    const tg_pick *left = a, *right = b;
    if (left->score != right->score) return left->score > right->score ? -1 : 1;
    return left->place < right->place ? -1 : 1;
}

/* Sorts picks whose scores are the server's own, and spreads those over 1 to 10. */
static void order_by_score(tg_opinion *opinion, bool lowest_is_zero) {
    opinion->list_ended = true;
    if (!opinion->count) return;
    qsort(opinion->picks, opinion->count, sizeof *opinion->picks, best_first);
    double high = opinion->picks[0].score, low = lowest_is_zero ? 0 : opinion->picks[opinion->count - 1].score;
    for (tg_pick *pick = opinion->picks; pick < opinion->picks + opinion->count; pick++)
        pick->score = high > low && isfinite(high - low) ? 1 + 9 * ((pick->score - low) / (high - low)) : 0;
}

static tg_slice first_item(tg_slice array) {
    tg_json json = tg_json_over(array);
    return array.len && tg_json_array(&json) && tg_json_item(&json) ? tg_json_skip(&json) : TG_LIT("");
}

static bool read_number(tg_slice value, double *number) {
    tg_json json = tg_json_over(value);
    return value.len && tg_json_number(&json, number) && isfinite(*number);
}

/* "A" and " A" are two tokens for one label. Any other token is only something that the model might have said. */
static void add_chance(tg_opinion *opinion, tg_slice entry, size_t shown) {
    size_t place = tg_label_place(tg_unquoted(tg_json_find(entry, TG_LIT("token"))), shown);
    double logprob;
    if (place >= shown || !read_number(tg_json_find(entry, TG_LIT("logprob")), &logprob)) return;
    tg_pick *pick = find_pick(opinion, place);
    if (!pick) pick = add_pick(opinion, place, shown);
    pick->score += exp(fmin(logprob, 0));
}

void tg_opinion_from_logprobs(tg_opinion *opinion, tg_slice body, size_t shown) {
    clear(opinion);
    tg_slice choice = first_item(tg_json_find(body, TG_LIT("choices")));
    tg_slice token = first_item(tg_json_find(tg_json_find(choice, TG_LIT("logprobs")), TG_LIT("content")));
    tg_slice likeliest = tg_json_find(token, TG_LIT("top_logprobs"));
    tg_json json = tg_json_over(likeliest);
    for (bool is_array = likeliest.len && tg_json_array(&json); is_array && tg_json_item(&json);)
        add_chance(opinion, tg_json_skip(&json), shown);
    double chance = 0;
    for (size_t i = 0; i < opinion->count; i++) chance += opinion->picks[i].score;
    opinion->is_faint = opinion->count && chance < faint_chance;
    /* A server without logprobs still names the best one. */
    size_t said =
        tg_label_place(tg_unquoted(tg_json_find(tg_json_find(choice, TG_LIT("message")), TG_LIT("content"))), shown);
    if (!opinion->count && said < TG_MOST_LABELS) add_pick(opinion, said, shown);
    order_by_score(opinion, true);
}

void tg_opinion_from_rerank(tg_opinion *opinion, tg_slice body, size_t shown) {
    enum { INDEX, RELEVANCE, SCORE, COUNT };
    static const tg_slice keys[COUNT] = {TG_KEY("index"), TG_KEY("relevance_score"), TG_KEY("score")};
    clear(opinion);
    tg_slice results = tg_json_find(body, TG_LIT("results")), values[COUNT];
    if (!results.len) results = tg_json_find(body, TG_LIT("data"));
    tg_json json = tg_json_over(results.len ? results : body);
    for (bool is_array = tg_json_array(&json); is_array && tg_json_item(&json);) {
        tg_pick_members(&json, keys, values, COUNT);
        int64_t place = tg_count_in(values[INDEX]);
        double score = 0;
        bool is_scored = read_number(values[values[RELEVANCE].len ? RELEVANCE : SCORE], &score);
        tg_pick *pick = add_pick(opinion, is_scored && place >= 0 ? (size_t)place : shown, shown);
        if (pick) pick->score = score;
    }
    order_by_score(opinion, false);
}
