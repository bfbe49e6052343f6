#include "report/terminal.h"

#include <math.h>

#include "base/alloc.h"
#include "base/secret.h"
#include "base/units.h"
#include "report/shown.h"
#include "report/tables.h"
#include "run/groups.h"

enum { COLUMNS = 80, LABEL_COLUMNS = 12 };

void tg_add_folded(tg_slice text, int indent, tg_buf *out) {
    char safe[2048];
    tg_safe_copy(text, safe, sizeof safe);
    tg_slice rest = tg_slice_of(safe);
    for (size_t room = (size_t)(COLUMNS - indent); rest.len > room;) {
        const char *space = memrchr(rest.ptr, ' ', room + 1);
        if (!space) space = memchr(rest.ptr, ' ', rest.len);
        if (!space) break;
        tg_buf_printf(out, "%.*s\n%*s", (int)(space - rest.ptr), rest.ptr, indent, "");
        rest = tg_slice_after(rest, (size_t)(space - rest.ptr) + 1);
    }
    tg_buf_printf(out, "%.*s\n", TG_SLICE_ARG(rest));
}

void tg_add_cost(double amount, tg_buf *out) {
    int decimals = amount > 0 ? (int)fmin(fmax(2, 2 - floor(log10(amount))), 12) : 0;
    tg_buf_printf(out, "%.*f", decimals, amount);
}

/* Each appends its text, or nothing. */
typedef void fact(const tg_tally *tally, tg_buf *out);

static void outcomes(const tg_tally *tally, tg_buf *out) {
    static const char *const words[] = {"ok", "timed out", "failed", "cancelled"};
    tg_buf_add_str(out, tg_show_count(tally->total).text);
    if (!isnan(tg_tally_seconds(tally))) tg_buf_printf(out, " in %s", tg_show_ms(1e3 * tg_tally_seconds(tally)).text);
    for (size_t i = 0; i < TG_OUTCOME_COUNT; i++)
        if (i == TG_OK || tally->outcomes[i])
            tg_buf_printf(out, "%s %s %s", i == TG_OK ? ":" : ",", tg_show_count(tally->outcomes[i]).text, words[i]);
}

static void served_model(const tg_tally *tally, tg_buf *out) {
    if (tally->served_model[0])
        tg_buf_printf(out, "the first reply came from %s, not the model asked for", tally->served_model);
}

void tg_add_served_shares(const tg_tally *tally, tg_buf *out) {
    const tg_served_tally *served = &tally->served;
    for (size_t i = TG_SERVED_LLM; served->total && i < TG_SERVED_COUNT; i++)
        tg_buf_printf(out, "%s%s %s", i == TG_SERVED_LLM ? "" : ", ", tg_served_by_names[i],
                      tg_show_percent((double)served->by[i] / (double)served->total).text);
    for (size_t i = 0; i < served->why_count; i++)
        tg_buf_printf(out, "%s%s %s%s", i ? ", " : " (", tg_show_count(served->whys[i].count).text,
                      served->whys[i].word, i + 1 == served->why_count ? ")" : "");
}

static void throughput(const tg_tally *tally, tg_buf *out) {
    if (!tally->outcomes[TG_OK] || isnan(tg_tally_seconds(tally))) return;
    tg_buf_printf(out, "%s ok/s", tg_show_per_second(tally, tally->outcomes[TG_OK]).text);
    if (tally->good < tally->outcomes[TG_OK])
        tg_buf_printf(out, " (%s/s inside every bound)", tg_show_per_second(tally, tally->good).text);
    if (tally->tokens.output > 0)
        tg_buf_printf(out, ", %s output tokens/s", tg_show_per_second(tally, tally->tokens.output).text);
}

static void tokens(const tg_tally *tally, tg_buf *out) {
    const struct {
        int64_t total;
        const char *name;
    } kinds[] = {{tally->tokens.input, "in"},
                 {tally->tokens.cached, "cached"},
                 {tally->tokens.output, "out"},
                 {tally->tokens.reasoning, "reasoning"}};
    tg_token_owners owners = tg_token_owners_of(tally);
    for (size_t i = 0; i < TG_COUNT(kinds); i++)
        if (kinds[i].total > 0)
            tg_buf_printf(out, "%s%s %s", out->len ? ", " : "",
                          tg_show_number((double)kinds[i].total / (double)owners.count).text, kinds[i].name);
    if (out->len)
        tg_buf_printf(out, " per ok %s, %s", owners.noun,
                      tg_tally_token_source(tally) == TG_TOKENS_ESTIMATED ? "estimated" : "by the server's count");
}

static void add_amount(const char *before, double amount, const char *after, tg_buf *out) {
    if (!isfinite(amount)) return;
    tg_buf_add_str(out, before);
    tg_add_cost(amount, out);
    tg_buf_add_str(out, after);
}

static void cost(const tg_tally *tally, tg_buf *out) {
    const tg_cost_tally *spent = &tally->cost;
    if (!spent->priced) return;
    add_amount("", spent->total, " in all", out);
    if (spent->estimated) add_amount(" (", spent->estimated_total, " of it estimated)", out);
    add_amount(", ", tg_cost_per_request(spent), " a request", out);
    add_amount(", ", tg_cost_per_good_request(spent), " a good one", out);
    if (spent->warmup_total > 0) add_amount("; ", spent->warmup_total, " more for warming up", out);
}

