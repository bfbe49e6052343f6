#include "recommend/filter.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/text.h"
#include "format/fields.h"
#include "format/json_scan.h"
#include "recommend/index_file.h"

enum { MOST_CONDITIONS = 64 };

/* Met by an item with a value under the key that is among the choices or within the range; or, negated, with none. */
typedef struct {
    uint32_t key;
    bool is_negated, is_range, takes_true, takes_false;
    double least, most;
    uint32_t *values; /* sorted, as the numbers are */
    double *numbers;
    size_t value_count, value_capacity, number_count, number_capacity;
} condition;

struct tg_filter {
    const tg_index *index;
    condition conditions[MOST_CONDITIONS];
    size_t count;
};

typedef enum { AMONG, NOT_AMONG, FROM, ABOVE, UP_TO, BELOW } comparison;
static const struct {
    const char *name;
    comparison comparison;
} operators[] = {{"eq", AMONG}, {"in", AMONG}, {"ne", NOT_AMONG}, {"not_in", NOT_AMONG}, {"gte", FROM},
                 {"min", FROM}, {"gt", ABOVE}, {"lte", UP_TO},    {"max", UP_TO},        {"lt", BELOW}};

static int by_value(const void *left, const void *right) {
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return a < b ? -1 : a > b;
}

static int by_number(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return a < b ? -1 : a > b;
}

static bool matches(const condition *wanted, const tg_stored_attribute *attribute) {
    double number = attribute->number;
    if (wanted->is_range) return number >= wanted->least && number <= wanted->most;
    if ((wanted->takes_true && number > 0) || (wanted->takes_false && number <= 0)) return true;
    if (wanted->value_count &&
        bsearch(&attribute->value, wanted->values, wanted->value_count, sizeof(uint32_t), by_value))
        return true;
    return wanted->number_count && !isnan(number) &&
           bsearch(&number, wanted->numbers, wanted->number_count, sizeof number, by_number);
}

bool tg_filter_passes(const tg_filter *filter, uint32_t item) {
    if (!filter) return true;
    tg_index_table table = filter->index->tables[TG_ATTRIBUTES];
    const tg_stored_attribute *attributes = TG_ROW(tg_stored_attribute, table, item);
    size_t count = tg_row_length(table, item);
    for (const condition *wanted = filter->conditions; wanted < filter->conditions + filter->count; wanted++) {
        bool found = false;
        for (size_t i = 0; !found && i < count; i++)
            found = attributes[i].key == wanted->key && matches(wanted, &attributes[i]);
        if (found == wanted->is_negated) return false;
    }
    return true;
}

typedef struct {
    uint32_t *items;
    size_t count, most;
    uint64_t *bits; /* by item; where there are these, they take the place of the list */
} shortlist;

static bool list_item(shortlist *list, uint32_t item) {
    if (list->count == list->most) return false;
    if (list->bits) list->bits[item / 64] |= (uint64_t)1 << item % 64;
    if (list->items) list->items[list->count] = item;
    list->count++;
    return true;
}

static bool list_holders(const tg_index *index, uint32_t value, shortlist *list) {
    tg_index_table holders = index->tables[TG_HOLDERS];
    const uint32_t *items = TG_ROW(uint32_t, holders, value);
    for (size_t i = 0, count = tg_row_length(holders, value); i < count; i++)
        if (!list_item(list, items[i])) return false;
    return true;
}

/* Rounding to floats keeps the order, so it may add an item but loses none that a float can tell from 0. The bound of
 * "above 0" must not round to 0, or all that is out of stock would be listed. */
static bool list_range(const tg_index *index, uint32_t key, double least, double most, shortlist *list) {
    const tg_scored_item *numbers = TG_ROW(tg_scored_item, index->tables[TG_NUMBERS], key);
    size_t count = tg_row_length(index->tables[TG_NUMBERS], key), at = 0;
    if (least > 0) least = fmax(least, FLT_TRUE_MIN);
    for (size_t end = count; at < end;) {
        size_t middle = at + (end - at) / 2;
        if (numbers[middle].score > (float)most)
            at = middle + 1;
        else
            end = middle;
    }
    for (; at < count && numbers[at].score >= (float)least; at++)
        if (!list_item(list, numbers[at].item)) return false;
    return true;
}

