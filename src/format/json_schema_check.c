#include <math.h>

#include "base/alloc.h"
#include "format/fields.h"
#include "format/json_scan.h"
#include "format/json_schema_rules.h"

/* Alternatives inside recursion can take exponential time, and a check runs on a loop that has streams to read. */
enum { MOST_STEPS = 2000000, MOST_DEPTH = 2000 };

const char *const tg_schema_type_names[] = {"null", "boolean", "integer", "number", "string", "array", "object", NULL};

struct tg_schema_walk {
    int64_t steps, depth;
    bool gave_up;
    int trials; /* inside an alternative, a failure is no reason yet */
    tg_buf place, fault;
};

static bool fits(const tg_schema_node *node, json_t *value, tg_schema_walk *walk);

__attribute__((format(printf, 2, 3))) static bool fail(tg_schema_walk *walk, const char *format, ...) {
    if (walk->trials || walk->fault.len) return false;
    va_list args;
    va_start(args, format);
    tg_buf_vprintf(&walk->fault, format, args);
    va_end(args);
    return false;
}

static bool take_step(tg_schema_walk *walk) {
    walk->gave_up |= ++walk->steps > MOST_STEPS || walk->depth > MOST_DEPTH;
    return !walk->gave_up;
}

static bool blame_part(tg_schema_walk *walk, const char *name) {
    if (walk->trials) return false;
    tg_buf longer = {0};
    tg_buf_printf(&longer, "/%s%s", tg_excerpt_of(tg_slice_of(name)).text, tg_buf_str(&walk->place));
    tg_buf_deinit(&walk->place);
    walk->place = longer;
    return false;
}

static bool item_fits(const tg_schema_node *node, json_t *array, size_t index, tg_schema_walk *walk) {
    if (fits(node, json_array_get(array, index), walk)) return true;
    char name[24];
    snprintf(name, sizeof name, "%zu", index);
    return blame_part(walk, name);
}

static unsigned types_of(const json_t *value) {
    switch (json_typeof(value)) {
    case JSON_OBJECT: return TG_IS_OBJECT;
    case JSON_ARRAY: return TG_IS_ARRAY;
    case JSON_STRING: return TG_IS_STRING;
    case JSON_NULL: return TG_IS_NULL;
    case JSON_TRUE:
    case JSON_FALSE: return TG_IS_BOOLEAN;
    default: return TG_IS_NUMBER | (json_number_value(value) == floor(json_number_value(value)) ? TG_IS_INTEGER : 0);
    }
}

/* What a bound applies to: a number itself, or a count of characters, items or members. */
static double measure(const json_t *value) {
    if (json_is_number(value)) return json_number_value(value);
    if (!json_is_string(value)) return (double)(json_array_size(value) + json_object_size(value));
    const char *bytes = json_string_value(value);
    size_t characters = 0;
    for (size_t i = 0, length = json_string_length(value); i < length; i++) characters += (bytes[i] & 0xC0) != 0x80;
    return (double)characters;
}

static const tg_schema_rule *sibling(const tg_schema_rule *rule, const char *name) {
    for (size_t i = 0; i < rule->owner->rule_count; i++)
        if (strcmp(rule->owner->rules[i].keyword->name, name) == 0) return &rule->owner->rules[i];
    return NULL;
}

#define CHECK(name)                                                                                                    \
    static bool name(const tg_schema_rule *rule, json_t *value, tg_schema_walk *walk __attribute__((unused)))

CHECK(is_at_least) { return measure(value) >= json_number_value(rule->argument); }
CHECK(is_at_most) { return measure(value) <= json_number_value(rule->argument); }
CHECK(is_above) { return measure(value) > json_number_value(rule->argument); }
CHECK(is_below) { return measure(value) < json_number_value(rule->argument); }
CHECK(is_constant) { return json_equal(value, rule->argument); }

CHECK(is_multiple) {
    double step = json_number_value(rule->argument), quotient = measure(value) / step;
    if (step == floor(step)) return fmod(measure(value), step) == 0;
    return fabs(quotient - round(quotient)) <= fabs(quotient) * 1e-15; /* 19.99 is a multiple of 0.01. */
}

