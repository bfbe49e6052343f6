#include "support.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "base/alloc.h"
#include "base/random.h"
#include "recommend/index_build.h"
#include "recommend/retrieve.h"
#include "recommend/words.h"
#include "sample_files.h"

static const char shop_items[] = "item_id,title,image_url,price,stock,kind\n"
                                 "tent,Dome tent,http://shop.example/t.png,120,3,camp\n"
                                 "pegs,Steel pegs,,4.50,0,camp\n"
                                 "stove,Gas stove,,35,yes,camp\n"
                                 "007,Red mug,,6,12,kitchen\n"
                                 "7,Blue mug,,6.0,no,kitchen\n"
                                 "tea,Green tea,,3,,food\n"
                                 "wool,Red wool,,,1,craft\n";
static const char shop_events[] = "user_id,item_id,timestamp\n"
                                  "a,pegs,2024-03-01T10:05\nb,tea,2024-03-01T09:00\na,tent,2024-03-01T10:00\n"
                                  "a,stove,2024-03-09T10:00\nc,tea,2024-03-02T09:00\nd,tea,2024-03-03T09:00\n"
                                  "e,tent,2024-03-04T09:00\ne,pegs,2024-03-04T09:20\n";
static const float shop_vectors[] = {1, 0, 0.9F, 0.1F, 0.8F, 0.3F, 0, 1, 0.1F, 1, -0.5F, 1, -1, 0};

static tg_error err;
static tg_retriever *retriever;

static bool build(const char *items, const char *events, const tg_matrix *matrix) {
    tg_catalogue catalogue = {0};
    tg_events read = {0};
    tg_notes notes = {0};
    tg_buf bytes = {0};
    if (matrix) tg_vectors_build(matrix, &bytes);
    tg_index_vector_part part = {{.dimensions = matrix ? matrix->dimensions : 0}, tg_buf_slice(&bytes)};
    bool built = tg_catalogue_read(&catalogue, sample_file("items", items), &notes, &err) &&
                 (!events || tg_events_read(&read, sample_file("events", events), &catalogue, &notes, &err)) &&
                 tg_index_build(&catalogue, &read, &part, sample_path("shop.idx"), &(tg_index_built){0}, &err);
    tg_buf_deinit(&bytes);
    tg_notes_deinit(&notes);
    tg_events_deinit(&read);
    tg_catalogue_deinit(&catalogue);
    return built;
}

static tg_index *open_built(const char *items, const char *events, const tg_matrix *matrix) {
    tg_index *index = build(items, events, matrix) ? tg_index_open(sample_path("shop.idx"), &err) : NULL;
    if (!index) fail_msg("%s", err.message);
    return index;
}

static tg_index *open_shop(void) { return open_built(shop_items, shop_events, NULL); }
static tg_index *open_shop_with_vectors(void) {
    return open_built(shop_items, shop_events, &(tg_matrix){shop_vectors, 7, 2});
}

/* From ids with spaces between them. The last few lists stay valid. */
static tg_item_list list(const tg_index *index, const char *ids) {
    static uint32_t storage[8][16];
    static size_t next;
    uint32_t *items = storage[next++ % TG_COUNT(storage)];
    size_t count = 0;
    for (tg_slice rest = tg_slice_of(ids), id; rest.len; items[count++] = tg_index_find(index, id))
        tg_slice_cut(&rest, ' ', &id);
    return (tg_item_list){items, count};
}

static const char *ids_of(const tg_index *index, tg_item_list items) {
    static char text[512];
    int length = 0;
    text[0] = '\0';
    for (size_t i = 0; i < items.count; i++)
        length += sprintf(text + length, "%s%.*s", i ? " " : "", TG_SLICE_ARG(tg_index_id(index, items.items[i])));
    return text;
}

static const char *top(const tg_index *index, tg_shopper shopper, size_t most) {
    tg_retrieved found[16];
    uint32_t items[16];
    size_t count = tg_retrieve(retriever, index, &shopper, found, most);
    for (size_t i = 0; i < count; i++) items[i] = found[i].item;
    return ids_of(index, (tg_item_list){items, count});
}

