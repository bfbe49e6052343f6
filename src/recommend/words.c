#include "recommend/words.h"

#include <ctype.h>
#include <math.h>

#include "base/alloc.h"
#include "base/text.h"

typedef enum { LETTER, SEPARATOR, IGNORED, UNSPACED, IDEOGRAPH } kind;

/* Beyond ASCII, all else is a letter. The first match counts. */
static const struct {
    uint32_t first, last;
    kind kind;
} ranges[] = {
    {0xAD, 0xAD, IGNORED},         {0x80, 0xBF, SEPARATOR},     {0xD7, 0xD7, SEPARATOR},
    {0xF7, 0xF7, SEPARATOR},       {0x300, 0x36F, IGNORED},     {0x591, 0x5BD, IGNORED},
    {0x60C, 0x61F, SEPARATOR},     {0x64B, 0x65F, IGNORED},     {0x964, 0x965, SEPARATOR},
    {0xE00, 0xEFF, UNSPACED},      {0x1000, 0x109F, UNSPACED},  {0x1780, 0x17FF, UNSPACED},
    {0x200C, 0x200F, IGNORED},     {0x2019, 0x2019, IGNORED},   {0x2000, 0x2BFF, SEPARATOR},
    {0x3000, 0x303F, SEPARATOR},   {0x30FB, 0x30FB, SEPARATOR}, {0x3040, 0x30FF, UNSPACED},
    {0x3400, 0x9FFF, IDEOGRAPH},   {0xAC00, 0xD7AF, IDEOGRAPH}, {0xF900, 0xFAFF, IDEOGRAPH},
    {0xFE00, 0xFF65, SEPARATOR},   {0xFF66, 0xFF9F, UNSPACED},  {0xFFE0, 0x1FFFF, SEPARATOR},
    {0x20000, 0x3FFFF, IDEOGRAPH},
};

static kind kind_of(uint32_t c) {
    if (c < 0x80) return isalnum((int)c) ? LETTER : c == '\'' ? IGNORED : SEPARATOR;
    for (size_t i = 0; i < TG_COUNT(ranges); i++)
        if (c >= ranges[i].first && c <= ranges[i].last) return ranges[i].kind;
    return LETTER;
}

static uint32_t fold_latin(uint32_t c) {
    /* The base letters from U+00C0 to U+017F, and those of Vietnamese from U+1EA0, one for both cases. */
    static const char western[] = "aaaaaaaceeeeiiiidnooooo ouuuuytsaaaaaaaceeeeiiiidnooooo ouuuuyty"
                                  "aaaaaaccccccccddddeeeeeeeeeegggggggghhhhiiiiiiiiiiiijjkkklllllll"
                                  "lllnnnnnnnnnoooooooorrrrrrssssssssttttttuuuuuuuuuuuuwwyyyzzzzzzs";
    static const char vietnamese[] = "aaaaaaaaaaaaeeeeeeeeiioooooooooooouuuuuuuyyyy";
    _Static_assert(sizeof western == 0x180 - 0xC0 + 1 && sizeof vietnamese == (0x1EFA - 0x1EA0) / 2 + 1, "");
    if (c >= 0xC0 && c < 0x180) return (uint32_t)western[c - 0xC0];
    if (c >= 0x1EA0 && c < 0x1EFA) return (uint32_t)vietnamese[(c - 0x1EA0) / 2];
    if (c >= 0x218 && c <= 0x21B) return c < 0x21A ? 's' : 't';
    if (c == 0x1A0 || c == 0x1A1) return 'o';
    return c == 0x1AF || c == 0x1B0 ? 'u' : c;
}

