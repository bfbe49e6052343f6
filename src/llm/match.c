#include "llm/match.h"

#include "format/json_members.h"

bool tg_match_parse(tg_slice text, tg_match *match, tg_error *err) {
    static const char form[] = "give an event's name, a JSON Pointer such as /done, or one with a value: /type=done";
    *match = (tg_match){.kind = TG_MATCH_EVENT, .value = text};
    bool has_value = tg_slice_cut(&match->value, '=', &match->subject);
    if (tg_slice_starts(text, TG_LIT("/"))) {
        match->kind = has_value ? TG_MATCH_VALUE : TG_MATCH_POINTER;
        return tg_pointer_check(match->subject, err);
    }
    if (!text.len || has_value || text.ptr[0] == '$' || text.ptr[0] == '.' || text.len >= sizeof(tg_sse){0}.name - 1)
        return tg_fail(err, TG_ERR_USAGE, form, "\"%.*s\" is neither an event's name nor a JSON Pointer",
                       TG_SLICE_ARG(text));
    return true;
}

bool tg_matches(const tg_match *match, tg_sse_event event) {
    if (match->kind == TG_MATCH_NOTHING) return false;
    if (tg_slice_eq(match->subject, TG_LIT("[DONE]"))) return tg_slice_eq(tg_slice_trim(event.data), match->subject);
    if (match->kind == TG_MATCH_EVENT)
        return tg_slice_eq(event.name.len ? event.name : TG_LIT("message"), match->subject);
    tg_slice value = tg_pointer_find(event.data, match->subject), escaped;
    if (!value.len) return false;
    if (match->kind == TG_MATCH_POINTER)
        return !tg_slice_eq(value, TG_LIT("null")) && !tg_slice_eq(value, TG_LIT("false")) &&
               !tg_slice_eq(value, TG_LIT("\"\""));
    tg_json json = tg_json_over(value);
    return tg_slice_eq(value, match->value) || (tg_json_string(&json, &escaped) && tg_json_says(escaped, match->value));
}
