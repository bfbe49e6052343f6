#include "cli/recommend_view.h"

#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "base/units.h"
#include "format/json_members.h"
#include "llm/dialect.h"
#include "report/style.h"

/* Line by line, without control codes. */
static void add_lines(tg_slice string, const char *indent, tg_buf *out) {
    tg_buf text = {0};
    tg_json_unescape(tg_unquoted(string), &text);
    for (tg_slice rest = tg_buf_slice(&text), line; rest.len;) {
        tg_slice_cut(&rest, '\n', &line);
        tg_buf_add_str(out, indent);
        tg_text_add_printable(out, line);
        tg_buf_add_char(out, '\n');
    }
    tg_buf_deinit(&text);
}

static tg_json items_of(tg_slice array) {
    tg_json json = tg_json_over(tg_slice_starts(array, TG_LIT("[")) ? array : TG_LIT("[]"));
    tg_json_array(&json);
    return json;
}

static tg_slice next_item(tg_json *items) { return tg_json_item(items) ? tg_json_skip(items) : TG_LIT(""); }

static void add_message(tg_slice message, const tg_style *style, tg_buf *out) {
    tg_slice content = tg_json_at(message, "content");
    tg_buf_printf(out, "  %s%.*s:%s\n", style->dim, TG_SLICE_ARG(tg_unquoted(tg_json_at(message, "role"))),
                  style->plain);
    add_lines(content, "    ", out);
    for (tg_json parts = items_of(content); tg_json_item(&parts);) {
        tg_slice part = tg_json_skip(&parts), url = tg_json_at(tg_json_at(part, "image_url"), "url");
        add_lines(tg_json_at(part, "text"), "    ", out);
        add_lines(tg_slice_starts(url, TG_LIT("\"data:")) ? TG_LIT("\"data:...\"") : url, "      image: ", out);
    }
}

static void add_prompt(tg_slice prompt, const tg_record *record, const tg_style *style, tg_buf *out) {
    tg_buf_printf(out, "%sPrompt%s%s\n", style->bold, record->step_ns[TG_INFER] < 0 ? " (not sent)" : "", style->plain);
    for (tg_json messages = items_of(tg_json_at(prompt, "messages")); tg_json_item(&messages);)
        add_message(tg_json_skip(&messages), style, out);
    add_lines(tg_json_at(prompt, "query"), "  query: ", out);
    for (tg_json documents = items_of(tg_json_at(prompt, "documents")); tg_json_item(&documents);)
        add_lines(tg_json_skip(&documents), "  - ", out);
    tg_buf_add_char(out, '\n');
}

static void add_section(const char *title, tg_slice string, const tg_style *style, tg_buf *out) {
    if (!string.len) return;
    tg_buf_printf(out, "%s%s%s\n", style->bold, title, style->plain);
    add_lines(string, "  ", out);
    tg_buf_add_char(out, '\n');
}

static void add_ranking(tg_slice reply, const tg_index *index, const tg_style *style, tg_buf *out) {
    tg_json scores = items_of(tg_json_at(reply, "scores")), reasons = items_of(tg_json_at(reply, "reasons"));
    bool has_reasons = tg_json_at(reply, "reasons").len;
    tg_buf id = {0};
    int place = 0;
    tg_buf_printf(out, "%sRanking%s\n%s     score  item%s\n", style->bold, style->plain, style->dim, style->plain);
    for (tg_json items = items_of(tg_json_at(reply, "ranked_items")); tg_json_item(&items); id.len = 0) {
        tg_json_unescape(tg_unquoted(tg_json_skip(&items)), &id);
        tg_buf_printf(out, "%3d. %5d  ", ++place, (int)tg_count_in(next_item(&scores)));
        tg_text_add_printable(out, tg_buf_slice(&id));
        tg_buf_printf(out, "%*s", (int)tg_max(10 - (int64_t)id.len, 2), "");
        uint32_t item = tg_index_find(index, tg_buf_slice(&id));
        if (item != TG_NO_ITEM) tg_text_add_printable(out, tg_index_title(index, item));
        tg_buf_add_char(out, '\n');
        if (has_reasons) add_lines(next_item(&reasons), "                      ", out);
    }
    if (!place) tg_buf_add_str(out, "  No item is left to choose from.\n");
    tg_buf_deinit(&id);
}

static const char *meaning_of(tg_slice why) {
    static const char *const meanings[][2] = {
        {"no_route", "no model is configured"},
        {"nothing_to_rank", "there is nothing for the model to compare"},
        {"no_time", "no time was left to ask the model; try a longer --deadline"},
        {"deadline", "the model had not answered in time; try a longer --deadline"},
        {"model_error", "the call to the model failed"},
        {"no_ranking", "the model's reply holds no ranking"},
        {"cut_short", "its reply was cut short, and the finished part is used"},
        {"repaired", "labels that it invented or repeated were dropped"},
    };
    for (size_t i = 0; i < TG_COUNT(meanings); i++)
        if (tg_slice_eq(why, tg_slice_of(meanings[i][0]))) return meanings[i][1];
    return NULL;
}

static bool is_cut_by(tg_slice reply, const char *cause) {
    return tg_slice_eq(tg_unquoted(tg_json_at(reply, "model_cut_by")), tg_slice_of(cause));
}

static const char *reply_title(tg_slice reply) {
    if (is_cut_by(reply, "time")) return "The model's reply (cut off when time ran out)";
    if (is_cut_by(reply, "max_tokens")) return "The model's reply (cut off at max_tokens)";
    return tg_json_true_at(tg_json_at(reply, "repairs"), "cut_short") ? "The model's reply (cut short)"
                                                                      : "The model's reply";
}

static const char *explanation(const tg_record *record, tg_slice reply) {
    bool is_used = record->served_by == TG_SERVED_LLM;
    if (is_used && is_cut_by(reply, "time"))
        return "time ran out in its reply, and the finished part is used; try a longer --deadline";
    if (!is_used && is_cut_by(reply, "max_tokens"))
        return "the model reached max_tokens before it had ranked; turn its thinking off, or raise that under request";
    return meaning_of(tg_buf_slice(&record->served_why));
}

static void add_verdict(const tg_record *record, tg_buf *out) {
    const char *meaning = explanation(record, tg_buf_slice(&record->answer));
    tg_buf_printf(out, "\nServed by %s%s%s%s.\n", tg_served_by_names[record->served_by],
                  record->simulated ? " (the model is SIMULATED)" : "", meaning ? ": " : "", meaning ? meaning : "");
    for (size_t i = 0; i < TG_PIPELINE_STEPS; i++)
        if (record->step_ns[i] >= 0)
            tg_buf_printf(out, "%s%s %s", i ? ", " : "", tg_pipeline_step_names[i],
                          tg_show_ms(tg_ns_to_ms(record->step_ns[i])).text);
    tg_buf_add_char(out, '\n');
}

void tg_write_recommendation(const tg_record *record, const tg_index *index, tg_buf *out) {
    tg_style style = tg_style_of(STDOUT_FILENO);
    tg_slice reply = tg_buf_slice(&record->answer);
    /* The long prompt comes first, so that the outcome stays on the screen. */
    add_prompt(tg_json_at(reply, "prompt"), record, &style, out);
    add_section("Retrieval went on without", tg_json_at(reply, "lookup_error"), &style, out);
    add_section(reply_title(reply), tg_json_at(reply, "model_reply"), &style, out);
    add_section("The call's error", tg_json_at(reply, "model_error"), &style, out);
    add_ranking(reply, index, &style, out);
    add_verdict(record, out);
}
