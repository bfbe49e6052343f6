#include "recommend/concession.h"

#include <ctype.h>

#include "base/clock.h"

enum { FORMATS = TG_NO_SCHEMA | TG_NO_OBJECT | TG_NO_TOOL, EXTRAS = TG_NO_CACHE_MARKS | TG_NO_STREAM_OPTIONS };
/* A server that refuses everything must not get several calls for every request. */
static const int64_t rest_ns = 2 * TG_SECOND;

/* The first that a refusal names counts, so the cheapest to lose come first. */
static const struct {
    const char *word;
    unsigned concessions;
} complaints[] = {
    {"cache_control", TG_NO_CACHE_MARKS},
    {"stream_options", TG_NO_STREAM_OPTIONS},
    {"include_usage", TG_NO_STREAM_OPTIONS},
    {"max_completion_tokens", TG_NO_MAX_TOKENS},
    {"stream", TG_NO_STREAM},
    {"response_format", TG_NO_SCHEMA | TG_NO_OBJECT},
    {"schema", TG_NO_SCHEMA | TG_NO_OBJECT},
    {"json_object", TG_NO_SCHEMA | TG_NO_OBJECT},
    {"structured", TG_NO_SCHEMA | TG_NO_OBJECT},
    {"output_config", TG_NO_SCHEMA | TG_NO_OBJECT},
    {"tool", TG_NO_TOOL},
    {"temperature", TG_NO_TEMPERATURE},
};

tg_json_format tg_format_after(const tg_recommend_settings *settings, unsigned conceded) {
    if (settings->format != TG_FORMAT_AUTO) return (tg_json_format)settings->format;
    tg_json_format format = TG_FORMAT_SCHEMA;
    while (format < TG_FORMAT_TEXT && (conceded >> format & 1)) format++;
    return format;
}

void tg_concessions_keep(tg_concessions *known, unsigned conceded) {
    known->conceded |= conceded;
    known->was_accepted = true;
}

static unsigned left_to_concede(const tg_recommend_settings *settings, unsigned conceded) {
    if (settings->mode == TG_MODE_RERANK) return 0;
    unsigned left = TG_NO_CACHE_MARKS | TG_NO_TEMPERATURE | TG_NO_MAX_TOKENS;
    if (settings->mode != TG_MODE_JSON) return left & ~conceded;
    if (settings->stream && !(conceded & TG_NO_STREAM)) left |= TG_NO_STREAM | TG_NO_STREAM_OPTIONS;
    if (settings->format == TG_FORMAT_AUTO) left |= 1U << tg_format_after(settings, conceded) & FORMATS;
    return left & ~conceded;
}

/* Only at a word's start: "upstream" does not name the stream. */
static bool names(tg_slice message, tg_slice word) {
    for (size_t at = 0; at < message.len; at++)
        if ((!at || !isalpha((unsigned char)message.ptr[at - 1])) &&
            tg_slice_eq_nocase(tg_slice_first(tg_slice_after(message, at), word.len), word))
            return true;
    return false;
}

static unsigned named_in(tg_slice message, unsigned left) {
    for (size_t i = 0; i < TG_COUNT(complaints); i++)
        if ((complaints[i].concessions & left) && names(message, tg_slice_of(complaints[i].word)))
            return complaints[i].concessions & left;
    return 0;
}

unsigned tg_concessions_next(tg_concessions *known, const tg_recommend_settings *settings, unsigned conceded,
                             int64_t status, tg_slice message, int64_t now_ns) {
    bool is_refusal = status == 400 || status == 422;
    if ((!is_refusal && status != 500) || now_ns < known->rests_until_ns) return 0;
    /* Some servers answer 500 to a format that they lack. */
    unsigned left = left_to_concede(settings, conceded), next = named_in(message, is_refusal ? left : left & FORMATS);
    /* Once the route has taken a request, a refusal that names nothing is about this session. */
    if (!next && is_refusal && !known->was_accepted) next = left & EXTRAS ? left & EXTRAS : left & FORMATS;
    if (!next && conceded != known->conceded) known->rests_until_ns = now_ns + rest_ns;
    return next;
}
