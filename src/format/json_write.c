#include "format/json_write.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"

static bool is_indented(const tg_writer *writer) { return writer->depth && writer->depth <= writer->indented_levels; }

static void break_line(tg_writer *writer, unsigned depth) { tg_buf_printf(writer->out, "\n%*s", (int)depth * 2, ""); }

static inline void separate(tg_writer *writer) {
    tg_buf *out = writer->out;
    if (writer->needs_comma) tg_buf_add_char(out, ',');
    if (!writer->indented_levels) return;
    bool follows_key = tg_slice_ends(tg_buf_slice(out), TG_LIT(": "));
    if (is_indented(writer) && !follows_key)
        break_line(writer, writer->depth);
    else if (writer->needs_comma)
        tg_buf_add_char(out, ' ');
}

static void end_key(tg_writer *writer) {
    tg_buf_add(writer->out, writer->indented_levels ? TG_LIT("\": ") : TG_LIT("\":"));
}

static inline tg_buf *begin_value(tg_writer *writer, const char *key) {
    separate(writer);
    writer->needs_comma = true;
    if (key) {
        tg_buf_add_char(writer->out, '"');
        tg_buf_add_str(writer->out, key);
        end_key(writer);
    }
    return writer->out;
}

void tg_put_key(tg_writer *writer, tg_slice key) {
    tg_buf_add_char(begin_value(writer, NULL), '"');
    tg_json_escape(key, writer->out);
    end_key(writer);
    writer->needs_comma = false;
}

static void open_container(tg_writer *writer, const char *key, char bracket) {
    tg_buf_add_char(begin_value(writer, key), bracket);
    writer->depth++;
    writer->needs_comma = false;
}

static void close_container(tg_writer *writer, char bracket) {
    if (is_indented(writer) && writer->needs_comma) break_line(writer, writer->depth - 1);
    tg_buf_add_char(writer->out, bracket);
    writer->depth--;
    writer->needs_comma = true;
}

void tg_put_object(tg_writer *writer, const char *key) { open_container(writer, key, '{'); }
void tg_put_object_end(tg_writer *writer) { close_container(writer, '}'); }
void tg_put_array(tg_writer *writer, const char *key) { open_container(writer, key, '['); }
void tg_put_array_end(tg_writer *writer) { close_container(writer, ']'); }

void tg_put_raw(tg_writer *writer, const char *key, tg_slice json) {
    tg_buf_add(begin_value(writer, key), json.len ? json : TG_LIT("null"));
}

void tg_put_members(tg_writer *writer, tg_slice members) {
    if (members.len) tg_put_raw(writer, NULL, members);
}

void tg_put_null(tg_writer *writer, const char *key) { tg_put_raw(writer, key, TG_LIT("null")); }

void tg_put_bool(tg_writer *writer, const char *key, bool value) {
    tg_put_raw(writer, key, value ? TG_LIT("true") : TG_LIT("false"));
}

void tg_put_int(tg_writer *writer, const char *key, int64_t value) { tg_buf_add_int(begin_value(writer, key), value); }

void tg_put_count(tg_writer *writer, const char *key, int64_t count) {
    if (count < 0)
        tg_put_null(writer, key);
    else
        tg_put_int(writer, key, count);
}

void tg_put_ms(tg_writer *writer, const char *key, int64_t ns) {
    tg_put_count(writer, key, ns < 0 ? ns : ns / TG_MS);
    if (ns < 0 || ns % TG_MS == 0) return;
    unsigned fraction = (unsigned)(ns % TG_MS), places = 6;
    if (fraction % 1000 == 0) fraction /= 1000, places = 3;
    for (; fraction % 10 == 0; fraction /= 10) places--;
    char *point = tg_buf_reserve(writer->out, places + 1);
    writer->out->len += places + 1;
    *point = '.';
    for (; places; fraction /= 10) point[places--] = (char)('0' + fraction % 10);
}

void tg_put_number(tg_writer *writer, const char *key, double value) {
    /* The same text as printf's, at a tenth of its cost, for the short decimals that each call's record has. */
    bool is_plain = (value >= 1e-3 && value < 1e6) || (value == 0 && !signbit(value));
    int64_t millionths =
        is_plain ? (int64_t)(value * 1e6 + 0.5) : 0; /* NOLINT(bugprone-incorrect-roundings): checked below. */
    if (is_plain && (double)millionths / 1e6 == value)
        tg_put_ms(writer, key, millionths);
    else if (isfinite(value))
        tg_buf_printf(begin_value(writer, key), "%.12g", value);
    else
        tg_put_null(writer, key);
}

void tg_put_slice(tg_writer *writer, const char *key, tg_slice text) {
    tg_buf_add_char(begin_value(writer, key), '"');
    tg_json_escape(text, writer->out);
    tg_buf_add_char(writer->out, '"');
}

void tg_put_text(tg_writer *writer, const char *key, const char *text) {
    if (text && *text)
        tg_put_slice(writer, key, tg_slice_of(text));
    else
        tg_put_null(writer, key);
}

static bool stands_for_itself(char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; }

static bool all_stand_for_themselves(const char *eight) {
    const uint64_t ones = 0x0101010101010101U;
    uint64_t word;
    memcpy(&word, eight, sizeof word);
    uint64_t others =
        word | (word + ones) | (word - ones * ' ') | ((word ^ ones * '"') - ones) | ((word ^ ones * '\\') - ones);
    return !(others & ones * 0x80);
}

void tg_json_escape(tg_slice text, tg_buf *out) {
    while (text.len) {
        size_t plain = 0;
        while (plain + 8 <= text.len && all_stand_for_themselves(text.ptr + plain)) plain += 8;
        while (plain < text.len && stands_for_itself(text.ptr[plain])) plain++;
        tg_buf_add(out, tg_slice_first(text, plain));
        text = tg_slice_after(text, plain);
        if (!text.len) return;
        uint32_t c = tg_utf8_take(&text);
        if (c == '"' || c == '\\' || c == '\n') {
            tg_buf_add_char(out, '\\');
            tg_buf_add_char(out, (char)(c == '\n' ? 'n' : c));
        } else if (c <= 0x9F || c == 0x2028 || c == 0x2029) { /* The last two end a line for some JSONL readers. */
            tg_buf_printf(out, "\\u%04x", c);
        } else {
            tg_utf8_add(out, c);
        }
    }
}
