#include "report/html_page.h"

#include <assert.h>
#include <openssl/evp.h>
#include <stdio.h>

#include "base/text.h"
#include "format/json_scan.h"
#include "report/html_files.h"
#include "report/shown.h"

static void add_escaped(tg_buf *out, tg_slice text) {
    tg_buf printable = {0};
    tg_text_add_printable(&printable, text);
    for (size_t i = 0; i < printable.len; i++) {
        char c = printable.ptr[i];
        const char *entity = c == '<'    ? "&lt;"
                             : c == '>'  ? "&gt;"
                             : c == '&'  ? "&amp;"
                             : c == '"'  ? "&quot;"
                             : c == '\'' ? "&#39;"
                                         : NULL;
        if (entity)
            tg_buf_add_str(out, entity);
        else
            tg_buf_add_char(out, c);
    }
    tg_buf_deinit(&printable);
}

static void add_conversion(tg_buf *out, const char *conversion, va_list *args) {
    if (strcmp(conversion, "%s") == 0) {
        add_escaped(out, tg_slice_of(va_arg(*args, const char *)));
    } else if (strcmp(conversion, "%.*s") == 0) {
        size_t length = (size_t)va_arg(*args, int);
        add_escaped(out, (tg_slice){va_arg(*args, const char *), length});
    } else if (strcmp(conversion, "%d") == 0) {
        tg_buf_add_int(out, va_arg(*args, int));
    } else if (strcmp(conversion, "%%") == 0) {
        tg_buf_add_char(out, '%');
    } else {
        assert(strpbrk(conversion, "fg"));
        tg_buf_printf(out, conversion, va_arg(*args, double));
    }
}

void tg_html(tg_buf *out, const char *format, ...) {
    va_list args;
    va_start(args, format);
    for (const char *percent; (percent = strchr(format, '%'));) {
        char conversion[8];
        tg_buf_add(out, tg_slice_between(format, percent));
        format = percent + 2 + strspn(percent + 1, ".*0123456789");
        tg_slice_copy(tg_slice_between(percent, format), conversion, sizeof conversion);
        add_conversion(out, conversion, &args);
    }
    tg_buf_add_str(out, format);
    va_end(args);
}

void tg_html_prose(tg_buf *out, const char *text) {
    for (const char *flag; (flag = strstr(text, " --"));) {
        int length = (int)strspn(++flag, "-abcdefghijklmnopqrstuvwxyz");
        tg_html(out, "%.*s<code class=flag>%.*s</code>", (int)(flag - text), text, length, flag);
        text = flag + length;
    }
    tg_html(out, "%s", text);
}

void tg_html_json_text(tg_buf *out, tg_slice json) {
    tg_json reader = tg_json_over(json);
    tg_slice escaped;
    tg_buf text = {0};
    if (tg_json_string(&reader, &escaped))
        tg_json_unescape(escaped, &text);
    else
        tg_buf_add(&text, json);
    add_escaped(out, tg_buf_slice(&text));
    tg_buf_deinit(&text);
}

tg_phrase tg_words(const char *format, ...) {
    tg_phrase phrase;
    va_list args;
    va_start(args, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, args);
    va_end(args);
    return phrase;
}

static const struct {
    const char *name, *sign;
} tones[] = {[TG_TONE_PLAIN] = {"plain", ""},
             [TG_TONE_GOOD] = {"good", "✓"},
             [TG_TONE_DOUBT] = {"doubt", "?"},
             [TG_TONE_BAD] = {"bad", "✕"}};

static void add_hash(tg_buf *out, const tg_page_file *file) {
    unsigned char base64[2 * sizeof file->sha256];
    EVP_EncodeBlock(base64, file->sha256, sizeof file->sha256);
    tg_html(out, " 'sha256-%s'", (const char *)base64);
}

/* The policy lets the page load nothing, and run only the two scripts that it was made with. */
static void add_head(tg_buf *out, const tg_page_head *head) {
    tg_html(out,
            "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n<meta http-equiv=Content-Security-Policy "
            "content=\"default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'unsafe-inline'; script-src");
    add_hash(out, &tg_page_chart_library);
    add_hash(out, &tg_page_plots);
    tg_html(out, "\">\n<meta name=viewport content='width=device-width,initial-scale=1'>\n");
    tg_html(out, "<title>%s%s%s%.*s</title>\n<style>\n", head->simulated ? "SIMULATED · " : "", head->headline,
            head->subject.len ? " · " : "", TG_SLICE_ARG(head->subject));
    tg_buf_add(out, tg_page_style.text);
    tg_html(out, "</style>\n");
}

