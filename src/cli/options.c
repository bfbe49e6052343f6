#include "cli/options.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"

const tg_option tg_config_option = {.name = "config",
                                    .type = TG_OPT_TEXT,
                                    .value_name = "FILE",
                                    .help = "Take flags from this YAML file; the command line wins"};

static bool check_bounds(const tg_option *option, double value, const char *text, tg_error *err) {
    if (value < 0 || (value == 0 && option->positive))
        return tg_fail(err, TG_ERR_USAGE, option->positive ? "use a value above 0" : "use 0 or more", "%s is too small",
                       text);
    if (option->most == 0 || value <= option->most) return true;
    tg_error_set(err, TG_ERR_USAGE, NULL, "%s is too large", text);
    if (option->type == TG_OPT_DURATION)
        tg_error_advise(err, "the most is %.15gs", option->most / 1e9);
    else if (option->type == TG_OPT_SIZE)
        tg_error_advise(err, "the most is %s", tg_show_size((int64_t)option->most).text);
    else
        tg_error_advise(err, "the most is %.15g", option->most);
    return false;
}

static bool parse_choice(const tg_option *option, const char *text, int *index, tg_error *err) {
    tg_buf all = {0};
    for (*index = 0; option->choices[*index] && strcmp(option->choices[*index], text) != 0; ++*index)
        tg_buf_printf(&all, "%s%s", *index ? ", " : "", option->choices[*index]);
    bool found = option->choices[*index] != NULL;
    if (!found) {
        tg_error_set(err, TG_ERR_USAGE, NULL, "\"%s\" is not one of its values", text);
        tg_error_advise(err, "choose from %s", tg_buf_str(&all));
    }
    tg_buf_deinit(&all);
    return found;
}

static bool parse_value(const tg_option *option, void *field, const char *text, tg_error *err) {
    tg_slice slice = tg_slice_of(text);
    int64_t *integer = field;
    double *real = field;
    switch (option->type) {
    case TG_OPT_FLAG: *(bool *)field = true; return true;
    case TG_OPT_TEXT: *(const char **)field = text; return true;
    case TG_OPT_LIST: tg_texts_add(field, text); return true;
    case TG_OPT_CHOICE: return parse_choice(option, text, field, err);
    case TG_OPT_COUNT:
        return tg_parse_integer(slice, integer, err) && check_bounds(option, (double)*integer, text, err);
    case TG_OPT_DURATION:
        return tg_parse_duration(slice, integer, err) && check_bounds(option, (double)*integer, text, err);
    case TG_OPT_SIZE: return tg_parse_size(slice, integer, err) && check_bounds(option, (double)*integer, text, err);
    case TG_OPT_NUMBER: return tg_parse_number(slice, real, err) && check_bounds(option, *real, text, err);
    case TG_OPT_SHARE: return tg_parse_share(slice, real, err) && check_bounds(option, *real, text, err);
    }
    return false;
}

static void set_default(const tg_option *option, void *field) {
    switch (option->type) {
    case TG_OPT_FLAG: *(bool *)field = false; break;
    case TG_OPT_TEXT: *(const char **)field = NULL; break;
    case TG_OPT_LIST: *(tg_texts *)field = (tg_texts){0}; break;
    case TG_OPT_CHOICE: *(int *)field = -1; break;
    case TG_OPT_COUNT:
    case TG_OPT_DURATION:
    case TG_OPT_SIZE: *(int64_t *)field = TG_UNKNOWN; break;
    case TG_OPT_NUMBER:
    case TG_OPT_SHARE: *(double *)field = NAN; break;
    }
    tg_error err;
    bool valid = !option->initial || parse_value(option, field, option->initial, &err);
    assert(valid);
}

const tg_option *tg_option_find(const tg_option_group *groups, void *settings, tg_slice name, void **field) {
    for (const tg_option_group *group = groups; group->options; group++) {
        for (const tg_option *option = group->options; option->name; option++) {
            if (!tg_slice_eq(name, tg_slice_of(option->name))) continue;
            *field = tg_option_field(group, option, settings);
            return option;
        }
    }
    return NULL;
}

const char *tg_option_nearest(const tg_option_group *groups, tg_slice typed) {
    tg_nearest nearest = {.typed = typed};
    for (const tg_option_group *group = groups; group->options; group++)
        for (const tg_option *option = group->options; option->name; option++) tg_nearest_offer(&nearest, option->name);
    if (!tg_slice_eq(typed, tg_slice_of(tg_config_option.name))) tg_nearest_offer(&nearest, tg_config_option.name);
    return nearest.best;
}

/* What other load testers call our flags. */
static const char *our_name_for(const tg_option_group *groups, tg_slice theirs) {
    static const char *const names[][2] = {
        {"base-url", "url"},
        {"target", "url"},
        {"u", "url"},
        {"m", "model"},
        {"max-concurrency", "concurrency"},
        {"users", "concurrency"},
        {"c", "concurrency"},
        {"num-prompts", "requests"},
        {"request-count", "requests"},
        {"max-requests", "requests"},
        {"n", "requests"},
        {"request-rate", "rate"},
        {"qps", "rate"},
        {"rps", "rate"},
        {"max-seconds", "duration"},
        {"benchmark-duration", "duration"},
        {"d", "duration"},
        {"random-input-len", "input-tokens"},
        {"isl", "input-tokens"},
        {"random-output-len", "output-tokens"},
        {"osl", "output-tokens"},
        {"max-tokens", "output-tokens"},
        {"dataset-path", "dataset"},
        {"goodput", "slo"},
        {"H", "header"},
        {"o", "out"},
    };
    for (size_t i = 0; i < TG_COUNT(names); i++) {
        if (!tg_slice_eq(theirs, tg_slice_of(names[i][0]))) continue;
        const char *ours = tg_option_nearest(groups, tg_slice_of(names[i][1]));
        return ours && strcmp(ours, names[i][1]) == 0 ? ours : NULL;
    }
    return NULL;
}

