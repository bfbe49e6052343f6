/* Changes that keep a text well-formed, beside libFuzzer's own. Random bytes seldom get past a JSON parser. */
#include "fuzz.h"

#include <ctype.h>

#include "base/random.h"
#include "base/texts.h"
#include "format/json_scan.h"

#define ONE_OF(random, choices) tg_slice_of((choices)[tg_random_below(random, TG_COUNT(choices))])

static const char *const numbers[] = {"0",
                                      "1",
                                      "2",
                                      "-1",
                                      "0.5",
                                      "255",
                                      "65536",
                                      "2147483647",
                                      "4294967296",
                                      "9000000000000",
                                      "9007199254740991",
                                      "9223372036854775807",
                                      "18446744073709551615",
                                      "1e-300",
                                      "1e18",
                                      "1e308",
                                      "-1e308",
                                      "1e999"};
static const char *const values[] = {"null",        "true",
                                     "false",       "\"\"",
                                     "[]",          "{}",
                                     "[[]]",        "[null]",
                                     "\"\\ud800\"", "{\"\\u001b<planted>\":1}",
                                     "[1,\r2]",     "\"\\u001b[0m<planted>\\u0000\\n\"",
                                     "\"\xE7\xBB\""};

static tg_texts words;

void fuzz_learn_words(const char *path) {
    FILE *file = fopen(path, "re");
    if (!file) return;
    for (char line[128], word[64]; fgets(line, sizeof line, file);)
        if (sscanf(line, "\"%63[^\"\\]", word) == 1) tg_texts_add(&words, tg_strdup(word));
    CHECK(fclose(file) == 0);
}

static const char *any_word(tg_random *random) {
    return words.count ? words.items[tg_random_below(random, words.count)] : "word";
}

static tg_slice from_anywhere(tg_slice text, tg_random *random) {
    return tg_slice_after(text, tg_random_below(random, text.len));
}

static int is_in_number(int c) { return isdigit(c) || c == '.'; }
static int is_in_word(int c) { return isalnum(c) || c == '_'; }
static int is_brace(int c) { return c == '{'; }

/* Some unbroken run of such bytes. */
static tg_slice some_run(tg_slice text, int (*belongs)(int), tg_random *random) {
    const char *start = from_anywhere(text, random).ptr, *end = text.ptr + text.len;
    while (start < end && !belongs((unsigned char)*start)) start++;
    const char *stop = start;
    while (start > text.ptr && belongs((unsigned char)start[-1])) start--;
    while (stop < end && belongs((unsigned char)*stop)) stop++;
    return tg_slice_between(start, stop);
}

/* The value after some colon, in JSON or YAML. Empty where there is none. */
static tg_slice some_value(tg_slice text, tg_random *random) {
    tg_slice rest = from_anywhere(text, random), before;
    if (!tg_slice_cut(&rest, ':', &before)) return TG_LIT("");
    tg_json json = tg_json_over(rest);
    tg_slice value = tg_json_skip(&json);
    if (!json.failed) return value;
    size_t length = 0;
    rest = tg_slice_trim(rest);
    while (length < rest.len && !strchr(",}\n", rest.ptr[length])) length++;
    return tg_slice_first(rest, length);
}

static tg_slice some_line(tg_slice text, tg_random *random) {
    tg_slice rest = from_anywhere(text, random);
    const char *before = memrchr(text.ptr, '\n', text.len - rest.len), *end = memchr(rest.ptr, '\n', rest.len);
    return tg_slice_between(before ? before + 1 : text.ptr, end ? end + 1 : rest.ptr + rest.len);
}

static void add_repeated(tg_slice part, uint64_t times, tg_buf *out) {
    while (times--) tg_buf_add(out, part);
}

static void add_value(tg_slice text, tg_random *random, tg_buf *out) {
    enum { NEAR_THE_NESTING_LIMIT = 120 };
    uint64_t size = tg_random_below(random, 10);
    switch (tg_random_below(random, 12)) {
    case 0:
        tg_buf_add_str(out, size % 2 ? "\"" : "\"a");
        add_repeated(TG_LIT("绿"), 1U << size, out);
        tg_buf_add_char(out, '"');
        break;
    case 1:
        add_repeated(TG_LIT("["), NEAR_THE_NESTING_LIMIT + size, out);
        add_repeated(TG_LIT("]"), NEAR_THE_NESTING_LIMIT + size, out);
        break;
    case 2: tg_buf_printf(out, "\"%s\"", any_word(random)); break;
    case 3:
    case 4:
    case 5: tg_buf_add(out, some_value(text, random)); break;
    case 6:
    case 7:
    case 8: tg_buf_add(out, ONE_OF(random, numbers)); break;
    default: tg_buf_add(out, ONE_OF(random, values));
    }
}

/* Gives the part of the text that is to go, and appends what comes in its place. */
static tg_slice choose_edit(tg_slice text, tg_random *random, tg_buf *out) {
    tg_slice line = some_line(text, random);
    switch (tg_random_below(random, 12)) {
    case 0: return line;
    case 1: tg_buf_add(out, some_line(text, random)); return line;
    case 2: add_repeated(line, 2U << tg_random_below(random, 6), out); return line;
    case 3: tg_buf_add_str(out, any_word(random)); return some_run(text, is_in_word, random);
    case 4:
    case 5:
        tg_buf_printf(out, "{\"%s\":", any_word(random));
        add_value(text, random, out);
        tg_buf_add_char(out, ',');
        return tg_slice_first(some_run(text, is_brace, random), 1);
    case 6:
    case 7:
    case 8: tg_buf_add(out, ONE_OF(random, numbers)); return some_run(text, is_in_number, random);
    default: add_value(text, random, out); return some_value(text, random);
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    tg_random random = {seed};
    tg_slice text = {(const char *)data, size};
    bool is_binary = size > 16 && memchr(data, '\0', 16);
    if (!size || is_binary || tg_random_below(&random, 3) == 0) return LLVMFuzzerMutate(data, size, most);
    tg_buf added = {0};
    tg_slice place = choose_edit(text, &random, &added);
    size_t new_size = size - place.len + added.len;
    bool fits = place.len && new_size && new_size <= most;
    if (fits) {
        size_t at = (size_t)(place.ptr - text.ptr);
        memmove(data + at + added.len, data + at + place.len, size - at - place.len);
        memcpy(data + at, tg_buf_str(&added), added.len);
    }
    tg_buf_deinit(&added);
    return fits ? new_size : LLVMFuzzerMutate(data, size, most);
}