static uint32_t fold(uint32_t c) {
    static const uint16_t pairs[][2] = {{0x386, 0x3B1}, {0x388, 0x3B5}, {0x389, 0x3B7}, {0x38A, 0x3B9}, {0x38C, 0x3BF},
                                        {0x38E, 0x3C5}, {0x38F, 0x3C9}, {0x3AC, 0x3B1}, {0x3AD, 0x3B5}, {0x3AE, 0x3B7},
                                        {0x3AF, 0x3B9}, {0x3CC, 0x3BF}, {0x3CD, 0x3C5}, {0x3CE, 0x3C9}, {0x3C2, 0x3C3},
                                        {0x401, 0x435}, {0x451, 0x435}, {0x490, 0x491}};
    if (c < 0x80) return (uint32_t)tolower((int)c);
    for (size_t i = 0; i < TG_COUNT(pairs); i++)
        if (c == pairs[i][0]) return pairs[i][1];
    if ((c >= 0x391 && c <= 0x3AB) || (c >= 0x410 && c <= 0x42F)) return c + 0x20; /* Greek and Cyrillic */
    if (c >= 0x400 && c <= 0x40F) return c + 0x50;
    if (c >= 0x531 && c <= 0x556) return c + 0x30; /* Armenian */
    return fold_latin(c);
}

/* Brings mugs and mug, boxes and box, berries and berry, cookies and cookie to one form. */
static tg_slice without_plural(tg_buf *word) {
    char *text = word->ptr;
    size_t length = word->len;
    if (length > 3 && text[length - 1] == 's' && text[length - 2] != 's') length--;
    if (length > 3 && text[length - 1] == 'e' && strchr("sxhi", text[length - 2])) length--;
    if (length > 3 && text[length - 1] == 'y') text[length - 1] = 'i';
    return (tg_slice){text, length};
}

typedef struct {
    void (*take)(void *user, tg_slice word);
    void *user;
    tg_buf word;
    uint32_t previous; /* within a run of unspaced characters, or 0 */
    bool is_previous_taken;
} splitter;

static void take_characters(splitter *split, uint32_t first, uint32_t second) {
    tg_utf8_add(&split->word, first);
    if (second) tg_utf8_add(&split->word, second);
    split->take(split->user, tg_buf_slice(&split->word));
    split->word.len = 0;
}

static void end_word(splitter *split) {
    if (split->word.len) split->take(split->user, without_plural(&split->word));
    split->word.len = 0;
}

static void end_run(splitter *split) {
    if (split->previous && !split->is_previous_taken) take_characters(split, split->previous, 0);
    split->previous = 0;
}

static void add_to_run(splitter *split, uint32_t c, bool stands_alone) {
    if (split->previous) take_characters(split, split->previous, c);
    if (stands_alone) take_characters(split, c, 0);
    split->is_previous_taken = split->previous || stands_alone;
    split->previous = c;
}

void tg_words_split(tg_slice text, void (*take)(void *user, tg_slice word), void *user) {
    splitter split = {.take = take, .user = user};
    while (text.len) {
        uint32_t c = tg_utf8_take(&text);
        if (c >= 0xFF01 && c <= 0xFF5E) c -= 0xFF01 - '!'; /* Full-width forms. */
        kind what = kind_of(c);
        if (what == IGNORED) continue;
        if (what != LETTER) end_word(&split);
        if (what == LETTER || what == SEPARATOR) end_run(&split);
        if (what == UNSPACED || what == IDEOGRAPH) add_to_run(&split, c, what == IDEOGRAPH);
        if (what == LETTER) tg_utf8_add(&split.word, fold(c));
        if (c == 0xDF) tg_buf_add_char(&split.word, 's'); /* The sharp s is two letters in capitals. */
    }
    end_word(&split);
    end_run(&split);
    tg_buf_deinit(&split.word);
}

float tg_word_rarity(size_t holders, size_t titles) { return log1pf((float)titles / (float)(holders ? holders : 1)); }

bool tg_word_is_filler(tg_slice word) {
    static const char *const fillers[] = {"a",  "an",   "and",       "at",   "by",  "for", "from",
                                          "i",  "in",   "is",        "me",   "my",  "of",  "on",
                                          "or", "some", "something", "that", "the", "to",  "with"};
    for (size_t i = 0; i < TG_COUNT(fillers); i++)
        if (tg_slice_eq(word, tg_slice_of(fillers[i]))) return true;
    return false;
}
