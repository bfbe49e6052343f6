#include "format/json_scan.h"
#include "recommend/index_file.h"

size_t tg_index_item_count(const tg_index *index) { return index->tables[TG_IDS].rows; }
const tg_index_embedding *tg_index_embedding_of(const tg_index *index) { return &index->embedding; }

uint32_t tg_index_find(const tg_index *index, tg_slice id) {
    return tg_index_find_in(index, TG_IDS, tg_slice_trim(id));
}
tg_slice tg_index_id(const tg_index *index, uint32_t item) { return tg_row_text(index->tables[TG_IDS], item); }
tg_slice tg_index_title(const tg_index *index, uint32_t item) { return tg_row_text(index->tables[TG_TITLES], item); }
tg_slice tg_index_image_url(const tg_index *index, uint32_t item) {
    return tg_row_text(index->tables[TG_IMAGE_URLS], item);
}

size_t tg_index_attribute_count(const tg_index *index, uint32_t item) {
    return tg_row_length(index->tables[TG_ATTRIBUTES], item);
}

tg_attribute tg_index_attribute(const tg_index *index, uint32_t item, size_t position) {
    tg_stored_attribute stored = TG_ROW(tg_stored_attribute, index->tables[TG_ATTRIBUTES], item)[position];
    return (tg_attribute){tg_row_text(index->tables[TG_KEYS], stored.key),
                          tg_row_text(index->tables[TG_VALUES], stored.value)};
}

tg_item_list tg_index_user_history(const tg_index *index, tg_slice user_id) {
    uint32_t user = tg_index_find_in(index, TG_USERS, tg_slice_trim(user_id));
    if (user == TG_NO_ITEM) return (tg_item_list){0};
    tg_index_table histories = index->tables[TG_HISTORIES];
    return (tg_item_list){TG_ROW(uint32_t, histories, user), tg_row_length(histories, user)};
}

static bool is_all_digits(tg_slice text) {
    for (size_t i = 0; i < text.len; i++)
        if (text.ptr[i] < '0' || text.ptr[i] > '9') return false;
    return text.len > 0;
}

bool tg_id_from_json(tg_slice json, tg_buf *out) {
    tg_json scanner = tg_json_over(json);
    tg_slice escaped;
    int64_t whole;
    if (tg_json_peek(&scanner) == TG_JSON_STRING && tg_json_string(&scanner, &escaped))
        tg_json_unescape(escaped, out);
    else if (is_all_digits(tg_slice_trim(json))) /* Ids of 64 bits and more do not survive a double. */
        tg_buf_add(out, tg_slice_trim(json));
    else if (tg_json_integer(&scanner, &whole))
        tg_buf_add_int(out, whole);
    else
        return false;
    return true;
}
