#include "run/rule.h"

#include <ctype.h>
#include <math.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"

static int failure_hit(const tg_record *record) {
    return record->outcome == TG_CANCELLED ? -1 : tg_record_failed(record);
}
static int cache_hit(const tg_record *record) { return record->tokens.cached < 0 ? -1 : record->tokens.cached > 0; }

/* The result cache says nothing of the model either way. */
static int llm_served_hit(const tg_record *record) {
    if (record->served_by == TG_SERVED_UNKNOWN || record->served_by == TG_SERVED_CACHE) return -1;
    return record->served_by == TG_SERVED_LLM;
}

static const tg_rate rates[] = {
    {"error_rate", failure_hit}, {"cache_hit_rate", cache_hit}, {"llm_served_rate", llm_served_hit}};

static const char form[] =
    "write it as in 'e2e.p99<=300ms' or 'error_rate<=1%', in quotes so that the shell leaves < and > alone";

static const char quality_form[] = "write it as in quality>=0.9 or quality>=baseline-0.02";

static bool fail_unknown_metric(tg_slice name, tg_error *err) {
    tg_nearest nearest = {.typed = name};
    tg_nearest_offer(&nearest, "quality");
    tg_buf all = {0};
    for (size_t i = 0; i < TG_METRIC_COUNT + TG_COUNT(rates); i++) {
        const char *known = i < TG_METRIC_COUNT ? tg_metrics[i].name : rates[i - TG_METRIC_COUNT].name;
        tg_nearest_offer(&nearest, known);
        tg_buf_printf(&all, "%s%s", i ? ", " : "", known);
    }
    tg_error_set(err, TG_ERR_USAGE, NULL, "unknown metric \"%.*s\"", TG_SLICE_ARG(name));
    if (nearest.best)
        tg_error_advise(err, "did you mean %s? The metrics are %s", nearest.best, tg_buf_str(&all));
    else
        tg_error_advise(err, "write it as in e2e.p99<=300ms; the metrics are %s, and milestone.NAME", tg_buf_str(&all));
    tg_buf_deinit(&all);
    return false;
}

static bool parse_percentile(tg_slice digits, tg_rule *rule) {
    double percent;
    tg_error ignored;
    if (!digits.len || !isdigit((unsigned char)digits.ptr[0]) || !tg_parse_number(digits, &percent, &ignored))
        return false;
    if (percent == 999 || percent == 9999) percent /= percent == 999 ? 10 : 100; /* As a summary spells 99.9. */
    if (percent > 100) return false;
    rule->rank = llround(percent / 100 * (double)TG_WHOLE);
    rule->stat = rule->rank == 0 ? TG_STAT_MIN : rule->rank == TG_WHOLE ? TG_STAT_MAX : TG_STAT_PERCENTILE;
    return true;
}

static bool parse_stat(tg_slice name, tg_rule *rule, tg_error *err) {
    static const char *const names[] = {[TG_STAT_MEAN] = "mean", [TG_STAT_MIN] = "min", [TG_STAT_MAX] = "max"};
    for (rule->stat = TG_STAT_MEAN; rule->stat <= TG_STAT_MAX; rule->stat++)
        if (tg_slice_eq_nocase(name, tg_slice_of(names[rule->stat]))) return true;
    if (tg_slice_eq_nocase(tg_slice_first(name, 1), TG_LIT("p")) && parse_percentile(tg_slice_after(name, 1), rule))
        return true;
    if (name.len)
        tg_error_set(err, TG_ERR_USAGE, NULL, "unknown statistic \"%.*s\"", TG_SLICE_ARG(name));
    else
        tg_error_set(err, TG_ERR_USAGE, NULL, "%s needs a statistic", rule->metric->name);
    tg_error_advise(err, "use a percentile up to p100, mean, min or max, as in %s.p99", rule->metric->name);
    return false;
}

