#include "llm/check.h"

#include "base/secret.h"

bool tg_check_init(tg_check *check, const char *expect, const char *schema_path, tg_error *err) {
    if (expect && strcmp(expect, "json") != 0)
        return tg_fail(err, TG_ERR_USAGE, "use --expect json", "--expect: \"%s\" is not a kind of answer", expect);
    check->wants_json = expect || schema_path;
    if (!schema_path) return true;
    check->schema = tg_schema_load(schema_path, err);
    if (!check->schema) tg_error_locate(err, "--schema");
    return check->schema != NULL;
}

void tg_check_deinit(tg_check *check) { tg_schema_free(check->schema); }

static bool fits_schema(const tg_schema *schema, const char *subject, tg_slice text, tg_buf *why) {
    tg_buf reason = {0};
    bool fits = tg_schema_check(schema, text, &reason);
    if (!fits) {
        char safe[200];
        tg_safe_copy(tg_buf_slice(&reason), safe, sizeof safe);
        tg_buf_printf(why, "%s does not fit the schema: %s", subject, safe);
    }
    tg_buf_deinit(&reason);
    return fits;
}

static bool passes(const tg_check *check, const tg_content *content, const char *subject, tg_slice text, tg_buf *why) {
    if (tg_json_valid(text)) return !check->schema || fits_schema(check->schema, subject, text, why);
    tg_buf_printf(why, "%s is not valid JSON", subject);
    if (tg_slice_starts(text, TG_LIT("```")))
        tg_buf_add_str(why, ": it stands in a Markdown code block");
    else if (tg_record_hit_token_limit(content->record) && (text.ptr[0] == '{' || text.ptr[0] == '['))
        tg_buf_add_str(why, ": it stops at the token limit; raise --output-tokens");
    return false;
}

bool tg_check_passes(const tg_check *check, const tg_content *content, tg_buf *why) {
    if (!check->wants_json) return true;
    tg_slice answer = tg_slice_trim(tg_buf_slice(content->answer));
    if (answer.len) return passes(check, content, "the answer", answer, why);
    for (size_t i = 0; i < content->tool_call_count; i++) {
        tg_slice arguments = tg_slice_trim(tg_buf_slice(&content->tool_calls[i].arguments));
        if (!passes(check, content, "a tool call's input", arguments.len ? arguments : TG_LIT("{}"), why)) return false;
    }
    if (content->tool_call_count) return true;
    tg_buf_add_str(why,
                   content->pieces[TG_OUTPUT_REFUSAL] ? "the model refused to answer" : "the reply holds no answer");
    if (tg_record_hit_token_limit(content->record))
        tg_buf_add_str(why, " within the token limit; raise --output-tokens");
    return false;
}