static void assert_reason(const tg_index *index, tg_shopper shopper, const char *id, const char *expected) {
    shopper.has_candidates = true;
    shopper.candidates = list(index, id);
    tg_retrieved found;
    assert_int_equal(tg_retrieve(retriever, index, &shopper, &found, 1), 1);
    tg_buf reason = {0};
    tg_retrieved_add_reason(index, &found, &reason);
    assert_string_equal(tg_buf_str(&reason), expected);
    tg_buf_deinit(&reason);
}

static void add_word(void *out, tg_slice word) { tg_buf_printf(out, "%.*s|", TG_SLICE_ARG(word)); }

TEST(words_match_across_case_accents_plurals_and_scripts) {
    static const char *const cases[][2] = {
        {"Men's T-SHIRTS, 2x", "men|t|shirt|2x|"},
        {"boxes box berries berry glass glasses", "box|box|berri|berri|glass|glass|"},
        {"CRÈME cre\xCC\x80me Łódź Straße phở", "creme|creme|lodz|strass|pho|"},
        {"ЧАЙ ΚΑΦΈΣ καφές", "чай|καφεσ|καφεσ|"},
        {"绿茶ＸＬ", "绿|绿茶|茶|xl|"},
        {"マグ の🙂tea\xFF", "マグ|の|tea|"},
    };
    for (size_t i = 0; i < TG_COUNT(cases); i++) {
        tg_buf words = {0};
        tg_words_split(tg_slice_of(cases[i][0]), add_word, &words);
        assert_string_equal(tg_buf_str(&words), cases[i][1]);
        tg_buf_deinit(&words);
    }
}

TEST(items_come_back_as_they_were_written) {
    tg_index *index = open_shop();
    assert_slice(tg_index_title(index, tg_index_find(index, TG_LIT("007"))), "Red mug");
    assert_slice(tg_index_title(index, tg_index_find(index, TG_LIT("7"))), "Blue mug");
    assert_int_equal(tg_index_find(index, TG_LIT("07")), TG_NO_ITEM);
    assert_slice(tg_index_image_url(index, 0), "http://shop.example/t.png");
    assert_int_equal(tg_index_attribute_count(index, 6), 2);
    assert_slice(tg_index_attribute(index, 1, 0).key, "price");
    assert_slice(tg_index_attribute(index, 1, 0).value, "4.50");
    assert_string_equal(ids_of(index, tg_index_user_history(index, TG_LIT("a"))), "tent pegs stove");
    assert_int_equal(tg_index_user_history(index, TG_LIT("z")).count, 0);
    tg_index_close(index);
}

TEST(json_items_have_numbers_for_ids_lists_and_nested_attributes) {
    tg_index *index =
        open_built("{\"tags\":[\"a\",\"\\u00e9\"],\"item_id\":7.0,\"title\":1984,\"size\":{\"cm\":3},\"x\":null}\n"
                   "{\"item_id\":18446744073709551615,\"title\":\"B\"}\n",
                   NULL, NULL);
    assert_string_equal(top(index, (tg_shopper){0}, 9), "7 18446744073709551615");
    assert_slice(tg_index_title(index, 0), "1984");
    assert_int_equal(tg_index_attribute_count(index, 0), 3);
    assert_slice(tg_index_attribute(index, 0, 1).value, "é");
    assert_slice(tg_index_attribute(index, 0, 2).key, "size.cm");
    assert_int_equal(tg_index_attribute_count(index, 1), 0);
    tg_index_close(index);
}

TEST(times_in_every_form_put_a_history_in_order) {
    static const char *const later_and_earlier[][2] = {
        {"2024-03-01T10:00:00Z", "2024-03-01T11:00:00+02:00"},
        {"1709287201", "1709287200000"},
        {"1709287201000000000", "1709287200.25"},
        {"02/03/2024", "13/02/2024"},
        {"03/02/2024 1:00 PM", "02/13/2024 2:00 PM"},
        {"20240301", "2024-02-29"},
        {"45352.51", "45352.5"},
        {"2", "1"},
    };
    for (size_t i = 0; i < TG_COUNT(later_and_earlier); i++) {
        char events[200];
        sprintf(events, "user_id,item_id,timestamp\na,tea,%s\na,tent,%s\n", later_and_earlier[i][0],
                later_and_earlier[i][1]);
        tg_index *index = open_built(shop_items, events, NULL);
        assert_string_equal(ids_of(index, tg_index_user_history(index, TG_LIT("a"))), "tent tea");
        tg_index_close(index);
    }
}