CHECK(has_type) {
    if (rule->types & types_of(value)) return true;
    if (walk->trials) return false;
    tg_buf_add_str(&walk->fault, "not of type");
    for (unsigned i = 0; tg_schema_type_names[i]; i++)
        if (rule->types & 1U << i)
            tg_buf_printf(&walk->fault, "%s %s", rule->types & ((1U << i) - 1) ? " or" : "", tg_schema_type_names[i]);
    return false;
}

CHECK(is_listed) {
    for (size_t i = 0; i < json_array_size(rule->argument); i++)
        if (json_equal(value, json_array_get(rule->argument, i))) return true;
    return false;
}

CHECK(matches_pattern) {
    tg_pattern_result result =
        tg_pattern_find(rule->pattern, (tg_slice){json_string_value(value), json_string_length(value)});
    walk->gave_up |= result == TG_PATTERN_GAVE_UP;
    return result == TG_PATTERN_FOUND;
}

CHECK(has_unique_items) {
    for (size_t i = 1; json_is_true(rule->argument) && i < json_array_size(value); i++)
        for (size_t before = 0; before < i; before++)
            if (!take_step(walk) || json_equal(json_array_get(value, i), json_array_get(value, before)))
                return fail(walk, "items %zu and %zu are equal", before, i);
    return true;
}

CHECK(first_items_fit) {
    for (size_t i = 0; i < rule->child_count && i < json_array_size(value); i++)
        if (!item_fits(rule->children[i], value, i, walk)) return false;
    return true;
}

CHECK(other_items_fit) {
    const tg_schema_rule *first_items = sibling(rule, "prefixItems");
    for (size_t i = first_items ? first_items->child_count : 0; i < json_array_size(value); i++)
        if (!item_fits(rule->children[0], value, i, walk)) return false;
    return true;
}

CHECK(has_members) {
    for (size_t i = 0; i < json_array_size(rule->argument); i++) {
        const char *name = json_string_value(json_array_get(rule->argument, i));
        if (!json_object_get(value, name)) return fail(walk, "lacks \"%s\"", tg_excerpt_of(tg_slice_of(name)).text);
    }
    return true;
}

CHECK(named_members_fit) {
    const char *name;
    json_t *member;
    json_object_foreach(value, name, member) {
        const json_t *place = json_object_get(rule->places, name);
        if (place && !fits(rule->children[json_integer_value(place)], member, walk)) return blame_part(walk, name);
    }
    return true;
}

CHECK(other_members_fit) {
    const tg_schema_rule *named = sibling(rule, "properties");
    const char *name;
    json_t *member;
    json_object_foreach(value, name, member) {
        if (named && json_object_get(named->places, name)) continue;
        if (!fits(rule->children[0], member, walk)) return blame_part(walk, name);
    }
    return true;
}

CHECK(fits_all) {
    for (size_t i = 0; i < rule->child_count; i++)
        if (!fits(rule->children[i], value, walk)) return false;
    return true;
}

static int count_fitting(const tg_schema_rule *rule, json_t *value, int enough, tg_schema_walk *walk) {
    int count = 0;
    walk->trials++;
    for (size_t i = 0; i < rule->child_count && count < enough; i++) count += fits(rule->children[i], value, walk);
    walk->trials--;
    return count;
}

CHECK(fits_any) { return count_fitting(rule, value, 1, walk) == 1; }
CHECK(fits_one) { return count_fitting(rule, value, 2, walk) == 1; }
CHECK(fits_none) { return count_fitting(rule, value, 1, walk) == 0; }

