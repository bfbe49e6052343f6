/* Catalogue and query text as it stands in a prompt. It is data: it keeps to its own line and its own quotes, and
 * cannot spell a chat template's special token. */
#pragma once

#include "format/yaml.h"
#include "recommend/index.h"

/* Appends up to `most_chars` of the text, without quotes around it. */
void tg_add_inert_text(tg_slice text, size_t most_chars, tg_buf *out);
/* Appends `key: "value"`. */
void tg_add_pair(tg_slice key, tg_slice value, size_t most_chars, tg_buf *out);
/* Appends the title and the attributes in this list of names, or else the first few, as pairs on one line. */
void tg_add_item_pairs(const tg_index *index, uint32_t item, const tg_yaml_node *attributes, tg_buf *out);