TEST(each_signal_ranks_and_gives_its_own_reason) {
    tg_index *index = open_shop();
    tg_shopper camper = {.cart = list(index, "tent")}, stranger = {.history = list(index, "gone")};
    assert_string_equal(top(index, camper, 3), "pegs stove tea");
    assert_reason(index, camper, "pegs", "Chosen together with Dome tent");
    assert_reason(index, camper, "stove", "Chosen by shoppers who chose Dome tent");
    assert_reason(index, camper, "tea", "Chosen by other shoppers");
    assert_reason(index, camper, "wool", "Fills the list");
    assert_reason(index, (tg_shopper){.history = list(index, "7")}, "007", "Similar to Blue mug");
    assert_string_equal(top(index, stranger, 1), "tea");
    tg_shopper searcher = {.cart = list(index, "tent"), .query = TG_LIT("RED mugs please")};
    assert_string_equal(top(index, searcher, 4), "007 wool 7 pegs");
    assert_reason(index, searcher, "007", "Matches your search");
    tg_index_close(index);
}

TEST(a_filler_word_is_no_match_beside_a_near_vector) {
    tg_index *index = open_built("item_id,title\nwire,Wire for candles\ncake,Party cake\n", NULL,
                                 &(tg_matrix){(float[]){0.3F, 1, 0.5F, 1}, 2, 2});
    assert_string_equal(top(index, (tg_shopper){.query = TG_LIT("for a birthday"), .vector = (float[]){1, 0}}, 1),
                        "cake");
    assert_string_equal(top(index, (tg_shopper){.query = TG_LIT("a candle"), .vector = (float[]){1, 0}}, 1), "wire");
    tg_index_close(index);
}

TEST(a_given_vector_or_outside_hits_lead_the_order) {
    tg_index *index = open_shop_with_vectors();
    tg_shopper shopper = {.vector = (float[]){-30, 0}};
    assert_string_equal(top(index, shopper, 4), "wool tea 007 7");
    assert_reason(index, shopper, "wool", "Close to what you are looking at");
    shopper.hits = (tg_scored_item[]){{2, 0.9F}, {4, 0.2F}, {99, 1}};
    shopper.hit_count = 3;
    assert_string_equal(top(index, shopper, 3), "stove 7 tea");
    assert_string_equal(top(index, (tg_shopper){.vector = (float[]){0, 0}}, 1), "tea");
    tg_index_close(index);
}

TEST(candidates_stay_even_from_the_history_and_ties_keep_their_order) {
    tg_index *index = open_shop();
    tg_shopper shopper = {.history = list(index, "tent pegs"), .exclude = list(index, "tea"), .has_candidates = true};
    assert_string_equal(top(index, shopper, 9), "");
    shopper.candidates = list(index, "wool gone 7 tea pegs wool");
    assert_string_equal(top(index, shopper, 9), "pegs wool 7");
    tg_index_close(index);
}

static const char *passing(const tg_index *index, const char *json) {
    tg_filter *filter = tg_filter_parse(index, tg_slice_of(json), &err);
    if (!filter) return err.message;
    uint32_t items[16];
    size_t count = 0;
    for (uint32_t item = 0; item < tg_index_item_count(index); item++)
        if (tg_filter_passes(filter, item)) items[count++] = item;
    tg_filter_free(filter);
    return ids_of(index, (tg_item_list){items, count});
}