const tg_keyword tg_keywords[] = {
    {"type", TG_TAKES_TYPES, TG_IS_ANY, has_type, NULL},
    {"enum", TG_TAKES_LIST, TG_IS_ANY, is_listed, "not one of the enum's values"},
    {"const", TG_TAKES_ANY, TG_IS_ANY, is_constant, "not the const value"},
    {"minimum", TG_TAKES_NUMBER, TG_IS_NUMBER, is_at_least, "below"},
    {"maximum", TG_TAKES_NUMBER, TG_IS_NUMBER, is_at_most, "above"},
    {"exclusiveMinimum", TG_TAKES_NUMBER, TG_IS_NUMBER, is_above, "not above"},
    {"exclusiveMaximum", TG_TAKES_NUMBER, TG_IS_NUMBER, is_below, "not below"},
    {"multipleOf", TG_TAKES_POSITIVE, TG_IS_NUMBER, is_multiple, "not a multiple of"},
    {"minLength", TG_TAKES_COUNT, TG_IS_STRING, is_at_least, "fewer characters than"},
    {"maxLength", TG_TAKES_COUNT, TG_IS_STRING, is_at_most, "more characters than"},
    {"pattern", TG_TAKES_PATTERN, TG_IS_STRING, matches_pattern, "does not match the pattern"},
    {"minItems", TG_TAKES_COUNT, TG_IS_ARRAY, is_at_least, "fewer items than"},
    {"maxItems", TG_TAKES_COUNT, TG_IS_ARRAY, is_at_most, "more items than"},
    {"uniqueItems", TG_TAKES_BOOL, TG_IS_ARRAY, has_unique_items, NULL},
    {"prefixItems", TG_TAKES_SCHEMAS, TG_IS_ARRAY, first_items_fit, NULL},
    {"items", TG_TAKES_SCHEMA, TG_IS_ARRAY, other_items_fit, NULL},
    {"minProperties", TG_TAKES_COUNT, TG_IS_OBJECT, is_at_least, "fewer members than"},
    {"maxProperties", TG_TAKES_COUNT, TG_IS_OBJECT, is_at_most, "more members than"},
    {"required", TG_TAKES_NAMES, TG_IS_OBJECT, has_members, NULL},
    {"properties", TG_TAKES_NAMED_SCHEMAS, TG_IS_OBJECT, named_members_fit, NULL},
    {"additionalProperties", TG_TAKES_SCHEMA, TG_IS_OBJECT, other_members_fit, NULL},
    {"allOf", TG_TAKES_SCHEMAS, TG_IS_ANY, fits_all, NULL},
    {"anyOf", TG_TAKES_SCHEMAS, TG_IS_ANY, fits_any, "fits none of anyOf"},
    {"oneOf", TG_TAKES_SCHEMAS, TG_IS_ANY, fits_one, "does not fit exactly one of oneOf"},
    {"not", TG_TAKES_SCHEMA, TG_IS_ANY, fits_none, "fits what \"not\" rules out"},
    {"$ref", TG_TAKES_REFERENCE, TG_IS_ANY, fits_all, NULL},
    /* These apply to nothing. They are loaded so that their keywords are checked. */
    {"$defs", TG_TAKES_NAMED_SCHEMAS, 0, NULL, NULL},
    {"definitions", TG_TAKES_NAMED_SCHEMAS, 0, NULL, NULL},
    {0},
};

static bool explain(const tg_schema_rule *rule, tg_schema_walk *walk) {
    const tg_keyword *keyword = rule->keyword;
    if (!keyword->failure) return false;
    if (keyword->takes == TG_TAKES_ANY || !json_is_number(rule->argument)) return fail(walk, "%s", keyword->failure);
    return fail(walk, "%s %.15g", keyword->failure, json_number_value(rule->argument));
}

static bool fits(const tg_schema_node *node, json_t *value, tg_schema_walk *walk) {
    if (!take_step(walk) || node->refuses_all) return fail(walk, "not allowed");
    unsigned types = types_of(value);
    bool valid = true;
    walk->depth++;
    for (size_t i = 0; valid && i < node->rule_count; i++) {
        const tg_schema_rule *rule = &node->rules[i];
        valid = !(rule->keyword->applies_to & types) || rule->keyword->holds(rule, value, walk) || explain(rule, walk);
    }
    walk->depth--;
    return valid;
}

bool tg_schema_check(const tg_schema *schema, tg_slice json_text, tg_buf *why) {
    /* The scanner goes first for its nesting limit. */
    json_t *value =
        tg_json_valid(json_text) ? json_loadb(json_text.ptr, json_text.len, TG_SCHEMA_JSON_FLAGS, NULL) : NULL;
    if (!value) {
        tg_buf_add_str(why, "not valid JSON");
        return false;
    }
    tg_schema_walk walk = {0};
    bool valid = fits(schema->nodes[0], value, &walk) && !walk.gave_up;
    if (walk.gave_up)
        tg_buf_add_str(why, "too costly to check against the schema");
    else if (!valid)
        tg_buf_printf(why, "%s%s%s", tg_buf_str(&walk.place), walk.place.len ? ": " : "", tg_buf_str(&walk.fault));
    tg_buf_deinit(&walk.place);
    tg_buf_deinit(&walk.fault);
    json_decref(value);
    return valid;
}
