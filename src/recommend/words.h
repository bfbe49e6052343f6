/* Splits titles and queries into the words that they are matched by. The rules are part of the file format. */
#pragma once

#include "base/slice.h"

/* Calls `take` for each word, in lower case, without accents and without an English plural ending. Scripts that are
 * written without spaces give each pair of neighbouring characters, and each ideograph. A word is borrowed. */
void tg_words_split(tg_slice text, void (*take)(void *user, tg_slice word), void *user);

/* How much a word says, given how many of the titles hold it. Always above 0. */
float tg_word_rarity(size_t holders, size_t titles);
/* Whether it is an English word such as "for", which can be rare in titles and still say nothing. */
bool tg_word_is_filler(tg_slice word);
