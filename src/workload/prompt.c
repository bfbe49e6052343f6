#include "workload/prompt.h"

#include "base/alloc.h"
#include "base/numbers.h"

/* Padded to one size, so that a word is copied with one store. */
static const char words[][8] = {
    "the",   "and",   "of",    "to",     "in",    "is",     "it",    "you",    "that",  "was",   "for",   "on",
    "are",   "with",  "they",  "at",     "be",    "this",   "have",  "from",   "or",    "one",   "had",   "by",
    "but",   "not",   "what",  "all",    "were",  "we",     "when",  "your",   "can",   "there", "use",   "each",
    "which", "do",    "how",   "their",  "if",    "will",   "up",    "other",  "about", "out",   "many",  "then",
    "them",  "these", "so",    "some",   "would", "make",   "like",  "into",   "time",  "has",   "look",  "two",
    "more",  "go",    "see",   "number", "no",    "way",    "could", "people", "my",    "than",  "first", "water",
    "been",  "call",  "who",   "now",    "find",  "long",   "down",  "day",    "did",   "get",   "come",  "made",
    "may",   "part",  "over",  "new",    "sound", "take",   "only",  "little", "work",  "know",  "place", "year",
    "live",  "back",  "give",  "most",   "very",  "after",  "thing", "our",    "just",  "name",  "good",  "think",
    "say",   "great", "where", "help",   "much",  "before", "line",  "right",  "old",   "same",  "house", "world",
    "home",  "air",   "food",  "land",   "play",  "high",   "small", "large",
};

static const char task[] = " write a very long story and use each of these words many times";
enum { TASK_WORDS = 13, TAG_DIGITS = 9, WORD_COUNT = TG_COUNT(words) };

void tg_prompt_add_tag(uint64_t salt, uint64_t number, tg_buf *out) {
    /* The stride shares no factor with 10, so the tags repeat only after all of them. */
    const uint64_t tags = 1000000000U, stride = 618033989U;
    uint64_t tag = (tg_mix(salt) % tags + number % tags * stride) % tags;
    for (int i = 0; i < TAG_DIGITS; i++, tag /= 10) tg_buf_add_char(out, (char)('0' + tag % 10));
}

/* Adds up the bit that every small letter has and the padding lacks. */
static size_t length_of(const char word[8]) {
    const uint64_t ones = 0x0101010101010101U;
    uint64_t letters;
    memcpy(&letters, word, sizeof letters);
    return (size_t)((letters >> 5 & ones) * ones >> 56);
}

/* The next `count` words of the list, which goes round, drawn without putting back. */
static char *put_round(tg_random *random, size_t first, size_t count, size_t kept, char *at) {
    uint8_t left[WORD_COUNT];
    for (size_t i = 0; i < WORD_COUNT; i++) left[i] = (uint8_t)((first + i) % WORD_COUNT);
    for (; kept; kept--) {
        uint8_t *drawn = &left[tg_random_below(random, count)];
        *at++ = ' ';
        memcpy(at, words[*drawn], sizeof *words);
        at += length_of(words[*drawn]);
        *drawn = left[--count];
    }
    return at;
}

void tg_prompt_add_first_words(tg_random *random, int64_t earlier, int64_t count, int64_t kept, tg_buf *out) {
    if (kept <= 0) return;
    char *at = tg_buf_reserve(out, (size_t)kept * (sizeof *words + 1));
    for (; kept > 0; count -= WORD_COUNT, kept -= WORD_COUNT)
        at =
            put_round(random, (size_t)earlier, (size_t)tg_min(count, WORD_COUNT), (size_t)tg_min(kept, WORD_COUNT), at);
    out->len = (size_t)(at - out->ptr);
}

void tg_prompt_add_words(tg_random *random, int64_t earlier, int64_t count, tg_buf *out) {
    tg_prompt_add_first_words(random, earlier, count, count, out);
}

int64_t tg_prompt_add_task(int64_t room, tg_buf *out) {
    if (room < (int64_t)2 * TASK_WORDS) return 0;
    tg_buf_add_str(out, task);
    return TASK_WORDS;
}