static bool list_matches(const tg_index *index, const condition *wanted, shortlist *list) {
    if (wanted->is_range) return list_range(index, wanted->key, wanted->least, wanted->most, list);
    bool fits = (!wanted->takes_true || list_range(index, wanted->key, DBL_TRUE_MIN, INFINITY, list)) &&
                (!wanted->takes_false || list_range(index, wanted->key, -INFINITY, 0, list));
    for (size_t i = 0; fits && i < wanted->value_count; i++) fits = list_holders(index, wanted->values[i], list);
    for (size_t i = 0; fits && i < wanted->number_count; i++)
        fits = list_range(index, wanted->key, wanted->numbers[i], wanted->numbers[i], list);
    return fits;
}

bool tg_filter_narrow(const tg_filter *filter, uint32_t *items, size_t most, size_t *count) {
    for (size_t i = 0; filter && i < filter->count; i++) {
        shortlist list = {.most = most};
        list.items = items;
        if (filter->conditions[i].is_negated || !list_matches(filter->index, &filter->conditions[i], &list)) continue;
        *count = list.count;
        return true;
    }
    return false;
}

uint64_t *tg_filter_sieve(const tg_filter *filter) {
    uint64_t *sieve = NULL;
    for (size_t i = 0; filter && i < filter->count; i++) {
        if (filter->conditions[i].is_negated) continue;
        size_t items = tg_index_item_count(filter->index), words = items / 64 + 1;
        shortlist list = {.most = 2 * items, .bits = tg_alloc(words, sizeof *list.bits)};
        if (!list_matches(filter->index, &filter->conditions[i], &list)) { /* Its choices overlap or repeat. */
            free(list.bits);
            continue;
        }
        for (size_t word = 0; sieve && word < words; word++) list.bits[word] &= sieve[word];
        free(sieve);
        sieve = list.bits;
    }
    return sieve;
}

static condition *add_condition(tg_filter *filter, uint32_t key, tg_error *err) {
    if (filter->count == MOST_CONDITIONS) {
        tg_error_set(err, TG_ERR_USAGE, NULL, "a filter may have at most %d conditions", MOST_CONDITIONS);
        return NULL;
    }
    filter->conditions[filter->count] = (condition){.key = key, .least = -INFINITY, .most = INFINITY};
    return &filter->conditions[filter->count++];
}

static void add_text(const tg_index *index, condition *wanted, tg_slice escaped) {
    tg_buf text = {0};
    tg_json_unescape(escaped, &text);
    uint32_t value = tg_index_find_in(index, TG_VALUES, tg_slice_trim(tg_buf_slice(&text)));
    tg_buf_deinit(&text);
    if (value == TG_NO_ITEM) return;
    wanted->values = tg_grow(wanted->values, &wanted->value_capacity, wanted->value_count + 1, sizeof value);
    wanted->values[wanted->value_count++] = value;
}

static bool add_choice(const tg_index *index, condition *wanted, tg_json *json, tg_error *err) {
    tg_json_type type = tg_json_peek(json);
    tg_slice escaped;
    double number;
    bool truth;
    if (type == TG_JSON_STRING && tg_json_string(json, &escaped)) {
        add_text(index, wanted, escaped);
    } else if (type == TG_JSON_BOOL && tg_json_bool(json, &truth)) {
        *(truth ? &wanted->takes_true : &wanted->takes_false) = true;
    } else if (tg_json_number(json, &number)) {
        wanted->numbers = tg_grow(wanted->numbers, &wanted->number_capacity, wanted->number_count + 1, sizeof number);
        wanted->numbers[wanted->number_count++] = number;
    } else {
        return tg_fail(err, TG_ERR_USAGE, NULL, "must be a string, a number, true, false or a list of those");
    }
    return true;
}

static bool read_choices(tg_filter *filter, uint32_t key, bool is_negated, tg_json *json, tg_error *err) {
    condition *wanted = add_condition(filter, key, err);
    if (!wanted) return false;
    wanted->is_negated = is_negated;
    if (tg_json_peek(json) != TG_JSON_ARRAY) return add_choice(filter->index, wanted, json, err);
    for (tg_json_array(json); tg_json_item(json);)
        if (!add_choice(filter->index, wanted, json, err)) return false;
    if (wanted->value_count) qsort(wanted->values, wanted->value_count, sizeof(uint32_t), by_value);
    if (wanted->number_count) qsort(wanted->numbers, wanted->number_count, sizeof(double), by_number);
    return true;
}

