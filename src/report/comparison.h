/* What `tailgate compare` shows, in each of its formats. docs/reports.md describes them. */
#pragma once

#include "base/units.h"
#include "report/export.h"
#include "run/comparison.h"

#define TG_COMPARISON_FILE "comparison.json"

/* Any format but TG_AS_VLLM. The gates of B's summary are shown too. Text leaves the warnings out. */
void tg_export_comparison(const tg_comparison *comparison, tg_format format, const tg_style *style, tg_buf *out);

/* The words that every format for people shares. */
typedef struct {
    tg_shown subject, a, b, change, interval;
} tg_shown_difference;
tg_shown_difference tg_show_difference(const tg_difference *row);
/* As in "max-regression 10%". */
tg_shown tg_show_regression_gate(const tg_comparison *comparison);
void tg_comparison_explain_gate(const tg_comparison *comparison, tg_buf *out);
void tg_comparison_footnote(const tg_comparison *comparison, tg_buf *out);
