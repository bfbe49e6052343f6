#include "sim/json_answer.h"

#include <math.h>

#include "format/json_write.h"
#include "sim/members.h"

enum { MOST_VALUES = 10000, MOST_DEPTH = 64, MOST_BYTES = 1 << 20 };

typedef struct {
    tg_json_answer *answer;
    tg_writer writer;
    tg_slice root;
    int values;
} maker;

static double number_of(tg_slice schema, const char *keyword, double absent) {
    double number = tg_json_number_at(schema, keyword);
    return isnan(number) ? absent : number;
}

static tg_slice first_item(tg_slice array) {
    tg_json json = tg_json_over(array);
    return tg_json_array(&json) && tg_json_item(&json) ? tg_json_skip(&json) : TG_LIT("");
}

/* Null where it is offered, since that is how a strict schema ends a recursion. */
static tg_slice pick_branch(tg_slice branches) {
    tg_json json = tg_json_over(branches);
    for (bool is_array = tg_json_array(&json); is_array && tg_json_item(&json);) {
        tg_slice branch = tg_json_skip(&json);
        if (tg_value_says(branch, "null") || tg_value_says(tg_json_at(branch, "type"), "null")) return branch;
    }
    return first_item(branches);
}

/* The schema that this one stands for; empty if it speaks for itself. */
static tg_slice delegate_of(tg_slice schema, tg_slice root) {
    tg_slice path = tg_value_text(tg_json_at(schema, "$ref")), step;
    if (path.len) {
        tg_slice_cut(&path, '/', &step);
        while (path.len) {
            tg_slice_cut(&path, '/', &step);
            root = tg_json_find(root, step);
        }
        return root;
    }
    tg_slice branches = tg_json_at(schema, "anyOf");
    return pick_branch(branches.len ? branches : tg_json_at(schema, "oneOf"));
}

/* The allowed number nearest to 0 among the whole ones, or else the middle of a range that holds none. */
static void put_number(maker *make, tg_slice schema) {
    double least = number_of(schema, "minimum", -INFINITY), above = number_of(schema, "exclusiveMinimum", -INFINITY);
    double most = number_of(schema, "maximum", INFINITY), below = number_of(schema, "exclusiveMaximum", INFINITY);
    double first = fmax(ceil(least), floor(above) + 1), last = fmin(floor(most), ceil(below) - 1);
    double number = first <= last ? fmin(fmax(first, 0), last) : (fmax(least, above) + fmin(most, below)) / 2;
    tg_put_number(&make->writer, NULL, number);
}

static void put_string(maker *make, tg_slice schema) {
    tg_json_answer *answer = make->answer;
    tg_put_raw(&make->writer, NULL, TG_LIT("\""));
    int length = (int)fmin(fmax(number_of(schema, "minLength", 0), 0), MOST_BYTES);
    for (int i = 0; i < length; i++) tg_buf_add_char(&answer->text, 'x');
    if (!answer->words_at && !tg_json_at(schema, "maxLength").len) answer->words_at = answer->text.len;
    tg_buf_add_char(&answer->text, '"');
}

// NOLINTBEGIN(misc-no-recursion): MOST_DEPTH bounds it.
static bool put_value(maker *make, tg_slice schema, int depth);

static bool put_array(maker *make, tg_slice schema, int depth) {
    tg_slice items = tg_json_at(schema, "items");
    int count = (int)fmin(fmax(number_of(schema, "minItems", 0), 0), MOST_VALUES);
    tg_put_array(&make->writer, NULL);
    for (int i = 0; i < count; i++)
        if (!put_value(make, items, depth + 1)) return false;
    tg_put_array_end(&make->writer);
    return true;
}

static bool put_object(maker *make, tg_slice schema, int depth) {
    tg_slice properties = tg_json_at(schema, "properties");
    tg_json required = tg_json_over(tg_json_at(schema, "required"));
    tg_buf name = {0};
    bool fits = true;
    tg_put_object(&make->writer, NULL);
    for (bool is_array = tg_json_array(&required); fits && is_array && tg_json_item(&required); name.len = 0) {
        tg_json_unescape(tg_value_text(tg_json_skip(&required)), &name);
        tg_put_key(&make->writer, tg_buf_slice(&name));
        fits = put_value(make, tg_json_find(properties, tg_buf_slice(&name)), depth + 1);
    }
    if (fits) tg_put_object_end(&make->writer);
    tg_buf_deinit(&name);
    return fits;
}

static bool put_value(maker *make, tg_slice schema, int depth) {
    if (depth > MOST_DEPTH || ++make->values > MOST_VALUES || make->answer->text.len > MOST_BYTES) return false;
    tg_slice delegate = delegate_of(schema, make->root);
    if (delegate.len) return put_value(make, delegate, depth + 1);
    tg_slice fixed = tg_json_find(schema, TG_LIT("const")), type = tg_json_at(schema, "type");
    if (!fixed.len) fixed = first_item(tg_json_at(schema, "enum"));
    if (tg_value_is_array(type)) type = pick_branch(type);

    if (fixed.len)
        tg_put_raw(&make->writer, NULL, fixed);
    else if (tg_value_says(type, "array"))
        return put_array(make, schema, depth);
    else if (tg_value_says(type, "string"))
        put_string(make, schema);
    else if (tg_value_says(type, "integer") || tg_value_says(type, "number"))
        put_number(make, schema);
    else if (tg_value_says(type, "boolean"))
        tg_put_bool(&make->writer, NULL, false);
    else if (tg_value_says(type, "null"))
        tg_put_null(&make->writer, NULL);
    else
        return put_object(make, schema, depth);
    return true;
}
// NOLINTEND(misc-no-recursion)

bool tg_json_answer_make(tg_json_answer *answer, tg_slice schema) {
    if (!schema.len) schema = TG_LIT("{\"required\":[\"text\"],\"properties\":{\"text\":{\"type\":\"string\"}}}");
    *answer = (tg_json_answer){0};
    maker make = {.answer = answer, .writer = {.out = &answer->text}, .root = schema};
    if (!put_value(&make, schema, 0)) return false;
    if (!answer->words_at) answer->words_at = answer->text.len;
    return true;
}