/* The bounds of one attribute share a condition, so that one value of a list has to meet them all. */
static bool read_bound(tg_filter *filter, uint32_t key, comparison how, condition **range, tg_json *json,
                       tg_error *err) {
    double bound;
    if (!tg_json_number(json, &bound)) return tg_fail(err, TG_ERR_USAGE, NULL, "must be a number");
    if (!tg_row_length(filter->index->tables[TG_NUMBERS], key))
        return tg_fail(err, TG_ERR_USAGE, "write its values in the catalogue without units or currency signs",
                       "no item has a number for this attribute");
    if (!*range) *range = add_condition(filter, key, err);
    condition *wanted = *range;
    if (!wanted) return false;
    wanted->is_range = true;
    if (how == FROM || how == ABOVE)
        wanted->least = fmax(wanted->least, how == FROM ? bound : nextafter(bound, INFINITY));
    else
        wanted->most = fmin(wanted->most, how == UP_TO ? bound : nextafter(bound, -INFINITY));
    return true;
}

static bool read_operator(tg_filter *filter, uint32_t key, tg_slice name, condition **range, tg_json *json,
                          tg_error *err) {
    for (size_t i = 0; i < TG_COUNT(operators); i++) {
        if (!tg_slice_eq(name, tg_slice_of(operators[i].name))) continue;
        comparison how = operators[i].comparison;
        return how == AMONG || how == NOT_AMONG ? read_choices(filter, key, how == NOT_AMONG, json, err)
                                                : read_bound(filter, key, how, range, json, err);
    }
    return tg_fail(err, TG_ERR_USAGE, "use eq, ne, in, not_in, gt, gte, lt or lte", "is not a comparison");
}

static bool fail_unknown_key(const tg_index *index, tg_slice name, tg_error *err) {
    enum { MOST_OFFERED = 200 };
    tg_error_set(err, TG_ERR_USAGE, NULL, "the catalogue has no such attribute");
    tg_index_table keys = index->tables[TG_KEYS];
    tg_nearest nearest = {.typed = name};
    for (size_t key = 0; key < keys.rows && key < MOST_OFFERED; key++) {
        tg_excerpt known = tg_excerpt_of(tg_row_text(keys, key));
        size_t distance = nearest.distance;
        bool had_one = nearest.best;
        tg_nearest_offer(&nearest, known.text);
        if (nearest.best && (!had_one || nearest.distance < distance))
            tg_error_advise(err, "did you mean %s?", known.text);
        if (nearest.best) nearest.best = "";
    }
    return false;
}

static bool read_attribute(tg_filter *filter, tg_slice name, tg_json *json, tg_error *err) {
    tg_excerpt shown = tg_excerpt_of(name);
    uint32_t key = tg_index_find_in(filter->index, TG_KEYS, name);
    if (key == TG_NO_ITEM || tg_json_peek(json) != TG_JSON_OBJECT) {
        if (key == TG_NO_ITEM ? fail_unknown_key(filter->index, name, err)
                              : read_choices(filter, key, false, json, err))
            return true;
        tg_error_locate(err, "filter.%s", shown.text);
        return false;
    }
    condition *range = NULL;
    tg_json_object(json);
    for (tg_slice member; tg_json_member(json, &member);) {
        if (read_operator(filter, key, member, &range, json, err)) continue;
        tg_error_locate(err, "filter.%s.%s", shown.text, tg_excerpt_of(member).text);
        return false;
    }
    return true;
}

tg_filter *tg_filter_parse(const tg_index *index, tg_slice json, tg_error *err) {
    tg_filter *filter = TG_NEW(tg_filter);
    filter->index = index;
    tg_json scanner = tg_json_over(json);
    bool valid = tg_json_object(&scanner) ||
                 tg_fail(err, TG_ERR_USAGE, "write it as {\"attribute\": value}", "filter: must be an object");
    tg_buf name = {0};
    for (tg_slice key; valid && tg_json_member(&scanner, &key);) {
        name.len = 0;
        tg_json_add_key(&scanner, key, &name);
        valid = read_attribute(filter, tg_buf_slice(&name), &scanner, err);
    }
    tg_buf_deinit(&name);
    if (valid) return filter;
    tg_filter_free(filter);
    return NULL;
}

void tg_filter_free(tg_filter *filter) {
    for (size_t i = 0; filter && i < filter->count; i++) {
        free(filter->conditions[i].values);
        free(filter->conditions[i].numbers);
    }
    free(filter);
}
