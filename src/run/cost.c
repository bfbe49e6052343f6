#include "run/cost.h"

#include <math.h>

#include "base/alloc.h"
#include "base/numbers.h"
#include "base/text.h"
#include "base/units.h"

enum { CHARS_FOR_A_TOKEN = 4 };

static const char form[] = "write it as in --price in=3,cached=0.3,out=15 (for a million tokens) or request=0.002";

static double *find_part(tg_slice name, tg_price *price, tg_error *err) {
    const struct {
        const char *name;
        double *value;
    } parts[] = {{"in", &price->input},       {"input", &price->input},   {"out", &price->output},
                 {"output", &price->output},  {"cached", &price->cached}, {"cache_write", &price->cache_write},
                 {"request", &price->request}};
    tg_nearest nearest = {.typed = name};
    for (size_t i = 0; i < TG_COUNT(parts); i++) {
        if (tg_slice_eq_nocase(name, tg_slice_of(parts[i].name))) return parts[i].value;
        tg_nearest_offer(&nearest, parts[i].name);
    }
    tg_error_set(err, TG_ERR_USAGE, form, "there is no price named \"%.*s\"", TG_SLICE_ARG(name));
    if (nearest.best) tg_error_advise(err, "did you mean %s?", nearest.best);
    return NULL;
}

static bool parse_part(tg_slice text, tg_price *price, tg_error *err) {
    tg_slice name;
    if (!tg_slice_cut(&text, '=', &name))
        return tg_fail(err, TG_ERR_USAGE, form, "\"%.*s\" is not NAME=PRICE", TG_SLICE_ARG(name));
    double *value = find_part(tg_slice_trim(name), price, err);
    if (!value) return false;
    if (!isnan(*value)) return tg_fail(err, TG_ERR_USAGE, form, "%.*s is priced twice", TG_SLICE_ARG(name));
    return tg_parse_number(tg_slice_trim(text), value, err) &&
           (*value >= 0 || tg_fail(err, TG_ERR_USAGE, "use 0 or more", "a price cannot be negative"));
}

bool tg_price_parse(tg_slice text, tg_price *price, tg_error *err) {
    *price = (tg_price){NAN, NAN, NAN, NAN, NAN};
    for (bool more = true; more;) {
        tg_slice part;
        more = tg_slice_cut(&text, ',', &part);
        if (!parse_part(part, price, err)) return false;
    }
    if (isnan(price->input) && !(isnan(price->cached) && isnan(price->cache_write)))
        return tg_fail(err, TG_ERR_USAGE, form, "a price for cached tokens needs one for the other input");
    return true;
}

static double or_else(double price, double fallback) { return isnan(price) ? fallback : price; }

double tg_price_of(const tg_price *price, tg_usage tokens) {
    double input_price = or_else(price->input, 0);
    double cached = fmax((double)tokens.cached, 0), written = fmax((double)tokens.cache_write, 0);
    double per_million =
        fmax((double)tokens.input - cached - written, 0) * input_price + cached * or_else(price->cached, input_price) +
        written * or_else(price->cache_write, input_price) + fmax((double)tokens.output, 0) * or_else(price->output, 0);
    return per_million / 1e6 + or_else(price->request, 0);
}

double tg_price_ceiling(const tg_price *price, int64_t input_tokens, int64_t output_tokens) {
    tg_usage plain = {.input = input_tokens, .output = output_tokens}, written = plain;
    written.cache_write = input_tokens;
    return fmax(tg_price_of(price, plain), tg_price_of(price, written));
}

bool tg_record_reached_the_model(const tg_record *record) {
    if (record->status >= 0) return record->status / 100 == 2;
    return record->phase >= TG_PHASE_WAIT && record->outcome != TG_ERROR;
}

/* An event holds a token at least, and with some providers a whole sentence. */
static int64_t output_seen(const tg_record *record) {
    if (!record->streamed) return record->max_tokens;
    if (record->ttft_ns < 0) return 0;
    int64_t by_text = record->chars / CHARS_FOR_A_TOKEN;
    return tg_max((int64_t)record->gap_count + 1,
                  record->max_tokens < 0 ? by_text : tg_min(by_text, record->max_tokens));
}

void tg_record_price(tg_record *record, const tg_price *price, int64_t expected_input_tokens) {
    record->cost = 0;
    if (!tg_record_reached_the_model(record)) return;
    tg_usage tokens = record->tokens;
    bool lacks_input = tokens.input < 0, lacks_output = record->outcome != TG_OK && tokens.output < output_seen(record);
    /* The usage of a reply that came to its end is final, even if the reply was of no use. */
    if (record->finish_reason.len && tokens.output >= 0) lacks_output = false;
    if (lacks_input) tokens.input = expected_input_tokens;
    if (lacks_output) tokens.output = output_seen(record);
    record->cost = tg_price_of(price, tokens);
    bool by_tokens = price->input > 0 || price->output > 0, gave_up = record->status < 0;
    record->cost_estimated =
        gave_up || (by_tokens && (lacks_input || lacks_output || record->token_source == TG_TOKENS_ESTIMATED));
}