static void cost_by_cache(const tg_tally *tally, tg_buf *out) {
    const tg_group *cold = tg_group_find(tally, TG_LABEL_CACHE, TG_LIT("cold")),
                   *warm = tg_group_find(tally, TG_LABEL_CACHE, TG_LIT("warm"));
    if (!cold || !warm || !tally->cost.priced) return;
    add_amount("", tg_cost_per_request(&cold->tally.cost), " a cold request", out);
    add_amount(", ", tg_cost_per_request(&warm->tally.cost), " a warm one", out);
}

static void cold_start(const tg_tally *tally, tg_buf *out) {
    const tg_cold_tally *cold = &tally->cold;
    if (!cold->first_answer_ms.count) return;
    tg_buf_printf(out, "first answer %s after the command's launch; the command ran for %s (medians)",
                  tg_show_ms(tg_histogram_percentile(&cold->first_answer_ms, TG_WHOLE / 2)).text,
                  tg_show_ms(tg_histogram_percentile(&cold->restart_ms, TG_WHOLE / 2)).text);
}

static void write_line(const char *label, tg_buf *text, const tg_style *style, tg_buf *out) {
    if (!text->len) return;
    tg_buf_printf(out, "%s%-*s%s", style->dim, LABEL_COLUMNS, label, style->plain);
    tg_add_folded(tg_buf_slice(text), LABEL_COLUMNS, out);
    text->len = 0;
}

static void write_facts(const tg_tally *tally, const tg_style *style, tg_buf *out) {
    static const struct {
        const char *label;
        fact *write;
    } facts[] = {{"Model", served_model},    {"Requests", outcomes},    {"Served by", tg_add_served_shares},
                 {"Throughput", throughput}, {"Tokens", tokens},        {"Cost", cost},
                 {"", cost_by_cache},        {"Cold start", cold_start}};
    tg_buf text = {0};
    for (size_t i = 0; i < TG_COUNT(facts); i++) {
        facts[i].write(tally, &text);
        write_line(facts[i].label, &text, style, out);
    }
    for (size_t i = 0; i < TG_FAULT_COUNT; i++) {
        const tg_fault_tally *fault = &tally->faults[i];
        if (!fault->count) continue;
        tg_buf_printf(&text, "%s %s; the first: ", tg_show_count(fault->count).text, tg_fault_names[i]);
        if (fault->status >= 300) tg_buf_printf(&text, "HTTP %d ", (int)fault->status);
        tg_buf_add_str(&text, fault->message);
        write_line("Errors", &text, style, out);
    }
    tg_buf_deinit(&text);
}

void tg_write_verdict(tg_verdict verdict, const char *rule, tg_slice why, const tg_style *style, tg_buf *out) {
    tg_buf_printf(out, "%s%s%s  ", tg_verdict_colour(verdict, style), tg_verdict_word(verdict), style->plain);
    tg_add_folded(tg_slice_of(rule), 0, out);
    tg_buf_add_str(out, "      ");
    tg_add_folded(why, 6, out);
}

void tg_write_verdicts(const tg_summary *summary, const tg_style *style, tg_buf *out) {
    tg_buf why = {0};
    if (summary->judgement_count) tg_buf_add_char(out, '\n');
    for (size_t i = 0; i < summary->judgement_count; i++, why.len = 0) {
        tg_summary_explain(summary, i, &why);
        tg_write_verdict(summary->judgements[i].verdict, summary->tally->gates[i].rule.text, tg_buf_slice(&why), style,
                         out);
    }
    tg_buf_deinit(&why);
}

/* Of the wait that the first rule is about, where it has a histogram of its own. */
static tg_metric_id metric_to_draw(const tg_tally *tally) {
    bool is_about_ttft = tally->gate_count && tally->gates[0].rule.metric == &tg_metrics[TG_TTFT];
    return is_about_ttft && tally->metrics[TG_TTFT].count ? TG_TTFT : TG_E2E;
}

void tg_report_write(const tg_summary *summary, const tg_style *style, tg_buf *out) {
    const tg_tally *tally = summary->tally;
    tg_buf_add_str(out, style->bold);
    if (summary->manifest->title.len) tg_add_folded(tg_buf_slice(&summary->manifest->title), 0, out);
    tg_buf_add_str(out, style->plain);
    if (tally->simulated)
        tg_buf_printf(out, "%sSIMULATED%s: these figures are a simulator's, not a model's.\n", style->doubtful,
                      style->plain);
    tg_buf_add_char(out, '\n');
    write_facts(tally, style, out);
    tg_write_percentile_table(tally, style, out);
    tg_write_group_tables(tally, style, out);
    tg_metric_id drawn = metric_to_draw(tally);
    tg_write_histogram(tg_metrics[drawn].name, &tally->metrics[drawn], style, out);
    tg_write_verdicts(summary, style, out);
}
