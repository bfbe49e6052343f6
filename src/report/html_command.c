#include "report/html_command.h"

#include <ctype.h>

#include "base/secret.h"
#include "base/text.h"
#include "format/json_scan.h"
#include "report/html_page.h"

static bool is_bare(tg_slice word) {
    for (size_t i = 0; i < word.len; i++)
        if (!isalnum((unsigned char)word.ptr[i]) && (!word.ptr[i] || !strchr("-_./:,=+%@", word.ptr[i]))) return false;
    return word.len > 0;
}

/* Whether a page would show these bytes as they are, and a copy from it would give them back. */
static bool survives_a_page(tg_slice word) {
    tg_buf shown = {0};
    tg_text_add_printable(&shown, word);
    bool same = tg_slice_eq(word, tg_buf_slice(&shown));
    tg_buf_deinit(&shown);
    return same;
}

static void add_dollar_quoted(tg_slice word, tg_buf *out) {
    tg_buf_add_str(out, "$'");
    while (word.len) {
        const char *start = word.ptr;
        uint32_t c = tg_utf8_take(&word);
        tg_slice bytes = tg_slice_between(start, word.ptr);
        if (c == '\n' || c == '\'' || c == '\\')
            tg_buf_printf(out, "\\%c", c == '\n' ? 'n' : (int)c);
        else if (survives_a_page(bytes))
            tg_buf_add(out, bytes);
        else
            for (size_t i = 0; i < bytes.len; i++) tg_buf_printf(out, "\\%03o", (unsigned char)bytes.ptr[i]);
    }
    tg_buf_add_char(out, '\'');
}

/* Appends one word as a shell reads it back. */
static void add_quoted(tg_slice word, tg_buf *out) {
    if (is_bare(word)) {
        tg_buf_add(out, word);
    } else if (!survives_a_page(word)) {
        add_dollar_quoted(word, out);
    } else {
        tg_buf_add_char(out, '\'');
        for (size_t i = 0; i < word.len; i++)
            tg_buf_add(out, word.ptr[i] == '\'' ? TG_LIT("'\\''") : (tg_slice){word.ptr + i, 1});
        tg_buf_add_char(out, '\'');
    }
}

typedef struct {
    tg_buf *out;
    size_t column;
} command_line;

/* A long command is broken before a flag. */
static void add_word(command_line *line, tg_slice word) {
    enum { BREAK_AFTER = 64 };
    if (line->column > BREAK_AFTER && tg_slice_starts(word, TG_LIT("--"))) {
        tg_html(line->out, " \\\n ");
        line->column = 1;
    }
    tg_buf quoted = {0};
    add_quoted(word, &quoted);
    tg_html(line->out, "%s%.*s", line->column ? " " : "", TG_SLICE_ARG(tg_buf_slice(&quoted)));
    line->column += quoted.len + 1;
    tg_buf_deinit(&quoted);
}

static bool holds(tg_slice json, const char *part) { return memmem(json.ptr, json.len, part, strlen(part)); }

/* What the flags' `conceal` functions leave. */
static bool has_placeholder(tg_slice words) {
    return holds(words, TG_REDACTED) || holds(words, " bytes]\"") || holds(words, "\"[command]\"");
}

void tg_html_command(tg_slice words, tg_slice seed, tg_buf *out) {
    tg_json json = tg_json_over(words);
    if (!tg_json_array(&json)) return;
    command_line line = {.out = out};
    tg_buf word = {0};
    bool has_seed = false, skips_value = false;
    tg_html(out, "<pre class=command><code>");
    for (tg_slice escaped; tg_json_item(&json) && tg_json_string(&json, &escaped); word.len = 0) {
        tg_json_unescape(escaped, &word);
        bool is_left_out = tg_slice_eq(escaped, TG_LIT("--out")) || tg_slice_eq(escaped, TG_LIT("--config"));
        has_seed |= tg_slice_eq(escaped, TG_LIT("--seed"));
        if (!is_left_out && !skips_value) add_word(&line, tg_buf_slice(&word));
        skips_value = is_left_out;
    }
    if (!has_seed && seed.len) {
        add_word(&line, TG_LIT("--seed"));
        add_word(&line, seed);
    }
    tg_html(out, "</code></pre>\n");
    if (has_placeholder(words))
        tg_html(out, "<p class=note>Keys, prompts and shell commands are not kept. Put yours back where words in "
                     "square brackets stand for them.</p>\n");
    tg_buf_deinit(&word);
}

static void add_fact(const char *name, tg_slice json, tg_buf *out) {
    if (!json.len || tg_slice_eq(json, TG_LIT("null"))) return;
    tg_html(out, "<dt>%s</dt><dd>", name);
    tg_html_json_text(out, json);
    tg_html(out, "</dd>\n");
}

static void add_labels(tg_slice labels, tg_buf *out) {
    tg_json json = tg_json_over(labels);
    tg_buf name = {0};
    if (!tg_json_object(&json)) return;
    for (tg_slice key; tg_json_member(&json, &key); name.len = 0) {
        tg_buf_add_str(&name, "Label ");
        tg_json_add_key(&json, key, &name);
        add_fact(tg_buf_str(&name), tg_json_skip(&json), out);
    }
    tg_buf_deinit(&name);
}

void tg_html_reproduction(const tg_manifest *manifest, tg_buf *out) {
    /* The host's name is not among them, since the page is made to be passed on. */
    static const struct {
        const char *name, *object, *key;
    } facts[] = {{"Endpoint", "config", "url"},
                 {"API", "config", "api"},
                 {"Model", "config", "model"},
                 {"HTTP", "config", "http"},
                 {"Prompts", "workload", "source"},
                 {"Warm-up requests", "config", "warmup"},
                 {"Timeout in ms", "config", "timeout_ms"},
                 {"Client’s cores", "host", "cores"},
                 {0}};
    tg_slice salt = tg_manifest_member(manifest, "salt"), words = tg_manifest_member(manifest, "command");
    tg_slice source = tg_json_find(tg_manifest_member(manifest, "workload"), TG_LIT("source"));
    bool is_made_up = tg_slice_eq(source, TG_LIT("\"synthetic\"")) || tg_slice_eq(source, TG_LIT("\"trace\""));
    tg_html_command(words, tg_manifest_member(manifest, "seed"), out);
    if (salt.len && is_made_up && !holds(words, "\"--salt\""))
        tg_html(out,
                "<p class=note>The seed gives the same lengths and arrivals. Add <code>--salt %.*s</code> for the same "
                "text too, "
                "which a server that has cached it will answer sooner.</p>\n",
                TG_SLICE_ARG(salt));
    tg_html(out, "<dl class=facts>\n");
    for (size_t i = 0; facts[i].name; i++)
        add_fact(facts[i].name, tg_json_find(tg_manifest_member(manifest, facts[i].object), tg_slice_of(facts[i].key)),
                 out);
    add_labels(tg_buf_slice(&manifest->labels), out);
    tg_html(out, "</dl>\n");
}