TEST(filters_compare_texts_numbers_and_truths_and_name_their_faults) {
    static const char *const cases[][2] = {
        {"{\"kind\":\"camp\",\"stock\":true}", "tent stove"},
        {"{\"stock\":false}", "pegs 7"},
        {"{\"price\":6}", "007 7"},
        {"{\"price\":[35,3]}", "stove tea"},
        {"{\"kind\":[\"craft\",\"none\",\"food\"]}", "tea wool"},
        {"{\"kind\":[]}", ""},
        {"{\"price\":{\"gt\":3,\"lte\":6}}", "pegs 007 7"},
        {"{\"price\":{\"gte\":3,\"lt\":6}}", "pegs tea"},
        {"{\"price\":{\"not_in\":[6,120]},\"kind\":{\"ne\":\"food\"}}", "pegs stove wool"},
        {"{\"price\":{\"lt\":\"5\"}}", "filter.price.lt: must be a number"},
        {"{\"price\":{\"under\":5}}", "filter.price.under: is not a comparison"},
        {"{\"kind\":[null]}", "filter.kind: must be a string, a number, true, false or a list of those"},
        {"{\"kind\":{\"gt\":5}}", "filter.kind.gt: no item has a number for this attribute"},
        {"[]", "filter: must be an object"},
        {"{\"prize\":1}", "filter.prize: the catalogue has no such attribute"},
    };
    tg_index *index = open_shop();
    for (size_t i = 0; i < TG_COUNT(cases); i++) assert_string_equal(passing(index, cases[i][0]), cases[i][1]);
    assert_string_equal(err.remedy, "did you mean price?");
    tg_index_close(index);

    index = open_built("item_id;title;price\na;A;1,250\nb;B;2,5\nc;C;1.250,00\n", NULL, NULL);
    assert_string_equal(passing(index, "{\"price\":{\"lt\":3}}"), "a b");
    tg_index_close(index);
}

TEST(the_chosen_history_bears_on_the_intent_and_keeps_its_order) {
    tg_index *index = open_shop();
    tg_shopper shopper = {.history = list(index, "pegs wool gone tent 7 stove tea"), .cart = list(index, "tent")};
    uint32_t chosen[8];
    assert_string_equal(ids_of(index, (tg_item_list){chosen, tg_choose_history(retriever, index, &shopper, chosen, 2)}),
                        "pegs tea");
    assert_int_equal(tg_choose_history(retriever, index, &shopper, chosen, 8), 5);
    shopper.query = TG_LIT("wool");
    assert_string_equal(ids_of(index, (tg_item_list){chosen, tg_choose_history(retriever, index, &shopper, chosen, 2)}),
                        "wool tea");
    tg_index_close(index);
}

TEST(a_bot_does_not_outweigh_a_few_people) {
    tg_buf events = {0};
    tg_buf_add_str(&events, "user_id,item_id,timestamp,basket_id\n");
    for (int i = 0; i < 3000; i++) tg_buf_printf(&events, "bot,tent,5,%d\nbot,wool,5,%d\n", i, i);
    for (int i = 0; i < 30; i++) tg_buf_printf(&events, "%d,tent,5,1\n%d,pegs,5,1\n", i, i);
    tg_index *index = open_built(shop_items, tg_buf_str(&events), NULL);
    assert_string_equal(top(index, (tg_shopper){.cart = list(index, "tent")}, 1), "pegs");
    assert_string_equal(top(index, (tg_shopper){0}, 3), "tent pegs wool");
    tg_index_close(index);
    tg_buf_deinit(&events);
}

enum { MANY = 1200 };

static tg_index *open_random_shop(tg_random *random) {
    tg_buf items = {0}, events = {0};
    float vectors[4 * MANY];
    tg_buf_add_str(&items, "item_id,title,group,twin,number,stock\n");
    tg_buf_add_str(&events, "user_id,item_id,timestamp\n");
    for (int i = 0; i < MANY; i++)
        tg_buf_printf(&items, "%d,w%d w%d,g%d,g%d,%d,%d\n", i, i % 7, i % 31, i % 20, i % 20, i, i % 11);
    for (int i = 0; i < 4 * MANY; i++) {
        vectors[i] = (float)tg_random_normal(random);
        tg_buf_printf(&events, "%d,%d,%d\n", i % 90, (int)tg_random_below(random, MANY / 2), i * 9);
    }
    tg_index *index = open_built(tg_buf_str(&items), tg_buf_str(&events), &(tg_matrix){vectors, MANY, 4});
    tg_buf_deinit(&items);
    tg_buf_deinit(&events);
    return index;
}

