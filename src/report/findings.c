#include "report/findings.h"

#include <math.h>

#include "base/units.h"
#include "diagnose/diagnosis.h"
#include "report/shown.h"
#include "report/terminal.h"

enum { INDENT = 6, LABEL_COLUMNS = 10 };

static void write_labelled(const char *label, tg_slice text, const tg_style *style, tg_buf *out) {
    tg_buf_printf(out, "%*s%s%-*s%s", INDENT, "", style->dim, LABEL_COLUMNS, label, style->plain);
    tg_add_folded(text, INDENT + LABEL_COLUMNS, out);
}

static void write_evidence(const tg_finding *finding, const tg_style *style, tg_buf *out) {
    tg_buf text = {0};
    for (const tg_figure *figure = finding->evidence; figure < finding->evidence + finding->evidence_count; figure++) {
        if (isnan(figure->value)) continue;
        tg_buf_printf(&text, "%s%s=%s", text.len ? " " : "", figure->key, tg_show_figure(figure->value).text);
    }
    if (text.len) write_labelled("Evidence", tg_buf_slice(&text), style, out);
    tg_buf_deinit(&text);
}

/* `whole` names what its share is of. */
static void write_finding(const tg_finding *finding, const char *whole, const tg_style *style, tg_buf *out) {
    tg_buf_printf(out, "\n%sCAUSE %s%s (%s", style->bold, finding->cause, style->plain, tg_basis_words(finding));
    if (finding->share > 0) tg_buf_printf(out, "; %.0f%% of %s", 100 * finding->share, whole);
    tg_buf_printf(out, ")\n%*s", INDENT, "");
    tg_add_folded(tg_slice_of(finding->statement), INDENT, out);
}

static void write_next(const tg_finding *finding, const tg_style *style, tg_buf *out) {
    write_labelled("Consumer", tg_slice_of(finding->consumer_next), style, out);
    write_labelled("Owner", tg_slice_of(finding->owner_next), style, out);
}

void tg_write_top_finding(const tg_findings *findings, const tg_style *style, tg_buf *out) {
    if (!findings->count) return;
    write_finding(findings->items, "the miss", style, out);
    write_next(findings->items, style, out);
}

void tg_write_findings(const tg_analysis *analysis, const tg_style *style, tg_buf *out) {
    const tg_findings *findings = &analysis->findings;
    const tg_summary *summary = &analysis->summary;
    for (const tg_finding *finding = findings->items; finding < findings->items + findings->count; finding++) {
        write_finding(finding, tg_summary_misses_a_rule(summary) ? "the miss" : "the tail", style, out);
        write_evidence(finding, style, out);
        write_next(finding, style, out);
    }
    if (findings->count) return;
    tg_buf_add_str(out, !analysis->tally.total ? "\nNo findings: no request was measured.\n"
                        : summary->judgement_count
                            ? "\nNo findings: no rule is missed and nothing stands out.\n"
                            : "\nNo findings: nothing stands out. Add --slo to explain a budget.\n");
}