void tg_page_begin(tg_buf *out, const tg_page_head *head) {
    add_head(out, head);
    tg_html(out, "<main>\n<header><b>Tailgate</b> <span>%s</span>", head->kind);
    if (head->at_us >= 0) {
        tg_shown time = tg_show_time(head->at_us);
        tg_html(out, " <time>%.*s %.*s UTC</time>", 10, time.text, 5, time.text + 11);
    }
    tg_html(out, "</header>\n<section id=verdict class=%s>\n<h1>", tones[head->tone].name);
    if (head->tone != TG_TONE_PLAIN)
        tg_html(out, "<span class=sign aria-hidden=true>%s</span>", tones[head->tone].sign);
    tg_html(out, "%s</h1>\n<p class=subject>%.*s</p>\n", head->headline, TG_SLICE_ARG(head->subject));
    if (head->simulated)
        tg_html(out, "<p class=simulated><b>SIMULATED</b> These figures are a simulator’s, not a model’s.</p>\n");
}

void tg_page_section(tg_buf *out, const char *id, const char *title) {
    tg_html(out, "</section>\n<section id='%s'>\n<h2>%s</h2>\n", id, title);
}

static void add_script(tg_buf *out, const tg_page_file *file) {
    tg_html(out, "<script>");
    tg_buf_add(out, file->text);
    tg_html(out, "</script>\n");
}

void tg_page_end(tg_buf *out) {
    bool has_plots = memmem(out->ptr, out->len, "<canvas", strlen("<canvas"));
    tg_html(out, "</section>\n<footer>Written by Tailgate %s. This file is complete and loads nothing.", TG_VERSION);
    if (has_plots)
        tg_html(out, " %s",
                tg_page_chart_library.text.len ? "Charts by Chart.js, under the MIT licence."
                                               : "That build had no Chart.js, so the charts are left out.");
    if (has_plots) tg_html(out, "<noscript> The charts need scripts, which are off.</noscript>");
    tg_html(out, "</footer>\n</main>\n");
    if (has_plots && tg_page_chart_library.text.len) {
        add_script(out, &tg_page_chart_library);
        add_script(out, &tg_page_plots);
    }
    tg_html(out, "</html>\n");
}

void tg_page_badge(tg_buf *out, tg_tone tone, const char *word) {
    tg_html(out, "<span class='badge %s'><span aria-hidden=true>%s</span> %s</span>", tones[tone].name,
            tones[tone].sign, word);
}

void tg_page_verdict(tg_buf *out, tg_verdict verdict) {
    tg_page_badge(out, tg_tone_of(verdict), tg_verdict_word(verdict));
}

void tg_page_gate(tg_buf *out, tg_verdict verdict, const char *rule, const char *explanation) {
    tg_html(out, "<li>");
    tg_page_verdict(out, verdict);
    tg_html(out, " <code>%s</code> <span>%s</span></li>\n", rule, explanation);
}

void tg_page_gates(tg_buf *out, const tg_summary *summary, const char *prefix) {
    tg_buf text = {0};
    for (int verdict = TG_FAIL; verdict >= TG_PASS; verdict--) {
        for (size_t i = 0; i < summary->judgement_count; i++, text.len = 0) {
            if ((int)summary->judgements[i].verdict != verdict) continue;
            tg_buf_add_str(&text, prefix);
            tg_summary_explain(summary, i, &text);
            tg_page_gate(out, (tg_verdict)verdict, summary->tally->gates[i].rule.text, tg_buf_str(&text));
        }
    }
    tg_buf_deinit(&text);
}

void tg_page_tile(tg_buf *out, const char *name, const char *value, const char *remark) {
    tg_html(out, "<div><dt>%s</dt><dd><b>%s</b> <small>%s</small></dd></div>\n", name, value, remark);
}

void tg_page_warning(tg_buf *out, const char *code, const char *message) {
    tg_html(out, "<p class=warning><b>Warning</b> <code>%s</code> ", code);
    tg_html_prose(out, message);
    tg_html(out, "</p>\n");
}

void tg_page_warnings(tg_buf *out, const tg_warnings *warnings) {
    for (size_t i = 0; i < warnings->count; i++)
        tg_page_warning(out, warnings->items[i].code, warnings->items[i].message);
}

void tg_page_table(tg_buf *out, const char *const *titles) {
    tg_html(out, "<div class=table tabindex=0><table>\n<thead><tr>");
    for (; *titles; titles++) tg_html(out, "<th scope=col>%s</th>", *titles);
    tg_html(out, "</tr></thead>\n");
}

void tg_page_table_end(tg_buf *out) { tg_html(out, "</table></div>\n"); }

tg_shown tg_show_rank(int64_t rank) {
    tg_shown shown = {"max"};
    if (rank < TG_WHOLE) snprintf(shown.text, sizeof shown.text, "p%.9g", 100 * (double)rank / (double)TG_WHOLE);
    return shown;
}