TEST(a_list_is_full_distinct_ordered_and_repeatable_however_few_pass) {
    static const char *const filters[] = {"{}",
                                          "{\"group\":\"g3\"}",
                                          "{\"group\":[\"g1\",\"g2\",\"g1\"]}",
                                          "{\"number\":{\"gt\":1190}}",
                                          "{\"number\":[3,4.0,700]}",
                                          "{\"number\":false}",
                                          "{\"number\":{\"ne\":5},\"twin\":{\"not_in\":[\"g1\"]}}",
                                          "{\"number\":true}",
                                          "{\"number\":{\"gt\":99},\"stock\":true,\"group\":{\"ne\":\"g1\"}}",
                                          "{\"number\":-1}"};
    tg_random random = {7};
    tg_index *index = open_random_shop(&random);
    tg_filter *clash = tg_filter_parse(index, TG_LIT("{\"stock\":{\"eq\":0,\"gt\":0}}"), &err);
    uint64_t *sieve = tg_filter_sieve(clash);
    for (uint32_t item = 0; item < MANY; item++) assert_false(tg_sieve_holds(sieve, item));
    free(sieve);
    tg_filter_free(clash);
    for (size_t round = 0; round < 108; round++) {
        uint32_t taken[60];
        bool is_out[MANY] = {0};
        for (size_t i = 0; i < TG_COUNT(taken); i++) is_out[taken[i] = (uint32_t)tg_random_below(&random, MANY)] = true;
        tg_filter *filter = tg_filter_parse(index, tg_slice_of(filters[round % TG_COUNT(filters)]), &err);
        tg_shopper shopper = {{taken, 50},
                              {taken + 50, 3},
                              {taken + 53, 7},
                              .filter = filter,
                              .query = tg_slice_of(round % 2 ? "w3" : "")};
        size_t left = 0, most = tg_random_below(&random, round % 4 ? 25 : MANY);
        for (uint32_t item = 0; item < MANY; item++) left += !is_out[item] && tg_filter_passes(filter, item);
        tg_retrieved found[MANY], again[MANY];
        size_t count = tg_retrieve(retriever, index, &shopper, found, most);
        assert_int_equal(count, left < most ? left : most);
        tg_retriever *fresh = tg_retriever_new();
        assert_int_equal(tg_retrieve(fresh, index, &shopper, again, most), count);
        for (size_t i = 0; i < count; i++) {
            assert_true(!is_out[found[i].item] && tg_filter_passes(filter, found[i].item));
            assert_true(found[i].item == again[i].item && (!i || found[i].score <= found[i - 1].score));
            is_out[found[i].item] = true;
        }
        tg_retriever_free(fresh);
        tg_filter_free(filter);
    }
    tg_index_close(index);
}

static tg_buf shop_bytes(void) {
    tg_index_close(open_shop_with_vectors());
    tg_buf bytes = {0};
    FILE *file = fopen(sample_path("shop.idx"), "rb");
    assert_non_null(file);
    bytes.len = fread(tg_buf_reserve(&bytes, 1 << 16), 1, 1 << 16, file);
    (void)fclose(file);
    return bytes;
}

static tg_index *open_bytes(tg_slice bytes) {
    unlink(sample_path("other.idx")); /* Some file systems flush a file that is truncated. */
    return tg_index_open(sample_bytes("other.idx", bytes), &err);
}

TEST(a_cut_changed_or_newer_file_is_refused_by_name) {
    tg_buf bytes = shop_bytes();
    for (size_t at = 1; at < bytes.len; at += at < 40 ? 1 : 37) {
        assert_null(open_bytes(tg_slice_first(tg_buf_slice(&bytes), at)));
        assert_contains(err.message, "other.idx: the index is damaged: it is cut short");
        bytes.ptr[at] ^= 4;
        assert_null(open_bytes(tg_buf_slice(&bytes)));
        bytes.ptr[at] ^= 4;
    }
    bytes.ptr[8] = 2;
    assert_null(open_bytes(tg_buf_slice(&bytes)));
    assert_contains(err.message, "format 2, which is newer");
    tg_buf_deinit(&bytes);
}

