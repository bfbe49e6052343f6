#include "format/encoding.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/text.h"

enum { SNIFFED_BYTES = 4096, LOOKAHEAD_BYTES = 8 };

static const char save_as_utf8[] = "save the whole file as UTF-8";
static const char *const names[] = {
    [TG_WINDOWS_1252] = "WINDOWS-1252", [TG_UTF16LE] = "UTF-16LE", [TG_UTF16BE] = "UTF-16BE"};

#define MAGIC(literal) .magic = {literal, sizeof(literal) - 1}

static const struct {
    tg_slice magic;
    const char *what, *remedy;
} other_files[] = {
    {MAGIC("PK\3\4"), "a ZIP archive or an Excel workbook", "unpack it, or save the sheet as CSV"},
    {MAGIC("\xD0\xCF\x11\xE0"), "an Excel or Word file", "save it as CSV or plain text"},
    {MAGIC("PAR1\x15"), "a Parquet file", "export it as JSONL or CSV"},
    {MAGIC("ARROW1\0"), "an Arrow file", "export it as JSONL or CSV"},
    {MAGIC("\x28\xB5\x2F\xFD"), "packed with zstd", "unpack it first; only gzip is read as it is"},
    {MAGIC("\xFD\x37zXZ"), "packed with xz", "unpack it first; only gzip is read as it is"},
    {MAGIC("BZh91AY"), "packed with bzip2", "unpack it first; only gzip is read as it is"},
    {MAGIC("\x1F\x8B"), "packed with gzip twice", "unpack it first"},
    {MAGIC("%PDF-"), "a PDF document", "save it as plain text"},
    {MAGIC("{\\rtf"), "a rich text document", "save it as plain text"},
    {MAGIC("version https://git-lfs"), "a Git LFS pointer and not the data", "fetch the data with git lfs pull"},
    {MAGIC("\xFF\xFE\0\0"), "UTF-32 text", save_as_utf8},
    {MAGIC("\0\0\xFE\xFF"), "UTF-32 text", save_as_utf8},
};

static const struct {
    tg_slice magic;
    tg_encoding encoding;
} marks[] = {{MAGIC("\xEF\xBB\xBF"), TG_UTF8}, {MAGIC("\xFF\xFE"), TG_UTF16LE}, {MAGIC("\xFE\xFF"), TG_UTF16BE}};

static bool has_converter(const tg_decoder *decoder) { return decoder->encoding > TG_UTF8; }

static bool choose(tg_decoder *decoder, tg_encoding encoding, tg_error *err) {
    if (encoding > TG_UTF8) {
        decoder->converter = iconv_open("UTF-8", names[encoding]);
        if ((intptr_t)decoder->converter == -1 && errno == ENOMEM) tg_out_of_memory();
        if ((intptr_t)decoder->converter == -1)
            return tg_fail(err, TG_ERR_USAGE, save_as_utf8, "this system cannot convert %s", names[encoding]);
    }
    decoder->encoding = encoding;
    return true;
}

/* Without a mark, UTF-16 shows in the zero byte beside ASCII: most characters, or in other scripts the line ends. */
static bool looks_like_utf16(tg_slice start, size_t low_byte) {
    size_t ascii = 0, line_ends = 0, newline_bytes = 0;
    for (size_t i = 0; i + 1 < start.len; i += 2) {
        char low = start.ptr[i + low_byte], high = start.ptr[i + 1 - low_byte];
        if (!low && !high) return false;
        ascii += !high && !(low & 0x80);
        line_ends += !high && low == '\n';
        newline_bytes += low == '\n' || high == '\n';
    }
    return ascii * 4 > start.len || (ascii > 1 && line_ends * 2 > newline_bytes);
}

static bool looks_binary(tg_slice start) {
    size_t controls = 0;
    for (size_t i = 0; i < start.len; i++) {
        unsigned char c = (unsigned char)start.ptr[i];
        controls += c && c < ' ' && !strchr("\t\n\v\f\r\033", c);
    }
    return controls > 2 && controls * 20 > start.len;
}

bool tg_decoder_init(tg_decoder *decoder, tg_slice *start, tg_error *err) {
    *decoder = (tg_decoder){.encoding = TG_ASCII};
    for (size_t i = 0; i < TG_COUNT(other_files); i++)
        if (tg_slice_starts(*start, other_files[i].magic))
            return tg_fail(err, TG_ERR_USAGE, other_files[i].remedy, "this is %s", other_files[i].what);
    for (size_t i = 0; i < TG_COUNT(marks); i++) {
        if (!tg_slice_starts(*start, marks[i].magic)) continue;
        *start = tg_slice_after(*start, marks[i].magic.len);
        return choose(decoder, marks[i].encoding, err);
    }
    tg_slice sniffed = tg_slice_first(*start, SNIFFED_BYTES);
    if (looks_like_utf16(sniffed, 0)) return choose(decoder, TG_UTF16LE, err);
    if (looks_like_utf16(sniffed, 1)) return choose(decoder, TG_UTF16BE, err);
    return !looks_binary(sniffed) || tg_fail(err, TG_ERR_USAGE, "give a text file", "this is a binary file, not text");
}

void tg_decoder_deinit(tg_decoder *decoder) {
    if (has_converter(decoder)) iconv_close(decoder->converter);
}

static size_t ascii_length(tg_slice bytes) {
    size_t length = 0;
    for (uint64_t word; length + sizeof word <= bytes.len; length += sizeof word) {
        memcpy(&word, bytes.ptr + length, sizeof word);
        if (word & 0x8080808080808080U) break;
    }
    while (length < bytes.len && !(bytes.ptr[length] & 0x80)) length++;
    return length;
}