static bool fail_unknown(const tg_option_group *groups, tg_slice flag, tg_error *err) {
    /* What is glued on after a space or a colon is a value, and may be a key. */
    tg_slice name = tg_slice_first(flag, strcspn(flag.ptr, " \t:")), typed = name;
    while (tg_slice_starts(typed, TG_LIT("-"))) typed = tg_slice_after(typed, 1);
    const char *nearest = our_name_for(groups, typed);
    if (!nearest) nearest = tg_option_nearest(groups, typed);
    tg_error_set(err, TG_ERR_USAGE, "--help lists the flags", "unknown flag %.*s%s", TG_SLICE_ARG(name),
                 name.len < flag.len ? "..." : "");
    if (nearest) tg_error_advise(err, "did you mean --%s?", nearest);
    return false;
}

bool tg_option_set(const tg_option *option, void *field, const char *value, tg_arguments *arguments, tg_error *err) {
    if (!parse_value(option, field, value, err)) return false;
    tg_buf flag = {0};
    tg_buf_printf(&flag, "--%s", option->name);
    tg_texts_add(&arguments->given, option->name);
    char *shown = !value ? NULL : option->conceal ? option->conceal(value) : tg_strdup(value);
    bool looks_like_a_flag = shown && strncmp(shown, "--", 2) == 0;
    if (looks_like_a_flag) tg_buf_printf(&flag, "=%s", shown);
    tg_texts_add(&arguments->shown_args, tg_buf_str(&flag));
    if (shown && !looks_like_a_flag)
        tg_texts_add(&arguments->shown_args, shown);
    else
        free(shown);
    return true;
}

/* Takes the flag at argv[*index], and its value. */
static const tg_option *take_flag(const tg_option_group *groups, void *settings, int argc, char *const *argv,
                                  int *index, tg_arguments *arguments, tg_error *err) {
    tg_slice flag, after_equals = tg_slice_of(argv[*index]);
    const char *value = tg_slice_cut(&after_equals, '=', &flag) ? after_equals.ptr : NULL;
    void *field;
    const tg_option *option =
        tg_slice_starts(flag, TG_LIT("--")) ? tg_option_find(groups, settings, tg_slice_after(flag, 2), &field) : NULL;
    if (!option && tg_slice_eq(flag, TG_LIT("--config"))) {
        if (arguments->config_path) {
            tg_error_set(err, TG_ERR_USAGE, "put the flags in one file", "--config is given twice");
            return NULL;
        }
        option = &tg_config_option;
        field = &arguments->config_path;
    }
    if (!option) {
        fail_unknown(groups, flag, err);
        return NULL;
    }
    bool takes_value = option->type != TG_OPT_FLAG;
    if (takes_value && !value && *index + 1 < argc && strncmp(argv[*index + 1], "--", 2) != 0) value = argv[++*index];
    if (takes_value != (value != NULL)) {
        tg_error_set(err, TG_ERR_USAGE, NULL, "--%s %s", option->name, value ? "takes no value" : "needs a value");
        tg_error_advise(err, "--%s: %s", option->name, option->help);
        return NULL;
    }
    if (tg_option_set(option, field, value, arguments, err)) return option;
    tg_error_locate(err, "--%s", option->name);
    return NULL;
}

bool tg_options_parse(const tg_option_group *groups, void *settings, int argc, char *const *argv,
                      tg_arguments *arguments, tg_error *err) {
    *arguments = (tg_arguments){0};
    for (const tg_option_group *group = groups; group->options; group++)
        for (const tg_option *option = group->options; option->name; option++)
            set_default(option, tg_option_field(group, option, settings));

    const tg_option *previous = NULL;
    for (int i = 0; i < argc; i++) {
        if (argv[i][0] == '-' && argv[i][1]) {
            previous = take_flag(groups, settings, argc, argv, &i, arguments, err);
            if (!previous) return false;
        } else if (previous && previous->conceal) { /* The stray word may be a key, so it is not quoted. */
            return tg_fail(err, TG_ERR_USAGE, "put a value that holds spaces in quotes",
                           "--%s is followed by more than one word", previous->name);
        } else {
            tg_texts_add(&arguments->operands, argv[i]);
            tg_texts_add(&arguments->shown_args, tg_strdup(argv[i]));
        }
    }
    return true;
}

void tg_options_deinit(const tg_option_group *groups, void *settings, tg_arguments *arguments) {
    for (const tg_option_group *group = groups; group->options; group++)
        for (const tg_option *option = group->options; option->name; option++)
            if (option->type == TG_OPT_LIST) free(((tg_texts *)tg_option_field(group, option, settings))->items);
    tg_texts_free_all(&arguments->shown_args);
    tg_texts_free_all(&arguments->owned);
    free(arguments->operands.items);
    free(arguments->given.items);
}

bool tg_option_given(const tg_arguments *arguments, const char *name) {
    for (size_t i = 0; i < arguments->given.count; i++)
        if (strcmp(arguments->given.items[i], name) == 0) return true;
    return false;
}
