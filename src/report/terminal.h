/* A summary as one screen of text. Its warnings are not part of that. */
#pragma once

#include "report/style.h"
#include "run/summary.h"

void tg_report_write(const tg_summary *summary, const tg_style *style, tg_buf *out);
void tg_write_verdicts(const tg_summary *summary, const tg_style *style, tg_buf *out);
void tg_write_verdict(tg_verdict verdict, const char *rule, tg_slice why, const tg_style *style, tg_buf *out);
/* An amount of money, without a currency, to three digits or the cent. */
void tg_add_cost(double amount, tg_buf *out);
/* One line of a server's or a user's text, made safe and folded to 80 columns. The first line is `indent` in already.
 */
void tg_add_folded(tg_slice text, int indent, tg_buf *out);
/* Who made a recommender's rankings, and why not the model. Nothing for another kind of run. */
void tg_add_served_shares(const tg_tally *tally, tg_buf *out);