static bool parse_milestone(tg_slice subject, tg_rule *rule, tg_error *err) {
    tg_slice name;
    if (!tg_slice_cut(&subject, '.', &name) || !name.len || name.len >= sizeof rule->milestone)
        return tg_fail(err, TG_ERR_USAGE, "write it as in milestone.sources.p95<=300ms",
                       "a milestone needs its name and a statistic");
    tg_slice_copy(name, rule->milestone, sizeof rule->milestone);
    rule->metric = &tg_milestone_metric;
    return parse_stat(subject, rule, err);
}

static bool parse_subject(tg_slice subject, tg_rule *rule, tg_error *err) {
    tg_slice name;
    bool has_stat = tg_slice_cut(&subject, '.', &name);
    if (tg_slice_eq_nocase(name, TG_LIT("milestone")) || tg_slice_eq_nocase(name, TG_LIT("milestones")))
        return parse_milestone(subject, rule, err);
    if (tg_slice_eq_nocase(name, TG_LIT("quality"))) {
        rule->stat = TG_STAT_QUALITY;
        return !has_stat || tg_slice_eq_nocase(subject, TG_LIT("mean")) ||
               tg_fail(err, TG_ERR_USAGE, quality_form, "quality is a mean, and has no other statistic");
    }
    for (size_t i = 0; i < TG_COUNT(rates); i++) {
        if (!tg_slice_eq_nocase(name, tg_slice_of(rates[i].name))) continue;
        rule->stat = TG_STAT_RATE;
        rule->rate = &rates[i];
        return !has_stat || tg_fail(err, TG_ERR_USAGE, "write it as in error_rate<=1%", "a rate has no statistic");
    }
    for (const tg_metric *metric = tg_metrics; metric < tg_metrics + TG_METRIC_COUNT; metric++)
        if (tg_slice_eq_nocase(name, tg_slice_of(metric->name)) || tg_slice_eq_nocase(name, tg_slice_of(metric->key)))
            rule->metric = metric;
    return rule->metric ? parse_stat(subject, rule, err) : fail_unknown_metric(name, err);
}

static bool parse_quality_bound(tg_slice text, tg_rule *rule, tg_error *err) {
    static const struct {
        const char *text;
        double factor;
    } signs[] = {{"-", -1}, {"\u2212", -1}, {"+", 1}};
    const tg_slice baseline = TG_LIT("baseline");
    double factor = 1;
    if (rule->is_upper) return tg_fail(err, TG_ERR_USAGE, quality_form, "quality takes a lower bound");
    rule->is_paired = tg_slice_eq_nocase(tg_slice_first(text, baseline.len), baseline);
    if (rule->is_paired) {
        text = tg_slice_trim(tg_slice_after(text, baseline.len));
        if (!text.len) return true;
        size_t i = 0;
        while (i < TG_COUNT(signs) && !tg_slice_starts(text, tg_slice_of(signs[i].text))) i++;
        if (i == TG_COUNT(signs)) return tg_fail(err, TG_ERR_USAGE, quality_form, "only + or - can follow baseline");
        factor = signs[i].factor;
        text = tg_slice_trim(tg_slice_after(text, strlen(signs[i].text)));
    }
    if (!tg_parse_share(text, &rule->bound, err))
        return tg_fail(err, TG_ERR_USAGE, quality_form, "\"%.*s\" is not a score from 0 to 1", TG_SLICE_ARG(text));
    rule->bound *= factor;
    return true;
}