/* Of the UTF-8 character of several bytes that stands first, or 0. */
static size_t sequence_length(tg_slice bytes) {
    tg_slice rest = bytes;
    tg_utf8_take(&rest);
    return bytes.len - rest.len > 1 ? bytes.len - rest.len : 0;
}

static bool is_cut_sequence(tg_slice bytes) {
    unsigned char lead = (unsigned char)bytes.ptr[0];
    if (lead < 0xC2 || lead > 0xF4 || bytes.len >= 2U + (lead >= 0xE0) + (lead >= 0xF0)) return false;
    for (size_t i = 1; i < bytes.len; i++)
        if ((bytes.ptr[i] & 0xC0) != 0x80) return false;
    return true;
}

/* An accented letter before a closing quote, a dash or a no-break space is valid UTF-8 by accident. */
static bool is_surely_utf8(tg_slice bytes) {
    size_t length = sequence_length(bytes);
    if (length && strchr("\xC2\xC3\xE2", bytes.ptr[0])) return true;
    for (size_t i = 1; i < length; i++)
        if (!strchr("\x85\x91\x92\x93\x94\x96\x97\x99\xA0\xAB\xAE\xBB", bytes.ptr[i])) return true;
    return false;
}

/* Western text has accents here and there; whole words of them are Cyrillic, Greek or East Asian code pages. */
static bool is_other_code_page(tg_slice bytes) {
    enum { RUN = 6 };
    size_t letters = 0;
    for (size_t i = 0; i < RUN; i++) {
        if (i >= bytes.len || !(bytes.ptr[i] & 0x80)) return false;
        letters += (unsigned char)bytes.ptr[i] >= 0xC0 && bytes.ptr[i] != bytes.ptr[0];
    }
    return letters >= 2;
}

/* Gives errno, or 0. */
static int convert(tg_decoder *decoder, tg_slice *bytes, tg_buf *out) {
    size_t room = bytes->len * 3;
    char *from = (char *)bytes->ptr, *to = tg_buf_reserve(out, room);
    int fault = iconv(decoder->converter, &from, &bytes->len, &to, &room) == (size_t)-1 ? errno : 0;
    bytes->ptr = from;
    out->len = (size_t)(to - out->ptr);
    return fault;
}

static bool fail_cut(tg_error *err) {
    return tg_fail(err, TG_ERR_USAGE, "it was cut short; copy or export it again",
                   "the file ends in the middle of a character");
}

static bool decode_utf16(tg_decoder *decoder, tg_slice *bytes, bool is_last, tg_buf *out, tg_error *err) {
    int fault = convert(decoder, bytes, out);
    if (fault == EINVAL) return !is_last || decoder->may_be_cut || fail_cut(err);
    return !fault || tg_fail(err, TG_ERR_USAGE, save_as_utf8, "the file starts as UTF-16, but this line is not");
}

static bool decode_western_byte(tg_decoder *decoder, tg_slice *bytes, tg_buf *out, tg_error *err) {
    if (is_surely_utf8(*bytes))
        return tg_fail(err, TG_ERR_USAGE, save_as_utf8, "the file mixes encodings: this is UTF-8, after Windows-1252");
    tg_slice byte = tg_slice_first(*bytes, 1);
    if (is_other_code_page(*bytes) || convert(decoder, &byte, out) != 0)
        return tg_fail(err, TG_ERR_USAGE, save_as_utf8, "the text is not UTF-8, UTF-16 or Windows-1252");
    *bytes = tg_slice_after(*bytes, 1);
    return true;
}

/* Takes one character that is not ASCII. */
static bool decode_character(tg_decoder *decoder, tg_slice *bytes, tg_buf *out, tg_error *err) {
    size_t length = sequence_length(*bytes);
    bool is_cut = !length && is_cut_sequence(*bytes);
    if (is_cut && decoder->may_be_cut) {
        bytes->len = 0;
        return true;
    }
    if (decoder->encoding == TG_ASCII && !choose(decoder, length ? TG_UTF8 : TG_WINDOWS_1252, err)) return false;
    if (decoder->encoding == TG_WINDOWS_1252) return decode_western_byte(decoder, bytes, out, err);
    if (is_cut) return fail_cut(err);
    if (!length)
        return tg_fail(err, TG_ERR_USAGE, save_as_utf8,
                       "the file mixes encodings: byte 0x%02X is not UTF-8, as the text before it is",
                       (unsigned char)bytes->ptr[0]);
    tg_buf_add(out, tg_slice_first(*bytes, length));
    *bytes = tg_slice_after(*bytes, length);
    return true;
}

static bool decode_bytes(tg_decoder *decoder, tg_slice *bytes, bool is_last, tg_buf *out, tg_error *err) {
    for (;;) {
        size_t plain = ascii_length(*bytes);
        tg_buf_add(out, tg_slice_first(*bytes, plain));
        *bytes = tg_slice_after(*bytes, plain);
        if (!bytes->len || (!is_last && bytes->len < LOOKAHEAD_BYTES)) return true;
        if (!decode_character(decoder, bytes, out, err)) return false;
    }
}

bool tg_decode(tg_decoder *decoder, tg_slice *bytes, bool is_last, tg_buf *out, tg_error *err) {
    size_t start = out->len;
    bool valid = decoder->encoding >= TG_UTF16LE ? decode_utf16(decoder, bytes, is_last, out, err)
                                                 : decode_bytes(decoder, bytes, is_last, out, err);
    const char *nul = decoder->may_be_cut || out->len == start ? NULL : memchr(out->ptr + start, 0, out->len - start);
    if (!nul) return valid;
    out->len = (size_t)(nul - out->ptr);
    return tg_fail(err, TG_ERR_USAGE, "give a text file, or take the NUL bytes out",
                   "there is a NUL byte here, so the file is binary or damaged");
}