static void use_all_of(const tg_index *index) {
    tg_buf text = {0};
    tg_filter *filter = tg_filter_parse(index, TG_LIT("{\"kind\":[\"camp\",\"kitchen\"]}"), &err);
    tg_shopper shopper = {tg_index_user_history(index, TG_LIT("e")), list(index, "7"), .filter = filter,
                          .query = TG_LIT("red")};
    tg_retrieved found[7];
    size_t count = tg_retrieve(retriever, index, &shopper, found, TG_COUNT(found));
    for (size_t i = 0; i < count; i++) tg_retrieved_add_reason(index, &found[i], &text);
    for (uint32_t item = 0; item < tg_index_item_count(index); item++) {
        tg_buf_add(&text, tg_index_image_url(index, item));
        for (size_t i = 0; i < tg_index_attribute_count(index, item); i++) {
            tg_buf_add(&text, tg_index_attribute(index, item, i).key);
            tg_buf_add(&text, tg_index_attribute(index, item, i).value);
        }
    }
    tg_filter_free(filter);
    tg_buf_deinit(&text);
}

TEST(damage_under_a_right_checksum_is_refused_or_harmless) {
    enum { CHECKSUM_AT = 12, CHECKED_FROM = 16 };
    tg_buf bytes = shop_bytes();
    tg_random random = {1};
    size_t refused = 0, opened = 0;
    for (size_t at = CHECKED_FROM; at + 4 <= bytes.len; at += 4) {
        uint32_t before, wrong = (uint32_t)(tg_random_next(&random) >> (32 + tg_random_below(&random, 32)));
        memcpy(&before, bytes.ptr + at, 4);
        memcpy(bytes.ptr + at, &wrong, 4);
        uint32_t checksum = (uint32_t)crc32_z(0, (const Bytef *)bytes.ptr + CHECKED_FROM, bytes.len - CHECKED_FROM);
        memcpy(bytes.ptr + CHECKSUM_AT, &checksum, 4);
        tg_index *index = open_bytes(tg_buf_slice(&bytes));
        if (index) use_all_of(index);
        ++*(index ? &opened : &refused);
        tg_index_close(index);
        memcpy(bytes.ptr + at, &before, 4);
    }
    assert_true(refused > 300 && opened > 300);
    tg_buf_deinit(&bytes);
}

TEST(an_open_index_outlives_being_overwritten_in_place) {
    for (int is_open_for_writing = 0; is_open_for_writing < 2; is_open_for_writing++) { /* which allows no lease */
        assert_true(build(shop_items, shop_events, NULL));
        int earlier = open(sample_path("shop.idx"), is_open_for_writing ? O_WRONLY : O_RDONLY);
        tg_index *index = tg_index_open(sample_path("shop.idx"), &err);
        assert_non_null(index);
        sample_file("shop.idx", "short");
        assert_string_equal(top(index, (tg_shopper){.cart = list(index, "tent")}, 3), "pegs stove tea");
        tg_index_close(index);
        close(earlier);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(words_match_across_case_accents_plurals_and_scripts),
        cmocka_unit_test(items_come_back_as_they_were_written),
        cmocka_unit_test(json_items_have_numbers_for_ids_lists_and_nested_attributes),
        cmocka_unit_test(times_in_every_form_put_a_history_in_order),
        cmocka_unit_test(each_signal_ranks_and_gives_its_own_reason),
        cmocka_unit_test(a_filler_word_is_no_match_beside_a_near_vector),
        cmocka_unit_test(a_given_vector_or_outside_hits_lead_the_order),
        cmocka_unit_test(candidates_stay_even_from_the_history_and_ties_keep_their_order),
        cmocka_unit_test(filters_compare_texts_numbers_and_truths_and_name_their_faults),
        cmocka_unit_test(the_chosen_history_bears_on_the_intent_and_keeps_its_order),
        cmocka_unit_test(a_bot_does_not_outweigh_a_few_people),
        cmocka_unit_test(a_list_is_full_distinct_ordered_and_repeatable_however_few_pass),
        cmocka_unit_test(a_cut_changed_or_newer_file_is_refused_by_name),
        cmocka_unit_test(damage_under_a_right_checksum_is_refused_or_harmless),
        cmocka_unit_test(an_open_index_outlives_being_overwritten_in_place),
    };
    retriever = tg_retriever_new();
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    tg_retriever_free(retriever);
    return failed;
}