static bool parse_bound(tg_slice text, tg_rule *rule, tg_error *err) {
    if (!text.len) return tg_fail(err, TG_ERR_USAGE, form, "the bound is missing");
    if (text.len > 1 && (memchr(text.ptr + 1, '<', text.len - 1) || memchr(text.ptr + 1, '>', text.len - 1)))
        return tg_fail(err, TG_ERR_USAGE, "give each its own flag, or its own item of the list",
                       "these are several rules");
    if (rule->stat == TG_STAT_QUALITY) return parse_quality_bound(text, rule, err);
    if (rule->rate) {
        /* A bare 1 could be 1% or all of them. */
        if (tg_slice_ends(text, TG_LIT("%")) || tg_slice_eq(text, TG_LIT("0")))
            return tg_parse_share(text, &rule->bound, err);
        return tg_fail(err, TG_ERR_USAGE, "write a rate in percent, as in 1% or 0.5%", "\"%.*s\" has no %% sign",
                       TG_SLICE_ARG(text));
    }
    if (rule->metric->is_speed)
        return tg_parse_number(text, &rule->bound, err) &&
               (rule->bound >= 0 || tg_fail(err, TG_ERR_USAGE, "use 0 or more", "a speed cannot be negative"));
    int64_t bound_ns;
    if (!tg_parse_duration(text, &bound_ns, err)) return false;
    rule->bound = tg_ns_to_ms(bound_ns);
    return true;
}

static bool parse_parts(tg_slice text, tg_rule *rule, tg_error *err) {
    static const struct {
        const char *sign;
        bool is_upper, is_strict;
    } operators[] = {{"<=", true, false}, {">=", false, false}, {"≤", true, false},
                     {"≥", false, false}, {"<", true, true},    {">", false, true}};
    if (text.len >= sizeof rule->text)
        return tg_fail(err, TG_ERR_USAGE, "give one rule at a time", "this is too long for a rule");
    if (memchr(text.ptr, 0, text.len)) return tg_fail(err, TG_ERR_USAGE, form, "a rule cannot hold a NUL byte");
    for (size_t at = 0; at < text.len && text.ptr[at] != '='; at++) {
        for (size_t i = 0; i < TG_COUNT(operators); i++) {
            tg_slice sign = tg_slice_of(operators[i].sign), rest = tg_slice_after(text, at);
            if (!tg_slice_starts(rest, sign)) continue;
            rule->subject_length = at;
            rule->is_upper = operators[i].is_upper;
            rule->is_strict = operators[i].is_strict;
            return parse_subject(tg_slice_trim(tg_slice_first(text, at)), rule, err) &&
                   parse_bound(tg_slice_trim(tg_slice_after(rest, sign.len)), rule, err);
        }
    }
    return tg_fail(err, TG_ERR_USAGE, form, "a rule needs one of <=, <, >= and >");
}

bool tg_rule_parse_acceptance(tg_slice text, tg_rule *rule, tg_error *err) {
    *rule = (tg_rule){0};
    text = tg_slice_trim(text);
    tg_slice_copy(text, rule->text, sizeof rule->text);
    if (parse_parts(text, rule, err)) return true;
    tg_error_locate(err, "rule \"%s\"", rule->text);
    return false;
}

bool tg_rule_parse(tg_slice text, tg_rule *rule, tg_error *err) {
    if (!tg_rule_parse_acceptance(text, rule, err)) return false;
    return rule->stat != TG_STAT_QUALITY ||
           tg_fail(err, TG_ERR_USAGE, "put it under accept, in a file for tailgate experiment",
                   "rule \"%s\": only an experiment scores quality", rule->text);
}

bool tg_rules_add(tg_rules *rules, tg_slice text, tg_error *err) {
    rules->items = tg_grow(rules->items, &rules->capacity, rules->count + 1, sizeof *rules->items);
    if (!tg_rule_parse(text, &rules->items[rules->count], err)) return false;
    rules->count++;
    return true;
}

double tg_rule_value(const tg_rule *rule, const tg_record *record) {
    double value = rule->metric->value(record);
    if (rule->milestone[0]) tg_record_milestone(record, rule->milestone, &value);
    return value;
}

int64_t tg_rule_allowed_misses(const tg_rule *rule) {
    if (rule->stat == TG_STAT_PERCENTILE) return rule->is_upper ? TG_WHOLE - rule->rank : rule->rank;
    int64_t share = llround(rule->bound * (double)TG_WHOLE);
    return rule->is_upper ? share : TG_WHOLE - share;
}
